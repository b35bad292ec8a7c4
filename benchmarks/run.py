"""Time catbayes beside plain PyMC, NumPy, SciPy and ArviZ. Run with nothing else on the machine:

    python benchmarks/run.py [PART ...] [--data FOLDER]

FOLDER holds the real data sets, each in a folder of its own (see data/README.md).
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import catbayes as cb
import plain
from catbayes import capacity
from catbayes.datasets import devraj2024, devraj_design
from catbayes.datasets.demo import demo_trials
from catbayes.families.similarity.family import MODELS
from measure import command, python, seconds, show

STUDIES = Path(__file__).parents[1] / "analyses" / "studies"
FIT = """import sys, catbayes as cb
fit = cb.fit(cb.read_trials(sys.argv[1]), "forgetting", learning=False)
sys.exit(0 if fit.attrs["converged"] else 3)"""


@cache
def experiment(number: int) -> pd.DataFrame:
    return devraj2024(number, arguments.data / "devraj2024")


def as_file(trials: pd.DataFrame, name: str) -> Path:
    cb.write_csv(trials, path := arguments.out / f"{name}.csv")
    return path


def gradient_seconds(model, repeats: int) -> float:
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = np.concatenate([np.ravel(value) for value in model.initial_point().values()])
    function(point)
    return seconds(lambda: function(point), repeats)


@cache
def plain_gradient() -> float:
    return gradient_seconds(plain.table_model(experiment(1)), 200)


def against_plain(cost) -> str:
    whole = plain_gradient() * plain.PLAIN_RUN_GRADIENTS
    return f"{cost}; 1/{whole / cost.cpu:.0f} of plain PyMC's {whole:,.0f} s"


def gradient() -> None:
    theirs, ours = (
        plain_gradient(),
        gradient_seconds(cb.build_model(experiment(1), "forgetting", learning=False), 1000),
    )
    show(
        "log density and gradient, Experiment 1",
        f"{ours * 1e3:.2f} ms; plain {theirs * 1e3:.1f} ms; {theirs / ours:.1f}x",
    )


def never_repeating() -> None:
    trials = cb.read_trials(STUDIES / "crossley_2cat.toml", folder=arguments.data / "crossley_2cat")
    trials = trials[trials["participant"].isin(trials["participant"].unique()[:6])]
    theirs = gradient_seconds(plain.pairwise_model(trials), 15)
    ours = gradient_seconds(cb.build_model(trials, "forgetting", learning=False), 15)
    show(
        "log density and gradient, six people of crossley_2cat",
        f"{ours * 1e3:.1f} ms; plain {theirs * 1e3:.0f} ms; {theirs / ours:.1f}x",
    )


def one_fit() -> None:
    cb.fit(demo_trials(2, 56), "forgetting", max_iterations=1)  # fills the cache of compiled code
    show(
        "forgetting without learning, Experiment 1",
        against_plain(python("-c", FIT, as_file(experiment(1), "experiment1"))),
    )


def analyse() -> None:
    run = ("analyse", as_file(experiment(1), "experiment1"), "--out", arguments.out / "experiment1")
    show("analyse, Experiment 1", against_plain(command(*run)))
    show("the same again", command(*run))
    show("report", command("report", run[-1]))


def control_sse() -> None:
    control = experiment(1).query("condition == 'control'")
    options = {"loss": "sse", "by": "segment", "memory": "all", "prototypes": "modal"}
    cb.point_fit(control[:616], "exemplar", **options)
    started = time.process_time()
    for model in ("prototype", "exemplar"):
        cb.point_fit(control, model, **options)
    ours, rng = time.process_time() - started, np.random.default_rng(1)
    items = control.groupby("stimulus")[control.attrs["features"]].first().sort_index(key=lambda s: s.astype(int))
    shares = control.eval("a = response == 'A'").pivot_table("a", ["participant", "segment"], "stimulus")[items.index]
    sample = shares.sample(30, random_state=1).to_numpy()
    each = (
        seconds(lambda: [plain.exemplar_sse_fit(items.to_numpy(), np.arange(14) < 7, own, rng) for own in sample]) / 30
    )
    show("1,320 control SSE fits", f"{ours:.1f} s CPU; plain SciPy {1320 * each:.0f} s, from 30 fits")


def scaling() -> None:
    small, large = (python("-c", FIT, as_file(demo_trials(n, 616), f"simulated{n}")) for n in (120, 1200))
    show("forgetting without learning, 120 simulated people", small)
    show(
        "and 1,200",
        f"{large}; {large.cpu / small.cpu:.1f}x the CPU, {large.megabytes / small.megabytes:.1f}x the memory",
    )


def cores() -> None:
    trials = experiment(1)
    cb.fit(trials[: 2 * 616], "delta", max_iterations=1)
    one, two = (seconds(partial(cb.fit, trials, "delta", cores=n, progress=False)) for n in (1, 2))
    show("delta, Experiment 1", f"{one:.1f} s on one core, {two:.1f} s on two; {one / two:.2f}x")


def conditions() -> None:
    trials = demo_trials(200, 112)
    person = trials["participant"].astype(int)
    one, many = (python("-c", FIT, as_file(trials.assign(condition=person % n), f"in{n}")) for n in (1, 50))
    show("forgetting without learning, 200 simulated people", one)
    show("in 50 conditions", f"{many}; {many.cpu / one.cpu:.1f}x the CPU")


def convergence() -> None:
    for number, seed in [(1, 1), (1, 2), (1, 3), (2, 1)]:
        prototypes = "modal" if number == 2 else None  # as in the recency study
        fits = cb.fit_all(
            experiment(number),
            arguments.out / f"experiment{number}_seed{seed}",
            [model.name for model in MODELS],
            seed=seed,
            prototypes=prototypes,
        )
        table = cb.convergence_table(fits).merge(cb.compare(fits)[["model", "elpd_loo"]])
        print(f"Experiment {number}, seed {seed}\n{table.round(3).to_string(index=False)}", flush=True)


def studies() -> None:
    for study in sorted(STUDIES.glob("*.toml")):
        show(
            f"analyse, {study.stem}",
            command("analyse", study, "--folder", arguments.data / study.stem, "--out", arguments.out / study.stem),
        )


def three_categories(people: int, blocks: int) -> pd.DataFrame:
    """A design that nothing was tuned on: 27 stimuli on three graded features."""
    rng, items = np.random.default_rng(people), np.array(list(itertools.product([0, 2.5, 5], repeat=3)))
    shown = np.concatenate([rng.permutation(27) for _ in range(people * blocks)])
    design = pd.DataFrame(items[shown], columns=["x1", "x2", "x3"])
    design["participant"] = np.repeat(np.arange(people), 27 * blocks)
    design["feedback"] = np.array(list("ABC"))[np.digitize(items @ [1, 0.8, 0.3], [3.9, 6.6])][shown]
    values = {
        "sensitivity": rng.lognormal(0.5, 0.3, people),
        "decay": rng.lognormal(-0.5, 0.3, people),
        "lapse": 0.05,
    }
    return cb.simulate(design, "forgetting", parameters=pd.DataFrame({"participant": range(people), **values}), seed=1)


def _features_on(size: str, trials: pd.DataFrame) -> None:
    import arviz as az

    path, out, values = as_file(trials, size), arguments.out / size, {"sensitivity": 2, "decay": 0.5}
    model, given = ("--model", "forgetting"), ("--set", "sensitivity=2", "--set", "decay=0.5")
    two = ["exemplar", "forgetting"]
    both = ("--models", ",".join(two))
    jobs = {
        "check": (lambda: cb.summarise(cb.read_trials(path)), ()),
        "predict": (lambda: cb.predict(trials, "forgetting", set=values), (*model, *given)),
        "simulate": (lambda: cb.simulate(trials, "forgetting", set=values), (*model, *given)),
        "point-fit": (lambda: cb.point_fit(trials, "forgetting"), model),
        "analyse": (lambda: cb.analyse(trials, out / "api", two), (*both, "--out", out / "analyse")),
        "cross-validate": (
            lambda: cb.cross_validate(trials, None, two, folds=2),
            (*both, "--folds", 2, "--out", out / "folds"),
        ),
        "recover": (
            lambda: cb.recover(trials, None, two[1:], datasets=2),
            ("--models", two[1], "--datasets", 2, "--out", out / "recover"),
        ),
    }
    cb.point_fit(trials[:27], "forgetting")
    print(f"{size}: {trials['participant'].nunique()} people, {len(trials):,} trials")
    for name, (function, options) in jobs.items():
        show(f"  {name}", f"API {seconds(function):.2f} s; command {command(name, path, *options)}")
    show("  plain NumPy predict", f"{seconds(lambda: plain.predict(trials, **values)):.2f} s")

    fit = cb.load(out / "api" / "forgetting.nc")
    from catbayes.inference.scoring import trial_scores
    from catbayes.saving.fit_file import hierarchy_of, posterior_vectors

    hierarchy = hierarchy_of(fit)
    ours = seconds(lambda: trial_scores(hierarchy, posterior_vectors(fit, hierarchy), 1.0))
    one = cb.log_likelihood(fit, "0")
    theirs = seconds(lambda: az.loo(one, reff=1.0)) * len(trials) / one["log_likelihood"].sizes["observation"]
    show("  LOO and WAIC", f"{ours:.2f} s; az.loo {theirs:.1f} s, from one person")


def features() -> None:
    show("--help", command("--help"))
    show("an input error", command("analyse", "absent.csv", "--out", arguments.out))
    _features_on("small", three_categories(6, 4))
    _features_on("large", three_categories(48, 16))


def networks() -> None:
    rng = np.random.default_rng(0)
    pairs = capacity.make_task(0.25, rng).episodes
    for width, epochs in [(10, 200_000), (100, 20_000), (1000, 1000)]:
        network = capacity.Network(15, width, 5, rng)
        batch = network.batch(*pairs)
        ours = seconds(partial(network.train, batch, 0.01, epochs), 5) / epochs
        script = Path(__file__).with_name("plain_torch.py")
        theirs = float(subprocess.check_output([arguments.torch, script, str(width)], stderr=subprocess.DEVNULL))
        show(
            f"an epoch at width {width:,}", f"{ours * 1e6:.2f} us; PyTorch {theirs * 1e6:.0f} us; {theirs / ours:.1f}x"
        )
    for people in (4, 400):
        design = devraj_design(people, seed=0)
        show(
            f"{people} networks of width 30 as participants",
            f"{seconds(partial(capacity.simulate_networks, design, 30, 0.01, 0.1), 3):.2f} s",
        )
    quick = ("--quick", "--out", arguments.out / "capacity", "--fits", arguments.out / "capacity_fits")
    show("analyses/capacity.py --quick", python(STUDIES.parent / "capacity.py", *quick))


PARTS = [gradient, never_repeating, one_fit, analyse, control_sse, features]
PARTS += [scaling, cores, conditions, convergence, studies, networks]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[part.__name__ for part in PARTS], help="default: all")
    parser.add_argument("--data", type=Path, default=Path("data/raw"))
    parser.add_argument("--out", type=Path, help="keep the results here, and resume the convergence part from them")
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch, for the networks part")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="arviz")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.out = arguments.out or Path(scratch)
        arguments.out.mkdir(parents=True, exist_ok=True)
        for part in PARTS:
            if part.__name__ in (arguments.parts or [part.__name__]):
                part()
