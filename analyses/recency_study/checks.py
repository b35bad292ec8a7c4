"""Whether Experiment 1's answer would survive a reviewer: recovery, new people, other priors and stronger rivals."""

import pandas as pd
import xarray as xr

import catbayes
from catbayes.claims import Claim, mean_of, share_of
from catbayes.evaluation.recovery_summary import Recovery
from catbayes.families.registry import OFFERS
from catbayes.reporting.checks import add_confusion, add_held_out, add_parameter_recovery, coverage_answer
from catbayes.reporting.page import Page
from catbayes.specification.lending import lend
from catbayes.verdict import listed, ranking
from recency_study.evidence import ALL_FIVE, hierarchical_fits
from recency_study.scores import lead
from recency_study.study import SCHEDULES, Study

ACCOUNTS = ["forgetting", "mixture"]
RECOVERY_PEOPLE, FOLDS, WIDENING = 16, 3, 2.5
_SOURCE = "Experiment 1"


def _leads(study: Study, elpd: pd.DataFrame, rival: str, statement: str, converged: bool) -> list[Claim]:
    """`elpd` has a row per person and model. One test per schedule."""
    wide = elpd.pivot(index="participant", columns="model", values="elpd")
    schedule = study.experiment(1).groupby("participant")["schedule"].first()
    statistic, withheld = lead("forgetting", rival), "" if converged else "a fit did not converge"
    return [
        Claim(_SOURCE, statement, SCHEDULES[str(name)], statistic, mean_of(own), "positive", withheld=withheld)
        for name, own in (wide["forgetting"] - wide[rival]).groupby(schedule)
    ]


def _compare(
    study: Study, page: Page, name: str, fits: dict[str, xr.DataTree], statements: dict[str, str]
) -> list[Claim]:
    table, by_person = (
        catbayes.compare(fits),
        catbayes.compare(fits, "participant").rename(columns={"elpd_loo": "elpd"}),
    )
    if converged := bool(table["converged"].all()):
        page.text(ranking(table, by_person["participant"].nunique()), "answer")
    else:
        page.text(f"No ranking: {listed(table['model'][~table['converged']])} did not converge.", "warning")
    columns = ["condition", "model", "elpd_loo", "elpd_diff", "dse", "converged"]
    page.table(
        name, catbayes.compare(fits, "condition")[columns], "One trial at a time is left out. dse is over people."
    )
    return [claim for rival, text in statements.items() for claim in _leads(study, by_person, rival, text, converged)]


def _recovery(study: Study, page: Page, fits: dict[str, xr.DataTree]) -> list[Claim]:
    page.section("Can the design tell forgetting from a shift of strategy?")
    page.text(
        f"Each simulated study has only {RECOVERY_PEOPLE} people, on the participants' own sequences. "
        "The real study is larger, so it should separate the models at least as well."
    )
    four = {name: fits[name] for name in ALL_FIVE[:4]}
    result = catbayes.recover(
        study.experiment(1), study.fits / "recovery", fits=four, participants=RECOVERY_PEOPLE, running=study.running
    )
    add_confusion(page, result)
    page.heading("Are the parameters recovered?")
    rows = [
        catbayes.recover(study.experiment(1), study.fits / "coverage" / name, fits=[fit], running=study.running).rows
        for name, fit in four.items()
    ]
    whole = Recovery(pd.concat(rows, ignore_index=True))
    page.text(coverage_answer(whole), "answer" if whole.converged else "warning")
    page.text(
        f"These studies have all {rows[0].attrs['people']} participants' sequences, and each is fitted by its own "
        "model only. With more people, the priors weigh less."
    )
    add_parameter_recovery(page, whole)
    own = result.winners[result.winners["generating"].isin(ACCOUNTS)]
    found = share_of(own["best"] == own["generating"])
    estimate = found._replace(
        mean=found.mean - 0.5, low=found.low - 0.5, high=found.high - 0.5, interval=f"binomial, {len(own)} studies"
    )
    statement = "The design can tell forgetting from a shift of strategy"
    statistic = "share of simulated studies won by the generating account, minus a half"
    withheld = "" if own["converged"].all() else "a fit did not converge"
    return [Claim("Simulated studies", statement, "Both schedules", statistic, estimate, "positive", withheld=withheld)]


def _new_people(study: Study, page: Page) -> list[Claim]:
    page.section("Held-out people")
    result = catbayes.cross_validate(
        study.experiment(1), study.fits / "held_out", ACCOUNTS, folds=FOLDS, prototypes="modal", running=study.running
    )
    add_held_out(page, result, by_person=False)
    return _leads(
        study, result.people, "mixture", "Forgetting predicts new people better than the mixture", result.converged
    )


def _other_priors(study: Study, page: Page, fits: dict[str, xr.DataTree]) -> list[Claim]:
    page.section("Other priors")
    page.text(f"Both accounts are fitted again, with every prior {WIDENING} times as wide.")
    defaults = catbayes.build_model(study.experiment(1), "forgetting_mixture").hierarchy.priors
    wider = {
        name: catbayes.Prior(own.family, *own.args[:-1], WIDENING * own.args[-1]) for name, own in defaults.items()
    }
    refits = catbayes.fit_all(
        study.experiment(1),
        study.fits / "wide_priors",
        ACCOUNTS,
        prototypes="modal",
        priors=wider,
        running=study.running,
    )
    claims = _compare(
        study, page, "wide_priors", refits, {"mixture": "Forgetting beats the mixture under wider priors"}
    )
    tables = {"default": catbayes.contrasts(fits["forgetting"]), "wide": catbayes.contrasts(refits["forgetting"])}
    table = pd.concat(tables, names=["priors"]).reset_index("priors").query("element == ''").drop(columns="element")
    page.table(
        "wide_prior_contrasts", table, "The forgetting model's differences between schedules, with 90% intervals."
    )
    return claims


def _rivals(study: Study, page: Page, fits: dict[str, xr.DataTree]) -> list[Claim]:
    page.section("Stronger rivals")
    page.text(
        "Exemplar models without forgetting, given response scaling, a changing lapse, or a trace per presentation. "
        "Forgetting is given none of these, so its lead here is a cautious one, and a loss would not count against it."
    )
    rivals = [lend(catbayes.model_settings("exemplar"), [option], study.experiment(1)) for option in OFFERS]
    found = catbayes.fit_all(study.experiment(1), study.fits / "rivals", rivals, running=study.running)
    statements = {name: f"Forgetting beats {name}" for name in found}
    return _compare(study, page, "rivals", {name: fits[name] for name in ACCOUNTS} | found, statements)


def add(study: Study, page: Page) -> list[Claim]:
    fits = hierarchical_fits(study, "experiment1")
    return [
        *_recovery(study, page, fits),
        *_new_people(study, page),
        *_other_priors(study, page, fits),
        *_rivals(study, page, fits),
    ]
