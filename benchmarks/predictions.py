"""Time the mixture of strategies, the predictions and the options that go with them, through the API and the command
line, on a small and a large simulated study. Run: python benchmarks/predictions.py [small] [large]
"""

import sys
import tempfile
from pathlib import Path

import catbayes as cb
from measure import command, seconds, show
from strategies import attention_groups

SIZES = {"small": ((2, 5, 5), 10), "large": ((10, 45, 45), 30)}


def time_all(size: str, folder: Path) -> None:
    trials = attention_groups(1, *SIZES[size])[0]
    cb.write_csv(trials, path := folder / "trials.csv")
    cb.save(fit := cb.fit(trials, "exemplar", learning=False, progress=False), saved := folder / "fit.nc")
    cb.write_csv(estimates := cb.participant_estimates(fit), table := folder / "estimates.csv")
    new, both = trials.assign(participant="new " + trials["participant"]), ["guessing", "exemplar"]
    options = {"shared": "lapse", "correlated": "sensitivity,attention", "hold_out": "trial > 64"}
    typed = [part for name, value in options.items() for part in ("--" + name.replace("_", "-"), value)]
    jobs = {
        "strategies": (
            lambda: cb.strategies(trials, None, both, learning=False),
            ("strategies", path, "--models", ",".join(both), "--no-learning", "--out", folder / "mixture"),
        ),
        "analyse, with shared, correlated and hold_out": (
            lambda: cb.analyse(trials, folder / "api", "exemplar", learning=False, **options),
            ("analyse", path, "--models", "exemplar", "--no-learning", *typed, "--out", folder / "command"),
        ),
        "posterior_predictive": (lambda: cb.posterior_predictive(fit), ("posterior-predictive", saved)),
        "predict, from a table of estimates": (
            lambda: cb.predict(trials, "exemplar", parameters=estimates),
            ("predict", path, "--model", "exemplar", "--parameters", table),
        ),
        "predict, for new people": (lambda: cb.predict(new, fit), ()),
        "simulate, for new people": (lambda: cb.simulate(new, fit, seed=1), ()),
        "plot_posterior_predictive": (lambda: cb.plot_posterior_predictive(fit), ()),
        "plot_generalisation": (lambda: cb.plot_generalisation(fit), ()),
    }
    print(f"{size}: {trials['participant'].nunique()} people, {len(trials):,} trials")
    for name, (function, arguments) in jobs.items():
        show(f"  {name}", f"API {seconds(function):.2f} s" + (f"; command {command(*arguments)}" if arguments else ""))


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            time_all(size, Path(scratch))
