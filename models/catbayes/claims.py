"""Contrasts and trends with their uncertainty, and a table of which claims they support."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from catbayes.errors import InputError
from catbayes.evaluation import bootstrap
from catbayes.evaluation.bootstrap import LEVEL
from catbayes.support.options import choose

_TAIL = (1 - LEVEL) / 2
_RANGES = {"positive": (0, np.inf), "negative": (-np.inf, 0), "zero": (0, 0)}


class Estimate(NamedTuple):
    """A value, its 95% interval, and what kind of interval that is."""

    mean: float
    low: float
    high: float
    interval: str

    def __str__(self) -> str:
        return f"{_short(self.mean)} [{_short(self.low)}, {_short(self.high)}]"


def _short(value: float) -> str:
    text = np.format_float_positional(round(value, 8) + 0.0, 3, fractional=False, trim="-")
    return text.replace("-", "\N{MINUS SIGN}")  # a spreadsheet would take a leading hyphen for a formula


def t_estimate(mean: float, se: float, df: float, interval: str) -> Estimate:
    half = stdtrit(df, 1 - _TAIL) * se if se else 0.0
    return Estimate(float(mean), float(mean - half), float(mean + half), interval)


def mean_of(values: ArrayLike) -> Estimate:
    """The mean of one value per person. Give each person's difference for a paired contrast."""
    own = pd.Series(values, dtype=float).dropna()
    kind = "bootstrap-t" if len(own) >= bootstrap.FEWEST else "t"
    return Estimate(float(own.mean()), *bootstrap.interval(own.to_numpy()), f"{kind}, {len(own)} people")


def difference(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The first group's mean minus the second's, assuming neither equal variances nor symmetry."""
    a, b = (pd.Series(values, dtype=float).dropna() for values in (first, second))
    kind = "bootstrap-t" if min(len(a), len(b)) >= bootstrap.FEWEST else "Welch"
    low, high = bootstrap.interval(a.to_numpy(), b.to_numpy())
    return Estimate(float(a.mean() - b.mean()), low, high, f"{kind}, {len(a)} and {len(b)} people")


def share_of(flags: ArrayLike) -> Estimate:
    """The share of people for whom something is true, with Clopper and Pearson's exact interval."""
    n, k = np.size(flags), np.count_nonzero(flags)
    low = betaincinv(k, n - k + 1, _TAIL) if k else 0.0
    high = betaincinv(k + 1, n - k, 1 - _TAIL) if k < n else 1.0
    return Estimate(float(k / n), float(low), float(high), f"binomial, {n} people")


def posterior_of(draws: ArrayLike) -> Estimate:
    """The posterior mean of one quantity, with its equal-tailed interval."""
    values = np.asarray(draws, float)
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    return Estimate(float(values.mean()), float(low), float(high), "posterior")


def slopes(table: pd.DataFrame, x: str, y: str, by: str = "participant") -> pd.Series:
    """Each person's slope of `y` on `x`, or NaN without two values of `x`. `mean_of` tests the trend."""
    table = table.dropna(subset=[x, y])
    centred = table[x] - table.groupby(by)[x].transform("mean")
    spread = (centred**2).groupby(table[by]).sum()
    return (centred * table[y]).groupby(table[by]).sum() / spread.where(spread > 0)


@dataclass(frozen=True)
class Claim:
    """A statement that a statistic is positive, negative or zero.

    It holds if the whole interval lies where it is `expected`, give or take `margin`. Otherwise it is
    contradicted if none of the interval lies there, and else undecided. So a claim of no difference needs a
    margin, and never holds for want of data. `withheld` gives a reason to pass no verdict.
    """

    source: str
    statement: str
    where: str
    statistic: str
    estimate: Estimate
    expected: Literal["positive", "negative", "zero"]
    margin: float = 0.0
    withheld: str = ""

    def __post_init__(self) -> None:
        choose("expectation", self.expected, list(_RANGES))
        if self.margin < 0 or (self.expected == "zero" and not self.margin):
            raise InputError(f"{self.statement!r} needs a positive margin: the largest negligible value.")

    @property
    def verdict(self) -> str:
        (least, most), (_, low, high, _) = _RANGES[self.expected], self.estimate
        if self.withheld or np.isnan([low, high]).any():
            return f"no verdict ({self.withheld or 'too few data'})"
        if least - self.margin < low and high < most + self.margin:
            return "holds"
        return "contradicted" if high < least or low > most else "undecided"

    @property
    def criterion(self) -> str:
        if self.expected == "zero":
            return f"within ±{_short(self.margin)}"
        return f"> {_short(-self.margin)}" if self.expected == "positive" else f"< {_short(self.margin)}"


def claims_table(claims: Iterable[Claim]) -> pd.DataFrame:
    """A row per claim, with its statistic, interval, criterion and verdict."""
    columns = ["source", "claim", "where", "statistic", "estimate", "low", "high", "interval"]
    rows = [(c.source, c.statement, c.where, c.statistic, *c.estimate, c.criterion, c.verdict) for c in claims]
    return pd.DataFrame(rows, columns=[*columns, "holds_if", "verdict"])


def readable_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """`claims_table` with estimates as text. They differ widely in size, so each is rounded by itself."""
    table = claims_table(claims).drop(columns=["low", "high"])
    return table.assign(estimate=[str(claim.estimate) for claim in claims])


def sentences(claims: Iterable[Claim]) -> list[str]:
    """A line per statement, with its verdict and estimate wherever it was tested."""
    grouped: dict[tuple[str, str], list[str]] = {}
    for claim in claims:
        found = f"{claim.where}: {claim.verdict}, {claim.estimate}"
        grouped.setdefault((claim.statement, claim.statistic), []).append(found)
    return [f"“{statement}” ({statistic}). {'. '.join(own)}." for (statement, statistic), own in grouped.items()]
