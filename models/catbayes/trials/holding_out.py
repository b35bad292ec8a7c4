"""Responses that are kept from a fit, to be predicted afterwards. Their trials still teach."""

from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.columns import HELD_OUT, find
from catbayes.trials.mapping import filters
from catbayes.trials.options import ReadOptions, option


def with_held_out(trials: pd.DataFrame) -> pd.DataFrame:
    """The table with all of its responses in their place."""
    if HELD_OUT not in trials:
        return trials
    return trials.assign(response=trials["response"].fillna(trials[HELD_OUT])).drop(columns=HELD_OUT)


def holding_out(trials: pd.DataFrame, rules: Any) -> pd.DataFrame:
    """A checked table, with the responses that pass any of these filters moved to a column of their own."""
    if not (rules := ReadOptions.of({"hold_out": rules}).hold_out):
        return trials
    trials = with_held_out(trials)
    for rule in rules:
        if any(find(trials.columns, test.column) == "response" for test in filters.parse(rule, "hold_out")):
            raise InputError(f"{option('hold_out')} must not choose trials by their response, as {rule!r} does.")
    held = np.any([filters.matches(trials, rule, "hold_out") for rule in rules], axis=0) & trials["response"].notna()
    if not held.any() or held.sum() == trials["response"].count():
        raise InputError(
            f"{'Every' if held.any() else 'No'} response passes {' or '.join(map(repr, rules))}, so there is nothing "
            f"to {'fit' if held.any() else 'hold out'}. Change {option('hold_out')}."
        )
    return trials.assign(response=trials["response"].mask(held), **{HELD_OUT: trials["response"].where(held)})
