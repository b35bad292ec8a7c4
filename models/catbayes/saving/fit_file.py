"""A fit as a DataTree that reloads alone: it holds its trials, its settings and a format version."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.families.defined.model import DefinedModel
from catbayes.families.defined.records import declaration, model_of
from catbayes.families.registry import BUILT_IN, is_built_in
from catbayes.running.options import Sampling
from catbayes.running.revisions import fit_stamp
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.settings import FORMAT_VERSION, Settings, model_settings
from catbayes.support.atomic import Location, write_bytes
from catbayes.trials import features
from catbayes.trials.columns import HELD_OUT

LARGE = 150_000_000  # bytes
_LABELS = ("category", "feedback", "response", HELD_OUT)


def level_orders(table: pd.DataFrame) -> dict[str, list[str]]:
    """The order of each predictor's levels, where the table has one. It decides a formula's reference level."""
    ordered = (name for name, kind in table.dtypes.items() if kind == "category" and name not in _LABELS)
    return {str(name): list(map(str, table[name].cat.categories)) for name in ordered} | table.attrs.get("levels", {})


def digest(*parts: Any) -> str:
    """Of tables' values, of settings, and of anything that JSON can hold."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            state.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
            part = [list(part.columns), part.attrs.get("features"), *filter(None, [level_orders(part)])]
        elif isinstance(part, Settings):
            part = [part.as_dict(), part.format_version, part.family.digest]
        state.update(json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()[:32]


def data_digest(trials: pd.DataFrame) -> str:
    """Equal for tables whose fits can be compared: the same stimuli, feedback and responses."""
    columns = ["participant", "run", "trial", "feedback", "response", "count", HELD_OUT, *features(trials)]
    shared = trials[[column for column in columns if column in trials]]
    shared.attrs = {"features": trials.attrs.get("features")}
    return digest(shared.astype(dict.fromkeys(level_orders(shared), object)))


def fit_digest(trials: pd.DataFrame, settings: Settings, sampling: Sampling) -> str:
    """Equal exactly when the user asked for the same fit, whichever catbayes makes it."""
    return digest(trials, settings.as_dict(), vars(sampling))


def stamp_of(hierarchy: Hierarchy) -> dict[str, Any]:
    """What else a saved fit must share with a new one to stand in for it."""
    priors = json.dumps({name: str(prior) for name, prior in hierarchy.priors.items()})
    return fit_stamp() | {"definition": hierarchy.settings.family.digest or "built in", "priors": priors}


def identifying_attributes(hierarchy: Hierarchy, sampling: Sampling) -> dict[str, Any]:
    """The attributes that say what a fit is of, and what made it."""
    trials, settings, family = hierarchy.trials, hierarchy.settings, hierarchy.settings.family
    users_own = isinstance(family, DefinedModel) and not is_built_in(family)
    return {
        "format_version": settings.format_version,
        "name": settings.name,
        "settings": json.dumps(settings.as_dict()),
        **vars(sampling),
        "data_digest": data_digest(trials),
        "fit_digest": fit_digest(trials, settings, sampling),
        **stamp_of(hierarchy),
        **({"declaration": declaration(family, hierarchy.design)} if users_own else {}),
    }


def fit_key(fit: xr.DataTree) -> str:
    """For the key of anything that is computed from a fit's draws."""
    return digest([str(fit.attrs.get(name)) for name in ("fit_digest", "priors", "definition", *fit_stamp())])


def pack_trials(trials: pd.DataFrame) -> xr.Dataset:
    """Text is stored as codes and labels. Names are kept apart, as netCDF does not allow every character."""
    packed = xr.Dataset(attrs={"table": json.dumps(trials.attrs)})
    for index, (name, column) in enumerate(trials.items()):
        attrs = {"name": str(name), "type": str(column.dtype)}
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "bif":
            values = column.to_numpy("i1" if column.dtype.kind == "b" else None)
        else:
            coded = column if attrs["type"] == "category" else column.astype("str").astype("category")
            values, attrs["labels"] = coded.cat.codes.to_numpy(), json.dumps(list(coded.cat.categories))
        packed[f"column_{index}"] = xr.Variable("row", values, attrs)
    return packed


def trials_of(fit: xr.DataTree) -> pd.DataFrame:
    """The trial table that was fitted.

    Examples
    --------
    >>> len(cb.trials_of(fit)) == len(trials)
    True
    """
    packed, columns = fit["trials"].dataset, {}
    for index in range(len(packed.data_vars)):
        variable = packed[f"column_{index}"]
        about = variable.attrs
        if "labels" in about:
            column = pd.Series(pd.Categorical.from_codes(variable.values, json.loads(about["labels"])))
            columns[about["name"]] = column if about["type"] == "category" else column.astype("str")
        else:
            columns[about["name"]] = variable.values.astype(about["type"])
    trials = pd.DataFrame(columns)
    trials.attrs = json.loads(packed.attrs["table"])
    return trials


def settings_of(fit: xr.DataTree) -> Settings:
    options = json.loads(fit.attrs["settings"])
    name = options.pop("model")
    if "declaration" not in fit.attrs and name not in BUILT_IN:
        raise InputError(f"This fit is of the {name} model, which a newer catbayes has. Upgrade to use it.")
    settings = model_settings(
        model_of(fit.attrs["declaration"]) if "declaration" in fit.attrs else BUILT_IN[name], **options
    )
    return replace(settings, format_version=int(fit.attrs["format_version"]))


_REMEMBERED: ContextVar[dict[Any, Any]] = ContextVar("hierarchies")


@contextmanager
def remembering_hierarchies() -> Iterator[None]:
    """While no fit changes, each one's hierarchy is built once, and fits of one table share it."""
    token = _REMEMBERED.set(_REMEMBERED.get({}))
    try:
        yield
    finally:
        _REMEMBERED.reset(token)


def hierarchy_of(fit: xr.DataTree) -> Hierarchy:
    """With the priors that the fit stored. Format 1 stored none, and its defaults are still today's."""
    if id(fit) not in (kept := _REMEMBERED.get({})):
        settings, trials = settings_of(fit), trials_of(fit)
        trials = kept.setdefault(digest(trials, trials.attrs), trials)
        priors = settings.priors | json.loads(fit.attrs.get("priors", "{}"))
        kept[id(fit)] = fit, build_hierarchy(trials, replace(settings, priors=priors))
    return replace(kept[id(fit)][1])  # a copy, so that its likelihood, which is large, is not kept


def posterior_vectors(
    fit: xr.DataTree, hierarchy: Hierarchy, n: int | None = None, rng: np.random.Generator | None = None
) -> np.ndarray:
    """The likelihood's parameter vectors for every draw, or for about `n` evenly spaced ones.

    Units and people that the hierarchy has beyond the fit's are drawn from each draw's population.
    """
    posterior = fit["posterior"].to_dataset()
    gap = max(posterior.sizes["chain"] * posterior.sizes["draw"] // n, 1) if n else 1
    natural = [effect.name for effect in hierarchy.effects]
    posterior = posterior.drop_vars(natural, errors="ignore").isel(draw=slice(None, None, gap))
    draws = {str(name): values.values for name, values in posterior.items()}
    n = posterior.sizes["chain"] * posterior.sizes["draw"]
    if len(hierarchy.units) > posterior.sizes.get("participant", 0):
        for name, drawn in hierarchy.new_people(n, rng or np.random.default_rng(fit.attrs["seed"])).items():
            drawn[:, : draws[name].shape[2]] = draws[name].reshape(n, -1, *drawn.shape[2:])
            draws[name] = drawn
    return hierarchy.vectors(draws, n)


def netcdf_bytes(fit: xr.DataTree) -> memoryview:
    # HDF5 can crash the interpreter when a disk fills under it, so it writes to memory.
    buffer = io.BytesIO()
    fit.to_netcdf(buffer, engine="h5netcdf")
    return buffer.getbuffer()


def save(fit: xr.DataTree, path: Location) -> None:
    """Write a fit as netCDF. The file appears only once it is whole.

    Examples
    --------
    >>> cb.save(fit, "fit.nc")
    """
    write_bytes(path, netcdf_bytes(fit))


def _open[Opened: (xr.DataTree, xr.Dataset)](path: Location, opener: Callable[..., Opened]) -> Opened:
    if not Path(path).is_file():
        raise InputError(f"There is no saved fit at {path}.")
    try:
        fit = opener(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a netCDF file: {error}") from None
    version = fit.attrs.get("format_version") if "fit_digest" in fit.attrs else None
    if version not in range(1, FORMAT_VERSION + 1):
        fit.close()
        cause = "was saved by a newer catbayes. Upgrade to read it" if version else "is not a catbayes fit"
        raise InputError(f"{path} {cause}.")
    return fit


def saved_attributes(path: Location) -> dict[str, Any]:
    with _open(path, xr.open_dataset) as fit:  # the root alone, which is far quicker
        return {str(name): value for name, value in fit.attrs.items()}


def load(path: Location) -> xr.DataTree:
    """Read a fit that `save` or `analyse` wrote. Nothing in the file is run.

    Examples
    --------
    >>> cb.save(fit, "fit.nc")
    >>> cb.load("fit.nc").attrs["name"]
    'exemplar'
    """
    with _open(path, xr.open_datatree) as fit:
        return fit.load()


def load_to_report(path: Location) -> xr.DataTree:
    """A large fit stays on disk, and each variable is read whenever it is wanted."""
    if Path(path).is_file() and Path(path).stat().st_size > LARGE:
        return _open(path, partial(xr.open_datatree, cache=False))
    return load(path)
