"""Where a model's predictions miss what people did."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from catbayes.predictive import Replications

CLEAR_GAP, CLEAR_Z, CLEAR_P = 0.1, 3, 0.01  # what makes a misfit clear


def predictive_checks(fits: Mapping[str, xr.DataTree]) -> dict[str, pd.DataFrame]:
    groupings = {
        "segment": ["phase", "condition", "item_type", "segment"],
        "lag": ["phase", "condition", "lag"],
        "item": ["phase", "condition", "item_type"],
    }
    parts: dict[str, list[pd.DataFrame]] = {key: [] for key in (*groupings, "stimulus", "prior")}
    for name, fit in fits.items():
        replications = Replications(fit)
        for key, by in groupings.items():
            parts[key].append(replications.accuracy(by).assign(model=name))
        shares, p = replications.stimulus_fit()
        parts["stimulus"].append(shares.assign(model=name, p=p))
        parts["prior"].append(replications.prior_accuracy().assign(model=name))
    return {key: pd.concat(own, ignore_index=True) for key, own in parts.items()}


def misfit(name: str, shares: pd.DataFrame, p: float) -> str | None:
    """From `Replications.stimulus_fit`."""
    gap = (shares["observed"] - shares["predicted"]).abs()
    missed = shares[(gap >= CLEAR_GAP) & (shares["z"].abs() >= CLEAR_Z)]
    if p >= CLEAR_P or missed.empty:
        return None
    worst = shares.loc[gap[missed.index].idxmax()]
    where = "" if worst["condition"] == "all" else f" in {worst['condition']}"
    return (
        f"Even {name} clearly misfits: it misses {len(missed)} of {len(shares)} response shares by {CLEAR_GAP} "
        f"or more. The worst is {worst['stimulus']}{where}, where {worst['observed']:.0%} of "
        f"{worst['phase']} responses were {worst['response']} and the model predicts {worst['predicted']:.0%}."
    )


def misfits(name: str, checks: Mapping[str, pd.DataFrame]) -> list[str]:
    """The cautions about one model, from `predictive_checks`."""
    shares = checks["stimulus"][checks["stimulus"]["model"] == name]
    return [text for text in [misfit(name, shares, shares["p"].iloc[0])] if text]
