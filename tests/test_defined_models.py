"""Users' own models: what their code may use, how its bugs are shown, and what their fits mean."""

import math
import random
import textwrap

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pymc.sampling.mcmc import assign_step_methods
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import expit, softmax

import catbayes as cb
from catbayes import InputError, Parameter
from catbayes.specification.building import build_hierarchy
from designs import finite_differences, probabilities, small_design, small_study

TRIALS = small_study()
WEIGHT = Parameter("weight", "any number")
BRIEF = {"draws": 25, "max_iterations": 1, "progress": False}


def model(choose, parameters=(WEIGHT,), **more):
    return cb.define_model("mine", parameters=parameters, choose=choose, **more)


def likelihood_of(family, trials=TRIALS, **options):
    return build_hierarchy(trials, cb.model_settings(family, **options)).likelihood


def assert_as_in_python(family, **options):
    options = {"set": {"weight": 0.7}} | options
    expected = probabilities(TRIALS, family.in_python(), **options)
    assert_allclose(probabilities(TRIALS, family, **options), expected, rtol=0, atol=1e-12)
    assert expected.std(axis=0).min() > 1e-3


# What compiles, and for which numbers


def every_function(w, x):
    s = 0.5 + 0.4 * math.tanh(w)
    total = math.exp(w) + math.log(s) + math.sqrt(s) + math.log1p(s) + math.expm1(w) + math.log2(s) + math.log10(s)
    total += math.sin(w) + math.cos(w) + math.tan(s) + math.asin(s) + math.acos(s) * x + math.atan(w)
    total += math.sinh(s) + math.cosh(s) + math.erf(w) + math.erfc(3 * w) + math.lgamma(s) + math.fabs(w - x)
    total += abs(w) + min(w, x) + max(w, x, s) + w**2 + w**3 + s**w + 2**w + pow(s, 0.5) + math.pow(-s, 2.0) + x**s
    total += math.hypot(w, s) + math.atan2(w, s) + np.exp(-w) + np.log(s) + np.maximum(w, 0) + float(w)
    total /= 40
    return total


def test_the_usual_functions_keep_the_lanes_and_have_their_gradients():
    def choose(p, state, trial, evidence):
        evidence[0] = every_function(p.weight, trial.x[0])

    likelihood, weights = likelihood_of(model(choose, lapse=False)), np.linspace(-2.1, 2, 11)
    found = likelihood.probabilities(0, weights[:, None])[likelihood.row[:8], 0]
    expected = [[expit(every_function(w, x)) for w in weights] for x in TRIALS["x1"][:8]]
    assert not likelihood.one_lane
    assert_allclose(found, expected, rtol=1e-12)
    x = weights[::3, None]
    assert_allclose(likelihood.objective(x)[1], finite_differences(lambda x: likelihood.objective(x)[0], x), 1e-6)


def counting(p, state, trial, taught):
    state.count[taught] += 1
    state.n += 1
    state.total += p.weight


def test_a_branch_on_what_no_parameter_reaches_keeps_the_lanes():
    def choose(p, state, trial, evidence):
        if state.count[0] > state.count[1] and state.n < 30 and trial.run.options.lean in ("some", "much"):
            evidence[0] = p.weight + 0.01 * state.total

    state = {"count": "category", "n": (), "total": ()}
    mine = model(choose, state=state, learn=counting, options={"lean": ("much", "some", "none")})
    assert_as_in_python(mine)
    assert likelihood_of(mine).plan[:3] == (False, False, ("total",))
    assert_allclose(probabilities(TRIALS, mine, set={"weight": 1}, lean="none"), 0.5)


def test_a_branch_on_a_parameter_runs_on_floats_and_its_point_fits_need_no_gradient():
    def choose(p, state, trial, evidence):
        evidence[0 if trial.position < 40 * p.switch else 1] = 2

    mine = model(choose, [Parameter("switch", "when", "logit")], lapse=False)
    assert "branches on a value" in (remark := likelihood_of(mine).remark) and "40 * p.switch" in remark
    trials = TRIALS.assign(
        response=np.where(TRIALS["trial"] <= 10 + 5 * TRIALS["participant"].str[1].astype(int), "A", "B")
    )
    table = cb.point_fit(trials, mine, loss="nll")
    assert np.ceil(40 * table["switch"]).tolist() == [10, 15, 20, 25]
    assert_allclose(table["loss"], -48 * np.log(expit(2)))


@pytest.mark.slow
def test_numpy_arrays_work_too():
    def choose(p, state, trial, evidence):
        evidence[:] = -p.weight * np.abs(state.mean - trial.x).sum(axis=1)

    def learn(p, state, trial, taught):
        state.mean *= 0.99
        state.mean[taught] += 0.3 * (trial.x - state.mean[taught])

    assert_as_in_python(model(choose, state={"mean": ("category", "feature")}, learn=learn))


def test_print_works_in_python_and_costs_the_compiled_model_nothing(capsys):
    def choose(p, state, trial, evidence):
        print("trial", trial.position, p.weight)
        evidence[0] = p.weight * trial.x[0]

    cb.predict(TRIALS, model(choose).in_python(), set={"weight": 2})
    assert capsys.readouterr().out.count("trial 47 2.0") == 4
    assert not likelihood_of(model(choose)).one_lane


# Bugs


def out_of_range(p, state, trial, evidence):
    evidence[0] = p.weight * trial.x[3]


def writes_out_of_range_late(p, state, trial, evidence):
    state.w[trial.position // 40] = p.weight


def misspelt(p, state, trial, evidence):
    evidence[0] = p.wieght


def misspelt_where_python_never_goes(p, state, trial, evidence):
    if trial.position > 1000:
        evidence[0] = p.wieght


def logarithm_of_a_negative(p, state, trial, evidence):
    evidence[0] = math.log(-abs(p.weight))


def late_nan(p, state, trial, evidence):
    evidence[0] = math.exp(state.w[0] * p.weight / (trial.position - 45))


def nan_under_max(p, state, trial, evidence):
    evidence[0] = max(0.0, state.w[0] * p.weight / (trial.position - 45))


def nan_in_a_comparison(p, state, trial, evidence):
    evidence[0] = 1.0 if state.w[0] * p.weight / (trial.position - 45) > 0 else 0.0


def nan_under_argmax(p, state, trial, evidence):
    evidence[0] = state.w[0] * p.weight / (trial.position - 45)
    evidence[0] = evidence.argmax()


def not_for_numba(p, state, trial, evidence):
    evidence[0] = stats.norm.cdf(p.weight)


def changes_the_stimulus(p, state, trial, evidence):
    trial.x[0] = p.weight


def peeks(p, state, trial, evidence):
    evidence[trial.response] = p.weight


def returns(p, state, trial, evidence):
    return [p.weight, 0]


def draws(p, state, trial, evidence):
    evidence[0] = p.weight * random.random()


@pytest.mark.parametrize(
    ("choose", "says", "line"),
    [
        (out_of_range, "index 3 is out of bounds", "trial.x[3]"),
        (writes_out_of_range_late, "on trial 41 of participant 'p0'.*index 1", "position // 40"),
        (misspelt, "p has no wieght. Did you mean weight?", "p.wieght"),
        (misspelt_where_python_never_goes, "cannot compile.*wieght", "p.wieght"),
        (logarithm_of_a_negative, "not a number", "math.log"),
        (late_nan, "on trial 46 .* not a number", "math.exp"),
        (nan_under_max, "on trial 46 .* not a number", "max(0.0"),
        (nan_in_a_comparison, "on trial 46 .* not a number", "1.0 if"),
        (nan_under_argmax, "on trial 46 .* not a number", "position - 45"),
        (not_for_numba, "cannot compile", "norm.cdf"),
        (changes_the_stimulus, "only the state and the evidence", "trial.x[0] ="),
        (peeks, "trial has no response", "trial.response"),
        (returns, "returns a value", "def returns"),
        (draws, "random numbers", ""),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_bug_is_shown_with_its_line_before_any_sampling(choose, says, line, monkeypatch):
    monkeypatch.setattr("catbayes.inference.fitting._sample", lambda *_: pytest.fail("It sampled."))
    monkeypatch.setattr("catbayes.families.defined.likelihood._CHECKED_TRIALS", 10)  # so that late bugs reach numba
    with pytest.raises(InputError, match=says) as refusal:
        cb.fit(TRIALS, model(choose, state={"w": 1}))
    message = str(refusal.value)
    assert line in message.splitlines()[-1] and len(message) < 600
    assert not line or "test_defined_models.py, line" in message


def test_an_error_that_only_the_sampler_reaches_is_shown_too():
    def choose(p, state, trial, evidence):
        evidence[0] = p.weight + state.w[int(p.weight > 1)]

    narrow = Parameter("weight", "any number", prior=(0, 0.1))
    trials = small_study(blocks=60).assign(response="A")
    with pytest.raises(InputError, match=r"(?s)index 1 is out of bounds.*int\(p.weight > 1\)"):
        cb.fit(trials, model(choose, [narrow], state={"w": 1}, lapse=False), **BRIEF)


def test_a_nan_that_only_the_sampler_reaches_is_impossible_and_reported(capsys):
    def choose(p, state, trial, evidence):
        evidence[0] = p.weight + 0 * math.sqrt(1 - p.weight)

    narrow = Parameter("weight", "any number", prior=(0, 0.1))
    fit = cb.fit(small_study(blocks=60).assign(response="A"), model(choose, [narrow], lapse=False), **BRIEF)
    assert 0.95 < fit["posterior"]["weight"].max() <= 1
    assert "math.sqrt(1 - p.weight)" in fit.attrs["failures"] and fit.attrs["failures"] in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"choose": lambda p, state, trial: None}, r"choose\(p, state, trial, evidence\)"),
        ({"state": {"w": ("features",)}}, "Did you mean 'feature'"),
        ({"state": {"my state": 1}}, "cannot name a state"),
        ({"parameters": ["weight"]}, "catbayes.Parameter"),
        ({"parameters": [WEIGHT, WEIGHT]}, "same name"),
        ({"parameters": [Parameter("lapse", "again")]}, "already uses"),
        ({"options": {"seed": 1}}, "already uses"),
        ({"covariates": "feedback"}, "cannot read 'feedback'"),
        ({"covariates": "copied"}, "gives away the response"),
        ({"covariates": "absent"}, "Unknown covariate"),
        ({"state": {"w": (10**4, 10**4)}}, "the limit is"),
        ({"parameters": [Parameter(name, "one of many", choices=range(999)) for name in "abcd"]}, "the limit is 1,000"),
        ({"check": lambda design: f"it needs 2 features, not {design.n_features}"}, "2 features, not 3"),
    ],
)
def test_a_bad_definition_is_refused(given, says):
    with pytest.raises(InputError, match=says):
        mine = cb.define_model("mine", **{"choose": lambda p, state, trial, evidence: None} | given)
        cb.fit(TRIALS.assign(copied=TRIALS["response"].cat.codes), mine)


@pytest.mark.parametrize(
    "given",
    [{"link": "probit"}, {"link": "softmax"}, {"prior": (0, 0)}, {"prior": 1}, {"link": "log", "bounds": (-1, 1)}],
)
def test_a_bad_parameter_is_refused(given):
    with pytest.raises(InputError, match="weight"):
        Parameter("weight", "any number", **given)


# What a fit means


def drifted(trials, sensitivity, rate):
    """The first example, written apart from it, with equal attention and a rate for each trial."""
    found = np.empty((len(trials), 2))
    for _, run in trials.assign(rate=rate).groupby("participant"):
        prototype = np.full((2, 3), 0.5)
        for i, x, taught, own in zip(
            run.index, run.filter(like="x").to_numpy(), run["feedback"].cat.codes, run["rate"], strict=True
        ):
            found[i] = softmax(-sensitivity * np.abs(x - prototype).mean(axis=1))
            prototype[taught] += own * (x - prototype[taught])
    return found


def test_a_state_lives_on_while_parameters_change_with_segment_and_condition(example):
    drifting, trials = (
        example("drifting")["drifting"],
        TRIALS.assign(condition=np.where(TRIALS["trial"] > 20, "b", "a")),
    )
    table = pd.DataFrame({"condition": list("aabb"), "segment": [1, 2, 2, 3], "rate": [0.1, 0.5, 0.9, 0.3]})
    expected = drifted(trials, 4, trials.merge(table)["rate"])
    assert_allclose(probabilities(trials, drifting, parameters=table, set={"sensitivity": 4}), expected, atol=1e-12)

    fixed = {"sensitivity": 4, "attention": [1 / 3] * 3, "lapse": 0}
    hierarchy = cb.build_model(trials, drifting, set=fixed).hierarchy
    assert len(hierarchy.units) == 4 and list(hierarchy.coordinates) == ["rate", "rate_condition_b"]
    found = hierarchy.likelihood.mean_probabilities(np.tile([-1.0, 2.0], (1, 4, 1)))
    assert_allclose(found, drifted(trials, 4, expit(np.where(trials["condition"] == "b", 1, -1))), atol=1e-12)


def test_a_segments_point_fit_learns_from_the_start_and_scores_only_itself(example):
    table = cb.point_fit(TRIALS, example("drifting")["drifting"], by="segment", set={"attention": [1 / 3] * 3})
    for row in table.iloc[[2, 4]].itertuples():
        own = (TRIALS["participant"] == row.participant) & (TRIALS["segment"] == row.segment)

        def mse(sensitivity, rate, own=own):
            return ((drifted(TRIALS, sensitivity, rate)[:, 0] - (TRIALS["response"] == "A"))[own] ** 2).mean()

        assert row.loss == pytest.approx(mse(row.sensitivity, row.rate))
        assert row.loss <= min(mse(c, rate) for c in (1, 4, 16) for rate in (0.05, 0.3, 0.8)) + 1e-9


def test_simulation_feeds_a_model_its_own_responses(example):
    sticky, values = example("sticky")["sticky"], {"sensitivity": 0, "retention": 0, "stickiness": 30}
    for trials in (TRIALS, small_design()):
        simulated = cb.simulate(trials, sticky, set=values, seed=1)
        assert (simulated.groupby("participant")["response"].nunique() == 1).all()
    values = {"sensitivity": 2, "retention": 0.9, "stickiness": 1}
    compiled, python = (cb.simulate(TRIALS, own, set=values, seed=1) for own in (sticky, sticky.in_python()))
    assert compiled.equals(python) and not compiled["response"].equals(TRIALS["response"])


def by_one_feature(p, state, trial, evidence):
    evidence[1] = p.side * p.weight * (trial.x[p.feature] - 0.5)


CHOICES = [Parameter("feature", "which", choices="feature"), Parameter("side", "which way", choices=(-1, 1))]


def test_a_choice_is_summed_over_and_then_drawn_as_brute_force_integration_says():
    trials = small_study(people=1, blocks=2)
    mine = model(by_one_feature, [Parameter("weight", "how strongly", "log", spread=1e-4), *CHOICES], lapse=False)
    weight = np.exp(stats.norm.ppf((np.arange(2000) + 0.5) / 2000))
    x, sign = trials.filter(like="x").to_numpy() - 0.5, np.where(trials["response"] == "B", 1, -1)
    p = expit(np.einsum("t,tm,s,w->tmsw", sign, x, [-1, 1], weight))
    posterior = p.prod(axis=0) / p.prod(axis=0).sum()

    fit = cb.fit(trials, mine, draws=4000, progress=False)
    found = cb.participant_estimates(fit).set_index(["parameter", "element"])["mean"]
    assert_allclose(found["feature"], posterior.sum(axis=(1, 2)), atol=0.03)
    assert_allclose(found["side"], posterior.sum(axis=(0, 2)), atol=0.03)
    assert found["weight", ""] == pytest.approx(posterior.sum(axis=(0, 1)) @ weight, rel=0.06)
    assert cb.compare([fit])["elpd_loo"][0] == pytest.approx(
        -np.log((posterior / p).sum(axis=(1, 2, 3))).sum(), abs=0.3
    )


def test_point_fits_enumerate_a_choice_and_bic_does_not_count_it():
    truth = pd.DataFrame({"participant": ["p0", "p1", "p2"], "feature": ["x3", "x1", "x2"], "side": [1, -1, 1]})
    mine = model(by_one_feature, [Parameter("weight", "how strongly", "log"), *CHOICES], lapse=False)
    trials = cb.simulate(small_design(3, 20), mine, parameters=truth, set={"weight": 5}, seed=0)
    table = cb.point_fit(trials, mine, loss="nll")
    pd.testing.assert_frame_equal(table[list(truth)], truth, check_dtype=False)
    assert_allclose(table["bic"], 2 * table["loss"] + np.log(160))
    assert_allclose(
        cb.losses(trials, cb.predict(trials, mine, parameters=table), "nll", ["participant"]), table["loss"]
    )


def test_the_pymc_model_has_the_same_density_choices_and_covariates_included():
    def choose(p, state, trial, evidence):
        evidence[1] = p.side * p.weight[p.feature] * trial.cue

    trials = TRIALS.assign(cue=np.where(TRIALS["trial"] % 3, "tone", "light"))
    built = cb.build_model(
        trials, model(choose, [Parameter("weight", "each", per="feature"), *CHOICES], covariates="cue")
    )
    rng, person = np.random.default_rng(0), trials["participant"].str[1].astype(int)
    point = {name: rng.normal(size=own.shape) for name, own in built.initial_point().items()}
    point |= {"feature_choice": np.array([2, 0, 1, 1]), "side_choice": np.array([0, 1, 1, 0])}
    weight, lapse = (
        point[f"{name}_mean"][[0, 1, 0, 1]] + np.exp(point[f"{name}_sd_log__"]) * point[f"{name}_z"]
        for name in ("weight", "lapse")
    )
    logit = (weight[range(4), point["feature_choice"]] * [-1, 1, 1, -1])[person] * (trials["cue"] == "tone")
    p = expit(lapse[person]) / 2 + expit(-lapse[person]) * expit(logit)
    found = built.compile_logp(built.observed_RVs, mode=Mode("py", "fast_compile"))(point)
    assert isinstance(built, pm.Model) and found == pytest.approx(
        stats.bernoulli.logpmf(trials["response"] == "B", p).sum()
    )


def test_pymc_gets_a_gradient_where_there_is_one_and_does_without_otherwise(example):
    def choose(p, state, trial, evidence):
        evidence[0] = 1.0 if p.weight > trial.x[0] else 0.0

    python = Mode("py", "fast_compile")
    smooth = cb.build_model(TRIALS, example("drifting")["drifting"])
    point, logp = smooth.initial_point(), smooth.compile_logp(mode=python)
    expected = finite_differences(lambda z: logp(point | {"rate_z": z}), point["rate_z"])
    assert_allclose(smooth.compile_dlogp([smooth["rate_z"]], mode=python)(point), expected, rtol=1e-5)
    branching = cb.build_model(TRIALS, model(choose, [WEIGHT, CHOICES[1]]))
    assert pm.NUTS not in assign_step_methods(branching)[1]
    point = cb.ModeStep(model=branching, rng=0).step({})[0]
    assert np.isfinite(branching.compile_logp(mode=python)(point)) and set(point["side_choice"]) <= {0, 1}


def test_a_model_without_parameters_is_scored_exactly():
    fit = cb.fit(TRIALS, "guessing", draws=25)
    assert fit.attrs["converged"] and cb.compare([fit])["elpd_loo"][0] == pytest.approx(len(TRIALS) * np.log(0.5))
    held_out = cb.cross_validate(TRIALS, models="guessing", folds=2, cores=1)
    assert_allclose(held_out.people["elpd"], 48 * np.log(0.5))


def test_the_digest_follows_the_code_its_helpers_and_its_constants_and_nothing_else():
    source = textwrap.dedent("""
        SCALE, x = 2.0, "unrelated"
        def helper(value):
            return SCALE * value
        def choose(p, state, trial, evidence):
            evidence[0] = helper(p.weight) * trial.x[0]
    """)

    def defined(text):
        exec(text, space := {"__name__": "notebook"})
        return model(space["choose"]), space

    digest = defined(source)[0].current().digest
    for old, new in [("\ndef helper", "\n\n# A remark.\ndef helper"), ("unrelated", "changed")]:
        assert defined(source.replace(old, new))[0].current().digest == digest
    for old, new in [("2.0", "3.0"), ("SCALE * value", "SCALE + value"), ("x[0]", "x[1]")]:
        assert defined(source.replace(old, new))[0].current().digest != digest
    mine, space = defined(source)
    exec("def helper(value): return value", space)  # a later cell
    assert mine.current().digest != digest


def test_a_comparison_can_stand_in_for_a_branch():
    def branching(p, state, trial, evidence):
        for j in range(int(4 * p.rate) + 1):
            evidence[0] += j * trial.x[0] if p.rate > 0.3 else -1

    def masked(p, state, trial, evidence):
        n = 1.0 + (p.rate >= 0.25) + (p.rate >= 0.5) + (p.rate >= 0.75)
        for j in range(cb.at_least(n)):
            evidence[0] += (j < n) * ((p.rate > 0.3) * j * trial.x[0] - (p.rate <= 0.3))

    def leaky(p, state, trial, evidence):
        for _ in range(cb.at_least(4 * p.rate)):
            evidence[0] += 1

    def hierarchy(choose):
        rate = cb.Parameter("rate", "anything", "logit", prior=(0, 2))
        defined = cb.define_model(choose.__name__, parameters=[rate], choose=choose)
        return build_hierarchy(small_study(), cb.model_settings(defined))

    slow, quick = hierarchy(branching), hierarchy(masked)
    vectors = slow.prior_vectors()[:, 0]
    assert_allclose(quick.likelihood.probabilities(0, vectors), slow.likelihood.probabilities(0, vectors), atol=1e-12)
    assert slow.likelihood.one_lane and not quick.likelihood.one_lane and not quick.likelihood.smooth
    with pytest.raises(cb.InputError, match="must change nothing"):
        hierarchy(leaky).check()
