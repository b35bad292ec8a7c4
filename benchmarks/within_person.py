"""Do intervals cover in simulated within-person studies? Run: python benchmarks/within_person.py [--studies 100]

Sixteen people in two groups each do four conditions, and the truth is drawn from the priors. Each study is also
fitted with the conditions as an ordinary column in a within-person formula, to compare the contrast's width.
"""

import argparse

import numpy as np
import pandas as pd

import catbayes
from calibration import converged, design, sample, studies
from catbayes.inference.mcmc.target import population_of

OPTIONS = {"set": {"attention": [0.5, 0.5]}, "learning": False}


def as_column(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.rename(columns={"condition": "task"})


def main(n: int, seed: int) -> None:
    trials, rng = design(people=16, conditions=4, n_trials=30), np.random.default_rng(seed)
    trials["group"] = trials["participant"].astype(int) % 2
    default = catbayes.build_model(trials, "exemplar", formulas="sensitivity ~ condition + group", **OPTIONS)
    formulas = ["sensitivity ~ task + group", "lapse ~ task"]
    by_formula = catbayes.build_model(as_column(trials), "exemplar", formulas=formulas, **OPTIONS)
    populations, rows = [population_of(model) for model in (default, by_formula)], []
    for truth, simulated, _ in studies(default, n, rng):
        ours = sample(simulated, default.hierarchy.settings, populations[0], rng, 1000)
        theirs = sample(as_column(simulated), by_formula.hierarchy.settings, populations[1], rng, 1000)
        row = {"converged": converged(ours), "converged by formula": converged(theirs)}
        for label, name in [("between", "sensitivity_by_group"), ("within", "sensitivity_by_condition_c2")]:
            low, high = np.quantile(ours.posterior[name], [0.05, 0.95])
            row |= {f"{label}: covered": low <= truth[name] <= high, f"{label}: width": high - low}
        row["within: width by formula"] = np.ptp(
            np.quantile(theirs.posterior["sensitivity_task_c2_mean"], [0.05, 0.95])
        )
        rows.append(row)
    means = pd.DataFrame(rows).mean()
    print(f"Means over {n} simulated studies, for 90% intervals\n{means.round(3).to_string()}")
    print(f"Ratio of the contrast's widths: {means['within: width'] / means['within: width by formula']:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    main(given.studies, given.seed)
