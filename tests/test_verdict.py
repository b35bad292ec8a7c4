"""A report names a winner only when it has earned it."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import catbayes as cb
from catbayes import verdict
from catbayes.evaluation.comparison import gaps_from_best
from catbayes.evaluation.contest import Contest, Entry
from catbayes.evaluation.rivals import Rivals
from catbayes.families.design import Design
from catbayes.reporting import fairness
from catbayes.reporting.findings import Findings
from catbayes.running.options import Running
from catbayes.saving.folder import Results
from catbayes.specification.lending import Loan
from catbayes.specification.variants import resolve_models
from catbayes.trials import validate
from catbayes.workflows.analysis import fit_fairly
from catbayes.workflows.runs import Run
from designs import small_fit, small_study

NO_RIVALS = pd.DataFrame({"rival": [], "adds": [], "could_overturn": np.array([], bool)})
CUBE = np.array(list(itertools.product([0, 1], repeat=3)))
ACCOUNTS = {name: cb.model_settings(name) for name in ("prototype", "exemplar", "forgetting", "mixture")}


def scores(gap, error, **more):
    columns = {"model": ["a", "b"], "elpd_loo": [0, -gap], "elpd_diff": [0, -gap], "dse": [0, error]}
    return pd.DataFrame(columns | {"converged": True} | more)


@pytest.mark.parametrize(
    ("gap", "error", "people", "winner"),
    [(30, 10, 30, "a"), (19, 10, 30, None), (3, 0.1, 30, None), (30, 10, 3, None), (30, 10, 1, "a")],
)
def test_no_winner_is_named_from_noise_in_a_script_s_own_table(gap, error, people, winner):
    text, named = verdict.headline(scores(gap, error), people, NO_RIVALS)
    assert named == winner and ("predicts best" in text) == bool(winner)


def ranked(leads):
    elpd, people = np.array([leads, np.zeros(len(leads))]), np.array([f"p{i}" for i in range(len(leads))])
    return verdict.ranking(pd.DataFrame({"model": ["a", "b"], **gaps_from_best(elpd, people)}), len(leads))


def test_the_test_follows_the_skew_and_names_a_person_who_carries_a_lead():
    carried = ranked([0.5, 1, 1, 1.5, 2, 2, 3, 4, 6, 60])  # t is only 1.4
    assert carried.startswith("The a model predicts best") and "participant p9 alone" in carried
    assert ranked([3, 3.2, 3.4, 3.1, 3.3, 2.9, 3, 3.2, -1, -4]).startswith("No winner")  # t is 2.5
    assert "carries" not in ranked([5, 6, 7, 8, 9, 20])


@pytest.mark.parametrize(("fall", "doubtful"), [(5, False), (25, True)])
def test_doubtful_trials_are_weighed_against_the_lead(fall, doubtful):
    table = scores(20, 5, high_pareto_k=[3, 1], pareto_fall=[fall, 0], pareto_rise=[0, 1], pareto_limit=0.615)
    note, matters = verdict.pareto_note(table, 100)
    assert matters == doubtful and "above 0.62" in note


def contest(sampled, overshoot=0, **estimated):
    """Twenty people, and entries with these totals. Two accounts differ with a standard error of about 4."""
    entries = []
    for name, total in (sampled | estimated).items():
        account, *options = name.split("_")
        noise = np.random.default_rng(list(ACCOUNTS).index(account)).normal(0, 0.65, 20)
        elpd, loan = total / 20 + noise - noise.mean(), Loan(account, tuple(options))
        entries.append(Entry(loan, name, elpd, name in sampled, np.full(20, overshoot / 20)))
    return Contest(entries, np.arange(20))


@pytest.mark.parametrize(
    ("exemplar", "estimated", "needed"),
    [
        (-100, {"exemplar_lapse": -60, "forgetting_lapse": 50}, []),  # nobody comes near
        (-100, {"exemplar_lapse": -15}, ["exemplar_lapse"]),  # a quick fit is given the benefit of the doubt
        (-100, {"exemplar_lapse": -60, "overshoot": 50}, ["exemplar_lapse"]),  # and more where it is known to err
        (-100, {"exemplar_lapse": 10, "forgetting_lapse": 110}, ["forgetting_lapse"]),  # the leader's gain settles it
        (-100, {"exemplar_lapse": 100, "forgetting_lapse": 101}, ["forgetting_lapse", "exemplar_lapse"]),
        (-100, {"exemplar_lapse": 50, "exemplar_scaling_lapse": 51}, ["exemplar_lapse"]),  # scaling adds nothing
        (-100, {"exemplar_lapse": -70, "exemplar_scaling_lapse": 0}, ["exemplar_scaling_lapse"]),
        (-1, {"exemplar_lapse": 9, "forgetting_lapse": 9}, []),  # the same tie either way
        (-1, {"exemplar_every": 40}, ["exemplar_every"]),
        (-1, {"exemplar_every": 0.5}, []),
    ],
)
def test_only_what_could_change_the_answer_is_sampled(exemplar, estimated, needed):
    found = contest({"forgetting": 0, "exemplar": exemplar}, **estimated)
    assert ["_".join([account, *options]) for account, options in found.needed] == needed
    text, winner = fairness.answer(found, ACCOUNTS)
    assert text.startswith("No verdict") == bool(needed) and all(name in text for name in needed)
    assert winner == ("forgetting" if exemplar == -100 and not needed else None)


def test_an_account_does_not_tie_with_its_own_variants():
    found = contest({"forgetting": -1, "forgetting_lapse": 0, "exemplar": -90, "exemplar_lapse": -50})
    text, winner = fairness.answer(found, ACCOUNTS)
    assert winner == "forgetting" and "leads exemplar by 50.0" in text and "exemplar, each with a lapse" in text


def test_gains_that_were_not_sampled_are_told():
    found = contest({"forgetting": 0, "exemplar": -100}, exemplar_lapse=-60, forgetting_every=50)
    assert "forgetting about 50 and exemplar about 40" in fairness.answer(found, ACCOUNTS)[0]
    assert 'fit it with traces="every"' in fairness.unused_gain(found, small_study(), ACCOUNTS)


@pytest.mark.parametrize(
    ("tied", "simplest"),
    [
        (["mixture", "forgetting", "exemplar"], "exemplar"),
        (["mixture", "prototype"], "prototype"),
        (["forgetting", "prototype"], None),
        (["mixture", "prototype", "exemplar"], None),
    ],
)
def test_a_tie_with_larger_models_names_the_simplest_but_no_winner(tied, simplest):
    text, winner = fairness.answer(contest(dict.fromkeys(ACCOUNTS, -100) | dict.fromkeys(tied, 0)), ACCOUNTS)
    assert winner is None and (f"simplest of these is {simplest}" in text if simplest else "simplest" not in text)


def test_fits_with_the_same_predictions_are_called_inseparable():
    fit = small_fit("exemplar")
    opposite = fit.copy(deep=True)
    opposite["scores"]["probability"].values[:] = 1 - fit["scores"]["probability"].values
    assert verdict.inseparable({"a": fit, "opposite": opposite, "twin": fit}, small_study()) == ["a from twin"]


def design(labels, frequency=1, people=8, blocks=20):
    rng, block = np.random.default_rng(0), np.repeat(np.arange(len(CUBE)), frequency)
    shown = np.concatenate([rng.permutation(block) for _ in range(people * blocks)])
    table = pd.DataFrame(CUBE[shown], columns=["x1", "x2", "x3"]).assign(
        participant=np.repeat(np.arange(people), blocks * len(block)), feedback=np.array(list(labels))[shown]
    )
    return validate(table, need_responses=False)


def test_prototypes_that_coincide_are_found():
    account = ACCOUNTS["prototype"]
    (note,), none = (account.family.notes(Design(design(own), account.options)) for own in ("AABBBBAA", "AAAABBBB"))
    assert "prototypes coincide, so" in note and none == []


def fairly(trials, folder, models, **options):
    run = Run(Results(folder), validate(trials), Running(cores=1))
    with run.analysing(resolve_models(models, options, run.trials), None) as fits:
        return fit_fairly(run, fits)


@pytest.fixture(scope="module")
def two_accounts(tmp_path_factory):
    """One group forgets. The other counts presentations, which forgetting imitates when exemplars cannot."""
    forgets = cb.simulate(design("AAABABBB"), "forgetting", set={"sensitivity": 6, "decay": 2}, seed=1)
    unequal = design("AAABABBB", [5, 5, 5, 1, 5, 1, 1, 1], blocks=5)
    counts = cb.simulate(unequal, "exemplar", set={"sensitivity": 3}, traces="every", seed=1)
    parts = {"forgets": forgets, "counts": counts}
    trials = pd.concat(own.assign(condition=name, participant=name + own["participant"]) for name, own in parts.items())
    options = {"learning": False, "set": {"response_scaling": 1, "lapse": 0.01, "attention": [1 / 3] * 3}}
    return fairly(trials.reset_index(drop=True), tmp_path_factory.mktemp("two"), "exemplar,forgetting", **options)


def test_each_condition_gets_its_own_fair_answer(two_accounts):
    assert "exemplar_every" in two_accounts.fits and not two_accounts.rivals.needed
    assert two_accounts.condition_answers["forgets"].startswith("The forgetting model predicts best")
    assert "exemplar" in two_accounts.rivals.by_condition["counts"].standing


def test_without_the_needed_variant_that_condition_gets_no_verdict(two_accounts, tmp_path):
    plain = {name: two_accounts.fits[name] for name in ("exemplar", "forgetting")}
    answer = Findings(plain, tmp_path, {}).condition_answers["counts"]
    assert answer.startswith("No verdict") and "exemplar_every (a trace for every presentation)" in answer


@pytest.fixture(scope="module")
def falling_lapse(tmp_path_factory):
    """People forget, and guess at first. The user has taken a usual name for a model of their own."""
    lapse = pd.DataFrame({"segment": range(1, 11), "lapse": expit(np.linspace(4, -6, 10))})
    values = {"sensitivity": 12, "decay": 2}
    trials = cb.simulate(design("AAABABBB", blocks=30), "forgetting", set=values, parameters=lapse, seed=1)
    own = {"name": "forgetting_lapse", "model": "exemplar", "formulas": "lapse ~ segment"}
    fixed = {"response_scaling": 1, "attention": [1 / 3] * 3, "sensitivity": 12}
    return fairly(trials, tmp_path_factory.mktemp("lapse"), [own, "forgetting"], set=fixed, traces="latest")


def test_the_true_account_wins_once_it_has_its_rival_s_option(falling_lapse):
    assert list(falling_lapse.comparison["model"]) == ["forgetting-lapse", "forgetting_lapse", "forgetting"]
    assert falling_lapse.winner == "forgetting" and falling_lapse.leader == "forgetting-lapse"


def test_a_quick_fit_foresees_the_sampled_gain(falling_lapse):
    plain = {name: falling_lapse.fits[name] for name in ("forgetting", "forgetting_lapse")}
    foreseen = Rivals(plain, falling_lapse.trials, None).contest.hopes["forgetting"].total
    elpd = falling_lapse.comparison.set_index("model")["elpd_loo"]
    assert foreseen - elpd["forgetting"] == pytest.approx(elpd["forgetting-lapse"] - elpd["forgetting"], rel=0.05)


def test_a_rival_that_won_in_format_1_is_no_winner_until_the_others_have_its_option(falling_lapse, tmp_path):
    rival = falling_lapse.fits["forgetting_lapse"].copy()
    settings = json.loads(rival.attrs["settings"]) | {"name": "exemplar_lapse"}
    rival.attrs = rival.attrs | {"format_version": 1, "name": "exemplar_lapse", "settings": json.dumps(settings)}
    fits = {"exemplar_lapse": rival, "forgetting": falling_lapse.fits["forgetting"]}
    found = Findings(fits, tmp_path, {})
    assert list(found.overall.best) == ["exemplar", "forgetting"] and found.winner is None
    assert found.answer.startswith("No verdict") and "forgetting_lapse (a lapse that" in found.answer
    assert Findings(fits | {"lent": falling_lapse.fits["forgetting-lapse"]}, tmp_path, {}).winner == "forgetting"


def test_a_saved_fit_whose_formula_gives_away_the_response_gets_no_verdict(tmp_path):
    trials = small_study().assign(right=lambda table: (table["response"] == table["feedback"]) * 1)
    fits = {name: small_fit(name).copy() for name in ("exemplar", "forgetting")}
    settings = json.dumps({"model": "exemplar", "formulas": ["lapse ~ right"]})
    fits["exemplar"].attrs = fits["exemplar"].attrs | {"format_version": 1, "settings": settings}
    found = Findings(fits, tmp_path, {})
    found.trials = validate(trials)
    assert found.winner is None and found.answer == "No verdict: a formula of exemplar gives away the response."
    assert "exemplar are therefore not valid" in found.cautions[0]
