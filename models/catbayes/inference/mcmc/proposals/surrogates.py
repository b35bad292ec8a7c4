"""A cheap stand-in for the log-likelihood of a participant with many features.

Weights that are spread over many features are far from normal in their logits, so Gaussian components propose badly.
The log-likelihood is nearly quadratic in the weights themselves, where a model's distances are linear in them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from catbayes.specification.hierarchy import zero_sum_basis

MIN_FEATURES, MAX_COORDINATES = 9, 45  # with fewer, components do better; with more, the regression has too many terms
_REACH = 4  # in SDs; further out, the other parameters' terms level off, so that no quadratic can run away
_REMEMBERED = 8192  # points per unit
FIRST_DRAWS = 2048  # from the components, until the transitions have points of their own


class Surrogates(NamedTuple):
    """Quadratic forms in the weights, then the other coordinates. Without units, they are not in use."""

    weighted: np.ndarray  # the weights' coordinates
    others: np.ndarray
    basis: np.ndarray  # (features, their coordinates)
    n_emulated: int  # the last of the others
    scaling: np.ndarray  # (units, 2, others): a centre, and the inverse of a range
    forms: np.ndarray  # (units, terms, terms), lower triangles
    tried: np.ndarray  # (units, points, coordinates and then the log-likelihood): where transitions ended
    n_tried: np.ndarray


def needs_surrogates(weighted: np.ndarray, size: int) -> bool:
    return len(weighted) + 1 >= MIN_FEATURES and size <= MAX_COORDINATES


def empty_surrogates(weighted: np.ndarray, on_emulator: np.ndarray, size: int, n_units: int) -> Surrogates:
    others = np.append(np.setdiff1d(np.arange(size), [*weighted, *on_emulator]), on_emulator)
    n_units *= needs_surrogates(weighted, size)
    return Surrogates(
        weighted,
        others,
        zero_sum_basis(len(weighted) + 1),
        len(on_emulator),
        np.zeros((n_units, 2, len(others))),
        np.zeros((n_units, size + 1, size + 1)),
        np.zeros((n_units, _REMEMBERED, size + 1), np.float32),
        np.zeros(n_units, int),
    )


def fit_surrogates(surrogates: Surrogates) -> None:
    """By least squares on the points that the transitions proposed, so that a false peak is soon worn down."""
    row, column = np.tril_indices(surrogates.forms.shape[1])
    for unit, n in enumerate(surrogates.n_tried):
        tried = surrogates.tried[unit, :n].astype(float)
        level = tried[:, -1] - np.quantile(tried[:, -1], 0.75)
        # Poor points only need to look poor.
        weights = softmax((level / 2).clip(max=-1))
        others = tried[:, surrogates.others]
        centre = weights @ others
        surrogates.scaling[unit] = centre, 1 / (_REACH * np.sqrt(weights @ (others - centre) ** 2) + 1e-9)
        scaled = (others - centre) * surrogates.scaling[unit, 1]
        # The weights sum to one, so their products with the other terms supply the constant and the linear terms.
        weighted = softmax(tried[:, surrogates.weighted] @ surrogates.basis.T, axis=1)
        terms = np.vstack([weighted.T, (scaled / np.sqrt(1 + scaled**2)).T]) * weights**0.25
        x = terms[row] * terms[column]
        surrogates.forms[unit, row, column] = np.linalg.solve(
            x @ x.T + 1e-6 * np.eye(len(row)), x @ (level * np.sqrt(weights))
        )
        surrogates.n_tried[unit] = len(tried)  # so that newer points soon outnumber these
