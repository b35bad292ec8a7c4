"""Observed against predicted responses, within any groups of trials."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.evaluation.replications import REPLICATES, Replications
from catbayes.inference.prediction import extended_hierarchy
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors, trials_of
from catbayes.support.options import Choice, Several, Text, choose, whole
from catbayes.trials import features
from catbayes.trials.columns import HELD_OUT
from catbayes.trials.table import codes

_OF_THE_STIMULUS = ("stimulus", "region", "category", "feedback")
GRID = 15  # points along each side of a generalisation map
_MAPPED_PEOPLE, _MAPPED_DRAWS = 20, 24  # in each condition; and for each of them


def posterior_predictive(
    fit: xr.DataTree,
    by: str | Sequence[str] = "stimulus",
    *,
    of: Literal["accuracy", "choices"] | None = None,
    trials: pd.DataFrame | None = None,
    draws: int = REPLICATES,
) -> pd.DataFrame:
    """The `observed` share of a `response` within each combination of the columns `by`, beside the `predicted` one.

    `low` and `high` bound 90% of the shares in studies replicated from the posterior, and `z` is the gap in their SDs.
    `by` may also name the `phase`, the `lag`, a `region` of the stimulus space, and whether a trial was `held_out`.

    The share is `of` "accuracy", or of "choices": each category's, or with two only the first's. The default is
    choices where `by` tells stimuli apart or some trials have no right answer. `trials` takes the place of the fit's
    own, as in `predict`: they may have new people, and need no responses.

    Examples
    --------
    >>> list(cb.posterior_predictive(fit, by="segment"))
    ['segment', 'response', 'n', 'observed', 'predicted', 'low', 'high', 'z']
    """
    by = list(dict.fromkeys(Several(Text()).check("by", by)))
    replications = Replications(fit, trials, whole(10).check("draws", draws))
    table, shown = replications.table, replications.hierarchy.trials.iloc[replications.trial].reset_index(drop=True)
    given = trials_of(fit) if trials is None else trials
    rows = replications.trial - (0 if trials is None else fit["trials"].sizes["row"])
    table["held_out"] = given[HELD_OUT].notna().to_numpy()[rows] if HELD_OUT in given else False
    keys = {f"by {place}": name for place, name in enumerate(by)} or {"by": ""}
    for key, name in keys.items():
        choose("column", name or "phase", [*{**given, **shown, **table}.keys() - {"answer", "response", HELD_OUT}])
        # A new table's own runs and trial numbers are renumbered on the way, and its other columns left behind.
        own = name in given and (name in ("run", "trial") or name not in shown)
        table[key] = given[name].to_numpy()[rows] if own else shown[name] if name in shown else table.get(name, 0)
    if of is None:
        of = "choices" if (table["answer"] < 0).any() or {*by} & {*_OF_THE_STIMULUS, *features(shown)} else "accuracy"
    if Choice(("accuracy", "choices")).check("of", of) == "choices":
        found = replications.choices(list(keys))
    elif (table["answer"] < 0).all():
        raise InputError('None of these trials has a right answer, so there is no accuracy. Use of="choices".')
    else:
        found = replications.accuracy(list(keys)).assign(response="correct")
    if clash := {*by} & {"n", "observed", "predicted", "low", "high", "z"}:
        raise InputError(f"The result has a column {clash.pop()!r} of its own. Rename yours to group by it.")
    return found.rename(columns=keys)[[*by, "response", "n", "observed", "predicted", "low", "high", "z"]]


def can_be_mapped(trials: pd.DataFrame) -> bool:
    """Whether the stimuli have just two features, both continuous."""
    values = trials[features(trials)].select_dtypes("number").nunique()
    return len(features(trials)) == len(values) == 2 and values.min() > 2


def generalisation(fit: xr.DataTree) -> pd.DataFrame:
    """Each category's probability on a grid over two continuous features, by condition, once a run has ended."""
    fitted, rng = hierarchy_of(fit), np.random.default_rng(fit.attrs["seed"])
    trials, names = fitted.trials, fitted.design.features
    if not can_be_mapped(trials):
        raise InputError(f"A generalisation map needs two continuous features, but these are: {', '.join(names)}.")
    last = trials.loc[trials["trial"].groupby(codes(trials, ["participant", "run"])).idxmax()]
    last = last.assign(condition=last.get("condition", "all")).sample(frac=1, random_state=rng)
    sides = [np.linspace(low, high, GRID) for low, high in zip(fitted.design.low, fitted.design.high, strict=True)]
    grid = pd.MultiIndex.from_product(sides, names=names).to_frame(index=False)
    kept = (
        last.groupby("condition")
        .head(_MAPPED_PEOPLE)
        .drop(columns=[*names, "category", "count", HELD_OUT], errors="ignore")
    )
    # In a new order for everybody, so that no corner is always tested after the longest delay.
    probes = kept.merge(grid, how="cross").sample(frac=1, random_state=rng, ignore_index=True)
    probes["trial"] += 1 + probes.groupby(codes(probes, ["participant", "run"])).cumcount()
    probes[["feedback", "response"]] = probes[["feedback", "response"]].where(lambda own: own.isna())
    probes.attrs = trials.attrs | {"default_segments": False}
    extended = extended_hierarchy(fitted, probes)
    p = extended.likelihood.mean_probabilities(posterior_vectors(fit, extended, _MAPPED_DRAWS))
    found = pd.DataFrame(p[len(trials) :][: len(probes)], columns=fitted.design.categories).add_prefix("p_")
    return found.groupby([probes[name] for name in ("condition", *names)]).mean().reset_index()
