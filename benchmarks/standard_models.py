"""The standard models' checks that are too slow for the tests. Run: python benchmarks/standard_models.py PART

fits        converge with defaults on real studies, in two seeds, with CPU time and memory
confusion   which model scores best on small studies simulated from each
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import catbayes as cb
from catbayes.trials import validate
from measure import python, show

STUDIES = Path(__file__).parents[1] / "analyses" / "studies"
LEARNERS = ["alcove", "delta", "sustain", "rational", "rules"]
FITS = {
    "devraj2024": ["alcove", "delta"],
    "shj_nosofsky1994": LEARNERS,
    "crossley_2cat": ["one_dimensional", "conjunctive", "linear_bound"],
}
_FIT = """import sys, catbayes as cb
trials, model, seed, out = sys.argv[1:]
cb.save(cb.fit(cb.read_trials(trials), model, seed=int(seed)), out)"""


def fits(given):
    for study, models in FITS.items():
        source = given.data / study
        trials = (
            cb.datasets.devraj2024(1, source)
            if "devraj" in study
            else cb.read_trials(STUDIES / f"{study}.toml", folder=source)
        )
        with tempfile.TemporaryDirectory() as folder:
            table, saved = Path(folder) / "trials.parquet", Path(folder) / "fit.nc"
            trials.to_parquet(table)
            for model, seed in ((own, seed) for own in models if own in (given.models or models) for seed in (1, 2)):
                cost = python("-c", _FIT, table, model, seed, saved)
                row = cb.compare(cb.load(saved)).iloc[0]
                show(f"{study}, {model}, seed {seed}", f"{cost}, converged {row.converged}, elpd {row.elpd_loo:,.1f}")


def five_four(people: int, blocks: int) -> pd.DataFrame:
    """Medin and Schaffer's (1978) structure, in shuffled blocks."""
    items = np.array(
        [list(own) for own in ["1110", "1010", "1011", "1101", "0111", "1100", "0110", "0001", "0000"]], int
    )
    shown = np.random.default_rng(0).permuted(np.tile(np.arange(9), (people * blocks, 1)), axis=1).ravel()
    table = pd.DataFrame(items[shown], columns=["x1", "x2", "x3", "x4"])
    table = table.assign(participant=table.index // (9 * blocks), feedback=np.where(shown < 5, "A", "B"))
    return validate(table, need_responses=False)


def confusion(given):
    models = [*LEARNERS, "exemplar", "forgetting"]
    study = cb.recover(five_four(8, 10), given.out, models, datasets=3, draws=250, cores=given.cores)
    print(study.confusion, study.winners, sep="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["fits", "confusion"])
    parser.add_argument("--data", type=Path, default=Path("data/raw"))
    parser.add_argument("--models", nargs="*")
    parser.add_argument("--out", help="A folder in which finished fits of simulated studies are kept.")
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    {"fits": fits, "confusion": confusion}[arguments.part](arguments)
