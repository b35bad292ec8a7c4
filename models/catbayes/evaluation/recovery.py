"""Parameter and model recovery: simulate on a design from known values, and fit again."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.evaluation import truths
from catbayes.evaluation.comparison import compare
from catbayes.inference import fitting
from catbayes.inference.estimates import INTERVAL
from catbayes.inference.mcmc.target import population_of, prior_quantiles
from catbayes.inference.mcmc.variables import population_variables
from catbayes.inference.prediction import draw_responses
from catbayes.running.options import Sampling
from catbayes.saving.fit_file import digest, hierarchy_of, posterior_vectors, settings_of
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.settings import Models, Settings
from catbayes.specification.variants import resolve_models
from catbayes.support.options import Checked, Pairs, Text, as_list, whole
from catbayes.trials import categories
from catbayes.trials.table import scored_rows

MAX_DATASETS = 1000


def _from_priors(hierarchy: Hierarchy, rng: np.random.Generator) -> truths.Values:
    from catbayes.specification.pymc_model import model_from

    if not hierarchy.effects:
        return {}
    population = population_of(model_from(hierarchy))
    draw = population_variables(
        hierarchy, prior_quantiles(population, rng.random((1, 1, len(population.prior_pieces))))
    )
    return {name: draw[name].values[0, 0] for name in hierarchy.priors}


def _beside_truth(true: np.ndarray, draws: np.ndarray, **labels: Any) -> pd.DataFrame:
    low, high = np.quantile(draws, [(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=0)
    return pd.DataFrame({**labels, "true": true, "estimate": draws.mean(axis=0), "low": low, "high": high})


def _people(source: Hierarchy, true: np.ndarray, fitted: Hierarchy, draws: np.ndarray) -> Iterator[pd.DataFrame]:
    """Truth and estimate of each participant's parameters, on the link scale."""
    who = {"participant": source.units.index, "condition": source.units["condition"].to_numpy()}
    for effect in (effect for effect in source.effects if effect.name in fitted.coordinates and not effect.shared):
        own, found = true[:, source.coordinates[effect.name]], draws[..., fitted.coordinates[effect.name]]
        names = [f"{effect.name}_{label}" for label in source.coords[effect.dim]] if effect.dim else [effect.name]
        for name, weights in zip(names, effect.basis, strict=True):
            yield _beside_truth(own @ weights, found @ weights, **who, parameter=name, kind=effect.name)


def _population(true: truths.Values, posterior: xr.Dataset) -> Iterator[pd.DataFrame]:
    """Truth and estimate of each element of the population's variables."""
    for name, values in true.items():
        draws = posterior[name]
        labels = product(*(draws[dim].values for dim in draws.dims[2:]))
        names = [f"{name}[{', '.join(own)}]" if own else name for own in labels]
        yield _beside_truth(np.ravel(values), draws.values.reshape(-1, len(names)), variable=names)


def _one_fit(
    design: pd.DataFrame,
    generating: Settings,
    given: truths.Values,
    dataset: int,
    fitted: Settings,
    sampling: Sampling,
) -> pd.DataFrame:

    rng = _generator(sampling.seed, generating.name, dataset, "people")
    source = build_hierarchy(design, generating)
    drawn = _from_priors(source, rng)
    population = {name: np.broadcast_to(given.get(name, value), value.shape) for name, value in drawn.items()}
    true = source.vectors(population | source.new_people(1, rng))
    p = source.likelihood.to_simulate(true[0], scored_rows(design), rng)
    trials = draw_responses(design, p, categories(design), rng)
    result = fitting.fit(trials, fitted, progress=False, **vars(replace(sampling, seed=int(rng.integers(2**31)))))
    parts = [compare([result], "participant")[["participant", "elpd_loo"]]]
    if fitted.as_dict() == generating.as_dict():
        refitted = hierarchy_of(result)
        parts += _people(source, true[0], refitted, posterior_vectors(result, refitted))
        if list(refitted.priors) == list(source.priors):  # an older fit's population can mean something else
            parts += _population(population, result["posterior"].to_dataset())
    labels = {"generating": generating.name, "dataset": dataset, "model": fitted.name}
    return pd.concat(parts, ignore_index=True).assign(**labels, converged=bool(result.attrs["converged"]))


def _generator(seed: int, model: str, dataset: int, purpose: str) -> np.random.Generator:
    """The same for every model fitted to a data set, and however many data sets there are."""
    return np.random.default_rng([seed, dataset, zlib.crc32(f"{model} {purpose}".encode())])


def recovery_jobs(
    design: pd.DataFrame,
    models: Models,
    options: Mapping[str, Any],
    sampling: Sampling,
    datasets: int,
    participants: int | None,
    truth: Any,
    fits: Any,
) -> tuple[dict[str, Any], dict[str, Any], list[Settings]]:
    """A fit for each study and model, under a digest of its inputs; what the report says of them; and the models."""
    datasets = whole(1, MAX_DATASETS).check("datasets", datasets)
    truth = Pairs(Text(), Checked(lambda name, value: value)).check("truth", truth or {})
    if participants is not None:
        design = truths.with_participants(design, whole(1).check("participants", participants))
    sources = {} if fits is None else truths.saved_fits(fits)
    own = {name: settings_of(fit) for name, fit in sources.items()}
    entries = list(own) if models is None and own else models
    entries = (
        [own.get(entry, entry) if isinstance(entry, str) else entry for entry in as_list(entries)] if own else entries
    )
    chosen = resolve_models(entries, options, design)
    # A saved fit's population belongs to the hierarchy of its own format.
    generating = [replace(s, format_version=own[s.name].format_version) for s in chosen if s.name in own]
    generating = generating if sources else chosen
    if not generating:
        raise InputError(f"None of the models has a saved fit to simulate from. The fits are: {', '.join(sources)}.")
    hierarchies = {settings.name: build_hierarchy(design, settings) for settings in [*chosen, *generating]}
    truths.check_names(truth, list(hierarchies.values()))

    jobs, data = {}, digest(design)
    for hierarchy in hierarchies.values():
        hierarchy.check()
    for dataset in range(1, datasets + 1):
        for source in generating:
            rng, hierarchy = _generator(sampling.seed, source.name, dataset, "population"), hierarchies[source.name]
            given = truths.posterior_draw(sources[source.name], hierarchy, rng) if sources else {}
            given |= {name: value.squeeze() for name, value in truths.given_values(truth, hierarchy).items()}
            values = {name: value.tolist() for name, value in given.items()}
            for fitted in chosen:
                key = digest("recovery", data, source, values, dataset, fitted, vars(sampling))
                jobs[key] = partial(_one_fit, design, source, given, dataset, fitted, sampling)
    origins = ["the given values"] * bool(truth) + ["the fitted models" if sources else "the priors"]
    about = {
        "origin": " and otherwise ".join(origins),
        "people": design["participant"].nunique(),
        "generating": [settings.name for settings in generating],
        "models": list(hierarchies),
        "seed": sampling.seed,
    }
    return jobs, about, chosen
