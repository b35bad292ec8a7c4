"""Signs, in a canonical table, that a column does not mean what its name says. Each is strong enough to stop on."""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from catbayes.trials import cells, clock
from catbayes.trials.messages import flag

_STANDARD_ERRORS = 4
_SAMPLE, _RUNS = 200, 60  # trials of a run, and runs, in which neighbours are sought
_START = 6  # the trials of a run that a fresh learner must mostly guess


def _codes(table: pd.DataFrame, name: str) -> np.ndarray:
    return table[name].cat.codes.to_numpy(int)


def _runs(table: pd.DataFrame, among: np.ndarray) -> Iterator[np.ndarray]:
    """The marked rows of each run, in order of time."""
    runs = clock.run_ids(table)
    order = clock.time_order(runs, table["trial"])
    order = order[among[order]]
    return iter(np.split(order, np.flatnonzero(np.diff(runs[order])) + 1))


def _nearest(table: pd.DataFrame, probes: np.ndarray, items: np.ndarray) -> np.ndarray:
    """For each probe's row, the other row among the items whose stimulus is most alike; of equals, the closest."""
    distance = np.abs(probes[:, None] - items) * 1e-12 + np.where(probes[:, None] == items, np.inf, 0)
    for name in table.attrs["features"]:
        values = table[name].array
        ours, theirs = np.asarray(values[probes])[:, None], np.asarray(values[items])
        distance += np.abs(ours - theirs) / (np.ptp(theirs) or 1) if ours.dtype.kind == "f" else ours != theirs
    return items[distance.argmin(axis=1)]


def _kappa(labels: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[float, int]:
    """Cohen's kappa for the labels of paired rows, with chance taken within each run, and the number of pairs."""
    n = sum(len(ours) for ours, _ in pairs)
    agree = sum((labels[ours] == labels[theirs]).sum() for ours, theirs in pairs)
    chance = sum((labels[ours][:, None] == labels[theirs]).mean(axis=1).sum() for ours, theirs in pairs)
    return (float((agree - chance) / (n - chance)) if n > chance else 0.0), n


def right_or_wrong(table: pd.DataFrame, column: str = "feedback", leave_out: bool = False) -> str | None:
    """Feedback of 1 and 0 can pass for category labels when it means right and wrong."""
    response, feedback = _codes(table, "response"), _codes(table, "feedback")
    labels, seen = table["feedback"].cat.categories, (response >= 0) & (feedback >= 0)
    says, correct = cells.verdicts(pd.Series(labels)), column
    if list(labels) == ["1", "2"]:  # either may mean right, so it is taken to be the commoner
        commoner = np.bincount(feedback[seen], minlength=2).argmax()
        says, correct = np.where(np.arange(2) == commoner, 1, -1), f"{column} == {labels[commoner]}"
    if set(says[feedback[seen]]) != {-1, 1}:
        return None
    right, category = says[feedback] > 0, _codes(table, "category") if "category" in table else feedback
    if (category != feedback)[known := seen & (category >= 0)].any():
        gain = (right == (response == category))[known].mean() - (feedback == category)[known].mean()
        # With labels other than the answers', it cannot be teaching them.
        looks_so = (
            gain > _STANDARD_ERRORS * np.sqrt(0.5 / known.sum()) or not np.isin(feedback[known], category[known]).any()
        )
    else:
        # Alike stimuli are mostly taught one category. Which reading of the column makes that so?
        runs = [rows[-_SAMPLE:] for rows in islice(_runs(table, seen), _RUNS) if len(rows) > 1]
        pairs = [(rows, _nearest(table, rows, rows)) for rows in runs]
        implied, n = _kappa((response == np.flatnonzero(says > 0)[0]) == right, pairs)
        looks_so = n > 0 and implied - max(_kappa(right, pairs)[0], 0) > _STANDARD_ERRORS / np.sqrt(n)
    if not looks_so:
        return None
    return (
        f"Column {column!r} seems to say right or wrong, not which category was taught. If so, give "
        f"{flag('correct', correct)}{f' {flag("ignore", column)}' * leave_out}, and name it in no other option. "
        f"If its values are the categories, confirm them with {flag('categories', *labels)}."
    )


def counter(table: pd.DataFrame) -> str | None:
    """A column named `count` may number the trials, or a stimulus's showings, or keep a score."""
    if "count" not in table or table["count"].nunique() < 3:
        return None
    runs = clock.run_ids(table)
    for groups in ([runs], [runs, *(table[name] for name in table.attrs["features"])]):
        steps = table["count"].groupby(groups).diff().dropna()
        if len(steps) >= 8 and (
            (steps.eq(steps.mode()[0]).mean() >= 0.8 and steps.mode()[0])
            or (len(steps) >= 20 and steps.isin([0, 1]).mean() >= 0.9)
        ):
            return (
                f"Column 'count' looks like a counter, but by its name each row would stand for that many responses: "
                f"{table['count'].sum():,} in {len(table):,} rows. Give {flag('ignore', 'count')} or, if the rows "
                f"are pooled, confirm it with {flag('count', 'count')}."
            )
    return None


def continued_runs(table: pd.DataFrame) -> str | None:
    """A scanner's runs are only breaks: the categories stay the same, and people start each where they left off."""
    if "run" not in table:
        return None
    response, feedback = _codes(table, "response"), _codes(table, "feedback")
    truth = np.where(feedback < 0, _codes(table, "category"), feedback) if "category" in table else feedback
    person, everything = table["participant"].array, np.ones(len(table), bool)
    later = list(islice(((a, b) for a, b in pairwise(_runs(table, everything)) if person[a[0]] == person[b[0]]), _RUNS))
    untaught = any((feedback[b] < 0).all() and (feedback[a] >= 0).any() and (response[b] >= 0).any() for a, b in later)
    judged = (truth >= 0) & (response >= 0)
    later = [
        (a[judged[a]][-_SAMPLE:], b[judged[b]][:_SAMPLE]) for a, b in later if judged[a].any() and judged[b].sum() > 1
    ]
    if not untaught:
        if not later:
            return None
        across, n = _kappa(truth, [(b, _nearest(table, b, a)) for a, b in later])
        within, _ = _kappa(truth, [(b, _nearest(table, b, b)) for _, b in later])
        chance, right = 1 / len(table["feedback"].cat.categories), response == truth
        start, end = (
            right[np.concatenate(rows)]
            for rows in zip(*((b[:_START], a[len(a) // 2 :]) for a, b in later), strict=True)
        )
        known = start.mean() - chance > max(2 * np.sqrt(chance * (1 - chance) / len(start)), (end.mean() - chance) / 2)
        if not known or across < max(0.7 * within, 3 / np.sqrt(n)):
            return None
    restarts = table.duplicated(["participant", "trial"]).any() and not any(
        "no trial column" in note for note in table.attrs["notes"]
    )
    numbered = not cells.parse_numbers(table["run"])[1].any()
    remedy = (
        flag("ignore", "run")
        if not restarts
        else f"{flag('ignore', 'run')} {flag('trial', 'run', 'trial')}"
        if numbered
        else flag("ignore", "run", "trial")
    )
    evidence = "one of them teaches nothing" if untaught else "the categories stay the same and accuracy carries over"
    return (
        f"By its name, column 'run' would wipe each person's memory at the start of every run, yet {evidence}. "
        f"If the runs are only breaks, as in a scanner, give {remedy}. "
        f"If people did start afresh, confirm it with {flag('run', 'run')}."
    )
