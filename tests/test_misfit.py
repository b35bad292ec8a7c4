"""Predictive checks: what they catch, and that they leave a true model alone."""

import itertools

import numpy as np
import pandas as pd
import pytest

import catbayes as cb
from catbayes.evaluation.misfit import misfits, predictive_checks
from catbayes.evaluation.response_groups import response_groups
from catbayes.trials import validate
from catbayes.trials.feature_space import find_stimuli
from designs import small_design

VALUES = {"sensitivity": 8, "lapse": 0.1}


def checks_of(trials, **options):
    """Only the sensitivity is estimated, which a few iterations settle."""
    n_features = len(trials.attrs["features"])
    fixed = {"lapse": VALUES["lapse"], "attention": [1 / n_features] * n_features}
    fit = cb.fit(trials, "exemplar", set=fixed, learning=False, draws=50, max_iterations=1, progress=False, **options)
    return predictive_checks({"exemplar": fit})


def reassigned(trials, rows, share, to, seed=0):
    chosen = rows & (np.random.default_rng(seed).random(len(trials)) < share)
    return trials.assign(response=trials["response"].mask(chosen, to))


def three_quadrants(people=20, swapped=False):
    """Six repeated training items in three quadrants of XOR, then probes that never repeat, in all four."""
    rng, parts = np.random.default_rng(1), []
    items = np.array([[0.1, 0.1], [0.3, 0.3], [0.1, 0.9], [0.3, 0.7], [0.9, 0.1], [0.7, 0.3]])
    for person in range(people):
        shown = np.concatenate([rng.permutation(6) for _ in range(10)])
        labels = np.array(list("BBAAAA" if swapped and person % 2 else "AABBBB"))[shown]
        table = pd.DataFrame(np.vstack([items[shown], rng.random((40, 2))]), columns=["x1", "x2"])
        parts.append(table.assign(participant=person, feedback=pd.Series(labels)))
    return cb.simulate(pd.concat(parts, ignore_index=True), "exemplar", set=VALUES, seed=2)


def untrained(trials):
    return (trials["x1"] > 0.5) & (trials["x2"] > 0.5)


def test_a_true_model_is_left_alone_and_every_response_is_checked():
    trials = three_quadrants()
    checks = checks_of(trials)
    assert misfits("exemplar", checks) == []
    assert checks["stimulus"].groupby("phase")["n"].sum().to_dict() == {"training": 1200, "transfer": 800}
    assert checks["stimulus"].query("phase == 'training'")["stimulus"].nunique() == 6


@pytest.mark.parametrize("swapped", [False, True])
def test_a_miss_on_sparse_transfer_trials_is_reported_however_the_labels_were_counterbalanced(swapped):
    trials = three_quadrants(swapped=swapped)
    # The answer of the far quadrant, as XOR would have it. Pooled over both labellings, the gaps would cancel.
    far = trials["participant"].map(trials.query("x1 == 0.1 and x2 == 0.1").groupby("participant")["feedback"].first())
    checks = checks_of(reassigned(trials, untrained(trials), 0.45, far))
    assert "transfer responses to region (x1 0." in misfits("exemplar", checks)[0]
    worst = checks["misfit"].query("check == 'stimuli'").iloc[0]
    assert abs(worst["observed"] - worst["predicted"]) > 0.15


def test_a_gap_of_eight_points_on_one_item_type_is_reported():
    design = small_design(people=24, blocks=30).assign(category=lambda t: t["feedback"])
    transfer = design["trial"] > 40
    design = design.assign(
        feedback=design["feedback"].mask(transfer),
        item_type=np.where(transfer, np.random.default_rng(0).choice([2, 3, 4, 5], len(design)), 1),
    )
    trials = cb.simulate(design, "exemplar", set=VALUES, seed=1)
    fifth = trials[trials["item_type"] == "5"]
    spoiled = fifth[fifth["response"] == fifth["category"]].sample(int(0.1 * len(fifth)), random_state=0)
    trials.loc[spoiled.index, "response"] = np.where(spoiled["category"] == "A", "B", "A")
    checks = checks_of(trials)
    found = checks["item"].query("item_type == '5'")
    assert np.average(found["predicted"] - found["observed"], weights=found["n"]) == pytest.approx(0.08, abs=0.02)
    assert any("item types" in text and "responses to item type 5" in text for text in misfits("exemplar", checks))


def test_a_missed_learning_curve_is_reported():
    trials = cb.simulate(small_design(people=20, blocks=12), "exemplar", set={"sensitivity": 12}, seed=1)
    guesses = pd.Series(np.random.default_rng(1).choice(["A", "B"], len(trials)))
    cautions = misfits("exemplar", checks_of(reassigned(trials, trials["segment"] == 5, 1, guesses)))
    assert any("the learning curve" in text and "in segment 5" in text for text in cautions)


def test_runs_that_label_a_stimulus_differently_are_not_pooled():
    cube = pd.DataFrame(list(itertools.product([0, 1], repeat=3)) * 10, columns=["x1", "x2", "x3"])
    runs = [cube.assign(run=name, feedback=cube[name], response=cube[name]) for name in ("x1", "x2")]
    trials = validate(pd.concat(runs, ignore_index=True).assign(participant="p"))
    table = response_groups(trials, find_stimuli(trials)).assign(taught=trials["feedback"])
    groups = table.groupby(["taught_as", "stimulus"])["taught"].nunique()
    assert len(groups) == 12 and (groups == 1).all()


@pytest.mark.parametrize("category", [["category"], []])
def test_errors_under_right_wrong_feedback_stay_in_training(category):
    design = small_design(people=2, blocks=12, n_categories=3).assign(category=lambda t: t["feedback"])
    trials = cb.simulate(design, "exemplar", set={"sensitivity": 4}, seed=1)
    table = trials.assign(ok=trials["response"] == trials["category"])
    columns = ["participant", "trial", "x1", "x2", "x3", "response", "ok", *category]
    trials = cb.read_trials(table[columns], correct="ok", no_feedback="trial > 72")
    groups = response_groups(trials, find_stimuli(trials))
    early = trials["trial"] < 60
    assert not table["ok"][early].all() and (groups["phase"][early] == "training").all()
    assert (groups["phase"][trials["trial"] > 72] == "transfer").all()
    known = groups["answer"] >= 0
    assert known.mean() > 0.9 and (groups["answer"] == design["category"].cat.codes)[known].all()
