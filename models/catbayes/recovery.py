"""Parameter and model recovery: simulate on a design from known values, and fit again."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from catbayes import truths
from catbayes.comparison import differences
from catbayes.errors import InputError
from catbayes.estimates import INTERVAL
from catbayes.files import Location
from catbayes.hierarchy import Hierarchy, build_hierarchy
from catbayes.prediction import draw_responses, mean_probabilities
from catbayes.results import Results
from catbayes.settings import Sampling, Settings, as_list
from catbayes.storage import digest, posterior_vectors, settings_of
from catbayes.trials import categories, validate
from catbayes.variants import resolve_models
from catbayes.verdict import clearly_worse

MAX_DATASETS = 1000
_RUN = ["generating", "dataset"]


def _from_priors(hierarchy: Hierarchy, rng: np.random.Generator) -> truths.Values:
    from catbayes.model import model_from
    from catbayes.sampling.target import population_of, prior_quantiles
    from catbayes.sampling.variables import population_variables

    population = population_of(model_from(hierarchy))
    draw = population_variables(
        hierarchy, prior_quantiles(population, rng.random((1, 1, len(population.prior_pieces))))
    )
    return {name: draw[name].values[0, 0] for name in hierarchy.priors}


def _parameters(hierarchy: Hierarchy, true: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
    """Truth and estimate of each participant's parameters, on the link scale."""
    parts = []
    for effect in hierarchy.effects:
        own = hierarchy.coordinates[effect.name]
        names = [f"{effect.name}_{label}" for label in hierarchy.coords[effect.dim]] if effect.dim else [effect.name]
        for name, weights in zip(names, effect.basis, strict=True):
            values = draws[..., own] @ weights
            low, high = np.quantile(values, [(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=0)
            columns = {
                "true": true[:, own] @ weights,
                "estimate": values.mean(axis=0),
                "low": low,
                "high": high,
            }
            parts.append(pd.DataFrame({"participant": hierarchy.units.index, "parameter": name, **columns}))
    return pd.concat(parts)


def _one_fit(
    design: pd.DataFrame,
    generating: Settings,
    given: truths.Values,
    dataset: int,
    fitted: Settings,
    sampling: Sampling,
) -> pd.DataFrame:
    from catbayes.comparison import compare
    from catbayes.fitting import fit

    rng = _generator(sampling.seed, generating.name, dataset, "people")
    source = build_hierarchy(design, generating)
    drawn = _from_priors(source, rng)
    population = {name: np.broadcast_to(given.get(name, value), value.shape) for name, value in drawn.items()}
    true = source.vectors(population | source.new_people(1, rng))
    trials = draw_responses(design, mean_probabilities(source.arranged, source.layout, true), categories(design), rng)
    result = fit(trials, fitted, progress=False, **vars(replace(sampling, seed=int(rng.integers(2**31)))))
    parts = [compare([result], "participant")[["participant", "elpd_loo"]]]
    if fitted == generating:
        parts.append(_parameters(source, true[0], posterior_vectors(result, source)))
    labels = {"generating": generating.name, "dataset": dataset, "model": fitted.name}
    return pd.concat(parts, ignore_index=True).assign(**labels, converged=bool(result.attrs["converged"]))


def _generator(seed: int, model: str, dataset: int, purpose: str) -> np.random.Generator:
    """The same for every model fitted to a data set, and however many data sets there are."""
    return np.random.default_rng([seed, dataset, zlib.crc32(f"{model} {purpose}".encode())])


@dataclass
class Recovery:
    """The result of `recover`. Everything in it is simulated."""

    rows: pd.DataFrame

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each simulated person's true and estimated parameters, on the link scale."""
        columns = [
            "model",
            "dataset",
            "participant",
            "parameter",
            "true",
            "estimate",
            "low",
            "high",
            "converged",
        ]
        return self.rows.dropna(subset="parameter")[columns].reset_index(drop=True)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Bias, error, correlation and the coverage of 90% intervals, pooled over people and data sets.

        People in one data set share its errors, so `coverage_se` is over data sets.
        """
        table = self.estimates.eval("error = estimate - true\ncovered = low <= true <= high")
        groups = table.groupby(["model", "parameter"], sort=False)
        by_dataset = table.groupby(["model", "parameter", "dataset"], sort=False)["covered"].mean()
        columns = {
            "bias": groups["error"].mean(),
            "rmse": groups["error"].agg(lambda error: np.sqrt((error**2).mean())),
            "correlation": groups[["true", "estimate"]].corr().xs("true", level=-1)["estimate"],
            "coverage": groups["covered"].mean(),
            "coverage_se": by_dataset.groupby(["model", "parameter"]).sem(),
        }
        return pd.DataFrame(columns, columns["bias"].index).reset_index()

    @cached_property
    def trade_offs(self) -> pd.DataFrame:
        """The correlation between each pair of parameters' errors, strongest first."""
        rows = []
        for model, own in self.estimates.eval("error = estimate - true").groupby("model", sort=False):
            r = own.pivot(index=["dataset", "participant"], columns="parameter", values="error").corr()
            rows += [
                (model, r.index[i], r.index[j], r.iloc[i, j]) for i, j in zip(*np.triu_indices(len(r), 1), strict=True)
            ]
        table = pd.DataFrame(rows, columns=["model", "parameter", "with", "correlation"])
        return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)

    @cached_property
    def winners(self) -> pd.DataFrame:
        """For each data set, the model with the best LOO, its `lead`, and whether that is `clear` of noise."""
        rows = []
        for (generating, dataset), own in self.rows.dropna(subset="elpd_loo").groupby(_RUN, sort=False):
            elpd = own.pivot(index="model", columns="participant", values="elpd_loo")
            gap, error = differences(elpd.to_numpy(), np.arange(elpd.shape[1]))
            others = pd.DataFrame({"elpd_diff": gap, "dse": error}).drop(gap.argmax())
            clear = len(others) > 0 and clearly_worse(others, elpd.shape[1]).all() and own["converged"].all()
            rows.append(
                (
                    generating,
                    dataset,
                    elpd.index[gap.argmax()],
                    -others["elpd_diff"].max(),
                    clear,
                    own["converged"].all(),
                )
            )
        return pd.DataFrame(rows, columns=[*_RUN, "best", "lead", "clear", "converged"])

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """How often each model (columns) scored best on each generating model's data (rows)."""
        generating, fitted = self.rows.attrs["generating"], self.rows.attrs["models"]
        counts = pd.crosstab(self.winners["generating"], self.winners["best"])
        return counts.reindex(index=generating, columns=fitted, fill_value=0).rename_axis(columns=None)

    @property
    def converged(self) -> bool:
        return bool(self.rows["converged"].all())


def recover(
    trials: pd.DataFrame,
    out: Location | None = None,
    models: Any = None,
    *,
    datasets: int = 10,
    participants: int | None = None,
    truth: Mapping[str, Any] | None = None,
    fits: Any = None,
    seed: int = Sampling.seed,
    draws: int = Sampling.draws,
    max_iterations: int = Sampling.max_iterations,
    overwrite: bool = False,
    scheduler: str | None = None,
    cores: int | None = None,
    **options: Any,
) -> Recovery:
    """Simulate `datasets` studies from each model on these sequences, and fit every model to each.

    `trials` needs no responses, and `participants` sets how many people take its sequences. A study's population
    comes from `truth`, such as `{"decay": 0.7, "decay_sd": 0.3}`; then from a posterior draw of `fits` (a results
    folder, a file or fits), whose models are the default; and otherwise from the priors.
    With `out`, finished fits are saved and reused, and the result gets a section of the report there.
    """
    design, sampling, truth = (
        validate(trials, need_responses=False),
        Sampling(seed, draws, max_iterations),
        truth or {},
    )
    if not 1 <= datasets <= MAX_DATASETS:
        raise InputError(f"datasets must be between 1 and {MAX_DATASETS:,}, not {datasets}.")
    design = design if participants is None else truths.with_participants(design, participants)
    sources = {} if fits is None else truths.saved_fits(fits)
    own = {name: settings_of(fit) for name, fit in sources.items()}
    entries = list(own) if models is None and own else models
    entries = (
        [own.get(entry, entry) if isinstance(entry, str) else entry for entry in as_list(entries)] if own else entries
    )
    chosen = resolve_models(entries, options, design)
    generating = [settings for settings in chosen if not sources or settings.name in sources]
    if not generating:
        raise InputError(f"None of the models has a saved fit to simulate from. The fits are: {', '.join(sources)}.")
    hierarchies = {settings.name: build_hierarchy(design, settings) for settings in chosen}
    truths.check_names(truth, list(hierarchies.values()))

    jobs, data = {}, digest(design)
    for hierarchy in hierarchies.values():
        hierarchy.check()
    for dataset in range(1, datasets + 1):
        for source in generating:
            rng, hierarchy = _generator(seed, source.name, dataset, "population"), hierarchies[source.name]
            given = truths.posterior_draw(sources[source.name], hierarchy, rng) if sources else {}
            given |= {name: value.squeeze() for name, value in truths.given_values(truth, hierarchy).items()}
            values = {name: value.tolist() for name, value in given.items()}
            for fitted in chosen:
                key = digest("recovery", data, source.as_dict(), values, dataset, fitted.as_dict(), vars(sampling))
                jobs[key] = partial(_one_fit, design, source, given, dataset, fitted, sampling)
    origins = ["the given values"] * bool(truth) + ["the fitted models" if sources else "the priors"]
    about = {
        "origin": " and otherwise ".join(origins),
        "people": design["participant"].nunique(),
        "generating": [settings.name for settings in generating],
        "models": list(hierarchies),
        "seed": seed,
    }
    return Recovery(Results.run_check(out, "recovery", jobs, about, overwrite, scheduler=scheduler, cores=cores))
