"""Minimise one unit's loss from many starts.

With a gradient, each start gets a quick compiled descent, and SLSQP finishes the best. Where a model's loss may
jump, its starts evolve together by differential evolution (Storn and Price, 1997).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from catbayes.compiled.jit import entry, helper
from catbayes.compiled.likelihood import NO_WEIGHTS, Likelihood
from catbayes.compiled.losses import LOG_LIKELIHOOD, SSE, CompiledModel, batch_loss, fill_lanes, objective, objectives
from catbayes.compiled.vector_math import WIDTH
from catbayes.errors import InputError

_DESCENT_STEPS = 60
_POLISHED = 3
_GENERATIONS, _AGREEMENT = 30, 1e-6  # per coordinate; and the range of losses at which evolution stops


class Region(NamedTuple):
    """Bounds, and the ranges of coordinates that must sum to one."""

    low: np.ndarray
    high: np.ndarray
    simplexes: np.ndarray  # (simplexes, 2)


@helper
def _project(x: np.ndarray, region: Region) -> None:
    for start, stop in region.simplexes:
        level = -1e300
        for _ in range(stop - start):  # Michelot's algorithm: drop what falls below the level, and repeat
            total, count = 0.0, 0
            for i in range(start, stop):
                if x[i] > level:
                    total, count = total + x[i], count + 1
            level = (total - 1) / max(count, 1)
        for i in range(start, stop):
            x[i] -= level
    for i in range(len(x)):
        x[i] = min(max(x[i], region.low[i]), region.high[i])


@entry
def _descend(
    model: CompiledModel,
    unit: int,
    choice: int,
    kind: int,
    factor: float,
    weights: np.ndarray,
    region: Region,
    points: np.ndarray,
    work: np.ndarray,
) -> np.ndarray:
    """Projected gradient descent with Barzilai-Borwein steps. Moves `points`, and gives their losses."""
    size = points.shape[1]
    losses, gradient, trial, new_gradient = (
        np.empty(len(points)),
        np.empty(size),
        np.empty(size),
        np.empty(size),
    )
    for start in range(len(points)):
        x, step = points[start], 0.1
        loss = factor * objective(model, unit, choice, kind, weights, x, gradient, work)
        for _ in range(_DESCENT_STEPS):
            for i in range(size):
                trial[i] = x[i] - step * factor * gradient[i] * (region.high[i] - region.low[i]) ** 2
            _project(trial, region)
            new_loss = factor * objective(model, unit, choice, kind, weights, trial, new_gradient, work)
            if not new_loss <= loss:
                step *= 0.25
                continue
            moved = curved = 0.0
            for i in range(size):
                moved += ((trial[i] - x[i]) / (region.high[i] - region.low[i])) ** 2
                curved += (trial[i] - x[i]) * factor * (new_gradient[i] - gradient[i])
                x[i], gradient[i] = trial[i], new_gradient[i]
            step, gain, loss = min(moved / curved if curved > 0 else 4 * step, 1e4), loss - new_loss, new_loss
            if gain < 1e-8 and moved < 1e-6:
                break
        losses[start] = loss
    return losses


@entry
def _evolve(
    model: CompiledModel,
    unit: int,
    choice: int,
    kind: int,
    factor: float,
    weights: np.ndarray,
    region: Region,
    points: np.ndarray,
    work: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Moves `points`, each towards the better of two others and along a third pair's difference. Gives their losses."""
    n, size = points.shape
    trials, losses = points.copy(), np.full(n, np.inf)
    for _ in range(_GENERATIONS * (size + 1)):
        for start in range(0, n, WIDTH):
            n_lanes = fill_lanes(trials, start, work)
            batch_loss(model, unit, choice, kind, weights, n_lanes, work)
            for own in range(start, start + n_lanes):
                loss = factor * work[size, own - start]
                if loss <= losses[own]:
                    losses[own] = loss
                    for i in range(size):
                        points[own, i] = trials[own, i]
        if losses.max() - losses.min() < _AGREEMENT:
            break
        for own in range(n):
            a, b, c, d = int(rng.random() * n), int(rng.random() * n), int(rng.random() * n), int(rng.random() * n)
            better, reach = a if losses[a] < losses[b] else b, 0.4 + 0.6 * rng.random()
            for i in range(size):
                step = points[better, i] - points[own, i] + points[c, i] - points[d, i]
                trials[own, i] = points[own, i] + reach * step * (rng.random() < 0.9)
            _project(trials[own], region)
    return losses


def _stimulus_shares(likelihood: Likelihood) -> np.ndarray:
    """Each row's trials, and its responses of each category, as shares of all its stimulus's trials."""
    stimulus = np.repeat(likelihood.unit_rows[:-1], np.diff(likelihood.unit_rows)) + likelihood.row_stimulus
    tallies = np.column_stack([likelihood.row_responses.sum(axis=1), likelihood.row_responses])
    return np.ascontiguousarray(tallies / np.bincount(stimulus, tallies[:, 0]).clip(1)[stimulus, None])


class Minimiser:
    def __init__(self, likelihood: Likelihood, kind: int, region: Region) -> None:
        self.likelihood, self.kind, self.region = likelihood, kind, region
        self.sign = -1.0 if kind == LOG_LIKELIHOOD else 1.0
        self.n_responses = np.add.reduceat(likelihood.row_responses.sum(axis=1), likelihood.unit_rows[:-1])
        self.weights = _stimulus_shares(likelihood) if kind == SSE else NO_WEIGHTS
        self.smooth = likelihood.size > 0 and likelihood.smooth
        self.model, self.work = likelihood.model(self.smooth), likelihood.workspace(self.smooth)
        self.span = region.high - region.low  # SLSQP sees every coordinate on a range of one
        sums = np.array([[a <= i < b for i in range(len(self.span))] for a, b in region.simplexes], float)
        self.constraints = [{"type": "eq", "fun": lambda x: sums @ x - 1, "jac": lambda x: sums}] if len(sums) else []

    def loss(self, unit: int, x: np.ndarray, choice: int = 0) -> tuple[float, np.ndarray]:
        """With its gradient, if there is one."""
        if not self.smooth:
            return self.sign * self.likelihood.losses(unit, choice, x[None], self.kind, self.weights)[0], x[:0]
        value, gradient = objectives(self.model, unit, np.array([choice]), self.kind, self.weights, x[None], self.work)
        return self.sign * value, self.sign * gradient[0]

    def minimise(self, unit: int, starts: np.ndarray, rng: np.random.Generator) -> tuple[float, np.ndarray, int]:
        """The least loss, where it lies, and its combination of any choices."""
        with self.likelihood.explaining():
            found = [
                (self.loss(unit, x, choice)[0], x, choice)
                for choice in range(self.likelihood.n_choices)
                for x in self._finishes(unit, choice, np.array(starts, order="C"), rng)
            ]
        if not (finite := [own for own in found if np.isfinite(own[0])]):
            raise InputError(self.likelihood.explain(unit, np.append(*found[0][1:])))
        return min(finite, key=lambda own: own[0])

    def _finishes(self, unit: int, choice: int, points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        if not points.shape[1]:
            return [points[0]]
        scale = 1 / self.n_responses[unit] if self.kind == LOG_LIKELIHOOD else 1.0
        arguments = (
            self.model,
            unit,
            choice,
            self.kind,
            self.sign * scale,
            self.weights,
            self.region,
            points,
            self.work,
        )
        if not self.smooth:
            return [points[_evolve(*arguments, rng).argmin()]]
        losses = _descend(*arguments)

        def scaled(u: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(unit, u * self.span, choice)
            return scale * value, scale * gradient * self.span

        low, high = self.region.low / self.span, self.region.high / self.span
        candidates: list[np.ndarray] = []
        for point in points[np.argsort(losses)] / self.span:
            if len(candidates) < _POLISHED and all(np.abs(point - other).max() > 0.05 for other in candidates):
                candidates.append(point)
        options = {"jac": True, "method": "SLSQP", "bounds": np.column_stack([low, high]), "tol": 1e-11}
        polished = [minimize(scaled, u, constraints=self.constraints, **options).x for u in candidates]
        return [self._inside(u * self.span) for u in (*polished, candidates[0]) if np.isfinite(u).all()]

    def _inside(self, x: np.ndarray) -> np.ndarray:
        x = x.clip(self.region.low, self.region.high)
        for start, stop in self.region.simplexes:
            x[start:stop] /= x[start:stop].sum()
        return x
