"""Turn a list of models and the options that they share into each one's settings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from catbayes.errors import InputError
from catbayes.families.parameters import default_models
from catbayes.specification.formula_terms import split_formula
from catbayes.specification.hierarchy import build_hierarchy
from catbayes.specification.settings import Settings, model_settings
from catbayes.support.options import as_list

_BY_PARAMETER = ("free", "set", "formulas", "priors")


def _entries(options: Mapping[str, Any], key: str) -> dict[str, Any]:
    """An option's entries by the name that each is about."""
    value = options.get(key) or ()
    if key == "formulas":
        formulas = [value] if isinstance(value, str) else value
        if len(entries := {split_formula(formula)[0]: formula for formula in formulas}) < len(formulas):
            raise InputError("A parameter has two formulas. Join their terms with +.")
        return entries
    return {name: name for name in as_list(value)} if key == "free" else dict(value)


def for_model(
    model: str, shared: Mapping[str, Any], trials: pd.DataFrame, own: Mapping[str, Any] | None = None
) -> Settings:
    """A model's settings from its `own` options, and from those of the `shared` ones that apply to it."""
    own = Settings.checked(own or {})
    options = {key: value for key, value in {**shared, **own}.items() if key not in (*_BY_PARAMETER, "model")}
    applicable = model_settings(model).possible
    for key in _BY_PARAMETER:
        if key == "priors" and shared.get(key):
            applicable = list(build_hierarchy(trials, model_settings(model, **options)).priors)
        inherited = {name: value for name, value in _entries(shared, key).items() if name in applicable}
        entries = inherited | _entries(own, key)
        options[key] = entries if key in ("set", "priors") else list(entries.values())
    return model_settings(model, **options)


def resolve_models(models: Any, shared: Mapping[str, Any], trials: pd.DataFrame) -> list[Settings]:
    """`models` holds names, `Settings`, or dicts with a `model`, a `name` and options of their own."""
    shared = Settings.checked(shared)
    if models is None:
        models = default_models(shared.get("memory"))
    resolved = []
    for entry in [models] if isinstance(models, Settings | Mapping) else as_list(models):
        if isinstance(entry, Settings):
            default = vars(Settings(entry.model, ""))
            entry = {key: value for key, value in entry.as_dict().items() if value != default[key] or key == "model"}
        own = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
        resolved.append(for_model(own.pop("model", None), shared, trials, own))
    names = [settings.name.lower() for settings in resolved]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give at least one model, and a different name to each variant; got {', '.join(names)}.")
    for key in _BY_PARAMETER:
        used = {name for settings in resolved for name in _entries(settings.as_dict(), key)}
        for name, value in _entries(shared, key).items():
            if name not in used:  # let a model say why it cannot take this
                entry = {name: value} if key in ("set", "priors") else [value]
                build_hierarchy(trials, model_settings(resolved[-1], **{key: entry}))
    return resolved
