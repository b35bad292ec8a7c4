"""The tables of a study file that say what to fit. The reader deals with [data]."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from catbayes.errors import InputError
from catbayes.families.registry import DEFAULT_MODELS, FLAGGED_OPTIONS, family_of, known_models
from catbayes.running.options import Running, Sampling
from catbayes.specification.settings import Settings, checked_options
from catbayes.support.options import Several, Text, choose

# Those that several models can share, and that a command takes.
MODEL_OPTIONS = [name for name in Settings.declared() if name not in ("name", "lent")]


@dataclass
class Study:
    model: dict[str, Any] = field(default_factory=dict)
    running: dict[str, Any] = field(default_factory=dict)
    models: list[str] | None = None
    variants: list[dict[str, Any]] = field(default_factory=list)


def _model_options(written: dict[str, Any], folder: Path) -> dict[str, Any]:
    written, model = dict(written), {}
    if "model" in written:
        model = {"model": family_of(written.pop("model")).name}
    for name, option in FLAGGED_OPTIONS.items():
        words = getattr(option.kind, "words", None)
        if words and isinstance(file := written.get(name), str) and file not in words:
            written[name] = str(folder / file)
    return model | checked_options(written)


def model_names(given: Any) -> list[str]:
    return [name if name == "all" else family_of(name).name for name in Several(Text()).check("models", given)]


def _checked(tables: dict[str, Any], folder: Path) -> Study:
    for name, table in tables.items():
        choose("table in the study file", name, ["data", "model", "analysis", "variants"])
        if name != "variants" and not isinstance(table, dict):
            raise InputError(f"Start that table with [{name}], in single brackets.")
    model, analysis, variants = tables.get("model", {}), tables.get("analysis", {}), tables.get("variants", [])
    if not isinstance(variants, list) or not all(isinstance(own, dict) for own in variants):
        raise InputError("Start each variant in the study file with [[variants]], in double brackets.")
    if not all("model" in own for own in variants):
        raise InputError(f'Each variant needs a model, such as model = "{DEFAULT_MODELS[0]}".')
    for name in model:
        choose(
            "setting under [model]",
            name,
            [*MODEL_OPTIONS, *(key for own in known_models().values() for key in own.options)],
        )
    for name in analysis:
        choose("setting under [analysis]", name, ["models", *Sampling.declared(), "cores"])
    sampling = {name: value for name, value in analysis.items() if name in Sampling.declared()}
    return Study(
        _model_options(model, folder),
        Sampling.checked(sampling) | Running.checked({"cores": analysis.get("cores")}),
        model_names(analysis["models"]) if "models" in analysis else None,
        [_model_options(own, folder) for own in variants],
    )


def checked_study(path: str) -> Study:
    from catbayes.trials.mapping.study import read_study

    tables = read_study(Path(path).expanduser())
    try:
        return _checked(tables, Path(path).parent)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
