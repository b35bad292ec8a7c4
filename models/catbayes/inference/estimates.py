"""Tables of what a fit says about the population and about each participant."""

from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter1d

from catbayes.inference.mcmc.variables import INVERSE_LINKS
from catbayes.saving.fit_file import hierarchy_of
from catbayes.specification.hierarchy import Effect, Hierarchy

INTERVAL = 0.9
MINOR_MODE = 0.1  # the least share of the posterior that counts as a competing mode
_SAMPLE = ("chain", "draw")


def summarise_draws(draws: xr.DataArray, **labels: str) -> pd.DataFrame:
    """The posterior `mean`, `sd`, equal-tailed 90% interval (`low`, `high`) and `p_positive` of each element."""
    values = draws.transpose(*_SAMPLE, ...).values.reshape(draws.sizes["chain"] * draws.sizes["draw"], -1)
    low, median, high = np.quantile(values, [(1 - INTERVAL) / 2, 0.5, (1 + INTERVAL) / 2], axis=0)
    dims = [dim for dim in draws.dims if dim not in _SAMPLE]
    index = pd.MultiIndex.from_product([draws[dim].values for dim in dims], names=dims) if dims else None
    columns = {
        "mean": values.mean(0),
        "sd": values.std(0, ddof=1),
        "median": median,
        "low": low,
        "high": high,
    }
    table = pd.DataFrame(columns | {"p_positive": (values > 0).mean(0)}, index).reset_index(drop=not dims)
    table = table.rename(columns={"feature": "element", "category": "element"})
    return pd.concat([pd.DataFrame(labels, table.index), table], axis=1)


def _tidy(parts: list[pd.DataFrame], first: list[str], last: list[str]) -> pd.DataFrame:
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return table.reindex(columns=[*first, *last]).astype(dict.fromkeys(first, "str")).fillna(dict.fromkeys(first, ""))


def _natural(effect: Effect, draws: xr.DataArray) -> xr.DataArray:
    return draws.copy(data=INVERSE_LINKS[effect.link](draws.values))


def _condition_means(hierarchy: Hierarchy, effect: Effect, posterior: xr.Dataset) -> xr.DataArray | None:
    """If the effect has one mean per condition and no other: by default, or from a formula like `0 + condition`."""
    if effect.means[0].by_condition:
        return posterior[effect.means[0].name]
    conditions, members = hierarchy.coords["condition"], hierarchy.units["condition"]
    own = [
        posterior[m.name] for c in conditions for m in effect.means if np.array_equal(m.predictors[:, 0], members == c)
    ]
    if len(own) == len(conditions) == len(effect.means) > 1:
        return xr.concat(own, pd.Index(conditions, dtype=object, name="condition"))
    return None


def population_estimates(fit: xr.DataTree) -> pd.DataFrame:
    """Each parameter's `typical` value on its natural scale (the population median), the coefficients of any
    between-person terms, the `sd` between people and any `within_sd` between a person's conditions.
    All but the first are on the link scale."""
    hierarchy, posterior, parts = hierarchy_of(fit), fit["posterior"].dataset, []
    for effect in hierarchy.effects:
        centre = f"{effect.name}_mean"
        if (draws := posterior.get(centre, _condition_means(hierarchy, effect, posterior))) is not None:
            parts.append(summarise_draws(_natural(effect, draws), parameter=effect.name, quantity="typical"))
        for name in [*(mean.name for mean in effect.means if mean.name != centre), *effect.sds]:
            parts.append(summarise_draws(posterior[name], parameter=effect.name, quantity=name[len(effect.name) + 1 :]))
    return _tidy(parts, ["parameter", "quantity", "condition", "element"], ["mean", "sd", "low", "high"])


def contrasts(fit: xr.DataTree) -> pd.DataFrame:
    """The difference between each pair of conditions' population means, on the link scale."""
    hierarchy, parts = hierarchy_of(fit), []
    for effect in hierarchy.effects:
        if (draws := _condition_means(hierarchy, effect, fit["posterior"].dataset)) is not None:
            for first, second in combinations(draws["condition"].values.tolist(), 2):
                gap = draws.sel(condition=second, drop=True) - draws.sel(condition=first, drop=True)
                parts.append(
                    summarise_draws(gap, parameter=effect.name, link=effect.link, condition=second, minus=first)
                )
    return _tidy(parts, ["parameter", "element", "link", "condition", "minus"], ["mean", "low", "high", "p_positive"])


def participant_estimates(fit: xr.DataTree) -> pd.DataFrame:
    """Each participant's parameters, on their natural scales."""
    hierarchy = hierarchy_of(fit)
    parts = [
        summarise_draws(fit["posterior"].dataset[effect.name], parameter=effect.name) for effect in hierarchy.effects
    ]
    table = _tidy(parts, ["participant", "parameter", "element"], ["mean", "sd", "median", "low", "high"])
    table.insert(1, "condition", table["participant"].map(hierarchy.units["condition"]))
    return table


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
    lower peak, and a fifth of all attention would have to move to turn one into the other.
    """
    rows = []
    attention = fit["posterior"].to_dataset().get("attention")
    names = [] if attention is None else [f"attention_{name}" for name in attention["feature"].values]
    for own in [] if attention is None else attention.transpose("participant", ...):
        weights = own.values.reshape(-1, len(names))
        axes = np.vstack([np.eye(len(names)), np.linalg.eigh(np.cov(weights.T))[1].T[1:][-2:]])
        (depth, cut), x = min(((_deepest_valley(x), x) for x in axes @ weights.T), key=lambda found: found[0])
        sides = sorted([weights[x < cut], weights[x >= cut]], key=len, reverse=True)
        if depth < 0.5 and np.abs(sides[0].mean(axis=0) - sides[1].mean(axis=0)).sum() / 2 >= 0.2:
            person = own["participant"].item()
            rows += [(person, mode, len(side) / len(x), *side.mean(axis=0)) for mode, side in enumerate(sides, 1)]
    kinds = {"participant": "str", "mode": int, "share": float} | dict.fromkeys(names, float)
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
