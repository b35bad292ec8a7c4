"""Orders of presentation, their segments, and the recency statistics of any trial table."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from catbayes.errors import InputError
from catbayes.trials.clock import run_ids, time_order
from catbayes.trials.validation import features, validate

type Seed = int | np.random.Generator | None

# Devraj, Griffiths & Zhang (2024) introduce 14 stimuli 35 trials apart, in 616 trials.
_INTRODUCTION_SHARE = 14 * 35 / 616


def uniform_schedule(n_stimuli: int = 14, n_trials: int = 616, *, seed: Seed = None) -> np.ndarray:
    """Stimulus indices in blocks, each a random permutation of all the stimuli."""
    _check_size(n_stimuli, n_trials)
    blocks = np.tile(np.arange(n_stimuli), (-(-n_trials // n_stimuli), 1))
    return np.random.default_rng(seed).permuted(blocks, axis=1).ravel()[:n_trials]


def power_law_schedule(
    n_stimuli: int = 14,
    n_trials: int = 616,
    *,
    interval: float | None = None,
    exponent: float = 1.3,
    lifetime: int = 9,
    seed: Seed = None,
) -> np.ndarray:
    """Stimulus indices in which each stimulus is frequent when new and then ever rarer.

    Parameters
    ----------
    interval
        Trials between one stimulus's introduction and the next's, in random order.
        By default 35 for 14 stimuli in 616 trials, and in proportion otherwise.
    exponent
        On the other trials, a stimulus in its k-th interval is drawn with weight ``k ** -exponent``.
    lifetime
        The number of intervals after which a stimulus no longer appears.

    Notes
    -----
    The default exponent and lifetime are fitted to the mean lag per segment of the real sequences.
    """
    _check_size(n_stimuli, n_trials)
    if interval is None:
        interval = max(1.0, _INTRODUCTION_SHARE * n_trials / n_stimuli)
    starts = np.ceil(interval * np.arange(n_stimuli) - 0.5).astype(np.int64)
    if interval < 1 or starts[-1] >= n_trials:
        raise InputError(
            f"An interval of {interval:g} cannot introduce {n_stimuli} stimuli in {n_trials} trials. "
            "Use at least 1, and little enough for the last stimulus to appear."
        )
    if lifetime < 1:
        raise InputError(f"A stimulus needs a lifetime of at least 1 interval, not {lifetime}.")
    rng = np.random.default_rng(seed)
    # Ageing stops soon after the last introduction, so that a long schedule does not run out of stimuli.
    stage = np.minimum((np.arange(n_trials) + 0.5) // interval, n_stimuli - 1 + lifetime // 2)
    age = 1 + stage[:, None] - np.arange(n_stimuli)
    cumulative = np.where((age >= 1) & (age <= lifetime), np.maximum(age, 1) ** -exponent, 0).cumsum(axis=1)
    drawn = (cumulative < rng.random((n_trials, 1)) * cumulative[:, -1:]).sum(axis=1)
    drawn[starts] = np.arange(n_stimuli)
    return rng.permutation(n_stimuli)[drawn]


def sequential_segments(n_trials: int = 616, n_segments: int = 11) -> np.ndarray:
    """Each trial's segment, from 1, in consecutive blocks of equal length."""
    return 1 + n_segments * np.arange(n_trials) // n_trials


def power_law_segments(schedule: ArrayLike, n_segments: int = 11) -> np.ndarray:
    """Each trial's segment, from 1, by how far its stimulus is through its own showings.

    Showing i (from 0) of a stimulus shown n times is in segment 1 + floor(n_segments (i + 0.5) / n).
    """
    stimuli = pd.Series(np.asarray(schedule))
    showings = stimuli.groupby(stimuli)
    return (1 + n_segments * (2 * showings.cumcount() + 1) // (2 * showings.transform("size"))).to_numpy()


def lags(table: pd.DataFrame) -> pd.Series:
    """For each row, the trials since its features were last taught in the run; NaN if they never were."""
    history = _history(table)
    taught_at = history["trial"].where(history["taught"]).groupby(history["item"]).ffill()
    lag = history["trial"] - taught_at.groupby(history["item"]).shift()
    return lag.sort_index().set_axis(table.index).rename("lag")


def exposures(table: pd.DataFrame) -> pd.Series:
    """For each row, how often its features were shown earlier in the run, with or without feedback."""
    return _history(table).groupby("item").cumcount().sort_index().set_axis(table.index).rename("exposures")


def need_odds(table: pd.DataFrame) -> pd.DataFrame:
    """The odds that a stimulus is the next one shown, against the trials since it was last shown.

    Returns
    -------
    DataFrame
        ``condition`` ("all" if the table has none), ``recency``, ``opportunities`` (how often some
        stimulus had been absent for that long), ``needed`` (how often it then appeared) and
        ``need_odds``, which is infinite if it always did. Recencies at which nothing recurred are left out.
    """
    history = _history(table)
    history["gap"] = history.groupby("item")["trial"].shift(-1) - history["trial"]
    # A stimulus's last showing keeps it waiting until the run ends.
    history["wait"] = history["gap"].fillna(history.groupby("run")["trial"].transform("max") - history["trial"])
    parts = []
    for condition, part in history.groupby("condition"):
        recency, needed = np.unique(part["gap"].dropna().to_numpy(np.int64), return_counts=True)
        opportunities = len(part) - np.searchsorted(np.sort(part["wait"]), recency)
        counts = {"recency": recency, "opportunities": opportunities, "needed": needed}
        parts.append(pd.DataFrame({"condition": condition, **counts}))
    odds = pd.concat(parts, ignore_index=True)
    return odds.assign(need_odds=odds["needed"] / (odds["opportunities"] - odds["needed"]))


def fit_power_law(odds: pd.DataFrame) -> pd.DataFrame:
    """Fit ``need_odds = scale * recency ** exponent`` to `need_odds`' table, by least squares on log axes.

    Returns
    -------
    DataFrame
        Per ``condition``: ``scale``, ``exponent``, its standard error ``se``, ``r_squared`` and the number
        of ``recencies`` fitted. Infinite odds are left out.
    """
    from scipy.stats import linregress

    rows = []
    for condition, own in odds.groupby("condition"):
        own = own[np.isfinite(own["need_odds"])]
        if len(own) < 3:
            raise InputError(f"A power law needs finite odds at three recencies; {condition} has {len(own)}.")
        line = linregress(np.log(own["recency"]), np.log(own["need_odds"]))
        rows.append((condition, np.exp(line.intercept), line.slope, line.stderr, line.rvalue**2, len(own)))
    return pd.DataFrame(rows, columns=["condition", "scale", "exponent", "se", "r_squared", "recencies"])


def _history(table: pd.DataFrame) -> pd.DataFrame:
    """The rows in order of time, indexed by position. An item is one set of features in one run."""
    table = validate(table, need_responses=False)
    runs = run_ids(table)
    history = pd.DataFrame(
        {
            "run": runs,
            "item": table.groupby([runs, *features(table)], sort=False).ngroup(),
            "trial": table["trial"],
            "taught": table["feedback"].notna(),
            "condition": table.get("condition", "all"),
        }
    )
    return history.iloc[time_order(runs, table["trial"])]


def _check_size(n_stimuli: int, n_trials: int) -> None:
    if not 1 <= n_stimuli <= n_trials:
        raise InputError(f"A schedule needs a trial for each stimulus, not {n_trials} trials for {n_stimuli}.")
