"""Each trial's predictive scores under a fit, worked out a participant at a time."""

import numpy as np
import xarray as xr

from catbayes.compiled.losses import SMALLEST_PROBABILITY
from catbayes.inference.prediction import draw_choices
from catbayes.inference.psis import Scores, score
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors
from catbayes.specification.hierarchy import Hierarchy
from catbayes.support.options import as_list, choose
from catbayes.support.threads import threads
from catbayes.trials.table import counts, label_codes, observed_trials, scored_rows

_ROWS_AT_ONCE = 128  # so that a batch stays in the processor's cache
_NUDGE = 1e-12  # in a log-likelihood: above rounding, and far below anything that is reported


def trial_scores(hierarchy: Hierarchy, vectors: np.ndarray, relative_ess: float) -> xr.Dataset:
    """LOO and WAIC for one response of each row of the table, and the posterior mean probabilities."""
    likelihood = hierarchy.likelihood
    chosen = likelihood.row_responses > 0

    def of_unit(_: int, unit: int) -> tuple[np.ndarray, np.ndarray]:
        p, found = likelihood.probabilities(unit, vectors[:, unit]), [np.empty((0, len(Scores._fields)))]
        row, category = np.nonzero(chosen[likelihood.unit_rows[unit] : likelihood.unit_rows[unit + 1]])
        for start in range(0, len(row), _ROWS_AT_ONCE):
            own = slice(start, start + _ROWS_AT_ONCE)
            found.append(np.column_stack(score(p[row[own], category[own]].clip(SMALLEST_PROBABILITY), relative_ess)))
        return np.concatenate(found), p.mean(axis=2)

    likelihood.model()  # compiled here, and not by every thread
    parts, means = zip(*threads().map(of_unit, range(vectors.shape[1])), strict=True)
    table = np.full((*chosen.shape, len(Scores._fields)), np.nan)
    table[chosen] = np.concatenate(parts)
    response = label_codes(hierarchy.trials, "response")
    by_trial = np.where(
        ((response >= 0) & (counts(hierarchy.trials) > 0))[:, None], table[likelihood.row, response], np.nan
    )
    scores = xr.Dataset({name: ("row", values) for name, values in zip(Scores._fields, by_trial.T, strict=True)})
    scores["probability"] = xr.DataArray(
        np.concatenate(means)[likelihood.row],
        dims=("row", "category"),
        coords={"category": hierarchy.coords["category"]},
    )
    return scores.assign_attrs(relative_ess=relative_ess)


def _without_ties(logs: np.ndarray) -> np.ndarray:
    """(chains, draws, responses), with each chain's lowest value made the only lowest.

    ArviZ raises on a flat tail, as when the first trial is a guess under every draw. After this it finds no tail to
    fit, and gives that trial its exact score.
    """
    flat = np.ptp(logs, axis=(0, 1)) < _NUDGE
    logs[..., flat] = logs[:1, :1, flat]  # rounding noise would pass for a tail
    tied = np.flatnonzero((logs == logs.min(axis=(0, 1))).sum(axis=(0, 1)) > 1)
    for chain in logs:
        chain[chain[:, tied].argmin(axis=0), tied] -= _NUDGE
    return logs


def log_likelihood(fit: xr.DataTree, participants: str | list[str] | None = None) -> xr.DataTree:
    """The fit with pointwise `log_likelihood` and `posterior_predictive` groups, for your own ArviZ calls.

    It takes 10 bytes per draw and response, so name a few `participants` if memory is short.

    Examples
    --------
    >>> import arviz as az
    >>> loo = az.loo(cb.log_likelihood(fit))
    """
    hierarchy = hierarchy_of(fit)
    likelihood, trial = hierarchy.likelihood, observed_trials(hierarchy.trials)
    people = hierarchy.units["participant"]
    wanted = list(people) if participants is None else [participants] if isinstance(participants, str) else participants
    for name in as_list(wanted):
        choose("participant", name, list(people))
    kept = np.flatnonzero(people.isin(wanted).to_numpy()[hierarchy.unit[trial]])
    unit_of, response = hierarchy.unit[trial[kept]], label_codes(hierarchy.trials, "response")[trial[kept]]
    posterior, rng = fit["posterior"].to_dataset(), np.random.default_rng(fit.attrs["seed"])
    coords = {"chain": posterior["chain"], "draw": posterior["draw"], "observation": kept}
    shape = (posterior.sizes["chain"], posterior.sizes["draw"], len(kept))
    logs, replicated = np.empty(shape), np.empty(shape, np.int16)
    vectors, scored = posterior_vectors(fit, hierarchy), scored_rows(hierarchy.trials)
    for unit in range(likelihood.n_units):
        if len(own := np.flatnonzero(unit_of == unit)):
            p = likelihood.probabilities(unit, vectors[:, unit])
            rows = likelihood.row[trial[kept[own]]] - likelihood.unit_rows[unit]
            chosen = p[rows, response[own]].clip(SMALLEST_PROBABILITY)
            logs[..., own] = _without_ties(np.log(chosen).T.reshape(*shape[:2], -1))
            if hierarchy.settings.family.depends_on_responses:
                p = likelihood.simulated(unit, vectors[:, unit], scored, rng)
            replicated[..., own] = draw_choices(p[rows], rng).T.reshape(*shape[:2], -1)
    groups = {name: fit[name].to_dataset() for name in ("posterior", "prior", "log_prior")}
    groups["observed_data"] = fit["observed_data"].to_dataset().isel(observation=kept)
    for name, values in [("log_likelihood", logs), ("posterior_predictive", replicated)]:
        groups[name] = xr.Dataset({"response": (list(coords), values)}, coords)
    return xr.DataTree.from_dict(groups)
