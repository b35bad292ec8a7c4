"""The top of an analysis report: the answer, and whether to trust it."""

from catbayes import verdict
from catbayes.convergence import convergence_table
from catbayes.findings import Findings
from catbayes.misfit import misfits
from catbayes.prior_checks import SENSITIVE
from catbayes.reporting.page import Page
from catbayes.trials import summarise
from catbayes.verdict import listed


def _rival_note(found: Findings) -> str:
    joined = found.challenges["rival"].isin(found.fits)
    parts = []
    if joined.any():
        which = listed(found.challenges["rival"][joined] + " (" + found.challenges["adds"][joined] + ")")
        parts.append(f"To test {found.challenged}, the comparison includes {which}.")
    if (beaten := ~joined & ~found.challenges["could_overturn"]).any():
        parts.append(
            f"In quick likelihood fits, {listed(found.challenges['rival'][beaten])} fell clearly short of it."
            if parts
            else f"In quick likelihood fits, {listed(found.challenges['rival'][beaten])} fell clearly "
            f"short of {found.challenged}."
        )
    return " ".join(parts)


def cautions(found: Findings) -> list[str]:
    """What must be read together with the headline."""
    pareto, doubtful = verdict.pareto_note(found.comparison, found.n_responses)
    missed = misfits(found.leader, found.checks) if found.comparison["converged"].all() else []
    return [text for text in (*missed, pareto if doubtful else None, *summarise(found.trials).warnings) if text]


def _trust(found: Findings) -> list[str]:
    table, notes = convergence_table(found.fits), []
    if table["converged"].all():
        notes.append(
            f"Every fit converged: the worst population R-hat is {table['population_rhat'].max():.3f}, the smallest "
            f"population ESS is {table[['population_ess_bulk', 'population_ess_tail']].min(axis=None):,.0f}, and the "
            f"worst participant-level R-hat is {table['participant_rhat'].max():.3f}."
        )
    pareto, doubtful = verdict.pareto_note(found.comparison, found.n_responses)
    notes += [pareto * (not doubtful), _rival_note(found)]
    if pairs := verdict.inseparable(found.fits, found.trials):
        notes.append(f"As fitted, this design cannot separate {listed(pairs)}: their predictions are almost the same.")
    with_prototypes = [settings for settings in found.settings.values() if settings.family.prototypes]
    if with_prototypes and (conditions := verdict.coinciding_prototypes(found.trials, with_prototypes[0])):
        where = "" if conditions == ["all"] else f" in condition{'s' * (len(conditions) > 1)} {listed(conditions)}"
        notes.append(f"Two categories' prototypes coincide{where}, so prototypes can only guess between them there.")
    for model, own in found.sensitivity.groupby("model", sort=False):
        if own["unmoved"].any():
            notes.append(f"In {model}, {listed(own['variable'][own['unmoved']])} hardly moved from the prior.")
    own = found.sensitivity.query("model == @found.leader")
    own = own[own["power_scaling"] > SENSITIVE]
    if len(own):
        notes.append(f"In {found.leader}, the priors have some influence on {listed(own['variable'])}.")
    if found.trials.attrs.get("feedback_depends_on_response"):
        notes.append(
            "Feedback said only right or wrong, so memory depends on the responses. Leave-one-out scores and "
            "simulations take the recorded feedback as given."
        )
    return [note for note in notes if note]


def add_answer(page: Page, found: Findings) -> None:
    text, _ = found.headline
    withheld = text.startswith("No verdict")
    page.section("The answer")
    page.text(text, "warning" if withheld else "answer")
    for caution in cautions(found):
        page.text(caution, "warning")
    errors = (
        f"over the {found.people:,} participants" if found.people > 1 else "over trials, as there is one participant"
    )
    page.text(
        "elpd is the summed log probability that a model gives to responses it was not fitted to; higher is better. "
        f"One trial at a time is held out, from people whose other trials are known. Standard errors are {errors}."
    )
    if found.by_condition is not None and not withheld and len(found.fits) > 1:
        page.heading("By condition")
        page.points(f"{condition}: {answer}" for condition, answer in found.condition_answers.items())
    page.heading("Can it be trusted?")
    page.points(_trust(found))
