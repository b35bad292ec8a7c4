"""The whole job: fit the models, compare them like with like, and report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.running.options import Running, split_options
from catbayes.saving.fit_file import remembering_hierarchies
from catbayes.saving.folder import Results
from catbayes.specification.lending import lend
from catbayes.specification.settings import Models, Settings
from catbayes.specification.variants import resolve_models
from catbayes.support.atomic import Location
from catbayes.support.display import Displayed, remarks
from catbayes.support.outputs import REPORT
from catbayes.trials import validate
from catbayes.trials.holding_out import holding_out
from catbayes.trials.table import is_simulated
from catbayes.workflows.runs import Run

if TYPE_CHECKING:
    from catbayes.reporting.findings import Findings


@dataclass(frozen=True, repr=False)
class Analysis(Displayed):
    """What `analyse` found. The fits are in `folder`, as `<model>.nc`."""

    folder: Path
    answer: str
    converged: bool
    winner: str | None = None  # the winning model's name, without the options that it was lent
    cautions: list[str] = field(default_factory=list)  # what must be read with the answer
    simulated: bool = False

    shown_tables = ("comparison",)

    def sentences(self) -> list[str]:
        return [
            *remarks(self.simulated, True),
            self.answer,
            *(f"Caution: {own}" for own in self.cautions),
            f"Report: {self.folder / REPORT}",
        ]

    @property
    def comparison(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "comparison.csv")


def fit_fairly(run: Run, fits: dict[str, xr.DataTree]) -> "Findings":
    """To the chosen models' fits, add variants with lent options until no other could change the answer."""
    from catbayes.reporting.findings import Findings

    def is_free(variant: Settings) -> bool:
        return variant.name.lower() not in taken and run.is_free(variant)

    taken = {name.lower() for name in fits}
    while (found := Findings(fits, run.results.saved, run.running.where)).rivals.needed:
        variants = []
        for account, options in found.rivals.needed:
            # The user may have given the usual name to a model of their own.
            named = [lend(found.rivals.accounts[account], options, run.trials, joint) for joint in "_-"]
            if not (free := list(filter(is_free, named))):
                raise InputError(
                    f"{account} needs a variant, but other fits are called {named[0].name} and {named[1].name}. "
                    "Rename one of those models, or choose another folder."
                )
            variants.append(free[0])
            taken.add(free[0].name.lower())
        fits = fits | run.fit(variants)
    return found


def analyse(
    trials: pd.DataFrame,
    out: Location,
    models: Models = None,
    *,
    running: Running | None = None,
    hold_out: str | Sequence[str] | None = None,
    source: dict[str, Any] | None = None,
    **options: Any,
) -> Analysis:
    """`fit_all`, then compare the models, each at its best, and write the report.

    Every model is offered the options that make a fair rival, such as a changing lapse, unless you set
    those yourself. Quick fits screen these variants, and any that could change the answer is sampled too.
    Responses that pass the filter `hold_out`, such as "phase == test", are predicted without being fitted.

    `out` also gets `repeat.toml`, a study file that repeats the run. It points to `source`, the reading
    options that gave `trials`, or else to a copy of the table.

    Examples
    --------
    >>> result = cb.analyse(trials, "results", ["prototype", "exemplar"])  # doctest: +SKIP
    >>> print(result.answer, result.winner, *result.cautions)  # doctest: +SKIP
    """
    results, (running, options) = Results(out), split_options(running, options)
    run = Run(results, holding_out(validate(trials), hold_out), running)
    source = source | {"hold_out": hold_out} if source and hold_out else source
    chosen = resolve_models(models, options, run.trials)
    if not run.is_answered(request := run.request(chosen, source)):
        with run.analysing(chosen, source) as fits, remembering_hierarchies():
            from catbayes.reporting.analysis_page import write_report

            found = fit_fairly(run, fits)
            write_report(found, results)
            results.record(found.fits, found.answer, request, winner=found.winner, cautions=found.cautions)
    index = results.index
    return Analysis(
        results.folder,
        index["answer"],
        index["converged"],
        index["winner"],
        index["cautions"],
        is_simulated(run.trials),
    )


def demo(out: Location = "catbayes-demo", **options: Any) -> Analysis:
    """Simulate a small study and analyse it. Needs no data and no network.

    Examples
    --------
    >>> cb.demo("catbayes-demo").winner  # doctest: +SKIP
    'forgetting'
    """
    from catbayes.datasets.demo import demo_trials

    return analyse(demo_trials(), out, **options)
