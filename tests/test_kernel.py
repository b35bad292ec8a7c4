import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import catbayes
from catbayes.compiled import losses as evaluate
from catbayes.compiled.losses import LOG_LIKELIHOOD, WEIGHTED_SUM
from catbayes.compiled.simd import aligned
from catbayes.inference.optimisation import Minimiser
from catbayes.specification.building import build_hierarchy
from catbayes.trials import validate
from designs import (
    MODELS,
    cases,
    finite_differences,
    links_from_vectors,
    probabilities,
    random_trials,
    random_values,
    values_from_links,
    values_from_table,
)
from oracle import Oracle

every_model = pytest.mark.parametrize("model", MODELS)
NO_WEIGHTS = np.empty((0, 0))
CANARY = -12345.678


def guarded(likelihood):
    """A dirty workspace, and the memory on either side of it."""
    rows, width = likelihood.workspace(True).shape
    whole = aligned(rows + 2000, width)
    whole[:] = CANARY
    work = whole[1000:-1000]
    work[:] = np.nan
    return work, [whole[:1000], whole[-1000:]]


def random_hierarchy(case):
    candidates = {"attention": "phase", "decay": "segment + age", "bias": "phase", "lapse": "phase"}
    candidates |= {"sensitivity": "segment + phase"}
    own = [*MODELS[case.model], "lapse", *case.optional, *["attention"] * ("x2" in case.trials)]
    formulas = [f"{p} ~ {terms}" for p, terms in candidates.items() if p in own and case.rng.random() < 0.4]
    options = {**case.options, "free": case.optional, "formulas": formulas}
    return build_hierarchy(case.trials, catbayes.model_settings(case.model, **options))


def row_values(hierarchy, vectors):
    return values_from_links(hierarchy.trials, hierarchy.unit, links_from_vectors(hierarchy, vectors))


@every_model
@settings(max_examples=20)
@given(data=st.data())
def test_probabilities_match_the_oracle(model, data):
    case = data.draw(cases(model))
    ordinary = random_values(case)
    sensitivities = [name for name in MODELS[model] if name.endswith("sensitivity")]
    one_feature = np.eye(len(ordinary["attention"]))[0]
    edges = {"lapse": 0, "attention": one_feature, "decay": 0, "background": 0, "response_scaling": 0}
    edges |= {"prototype_share": case.rng.integers(2)}
    for changes in [
        {},
        dict.fromkeys(sensitivities, 1e-3),
        dict.fromkeys(sensitivities, 1e4) | {"lapse": 0},
        {name: value for name, value in edges.items() if name in ordinary and case.rng.random() < 0.6},
    ]:
        values = ordinary | changes
        found = probabilities(case.trials, model, set=values, **case.options)
        assert_allclose(found, case.oracle.probabilities(values), rtol=0, atol=1e-9)


@every_model
@settings(max_examples=15)
@given(data=st.data())
def test_hierarchical_values_and_gradients(model, data):
    case = data.draw(cases(model))
    hierarchy = random_hierarchy(case)
    prepared, layout = hierarchy.likelihood, hierarchy.likelihood.layout
    # Eleven vectors fill the lanes once and leave a remainder; some lanes underflow while others do not.
    batch = case.rng.normal(size=(11, len(hierarchy.units), layout.n_coordinates))
    batch[[2, 10], :, hierarchy.coordinates["sensitivity"]] = np.log(2e3)
    found = np.concatenate(list(prepared.unit_probabilities(batch)))[prepared.row]
    work, margins = guarded(prepared)
    weights = case.rng.normal(size=prepared.row_responses.shape)

    def objective(vectors, kind):
        return evaluate.objectives(prepared.model(True), 0, np.zeros(len(vectors), int), kind, weights, vectors, work)

    for draw in (0, 10):
        values = row_values(hierarchy, batch[draw])
        assert_allclose(found[..., draw], case.oracle.probabilities(values), rtol=0, atol=1e-9)
        assert_allclose(objective(batch[draw], LOG_LIKELIHOOD)[0], -case.oracle.loss("nll", values), rtol=1e-9)
        for kind in (LOG_LIKELIHOOD, WEIGHTED_SUM):
            expected = finite_differences(lambda x, kind=kind: objective(x, kind)[0], batch[draw])
            assert_allclose(objective(batch[draw], kind)[1], expected, rtol=1e-5, atol=1e-5)
    for unit in range(len(hierarchy.units)):
        evaluate.probabilities(prepared.model(), unit, 0, batch[:, unit].copy(), work.reshape(-1, 8))
    assert (np.array(margins) == CANARY).all()


@every_model
@pytest.mark.parametrize("loss", ["nll", "mse", "sse"])
@settings(max_examples=8)
@given(data=st.data())
def test_point_fit_losses_and_gradients(model, loss, data):
    case = data.draw(cases(model))

    def stay_at_the_start(minimiser, unit, starts, rng):
        minimiser.work, margins = guarded(minimiser.likelihood)
        x = minimiser._inside(0.9 * starts[0] + 0.01 * minimiser.span)
        value, gradient = minimiser.loss(unit, x)
        expected = finite_differences(lambda x: minimiser.loss(unit, x)[0], x)
        assert_allclose(gradient, expected, rtol=1e-5, atol=1e-7 * max(1, value))
        assert (np.array(margins) == CANARY).all()
        return value, x, 0

    modes = [{}, {"by": "segment"}, {"vary": ["attention", MODELS[model][-1]]}]
    options = {**case.options, **modes[case.rng.integers(3)], "free": case.optional}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Minimiser, "minimise", stay_at_the_start)
        table = catbayes.point_fit(case.trials, model, loss=loss, set={"sensitivity_slope": 0.7}, starts=1, **options)
    values = values_from_table(case.trials, table)
    keys = table.filter(["participant", "condition", "segment"])
    for row in case.rng.choice(len(table), 3):
        own = (case.trials[keys.columns] == keys.iloc[row]).all(axis=1)
        assert_allclose(table["loss"][row], case.oracle.loss(loss, values, own), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("metric", ["cityblock", "euclidean"])
@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
def test_gradients_at_zero_attention_and_distance(metric, kernel, monkeypatch):
    """Repeated stimuli are at distance zero. All others differ on x1, so the slope is finite."""
    trials = random_trials(np.random.default_rng(1), ["continuous", "binary"])
    options = {"metric": metric, "kernel": kernel, "traces": "latest"}
    oracle, gradients = Oracle(trials, "forgetting_mixture", **options), []
    fixed = {"sensitivity": 3, "prototype_sensitivity": 2, "prototype_share": 0.4, "decay": 1, "lapse": 0.1}

    def at_the_corner(minimiser, unit, starts, rng):
        gradients.append(minimiser.loss(unit, np.array([1.0, 0.0]))[1] @ [-1, 1])
        return 0.0, starts[0], 0

    monkeypatch.setattr(Minimiser, "minimise", at_the_corner)
    catbayes.point_fit(trials, "forgetting_mixture", loss="nll", set=fixed, **options)
    near, at = (oracle.loss("nll", fixed | {"attention": [1 - h, h]}) for h in (1e-8, 0))
    assert_allclose(sum(gradients), (near - at) / 1e-8, rtol=1e-4)


@pytest.mark.parametrize(
    ("kinds", "repeats", "tabulated"), [(["binary"] * 3, True, True), (["continuous"] * 2, False, False)]
)
def test_the_random_designs_reach_both_paths(kinds, repeats, tabulated):
    trials = random_trials(np.random.default_rng(0), kinds, repeats=repeats)
    hierarchy = build_hierarchy(trials, catbayes.model_settings("forgetting", traces="latest"))
    assert (hierarchy.likelihood.data.pairs >= 0).all() == tabulated


def test_impossible_responses_are_floored():
    trials = random_trials(np.random.default_rng(2), ["continuous"])
    values = {"sensitivity": 1e4, "lapse": 0}
    expected = Oracle(trials, "exemplar").loss("nll", values)
    options = {"set": values, "traces": "latest"}
    assert expected > 460
    assert_allclose(catbayes.point_fit(trials, "exemplar", loss="nll", **options)["loss"].sum(), expected)
    predicted = catbayes.predict(trials, "exemplar", **options)
    assert_allclose(catbayes.losses(trials, predicted, "nll", ["participant"]).sum(), expected)


@pytest.mark.parametrize(("n_features", "model"), [(1, "exemplar"), (2, "forgetting_mixture"), (3, "forgetting")])
def test_factorised_similarities_and_long_sums_match_the_oracle(n_features, model):
    """Far from the origin, with ties on a feature, two runs, and sensitivities too large to factorise."""
    rng, n = np.random.default_rng(n_features), 40 * 2**n_features - 20 * n_features
    table = pd.DataFrame(1000 + rng.random((n, n_features)), columns=[f"x{m + 1}" for m in range(n_features)])
    table.loc[::5, "x1"] = table["x1"].round(1 if n_features > 1 else 5)
    table = table.assign(participant="a", run=np.arange(n) >= n - 10, segment=1 + np.arange(n) // (n - 30))
    table["response"], table["feedback"] = rng.choice(list("ABC"), (2, n))
    trials = validate(table.assign(feedback=table["feedback"].where(rng.random(n) < 0.95)))
    hierarchy, oracle = build_hierarchy(trials, catbayes.model_settings(model)), Oracle(trials, model)
    prepared, layout = hierarchy.likelihood, hierarchy.likelihood.layout
    assert prepared.data.n_factors == 2**n_features
    work, margins = guarded(prepared)

    def objective(vectors):
        return evaluate.objectives(
            prepared.model(True), 0, np.zeros(len(vectors), int), LOG_LIKELIHOOD, NO_WEIGHTS, vectors, work
        )

    for sensitivity in (5, 400, 1e5):
        vectors = 0.5 * rng.normal(size=(1, layout.n_coordinates))
        vectors[:, hierarchy.coordinates["sensitivity"]] = np.log(sensitivity)
        found = evaluate.probabilities(prepared.model(), 0, 0, vectors, work.reshape(-1, 8))[prepared.row, :, 0]
        assert_allclose(found, oracle.probabilities(row_values(hierarchy, vectors)), rtol=0, atol=1e-9)
        assert_allclose(objective(vectors)[1], finite_differences(lambda x: objective(x)[0], vectors), 1e-5, 1e-5)
    assert (np.array(margins) == CANARY).all()


@pytest.mark.parametrize(
    ("model", "options"),
    [("forgetting", {"traces": "every"}), ("forgetting", {}), ("exemplar", {"traces": "every", "memory": "all"})],
)
def test_the_limit_on_comparisons_counts_those_that_the_equations_would_make(model, options, monkeypatch):
    trials = random_trials(np.random.default_rng(0))
    settings = catbayes.model_settings(model, **{"traces": "latest"} | options)
    likelihood = build_hierarchy(trials, settings).likelihood
    made = likelihood.data.spans[likelihood.row, :, 2].sum()
    monkeypatch.setattr("catbayes.families.similarity.memory.MAX_COMPARISONS", made)
    build_hierarchy(trials, settings).check()
    monkeypatch.setattr("catbayes.families.similarity.memory.MAX_COMPARISONS", made - 1)
    with pytest.raises(catbayes.InputError, match="which is the limit"):
        build_hierarchy(trials, settings).check()
