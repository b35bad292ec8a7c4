"""Shepard, Hovland and Jenkins's six types, in Nosofsky et al.'s (1994) replication."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import catbayes as cb
from catbayes.plots import legend, panels, series, series_style
from catbayes.reporting import drawing
from catbayes.reporting.page import Page
from catbayes.support.wording import listed
from catbayes.trials import features, validate
from framing import Finding
from standard_study.study import SHOWN, Study, add_convergence, in_brief, verdict_on

BLOCKS, BLOCK_SIZE, NEW_PEOPLE, DRAWS = 16, 16, 20, 100
NUMERALS = dict(zip("123456", ["I", "II", "III", "IV", "V", "VI"], strict=True))
LEVELS = [["I"], ["II"], ["III", "IV", "V"], ["VI"]]  # the classic order of difficulty
STEP = 0.01  # in the error rate. A smaller step between two levels could be the noise of the simulation
MODELS: list[Any] = [
    "guessing",
    {"model": "exemplar", "traces": "every"},
    {"model": "delta", "cues": "configural"},
    *("alcove", "sustain", "rational", "rules"),
]


def _design(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """New people, who do every block. Real runs ended at a criterion, so their lengths would give the order away."""
    parts, names = [], features(trials)
    for kind, own in trials.groupby("type"):
        items = own.drop_duplicates(names)[[*names, "feedback"]]
        order = rng.permuted(np.tile(np.arange(len(items)), (NEW_PEOPLE * BLOCKS, BLOCK_SIZE // len(items))), axis=1)
        person, trial = np.divmod(np.arange(order.size), BLOCKS * BLOCK_SIZE)
        who = [f"new {kind} {number}" for number in person]
        parts.append(items.iloc[order.ravel()].assign(participant=who, type=kind, trial=trial + 1))
    design = pd.concat(parts, ignore_index=True)
    design.attrs = {"features": names}
    return validate(design.assign(stage=(design["trial"] - 1) // BLOCK_SIZE + 1), need_responses=False)


def _observed(trials: pd.DataFrame) -> pd.DataFrame:
    """As in the paper, somebody who has reached the criterion makes no more errors."""
    stage = trials.groupby(["participant", "run"])["trial"].rank().sub(1).floordiv(BLOCK_SIZE).add(1).astype(int)
    errors = (trials["response"] != trials["feedback"]).groupby([trials["type"], stage.rename("stage")]).sum()
    people = trials.groupby("type")["participant"].nunique()
    every = pd.MultiIndex.from_product([people.index, range(1, BLOCKS + 1)], names=["type", "stage"])
    rates = errors.reindex(every, fill_value=0).div(people * BLOCK_SIZE, level="type")
    return rates.rename("error").reset_index().assign(model="people")


def in_classic_order(errors: pd.Series) -> bool:
    return all(errors[easier].max() + STEP <= errors[harder].min() for easier, harder in pairwise(LEVELS))


def _curves_figure(curves: pd.DataFrame) -> Figure:
    figure, axes = panels(curves["model"].nunique(), 4, 2.2, sharey=True)
    for ax, (name, own) in zip(axes, curves.groupby("model", sort=False), strict=True):
        for index, (kind, line) in enumerate(own.groupby("type", sort=False)):
            series(ax, line["stage"], line["error"], f"Type {kind}", markersize=2, **series_style(index))
        ax.set(title=name if name == "people" else f"{name} (simulated)", xlabel=f"Block of {BLOCK_SIZE} trials")
    figure.supylabel("Errors", fontsize=9)
    legend(figure)
    return figure


def add(study: Study, page: Page) -> Finding:
    # Without conditions, a person has one set of parameters for both their types, so no model is told which are hard.
    trials = study.trials("shj_nosofsky1994")
    trials["type"] = trials.pop("condition").map(NUMERALS)
    fits, people = study.fit("six_types", trials, MODELS), trials["participant"].nunique()
    design, parts = _design(trials, np.random.default_rng(study.running.seed)), [_observed(trials)]
    for name, fit in fits.items():
        if name != "guessing":
            found = cb.posterior_predictive(fit, ["type", "stage"], trials=design, draws=DRAWS)
            parts.append(found.assign(model=name, error=1 - found["predicted"])[parts[0].columns])
    curves = pd.concat(parts, ignore_index=True)
    errors = curves.groupby(["model", "type"], sort=False)["error"].mean().unstack().loc[curves["model"].unique()]
    gaps = curves.pivot(index=["type", "stage"], columns="model", values="error").pipe(
        lambda t: t.sub(t["people"], axis=0)
    )
    errors = errors.assign(classic_order=errors.apply(in_classic_order, axis=1), sse=(gaps**2).sum())
    predicted, table = errors.drop("people"), cb.compare(fits)

    page.section("The six types")
    page.text(f"On people's trials: {verdict_on(table, people)}")
    page.text(
        f"People's errors {'follow' if errors.loc['people', 'classic_order'] else 'do not follow'} the classic order. "
        f"The closest learning curves have an SSE of {predicted['sse'].min():.3f} over {len(gaps)} points. A model "
        f"gets the order only if each step adds at least {STEP:g} to its error rate."
    )
    page.text(
        f"The data are the {len(trials):,} trials of the {people} people of Nosofsky, Gluck, Palmeri, McKinley and "
        "Glauthier (1994), who each learned two types. Every model has one population for all types, and a "
        "person has the same parameters in both of theirs. exemplar keeps every trace and has a sensitivity that "
        "changes with practice, and delta has configural cues. No further options were lent. rules sees each person's "
        "earlier responses, which the other models do not."
    )
    caption = "Leave-one-trial-out scores, with 95% bootstrap-t intervals over people."
    page.table("six_types_comparison", table[SHOWN], caption)
    by_type = cb.compare({name: fit for name, fit in fits.items() if name != "guessing"}, "type")
    tables = {f"Type {kind}": own for kind, own in by_type.groupby("type")}
    page.figure("six_types_comparison", drawing.differences(tables, list(predicted.index)), f"By type. {caption}")
    caption = (
        f"Errors of the real people, and of {NEW_PEOPLE} simulated new people per type from each of {DRAWS} draws of a "
        "model's population. Real people make no errors once they have reached the criterion."
    )
    page.figure("six_types_curves", _curves_figure(curves), caption)
    page.table("six_types_curves", curves, "", show=False)
    page.table("six_types_errors", errors.reset_index(), f"Mean errors over {BLOCKS} blocks. Models' are simulated.")
    return Finding(
        f"On Shepard's six types, with one population for all of them, {in_brief(table, people)}. For new people, the "
        "classic order of difficulty, I < II < {III, IV, V} < VI, is predicted by "
        f"{listed(predicted.index[predicted['classic_order']]) or 'no model'}, and not by "
        f"{listed(predicted.index[~predicted['classic_order']]) or 'none'}. The learning curves closest to people's "
        f"are those of {predicted['sse'].idxmin()}.",
        add_convergence(page, "six_types", "the six types", fits),
    )
