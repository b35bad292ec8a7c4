"""How much the population-level priors matter."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

SENSITIVE = 0.05  # the threshold of Kallioinen et al. (2024)


def _spread_and_centre(draws: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    low, centre, high = np.quantile(draws.values.reshape(-1, draws[0, 0].size), [0.16, 0.5, 0.84], axis=0)
    return (high - low) / 2, centre


def prior_sensitivity(fit: xr.DataTree) -> pd.DataFrame:
    """For each population variable, its worst element's response to the priors.

    `power_scaling` is ArviZ's diagnostic, with only the population-level priors scaled. `width` is the
    posterior's as a share of the prior's, and `unmoved` marks a posterior that is hardly narrower or elsewhere.
    """
    from arviz_stats import psense

    names, columns = (
        list(fit["prior"].data_vars),
        {"variable": str, "power_scaling": float, "width": float, "unmoved": bool},
    )
    if not names:
        return pd.DataFrame(columns=list(columns)).astype(columns)
    tree = xr.DataTree.from_dict(
        {"posterior": fit["posterior"].to_dataset()[names], "log_prior": fit["log_prior"].to_dataset()}
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds")  # raised inside ArviZ
        scaling, rows = psense(tree, group="prior"), []
    for name in names:
        (before, start), (after, end) = (
            _spread_and_centre(fit[group].dataset[name]) for group in ("prior", "posterior")
        )
        unmoved = (after > 0.8 * before) & (np.abs(end - start) < 0.5 * before)
        rows.append((name, float(scaling[name].max()), (after / before).max(), bool(unmoved.all())))
    return pd.DataFrame(rows, columns=list(columns))
