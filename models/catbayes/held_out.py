"""How well each model predicts people it has never seen: K-fold cross-validation over participants."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from tqdm.auto import tqdm

from catbayes.comparison import differences, standard_error
from catbayes.errors import InputError
from catbayes.files import Location
from catbayes.frequencies import model_frequencies
from catbayes.hierarchy import Hierarchy, build_hierarchy
from catbayes.results import Results
from catbayes.sampling.proposals import Proposals
from catbayes.sampling.sampler import Sampler
from catbayes.sampling.target import Population, unit_means
from catbayes.sampling.tuning import reference_for
from catbayes.settings import Sampling, Settings
from catbayes.storage import data_digest, digest, fit_digest
from catbayes.trials import validate
from catbayes.variants import resolve_models

_BATCHES, _POINTS, _POPULATIONS = 8, 2048, 128  # independent estimates, and the draws behind each
_ROUNDS = 6


def assign_folds(trials: pd.DataFrame, folds: int, seed: int) -> pd.Series:
    """Each person's fold, dealt in turn within conditions."""
    people = trials[trials["response"].notna()].drop_duplicates("participant")
    if not 2 <= folds <= len(people):
        raise InputError(f"folds must be between 2 and the number of participants, {len(people)}, not {folds}.")
    people = people.sample(frac=1, random_state=np.random.default_rng(seed))
    people = people.sort_values("condition", kind="stable") if "condition" in people else people
    fold = pd.Series(np.arange(len(people)) % folds + 1, people["participant"])
    if "condition" in trials:
        spread = trials["participant"].map(fold).groupby(trials["condition"]).nunique()
        if spread.min() < 2:
            raise InputError(
                f"Condition {spread.idxmin()!r} has too few participants to hold some out and fit the rest."
            )
    return fold


def _log_normal(x: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """(points, populations), up to a constant."""
    precision = 1 / sd**2
    return x @ (mean * precision).T - 0.5 * x**2 @ precision.T - (0.5 * mean**2 * precision + np.log(sd)).sum(axis=1)


def integrate(
    hierarchy: Hierarchy,
    population: Population,
    vectors: np.ndarray,
    units: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Each person's log probability with their parameters integrated out, averaged over population `vectors`.

    The draws come from a mixture fitted to the person's modes. `mc_error` is from independent batches.
    """
    vectors = vectors[rng.permutation(len(vectors))[np.arange(_BATCHES * _POPULATIONS) % len(vectors)]]
    means, sds = unit_means(population, vectors), vectors[:, population.coordinate_sd]
    reference = reference_for(population, vectors)
    proposals = Proposals(hierarchy.arranged.design, hierarchy.layout, rng)
    proposals.start(reference, units)
    for round_ in range(_ROUNDS):
        proposals.refine(reference, units, proposals.search(reference, units, 256) if round_ in (1, 3) else None)

    def given_population(unit: int, batch: int) -> np.ndarray:
        own, mean = slice(batch * _POPULATIONS, (batch + 1) * _POPULATIONS), reference.mean[unit]
        x, weights, _ = proposals.weigh(unit, mean, reference.sd, np.empty((0, len(mean))), _POINTS)
        ratio = _log_normal(x - mean, means[own, unit] - mean, sds[own]) - _log_normal(
            x - mean, 0 * mean[None], reference.sd[None]
        )
        return logsumexp(weights[:, None] + ratio, axis=0) - np.log(_POINTS)

    rows = []
    for person, own in pd.Series(units).groupby(hierarchy.units["participant"].to_numpy()[units], sort=False):
        # A person's conditions share one population, so their integrals multiply before it is averaged out.
        joint = np.array([sum(given_population(unit, batch) for unit in own) for batch in range(_BATCHES)])
        batches = np.exp(joint - joint.max()).mean(axis=1)
        rows.append(
            (
                person,
                joint.max() + np.log(batches.mean()),
                batches.std(ddof=1) / batches.mean() / _BATCHES**0.5,
            )
        )
    return pd.DataFrame(rows, columns=["participant", "elpd", "mc_error"])


def _one_fold(trials: pd.DataFrame, settings: Settings, held: list[str], sampling: Sampling) -> pd.DataFrame:
    from catbayes.convergence import summarise_convergence
    from catbayes.model import model_from
    from catbayes.sampling.schedule import sample_until_converged
    from catbayes.sampling.target import population_of
    from catbayes.sampling.variables import population_vectors

    # One hierarchy codes everybody alike. With the held-out people last, the sampler can stop short of them.
    last = trials["participant"].isin(held)
    everyone = build_hierarchy(trials.iloc[np.argsort(last, kind="stable")].reset_index(drop=True), settings)
    n = int((~everyone.units["participant"].isin(held)).sum())
    design, population = everyone.arranged.design, population_of(model_from(everyone))
    rng = np.random.default_rng(sampling.seed)
    sampler = Sampler(design, everyone.layout, population._replace(design=population.design[:n]), rng)
    sampler.warm_up()
    effects = [replace(e, means=[replace(m, design=m.design[:n]) for m in e.means]) for e in everyone.effects]
    known = replace(everyone, units=everyone.units.iloc[:n], effects=effects)
    run = sample_until_converged(sampler, known, sampling.draws, sampling.max_iterations, tqdm(disable=True))
    vectors = population_vectors(known, {name: run.posterior[name].values for name in known.priors})
    table = integrate(everyone, population, vectors, np.arange(n, len(everyone.units)), rng)
    return table.assign(model=settings.name, converged=summarise_convergence(run.diagnostics).shortfall <= 1)


@dataclass
class HeldOut:
    """The result of `cross_validate`."""

    people: pd.DataFrame  # each participant's `elpd` under each model, with its `mc_error`

    @cached_property
    def _elpd(self) -> pd.DataFrame:
        return self.people.pivot(index="model", columns="participant", values="elpd")

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Totals, best first. `se` and `dse` are over participants; `mc_error` is that of the integration."""
        elpd, by_model = self._elpd.to_numpy(), self.people.groupby("model")
        gap, error = differences(elpd, np.arange(elpd.shape[1]))
        table = pd.DataFrame(
            {"elpd": elpd.sum(axis=1), "se": standard_error(elpd), "elpd_diff": gap, "dse": error},
            self._elpd.index,
        )
        table = table.assign(mc_error=by_model["mc_error"].agg(np.linalg.norm), converged=by_model["converged"].all())
        return table.sort_values("elpd", ascending=False).reset_index()

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        """Who uses which model: see `model_frequencies`."""
        return model_frequencies(self._elpd.T)

    @property
    def converged(self) -> bool:
        return bool(self.people["converged"].all())


def cross_validate(
    trials: pd.DataFrame,
    out: Location | None = None,
    models: Any = None,
    *,
    folds: int = 5,
    seed: int = Sampling.seed,
    draws: int = Sampling.draws,
    max_iterations: int = Sampling.max_iterations,
    overwrite: bool = False,
    scheduler: str | None = None,
    cores: int | None = None,
    **options: Any,
) -> HeldOut:
    """Refit each model without each fold of people, and score all the responses of those held out.

    With `out`, finished folds are saved and reused, and the result gets a section of the report there.
    """
    trials, sampling = validate(trials), Sampling(seed, draws, max_iterations)
    chosen, fold = resolve_models(models, options, trials), assign_folds(trials, folds, seed)
    jobs = {}
    for settings in sorted(chosen, key=lambda own: -len(own.estimated)):
        build_hierarchy(trials, settings).check()
        for held in (sorted(own.index) for _, own in fold.groupby(fold)):
            key = digest("held out", fit_digest(trials, settings, sampling), held)
            jobs[key] = partial(_one_fold, trials, settings, held, sampling)
    about = {
        "data_digest": data_digest(trials),
        "folds": folds,
        "seed": seed,
        "simulated": "simulated" in trials,
    }
    table = Results.run_check(out, "held_out", jobs, about, overwrite, scheduler=scheduler, cores=cores)
    return HeldOut(table)
