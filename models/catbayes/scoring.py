"""Each trial's predictive scores under a fit, worked out a participant at a time."""

import numpy as np
import xarray as xr

from catbayes.design import counts, label_codes, observed_trials
from catbayes.hierarchy import Hierarchy
from catbayes.kernel.evaluate import SMALLEST_PROBABILITY
from catbayes.prediction import unit_probabilities
from catbayes.psis import Scores, score
from catbayes.settings import as_list, choose
from catbayes.storage import hierarchy_of, posterior_vectors

_ROWS_AT_ONCE = 128  # so that a batch stays in the processor's cache


def trial_scores(hierarchy: Hierarchy, vectors: np.ndarray, relative_ess: float) -> xr.Dataset:
    """LOO and WAIC for one response of each row of the table, and the posterior mean probabilities."""
    arranged = hierarchy.arranged
    chosen = arranged.design.row_responses > 0
    parts, means = [], []
    for unit, p in enumerate(unit_probabilities(arranged, hierarchy.layout, vectors)):
        means.append(p.mean(axis=2))
        row, category = np.nonzero(chosen[arranged.unit_rows[unit] : arranged.unit_rows[unit + 1]])
        for start in range(0, len(row), _ROWS_AT_ONCE):
            own = slice(start, start + _ROWS_AT_ONCE)
            parts.append(np.column_stack(score(p[row[own], category[own]].clip(SMALLEST_PROBABILITY), relative_ess)))
    table = np.full((*chosen.shape, len(Scores._fields)), np.nan)
    table[chosen] = np.concatenate(parts)
    response = label_codes(hierarchy.trials, "response")
    by_trial = np.where(
        ((response >= 0) & (counts(hierarchy.trials) > 0))[:, None], table[arranged.row, response], np.nan
    )
    scores = xr.Dataset({name: ("row", values) for name, values in zip(Scores._fields, by_trial.T, strict=True)})
    scores["probability"] = xr.DataArray(
        np.concatenate(means)[arranged.row],
        dims=("row", "category"),
        coords={"category": hierarchy.coords["category"]},
    )
    return scores.assign_attrs(relative_ess=relative_ess)


def log_likelihood(fit: xr.DataTree, participants: str | list[str] | None = None) -> xr.DataTree:
    """The fit's posterior with a pointwise `log_likelihood` group, for your own ArviZ calls.

    It takes 8 bytes per draw and response, so name a few `participants` if memory is short.
    """
    hierarchy = hierarchy_of(fit)
    arranged, trial = hierarchy.arranged, observed_trials(hierarchy.trials)
    people = hierarchy.units["participant"]
    wanted = list(people) if participants is None else [participants] if isinstance(participants, str) else participants
    for name in as_list(wanted):
        choose("participant", name, list(people))
    kept = np.flatnonzero(people.isin(wanted).to_numpy()[hierarchy.unit[trial]])
    unit_of, response = hierarchy.unit[trial[kept]], label_codes(hierarchy.trials, "response")[trial[kept]]
    vectors = posterior_vectors(fit, hierarchy)
    values = np.empty((len(vectors), len(kept)))
    for unit, p in enumerate(unit_probabilities(arranged, hierarchy.layout, vectors)):
        own = np.flatnonzero(unit_of == unit)
        rows = arranged.row[trial[kept[own]]] - arranged.unit_rows[unit]
        values[:, own] = np.log(p[rows, response[own]].clip(SMALLEST_PROBABILITY)).T
    posterior = fit["posterior"].to_dataset()
    coords = {"chain": posterior["chain"], "draw": posterior["draw"], "observation": kept}
    pointwise = xr.DataArray(values.reshape(posterior.sizes["chain"], -1, len(kept)), coords, list(coords))
    return xr.DataTree.from_dict(
        {
            "posterior": posterior,
            "log_likelihood": pointwise.to_dataset(name="response"),
            "observed_data": fit["observed_data"].to_dataset().isel(observation=kept),
        }
    )
