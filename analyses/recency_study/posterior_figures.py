"""The figures of one set of hierarchical fits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from catbayes import plots
from catbayes.claims import Estimate, mean_of, posterior_of, share_of
from catbayes.reporting.page import Page
from recency_study.evidence import ALL_FIVE, Evidence
from recency_study.exceptions import advantage_panel
from recency_study.questions import FORGETTING, MIXTURES
from recency_study.simulation import PARAMETERS
from recency_study.study import show

type Estimates = dict[tuple[str, str], Estimate]  # by model and condition label


def _caption(found: Evidence, text: str, models: Sequence[str] = ALL_FIVE) -> str:
    doubt = found.doubt(*models)
    return f"{found.title}. {text}" + (f" Not to be trusted: {doubt}." if doubt else "")


def _forest(page: Page, found: Evidence, name: str, measures: dict[str, Estimates], text: str) -> None:
    labels, tables = list(found.groups["label"]), []
    figure, axes = plots.panels(len(measures), height=1.2 + 0.55 * len(labels), sharey=True)
    for letter, ax, (measure, estimates) in zip("AB", axes, measures.items(), strict=True):
        rows = [{"model": model, "label": label, **own._asdict()} for (model, label), own in estimates.items()]
        tables.append(pd.DataFrame(rows).assign(measure=measure))
        plots.intervals(ax, labels, tables[-1], ALL_FIVE)
        ax.axvline(0, color="#BBBBBB", linewidth=0.8, zorder=0)
        ax.set_xlabel(measure)
        ax.set_title(letter, loc="left")
    plots.legend(figure)
    numbers = pd.concat(tables, ignore_index=True)
    page.figure(f"{found.name}_{name}", figure, _caption(found, text, list(numbers["model"].unique())))
    page.table(f"{found.name}_{name}", numbers, text, show=False)


def prediction(page: Page, found: Evidence) -> None:
    groups = {str(label): own[ALL_FIVE] for label, own in found.people.groupby("label")}
    cases = [(model, label, own) for model in ALL_FIVE for label, own in groups.items()]
    measures = {
        "elpd per person, minus forgetting's": {
            (model, label): mean_of(own[model] - own["forgetting"]) for model, label, own in cases
        },
        "Share of people predicted best": {
            (model, label): share_of(own.idxmax(axis=1) == model) for model, label, own in cases
        },
    }
    text = (
        "Prediction of left-out trials. A: mean difference from the forgetting model, with 95% bootstrap-t intervals "
        "over people; higher is better. B: whom each model predicts best, by any margin, with 95% binomial "
        "intervals."
    )
    _forest(page, found, "prediction", measures, text)


def parameters(page: Page, found: Evidence) -> None:
    labels = found.groups["label"]
    measures = {
        "Typical decay": {
            (model, label): posterior_of(np.exp(found.draws(model, "decay", condition)))
            for model in FORGETTING
            for condition, label in labels.items()
        },
        "Change in logit prototype share": {
            (model, label): posterior_of(found.draws(model, "prototype_share_slope", condition))
            for model in MIXTURES
            for condition, label in labels.items()
        },
    }
    text = (
        "The median person's decay (A) and change in prototype share from the first segment to the last (B): "
        "posterior means with 95% credible intervals."
    )
    _forest(page, found, "parameters", measures, text)


def shares(page: Page, found: Evidence) -> None:
    """A slope in logits matters only if the share is far from zero, so show the share itself."""
    labels, segments, tables = found.groups["label"], PARAMETERS["segment"], []
    figure, axes = plots.panels(len(labels), height=2.2, sharey=True)
    for ax, (condition, label) in zip(axes, labels.items(), strict=True):
        for model in MIXTURES:
            middle, slope = (found.draws(model, f"prototype_share{end}", condition) for end in ("", "_slope"))
            stages = np.linspace(-0.5, 0.5, len(segments))
            own = pd.DataFrame([posterior_of(expit(middle + stage * slope)) for stage in stages])
            look = plots.model_style(model)
            plots.series(ax, segments, own["mean"], model, own["low"], own["high"], band=True, **look)
            tables.append(own.assign(model=model, label=label, segment=segments))
        ax.set_title(label, loc="left")
        ax.set(xlabel="Segment", ylabel="Typical prototype share", ylim=(0, 1))
    plots.legend(figure)
    text = "The median person's prototype share, without and with forgetting. Bands are 95% credible intervals."
    page.figure(f"{found.name}_shares", figure, _caption(found, text, MIXTURES))
    page.table(f"{found.name}_shares", pd.concat(tables, ignore_index=True), text, show=False)


def exceptions(page: Page, found: Evidence) -> None:
    if found.people["exceptions"].nunique() > 1:
        text = _caption(found, "The exemplar model's lead in left-out trials.", ["prototype", "exemplar"])
        curves = [advantage_panel(found.people, "elpd, exemplar minus prototype")]
        show(page, f"{found.name}_exceptions", curves, text)


FIGURES = (prediction, parameters, shares, exceptions)
