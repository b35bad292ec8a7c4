"""Accuracy and differences in fit, per person and segment, as panels and as statistics."""

from collections.abc import Iterable

import pandas as pd

from catbayes.claims import Estimate, mean_of, slopes
from catbayes.plots import Curves
from recency_study.segment_fits import KEYS, Fit, Fitted
from recency_study.study import SCHEDULES

# The three ways in which Figs. 6 and 8 compare models, as (schedule, loss).
COMPARISONS = [("control", "mse"), ("power_law", "mse"), ("control", "sse")]


def place(fit: Fit) -> str:
    return f"{SCHEDULES[fit.schedule]}, {fit.loss.upper()}"


def compared(models: Iterable[str]) -> list[Fit]:
    return [Fit(model, *how) for model in models for how in COMPARISONS]


def loss_panel(fitted: Fitted, like: Fit, y: str = "loss") -> Curves:
    """Every model that was fitted on the same schedule and by the same loss as `like`."""
    table = pd.concat([own for fit, own in fitted.items() if place(fit) == place(like)])
    title = SCHEDULES[like.schedule] + ("" if y == "loss" else f", {y}")
    return Curves(title, table, y, like.loss.upper())


def advantage(fitted: Fitted, fit: Fit, rival: str, y: str = "loss") -> pd.DataFrame:
    """By how much `fit`'s loss is below that of the `rival` model, fitted in the same way."""
    own, other = (fitted[one].set_index(KEYS)[y] for one in (fit, fit._replace(model=rival, decay=None)))
    return (other - own).rename("advantage").reset_index()


def accuracy(trials: pd.DataFrame, schedule: str, *by: str) -> pd.DataFrame:
    own = trials[(trials["schedule"] == schedule) & trials["response"].notna()]
    correct = own.assign(accuracy=own["response"] == own["category"])
    return correct.groupby([*by, *KEYS])["accuracy"].mean().reset_index()


def level(table: pd.DataFrame, y: str) -> Estimate:
    return mean_of(table.groupby("participant")[y].mean())


def trend(table: pd.DataFrame, y: str) -> Estimate:
    return mean_of(slopes(table, "segment", y))
