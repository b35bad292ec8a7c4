"""Minimise one unit's loss from many starts: a quick compiled descent from each, then SLSQP from the best."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from catbayes.compiled.jit import entry, helper
from catbayes.compiled.losses import objective, objectives
from catbayes.families.similarity.arrays import LOG_LIKELIHOOD, SSE, Design, Layout
from catbayes.families.similarity.equations import workspace

_DESCENT_STEPS = 60
_POLISHED = 3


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
    design: Design,
    layout: Layout,
    unit: int,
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
        loss = factor * objective(design, layout, unit, kind, weights, x, gradient, work)
        for _ in range(_DESCENT_STEPS):
            for i in range(size):
                trial[i] = x[i] - step * factor * gradient[i] * (region.high[i] - region.low[i]) ** 2
            _project(trial, region)
            new_loss = factor * objective(design, layout, unit, kind, weights, trial, new_gradient, work)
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


def _stimulus_shares(design: Design, unit_rows: np.ndarray) -> np.ndarray:
    """Each row's trials, and its responses of each category, as shares of all its stimulus's trials."""
    stimulus = np.repeat(unit_rows[:-1], np.diff(unit_rows)) + design.row_stimulus
    tallies = np.column_stack([design.row_responses.sum(axis=1), design.row_responses])
    return np.ascontiguousarray(tallies / np.bincount(stimulus, tallies[:, 0]).clip(1)[stimulus, None])


class Minimiser:
    def __init__(self, design: Design, layout: Layout, kind: int, region: Region) -> None:
        self.design, self.layout, self.kind, self.region = design, layout, kind, region
        unit_rows = design.group_rows[design.unit_groups]
        self.n_responses = np.add.reduceat(design.row_responses.sum(axis=1), unit_rows[:-1])
        self.weights = _stimulus_shares(design, unit_rows) if kind == SSE else np.empty((0, 0))
        self.work = workspace(design, layout)
        self.span = region.high - region.low  # SLSQP sees every coordinate on a range of one
        sums = np.array([[a <= i < b for i in range(len(self.span))] for a, b in region.simplexes], float)
        self.constraints = [{"type": "eq", "fun": lambda x: sums @ x - 1, "jac": lambda x: sums}] if len(sums) else []

    def loss(self, unit: int, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objectives(self.design, self.layout, unit, self.kind, self.weights, x[None], self.work)
        return (-value, -gradient[0]) if self.kind == LOG_LIKELIHOOD else (value, gradient[0])

    def minimise(self, unit: int, starts: np.ndarray) -> tuple[float, np.ndarray]:
        if not starts.shape[1]:
            return self.loss(unit, starts[0])[0], starts[0]
        scale = 1 / self.n_responses[unit] if self.kind == LOG_LIKELIHOOD else 1.0
        factor = -scale if self.kind == LOG_LIKELIHOOD else scale
        points = np.array(starts, order="C")
        losses = _descend(
            self.design, self.layout, unit, self.kind, factor, self.weights, self.region, points, self.work
        )

        def scaled(u: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(unit, u * self.span)
            return scale * value, scale * gradient * self.span

        low, high = self.region.low / self.span, self.region.high / self.span
        candidates: list[np.ndarray] = []
        for point in points[np.argsort(losses)] / self.span:
            if len(candidates) < _POLISHED and all(np.abs(point - other).max() > 0.05 for other in candidates):
                candidates.append(point)
        options = {"jac": True, "method": "SLSQP", "bounds": np.column_stack([low, high]), "tol": 1e-11}
        polished = [minimize(scaled, u, constraints=self.constraints, **options).x for u in candidates]
        finishes = [self._inside(u * self.span) for u in (*polished, candidates[0]) if np.isfinite(u).all()]
        return min(((self.loss(unit, x)[0], x) for x in finishes), key=lambda finish: finish[0])

    def _inside(self, x: np.ndarray) -> np.ndarray:
        x = x.clip(self.region.low, self.region.high)
        for start, stop in self.region.simplexes:
            x[start:stop] /= x[start:stop].sum()
        return x
