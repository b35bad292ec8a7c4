"""Connect named parameters to the kernel's slots."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.parameters import PARAMETERS, SLOPES
from catbayes.families.similarity import arrays
from catbayes.families.similarity.prepare import Arranged
from catbayes.specification.settings import Settings
from catbayes.trials import categories, features
from catbayes.trials.feature_space import Stimuli


class Term(NamedTuple):
    """One coordinate's contribution to one parameter, in each block."""

    parameter: str
    element: int  # which feature or category, for attention and bias
    coordinate: int
    weight: np.ndarray | float
    on_link_scale: bool


def elements(name: str, trials: pd.DataFrame) -> list[str]:
    """The labels of a parameter's elements; none for a single number."""
    per = PARAMETERS[name].per
    return features(trials) if per == "feature" else categories(trials) if per else []


def column_names(name: str, trials: pd.DataFrame) -> list[str]:
    return [f"{name}_{label}" for label in elements(name, trials)] or [name]


def progress(trials: pd.DataFrame) -> np.ndarray:
    """The segment, coded from -0.5 to 0.5."""
    segment = trials["segment"].to_numpy(float)
    fitted = segment[: trials.attrs.get("fitted_rows")]  # trials added for prediction keep the fit's coding
    span = np.ptp(fitted)
    return (segment - fitted.min()) / span - 0.5 if span else np.zeros(len(segment))


def sensitivity_unit(stimuli: Stimuli, settings: Settings) -> float:
    """What a sensitivity of 1 on 0/1 features amounts to on these."""
    return stimuli.scale ** (-2 if settings.kernel == "gaussian" else -1)


def set_values(trials: pd.DataFrame, settings: Settings) -> dict[str, Any]:
    """The values that the settings fix, checked against the table."""
    for name, value in settings.set.items():
        labels = elements(name, trials)
        if labels and len(value) != len(labels):
            raise InputError(f"{name} needs {len(labels)} values, for {', '.join(labels)}, but got {len(value)}.")
    return dict(settings.set)


def build_layout(
    trials: pd.DataFrame, arranged: Arranged, settings: Settings, values: Mapping[str, Any], terms: list[Term]
) -> arrays.Layout:
    """`values` gives parameters on their natural scales, as constants or per block; `terms` gives the rest."""
    design, n_blocks = arranged.design, len(arranged.block_trial)
    first_bias = arrays.ATTENTION + design.n_features
    n_slots = first_bias + design.n_categories
    slot = {name: getattr(arrays, name.upper(), first_bias) for name in PARAMETERS if name not in SLOPES}
    if not settings.family.exemplars:
        slot["sensitivity"] = slot.pop("prototype_sensitivity")

    base, shift = np.zeros((2, n_blocks, n_slots))
    for name, first in slot.items():
        parameter = PARAMETERS[name]
        scales = {term.on_link_scale for term in terms if term.parameter == name}
        at_zero_shift = 0.5 if parameter.link == "logit" else 1.0
        value = 0 if False in scales else at_zero_shift if scales else values.get(name, parameter.neutral or 0)
        width = len(column_names(name, trials))
        base[:, first : first + width] = value if parameter.per else np.reshape(value, (-1, 1))
    for slope, moved in SLOPES.items():
        for name in set(moved) & set(slot):
            shift[:, slot[name]] += values.get(slope, 0) * progress(trials)[arranged.block_trial]

    def column(term: Term) -> int:
        return slot[term.parameter] + term.element + n_slots * term.on_link_scale

    terms = sorted(terms, key=column)
    columns = np.array([column(term) for term in terms], int)
    weights = np.zeros((n_blocks, len(terms)))
    for index, term in enumerate(terms):
        weights[:, index] = term.weight
    offsets = np.hstack([base, shift])

    first_block = np.repeat(arranged.unit_blocks[:-1], np.diff(arranged.unit_blocks))
    varies = (offsets != offsets[first_block]).any(axis=0)
    varies[columns[(weights != weights[first_block]).any(axis=0)]] = True
    varies = varies[:n_slots] | varies[n_slots:]
    for whole in (varies[arrays.ATTENTION : first_bias], varies[first_bias:]):
        whole[:] = whole.any()
    return arrays.Layout(
        n_coordinates=max((term.coordinate + 1 for term in terms), default=0),
        max_blocks=int(np.diff(arranged.unit_blocks).max()),
        unit_blocks=arranged.unit_blocks,
        offsets=offsets,
        slot_terms=np.searchsorted(columns, np.arange(2 * n_slots + 1)),
        term_coordinate=np.array([term.coordinate for term in terms], int),
        term_weight=weights,
        varies=varies,
    )
