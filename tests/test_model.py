import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pymc.blocking import DictToArrayBijection, RaveledVars
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import softmax

import catbayes
from catbayes import InputError, ModeStep, build_model
from catbayes.specification.pytensor_ops import Total
from designs import finite_differences, probabilities, small_fit, small_study, values_from_links
from oracle import Oracle

PYTHON = Mode("py", "fast_compile")
QUIET = {"progressbar": False, "random_seed": 1}
BRIEF = {"chains": 1, "cores": 1, "compute_convergence_checks": False, **QUIET}
IN_PYTHON = {"compile_kwargs": {"mode": PYTHON}}


@pytest.fixture(scope="module", params=[2, 3])
def model(request):
    trials = small_study(people=3, blocks=4, n_categories=request.param)
    trials.loc[[3, 40], "response"] = np.nan
    if request.param == 2:
        return build_model(trials, "forgetting")
    return build_model(trials, "mixture", free="bias", learning=False, set={"prototype_sensitivity": 3})


def random_point(model, seed):
    rng = np.random.default_rng(seed)
    shapes = model.eval_rv_shapes()
    return {value.name: rng.normal(0, 0.7, shapes[value.name]) for value in model.value_vars}


def zero_sum(x):
    """PyMC's isometry from free values to values that sum to zero."""
    n = x.shape[-1] + 1
    total = x.sum(axis=-1, keepdims=True)
    return np.concatenate([x - total / (n + np.sqrt(n)), -total / np.sqrt(n)], axis=-1)


def joint_density(trials, settings, point):
    priors = {"sensitivity": (2, 1), "decay": (-0.5, 1), "lapse": (-3, 1)}
    priors |= {"attention": (0, 0.5), "bias": (0, 0.5)}
    total, links, condition = 0.0, {}, [0, 1, 0]
    for name in [key.removesuffix("_sd_log__") for key in point if key.endswith("_sd_log__")]:
        end = "_zerosum__" if name in ("attention", "bias") else ""
        mean, z, log_sd = point[f"{name}_mean{end}"], point[f"{name}_z{end}"], point[f"{name}_sd_log__"]
        total += stats.norm.logpdf(mean, *priors.get(name, (0, 1))).sum() + stats.norm.logpdf(z).sum()
        total += stats.halfnorm.logpdf(np.exp(log_sd)) + log_sd
        links[name] = (zero_sum if end else np.asarray)(mean[condition] + np.exp(log_sd) * z)
    values = values_from_links(trials, trials["participant"].factorize()[0], links)
    return total - Oracle(trials, settings.model).loss("nll", [settings.set | row for row in values])


def test_logp_and_its_gradient(model):
    # With all the rewrites, as samplers use it: the pointwise terms must fuse into one pass.
    fused = model.compile_fn(
        [model.logp(), model.dlogp()],
        inputs=model.value_vars,
        mode=Mode("py", "fast_run").excluding("fusion"),
    )
    plain = model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars, mode=PYTHON)
    assert sum(isinstance(node.op, Total) for node in fused.f.maker.fgraph.apply_nodes) == 1
    point = random_point(model, 0)
    flat = DictToArrayBijection.map(point)
    expected = finite_differences(
        lambda x: fused(DictToArrayBijection.rmap(RaveledVars(x, flat.point_map_info)))[0], flat.data
    )
    for function in (fused, plain):
        value, gradient = function(point)
        assert_allclose(value, joint_density(model.hierarchy.trials, model.hierarchy.settings, point), rtol=1e-9)
        assert_allclose(gradient, expected, atol=1e-6)


def test_other_responses_get_their_own_likelihood(model):
    trials = model.hierarchy.trials
    other = trials.assign(response=trials["feedback"].where(trials["response"].notna()))
    changed = pm.observe(model, {"response": other["response"].dropna().cat.codes.to_numpy()})
    point = random_point(model, 1)
    logp = changed.compile_logp(mode=PYTHON)
    assert_allclose(logp(point), joint_density(other, model.hierarchy.settings, point), rtol=1e-9)
    expected = finite_differences(lambda x: logp(point | {"lapse_z": x}), point["lapse_z"])
    assert_allclose(changed.compile_dlogp([changed["lapse_z"]], mode=PYTHON)(point), expected, atol=1e-6)


def test_pymc_samples_and_predicts(model):
    n_responses, n_categories = 94, len(model.coords["category"])
    with model:
        nuts = pm.sample(5, tune=5, nuts={"max_treedepth": 3}, nuts_sampler="pymc", **BRIEF, **IN_PYTHON)
        modes = pm.sample(20, tune=0, step=ModeStep(), **BRIEF, **IN_PYTHON)
        prior = pm.sample_prior_predictive(20, random_seed=1, **IN_PYTHON)
        predicted = pm.sample_posterior_predictive(modes, **QUIET, **IN_PYTHON)
        pm.compute_log_likelihood(modes, progressbar=False, **IN_PYTHON)
    assert np.isfinite(nuts["sample_stats"]["lp"]).all()
    assert modes["posterior"]["attention"].dims == ("chain", "draw", "participant", "feature")
    for responses in (prior["prior_predictive"]["response"], predicted["posterior_predictive"]["response"]):
        assert responses.shape == (1, 20, n_responses)
        assert set(np.unique(responses)) == set(range(n_categories))
    total = modes["log_likelihood"]["response"].sum("observation")
    assert_allclose(total, modes["sample_stats"]["total_log_likelihood"], rtol=1e-9)


def test_pymc_predicts_from_a_fit():
    fit, trials = small_fit(), small_study()
    with build_model(trials, "forgetting"):
        predicted = pm.sample_posterior_predictive(fit, **QUIET)["posterior_predictive"]["response"]
        pointwise = pm.compute_log_likelihood(fit, extend_inferencedata=False, progressbar=False, **IN_PYTHON)
    assert_allclose(predicted.mean(["chain", "draw"]), probabilities(trials, fit)[:, 1], atol=4.5 * 0.5 / 800**0.5)
    assert_allclose(pointwise["response"], catbayes.log_likelihood(fit)["log_likelihood"]["response"], atol=1e-9)


@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
def test_the_features_units_change_no_prior_prediction(kernel):
    trials, found = small_study(), []
    for factor in (1, 300):
        scaled = trials.assign(**{name: trials[name] * factor for name in ("x1", "x2", "x3")})
        model = build_model(scaled, "mixture", kernel=kernel)
        found.append(pm.draw(model["response"].owner.inputs[-1], 5, random_seed=1, mode=PYTHON))
    assert found[0].std() > 0.1
    assert_allclose(*found, atol=1e-7)


def test_attention_is_the_softmax_of_its_logits(model):
    names = ["attention", "attention_mean", "attention_sd", "attention_z"]
    attention, mean, sd, z = pm.draw([model[name] for name in names], random_seed=1, mode=PYTHON)
    assert_allclose(attention, softmax(mean[[0, 1, 0]] + sd * z, axis=1))


def test_the_step_refuses_a_model_that_it_would_sample_wrongly():
    with build_model(small_study(), "exemplar") as model:
        pm.Potential("extra", model["lapse_sd"])
        with pytest.raises(InputError, match="unchanged"):
            ModeStep()
