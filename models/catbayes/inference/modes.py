"""Participants whose posterior has competing modes."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter1d

from catbayes.saving.fit_file import hierarchy_of

MINOR_MODE = 0.1  # the least share of the posterior that counts as a competing mode


def _deepest_valley(x: np.ndarray) -> tuple[float, float]:
    """The density at the clearest dip, relative to the lower of the peaks beside it, and where it lies."""
    counts, edges = np.histogram(x, 40, (x.min() - 1e-9, x.max() + 1e-9))
    density, below = gaussian_filter1d(counts.astype(float), 1.5), np.cumsum(counts) / len(x)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depth = np.where(np.minimum(below, 1 - below) >= MINOR_MODE, density / peaks, 1)
    return depth.min(), edges[depth.argmin() + 1]


def attention_modes(fit: xr.DataTree) -> pd.DataFrame:
    """Participants whose attention has competing modes, with each mode's `share` of the posterior and its weights.

    Two modes compete when each holds a tenth of the draws, the density between them falls below half of the
    lower peak, and a fifth of all attention would have to move to turn one into the other. Attention is a model's
    first parameter whose weights over the features sum to one.

    Examples
    --------
    >>> torn = cb.attention_modes(fit)["participant"].unique()
    """
    rows = []
    effects = [own for own in hierarchy_of(fit).effects if own.weighs_features]
    weighted = fit["posterior"].dataset[effects[0].name] if effects else None
    names = [] if weighted is None else [f"{weighted.name}_{name}" for name in weighted["feature"].values]
    for own in [] if weighted is None else weighted.compute().transpose("participant", ...):
        weights = own.values.reshape(-1, len(names))
        axes = np.vstack([np.eye(len(names)), np.linalg.eigh(np.cov(weights.T))[1].T[1:][-2:]])
        (depth, cut), x = min(((_deepest_valley(x), x) for x in axes @ weights.T), key=lambda found: found[0])
        sides = sorted([weights[x < cut], weights[x >= cut]], key=len, reverse=True)
        if depth < 0.5 and np.abs(sides[0].mean(axis=0) - sides[1].mean(axis=0)).sum() / 2 >= 0.2:
            person = own["participant"].item()
            rows += [(person, mode, len(side) / len(x), *side.mean(axis=0)) for mode, side in enumerate(sides, 1)]
    kinds = {"participant": "str", "mode": int, "share": float} | dict.fromkeys(names, float)
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
