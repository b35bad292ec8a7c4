"""Reproduce "Recency is sufficient" (Hutchinson, Little & Osth), then ask what it leaves open.

See docs/recency.md.
"""

from pathlib import Path
from typing import Any

import click

from catbayes import InputError
from catbayes.plots import style
from catbayes.reporting.page import Page
from framing import Provenance
from recency_study import (
    base_models,
    checks,
    exceptions,
    field,
    fixed_decay,
    forgetting,
    hierarchical,
    mixture,
    probe_lag,
    schedules,
    simulation,
    summary,
)
from recency_study.study import Part, Study

# A part adds its sections to the page, and returns the claims that it tested.
PARTS: dict[str, list[Part]] = {
    "points": [
        schedules.add,
        base_models.add,
        forgetting.add,
        simulation.add,
        mixture.add,
        exceptions.add,
        fixed_decay.add,
        probe_lag.add,
    ],
    "bayes": [hierarchical.add],
    "field": [field.add],
    "checks": [checks.add],
}
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True, help="Run just these parts.")
@click.option("--source", type=FOLDER, help="A copy of Devraj et al.'s repository. Default: download it.")
@click.option("--out", type=FOLDER, help="For the report. Default: reports/recency.")
@click.option("--fits", type=FOLDER, help="For the hierarchical fits, which are reused. Default: fits/recency.")
@click.option("--seed", type=click.IntRange(0), help="Default: 1.")
@click.option("--people", type=click.IntRange(2), help="A trial run on this many people per condition.")
@click.option("--draws", type=int, help="Posterior draws kept per chain.")
@click.option("--max-iterations", type=int, help="Each chain's budget.")
@click.option("--cores", type=click.IntRange(1), help="Default: all.")
def main(only: tuple[str, ...], out: Path | None, fits: Path | None, **options: Any) -> None:
    options = {name: value for name, value in options.items() if value is not None}
    # A trial run must not replace the real report or fits.
    scratch = Path(f"results/recency-{options['people']}") if "people" in options else None
    study = Study(fits or (scratch / "fits" if scratch else Path("fits/recency")), **options)
    page = Page("Is recency sufficient? A reproduction and a Bayesian answer", out or scratch or "reports/recency")
    made = Provenance(study.fits)
    try:
        with style():
            claims = {
                name: [claim for part in parts for claim in part(study, page)]
                for name, parts in PARTS.items()
                if name in (only or PARTS)
            }
    except InputError as error:
        raise click.UsageError(str(error)) from None
    summary.add(study, page, claims, [name for name in PARTS if name not in claims], made)
    click.echo(page.write())
    if any(claim.withheld for own in claims.values() for claim in own):
        raise SystemExit(3)  # as `catbayes analyse` does: written, but not converged


if __name__ == "__main__":
    main()
