"""Options that several commands share, and how they combine with a study file's."""

import shlex
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from catbayes.errors import InputError
from catbayes.parameters import DEFAULT_MODELS, MODELS, PARAMETERS
from catbayes.settings import CHOICES, HELP, Sampling, as_list, choose
from catbayes.trials.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

type Decorator = Callable[[Any], Any]


class _Sectioned(click.Option):
    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class Command(click.Command):
    """Lists its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _section(title: str, options: list[tuple[str, dict[str, Any]]]) -> Decorator:
    def decorate(function: Any) -> Any:
        for names, details in reversed(options):
            function = click.option(*names.split(), cls=_Sectioned, section=title, **details)(function)
        return function

    return decorate


_KINDS: dict[str, dict[str, Any]] = {
    "text": {},
    "flag": {"is_flag": True},
    "list": {"multiple": True},
    "key=value": {"multiple": True},
}
reading = _section(
    "Reading the trials",
    [
        (
            f"--{item.name.replace('_', '-')}",
            {"help": about["help"], "metavar": about["metavar"], **_KINDS[about["kind"]]},
        )
        for item in fields(ReadOptions)
        for about in [item.metadata]
    ],
)
_MEANINGS = "; ".join(f"{parameter.name}, {parameter.meaning}" for parameter in PARAMETERS.values())
equations = _section(
    "The model",
    [
        *((f"--{name}", {"type": click.Choice(values), "help": HELP[name]}) for name, values in CHOICES.items()),
        ("--prototypes", {"metavar": "mean|modal|FILE", "help": HELP["prototypes"]}),
        ("--free", {"multiple": True, "metavar": "NAMES", "help": HELP["free"]}),
        ("--set", {"multiple": True, "metavar": "NAME=VALUE", "help": f"Fix a parameter: {_MEANINGS}."}),
    ],
)
hierarchy = _section(
    "The hierarchy",
    [
        (
            "--learning/--no-learning",
            {"default": None, "help": "Let sensitivity and prototype share change with segment (default)."},
        ),
        (
            "--formula formulas",
            {"multiple": True, "metavar": "TEXT", "help": "Such as 'decay ~ group + age'."},
        ),
        (
            "--prior priors",
            {"multiple": True, "metavar": "NAME=PRIOR", "help": "Such as 'decay_mean=Normal(0, 0.5)'."},
        ),
    ],
)
several_models = _section(
    "Models to compare",
    [
        (
            "--models",
            {"metavar": "NAMES", "help": f"From {', '.join(MODELS)}. Default: {','.join(DEFAULT_MODELS)}."},
        ),
        (
            "--variant variants",
            {
                "multiple": True,
                "metavar": "TEXT",
                "help": "Add a named variant: 'scaled exemplar --free response_scaling'.",
            },
        ),
    ],
)
running = _section(
    "Running",
    [
        ("--seed", {"type": int, "help": f"Default: {Sampling.seed}."}),
        ("--draws", {"type": int, "help": f"Draws kept per chain. Default: {Sampling.draws:,}."}),
        (
            "--max-iterations",
            {"type": int, "help": f"When to give up on convergence. Default: {Sampling.max_iterations:,}."},
        ),
        ("--cores", {"type": click.IntRange(1), "help": "Fits to run at once. Default: one per core."}),
        ("--scheduler", {"metavar": "ADDRESS", "help": "Run the fits on this Dask cluster."}),
        ("--overwrite", {"is_flag": True, "default": None, "help": "Replace results of other inputs."}),
    ],
)
one_model = click.option("--model", required=True, type=click.Choice(list(MODELS)), help="Which model.")
trials_argument = click.argument("trials", nargs=-1, required=True)

_MODEL_KEYS = (*CHOICES, "prototypes", "free", "set", "learning", "formulas", "priors")
_RUN_KEYS = ("seed", "draws", "max_iterations", "cores", "scheduler", "overwrite")


def pairs(texts: tuple[str, ...], flag: str) -> dict[str, str]:
    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or name in found:
            raise InputError(f"{flag} takes NAME=VALUE, once for each name, not {text!r}.")
        found[name] = value
    return found


def _model_options(given: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """What was typed wins over the study file."""
    typed = {key: given[key] for key in _MODEL_KEYS if given.get(key) not in (None, ())}
    for key, flag in [("set", "--set"), ("priors", "--prior")]:
        if key in typed:
            typed[key] = written.get(key, {}) | pairs(typed[key], flag)
    if "free" in typed:
        typed["free"] = as_list(",".join(typed["free"]))
    return written | typed


@click.command("--variant", add_help_option=False)
@click.argument("name")
@click.argument("model")
@equations
@hierarchy
def _variant(**given: Any) -> None:
    """Only parses."""


def _parse_variant(text: str) -> dict[str, Any]:
    try:
        given = _variant.make_context("--variant", shlex.split(text)).params
    except (click.UsageError, ValueError) as error:
        raise InputError(f"Cannot read --variant {text!r} ({error}). Give NAME MODEL, then any options.") from None
    return {"name": given["name"], "model": given["model"], **_model_options(given, {})}


class Request:
    """A command's options, together with those of the study file, if TRIALS is one."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given, self.study = given, {}
        if len(paths := given["trials"]) == 1 and paths[0].lower().endswith(".toml"):
            from catbayes.trials.study import read_study

            self.study = read_study(paths[0])
            for table in self.study:
                choose("table in the study file", table, ["data", "model", "analysis", "variants"])
            for key in self.study.get("analysis", {}):
                choose("setting under [analysis]", key, ["models", *_RUN_KEYS[:4]])
            for key in self.study.get("model", {}):
                choose("setting under [model]", key, _MODEL_KEYS)
            if not isinstance(self.study.get("variants", []), list):
                raise InputError("Start each variant in the study file with [[variants]], in double brackets.")
            for options in (self.study.get("model", {}), *self.study.get("variants", [])):
                if isinstance(file := options.get("prototypes"), str) and file not in ("mean", "modal"):
                    options["prototypes"] = str(Path(paths[0]).parent / file)

    def trials(self, need_responses: bool = True) -> "pd.DataFrame":
        from catbayes.trials import read_trials

        options = {item.name: self.given[item.name] for item in fields(ReadOptions)}
        return read_trials(self.given["trials"], need_responses=need_responses, **options)

    @property
    def model_options(self) -> dict[str, Any]:
        return _model_options(self.given, self.study.get("model", {}))

    @property
    def run_options(self) -> dict[str, Any]:
        written = {key: value for key, value in self.study.get("analysis", {}).items() if key != "models"}
        return written | run_options(self.given)

    def models(self, default: Callable[[], list[str]]) -> list[Any]:
        """Variants join the default models, unless a study file lists all its models as variants."""
        typed = [_parse_variant(text) for text in self.given["variants"]]
        if self.given["models"] is not None:
            return [*as_list(self.given["models"]), *typed]
        written = self.study.get("variants", [])
        return [
            *as_list(self.study.get("analysis", {}).get("models", [] if written else default())),
            *written,
            *typed,
        ]


def run_options(given: dict[str, Any]) -> dict[str, Any]:
    return {key: given[key] for key in _RUN_KEYS if given.get(key) is not None}
