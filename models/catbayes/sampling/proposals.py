"""Fit each participant's sites to their posterior under a reference population, by importance-weighted EM."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from catbayes.kernel.arrays import Design, Layout
from catbayes.kernel.equations import workspace
from catbayes.kernel.numbers import aligned
from catbayes.kernel.vector_math import LOG_ZERO, WIDTH
from catbayes.sampling.search import explore, site_moments, weigh
from catbayes.sampling.sites import Sites

FITTED = WIDTH - 1  # site 0 stays flat
_BATCH = 32  # units fitted at once, which bounds the memory


class Reference(NamedTuple):
    """A population a little wider than any that the chains are likely to visit."""

    mean: np.ndarray  # (units, coordinates)
    sd: np.ndarray  # (coordinates,)


class Gaussians(NamedTuple):
    """Mixtures for some units, in reference SDs from the reference mean."""

    weight: np.ndarray  # (units, components)
    centre: np.ndarray  # (units, components, coordinates)
    covariance: np.ndarray


def _outer(x: np.ndarray) -> np.ndarray:
    return x[..., :, None] * x[..., None, :]


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return (matrix @ vector[..., None])[..., 0]


def _cluster(points: np.ndarray, rng: np.random.Generator) -> Gaussians:
    """Seed components far apart, so that a mode with few walkers gets one, and refine them by k-means."""
    chosen, nearest = [], np.full(len(points), np.inf)
    for _ in range(FITTED):
        odds = np.minimum(nearest, 1e6) ** 2 + 1e-300
        chosen.append(points[rng.choice(len(points), p=odds / odds.sum())])
        nearest = np.minimum(nearest, ((points - chosen[-1]) ** 2).sum(axis=1))
    centre = np.array(chosen)
    for _ in range(4):
        member = np.eye(FITTED)[((centre**2).sum(axis=1) - 2 * points @ centre.T).argmin(axis=1)]
        count = member.sum(axis=0)
        centre = (member.T @ points + 1e-6 * centre) / (count[:, None] + 1e-6)
    residual = points - member @ centre
    pooled = residual.T @ residual / len(points) + 1e-4 * np.eye(points.shape[1])
    return Gaussians((count + 1) / (count + 1).sum(), centre, np.stack([1.5 * pooled] * FITTED))


class Proposals:
    """The sites of every unit, and the means to improve them."""

    def __init__(self, design: Design, layout: Layout, rng: np.random.Generator) -> None:
        self.design, self.layout, self.rng = design, layout, rng
        self.n_units, self.size = len(design.unit_lags), layout.n_coordinates
        self.work = workspace(design, layout).reshape(-1, WIDTH)
        self.sites = Sites(*(aligned(self.n_units, rows, WIDTH) for rows in (self.size**2, self.size, 1)))
        self.sites.level[..., 0] = LOG_ZERO
        self.efficiency = np.zeros(self.n_units)  # of importance sampling, when last measured

    def _store(self, units: np.ndarray, reference: Reference, mixture: Gaussians) -> None:
        """Divide the mixture by the reference. No component may be wider than it, or a site would grow."""
        variances, axes = np.linalg.eigh(mixture.covariance)
        variances = variances.clip(1e-10, 1)
        inverse = axes / variances[..., None, :] @ axes.swapaxes(-1, -2)
        pull = _times(inverse, mixture.centre)
        level = np.log(mixture.weight) - 0.5 * (np.log(variances).sum(-1) + (pull * mixture.centre).sum(-1))
        precision = (inverse - np.eye(self.size)) / _outer(reference.sd)
        origin, pull = reference.mean[units, None], pull / reference.sd
        shift = pull + _times(precision, origin)
        self.sites.precision[units, :, 1:] = precision.reshape(len(units), FITTED, -1).swapaxes(1, 2)
        self.sites.shift[units, :, 1:] = shift.swapaxes(1, 2)
        self.sites.level[units, 0, 1:] = level - 0.5 * ((pull + shift) * origin).sum(-1)

    def _load(self, units: np.ndarray, reference: Reference) -> Gaussians:
        precision = self.sites.precision[units, :, 1:].swapaxes(1, 2).reshape(len(units), FITTED, self.size, -1)
        shift, origin = self.sites.shift[units, :, 1:].swapaxes(1, 2), reference.mean[units, None]
        pull = shift - _times(precision, origin)
        covariance = np.linalg.inv(precision * _outer(reference.sd) + np.eye(self.size))
        centre = _times(covariance, pull * reference.sd)
        log_weight = self.sites.level[units, 0, 1:] + 0.5 * (
            ((pull + shift) * origin).sum(-1) + (centre * pull * reference.sd).sum(-1) + np.linalg.slogdet(covariance)[1]
        )
        weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True)) + 1e-12
        return Gaussians(weight / weight.sum(axis=1, keepdims=True), centre, covariance)

    def walk(self, unit: int, reference: Reference) -> np.ndarray:
        """Points from every mode that independent walkers find, except the hopeless ones."""
        n_walkers = WIDTH * int(np.clip(self.size - 3, 2, 8))
        steps = 20 * max(self.size, 3)
        points, density = explore(
            self.design, self.layout, unit, reference.mean[unit], reference.sd, n_walkers, steps, self.work, self.rng
        )
        return points[density > density.max() - self.size - 10]

    def weigh(self, unit: int, mean: np.ndarray, sd: np.ndarray, given: np.ndarray, draws: int) -> tuple[np.ndarray, ...]:
        """The given points and new draws, with their log importance weights and log-likelihoods."""
        points = np.concatenate([given, np.zeros((draws, self.size))])
        arguments = (unit, mean, sd, points, len(given), self.work, self.rng)
        return points, *weigh(self.design, self.layout, self.sites, *arguments)

    def start(self, reference: Reference, tick: Callable[[], object] = lambda: None) -> None:
        for unit in range(self.n_units):
            points = self.walk(unit, reference)
            mixture = _cluster((points - reference.mean[unit]) / reference.sd, self.rng)
            units, mixture = np.array([unit]), Gaussians(*(part[None] for part in mixture))
            self._fit(units, reference, mixture, points[None], np.full((1, len(points)), 1 / len(points)), 4)
            tick()

    def _fit(
        self, units: np.ndarray, reference: Reference, start: Gaussians, points: np.ndarray, weights: np.ndarray, rounds: int
    ) -> None:
        """EM, shrunk towards `start` so that a component with few effective points keeps its shape."""
        size, origin = self.size, reference.mean[units, None]
        self._store(units, reference, start)
        for _ in range(rounds):
            sums = site_moments(self.sites, units, points, weights)[..., 1:].swapaxes(1, 2)
            mass = sums[..., 1] + 1e-100
            effective = (sums[..., 1] ** 2 / (sums[..., 0] + 1e-100))[..., None]
            centre = sums[..., 2 : 2 + size] / mass[..., None]
            lower = sums[..., 2 + size :].reshape(len(units), FITTED, size, size) / mass[..., None, None]
            covariance = (lower + np.tril(lower, -1).swapaxes(-1, -2) - _outer(centre)) / _outer(reference.sd)
            trust = effective / (effective + 3 * size)
            shift = (centre - origin) / reference.sd - start.centre
            # The old and the new estimate are pooled as samples, so a moving component also stretches.
            pooled = trust[..., None] * (covariance + (1 - trust[..., None]) * _outer(shift))
            weight = mass / mass.sum(axis=1, keepdims=True) + 1e-6
            mixture = Gaussians(weight, start.centre + trust * shift, pooled + (1 - trust[..., None]) * start.covariance)
            self._store(units, reference, mixture)

    def refine(self, reference: Reference, draws: int, chosen: np.ndarray, known: np.ndarray | None = None) -> None:
        """One round of importance sampling and EM. `known` (units, points, coordinates) are places that the
        posterior is known to reach: where the mixture misses them, a component moves there."""
        known = np.empty((self.n_units, 0, self.size)) if known is None else known
        n_known = known.shape[1]
        for units in np.array_split(chosen, -(-len(chosen) // _BATCH)) if len(chosen) else []:
            drawn = [self.weigh(unit, reference.mean[unit], reference.sd, known[unit], draws)[:2] for unit in units]
            points, log_weights = (np.stack(part) for part in zip(*drawn, strict=True))
            weights = np.exp((log_weights - log_weights[:, n_known:].max(axis=1, keepdims=True)).clip(max=50))
            fresh = weights[:, n_known:]
            self.efficiency[units] = fresh.mean(axis=1) ** 2 / (fresh**2).mean(axis=1)
            mixture = self._load(units, reference)
            self._reseed(mixture, (points - reference.mean[units, None]) / reference.sd, weights / fresh.mean(1)[:, None])
            # Capping the largest weights keeps a few lucky draws from collapsing a component.
            cap = np.partition(fresh, -(top := int(np.sqrt(draws) / 4) + 1), axis=1)[:, -top, None]
            weights = np.minimum(weights, cap)
            weights[:, :n_known] *= weights[:, :n_known] == cap
            self._fit(units, reference, mixture, points, weights / weights.sum(axis=1, keepdims=True), 4)

    @staticmethod
    def _reseed(mixture: Gaussians, points: np.ndarray, weights: np.ndarray) -> None:
        """Move each unit's idlest component to its worst covered point."""
        for unit, worst in enumerate(weights.argmax(axis=1)):
            idle, point = mixture.weight[unit].argmin(), points[unit, worst]
            if mixture.weight[unit, idle] < min(0.04, weights[unit, worst] / 2000):
                heaviest = mixture.weight[unit].argmax()
                mixture.centre[unit, idle] = point
                mixture.covariance[unit, idle] = mixture.covariance[unit, heaviest]
                mixture.weight[unit, idle] = 0.05
