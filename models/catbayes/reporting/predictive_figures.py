"""Figures of observed against predicted responses, for any fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from catbayes.evaluation.predictive import GRID, generalisation, posterior_predictive
from catbayes.plots import label_points, labelled, legend, model_style, panels, series, style
from catbayes.reporting.drawing import MOST_PANELS
from catbayes.saving.fit_file import trials_of
from catbayes.support.wording import named_condition
from catbayes.trials import categories, features
from catbayes.trials.holding_out import with_held_out
from catbayes.trials.table import codes, observed_trials

_MISS = 2.58  # in SDs: once in a hundred, by chance
_MOST_TICKS = 40
_CATEGORY_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#222222", "#56B4E9", "#D55E00", "#F0E442"]
_LATE = 2 / 3  # of a run


def plot_posterior_predictive(fit: xr.DataTree, by: str | Sequence[str] = "stimulus", **options: Any) -> Figure:
    """A matplotlib figure of `posterior_predictive`. The last of `by` runs along each panel, and misses are labelled.

    Examples
    --------
    >>> figure = cb.plot_posterior_predictive(fit, by=["condition", "segment"])
    """
    table, name = posterior_predictive(fit, by, **options), fit.attrs["name"]
    *split, along = list(table.columns[: table.columns.get_loc("response")]) or ["response"]
    groups = list(table.groupby([*split, "response"], observed=True))[:MOST_PANELS]
    ordered = pd.api.types.is_numeric_dtype(table[along]) and not pd.api.types.is_bool_dtype(table[along])
    with style():
        figure, axes = panels(len(groups), 3 if ordered else 2, 2.8, sharey=True)
        for ax, ((*labels, response), own) in zip(axes, groups, strict=True):
            if not ordered:
                own = own.sort_values(along, key=_naturally)
            x, words = own[along] if ordered else np.arange(len(own)), own[along].astype(str)
            look = model_style(name) | ({"band": True} if ordered else {"linestyle": ""})
            series(ax, x, own["predicted"], name, own["low"], own["high"], **look)
            series(ax, x, own["observed"], "observed", linestyle="", markersize=3, **model_style("observed"))
            label_points(ax, x, own["observed"], words, own["z"].abs().where(own["z"].abs() > _MISS))
            if not ordered:
                step = -(-len(own) // _MOST_TICKS)
                ax.set_xticks(x[::step], words[::step], rotation=90 * (words.str.len().sum() > 30))
            title = ", ".join(f"{column} {label}" for column, label in zip(split, labels, strict=True))
            measure = "Proportion correct" if response == "correct" else f"Share of {response} responses"
            ax.set(title=title, xlabel=along, ylabel=measure)
        legend(figure)
        return labelled(figure, trials_of(fit))


def _naturally(labels: pd.Series) -> pd.Series:
    """So that 2 comes before 10."""
    return labels.astype(str).str.replace(r"\d+", lambda found: found[0].zfill(12), regex=True)


def _late_responses(trials: pd.DataFrame) -> pd.DataFrame:
    """Those that the end of training bears on."""
    place = trials["trial"].groupby(codes(trials, ["participant", "run"])).rank(pct=True)
    wanted = (place > _LATE) | ("count" in trials)
    return (
        trials.assign(condition=trials.get("condition", "all"), late=wanted).iloc[observed_trials(trials)].query("late")
    )


def plot_generalisation(fit: xr.DataTree) -> Figure:
    """A map of what a fit predicts over two continuous features once training has ended, under the responses of
    each run's last third. Colours mix as the categories' shares do, so a dot that stands out is a miss.

    Examples
    --------
    >>> figure = cb.plot_generalisation(fit)  # doctest: +SKIP
    """
    trials, grid = with_held_out(trials_of(fit)), generalisation(fit)
    names, labels, late = features(trials), categories(trials), _late_responses(trials)
    colours = np.array([to_rgb(_CATEGORY_COLOURS[k % len(_CATEGORY_COLOURS)]) for k in range(len(labels))])
    groups = list(grid.groupby("condition"))[:MOST_PANELS]
    with style():
        figure, axes = panels(len(groups), 2 if len(groups) == 4 else 3, 3.2, sharex=True, sharey=True)
        for ax, (condition, own) in zip(axes, groups, strict=True):
            mixed = (own[[f"p_{label}" for label in labels]].to_numpy() @ colours).clip(0, 1).reshape(GRID, GRID, 3)
            sides = [own[name].unique() for name in names]
            ax.pcolormesh(*sides, mixed.swapaxes(0, 1), shading="nearest", rasterized=True)
            seen = late[late["condition"] == condition]
            cells = [
                pd.Index(side).get_indexer(seen[name], method="nearest")
                for side, name in zip(sides, names, strict=True)
            ]
            points = pd.DataFrame(np.column_stack([seen[names], colours[seen["response"].cat.codes]])).groupby(cells)
            means, sizes = points.mean().to_numpy(), points.size().to_numpy()
            look: Any = {"edgecolors": "white", "linewidths": 0.6}
            areas = 8 + 50 * np.sqrt(sizes / sizes.max(initial=1))
            ax.scatter(means[:, 0], means[:, 1], areas, means[:, 2:].clip(0, 1), **look)
            ax.set(title=named_condition(condition) * (len(groups) > 1), xlabel=names[0], ylabel=names[1])
        for label, colour in zip(labels, colours, strict=True):
            series(axes[0], [], [], f"Category {label}", color=colour, marker="s", linestyle="")
        legend(figure)
        return labelled(figure, trials)
