"""Figs. 4 and 5: prototype against exemplar fits, and the part that exceptions play."""

import pandas as pd

from catbayes.claims import Claim, Estimate, mean_of, slopes
from catbayes.plots import Curves
from catbayes.reporting.page import Page
from recency_study.measures import accuracy, advantage, level, loss_panel, place, trend
from recency_study.segment_fits import ITEMS, Fit, Fitted, item_kinds
from recency_study.study import SCHEDULES, Study, show

EXEMPLAR = [Fit("exemplar", "control", "sse", "all"), Fit("exemplar", "power_law")]
BASE = [fit._replace(model=model) for model in ("prototype", "exemplar") for fit in EXEMPLAR]
METHOD = (
    "Control is fitted per segment by SSE, with every item in memory. "
    "The power law is fitted per person by MSE, with past items only."
)


def fits_and_accuracy(trials: pd.DataFrame, fitted: Fitted) -> list[Curves]:
    return [loss_panel(fitted, fit) for fit in EXEMPLAR] + [
        Curves(
            title,
            accuracy(trials, schedule, "item_type").assign(items=lambda own: own["item_type"] + " items"),
            "accuracy",
            "Proportion correct",
            "items",
        )
        for schedule, title in SCHEDULES.items()
    ]


def accuracy_trend(trials: pd.DataFrame, schedule: str) -> Estimate:
    # The first power-law segment holds every first showing. The paper's fall comes after the rise from it.
    first = 1 if schedule == "control" else 2
    return trend(accuracy(trials[trials["segment"] >= first], schedule), "accuracy")


def opposite_trends(trials: pd.DataFrame, fitted: Fitted, source: str, prefix: str = "") -> list[Claim]:
    """The pattern to be explained: everything rises in control, and falls under the power law."""
    exceptions, claims = trials[trials["item_type"] == "exception"], []
    for fit in EXEMPLAR:
        rises = fit.schedule == "control"
        span = SCHEDULES[fit.schedule] + ("" if rises else ", from segment 2")
        measures = [
            ("accuracy", span, accuracy_trend(trials, fit.schedule)),
            ("accuracy on exceptions", span, accuracy_trend(exceptions, fit.schedule)),
            ("the exemplar advantage", place(fit), trend(advantage(fitted, fit, "prototype"), "advantage")),
        ]
        for what, where, estimate in measures:
            statement = f"{prefix}{what} {'rises in control' if rises else 'falls under the power law'}".capitalize()
            about = (where, "change per segment", estimate)
            claims.append(Claim(source, statement, *about, "positive" if rises else "negative"))
    return claims


def _carried_by_exceptions(trials: pd.DataFrame, fitted: Fitted, fit: Fit) -> Claim:
    # SSE sums over stimuli, so it is compared per stimulus. MSE is already per trial.
    sizes = trials.groupby(item_kinds(trials))["stimulus"].nunique()
    exceptions, others = (
        slopes(advantage(fitted, fit, "prototype", kind), "segment", "advantage")
        / (sizes[kind] if fit.loss == "sse" else 1)
        for kind in ITEMS
    )
    return Claim(
        "Fig. 5",
        "Exceptions carry the change in the exemplar advantage",
        place(fit),
        "change per segment and item, exceptions minus others",
        mean_of(exceptions - others),
        "positive" if fit.schedule == "control" else "negative",
    )


def add(study: Study, page: Page) -> list[Claim]:
    page.section("Prototypes, exemplars and exceptions")
    trials, fitted = study.experiment(1), study.observed(BASE)
    page.text("The exemplar advantage is the prototype model's loss minus the exemplar model's.")
    caption = f"Fig. 4. The base models' fits (A, B; lower is better) and accuracy by item type (C, D). {METHOD}"
    show(page, "fig4_base_models", fits_and_accuracy(trials, fitted), caption)
    caption = (
        "Fig. 5. The fits of Fig. 4, split into exceptions (A, B) and other items (C, D). "
        "SSE sums over 2 stimuli in A and 12 in C, while MSE is per trial."
    )
    show(page, "fig5_by_item", [loss_panel(fitted, fit, kind) for kind in ITEMS for fit in EXEMPLAR], caption)
    start = level(advantage(fitted, EXEMPLAR[0], "prototype").query("segment == 1"), "advantage")
    about = (place(EXEMPLAR[0]), "exemplar advantage in segment 1", start)
    return [
        Claim("Fig. 4", "The prototype model fits better early in control", *about, "negative"),
        *opposite_trends(trials, fitted, "Fig. 4"),
        *(_carried_by_exceptions(trials, fitted, fit) for fit in EXEMPLAR),
    ]
