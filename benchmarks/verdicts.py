"""How often `analyse` names the right account, a wrong one or none, in simulated studies with a known truth.

Run: python benchmarks/verdicts.py FOLDER [--cores 2] [--repeats 4] [--first-seed 1] [--only forgetting_lapse]
Each study's fits and outcome are kept in FOLDER, so the same command resumes an interrupted run.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import catbayes
from catbayes.parallel import run_resumably
from catbayes.running.options import Running
from catbayes.saving.folder import Results
from catbayes.specification.variants import resolve_models
from catbayes.trials import validate
from catbayes.workflows.analysis import fit_fairly
from catbayes.workflows.runs import Run

PEOPLE, TRIALS, SEGMENTS = 16, 200, 10
# Medin and Schaffer's 5-4 structure.
_CODES = ["1110", "1010", "1011", "1101", "0111", "1100", "0110", "0001", "0000"]
ITEMS = np.array([list(map(int, code)) for code in _CODES])
LABELS = np.array(list("AAAAABBBB"))
UNEQUAL = [4, 1, 1, 1, 4, 4, 1, 1, 1]  # each item's frequency, where people keep every trace

# The typical person. A decay of 0 or a share of 0 or 1 would make one account another.
TYPICAL = {
    "prototype": {"sensitivity": 8},
    "exemplar": {"sensitivity": 8},
    "forgetting": {"sensitivity": 8, "decay": 1.2},
    "mixture": {"sensitivity": 12, "prototype_sensitivity": 12, "prototype_share": 0.5},
}
SCALED = {"sensitivity": 5, "response_scaling": 2.5}
SPREAD, LAPSE, FALLING_LAPSE = 0.3, -3, (2.5, -3.5)  # on link scales; the last is from the first segment to the last
KINDS = [
    *((model, "plain") for model in TYPICAL),
    *((model, "lapse") for model in TYPICAL),
    ("exemplar", "scaling"),
    ("mixture", "scaling"),
    ("exemplar", "every"),
    ("forgetting", "every"),
]


def simulate(model: str, option: str, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, KINDS.index((model, option))])
    block = np.repeat(np.arange(len(ITEMS)), UNEQUAL if option == "every" else 1)
    blocks = np.tile(block, (PEOPLE, TRIALS // len(block) + 1, 1))
    shown = rng.permuted(blocks, axis=2).reshape(PEOPLE, -1)[:, :TRIALS].ravel()
    names = [f"x{m + 1}" for m in range(ITEMS.shape[1])]
    design = pd.DataFrame(ITEMS[shown], columns=names).assign(
        participant=np.repeat(np.arange(PEOPLE), TRIALS).astype(str),
        segment=np.tile(np.arange(TRIALS) * SEGMENTS // TRIALS + 1, PEOPLE),
        feedback=LABELS[shown],
    )
    people = pd.DataFrame(rng.dirichlet(np.full(len(names), 6), PEOPLE), columns=names).add_prefix("attention_")
    for name, value in (TYPICAL[model] | (SCALED if option == "scaling" else {})).items():
        odds = name == "prototype_share"
        own = (value / (1 - value) if odds else value) * rng.lognormal(0, SPREAD, PEOPLE)
        people[name] = own / (1 + own) if odds else own
    people = people.assign(participant=design["participant"].unique(), lapse=rng.normal(0, SPREAD, PEOPLE))
    values = people.merge(pd.DataFrame({"segment": np.arange(SEGMENTS) + 1}), how="cross")
    course = np.linspace(*FALLING_LAPSE, SEGMENTS)[values["segment"] - 1] if option == "lapse" else LAPSE
    values["lapse"] = expit(values["lapse"] + course)
    traces = "every" if option == "every" else None
    design = validate(design, need_responses=False)
    return catbayes.simulate(design, model, parameters=values, traces=traces, seed=int(rng.integers(2**31)))


def study(model: str, option: str, seed: int, folder: Path) -> pd.DataFrame:
    """The verdict of `analyse` with its defaults, without the report."""
    trials, started = validate(simulate(model, option, seed)), time.process_time()
    chosen, run = resolve_models(None, {}, trials), Run(Results(folder), trials, Running(seed, cores=1))
    with run.analysing(chosen, None) as fits:
        found = fit_fairly(run, fits)
    outcome = "no winner" if found.winner is None else "right" if found.winner == model else "wrong"
    row = {
        "truth": model,
        "with": option,
        "seed": seed,
        "outcome": outcome if found.comparison["converged"].all() else "not converged",
        "truth ruled out": model not in found.overall.standing,
        "variants sampled": len(found.fits) - len(chosen),
        "CPU seconds": time.process_time() - started,
        "answer": found.answer,
    }
    return pd.DataFrame([row])


def tally(studies: pd.DataFrame) -> pd.DataFrame:
    outcomes = {name: studies["outcome"] == name for name in ("right", "no winner", "wrong", "not converged")}
    columns = ["truth", "with", *outcomes, "truth ruled out", "variants sampled", "CPU seconds"]
    table = studies.assign(**outcomes)[columns].groupby(["truth", "with"]).sum()
    table.loc[("all", ""), :] = table.sum()
    return table.round().astype(int)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cores", type=int, default=1, help="Studies to run at once, each on one core.")
    parser.add_argument("--repeats", type=int, default=4, help=f"Studies of each of the {len(KINDS)} kinds.")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=["_".join(kind) for kind in KINDS], metavar="KIND")
    given = parser.parse_args()
    jobs = {
        name: partial(study, model, option, seed, given.folder / name)
        for seed in range(given.first_seed, given.first_seed + given.repeats)
        for model, option in KINDS
        for name in [f"{model}_{option}_{seed}"]
        if not given.only or f"{model}_{option}" in given.only
    }
    studies = pd.concat(run_resumably(jobs, given.folder, cores=given.cores, label="studies").values())
    studies.to_csv(given.folder / "studies.csv", index=False)
    print(f"Simulated studies of {PEOPLE} people and {TRIALS} trials; studies.csv has each one's answer.")
    print(tally(studies).to_string())


if __name__ == "__main__":
    main()
