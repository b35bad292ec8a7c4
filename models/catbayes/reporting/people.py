"""What a report says about individual people."""

import pandas as pd
import xarray as xr

from catbayes.evaluation.people import DROPPED
from catbayes.families.parameters import LAPSE
from catbayes.saving.fit_file import hierarchy_of
from catbayes.support.wording import in_words, listed

_REMEDY = "`catbayes strategies` can model"


def _whom(names: pd.Series | list[str], total: int) -> str:
    return f"{len(names):,} of {total:,} participants ({listed(names)})"


def _frequent_lapsers(fit: xr.DataTree) -> list[str]:
    posterior = fit["posterior"].dataset
    if LAPSE.name not in posterior:
        return []
    often = posterior[LAPSE.name].median(["chain", "draw"]).values > 0.5
    return list(hierarchy_of(fit).units["participant"][often].unique())


def notices(people: pd.DataFrame, groups: pd.DataFrame, leader: str, fit: xr.DataTree) -> list[str]:
    """The cautions, from `each_person` and the leader's `clear_groups`."""
    found, total = [], len(people)
    for name, own in groups.groupby("parameter", sort=False):
        first = own.iloc[0]
        where = f" (here, for {first['element']})" * bool(first["element"])
        found.append(
            f"Participants fall into groups on {in_words(str(name))} in {leader}{where}: {first['n_lower']} are near "
            f"{first['lower']:.2g}, and {first['n_upper']} near {first['upper']:.2g}. Its typical value may describe "
            f"few of them, and {_REMEDY} the groups."
        )
    if len(guessers := people["participant"][people["guesser"]]):
        found.append(
            f"{_whom(guessers, total)} did no better than guessing: no model predicts them better than chance. "
            f"They count in every estimate, and {_REMEDY} them apart."
        )
    if lapsers := [name for name in _frequent_lapsers(fit) if name not in set(guessers)]:
        found.append(f"{_whom(lapsers, total)} guess on over half of their trials, according to {leader}.")
    if len(dropouts := people["participant"][people["dropout"]]):
        found.append(
            f"{_whom(dropouts, total)} stopped early or missed many trials: each has under {DROPPED:.0%} of the "
            "responses that are usual in their condition. Late trials are those of the others."
        )
    return found
