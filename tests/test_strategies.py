"""People who differ in kind: the latent mixture, and what a report notices without it."""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import expit, gammaln, logsumexp, softmax

import catbayes as cb
from catbayes.evaluation.people import clear_groups, each_person, two_groups
from catbayes.inference.class_fitting import fit_classes
from catbayes.running.options import Sampling
from catbayes.specification.latent_classes import LatentClasses
from catbayes.specification.pymc_model import latent_model_from

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "strategies.py"))
FIXED = {"attention": [0.5, 0.5], "lapse": 0.05}


@pytest.fixture(scope="module")
def small():
    """Four people, and models with one parameter each, so that everything can be integrated on a grid."""
    trials = SCRIPT["simulated"](4, 3, 1, attention=np.full(4, 0.5), sensitivity=[0.1, 3, 6, 15])
    models = [cb.model_settings("guessing")]
    models += [cb.model_settings(name, set=FIXED, learning=False) for name in ("prototype", "exemplar")]
    return LatentClasses.of(trials.assign(condition=np.where(trials["participant"] == "0", "a", "b")), models)


def log_likelihoods(trials, model, log_sensitivity):
    """Each person's, by `predict`."""
    p = cb.predict(trials, model, set=FIXED | {"sensitivity": np.exp(log_sensitivity)})
    return np.log(p["p_A"].where(trials["response"] == "A", p["p_B"])).groupby(trials["participant"]).sum().to_numpy()


def brute_force(trials):
    """Each person's probability of each model, summed over all 81 ways to place them."""
    grid, sds = np.linspace(-5, 9, 57), np.linspace(0.025, 4, 80)
    means, (z, weights) = np.linspace(-2, 6, 65), np.polynomial.hermite_e.hermegauss(41)
    prior = np.outer(softmax(stats.norm(2, 1).logpdf(means)), np.ones(len(sds)))
    given = {}
    for model in ("prototype", "exemplar"):
        table = np.exp([log_likelihoods(trials, model, x) for x in grid]).T
        points = means[:, None, None] + sds[:, None] * z
        given[model] = np.array([np.interp(points, grid, own) @ weights / weights.sum() for own in table])
    ways, logs = np.array(list(product(range(3), repeat=4))), []
    for way in ways:
        total = (way == 0).sum() * (len(trials) / 4) * np.log(0.5)
        for index, own in enumerate(given.values(), 1):
            # Each condition has its own mean, and they share the SD.
            parts = [(prior * own[group][way[group] == index].prod(axis=0)).sum(axis=0) for group in ([0], [1, 2, 3])]
            total += np.log(np.prod(parts, axis=0) @ softmax(stats.halfnorm.logpdf(sds)))
        logs.append(total + gammaln(1 + np.bincount(way[1:], minlength=3)).sum())
    return np.tensordot(np.exp(logs - logsumexp(logs)), np.eye(3)[ways], 1)


def test_probabilities_match_brute_force_integration(small):
    follows = fit_classes(small, Sampling(1, 2000), progress=False).posterior["follows"].values
    error = np.nan_to_num(array_stats.mcse(follows.astype(float), chain_axis=0, draw_axis=1))
    expected = brute_force(small.trials)
    assert ((expected > 0.1) & (expected < 0.9)).sum() >= 4 and error.max() < 0.015
    assert (np.abs(follows.mean(axis=(0, 1)) - expected) < 4 * error + 0.005).all()


def test_the_pymc_model_scores_each_person_by_their_own_strategy(small):
    model = latent_model_from(small)
    point = model.initial_point() | {"strategy": np.array([0, 1, 2, 1])}
    found = model.compile_logp(vars=[model["response"]], mode=Mode("py", "fast_compile"))(point)
    prototype, exemplar = (log_likelihoods(small.trials, name, 2) for name in ("prototype", "exemplar"))
    assert found == pytest.approx(24 * np.log(0.5) + prototype[1] + exemplar[2] + prototype[3])
    assert {"frequency", "exemplar::sensitivity_mean"} <= {own.name for own in model.free_RVs}


@pytest.mark.slow
def test_attention_groups_and_guessers_are_noticed_and_then_placed(tmp_path):
    trials, truth = SCRIPT["attention_groups"](1, (4, 13, 13))
    options = {"learning": False, "draws": 250, "cores": 1}
    cautions = " ".join(cb.analyse(trials, tmp_path, "exemplar", **options).cautions)
    assert "fall into groups on attention" in cautions and "of 30 participants (0, 1, 2" in cautions

    # Nobody presses one key throughout, and that does no harm.
    idle = {"name": "idle", "model": "guessing", "set": {"bias": [0.99, 0.01]}}
    found = cb.strategies(trials, tmp_path, [*SCRIPT["ATTENTION_GROUPS"], idle], **options)
    assert found.converged and (found.people["strategy"] == truth).mean() >= 0.9
    assert found.people["p_idle"].max() < 0.001
    shares = found.frequencies.set_index("model")["mean"]
    expected = (1 + found.people.filter(regex="^p_").sum()) / (30 + 4)  # the Dirichlet's mean
    np.testing.assert_allclose(shares, expected, atol=0.015)
    weights = found.population.query("parameter == 'attention' and element == 'x1'").set_index("model")["mean"]
    assert weights["first"] > 0.75 and weights["second"] < 0.25
    assert found.comparison["model"].iloc[0] == "strategies"
    assert found.posterior["frequency[all, first]"].mean() == pytest.approx(shares["first"])
    page = (tmp_path / "report.html").read_text()
    assert "likeliest strategy is" in page and "fall into groups" in page
    again = cb.strategies(trials, tmp_path, [*SCRIPT["ATTENTION_GROUPS"], idle], **options)
    assert again.convergence["cpu_seconds"] == found.convergence["cpu_seconds"]


def test_one_normal_population_is_not_flagged_but_its_dropout_is():
    rng = np.random.default_rng(0)
    values = {"attention": expit(rng.normal(0, 0.7, 30)), "sensitivity": np.exp(rng.normal(2.1, 0.25, 30))}
    trials = SCRIPT["simulated"](30, 16, 1, lapse=expit(rng.normal(-3, 0.5, 30)), **values).query(
        "participant != '7' or trial < 70"
    )
    fit = cb.fit(trials, "exemplar", learning=False, draws=250, progress=False)
    people = each_person({"exemplar": fit})
    assert clear_groups(fit, []).empty and not people["guesser"].any()
    assert list(people.query("dropout")["participant"]) == ["7"]
    assert people["gain_exemplar"].sum() == pytest.approx(cb.compare(fit)["elpd_loo"][0] - len(trials) * np.log(0.5))


def test_the_two_group_statistic_is_the_mixtures_likelihood_ratio():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(-4, 1, 30), rng.normal(4, 1, 10))
    sd = np.sqrt((30 * x[:30].var() + 10 * x[30:].var()) / 40)
    two = np.log(0.75 * stats.norm.pdf(x, x[:30].mean(), sd) + 0.25 * stats.norm.pdf(x, x[30:].mean(), sd)).sum()
    ratio, upper = two_groups(x[None])
    assert ratio[0] == pytest.approx(2 * (two - stats.norm.logpdf(x, x.mean(), x.std()).sum()), abs=0.01)
    assert pd.Series(upper[0].round()).tolist() == [0] * 30 + [1] * 10
    assert (two_groups(rng.standard_normal((2000, 40)))[0] > 14).mean() < 0.01


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (["exemplar"], "at least two models"),
        (["guessing", {"model": "exemplar", "name": "strategies"}], "another name"),
        (["guessing", {"model": "exemplar", "priors": {"attention_mean": "ZeroSumNormal(1, centre=[1])"}}], "needs 2"),
        (["guessing", {"model": "exemplar", "priors": {"lapse_mean": "Normal(0, 1, centre=[0.5, 0.5])"}}], "is for"),
    ],
)
def test_what_cannot_be_mixed_is_refused(small, models, message):
    with pytest.raises(cb.InputError, match=message):
        cb.strategies(small.trials, models=models)
