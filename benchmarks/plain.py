"""What a user would write without catbayes: the baselines that the benchmarks time in the same run."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.optimize import minimize

PLAIN_RUN_GRADIENTS = 4 * (400 + 1000) * 64  # PyMC's default run, at the tree depth that NUTS reaches here


def _population(n_people: int, n_features: int, group: np.ndarray) -> tuple:
    def by_person(name: str, centre: float) -> pt.TensorVariable:
        mean = pm.Normal(f"{name}_mean", centre, 1, shape=len(set(group)))
        return mean[group] + pm.HalfNormal(f"{name}_sd", 1) * pm.Normal(f"{name}_z", shape=n_people)

    logits = pm.ZeroSumNormal("attention_mean", 0.5, shape=(len(set(group)), n_features))[group]
    logits += pm.HalfNormal("attention_sd", 1) * pm.ZeroSumNormal("attention_z", shape=(n_people, n_features))
    sensitivity, decay = pt.exp(by_person("sensitivity", 2)), pt.exp(by_person("decay", -0.5))
    return sensitivity, decay, pt.sigmoid(by_person("lapse", -3)), pt.special.softmax(logits, axis=-1)


def _observe(evidence_a, evidence_b, lapse, chose_b, scored) -> None:
    share = (evidence_b + 1e-300) / (evidence_a + evidence_b + 2e-300)
    p = lapse[:, None] / 2 + (1 - lapse[:, None]) * share
    pm.Bernoulli("response", p if scored.all() else p[scored], observed=chose_b if scored.all() else chose_b[scored])


def _by_person(trials: pd.DataFrame, values) -> np.ndarray:
    values = np.asarray(values)
    return values.reshape(trials["participant"].nunique(), -1, *values.shape[1:])


def table_model(trials: pd.DataFrame) -> pm.Model:
    """`forgetting` for repeating stimuli: a similarity table per participant, gathered per trial."""
    items, stimulus = np.unique(trials[trials.attrs["features"]].to_numpy(), axis=0, return_inverse=True)
    stimulus, response = _by_person(trials, stimulus), _by_person(trials, trials["response"].cat.codes)
    is_b = np.zeros(len(items))
    is_b[stimulus.ravel()] = trials["feedback"].cat.codes
    n_people, n_trials = stimulus.shape
    shown = np.where(stimulus[..., None] == np.arange(len(items)), np.arange(n_trials)[:, None], -1)
    last = np.pad(np.maximum.accumulate(shown, axis=1)[:, :-1], ((0, 0), (1, 0), (0, 0)), constant_values=-1)
    log_lag = np.log(np.arange(n_trials)[:, None] - last)
    group = pd.factorize(_by_person(trials, trials["condition"])[:, 0], sort=True)[0]
    with pm.Model() as model:
        sensitivity, decay, lapse, attention = _population(n_people, items.shape[1], group)
        distance = pt.tensordot(attention, np.abs(items[:, None] - items), axes=[1, 2])
        similarity = pt.exp(-sensitivity[:, None, None] * distance)[np.arange(n_people)[:, None], stimulus]
        evidence = similarity * pt.exp(-decay[:, None, None] * log_lag) * (last >= 0)
        _observe(evidence @ (1 - is_b), evidence @ is_b, lapse, response, response >= 0)
    return model


def pairwise_model(trials: pd.DataFrame) -> pm.Model:
    """`forgetting` for stimuli that never repeat: every trial against every earlier one."""
    x = _by_person(trials, trials[trials.attrs["features"]])
    taught, response = (_by_person(trials, trials[column].cat.codes) for column in ("feedback", "response"))
    lag = np.subtract.outer(np.arange(x.shape[1]), np.arange(x.shape[1]))
    gaps = np.abs(x[:, :, None] - x[:, None]) / np.ptp(x, axis=(0, 1)).mean()
    group = pd.factorize(_by_person(trials, trials["condition"])[:, 0], sort=True)[0]
    with pm.Model() as model:
        sensitivity, decay, lapse, attention = _population(len(x), x.shape[2], group)
        distance = sum(gaps[..., m] * attention[:, m, None, None] for m in range(x.shape[2]))
        evidence = pt.exp(-sensitivity[:, None, None] * distance - decay[:, None, None] * np.log(lag.clip(1)))
        a, b = ((evidence * ((lag > 0) & (taught[:, None] == k))).sum(axis=-1) for k in (0, 1))
        _observe(a, b, lapse, response, response >= 0)
    return model


def exemplar_sse_fit(items: np.ndarray, is_a: np.ndarray, share_a: np.ndarray, rng, starts: int = 10) -> float:
    """One segment's exemplar fit, with vectorised NumPy and SciPy's finite differences."""
    gaps = np.abs(items[:, None] - items)

    def sse(x: np.ndarray) -> float:
        similarity = np.exp(-x[0] * (gaps @ x[1:]))
        return ((similarity @ is_a / similarity.sum(axis=1) - share_a) ** 2).sum()

    options = {
        "method": "SLSQP",
        "bounds": [(0, 20)] + [(0, 1)] * items.shape[1],
        "constraints": {"type": "eq", "fun": lambda x: x[1:].sum() - 1},
    }
    guesses = [np.append(rng.uniform(0, 20), rng.dirichlet(np.ones(items.shape[1]))) for _ in range(starts)]
    return min(minimize(sse, guess, **options).fun for guess in guesses)


def predict(trials: pd.DataFrame, sensitivity: float, decay: float) -> np.ndarray:
    """The forgetting model with equal attention, vectorised over traces and stepping through the trials."""
    items, stimulus = np.unique(trials[trials.attrs["features"]].to_numpy(), axis=0, return_inverse=True)
    similarity = np.exp(-sensitivity * np.abs(items[:, None] - items).mean(axis=2))
    taught, n_categories = trials["feedback"].cat.codes.to_numpy(), len(trials["feedback"].cat.categories)
    p = np.empty((len(trials), n_categories))
    for rows in trials.groupby("participant").indices.values():
        last = np.full((len(items), n_categories), -np.inf)
        for now, row in enumerate(rows):
            evidence = similarity[stimulus[row]] @ (now - last) ** -decay + 1e-300
            p[row], last[stimulus[row], taught[row]] = evidence / evidence.sum(), now
    return p
