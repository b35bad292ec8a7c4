"""The options that map an experiment's own layout onto the trial table, and study files."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from catbayes.errors import InputError
from catbayes.trials import categories, features, read_study, read_trials, study_text, summarise, validate
from catbayes.trials.options import ReadOptions

ROOT = Path(__file__).parents[1]


def trials(**changes):
    columns = {
        "participant": "p",
        "x1": [0, 1, 2, 3],
        "category": list("ABAB"),
        "response": list("AABB"),
        "phase": ["train", "train", "Test", "rock and roll"],
        "rt": [500, 3500, None, 0.5],
    } | changes
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def labels(column):
    return "".join(column.astype("str").fillna("-"))


def test_columns_are_named_loosely_and_sources_stay():
    table = trials(participant=None, x1=None, Subject=3, Group="old", **{"Bar Size": [4, 3, 2, 1]})
    table = read_trials(table, participant="subject", condition="group", features="bar_size")
    assert features(table) == ["bar_size"]
    assert table.loc[0, ["participant", "condition", "Group", "bar_size"]].tolist() == ["3", "old", "old", 4]


def test_two_columns_can_trade_roles():
    table = read_trials(trials(), response="category", category="response")
    assert (labels(table["response"]), labels(table["feedback"])) == ("ABAB", "AABB")


def test_several_columns_give_the_order():
    table = read_trials(trials(block=[10, 2, 10, 2], trial=[1, 2, 2, 1]), trial=["block", "trial"])
    assert table["trial"].tolist() == [3, 2, 4, 1]
    assert read_trials(trials(trial=1), ignore="trial")["trial"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("given", "names"), [("d*", "d1 d2"), ("d2:e", "d2 e"), (["e", "d1"], "e d1")])
def test_feature_patterns(given, names):
    assert features(read_trials(trials(d1=1, d2=2, e=3), features=given)) == names.split()


@pytest.mark.parametrize("codes", [["001", "010", "100", "000"], [1, 10, 100, 0]])
def test_digit_strings(codes):
    table = read_trials(trials(x1=None, code=codes), digits="code")
    assert table[features(table)].to_numpy().tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_letters_are_text_features():
    table = read_trials(trials(x1=None, word=["ga", "gi", "la", "li"]), digits="word")
    assert (labels(table["x1"]), labels(table["x2"])) == ("ggll", "aiai")


def test_stimulus_table(tmp_path):
    path = tmp_path / "stimuli.csv"
    path.write_text("Stimulus,size,hue\n1,10,red\n2,20,blue\n", encoding="utf-8")
    table = read_trials(trials(x1=None, item=[2.0, 1.0, 2.0, 1.0]), stimuli=path, stimulus="item")
    assert table[features(table)].to_numpy().tolist() == [[20, "blue"], [10, "red"]] * 2
    unknown = trials(x1=None, stimulus=[1, 2, 3, 1])
    with pytest.raises(InputError, match="no row for Stimulus 3, used in row 2"):
        read_trials(unknown, stimuli=path)
    assert len(read_trials(unknown, stimuli=path, keep=["stimulus != 3", "size < 20"])) == 2
    path.write_text("stimulus,size\n1,10\n1,20\n", encoding="utf-8")
    with pytest.raises(InputError, match="twice, in lines 2, 3"):
        read_trials(unknown, stimuli=path)


def test_standardise():
    table = read_trials(trials(x1=[10, 10, 30, 30], x2=0.1), standardise=True)
    assert table["x1"].tolist() == [-1, -1, 1, 1]
    np.testing.assert_allclose(table["x2"], 0, atol=1e-12)
    assert validate(table).attrs["standardised"]["x1"] == [20, 10]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("phase == test", [2]),
        ("Phase=TRAIN and rt>3000", [1]),
        ("phase != train", [2, 3]),
        ("phase == 'rock and roll'", [3]),
        ("x1 in 0, 3", [0, 3]),
        ("x1 not in [0,3]", [1, 2]),
        ("rt is empty", [2]),
        ("rt is not empty", [0, 1, 3]),
        ("rt <= 500", [0, 3]),
        ("rt == 0.50", [3]),
    ],
)
def test_filters(text, kept):
    assert read_trials(trials(), keep=text, categories="A,B")["x1"].tolist() == kept
    assert np.flatnonzero(read_trials(trials(), no_feedback=text)["feedback"].isna()).tolist() == kept


def test_a_filter_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    for text in (f"open('{marker}', 'w') == 1", f"rt > open('{marker}', 'w')", f"@open('{marker}', 'w')"):
        with pytest.raises(InputError):
            read_trials(trials(), keep=text)
    assert not marker.exists()


def test_filler_on_trials_without_feedback_is_no_category():
    table = read_trials(trials(feedback=["A", "B", "none", "B"]), no_feedback="phase == test")
    assert (categories(table), labels(table["feedback"])) == (["A", "B"], "AB-B")


def test_response_codes():
    keys = trials(response=["f", "J", "timeout", "q"])
    with pytest.raises(InputError, match=r"'q' \(1\), in row 3"):
        read_trials(keys, recode="f=A,j=B", missed="timeout")
    assert labels(read_trials(keys, recode={"f": "A", "j": "B"}, stray_as_missed=True)["response"]) == "AB--"
    assert labels(read_trials(trials(), recode=["A=B", "B=A"])["response"]) == "BBAA"


def test_right_wrong_feedback_with_two_categories():
    table = trials(response=["A", "A", "k", "B"], feedback=["Correct", "Incorrect", "Correct", None])
    table = read_trials(table, correct="feedback", stray_as_missed=True)
    assert labels(table["feedback"]) == "AB--"
    assert "feedback_depends_on_response" not in table.attrs


def test_an_error_teaches_nothing_with_more_categories():
    table = read_trials(trials(category=None, response=list("ABCC"), ok=[1, 1, 0, 1]), correct="ok")
    assert labels(table["feedback"]) == "AB-C"
    assert validate(table).attrs["feedback_depends_on_response"] is True
    assert summarise(table).facts["accuracy"].startswith("75.0%")


def test_pooled_counts():
    pooled = pd.DataFrame({"x1": [0, 1, 2], "category": ["A", "B", None], "a": [9, 0, 4], "b": [1, 7, 6]})
    table = read_trials(pooled, counts="A=a,B=b")
    assert table["count"].tolist() == [9, 1, 0, 7, 4, 6]
    assert (labels(table["response"]), labels(table["feedback"])) == ("AB-BAB", "AABB--")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"respons": "r"}, "no reading option 'respons'. Did you mean 'response'"),
        ({}, {"run": "phaze"}, "no column 'phaze'.*--run.*Did you mean 'phase'"),
        ({}, {"keep": "age > 3"}, "no column 'age'"),
        ({}, {"keep": "x1 > 3"}, "No rows pass 'x1 > 3'"),
        ({}, {"keep": "x1 == 1 or x1 == 2"}, "Cannot understand"),
        ({}, {"keep": "phase > 3"}, "'phase' must hold numbers"),
        ({}, {"standardise": "no"}, "true or false"),
        ({}, {"recode": "f"}, "CODE=CATEGORY"),
        ({}, {"feedback": "a", "correct": "b"}, "not both"),
        ({}, {"correct": "phase"}, "'train'.*right and wrong"),
        ({}, {"categories": "A,C"}, r"'B' \(2\) in rows 1, 3"),
        ({}, {"features": "response"}, "cannot be a feature"),
        ({}, {"split": "phase={a}_{b}"}, "does not fit the pattern"),
        ({"x1": None, "s": ["011", "01", "111", "100"]}, {"digits": "s"}, "'01' in row 1"),
        ({"a": ["x_y", "x"] * 2, "b": ["z", "y_z"] * 2}, {"participant": "a,b"}, "join to the same"),
    ],
)
def test_bad_options(changes, options, message):
    with pytest.raises(InputError, match=message):
        read_trials(trials(**changes), **options)


def test_a_study_file_repeats_the_read(tmp_path):
    trials(x1=None, size=[1, 2, 3, 4]).to_csv(tmp_path / "trials.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text(
        '[data]\npath = "trials.csv"\nfeatures = "size"\nrecode = "A=B,B=A"\n[model]\nmemory = "all"',
        encoding="utf-8-sig",
    )
    assert read_study(study)["model"] == {"memory": "all"}
    # A command line passes every option, set or not.
    table = read_trials(study, keep=("size < 4",), features=(), sheet=None, standardise=False)
    assert (table["size"].tolist(), labels(table["response"])) == ([1, 2, 3], "BBA")

    repeat = tmp_path / "results" / "study.toml"
    repeat.parent.mkdir()
    source = json.loads(json.dumps(table.attrs["source"]))
    repeat.write_text(study_text({"data": source, "analysis": {"seed": None}}), encoding="utf-8")
    pd.testing.assert_frame_equal(read_trials(repeat), table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[data", "not valid TOML"),
        ("[model]", r"no \[data\]"),
        ("[data]", "no path"),
        ("[data]\npath=1", "a path"),
    ],
)
def test_bad_study_files(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_trials(tmp_path / "study.toml")


def test_every_option_is_documented():
    page = (ROOT / "docs" / "trial-table.md").read_text(encoding="utf-8")
    assert {field.name for field in fields(ReadOptions)} <= set(re.findall(r"`(\w+)`", page))
