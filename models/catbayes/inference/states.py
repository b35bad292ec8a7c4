"""What a fitted learner held on each trial."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.inference.estimates import INTERVAL
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors
from catbayes.support.options import as_list, choose, whole


def _summarised(labels: pd.DataFrame, draws: np.ndarray) -> pd.DataFrame:
    low, high = np.quantile(draws, [(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=1)
    return labels.reset_index(drop=True).assign(mean=draws.mean(axis=1), low=low, high=high)


def states(fit: xr.DataTree, state: str, *, by: str | Sequence[str] | None = None, draws: int = 100) -> pd.DataFrame:
    """One of a model's states on each trial, before its feedback: the posterior `mean` and 90% interval.

    A row is one `element` of the state, such as a feature. With `by`, such as `["condition", "trial"]`, the state is
    first averaged over the trials that share those columns, in each of about `draws` posterior draws.

    Examples
    --------
    >>> learner = cb.fit(trials, "delta", draws=100)
    >>> list(cb.states(learner, "output", by="segment"))
    ['segment', 'element', 'mean', 'low', 'high']
    """
    hierarchy, parts = hierarchy_of(fit), []
    totals: list[pd.DataFrame] = []
    trials = hierarchy.trials
    keys = as_list(by) if by else list(trials.filter(["participant", "condition", "run", "trial"]))
    trials = trials if "condition" in trials else trials.assign(condition="all")
    for key in keys:
        choose("column", key, list(trials))
    vectors = posterior_vectors(fit, hierarchy, whole(2).check("draws", draws))
    for rows, elements, values in hierarchy.likelihood.states(state, vectors):
        labels = trials[keys].iloc[np.repeat(rows, len(elements))].assign(element=np.tile(elements, len(rows)))
        values = values.reshape(len(labels), len(vectors))
        if by:
            own = pd.DataFrame(values, pd.MultiIndex.from_frame(labels)).assign(n=1)
            totals = [pd.concat([*totals, own]).groupby(level=[*keys, "element"], sort=False, dropna=False).sum()]
        else:
            parts.append(_summarised(labels, values))
    if not by:
        return pd.concat(parts, ignore_index=True)
    total = totals[0].sort_index(level=keys, sort_remaining=False, kind="stable")
    return _summarised(total.index.to_frame(), total.drop(columns="n").div(total["n"], axis=0).to_numpy())
