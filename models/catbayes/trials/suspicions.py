"""Signs that a valid table does not mean what its author thinks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from catbayes.trials import mistakes
from catbayes.trials.messages import quoted
from catbayes.trials.options import option
from catbayes.trials.validation import categories, features

# Fewer trials than this can show any of these patterns by chance.
_ENOUGH = 30
_SCALE_RATIO = 10
_RARE = 0.02
_STANDARD_ERRORS = 4


def suspicions(table: pd.DataFrame) -> list[str]:
    """Warnings about a canonical table."""
    checks = (_below_chance, _copied, _swapped, _right_wrong, _unused_categories, _rare_labels, _features)
    return [warning for check in checks for warning in check(table)]


def weights(table: pd.DataFrame) -> pd.Series:
    """How many trials each row stands for."""
    return table["count"] if "count" in table else pd.Series(1, index=table.index)


def accuracy(table: pd.DataFrame) -> tuple[float, int]:
    """The share of correct responses, and the number that can be judged."""
    right, judged = _marks(table).sum()
    return (right / judged if judged else np.nan), int(judged)


def _marks(table: pd.DataFrame) -> pd.DataFrame:
    truth = table["category"].fillna(table["feedback"]) if "category" in table else table["feedback"]
    judged = truth.notna() & table["response"].notna()
    if "category" not in table and table.attrs.get("feedback_depends_on_response"):
        judged = table["response"].notna()  # an error teaches nothing, so it is the absence of feedback
    return pd.DataFrame({"right": table["response"] == truth, "judged": judged}).mul(weights(table), axis=0)


def _below_chance(table: pd.DataFrame) -> Iterator[str]:
    chance = 1 / len(categories(table))

    def far_below(marks: pd.DataFrame) -> pd.Series:
        spread = np.sqrt(chance * (1 - chance) / marks["judged"])
        shortfall = chance - marks["right"] / marks["judged"]
        return (shortfall > _STANDARD_ERRORS * spread) & (shortfall > chance / 5)

    people = _marks(table).groupby(table["participant"]).sum()
    if far_below(people.sum().to_frame().T).all():
        yield (
            f"Accuracy is {accuracy(table)[0]:.1%}, far below chance ({chance:.1%}). The responses may be "
            f"coded differently from the categories; if so, translate them with {option('recode')}."
        )
    elif (low := far_below(people)).any():
        yield (
            f"Accuracy is far below chance for participant {quoted(people.index[low])}. "
            "Check whether their response keys were reversed."
        )


def _copied(table: pd.DataFrame) -> Iterator[str]:
    share, judged = accuracy(table)
    if judged >= _ENOUGH and share == 1:
        yield (
            "Every response is correct, even the first. Check that 'response' and 'feedback' are not "
            "copies of one column."
        )


def _swapped(table: pd.DataFrame) -> Iterator[str]:
    """A stimulus usually has one label and varied responses; the reverse suggests a swap."""
    both = table[table["response"].notna() & table["feedback"].notna()]
    if len(both) < _ENOUGH:
        return
    if "category" in both:
        known = both[both["category"].notna()]
        if (known["response"] == known["category"]).all() and (known["feedback"] != known["category"]).any():
            yield _swap_warning("the responses always equal 'category' and the feedback does not")
            return
    items = both.groupby([name for name in ("participant", "run") if name in both] + features(table))
    varied = (items[["response", "feedback"]].nunique() > 1).sum()
    if varied["response"] == 0 and varied["feedback"] >= 3:
        yield _swap_warning("each stimulus always gets the same response, while its feedback varies")


def _swap_warning(evidence: str) -> str:
    return (
        f"The response and feedback columns look swapped: {evidence}. "
        f"Check {option('response')} and {option('feedback')}."
    )


def _right_wrong(table: pd.DataFrame) -> Iterator[str]:
    if mistake := mistakes.right_or_wrong(table):
        yield mistake


def _unused_categories(table: pd.DataFrame) -> Iterator[str]:
    taught = table["feedback"].value_counts()
    if (taught == 0).any():
        yield f"No trial teaches the category {quoted(taught.index[taught == 0])}, yet it counts as a choice."
    chosen = table["response"].value_counts()
    if chosen.sum() >= _ENOUGH and (chosen == 0).any():
        yield (
            f"Nobody ever chose the category {quoted(chosen.index[chosen == 0])}. If it is a typing error, "
            f"correct it; if it marks trials without feedback, say so with {option('no_feedback')}."
        )


def _rare_labels(table: pd.DataFrame) -> Iterator[str]:
    """A mistyped label makes a person or a condition of its own."""
    for name in ("participant", "condition"):
        if name in table and "count" not in table:
            sizes = table[name].value_counts()
            rare = sizes.index[(sizes < _RARE * sizes.median()) | ((sizes == 1) & (sizes.median() > 2))]
            if len(rare):
                yield f"There are hardly any trials for {name} {quoted(rare)}. Check for a typing error."


def _features(table: pd.DataFrame) -> Iterator[str]:
    values = table[features(table)]
    constant = values.columns[values.nunique() == 1]
    if len(constant):
        yield (
            f"Feature {quoted(constant)} never varies, so no model's weight on it can be estimated. "
            f"Leave it out of {option('features')}."
        )
    varied = values.drop(columns=constant)
    numeric = varied.select_dtypes("number")
    # Text values differ by 0 or 1.
    ranges = (numeric.max() - numeric.min()).reindex(varied.columns, fill_value=1.0)
    if len(ranges) and ranges.max() >= _SCALE_RATIO * ranges.min():
        yield (
            f"The features are on very different scales: {ranges.idxmax()!r} spans {ranges.max():.4g} and "
            f"{ranges.idxmin()!r} spans {ranges.min():.4g}. Attention weights will mostly reflect the units. "
            f"Unless the scales are meant, set {option('standardise')}."
        )
