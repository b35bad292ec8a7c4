"""Covariates that give away their own trial's response are refused, and honest ones are not."""

from functools import cache

import numpy as np
import pytest

import catbayes as cb
from catbayes.evaluation.misfit import misfits, predictive_checks
from catbayes.specification.leaks import leak_cautions, refuse_leaks
from catbayes.trials.schedules import exposures, lags
from designs import small_design


@cache
def study(kind):
    rng = np.random.default_rng(0)
    design = small_design(people=8, blocks=12, n_categories=3 if kind == "three categories" else 2)
    if kind == "no repeats":
        design = design.assign(x1=design["x1"] + rng.normal(0, 0.3, len(design)))
    values = (
        {"sensitivity": 30, "decay": 2} if kind == "near perfect" else {"sensitivity": 6, "decay": 0.7, "lapse": 0.1}
    )
    return cb.simulate(design, "forgetting", set=values, seed=1)


def covariates(trials):
    rng, n, person = np.random.default_rng(1), len(trials), trials["participant"]
    response = trials["response"].cat.codes
    correct = (trials["response"] == trials["feedback"]).astype(int)
    odd = person.str[1].astype(int) % 2

    def before(column):
        return column.groupby(person).shift().fillna(0)

    leaking = {
        "correct": correct,
        "in words": correct.map({0: "boo", 1: "yay"}),
        "key": response.map({0: "f", 1: "j", 2: "k"}),
        "counterbalanced key": (response + odd) % (response.max() + 1),
        "points": correct * rng.uniform(1, 10, n),
        "noisy points": correct + rng.normal(0, 0.05, n),
        "occasional reward": correct * (rng.random(n) < 0.7),
        "running total": correct.groupby(person).cumsum(),
        "streak": correct.groupby([person, (1 - correct).groupby(person).cumsum()]).cumsum(),
        "with a feature": (response + trials["x2"]) % (response.max() + 1),
        "stay": (response == before(response)).astype(int),
        "in half the trials": correct.where(trials["trial"] > 48, -1),
    }
    honest = {
        "previous correct": before(correct),
        "previous response": before(response),
        "previous feedback": before(trials["feedback"].cat.codes),
        "total so far": before(correct.groupby(person).cumsum()),
        "recent accuracy": before(correct.rolling(5, min_periods=1).mean()),
        "slower errors": rng.lognormal(0.4 * (1 - correct), 0.4),
        "the answer": trials["feedback"].astype(str),
        "exception": (trials["x1"].round() + trials["x2"] + trials["x3"] == 1).astype(int),
        "a feature": trials["x1"],
        "repetition": (lags(trials) == 1).astype(int),
        "exposures": exposures(trials) + (trials["trial"] > 8),
        "time": trials["trial"] * 1.5,
        "first block": trials["trial"] <= 8,
        "the person's accuracy": correct.groupby(person).transform("mean"),
        "noise": rng.normal(size=n),
    }
    return leaking, honest


def refused(trials, columns):
    found = []
    for name, values in columns.items():
        try:
            refuse_leaks(["lapse ~ z"], trials.assign(z=values))
        except cb.InputError as error:
            found += [name] * ("gives away" in str(error))
    return found


@pytest.mark.parametrize("kind", ["plain", "three categories", "no repeats"])
def test_what_gives_away_the_response_is_refused_whatever_its_name(kind):
    leaking = covariates(study(kind))[0]
    if kind == "no repeats":  # there, no two trials show what a feature does to the code
        del leaking["with a feature"]
    assert refused(study(kind), leaking) == list(leaking)


@pytest.mark.parametrize("kind", ["plain", "three categories", "no repeats", "near perfect"])
def test_honest_covariates_are_accepted(kind):
    assert refused(study(kind), covariates(study(kind))[1]) == []


def test_two_columns_that_give_it_away_together_are_refused():
    trials = study("plain")
    layout = np.random.default_rng(0).integers(2, size=len(trials))
    trials = trials.assign(layout=layout, side=layout ^ trials["response"].cat.codes)
    refuse_leaks(["lapse ~ side"], trials)
    with pytest.raises(cb.InputError, match=r"'layout'.* together with 'side' gives away"):
        refuse_leaks(["lapse ~ side", "decay ~ layout"], trials)


def test_only_the_column_at_fault_is_named():
    trials = study("plain").assign(ok=lambda t: t["response"] == t["feedback"])
    (caution,) = leak_cautions("m", ["decay ~ condition", "lapse ~ ok + segment"], trials)
    assert caution.startswith("Column 'ok'")


def test_pooled_counts_cannot_hide_it():
    columns = ["participant", "x1", "x2", "x3", "feedback", "response"]
    pooled = cb.read_trials(study("plain").groupby(columns, observed=True).size().reset_index(name="count"))
    assert refused(pooled, {"correct": pooled["response"] == pooled["feedback"], "x1": pooled["x1"]}) == ["correct"]


def test_whether_right_wrong_feedback_taught_anything_gives_it_away():
    table = study("three categories").assign(ok=lambda t: t["response"] == t["feedback"], x1=lambda t: t.index / 9)
    trials = cb.read_trials(table.drop(columns="feedback"), correct="ok")
    assert refused(trials, {"taught": trials["feedback"].notna(), "late": trials["trial"] > 48}) == ["taught"]


@pytest.mark.parametrize("call", [cb.fit, cb.build_model])
def test_fitting_refuses_it_even_in_a_small_study(call):
    trials = study("plain").query("participant == 'p0'")
    with pytest.raises(cb.InputError, match=r"'ok'.*gives away.*trial before"):
        call(trials.assign(ok=trials["response"] == trials["feedback"]), "exemplar", formulas="lapse ~ ok")


def test_a_fit_that_was_saved_with_one_opens_with_a_caution(tmp_path, monkeypatch):
    trials = study("plain").assign(ok=lambda t: t["response"] == t["feedback"]).query("participant < 'p2'")
    with monkeypatch.context() as released:
        released.setattr("catbayes.specification.leaks._leaks", lambda *_: [])
        fit = cb.fit(trials, "exemplar", formulas="lapse ~ ok", draws=25, max_iterations=1, progress=False)
    fit.attrs["format_version"] = 1
    cb.save(fit, tmp_path / "old.nc")
    (caution, *_) = misfits("old", predictive_checks({"old": cb.load(tmp_path / "old.nc")}))
    assert "'ok'" in caution and "gives away" in caution and "not valid" in caution
