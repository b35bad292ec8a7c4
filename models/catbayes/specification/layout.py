"""Connect named parameters to a model's slots, and make its likelihood."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catbayes.compiled.likelihood import Grouping, Likelihood
from catbayes.compiled.links import LINKS
from catbayes.compiled.parameter_map import Layout
from catbayes.errors import InputError
from catbayes.families.base import Assignment, Family
from catbayes.families.design import Design
from catbayes.families.parameters import Parameter
from catbayes.specification.settings import Settings
from catbayes.support.options import choose
from catbayes.trials.cells import keys
from catbayes.trials.table import progress


class Term(NamedTuple):
    """One coordinate's contribution to one parameter, in each block."""

    parameter: str
    element: int  # which feature or category
    coordinate: int
    weight: np.ndarray | float
    on_link_scale: bool


def chosen_numbers(parameter: Parameter, design: Design, labels: Any) -> np.ndarray:
    """What the model gets for each of these values of a choice."""
    choices, labels = parameter.choices_on(design), pd.Series(np.ravel(labels)).astype(str)
    found = pd.Index(keys(list(map(str, choices)))).get_indexer(pd.Index(keys(labels)))
    for label in labels[found < 0]:
        choose(f"value of {parameter.name}:", label, list(map(str, choices)))
    return np.array(list(choices.values()), float)[found]


def _layout(design: Design, family: Family, grouping: Grouping, values: Mapping[str, Any], terms: list[Term]) -> Layout:
    n_blocks = len(grouping.block_trial)
    starts = np.cumsum([0, *(len(own.column_names(design)) if own else 1 for own in family.slots)])
    slots = {own.name: slice(*starts[i : i + 2]) for i, own in enumerate(family.slots) if own}
    n_slots, (base, shift) = starts[-1], np.zeros((2, n_blocks, starts[-1]))
    for name, own in slots.items():
        parameter, scales = family.parameters[name], {term.on_link_scale for term in terms if term.parameter == name}
        origin = LINKS[parameter.link].origin
        value: Any = 0 if False in scales else origin if scales else values.get(name, parameter.neutral or 0)
        if parameter.per and name in values and np.shape(value)[-1] != own.stop - own.start:
            labels = design.labels(parameter.per)
            raise InputError(f"{name} needs {len(labels)} values, for {', '.join(labels)}, but got {len(value)}.")
        base[:, own] = value if parameter.per else np.reshape(value, (-1, 1))
    for slope, moved in family.slopes.items():
        for name in moved:
            shift[:, slots[name].start] += values.get(slope, 0) * progress(design.trials)[grouping.block_trial]

    def column(term: Term) -> int:
        return slots[term.parameter].start + term.element + n_slots * term.on_link_scale

    terms = sorted(terms, key=column)
    columns = np.array([column(term) for term in terms], int)
    weights = np.zeros((n_blocks, len(terms)))
    for index, term in enumerate(terms):
        weights[:, index] = term.weight
    offsets = np.hstack([base, shift])

    first_block = np.repeat(grouping.unit_blocks[:-1], np.diff(grouping.unit_blocks))
    varies = (offsets != offsets[first_block]).any(axis=0)
    varies[columns[(weights != weights[first_block]).any(axis=0)]] = True
    varies = np.logical_or.reduceat(varies[:n_slots] | varies[n_slots:], starts[:-1])
    return Layout(
        n_coordinates=max((term.coordinate + 1 for term in terms), default=0),
        max_blocks=int(np.diff(grouping.unit_blocks).max()),
        unit_blocks=grouping.unit_blocks,
        offsets=offsets,
        slot_terms=np.searchsorted(columns, np.arange(2 * n_slots + 1)),
        term_coordinate=np.array([term.coordinate for term in terms], int),
        term_weight=weights,
        parameter_slots=starts,
        shifts=np.array([LINKS[own.link if own else "identity"].shift for own in family.slots]),
        varies=np.repeat(varies, np.diff(starts)),
    )


def build_likelihood(
    design: Design, settings: Settings, grouping: Grouping, terms: list[Term], values: Mapping[str, Any] = {}
) -> Likelihood:
    """`values` has natural values for each block, besides those that the settings fix. `terms` gives the rest."""
    family, values = settings.family, {**settings.set, **values}
    family.refuse_design(design)
    choices = {
        name: np.broadcast_to(chosen_numbers(own, design, values[name]), len(grouping.block_trial))
        for name, own in family.parameters.items()
        if own.choices is not None and name in values
    }
    layout = _layout(design, family, grouping, values, terms)
    return family.likelihood(design, Assignment(grouping, layout, {*settings.free, *values}, choices))
