"""Turn a list of models and the options that they share into each one's settings."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from catbayes.errors import InputError, tell
from catbayes.families.base import Family
from catbayes.families.design import Design
from catbayes.families.registry import BUILT_IN, DEFAULT_MODELS, family_of, known_models
from catbayes.specification.formula_terms import split_formula
from catbayes.specification.settings import ALL, NAMED, Models, Settings, checked_options, model_settings
from catbayes.support.options import as_list

_BY_PARAMETER = (*NAMED, "set", "formulas", "priors")


def _entries(options: Mapping[str, Any], key: str) -> dict[str, Any]:
    """An option's entries by the name that each is about."""
    value = options.get(key) or ()
    if key == "formulas":
        formulas = [value] if isinstance(value, str) else value
        if len(entries := {split_formula(formula)[0]: formula for formula in formulas}) < len(formulas):
            raise InputError("A parameter has two formulas. Join their terms with +.")
        return entries
    return {name: name for name in as_list(value)} if key in NAMED else dict(value)


def _variables(trials: pd.DataFrame, settings: Settings) -> list[str]:
    """Those of the population, if the model can be built."""
    from catbayes.specification.building import build_hierarchy  # with numba, which `catbayes check` can do without

    return list(build_hierarchy(trials, settings).priors)


def for_model(family: Family, shared: Mapping[str, Any], trials: pd.DataFrame, own: Mapping[str, Any]) -> Settings:
    """A model's settings from its `own` options, and from those of the `shared` ones that apply to it."""
    own, takes = checked_options(own, [family]), {*Settings.declared(), *family.options} - set(_BY_PARAMETER)
    options = {key: value for key, value in {**shared, **own}.items() if key in takes}
    applicable = [*family.parameters, ALL]
    for key in _BY_PARAMETER:
        if key == "priors" and shared.get(key):
            applicable = _variables(trials, model_settings(family, **options))
        inherited = {name: value for name, value in _entries(shared, key).items() if name in applicable}
        if key == "correlated" and len(inherited) == 1 and ALL not in inherited and len(shared[key]) > 1:
            inherited = {}  # this model lacks the others
        entries = inherited | _entries(own, key)
        options[key] = entries if key in ("set", "priors") else list(entries.values())
    return model_settings(family, **options)


def refusal(family: Family, shared: Mapping[str, Any], trials: pd.DataFrame | None = None) -> str | None:
    """Why the model is undefined under those of the options that it takes, or on these trials."""
    try:
        settings = model_settings(family, **{key: own for key, own in shared.items() if key in family.options})
        if trials is not None:
            family.refuse_design(Design(trials, settings.options))
    except InputError as error:
        return str(error)
    return None


def default_models(shared: Mapping[str, Any]) -> list[str]:
    """Those that the options leave defined. If that is none, the first will say why."""
    return [name for name in DEFAULT_MODELS if not refusal(BUILT_IN[name], shared)] or [DEFAULT_MODELS[0]]


def other_suited_models(compared: Iterable[Settings], trials: pd.DataFrame) -> list[str]:
    """The built-in models that suit the design, and were not compared."""
    options = {own.model: own.options for own in compared}
    shared = {name: value for own in options.values() for name, value in own.items()}
    return [name for name, family in BUILT_IN.items() if name not in options and not refusal(family, shared, trials)]


def _every_model(shared: Mapping[str, Any], trials: pd.DataFrame) -> list[str]:
    """What a default model cannot do without another option is the user's to settle, so those are never left out."""
    defaults, names = default_models(shared), []
    for name, family in known_models().items():
        if name not in defaults and (reason := refusal(family, shared, trials)):
            tell(f"Leaving out {name}. {reason}")
        else:
            names.append(name)
    return names


def _family_and_options(entry: Any) -> tuple[Family, dict[str, Any]]:
    if isinstance(entry, Settings):
        default = model_settings(entry.family).as_dict()
        return entry.family, {key: own for key, own in entry.as_dict().items() if own != default.get(key)}
    own = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
    return family_of(own.pop("model", None)), own


def resolve_models(models: Models, shared: Mapping[str, Any], trials: pd.DataFrame) -> list[Settings]:
    """`models` holds names, "all", defined models, `Settings`, or dicts with a `model`, a `name` and their options."""
    entries = default_models(shared) if models is None else [models] if isinstance(models, Mapping) else as_list(models)
    if "all" in entries:
        rest = [own for own in entries if own != "all"]
        taken = [own.name if isinstance(own, Family) else own for own in rest]
        entries = [name for name in _every_model(shared, trials) if name not in taken] + rest
    chosen = list(map(_family_and_options, entries))
    shared = checked_options(shared, [family for family, _ in chosen])
    resolved = [for_model(family, shared, trials, own) for family, own in chosen]
    names = [settings.name.lower() for settings in resolved]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give at least one model, and a different name to each variant; got {', '.join(names)}.")
    for key in _BY_PARAMETER:
        used = {name for settings in resolved for name in _entries(settings.as_dict(), key)}
        for name, value in _entries(shared, key).items():
            if name not in used:  # let a model say why it cannot take this
                entry = {name: value} if key in ("set", "priors") else [value]
                _variables(trials, model_settings(resolved[-1], **{key: entry}))
    return resolved
