"""A cheap stand-in for the log-likelihood of a participant with many features.

Attention that is spread over many features is far from normal in its logits, so Gaussian sites propose badly.
The log-likelihood is nearly quadratic in the weights themselves, since distances are linear in them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from catbayes.hierarchy import zero_sum_basis

MIN_FEATURES, MAX_COORDINATES = 9, 45  # with fewer, sites do better; with more, the regression has too many terms
_REACH = 4  # in SDs; further out, the other parameters' terms level off, so that no quadratic can run away


class Surrogates(NamedTuple):
    """Quadratic forms in the attention weights, then the other coordinates. Without units, they are not in use."""

    attention: np.ndarray  # its coordinates
    others: np.ndarray
    basis: np.ndarray  # (features, its coordinates)
    scaling: np.ndarray  # (units, 2, others): a centre, and the inverse of a range
    forms: np.ndarray  # (units, terms, terms), lower triangles


def empty_surrogates(attention: np.ndarray, size: int, n_units: int) -> Surrogates:
    others = np.setdiff1d(np.arange(size), attention)
    n_units *= len(attention) + 1 >= MIN_FEATURES and size <= MAX_COORDINATES
    scaling, forms = np.zeros((n_units, 2, len(others))), np.zeros((n_units, size + 1, size + 1))
    return Surrogates(attention, others, zero_sum_basis(len(attention) + 1), scaling, forms)


def fit_surrogate(
    surrogates: Surrogates, unit: int, points: np.ndarray, log_weights: np.ndarray, log_likelihood: np.ndarray
) -> None:
    """By least squares on importance draws, of which the best tenth count alike."""
    weights = np.exp((log_weights - np.quantile(log_weights, 0.9)).clip(-700, 0))
    weights /= weights.sum()
    others = points[:, surrogates.others]
    centre = weights @ others
    surrogates.scaling[unit] = centre, 1 / (_REACH * np.sqrt(weights @ (others - centre) ** 2) + 1e-9)
    scaled = (others - centre) * surrogates.scaling[unit, 1]
    # The weights sum to one, so their products with the other terms supply the constant and the linear terms.
    attention = softmax(points[:, surrogates.attention] @ surrogates.basis.T, axis=1)
    terms = np.hstack([attention, scaled / np.sqrt(1 + scaled**2)])
    row, column = np.tril_indices(terms.shape[1])
    x = terms[:, row] * terms[:, column] * np.sqrt(weights)[:, None]
    y = (log_likelihood - weights @ log_likelihood) * np.sqrt(weights)
    surrogates.forms[unit, row, column] = np.linalg.solve(x.T @ x + 1e-6 * np.eye(len(row)), x.T @ y)
