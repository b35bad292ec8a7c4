"""Random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014).

Given how many people follow each model, the models' shares are Dirichlet. Those counts are sampled by a particle filter
that takes one person at a time and merges equal particles, so it is exact until they outnumber `_PARTICLES`.
The usual variational fit is not used, as it treats people who could follow either model as evidence for equal shares.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import betainc, expit, gammainc, gammaln, softmax

from catbayes.errors import InputError

_PARTICLES = 20_000


def _counts(likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each particle's Dirichlet parameters, their weights, and the log marginal likelihood."""
    rng, n_models = np.random.default_rng(0), likelihood.shape[1]
    counts, weights, log_marginal = np.ones((1, n_models), int), np.ones(1), 0.0
    # Keys in this base put similar particles side by side, which lessens the noise of resampling. They may wrap around.
    digits = (2 * len(likelihood) + 3) ** np.arange(n_models)
    for seen, person in enumerate(rng.permutation(likelihood)):  # shuffled, so that early people foretell later ones
        joint = (weights[:, None] * person * counts / (n_models + seen)).ravel()
        log_marginal += np.log(joint.sum())
        keys = ((counts @ digits)[:, None] + digits).ravel()
        _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(merged, joint) / joint.sum()
        if len(weights) > _PARTICLES:  # systematic resampling
            weights = np.diff(np.floor(_PARTICLES * weights.cumsum() + rng.random()), prepend=0)
        parent, model = np.divmod(first[weights > 0], n_models)
        counts, weights = counts[parent] + np.eye(n_models, dtype=int)[model], weights[weights > 0] / weights.sum()
    return counts, weights, log_marginal


def _quantile(level: float, counts: np.ndarray, weights: np.ndarray, total: int) -> float:
    """Of one model's share, which is a mixture of beta distributions."""
    own, index = np.unique(counts, return_inverse=True)
    mass = np.bincount(index, weights)
    return brentq(lambda share: mass @ betainc(own, total - own + 1e-12, share) - level, 0, 1)


def _exceedance(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The probability that each share is the largest, by integrating over the roots of the shares' gamma variates."""
    root, shape = np.arange(0.05, np.sqrt(counts.max()) + 5, 0.1), np.arange(1, counts.max() + 1)[:, None]
    below = gammainc(shape, root**2).clip(1e-300)
    hazard = np.exp((2 * shape - 1) * np.log(root) - root**2 - gammaln(shape)) / below
    all_below = np.ones((len(counts), len(root)))
    for own in counts.T:
        all_below *= below[own - 1]
    chance = np.array([weights @ (all_below * hazard[own - 1]).sum(axis=1) for own in counts.T])
    return chance / chance.sum()


def model_frequencies(log_evidence: pd.DataFrame) -> pd.DataFrame:
    """How common each model is, if each person follows one. The input has a row per person and a column per model.

    `best_for` counts the people whom it alone predicts best. `frequency` is its estimated share of the population,
    with a 90% interval. `protected_exceedance` is the probability that it is the commonest, allowing for the
    chance (`p_equal`) that all models are equally common.

    Examples
    --------
    >>> import pandas as pd
    >>> cb.model_frequencies(pd.DataFrame({"a": [-50, -61, -48], "b": [-58, -60, -55]}))["best_for"].tolist()
    [2, 1]
    """
    evidence, n_models = log_evidence.to_numpy(float), log_evidence.shape[1]
    if not evidence.size or not np.isfinite(evidence.max(axis=1)).all():
        raise InputError("Model frequencies need every person's log evidence for every model, with no empty cell.")
    # Each person's likelihoods sum to one, so under equal shares each person has the likelihood 1 / n_models.
    counts, weights, log_marginal = _counts(softmax(evidence, axis=1))
    p_equal, total = expit(-len(evidence) * np.log(n_models) - log_marginal), len(evidence) + n_models
    best = evidence == evidence.max(axis=1, keepdims=True)
    table = {
        "model": list(log_evidence),
        "best_for": best[best.sum(axis=1) == 1].sum(axis=0),
        "frequency": weights @ counts / total,
        "low": [_quantile(0.05, own, weights, total) for own in counts.T],
        "high": [_quantile(0.95, own, weights, total) for own in counts.T],
        "protected_exceedance": _exceedance(counts, weights) * (1 - p_equal) + p_equal / n_models,
        "p_equal": p_equal,
    }
    return pd.DataFrame(table).sort_values("frequency", ascending=False, ignore_index=True)
