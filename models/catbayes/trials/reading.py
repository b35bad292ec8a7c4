"""From a file or DataFrame to the canonical trial table."""

from typing import Any

import pandas as pd

from catbayes.trials.validation import validate


def read_trials(source: Any, *, need_responses: bool = True, **options: Any) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame):
        source = pd.read_csv(source, dtype="str", keep_default_na=False)
    return validate(source, need_responses=need_responses)
