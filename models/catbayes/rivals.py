"""Stronger exemplar models that can imitate prototypes, a mixture or forgetting, and a quick test of each."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from catbayes.comparison import standard_error
from catbayes.design import codes, counts
from catbayes.formulas import split_formula
from catbayes.hierarchy import Hierarchy, build_hierarchy
from catbayes.kernel.arrays import LOG_LIKELIHOOD
from catbayes.layout import sensitivity_unit
from catbayes.optimisation import Minimiser, Region
from catbayes.parameters import PARAMETERS
from catbayes.settings import Settings
from catbayes.trials import features
from catbayes.variants import for_model

REASONS = {
    "exemplar_scaling": "free response scaling, which a prototype model gets for nothing",
    "exemplar_lapse": "a lapse that changes with learning, which a mixture can imitate",
    "exemplar_every": "a trace for every presentation, which forgetting can imitate",
}
_UNEQUAL = 1.5  # the commonest item's frequency over the rarest's
_STARTS = 8


def rivals_of(leader: Settings, trials: pd.DataFrame) -> list[Settings]:
    """The rivals that apply to this design. An exemplar model has none: they would be the same account."""
    if leader.model == "exemplar":
        return []
    base = for_model("exemplar", {**leader.as_dict(), "priors": {}, "name": None, "model": None}, trials)
    base = replace(base, prototypes="mean", forgetting="power")
    found = {}
    if "response_scaling" not in base.set:
        found["exemplar_scaling"] = replace(base, free=tuple(sorted({*base.free, "response_scaling"})))
    scored = trials[trials["response"].notna()]
    stages = scored.groupby(codes(scored, ["condition"]))["segment"].nunique()
    if stages.min() > 1 and "lapse" not in {
        *base.set,
        *(split_formula(formula)[0] for formula in base.formulas),
    }:
        terms = "0 + condition + condition:segment" if len(stages) > 1 else "segment"
        found["exemplar_lapse"] = replace(base, formulas=(*base.formulas, f"lapse ~ {terms}"))
    taught = trials[trials["feedback"].notna()]
    run, item = codes(taught, ["participant", "run"]), codes(taught, features(trials))
    frequency = pd.Series(counts(taught)).groupby([run, item]).sum().groupby(level=0)
    if base.traces != "every" and (frequency.max() / frequency.min()).quantile(0.9) >= _UNEQUAL:
        found["exemplar_every"] = replace(base, traces="every")
    return [replace(settings, name=name) for name, settings in found.items()]


def head_start(rival: Settings, other: Settings) -> str | None:
    """The option, as a user would write it, that `rival` has and from which `other` might gain as much."""
    options = [f'formulas="{formula}"' for formula in rival.formulas if formula not in other.formulas]
    if rival.traces != other.traces:
        options.append(f'traces="{rival.traces}"')
    if other.family.exemplars:  # prototypes have response scaling in their sensitivity
        options += [f'free="{name}"' for name in rival.free if name not in other.free]
    return options[0] if options else None


def _region(hierarchy: Hierarchy) -> Region:
    """Wide bounds on the link scale, around where the default priors lie."""
    unit, bounds = sensitivity_unit(hierarchy.arranged.stimuli, hierarchy.settings), []
    for effect in hierarchy.effects:
        declared = PARAMETERS[effect.moves[0]]
        centre = declared.prior[0] + math.log(unit) * declared.in_feature_units if effect.within is None else 0
        reach = 6 / (1 if effect.within is None else np.ptp(effect.within))
        bounds += [(centre - reach, centre + reach)] * effect.basis.shape[1]
    low, high = np.array(bounds).T
    return Region(low.copy(), high.copy(), np.zeros((0, 2), int))


def likelihood_fits(trials: pd.DataFrame, settings: Settings, seed: int) -> pd.DataFrame:
    """Each participant's best negative log-likelihood, with all of the hierarchical model's parameters."""
    hierarchy, rng = build_hierarchy(trials, settings), np.random.default_rng(seed)
    region = _region(hierarchy)
    minimiser = Minimiser(hierarchy.arranged.design, hierarchy.layout, LOG_LIKELIHOOD, region)
    units = np.flatnonzero(minimiser.n_responses)
    starts = region.low + (region.high - region.low) * rng.uniform(0.33, 0.67, (len(units), _STARTS, len(region.low)))
    nll = [minimiser.minimise(int(unit), own)[0] for unit, own in zip(units, starts, strict=True)]
    condition = hierarchy.units["condition"].to_numpy()[units]
    return pd.DataFrame({"condition": condition, "nll": nll, "parameters": len(region.low)})


def challenge(leader: pd.DataFrame, rivals: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Whether each rival might overturn the leader, from their `likelihood_fits`.

    The test leans towards the rival. Each person's extra parameters cost the leader one nat each, as in AIC,
    but cost the rival nothing, since a hierarchy may share them. Coming within two standard errors is enough.
    """
    rows = []
    for name, rival in rivals.items():
        gain = leader["nll"] - rival["nll"] + (leader["parameters"] - rival["parameters"]).clip(lower=0)
        error = float(np.nan_to_num(standard_error(gain.to_numpy())))
        rows.append((name, REASONS[name], gain.sum(), error, gain.sum() + max(2 * error, 4) > 0))
    return pd.DataFrame(rows, columns=["rival", "adds", "advantage", "se", "could_overturn"])
