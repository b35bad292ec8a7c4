"""See inside a learner: its states over trials."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from catbayes.inference.states import states
from catbayes.plots import labelled, legend, panels, series, series_style, style
from catbayes.saving.fit_file import trials_of
from catbayes.support.wording import in_words, named_condition

_MOST_LINES, _MOST_CONDITIONS = 12, 6


def draw_states(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each table and condition, and a line for each element."""
    groups = [
        (title, condition, own)
        for title, table in tables.items()
        for condition, own in list(table.groupby("condition"))[:_MOST_CONDITIONS]
    ]
    elements = list(dict.fromkeys(element for *_, own in groups for element in own["element"] if element))
    figure, axes = panels(len(groups), 2 if len(groups) // len(tables) in (2, 4) else 3, 2.1)
    for ax, (title, condition, own) in zip(axes, groups, strict=True):
        for element, line in list(own.groupby("element", sort=False))[:_MOST_LINES]:
            look = series_style(elements.index(element) if element else -1) | {"marker": ""}
            series(ax, line["trial"], line["mean"], str(element), line["low"], line["high"], band=True, **look)
            ax.lines[-1].set_gid("series" if element else "")
        ax.set(
            title=named_condition(condition) * (tables[title]["condition"].nunique() > 1), xlabel="Trial", ylabel=title
        )
        ax.set_ylim(*_range(tables[title]))
    if elements:
        legend(figure)
    return figure


def _range(table: pd.DataFrame) -> tuple[float, float]:
    """The same in every condition."""
    low, high = table["low"].min(), table["high"].max()
    margin = 0.05 * (high - low) or 1
    return low - margin, high + margin


def plot_states(fit: xr.DataTree, state: str, *, draws: int = 100) -> Figure:
    """A matplotlib figure of `states`: the mean over participants on each trial, by condition, with 90% intervals.

    Examples
    --------
    >>> figure = cb.plot_states(cb.fit(trials, "delta", draws=100), "output")
    """
    with style():
        table = states(fit, state, by=["condition", "trial"], draws=draws)
        return labelled(draw_states({in_words(state): table}), trials_of(fit))
