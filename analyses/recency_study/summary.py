"""The report's frame: its answer first, and then how it was made and every test."""

from collections import Counter

from catbayes.claims import Claim, claims_table, readable_table, sentences
from catbayes.datasets.devraj import COMMIT, REPOSITORY
from catbayes.reporting.page import Page
from catbayes.verdict import listed
from framing import Finding, Provenance, add_answer, add_convergence_appendix
from recency_study import field
from recency_study.answer import Answer
from recency_study.study import Study

_HEADINGS = {
    "points": "The paper's claims",
    "bayes": "The paper's account in hierarchical fits",
    "field": "The paper's account against the whole field",
    "checks": "Checks on that answer",
}


def command(study: Study, only: list[str]) -> str:
    """Folders are left out: they differ between machines, and do not change the results."""
    options = study.given("seed", "people", "draws", "max_iterations")
    words = [f"--only {name}" for name in only]
    words += [f"--{name.replace('_', '-')} {value}" for name, value in options.items()]
    return " ".join(["python analyses/recency.py", *words])


def _add_claims(page: Page, name: str, claims: list[Claim]) -> None:
    page.heading(_HEADINGS.get(name, name.capitalize()))
    counts = Counter(claim.verdict.partition(" (")[0] for claim in claims)
    tally = listed(f"“{verdict}” for {n}" for verdict, n in counts.most_common())
    page.text(f"Of {len(claims)} tests, the result is {tally}.")
    unsettled = {claim.statement for claim in claims if claim.verdict != "holds"}
    if held := dict.fromkeys(claim.statement for claim in claims if claim.statement not in unsettled):
        page.text("These hold wherever they were tested:")
        page.points(held)
    doubted = [claim for claim in claims if claim.verdict != "holds" and not claim.withheld]
    if doubted:
        page.text("These do not clearly hold:")
        page.points(
            f"{source}: {line}"
            for source in dict.fromkeys(claim.source for claim in doubted)
            for line in sentences(claim for claim in doubted if claim.source == source)
        )
    page.table(f"claims_{name}_numbers", claims_table(claims), "", show=False)
    page.table(f"claims_{name}", readable_table(claims), "Every test, with its 95% interval and verdict")


def _add_answer(study: Study, page: Page, claims: list[Claim], left_out: list[str]) -> None:
    answer = Answer(claims)
    finding = Finding(str(answer) or "The answer needs the hierarchical fits.", not any(own.withheld for own in claims))
    add_answer(page, [finding], field.FIGURE if answer.source == field.AT_BEST else "experiment1_prediction")
    if study.people:
        page.banner = f"A trial run on {study.people} people per condition. Conclude nothing from it."
    if left_out:
        page.text(f"This run leaves out: {listed(left_out)}.", "warning")
    page.section("The question", "opening")
    page.text(
        "Devraj, Griffiths & Zhang (2024) found that an exemplar model's lead over a prototype model grows "
        "when stimuli recur evenly (control) and shrinks when they grow rarer (power law), and read this "
        "as a shift of strategy. In “Recency is sufficient for reconciling categorisation and memory”, "
        "Hutchinson, Little & Osth reply that exemplars which fade at one rate explain both. The evidence below "
        "repeats their point fits, with figures numbered as theirs, and then compares hierarchical models by their "
        "elpd: the log probability of trials that are left out one at a time."
    )


def add(study: Study, page: Page, claims: dict[str, list[Claim]], left_out: list[str], made: Provenance) -> None:
    _add_answer(study, page, [claim for own in claims.values() for claim in own], left_out)
    made.add(page, command(study, list(claims) if left_out else []), study.seed)
    page.text(
        f"The data are Devraj, Griffiths & Zhang's (doi:10.3758/s13423-023-02448-2), from {REPOSITORY} at commit "
        f"{COMMIT}. Prototypes are modal unless a section says otherwise."
    )
    page.section("Appendix: every test", "appendix")
    page.text(
        "A claim holds if its whole 95% interval meets the criterion, is contradicted if the interval "
        "excludes every value that the claim predicts, and is otherwise undecided. The tests and margins "
        "are ours, and are not corrected for their number."
    )
    for name, own in claims.items():
        if own:
            _add_claims(page, name, own)
    page.bring("robustness")
    add_convergence_appendix(page)
