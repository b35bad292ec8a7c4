"""The weather prediction task of Speekenbrink et al. (2010): the delta rule against exemplars and guessing."""

from typing import Any

import pandas as pd

import catbayes as cb
from catbayes.reporting import drawing
from catbayes.reporting.page import Page
from framing import Finding
from standard_study.study import SHOWN, Study, add_convergence, in_brief, verdict_on

MODELS: list[Any] = [
    "guessing",
    {"model": "delta", "cues": "raw"},
    # The delta rule has a decisiveness, and learns from every outcome, so exemplars get the like.
    {"model": "exemplar", "traces": "every", "free": "response_scaling"},
]


def add(study: Study, page: Page) -> Finding:
    trials = study.trials("weather_speekenbrink2010")
    fits, sizes = study.fit("weather", trials, MODELS), trials.groupby("condition")["participant"].nunique()
    tables = {f"Group {name}": own for name, own in cb.compare(fits, "condition").groupby("condition")}
    tables = {"Everybody": cb.compare(fits), **tables}

    page.section("The weather task")
    for (title, table), people in zip(tables.items(), [sizes.sum(), *sizes], strict=True):
        page.text(f"{title} ({people} people). {verdict_on(table, people)}")
    page.text(
        "The data are those of Speekenbrink, Lagnado, Wilkinson, Jahanshahi and Shanks (2010). delta takes the four "
        "cards as cues that are present or absent. exemplar keeps every trace, with free response scaling and a "
        "sensitivity that changes with practice. Each group has its own population means."
    )
    caption = "Leave-one-trial-out scores, with 95% bootstrap-t intervals over people."
    page.figure("weather_comparison", drawing.differences(tables, list(tables["Everybody"]["model"])), caption)
    table = pd.concat({title: own[SHOWN] for title, own in tables.items()}, names=["who"]).reset_index("who")
    page.table("weather_comparison", table, caption)
    checks = {name: cb.posterior_predictive(fit, ["condition", "segment"]) for name, fit in fits.items()}
    curves = pd.concat(checks, names=["model"]).reset_index("model")
    caption = "How often the outcome was predicted: by people (black), and by each model, with 90% intervals."
    page.figure("weather_curves", drawing.accuracy(curves, "segment", "Segment", ["condition"]), caption)
    converged = add_convergence(page, "weather", "the weather task", fits)
    return Finding(f"In the weather task, {in_brief(tables['Everybody'], sizes.sum())}.", converged)
