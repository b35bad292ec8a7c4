"""Predictions from a fit: on its scale, and after its training."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catbayes as cb
from designs import posterior_links, probabilities, small_fit, small_study, values_from_links
from oracle import Oracle

BRIEF = {"draws": 25, "max_iterations": 1, "progress": False}
PROBES = pd.DataFrame({"participant": "p1", "x1": [0, 1, 0.5], "x2": [0, 1, 0.2], "x3": [0.3, 1, 1]})


def raw_table():
    """As a file would hold it: in its own units, and with no segments."""
    table = pd.DataFrame(
        small_study()[["participant", "trial", "x1", "x2", "x3", "feedback", "response"]].to_dict("list")
    )
    return table.assign(x1=100 + 80.1 * table["x1"], x2=3.3 * table["x2"])


@cache
def fit_of_raw(standardise):
    return cb.fit(cb.read_trials(raw_table(), standardise=standardise), "forgetting", **BRIEF)


@cache
def fit_of_runs():
    """Each person's second run has the opposite labels."""
    first = small_study().assign(run="first", group=lambda t: np.where(t["condition"] == "a", "well", "patient"))
    swapped = {name: first[name].map({"A": "B", "B": "A"}) for name in ("feedback", "response")}
    both = pd.concat([first, first.assign(run="second", **swapped)], ignore_index=True)
    both["group"] = pd.Categorical(both["group"], ["well", "patient"])
    return cb.fit(both, "forgetting", formulas="decay ~ group", **BRIEF)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("new", [False, True])
def test_new_trials_take_the_fits_scale_however_they_were_read(fitted, new):
    fit, own = fit_of_raw(fitted), raw_table().query("participant == 'p0'")
    more = own.head(12).assign(trial=np.arange(49, 61), x1=lambda t: t["x1"].where(t["trial"] < 57, 900))
    found = probabilities(cb.read_trials(pd.concat([own, more]), standardise=new), fit)
    assert_allclose(found[:48], fit["scores"]["probability"][:48], atol=1e-9)
    # Alone, and so with other means and SDs again; items that are taught again must be the same items.
    assert_allclose(probabilities(cb.read_trials(more, standardise=new), fit), found[48:], atol=1e-9)


def test_a_standardised_table_that_lost_its_record_is_not_standardised_twice(tmp_path):
    cb.write_csv(cb.trials_of(fit := fit_of_raw(True)), tmp_path / "trials.csv")
    assert_allclose(
        probabilities(cb.read_trials(tmp_path / "trials.csv"), fit), fit["scores"]["probability"], atol=1e-9
    )


@pytest.mark.parametrize(
    ("columns", "clock"),
    [
        ({}, [49, 50, 51]),
        ({"trial": [1, 2, 5], "feedback": np.nan}, [49, 50, 53]),
        ({"trial": [60, 61, 99], "segment": 10}, [60, 61, 99]),
        ({"trial": [49, 50, 51], "feedback": ["A", None, None]}, [49, 50, 51]),
    ],
)
def test_test_rows_alone_follow_the_fitted_training(columns, clock):
    fit, probes = fit_of_raw(False), PROBES.assign(x1=100 + 80.1 * PROBES["x1"], **columns)
    training = cb.trials_of(fit).query("participant == 'p1'")
    whole = cb.read_trials(pd.concat([training, probes.assign(trial=clock, segment=10)]))
    oracle = Oracle(whole, "forgetting")
    draws = [
        oracle.probabilities(values_from_links(whole, [1] * 51, posterior_links(fit, *i))) for i in np.ndindex(4, 25)
    ]
    assert_allclose(probabilities(probes, fit), np.mean(draws, axis=0)[48:], atol=1e-9)


def test_any_part_of_the_fitted_trials_gets_the_fits_own_probabilities():
    for fit in (small_fit(), fit_of_runs(), fit_of_raw(True)):
        part = cb.trials_of(fit).sample(30, random_state=0)
        assert_allclose(probabilities(part, fit), fit["scores"]["probability"][part.index], atol=1e-9)


def test_fitted_stimuli_can_be_asked_about_again_without_their_labels():
    probes = small_study().query("participant == 'p1' and trial <= 8").drop(columns=["feedback", "response"])
    raw = pd.DataFrame(probes.to_dict("list"))
    assert_allclose(found := probabilities(probes, small_fit()), probabilities(raw, small_fit()))
    assert np.abs(found - 0.5).mean() > 0.1


def test_predictions_merge_back_by_run():
    trials = cb.trials_of(fit := fit_of_runs())
    merged = trials.merge(cb.predict(trials.iloc[::-1], fit), validate="1:1")
    assert_allclose(merged[["p_A", "p_B"]], fit["scores"]["probability"], atol=1e-9)


def test_test_rows_follow_the_run_that_they_name_and_take_the_persons_covariates():
    first, second = (probabilities(PROBES.assign(run=run), fit_of_runs()) for run in ("first", "second"))
    assert_allclose(first, second[:, ::-1], atol=1e-9)
    assert abs(first[1, 0] - 0.5) > 0.1
    assert_allclose(probabilities(PROBES.assign(run="first", group="patient"), fit_of_runs()), first)
    for probes in (PROBES, PROBES.assign(run="third")):
        with pytest.raises(cb.InputError, match="'first', 'second'"):
            cb.predict(probes, fit_of_runs())
    with pytest.raises(cb.InputError, match=r"'ill'.*no coefficient"):
        cb.predict(PROBES.assign(run="first", group="ill"), fit_of_runs())


def test_test_rows_alone_can_be_simulated():
    probes = pd.concat([PROBES.iloc[[1]]] * 200)
    simulated = cb.simulate(probes, small_fit(), seed=1)
    assert len(simulated) == 200 and (simulated["response"] == "B").mean() > 0.62
