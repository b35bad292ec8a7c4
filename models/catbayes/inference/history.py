"""New trials in a fit's terms: on its scales, and after the training that its participants had."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from catbayes.errors import InputError, tell
from catbayes.saving.fit_file import level_orders
from catbayes.trials import categories, features, validate
from catbayes.trials.cells import labels
from catbayes.trials.clock import default_segments, run_ids
from catbayes.trials.columns import RESERVED, find
from catbayes.trials.messages import quoted
from catbayes.trials.table import codes


def validate_against(fitted: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """`validate`, for a table that can leave its features' names and its categories to the fit."""
    if isinstance(trials, pd.DataFrame):
        trials = trials.copy(deep=False)
        trials.attrs = {name: fitted.attrs.get(name, []) for name in ("features", "text_features")} | trials.attrs
        names = [str(name) for name in trials]
        outcome = find(names, "feedback") or find(names, "category") or "feedback"
        given = labels(trials.get(outcome, pd.Series(np.nan, trials.index)), [])
        trials[outcome] = pd.Categorical(given, list(dict.fromkeys([*categories(fitted), *given.dropna().unique()])))
    return validate(trials, need_responses=False)


def _rescaled(fitted: pd.DataFrame, trials: pd.DataFrame, name: str) -> np.ndarray:
    """A numeric feature under the fit's standardisation, or lack of one, whichever the new table had."""
    (mean, sd), (own_mean, own_sd) = (t.attrs.get("standardised", {}).get(name, (0, 1)) for t in (fitted, trials))
    values = (trials[name].to_numpy() * own_sd + own_mean - mean) / sd
    # Rounding must not turn a fitted stimulus into a new item.
    known = pd.Index(np.unique(fitted[name]))
    nearest = known.get_indexer(pd.Index(values), method="nearest", tolerance=1e-9 * np.ptp(known))
    return np.where(nearest >= 0, known[nearest], values)


def _on_fitted_scale(fitted: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    numeric = list(fitted[features(fitted)].select_dtypes("number"))
    keys = [key for key in ("participant", "run", "trial") if key in fitted and key in trials]
    same = trials[[*keys, *numeric]].merge(fitted[[*keys, *numeric]], on=keys).to_numpy()[:, len(keys) :].astype(float)
    # Files and merges lose the record of a standardisation. Fitted trials that are unchanged show that none is due.
    if len(same) > 1 and np.allclose(same[:, : len(numeric)], same[:, len(numeric) :], rtol=1e-9, atol=0):
        trials = trials.copy(deep=False)
        trials.attrs["standardised"] = fitted.attrs.get("standardised", {})
    return trials.assign(**{name: _rescaled(fitted, trials, name) for name in numeric})


def _in_fitted_columns(fitted: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """With the fit's categories, and whatever it knows about each person that the new table does not say."""
    if set(features(trials)) != set(features(fitted)) or not set(categories(trials)) <= set(categories(fitted)):
        raise InputError(f"The fit is for the features {features(fitted)} and the categories {categories(fitted)}.")
    known = trials["participant"].isin(fitted["participant"])
    if known.any() and not known.all():  # they might be mistyped
        tell(f"Not in the fit, and so drawn from its population: {quoted(trials['participant'][~known].unique())}.")
    columns = {
        name: pd.Categorical(trials[name].astype("str"), categories(fitted)) for name in ("feedback", "response")
    }
    for name in fitted.columns.intersection(trials.columns):
        if is_numeric_dtype(trials[name]) and not is_numeric_dtype(fitted[name]):
            columns[name] = labels(trials[name], [])
        elif name in features(fitted) and is_numeric_dtype(fitted[name]) and not is_numeric_dtype(trials[name]):
            raise InputError(f"Feature {name!r} is text in these trials, but the fit had numbers there.")
    for name in fitted.columns.difference([*trials.columns, *(set(RESERVED) - {"condition"})]):
        people = fitted[["participant", name]].drop_duplicates().drop_duplicates("participant", keep=False)
        given = find(trials.columns, name)
        columns[name] = trials[given] if given else trials["participant"].map(people.set_index("participant")[name])
        if not given and fitted[name].nunique(dropna=False) == 1:
            columns[name] = pd.Series(fitted[name].iloc[0], trials.index)
    trials = trials.assign(**columns)
    if "condition" in fitted and len(unknown := trials["participant"][trials["condition"].isna()]):
        why = "was in several conditions" if known[unknown.index[0]] else "is new, and the fit has several conditions"
        raise InputError(f"Participant {unknown.iloc[0]!r} {why}. Add a 'condition' column.")
    return trials


def _fitted_run(person: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame | None:
    """The one of a person's fitted runs that a new run can belong to."""
    if "run" not in person:
        return person
    key = next(key for key in ("run", "condition", "participant") if key in person and key in new)
    runs = person["run"][person[key].isin(new[key])].unique()
    return person[person["run"] == runs[0]] if len(runs) == 1 else None


def _staged_as(run: pd.DataFrame, clock: pd.Series) -> np.ndarray:
    """The segment that this fitted run had reached by each of those trial numbers."""
    stages = run.sort_values("trial")
    return stages["segment"].to_numpy()[(np.searchsorted(stages["trial"], clock, "right") - 1).clip(0)]


def _with_history(person: pd.DataFrame, new: pd.DataFrame, restage: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One new run on its fitted run's clock, and the fitted trials that it needs besides."""
    run, teaches, start = _fitted_run(person, new), new["feedback"].notna().any(), new["trial"].min()
    if run is None and (not teaches or ("run" not in new and start > person["trial"].min())):
        raise InputError(
            f"These trials need the training of participant {new['participant'].iloc[0]!r}, whose fitted runs are "
            f"{quoted(person['run'].unique())}. Say in a 'run' column which of those they follow."
        )
    history, clock = person.iloc[:0], new["trial"]
    if run is not None:
        shown = ["trial", "feedback", *features(person)]
        overlap = new["trial"].isin(run["trial"]).sum()
        if len(new[shown].merge(run[shown])) == overlap and new["trial"].max() >= run["trial"].min():
            history = run[~run["trial"].isin(new["trial"])]
        elif not teaches:  # a test whose numbering starts again
            history = run[run["feedback"].notna()]
            clock = clock - start + 1 + max(history["trial"], default=0)
        else:  # another training sequence
            clock = clock - start + run["trial"].min()
    if restage:
        new = new.assign(segment=_staged_as(person[codes(person, ["run"]) == 0] if run is None else run, clock))
    return new.assign(trial=clock), history


def extended_trials(fitted: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """The fitted trials, then the new ones as runs of their own, then the history that those runs need."""
    # Stages that the reader made up depend on the length of the table, so the fit's own take their place.
    unedited = trials["segment"].eq(default_segments(trials, run_ids(trials))).all()
    made_up = bool(trials.attrs.get("default_segments") and unedited)
    trials = _on_fitted_scale(fitted, _in_fitted_columns(fitted, trials))
    people = fitted.groupby("participant").indices
    runs = codes(fitted, ["participant", "run"])
    longest = fitted[runs == np.bincount(runs).argmax()]
    new, history = [], []
    for index, own in trials.groupby(codes(trials, ["participant", "run"])):
        if (rows := people.get(own["participant"].iloc[0])) is not None:
            placed, earlier = _with_history(fitted.iloc[rows], own, made_up)
        else:  # somebody new has no history, and goes through the longest run's stages
            clock = own["trial"] - own["trial"].min() + longest["trial"].min()
            placed, earlier = own.assign(segment=_staged_as(longest, clock)) if made_up else own, fitted.iloc[:0]
        new.append(placed.assign(run=f"new {index}"))
        history.append(earlier.assign(run=f"new {index}"))
    parts = [fitted.assign(run=codes(fitted, ["run"]).astype(str)), pd.concat(new).sort_index(), pd.concat(history)]
    columns = list(dict.fromkeys([*fitted.columns, "run", "count"]))
    both = pd.concat(
        [part.assign(count=part.get("count", 1)).filter(columns) for part in parts if len(part)], ignore_index=True
    )
    both.attrs = {**fitted.attrs, "fitted_rows": len(fitted), "levels": level_orders(fitted)}
    return both
