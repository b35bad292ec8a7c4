"""A table as a reader sees it: headings in words, numbers with their digits, and no wider than the page."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from catbayes.support.wording import in_words

HEADINGS = {
    "elpd": "elpd",
    "elpd_loo": "elpd (LOO)",
    "elpd_waic": "elpd (WAIC)",
    "se": "SE",
    "se_loo": "SE (LOO)",
    "se_waic": "SE (WAIC)",
    "elpd_diff": "Difference from the best",
    "dse": "SE of the difference",
    "diff_low": "Interval from",
    "diff_high": "Interval to",
    "low": "Interval from",
    "high": "Interval to",
    "weight": "Stacking weight",
    "p_loo": "Effective parameters",
    "high_pareto_k": "Trials with a high Pareto k",
    "p_positive": "Probability above zero",
    "mc_error": "Monte Carlo error",
    "sd": "SD",
    "n": "Number",
    "z": "Gap in SDs",
    "rival": "Variant",
    "fit": "Its best fit",
    "adds": "With",
    "could_overturn": "Could change the answer",
    "best_for": "People it predicts best",
    "clearly_best_for": "People it clearly predicts best",
    "better_for": "People for whom it beats guessing",
    "elpd_over_guessing": "elpd above guessing",
    "n_lower": "People in the lower group",
    "lower": "Their median",
    "n_upper": "People in the upper group",
    "upper": "Their median",
    "population_rhat": "Population R-hat",
    "population_ess_bulk": "Population bulk ESS",
    "population_ess_tail": "Population tail ESS",
    "participant_rhat": "Worst participant R-hat",
    "most_participants_rhat": "R-hat of 99% of participants",
    "warm_up_iterations": "Warm-up iterations",
    "cpu_seconds": "CPU seconds",
    "power_scaling": "Influence of the priors",
    "width": "Width beside the prior",
    "unmoved": "Hardly moved",
    "generating": "Simulated from",
    "protected_exceedance": "Probability of being the commonest",
}
_CAPITALS = re.compile(r"\b(sse|mse|rmse|aic|bic|nll|sd|se|ess)\b")
_NAMES_VARIABLES = ("parameter", "quantity", "variable")
_PROBABILITY = re.compile(r"weight|p|p_(?!loo).*|.*probability.*|share|protected_exceedance")
_NOISE = 1e-10  # what rounding leaves of a zero
_PAGE, _TEXT, _PADDING = 122, 22, 2.5  # in characters: the page, a column of text that wraps, and a cell's margins


class Grid(NamedTuple):
    header: list[str]
    rows: list[tuple[str, ...]]
    numeric: list[bool]


def heading(name: str) -> str:
    if known := HEADINGS.get(name.replace(" ", "_")):
        return known
    words = _CAPITALS.sub(lambda found: found[0].upper(), re.sub("^p_", "probability of ", name).replace("_", " "))
    return words if words.startswith("elpd") else words[:1].upper() + words[1:]


def _number(value: float, decimals: int, keep_digits: bool) -> str:
    if not np.isfinite(value):
        return "" if np.isnan(value) else "-" * int(value < 0) + "infinite"
    if keep_digits and _NOISE < abs(value) < 10.0 ** (1 - decimals):
        return f"{value:#.2g}" if abs(value) < 0.995 else f"{value:.1f}"
    return f"{value:z,.{decimals}f}"


def cells(column: pd.Series) -> list[str]:
    """A column's decimals suit its typical size. Smaller values keep two digits, unless they are probabilities."""
    name = str(column.name)
    if pd.api.types.is_bool_dtype(column):
        return ["" if pd.isna(value) else "yes" if value else "no" for value in column]
    if not pd.api.types.is_float_dtype(column):
        spell = in_words if name in _NAMES_VARIABLES else str.upper if name == "criterion" else str
        return ["" if pd.isna(value) else spell(str(value)) for value in column]
    sizes = column[np.isfinite(column) & (column.abs() > _NOISE)].abs()
    if is_probability := bool(_PROBABILITY.fullmatch(name) and (sizes <= 1).all()) or "hat" in name:
        decimals = 3
    elif (sizes % 1 == 0).all():
        decimals = 0
    else:
        decimals = int(np.clip(2 - np.floor(np.log10(sizes.median())), 1, 4))
    keep_digits = decimals > 0 and not is_probability
    return [_number(value, decimals, keep_digits) for value in column.astype(float)]


def grids(table: pd.DataFrame, models: set[str]) -> list[Grid]:
    """One grid, or several that each repeat the leading columns of text. The names of `models` stay as they are."""
    header = [name if name in models else heading(name) for name in map(str, table)]
    columns, numeric = [cells(own) for _, own in table.items()], [kind.kind in "fiu" for kind in table.dtypes]
    widths = [
        _PADDING + max(min(max(map(len, own), default=0), _TEXT), *map(len, title.split() or [""]))
        for title, own in zip(header, columns, strict=True)
    ]
    labels = list(range(min([*numeric, True].index(True) or 1, int((np.cumsum(widths) < _PAGE * 0.6).sum()))))
    parts = [list(labels)]
    for place in range(len(labels), len(header)):
        if len(parts[-1]) > len(labels) and sum(widths[own] for own in [*parts[-1], place]) > _PAGE:
            parts.append(list(labels))
        parts[-1].append(place)
    return [
        Grid([header[i] for i in own], list(zip(*(columns[i] for i in own), strict=True)), [numeric[i] for i in own])
        for own in parts
    ]
