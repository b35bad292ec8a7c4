"""Options that several commands share, and how they combine with a study file's."""

import shlex
import warnings
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from catbayes.cli.study import MODEL_NAMES, MODEL_OPTIONS, Study, checked_study
from catbayes.errors import InputError
from catbayes.families.parameters import DEFAULT_MODELS, MODELS
from catbayes.specification.settings import Running, Sampling, Settings
from catbayes.support.options import Choice, Flag, Number, Options, Pairs, Several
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


def _declared(options: type[Options], names: Iterable[str] | None = None) -> list[tuple[str, dict[str, Any]]]:
    """Click only collects the words. They are checked as they would be from Python or a study file."""
    found = []
    for name in names or options.declared():
        about = options.declared()[name]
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


_HIERARCHY = ("learning", "formulas", "priors")
reading = _section("Reading the trials", _declared(ReadOptions))
equations = _section("The model", _declared(Settings, [name for name in MODEL_OPTIONS if name not in _HIERARCHY]))
hierarchy = _section("The hierarchy", _declared(Settings, _HIERARCHY))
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
running = _section("Running", [*_declared(Sampling), *_declared(Running)])
one_model = click.option("--model", required=True, type=click.Choice(list(MODELS)), help="Which model.")
trials_argument = click.argument("trials", nargs=-1, required=True)


def _model_options(given: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """What was typed wins over the study file."""
    typed = Settings.typed({name: given.get(name) for name in MODEL_OPTIONS})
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

    @property
    def model_options(self) -> dict[str, Any]:
        return _model_options(self.given, self.study.model)

    @property
    def run_options(self) -> dict[str, Any]:
        return self.study.running | run_options(self.given)

    def models(self, default: Callable[[], list[str]]) -> list[Any]:
        """Variants join the default models, unless a study file lists all its models as variants."""
        typed = [_parse_variant(text) for text in self.given["variants"]]
        if self.given["models"] is not None:
            return [*MODEL_NAMES.check("models", self.given["models"]), *typed]
        named, written = self.study.models, self.study.variants
        if named is None:
            named = [] if written else default()
        return [*named, *written, *typed]


def run_options(given: dict[str, Any]) -> dict[str, Any]:
    return Sampling.typed(given) | Running.typed(given)
