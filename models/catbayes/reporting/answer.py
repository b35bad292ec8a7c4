"""The top of an analysis report: the answer, and whether to trust it."""

import pandas as pd

from catbayes import verdict
from catbayes.evaluation.comparison import SMALLEST_DIFFERENCE
from catbayes.evaluation.prior_sensitivity import SENSITIVE
from catbayes.families.design import Design
from catbayes.inference.convergence import convergence_table
from catbayes.reporting import fairness
from catbayes.reporting.findings import Findings
from catbayes.reporting.page import Page
from catbayes.support.wording import in_words, listed, named_condition


def _variables(table: pd.DataFrame) -> str:
    return listed(f"the {in_words(name)}" for name in table["variable"])


def _trust(found: Findings) -> list[str]:
    table, notes = convergence_table(found.fits), []
    if table["converged"].all():
        notes.append(
            f"Every fit converged: the worst population R-hat is {table['population_rhat'].max():.3f}, the smallest "
            f"population ESS is {table[['population_ess_bulk', 'population_ess_tail']].min(axis=None):,.0f}, and the "
            f"worst participant-level R-hat is {table['participant_rhat'].max():.3f}."
        )
    pareto, doubtful = verdict.pareto_note(found.comparison, found.n_responses)
    notes += [pareto * (not doubtful), fairness.offer_note(found.rivals)]
    best = {account: found.fits[entry.name] for account, entry in found.overall.best.items()}
    if pairs := verdict.inseparable(best, found.trials):
        notes.append(f"As fitted, this design cannot separate {listed(pairs)}: their predictions are almost the same.")
    said = (own.family.notes(Design(found.trials, own.options)) for own in found.rivals.accounts.values())
    notes += dict.fromkeys(note for own in said for note in own)
    if sequential := [name for name, own in found.rivals.accounts.items() if own.family.depends_on_responses]:
        notes.append(
            f"In {listed(sequential)}, predictions depend on the person's earlier responses. Each leave-one-out term "
            "then scores the next response given those, which a model that ignores them cannot use. "
            "`cross-validate` scores whole people exactly."
        )
    for model, own in found.prior_influence.groupby("model", sort=False):
        if own["unmoved"].any():
            notes.append(f"In {model}, {_variables(own[own['unmoved']])} hardly moved from the prior.")
    own = found.prior_influence.query("model == @found.leader")
    own = own[own["power_scaling"] > SENSITIVE]
    if len(own):
        notes.append(f"In {found.leader}, the priors have some influence on {_variables(own)}.")
    if found.trials.attrs.get("feedback_depends_on_response"):
        notes.append(
            "Feedback said only right or wrong, so memory depends on the responses. Leave-one-out scores and "
            "simulations take the recorded feedback as given."
        )
    return [note for note in notes if note]


def add_answer(page: Page, found: Findings) -> None:
    page.section("The answer")
    page.text(found.answer, "warning" if found.withheld else "answer")
    for caution in found.cautions:
        page.text(caution, "warning")
    errors = (
        f"over the {found.people:,} participants" if found.people > 1 else "over trials, as there is one participant"
    )
    page.text(
        "elpd is the summed log probability that a model gives to responses it was not fitted to; higher is better. "
        f"One trial at a time is held out, from people whose other trials are known. Standard errors are {errors}. "
        f"A lead is clear if it exceeds {SMALLEST_DIFFERENCE} and its 95% bootstrap-t interval excludes zero."
    )
    if found.condition_answers and len(found.fits) > 1:
        page.heading("By condition")
        page.points(f"{named_condition(condition)}. {answer}" for condition, answer in found.condition_answers.items())
    page.heading("Can it be trusted?")
    page.points(_trust(found))
