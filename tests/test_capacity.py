"""The networks of "One system for learning and remembering episodes and rules", and the study that uses them."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import expit

from catbayes import InputError, capacity, read_trials, write_csv
from catbayes.capacity import Network, Settings, make_task, run_experiment
from catbayes.capacity.task import accuracy
from catbayes.capacity.training import train
from catbayes.datasets import devraj2024, devraj_design

ANALYSES = Path(__file__).parents[1] / "analyses"
sys.path.insert(0, str(ANALYSES))

from capacity_study import link, paper_claims  # noqa: E402

SHORT = {"window": 200, "max_epochs": 3000, "tolerance": 1e-3}


@pytest.fixture(scope="module")
def autodiff():
    """One step of gradient descent, by PyTensor's automatic differentiation. Gives the outputs and new layers."""
    x, target, rate, layers = pt.dmatrix(), pt.dmatrix(), pt.dscalar(), [pt.dmatrix() for _ in range(3)]
    h = x
    for layer in layers:
        output = h @ layer[:-1] + layer[-1]
        h = pt.switch(output > 0, output, 0)
    gradients = pytensor.grad(((output - target) ** 2).mean(), layers)
    stepped = [layer - rate * gradient for layer, gradient in zip(layers, gradients, strict=True)]
    return pytensor.function([x, target, rate, *layers], [output, *stepped], mode="FAST_COMPILE")


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-13), ("float32", 5e-6)])
@settings(max_examples=12)
@given(
    items=st.sampled_from([1, 10, 14, 23]),
    sizes=st.tuples(st.sampled_from([5, 15, 33]), st.sampled_from([1, 5, 16, 17, 70]), st.sampled_from([2, 5, 18])),
    seed=st.integers(0, 2**32),
)
def test_training_matches_automatic_differentiation(autodiff, precision, tolerance, items, sizes, seed):
    rng = np.random.default_rng(seed)
    network = Network(*sizes, rng, precision=precision)
    x, target = rng.normal(size=(items, sizes[0])), rng.normal(size=(items, sizes[2]))
    layers = [layer.astype(float) for layer in network.layers]
    for _ in range(100):
        _, *layers = autodiff(x, target, 0.01, *layers)
    outputs = network.train(network.batch(x, target), 0.01, 100)
    for ours, theirs in zip([outputs, *network.layers], [autodiff(x, target, 0, *layers)[0], *layers], strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def test_a_network_responds_before_it_learns(autodiff):
    rng = np.random.default_rng(1)
    network, x, target = Network(6, 20, 2, rng, precision="float64"), rng.normal(size=(100, 6)), rng.random((100, 2))
    target[::7] = np.nan
    layers, expected = [layer.copy() for layer in network.layers], []
    for trial in range(100):
        output, *stepped = autodiff(x[[trial]], target[[trial]], 0.05, *layers)
        layers = stepped if trial % 7 else layers
        expected.append(output[0])
    assert_allclose(network.follow(x, target, 0.05), expected, rtol=0, atol=1e-13)


def test_weights_and_biases_start_uniform_within_the_fan_in():
    for layer in Network(15, 400, 5, np.random.default_rng(0)).layers:
        for part in (layer[:-1], layer[-1]):
            assert stats.kstest(part.ravel() * np.sqrt(len(layer) - 1), stats.uniform(-1, 2).cdf).pvalue > 0.001


def test_the_task_follows_the_papers_equations():
    pure, task, arbitrary = (make_task(noise, np.random.default_rng(3)) for noise in (0, 0.25, 1))
    swapped = [1, 0, 2, 3, 4]
    assert_allclose(pure.episodes.targets, pure.episodes.inputs[:, swapped])
    assert_allclose(task.rule.targets, 0.75 * task.rule.inputs[:, swapped])
    assert_allclose(task.episodes.targets, 0.75 * pure.episodes.targets + 0.25 * arbitrary.episodes.targets)
    assert_allclose(task.rule_noisy.targets, task.rule.targets + 0.25 * arbitrary.rule_noisy.targets)
    assert_allclose(task.new_episodes.targets, task.rule_noisy.targets)
    assert_allclose(task.new_episodes.inputs[:, :5], task.episodes.inputs[:, :5])
    first, second = [1] * 5 + [0] * 5, [0] * 5 + [1] * 5
    for pairs, context in zip(task, [first, second, first, first], strict=True):
        assert (pairs.inputs[:, 5:] == context).all()
    other = make_task(0, np.random.default_rng(3), Settings(context_units=0, rule=(5, 4, 3, 2, 1)))
    assert_allclose(other.episodes.targets, other.episodes.inputs[:, ::-1])


@pytest.mark.parametrize(("match", "metric"), [("cosine", "cosine"), ("distance", "euclidean")])
@given(seed=st.integers(0, 2**32))
@settings(max_examples=25)
def test_accuracy_counts_nearest_targets(match, metric, seed):
    targets, noise = np.random.default_rng(seed).normal(size=(2, 10, 5))
    nearest = cdist(targets + noise, targets, metric).argmin(axis=1)
    assert accuracy(targets + noise, targets, match) == np.mean(nearest == np.arange(10))
    assert accuracy(targets * np.nan, targets, match) == 0
    assert np.isnan(accuracy(noise, 0 * targets, match))


def test_training_stops_at_the_first_window_without_progress():
    task, own = make_task(0.25, np.random.default_rng(0)), Settings(window=500)
    history = list(train(Network(15, 40, 5, np.random.default_rng(0)), task.episodes, own))
    falls = -np.diff([step.loss for step in history if step.epoch % 500 == 0])
    assert (falls[:-1] >= 1e-5).all()
    assert falls[-1] < 1e-5
    assert [step.outcome for step in history if step.outcome] == ["converged"]


def test_capped_and_diverged_runs_are_counted_and_kept():
    options = {"replications": 2, "noises": [0.5], "capacities": [1, 10], "max_width": 3, "cores": 1}
    capped, diverged = run_experiment(max_epochs=20, block_2_epochs=7, **options), run_experiment(rate=50, **options)
    assert capped.runs[["block", "epochs", "outcome"]].drop_duplicates().values.tolist() == [
        [1, 20, "capped"],
        [2, 7, "capped"],
    ]
    assert capped.sufficient[["width", "memorised"]].values.tolist() == [[3, False]] * 2
    assert set(diverged.runs["outcome"]) == {"diverged"}
    assert len(diverged.accuracy) == len(capped.accuracy) == 2 * 2 * 2 * 4
    assert (diverged.accuracy["accuracy"] <= 0.1).all()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capacity")
    return folder, run_experiment(folder, replications=4, noises=[0.25, 1], capacities=[0.5, 1, 10], cores=1, **SHORT)


def test_the_tables(small):
    table, runs, searches = small[1].accuracy, small[1].runs, small[1].searches
    assert list(table) == ["noise", "capacity", "replication", "block", "measure", "accuracy"]
    assert table["accuracy"].isna().equals((table["noise"] == 1) & (table["measure"] == "rule"))
    for _, own in searches.groupby(["noise", "replication"]):
        assert own["width"].tolist() == list(range(1, len(own) + 1))
        assert own["memorised"].tolist() == [False] * (len(own) - 1) + [True]
    both = runs.merge(small[1].sufficient, on=["noise", "replication"], suffixes=("", "_sufficient"))
    assert (both["width"] == np.floor(both["capacity"] * both["width_sufficient"])).all()
    curves = small[1].curves(0.25)
    last = curves[curves["epoch"] == curves["epoch"].max()].merge(table, on=list(table)[:-1])
    assert len(last) == len(table) // 2
    assert last["accuracy_x"].equals(last["accuracy_y"])


def test_a_run_resumes_and_does_not_depend_on_the_others(small):
    folder, whole = small
    saved = {path: path.stat().st_mtime_ns for path in sorted(folder.iterdir())}
    saved.popitem()[0].unlink()
    again = run_experiment(folder, replications=4, noises=[1, 0.25], capacities=[0.5, 1, 10], cores=1, **SHORT)
    assert_frame_equal(again.accuracy, whole.accuracy)
    assert saved == {path: path.stat().st_mtime_ns for path in saved}
    alone = run_experiment(replications=2, noises=[1], capacities=[10], cores=1, **SHORT).accuracy
    assert_frame_equal(
        alone, whole.accuracy.query("noise == 1 and capacity == 10 and replication <= 2").reset_index(drop=True)
    )


def test_capacity_can_be_found_at_one_noise():
    found = run_experiment(replications=3, noises=[0, 1], capacities=[1], search_noise=0.75, cores=1, **SHORT)
    assert (found.sufficient.groupby("replication")["width"].nunique() == 1).all()


def test_results_agree_with_an_independent_run():
    """That run had 12 replications at noise 0.25, so it has about the same standard errors as this one."""
    found = run_experiment(replications=12, noises=[0.25], capacities=[0.5, 1, 10], cores=1)
    expected = {
        (1, "episodes"): [0.48, 0.93, 1.0],
        (2, "episodes"): [0.10, 0.10, 0.27],
        (1, "rule"): [0.27, 0.48, 0.82],
        (2, "rule"): [0.10, 0.06, 0.20],
    }
    means = capacity.mean_accuracy(found.accuracy).set_index(["block", "measure"])
    for cell, values in expected.items():
        assert (np.abs(means.loc[cell, "mean"] - values) <= 3 * np.sqrt(2) * means.loc[cell, "se"]).all()
    assert abs(found.sufficient["width"].mean() - 5.5) < 3 * np.sqrt(2) * found.sufficient["width"].sem()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noises": [1.5]}, "noises must be a number at least 0 and at most 1"),
        ({"noises": []}, "at least one"),
        ({"noises": [0.5, 0.5]}, "none twice"),
        ({"capacities": [0]}, "above 0"),
        ({"capacities": [1e6]}, "at most 200"),
        ({"replications": 0}, "replications must be a whole number"),
        ({"replications": 2.5}, "whole number"),
        ({"rate": -1}, "rate must be a number above 0"),
        ({"rate": float("nan")}, "rate"),
        ({"rate": "fast"}, "rate"),
        ({"items": 1}, "items"),
        ({"items": None}, "items"),
        ({"rule": (1, 1, 2, 3, 4)}, "each of the numbers 1 to 5 once"),
        ({"match": "angle"}, "cosine, distance"),
        ({"seed": -1}, "seed"),
        ({"epochs": 5}, "Unknown setting 'epochs'"),
    ],
)
def test_invalid_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_experiment(**options)


def test_a_network_refuses_arrays_of_another_size():
    rng = np.random.default_rng(0)
    network = Network(3, 4, 2, rng)
    with pytest.raises(InputError, match="needs 3 inputs and 2 targets"):
        network.batch(np.zeros((5, 4)))
    for other in (Network(3, 40, 2, rng), Network(3, 4, 2, rng, precision="float64")):
        with pytest.raises(InputError, match="another size or precision"):
            other.train(network.batch(np.zeros((5, 3))), 0.1, 1)


def binomial_table(p, replications, rng, replication_sd=0.0, network_sd=0.0):
    table = pd.DataFrame(
        [(*cell, r) for cell in p for r in range(replications)], columns=["capacity", "noise", "replication"]
    )
    log_odds = np.repeat(list(p.values()), replications) + rng.normal(0, network_sd, len(table))
    log_odds += rng.normal(0, replication_sd, replications)[table["replication"]]
    return table.assign(block=2, measure="episodes", accuracy=rng.binomial(10, expit(log_odds)) / 10)


def test_pairwise_tests_match_scipy():
    table = binomial_table({(1, 0): 0, (2, 0): 0.5, (10, 0): 50, (100, 0): 50}, 20, np.random.default_rng(0), 1)
    found, wide = (
        capacity.pairwise_tests(table),
        table.pivot(index="replication", columns="capacity", values="accuracy"),
    )
    assert len(found) == 6
    for row in found[:-1].itertuples():
        a, b = wide[row.capacity], wide[row.minus]
        paired = stats.ttest_rel(a, b)
        apart = stats.ttest_ind_from_stats(a.mean(), a.std(), 20, b.mean(), b.std(), 20)
        assert_allclose([row.t, row.p, row.p_unpaired], [paired.statistic, paired.pvalue, apart.pvalue], rtol=1e-8)
        assert_allclose([row.d_z, row.cohens_d], [paired.statistic / 20**0.5, apart.statistic / 10**0.5])
    assert found.iloc[-1][["t", "p", "cohens_d"]].isna().all()


@pytest.mark.slow
def test_the_binomial_model_recovers_its_values():
    truth = {(1, 0.0): -2.0, (1, 0.5): 0.0, (10, 0.0): 1.0, (10, 0.5): 2.5}
    table = binomial_table(truth, 60, np.random.default_rng(0), 0.7, 0.5)
    fit = capacity.fit_accuracy(table, draws=500)
    posterior, z = fit["posterior"], np.random.default_rng(1).normal(0, np.hypot(0.7, 0.5), 100_000)
    expected = {
        "accuracy": np.reshape([expit(value + z).mean() for value in truth.values()], (2, 2)),
        "replication_sd": 0.7,
        "network_sd": 0.5,
    }
    for name, value in expected.items():
        assert (
            np.abs(posterior[name].mean(["chain", "draw"]) - value) < 3 * posterior[name].std(["chain", "draw"])
        ).all()
    assert (capacity.accuracy_estimates(fit).query("quantity == 'gain'")["low"] > 0).all()
    with pytest.raises(InputError, match="not shares of 7 items"):
        capacity.accuracy_model(table, items=7)


def test_verdicts_follow_the_numbers(small):
    def verdict(p):
        experiment = capacity.Experiment(small[1].rows, Settings(), 1)
        experiment.accuracy = binomial_table(
            {(c, 0.5): value for c, value in zip(capacity.CAPACITIES, p, strict=True)}, 40, np.random.default_rng(0)
        )
        table = paper_claims.verdicts(paper_claims.claim_tests(experiment, experiment)).set_index("claim")
        return table.loc["Excess capacity retains episodes better", "verdict"]

    found = [verdict(p) for p in ([-2, -2, 0, 1], [-2, -2, -2, 1], [0, 0, 0, 0], [1, 1, -1, -1])]
    assert found == ["holds", "holds in part", "not shown", "contradicted"]


def test_networks_make_an_ordinary_trial_table(tmp_path):
    design = devraj_design(4, seed=0)
    trials = capacity.simulate_networks(design, 30, 0.05, 0.1)
    right = trials["response"] == trials["feedback"]
    assert right[trials["trial"] > 500].mean() > 0.95
    assert trials["simulated"].all()
    assert not trials["diverged"].any()
    write_csv(trials, tmp_path / "trials.csv")
    assert read_trials(tmp_path / "trials.csv")["response"].equals(trials["response"])
    # A network learns from the feedback alone, and only after it has responded.
    changed = design.assign(feedback=design["feedback"].where(design["trial"] < 300, "A"))
    other = capacity.simulate_networks(changed, 30, 0.05, 0.1)
    assert (other["response"] == trials["response"])[trials["trial"] <= 300].all()
    runaway = capacity.simulate_networks(design, 30, 50, 0.1)
    assert runaway.groupby("participant")["diverged"].last().all()
    assert runaway["response"].notna().all()


def test_exceptions_need_more_capacity():
    widths = [capacity.category_capacity(devraj_design(1, n, seed=0), 9)["width"].median() for n in (0, 4)]
    assert widths[0] < widths[1]


def test_matching_recovers_the_rate_and_temperature():
    design = devraj_design(80, seed=0)
    trials = capacity.simulate_networks(design, 30, 0.01, 0.2)
    wanted = (trials["response"] == trials["feedback"]).groupby(trials["condition"]).mean().to_dict()
    table = capacity.match_accuracy(design, [30], wanted, [0.002, 0.01, 0.1, 50])
    assert table["rate"][0] == 0.01
    assert table["temperature"][0] == pytest.approx(0.2, abs=0.01)
    assert table.set_index("rate").loc[50, "diverged"]


def test_the_human_accuracies_are_those_of_the_data(shared):
    trials = devraj2024(1, shared / "data" / "devraj2024")
    found = (trials["response"] == trials["feedback"]).groupby(trials["condition"]).mean()
    assert found.round(3).to_dict() == link.HUMAN_ACCURACY


@pytest.mark.slow
def test_the_script(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("capacity_script", ANALYSES / "capacity.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    monkeypatch.chdir(tmp_path)
    refused = CliRunner().invoke(script.main, ["--set", "rate=0"])
    assert (refused.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "rate must be a number above 0" in refused.output

    result = CliRunner().invoke(
        script.main, ["--quick", "--cores", "1", "--set", "window=300", "--set", "tolerance=1e-4"]
    )
    assert result.exit_code == 0, result.output
    (folder,) = (tmp_path / "results").iterdir()
    assert not (tmp_path / "reports").exists()
    html, table = (folder / "report.html").read_text(encoding="utf-8"), pd.read_csv(folder / "accuracy.csv")
    assert all(words in html for words in ("simulated", "trial run", "undefined", "category learning look like"))
    kept = table.query("block == 2 and measure == 'episodes' and noise == 0.25 and capacity == 100")["accuracy"].mean()
    assert f"{kept:.0%} at 100\N{MULTIPLICATION SIGN}" in html
    assert set(pd.read_csv(folder / "accuracy_no_context.csv")["noise"]) == {0.25}
