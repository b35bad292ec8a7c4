"""A user's ALCOVE on Devraj et al.'s Experiment 1, beside JAX and hand-written numba. Run it on an idle machine:

    python benchmarks/own_models.py --source FOLDER [--jax PYTHON] [--fit MODEL]

Times are the least CPU time of several passes. PYTHON is an interpreter that has JAX.
"""

import argparse
import math
import subprocess
import tempfile
import time
from pathlib import Path

import numba
import numpy as np

import catbayes as cb
from catbayes.specification.building import build_hierarchy
from measure import show

SOURCE = (Path(__file__).parents[1] / "examples" / "plain_alcove.py").read_text()
BRANCH = "state.attention[m] = state.attention[m] - change if state.attention[m] > change else 0.0"
NUTS_GRADIENTS = 358_000  # 4 chains of 1,400 iterations, at 64 each


@numba.njit(fastmath={"contract"}, error_model="numpy")
def by_hand(vector, items, x, taught, response):
    """One person, without any guard."""
    c, phi = math.exp(vector[0]), math.exp(vector[1])
    rate, attention_rate, lapse = 1 / (1 + np.exp(-vector[2:]))
    (n_items, n_features), total = items.shape, 0.0
    attention, weight = np.full(n_features, 1 / n_features), np.zeros((2, n_items))
    node, output = np.empty(n_items), np.empty(2)
    for t in range(len(x)):
        for j in range(n_items):
            distance = 0.0
            for m in range(n_features):
                distance += attention[m] * abs(items[j, m] - x[t, m])
            node[j] = math.exp(-c * distance)
        for k in range(2):
            own = 0.0
            for j in range(n_items):
                own += weight[k, j] * node[j]
            output[k] = own
        total += math.log(
            lapse / 2 + (1 - lapse) / (1 + math.exp(phi * (output[1 - response[t]] - output[response[t]])))
        )
        for k in range(2):
            output[k] = max(0, 1 - output[k]) if k == taught[t] else min(0, -1 - output[k])
        for j in range(n_items):
            back = 0.0
            for k in range(2):
                back += output[k] * weight[k, j]
                weight[k, j] += rate * node[j] * output[k]
            node[j] *= back * attention_rate * c
        for m in range(n_features):
            change = 0.0
            for j in range(n_items):
                change += node[j] * abs(items[j, m] - x[t, m])
            attention[m] = attention[m] - change if attention[m] > change else 0.0
    return total


def least_cpu(function, repeats=6):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = function()
        times.append(time.process_time() - started)
    return min(times), result


def defined(source, trials):
    """Under a new name, so that nothing is cached. Gives its hierarchy, and the CPU time until it could be sampled."""
    exec(source.replace("plain_alcove", f"alcove_{time.time_ns()}"), space := {"__name__": "benchmark"})
    started, hierarchy = time.process_time(), build_hierarchy(trials, cb.model_settings(space["alcove"]))
    hierarchy.check()
    return hierarchy, time.process_time() - started


def main(given):
    trials = cb.datasets.devraj2024(1, given.source)
    n, rng = trials["participant"].nunique(), np.random.default_rng(0)
    x = trials[trials.attrs["features"]].to_numpy(float).reshape(n, len(trials) // n, -1)
    taught, response = (trials[name].cat.codes.to_numpy(int).reshape(n, -1) for name in ("feedback", "response"))
    # JAX needs equal sizes, so anybody who met fewer items gets nodes that are too far away to matter.
    own_items = [np.unique(own, axis=0) for own in x]
    items = np.array(
        [np.vstack([own, np.full((max(map(len, own_items)) - len(own), x.shape[2]), 1e9)]) for own in own_items]
    )
    vectors = rng.normal([2, 0.5, -3, -7, -3], 0.3, (8, n, 5))

    def one_pass(likelihood):
        return least_cpu(lambda: sum(likelihood.losses(unit, 0, vectors[:, unit]).sum() for unit in range(n)))

    cb.predict(trials.head(9), "guessing")  # so that numba's own start is not counted as compiling
    hierarchy, ready = defined(SOURCE, trials)
    ours, total = one_pass(hierarchy.likelihood)
    show("From a new definition to ready to sample", f"{ready:.1f} s")
    show("Eight vectors, on the lanes", f"{1e3 * ours:.1f} ms")

    hierarchy, ready = defined(
        SOURCE.replace("state.attention[m] = max(0, state.attention[m] - change)", BRANCH), trials
    )
    branching, again = one_pass(hierarchy.likelihood)
    people = list(zip(own_items, x, taught, response, strict=True))
    plain, expected = least_cpu(
        lambda: sum(by_hand(v, *own) for draw in vectors for v, own in zip(draw, people, strict=True))
    )
    assert hierarchy.likelihood.one_lane and np.allclose([total, again], expected, rtol=1e-9)
    show("The same with a branch: ready to sample", f"{ready:.1f} s")
    show(
        "Eight vectors, on floats",
        f"{1e3 * branching:.0f} ms, {branching / plain:.2f} of numba's {1e3 * plain:.0f} ms by hand",
    )

    if given.jax:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                file := Path(folder) / "study.npz", items=items, x=x, taught=taught, response=response, vectors=vectors
            )
            output = subprocess.check_output([given.jax, Path(__file__).with_name("plain_jax.py"), file])
        eight, gradient, theirs = map(float, output.split())
        assert math.isclose(theirs, total, rel_tol=1e-9)
        show("Eight vectors, in JAX", f"{1e3 * eight:.0f} ms, {eight / ours:.1f} times ours")
        show(
            "One JAX gradient, and NUTS by extrapolation",
            f"{1e3 * gradient:.0f} ms, {gradient * NUTS_GRADIENTS:,.0f} s",
        )
    if given.fit:
        fit = cb.fit(trials, given.fit)
        show(f"A fit of {given.fit}", f"{fit.attrs['cpu_seconds']:.0f} s, converged: {bool(fit.attrs['converged'])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", help="A copy of Devraj et al.'s repository. Default: download it.")
    parser.add_argument("--jax")
    parser.add_argument("--fit")
    main(parser.parse_args())
