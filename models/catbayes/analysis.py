"""The whole job: fit the models, test the winner, compare and report."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from catbayes.files import Location
from catbayes.results import Results
from catbayes.saved_fits import fit_all as fit_all
from catbayes.saved_fits import fit_missing, identity, write_repeat
from catbayes.settings import Sampling
from catbayes.storage import digest
from catbayes.trials import validate
from catbayes.variants import resolve_models


@dataclass(frozen=True)
class Analysis:
    """What `analyse` found. The fits are in `folder`, as `<model>.nc`."""

    folder: Path
    answer: str
    converged: bool

    @property
    def comparison(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "comparison.csv")


def analyse(
    trials: pd.DataFrame,
    out: Location,
    models: Any = None,
    *,
    seed: int = Sampling.seed,
    draws: int = Sampling.draws,
    max_iterations: int = Sampling.max_iterations,
    overwrite: bool = False,
    scheduler: str | None = None,
    cores: int | None = None,
    source: dict[str, Any] | None = None,
    **options: Any,
) -> Analysis:
    """`fit_all`, then add any stronger exemplar rival that might overturn the winner, and write the report.

    `out` also gets `repeat.toml`, a study file that repeats the run. It points to `source`, the reading
    options that gave `trials`, or else to a copy of the table.
    """
    trials, sampling, results = validate(trials), Sampling(seed, draws, max_iterations), Results(out)
    chosen, where = resolve_models(models, options, trials), {"scheduler": scheduler, "cores": cores}
    request = digest(identity(trials, chosen, sampling), source, version("catbayes"))
    if not results.answers(request):
        fits = fit_missing(trials, chosen, sampling, results, overwrite, where)
        write_repeat(results.folder, trials, source, chosen, sampling)

        from catbayes.findings import Findings
        from catbayes.reporting.analysis_page import write_report
        from catbayes.rivals import rivals_of

        found = Findings(fits, results.saved, where)
        threats = set(found.challenges["rival"][found.challenges["could_overturn"]]) - set(fits)
        if rivals := [own for own in rivals_of(found.settings[found.challenged], trials) if own.name in threats]:
            fits |= fit_missing(trials, rivals, sampling, results, overwrite, where)
            found = Findings(fits, results.saved, where)
        write_report(found, results)
        results.record(fits, found.headline[0], request)
    return Analysis(results.folder, results.index["answer"], results.index["converged"])


def demo_trials(participants: int = 16, n_trials: int = 308, seed: int = 1) -> pd.DataFrame:
    """A simulated study of Devraj et al.'s design, in which everybody follows the forgetting model."""
    import numpy as np

    from catbayes.datasets import devraj_design
    from catbayes.prediction import simulate

    rng = np.random.default_rng(seed)
    design = devraj_design(participants, n_trials=n_trials, seed=rng)
    people = pd.DataFrame(rng.dirichlet(np.full(6, 6), participants), columns=[f"attention_x{m}" for m in range(1, 7)])
    people = people.assign(
        participant=design["participant"].unique(),
        sensitivity=rng.lognormal(np.log(8), 0.3, participants),
        sensitivity_slope=rng.normal(0.6, 0.3, participants),
        decay=rng.lognormal(np.log(0.9), 0.25, participants),
        lapse=rng.beta(3, 60, participants),
    )
    return simulate(design, "forgetting", parameters=people, seed=seed)


def demo(out: Location = "catbayes-demo", **options: Any) -> Analysis:
    """Simulate a small study and analyse it. Needs no data and no network."""
    return analyse(demo_trials(), out, **options)
