"""The field's standard models on three public studies: the six types, decision bounds and the weather task.

See docs/learners.md. The report holds group-level numbers only.
"""

from pathlib import Path
from typing import Any

import click

from catbayes import InputError, Running
from catbayes.plots import style
from catbayes.reporting.page import Page
from framing import Provenance, add_answer, add_convergence_appendix
from standard_study import bounds, six_types, weather
from standard_study.study import Study

PARTS = {"six_types": six_types.add, "bounds": bounds.add, "weather": weather.add}
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True, help="Run just these parts.")
@click.option("--data", type=FOLDER, default="data/raw", help="Holds a folder for each study. See data/README.md.")
@click.option("--out", type=FOLDER, help="For the report. Default: reports/standard_models, or results/ for a part.")
@click.option("--fits", type=FOLDER, default="fits/standard_models", help="For finished work, which is reused.")
@click.option("--seed", type=click.IntRange(0), default=1)
@click.option("--cores", type=click.IntRange(1), help="Default: all.")
def main(only: tuple[str, ...], data: Path, out: Path | None, fits: Path, **running: Any) -> None:
    study = Study(data, fits, Running(**running))
    page = Page(
        "The standard models, on three public studies", out or f"{'results' if only else 'reports'}/standard_models"
    )
    made = Provenance(fits)
    try:
        with style():
            findings = [part(study, page) for name, part in PARTS.items() if name in (only or PARTS)]
    except InputError as error:
        raise click.UsageError(str(error)) from None
    add_answer(page, findings, "six_types_curves")
    words = ["python analyses/standard_models.py", *(f"--only {name}" for name in only), f"--seed {study.running.seed}"]
    made.add(page, " ".join(words), study.running.seed)
    add_convergence_appendix(page)
    click.echo(page.write())
    if not all(own.converged for own in findings):
        raise SystemExit(3)  # as `catbayes analyse` does: written, but not converged


if __name__ == "__main__":
    main()
