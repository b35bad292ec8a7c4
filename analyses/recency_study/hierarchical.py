"""The Bayesian answer: five hierarchical models on both experiments, and two checks on Experiment 1."""

import pandas as pd

from catbayes.claims import Claim, claims_table, readable_table
from catbayes.reporting.page import Page
from catbayes.verdict import listed, pareto_note, ranking
from recency_study.evidence import ALL_FIVE, TITLES, Evidence, gather, hierarchical_fits
from recency_study.posterior_figures import FIGURES
from recency_study.questions import MARGINS, QUESTIONS
from recency_study.study import Study

_INTRODUCTIONS = {
    "experiment1": (
        "Everyone has their own parameters and lapse rate, drawn from their condition's population. Log "
        "sensitivity and logit prototype share change linearly with segment. forgetting_mixture holds both "
        "accounts, so it shows whether either adds to the other. elpd is the log probability of trials left "
        "out one at a time (PSIS-LOO). Each claim is worded as the paper's account would have it. " + MARGINS
    ),
    "experiment2": "The paper discusses this experiment, with 0, 2 or 4 exceptions, but does not fit it.",
    "experiment1_mean": (
        "Modal prototypes are known from the first trial, which no learner could manage. "
        "Here a prototype is the mean of the items taught so far."
    ),
    "experiment1_blocks": (
        "Power-law segments correlate with lag, so a slope over them can imitate forgetting. "
        "Here both schedules' segments are consecutive blocks of trials."
    ),
}
_COLUMNS = ["model", "elpd_loo", "elpd_diff", "dse", "weight", "p_loo", "high_pareto_k", "converged"]


def _rankings(page: Page, found: Evidence) -> None:
    if doubt := found.doubt(*ALL_FIVE):
        page.text(f"No ranking: {doubt}. Claims that rest on such a fit get no verdict.", "warning")
        return
    page.text(ranking(found.comparison, len(found.people)), "answer")
    tables = dict(iter(found.by_condition.groupby("condition")))
    lines = []
    for condition, own in found.people.groupby("condition"):
        ahead = own["clearly_ahead"].value_counts()
        lines.append(
            f"{own['label'].iloc[0]}. {ranking(tables[condition], len(own))} Person by person, forgetting "
            f"clearly beats the mixture for {ahead.get('forgetting', 0)} of {len(own)}, and clearly loses "
            f"to it for {ahead.get('mixture', 0)}."
        )
    page.points(lines)
    note, matters = pareto_note(found.comparison, found.n_responses)
    page.text(note, "warning" if matters else "")


def _tables(page: Page, found: Evidence) -> None:
    ahead = pd.crosstab(found.people["condition"], found.people["clearly_ahead"])
    tables = {
        "comparison": (
            found.by_condition[["condition", *_COLUMNS]],
            "PSIS-LOO by condition. dse is the standard error of elpd_diff, clustered by person.",
        ),
        "people": (
            ahead.reindex(columns=["forgetting", "mixture", "neither"], fill_value=0).reset_index(),
            "For how many people forgetting or the mixture leads the other by over 4 elpd, with a 95% bootstrap-t "
            "interval over their trials that excludes zero.",
        ),
        "population": (found.population, "Population parameters, with 90% credible intervals."),
        "convergence": (found.convergence, "Each fit's worst R-hat and smallest effective sample size."),
    }
    for name, (table, caption) in tables.items():
        page.table(f"{found.name}_{name}", table, f"{found.title}. {caption}")


def add_set(page: Page, found: Evidence) -> list[Claim]:
    page.section(f"Hierarchical fits: {found.title}")
    page.text(_INTRODUCTIONS[found.name])
    _rankings(page, found)
    claims = []
    for question, answer in QUESTIONS.items():
        if own := answer(found):
            page.heading(question)
            table = readable_table(own).drop(columns=["source", "interval"])
            page.table(f"{found.name}_on_{answer.__name__}", table, "Estimates with 95% intervals")
            claims += own
    page.heading("Figures and tables")
    for draw in FIGURES:
        draw(page, found)
    _tables(page, found)
    return claims


def add_robustness(page: Page, original: list[Claim], variants: dict[str, list[Claim]]) -> None:
    """`variants` holds the same claims as `original`, in the same order, from other fits."""
    page.section("Do Experiment 1's answers survive?")
    table = claims_table(original)[["claim", "where"]]
    for title, claims in {original[0].source: original, **variants}.items():
        table[title] = [f"{claim.verdict}, {claim.estimate}" for claim in claims]
    for title, claims in variants.items():
        pairs = [(a, b) for a, b in zip(original, claims, strict=True) if not (a.withheld or b.withheld)]
        changed = [
            f"“{a.statement}” ({a.where}) goes from {a.verdict} to {b.verdict}"
            for a, b in pairs
            if a.verdict != b.verdict
        ]
        text = f"{title}: {len(pairs) - len(changed)} of {len(claims)} verdicts are unchanged."
        if len(pairs) < len(claims):
            text += f" For want of convergence, {len(claims) - len(pairs)} cannot be compared."
        page.text(text + (f" {listed(changed, len(changed))}." if changed else ""), "answer")
    page.table("robustness", table, "Each verdict, with its estimate and 95% interval, in each set of fits.")


def add(study: Study, page: Page) -> list[Claim]:
    claims = {name: add_set(page, gather(name, hierarchical_fits(study, name))) for name in TITLES}
    variants = {TITLES[name]: own for name, own in claims.items() if name.startswith("experiment1_")}
    add_robustness(page, claims["experiment1"], variants)
    return [claim for own in claims.values() for claim in own]
