"""Best-fitting parameters per participant or segment, by SSE, MSE or likelihood."""

import zlib
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from catbayes.compiled.likelihood import Grouping
from catbayes.compiled.losses import LOG_LIKELIHOOD, MSE, SMALLEST_PROBABILITY, SSE
from catbayes.errors import InputError
from catbayes.families.base import Family
from catbayes.families.design import Design
from catbayes.families.parameters import LAPSE, Parameter
from catbayes.inference.optimisation import Minimiser, Region
from catbayes.inference.prediction import predict
from catbayes.specification.layout import (
    Term,
    build_likelihood,
)
from catbayes.specification.leaks import refuse_leaks
from catbayes.specification.settings import Model, Settings, model_settings
from catbayes.support.options import as_list, choose, whole
from catbayes.trials import categories, features, validate
from catbayes.trials.table import codes, counts

LOSSES = {"sse": SSE, "mse": MSE, "nll": LOG_LIKELIHOOD}


def losses(trials: pd.DataFrame, predicted: pd.DataFrame, loss: str, by: list[str]) -> pd.Series:
    """The SSE, MSE or NLL of `predict`'s probabilities, within each group of the columns in `by`.

    Examples
    --------
    >>> predicted = cb.predict(trials, "exemplar", set={"sensitivity": 4})
    >>> by_person = cb.losses(trials, predicted, "mse", by=["participant"])
    """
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


class _Space:
    """The coordinates that are searched. A parameter that varies has a set for each segment."""

    def __init__(self, design: Design, free: list[Parameter], varying: list[str], block_stage: np.ndarray) -> None:
        self.design, self.free = design, free
        self.terms: list[Term] = []
        self.spans: dict[str, list[np.ndarray]] = {own.name: [] for own in free}
        # Bounds that lie above zero may span many powers of ten, which are best searched evenly.
        self.logged = {own.name: own.link == "log" and own.bounds_on(design)[0] > 0 for own in free}
        bounds: list[Any] = []
        for own in free:
            width, logged = len(own.column_names(design)), self.logged[own.name]
            for stage in range(design.trials["segment"].nunique()) if own.name in varying else [None]:
                weight = 1.0 if stage is None else (block_stage == stage) * 1.0
                self.terms += [Term(own.name, i, len(bounds) + i, weight, logged) for i in range(width)]
                self.spans[own.name].append(len(bounds) + np.arange(width))
                bounds += [np.log(own.bounds_on(design)) if logged else own.bounds_on(design)] * width
        simplexes = [(span[0], span[-1] + 1) for own in free if own.sums_to_one for span in self.spans[own.name]]
        low, high = np.reshape(bounds, (-1, 2)).T.astype(float)
        self.region = Region(low.copy(), high.copy(), np.array(simplexes, int).reshape(-1, 2))

    def starts(self, family: Family, n: int, rng: np.random.Generator) -> np.ndarray:
        """A parameter that varies starts level across segments."""
        starts = np.empty((n, len(self.region.low)))
        for own in self.free:
            values = family.starts(own, self.design, n, rng)
            starts[:, self.spans[own.name]] = (np.log(values) if self.logged[own.name] else values)[:, None]
        return starts.clip(self.region.low, self.region.high)

    def values(self, name: str, vectors: np.ndarray, stage: np.ndarray) -> np.ndarray:
        """On the natural scale, from a vector and a segment for each row."""
        spans = np.array(self.spans[name])
        found = np.take_along_axis(vectors, spans[stage * (len(spans) > 1)], axis=1)
        return np.exp(found) if self.logged[name] else found


def point_fit(
    trials: pd.DataFrame,
    model: Model,
    *,
    loss: str = "mse",
    by: str | None = None,
    vary: str | list[str] | None = None,
    starts: int | None = None,
    seed: int = 1,
    **options: Any,
) -> pd.DataFrame:
    """Fit each participant by `loss`: "sse", "mse" or "nll".

    `by="segment"` fits each segment apart. `vary="name"` fits a participant's segments together,
    with only that parameter differing, and gives each segment's loss. Memory always carries over.
    `set` fixes parameters. Likelihood fits free the lapse, and add `n`, `aic` and `bic`.
    With `vary`, a fit spans several rows and its `aic` and `bic` stand on the first, so that sums are right.

    Examples
    --------
    >>> table = cb.point_fit(trials, "exemplar", loss="nll")
    >>> predicted = cb.predict(trials, "exemplar", parameters=table)
    """
    trials, settings = validate(trials), model_settings(model, **options)
    if settings.shared:
        raise InputError("Point fits take each participant alone, so nothing can be shared. Use `fit`, or `set=`.")
    design, family = Design(trials, settings.options), settings.family
    choose("loss", loss, list(LOSSES))
    choose("value of by", by or "participant", ["participant", "segment"])
    free = [own for own in settings.estimated if own.choices is None and (own.name != LAPSE.name or loss == "nll")]
    varying = as_list(vary or [])
    for name in varying:
        choose("parameter to vary", name, [own.name for own in free])
    if varying and by == "segment":
        raise InputError("With by=segment every parameter varies. Use either by or vary.")
    starts, seed = starts if starts is None else whole(1).check("starts", starts), whole(0).check("seed", seed)

    several = "condition" in trials and trials.groupby("participant")["condition"].nunique().max() > 1
    keys = ["participant", *["condition"] * bool(several), *["segment"] * (by == "segment")]
    group, scored = codes(trials, keys), trials["response"].notna().to_numpy()
    fitted = np.unique(group[scored])  # a group without responses only teaches
    unit = pd.Index(fitted).get_indexer(group)
    segments, segment = np.unique(trials["segment"], return_inverse=True)
    grouping = Grouping.of(unit, segment * bool(varying or family.slopes.keys() & settings.set.keys()))
    space = _Space(design, free, varying, segment[grouping.block_trial])
    likelihood = build_likelihood(design, settings, grouping, space.terms)
    refuse_leaks((), trials, family)
    likelihood.check(lambda: space.starts(family, 3, np.random.default_rng(0))[:, None].repeat(len(fitted), axis=1))
    minimiser = Minimiser(likelihood, LOSSES[loss], space.region)

    table = trials[keys].iloc[np.unique(group, return_index=True)[1][fitted]].reset_index(drop=True)
    n_free = {own.name: len(own.column_names(design)) - own.sums_to_one for own in free}
    n_starts = starts or int(np.clip(4 * sum(n_free.values()), 6, 32))
    n_starts = n_starts if minimiser.smooth else max(2 * n_starts, 16)
    results = []
    for index, key in enumerate(table.itertuples(index=False)):
        # Seeded by name, so that a person's fit does not depend on who else is in the table.
        rng = np.random.default_rng([seed, zlib.crc32(repr(tuple(key)).encode())])
        results.append(minimiser.minimise(index, space.starts(family, n_starts, rng), rng))
    table["loss"], vectors, combination = map(np.array, zip(*results, strict=True))

    parts, part = np.unique((unit * len(segments) + segment * bool(varying))[scored], return_inverse=True)
    row, stage = np.divmod(parts, len(segments))
    if varying:
        table = table.iloc[row].reset_index(drop=True)
        table.insert(len(keys), "segment", segments[stage])
    total = table["loss"].copy()
    choices = {own.name: list(own.choices_on(design)) for own in settings.estimated if own.choices is not None}
    combinations = pd.DataFrame(list(product(*choices.values())), columns=list(choices))
    for name, own in family.parameters.items():
        if name in choices:
            table[name] = combinations[name].to_numpy()[combination[row]]
        elif name in n_free or name in settings.set or name == LAPSE.name:
            found = space.values(name, vectors[row], stage) if name in n_free else settings.set.get(name, 0.0)
            table[own.column_names(design)] = np.broadcast_to(found, (len(table), len(own.column_names(design))))
    if varying:
        table["loss"] = _segment_losses(trials, settings, table, [*keys, "segment"], loss)
    if loss == "nll":
        n_segments = np.bincount(row)[row]
        k = sum(
            size * (n_segments if name in varying else 1) for name, size in n_free.items() if name not in settings.idle
        )
        table["n"] = np.bincount(part, counts(trials)[scored]).astype(int)
        total = total.mask(pd.Index(row).duplicated())
        table["aic"], table["bic"] = 2 * total + 2 * k, 2 * total + k * np.log(minimiser.n_responses[row])
    order = [codes(table, keys[: 1 + bool(several)])]
    return table.iloc[np.lexsort([table["segment"], *order] if "segment" in table else order)].reset_index(drop=True)


def _segment_losses(trials: pd.DataFrame, settings: Settings, table: pd.DataFrame, keys: list[str], loss: str) -> Any:
    predicted = predict(trials, settings, parameters=table)
    return table[keys].merge(losses(trials, predicted, loss, keys).rename("loss").reset_index())["loss"]
