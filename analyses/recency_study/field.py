"""Is recency sufficient against the whole field: learners that are driven by error, and people who differ in kind?"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import catbayes as cb
from catbayes.claims import Claim, posterior_of
from catbayes.evaluation.rivals import Rivals
from catbayes.reporting import figures
from catbayes.reporting.page import Page
from catbayes.reporting.strategies import strategies_answer
from catbayes.specification.lending import lend
from catbayes.verdict import listed
from recency_study.evidence import ALL_FIVE
from recency_study.own_responses import OWN_RESPONSES
from recency_study.scores import Scores
from recency_study.study import SCHEDULES, Study

AT_BEST, SIMULATED, MIXED = "Experiment 1, each at its best", "Simulated ALCOVE learners", "Experiment 1, strategies"
RESPONSES, SECOND = "Experiment 1, remembered responses", "Experiment 2, with ALCOVE"
LEARNERS = ["alcove", "delta"]
STRATEGIES = ["guessing", "prototype", "forgetting", "alcove"]
SHIFT, SHARE = "change in logit prototype share over all segments", "share who follow alcove, control minus power law"
FIGURE = "field"


def _fit(study: Study, trials: pd.DataFrame, folder: Path, models: list[Any]) -> dict[str, xr.DataTree]:
    return cb.fit_all(trials, folder, models, running=study.running, prototypes="modal")


def at_their_best(
    trials: pd.DataFrame, folder: Path, fits: dict[str, xr.DataTree], running: cb.Running
) -> dict[str, xr.DataTree]:
    """Each account's best fit. `analyse` would sample only the variants that could change who leads, but here the
    accounts behind the leader are compared too."""
    rivals = Rivals(fits, trials, folder / "saved")
    variants = [lend(rivals.accounts[name], hope.loan.options, trials) for name, hope in rivals.contest.hopes.items()]
    fits = fits | (cb.fit_all(trials, folder, variants, running=running) if variants else {})
    return {name: fits[own.name] for name, own in Rivals(fits, trials, None, screens=False).contest.best.items()}


def _against_each(scores: Scores) -> list[Claim]:
    return [
        *scores.leads("forgetting", "mixture", "At their best, forgetting predicts better than the mixture"),
        *(
            claim
            for name in LEARNERS
            for claim in scores.leads("forgetting", name, f"Forgetting predicts better than {name}")
        ),
        *scores.leads("mixture", "alcove", "The mixture predicts better than alcove"),
    ]


def _like_with_like(study: Study, page: Page, plain: dict[str, xr.DataTree]) -> list[Claim]:
    page.section("Against the whole field")
    if failed := [name for name, fit in plain.items() if not fit.attrs["converged"]]:
        doubt = f"{listed(failed)} did not converge, so no options could be lent"
        page.text(f"No ranking: {doubt}.", "warning")
        return [replace(own, withheld=doubt) for own in _against_each(Scores.of(AT_BEST, plain))]
    best = at_their_best(study.experiment(1), study.fits / "experiment1", plain, study.running)
    scores = Scores.of(AT_BEST, best)
    page.text(
        "ALCOVE and the delta rule learn from their errors. Each has one system, with neither prototypes nor "
        "forgetting. Every model was offered response scaling, a changing lapse and a trace per presentation, as far "
        "as it can take them. The variant that quick fits favoured was sampled, and the better fit stands for "
        f"the model: {listed([fit.attrs['name'] for fit in best.values()], len(best))}."
    )
    scores.add(page, FIGURE)
    return _against_each(scores)


def _looks_like_a_shift(study: Study, page: Page, alcove: xr.DataTree) -> list[Claim]:
    page.section("Would a single learner look like a shift of strategy?")
    real = study.experiment(1)
    trials = cb.simulate(real, alcove, seed=study.seed).query("schedule == 'control'").reset_index(drop=True)
    fits = _fit(study, trials, study.fits / "simulated_alcove", ["forgetting", "mixture"])
    scores, where = Scores.of(SIMULATED, fits), SCHEDULES["control"]
    shift = posterior_of(fits["mixture"]["posterior"]["prototype_share_slope_mean"])
    page.text(
        "The responses in this section are simulated: those of ALCOVE, with each control participant's parameters "
        "from one posterior draw. If the mixture wins on them too, and its prototype share falls, then its win on "
        f"people is no evidence of two systems. The {SHIFT} is {shift}."
    )
    scores.add(page, "simulated_alcove", simulated=True)
    doubt = scores.doubt("mixture") or ("" if alcove.attrs["converged"] else "alcove did not converge")
    return [
        *scores.leads("mixture", "forgetting", "On ALCOVE's responses, the mixture predicts better than forgetting"),
        Claim(SIMULATED, "On ALCOVE's responses, the prototype share falls", where, SHIFT, shift, "negative", 0, doubt),
    ]


def _strategies(study: Study, page: Page) -> list[Claim]:
    page.section("Who follows which model?")
    found = cb.strategies(
        study.experiment(1), study.fits / "experiment1", STRATEGIES, running=study.running, prototypes="modal"
    )
    page.text(strategies_answer(found, name_people=False), "answer" if found.converged else "warning")
    page.text("Each person follows one of the plain models throughout, and each model has its members' population.")
    page.draw(figures.strategy_frequencies, found, "Each model's share. Bars are 90% credible intervals.")
    page.table("strategy_frequencies", found.frequencies, "", show=False)
    page.table(
        "strategy_comparison", found.comparison.drop(columns="carried_by"), "The mixture beside each model alone"
    )
    control, power_law = (found.posterior[f"frequency[{schedule}, alcove]"] for schedule in SCHEDULES)
    gap, doubt = posterior_of(np.subtract(control, power_law)), "" if found.converged else "a fit did not converge"
    return [Claim(MIXED, "More people follow alcove in control", "Both schedules", SHARE, gap, "positive", 0, doubt)]


def _own_responses(study: Study, page: Page, plain: dict[str, xr.DataTree]) -> list[Claim]:
    page.section("Remembering one's own responses")
    model = {"model": OWN_RESPONSES, "formulas": "sensitivity ~ 0 + condition + condition:segment"}
    fits = cb.fit_all(study.experiment(1), study.fits / "experiment1", [model], running=study.running)
    scores = Scores.of(RESPONSES, {name: plain[name] for name in ("forgetting", "mixture", "alcove")} | fits)
    page.text(
        "own_responses is forgetting, in which a trace also holds the last response to its item, with a weight of its "
        "own. It sees each person's earlier responses, which the other models do not. So it gains from anything that "
        "they miss about a person and an item, and a lead need not show that responses are remembered."
    )
    scores.add(page, "own_responses")
    name = OWN_RESPONSES.name
    return [
        *scores.leads(name, "forgetting", "Remembering responses improves forgetting"),
        *scores.leads(name, "mixture", "With remembered responses, forgetting predicts better than the mixture"),
    ]


def _second_experiment(study: Study, page: Page) -> list[Claim]:
    page.section("ALCOVE in Experiment 2")
    fits = _fit(study, study.experiment(2), study.fits / "experiment2", [*ALL_FIVE[2:], "alcove"])
    scores = Scores.of(SECOND, fits)
    page.text("No model is lent any option here.")
    scores.add(page, "experiment2_field")
    return scores.leads("forgetting", "alcove", "Forgetting predicts better than alcove")


def add(study: Study, page: Page) -> list[Claim]:
    plain = _fit(study, study.experiment(1), study.fits / "experiment1", [*ALL_FIVE, *LEARNERS])
    return [
        *_like_with_like(study, page, plain),
        *_looks_like_a_shift(study, page, plain["alcove"]),
        *_strategies(study, page),
        *_own_responses(study, page, plain),
        *_second_experiment(study, page),
    ]
