"""Group arrays by sorting them."""

import numpy as np


def distinct(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort by these keys. Gives one position per distinct combination, and each position's combination."""
    order = np.lexsort(keys[::-1])
    new = np.zeros(len(order), bool)
    new[:1] = True
    for key in keys:
        new[1:] |= np.diff(key[order]) != 0
    inverse = np.empty(len(order), int)
    inverse[order] = np.cumsum(new) - 1
    return order[new], inverse


def group_starts(sorted_codes: np.ndarray, n: int) -> np.ndarray:
    """Where each of `n` groups starts, and where the last ends."""
    return np.searchsorted(sorted_codes, np.arange(n + 1))
