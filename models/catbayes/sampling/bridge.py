"""Help the chains between two readings of people who respond at chance.

They may be guessing, which needs a wide spread of lapses, or insensitive, which needs a wide spread of
sensitivities. Either reading pulls all such people along, so the population can have a mode for each, with a valley
between them in the lapse's SD. A *lift* is added to that SD's log prior to fill the valley. A sweep then counts as
an iteration only with probability exp(-lift), which leaves the posterior exactly as it was.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import isotonic_regression
from scipy.special import softmax

from catbayes.kernel.arrays import Design
from catbayes.sampling.target import LIFT_STEP, Population

GUESSING_SD = 3.0  # about what a few guessers among careful people need
_CAREFUL_SD = 1.0  # below this, nobody can be guessing
_NEAR_CHANCE = 8.0  # in log likelihood
_MAX_LIFT = 13.0
_NEGLIGIBLE = 0.001  # of the posterior, in each tail
_DEEP = 0.8  # in log density: a shallower valley is not worth filling
_STRIDE, _GRIP, _MAX_STAGES = 0.13, 0.08, 40  # the first two are in log SD
_FINEST, _SMALLEST, _STEEP = 0.05, 0.2, 10.0


def guessers(design: Design, log_likelihood: np.ndarray) -> np.ndarray:
    """The units that no chain's state explains much better than chance does. `log_likelihood` is (chains, units)."""
    responses = np.diff(np.append(0, np.cumsum(design.outcome_count))[design.unit_outcomes])[: log_likelihood.shape[1]]
    return np.flatnonzero(log_likelihood.max(axis=0) + responses * np.log(design.n_categories) < _NEAR_CHANCE)


class Profile:
    """The posterior density of the lapse's SD, by integrating the mean slope of its logarithm.

    Unlike a histogram, that does not depend on the lift, or on the chains having crossed often.
    """

    def __init__(self, population: Population, smoothing: float) -> None:
        self.sd = (np.arange(len(population.lift)) + 0.5) * LIFT_STEP
        first, stop = population.prior_pieces[population.lapse_sd]
        middles, levels = population.knots[first:stop] @ [1, 0.5], population.quadratics[first:stop] @ [1, 0.5, 0.25]
        self._log_prior = np.interp(self.sd, middles, levels)
        self._smoothing = max(smoothing, _FINEST) / LIFT_STEP
        self._tally = population.lapse_tally

    def density(self) -> np.ndarray:
        visits, slopes = gaussian_filter1d(self._tally, self._smoothing, axis=0).T
        seen = visits > min(0.1, 0.5 * visits.max())
        slope = np.interp(self.sd, self.sd[seen], slopes[seen] / visits[seen])
        # Near zero, the slopes' noise would pile up over endless decades. Unseen values must not look likely.
        slope[self.sd < _SMALLEST] = 0
        slope = np.where(self.sd > self.sd[seen][-1], slope.clip(max=-_STEEP), slope)
        slope = np.where(self.sd < self.sd[seen][0], slope.clip(min=_STEEP), slope)
        return softmax(self._log_prior + np.cumsum(slope * np.gradient(np.log(self.sd)))) + 1e-300

    @property
    def peak(self) -> float:
        return self.sd[self.density().argmax()]

    def pulls(self, upwards: bool, chains: np.ndarray) -> Iterator[np.ndarray]:
        """Lifts that draw the chains along, until no mode can lie further on. `chains` is a live view of their SDs."""
        held = np.log(max(np.median(chains), _SMALLEST))
        for _ in range(_MAX_STAGES):
            held += _STRIDE if upwards else -_STRIDE
            yield -0.5 * ((np.log(self.sd) - held) / _GRIP) ** 2
            reached, density = np.median(chains), self.density()
            hopeless = np.interp(reached, self.sd, density) < np.exp(-_MAX_LIFT) * density.max()
            past_the_peak = reached > self.sd[density.argmax()]
            at_end = held > np.log(self.sd[-1]) if upwards else reached < _CAREFUL_SD
            if at_end or (hopeless and past_the_peak == upwards):
                return


def plausible(density: np.ndarray) -> slice:
    first, last = np.searchsorted(np.cumsum(density), [_NEGLIGIBLE, 1 - _NEGLIGIBLE])
    return slice(first, last + 1)


def bridging(density: np.ndarray) -> np.ndarray:
    """The lift that levels any deep valley among the plausible values, and about doubles the sweeps."""
    inside = density[span := plausible(density)]
    # A mode can show as a mere shoulder, so depth is measured from a string drawn tight over the log density.
    slopes = np.diff(np.log(inside), prepend=np.log(inside[0]) - 1e3)
    depth = np.cumsum(isotonic_regression(slopes, increasing=False).x - slopes)
    if depth.max() < _DEEP:
        return np.zeros(len(density))
    # Beyond the outermost modes the lift stays as it is there, so that their far sides keep their slopes.
    first, last = np.sort(np.append(np.flatnonzero(depth > _DEEP / 10), inside.argmax()))[[0, -1]] + span.start
    between, levels = density[first : last + 1], np.geomspace(1e-3, 1, 60) * density.max()
    level = levels[(levels[:, None] - between).clip(0).sum(axis=1) <= 0.7].max()
    return np.pad(np.log(level / between).clip(0, _MAX_LIFT), (first, len(density) - last - 1), "edge")
