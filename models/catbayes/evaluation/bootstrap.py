"""Equal-tailed bootstrap-t intervals (Efron & Tibshirani, 1993), which follow the skew that a t interval ignores."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.95
TAILS = np.array([(1 + LEVEL) / 2, (1 - LEVEL) / 2])
FEWEST = 5  # values; fewer have too few resamples to show a tail, and get the t interval
_AT_ONCE = 250  # resamples, which bounds the memory for thousands of values


@lru_cache(maxsize=4)
def _resamples(n: int, group: int) -> list[np.ndarray]:
    """How often each value is drawn in each resample. The seed is fixed, so the same data give the same interval."""
    rng, blocks = np.random.default_rng([n, group]), []
    for _ in range(np.clip(2000 // n, 4, 40)):
        drawn = rng.integers(n, size=(_AT_ONCE, n)) + n * np.arange(_AT_ONCE)[:, None]
        blocks.append(np.bincount(drawn.ravel(), minlength=drawn.size).reshape(-1, n).astype(np.uint8))
    return blocks


def _resampled(values: np.ndarray, group: int) -> np.ndarray:
    """Each resample's error in the mean, and its estimate of that mean's variance."""
    n, centred = len(values), np.sort(values - values.mean())  # sorted, so that people's order does not matter
    powers = np.column_stack([centred, centred**2]) / n
    mean, square = np.concatenate([block @ powers for block in _resamples(n, group)]).T
    return np.array([mean, (square - mean**2) / (n - 1)])


def interval(values: np.ndarray, minus: np.ndarray | None = None) -> tuple[float, float]:
    """The 95% interval of a mean, or of its difference from the mean of an independent group."""
    groups = [np.asarray(values, float), *([] if minus is None else [-np.asarray(minus, float)])]
    sizes = np.array([len(own) for own in groups])
    if sizes.min() < 2 or not all(np.isfinite(own).all() for own in groups):
        return np.nan, np.nan
    mean, variances = sum(own.mean() for own in groups), np.array([own.var(ddof=1) for own in groups]) / sizes
    if all(np.ptp(own) == 0 for own in groups):
        return float(mean), float(mean)
    if sizes.min() < FEWEST:
        quantiles = stdtrit(variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum(), TAILS)
    else:
        sign = -1 if mean < 0 else 1  # so that swapping two models mirrors their interval exactly
        parts = [_resampled(sign * own, group) for group, own in enumerate(groups)]
        error, variance = np.sum([part[:, : min(own.shape[1] for own in parts)] for part in parts], axis=0)
        varied = variance > 1e-12 * variances.sum()  # a resample of equal values has no t
        quantiles = np.quantile(sign * error[varied] / np.sqrt(variance[varied]), TAILS)
    low, high = mean - quantiles * np.sqrt(variances.sum())
    return float(low), float(high)
