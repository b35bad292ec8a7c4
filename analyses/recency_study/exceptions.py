"""Whether the exemplar advantage grows with the number of exceptions when nobody changes strategy."""

from functools import partial
from itertools import pairwise

import pandas as pd

import catbayes
from catbayes.claims import Claim, difference
from catbayes.datasets import devraj_design
from catbayes.parallel import run_jobs
from catbayes.plots import Curves
from catbayes.reporting.page import Page
from recency_study.simulation import DESCRIPTION, simulated
from recency_study.study import SCHEDULES, Study, show

EXCEPTIONS = (0, 2, 4)
PEOPLE = 60  # per group, as in Experiment 2


def growth(people: pd.DataFrame, source: str, statement: str, statistic: str, withheld: str = "") -> list[Claim]:
    """Each step up in exceptions, from a row per person with `schedule`, `exceptions` and `advantage`."""
    group = people.groupby(["schedule", "exceptions"])["advantage"].get_group
    return [
        Claim(
            source,
            statement,
            f"{title}, {more} minus {fewer} exceptions",
            statistic,
            difference(group((schedule, more)), group((schedule, fewer))),
            "positive",
            withheld=withheld,
        )
        for schedule, title in SCHEDULES.items()
        for fewer, more in pairwise(EXCEPTIONS)
    ]


def advantage_panel(people: pd.DataFrame, ylabel: str) -> Curves:
    table = people.replace({"schedule": SCHEDULES}).sort_values("schedule")
    return Curves("Exemplar advantage", table, "advantage", ylabel, "schedule", "exceptions")


def _simulate_and_fit(exceptions: int, people: int, seed: int) -> pd.DataFrame:
    trials = simulated(devraj_design(len(SCHEDULES) * people, exceptions, seed=seed), seed + 1)
    prototype, exemplar = (
        catbayes.point_fit(trials, model, prototypes="modal", seed=seed).set_index("participant")["loss"]
        for model in ("prototype", "exemplar")
    )
    return trials.groupby("participant")[["schedule", "exceptions"]].first().assign(advantage=prototype - exemplar)


def add(study: Study, page: Page) -> list[Claim]:
    page.section("More exceptions, the same strategy")
    # Each group has seeds of its own, so that the groups are independent.
    jobs = {n: partial(_simulate_and_fit, n, study.people or PEOPLE, 10 * study.seed + n) for n in EXCEPTIONS}
    done = dict(run_jobs(jobs, cores=study.cores, label="exceptions"))
    people = pd.concat([done[n] for n in EXCEPTIONS], ignore_index=True)
    caption = (
        f"Simulated people who all follow {DESCRIPTION}, on generated sequences with Experiment 2's three "
        "category structures. Both base models are fitted per person by MSE."
    )
    curves = [advantage_panel(people, "MSE, prototype minus exemplar")]
    show(page, "exceptions_simulation", curves, caption, simulated=True)
    statement = "In simulation, the exemplar advantage grows with exceptions under identical parameters"
    return growth(people, "Analysis 1", statement, "difference in the MSE advantage")
