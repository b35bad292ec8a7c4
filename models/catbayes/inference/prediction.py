"""Response probabilities and simulated responses, from given parameters or from a fit."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.compiled.likelihood import Grouping, Likelihood
from catbayes.errors import InputError
from catbayes.families.design import Design
from catbayes.inference.history import extended_trials, validate_against
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors, trials_of
from catbayes.specification.building import build_hierarchy, find_units
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.layout import build_likelihood
from catbayes.specification.settings import Model, Settings, model_settings
from catbayes.support.atomic import Location
from catbayes.support.options import whole
from catbayes.trials import validate
from catbayes.trials.columns import HELD_OUT
from catbayes.trials.holding_out import with_held_out
from catbayes.trials.side_tables import read_parameters
from catbayes.trials.table import codes, scored_rows


def draw_choices(p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A category for each row of probabilities, which lie along the second axis."""
    return (rng.random(p[:, :1].shape) >= p[:, :-1].cumsum(axis=1)).sum(axis=1)


def _values_by_trial(design: Design, settings: Settings, source: Any) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Also gives the trials that have no row."""
    declared, trials = settings.family.parameters, design.trials
    columns = {name: own.column_names(design) for name, own in declared.items()}
    choices = [name for name, own in declared.items() if own.choices is not None]
    table = read_parameters(source, trials, [column for own in columns.values() for column in own], choices)
    unknown = table.isna().any(axis=1).to_numpy()
    if unknown.any():  # a model still learns there, with its run's nearest values
        in_time = table.iloc[np.argsort(trials["trial"], kind="stable")]
        run = codes(trials, ["participant", "run"])[in_time.index]
        table = in_time.groupby(run).ffill().groupby(run).bfill().ffill().bfill().sort_index()
    values = {}
    for name, own in columns.items():
        if name in settings.set or not (present := set(own) & set(table)):
            continue
        if len(present) < len(own):
            raise InputError(f"The table of parameters needs all of {', '.join(own)}, or none of them.")
        for row in table[own].drop_duplicates().to_numpy().tolist():
            declared[name].checked(row[0] if name in choices else row)
        values[name] = table[own].to_numpy() if declared[name].per else table[name].to_numpy()
    return values, unknown


class _Predictor(NamedTuple):
    likelihood: Likelihood
    vectors: np.ndarray  # (draws, units, coordinates)
    rows: np.ndarray  # where the user's trials are, in the likelihood's table
    labels: list[str]
    unknown: np.ndarray  # the trials that have no parameters


def _from_values(trials: pd.DataFrame, settings: Settings, parameters: Any) -> _Predictor:
    design, known = Design(trials, settings.options), np.zeros(len(trials), bool)
    varying, unknown = ({}, known) if parameters is None else _values_by_trial(design, settings, parameters)
    if missing := [own.name for own in settings.estimated if own.neutral is None and own.name not in varying]:
        raise InputError(
            f"The {settings.model} model needs a value for {' and '.join(missing)}. "
            f"Give it with set= (--set {missing[0]}=...), or in a table of parameters."
        )
    grouping = Grouping.of(find_units(trials, settings.family)[0], codes(trials, ["condition", "segment"]))
    values = {name: value[grouping.block_trial] for name, value in varying.items()}
    likelihood = build_likelihood(design, settings, grouping, [], values)
    vectors = np.zeros((1, likelihood.n_units, 0))
    likelihood.check(lambda: vectors)
    return _Predictor(likelihood, vectors, np.arange(len(trials)), design.categories, unknown)


def extended_hierarchy(fitted: Hierarchy, trials: pd.DataFrame) -> Hierarchy:
    """The fitted hierarchy with these trials appended, coded as the fitted ones. New units and people come last."""
    extended = build_hierarchy(extended_trials(fitted.trials, trials), fitted.settings)
    by_condition = any(mean.by_condition for effect in fitted.effects for mean in effect.means)
    if by_condition and (new := sorted({*extended.coords["condition"]} - {*fitted.coords["condition"]})):
        raise InputError(
            f"The fit has no population for condition {new[0]!r}. It has: {', '.join(fitted.coords['condition'])}."
        )
    if extended.person_effects and not fitted.person_effects:
        person = extended.units["participant"][extended.units["participant"].duplicated()].iloc[0]
        raise InputError(
            f"The fit has no parameters for {person!r} in a second condition: nobody in it had two, so it does not "
            "know how they go together. Give each condition a participant of its own."
        )
    if list(extended.priors) != list(fitted.priors):
        raise InputError(
            "These trials vary in a way that the fitted ones did not, so the fit has no coefficient for it. "
            "Check their segments, and the columns in the fit's formulas."
        )
    return extended


def _is_given(option: Any) -> bool:
    """The command line passes None, or an empty collection, for an option that was left out."""
    return option is not None and not (isinstance(option, Sized) and len(option) == 0)


def _validated(trials: pd.DataFrame, model: Any) -> pd.DataFrame:
    if isinstance(model, xr.DataTree):
        return with_held_out(validate_against(trials_of(model), trials))
    return with_held_out(validate(trials, need_responses=False))


def _predictor(
    trials: pd.DataFrame, model: Any, parameters: Any, options: dict[str, Any], rng: np.random.Generator | None = None
) -> _Predictor:
    if not isinstance(model, xr.DataTree):
        return _from_values(trials, model_settings(model, **options), parameters)
    if parameters is not None or any(_is_given(value) for value in options.values()):
        raise InputError("A fit carries its own settings and parameters; give no others with it.")
    fitted = hierarchy_of(model)
    extended, rows = extended_hierarchy(fitted, trials), len(fitted.trials) + np.arange(len(trials))
    vectors = posterior_vectors(model, extended, rng=rng)
    return _Predictor(extended.likelihood, vectors, rows, fitted.design.categories, rows < 0)


def predict(
    trials: pd.DataFrame,
    model: Model | xr.DataTree,
    *,
    parameters: pd.DataFrame | Location | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each trial's probability of each response: `participant`, any `run`, `trial` and one `p_<label>` per category.

    `model` is a name or a defined model, with values in `set` or in `parameters`, a table from `point_fit`,
    `participant_estimates` or `population_estimates`. It may also be a fit, which gives posterior means: trials are put
    on the fit's scale, and those that follow or belong to a fitted run have its training in memory. Participants whom
    the fit does not know are drawn from its population.
    A trial without a response needs no row in `parameters`; its probabilities are then empty.

    Examples
    --------
    >>> list(cb.predict(trials, "exemplar", set={"sensitivity": 4}))
    ['participant', 'trial', 'p_A', 'p_B']
    """
    trials = _validated(trials, model)
    likelihood, vectors, rows, labels, unknown = _predictor(trials, model, parameters, options)
    p = pd.DataFrame(np.where(unknown[:, None], np.nan, likelihood.mean_probabilities(vectors)[rows]), columns=labels)
    return pd.concat([trials.filter(["participant", "run", "trial"]), p.add_prefix("p_")], axis=1)


def draw_responses(trials: pd.DataFrame, p: np.ndarray, labels: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """The table with responses drawn from `p`. Trials that a table with responses leaves empty stay empty."""
    trials = trials.drop(columns=HELD_OUT, errors="ignore")
    scored = scored_rows(trials)
    if "count" in trials:
        p = np.where(scored[:, None], p, 1.0)  # rows without responses may have no probabilities
        tallies = rng.multinomial(trials["count"].to_numpy() * scored, p / p.sum(axis=1, keepdims=True))
        row, choice = np.nonzero((tallies > 0) | ((tallies.sum(axis=1) == 0)[:, None] & (np.arange(len(labels)) == 0)))
        count = np.where(scored[row], tallies[row, choice], trials["count"].to_numpy()[row])
        trials = trials.iloc[row].assign(count=count, trial=np.arange(len(row)) + 1).reset_index(drop=True)
        scored = scored[row] & (count > 0)
    else:
        choice = draw_choices(p, rng)
    return trials.assign(response=pd.Categorical.from_codes(np.where(scored, choice, -1), labels), simulated=True)


def simulate(
    trials: pd.DataFrame,
    model: Model | xr.DataTree,
    *,
    parameters: pd.DataFrame | Location | None = None,
    seed: int | np.random.Generator | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The trial table with simulated responses, and a `simulated` column that says so.

    Takes what `predict` takes. From a fit, it uses one posterior draw. Feedback stays as recorded.

    Examples
    --------
    >>> simulated = cb.simulate(trials, "exemplar", set={"sensitivity": 4, "lapse": 0.1}, seed=1)
    """
    trials = _validated(trials, model)
    rng = np.random.default_rng(seed if isinstance(seed, np.random.Generator | None) else whole(0).check("seed", seed))
    likelihood, vectors, rows, labels, _ = _predictor(trials, model, parameters, options, rng)
    wanted = np.isin(np.arange(len(likelihood.row)), rows[scored_rows(trials)])
    p = likelihood.to_simulate(vectors[rng.integers(len(vectors))], wanted, rng)[rows]
    return validate(draw_responses(trials, p, labels, rng))
