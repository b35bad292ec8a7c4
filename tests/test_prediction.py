import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import catbayes
from catbayes import InputError
from catbayes.trials import validate
from designs import MODELS, cases, probabilities, random_trials, random_values, small_design
from oracle import Oracle


def test_a_case_worked_by_hand():
    trials = pd.DataFrame(
        {"participant": "p", "trial": [1, 2, 5], "x1": [0, 1, 0], "x2": [0, 1, 1], "feedback": list("ABA")}
    )
    values = {"sensitivity": 2, "decay": 1, "attention": [0.75, 0.25], "lapse": 0.2}
    a, b = np.exp(-0.5) / 4, np.exp(-1.5) / 3
    predicted = catbayes.predict(trials, "forgetting", set=values)
    assert list(predicted) == ["participant", "trial", "p_A", "p_B"]
    assert_allclose(predicted["p_A"], [0.5, 0.9, 0.1 + 0.8 * a / (a + b)], rtol=1e-12)


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=5)
@given(data=st.data())
def test_labels_and_row_order_change_nothing(model, data):
    case = data.draw(cases(model))
    values, options = random_values(case), dict(case.options)
    expected = probabilities(case.trials, model, set=values, **options)
    order = case.rng.permutation(len(case.trials))
    changed = case.trials.iloc[order].reset_index(drop=True)
    backwards = dict(zip("ABCD", "zyxw", strict=True))
    for column in ("feedback", "response"):
        changed[column] = changed[column].cat.rename_categories(backwards)
    if "bias" in values:
        values["bias"] = values["bias"][::-1]
    if isinstance(table := options["prototypes"], pd.DataFrame):
        options["prototypes"] = table.assign(category=table["category"].map(backwards))
    assert_allclose(probabilities(changed, model, set=values, **options), expected[order, ::-1], atol=1e-12)


@pytest.mark.parametrize("model", ["prototype", "exemplar"])
def test_a_category_presented_zero_times_has_no_evidence(model):
    table = {"x1": [0, 1, 2.5], "feedback": list("ABC"), "response": list("ABA"), "count": [3, 0, 2]}
    trials = validate(pd.DataFrame({"participant": "p", **table}))
    options, values = {"memory": "all", "traces": "every"}, {"sensitivity": 1}
    expected = Oracle(trials, model, **options).probabilities(values)
    assert_allclose(probabilities(trials, model, set=values, **options), expected, atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_a_table_that_teaches_nothing_gives_the_bias(model):
    trials = small_design(people=1, blocks=1)
    trials.loc[:, "feedback"] = np.nan
    values = dict.fromkeys(MODELS[model], 0.5) | {"bias": [0.3, 0.7]}
    assert_allclose(probabilities(trials.assign(category=list("AB") * 4), model, set=values), [[0.3, 0.7]] * 8)


def test_more_stimuli_than_are_tabulated():
    rng = np.random.default_rng(0)
    table = {"x1": rng.normal(size=320), "x2": rng.normal(size=320), "feedback": rng.choice(["A", "B"], 320)}
    trials = validate(pd.DataFrame({"participant": np.arange(320) % 8, **table}), need_responses=False)
    values = {"sensitivity": 3, "decay": 0.5, "prototype_sensitivity": 1, "prototype_share": 0.3}
    expected = Oracle(trials, "forgetting_mixture").probabilities(values)
    assert_allclose(probabilities(trials, "forgetting_mixture", set=values), expected, atol=1e-9)


@pytest.mark.parametrize("pooled", [False, True])
def test_simulated_responses_follow_the_probabilities(pooled):
    trials = small_design(people=200, blocks=2, n_categories=3)
    trials = trials.assign(count=7) if pooled else trials
    options = {"set": {"sensitivity": 4, "bias": [0.5, 0.3, 0.2]}, "memory": "all"}
    simulated = catbayes.simulate(trials, "exemplar", seed=1, **options)
    pd.testing.assert_frame_equal(simulated, catbayes.simulate(trials, "exemplar", seed=1, **options))
    n = simulated.get("count", pd.Series(1, simulated.index))
    assert simulated["simulated"].all() and n.sum() == len(trials) * (7 if pooled else 1)
    p = pd.DataFrame(probabilities(simulated, "exemplar", **options))
    errors = pd.get_dummies(simulated["response"]).to_numpy() - p
    total, variance = (t.mul(n, axis=0).groupby(simulated["feedback"]).sum() for t in (errors, p * (1 - p)))
    assert (np.abs(total / np.sqrt(variance)) < 4).all(axis=None)


def test_simulation_leaves_missed_trials_missed():
    trials = random_trials(np.random.default_rng(0))
    simulated = catbayes.simulate(trials, "exemplar", set={"sensitivity": 1}, traces="every", seed=0)
    assert simulated["response"].isna().equals(trials["response"].isna())
    assert simulated["feedback"].equals(trials["feedback"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a value for sensitivity"),
        ({"set": {"sensitivity": 1, "attention": [0.5, 0.5]}}, "needs 3 values"),
        ({"parameters": pd.DataFrame({"participant": ["p0"], "sensitivity": [1]})}, "no row for"),
        ({"parameters": pd.DataFrame({"sensitivity": [1, 2]})}, "several rows"),
        ({"parameters": pd.DataFrame({"sensitivity": [-1]})}, "between 0"),
        ({"parameters": pd.DataFrame({"sensitivity": ["high"]})}, "sensitivity"),
        ({"parameters": pd.DataFrame({"sensitivity": [1], "decay": [1]})}, "this model takes"),
        ({"parameters": pd.DataFrame({"sensitivity": [1], "attention_x1": [1]})}, "all of"),
        ({"parameters": "no such file.csv"}, "no file"),
        (
            {"set": {"sensitivity": 1}, "prototypes": pd.DataFrame({"category": ["A"], "x1": [0]})},
            "categories",
        ),
        ({"set": {"sensitivity": 1}, "prototypes": pd.DataFrame({"category": ["A", "B"], "x1": 0})}, "x2"),
    ],
)
def test_bad_values_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        catbayes.predict(small_design(), "prototype", **options)


def test_ambiguous_memories_are_refused():
    options = {"set": {"sensitivity": 1}}
    with pytest.raises(InputError, match=r"probabilistic.*run.*swapped"):
        catbayes.predict(random_trials(np.random.default_rng(0)), "exemplar", **options)
    with pytest.raises(InputError, match='memory="all"'):
        catbayes.predict(small_design().assign(count=2), "exemplar", **options)


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "#DIV/0!"])
def test_a_prototype_file_with_a_gap_is_refused(cell, tmp_path):
    trials = pd.DataFrame({"participant": "p", "x1": [0, 1], "feedback": ["A", "B"]})
    options = {"prototypes": tmp_path / "prototypes.csv", "set": {"sensitivity": 1}}
    options["prototypes"].write_text("category,x1,remark\nA,0,\nB,1,checked\n")
    assert catbayes.predict(trials, "prototype", **options)["p_A"][0] == pytest.approx(1 / (1 + np.exp(-1)))
    options["prototypes"].write_text(f"category,x1,remark\nA,{cell},\nB,1,checked\n")
    with pytest.raises(InputError, match=r"'A'.*'x1'"):
        catbayes.predict(trials, "prototype", **options)
