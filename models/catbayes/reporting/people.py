"""What a report says about individual people."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from catbayes.evaluation.people import DROPPED
from catbayes.families.parameters import LAPSE
from catbayes.plots import label_points, legend, model_styles, panels, series
from catbayes.reporting.page import Page
from catbayes.saving.fit_file import hierarchy_of
from catbayes.support.wording import listed

_MOST_NAMED = 45  # people along an axis
_REMEDY = "`catbayes strategies` can model"


def _whom(names: pd.Series | list[str], total: int) -> str:
    return f"{len(names):,} of {total:,} participants ({listed(names)})"


def _frequent_lapsers(fit: xr.DataTree) -> list[str]:
    posterior = fit["posterior"].dataset
    if LAPSE.name not in posterior:
        return []
    often = posterior[LAPSE.name].median(["chain", "draw"]).values > 0.5
    return list(hierarchy_of(fit).units["participant"][often].unique())


def notices(people: pd.DataFrame, groups: pd.DataFrame, leader: str, fit: xr.DataTree) -> list[str]:
    """The cautions, from `each_person` and the leader's `clear_groups`."""
    found, total = [], len(people)
    for name, own in groups.groupby("parameter", sort=False):
        first = own.iloc[0]
        where = f" (here, for {first['element']})" * bool(first["element"])
        found.append(
            f"Participants fall into groups on {name} in {leader}{where}: {first['n_lower']} are near "
            f"{first['lower']:.2g}, and {first['n_upper']} near {first['upper']:.2g}. Its typical value may describe "
            f"few of them, and {_REMEDY} the groups."
        )
    if len(guessers := people["participant"][people["guesser"]]):
        found.append(
            f"{_whom(guessers, total)} did no better than guessing: no model predicts them better than chance. "
            f"They count in every estimate, and {_REMEDY} them apart."
        )
    if lapsers := [name for name in _frequent_lapsers(fit) if name not in set(guessers)]:
        found.append(f"{_whom(lapsers, total)} guess on over half of their trials, according to {leader}.")
    if len(dropouts := people["participant"][people["dropout"]]):
        found.append(
            f"{_whom(dropouts, total)} stopped early or missed many trials: each has under {DROPPED:.0%} of the "
            "responses that are usual in their condition. Late trials are those of the others."
        )
    return found


def _fit_figure(people: pd.DataFrame, models: list[str]) -> Figure:
    figure, (ax,) = panels(1, height=2.8)
    per_response = people[[f"gain_{name}" for name in models]].div(people["responses"], axis=0).dropna()
    per_response = per_response.sort_values(f"gain_{models[0]}")
    place, own = np.arange(len(per_response)) + 1, people.loc[per_response.index]
    for name, look in reversed(model_styles(models).items()):
        series(ax, place, per_response[f"gain_{name}"], name, linestyle="", markersize=3, **look)
    ax.axhline(0, color="0.6", linewidth=0.8)
    if len(own) <= _MOST_NAMED:
        ax.set_xticks(place, own["participant"].str[:12], rotation=90, fontsize=7)
    else:
        label_points(
            ax, place, per_response.iloc[:, 0], own["participant"], np.where(own["guesser"], -place, np.nan), 1
        )
    ax.set(xlabel="Participants, in order", ylabel="elpd per response,\nabove guessing")
    figure.set_figwidth(8)
    legend(figure)
    return figure


def _attention_figure(weights: pd.DataFrame, name: str) -> Figure:
    """People are sorted by the feature that they favour, and then by how much."""
    order = np.lexsort((-weights.max(axis=1), weights.to_numpy().argmax(axis=1)))
    figure, (ax,) = panels(1, height=min(1.6 + 0.22 * weights.shape[1], 6))
    image = ax.imshow(weights.iloc[order].T, cmap="viridis", vmin=0, aspect="auto", interpolation="nearest")
    ax.set_yticks(range(weights.shape[1]), list(weights))
    named = len(weights) <= _MOST_NAMED
    ax.set_xticks(range(len(weights) * named), weights.index[order].str[:16] if named else [], rotation=90, fontsize=7)
    ax.set(xlabel="Participants")
    figure.colorbar(image, ax=ax, label=name, pad=0.01)
    figure.set_figwidth(8)
    return figure


def add_people(page: Page, people: pd.DataFrame, groups: pd.DataFrame, fits: dict[str, xr.DataTree]) -> None:
    """`fits` has each account's best, the leader first."""
    page.section("Each person")
    gains = people[[f"gain_{name}" for name in fits]].set_axis(list(fits), axis=1)
    table = pd.DataFrame(
        {
            "elpd_over_guessing": gains.sum(),
            "per_response": gains.sum() / people["responses"].sum(),
            "better_for": (gains > 0).sum(),
        }
    )
    caption = f"How far each model beats guessing, and for how many of the {len(people):,} participants."
    page.table("over_guessing", table.rename_axis("model").reset_index(), caption)
    page.table("people", people, "", show=False)
    if len(people) < 2:
        return
    caption = "How well each model predicts each participant. Zero is guessing. tables/people.csv has the numbers."
    page.figure("people", _fit_figure(people, list(fits)), caption)
    if len(groups):
        caption = (
            "Parameters on which participants fall into two groups: how many are clearly in each, and their medians."
        )
        page.table("groups", groups, caption)
    weighing = [(name, own) for name, fit in fits.items() for own in hierarchy_of(fit).effects if own.weighs_features]
    for model, effect in weighing[:1]:
        weights = fits[model]["posterior"].dataset[effect.name].mean(["chain", "draw"]).to_pandas()
        caption = f"Each participant's mean {effect.name} to each feature, in {model}."
        page.figure("weights", _attention_figure(pd.DataFrame(weights), effect.name), caption)
