"""The paper's two figures, and the binomial model's."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capacity_study.plan import MEASURES, times
from catbayes.plots import legend, panels, series, series_style

_CURVES = [(1, "episodes"), (2, "episodes"), (1, "rule"), (2, "rule"), (1, "rule_noisy"), (2, "new_episodes")]


def _frame(ax: Axes, block: int, measure: str, chance: float) -> None:
    ax.axhline(chance, color="#BBBBBB", linewidth=0.8, zorder=0)
    ax.set_title(f"Block {block}: {MEASURES[measure]}", loc="left")
    ax.set(ylim=(-0.03, 1.03), ylabel="Accuracy")


def learning_curves(means: pd.DataFrame, chance: float) -> Figure:
    figure, axes = panels(len(_CURVES), columns=2, height=2.3)
    for ax, (block, measure) in zip(axes, _CURVES, strict=True):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        own = means[(means["block"] == block) & (means["measure"] == measure)]
        for index, (capacity, line) in enumerate(own.groupby("capacity")):
            low, high = line["mean"] - line["se"], line["mean"] + line["se"]
            look = series_style(index) | {"markevery": 8}
            series(ax, line["epoch"], line["mean"], times(capacity), low, high, band=True, **look)
        ax.set(xlabel="Epoch of this block", xlim=(0, None), xticks=[0, *(10**k for k in range(1, 7))])
        ax.set_xticklabels(["0", "10", "100", "1k", "10k", "100k", "1M"])
        ax.minorticks_off()
        _frame(ax, block, measure, chance)
    legend(figure)
    return figure


def by_capacity(table: pd.DataFrame, chance: float) -> Figure:
    """`table` has a `mean`, `low` and `high` for each block, measure, noise and capacity."""
    shown = [own for own in _CURVES if own in set(zip(table["block"], table["measure"], strict=True))]
    figure, axes = panels(len(shown), columns=2, height=2.3)
    noises, capacities = sorted(set(table["noise"])), sorted(set(table["capacity"]))
    for ax, (block, measure) in zip(axes, shown, strict=True):
        ax.set_xscale("log")
        own = table[(table["block"] == block) & (table["measure"] == measure)].dropna(subset="mean")
        for noise, line in own.groupby("noise"):
            look = series_style(noises.index(noise))
            series(ax, line["capacity"], line["mean"], f"Noise {noise:g}", line["low"], line["high"], **look)
        ax.axvline(1, color="#888888", linestyle="--", linewidth=0.8, zorder=0)
        ax.set_xticks(capacities, [times(capacity) for capacity in capacities])
        ax.minorticks_off()
        ax.set_xlabel("Capacity, as a multiple of sufficient")
        _frame(ax, block, measure, chance)
    legend(figure)
    return figure
