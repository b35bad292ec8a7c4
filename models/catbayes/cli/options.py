"""Options that several commands share, and how they combine with a study file's."""

import shlex
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from catbayes.cli.study import MODEL_OPTIONS, Study, checked_study, model_names
from catbayes.errors import InputError
from catbayes.families.registry import (
    BUILT_IN,
    DEFAULT_MODELS,
    FLAGGED_OPTIONS,
    family_of,
    known_models,
    run_definitions,
)
from catbayes.running.options import Running
from catbayes.specification.settings import Settings, checked_options
from catbayes.support.options import Choice, Flag, Number, Pairs, Several, Text, choose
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


_FLAGS = {"formulas": "--formula", "priors": "--prior", "learning": "--learning/--no-learning"}


def _flags(
    declared: Mapping[str, Mapping[str, Any]], names: Iterable[str] | None = None
) -> list[tuple[str, dict[str, Any]]]:
    """Click only collects the words. They are checked as they would be from Python or a study file."""
    found = []
    for name in names or declared:
        about = declared[name]
        details = {"help": about["help"], "metavar": about["metavar"]}
        match about["kind"]:
            case Flag():
                details |= {"is_flag": True, "default": None}
            case Several() | Pairs():
                details["multiple"] = True
            case Choice(values):
                details["metavar"] = "|".join(values)
            case Number():
                details["metavar"] = "NUMBER"
        found.append((f"{_FLAGS.get(name, '--' + name.replace('_', '-'))} {name}", details))
    return found


_HIERARCHY = ("learning", "formulas", "priors", "shared", "correlated")
reading = _section("Reading the trials", _flags(ReadOptions.declared()))
_ANY_OPTION = {
    "multiple": True,
    "metavar": "NAME=VALUE",
    "help": "Any option of a model. `catbayes models` lists them.",
}
equations = _section(
    "The model",
    [
        *_flags({name: option._asdict() for name, option in FLAGGED_OPTIONS.items()}),
        ("--option", _ANY_OPTION),
        *_flags(Settings.declared(), [name for name in MODEL_OPTIONS if name not in _HIERARCHY]),
    ],
)
_DEFINED = "catbayes.defined"


def _define(context: click.Context, _: click.Parameter, files: tuple[str, ...]) -> None:
    context.meta[_DEFINED] = [name for file in files for name in run_definitions(file)]


define = click.option(
    "--define",
    multiple=True,
    metavar="FILE",
    callback=_define,
    expose_value=False,
    help="Run this Python file, so that the models it defines can be named.",
)
hierarchy = _section("The hierarchy", _flags(Settings.declared(), _HIERARCHY))


def several_models(default: Iterable[str] = DEFAULT_MODELS) -> Decorator:
    names = {"metavar": "NAMES", "help": f"all, or any of {', '.join(BUILT_IN)}. Default: {','.join(default)}."}
    variant = {"multiple": True, "metavar": "TEXT", "help": "Add a named variant: 'NAME MODEL --free bias'."}
    return _section("Models to compare", [("--models", names), ("--variant variants", variant)])


running = _section("Running", _flags(Running.declared()))
one_model = click.option("--model", required=True, metavar="NAME", help=f"One of {', '.join(BUILT_IN)}, or your own.")
trials_argument = click.argument("trials", nargs=-1, required=True)


def _model_options(given: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """What was typed wins over the study file."""
    typed = Settings.typed({name: given.get(name) for name in MODEL_OPTIONS})
    named = Pairs(Text(), Text()).typed("--option", given.get("option", ()))
    kinds = {name: option.kind for family in known_models().values() for name, option in family.options.items()}
    for name in named:
        choose("option of a model:", name, kinds)
    named = {name: kinds[name].typed(name, text) for name, text in named.items()}
    typed |= checked_options({name: given.get(name) for name in FLAGGED_OPTIONS} | named)
    merged = {name: written.get(name, {}) | typed[name] for name in ("set", "priors") if name in typed}
    return written | typed | merged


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
        paths = given["trials"]
        self.given = given
        self.study = checked_study(paths[0]) if len(paths) == 1 and paths[0].lower().endswith(".toml") else Study()

    def trials(self, need_responses: bool = True, *, facts: bool = False, err: bool = True) -> "pd.DataFrame":
        """Read the trials, and print what was assumed and what looks wrong, after the `facts` if they are asked for."""
        from catbayes.trials import read_trials, summarise
        from catbayes.trials.messages import ReadingWarning

        options = {item.name: self.given[item.name] for item in fields(ReadOptions)}
        with warnings.catch_warnings(action="ignore", category=ReadingWarning):  # the summary has them
            trials = read_trials(self.given["trials"], need_responses=need_responses, **options)
        summary = summarise(trials)
        for text in [summary] if facts else summary.remarks:
            click.echo(text, err=err)
        return trials

    def model_options(self, models: list[Any] | None = None) -> dict[str, Any]:
        """A study file's options for other models than these are left out."""
        names = [own["model"] if isinstance(own, dict) else own for own in models or ["all"]]
        families = known_models().values() if "all" in names else map(family_of, names)
        taken = {*MODEL_OPTIONS, *(name for family in families for name in family.options)}
        return _model_options(self.given, {name: own for name, own in self.study.model.items() if name in taken})

    @property
    def run_options(self) -> dict[str, Any]:
        return self.study.running | run_options(self.given)

    def models(self, default: Callable[[], list[str]]) -> list[Any]:
        """Variants join the default models, unless a study file lists all its models as variants."""
        typed = [_parse_variant(text) for text in self.given.get("variants", ())]
        if self.given.get("models") is not None:
            return [*model_names(self.given["models"]), *typed]
        named, written = self.study.models, self.study.variants
        if named is None:
            named = [] if written else default()
        return [*named, *written, *typed]


def defined_models() -> list[str]:
    """The names that --define added."""
    return click.get_current_context().meta.get(_DEFINED, [])


def run_options(given: dict[str, Any]) -> dict[str, Any]:
    return Running.typed(given)
