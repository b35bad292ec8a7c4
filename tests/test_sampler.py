import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from numba import njit
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import softmax

import catbayes
from catbayes import InputError, ModeStep, build_model
from catbayes.compiled.pointers import call
from catbayes.inference.mcmc.moves.copula import correlates_units, find_copula, log_copula
from catbayes.inference.mcmc.moves.delayed_acceptance import DelayedAcceptance
from catbayes.inference.mcmc.moves.mode_jumps import Mode as PopulationMode
from catbayes.inference.mcmc.moves.mode_jumps import ModeJumps
from catbayes.inference.mcmc.moves.population import add_person_effect, log_priors, log_scales, unit_population
from catbayes.inference.mcmc.proposals.mixture import log_population
from catbayes.inference.mcmc.state import Draws, flattened
from catbayes.inference.mcmc.target import indices
from catbayes.inference.mcmc.variables import population_variables
from catbayes.inference.mcmc.warm_up import Sampler
from catbayes.trials import validate
from designs import finite_differences, small_design, small_fit, small_study
from oracle import Oracle

REPLACED = {
    "decay_mean": "StudentT(nu=3, mu=-1, sigma=0.5)",
    "decay_by_age": "Laplace(0.1, 0.3)",
    "lapse_mean": "Uniform(-5, 0)",
    "sensitivity_mean": "TruncatedNormal(mu=2, sigma=1, lower=0.5)",
    "attention_mean": "ZeroSumNormal(1.5)",
    "decay_sd": "Gamma(2, 3)",
    "lapse_sd": "HalfCauchy(0.5)",
    "attention_sd": "LogNormal(0, 0.5)",
    "sensitivity_sd": "Exponential(2)",
    "prototype_sensitivity_mean": "SkewNormal(alpha=2, mu=1, sigma=1)",
    "prototype_sensitivity_sd": "HalfStudentT(4, 0.5)",
    "prototype_share_mean": "Logistic(0, 1)",
    "prototype_share_sd": "InverseGamma(3, 2)",
    "decay_slope_mean": "Cauchy(0, 0.5)",
    "decay_slope_sd": "Uniform(0, 2)",
    "sensitivity_slope_sd": "TruncatedNormal(mu=0.5, sigma=0.3, lower=0)",
}
CENTRED_AND_CORRELATED = {
    "priors": {"attention_mean": "ZeroSumNormal(0.5, centre=[0.6, 0.3, 0.1])"},
    "correlated": ["sensitivity", "decay", "lapse"],
}


@njit
def population_density(population, vector, units, people):
    """What the moves add to the log-likelihood. Their parts can only be called from compiled code."""
    total = log_priors(population, vector) + log_scales(population, vector, 0)
    mean, sd = np.empty(units.shape[1]), np.empty(units.shape[1])
    find_copula(population, vector, 0)
    for unit in range(len(units)):
        unit_population(population, vector, unit, mean, sd)
        add_person_effect(population, people, unit, mean)
        total += log_population(units[unit], mean, sd)
        total += log_copula(population, 0, vector, units[unit], mean) if correlates_units(population) else 0.0
    for effect in people:
        total += log_population(effect, 0 * mean, vector[population.person_sd])
        total += log_copula(population, 0, vector, effect, mean)
    return total


@pytest.mark.parametrize(
    ("options", "within", "tolerance"),
    [({}, False, 1e-8), (CENTRED_AND_CORRELATED, True, 1e-8), ({"priors": REPLACED, "correlated": True}, False, 1e-5)],
)
def test_the_moves_target_the_models_own_density(options, within, tolerance):
    trials = small_study().assign(age=lambda t: t["participant"].str[1].astype(int) ** 2)
    if within:  # all but one person have both conditions
        trials["condition"] = np.where((trials["trial"] % 2 == 0) & (trials["age"] > 0), "b", "a")
    model = build_model(trials, "forgetting_mixture", formulas="decay ~ age + segment", **options)
    step, hierarchy = ModeStep(model=model), model.hierarchy
    logp = model.compile_logp(jacobian=False, sum=False, mode=Mode("py", "fast_compile"))
    sampler = Sampler(hierarchy.likelihood, step.population, np.random.default_rng(0))
    sampler.warm_up()
    gaps = []
    for _ in range(5):
        sampler.advance(3)
        for vector, units, likelihood, people in zip(*sampler.state, strict=True):
            # The model has standardised values where the sampler has the participants' own.
            jacobian = len(units) * np.log(vector[step.population.coordinate_sd]).sum()
            jacobian += len(people) * np.log(vector[step.population.person_sd]).sum()
            if partials := {name: vector[indices(hierarchy)[name]] for name in hierarchy.partials}:
                jacobian += (
                    len(people if within else units) * np.linalg.slogdet(hierarchy.correlation_factor(partials))[1][0]
                )
            own = likelihood.sum() + population_density(step.population, vector, units, people)
            gaps.append(sum(map(np.sum, logp(step.point(vector, units, people)))) - jacobian - own)
    assert hierarchy.person_effects == within and np.ptp(gaps) < tolerance


@pytest.mark.parametrize("prior", ["Normal(0, -1)", "Uniform(2, 1)", "Normal(0, 0)"])
def test_impossible_priors_are_refused(prior):
    with pytest.raises(InputError, match="decay_mean"):
        catbayes.fit(small_study(), "forgetting", priors={"decay_mean": prior})


def standard_error(draws):
    return array_stats.mcse(np.asarray(draws, float), chain_axis=0, draw_axis=1)


def test_mode_weights_match_brute_force_integration():
    """A and B alternate around a square. Only attention to a single feature gives the observed even odds."""
    square = [(0, 0, "A"), (1, 1, "A"), (0, 0.95, "B"), (1, 0.05, "B")]
    rows = [("p", *item, response, 20) for item in square for response in "AB"]
    trials = validate(pd.DataFrame(rows, columns=["participant", "x1", "x2", "feedback", "response", "count"]))
    fixed = {"sensitivity": 4, "lapse": 0.1}
    logit = np.linspace(-25, 25, 1001)
    oracle = Oracle(trials, "exemplar", memory="all")
    likelihood = [-oracle.loss("nll", fixed | {"attention": softmax([x, 0])}) for x in logit]
    # The difference of two zero-sum logits, with the population mean and SD integrated out.
    sd = stats.halfnorm.ppf((np.arange(2000) + 0.5) / 2000)
    prior = stats.norm.pdf(logit[:, None], 0, np.sqrt(2 * (0.5**2 + sd**2))).mean(axis=1)
    density = softmax(likelihood + np.log(prior))
    expected = density[logit > 0].sum()
    assert 0.55 < expected < 0.8 and density[500] < 1e-6 * density.max()

    fit = catbayes.fit(trials, "exemplar", memory="all", set=fixed, draws=5000, progress=False)
    first = fit["posterior"]["attention"].values[:, :, 0, 0]
    assert standard_error(first > 0.5) < 0.006
    assert abs((first > 0.5).mean() - expected) < 4 * standard_error(first > 0.5)
    levels = np.interp(np.log(first / (1 - first)), logit + 0.025, density.cumsum())
    assert stats.kstest(levels[:, ::5].ravel(), "uniform").pvalue > 0.001


@pytest.mark.slow
def test_a_unimodal_posterior_matches_nuts():
    trials = small_study()
    options = {"set": {"attention": [0.5, 0.3, 0.2], "lapse": 0.1}, "learning": False}
    ours = catbayes.fit(trials, "forgetting", draws=4000, progress=False, **options)["posterior"]
    quiet = {"cores": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
    with build_model(trials, "forgetting", **options):
        nuts = pm.sample(3000, tune=500, chains=2, nuts_sampler="pymc", target_accept=0.9, **quiet)["posterior"]
    scores = []
    for name in nuts.data_vars:
        both = [run[name].values.reshape(*run[name].shape[:2], -1) for run in (ours, nuts)]
        for cut in np.quantile(both[0], [0.1, 0.5, 0.9], axis=(0, 1)):
            a, b = (draws < cut for draws in both)
            scores += list((a.mean((0, 1)) - b.mean((0, 1))) / np.hypot(standard_error(a), standard_error(b)))
    assert len(scores) == 66 and np.abs(scores).max() < 4


def test_ranks_are_uniform_and_would_not_be_if_the_posterior_were_half_as_wide():
    script = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/calibration.py"))
    truths, draws = script["calibrate"](script["design"](), "forgetting", 30, seed=2)
    halved = (draws + np.median(draws, axis=-1, keepdims=True)) / 2
    ours, narrow = (script["smallest_p"](script["uniformity"](truths, own)) for own in (draws, halved))
    assert ours > 0.001 > narrow


def extreme_people():
    trials = small_study(people=6)
    person, coin = trials["participant"], np.random.default_rng(0).choice(["A", "B"], len(trials))
    kinds = [person == "p0", person == "p1", person == "p2"]
    return trials.assign(response=np.select(kinds, [trials["feedback"], coin, "A"], trials["response"]))


@pytest.mark.parametrize("model", ["forgetting", "mixture"])
@pytest.mark.parametrize("study", [lambda: small_study(people=1), extreme_people], ids=["alone", "extreme"])
def test_awkward_samples_converge(study, model):
    assert catbayes.fit(study(), model, progress=False).attrs["converged"] == 1


def test_identical_people_give_a_population_sd_near_zero():
    trials = catbayes.simulate(small_design(30, 20), "exemplar", set={"sensitivity": 5, "lapse": 0.05}, seed=0)
    fit = catbayes.fit(trials, "exemplar", learning=False, progress=False)
    assert fit.attrs["converged"] == 1
    assert fit["posterior"]["sensitivity_sd"].quantile(0.05) < 0.03


def test_the_seed_fixes_the_draws():
    again, other = (small_fit.__wrapped__(seed=seed)["posterior"].to_dataset() for seed in (1, 2))
    xr.testing.assert_identical(again, small_fit()["posterior"].to_dataset())
    assert (again["decay"] != other["decay"]).all()


def test_a_spent_budget_is_not_convergence():
    fit = catbayes.fit(small_study(), "mixture", draws=50, max_iterations=1, progress=False)
    assert fit.attrs["converged"] == 0 and not catbayes.compare([fit])["converged"][0]


def test_few_draws_converge_as_quickly_as_many():
    few, many = (catbayes.fit(small_study(), "exemplar", draws=n, progress=False) for n in (100, 1000))
    assert few.attrs["converged"] == 1 and few.attrs["kept_iterations"] == many.attrs["kept_iterations"]
    np.testing.assert_array_equal(few["posterior"]["lapse"], many["posterior"]["lapse"][:, ::10])


def weak_study(n_features, within=False):
    """So few responses that draws from the prior, weighted by their likelihood, are an accurate posterior."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((36, n_features)), columns=[f"x{m + 1}" for m in range(n_features)])
    table["participant"], table["condition"] = (
        np.repeat(list("abb" if within else "abc"), 12),
        np.repeat(list("xxy"), 12),
    )
    table["feedback"] = np.where(table["x1"] > 0.5, "A", "B")
    values = {"sensitivity": 15, "attention": np.eye(n_features)[0]}
    trials = catbayes.simulate(validate(table, need_responses=False), "exemplar", set=values, seed=0)
    # Few draws from the prior attend to the right one of many features, so fewer responses must do.
    return trials.assign(response=trials["response"].where(trials.index % 12 >= (5 if n_features > 2 else 0)))


@pytest.mark.parametrize(
    ("move", "within"),
    [
        *((move, False) for move in ("one condition", "mode jumps")),
        *((move, True) for move in ("the default", "joint")),
        pytest.param("mode jumps", True, marks=pytest.mark.slow),
        ("correlated and shared", False),
        pytest.param("correlated and shared", True, marks=pytest.mark.slow),
        *(
            pytest.param(move, False, marks=pytest.mark.slow)
            for move in ("surrogates", "delayed acceptance", "extra turns")
        ),
        pytest.param("delayed acceptance", True, marks=pytest.mark.slow),
    ],
)
def test_each_move_keeps_the_posterior(move, within):
    priors = {"attention_sd": "HalfNormal(2)"}
    family, free = ("mixture", "response_scaling") if move == "extra turns" else ("exemplar", ())
    trials = weak_study(9 if move == "surrogates" else 2, within)
    options = {}
    if move == "correlated and shared":  # strongly, so that a copula that was left out would show
        options = {"correlated": True, "shared": "lapse"}
        priors["sensitivity_with_attention"] = "Normal(1, 0.5)"
    model = build_model(trials, family, free=free, learning=False, priors=priors, **options)
    # Few draws attend to the right one of nine features, and with too few the reference understates its own error.
    hierarchy, n = model.hierarchy, 1_000_000 if move == "surrogates" else 200_000
    drawn = pm.draw(model.free_RVs, 1, mode=Mode("py", "None"))
    shapes, rng = (
        {rv.name: np.shape(value) for rv, value in zip(model.free_RVs, drawn, strict=True)},
        np.random.default_rng(1),
    )
    prior = {name: rng.standard_normal((n, *shape)) for name, shape in shapes.items()}
    for name, own in hierarchy.priors.items():
        centre = own.args[0] if own.family == "Normal" else 0
        prior[name] = centre + own.args[-1] * (np.abs(prior[name]) if own.family == "HalfNormal" else prior[name])
    units, trials = hierarchy.vectors(prior), hierarchy.trials
    p = np.concatenate(list(hierarchy.likelihood.unit_probabilities(units)))
    weights = p[hierarchy.likelihood.row, trials["response"].cat.codes][trials["response"].notna()].prod(axis=0)
    weights /= weights.sum()

    sampler = ModeStep(model=model, rng=0).warmed_up()
    assert bool(len(sampler.tuning.surrogates.forms)) == (move == "surrogates")
    if move in ("delayed acceptance", "extra turns"):
        emulator = hierarchy.likelihood.emulator(4, sampler.n_units)
        emulator.curves.knots[:] = [2, 3 if move == "extra turns" else 0.25]  # narrow ones are far from the truth
        sampler.emulated = DelayedAcceptance(hierarchy.likelihood, sampler.population, emulator)
        sampler.emulated.rate, sampler.costs[0] = 0.5 if move == "delayed acceptance" else 0.2, 0.1
        sampler.advance(50, adapt=True)
    if move == "mode jumps":  # between two unlike parts of the one mode, which every iteration then tries
        seen = flattened(sampler.fill(sampler.room_for(200), 2))
        wide = seen.population[:, sampler.population.coordinate_sd[0]] > 0.7
        parts = [PopulationMode(Draws(*(part[own] for part in seen)), sampler.proposals) for own in (wide, ~wide)]
        sampler.jumps, sampler.jump_gap = ModeJumps(sampler.population, parts, sampler.rng), 2
        assert sampler.jumps.acceptance[1] > 0.02
    if move in ("joint", "correlated and shared"):
        sampler.tuning.rates[:] = 0.5
    if move == "one condition":
        sampler.tuning.rates[:] = 2 * (sampler.tuning.directions.group >= 0)
    draws = sampler.fill(sampler.room_for(4000), 3)
    posterior = population_variables(hierarchy, draws.population)
    pairs = [(posterior[name].values, prior[name]) for name in hierarchy.priors if name != "attention_mean"]
    pairs.append((draws.units[..., 0] * draws.units[..., -1], units[..., 0] * units[..., -1]))
    for ours, theirs in [*pairs, (draws.units, units), (np.abs(draws.units), np.abs(units))]:
        expected = np.tensordot(weights, theirs, 1)
        error = np.hypot(standard_error(ours), np.sqrt(np.tensordot(weights**2, (theirs - expected) ** 2, 1)))
        assert (np.abs(ours.mean(axis=(0, 1)) - expected) < 4 * error).all()
        assert (error < 0.06 * ours.std(axis=(0, 1))).all()


@njit
def on_the_curves(emulator, chain, unit, x):
    gradient = np.empty(len(x))
    return call(emulator, chain, unit, 1, x, gradient)[1], gradient


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("prototype", {}),
        ("mixture", {"memory": "all"}),  # so that responses repeat within a row
        ("exemplar", {"free": ["response_scaling", "bias"], "set": {"lapse": 0.1}}),
        ("exemplar", {"free": "response_scaling"}),
        ("mixture", {"free": "response_scaling"}),
        ("mixture", {"set": {"prototype_sensitivity": 3}, "formulas": "lapse ~ segment"}),
        ("forgetting_mixture", {}),
    ],
)
def test_curves_follow_the_kernel(model, options):
    """A move on wrong curves would still be exact, but never accepted."""
    step, rng = ModeStep(model=build_model(small_study(), model, **options)), np.random.default_rng(0)
    likelihood, n_units = step.hierarchy.likelihood, len(step.hierarchy.units)
    sampler, curves = Sampler(likelihood, step.population, rng), likelihood.emulator(4, n_units)
    here = sampler.reference.mean + 0.4 * rng.normal(size=sampler.state.units.shape)
    there = here.copy()
    there[..., curves.coordinates] += 0.4 * rng.normal(size=(4, n_units, len(curves.coordinates)))
    curves.adapt(np.concatenate([here, there]))
    curves.measure(here)
    changes = sampler.likelihoods(there) - sampler.likelihoods(here)
    assert changes.std() > 0.5
    for (chain, unit), change in np.ndenumerate(changes):
        own = partial(on_the_curves, curves.routine, chain, unit)
        start, end = (units[chain, unit, curves.coordinates] for units in (here, there))
        assert own(end)[0] - own(start)[0] == pytest.approx(change, abs=0.03)
        np.testing.assert_allclose(own(end)[1], finite_differences(lambda x, own=own: own(x)[0], end), 1e-4, 1e-5)


def test_curves_do_not_grow_with_pooled_counts():
    sizes = []
    for count in (1, 10_000):
        hierarchy = build_model(small_study().assign(count=count), "exemplar", memory="all").hierarchy
        curves = hierarchy.likelihood.emulator(4, len(hierarchy.units)).curves
        assert curves.bank_counts.sum() == count * len(hierarchy.trials)
        sizes.append(curves.bank_outcomes.size)
    assert sizes[0] == sizes[1]


def test_both_readings_of_people_at_chance_get_their_weight():
    """Only sensitivity and lapse vary, so each person can be integrated on a grid, and then the two SDs."""
    rng, people = np.random.default_rng(0), 40
    values = pd.DataFrame({"participant": [f"p{i}" for i in range(people)]})
    values = values.assign(lapse=np.where(values.index < 8, 1.0, 0.1), sensitivity=rng.lognormal(1.8, 0.7, people))
    design, fixed = small_design(people, 60).drop(columns="condition"), {"attention": [0.4, 0.3, 0.3]}
    trials = catbayes.simulate(design, "exemplar", parameters=values, set=fixed, seed=rng)
    priors = {"sensitivity_mean": "Normal(1.8, 0.001)", "lapse_mean": "Normal(-2.2, 0.001)"}
    model = build_model(trials, "exemplar", learning=False, set=fixed, priors=priors | {"lapse_sd": "HalfNormal(0.38)"})

    axis, sds = np.linspace(-10, 10, 201), np.arange(0.05, 4, 0.05)
    grid = np.stack(np.meshgrid(1.8 + axis, -2.2 + axis, indexing="ij"), axis=-1).reshape(-1, 1, 2)
    prepared, normal = model.hierarchy.likelihood, softmax(-0.5 * (axis / sds[:, None]) ** 2, axis=1)
    log_density = stats.halfnorm.logpdf(sds)[:, None] + stats.halfnorm.logpdf(sds, scale=0.38)
    for unit, p in enumerate(prepared.unit_probabilities(grid.repeat(people, axis=1))):
        chosen = prepared.row_responses[prepared.unit_rows[unit] : prepared.unit_rows[unit + 1]]
        likelihood = softmax(np.tensordot(chosen, np.log(p), 2)).reshape(len(axis), -1)
        log_density += np.log(normal @ likelihood @ normal.T + 1e-300)
    density = softmax(log_density).sum(axis=0)
    expected = density[sds > 1.3].sum()

    sampler = ModeStep(model=model, rng=0).warmed_up()
    guessing = (
        sampler.fill(sampler.room_for(3000), 3).population[..., indices(model.hierarchy)["lapse_sd"].item()] > 1.3
    )
    assert 0.02 < expected < 0.98
    assert standard_error(guessing) < 0.03
    assert abs(guessing.mean() - expected) < 3.5 * standard_error(guessing)
