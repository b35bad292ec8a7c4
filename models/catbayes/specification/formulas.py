"""Split a formula such as `decay ~ group + age` into what varies within people and what varies between."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.specification.formula_terms import Column, model_terms, name_part, split_formula

__all__ = ["Coefficient", "Predictor", "coefficients", "name_part", "split_formula"]


@dataclass
class Predictor:
    """A column of the model matrix, as one value per unit."""

    label: str
    values: np.ndarray
    typical_change: float  # its coefficient's prior is scaled by the inverse
    baseline: bool  # its coefficient is the parameter's level, not a change in it


@dataclass
class Coefficient:
    """A participant-level coefficient: what it multiplies on each trial, and what moves its mean."""

    label: str  # empty for the intercept
    within: np.ndarray
    typical_change: float
    between: list[Predictor] = field(default_factory=list)


def _multiple(column: np.ndarray, of: np.ndarray, unit: np.ndarray) -> np.ndarray | None:
    """Each unit's factor, if the column is `of` times something that is constant within units."""
    factor = np.bincount(unit, column * of) / np.bincount(unit, of * of).clip(1e-300)
    return factor if np.allclose(factor[unit] * of, column, rtol=0, atol=1e-9 * np.abs(column).max()) else None


def _within_part(term: list[Column], column: Column, unit: np.ndarray) -> tuple[str, np.ndarray]:
    """A column's label and values. `group:segment` has a column per group, but they are one slope."""
    for position in range(len(term[0].parts)):
        rest, *rests = (own.parts[:position] + own.parts[position + 1 :] for own in [column, *term])
        whole = np.sum([own.values for own, left in zip(term, rests, strict=True) if left == rest], axis=0)
        if rest and (whole != column.values).any() and _multiple(column.values, whole, unit) is not None:
            return ":".join(rest), whole
    return ":".join(column.parts), column.values


def _typical_change(column: np.ndarray) -> float:
    return 1.0 if np.abs(column).max() <= 1 and np.ptp(column) in (0, 1) else 2 * column.std()


def coefficients(formula: str, trials: pd.DataFrame, unit: np.ndarray, format_version: int) -> list[Coefficient]:
    """The intercept, then one coefficient per within-person column. Interactions with between-person terms
    move that coefficient's mean."""
    found = [Coefficient("", np.ones(len(trials)), 1.0)]
    for order, term in enumerate(model_terms(formula, trials, format_version)):
        for own in term:
            label, column = ":".join(own.parts), own.values
            if all(_multiple(column, known.within, unit) is None for known in found):
                name, within = _within_part(term, own, unit)
                found.append(Coefficient(name, within, _typical_change(within)))
            for coefficient in found:
                if (factor := _multiple(column, coefficient.within, unit)) is not None:
                    coefficient.between.append(Predictor(label, factor, _typical_change(column), order == 0))
                    break
    levels = [predictor.values for predictor in found[0].between if predictor.baseline]
    if not levels or not np.allclose(sum(levels), 1):
        raise InputError(f"The formula {formula!r} needs an intercept, or a between-person factor in its place.")
    return found
