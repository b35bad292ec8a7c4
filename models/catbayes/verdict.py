"""The answer in plain words, computed from the numbers."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.evaluation.comparison import HIGH_PARETO_K, SMALLEST_DIFFERENCE, clearly_worse
from catbayes.support.wording import listed
from catbayes.trials.table import observed_trials

MOST_NAMED = 3  # rivals in a sentence. The tables have the rest


def carried_leads(table: pd.DataFrame) -> list[str]:
    """A sentence for each person who alone gives over half of a lead."""
    carried = table[table["carried_by"] != ""].groupby("carried_by", sort=False) if "carried_by" in table else []
    return [
        f"One person carries the lead of {table['model'].iloc[0]} over {listed(own['model'], MOST_NAMED + 1)}: "
        f"participant {person} alone gives more than half of it."
        for person, own in carried
    ]


def _leads(table: pd.DataFrame) -> str:
    named, rest = table.iloc[:MOST_NAMED], table.iloc[MOST_NAMED:]
    gaps = [f"{row['model']} by {-row['elpd_diff']:,.1f} (SE {row['dse']:,.1f})" for row in named.to_dict("records")]
    if len(rest):
        gaps.append(f"{len(rest)} more by {'at least ' * (len(rest) > 1)}{-rest['elpd_diff'].max():,.1f}")
    return listed(gaps)


def _standings(table: pd.DataFrame, people: int) -> str:
    best, others = table["model"].iloc[0], table.iloc[1:]
    if others.empty:
        return f"Only {best} was fitted, so there is nothing to compare it with."
    worse = clearly_worse(others, people)
    if worse.all():
        return f"The {best} model predicts best. In elpd it leads {_leads(others)}."
    tied = listed([best, *others["model"][~worse]], MOST_NAMED + 2)
    text = f"No winner: the data do not separate {tied}. In elpd, {best} leads {_leads(others[~worse])}, within noise."
    return text + (f" It is clearly ahead of {_leads(others[worse])}." if worse.any() else "")


def ranking(table: pd.DataFrame, people: int) -> str:
    """One comparison in a few sentences. `table` is sorted as `compare` gives it."""
    return " ".join([_standings(table, people), *carried_leads(table)])


def untested_rivals(table: pd.DataFrame, challenges: pd.DataFrame) -> str | None:
    """Why there is no answer yet, if a variant that is not in the comparison might overturn it."""
    untested = challenges[challenges["could_overturn"] & ~challenges["rival"].isin(table["model"])]
    if untested.empty:
        return None
    variants = untested["rival"] + " (" + untested["adds"] + ")"
    return (
        f"No verdict: {table['model'].iloc[0]} scores best here, but the models are not yet compared like with like. "
        f"Quick fits suggest that the answer could change with {listed(variants)}, which "
        f"{'was' if len(untested) == 1 else 'were'} not fitted."
    )


def unconverged(table: pd.DataFrame) -> str | None:
    if table["converged"].all():
        return None
    return (
        f"No verdict: {listed(table['model'][~table['converged']])} did not converge, so the numbers below "
        "cannot be trusted. Run again with a larger budget (--max-iterations, with --overwrite), or simplify the model."
    )


def headline(table: pd.DataFrame, people: int, challenges: pd.DataFrame) -> tuple[str, str | None]:
    """The answer, and the winner if one can be named."""
    if "converged" in table and (doubt := unconverged(table)):
        return doubt, None
    if doubt := untested_rivals(table, challenges):
        return f"{doubt} `analyse` fits what is needed, and reuses the fits in its folder.", None
    clear = len(table) > 1 and clearly_worse(table.iloc[1:], people).all()
    return ranking(table, people), table["model"].iloc[0] if clear else None


def pareto_note(table: pd.DataFrame, n_responses: int) -> tuple[str, bool]:
    """A sentence on the trials where LOO is doubtful, and whether they could change the leader."""
    most = table["high_pareto_k"].max()
    limits = " or ".join(f"{k:g}" for k in np.unique(np.round(table.get("pareto_limit", HIGH_PARETO_K), 2)))
    if not most:
        return (
            f"No trial has a Pareto k above {limits}, so the leave-one-out estimates are reliable.",
            False,
        )
    lowest, highest = (
        (table["elpd_loo"] - table["pareto_fall"]).to_numpy(),
        (table["elpd_loo"] + table["pareto_rise"]).to_numpy(),
    )
    overtaken = [(highest[i + 1 :] > lowest[i]).any() for i in range(len(table))]
    effect = (
        "they could change which model leads"
        if overtaken[0]
        else "they could reorder the trailing models, but not change the leader"
        if any(overtaken)
        else "they could not change the ranking"
    )
    count = f"Up to {most:,} of {n_responses:,} trials per model have a Pareto k above {limits}."
    return f"{count} At the most extreme values that the draws allow, {effect}.", bool(overtaken[0])


def inseparable(fits: Mapping[str, xr.DataTree], trials: pd.DataFrame) -> list[str]:
    """Pairs whose fitted predictions are so alike that neither could expect a clear lead, were it true."""
    scored = observed_trials(trials)
    p = {name: fit["scores"].dataset["probability"].values[scored].clip(1e-12) for name, fit in fits.items()}
    return [
        f"{a} from {b}"
        for a, b in combinations(p, 2)
        if ((p[a] - p[b]) * np.log(p[a] / p[b])).sum() / 2 < SMALLEST_DIFFERENCE
    ]
