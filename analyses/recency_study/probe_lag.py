"""What happens when every exemplar is weighted by the lag of the probe."""

import numpy as np
import pandas as pd

import catbayes
from catbayes.claims import Claim
from catbayes.datasets.devraj import COMMIT, REPOSITORY
from catbayes.reporting.page import Page
from recency_study.fixed_decay import FIXED_DECAY
from recency_study.simulation import DECAY
from recency_study.study import Study

SENSITIVITY = 8.0
ROUNDING = 1e-9
WEIGHTINGS = ("the probe's lag", "each exemplar's own lag")


def weighted_predictions(person: pd.DataFrame, decay: float) -> pd.DataFrame:
    """P(A) under both weightings. It is summed here, because no catbayes model uses the probe's lag."""
    shown = pd.factorize(person["stimulus"])[0]
    items = person.drop_duplicates("stimulus")
    points, trial = items[person.attrs["features"]].to_numpy(), person["trial"].to_numpy()[:, None]
    similarity = np.exp(-SENSITIVITY * np.abs(points[shown, None] - points).mean(axis=2))
    taught_at = pd.DataFrame(np.where(shown[:, None] == np.arange(len(items)), trial, np.nan))
    lag = trial - taught_at.ffill().shift().to_numpy()
    of_probe = np.nan_to_num(lag[np.arange(len(shown)), shown], nan=1)[:, None]  # a new probe has no lag
    found = {}
    for name, used in zip(WEIGHTINGS, (of_probe, lag), strict=True):
        evidence = np.where(np.isnan(lag), 0, used**-decay * similarity)
        total, for_a = evidence.sum(axis=1), evidence @ (items["feedback"] == "A").to_numpy()
        found[name] = np.divide(for_a, total, out=np.full(len(total), 0.5), where=total > 0)
    return pd.DataFrame(found, person.index)


def largest_changes(trials: pd.DataFrame) -> pd.DataFrame:
    """How far each weighting's P(A) ever lies from catbayes's exemplar and forgetting models."""
    exemplar, rows = catbayes.predict(trials, "exemplar", set={"sensitivity": SENSITIVITY})["p_A"], []
    for decay in (DECAY, FIXED_DECAY):
        forgetting = catbayes.predict(trials, "forgetting", set={"sensitivity": SENSITIVITY, "decay": decay})
        weighted = pd.concat(weighted_predictions(own, decay) for _, own in trials.groupby("participant"))
        for name, p in weighted.items():
            rows.append((name, decay, (p - exemplar).abs().max(), (p - forgetting["p_A"]).abs().max()))
    return pd.DataFrame(rows, columns=["weighted_by", "decay", "from_exemplar", "from_forgetting"])


def add(study: Study, page: Page) -> list[Claim]:
    page.section("The original forgetting analysis")
    trials = study.experiment(1)
    table = largest_changes(trials)
    by_probe, by_own = (table[table["weighted_by"] == name]["from_exemplar"].max() for name in WEIGHTINGS)
    page.text(
        f"In Devraj et al.'s scripts ({REPOSITORY}, commit {COMMIT}), the forgetting function weights every "
        "exemplar by the lag of the probe. That factor is common to both categories' evidence, so it cancels "
        "in the choice ratio. This concerns the scripts at that commit only."
    )
    page.text(
        f"Over Experiment 1's {len(trials):,} trials, weighting by the probe's lag moves the exemplar "
        f"model's P(A) by at most {by_probe:.1g}"
        + (", which is rounding error: the predictions are unchanged. " if by_probe < ROUNDING else ". ")
        + f"Weighting each exemplar by its own lag moves it by up to {by_own:.2f}.",
        "answer",
    )
    gaps = {column: table[column].map("{:.2g}".format) for column in ("from_exemplar", "from_forgetting")}
    caption = (
        "The largest absolute difference in P(A) from catbayes's exemplar and forgetting models, "
        f"with equal attention and sensitivity {SENSITIVITY:g}."
    )
    page.table("probe_lag", table.assign(decay=table["decay"].astype("str"), **gaps), caption)
    return []
