"""The baseline that every model must beat. With `free="bias"`, it favours some responses."""

from typing import Any

from catbayes.families.defined.model import define_model


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    """No category has any evidence."""


GUESSING = define_model("guessing", "responds without regard to the stimulus", choose=choose, lapse=False)
