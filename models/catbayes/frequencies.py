"""Random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014)."""

import numpy as np
import pandas as pd
from scipy.special import digamma, entr, expit, gammainc, gammaincinv, gammaln, logsumexp, softmax


def _exceedance(counts: np.ndarray) -> np.ndarray:
    """The probability that each share of a Dirichlet is the largest, by integrating over its gamma variate."""
    levels = (np.arange(4000) + 0.5) / 4000
    below = gammainc(counts[:, None, None], gammaincinv(counts[:, None], levels))  # (other, own, level)
    below[np.diag_indices(len(counts))] = 1
    chance = below.prod(axis=0).mean(axis=1)
    return chance / chance.sum()


def model_frequencies(log_evidence: pd.DataFrame) -> pd.DataFrame:
    """How common each model is, if each person follows one. The input has a row per person and a column per model.

    `best_for` counts the people whom it predicts best. `frequency` is its estimated share of the population,
    with a 90% interval. `protected_exceedance` is the probability that it is the commonest, allowing for the
    chance (`p_equal`) that all models are equally common.
    """
    from scipy.stats import beta

    evidence, n_models = log_evidence.to_numpy(float), log_evidence.shape[1]
    counts = np.ones(n_models)
    for _ in range(10_000):
        expected_log = digamma(counts) - digamma(counts.sum())
        membership = softmax(evidence + expected_log, axis=1)
        previous, counts = counts, 1 + membership.sum(axis=0)
        if np.abs(counts - previous).max() < 1e-10:
            break
    # At the fixed point, the terms of the free energy that hold expected log shares cancel.
    free = (membership * evidence).sum() + entr(membership).sum()
    free += gammaln(n_models) + gammaln(counts).sum() - gammaln(counts.sum())
    p_equal = expit((logsumexp(evidence, axis=1) - np.log(n_models)).sum() - free)
    low, high = beta.ppf([[0.05], [0.95]], counts, counts.sum() - counts + 1e-12)
    table = {
        "model": list(log_evidence),
        "best_for": np.bincount(evidence.argmax(axis=1), minlength=n_models),
        "frequency": counts / counts.sum(),
        "low": low,
        "high": high,
        "protected_exceedance": _exceedance(counts) * (1 - p_equal) + p_equal / n_models,
        "p_equal": p_equal,
    }
    return pd.DataFrame(table).sort_values("frequency", ascending=False, ignore_index=True)
