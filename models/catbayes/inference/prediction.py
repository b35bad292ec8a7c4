"""Response probabilities and simulated responses, from given parameters or from a fit."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.compiled.losses import probabilities
from catbayes.errors import InputError
from catbayes.families.parameters import PARAMETERS
from catbayes.families.similarity.arrays import Layout
from catbayes.families.similarity.equations import workspace
from catbayes.families.similarity.prepare import Arranged, arrange, codes, scored_rows
from catbayes.inference.history import extended_trials, validate_against
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors, trials_of
from catbayes.specification.hierarchy import Hierarchy, build_hierarchy, find_units
from catbayes.specification.layout import build_layout, column_names, set_values
from catbayes.specification.settings import Settings, checked_value, model_settings
from catbayes.support.options import whole
from catbayes.trials import categories, validate
from catbayes.trials.side_tables import read_parameters


def unit_probabilities(arranged: Arranged, layout: Layout, vectors: np.ndarray) -> Iterator[np.ndarray]:
    """Each unit's (rows, categories, draws), from vectors of shape (draws, units, coordinates)."""
    work = workspace(arranged.design, layout)
    for unit in range(vectors.shape[1]):
        yield probabilities(arranged.design, layout, unit, np.array(vectors[:, unit], order="C"), work)


def draw_choices(p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A category for each row of probabilities, which lie along the second axis."""
    return (rng.random(p[:, :1].shape) > p[:, :-1].cumsum(axis=1)).sum(axis=1)


def mean_probabilities(arranged: Arranged, layout: Layout, vectors: np.ndarray) -> np.ndarray:
    """(trials, categories), averaged over the draws."""
    return np.concatenate([p.mean(axis=2) for p in unit_probabilities(arranged, layout, vectors)])[arranged.row]


def _values_by_trial(trials: pd.DataFrame, settings: Settings, source: Any) -> dict[str, np.ndarray]:
    columns = {name: column_names(name, trials) for name in settings.possible}
    table = read_parameters(source, trials, [column for own in columns.values() for column in own])
    values = {}
    for name, own in columns.items():
        if name in settings.set or not (present := set(own) & set(table)):
            continue
        if len(present) < len(own):
            raise InputError(f"The table of parameters needs all of {', '.join(own)}, or none of them.")
        for row in table[own].dropna().drop_duplicates().to_numpy().tolist():
            checked_value(name, row)
        values[name] = table[own].to_numpy() if PARAMETERS[name].per else table[name].to_numpy()
    return values


def _given_probabilities(trials: pd.DataFrame, settings: Settings, parameters: Any) -> np.ndarray:
    varying = {} if parameters is None else _values_by_trial(trials, settings, parameters)
    given = [*varying, *settings.set]
    if missing := [name for name in settings.family.parameters if name not in given]:
        raise InputError(
            f"The {settings.model} model needs a value for {' and '.join(missing)}. "
            f"Give it with set= (--set {missing[0]}=...), or in a table of parameters."
        )
    unit, _ = find_units(trials)
    arranged = arrange(trials, settings, unit, codes(trials, ["segment"]), tuple(varying))
    values, unknown = set_values(trials, settings), np.zeros(len(trials), bool)
    for name, value in varying.items():
        values[name] = np.nan_to_num(value[arranged.block_trial], nan=0.5)
        unknown |= np.isnan(value.reshape(len(trials), -1)[:, 0])
    layout = build_layout(trials, arranged, settings, values, [])
    p = mean_probabilities(arranged, layout, np.zeros((1, unit.max() + 1, 0)))
    return np.where(unknown[:, None], np.nan, p)


def _extended(fitted: Hierarchy, trials: pd.DataFrame) -> Hierarchy:
    """The fitted hierarchy with these trials appended, coded as the fitted ones."""
    extended = build_hierarchy(extended_trials(fitted.trials, trials), fitted.settings)
    if strangers := sorted(set(extended.units.index) - set(fitted.units.index)):
        raise InputError(f"The fit has no parameters for {strangers[0]!r}: check the participants and conditions.")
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
        return validate_against(trials_of(model), trials)
    return validate(trials, need_responses=False)


def _probabilities(trials: pd.DataFrame, model: Any, parameters: Any, options: dict, draw: Any = slice(None)) -> Any:
    if not isinstance(model, xr.DataTree):
        p = _given_probabilities(trials, model_settings(model, **options), parameters)
        return pd.DataFrame(p, columns=categories(trials))
    if parameters is not None or any(_is_given(value) for value in options.values()):
        raise InputError("A fit carries its own settings and parameters; give no others with it.")
    fitted = hierarchy_of(model)
    hierarchy = _extended(fitted, trials)
    p = mean_probabilities(hierarchy.arranged, hierarchy.layout, posterior_vectors(model, fitted)[draw])
    return pd.DataFrame(p[len(fitted.trials) :][: len(trials)], columns=categories(fitted.trials))


def predict(
    trials: pd.DataFrame, model: str | Settings | xr.DataTree, *, parameters: Any = None, **options: Any
) -> pd.DataFrame:
    """Each trial's probability of each response: `participant`, any `run`, `trial` and one `p_<label>` per category.

    `model` is a name, with values in `set={"sensitivity": 4}` or in `parameters`, a table shaped like
    `point_fit`'s. It may also be a fit, which gives posterior means for any trials of its participants:
    they are put on the fit's scale, and trials that follow or belong to a fitted run have its training in memory.
    A trial without a response needs no row in `parameters`; its probabilities are then empty.
    """
    trials = _validated(trials, model)
    p = _probabilities(trials, model, parameters, options)
    return pd.concat([trials.filter(["participant", "run", "trial"]), p.add_prefix("p_")], axis=1)


def draw_responses(trials: pd.DataFrame, p: np.ndarray, labels: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """The table with responses drawn from `p`. Trials that a table with responses leaves empty stay empty."""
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
    model: str | Settings | xr.DataTree,
    *,
    parameters: Any = None,
    seed: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The trial table with simulated responses, and a `simulated` column that says so.

    Takes what `predict` takes. From a fit, it uses one posterior draw. Feedback stays as recorded.
    """
    trials = _validated(trials, model)
    rng = np.random.default_rng(seed if seed is None else whole(0).check("seed", seed))
    n_draws = (
        model["posterior"].sizes["draw"] * model["posterior"].sizes["chain"] if isinstance(model, xr.DataTree) else 1
    )
    p = _probabilities(trials, model, parameters, options, [rng.integers(n_draws)])
    return validate(draw_responses(trials, p.to_numpy(), list(p), rng))
