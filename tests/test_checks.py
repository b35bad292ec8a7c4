"""Held-out people, model frequencies and recovery."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, logsumexp
from scipy.stats import beta

import catbayes as cb
from catbayes.datasets import devraj_design
from catbayes.datasets.demo import demo_trials
from catbayes.evaluation.cross_validation import assign_folds, integrate
from catbayes.evaluation.recovery_summary import Recovery
from catbayes.inference.mcmc.target import population_of
from catbayes.inference.mcmc.variables import population_vectors
from test_analysis import run

ITEMS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def small_design(people, blocks=10):
    rng = np.random.default_rng(people)
    shown = np.concatenate([rng.permutation(4) for _ in range(people * blocks)])
    columns = {
        "participant": np.repeat(np.arange(people), 4 * blocks),
        "feedback": np.array(list("AABB"))[shown],
    }
    return pd.DataFrame(ITEMS[shown], columns=["x1", "x2"]).assign(**columns)


def brute_force(person, means, sds):
    """The classic GCM on a grid over log sensitivity and the attention contrast, with nothing from the package."""
    grid = np.linspace(-7, 7, 281)
    log_c, contrast = (means[i] + sds[i] * axis for i, axis in enumerate(np.meshgrid(grid, grid)))
    w = 1 / (1 + np.exp(-np.sqrt(2) * contrast))
    total = -0.5 * np.add.outer(grid**2, grid**2) + np.log((grid[1] - grid[0]) ** 2 / (2 * np.pi))
    for (x1, x2, response), n in person.groupby(["x1", "x2", "response"], observed=True).size().items():
        s = [np.exp(-np.exp(log_c) * (w * abs(x1 - a) + (1 - w) * abs(x2 - b))) for a, b in ITEMS]
        total += n * np.log(0.05 + 0.9 * sum(s[:2] if response == "A" else s[2:]) / sum(s))
    return logsumexp(total)


def test_a_held_out_person_s_integral_matches_brute_force():
    options = {"memory": "all", "learning": False}
    trials = cb.simulate(small_design(3), "exemplar", set={"sensitivity": 3, "lapse": 0.1}, seed=1, **options)
    model = cb.build_model(trials, "exemplar", set={"lapse": 0.1}, **options)
    means, sds = np.array([[1.5, 0.4], [0.5, -0.6]]), np.array([[0.5, 0.8], [0.9, 0.3]])
    draws = {
        "sensitivity_mean": means[:, 0],
        "attention_mean": np.outer(means[:, 1], [1, -1]) / np.sqrt(2),
        "sensitivity_sd": sds[:, 0],
        "attention_sd": sds[:, 1],
    }
    vectors = population_vectors(model.hierarchy, draws)
    found = integrate(model.hierarchy, population_of(model), vectors, np.arange(3), np.random.default_rng(1))
    expected = [
        logsumexp([brute_force(own, *pair) for pair in zip(means, sds, strict=True)], b=0.5)
        for _, own in trials.groupby("participant")
    ]
    assert (found["mc_error"] < 0.02).all()
    assert (abs(found["elpd"] - expected) < 4 * found["mc_error"]).all()


def test_folds_are_even_within_conditions():
    trials = demo_trials(12, 28)
    fold = assign_folds(trials, 3, seed=1)
    assert (pd.crosstab(trials["participant"].map(fold), trials["condition"]) == 2 * 28).all(axis=None)
    with pytest.raises(cb.InputError, match="folds"):
        assign_folds(trials, 13, seed=1)


def test_frequencies_match_exact_bayes_when_people_are_unambiguous():
    evidence = pd.DataFrame({"a": [0.0] * 14 + [-80] * 6, "b": [-80.0] * 14 + [0] * 6}) - 900
    row = cb.model_frequencies(evidence).iloc[0]
    p_equal = 1 / (1 + np.exp(betaln(15, 7) - 20 * np.log(0.5)))
    assert (row["best_for"], row["frequency"], row["p_equal"]) == pytest.approx((14, 15 / 22, p_equal))
    assert row["protected_exceedance"] == pytest.approx(beta.sf(0.5, 15, 7) * (1 - p_equal) + p_equal / 2, abs=1e-4)


@pytest.mark.parametrize(("people", "n_models"), [(120, 2), (80, 5)])
def test_equal_evidence_leaves_the_frequencies_at_their_prior(people, n_models):
    table = cb.model_frequencies(pd.DataFrame(np.full((people, n_models), -300.0)))
    exact = [0, 1 / n_models, *beta.ppf([0.05, 0.95], 1, n_models - 1), 1 / n_models, 0.5]
    assert np.abs(table.drop(columns="model") - exact).max(axis=None) < (1e-6 if n_models == 2 else 0.015)


@pytest.mark.parametrize(("n_models", "tolerance"), [(3, 0.005), (5, 0.015)])
def test_frequencies_match_importance_sampling_from_the_prior(n_models, tolerance):
    rng = np.random.default_rng(0)
    evidence = rng.normal(0, 1.5, (50, n_models)) + np.linspace(1, 0, n_models)
    shares = rng.dirichlet(np.ones(n_models), 200_000)
    weights = np.prod(shares @ np.exp(evidence).T, axis=1)
    p_equal = 1 / (1 + weights.mean() / np.exp(evidence).mean(axis=1).prod())
    largest = np.bincount(shares.argmax(axis=1), weights) / weights.sum()
    low, high = np.quantile(shares, [0.05, 0.95], axis=0, weights=weights, method="inverted_cdf")
    exact = [weights @ shares / weights.sum(), low, high, largest * (1 - p_equal) + p_equal / n_models]
    table = cb.model_frequencies(pd.DataFrame(evidence)).sort_values("model")
    assert np.abs(table.loc[:, "frequency":"protected_exceedance"].T - np.array(exact)).max(axis=None) < tolerance
    assert table["p_equal"][0] == pytest.approx(p_equal, abs=tolerance)


def test_recovery_does_not_credit_people_with_their_populations_differences():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"dataset": np.repeat(range(10), 200), "condition": ["a", "b"] * 1000})
    level = rng.normal(0, 3, (10, 2))[rows["dataset"], rows.index % 2]
    own, noise = rng.normal(size=(2, 2000))
    rows = rows.assign(model="m", parameter="lapse", participant=rows.index % 200, converged=True)
    rows = rows.assign(true=level + own, estimate=level + 0.2 * own + np.sqrt(0.96) * noise, low=-9, high=9)
    assert rows["true"].corr(rows["estimate"]) > 0.8
    assert Recovery(rows).parameters["correlation"].item() == pytest.approx(0.2, abs=0.06)
    older = Recovery(rows.query("condition == 'a'").drop(columns="condition"))
    assert older.parameters["correlation"].item() == pytest.approx(0.2, abs=0.09) and older.population.empty


@pytest.mark.slow
def test_model_frequencies_are_recovered_from_a_mixed_population(tmp_path):
    design = devraj_design(24, n_trials=224, seed=1)
    forgets = design["participant"].astype(int) <= 18
    parts = [
        cb.simulate(design[forgets], "forgetting", set={"sensitivity": 9, "decay": 1, "lapse": 0.03}, seed=1),
        cb.simulate(design[~forgets], "prototype", set={"sensitivity": 9, "lapse": 0.03}, seed=2),
    ]
    trials = pd.concat(parts).drop(columns="condition")
    result = cb.cross_validate(trials, tmp_path, "forgetting,prototype", folds=2, learning=False, cores=1)
    table = result.frequencies.set_index("model")
    assert result.converged and list(table["best_for"]) == [18, 6]
    assert table.loc["forgetting", "frequency"] == pytest.approx(0.75, abs=0.05)
    assert "whole people, in 2 folds" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_recovery_plans_an_experiment_without_responses(tmp_path):
    cb.write_csv(
        devraj_design(2, n_trials=224, seed=1)[["participant", "x1", "x2", "x3", "feedback", "x4", "x5", "x6"]],
        tmp_path / "design.csv",
    )
    command = [
        "recover",
        tmp_path / "design.csv",
        "--out",
        tmp_path,
        "--models",
        "prototype,forgetting",
        "--participants",
        8,
    ]
    command += [
        "--no-learning",
        "--cores",
        1,
        "--truth",
        "sensitivity=9",
        "--truth",
        "decay=1",
        "--truth",
        "decay_sd=0.01",
    ]
    assert run(*command, "--datasets", 2).exit_code == 0
    assert pd.read_csv(tmp_path / "tables" / "recovery_confusion.csv", index_col=0).to_numpy().tolist() == [
        [2, 0],
        [0, 2],
    ]
    rows = pd.read_parquet(tmp_path / "recovery.parquet").dropna(subset="parameter")
    assert rows["participant"].nunique() == 8 and rows.query("parameter == 'decay'")["true"].abs().max() < 0.05
    assert rows["true"].between(rows["low"], rows["high"]).mean() == pytest.approx(0.9, abs=0.08)
    table = pd.read_csv(tmp_path / "tables" / "recovery_parameters.csv").set_index(["model", "parameter"])
    own = rows.query("model == 'prototype' and parameter == 'sensitivity'")
    within = own[["true", "estimate"]] - own.groupby("dataset")[["true", "estimate"]].transform("mean")
    assert table.loc[("prototype", "sensitivity"), "correlation"] == pytest.approx(np.corrcoef(within.T)[0, 1])
    population = pd.read_parquet(tmp_path / "recovery.parquet").dropna(subset="variable").set_index("variable")
    sensitivity = population.loc["sensitivity_mean[all]"]
    assert np.allclose(sensitivity["true"], np.log(9)) and abs(sensitivity["estimate"].mean() - np.log(9)) < 0.7
    assert list(population.loc["decay_sd", "true"]) == [0.01, 0.01]
    table = pd.read_csv(tmp_path / "tables" / "recovery_population.csv").set_index("variable")
    assert table.loc["decay_sd", "bias"] == pytest.approx(population.loc["decay_sd", "estimate"].mean() - 0.01)

    saved = {path: path.stat().st_mtime_ns for path in tmp_path.glob("saved/*")}
    assert run(*command, "--datasets", 1).exit_code == 2
    assert run(*command, "--datasets", 1, "--overwrite").exit_code == 0
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("saved/*")}
    assert len(kept) == 4 and kept.items() <= saved.items()  # the first study's refits, reused


def test_recovery_from_a_saved_fit_takes_its_model_and_population_and_joins_its_report(tmp_path):
    trials = cb.simulate(small_design(8, 30), "exemplar", set={"sensitivity": 2, "lapse": 0.1}, seed=1)
    cb.analyse(
        trials,
        tmp_path,
        [{"model": "exemplar", "name": "plain", "set": {"lapse": 0.1, "attention": [0.5, 0.5]}}],
        learning=False,
        cores=1,
    )
    result = cb.recover(trials, tmp_path, fits=tmp_path, datasets=2, cores=1)
    assert set(result.estimates["parameter"]) == {"sensitivity"}
    assert result.estimates["true"].mean() == pytest.approx(np.log(2), abs=0.3)  # the prior's centre is 2
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The answer" in html and "populations from the fitted models" in html


@pytest.mark.parametrize(
    "options",
    [{"truth": {"decoy": 1}}, {"truth": {"lapse": 2}}, {"truth": {"attention": 1}}, {"datasets": 0}],
)
def test_bad_recovery_settings_are_refused(options):
    with pytest.raises(cb.InputError):
        cb.recover(small_design(2), **options)
