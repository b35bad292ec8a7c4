"""Simulation-based calibration of the sampler (Talts et al., 2018).

Parameters drawn from the prior rank uniformly among the posterior draws of data simulated from them, if the
sampler is exact. Run: python benchmarks/calibration.py [--replications 200] [--models forgetting,mixture]
With --stopping, chains stop as they do in `fit`. With --conditions 2 or more, it tests the person effects,
and with --features 9 or more, surrogate transitions and delayed acceptance.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile.mode import Mode
from scipy import stats

import catbayes
from catbayes.inference.convergence import summarise_convergence
from catbayes.inference.mcmc.stopping import Run, sample_until_converged
from catbayes.inference.mcmc.target import population_of
from catbayes.inference.mcmc.variables import participant_variables, population_variables
from catbayes.inference.mcmc.warm_up import Sampler
from catbayes.inference.prediction import draw_responses
from catbayes.running.options import Sampling
from catbayes.specification.building import build_hierarchy
from catbayes.support.threads import using_cores
from catbayes.trials import categories, validate

DRAWS, THIN = 25, 8  # per chain; thinned at least so much, so that the draws are close to independent
BINS = 10


def design(n_features: int = 2, people: int = 4, conditions: int = 1, n_trials: int = 40) -> pd.DataFrame:
    """Two features predict the category of most stimuli, so attention has competing explanations. Others are random.

    Everybody has `n_trials` in each condition.
    """
    rng = np.random.default_rng(0)
    shown = rng.choice(6, people * conditions * n_trials)
    stimuli = np.hstack([[[0, 0], [0, 1], [1, 0], [1, 2], [2, 1], [2, 2]], rng.integers(3, size=(6, n_features - 2))])
    table = pd.DataFrame(stimuli[shown], columns=[f"x{m + 1}" for m in range(n_features)])
    table["participant"] = table.index // (conditions * n_trials)
    if conditions > 1:
        table["condition"] = [f"c{index // n_trials % conditions + 1}" for index in table.index]
    labels = np.array(list("AAABBB"))[shown]
    return validate(table.assign(feedback=labels, response=labels))


def studies(model, replications: int, rng: np.random.Generator) -> Iterator[tuple[dict, pd.DataFrame, float]]:
    """True values drawn from the model's priors, the trials simulated from them, and their log-likelihood."""
    hierarchy, names = model.hierarchy, [variable.name for variable in model.free_RVs]
    prior = dict(zip(names, pm.draw(model.free_RVs, max(replications, 2), rng, mode=Mode("py", "None")), strict=True))
    for index in range(replications):
        truth = {name: values[index] for name, values in prior.items()}
        vectors, everything = hierarchy.vectors(truth), np.ones(len(hierarchy.trials), bool)
        p = hierarchy.likelihood.to_simulate(vectors[0], everything, rng)
        trials = draw_responses(hierarchy.trials, p, categories(hierarchy.trials), rng)
        if hierarchy.settings.family.depends_on_responses:
            p = build_hierarchy(trials, hierarchy.settings).likelihood.mean_probabilities(vectors)
        yield truth, trials, np.log(p[np.arange(len(p)), trials["response"].cat.codes]).sum()


def sample(trials: pd.DataFrame, settings, population, rng: np.random.Generator, draws: int | None) -> Run:
    """As `fit` does, with this many draws; or, for None, a short run of fixed length."""
    hierarchy = build_hierarchy(trials, settings)
    sampler = Sampler(hierarchy.likelihood, population, rng)
    with using_cores(1):
        if draws:
            return sample_until_converged(sampler, hierarchy, draws, Sampling.max_iterations)
        sampler.warm_up()
        kept = sampler.fill(sampler.room_for(DRAWS), max(THIN, int(sampler.measured / 2)))
    posterior = population_variables(hierarchy, kept.population)
    posterior = posterior.merge(participant_variables(hierarchy, posterior, kept.units, kept.people))
    return Run(posterior, None, kept.log_likelihood, DRAWS * THIN)


def converged(run: Run) -> bool:
    return summarise_convergence(run.diagnostics).shortfall <= 1


def calibrate(
    trials: pd.DataFrame, name: str, replications: int, seed: int = 1, stopping: bool = False, **options
) -> tuple[pd.DataFrame, np.ndarray]:
    """The truth of each replication and quantity, and its draws as (replications, quantities, draws)."""
    model, rng = catbayes.build_model(trials, name, **options), np.random.default_rng(seed)
    hierarchy, population, rows, n_converged = model.hierarchy, population_of(model), [], 0
    for truth, simulated, likelihood in studies(model, replications, rng):
        run = sample(simulated, hierarchy.settings, population, rng, DRAWS if stopping else None)
        drawn = {variable: values.values.reshape(4 * DRAWS, -1) for variable, values in run.posterior.items()}
        # Of a variable with several elements, the first.
        pairs = {variable: (truth[variable].flat[0], drawn[variable][:, 0]) for variable in hierarchy.priors}
        true, found = hierarchy.vectors(truth)[0, 0], hierarchy.vectors(drawn)[:, 0]
        for effect, own in hierarchy.coordinates.items():
            pairs[f"{effect} (one person)"] = true[own.start], found[:, own.start]
        # The likelihood catches a sampler that ignores the data, whose other ranks would be uniform.
        rows.append(pairs | {"log-likelihood": (likelihood, run.log_likelihood.ravel())})
        n_converged += stopping and converged(run)
    truths = pd.DataFrame([{key: true for key, (true, _) in row.items()} for row in rows])
    truths.attrs["converged"] = n_converged
    return truths, np.array([[x for _, x in row.values()] for row in rows])


def uniformity(truths: pd.DataFrame, draws: np.ndarray) -> pd.DataFrame:
    """Each quantity's p-values. Kolmogorov-Smirnov sees a shift best, and chi-squared a wrong width.

    The last row tests the widths of all quantities together, which takes far fewer replications.
    """
    below = (draws < truths.to_numpy()[..., None]).sum(axis=-1)
    ranks = (below + np.random.default_rng(0).random(below.shape)) / (draws.shape[-1] + 1)
    tallies = np.apply_along_axis(lambda own: np.histogram(own, BINS, (0, 1))[0], 0, ranks)
    found = {"ks": stats.kstest(ranks, "uniform").pvalue, "width": stats.chisquare(tallies).pvalue}
    table = pd.DataFrame(found, truths.columns)
    table.loc["all", "width"] = stats.ttest_1samp(np.abs(ranks - 0.5).mean(axis=1), 0.25).pvalue
    return table


def smallest_p(table: pd.DataFrame) -> float:
    """With Bonferroni's correction."""
    return min(table.min().min() * table.count().sum(), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="forgetting,mixture")
    for option, default in {
        "replications": 200,
        "seed": 1,
        "features": 2,
        "people": 4,
        "conditions": 1,
        "trials": 40,
    }.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    for option in ("free", "shared", "correlated"):
        parser.add_argument(f"--{option}", nargs="*", default=())
    parser.add_argument("--stopping", action="store_true")
    given = parser.parse_args()
    options = {option: getattr(given, option) for option in ("free", "shared", "correlated")}
    for name in given.models.split(","):
        trials = design(given.features, given.people, given.conditions, given.trials)
        truths, draws = calibrate(trials, name, given.replications, given.seed, given.stopping, **options)
        stopped = f", of which {truths.attrs['converged']} converged" * given.stopping
        print(f"{name}, {given.replications} replications{stopped}\n{uniformity(truths, draws).round(3)}")
        print(f"Smallest p, Bonferroni-corrected: {smallest_p(uniformity(truths, draws)):.3f}\n", flush=True)
