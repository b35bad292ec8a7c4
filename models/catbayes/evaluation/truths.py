"""The known populations and designs that recovery studies simulate from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.compiled.links import LINKS
from catbayes.errors import InputError
from catbayes.saving.fit_file import load
from catbayes.saving.folder import Results
from catbayes.specification.hierarchy import Hierarchy
from catbayes.support.options import as_list, choose
from catbayes.trials import validate
from catbayes.trials.limits import check_limit

type Values = dict[str, np.ndarray]


def with_participants(trials: pd.DataFrame, n: int) -> pd.DataFrame:
    """A design for `n` people, who take the table's sequences in turn and spread evenly over its conditions."""
    people = trials.drop_duplicates("participant")
    conditions = people["condition"] if "condition" in people else pd.Series(0, people.index)
    if n < conditions.nunique():
        raise InputError(f"participants must be at least {conditions.nunique()}, so that each condition has one.")
    check_limit("rows", n * len(trials) // len(people), "The design", "Use fewer participants.")
    groups = [own.tolist() for _, own in people["participant"].groupby(conditions)]
    rows = trials.groupby("participant").indices
    chosen = [rows[(own := groups[i % len(groups)])[i // len(groups) % len(own)]] for i in range(n)]
    names = np.repeat(np.arange(1, n + 1).astype(str), [len(own) for own in chosen])
    return validate(trials.iloc[np.concatenate(chosen)].assign(participant=names), need_responses=False)


def saved_fits(source: Any) -> dict[str, xr.DataTree]:
    """From a results folder, a file, a fit, or several fits."""
    if isinstance(source, str | Path):
        source = Results(source).fits() if Path(source).is_dir() else load(source)
    if isinstance(source, xr.DataTree):
        source = [source]
    return dict(source) if isinstance(source, Mapping) else {fit.attrs["name"]: fit for fit in source}


def posterior_draw(fit: xr.DataTree, hierarchy: Hierarchy, rng: np.random.Generator) -> Values:
    posterior = fit["posterior"].to_dataset()
    for dim in set(posterior.dims) & {"condition", "feature", "category"}:
        if not set(hierarchy.coords[dim]) <= set(posterior[dim].values):  # type: ignore[index]
            raise InputError(f"The fit of {fit.attrs['name']} has no population for every {dim} of these trials.")
        posterior = posterior.sel({dim: hierarchy.coords[dim]})  # type: ignore[index]
    if missing := sorted(set(hierarchy.priors) - set(posterior)):
        raise InputError(f"The fit of {fit.attrs['name']} has no {missing[0]}, which this design and model need.")
    draw = posterior.isel({dim: rng.integers(posterior.sizes[dim]) for dim in ("chain", "draw")})
    return {name: draw[name].values for name in hierarchy.priors}


def given_values(truth: Mapping[str, Any], hierarchy: Hierarchy) -> Values:
    """A parameter's name gives its typical value on the natural scale; a population variable's, its own value."""
    effects = {effect.name: effect for effect in hierarchy.effects}
    values = {}
    for name, text in truth.items():
        variable = f"{name}_mean" if name in effects else name
        if variable not in hierarchy.priors:
            continue
        try:
            with np.errstate(all="ignore"):
                value = np.array(as_list(text), float)
                values[variable] = LINKS[effects[name].link].from_natural(value, np) if name in effects else value
        except (TypeError, ValueError):
            raise InputError(f"The true {name} must be numbers, not {text!r}.") from None
        if not np.isfinite(values[variable]).all() or (variable.endswith("_sd") and (value < 0).any()):
            raise InputError(f"The true {name} must lie strictly inside its range, but is {text!r}.")
        sizes = (
            1 if variable in e.sds else len(e.basis)
            for e in hierarchy.effects
            if variable in (*e.sds, *(mean.name for mean in e.means))
        )
        if len(value) != (size := next(sizes, 1)):
            raise InputError(f"The true {name} needs {size} value{'s' * (size > 1)}, but is {text!r}.")
    return values


def check_names(truth: Mapping[str, Any], hierarchies: list[Hierarchy]) -> None:
    known = [
        name for h in hierarchies for name in (*h.priors, *(e.name for e in h.effects if f"{e.name}_mean" in h.priors))
    ]
    for name in truth:
        choose("true value", name, list(dict.fromkeys(known)))
