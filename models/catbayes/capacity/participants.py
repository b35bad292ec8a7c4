"""Networks as participants in a category-learning experiment: each responds, then takes one step on the feedback."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import softmax

from catbayes.capacity.network import Network
from catbayes.capacity.settings import MAX_WIDTH, Settings, check_levels, check_number
from catbayes.capacity.task import Pairs
from catbayes.capacity.training import generator, search
from catbayes.errors import InputError
from catbayes.inference.prediction import draw_responses
from catbayes.trials import categories, validate
from catbayes.trials.feature_space import find_stimuli
from catbayes.trials.table import codes, counts, label_codes

RATES = (0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1)
_RUNAWAY = 1e3  # an output this far from targets of 0 and 1 has diverged
_TEMPERATURES = 1e-3, 1e3


def _pairs(trials: pd.DataFrame) -> Pairs:
    """Each feature runs from -1 to 1, so that no value is special. Targets are one-hot, or NaN without feedback."""
    if (counts(trials) != 1).any():
        raise InputError("Column 'count' pools responses, but a network learns from trials in their order.")
    stimuli, n_categories = find_stimuli(trials), len(categories(trials))
    low, high = stimuli.points.min(axis=0), stimuli.points.max(axis=0)
    inputs = (2 * stimuli.points - low - high) / np.where(high > low, high - low, 1)
    targets = np.vstack([np.eye(n_categories), np.full(n_categories, np.nan)])
    return Pairs(inputs[stimuli.of_trial], targets[label_codes(trials, "feedback")])


def category_capacity(
    trials: pd.DataFrame, searches: int = 25, seed: int = 1, settings: Settings | None = None
) -> pd.DataFrame:
    """Each search's smallest `width` whose largest output names every taught stimulus's category, if one `memorised`.

    Training is full-batch, as in the paper's Block 1.
    """
    settings, every = settings or Settings(), _pairs(validate(trials, need_responses=False))
    items = np.unique(np.hstack(every)[~np.isnan(every.targets[:, 0])], axis=0)
    pairs = Pairs(*np.hsplit(items, [every.inputs.shape[1]]))
    if not 2 <= len(items) <= 1000 or len(np.unique(pairs.inputs, axis=0)) < len(items):
        raise InputError("Sufficient capacity needs between 2 and 1,000 taught stimuli, each with one category.")

    def perfect(outputs: np.ndarray) -> bool:
        return bool(np.isfinite(outputs).all() and (outputs.argmax(axis=1) == pairs.targets.argmax(axis=1)).all())

    rows = []
    for number in range(1, check_number("searches", searches, int, 1, 10_000) + 1):
        *_, (width, _, success) = search(pairs, perfect, generator(seed, number), settings)
        rows.append((number, width, success))
    return pd.DataFrame(rows, columns=["search", "width", "memorised"])


def _outputs(trials: pd.DataFrame, width: int, rate: float, seed: int, settings: Settings) -> np.ndarray:
    """Every run has a fresh network. Its outputs are NaN from the trial on which it diverges."""
    (inputs, targets), run = _pairs(trials), codes(trials, ["participant", "run"])
    outputs, order = np.empty(targets.shape), np.lexsort((trials["trial"], run))
    for own in np.split(order, np.flatnonzero(np.diff(run[order])) + 1):
        rng = generator(seed, run[own[0]], width)
        network = Network(inputs.shape[1], width, targets.shape[1], rng, settings.spread, settings.precision)
        found = network.follow(inputs[own], targets[own], rate)
        outputs[own] = np.where(
            np.logical_and.accumulate((np.abs(found) < _RUNAWAY).all(axis=1))[:, None], found, np.nan
        )
    return outputs


def _probabilities(outputs: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(np.nan_to_num(outputs) / temperature, axis=1)


def simulate_networks(
    trials: pd.DataFrame, width: int, rate: float, temperature: float, seed: int = 1, settings: Settings | None = None
) -> pd.DataFrame:
    """The trial table with the responses of networks, by a softmax of their outputs over `temperature`.

    A network that has `diverged` stays in the table, and guesses from then on.
    """
    trials, width = validate(trials, need_responses=False), check_number("width", width, int, 1, MAX_WIDTH)
    rate, temperature = (
        check_number(name, value, float, 0, positive=True)
        for name, value in [("rate", rate), ("temperature", temperature)]
    )
    outputs = _outputs(trials, width, rate, check_number("seed", seed, int, 0), settings or Settings())
    p = _probabilities(outputs, temperature)
    table = draw_responses(trials, p, categories(trials), generator(seed, width))
    return validate(table.assign(diverged=np.isnan(outputs[:, 0])))


def match_accuracy(
    trials: pd.DataFrame,
    widths: Sequence[int],
    wanted: Mapping[str, float],
    rates: Sequence[float] = RATES,
    seed: int = 1,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """For each rate, the temperature at which these widths together have the `wanted` accuracy over all conditions.

    `error` is the root mean square miss of the conditions' own accuracies, and the best rate comes first. It is empty
    where a network `diverged`, or no temperature is low enough.
    """
    trials = validate(trials, need_responses=False)
    if "condition" not in trials or set(wanted) != set(trials["condition"]):
        raise InputError(f"Give the wanted accuracy for each condition of the table, not for {sorted(wanted)}.")
    target = pd.Series({name: check_number("An accuracy", value, float, 0, 1) for name, value in wanted.items()})
    taught, condition = (np.tile(own, len(widths)) for own in (label_codes(trials, "feedback"), trials["condition"]))
    group, names = pd.factorize(condition)

    def accuracies(temperature: float, outputs: np.ndarray) -> pd.Series:
        right = _probabilities(outputs, temperature)[np.arange(len(taught)), taught]
        return pd.Series(np.bincount(group, right * (taught >= 0)) / np.bincount(group, taught >= 0), names)

    def miss(temperature: float, outputs: np.ndarray) -> float:
        return (accuracies(temperature, outputs) - target).mean()

    rows = []
    for rate in check_levels("rates", rates, 0, positive=True):
        outputs = np.vstack([_outputs(trials, width, rate, seed, settings or Settings()) for width in widths])
        row: dict = {"rate": rate, "diverged": bool(np.isnan(outputs).any()), "temperature": np.nan, "error": np.nan}
        if not row["diverged"] and miss(_TEMPERATURES[0], outputs) * miss(_TEMPERATURES[1], outputs) < 0:
            row["temperature"] = float(f"{brentq(miss, *_TEMPERATURES, args=(outputs,), rtol=1e-4):.3g}")
            found = accuracies(row["temperature"], outputs)
            row |= {"error": np.sqrt(((found - target) ** 2).mean()), **found.add_prefix("accuracy_")}
        rows.append(row)
    return pd.DataFrame(rows).sort_values("error", ignore_index=True)
