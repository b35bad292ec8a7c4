"""Tables of what a fit says about the population and about each participant."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.compiled.links import LINKS
from catbayes.saving.fit_file import hierarchy_of
from catbayes.specification.formula_terms import formula_columns
from catbayes.specification.hierarchy import Effect, Hierarchy
from catbayes.trials.table import codes

INTERVAL = 0.9
_SAMPLE = ("chain", "draw")
_MOST_LEVELS = 12
_AT_ONCE = 200  # participants, which bounds the memory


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
    return draws.copy(data=LINKS[effect.link].to_natural(draws.values, np))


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


def _choices(hierarchy: Hierarchy, posterior: xr.Dataset) -> dict[str, xr.DataArray]:
    """For each discrete choice, whether each draw of each unit has each of its labels."""
    found = {}
    for (name, labels), variable in zip(hierarchy.choices.items(), hierarchy.choice_names, strict=True):
        positions = xr.DataArray(np.arange(len(labels)), {"element": list(map(str, labels))})
        if variable in posterior:
            found[name] = (posterior[variable] == positions).astype(float)
    return found


def _levels(hierarchy: Hierarchy, effect: Effect, posterior: xr.Dataset) -> Iterator[pd.DataFrame]:
    """Typical values at each combination of the columns that a formula has within people, if those are few."""
    trials, unit = hierarchy.trials, hierarchy.unit
    names = formula_columns(hierarchy.terms[effect.name], trials) if effect.name in hierarchy.terms else []
    names = [name for name in names if trials[name].groupby(unit).nunique().max() > 1]
    if not names or codes(trials, names).max() >= _MOST_LEVELS:
        return
    terms = [own for own in hierarchy.effects if own is effect or (own.within is not None and effect.name in own.moves)]
    draws = {mean.name: posterior[mean.name].values for own in terms for mean in own.means}
    locations = [hierarchy.locations(own, draws) for own in terms]
    table = trials[names].assign(**{"unit condition": hierarchy.units["condition"].to_numpy()[unit]})
    for (*levels, condition), rows in table.groupby(list(table), observed=True).indices.items():
        rows = rows[np.unique(unit[rows], return_index=True)[1]]
        total = sum(
            (own[:, unit[rows]] * (1 if term.within is None else term.within[rows, None])).mean(axis=1)
            for term, own in zip(terms, locations, strict=True)
        )
        like = posterior[effect.name].isel(participant=0, drop=True)
        at = ", ".join(f"{name} {level}" for name, level in zip(names, levels, strict=True))
        values = _natural(effect, like.copy(data=np.reshape(total, like.shape)))
        yield summarise_draws(values, parameter=effect.name, quantity=f"typical at {at}", condition=str(condition))


def _correlations(hierarchy: Hierarchy, posterior: xr.Dataset) -> Iterator[pd.DataFrame]:
    if hierarchy.correlated:
        factor = hierarchy.correlation_factor({name: posterior[name].values for name in hierarchy.partials})
        like = posterior[next(iter(hierarchy.partials))]
        for (i, first), (j, second) in combinations(enumerate(hierarchy.correlated), 2):
            values = like.copy(data=(factor[:, i] * factor[:, j]).sum(axis=-1).reshape(like.shape))
            yield summarise_draws(values, parameter=first, quantity="correlation", element=second)


def population_estimates(fit: xr.DataTree) -> pd.DataFrame:
    """Each parameter's `typical` value on its natural scale (the population median), the coefficients of any
    between-person terms, the `sd` between people and any `within_sd` between a person's conditions.
    Those are on the link scale. A discrete choice has the `share` of these participants who make each.

    A formula within people also gives the value that is `typical at` each of its levels, on the natural scale.
    A `correlation` over people is between the `parameter` and the one in `element`, on their link scales.

    Examples
    --------
    >>> typical = cb.population_estimates(fit).query("quantity == 'typical'")
    """
    return population_table(hierarchy_of(fit), fit["posterior"].to_dataset())


def population_table(hierarchy: Hierarchy, posterior: xr.Dataset) -> pd.DataFrame:
    parts = []
    for effect in hierarchy.effects:
        centre = f"{effect.name}_mean"
        if (draws := posterior.get(centre, _condition_means(hierarchy, effect, posterior))) is not None:
            parts.append(summarise_draws(_natural(effect, draws), parameter=effect.name, quantity="typical"))
        parts += _levels(hierarchy, effect, posterior)
        for name in [*(mean.name for mean in effect.means if mean.name != centre), *effect.sds]:
            parts.append(summarise_draws(posterior[name], parameter=effect.name, quantity=name[len(effect.name) + 1 :]))
    parts += _correlations(hierarchy, posterior)
    for name, chosen in _choices(hierarchy, posterior).items():
        shares = chosen.groupby(
            xr.DataArray(hierarchy.units["condition"].to_numpy(object), dims="participant", name="condition")
        ).mean()
        parts.append(summarise_draws(shares, parameter=name, quantity="share"))
    return _tidy(parts, ["parameter", "quantity", "condition", "element"], ["mean", "sd", "low", "high"])


def contrasts(fit: xr.DataTree) -> pd.DataFrame:
    """The difference between each pair of conditions' population means, on the link scale.

    Examples
    --------
    >>> clear = cb.contrasts(fit).query("low > 0 or high < 0")
    """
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
    """Each participant's parameters, on their natural scales. For a discrete choice, `mean` is each one's probability.

    Examples
    --------
    >>> lapses = cb.participant_estimates(fit).query("parameter == 'lapse'")
    """
    hierarchy = hierarchy_of(fit)
    posterior = fit["posterior"].dataset
    parts = [
        summarise_draws(posterior[effect.name].isel(participant=slice(first, first + _AT_ONCE)), parameter=effect.name)
        for effect in hierarchy.effects
        for first in range(0, len(hierarchy.units), _AT_ONCE)
    ]
    parts += [summarise_draws(own, parameter=name) for name, own in _choices(hierarchy, posterior).items()]
    table = _tidy(parts, ["participant", "parameter", "element"], ["mean", "sd", "median", "low", "high"])
    table.insert(1, "condition", table["participant"].map(hierarchy.units["condition"]))
    return table
