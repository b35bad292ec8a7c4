"""What the similarity models' equations read, as plain arrays.

A *store* is one run's memory. A *row* stands for all of a block's trials that have the same probe and the same memory.
compiled/parameter_map.py says what units and blocks are, and what an array named `x_y` holds.
"""

from typing import NamedTuple

import numpy as np

# A block's parameters: these seven, then one attention weight per feature, then one bias per category.
SENSITIVITY, PROTOTYPE_SENSITIVITY, DECAY, RESPONSE_SCALING, BACKGROUND, PROTOTYPE_SHARE, LAPSE = range(7)
ATTENTION = 7
STRIDE = 8  # see simd.fetch


class SimilarityData(NamedTuple):
    """Each trial's probe and memory."""

    n_features: int
    n_categories: int
    exemplars: bool
    prototypes: bool
    forgets: bool
    euclidean: bool
    gaussian: bool
    scaled: bool  # response scaling may differ from 1
    biased: bool
    weighted: bool  # traces that do not decay have weights
    n_factors: int  # 2 ** features where similarities factorise, and otherwise 0
    max_pairs: int
    max_rows: int
    # A text feature has a column per value, and a probe is compared on the column of its own value.
    points: np.ndarray  # (stimuli then prototypes, columns)
    bounds: np.ndarray  # (2, columns): the middle of the stimuli's range, and half its width
    probe_column: np.ndarray  # (stimuli, features)
    ages: np.ndarray  # strength is exp(-decay * ages[lag])
    unit_groups: np.ndarray
    unit_lags: np.ndarray  # the longest lag
    # A group's rows share a store, a block and a table of similarities, which is filled from a list of pairs.
    # Where stimuli repeat, the list holds each distinct difference once; otherwise, one probe's items.
    group_rows: np.ndarray
    group_block: np.ndarray  # within its unit
    group_store: np.ndarray
    group_pairs: np.ndarray  # how many of the store's pairs it needs
    store_pairs: np.ndarray
    pairs: np.ndarray  # (pairs, 2): a probe, or -1 for the group's only one, and an item
    # A span is a category's traces in a row's memory. It says where they start in `stamps` and in `trace_pair`,
    # how many there are, and the time.
    spans: np.ndarray  # (rows, categories, 4)
    stamps: np.ndarray  # -STRIDE times when a trace was last taught or, without forgetting, its weight
    trace_pair: np.ndarray  # STRIDE times its place in the group's table
    row_alike: np.ndarray  # how many rows, from this one on, have its probe and its traces
    row_probe: np.ndarray
    unit_prototype_pairs: np.ndarray
    prototype_pairs: np.ndarray  # (pairs, 2): a probe and a prototype
    row_prototype: np.ndarray  # (rows, categories): one of its unit's prototype pairs, or -1
