"""A checked trial table's columns as arrays."""

import numpy as np
import pandas as pd


def codes(trials: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Number the combinations of these columns, where present, in order of appearance."""
    present = [column for column in columns if column in trials]
    if not present:
        return np.zeros(len(trials), int)
    return trials.groupby(present, sort=False, observed=True, dropna=False).ngroup().to_numpy()


def counts(trials: pd.DataFrame) -> np.ndarray:
    return trials["count"].to_numpy() if "count" in trials else np.ones(len(trials), int)


def label_codes(trials: pd.DataFrame, column: str) -> np.ndarray:
    """Each trial's category as a number, or -1."""
    return trials[column].cat.codes.to_numpy(int)


def scored_rows(trials: pd.DataFrame) -> np.ndarray:
    """The rows that have a response or, in a design without responses, all of them."""
    answered = trials["response"].notna().to_numpy()
    return answered | ~answered.any()


def observed_trials(trials: pd.DataFrame) -> np.ndarray:
    """The row of each scored response. A pooled row appears once for each of its responses."""
    return np.repeat(np.arange(len(trials)), counts(trials) * trials["response"].notna().to_numpy())


def progress(trials: pd.DataFrame) -> np.ndarray:
    """The segment, coded from -0.5 to 0.5."""
    segment = trials["segment"].to_numpy(float)
    fitted = segment[: trials.attrs.get("fitted_rows")]  # trials added for prediction keep the fit's coding
    span = np.ptp(fitted)
    return (segment - fitted.min()) / span - 0.5 if span else np.zeros(len(segment))


def is_simulated(trials: pd.DataFrame) -> bool:
    return "simulated" in trials and bool(trials["simulated"].any())
