"""Words and tables about a contest between accounts: what each was lent, and what that did."""

from collections.abc import Mapping

import pandas as pd

from catbayes import verdict
from catbayes.evaluation.comparison import SMALLEST_DIFFERENCE
from catbayes.evaluation.contest import Contest, Entry
from catbayes.evaluation.rivals import Rivals
from catbayes.families.registry import OFFERS
from catbayes.specification.lending import as_written
from catbayes.specification.settings import Settings
from catbayes.support.wording import listed


def described(options: tuple[str, ...] | list[str]) -> str:
    return listed(OFFERS[option].words for option in options)


def _with_options(entry: Entry) -> str:
    return f"{entry.loan.account} with {described(entry.loan.options) or 'nothing lent'}"


def variants(contest: Contest) -> pd.DataFrame:
    """Every variant's elpd relative to the leader, whether it was sampled or estimated from quick fits."""
    rows = [
        (own.name, own.loan.account, described(own.loan.options), own.total - contest.leader.total, own.sampled)
        for own in contest.entries
    ]
    table = pd.DataFrame(rows, columns=["rival", "model", "adds", "elpd_diff", "sampled"])
    table["could_overturn"] = [own.loan in contest.needed for own in contest.entries]
    return table.sort_values("elpd_diff", ascending=False, kind="stable", ignore_index=True)


def _simplest(contest: Contest, accounts: Mapping[str, Settings]) -> str | None:
    """A true account usually ties with those that contain it. That is no win: a weak study gives the same tie."""
    for account in contest.standing:
        others = [name for name in contest.best if name in contest.standing and name != account]
        if others and all(accounts[name].family.contains(accounts[name], accounts[account]) for name in others):
            return (
                f"The simplest of these is {account}: it is a special case of {listed(others)}, which "
                f"{'adds' if len(others) == 1 else 'add'} nothing clear to it."
            )
    return None


def answer(contest: Contest, accounts: Mapping[str, Settings]) -> tuple[str, str | None]:
    """The answer, and the winning account if one can be named."""
    text, winner = verdict.headline(contest.table, contest.people, variants(contest))
    if contest.needed:
        return text, winner
    sentences = [text, _simplest(contest, accounts)]
    borrowers: dict[tuple[str, ...], list[str]] = {}
    top = list(contest.best)[: verdict.MOST_NAMED + 1]
    for account, entry in ((own, contest.best[own]) for own in top):
        borrowers.setdefault(entry.loan.options, []).append(account)
    borrowers.pop((), None)
    if lent := [f"{listed(own)}{', each' * (len(own) > 1)} with {described(key)}" for key, own in borrowers.items()]:
        sentences.append(f"These figures are for {'; and for '.join(lent)}.")
    gains = {
        account: hope.total - contest.best[account].total for account, hope in contest.hopes.items() if account in top
    }
    if gaining := [f"{account} about {gain:,.0f}" for account, gain in gains.items() if gain > SMALLEST_DIFFERENCE]:
        sentences.append(f"In quick fits, further options gain {listed(gaining)}, which does not change this answer.")
    return " ".join(filter(None, sentences)), winner


def unused_gain(contest: Contest, trials: pd.DataFrame, accounts: Mapping[str, Settings]) -> str | None:
    """A caution if the leader would be clearly better with options that the answer did not need."""
    leader = contest.leader
    hope = contest.hopes.get(leader.loan.account)
    if hope is None or not contest.trails(leader, hope):
        return None
    written = [as_written(own, trials, accounts[hope.loan.account].family) for own in hope.loan.options]
    return (
        f"Quick fits suggest that {_with_options(hope)} would predict clearly better than {leader.name} does. Before "
        f"you interpret its parameters, fit it with {listed(written)}."
    )


def offer_note(rivals: Rivals) -> str:
    """Which options were offered to whom, and which variants were sampled. Empty if none was offered."""
    takers: dict[str, list[str]] = {}
    for option in OFFERS:
        if own := [account for account in rivals.screened if option in rivals.offers[account]]:
            takers.setdefault("every model" if len(own) == len(rivals.accounts) else listed(own), []).append(option)
    if not takers:
        return ""
    offers = "; ".join(f"{described(options)} to {whom}" for whom, options in takers.items())
    sampled = [_with_options(own) for own in rivals.contest.entries if own.sampled and own.loan.options]
    missing = ["_".join([loan.account, *loan.options]) for loan in rivals.needed]
    return " ".join(
        [
            f"To compare like with like, options were offered singly and together: {offers}.",
            "Each variant was screened by a quick fit (Laplace's approximation with empirical Bayes).",
            *[f"In the light of those, and so after seeing the data, these were sampled too: {'; '.join(sampled)}."]
            * bool(sampled),
            f"The answer, overall or in a condition, could change with {listed(missing, 50)}, not yet sampled."
            if missing
            else f"No {'other ' * bool(sampled)}variant could have changed the answer.",
        ]
    )
