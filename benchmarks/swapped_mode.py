"""Does every seed find the mode where a mixture's halves swap roles, and give it the right weight?

Run: python benchmarks/swapped_mode.py TRIALS [--seeds 20]. The study must have one condition.
The reference uses no Markov chain: populations are weighed by importance sampling, and each person is integrated
out by plain draws from the population. The chains' draws only say where to put the populations.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats
from scipy.cluster.vq import kmeans2
from scipy.special import logsumexp, softmax

import catbayes
from calibration import converged, sample
from catbayes.inference.mcmc.target import from_roots, indices, population_of, to_roots
from catbayes.inference.mcmc.variables import population_variables, population_vectors

CLUSTERS, PEOPLE_DRAWS = 4, 96


def swapped(population) -> np.ndarray:
    return np.ravel(population["sensitivity_mean"] < population["prototype_sensitivity_mean"])


def log_posterior(hierarchy, population, vector: np.ndarray, rng: np.random.Generator) -> float:
    """The log of an unbiased estimate, for the default priors."""
    if (vector[len(population.axes) :] <= 0).any():
        return -np.inf
    total = 0.0
    for name, index in indices(hierarchy).items():
        prior = hierarchy.priors[name]
        total += stats.norm.logpdf(vector[index], prior.args[0] * (prior.family == "Normal"), prior.args[-1]).sum()
    named = {name: x.values for name, x in population_variables(hierarchy, vector[None, None]).items()}
    people = hierarchy.vectors(named | hierarchy.new_people(PEOPLE_DRAWS, rng))
    responses = np.split(hierarchy.likelihood.row_responses, hierarchy.likelihood.unit_rows[1:-1])
    for chosen, p in zip(responses, hierarchy.likelihood.unit_probabilities(people), strict=True):
        total += np.logaddexp.reduce(chosen[chosen > 0] @ np.log(p[chosen > 0]))
    return total


def reference(hierarchy, population, vectors: np.ndarray, n: int, rng: np.random.Generator) -> tuple[float, float]:
    """The swapped mode's weight and its standard error."""
    roots, components = to_roots(population, vectors), []
    side = swapped(population_variables(hierarchy, vectors[None]))
    for own in (roots[side], roots[~side]):
        cluster = kmeans2(own - own.mean(axis=0), CLUSTERS, minit="++", rng=rng)[1]
        components += [
            stats.multivariate_t(x.mean(axis=0), np.cov(x.T), 8) for _, x in pd.DataFrame(own).groupby(cluster)
        ]
    points = np.concatenate([own.rvs(n // len(components), rng) for own in components])
    vectors = from_roots(population, points)
    log_weights = np.array([log_posterior(hierarchy, population, vector, rng) for vector in vectors])
    log_weights += np.log(np.abs(points[:, len(population.axes) :])).sum(axis=1)
    weights = softmax(log_weights - logsumexp([own.logpdf(points) for own in components], axis=0))
    side = swapped(population_variables(hierarchy, vectors[None]))
    return (share := weights @ side), np.linalg.norm(weights * (side - share))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--points", type=int, default=12_000)
    given = parser.parse_args()
    model = catbayes.build_model(catbayes.read_trials(given.trials), "mixture")
    hierarchy, population, shares, vectors = model.hierarchy, population_of(model), [], []
    for seed in range(1, given.seeds + 1):
        run = sample(hierarchy.trials, hierarchy.settings, population, np.random.default_rng(seed), 1000)
        shares.append(swapped(run.posterior).mean())
        vectors.append(population_vectors(hierarchy, {name: run.posterior[name].values for name in hierarchy.priors}))
        print(
            f"Seed {seed}: converged {converged(run)}, {run.iterations} iterations, weight {shares[-1]:.4f}", flush=True
        )
    print(f"Chains: {np.mean(shares):.4f} (SE {stats.sem(shares):.4f})", flush=True)
    share, error = reference(hierarchy, population, np.concatenate(vectors), given.points, np.random.default_rng(0))
    print(f"Importance sampling: {share:.4f} (SE {error:.4f})")
