"""The canonical table, its refusals, its summary and its CSV."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catbayes.errors import InputError
from catbayes.trials import categories, features, read_trials, summarise, validate, write_csv
from catbayes.trials.limits import LIMITS


def trials(**changes):
    columns = {
        "participant": ["007", "007", "7", "7"],
        "trial": [2, 1, 1, 5],
        "x1": [0, 1, 0, 1],
        "x2": [0.5, 1.5, 2.5, 3.5],
        "feedback": ["B", "A", "B", None],
        "response": ["A", None, "B", "A"],
    } | changes
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def learners(n=200, accuracy=0.8):
    """Two people who learn that x1 decides between the categories 0 and 1."""
    rng = np.random.default_rng(0)
    x1, x2 = rng.integers(0, 2, (2, n))
    response = np.where(rng.random(n) < accuracy, x1, 1 - x1)
    people = np.repeat(["p", "q"], n // 2)
    return pd.DataFrame({"participant": people, "x1": x1, "x2": x2, "feedback": x1, "response": response})


def test_canonical_form():
    given_table = trials(age=["20", "20", "31", "31"], code=["01", "01", "10", "10"], simulated="True")
    given_table.index = [9, 3, 3, 1]
    before = given_table.copy()
    table = validate(given_table)
    pd.testing.assert_frame_equal(given_table, before)
    assert not given_table.attrs
    assert isinstance(table.index, pd.RangeIndex)
    assert table["participant"].tolist() == ["007", "007", "7", "7"]
    assert table["trial"].tolist() == [2, 1, 1, 5]
    assert table["response"].cat.codes.tolist() == [0, -1, 1, 0]
    assert table["feedback"].cat.codes.tolist() == [1, 0, 1, -1]
    assert table["age"].tolist() == [20, 20, 31, 31]
    assert table["code"].tolist() == ["01", "01", "10", "10"]
    assert [str(table[name].dtype) for name in ("trial", "x1", "simulated")] == ["int64", "float64", "bool"]
    assert (features(table), categories(table)) == (["x1", "x2"], ["A", "B"])


def test_validating_twice_changes_nothing():
    table = read_trials(trials(trial=None, shape=[1, 2, 3, 1], condition=["a", "A", "b", "b"]), text_features="shape")
    again = validate(table)
    pd.testing.assert_frame_equal(again, table)
    assert again["shape"].tolist() == ["1", "2", "3", "1"]
    assert again.attrs == table.attrs == json.loads(json.dumps(table.attrs))
    assert again.attrs["notes"] is not table.attrs["notes"]


def test_a_slice_keeps_its_categories():
    assert categories(validate(validate(trials()).head(1))) == ["A", "B"]


def test_numbers_as_labels_sort_by_value_and_ignore_point_zero():
    table = validate(trials(feedback=[10.0, 2.0, 2.0, np.nan], response=["10", "2.0", " 2", "null"]))
    assert categories(table) == ["2", "10"]
    assert table["response"].cat.codes.tolist() == [1, 0, 0, -1]


def test_features_are_ordered_by_number():
    assert features(validate(trials(x10=1, X3=2))) == ["x1", "x2", "x3", "x10"]


def test_category_stands_in_for_feedback():
    table = validate(trials(feedback=None, category=list("ABAB")))
    assert table["feedback"].tolist() == list("ABAB")
    assert any("no feedback column" in note for note in table.attrs["notes"])


def test_default_segments_follow_the_trials_taught():
    feedback = [None, *"AB" * 10, None, None, *"AB" * 3, None]
    table = pd.DataFrame({"participant": ["long"] * 23 + ["short"] * 7, "x1": 0, "feedback": feedback})
    table = validate(table, need_responses=False)
    expected = [1, *np.repeat(range(1, 11), 2), 10, 10, 1, 1, 2, 2, 3, 3, 3]
    assert table["segment"].tolist() == expected
    assert table["response"].isna().all()
    shuffled = table.drop(columns="segment").sample(frac=1, random_state=0)
    assert validate(shuffled, need_responses=False)["segment"].tolist() == [expected[i] for i in shuffled.index]


def test_row_order_numbers_each_run():
    assert validate(trials(participant="p", trial=None, run=[1, 2, 1, 2]))["trial"].tolist() == [1, 1, 2, 2]


def test_a_count_of_zero_is_not_scored():
    table = validate(trials(trial=None, count=[3, None, 0, 2]))
    assert table["count"].tolist() == [3, 1, 0, 2]
    assert table["response"].notna().tolist() == [True, False, False, True]
    assert set(table["segment"]) == {1}


def test_a_column_of_words_is_a_text_feature():
    assert validate(trials(x1=["red", "Red ", "red", "blue"]))["x1"].tolist() == ["red", "red", "red", "blue"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"participant": None}, "no column 'participant'.*--participant"),
        ({"response": None}, "no column 'response'.*--response"),
        ({"feedback": None}, "no column 'feedback'.*--category"),
        ({"x1": None, "x2": None}, "no feature columns.*--features"),
        ({"participant": ["a", "", "b", "b"]}, "'participant' is empty in row 1"),
        ({"response": ["A", "B", "q", "A"]}, r"'q' \(1\), in row 2.*--stray-as-missed"),
        ({"response": [1, 2, 1, 2]}, "coded differently.*--recode"),
        ({"feedback": ["Correct", "Incorrect"] * 2}, "only right or wrong.*--correct"),
        ({"response": [None] * 4}, "'response' is empty in every row"),
        ({"feedback": "A"}, "only the category 'A'"),
        ({"trial": [1, 1, 1, 2]}, "'trial' repeats: participant '007'.*rows 0, 1.*block,trial"),
        ({"trial": [1, 1, 1, 2], "condition": list("abab")}, "different conditions.*--run"),
        ({"trial": [1, 2.5, 1, 2]}, "'trial' must hold whole numbers.*'2.5' in row 1"),
        ({"x1": [0, 1, "one", 1]}, "'x1' must hold numbers, but has 'one' in row 2"),
        ({"x1": ["1 cm", "2 cm", "3 cm", "4 cm"]}, "'x1' must hold numbers"),
        ({"x1": [0, 1, np.inf, 1]}, "'x1' must hold numbers, but has 'inf' in row 2"),
        ({"x1": [0, 1, 0, None]}, "'x1' is empty in row 3"),
        ({"count": [1, -1, 1, 1]}, "'count' is negative in row 1"),
        ({"segment": ["early", "late"] * 2}, "'segment' must hold numbers"),
    ],
)
def test_bad_tables_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        validate(trials(**changes))


@pytest.mark.parametrize("what", ["rows", "columns", "cells", "features", "categories"])
def test_limits(monkeypatch, what):
    monkeypatch.setitem(LIMITS, what, 1)
    with pytest.raises(InputError, match=f"{what}; the limit is 1"):
        validate(trials())


def test_a_text_feature_with_too_many_values():
    words = pd.DataFrame({"participant": "p", "x1": [f"word{n}" for n in range(8000)], "category": ["A", "B"] * 4000})
    with pytest.raises(InputError, match=r"64,000,000 pairs.*'x1' has 8,000 values"):
        read_trials(words, text_features="x1", need_responses=False)


def test_summary_counts():
    summary = summarise(trials(count=[1, 10, 100, 1000], condition=list("aabb")))
    assert summary.facts == {
        "people": "2",
        "conditions": "a (1), b (1)",
        "trials": "1,111, pooled in 4 rows",
        "scored": "1,101",
        "taught": "111",
        "transfer": "1,000",
        "categories": "A, B",
        "features": "x1 (0/1), x2 (0.5 to 3.5)",
        "accuracy": "99.0% (chance is 50.0%)",
    }
    assert "Scored      1,101" in str(summary)
    assert summarise(trials(response=None)).facts["accuracy"] == "not known"


@pytest.mark.parametrize("accuracy", [0.5, 0.8])
def test_ordinary_data_raise_no_warning(accuracy):
    assert summarise(learners(accuracy=accuracy)).warnings == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"response": lambda t: 1 - t.response}, "far below chance (50.0%)"),
        ({"response": lambda t: t.response.mask(t.participant == "q", 1 - t.response)}, "participant 'q'"),
        ({"response": learners().feedback, "feedback": learners().response}, "look swapped"),
        ({"response": lambda t: t.feedback}, "copies of one column"),
        ({"feedback": lambda t: (t.response == t.x1) * 1}, "right or wrong"),
        ({"category": lambda t: t.x1, "feedback": lambda t: (t.response == t.x1) * 1}, "right or wrong"),
        ({"feedback": lambda t: t.feedback.mask(t.index > 190, 99)}, "Nobody ever chose the category '99'"),
        ({"participant": lambda t: t.participant.mask(t.index == 5, "p.")}, "participant 'p.'"),
        ({"x2": 3}, "'x2' never varies"),
        ({"x2": lambda t: 300 * t.x2}, "very different scales"),
    ],
)
def test_warnings(changes, message):
    assert any(message in warning for warning in summarise(learners().assign(**changes)).warnings)


def test_csv_holds_no_formula():
    table = pd.DataFrame({"=h": ["=1+1", "+a", "-b", "@c", "\t=d", "-1.5", "a\r=1", None], "n": -2.5})
    buffer = io.StringIO()
    write_csv(table, buffer)
    rows = list(csv.reader(io.StringIO(buffer.getvalue())))
    assert [row[0] for row in rows] == ["'=h", "'=1+1", "'+a", "'-b", "'@c", "'\t=d", "-1.5", "a\n=1", ""]
    assert {row[1] for row in rows[1:]} == {"-2.5"}
    assert table.iloc[0, 0] == "=1+1"


@settings(max_examples=25)
@given(st.lists(st.text("=+-@'\",;$<éb", min_size=1, max_size=4), min_size=2, max_size=2, unique=True))
def test_labels_survive_a_round_trip(tmp_path_factory, names):
    table = validate(trials(participant=names * 2, trial=[1, 1, 2, 2], feedback=names * 2, response=names * 2))
    path = tmp_path_factory.mktemp("round") / "trials.csv"
    write_csv(table, path)
    pd.testing.assert_frame_equal(read_trials(path), table)


def test_imports_stay_light():
    script = """
import sys
import catbayes.trials.options
assert "pandas" not in sys.modules
import catbayes.datasets
from catbayes.trials import read_trials, summarise
assert not {"pymc", "numba", "scipy", "arviz", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
