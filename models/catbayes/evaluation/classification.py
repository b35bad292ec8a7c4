"""Strategy by block, as decision-bound laboratories report it: each person's best model in each block, by BIC."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.parameters import BIAS, LAPSE
from catbayes.families.registry import BUILT_IN, STRATEGY_MODELS
from catbayes.inference.point_fits import point_fit
from catbayes.inference.prediction import simulate
from catbayes.parallel import run_jobs
from catbayes.running.options import Running
from catbayes.specification.settings import Models, Settings
from catbayes.specification.variants import refusal, resolve_models
from catbayes.support.display import Displayed
from catbayes.support.options import Flag, whole
from catbayes.trials import validate
from catbayes.trials.table import codes


@dataclass(frozen=True, repr=False)
class Classification(Displayed):
    """The result of `classify`. A block is a `segment`."""

    fits: pd.DataFrame  # every model's point fit to every block, with its `bic`
    simulated: pd.DataFrame  # the same, for responses simulated from each `generating` model

    shown_tables = ("counts", "recovery")

    @staticmethod
    def _best(fits: pd.DataFrame, *more: str) -> pd.DataFrame:
        """The first of those that tie, which is the simpler among the default models."""
        keys = [*more, "participant", "condition", "segment"]
        best = fits.loc[fits.assign(bic=fits["bic"].round(6)).groupby(keys, sort=False)["bic"].idxmin()]
        return best[[*keys, "n", "model"]].astype({"model": pd.CategoricalDtype(fits["model"].unique())})

    @cached_property
    def people(self) -> pd.DataFrame:
        """Each person's `best` model in each block, and every model's BIC."""
        keys = ["participant", "condition", "segment"]
        bic = self.fits.pivot(index=keys, columns="model", values="bic")[self.fits["model"].unique()]
        best = self._best(self.fits).rename(columns={"model": "best"})
        return best.join(bic.add_prefix("bic_"), on=keys).reset_index(drop=True)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """How many people each model is best for, by condition and block."""
        tally = pd.get_dummies(self.people["best"], dtype=int).rename(columns=str)
        return tally.groupby([self.people["condition"], self.people["segment"]]).sum().reset_index()

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """The share of each `generating` model's simulated blocks that was given to each model."""
        if self.simulated.empty:
            return pd.DataFrame(columns=["generating", "blocks"])
        best = self._best(self.simulated, "generating")
        groups = pd.get_dummies(best["model"], dtype=float).rename(columns=str).groupby(best["generating"], sort=False)
        return pd.concat([groups.size().rename("blocks"), groups.mean()], axis=1).reset_index()


def _default_models(trials: pd.DataFrame, options: Mapping[str, Any]) -> list[Any]:
    baseline, *bounds = STRATEGY_MODELS
    biased = {"name": f"biased_{baseline}", "model": baseline, "free": BIAS.name}
    reasons = {name: refusal(BUILT_IN[name], options, trials) for name in bounds}
    if all(reasons.values()):
        raise InputError(f"{reasons[bounds[0]]} Name the models to choose among.")
    return [baseline, biased, *(name for name in bounds if not reasons[name])]


def _without_lapse(settings: Settings) -> Settings:
    """As is usual. A model that follows the responses needs its lapse, to survive a surprising one."""
    spare = LAPSE.name in settings.family.parameters and not settings.family.depends_on_responses
    return replace(settings, set={LAPSE.name: 0} | settings.set) if spare else settings


def _fit_blocks(trials: pd.DataFrame, models: list[Settings], seed: int, cores: int | None) -> pd.DataFrame:
    jobs = {own.name: partial(point_fit, trials, own, loss="nll", by="segment", seed=seed) for own in models}
    done = dict(run_jobs(dict(reversed(jobs.items())), cores=cores, label="models"))
    fits = pd.concat([done[name].assign(model=name) for name in jobs], ignore_index=True)
    if "condition" not in fits:
        conditions = trials.assign(condition=trials.get("condition", "all")).groupby("participant")["condition"].first()
        fits["condition"] = fits["participant"].map(conditions)
    first = ["model", "participant", "condition", "segment"]
    return fits[[*first, *fits.columns.drop(first)]]


def _simulated(
    trials: pd.DataFrame, model: Settings, found: Classification, blocks: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Some people's own stimuli, answered with the parameters of blocks that the model won, if it won any."""
    keys, own = ["participant", "condition", "segment"], found.fits[found.fits["model"] == model.name]
    won = own.merge(found.people.loc[found.people["best"] == model.name, keys])
    sizes = own["participant"].value_counts(sort=False).sample(frac=1, random_state=rng)
    wanted = own.loc[own["participant"].isin(sizes.index[sizes.cumsum() - sizes < blocks]), keys].reset_index(drop=True)
    values = (won if len(won) else own).sample(len(wanted), replace=True, random_state=rng).reset_index(drop=True)
    parameters = wanted.join(values.drop(columns=[*keys, "model"]).dropna(axis=1))
    design = trials[trials["participant"].isin(wanted["participant"])]
    return simulate(design, model, parameters=parameters, seed=rng)


def classify(
    trials: pd.DataFrame,
    models: Models = None,
    *,
    block_size: int | None = None,
    lapse: bool = False,
    recovery: int = 100,
    seed: int = 1,
    cores: int | None = None,
    **options: Any,
) -> Classification:
    """Give each block of each person to the model with the lowest BIC, and see how well that works on this design.

    The default models are guessing, with and without a bias, and the decision bounds. Blocks are the table's segments,
    or runs of `block_size` trials. Models have no lapse unless `lapse` is true. About `recovery` blocks are simulated
    from each model and classified in turn; 0 skips that. The result has `.people`, `.counts`, `.recovery` and `.fits`.

    Examples
    --------
    >>> found = cb.classify(trials, ["guessing", "linear_bound"], block_size=28, recovery=4, cores=1)
    >>> list(found.counts)
    ['condition', 'segment', 'guessing', 'linear_bound']
    """
    trials, running = validate(trials), Running(seed, cores=cores)
    if block_size is not None:
        place = trials["trial"].groupby(codes(trials, ["participant", "run"])).rank().astype(int) - 1
        trials = trials.assign(segment=place // whole(2).check("block_size", block_size) + 1)
    chosen = resolve_models(_default_models(trials, options) if models is None else models, options, trials)
    chosen = chosen if Flag().check("lapse", lapse) else list(map(_without_lapse, chosen))
    blocks, rng = whole(0).check("recovery", recovery), np.random.default_rng(running.seed)
    found = Classification(_fit_blocks(trials, chosen, seed, cores), pd.DataFrame())
    parts = [
        _fit_blocks(_simulated(trials, own, found, blocks, rng), chosen, seed, cores).assign(generating=own.name)
        for own in (chosen if blocks else ())
    ]
    return replace(found, simulated=pd.concat(parts, ignore_index=True)) if parts else found
