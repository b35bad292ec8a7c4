"""Covariates that give away their own trial's response, found by what they hold.

Sort the responses by such a covariate, and they fall into a few long runs (Wald and Wolfowitz, 1940). A covariate that
merely predicts well does little better than sorting by what was known before the response: the time, the stimulus,
the right answer, the lag or the trial before.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import scipy  # which loads each of its slow parts only when that is used

from catbayes.errors import InputError
from catbayes.families.base import Family
from catbayes.specification.formula_terms import covariates
from catbayes.trials.feature_space import evenly_scaled, find_stimuli
from catbayes.trials.schedules import lags
from catbayes.trials.table import codes, label_codes, observed_trials

_FEWER_RUNS = 4  # times fewer than under any honest order
_FEWEST_SAVED = 10  # runs, so that a few errors cannot fall together by chance
_CERTAINTY = 20  # bits, of a sign test against neighbouring trials


class _Responses:
    """The scored responses, run by run in order of time, and what was known before each."""

    def __init__(self, trials: pd.DataFrame) -> None:
        row, run, pooled = observed_trials(trials), codes(trials, ["participant", "run"]), "count" in trials
        # Pooled rows are sorted by their response, so their order must say nothing.
        time = np.random.default_rng(0).permutation(len(row)) if pooled else trials["trial"].to_numpy()[row]
        order = np.lexsort((time, run[row]))
        self.row = row = row[order]
        response, feedback = (label_codes(trials, name)[row] for name in ("response", "feedback"))
        category = label_codes(trials, "category")[row] if "category" in trials else np.full(len(row), -1)
        stimuli = find_stimuli(trials)
        # A k-d tree's order puts similar stimuli side by side, which matters where none repeats.
        tree = scipy.spatial.KDTree(evenly_scaled(stimuli.points), leafsize=1)
        stimulus = np.argsort(tree.indices)[stimuli.of_trial[row]]
        # Right/wrong feedback among several categories teaches only after a correct response.
        follows_response = bool(trials.attrs.get("feedback_depends_on_response"))
        self.known = [0 * row, run[row], stimulus, run[row] * len(stimuli.points) + stimulus, time[order], category]
        self.known += [codes(trials, ["condition"])[row], np.roll(response, 1), np.roll(feedback, 1)]
        self.known += [feedback] * (not follows_response)
        self.known += [] if pooled else [lags(trials).fillna(0).to_numpy()[row]]
        outcomes = [
            ("the response", response, response >= 0),
            ("whether the response was correct", response == category, category >= 0),
            ("whether the response was correct", response == feedback, (feedback >= 0) | follows_response),
            ("whether the response was repeated", response == np.roll(response, 1), response >= 0),
        ]
        honest = [np.argsort(key, kind="stable") for key in self.known]
        self.outcomes = []
        for what, y, kept in (outcome for outcome in outcomes if outcome[2].any()):
            # The outcomes are views of one response, so the best honest order for any of them is the one to beat.
            views = [view for _, view, defined in outcomes if defined[kept].all()]
            changes = np.array([_changes(view, order[kept[order]]) for view in views for order in honest])
            self.outcomes.append((what, y, kept, changes.T.copy(), changes.sum(axis=1).min()))

    def given_away(self, x: np.ndarray, contexts: list[np.ndarray]) -> str | None:
        """What `x` gives away to someone who knows one of the `contexts`. Each holds a value per response."""
        for key in contexts:
            order = np.lexsort((x, key))
            for what, y, kept, changes, fewest in self.outcomes:
                own = order[kept[order]]
                runs = _changes(y, own).sum()
                if fewest >= max(_FEWER_RUNS * runs, runs + _FEWEST_SAVED):
                    return what
                if _certainty(y, own, (np.diff(x[own]) != 0) | (np.diff(key[own]) != 0), changes) > _CERTAINTY:
                    return what
        return None


def _changes(y: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Which responses differ from the one before them in this order."""
    differs = np.zeros(len(y), bool)
    differs[order[1:]] = y[order[1:]] != y[order[:-1]]
    return differs


def _certainty(y: np.ndarray, order: np.ndarray, new_value: np.ndarray, changes: np.ndarray) -> float:
    """The evidence, in bits, for ranges of a covariate in which the outcome never varies although its neighbours do.

    This finds what gives away only some responses, such as a reward that follows some of the correct ones.
    `changes` is (responses, honest orders).
    """
    value = np.flatnonzero(np.r_[True, new_value])
    low, high = np.minimum.reduceat(y[order], value), np.maximum.reduceat(y[order], value)
    outcome = np.where(low == high, low.astype(int), -1)
    first = np.flatnonzero(np.r_[True, np.diff(outcome) != 0])
    edges, cost = np.r_[value[first], len(order)], np.log2(2 * len(value))  # the more values, the more chance ranges
    ranges = np.flatnonzero((outcome[first] >= 0) & (np.diff(edges) > cost))
    return sum(max(changes[order[edges[i] : edges[i + 1]]].sum(axis=0).min() - cost, 0) for i in ranges)


def _leaks(formulas: Sequence[str], trials: pd.DataFrame, family: Family | None = None) -> Iterator[str]:
    used = {name: f"in the formula {formula!r}" for formula in formulas for name in covariates(formula, trials)}
    used |= dict.fromkeys(family.covariates, f"which {family.name} reads") if family else {}
    if not used or not len(observed_trials(trials)):
        return
    responses = _Responses(trials)
    harmless: dict[str, np.ndarray] = {}
    for name, where in used.items():
        numeric = pd.api.types.is_numeric_dtype(trials[name])
        x = (trials[name].to_numpy(float) if numeric else codes(trials, [name]))[responses.row]
        # A running total gives the response away by its last step.
        forms = [x, np.diff(x, prepend=x[0]).round(9)] if numeric else [x]
        tests = [(form, responses.known, "") for form in forms]
        tests += [(x, [own], f" together with {other!r}") for other, own in harmless.items()]
        for form, contexts, partner in tests:
            if what := responses.given_away(form, contexts):
                yield f"Column {name!r}, {where},{partner} gives away {what} on its own trial."
                break
        else:
            harmless[name] = x


def leak_cautions(model: str, formulas: Sequence[str], trials: pd.DataFrame) -> list[str]:
    """For a fit that was saved with such a formula."""
    return [
        f"{leak} The scores and estimates of {model} are therefore not valid: fit it again without that column."
        for leak in _leaks(formulas, trials)
    ]


def refuse_leaks(formulas: Sequence[str], trials: pd.DataFrame, family: Family | None = None) -> None:
    for leak in _leaks(formulas, trials, family):
        raise InputError(
            f"{leak} A model that used it would win without predicting anything. "
            "Leave it out, or use its value on the trial before."
        )
