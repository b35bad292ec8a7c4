"""What a reader of a report sees."""

import re
from importlib.metadata import metadata

import numpy as np
import pandas as pd
import pytest

import catbayes as cb
from catbayes import verdict
from catbayes.reporting.methods import paragraph
from catbayes.reporting.references import REFERENCES
from catbayes.reporting.tables import cells, grids, heading
from catbayes.saving.fit_file import hierarchy_of
from designs import small_fit, small_study


def test_small_values_keep_their_digits():
    assert cells(pd.Series([25.0, 12.5, 0.00043, 0.0, 1e-14, -0.072, np.nan], name="mean")) == [
        *("25.00", "12.50", "0.00043", "0.00", "0.00", "-0.072", "")
    ]
    assert cells(pd.Series([1.002, np.inf], name="population_rhat")) == ["1.002", "infinite"]
    assert cells(pd.Series([0.99999, 0.00001], name="weight")) == ["1.000", "0.000"]


def test_headings_and_variables_are_words():
    assert [heading(own) for own in ("dse", "sse", "p_exemplar")] == [
        "SE of the difference",
        "SSE",
        "Probability of exemplar",
    ]
    names = pd.Series(["lapse_within_sd", "sensitivity_slope_mean", "sd"], name="variable")
    assert cells(names) == ["SD of lapse within people", "mean of sensitivity slope", "SD between people"]


def test_a_wide_table_is_split_and_loses_nothing():
    table = pd.DataFrame({"participant": ["a", "b"], **{f"attention_x{m}": [0.25, m] for m in range(30)}})
    parts = grids(table, set())
    assert len(parts) > 2 and all(part.header[0] == "Participant" for part in parts)
    assert [float(cell) for part in parts for cell in part.rows[1][1:]] == list(range(30))


def test_an_answer_names_only_the_top_few():
    gaps = -100.0 * np.arange(12)
    table = pd.DataFrame({"model": [f"m{i}" for i in range(12)], "elpd_diff": gaps, "dse": 5.0, "diff_high": gaps + 9})
    text = verdict.ranking(table, 30)
    assert re.findall(r"m\d+", text) == ["m0", "m1", "m2", "m3"] and "8 more by at least 400.0" in text


def test_arviz_is_cited_as_it_asks():
    (doi,) = set(re.findall(r"doi = \{(.+?)\}", metadata("arviz").json["description"]))
    assert sum(doi in reference for reference in REFERENCES.values()) == 1


def test_the_methods_are_prose_and_name_the_moves_that_ran():
    trials = small_study()
    trials["condition"] = np.where(trials["trial"] % 2 == 0, "a", "b")
    within = cb.fit(trials, "exemplar", metric="euclidean", set={"lapse": 0.1}, draws=25, max_iterations=1)
    plain, text = (paragraph({"exemplar": own}, {"exemplar": hierarchy_of(own)}, "") for own in (small_fit(), within))
    assert "Euclidean distance" in text and "We fixed lapse at 0.1." in text and not re.search(r"\w[=_]\w", text)
    assert "importance resampling" in text and "importance resampling" not in plain and "surrogate" not in text
    assert all(key in REFERENCES for key in re.findall(r"\(([^()]+, \d{4})\)", text.split("PyMC")[1]))


def test_a_figure_that_does_not_apply_says_why_and_one_that_does_is_labelled():
    with pytest.raises(cb.InputError, match="two fits or more"):
        cb.figures.comparison(small_fit())
    figure = cb.figures.population(small_fit())
    assert figure.get_supxlabel() == "Simulated data" and figure._repr_png_().startswith(b"\x89PNG")
