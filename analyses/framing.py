"""What frames every study's report: its answer first, and at the end a record of what made it."""

import subprocess
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from catbayes.reporting.page import Page
from catbayes.running.revisions import fit_stamp


class Finding(NamedTuple):
    """What a part adds to the answer."""

    sentences: str
    converged: bool = True


def add_answer(page: Page, findings: list[Finding], figure: str) -> None:
    page.section("The answer", "opening")
    text = " ".join(own.sentences for own in findings)
    page.text(text, "answer" if all(own.converged for own in findings) else "warning")
    page.bring(figure, kind="figure")


def add_convergence_appendix(page: Page) -> None:
    if names := [name for name in page.tables if name.endswith("_convergence")]:
        page.section("Appendix: convergence", "appendix")
        page.bring(*names)


def _commit() -> str:
    """Reports are left out of the check for changes, as a run rewrites its own."""

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout

    try:
        commit, changes = git("rev-parse", "--short", "HEAD"), git("status", "--porcelain", "--", ".", ":!reports")
    except FileNotFoundError:
        commit = changes = ""
    return f"commit {commit.strip()}{', with uncommitted changes' * bool(changes)}" if commit else "an unknown commit"


class Provenance:
    """Make it before the work starts."""

    def __init__(self, fits: Path) -> None:
        self.commit, self.started, self.resumed = _commit(), time.monotonic(), any(fits.glob("*"))

    def add(self, page: Page, command: str, seed: int) -> None:
        stamp, minutes = fit_stamp(), (time.monotonic() - self.started) / 60
        start = "and reused any work that an earlier run had finished" if self.resumed else "from an empty folder"
        page.section("How this was made")
        page.verbatim(command)
        page.text(
            f"catbayes {version('catbayes')} at {self.commit} (sampler revision {stamp['sampler_revision']}, equations "
            f"{stamp['equations']}), seed {seed}. The run took {minutes:,.1f} minutes, {start}. Each figure's numbers "
            "are in tables/, under its name."
        )
