"""The `catbayes` command. Each command imports what it needs, so `--help` and input errors are quick."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import catbayes
from catbayes.cli import options
from catbayes.cli.catalogue import catalogue_entry
from catbayes.cli.options import Request
from catbayes.errors import InputError
from catbayes.families.registry import DEFAULT_MODELS, STRATEGY_MODELS, family_of, known_models
from catbayes.support.options import Pairs, Text

if TYPE_CHECKING:
    import pandas as pd

FAILED, BAD_INPUT, NOT_CONVERGED = 1, 2, 3
out_folder = click.option("--out", required=True, metavar="DIR", help="The folder for the results.")
parameters_file = click.option(
    "--parameters", metavar="FILE", help="Values by participant or segment, as point-fit writes them."
)


class _Group(click.Group):
    command_class = options.Command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly when a reader such as `head` has had enough
        except (InputError, OSError) as error:
            say(f"Error: {error}")
            ctx.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)


def say(message: object) -> None:
    click.echo(message, err=True)


def _print_table(table: "pd.DataFrame") -> None:
    catbayes.write_csv(table, click.open_file("-", "w", encoding="utf-8"))


def _models(request: Request, *more: str) -> list[Any]:
    from catbayes.specification.variants import default_models

    return request.models(
        lambda: list(dict.fromkeys([*more, *default_models(request.model_options()), *options.defined_models()]))
    )


def _settings(request: Request, models: list[Any] | None) -> dict[str, Any]:
    return request.model_options(models) | request.run_options


def _finish(answer: str, converged: bool, out: str, notes: Sequence[str] = ()) -> None:
    say("\n".join(["", answer, *notes, f"Report: {Path(out) / 'report.html'}"]))
    sys.exit(0 if converged else NOT_CONVERGED)


def _finish_analysis(out: str) -> None:
    from catbayes.saving.folder import Results

    index = Results(out).index
    notes = [f"Winner: {index['winner'] or 'none'}", *(f"Caution: {text}" for text in index["cautions"])]
    _finish(index["answer"], index["converged"], out, notes)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="catbayes")
def main() -> None:
    """Fit and compare models of category learning: the standard ones, and your own.

    TRIALS is a text, JSON, Excel, Parquet or R file, several of them, their folder, or a TOML study file.
    The exit status is 0 when done, 2 for bad input, and 3 when results were written but did not converge.
    """


@main.command()
@click.option("--out", default="catbayes-demo", show_default=True, metavar="DIR", help="The folder for the results.")
@options.running
def demo(out: str, **given: Any) -> None:
    """Simulate a small study and analyse it."""
    say("Simulating 16 people. The first run also compiles, for about a minute.")
    catbayes.demo(out, **options.run_options(given))
    _finish_analysis(out)


@main.command("import")
@click.argument("study", type=click.Choice(["devraj2024"]))
@click.option("--experiment", required=True, type=click.IntRange(1, 2))
@click.option(
    "--source",
    metavar="DIR",
    help="A copy of the authors' repository. Default: $CATBAYES_DEVRAJ2024, or download.",
)
@click.option("--out", required=True, metavar="FILE", help="The CSV file to write.")
@click.option("--overwrite", is_flag=True, help="Replace a different file of that name.")
def import_study(study: str, experiment: int, source: str | None, out: str, overwrite: bool) -> None:
    """Write a published study's data as a trial table."""
    from catbayes import datasets
    from catbayes.datasets.devraj import ENVIRONMENT_VARIABLE
    from catbayes.saving.files import write_new_table

    trials = getattr(datasets, study)(experiment, source)
    write_new_table(out, trials, overwrite, source or os.environ.get(ENVIRONMENT_VARIABLE))
    say(f"Wrote {len(trials):,} trials of {trials['participant'].nunique()} people to {out}.")


@main.command("models")
@click.argument("names", nargs=-1)
@options.define
def list_models(names: tuple[str, ...]) -> None:
    """List the models, or those in NAMES, with their parameters, options and sources."""
    click.echo("\n\n".join(catalogue_entry(family_of(name)) for name in names or known_models()))


@main.command()
@options.trials_argument
@options.define
@options.equations
@options.reading
def check(**given: Any) -> None:
    """Show how the trials are read, and what looks wrong."""
    request = Request(given)
    trials = request.trials(facts=True, err=False)

    from catbayes.families.design import Design
    from catbayes.specification.variants import resolve_models

    models = _models(request)
    for settings in resolve_models(models, request.model_options(models), trials):
        settings.family.refuse_design(Design(trials, settings.options))


@main.command()
@options.trials_argument
@out_folder
@options.define
@options.several_models()
@options.equations
@options.hierarchy
@options.running
@options.reading
def analyse(out: str, **given: Any) -> None:
    """Fit the hierarchical models, compare them and write a report."""
    request = Request(given)
    trials = request.trials(facts=True)
    models = _models(request)
    catbayes.analyse(trials, out, models, source=trials.attrs["source"], **_settings(request, models))
    _finish_analysis(out)


@main.command("cross-validate")
@options.trials_argument
@out_folder
@click.option("--folds", type=int, default=5, show_default=True, help="How many groups of people to hold out in turn.")
@options.define
@options.several_models()
@options.equations
@options.hierarchy
@options.running
@options.reading
def cross_validate(out: str, folds: int, **given: Any) -> None:
    """Compare the models on held-out people, and estimate who uses which."""
    request = Request(given)
    trials, models = request.trials(facts=True), _models(request)
    result = catbayes.cross_validate(trials, out, models, folds=folds, **_settings(request, models))

    from catbayes.reporting.checks import held_out_answer

    _finish(held_out_answer(result), result.converged, out)


@main.command()
@options.trials_argument
@out_folder
@options.define
@options.several_models([STRATEGY_MODELS[0], *DEFAULT_MODELS])
@options.equations
@options.hierarchy
@options.running
@options.reading
def strategies(out: str, **given: Any) -> None:
    """Fit a mixture in which each person follows one of the models."""
    request = Request(given)
    trials, models = request.trials(facts=True), _models(request, STRATEGY_MODELS[0])
    result = catbayes.strategies(trials, out, models, **_settings(request, models))

    from catbayes.reporting.strategies import strategies_answer

    _finish(strategies_answer(result), result.converged, out)


@main.command()
@options.trials_argument
@out_folder
@click.option("--datasets", type=int, default=10, show_default=True, help="Studies to simulate from each model.")
@click.option("--participants", type=int, help="People per study. Default: as in TRIALS, which needs no responses.")
@click.option(
    "--truth",
    multiple=True,
    metavar="NAME=VALUE",
    help="A true typical value or SD: lapse=0.1, lapse_sd=0.3.",
)
@click.option(
    "--fits",
    metavar="PATH",
    help="Simulate from this saved fit, or folder of them. Default: from the priors.",
)
@options.define
@options.several_models()
@options.equations
@options.hierarchy
@options.running
@options.reading
def recover(out: str, truth: tuple[str, ...], **given: Any) -> None:
    """Simulate on these sequences and refit, for parameter and model recovery."""
    request = Request(given)
    trials = request.trials(False, facts=True)
    own = {key: given[key] for key in ("datasets", "participants", "fits")}
    models = (request.models(list) or None) if given["fits"] else _models(request)
    result = catbayes.recover(
        trials, out, models, truth=Pairs(Text(), Text()).typed("--truth", truth), **own, **_settings(request, models)
    )

    from catbayes.reporting.checks import recovery_answer

    _finish(recovery_answer(result), result.converged, out)


@main.command()
@click.argument("folder", metavar="DIR")
@options.define
def report(folder: str) -> None:
    """Write the report again from a folder's saved fits."""
    catbayes.report(folder)
    _finish_analysis(folder)


@main.command()
@options.trials_argument
@options.define
@options.one_model
@options.equations
@options.hierarchy
@options.reading
def describe(model: str, **given: Any) -> None:
    """Print a model's parameters, formulas and priors."""
    from catbayes.specification.building import build_hierarchy

    request = Request(given)
    described = build_hierarchy(request.trials(False), catbayes.model_settings(model, **request.model_options([model])))
    click.echo(described)
    if described.settings.family.digest:
        described.check()
        click.echo(described.likelihood.remark)


@main.command()
@options.trials_argument
@options.define
@options.one_model
@parameters_file
@options.equations
@options.reading
def predict(model: str, parameters: str | None, **given: Any) -> None:
    """Print each trial's response probabilities as CSV."""
    request = Request(given)
    trials = request.trials(False)
    _print_table(catbayes.predict(trials, model, parameters=parameters, **request.model_options([model])))


@main.command()
@options.trials_argument
@options.define
@options.one_model
@parameters_file
@click.option("--seed", type=click.IntRange(0), help="Default: different responses each time.")
@options.equations
@options.reading
def simulate(model: str, parameters: str | None, seed: int | None, **given: Any) -> None:
    """Print the trials with simulated responses as CSV."""
    request = Request(given)
    trials = request.trials(False)
    _print_table(catbayes.simulate(trials, model, parameters=parameters, seed=seed, **request.model_options([model])))


@main.command("point-fit")
@options.trials_argument
@options.define
@options.one_model
@click.option("--loss", type=click.Choice(["sse", "mse", "nll"]), default="mse", show_default=True)
@click.option("--by", type=click.Choice(["participant", "segment"]), help="Fit each segment apart.")
@click.option("--vary", metavar="NAMES", help="Fit segments together, with only these parameters differing.")
@click.option("--starts", type=int, help="Starting points per fit. Default: four per free parameter.")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
@options.equations
@options.reading
def point_fit(model: str, **given: Any) -> None:
    """Print each participant's best-fitting parameters as CSV."""
    request = Request(given)
    trials = request.trials()
    own = {key: given[key] for key in ("loss", "by", "vary", "starts", "seed")}
    _print_table(catbayes.point_fit(trials, model, **own, **request.model_options([model])))


@main.command()
@options.trials_argument
@click.option("--block-size", type=int, help="Trials in a block. Default: the table's segments are the blocks.")
@click.option("--lapse", is_flag=True, help="Give each model a free lapse.")
@click.option("--recovery", type=int, default=100, show_default=True, help="Blocks to simulate from each model.")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
@click.option("--cores", type=int, help="Models to fit at once. Default: one per core.")
@options.define
@options.several_models(STRATEGY_MODELS)
@options.equations
@options.reading
def classify(**given: Any) -> None:
    """Print each person's best model in each block, by BIC, as CSV.

    The counts by condition, and how well simulated blocks are recovered, go to standard error.
    """
    request = Request(given)
    trials, own = request.trials(), {key: given[key] for key in ("block_size", "lapse", "recovery", "seed", "cores")}
    models = request.models(list) or None
    found = catbayes.classify(trials, models, **own, **request.model_options(models or list(STRATEGY_MODELS)))
    _print_table(found.people)
    say(f"\nPeople by best model\n{found.counts.to_string(index=False)}")
    if len(found.recovery):
        say(f"\nShares of simulated blocks given to each model\n{found.recovery.round(2).to_string(index=False)}")


@main.command()
@click.argument("fit", metavar="FIT")
@click.argument("state")
@click.option("--by", metavar="COLUMNS", help="Average over the trials that share these, such as condition,trial.")
@click.option("--draws", type=int, default=100, show_default=True, help="Posterior draws behind the intervals.")
@options.define
def states(fit: str, state: str, by: str | None, draws: int) -> None:
    """Print one of a saved fit's states on each trial, with 90% intervals, as CSV."""
    _print_table(catbayes.states(catbayes.load(fit), state, by=by, draws=draws))


@main.command("posterior-predictive")
@click.argument("fit", metavar="FIT")
@click.option("--by", metavar="COLUMNS", default="stimulus", show_default=True, help="Such as condition,segment.")
@click.option("--of", type=click.Choice(["accuracy", "choices"]), help="Default: whichever suits the columns.")
@options.define
def posterior_predictive(fit: str, by: str, of: Any) -> None:
    """Print a saved fit's observed and predicted responses, with 90% intervals, as CSV."""
    _print_table(catbayes.posterior_predictive(catbayes.load(fit), by, of=of))
