"""Look for modes of the population that the chains have not found.

A model's parts can swap roles, and people at chance can be read as guessing or as failing to learn. Basin hopping looks
for all such things alike. A chain has one parameter's level or spread held at an extreme while the rest adapts, and is
then let go. A mode that is hard to enter and yet has weight must be hard to leave, so it keeps that chain.

Lengths here are in draws, at the chains' own pace. Otherwise the tail of a slow direction would pass for a mode.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from catbayes.inference.mcmc.adaptation import AdaptiveChains
from catbayes.inference.mcmc.proposals.fitting import Proposals
from catbayes.inference.mcmc.state import Draws, flattened, joined
from catbayes.inference.mcmc.target import CHAINS, Population, prior_quantiles, to_roots

_HELD, _SETTLING = 30, 10  # sweeps
_FREE = 3  # stages
_STAGE = 20  # draws between looks at chains that should stay in a mode
_WINDOWS = (2, 4, 6, 12)  # stages between their adaptations
_SCREEN = 10  # stages
_APART, _RETURNED = 1.4, 0.7  # in a known mode's SDs, beyond where its own stages typically lie
_PIECE = 60  # draws
_MOST_TRIED = 6
_FAR, _WIDE, _NARROW = 0.005, 3.0, 0.3  # a quantile of a level's prior, and multiples of a spread


class Basin(NamedTuple):
    """A mode, and chains that are tuned to it."""

    chains: AdaptiveChains
    draws: Draws  # with one leading axis
    centre: np.ndarray  # of the population's roots
    spread: np.ndarray
    typical: float = 0.0  # the distance of a stage of its own

    def distance(self, stages: np.ndarray) -> np.ndarray:
        """Of the middle of each (..., draws, vector), where it differs most."""
        middles = to_roots(self.chains.population, stages).mean(axis=-2)
        return np.abs((middles - self.centre) / self.spread).max(axis=-1) - self.typical

    def holds(self, draws: Draws) -> bool:
        """Whether any chain ends here."""
        return bool(self.distance(draws.population[:, -_STAGE:]).min() < _APART)


def _pieces(draws: Draws, length: int) -> Draws:
    """Each chain cut into equal pieces, as if they were chains."""
    n = draws.population.shape[1] // length
    return Draws(*(part[:, : n * length].reshape(len(part) * n, length, *part.shape[2:]) for part in draws))


def _region(roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, centre, high = np.quantile(roots, [0.16, 0.5, 0.84], axis=-2)
    return centre, (high - low) / 2 + 1e-100


def basin_of(chains: AdaptiveChains, draws: Draws) -> Basin:
    """If the draws are from several modes, it is that of the most central piece."""
    pieces = _pieces(draws, _PIECE)
    centres, spreads = _region(to_roots(chains.population, pieces.population))
    gaps = np.abs((centres[:, None] - centres) / np.median(spreads, axis=0)).max(axis=-1)
    gaps = gaps[np.median(gaps, axis=1).argmin()]
    pieces = Draws(*(part[gaps < np.quantile(gaps, 0.4) + 2 * _APART] for part in pieces))
    own = flattened(pieces)
    basin = Basin(chains, own, *_region(to_roots(chains.population, own.population)))
    return basin._replace(typical=np.median(basin.distance(_pieces(pieces, _STAGE).population)))


def _distance(basins: list[Basin], stages: np.ndarray) -> np.ndarray:
    return np.min([basin.distance(stages) for basin in basins], axis=0)


def _extremes(population: Population, centre: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each parameter, a wide spread, a low level and a high one: the values to hold, and NaN elsewhere."""
    levels = np.array([_FAR, 0.5, 0.68, 1 - _FAR, 1 - 1e-12])[:, None]
    low, middle, usual, high, highest = prior_quantiles(population, levels)
    starts, n_means = population.coordinate_coefficients, len(population.axes)
    between = population.person_sd if len(population.person_sd) else population.coordinate_sd
    for index in np.unique(between):
        held = np.full((3, len(centre)), np.nan)
        held[:, n_means:] = usual[n_means:]  # narrow spreads would leave the other means no room to adapt
        held[:, index] = [_WIDE * max(usual[index], centre[index]), *[_NARROW * usual[index]] * 2]
        held[:, index] = held[:, index].clip(low[index], highest[index])
        coordinates = np.flatnonzero(between == index)
        direction = rng.standard_normal(len(coordinates))
        for i, reach in zip(coordinates, direction / np.abs(direction).max(), strict=True):
            own = np.arange(starts[i], starts[i + 1])
            # The coefficients that raise everybody alike.
            level = own[np.linalg.lstsq(population.predictors[:, own], np.ones(len(population.predictors)))[0] > 0.5]
            for row, signed in [(1, reach), (2, -reach)]:
                held[row, level] = (middle + abs(signed) * ((high if signed > 0 else low) - middle))[level]
        yield from held


def _hop(searchers: AdaptiveChains, home: Basin, held: np.ndarray) -> Draws:
    """One extreme per chain. Gives the last stage of those that have not come home."""
    searchers.move_to(Draws(*(part[-CHAINS:] for part in home.draws)))
    for _ in range(_HELD):
        np.copyto(searchers.state.population, held, where=~np.isnan(held))
        searchers.advance(1, jointly=False)
    searchers.advance(_SETTLING)
    away = np.ones(CHAINS, bool)
    for _ in range(_FREE):
        draws = searchers.fill(searchers.room_for(_STAGE), searchers.pace)
        away &= home.distance(draws.population) > _RETURNED
        if not away.any():
            break
    return Draws(*(part[away] for part in draws))


def hop_from(home: Basin, broad: Proposals) -> list[Draws]:
    """Where chains end after being held at each extreme. `broad` are proposals for any population."""
    chains, searchers = home.chains, home.chains.twin(broad)
    held = np.array([*_extremes(chains.population, np.median(home.draws.population, axis=0), chains.rng)])
    return [_hop(searchers, home, held[(i + np.arange(CHAINS)) % len(held)]) for i in range(0, len(held), CHAINS)]


def _stay(chains: AdaptiveChains, start: Draws, others: list[Basin]) -> Iterator[Draws]:
    """Stages of chains that begin at `start`. One that leaves for another mode is replaced by one that stayed.
    They end once that has happened so often that chains need no help there."""
    escapes = -1.0 * CHAINS
    chains.move_to(Draws(*(part[-CHAINS:] for part in start)))
    while True:
        draws = chains.fill(chains.room_for(_STAGE), chains.pace, adapt=True)
        left = _distance(others, draws.population) < _RETURNED
        if left.all() or (escapes := escapes + left.sum() - 0.5) >= 0:
            return
        for part in draws:
            part[left] = part[np.argmin(left)]
        if left.any():
            chains.move_to(Draws(*(part[:, -1] for part in draws)))
        yield draws


def dwell(chains: AdaptiveChains, start: Draws, others: list[Basin], windows: tuple[int, ...]) -> Basin | None:
    """Tune chains to the mode that `start` is in. Gives None if it does not keep them."""
    staying = _stay(chains, start, others)
    for window in windows:
        if len(stages := list(islice(staying, window))) < window:
            return None
        draws = Draws(*(np.concatenate(parts, axis=1) for parts in zip(*stages, strict=True)))
        chains.adapt(draws)
    chains.settle()
    return basin_of(chains, draws)


def find_modes(
    known: list[Basin], visited: Draws, ends: list[Draws], broad: Proposals, abandoned: Sequence[Basin]
) -> list[Basin]:
    """Further modes, among the main chains' latest draws and the `ends` of any hops."""
    chains = known[0].chains
    found: list[Basin] = []
    candidates = joined([*ends, _pieces(visited, _STAGE)])
    untried = np.ones(len(candidates.population), bool)
    for _ in range(_MOST_TRIED):
        distance = np.where(untried, _distance([*known, *found, *abandoned], candidates.population), 0)
        if distance.max() < _APART:
            break
        furthest = distance.argmax()
        # Candidates that lie close to this one would only go the same way.
        here = known[0]._replace(centre=to_roots(chains.population, candidates.population[furthest]).mean(axis=0))
        untried &= here.distance(candidates.population) > _RETURNED
        start = Draws(*(part[furthest] for part in candidates))
        # Tuning is dear, and needless for a place that the chains leave as they are: they can enter it as well.
        others = [*known, *found, *abandoned]
        if len(list(islice(_stay(chains.twin(chains.proposals), start, others), _SCREEN))) < _SCREEN:
            continue
        if basin := dwell(chains.twin(broad), start, others, _WINDOWS):
            found.append(basin)
    return found


def nearest(basins: list[Basin], draws: Draws) -> np.ndarray:
    """The basin that each chain ends in."""
    return np.argmin([basin.distance(draws.population[:, -_STAGE:]) for basin in basins], axis=0)
