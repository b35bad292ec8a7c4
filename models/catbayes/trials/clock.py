"""Runs and the order of their trials."""

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.messages import rows
from catbayes.trials.options import option

DEFAULT_SEGMENTS = 10


def run_ids(table: pd.DataFrame) -> np.ndarray:
    """A number for each stretch of trials that shares one memory and clock."""
    names = [name for name in ("participant", "run") if name in table]
    return table.groupby(names, sort=False).ngroup().to_numpy()


def time_order(runs: np.ndarray, trial: pd.Series) -> np.ndarray:
    """Row positions, run by run in order of time."""
    return np.lexsort((trial.to_numpy(), runs))


def check_unique_trials(table: pd.DataFrame, runs: np.ndarray) -> None:
    place = pd.DataFrame({"run": runs, "trial": table["trial"].to_numpy()})
    repeated = place.duplicated().to_numpy()
    if not repeated.any():
        return
    first = int(repeated.argmax())
    same = (place == place.iloc[first]).all(axis=1).to_numpy()
    if "condition" in table and table["condition"][same].is_unique:
        remedy = (
            f"These rows are in different conditions. If each condition starts afresh, name its column in "
            f"{option('run')}; if these are different people, add it to {option('participant')}."
        )
    else:
        remedy = (
            f"If numbering restarts in each block, name both columns in {option('trial')}, as in "
            f"block,trial. If the person started afresh, name the column that says so in {option('run')}. "
            "Otherwise remove the repeated rows."
        )
    raise InputError(
        f"Column 'trial' repeats: participant {table['participant'].iloc[first]!r} has the same trial "
        f"in {rows(table, same)} (repeats in the whole table: {repeated.sum():,}). {remedy}"
    )


def default_segments(table: pd.DataFrame, runs: np.ndarray) -> np.ndarray:
    """Equal steps in the number of trials taught so far, on the longest run's scale."""
    order = time_order(runs, table["trial"])
    taught = np.empty(len(table), dtype=np.int64)
    taught[order] = pd.Series(table["feedback"].notna().to_numpy()[order]).groupby(runs[order]).cumsum()
    return 1 + DEFAULT_SEGMENTS * np.maximum(taught - 1, 0) // max(taught.max(), 1)
