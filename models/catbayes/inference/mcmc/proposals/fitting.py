"""Fit each participant's components to their posterior under a reference population, by importance-weighted EM."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from catbayes.compiled.likelihood import Likelihood
from catbayes.compiled.simd import aligned
from catbayes.compiled.vector_math import LOG_ZERO, WIDTH
from catbayes.inference.mcmc.crew import MOVE_PRODUCTS, Crew, Hand
from catbayes.inference.mcmc.proposals.mixture import Components
from catbayes.inference.mcmc.proposals.search import component_moments, explore, weigh

_WIDENING = 1.15  # importance samples rarely reach the tails, so fitted components come out too narrow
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


def _by_component(banked: np.ndarray) -> np.ndarray:
    """(units, banks, entries, lanes) as (units, components, entries), without the flat component."""
    return banked.swapaxes(2, 3).reshape(len(banked), -1, banked.shape[2])[:, 1:]


def _banked(values: np.ndarray, flat: float = 0.0) -> np.ndarray:
    values = np.insert(values.reshape(*values.shape[:2], -1), 0, flat, axis=1)
    return values.reshape(len(values), -1, WIDTH, values.shape[2]).swapaxes(2, 3)


def _batches(units: np.ndarray) -> list[np.ndarray]:
    return np.array_split(units, -(-len(units) // _BATCH)) if len(units) else []


def _cluster(points: np.ndarray, n_components: int, rng: np.random.Generator) -> Gaussians:
    """Seed components far apart, so that a mode with few walkers gets one, and refine them by k-means."""
    chosen, nearest = [], np.full(len(points), np.inf)
    for _ in range(n_components):
        odds = np.minimum(nearest, 1e6) ** 2 + 1e-300
        chosen.append(points[rng.choice(len(points), p=odds / odds.sum())])
        nearest = np.minimum(nearest, ((points - chosen[-1]) ** 2).sum(axis=1))
    centre = np.array(chosen)
    for _ in range(4):
        member = np.eye(n_components)[((centre**2).sum(axis=1) - 2 * points @ centre.T).argmin(axis=1)]
        count = member.sum(axis=0)
        centre = (member.T @ points + 1e-6 * centre) / (count[:, None] + 1e-6)
    residual = points - member @ centre
    pooled = residual.T @ residual / len(points) + 1e-4 * np.eye(points.shape[1])
    return Gaussians((count + 1) / (count + 1).sum(), centre, np.stack([3 * pooled] * n_components))


class Proposals:
    """The components of every unit, and the means to improve them."""

    def __init__(self, likelihood: Likelihood, rng: np.random.Generator, n_units: int | None = None) -> None:
        self.crew, self.rng = Crew(likelihood), rng
        self.n_units, self.size = n_units or likelihood.n_units, likelihood.size
        self.products = likelihood.products[: self.n_units] + MOVE_PRODUCTS  # of a move of each
        banks = 1 if self.size <= 4 else 2 if self.size <= 9 else 4
        self.components = Components(
            *(aligned(self.n_units, banks, rows, WIDTH) for rows in (self.size**2, self.size, 1))
        )
        self.n_components = banks * WIDTH - 1
        self.efficiency = np.zeros(self.n_units)  # of importance sampling, when last measured

    def copy(self) -> "Proposals":
        twin = copy.copy(self)
        twin.components, twin.efficiency = (
            Components(*(aligned(*own.shape) for own in self.components)),
            self.efficiency.copy(),
        )
        for new, old in zip(twin.components, self.components, strict=True):
            new[:] = old
        return twin

    def _store(self, units: np.ndarray, reference: Reference, mixture: Gaussians) -> None:
        """Divide the mixture by the reference. No component may be wider than it, or a component would grow."""
        variances, axes = np.linalg.eigh(mixture.covariance)
        variances = variances.clip(1e-10, 1)
        inverse = axes / variances[..., None, :] @ axes.swapaxes(-1, -2)
        pull = _times(inverse, mixture.centre)
        level = np.log(mixture.weight) - 0.5 * (np.log(variances).sum(-1) + (pull * mixture.centre).sum(-1))
        precision = (inverse - np.eye(self.size)) / _outer(reference.sd)
        origin, pull = reference.mean[units, None], pull / reference.sd
        shift = pull + _times(precision, origin)
        self.components.precision[units], self.components.shift[units] = _banked(precision), _banked(shift)
        self.components.level[units] = _banked(level - 0.5 * ((pull + shift) * origin).sum(-1), LOG_ZERO)

    def _load(self, units: np.ndarray, reference: Reference) -> Gaussians:
        precision, shift, level = (_by_component(part[units]) for part in self.components)
        precision, origin = precision.reshape(*shift.shape, self.size), reference.mean[units, None]
        pull = shift - _times(precision, origin)
        covariance = np.linalg.inv(precision * _outer(reference.sd) + np.eye(self.size))
        centre = _times(covariance, pull * reference.sd)
        log_weight = level[..., 0] + 0.5 * (
            ((pull + shift) * origin).sum(-1)
            + (centre * pull * reference.sd).sum(-1)
            + np.linalg.slogdet(covariance)[1]
        )
        weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True)) + 1e-12
        return Gaussians(weight / weight.sum(axis=1, keepdims=True), centre, covariance)

    def _anneal(self, reference: Reference, hand: Hand, unit: int) -> np.ndarray:
        """Points from every mode that independent walkers find, except the hopeless ones."""
        n_walkers = WIDTH * int(np.clip(self.size - 3, 2, 8))
        steps = 35 * int(np.clip(self.size, 2, 12))
        points, density = explore(
            hand.model, unit, reference.mean[unit], reference.sd, n_walkers, steps, hand.work, hand.rng
        )
        return points[density > density.max() - self.size - 10]

    def weigh(
        self,
        reference: Reference,
        units: Iterable[int],
        draws: int,
        given: Mapping[int, np.ndarray] | np.ndarray | None = None,
    ) -> tuple[np.ndarray, ...]:
        """For each unit, its given points and new draws, with their log importance weights and log-likelihoods."""

        def one(hand: Hand, unit: int) -> tuple[np.ndarray, ...]:
            points = np.zeros((draws, self.size))
            points = points if given is None else np.concatenate([given[unit], points])
            arguments = (unit, reference.mean[unit], reference.sd, points, len(points) - draws, hand.work, hand.rng)
            return points, *weigh(hand.model, self.components, *arguments)

        rng = self.rng if draws else np.random.default_rng(0)  # merely to evaluate leaves the stream alone
        return tuple(map(np.stack, zip(*self.crew.map(one, units, rng), strict=True)))

    def start(self, reference: Reference, chosen: np.ndarray, tick: Callable[[], object] = lambda: None) -> None:
        def one(hand: Hand, unit: int) -> None:
            points = self._anneal(reference, hand, unit)
            mixture = _cluster((points - reference.mean[unit]) / reference.sd, self.n_components, hand.rng)
            units, mixture = np.array([unit]), Gaussians(*(part[None] for part in mixture))
            self._fit(units, reference, mixture, points[None], np.full((1, len(points)), 1 / len(points)), 4)

        for units in _batches(chosen):
            self.crew.map(one, units, self.rng)
            tick()

    def _fit(
        self,
        units: np.ndarray,
        reference: Reference,
        start: Gaussians,
        points: np.ndarray,
        weights: np.ndarray,
        rounds: int,
    ) -> None:
        """EM, shrunk towards `start` so that a component with few effective points keeps its shape."""
        size, origin = self.size, reference.mean[units, None]
        self._store(units, reference, start)
        for _ in range(rounds):
            sums = component_moments(self.components, units, points, weights)[:, 1:]
            mass = sums[..., 1] + 1e-100
            effective = (sums[..., 1] ** 2 / (sums[..., 0] + 1e-100))[..., None]
            centre = sums[..., 2 : 2 + size] / mass[..., None]
            lower = sums[..., 2 + size :].reshape(len(units), -1, size, size) / mass[..., None, None]
            covariance = (lower + np.tril(lower, -1).swapaxes(-1, -2) - _outer(centre)) / _outer(reference.sd)
            trust = effective / (effective + size)
            shift = (centre - origin) / reference.sd - start.centre
            # The old and the new estimate are pooled as samples, so a moving component also stretches.
            pooled = trust[..., None] * (covariance + (1 - trust[..., None]) * _outer(shift))
            weight = mass / mass.sum(axis=1, keepdims=True) + 1e-6
            covariance = _WIDENING * (pooled + (1 - trust[..., None]) * start.covariance)
            mixture = Gaussians(weight, start.centre + trust * shift, covariance)
            self._store(units, reference, mixture)

    def search(self, reference: Reference, chosen: np.ndarray, n: int) -> dict[int, np.ndarray]:
        found = self.crew.map(
            lambda hand, unit: hand.rng.choice(self._anneal(reference, hand, unit), n), chosen, self.rng
        )
        return dict(zip(chosen, found, strict=True))

    def refine(self, reference: Reference, chosen: np.ndarray, known: Mapping[int, np.ndarray] | None = None) -> None:
        """One round of importance sampling and EM. `known` holds, per unit, equally many places that the
        posterior is known to reach: where the mixture misses them, a component moves there."""
        draws = int(np.clip(32 * self.size**2, 256, 4096))
        for units in _batches(chosen):
            points, log_weights, _ = self.weigh(reference, units, draws, known)
            n_known = points.shape[1] - draws
            weights = np.exp((log_weights - log_weights[:, n_known:].max(axis=1, keepdims=True)).clip(max=50))
            fresh = weights[:, n_known:]
            self.efficiency[units] = fresh.mean(axis=1) ** 2 / (fresh**2).mean(axis=1)
            mixture = self._load(units, reference)
            self._reseed(
                mixture, (points - reference.mean[units, None]) / reference.sd, weights / fresh.mean(1)[:, None]
            )
            # Capping the largest weights keeps a few lucky draws from collapsing a component.
            cap = np.partition(fresh, -(top := int(np.sqrt(draws))), axis=1)[:, -top, None]
            weights = np.minimum(weights, cap)
            weights[:, :n_known] *= weights[:, :n_known] == cap
            self._fit(units, reference, mixture, points, weights / weights.sum(axis=1, keepdims=True), 2)

    @staticmethod
    def _reseed(mixture: Gaussians, points: np.ndarray, weights: np.ndarray) -> None:
        """Move each unit's idlest components to its worst covered points."""
        for weight, centre, covariance, x, excess in zip(*mixture, points, weights, strict=True):
            worst = np.argsort(excess)[::-1][:64]
            x, excess, typical = x[worst], excess[worst], np.tensordot(weight, covariance, 1)
            whitened = np.linalg.solve(np.linalg.cholesky(typical), x.T).T
            for idle in np.argsort(weight)[: len(weight) // 6]:
                new = excess.argmax()
                if weight[idle] > min(0.3 / len(weight), excess[new] / 5000):
                    break
                centre[idle], covariance[idle], weight[idle] = x[new], typical, 0.5 / len(weight)
                excess[((whitened - whitened[new]) ** 2).sum(axis=1) < 3 * x.shape[1]] = 0
