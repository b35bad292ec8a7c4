"""A hierarchical model's leave-one-out score without sampling, at about a hundredth of the cost.

Each person's posterior is taken as normal around its mode (Laplace's approximation), and the population is
estimated from those (empirical Bayes), by Fisher scoring as in Lindstrom and Bates (1990). A person's
conditions are taken as independent, which is close enough to judge what an option gains.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Effect, Hierarchy
from catbayes.specification.lending import borrower, lend, subsets
from catbayes.trials.table import observed_trials

_STEPS = np.array([0, 1 / 32, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 1.5])  # tried side by side, in one pass over the trials
_MOST_ROUNDS, _SETTLED = 25, 0.02  # the second is the gain in log density per unit at which a fit stops
_SHARED_SD = 1e-3  # of its spread stands for none
_NUDGE, _FLOOR, _DRAWS, _FIRST_SD = 1e-5, 1e-12, 32, 0.5


class Start(NamedTuple):
    """Where a fit of a similar model ended, by the names of its effects and population variables."""

    values: dict[str, np.ndarray]  # (units, coordinates)
    sds: dict[str, float]
    priors: dict[str, tuple[float, float]]  # mean and SD, which stand for a prior of any family
    choices: np.ndarray  # (units, 0 or 1): the combination of any discrete ones, which stays put


class _Likelihood:
    def __init__(self, hierarchy: Hierarchy, choices: np.ndarray) -> None:
        self.likelihood, self.choices = hierarchy.likelihood, choices
        self.responses = np.split(self.likelihood.row_responses, self.likelihood.unit_rows[1:-1])

    def _probabilities(self, unit: int, vectors: np.ndarray) -> np.ndarray:
        vectors = np.hstack([vectors, np.tile(self.choices[unit], (len(vectors), 1))])
        p = self.likelihood.predictions(self.likelihood.model(), unit, vectors)
        return p.reshape(-1, len(vectors))

    def at(self, vectors: np.ndarray) -> np.ndarray:
        """Log-likelihoods (units, points), from vectors (units, points, coordinates)."""
        found = np.empty(vectors.shape[:2])
        for unit, responses in enumerate(self.responses):
            chosen = np.flatnonzero(responses)
            found[unit] = responses.ravel()[chosen] @ np.log(self._probabilities(unit, vectors[unit])[chosen] + _FLOOR)
        return np.nan_to_num(found, nan=-np.inf)

    def derivatives(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's gradient and Fisher information."""
        size = x.shape[1]
        gradient, information = np.empty(x.shape), np.empty((len(x), size, size))
        nudges = _NUDGE * np.eye(size + 1, size, -1)
        for unit, responses in enumerate(self.responses):
            found = self._probabilities(unit, x[unit] + nudges)
            p, slopes = found[:, 0] + _FLOOR, (found[:, 1:] - found[:, :1]) / _NUDGE
            gradient[unit] = responses.ravel() / p @ slopes
            information[unit] = slopes.T * (np.repeat(responses.sum(axis=1), responses.shape[1]) / p) @ slopes
        return gradient, information


def start_from(fit: xr.DataTree, hierarchy: Hierarchy) -> Start:
    """Each unit starts at its best of a few draws, since a mean could lie between two modes."""
    draws = posterior_vectors(fit, hierarchy, _DRAWS).swapaxes(0, 1)
    x = draws[np.arange(len(draws)), _Likelihood(hierarchy, draws[:, 0, :0]).at(draws).argmax(axis=1)]

    def typical(name: str) -> float:
        return float(fit["posterior"][name].mean()) if name in fit["posterior"] else 0.0

    return Start(
        {name: x[:, own] for name, own in hierarchy.coordinates.items()},
        {name: float(np.hypot(typical(f"{name}_sd"), typical(f"{name}_within_sd"))) for name in hierarchy.coordinates},
        {name: (float(fit["prior"][name].mean()), float(fit["prior"][name].std())) for name in hierarchy.priors},
        x[:, hierarchy.likelihood.size :],
    )


def _sd_scale(effect: Effect, known: Mapping[str, tuple[float, float]]) -> float:
    name = f"{effect.name}_sd"
    return (
        _SHARED_SD * effect.spread if effect.shared else np.hypot(*known.get(name, (0, effect.sds[name].numbers[-1])))
    )


class _Population:
    """Every coefficient of a mean in one vector, and each effect's SD, with normal and half-normal priors."""

    def __init__(self, hierarchy: Hierarchy, known: Mapping[str, tuple[float, float]]) -> None:
        self.effect = np.repeat(np.arange(len(hierarchy.effects)), [e.basis.shape[1] for e in hierarchy.effects])
        columns, priors = [], []
        for coordinate, effect in enumerate(hierarchy.effects[index] for index in self.effect):
            for mean in effect.means:
                # A lent option's variables have default priors, or the one that the user gave the lapse's level.
                moved = mean.name.startswith("lapse_by_") and "lapse_mean" in known
                prior = known.get("lapse_mean" if moved else mean.name) or (0, *mean.prior.numbers)[-2:]
                columns += [np.outer(column, np.arange(len(self.effect)) == coordinate) for column in mean.predictors.T]
                priors += [prior] * mean.predictors.shape[1]
        self.predictors = np.stack(columns, axis=-1)  # (units, coordinates, coefficients)
        self.centre, self.spread = np.array(priors, float).T
        self.sd_scale = np.array([_sd_scale(effect, known) for effect in hierarchy.effects])

    def solve(self, information: np.ndarray, pull: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, ...]:
        """The coefficients, and the units' modes and covariances, if their log-likelihoods were quadratic."""
        precision = sd[self.effect] ** -2
        own = np.linalg.inv(information + np.diag(precision))
        weighted = precision[:, None] * self.predictors
        follows = own @ weighted  # how a unit's mode moves with the coefficients
        shared = np.linalg.inv(
            np.tensordot(weighted, self.predictors - follows, ((0, 1), (0, 1))) + np.diag(self.spread**-2)
        )
        coefficients = shared @ (np.tensordot(pull, follows, 2) + self.centre / self.spread**2)
        modes = (own @ pull[..., None])[..., 0] + follows @ coefficients
        return coefficients, modes, own + follows @ shared @ follows.swapaxes(1, 2)

    def better_sd(self, information: np.ndarray, pull: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """MacKay's fixed-point step towards the mode of each log SD, with the units integrated out."""
        coefficients, modes, _ = self.solve(information, pull, sd)
        precision = sd[self.effect] ** -2
        learned = 1 - precision * np.linalg.inv(information + np.diag(precision)).diagonal(0, 1, 2)
        squares = np.bincount(self.effect, ((modes - self.predictors @ coefficients) ** 2).sum(axis=0))
        return np.sqrt((squares + sd**2) / (np.bincount(self.effect, learned.sum(axis=0)) + (sd / self.sd_scale) ** 2))

    def log_density(self, x: np.ndarray, coefficients: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """(units, points), from x (units, points, coordinates) and each point's coefficients."""
        z = (x - (self.predictors @ coefficients.T).swapaxes(1, 2)) / sd[self.effect]
        return -0.5 * ((z**2).sum(axis=2) + (((coefficients - self.centre) / self.spread) ** 2).sum(axis=1) / len(x))


def quick_fit(hierarchy: Hierarchy, start: Start) -> tuple[np.ndarray, Start]:
    """Each unit's approximate elpd, and where the fit ended."""
    likelihood, population = _Likelihood(hierarchy, start.choices), _Population(hierarchy, start.priors)
    x = population.predictors @ population.centre
    for name, own in hierarchy.coordinates.items():
        x[:, own] = start.values.get(name, x[:, own])
    sd = np.array([start.sds.get(name, _FIRST_SD) for name in hierarchy.coordinates])
    sd = np.where([effect.shared for effect in hierarchy.effects], population.sd_scale, sd)
    coefficients = np.linalg.lstsq(population.predictors.reshape(x.size, -1), x.ravel())[0]
    units = np.arange(len(x))
    for round_ in range(_MOST_ROUNDS):
        gradient, information = likelihood.derivatives(x)
        pull = gradient + (information @ x[..., None])[..., 0]
        for _ in range(2 * (round_ > 1)):  # the first rounds are too far from the modes to say much about an SD
            sd = population.better_sd(information, pull, sd)
        aim, modes, covariance = population.solve(information, pull, sd)
        # The population takes the step that is best for all, and then each unit the one that is best for it.
        points = x[:, None] + _STEPS[:, None] * (modes - x)[:, None]
        along, fits = coefficients + _STEPS[:, None] * (aim - coefficients), likelihood.at(points)
        density = fits + population.log_density(points, along, sd)
        coefficients = along[density.sum(axis=0).argmax()]
        after = fits + population.log_density(points, coefficients[None], sd)
        best = after.argmax(axis=1)
        x = points[units, best]
        if round_ > 2 and (after[units, best] - density[:, 0]).mean() < _SETTLED:
            break
    # Leaving trials out costs about one nat for each parameter that the data, and not the population, determine.
    elpd = fits[units, best] - (covariance * information).sum(axis=(1, 2))
    values = {name: x[:, own] for name, own in hierarchy.coordinates.items()}
    return elpd, Start(values, dict(zip(hierarchy.coordinates, sd, strict=True)), *start[2:])


def screen(fit: xr.DataTree, options: Sequence[str]) -> pd.DataFrame:
    """Each response's even share of its unit's approximate elpd, with every choice among the options.

    The columns have names such as `with lapse`.
    """
    fitted = hierarchy_of(fit)
    start, account = start_from(fit, fitted), borrower(fitted.settings)
    found: dict[tuple[str, ...], tuple[np.ndarray, Start]] = {}
    for chosen in subsets(options):
        try:
            variant = lend(account, chosen, fitted.trials)
            hierarchy = fitted if variant == fitted.settings else build_hierarchy(fitted.trials, variant)
            _ = hierarchy.likelihood
        except InputError:  # with these options, the model would pass a limit on its size
            continue
        simpler = [own for had, own in found.items() if set(had) < set(chosen)]
        found[chosen] = quick_fit(hierarchy, max(simpler, key=lambda own: own[0].sum())[1] if simpler else start)
    unit = fitted.unit[observed_trials(fitted.trials)]
    share = 1 / np.bincount(unit)[unit]
    return pd.DataFrame({" ".join(["with", *chosen]): elpd[unit] * share for chosen, (elpd, _) in found.items()})
