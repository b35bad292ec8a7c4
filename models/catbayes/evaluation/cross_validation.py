"""How well each model predicts people it has never seen: K-fold cross-validation over participants."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.evaluation.comparison import gaps_from_best, standard_error
from catbayes.evaluation.random_effects import model_frequencies
from catbayes.inference.convergence import summarise_convergence
from catbayes.inference.mcmc.moves.resampling import redraw_people
from catbayes.inference.mcmc.proposals.fitting import Proposals
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.stopping import sample_until_converged, summed_log_likelihoods
from catbayes.inference.mcmc.target import Population, first_units, population_of
from catbayes.inference.mcmc.tuning import reference_for
from catbayes.inference.mcmc.variables import population_vectors
from catbayes.inference.mcmc.warm_up import Sampler
from catbayes.running.options import Sampling
from catbayes.saving.fit_file import digest, fit_digest
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.settings import Settings
from catbayes.support.display import Displayed, remarks
from catbayes.support.options import whole

_BATCHES, _POPULATIONS, _AT_ONCE = 8, 128, 16  # independent estimates, and the populations behind each
_DRAWS = 2  # sets of eight, per population, for a person with one condition
_ROUNDS = 6


def assign_folds(trials: pd.DataFrame, folds: int, seed: int) -> pd.Series:
    """Each person's fold, dealt in turn within conditions."""
    folds = whole(2).check("folds", folds)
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
    reference = reference_for(population, vectors)
    proposals = Proposals(hierarchy.likelihood, rng)
    proposals.start(reference, units)
    for round_ in range(_ROUNDS):
        proposals.refine(reference, units, proposals.search(reference, units, 256) if round_ in (1, 3) else None)

    n_people, size = len(population.person_starts) - 1, proposals.size
    n_units = np.bincount(population.unit_person[units], minlength=n_people)
    people, rows = np.flatnonzero(n_units), []
    for own in np.split(vectors, _BATCHES * _POPULATIONS // _AT_ONCE):
        shapes = [(proposals.n_units, size), (proposals.n_units,), (n_people * hierarchy.person_effects, size)]
        state = State(own.copy(), *(np.zeros((len(own), *shape)) for shape in shapes))
        # Each further condition must agree with the earlier ones, which fewer draws do.
        rows.append(redraw_people(proposals, population, state, _DRAWS * n_units**2, False)[1][:, people])
    given = np.concatenate(rows).reshape(_BATCHES, _POPULATIONS, -1)
    batches = np.exp(given - given.max(axis=(0, 1))).mean(axis=1)
    return pd.DataFrame(
        {
            "participant": hierarchy.units["participant"].unique()[people],
            "elpd": given.max(axis=(0, 1)) + np.log(batches.mean(axis=0)),
            "mc_error": batches.std(axis=0, ddof=1) / batches.mean(axis=0) / _BATCHES**0.5,
        }
    )


def _one_fold(trials: pd.DataFrame, settings: Settings, held: list[str], sampling: Sampling) -> pd.DataFrame:
    # One hierarchy codes everybody alike. With the held-out people last, the sampler can stop short of them.
    last = trials["participant"].isin(held)
    everyone = build_hierarchy(trials.iloc[np.argsort(last, kind="stable")].reset_index(drop=True), settings)
    n = int((~everyone.units["participant"].isin(held)).sum())
    if not everyone.effects:  # nothing is learned from the others
        elpd = pd.Series(summed_log_likelihoods(everyone.likelihood)[n:], everyone.units["participant"].iloc[n:])
        table = elpd.groupby(level=0, sort=False).sum().rename("elpd").reset_index()
        return table.assign(mc_error=0.0, model=settings.name, converged=True)
    with everyone.likelihood.explaining():
        return _refit_and_score(everyone, n, sampling).assign(model=settings.name)


def _refit_and_score(everyone: Hierarchy, n: int, sampling: Sampling) -> pd.DataFrame:
    """The first `n` units are fitted, and the rest are scored."""
    from catbayes.specification.pymc_model import model_from

    population, rng = population_of(model_from(everyone)), np.random.default_rng(sampling.seed)
    sampler = Sampler(everyone.likelihood, first_units(population, n), rng)
    effects = [replace(e, means=[replace(m, predictors=m.predictors[:n]) for m in e.means]) for e in everyone.effects]
    known = replace(everyone, units=everyone.units.iloc[:n], effects=effects)
    run = sample_until_converged(sampler, known, sampling.draws, sampling.max_iterations)
    vectors = population_vectors(known, {name: run.posterior[name].values for name in known.priors})
    table = integrate(everyone, population, vectors, np.arange(n, len(everyone.units)), rng)
    return table.assign(converged=summarise_convergence(run.diagnostics).shortfall <= 1)


@dataclass(repr=False)
class HeldOut(Displayed):
    """The result of `cross_validate`."""

    people: pd.DataFrame  # each participant's `elpd` under each model, with its `mc_error`

    shown_tables = ("comparison",)

    def sentences(self) -> list[str]:
        return remarks(self.people.attrs.get("simulated"), self.converged)

    @cached_property
    def _elpd(self) -> pd.DataFrame:
        return self.people.pivot(index="model", columns="participant", values="elpd")

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Totals, best first. `se` and `dse` are over participants; `mc_error` is that of the integration."""
        elpd, by_model = self._elpd.to_numpy(), self.people.groupby("model")
        gaps = gaps_from_best(elpd, self._elpd.columns.to_numpy())
        table = pd.DataFrame({"elpd": elpd.sum(axis=1), "se": standard_error(elpd), **gaps}, self._elpd.index)
        table = table.assign(mc_error=by_model["mc_error"].agg(np.linalg.norm), converged=by_model["converged"].all())
        return table.sort_values("elpd", ascending=False).reset_index()

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        """Who uses which model: see `model_frequencies`."""
        return model_frequencies(self._elpd.T)

    @property
    def converged(self) -> bool:
        return bool(self.people["converged"].all())


def fold_jobs(
    trials: pd.DataFrame, models: list[Settings], folds: int, sampling: Sampling
) -> dict[str, Callable[[], pd.DataFrame]]:
    """A refit for each model and fold, under a digest of its inputs."""
    jobs: dict[str, Callable[[], pd.DataFrame]] = {}
    fold = assign_folds(trials, folds, sampling.seed)
    for settings in sorted(models, key=lambda own: -len(own.estimated) * own.family.cost):
        build_hierarchy(trials, settings).check()
        for held in (sorted(own.index) for _, own in fold.groupby(fold)):
            key = digest("held out", fit_digest(trials, settings, sampling), settings.family.digest, held)
            jobs[key] = partial(_one_fold, trials, settings, held, sampling)
    return jobs
