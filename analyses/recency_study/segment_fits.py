"""The paper's point fits, as each participant's loss in each segment."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import catbayes
from catbayes.parallel import run_jobs

KEYS = ["participant", "segment"]
ITEMS = ("exceptions", "other items")


class Fit(NamedTuple):
    model: str
    schedule: str
    loss: str = "mse"
    memory: str = "past"
    decay: float | None = None  # fixed at this value, if given


type Fitted = dict[Fit, pd.DataFrame]


def item_kinds(trials: pd.DataFrame) -> np.ndarray:
    return np.where(trials["item_type"] == "exception", *ITEMS)


def fit_segments(trials: pd.DataFrame, fit: Fit, seed: int) -> pd.DataFrame:
    """A row per participant and segment: `loss`, the loss on each kind of item, and the parameters."""
    options: dict[str, Any] = {"memory": fit.memory, "prototypes": "modal"}
    if fit.decay is not None:
        options["set"] = {"decay": fit.decay}
    # Power-law segments interleave in time, so the paper shares parameters across them.
    by = "segment" if fit.schedule == "control" else None
    vary = "prototype_share" if fit.model == "mixture" and not by else None
    parameters = catbayes.point_fit(trials, fit.model, loss=fit.loss, by=by, vary=vary, seed=seed, **options)
    predicted = catbayes.predict(trials, fit.model, parameters=parameters, **options)
    whole = catbayes.losses(trials, predicted, fit.loss, KEYS).rename("loss")
    split = catbayes.losses(trials.assign(items=item_kinds(trials)), predicted, fit.loss, [*KEYS, "items"])
    table = pd.concat([whole, split.unstack("items")], axis=1).reset_index()
    return table.merge(parameters.drop(columns="loss")).assign(model=fit.model)


def fit_many(trials: pd.DataFrame, wanted: Sequence[Fit], seed: int, cores: int | None) -> Fitted:
    groups = {schedule: own.reset_index(drop=True) for schedule, own in trials.groupby("schedule")}
    jobs = {fit: partial(fit_segments, groups[fit.schedule], fit, seed) for fit in wanted}
    done = dict(run_jobs(jobs, cores=cores, label="point fits"))
    return {fit: done[fit] for fit in wanted}  # in a fixed order, whichever finished first
