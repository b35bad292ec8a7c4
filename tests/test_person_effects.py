"""A person in several conditions is one person."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import logsumexp

import catbayes as cb
from catbayes.evaluation.cross_validation import integrate
from catbayes.inference.mcmc.target import population_of
from catbayes.inference.mcmc.variables import population_vectors
from catbayes.saving.fit_file import hierarchy_of
from designs import probabilities, small_design
from oracle import Oracle

FIXED = {"attention": [0.5, 0.3, 0.2], "lapse": 0.05}
OPTIONS = {"memory": "all", "learning": False}


def within_study(log_sensitivity, blocks):
    """`log_sensitivity` is (people, conditions), and everybody has so many `blocks` in each condition."""
    people, conditions = log_sensitivity.shape
    names = [f"c{index}" for index in range(conditions)]
    design = small_design(people, conditions * blocks).assign(condition=np.tile(np.repeat(names, 8 * blocks), people))
    values = design[["participant", "condition"]].drop_duplicates().assign(sensitivity=np.exp(log_sensitivity.ravel()))
    return cb.simulate(design, "exemplar", parameters=values, set=FIXED, seed=1, memory="all")


def test_the_models_density_shares_a_person_effect():
    trials = within_study(np.ones((3, 2)), 1).query("participant != 'p2' or condition == 'c1'").reset_index(drop=True)
    model, rng = cb.build_model(trials, "exemplar", set=FIXED, **OPTIONS), np.random.default_rng(0)
    mean, person_z, z, sd, within_sd = rng.normal(size=2), rng.normal(size=3), rng.normal(size=5), 0.8, 0.3
    point = {"mean": mean, "person_z": person_z, "z": z, "sd_log__": np.log(sd), "within_sd_log__": np.log(within_sd)}
    logp = model.compile_logp(jacobian=False, mode=Mode("py", "fast_compile"))
    values = np.exp(mean[[0, 1, 0, 1, 1]] + sd * person_z[[0, 0, 1, 1, 2]] + within_sd * z).repeat(8)
    expected = stats.norm.logpdf(mean, 2).sum() + stats.norm.logpdf([*person_z, *z]).sum()
    expected += stats.halfnorm.logpdf([sd, within_sd], scale=[1, 0.5]).sum()
    expected -= Oracle(trials, "exemplar", memory="all").loss("nll", [FIXED | {"sensitivity": c} for c in values])
    assert logp({f"sensitivity_{name}": value for name, value in point.items()}) == pytest.approx(expected)


def test_people_count_once_between_groups_and_cancel_within():
    """Each person is measured closely, so the posterior is near that of a regression on their true values."""
    people = 1.2 + 0.6 * np.repeat(stats.norm.ppf((np.arange(8) + 0.5) / 8), 2)
    trials = within_study(np.tile(people[:, None], 4), 40)
    trials["group"] = trials["participant"].str[1:].astype(int) % 2
    options = {"formulas": "sensitivity ~ condition + group", "set": FIXED, **OPTIONS}
    fit = cb.fit(trials, "exemplar", progress=False, **options)
    between, within = (float(fit["posterior"][f"sensitivity_by_{name}"].std()) for name in ("group", "condition_c1"))
    independent = people.std(ddof=2) * np.sqrt(2 / 16)  # what the contrast would have, were conditions other people
    assert fit.attrs["converged"] == 1
    assert between == pytest.approx(people.std(ddof=2) * np.sqrt(2 / 8), rel=0.25)
    assert within < independent / 2.5
    table = cb.population_estimates(fit).set_index("quantity")["mean"]
    assert table["within_sd"] < 0.2 < 0.45 < table["sd"]
    np.testing.assert_allclose(probabilities(trials, fit), fit["scores"]["probability"], atol=1e-9)


def test_a_held_out_person_s_conditions_are_integrated_together():
    trials = within_study(np.array([[0.3, 0.5, 0.2], [2.0, 1.6, 1.9]]), 3)
    model, means, sd, within_sd = cb.build_model(trials, "exemplar", set=FIXED, **OPTIONS), [1, 1.2, 0.9], 0.8, 0.2
    draws = {"sensitivity_mean": np.array(means), "sensitivity_sd": sd, "sensitivity_within_sd": within_sd}
    vectors = population_vectors(model.hierarchy, draws)
    found = integrate(model.hierarchy, population_of(model), vectors, np.arange(6), np.random.default_rng(1))

    grid, step = np.linspace(-4, 6, 101, retstep=True)
    expected = pd.Series(0.0, found["participant"])
    for person, own in trials.groupby("participant"):
        given_effect = stats.norm.logpdf(grid - 1, 0, sd)
        for mean, (_, part) in zip(means, own.groupby("condition"), strict=True):
            oracle = Oracle(part.reset_index(drop=True), "exemplar", memory="all")
            likelihood = [-oracle.loss("nll", FIXED | {"sensitivity": c}) for c in np.exp(grid)]
            given_effect += logsumexp(
                stats.norm.logpdf(grid, mean + grid[:, None] - 1, within_sd) + likelihood, 1, step
            )
        expected[person] = logsumexp(given_effect, b=step)
    assert (found["mc_error"] < 0.01).all()
    np.testing.assert_allclose(found["elpd"], expected, atol=0.03)


def test_a_format_1_fit_keeps_its_independent_conditions():
    fit = cb.load(Path(__file__).parent / "formats" / "simulated_v1_within.nc")
    trials, hierarchy = cb.trials_of(fit), hierarchy_of(fit)
    assert trials.groupby("participant")["condition"].nunique().min() == 2
    assert set(hierarchy.priors) == set(fit["prior"].data_vars) and "decay_within_sd" not in hierarchy.priors
    np.testing.assert_allclose(probabilities(trials, fit), fit["scores"]["probability"], atol=1e-9)
    assert "decay_within_sd" in cb.build_model(trials, "forgetting").hierarchy.priors
