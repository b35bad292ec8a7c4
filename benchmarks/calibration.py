"""Simulation-based calibration of the sampler (Talts et al., 2018).

Parameters drawn from the prior rank uniformly among the posterior draws of data simulated from them, if the
sampler is exact. Run: python benchmarks/calibration.py [--replications 200] [--models forgetting,mixture]
With --features 9 or more, it tests the walks and glides.
"""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile.mode import Mode
from scipy import stats

import catbayes
from catbayes.hierarchy import build_hierarchy
from catbayes.prediction import draw_responses, mean_probabilities
from catbayes.sampling.sampler import Sampler
from catbayes.sampling.target import population_of
from catbayes.sampling.variables import population_variables
from catbayes.trials import categories, validate

DRAWS, THIN = 25, 8  # per chain; thinned so that the draws are close to independent
BINS = 10


def design(n_features: int, people: int = 4, n_trials: int = 40) -> pd.DataFrame:
    """Two features predict the category of most stimuli, so attention has competing explanations. Others are random."""
    rng = np.random.default_rng(0)
    shown = rng.choice(6, people * n_trials)
    stimuli = np.hstack([[[0, 0], [0, 1], [1, 0], [1, 2], [2, 1], [2, 2]], rng.integers(3, size=(6, n_features - 2))])
    table = pd.DataFrame(stimuli[shown], columns=[f"x{m + 1}" for m in range(n_features)])
    labels = np.array(list("AAABBB"))[shown]
    return validate(table.assign(participant=np.repeat(np.arange(people), n_trials), feedback=labels, response=labels))


def ranks(name: str, replications: int, seed: int = 1, n_features: int = 2, free: Sequence[str] = ()) -> pd.DataFrame:
    """For each replication and quantity, the truth's place among the posterior draws, from 0 to 1."""
    trials, rng = design(n_features), np.random.default_rng(seed)
    model = catbayes.build_model(trials, name, free=free)
    template, population = model.hierarchy, population_of(model)
    names = [variable.name for variable in model.free_RVs]
    prior = dict(zip(names, pm.draw(model.free_RVs, replications, rng, mode=Mode("py", "None")), strict=True))
    rows = []
    for index, truth in enumerate(template.vectors(prior)):
        p = mean_probabilities(template.arranged, template.layout, truth[None])
        hierarchy = build_hierarchy(draw_responses(trials, p, categories(trials), rng), template.settings)
        sampler = Sampler(hierarchy.arranged.design, hierarchy.layout, population, rng)
        sampler.warm_up()
        draws = sampler.fill(sampler.room_for(DRAWS), THIN)
        # Each pair is the truth and the draws; of a variable with several elements, the first.
        pairs = {
            variable: (prior[variable][index].flat[0], values.values.reshape(*values.shape[:2], -1)[..., 0])
            for variable, values in population_variables(hierarchy, draws.population).items()
        }
        for effect, own in hierarchy.coordinates.items():
            pairs[f"{effect} (one person)"] = truth[0, own.start], draws.units[:, :, 0, own.start]
        # The likelihood catches a sampler that ignores the data, whose other ranks would be uniform.
        chosen = p[np.arange(len(p)), hierarchy.trials["response"].cat.codes]
        pairs["log-likelihood"] = np.log(chosen).sum(), draws.log_likelihood
        rows.append({key: ((x < true).sum() + rng.random()) / (x.size + 1) for key, (true, x) in pairs.items()})
    return pd.DataFrame(rows)


def uniformity(table: pd.DataFrame) -> pd.DataFrame:
    """Each quantity's p-values. Kolmogorov-Smirnov sees a shift best, and chi-squared a wrong width."""
    tallies = table.apply(lambda own: np.histogram(own, BINS, (0, 1))[0])
    found = {"ks": stats.kstest(table, "uniform").pvalue, "chi_squared": stats.chisquare(tallies).pvalue}
    return pd.DataFrame(found, table.columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--models", default="forgetting,mixture")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--features", type=int, default=2)
    parser.add_argument("--free", nargs="*", default=())
    arguments = parser.parse_args()
    for name in arguments.models.split(","):
        result = uniformity(ranks(name, arguments.replications, arguments.seed, arguments.features, arguments.free))
        print(f"{name}, {arguments.replications} replications\n{result.round(3)}")
        print(f"Smallest p, Bonferroni-corrected: {min(result.min(axis=None) * result.size, 1):.3f}\n")
