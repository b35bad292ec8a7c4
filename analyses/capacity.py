"""Reproduce "One system for learning and remembering episodes and rules" (Hewson, Sloman & Dubova, 2024).

See docs/capacity.md.
"""

import shlex
import tomllib
from pathlib import Path
from typing import Any

import click

from capacity_study import link, reproduction
from capacity_study.plan import QUICK, Plan
from catbayes import InputError
from catbayes.capacity import settings_from
from catbayes.plots import style
from catbayes.reporting.page import SIMULATED, Page
from catbayes.saving.fit_file import digest
from framing import Provenance, add_answer, add_convergence_appendix

PARTS = {"experiment": reproduction.add, "link": link.add}
FOLDER = click.Path(file_okay=False, path_type=Path)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name, tomllib.loads(f"value = {f'[{value}]' if name == 'rule' else value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value


@click.command(help=__doc__)
@click.option("--quick", is_flag=True, help="A trial run of about a minute.")
@click.option("--only", type=click.Choice(list(PARTS)), help="Run just this part.")
@click.option("--replications", type=click.IntRange(2), help="Default: 100.")
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change a setting, such as rate=0.02.")
@click.option("--seed", type=click.IntRange(0), help="Default: 1.")
@click.option(
    "--out", type=FOLDER, help="For the report. Default: reports/capacity, or in results/ with other options."
)
@click.option("--fits", type=FOLDER, default="fits/capacity", help="For finished work, which is reused.")
@click.option("--cores", type=click.IntRange(1), help="Default: all.")
@click.option("--scheduler", help="The address of a Dask cluster.")
def main(quick: bool, only: str | None, changes: tuple[str, ...], out: Path | None, fits: Path, **options: Any) -> None:
    where = {name: options.pop(name) for name in ("cores", "scheduler")}
    options = {name: value for name, value in options.items() if value is not None}
    given = [*options.items(), *(("set", change) for change in changes), *[("only", only)] * bool(only)]
    words = ["--quick"] * quick + [word for name, value in given for word in (f"--{name}", str(value))]
    # Any other run must not replace the full report, or another's.
    out = out or Path(
        f"results/capacity-{'quick' if words == ['--quick'] else digest(words)[:8]}" if words else "reports/capacity"
    )
    plan = Plan(fits, settings=dict(map(_setting, changes)), where=where, **(QUICK if quick else {}) | options)
    page = Page("One system for episodes and rules? A reproduction", out, SIMULATED)
    made = Provenance(fits)
    try:
        settings_from(plan.settings)
        with style():
            findings = [part(plan, page) for name, part in PARTS.items() if only in (None, name)]
    except InputError as error:
        raise click.UsageError(str(error)) from None
    add_answer(page, findings, "networks_estimates" if only == "link" else "fig2_final")
    made.add(page, shlex.join(["python", "analyses/capacity.py", *words]), plan.seed)
    add_convergence_appendix(page)
    if quick:
        page.banner = f"{SIMULATED} This is a trial run, too small to conclude anything from."
    click.echo(page.write())
    if not (quick or all(own.converged for own in findings)):
        raise SystemExit(3)  # as `catbayes analyse` does: written, but not converged


if __name__ == "__main__":
    main()
