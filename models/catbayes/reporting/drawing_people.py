"""Draw the figures that have a place for each person."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from catbayes.plots import intervals, label_points, legend, model_style, model_styles, panels, series
from catbayes.support.wording import in_words, named_condition

_MOST_NAMED = 45  # people along an axis


def fit_by_person(people: pd.DataFrame, models: list[str]) -> Figure:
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


def weights_by_person(weights: pd.DataFrame, name: str) -> Figure:
    """People are sorted by the feature that they favour, and then by how much."""
    order = np.lexsort((-weights.max(axis=1), weights.to_numpy().argmax(axis=1)))
    figure, (ax,) = panels(1, height=min(1.6 + 0.22 * weights.shape[1], 6))
    image = ax.imshow(weights.iloc[order].T, cmap="viridis", vmin=0, aspect="auto", interpolation="nearest")
    ax.set_yticks(range(weights.shape[1]), list(weights))
    named = len(weights) <= _MOST_NAMED
    ax.set_xticks(range(len(weights) * named), weights.index[order].str[:16] if named else [], rotation=90, fontsize=7)
    ax.set(xlabel="Participants")
    figure.colorbar(image, ax=ax, label=in_words(name), pad=0.01)
    figure.set_figwidth(8)
    return figure


def strategy_shares(table: pd.DataFrame) -> Figure:
    conditions, models = list(table["condition"].unique()), list(table["model"].unique())
    figure, (ax,) = panels(1, height=min(1 + len(conditions) * (0.25 + 0.12 * len(models)), 9))
    intervals(ax, conditions, table.assign(label=table["condition"]), models)
    ax.set(xlabel="Share of the population", xlim=(0, 1), ylabel="Condition" * (len(conditions) > 1))
    ax.tick_params(labelleft=len(conditions) > 1)
    figure.set_figwidth(7)
    legend(figure)
    return figure


def strategy_by_person(people: pd.DataFrame, models: list[str]) -> Figure:
    p = people[[f"p_{name}" for name in models]].to_numpy()
    order = np.lexsort((p @ np.arange(len(models)), pd.factorize(people["condition"], sort=True)[0]))
    people, p, edges = people.iloc[order], p[order], np.arange(len(people) + 1) - 0.5
    figure, (ax,) = panels(1, height=2.6)
    for (name, look), top, own in zip(model_styles(models).items(), p.cumsum(axis=1).T, p.T, strict=True):
        ax.stairs(top, edges, baseline=top - own, fill=True, color=look["color"])
        series(ax, [], [], name, color=look["color"], marker="s", linestyle="")
    places = pd.Series(np.arange(len(people))).groupby(people["condition"].to_numpy())
    ax.vlines(places.max().iloc[:-1] + 0.5, 0, 1, color="white", linewidth=2)
    if places.ngroups > 1:
        ax.secondary_xaxis("top").set_ticks(places.mean(), list(map(named_condition, places.mean().index)))
    named = len(people) <= _MOST_NAMED
    ax.set_xticks(range(len(people) * named), people["participant"].str[:12] if named else [], rotation=90, fontsize=7)
    ax.set(xlabel="Participants", ylabel="Probability", xlim=edges[[0, -1]], ylim=(0, 1))
    figure.set_figwidth(8)
    legend(figure)
    return figure


def recovered(estimates: pd.DataFrame, model: str) -> Figure:
    kinds = estimates.get("kind", estimates["parameter"]).fillna(estimates["parameter"])
    figure, axes = panels(kinds.nunique(), 4, 2.0)
    for ax, (name, own) in zip(axes, estimates.groupby(kinds, sort=False), strict=True):
        ax.plot(
            own["true"],
            own["estimate"],
            linestyle="",
            markersize=1.5,
            alpha=0.5,
            rasterized=True,
            **model_style(model),
        )
        ax.axline((own["true"].mean(),) * 2, slope=1, color="0.3", linewidth=0.8)
        ax.set(title=in_words(str(name)), xlabel="True")
    figure.supylabel("Posterior mean", fontsize=9)
    return figure
