"""Where a model's predictions miss what people did."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from catbayes.evaluation.replications import REPLICATES, Replications
from catbayes.evaluation.response_groups import POOLS
from catbayes.specification.leaks import leak_cautions

CLEAR_GAP, FALSE_ALARMS = 0.05, 0.01  # the least gap that matters, and how often a true model may be accused


def _groups(replications: Replications) -> dict[str, dict[str, pd.DataFrame]]:
    """Each check's tables. A gap that many small groups share shows only when they are pooled, so there are several."""
    table, accuracy, choices = replications.table, replications.accuracy, replications.choices
    conditions, types = table["condition"].nunique() > 1, table["item_type"].nunique() > 1
    curves = {"segment": accuracy(["phase", "condition", "item_type", "segment"])}
    items = {"item": accuracy(["phase", "condition", "item_type"])}
    if conditions or types:
        curves["whole curve"] = accuracy(["phase", "segment"])
    if conditions:
        items["whole item"] = accuracy(["phase", "item_type"])
    stimuli = {"stimulus": choices([*POOLS, "stimulus"]), "region": choices([*POOLS, "region"])}
    lags, pools = {"lag": accuracy(["phase", "condition", "lag"])}, {"pool": choices([*POOLS, "item_type"])}
    if not types:  # then the groups by item type are whole phases
        return {"stimuli": stimuli | pools, "the learning curve": curves | items, "lags": lags}
    return {"stimuli": stimuli, "item types": items | pools, "the learning curve": curves, "lags": lags}


def _described(group: Mapping[Any, Any]) -> str:
    """A row of one of the tables, in words."""
    what = group.get("stimulus") or group.get("region")
    if group.get("item_type", "all items") != "all items":
        what = f"item type {group['item_type']}"
    parts = [f"{group['phase']} responses", f"to {what}" * bool(what)]
    if label := group.get("taught_as"):
        parts.append(f"{'in' if group['phase'] == 'training' else 'in or near'} category {label}")
    if "segment" in group:
        parts.append(f"in segment {group['segment']:g}")
    if "lag" in group:
        parts.append(f"at lags of {group['lag']:.0f} to {2 * group['lag'] - 1:.0f}" if group["lag"] > 1 else "at lag 1")
    if group.get("condition", "all") != "all":
        parts.append(f"in condition {group['condition']}")
    return " ".join(filter(None, parts))


def _clear_misses(checks: Mapping[str, Mapping[str, pd.DataFrame]]) -> pd.DataFrame:
    """Each check gets an equal part of the false alarms, and spends it by Benjamini and Hochberg's (1995) rule.

    Adds the adjusted `p` to the tables.
    """
    rows = []
    for check, tables in checks.items():
        z = np.concatenate([table["z"] for table in tables.values()])
        p = (len(checks) * false_discovery_control(2 * stdtr(REPLICATES - 1, -np.abs(z)))).clip(max=1)
        for table, own in zip(tables.values(), np.split(p, np.cumsum([len(t) for t in tables.values()])), strict=False):
            table["p"] = own
            clear = (own < FALSE_ALARMS) & ((table["observed"] - table["predicted"]).abs() >= CLEAR_GAP)
            rows += [
                {"check": check, "responses": _described(row), "were": row.get("response", "correct"), **row}
                for row in table[clear].to_dict("records")
            ]
    columns = ["check", "responses", "were", "n", "observed", "predicted", "z"]
    misses = pd.DataFrame(rows, columns=columns).astype({"n": int, **dict.fromkeys(columns[4:], float)})
    misses = misses.drop_duplicates(["n", "observed", "predicted"])  # two checks can hold the same group
    return misses.sort_values("z", key=abs, ascending=False, kind="stable")


def predictive_checks(fits: Mapping[str, xr.DataTree]) -> dict[str, pd.DataFrame]:
    """Observed against predicted by `segment`, `lag`, `item` and `stimulus`, the `prior` check, and what is wrong:
    each clear `misfit`, and any `leak` of the response into a formula. Every table has a `model` column."""
    found = {}
    for name, fit in fits.items():
        replications = Replications(fit)
        checks, hierarchy = _groups(replications), replications.hierarchy
        found[name] = {
            "misfit": _clear_misses(checks),
            "leak": pd.DataFrame({"caution": leak_cautions(name, hierarchy.settings.formulas, hierarchy.trials)}),
            "prior": replications.prior_accuracy(),
            **{key: table for tables in checks.values() for key, table in tables.items()},
        }
    return {
        key: pd.concat([own[key].assign(model=name) for name, own in found.items()], ignore_index=True)
        for key in ("segment", "lag", "item", "stimulus", "prior", "misfit", "leak")
    }


def misfits(name: str, checks: Mapping[str, pd.DataFrame]) -> list[str]:
    """The cautions about one model, from `predictive_checks`: the clearest miss of each check."""
    missed, leaks = (checks[key][checks[key]["model"] == name] for key in ("misfit", "leak"))
    return list(leaks["caution"]) + [
        f"The {name} model clearly misfits {miss['check']}: {miss['observed']:.0%} of the {miss['n']:,} "
        f"{miss['responses']} were {miss['were']}, where it predicts {miss['predicted']:.0%}."
        for miss in missed.drop_duplicates("check").to_dict("records")
    ]
