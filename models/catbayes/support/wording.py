"""Lists and names in words."""

import re
from collections.abc import Iterable

_VARIABLES = [
    (r"(.+)_within_sd", r"SD of \1 within people"),
    (r"within_sd", "SD within people"),
    (r"(.+)_sd", r"SD of \1"),
    (r"sd", "SD between people"),
    (r"(.+)_mean", r"mean of \1"),
]


def listed(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    items = [*items[: most - 1], f"{len(items) - most + 1} more"] if len(items) > most else items
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def in_words(variable: str) -> str:
    """A parameter or a population's variable, as a sentence would have it."""
    found = ((re.fullmatch(pattern, variable), words) for pattern, words in _VARIABLES)
    return next((match.expand(words) for match, words in found if match), variable).replace("_", " ")


def named_condition(label: object) -> str:
    """A label alone, such as 1, would not say what it is."""
    return f"Condition {label}"
