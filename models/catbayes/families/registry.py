"""The built-in models, and how a name finds its model."""

import runpy
import sys
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from catbayes.errors import InputError
from catbayes.families.alcove import ALCOVE
from catbayes.families.base import Family
from catbayes.families.bounds import CONJUNCTIVE, LINEAR_BOUND, ONE_DIMENSIONAL
from catbayes.families.defined.blame import cause, quoted_line, users_line
from catbayes.families.defined.model import LATEST
from catbayes.families.delta import DELTA
from catbayes.families.guessing import GUESSING
from catbayes.families.rational import RATIONAL
from catbayes.families.rules import RULES
from catbayes.families.similarity import family as similarity
from catbayes.families.sustain import SUSTAIN

_MODELS = [
    *similarity.MODELS,
    GUESSING,
    ONE_DIMENSIONAL,
    CONJUNCTIVE,
    LINEAR_BOUND,
    DELTA,
    ALCOVE,
    SUSTAIN,
    RATIONAL,
    RULES,
]
BUILT_IN: dict[str, Family] = {own.name: own.current() for own in _MODELS}
DEFAULT_MODELS = ("prototype", "exemplar", "forgetting", "mixture")
STRATEGY_MODELS = ("guessing", "one_dimensional", "conjunctive", "linear_bound")  # for `classify`
_KNOWN_AS = {
    **dict.fromkeys(["gcm", "context"], "exemplar"),
    **dict.fromkeys(["rescorla_wagner", "rw", "lms", "configural"], "delta"),
    **dict.fromkeys(["glc", "general_linear"], "linear_bound"),
    **dict.fromkeys(["rmc", "anderson"], "rational"),
    **dict.fromkeys(["unidimensional", "1d"], "one_dimensional"),
    **dict.fromkeys(["chance", "random"], "guessing"),
}

# A colour and a marker: Okabe and Ito's palette, and then Tol's.
STYLES = {
    "prototype": ("#E69F00", "s"),
    "exemplar": ("#56B4E9", "^"),
    "forgetting": ("#0072B2", "o"),
    "mixture": ("#D55E00", "D"),
    "forgetting_mixture": ("#009E73", "v"),
    "guessing": ("#999999", "x"),
    "one_dimensional": ("#999933", "<"),
    "conjunctive": ("#661100", ">"),
    "linear_bound": ("#44AA99", "d"),
    "delta": ("#332288", "P"),
    "alcove": ("#CC79A7", "*"),
    "sustain": ("#117733", "h"),
    "rational": ("#882255", "X"),
    "rules": ("#AA44DD", "p"),
}
OFFERS = {offer.name: offer for family in BUILT_IN.values() for offer in family.offers}
# The options that have a flag of their own on the command line.
FLAGGED_OPTIONS = similarity.OPTIONS


def known_models() -> dict[str, Family]:
    """A user's model takes the place of a built-in one of its name, unless the default analysis would change."""
    return BUILT_IN | {name: own for name, own in LATEST.items() if name not in DEFAULT_MODELS}


def is_built_in(family: Family) -> bool:
    return family.name in BUILT_IN and BUILT_IN[family.name].digest == family.digest


def family_of(model: Any) -> Family:
    """From a name, or from what `define_model` gave."""
    if isinstance(model, Family):
        return model.current()
    known = known_models()
    if isinstance(model, str) and model in known:
        if model in DEFAULT_MODELS and model in LATEST:
            raise InputError(f"Both a built-in model and one of yours are called {model}. Rename yours.")
        return known[model].current()
    close = get_close_matches(str(model).lower(), [*known, *_KNOWN_AS], n=1)
    hint = f" Did you mean {_KNOWN_AS.get(close[0], close[0])!r}?" if close else ""
    raise InputError(
        f"Unknown model {model!r}.{hint} Choose from: {', '.join(known)}. "
        "For a model of your own, import or run its file first (on the command line, --define FILE)."
    )


def run_definitions(file: str) -> list[str]:
    """Run a user's file, as `python FILE` would find its imports. Gives the names of the models that it defines."""
    path, before = Path(file).expanduser(), dict(LATEST)
    if not path.is_file():
        raise InputError(f"There is no file of models at {file}.")
    sys.path.insert(0, str(path.resolve().parent))
    try:
        runpy.run_path(str(path), run_name=path.stem)
    except InputError as error:
        raise InputError(f"In {file}: {error}") from None
    except Exception as error:
        where = quoted_line(str(path), error.lineno or 0) if isinstance(error, SyntaxError) else users_line(error)
        raise InputError(f"Could not run {file}: {cause(error)}." + (f" See {where}" if where else "")) from None
    finally:
        del sys.path[0]
    if not (names := [name for name, own in LATEST.items() if own is not before.get(name)]):
        raise InputError(
            f"{file} defines no model. It must call catbayes.define_model, outside any `if __name__` block."
        )
    return names
