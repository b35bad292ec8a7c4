"""Options that any account may borrow, so that none wins by having what another lacks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from catbayes.families.similarity.prepare import codes, counts
from catbayes.specification.formula_terms import split_formula
from catbayes.specification.hierarchy import build_hierarchy
from catbayes.specification.settings import Settings
from catbayes.trials import features

OPTIONS = {
    "scaling": "free response scaling",
    "lapse": "a lapse that changes with practice",
    "every": "a trace for every presentation",
}
_CHANGING_LAPSE = ("lapse ~ segment", "lapse ~ 0 + condition + condition:segment")


class Loan(NamedTuple):
    """An account, which is a model as the user gave it, and the options that were added to it."""

    account: str
    options: tuple[str, ...]


def loan_of(settings: Settings) -> Loan:
    if settings.lent:
        return Loan(settings.name[: -len("_".join(settings.lent)) - 1], settings.lent)
    # Format 1 lent one option at a time, only to the exemplar model, and showed it only in the name.
    model, _, option = settings.name.partition("_")
    if settings.format_version == 1 and model == settings.model == "exemplar" and option in _options_in(settings):
        return Loan(model, (option,))
    return Loan(settings.name, ())


def _options_in(settings: Settings) -> set[str]:
    has = {
        "scaling": "response_scaling" in settings.free,
        "lapse": any(split_formula(own)[0] == "lapse" and "segment" in own for own in settings.formulas),
        "every": settings.traces == "every",
    }
    return {option for option in OPTIONS if has[option]}


def _left_open(settings: Settings) -> set[str]:
    """The options that this model can take, and about which the user said nothing."""
    spoken = {*settings.free, *settings.set, *(split_formula(formula)[0] for formula in settings.formulas)}
    is_open = {
        "scaling": settings.family.exemplars and "response_scaling" not in spoken,  # a prototype's is its sensitivity
        "lapse": "lapse" not in spoken,
        "every": settings.traces is None and (settings.family.exemplars or settings.prototypes == "mean"),
    }
    return {option for option in OPTIONS if is_open[option]}


def _suited(trials: pd.DataFrame) -> set[str]:
    """The options that can make a difference in this design."""
    scored, taught = trials[trials["response"].notna()], trials[trials["feedback"].notna()]
    stages = scored.groupby(codes(scored, ["condition"]))["segment"].nunique()
    lessons = pd.Series(counts(taught)).groupby(codes(taught, ["participant", "run", *features(trials)])).sum()
    suits = {"scaling": True, "lapse": stages.min() > 1, "every": lessons.max() > 1}
    return {option for option in OPTIONS if suits[option]}


def _core(settings: Settings) -> Settings:
    """What is left when everything that bears on the options is taken away."""
    about = ("lapse", "response_scaling")
    return replace(
        settings,
        name=settings.model,
        traces=None,
        free=tuple(name for name in settings.free if name not in about),
        set={name: value for name, value in settings.set.items() if name not in about},
        formulas=tuple(formula for formula in settings.formulas if split_formula(formula)[0] not in about),
        priors={name: prior for name, prior in settings.priors.items() if not name.startswith(about)},
    )


def offered(settings: Settings, contenders: Sequence[Settings], trials: pd.DataFrame) -> list[str]:
    """The options that one of the contenders may borrow."""
    options = _left_open(settings) & _suited(trials)
    for other in contenders:
        if _core(other) == _core(settings):  # the user is comparing the options themselves
            options &= _left_open(other)
    # learning=False asks for no change with practice, unless the user gave that to another contender.
    if not settings.learning and not any("lapse" in _options_in(other) for other in contenders):
        options -= {"lapse"}
    return [option for option in OPTIONS if option in options]


def lapse_formula(trials: pd.DataFrame) -> str:
    return _CHANGING_LAPSE["condition" in trials and int(trials["condition"].nunique() > 1)]


def as_written(option: str, trials: pd.DataFrame) -> str:
    """How a user asks for an option."""
    lapse = f'formulas="{lapse_formula(trials)}"'
    return {"scaling": 'free="response_scaling"', "lapse": lapse, "every": 'traces="every"'}[option]


def lend(settings: Settings, options: Sequence[str], trials: pd.DataFrame, joint: str = "_") -> Settings:
    """The variant that has these options too. `joint` is the one character between its account's name and them."""
    if not options:
        return settings
    variant = replace(settings, name=settings.name + joint + "_".join(options), lent=tuple(options))
    if "scaling" in options:
        variant = replace(variant, free=tuple(sorted({*variant.free, "response_scaling"})))
    if "every" in options:
        variant = replace(variant, traces="every")
    if "lapse" in options:
        priors = dict(variant.priors)
        level = priors.pop("lapse_mean", None)
        variant = replace(variant, formulas=(*variant.formulas, lapse_formula(trials)), priors=priors)
        if level:  # the formula may give that mean other names, and the user's prior goes with it
            (lapse,) = (effect for effect in build_hierarchy(trials, variant).effects if effect.name == "lapse")
            variant = replace(variant, priors=priors | {mean.name: level for mean in lapse.means})
    return variant


def borrower(settings: Settings) -> Settings:
    """The account's own settings, without what this variant was lent."""
    account, options = loan_of(settings)
    return replace(
        settings,
        name=account,
        lent=(),
        free=tuple(name for name in settings.free if name != "response_scaling" or "scaling" not in options),
        formulas=tuple(own for own in settings.formulas if own not in _CHANGING_LAPSE or "lapse" not in options),
        traces=None if "every" in options else settings.traces,
    )


def subsets(options: Sequence[str]) -> list[tuple[str, ...]]:
    """Every choice among the options, the fewest first, beginning with none."""
    return [chosen for size in range(len(options) + 1) for chosen in combinations(options, size)]
