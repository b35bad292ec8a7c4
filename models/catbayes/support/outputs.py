"""The names of the files that a run may write, so that it can refuse before it samples."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

INDEX, REPORT = "analysis.json", "report.html"
CHECKS = {"held_out": "cross-validate", "recovery": "recover", "strategies": "strategies"}  # with their commands

# By the part of the report that writes them. Add new names to TABLES and FIGURES: the released lists are closed.
_RELEASED_TABLES = {
    "analysis": "data comparison comparison_by_condition comparison_by_phase comparison_by_participant rivals "
    "best_model_counts population contrasts contrasts_of_leader participants attention_modes convergence "
    "prior_sensitivity point_fit_means predicted_by_segment predicted_by_lag predicted_by_stimulus",
    "held_out": "held_out held_out_people model_frequencies",
    "recovery": "recovery_confusion recovery_winners recovery_parameters recovery_trade_offs "
    "recovery_strongest_trade_offs",
}
_RELEASED_FIGURES = {
    "analysis": "comparison participant_comparison population participants ranks pareto_k prior_predictive "
    "accuracy_by_segment accuracy_by_lag transfer_accuracy stimulus_shares",
    "held_out": "held_out",
    "recovery": "",  # and `recovery_<model>` for each generating model
}
TABLES = {
    "analysis": _RELEASED_TABLES["analysis"] + " misfits clearest_misfits accounts rivals_by_condition states "
    "generalisation_test over_guessing people groups",
    "strategies": "strategy_frequencies strategy_contrasts strategy_people strategy_population strategy_comparison",
    "held_out": _RELEASED_TABLES["held_out"] + "",
    "recovery": _RELEASED_TABLES["recovery"] + " recovery_population",
}
FIGURES = {
    "analysis": _RELEASED_FIGURES["analysis"] + " states generalisation generalisation_test people weights",
    "strategies": "strategy_frequencies strategy_people",
    "held_out": _RELEASED_FIGURES["held_out"] + "",
    "recovery": _RELEASED_FIGURES["recovery"] + "",
}
_SUMMARIES = ("comparison.csv", "point_fits.csv")
_PAGE_MARK = '<link rel="icon" href="data:,">\n<style>\nbody { font: 16px/1.5 system-ui, sans-serif; color: #1d1d1d;'


def _files(tables: Iterable[str], figures: Iterable[str]) -> list[str]:
    return [
        *(f"tables/{name}.{kind}" for name in tables for kind in ("csv", "tex")),
        *(f"figures/{name}.{kind}" for name in figures for kind in ("png", "pdf")),
    ]


def report_files(part: str, generating: Iterable[str] = ()) -> list[str]:
    """What the analysis or a check adds to a report. Recovery draws a figure for each `generating` model."""
    figures = [*FIGURES[part].split(), *(f"recovery_{name}" for name in generating)]
    return [REPORT, *_SUMMARIES * (part == "analysis"), *_files(TABLES[part].split(), figures)]


def read_index(folder: Path) -> dict[str, Any]:
    """What the folder's last finished report was made from. Empty if there is none, or the file is not ours."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
    except (OSError, ValueError):
        return {}
    ours = isinstance(index, dict) and {"fits", "data_digest", "answer"} <= index.keys()
    return index if ours and isinstance(index["fits"], dict) else {}


def released_files(folder: Path) -> Iterator[str]:
    """What may be ours in a folder from before catbayes kept a list: the documented outputs of what is there."""
    index, report = read_index(folder), folder / REPORT
    html = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    if not index and _PAGE_MARK not in html:
        return
    yield REPORT
    if _PAGE_MARK in html:
        yield from _files(*(re.findall(f'id="{kind}-([^"]+)"', html) for kind in ("table", "figure")))
    checks = [name for name in CHECKS if name in _RELEASED_TABLES and (folder / f"{name}.parquet").is_file()]
    yield from (f"{name}.parquet" for name in checks)
    for part in ["analysis"] * bool(index) + checks:
        yield from _files(_RELEASED_TABLES[part].split(), _RELEASED_FIGURES[part].split())
    if index:
        yield from (INDEX, *_SUMMARIES, "repeat.toml", "repeat_trials.csv", *(f"{name}.nc" for name in index["fits"]))
    elif not checks:  # a study script's page, which does not name the tables that it only saved
        yield from (f"tables/{path.name}" for path in folder.glob("tables/*.csv"))
        yield from ("accuracy.csv", "accuracy_no_context.csv", "runs.csv") * ("fig1_curves" in html)
