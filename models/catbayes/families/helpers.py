"""What several of the standard models need, in the same plain Python as they are."""

from typing import Any

_TIE = 1 + 1e-12  # rounding must not decide between values that are equal

RATES = {"relative": "a learning rate relative to the strongest activation", "published": "an absolute learning rate"}


def share_of_range(x: Any, m: int, run: Any, if_constant: float = 0.0) -> Any:
    """Where a stimulus lies on one feature, from 0 to 1."""
    span = run.high[m] - run.low[m]
    return (x[m] - run.low[m]) / span if span > 0 else if_constant


def mark_best(values: Any, n: int, marks: Any) -> None:
    """Give 1 to the first of the highest among `n` values, none of them negative, and 0 to the rest."""
    highest, left = 0.0, 1.0
    for j in range(n):
        highest = max(highest, values[j])
    for j in range(n):
        marks[j] = left * (values[j] * _TIE >= highest)
        left -= marks[j]


def marked(values: Any, n: int, marks: Any) -> Any:
    """The value that has the mark."""
    total = 0.0
    for j in range(n):
        total += marks[j] * values[j]
    return total
