"""Lists in words."""

from collections.abc import Iterable


def listed(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    items = [*items[: most - 1], f"{len(items) - most + 1} more"] if len(items) > most else items
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
