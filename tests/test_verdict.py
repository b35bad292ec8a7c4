"""A report names a winner only when it has earned it."""

import itertools
import tomllib

import numpy as np
import pandas as pd
import pytest

import catbayes as cb
from catbayes import verdict
from catbayes.findings import Findings
from catbayes.misfit import misfit
from catbayes.rivals import head_start, rivals_of
from catbayes.trials import validate

NO_RIVALS = pd.DataFrame({"rival": [], "adds": [], "could_overturn": np.array([], bool)})
CUBE = np.array(list(itertools.product([0, 1], repeat=3)))
FIVE_FOUR = np.array(
    [list(map(int, s)) for s in ["1110", "1010", "1011", "1101", "0111", "1100", "0110", "0001", "0000"]]
)


def scores(gap, error, **more):
    columns = {
        "model": ["a", "b"],
        "elpd_loo": [0, -gap],
        "elpd_diff": [0, -gap],
        "dse": [0, error],
        "converged": True,
    }
    return pd.DataFrame(columns | more)


@pytest.mark.parametrize(
    ("gap", "error", "people", "winner"),
    [(30, 10, 30, "a"), (19, 10, 30, None), (3, 0.1, 30, None), (30, 10, 3, None), (30, 10, 1, "a")],
)
def test_no_winner_is_named_from_noise(gap, error, people, winner):
    text, named = verdict.headline(scores(gap, error), people, NO_RIVALS)
    assert named == winner and ("predicts best" in text) == bool(winner)


def test_an_untested_rival_withholds_the_verdict():
    rivals = pd.DataFrame({"rival": ["exemplar_scaling"], "adds": ["scaling"], "could_overturn": [True]})
    assert verdict.headline(scores(300, 10), 30, rivals)[1] is None


@pytest.mark.parametrize(("fall", "doubtful"), [(5, False), (25, True)])
def test_doubtful_trials_are_weighed_against_the_lead(fall, doubtful):
    table = scores(20, 5, high_pareto_k=[3, 1], pareto_fall=[fall, 0], pareto_rise=[0, 1])
    assert verdict.pareto_note(table, 100)[1] == doubtful


def design(items, labels, frequency=1, people=12, blocks=16):
    rng, block = np.random.default_rng(0), np.repeat(np.arange(len(items)), frequency)
    shown = np.concatenate([rng.permutation(block) for _ in range(people * blocks)])
    table = pd.DataFrame(items[shown]).rename(columns=lambda m: f"x{m + 1}")
    table = table.assign(
        participant=np.repeat(np.arange(people), blocks * len(block)), feedback=np.array(list(labels))[shown]
    )
    return validate(table, need_responses=False)


def falling_lapse():
    lapse = pd.DataFrame({"segment": range(1, 11), "lapse": 1 / (1 + np.exp(np.linspace(-2.5, 3.5, 10)))})
    return cb.simulate(design(CUBE, "AABBBBAA"), "exemplar", set={"sensitivity": 15}, parameters=lapse, seed=1)


TRAPS = {
    "exemplar_scaling": lambda: cb.simulate(
        design(FIVE_FOUR, "AAAAABBBB"), "exemplar", set={"sensitivity": 3, "response_scaling": 3}, seed=1
    ),
    "exemplar_lapse": falling_lapse,
    "exemplar_every": lambda: cb.simulate(
        design(CUBE, "AAABABBB", [3, 3, 3, 1, 3, 1, 1, 1], blocks=10),
        "exemplar",
        set={"sensitivity": 3},
        traces="every",
        seed=1,
    ),
}


@pytest.mark.parametrize("truth", TRAPS)
def test_exemplar_data_give_no_verdict_for_prototypes_a_mixture_or_forgetting(truth, tmp_path):
    trials = TRAPS[truth]()
    result = cb.analyse(trials, tmp_path, cores=1)
    assert result.converged
    assert truth in set(result.comparison["model"]) or result.comparison["model"][0] == "exemplar"
    assert "predicts best" not in result.answer or result.answer.startswith("The exemplar")
    coincide = "prototypes coincide" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert coincide == (truth == "exemplar_lapse")
    if truth != "exemplar_scaling":  # of which a prototype model has no need
        assert ("like with like" in result.answer) == result.answer.startswith(f"The {truth} model")


@pytest.mark.parametrize("model", ["prototype", "forgetting", "mixture"])
def test_the_option_that_evens_a_contest_can_be_used_as_written(model):
    trials, leader = TRAPS["exemplar_every"](), cb.model_settings(model)
    rivals = rivals_of(leader, trials)
    assert len(rivals) == 3
    for rival in rivals:
        option = head_start(rival, leader)
        assert (option is None) == ((model, rival.name) == ("prototype", "exemplar_scaling"))
        evened = cb.model_settings(model, **tomllib.loads(option or ""))
        cb.build_model(trials, evened)
        assert head_start(rival, evened) is None


def test_only_rivals_that_suit_the_design_are_tried():
    even = cb.simulate(design(CUBE, "AAAABBBB", people=2), "exemplar", set={"sensitivity": 3}, seed=1)
    leader = cb.model_settings("forgetting", metric="euclidean", set={"decay": 1})
    assert [(own.name, own.metric) for own in rivals_of(leader, even.assign(segment=1))] == [
        ("exemplar_scaling", "euclidean")
    ]
    assert rivals_of(cb.model_settings("exemplar"), even) == []


def test_clear_misfit_is_reported_and_a_good_fit_is_not(tmp_path):
    trials = cb.simulate(design(CUBE, "AAABBBBA", people=6), "exemplar", set={"sensitivity": 12}, seed=1)
    fits = cb.fit_all(trials, tmp_path, "prototype,exemplar", learning=False, cores=1)
    shares = Findings(fits, tmp_path, {}).checks["stimulus"]
    found = {model: misfit(model, own, own["p"].iloc[0]) for model, own in shares.groupby("model")}
    assert "clearly misfits" in found["prototype"] and found["exemplar"] is None
    assert verdict.inseparable(fits | {"twin": fits["exemplar"]}, trials) == ["exemplar from twin"]


def test_a_conditions_winner_must_survive_the_rivals_there(tmp_path):
    forgets = cb.simulate(design(CUBE, "AAABABBB"), "forgetting", set={"sensitivity": 6, "decay": 2}, seed=1)
    parts = {"forgets": forgets, "counts": TRAPS["exemplar_every"]()}
    trials = pd.concat(own.assign(condition=name, participant=name + own["participant"]) for name, own in parts.items())
    fits = cb.fit_all(validate(trials.reset_index(drop=True)), tmp_path, "exemplar,forgetting", learning=False, cores=1)
    answers = Findings(fits, tmp_path, {"cores": 1}).condition_answers
    assert answers["forgets"].startswith("The forgetting model predicts best")
    assert answers["counts"].startswith("No verdict: forgetting scores best here")
    assert "a trace for every presentation" in answers["counts"]
