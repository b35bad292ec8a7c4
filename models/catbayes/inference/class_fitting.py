"""Fit a latent mixture of models."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import xarray as xr

from catbayes.compiled.losses import SMALLEST_PROBABILITY
from catbayes.inference.mcmc.class_sampler import ClassSampler
from catbayes.inference.mcmc.stopping import Naming, Sampled, resumably
from catbayes.inference.mcmc.target import CHAINS, population_of
from catbayes.inference.mcmc.variables import choice_variables, participant_variables, population_variables
from catbayes.inference.psis import score
from catbayes.running.options import Sampling
from catbayes.saving.checkpoints import Checkpoint
from catbayes.specification.latent_classes import LatentClasses
from catbayes.support.progress import Progress
from catbayes.support.threads import using_cores
from catbayes.trials.table import counts, label_codes


class ClassFit(NamedTuple):
    posterior: xr.Dataset  # `frequency`, whether each person `follows` each model, and every `<model>::<variable>`
    diagnostics: xr.Dataset
    elpd_loo: np.ndarray  # of each person
    iterations: int
    cpu_seconds: float


def own_variables(classes: LatentClasses, posterior: xr.Dataset, name: str) -> xr.Dataset:
    """One model's part of the posterior, named as in a fit of its own."""
    names = {key: str(key).removeprefix(f"{name}::") for key in posterior if str(key).startswith(f"{name}::")}
    own = posterior[list(names)].rename(names).assign_coords(chain=posterior["chain"], draw=posterior["draw"])
    return (
        own.rename(person="participant") if classes.unit_dimension(name) == "person" and "person" in own.dims else own
    )


def _naming(classes: LatentClasses, sampler: ClassSampler, sampled: list[str]) -> Naming:
    coords = classes.coords

    def prefixed(name: str, variables: xr.Dataset) -> xr.Dataset:
        variables = variables.rename({key: f"{name}::{key}" for key in variables})
        return (
            variables.rename(participant=classes.unit_dimension(name)) if "participant" in variables.dims else variables
        )

    def together(parts: list[xr.Dataset], name: str, dims: tuple[str, str], values: np.ndarray) -> xr.Dataset:
        labels = {"chain": range(CHAINS), "draw": range(values.shape[1])} | {dim: coords[dim] for dim in dims}
        return xr.merge(
            [xr.Dataset({name: (list(labels), values)}, labels), *parts], join="exact", compat="no_conflicts"
        )

    def population(flat: np.ndarray) -> xr.Dataset:
        *vectors, frequency = sampler.split(flat, 0)
        pairs = zip(sampled, vectors, strict=True)
        parts = [prefixed(name, population_variables(classes.hierarchies[name], own)) for name, own in pairs]
        return together(parts, "frequency", ("group", "model"), frequency)

    def participants(posterior: xr.Dataset, units: np.ndarray, flat: np.ndarray) -> xr.Dataset:
        *people, follows = sampler.split(flat, 2)
        parts = [
            prefixed(
                name, participant_variables(classes.hierarchies[name], own_variables(classes, posterior, name), *own)
            )
            for name, *own in zip(sampled, sampler.split(units, 1), people, strict=False)
        ]
        return together(parts, "follows", ("person", "model"), follows[..., None] == np.arange(len(coords["model"])))

    return Naming(population, participants, [])


def _likelihoods(
    classes: LatentClasses, posterior: xr.Dataset, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, ...]]:
    """For each person, their scored trials and the probabilities (trials, draws) of their responses."""
    n, vectors = posterior.sizes["chain"] * posterior.sizes["draw"], {}
    for name, hierarchy in classes.hierarchies.items():
        own = own_variables(classes, posterior, name)
        own = own.merge(choice_variables(hierarchy, own, rng))
        vectors[name] = hierarchy.vectors({str(key): values.values for key, values in own.items()}, n)
    response, follows = (
        label_codes(classes.trials, "response"),
        posterior["follows"].values.reshape(n, -1, len(vectors)),
    )
    for person in range(follows.shape[1]):
        trial = np.flatnonzero((classes.person_of_trial == person) & (response >= 0))
        p = np.empty((len(trial), n))
        for index, (name, hierarchy) in enumerate(classes.hierarchies.items()):
            likelihood, draws = hierarchy.likelihood, np.flatnonzero(follows[:, person, index])
            for unit in np.unique(hierarchy.unit[trial]) if len(draws) else ():
                rows = np.flatnonzero(hierarchy.unit[trial] == unit)
                places = likelihood.row[trial[rows]] - likelihood.unit_rows[unit], response[trial[rows]]
                p[np.ix_(rows, draws)] = likelihood.probabilities(unit, vectors[name][draws, unit])[places]
        yield trial, p.clip(SMALLEST_PROBABILITY)


def fit_classes(
    classes: LatentClasses, sampling: Sampling, progress: bool = True, checkpoint: Checkpoint | None = None
) -> ClassFit:
    from catbayes.specification.pymc_model import model_from

    started, (for_chains, rng) = time.process_time(), np.random.default_rng(sampling.seed).spawn(2)
    populations = {name: population_of(model_from(own)) for name, own in classes.hierarchies.items() if own.effects}
    likelihoods = [own.likelihood for own in classes.hierarchies.values()]
    with using_cores(), closing(Progress("strategies", progress and 1)) as shown, ExitStack() as stack:
        for own in likelihoods:
            stack.enter_context(own.explaining())
        fresh = Sampled(ClassSampler(classes, populations, for_chains, shown), sampling.draws, sampling.max_iterations)
        run, sampler = resumably(
            fresh, _naming(classes, fresh.sampler, list(populations)), shown, checkpoint, likelihoods
        )
        weights = counts(classes.trials)
        elpd = [
            weights[own] @ score(p, 1.0).elpd_loo if len(own) else 0.0
            for own, p in _likelihoods(classes, run.posterior, rng)
        ]
    return ClassFit(run.posterior, run.diagnostics, np.array(elpd), sampler.iterations, time.process_time() - started)
