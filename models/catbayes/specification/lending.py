"""Options that any account may borrow, so that none wins by having what another lacks. Each model says which."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from catbayes.families.base import Family, Offer
from catbayes.families.registry import OFFERS
from catbayes.specification.building import build_hierarchy, spans_conditions
from catbayes.specification.formula_terms import split_formula
from catbayes.specification.settings import Settings
from catbayes.trials.table import codes

_WITH_PRACTICE = ("segment", "0 + condition + condition:segment", "condition * segment")


class Loan(NamedTuple):
    """An account, which is a model as the user gave it, and the options that were added to it."""

    account: str
    options: tuple[str, ...]


def loan_of(settings: Settings) -> Loan:
    if settings.lent:
        return Loan(settings.name[: -len("_".join(settings.lent)) - 1], settings.lent)
    # Format 1 lent one option at a time, to one model, and showed it only in the name.
    model, _, option = settings.name.partition("_")
    by_name = settings.format_version == 1 and settings.family.borrowed_in_format_1 and model == settings.model
    return Loan(model, (option,)) if by_name and option in _options_in(settings) else Loan(settings.name, ())


def _options_in(settings: Settings) -> set[str]:
    changing = [split_formula(own)[0] for own in settings.formulas if "segment" in own]
    return {
        offer.name
        for offer in settings.family.offers
        if offer.frees in settings.free
        or offer.changes in changing
        or any(settings.options[name] == own for name, own in offer.sets.items())
    }


def _left_open(settings: Settings) -> set[str]:
    """The options that this model can take, and about which the user said nothing."""
    spoken = {
        *settings.free,
        *settings.set,
        *settings.shared,
        *(split_formula(formula)[0] for formula in settings.formulas),
    }
    unspoken = {None, *settings.family.parameters} - spoken
    return {
        offer.name
        for offer in settings.family.offers
        if {offer.frees, offer.changes} <= unspoken
        and all(settings.options[name] is None for name in offer.sets)
        and offer.applies(settings)
    }


def _suits(offer: Offer, trials: pd.DataFrame) -> bool:
    """Whether it can make a difference in this design."""
    scored = trials[trials["response"].notna()]
    stages = scored.groupby(codes(scored, ["condition"]))["segment"].nunique()
    return offer.suits(trials) and (offer.changes is None or stages.min() > 1)


def _core(settings: Settings) -> Settings:
    """What is left when everything that bears on the options is taken away."""
    offers = settings.family.offers
    about = tuple(name for offer in offers for name in (offer.frees, offer.changes) if name)
    return replace(
        settings,
        name=settings.model,
        options=settings.options | dict.fromkeys(name for offer in offers for name in offer.sets),
        free=tuple(name for name in settings.free if name not in about),
        shared=tuple(name for name in settings.shared if name not in about),
        set={name: value for name, value in settings.set.items() if name not in about},
        formulas=tuple(formula for formula in settings.formulas if split_formula(formula)[0] not in about),
        priors={name: prior for name, prior in settings.priors.items() if not name.startswith(about)},
    )


def offered(settings: Settings, contenders: Sequence[Settings], trials: pd.DataFrame) -> list[str]:
    """The options that one of the contenders may borrow."""
    options = _left_open(settings)
    for other in contenders:
        if _core(other) == _core(settings):  # the user is comparing the options themselves
            options &= _left_open(other)
    # learning=False asks for no change with practice, unless the user gave that to another contender.
    if not settings.learning:
        given = {name for other in contenders for name in _options_in(other)}
        options -= {name for name, offer in OFFERS.items() if offer.changes} - given
    return [name for name, offer in OFFERS.items() if name in options and _suits(offer, trials)]


def _formula(parameter: str, trials: pd.DataFrame, family: Family) -> str:
    several = "condition" in trials and trials["condition"].nunique() > 1
    return f"{parameter} ~ {_WITH_PRACTICE[int(several) + spans_conditions(trials, family)]}"


def as_written(option: str, trials: pd.DataFrame, family: Family) -> str:
    """How a user asks for an option."""
    offer = OFFERS[option]
    written = {"free": offer.frees, "formulas": offer.changes and _formula(offer.changes, trials, family), **offer.sets}
    return ", ".join(f'{name}="{value}"' for name, value in written.items() if value)


def _changing(settings: Settings, parameter: str, trials: pd.DataFrame) -> Settings:
    priors = dict(settings.priors)
    level = priors.pop(f"{parameter}_mean", None)
    variant = replace(
        settings, formulas=(*settings.formulas, _formula(parameter, trials, settings.family)), priors=priors
    )
    if level:  # the formula may give that mean other names, and the user's prior goes with it
        (own,) = (effect for effect in build_hierarchy(trials, variant).effects if effect.name == parameter)
        variant = replace(variant, priors=priors | {mean.name: level for mean in own.means})
    return variant


def lend(settings: Settings, options: Sequence[str], trials: pd.DataFrame, joint: str = "_") -> Settings:
    """The variant that has these options too. `joint` is the one character between its account's name and them."""
    if not options:
        return settings
    variant = replace(settings, name=settings.name + joint + "_".join(options), lent=tuple(options))
    for offer in (OFFERS[name] for name in options):
        free = tuple(sorted({*variant.free, *filter(None, [offer.frees])}))
        variant = replace(variant, free=free, options=variant.options | dict(offer.sets))
        variant = _changing(variant, offer.changes, trials) if offer.changes else variant
    return variant


def borrower(settings: Settings) -> Settings:
    """The account's own settings, without what this variant was lent."""
    account, options = loan_of(settings)
    offers = [OFFERS[name] for name in options]
    added = [f"{offer.changes} ~ {terms}" for offer in offers for terms in _WITH_PRACTICE]
    return replace(
        settings,
        name=account,
        lent=(),
        free=tuple(name for name in settings.free if name not in [offer.frees for offer in offers]),
        formulas=tuple(own for own in settings.formulas if own not in added),
        options=settings.options | dict.fromkeys(name for offer in offers for name in offer.sets),
    )


def subsets(options: Sequence[str]) -> list[tuple[str, ...]]:
    """Every choice among the options, the fewest first, beginning with none."""
    return [chosen for size in range(len(options) + 1) for chosen in combinations(options, size)]
