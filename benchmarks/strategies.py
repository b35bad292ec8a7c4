"""Checks of the latent mixture and of correlations. Run: python benchmarks/strategies.py PART

calibration   mixed populations drawn from the priors: are probabilities and intervals right?
groups        two attention groups and some guessers: who is placed rightly?
correlation   is a correlation of 0.6 recovered from 120 people?
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import catbayes as cb
from catbayes.inference.class_fitting import fit_classes
from catbayes.inference.convergence import summarise_convergence
from catbayes.inference.prediction import draw_responses
from catbayes.running.options import Sampling
from catbayes.specification.latent_classes import LatentClasses
from catbayes.trials import validate

ATTENTION_GROUPS = [
    "guessing",
    *(
        {"name": name, "model": "exemplar", "priors": {"attention_mean": f"ZeroSumNormal(0.5, centre={centre})"}}
        for name, centre in [("first", [0.85, 0.15]), ("second", [0.15, 0.85])]
    ),
]


def design(people: int, blocks: int) -> pd.DataFrame:
    """Eight stimuli, for which either feature alone is right three times in four."""
    items = np.array([[0, 1], [1, 0], [0, 2], [2, 0], [3, 2], [2, 3], [3, 1], [1, 3]]) / 3
    shown = np.random.default_rng(0).permuted(np.tile(np.arange(8), (people * blocks, 1)), axis=1).ravel()
    table = pd.DataFrame(items[shown], columns=["x1", "x2"])
    table = table.assign(participant=table.index // (8 * blocks), feedback=np.where(shown < 4, "A", "B"))
    return validate(table, need_responses=False)


def simulated(people: int, blocks: int, seed: int, **values: np.ndarray) -> pd.DataFrame:
    first = values.pop("attention")
    table = pd.DataFrame({"participant": range(people), "attention_x1": first, "attention_x2": 1 - first, **values})
    return cb.simulate(design(people, blocks), "exemplar", parameters=table, seed=seed)


def attention_groups(
    seed: int, sizes: tuple[int, int, int] = (6, 17, 17), blocks: int = 16
) -> tuple[pd.DataFrame, np.ndarray]:
    """The study, and each person's true strategy."""
    rng, kind = np.random.default_rng(seed), np.repeat(np.arange(3), sizes)
    attention = expit(np.array([0, 2, -2])[kind] + 0.3 * rng.standard_normal(len(kind)))
    values = {"sensitivity": np.exp(rng.normal(1.9, 0.2, len(kind))), "lapse": np.where(kind == 0, 1, 0.04)}
    return simulated(len(kind), blocks, seed, attention=attention, **values), np.array(["guessing", "first", "second"])[
        kind
    ]


def groups(given):
    for seed in range(1, given.replications + 1):
        trials, truth = attention_groups(seed)
        found = cb.strategies(trials, models=ATTENTION_GROUPS, learning=False, seed=seed, cores=1)
        right = (found.people["strategy"] == truth).mean()
        print(f"Seed {seed}: {right:.0%} right, converged {found.converged}, {found.convergence.cpu_seconds:.0f} s")


def calibration(given):
    rng, models = (
        np.random.default_rng(given.seed),
        [cb.model_settings(own, learning=False) for own in ("guessing", "prototype", "exemplar")],
    )
    trials = draw_responses(empty := design(12, 6), np.full((len(empty), 2), 0.5), ["A", "B"], rng)
    source, covered, converged, rows = LatentClasses.of(trials, models), [], 0, []
    for seed in range(given.replications):
        frequency = rng.dirichlet(np.ones(len(models)))
        follows, p = rng.choice(len(models), 12, p=frequency), np.empty((len(trials), 2))
        for index, own in enumerate(source.hierarchies.values()):
            population = {
                name: own.priors[name].draws((1, 1, len(effect.basis)) if name.endswith("_mean") else (1,), rng, name)
                for effect in own.effects
                for name in (effect.means[0].name, *effect.sds)
            }
            mine = follows[source.person_of_trial] == index
            p[mine] = own.likelihood.mean_probabilities(own.vectors(population | own.new_people(1, rng)))[mine]
        classes = LatentClasses.of(draw_responses(trials, p, ["A", "B"], rng), models)
        found = fit_classes(classes, Sampling(seed, 1000), progress=False)
        low, high = found.posterior["frequency"].quantile([0.05, 0.95], ["chain", "draw"]).values[:, 0]
        covered.append((low < frequency) & (frequency < high))
        converged += summarise_convergence(found.diagnostics).shortfall <= 1
        probability = found.posterior["follows"].mean(["chain", "draw"]).values
        rows.append(pd.DataFrame({"p": probability.ravel(), "true": np.eye(len(models))[follows].ravel()}))
    print(f"{converged} of {given.replications} converged. Each frequency was covered in {np.sum(covered, axis=0)}.")
    table = pd.concat(rows)
    print(table.groupby(pd.cut(table["p"], [-1, 0.05, 0.25, 0.5, 0.75, 0.95, 1])).agg(["mean", "size"]).round(3))


def correlation(given):
    for seed in range(1, given.replications + 1):
        z = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 120)
        trials = simulated(120, 30, seed, attention=expit(z[:, 0]), sensitivity=np.exp(1.7 + 0.4 * z[:, 1]), lapse=0.03)
        fit = cb.fit(trials, "exemplar", correlated="sensitivity,attention", shared="lapse", learning=False, seed=seed)
        row = cb.population_estimates(fit).query("quantity == 'correlation'").iloc[0]
        print(
            f"Seed {seed}: {row['mean']:.2f} (SD {row.sd:.2f}, {row.low:.2f} to {row.high:.2f}), in a sample with "
            f"{np.corrcoef(z.T)[0, 1]:.2f}; converged {fit.attrs['converged']}, {fit.attrs['cpu_seconds']:.0f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["calibration", "groups", "correlation"])
    parser.add_argument("--replications", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1, help="of the calibration's populations")
    arguments = parser.parse_args()
    {"calibration": calibration, "groups": groups, "correlation": correlation}[arguments.part](arguments)
