"""Compare accounts, each at its best, and find the variants that must be sampled before the answer is safe."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from catbayes.evaluation.comparison import clearly_worse, gaps_from, gaps_from_best
from catbayes.specification.lending import Loan

# In elpd. Equivalent models differ by about this much, so to pick among them would only harvest noise.
SMALLEST_GAIN = 2
# A quick fit's gain may fall short by this much, and by this share of itself. docs/results.md has the measured errors.
_ERROR, _RELATIVE_ERROR = 2, 0.1


class Entry(NamedTuple):
    loan: Loan
    name: str
    elpd: np.ndarray  # of each response
    sampled: bool  # or else estimated from quick fits
    overshoot: np.ndarray  # for an estimate: by how much the quick fit of the variant that it builds on was too high

    @property
    def total(self) -> float:
        return float(self.elpd.sum())


def _best(entries: Iterable[Entry]) -> Entry:
    return max(entries, key=lambda entry: entry.total)


@dataclass(frozen=True)
class Contest:
    entries: list[Entry]
    person: np.ndarray  # of each response

    def within(self, responses: np.ndarray) -> "Contest":
        entries = [own._replace(elpd=own.elpd[responses], overshoot=own.overshoot[responses]) for own in self.entries]
        return Contest(entries, self.person[responses])

    def supposing(self, loans: Iterable[Loan]) -> "Contest":
        """As if these variants had been sampled, and had scored as their quick fits suggest."""
        chosen = set(loans)
        return replace(self, entries=[own._replace(sampled=own.sampled or own.loan in chosen) for own in self.entries])

    @cached_property
    def people(self) -> int:
        return len(pd.unique(self.person))

    @cached_property
    def best(self) -> dict[str, Entry]:
        """Each account's best sampled variant, the leader first."""
        found: dict[str, Entry] = {}
        for entry in sorted((own for own in self.entries if own.sampled), key=lambda own: -own.total):
            found.setdefault(entry.loan.account, entry)
        return found

    @property
    def leader(self) -> Entry:
        return next(iter(self.best.values()))

    @cached_property
    def hopes(self) -> dict[str, Entry]:
        """For each account that has one, the unsampled variant that would do better. Every option must pay its way."""
        found = {}
        for account, best in self.best.items():
            own = [e for e in self.entries if e.loan.account == account and e.total > best.total + SMALLEST_GAIN]
            if own:
                found[account] = max(own, key=lambda entry: entry.total - SMALLEST_GAIN * len(entry.loan.options))
        return found

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per account, like `compare`'s. `fit` names the variant that stands for it."""
        elpd = np.array([own.elpd for own in self.best.values()])
        names = {"model": list(self.best), "fit": [own.name for own in self.best.values()]}
        return pd.DataFrame({**names, "elpd_loo": elpd.sum(axis=1), **gaps_from_best(elpd, self.person)})

    def trails(self, entry: Entry, ahead: Entry) -> bool:
        gaps = pd.DataFrame(gaps_from(ahead.elpd, entry.elpd[None], self.person))
        return bool(clearly_worse(gaps, self.people).iloc[0])

    def _standing(self, entries: Mapping[str, Entry]) -> set[str]:
        top = _best(entries.values())
        return {account for account, entry in entries.items() if entry is top or not self.trails(entry, top)}

    @cached_property
    def standing(self) -> set[str]:
        """The accounts that the leader does not clearly beat, and the leader. This is the answer."""
        return self._standing(self.best)

    def _at_most(self, hope: Entry) -> Entry:
        """A gain is understated where Laplace's approximation flatters the simpler variant and not the richer."""
        gain = hope.total - self.best[hope.loan.account].total
        error = _ERROR + _RELATIVE_ERROR * gain + max(hope.overshoot.sum(), 0)
        return hope._replace(elpd=hope.elpd + error / len(hope.elpd))

    def _next(self) -> Entry | None:
        """The variant to sample first, or None if none could change the answer.

        An account is ruled out only by a sampled fit, and only if its own quick fits, read generously, fall short
        of that too. A tie may rest on quick fits, where they all show the same tie.
        """
        expected, matter = self.best | self.hopes, []
        for account, hope in self.hopes.items():
            if account not in self.standing:
                matter += [hope] * (not self.trails(self._at_most(hope), self.leader))
            elif len(self.standing) > 1:
                matter += [hope] * (self._standing(expected | {account: self._at_most(hope)}) == {account})
        top = _best(expected.values())
        if not top.sampled and (matter or self.standing - self._standing(expected)):
            return top  # a stronger leader may settle the rest
        return _best(matter) if matter else None

    @cached_property
    def needed(self) -> list[Loan]:
        """All that would have to be sampled if the quick fits were right, so that they can run side by side."""
        first = self._next()
        return [] if first is None else [first.loan, *self.supposing([first.loan]).needed]
