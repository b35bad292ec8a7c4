"""Best-fitting parameters per participant or segment, by SSE, MSE or likelihood."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from catbayes.compiled.losses import SMALLEST_PROBABILITY
from catbayes.errors import InputError
from catbayes.families.parameters import PARAMETERS
from catbayes.families.similarity.arrays import LOG_LIKELIHOOD, MSE, SSE
from catbayes.families.similarity.prepare import arrange, codes, counts
from catbayes.inference.optimisation import Minimiser, Region
from catbayes.inference.prediction import predict
from catbayes.specification.layout import Term, build_layout, column_names, sensitivity_unit, set_values
from catbayes.specification.settings import Settings, model_settings
from catbayes.support.options import as_list, choose, whole
from catbayes.trials import categories, features, validate

LOSSES = {"sse": SSE, "mse": MSE, "nll": LOG_LIKELIHOOD}


def losses(trials: pd.DataFrame, predicted: pd.DataFrame, loss: str, by: list[str]) -> pd.Series:
    """The SSE, MSE or NLL of `predict`'s probabilities, within each group of the columns in `by`."""
    choose("loss", loss, list(LOSSES))
    trials = validate(trials)
    scored = trials["response"].notna().to_numpy()
    p = predicted[[f"p_{label}" for label in categories(trials)]].to_numpy()[scored]
    trials = trials[scored]
    chosen, n = pd.get_dummies(trials["response"]).to_numpy(), pd.Series(counts(trials), trials.index)
    groups = [trials[column] for column in by]
    if loss == "nll":
        return (-np.log(p[chosen].clip(SMALLEST_PROBABILITY)) * n).groupby(groups).sum()
    if loss == "mse":
        return (((p - chosen) ** 2).sum(axis=1) / 2 * n).groupby(groups).sum() / n.groupby(groups).sum()
    groups.append(pd.Series(codes(trials, features(trials)), trials.index))
    errors = pd.DataFrame(p - chosen, trials.index).mul(n, axis=0).groupby(groups).sum()
    return (errors.div(n.groupby(groups).sum(), axis=0) ** 2).sum(axis=1).groupby(level=by).sum() / 2


def _starts(blocks: list[tuple[str, slice]], region: Region, n: int, rng: np.random.Generator) -> np.ndarray:
    starts = np.empty((n, len(region.low)))
    first: dict[str, slice] = {}
    for name, own in blocks:
        if first.setdefault(name, own) != own:  # a parameter that varies starts level across segments
            starts[:, own] = starts[:, first[name]]
        elif PARAMETERS[name].per:
            starts[:, own] = rng.dirichlet(np.full(own.stop - own.start, 0.5 if name == "attention" else 5), n)
        else:  # small values matter more than their share of the range
            power = {"prototype_share": 1, "lapse": 4, "response_scaling": 4, "background": 6}.get(name, 2)
            starts[:, own] = region.high[own] * rng.uniform(0.1, 1, (n, 1)) ** power + 1e-3 * region.high[own]
    return starts.clip(region.low, region.high)


def point_fit(
    trials: pd.DataFrame,
    model: str | Settings,
    *,
    loss: str = "mse",
    by: str | None = None,
    vary: str | list[str] | None = None,
    starts: int | None = None,
    seed: int = 1,
    **options: Any,
) -> pd.DataFrame:
    """Fit each participant by `loss`: "sse", "mse" or "nll".

    `by="segment"` fits each segment apart. `vary="prototype_share"` fits a participant's segments together,
    with only that parameter differing, and gives each segment's loss. Memory always carries over.
    `set` fixes parameters. Likelihood fits free the lapse, and add `n`, `aic` and `bic`.
    With `vary`, a fit spans several rows and its `aic` and `bic` stand on the first, so that sums are right.
    """
    trials, settings = validate(trials), model_settings(model, **options)
    choose("loss", loss, list(LOSSES))
    choose("value of by", by or "participant", ["participant", "segment"])
    free = [name for name in settings.estimated if name != "lapse" or loss == "nll"]
    varying = as_list(vary or [])
    for name in varying:
        choose("parameter to vary", name, free)
    if varying and by == "segment":
        raise InputError("With by=segment every parameter varies. Use either by or vary.")
    starts, seed = starts if starts is None else whole(1).check("starts", starts), whole(0).check("seed", seed)

    several = "condition" in trials and trials.groupby("participant")["condition"].nunique().max() > 1
    keys = ["participant", *["condition"] * bool(several), *["segment"] * (by == "segment")]
    group, scored = codes(trials, keys), trials["response"].notna().to_numpy()
    fitted = np.unique(group[scored])  # a group without responses only teaches
    unit = pd.Index(fitted).get_indexer(group)
    segments, segment = np.unique(trials["segment"], return_inverse=True)
    by_segment = varying or any(name.endswith("_slope") for name in settings.set)
    arranged = arrange(trials, settings, unit, segment * bool(by_segment))

    blocks, terms = [], []
    bounds: list[np.ndarray] = []
    for name in free:
        width = len(column_names(name, trials))
        scale = sensitivity_unit(arranged.stimuli, settings) if PARAMETERS[name].in_feature_units else 1
        for stage in range(len(segments)) if name in varying else [None]:
            weight = 1.0 if stage is None else (segment[arranged.block_trial] == stage) * 1.0
            terms += [Term(name, element, len(bounds) + element, weight, False) for element in range(width)]
            blocks.append((name, slice(len(bounds), len(bounds) + width)))
            bounds += [np.multiply(PARAMETERS[name].bounds, scale)] * width
    simplexes = np.array([(own.start, own.stop) for name, own in blocks if PARAMETERS[name].per], int)
    low, high = np.reshape(bounds, (-1, 2)).T.astype(float)
    region = Region(low.copy(), high.copy(), simplexes.reshape(-1, 2))
    values = set_values(trials, settings)
    minimiser = Minimiser(
        arranged.design, build_layout(trials, arranged, settings, values, terms), LOSSES[loss], region
    )

    table = trials[keys].iloc[np.unique(group, return_index=True)[1][fitted]].reset_index(drop=True)
    n_free = {name: len(column_names(name, trials)) - bool(PARAMETERS[name].per) for name in free}
    n_starts = starts or int(np.clip(4 * sum(n_free.values()), 6, 32))
    results = []
    for index, key in enumerate(table.itertuples(index=False)):
        # Seeded by name, so that a person's fit does not depend on who else is in the table.
        rng = np.random.default_rng([seed, zlib.crc32(repr(tuple(key)).encode())])
        results.append(minimiser.minimise(index, _starts(blocks, region, n_starts, rng)))
    table["loss"] = [value for value, _ in results]
    vectors = np.array([x for _, x in results])

    cells, cell = np.unique((unit * len(segments) + segment * bool(varying))[scored], return_inverse=True)
    row, level = np.divmod(cells, len(segments))
    if varying:
        table = table.iloc[row].reset_index(drop=True)
        table.insert(len(keys), "segment", segments[level])
    total = table["loss"].copy()
    for name in [name for name in settings.possible if name in (*free, *values, "lapse")]:
        own = np.array([np.r_[block] for parameter, block in blocks if parameter == name], int)
        found = vectors[row[:, None], own[level * (name in varying)]] if name in free else values.get(name, 0.0)
        table[column_names(name, trials)] = np.broadcast_to(found, (len(table), len(column_names(name, trials))))
    if varying:
        table["loss"] = _segment_losses(trials, settings, table, [*keys, "segment"], loss)
    if loss == "nll":
        n_segments = np.bincount(row)[row]
        k = sum(
            size * (n_segments if name in varying else 1) for name, size in n_free.items() if name not in settings.idle
        )
        table["n"] = np.bincount(cell, counts(trials)[scored]).astype(int)
        total = total.mask(pd.Index(row).duplicated())
        table["aic"], table["bic"] = 2 * total + 2 * k, 2 * total + k * np.log(minimiser.n_responses[row])
    order = [codes(table, keys[: 1 + bool(several)])]
    return table.iloc[np.lexsort([table["segment"], *order] if "segment" in table else order)].reset_index(drop=True)


def _segment_losses(trials: pd.DataFrame, settings: Settings, table: pd.DataFrame, keys: list[str], loss: str) -> Any:
    predicted = predict(trials, settings, parameters=table)
    return table[keys].merge(losses(trials, predicted, loss, keys).rename("loss").reset_index())["loss"]
