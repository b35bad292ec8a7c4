"""The groups within which responses are checked. None depends on the response itself, and each response has one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.cluster.vq import vq

from catbayes.trials import categories, features
from catbayes.trials.feature_space import Stimuli, evenly_scaled
from catbayes.trials.schedules import lags
from catbayes.trials.table import codes, label_codes, observed_trials

POOLS = ["condition", "phase", "taught_as"]  # response shares are never pooled across these
_FEWEST_RESPONSES = 10  # for a stimulus to stand alone; a region needs twice as many
_FINE, _COARSE = 4, 2  # how often a pool of stimuli is halved
_LONGEST_ERRORS = 20  # in a row; a longer stretch without right/wrong feedback is a test


def _phases(trials: pd.DataFrame, follows_response: bool) -> np.ndarray:
    untaught = trials["feedback"].isna()
    if follows_response:  # errors teach nothing either, and must not be taken out of training
        in_time = untaught.loc[trials.sort_values("trial").index]
        run = pd.Series(codes(trials, ["participant", "run"]), trials.index)
        untaught &= in_time.groupby([run, (~in_time).groupby(run).cumsum()]).transform("sum") > _LONGEST_ERRORS
    return np.where(untaught, "transfer", "training")


def _nearest_lessons(
    trials: pd.DataFrame, points: np.ndarray, stimulus: np.ndarray, wanted: np.ndarray, follows_response: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For `wanted` trials, the run's commonest label for the nearest taught stimulus, and whether it is the same."""
    taught, n_labels = label_codes(trials, "feedback"), len(categories(trials))
    label, same = np.full(len(trials), -1), np.zeros(len(trials), bool)
    for run in pd.Series(taught).groupby(codes(trials, ["participant", "run"])).indices.values():
        # Where a lesson shows that its response was right, a trial must not learn its label from itself.
        for probes, lessons in [(run[::2], run[1::2]), (run[1::2], run[::2])] if follows_response else [(run, run)]:
            probes, lessons = probes[wanted[probes]], lessons[taught[lessons] >= 0]
            if len(probes) and len(lessons):
                items, item = np.unique(stimulus[lessons], return_inverse=True)
                tally = np.bincount(item * n_labels + taught[lessons], minlength=len(items) * n_labels)
                nearest = vq(points[stimulus[probes]], points[items])[0]
                label[probes] = tally.reshape(-1, n_labels).argmax(axis=1)[nearest]
                same[probes] = items[nearest] == stimulus[probes]
    return label, same


def _halves(
    points: np.ndarray, own: np.ndarray, depth: int, cuts: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, tuple]]:
    """The leaves of a k-d tree over the responses `own`, and the columns that were cut to reach each."""
    column = int(points[own].var(axis=0).argmax())
    x = points[own, column]
    below = min((x < np.median(x), x <= np.median(x)), key=lambda side: abs(side.mean() - 0.5))
    if not depth or min(below.sum(), (~below).sum()) < 2 * _FEWEST_RESPONSES:
        yield own, cuts
    else:
        for side in (below, ~below):
            yield from _halves(points, own[side], depth - 1, (*cuts, column))


def _extent(values: pd.Series) -> str:
    if not pd.api.types.is_numeric_dtype(values):
        return f"{values.name} {'/'.join(sorted(values.unique())[:5])}"
    return f"{values.name} " + " to ".join(dict.fromkeys(f"{end:.3g}" for end in (values.min(), values.max())))


def _regions(shown: pd.DataFrame, points: np.ndarray, stimuli: Stimuli, pool: np.ndarray, depth: int) -> np.ndarray:
    """A name for each response's region of the stimulus space, within its pool. Pool -1 gets none."""
    names = np.full(len(shown), "", object)
    feature_of = np.repeat(list(shown), [own.stop - own.start for own in stimuli.columns])
    for index, own in pd.Series(pool).groupby(pool).indices.items():
        for leaf, cuts in _halves(points, own, depth, ()) if index != -1 else ():
            named = list(shown) if shown.shape[1] <= 3 else sorted(set(feature_of[list(cuts)]))
            extents = ", ".join(_extent(shown[name].iloc[leaf]) for name in named)
            names[leaf] = f"region ({extents})" if extents else "region (the whole space)"
    return names


def _stimulus_names(trials: pd.DataFrame, stimuli: Stimuli) -> np.ndarray:
    """The user's own labels, where each stimulus has one to itself. Otherwise its features, or a number."""
    places = np.unique(stimuli.of_trial, return_index=True)[1]
    if "stimulus" in trials and np.array_equal(codes(trials, ["stimulus"]), pd.factorize(stimuli.of_trial)[0]):
        return np.array([f"stimulus {label}" for label in trials["stimulus"].iloc[places]], object)
    first = trials[features(trials)].iloc[places]
    rows = first.itertuples(index=False)
    names = [", ".join(value if isinstance(value, str) else f"{value:.4g}" for value in row) for row in rows]
    if len(set(names)) == len(names) and max(map(len, names)) < 40:
        return np.array([f"stimulus ({name})" for name in names], object)
    return np.array([f"stimulus {number + 1}" for number in range(len(names))], object)


def response_groups(trials: pd.DataFrame, stimuli: Stimuli) -> pd.DataFrame:
    """One row per scored response, with the columns that checks group by.

    `answer` is the right category's number, or -1. `taught_as` is that category or, failing one, the label of the run's
    nearest taught stimulus, so runs with different labels stay apart. `stimulus` names a region where responses are
    sparse, and `region` is a coarser one for all.
    """
    follows_response = bool(trials.attrs.get("feedback_depends_on_response"))
    points = evenly_scaled(stimuli.points)
    answer = np.full(len(trials), -1) if follows_response else label_codes(trials, "feedback")
    if "category" in trials:
        answer = np.where(trials["category"].notna(), label_codes(trials, "category"), answer)
    nearest, same = _nearest_lessons(trials, points, stimuli.of_trial, answer < 0, follows_response)
    columns = {
        "participant": trials["participant"],
        "condition": trials.get("condition", "all"),
        "segment": trials["segment"],
        "item_type": trials["item_type"].fillna("other") if "item_type" in trials else "all items",
        "phase": _phases(trials, follows_response),
        # The lower end of a doubling. Pooled rows are in the order of their responses, not of time.
        "lag": np.nan if "count" in trials else 2 ** np.floor(np.log2(lags(trials))),
        "taught_as": np.array([*categories(trials), ""])[np.where(answer < 0, nearest, answer)],
        "answer": np.where(same & follows_response, nearest, answer),
    }
    row = observed_trials(trials)
    table, stimulus = pd.DataFrame(columns).iloc[row].reset_index(drop=True), stimuli.of_trial[row]
    pool, cell = codes(table, POOLS), codes(table.assign(stimulus=stimulus), [*POOLS, "stimulus"])
    alone = np.bincount(cell)[cell] >= _FEWEST_RESPONSES
    space = trials[features(trials)].iloc[row], points[stimulus], stimuli
    names = _regions(*space, np.where(alone, -1, pool), _FINE)
    if alone.any():
        names[alone] = _stimulus_names(trials, stimuli)[stimulus[alone]]
    return table.assign(stimulus=names, region=_regions(*space, pool, _COARSE))
