"""Figures in one style: legible in print and to colour-blind readers, with a colour and marker per model."""

import io
import zlib
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from catbayes.errors import InputError
from catbayes.families.registry import STYLES
from catbayes.trials.table import is_simulated

# Tol's muted palette, for whatever has no colour in the registry of models.
_OTHER_STYLES = [
    ("#222222", "o"),
    ("#AA4499", "s"),
    ("#999999", "^"),
    ("#117733", "D"),
    ("#882255", "v"),
    ("#44AA99", "P"),
]
_OWN_COLOURS = ["#EE3377", "#33BBEE", "#CC3311", "#009988", "#555555", "#DDAA33", "#6699CC"]  # for users' models
_OWN_MARKERS = "PX*hd<>p8"
_LINES = ["-", "--", ":", "-."]
STYLE: Any = {
    "text.parse_math": False,  # users' labels may hold dollar signs
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
}


def style() -> Any:
    """A context in which to draw and save figures. It leaves the user's own matplotlib settings alone."""
    return mpl.rc_context(STYLE)


class NothingToDraw(InputError):
    """The figure does not apply to these data."""


class StyledFigure(Figure):
    """It keeps its style whenever it is saved, and a notebook shows it."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=100)
        return file.getvalue()


def mark_simulated(figure: Figure) -> None:
    figure.supxlabel("Simulated data", x=0.99, ha="right", fontsize=8, color="#A33000")


def labelled(figure: Figure, trials: pd.DataFrame) -> Figure:
    """Marked, if it shows simulated responses."""
    if is_simulated(trials):
        mark_simulated(figure)
    return figure


def model_style(name: str) -> dict[str, Any]:
    """A variant such as `<model>_lapse` has its model's colour, darker, and a marker of its own."""
    known, number = STYLES | {"observed": ("#000000", "o")}, zlib.crc32(name.encode())
    if name in known:
        return {"color": known[name][0], "marker": known[name][1]}
    bases = [own for own in STYLES if name.startswith((f"{own}_", f"{own}-"))]
    darker = [to_hex(0.7 * np.array(to_rgb(STYLES[own][0]))) for own in sorted(bases, key=len)]
    colour = darker[-1] if darker else _OWN_COLOURS[number % len(_OWN_COLOURS)]
    return {"color": colour, "marker": _OWN_MARKERS[number // 8 % len(_OWN_MARKERS)]}


def model_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """`model_style`, for models that are seen together: one whose colour is taken gets a free one."""
    found: dict[str, dict[str, Any]] = {}
    for name in names:
        look, taken = model_style(name), [own["color"] for own in found.values()]
        free = (colour for colour in [look["color"], *_OWN_COLOURS] if colour not in taken)
        found[name] = look | {"color": next(free, look["color"])}
    return found


def series_style(index: int) -> dict[str, Any]:
    """For series that are not models."""
    colour, marker = _OTHER_STYLES[index % len(_OTHER_STYLES)]
    return {"color": colour, "marker": marker, "linestyle": _LINES[index % len(_LINES)]}


def panels(count: int, columns: int = 3, height: float = 2.5, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure with this many panels, as wide as a page."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = StyledFigure(figsize=(min(9.0, 2.5 + 3.0 * columns), rows * height + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    for ax in axes[:count]:
        ax.tick_params(labelbottom=True)
    return figure, axes[:count]


def legend(figure: Figure) -> None:
    """One legend above all panels."""
    entries = {
        str(artist.get_label()): artist for ax in figure.axes for artist in ax.lines if artist.get_gid() == "series"
    }
    fitting = max(int(figure.get_figwidth() / (0.55 + 0.065 * max(map(len, map(str, entries)), default=0))), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * (max(len(entries) - 1, 0) // fitting))  # room for more rows
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=min(len(entries), fitting))


def series(
    ax: Axes, x: Any, y: Any, label: str, low: Any = None, high: Any = None, *, band: Any = False, **look: Any
) -> None:
    """A labelled line, with error bars or a band from `low` to `high`."""
    ax.plot(x, y, label=label, gid="series", **look)
    if low is not None and band:
        ax.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)
    elif low is not None:
        ax.vlines(x, low, high, color=look["color"], linewidth=1)
    if ax.get_xscale() == "linear" and len(x) and np.all(np.mod(np.asarray(x, float), 1) == 0):
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def label_points(ax: Axes, x: Any, y: Any, labels: Any, importance: Any, most: int = 5) -> None:
    """Name the most important few. Those whose importance is NaN stay bare."""
    points = pd.DataFrame({"x": np.asarray(x), "y": np.asarray(y), "label": np.asarray(labels)})
    chosen = points.assign(importance=np.asarray(importance, float)).dropna().nlargest(most, "importance")
    middle = np.mean(ax.get_xlim())
    for own in chosen.to_dict("records"):
        side = 1 if own["x"] < middle else -1
        look: Any = {
            "textcoords": "offset points",
            "ha": "left" if side > 0 else "right",
            "va": "center",
            "fontsize": 7,
        }
        ax.annotate(own["label"], (own["x"], own["y"]), (5 * side, 0), color="#A33000", **look)


def mean_curves(ax: Axes, table: pd.DataFrame, x: str, y: str, hue: str) -> pd.DataFrame:
    """Plot the mean of `y` with its standard error, a line for each `hue`. Gives the numbers plotted."""
    means = table.groupby([hue, x], sort=False)[y].agg(mean="mean", se="sem", n="count").reset_index()
    for index, (label, own) in enumerate(means.groupby(hue, sort=False)):
        own, look = own.sort_values(x), model_style(str(label)) if hue == "model" else series_style(index)
        series(ax, own[x], own["mean"], str(label), own["mean"] - own["se"], own["mean"] + own["se"], **look)
    ax.set(xlabel=x.replace("_", " ").capitalize(), ylabel=y)
    return means


class Curves(NamedTuple):
    """One panel of `curve_panels`. `table` has a row per person, `hue` and `x`."""

    title: str
    table: pd.DataFrame
    y: str
    ylabel: str
    hue: str = "model"
    x: str = "segment"


def curve_panels(curves: Sequence[Curves], columns: int = 2) -> tuple[Figure, pd.DataFrame]:
    """Lettered panels of `mean_curves` under one legend, and the numbers plotted."""
    figure, axes = panels(len(curves), columns)
    numbers = []
    for letter, ax, own in zip(ascii_uppercase, axes, curves, strict=False):
        means = mean_curves(ax, own.table, own.x, own.y, own.hue).rename(columns={own.hue: "series"})
        ax.set_title(f"{letter}. {own.title}" if len(curves) > 1 else own.title, loc="left")
        if means[own.x].nunique() <= 6:  # no ticks at levels that the design lacks
            ax.set_xticks(means[own.x].unique())
        ax.set_ylabel(own.ylabel)
        about = pd.DataFrame({"panel": letter, "title": own.title, "measure": own.ylabel}, means.index)
        numbers.append(about.join(means))
    legend(figure)
    return figure, pd.concat(numbers, ignore_index=True)


def sequence(ax: Axes, shown: Any, segments: Any) -> None:
    """One order of presentation: a row per stimulus, in order of introduction, shaded by segment."""
    row, first, last = pd.factorize(np.asarray(shown))[0] + 1, np.min(segments), np.max(segments)
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, last - first + 1))  # pale yellow would not print
    look: Any = {"cmap": ListedColormap(shades), "vmin": first - 0.5, "vmax": last + 0.5}
    marks = ax.scatter(np.arange(len(row)) + 1, row, 60, segments, marker="|", linewidths=1, **look)
    ax.figure.colorbar(marks, ax=ax, label="Segment", ticks=MaxNLocator(integer=True), pad=0.01)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Trial", ylabel="Stimulus, in order of introduction")


def intervals(ax: Axes, labels: Sequence[str], table: pd.DataFrame, models: Iterable[str]) -> None:
    """A forest plot of `table`'s `model`, `label`, `mean`, `low` and `high`, with models side by side."""
    present = [model for model in models if model in set(table["model"])]
    alone = not table["label"].duplicated().any()
    for index, (model, look) in enumerate(model_styles(present).items()):
        own = table[table["model"] == model]
        y = pd.Index(labels).get_indexer(own["label"]) + (0 if alone else 0.7 * ((index + 0.5) / len(present) - 0.5))
        ax.plot(own["mean"], y, linestyle="", label=model, gid="series", **look)
        ax.hlines(y, own["low"], own["high"], color=look["color"], linewidth=1.2)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
