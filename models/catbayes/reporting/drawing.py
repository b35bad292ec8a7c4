"""Draw the reports' figures from their tables. figures.py makes the tables."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator
from scipy.stats import rankdata

from catbayes.evaluation.comparison import pareto_limit
from catbayes.evaluation.misfit import CLEAR_GAP, FALSE_ALARMS
from catbayes.plots import intervals, label_points, legend, model_style, model_styles, panels, series, series_style
from catbayes.support.wording import in_words, named_condition

MOST_PANELS = 18


def differences(tables: Mapping[str, pd.DataFrame], models: list[str]) -> Figure:
    tables = dict(list(tables.items())[:MOST_PANELS])
    figure, axes = panels(len(tables), 3, 0.9 + 0.27 * len(models), sharey=True)
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        gap, error = table["elpd_diff"], 2 * table["dse"]
        low, high = table.get("diff_low", gap - error), table.get("diff_high", gap + error)
        intervals(ax, models, table.assign(label=table["model"], mean=gap, low=low, high=high), models)
        ax.axvline(0, color="0.6", linewidth=0.8)
        ax.set(title=title, xlabel="elpd difference from the best")
    return figure


def participant_differences(table: pd.DataFrame, leader: str) -> Figure:
    elpd = table.pivot(index="participant", columns="model", values="elpd_loo")
    others = [model for model in table["model"].unique() if model != leader]
    figure, axes = panels(len(others), 3, 2.2, sharey=True)
    for ax, model in zip(axes, others, strict=True):
        gap = np.sort(elpd[model] - elpd[leader])
        ax.plot(np.arange(len(gap)) + 1, gap, linestyle="", markersize=2.5, **model_style(model))
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.locator_params(axis="x", integer=True)
        ax.set(title=f"{model}: better for {(gap > 0).sum()} of {len(gap)}", xlabel="Participants, in order")
    figure.supylabel(f"elpd minus {leader}'s", fontsize=9)
    return figure


def accuracy(table: pd.DataFrame, x: str, xlabel: str, split: list[str]) -> Figure:
    """Observed and predicted accuracy against `x`, in a panel for each combination of `split`."""
    split = [column for column in split if table[column].nunique() > 1]
    if split and table.groupby(split).ngroups > MOST_PANELS:
        largest = table.groupby(split)["n"].transform("sum").rank(method="dense", ascending=False)
        table = table[largest <= MOST_PANELS]
    groups = list(table.groupby(split))[:MOST_PANELS] if split else [((), table)]
    figure, axes = panels(len(groups), min(table[split[1]].nunique(), 4) if len(split) > 1 else 3, 2.2, sharey=True)
    looks = model_styles(table["model"].unique())
    for ax, (labels, own) in zip(axes, groups, strict=True):
        if x == "lag":
            ax.set_xscale("log")
            ax.set_xticks(ticks := own["lag"].unique(), [f"{tick:.0f}" for tick in ticks])
            ax.xaxis.set_minor_locator(NullLocator())
        for model, line in own.groupby("model", sort=False):
            look = looks[str(model)]
            series(
                ax,
                line[x],
                line["predicted"],
                str(model),
                line["low"],
                line["high"],
                band=True,
                markersize=2.5,
                **look,
            )
        series(ax, line[x], line["observed"], "observed", linestyle="", **model_style("observed"))
        words = [f"{column.replace('_', ' ')} {label}" for column, label in zip(split, labels, strict=True)]
        title = ",\n".join(words)
        ax.set(title=title[:1].upper() + title[1:], xlabel=xlabel)
    figure.supylabel("Proportion correct", fontsize=9)
    legend(figure)
    return figure


def transfer_accuracy(table: pd.DataFrame) -> Figure:
    groups = list(table.groupby("condition"))[:MOST_PANELS]
    items = sorted(table["item_type"].unique())[:MOST_PANELS]
    figure, axes = panels(len(groups), 3, 1.2 + 0.45 * len(items), sharex=True, sharey=True)
    for ax, (condition, own) in zip(axes, groups, strict=True):
        own = own[own["item_type"].isin(items)].assign(label=own["item_type"], mean=own["predicted"])
        seen = own.drop_duplicates("label").assign(model="observed", mean=own["observed"], low=np.nan, high=np.nan)
        intervals(ax, items, pd.concat([seen, own]), ["observed", *own["model"].unique()])
        ax.set(title=named_condition(condition) * (len(groups) > 1), xlabel="Proportion correct")
    figure.supylabel("Item type", fontsize=9)
    legend(figure)
    return figure


def stimulus_shares(table: pd.DataFrame) -> Figure:
    figure, axes = panels(
        table["model"].nunique(), 4 if table["model"].nunique() == 4 else 3, 2.5, sharex=True, sharey=True
    )
    for ax, (model, own) in zip(axes, table.groupby("model", sort=False), strict=True):
        ax.plot([0, 1], [0, 1], color="0.7", linewidth=0.8)
        for phase, points in own.groupby("phase"):
            hollow = phase == "transfer"
            look: Any = model_style(str(model)) | {"linewidths": 0.8 * hollow, "zorder": 2 + hollow}
            look |= {"facecolors": "none"} if hollow else {"alpha": np.clip(300 / len(points), 0.25, 1)}
            ax.scatter(points["predicted"], points["observed"], 4 + 20 * np.sqrt(points["n"] / own["n"].max()), **look)
        clear = (own["p"] < FALSE_ALARMS) & ((own["observed"] - own["predicted"]).abs() >= CLEAR_GAP)
        names = own["stimulus"].str.removeprefix("stimulus ").where(lambda name: ~name.str.startswith("region"))
        label_points(ax, own["predicted"], own["observed"], names, own["z"].abs().where(clear), 4)
        error = np.sqrt(np.average((own["observed"] - own["predicted"]) ** 2, weights=own["n"]))
        ax.set(title=f"{model} (RMSE {error:.3f})", xlabel="Predicted share")
    figure.supylabel("Observed share", fontsize=9)
    return figure


def population(table: pd.DataFrame, models: list[str], links: Mapping[str, str]) -> Figure:
    """`table` holds every model's typical values."""
    single, weights = table[table["element"] == ""], table[table["element"] != ""]
    groups = [
        (str(name), own.assign(label=own["condition"].replace("all", "")))
        for name, own in single.groupby("parameter", sort=False)
    ]
    for (name, condition), own in weights.groupby(["parameter", "condition"], sort=False):
        groups.append(
            (
                f"{in_words(str(name))}, condition {condition}".removesuffix(", condition all"),
                own.assign(label=own["element"]),
            )
        )
    groups = groups[:MOST_PANELS]
    tallest = max(own["label"].nunique() for _, own in groups)
    figure, axes = panels(len(groups), 3, min(1.1 + (0.2 + 0.02 * len(models)) * tallest, 4.2))
    for ax, (title, own) in zip(axes, groups, strict=True):
        intervals(ax, list(own["label"].unique()), own, models)
        by_condition = set(own["element"]) == {""} and own["label"].nunique() > 1
        ax.set(xlabel=in_words(title) if title in links else title, ylabel="Condition" * by_condition)
        if links.get(title) == "log" and own["high"].max() > 20 * own["low"].min() > 0:
            _plain_log(ax.set_xscale, ax.xaxis)
        elif links.get(title) == "identity":
            ax.axvline(0, color="0.6", linewidth=0.8)
    legend(figure)
    return figure


def _plain_log(set_scale: Any, axis: Any) -> None:
    set_scale("log")
    low, high = axis.get_view_interval()
    axis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)) if high > 5 * low else AutoLocator()
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def participants(table: pd.DataFrame, links: Mapping[str, str]) -> Figure:
    groups = list(table[table["element"] == ""].groupby("parameter", sort=False))[:MOST_PANELS]
    figure, axes = panels(len(groups), 3, 2.1)
    for ax, (name, own) in zip(axes, groups, strict=True):
        own = own.sort_values(["condition", "median"]).assign(place=np.arange(len(own)) + 1)
        for index, (condition, people) in enumerate(own.groupby("condition")):
            look = series_style(index) | {"linestyle": "", "markersize": 2}
            ax.vlines(people["place"], people["low"], people["high"], color=look["color"], linewidth=0.6, alpha=0.5)
            series(ax, people["place"], people["median"], named_condition(condition), **look)
        if links[str(name)] == "log" and own["low"].min() > 0:
            _plain_log(ax.set_yscale, ax.yaxis)
        ax.set(xlabel="Participants, in order", ylabel=in_words(str(name)))
    if table["condition"].nunique() > 1:
        legend(figure)
    return figure


def ranks(draws: Mapping[str, xr.DataArray]) -> Figure:
    """Each chain's share of each tenth of the pooled draws."""
    figure, axes = panels(len(draws), 4, 1.9, sharey=True)
    for ax, (title, values) in zip(axes, draws.items(), strict=True):
        rank = rankdata(values.values).reshape(values.shape) / values.size
        for chain, own in enumerate(rank):
            share = np.histogram(own, 10, (0, 1))[0] / len(own)
            series(ax, np.arange(10) + 1, share, f"chain {chain + 1}", **series_style(chain) | {"markersize": 2})
        ax.set(xlabel="Tenth of all ranks", ylim=(0, max(0.2, ax.get_ylim()[1])))
        ax.set_title(textwrap.fill(title, 32), fontsize=8)
    figure.supylabel("Share of the chain's draws", fontsize=9)
    legend(figure)
    return figure


def pareto_k(fits: Mapping[str, xr.DataTree]) -> Figure:
    figure, axes = panels(len(fits), 4, 1.9, sharex=True, sharey=True)
    for ax, (model, fit) in zip(axes, fits.items(), strict=True):
        k = fit["scores"]["pareto_k"].dropna("row").values.clip(-0.5, 1.5)
        ax.stairs(*np.histogram(k, 40, (-0.5, 1.5)), fill=True, color=model_style(model)["color"])
        ax.axvline(pareto_limit(fit), color="black", linestyle="--", linewidth=0.8)
        if len(k):  # a model without parameters has none
            _plain_log(ax.set_yscale, ax.yaxis)
        ax.set(title=model, xlabel="Pareto k")
    figure.supylabel("Trials", fontsize=9)
    return figure


def prior_accuracy(table: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(1, height=2.8)
    for model, look in model_styles(table["model"].unique()).items():
        own = table[table["model"] == model]
        series(ax, own["prior"], own["level"], model, markevery=25, **look)
    series(ax, own["observed"], own["level"], "observed", color="black", linestyle="--")
    ax.set(xlabel=f"A participant's {table['measure'].iloc[0]}", ylabel="Cumulative share of participants")
    figure.set_figwidth(7)
    legend(figure)
    return figure
