"""The report's first section: what was claimed, what holds, and how the report was made."""

from collections import Counter
from importlib.metadata import version

from catbayes.claims import Claim, claims_table, readable_table, sentences
from catbayes.datasets.devraj import COMMIT, REPOSITORY
from catbayes.reporting.page import Page
from catbayes.verdict import listed
from recency_study.study import Study

_HEADINGS = {
    "points": "The paper's claims",
    "bayes": "The paper's account in hierarchical fits",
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
    page.text(f"Of {len(claims)} tests, the result is {tally}.", "answer")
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


def add(study: Study, page: Page, claims: dict[str, list[Claim]], left_out: list[str]) -> None:
    page.section("Findings")
    if study.people:
        page.text(f"A trial run on {study.people} people per condition. Conclude nothing from it.", "warning")
    if left_out:
        page.text(f"This run leaves out: {listed(left_out)}.", "warning")
    page.text(
        "Devraj, Griffiths & Zhang (2024) found that an exemplar model's lead over a prototype model grows "
        "when stimuli recur evenly (control) and shrinks when they grow rarer (power law), and read this "
        "as a shift of strategy. In “Recency is sufficient for reconciling categorisation and memory”, "
        "Hutchinson, Little & Osth reply that exemplars which fade at one rate explain both. Figures are "
        "numbered as in that reply."
    )
    page.text(
        "A claim holds if its whole 95% interval meets the criterion, is contradicted if the interval "
        "excludes every value that the claim predicts, and is otherwise undecided. The tests and margins "
        "are ours, and are not corrected for their number."
    )
    for name, own in claims.items():
        if own:
            _add_claims(page, name, own)
    page.sections.insert(0, page.sections.pop())  # computed last, read first

    page.section("How this was made")
    page.verbatim(command(study, list(claims) if left_out else []))
    page.text(
        f"catbayes {version('catbayes')}, seed {study.seed}. The data are Devraj, Griffiths & Zhang's "
        f"(doi:10.3758/s13423-023-02448-2), from {REPOSITORY} at commit {COMMIT}. Prototypes are modal "
        "unless a section says otherwise. Each figure's numbers are in tables/, under the figure's name."
    )
