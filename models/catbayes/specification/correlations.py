"""Correlations between people's parameters, as partial correlations on Fisher's scale (Lewandowski et al., 2009).

Any values of those make a valid matrix, so each can have a plain prior of its own.
"""

from collections.abc import Sequence
from typing import Any

import scipy  # which loads each of its slow parts only when that is used

from catbayes.specification.priors import Prior

_CONCENTRATION = 2


def partial_priors(names: Sequence[str]) -> dict[str, Prior]:
    """For each pair, given the parameters before both. Each has the variance that it has under LKJ(2)."""
    sds = [
        (scipy.special.polygamma(1, _CONCENTRATION + (len(names) - 2 - j) / 2) / 2) ** 0.5
        for j in range(len(names) - 1)
    ]
    return {
        f"{earlier}_with_{name}": Prior("Normal", 0, round(sds[j], 3))
        for i, name in enumerate(names)
        for j, earlier in enumerate(names[:i])
    }


def correlated(scores: Sequence[Any], partials: Sequence[Any], library: Any) -> list[Any]:
    """Independent standard scores, made correlated. `library` is NumPy or `pytensor.tensor`."""
    found, remaining = [], iter(partials)
    for i, own in enumerate(scores):
        total, left = 0, 1
        for earlier in scores[:i]:
            partial = next(remaining)
            total, left = total + left * library.tanh(partial) * earlier, left / library.cosh(partial)
        found.append(total + left * own)
    return found
