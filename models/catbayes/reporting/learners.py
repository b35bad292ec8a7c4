"""See inside a learner: its states over trials."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from catbayes.inference.states import states
from catbayes.plots import legend, panels, series, series_style, style
from catbayes.reporting.page import Page
from catbayes.saving.fit_file import settings_of

_MOST_LINES, _MOST_CONDITIONS = 12, 6


def _figure(tables: Mapping[str, pd.DataFrame]) -> Figure:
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
            title=f"Condition {condition}" * (tables[title]["condition"].nunique() > 1), xlabel="Trial", ylabel=title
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
        return _figure({state: states(fit, state, by=["condition", "trial"], draws=draws)})


def add_states(page: Page, fits: Mapping[str, xr.DataTree]) -> None:
    """Those that the models say are worth showing."""
    tables = {
        (model, state): states(fit, state, by=["condition", "trial"], draws=40)
        for model, fit in fits.items()
        for state in settings_of(fit).family.shown
    }
    if tables:
        page.section("Inside the learners")
        caption = (
            "What each learner held before a trial's feedback, averaged over the participants who had that trial. "
            "Bands are 90% credible intervals. tables/states.csv has the numbers."
        )
        page.figure("states", _figure({f"{model}: {state}": own for (model, state), own in tables.items()}), caption)
        page.table("states", pd.concat(tables, names=["model", "state"]).reset_index([0, 1]), "", show=False)
