"""Warm the chains up: tune them, look for further modes of the population, and prepare to cross between those."""

from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np

from catbayes.compiled.losses import COUNT
from catbayes.inference.mcmc.adaptation import AdaptiveChains
from catbayes.inference.mcmc.basin_hopping import Basin, basin_of, dwell, find_modes, hop_from, nearest
from catbayes.inference.mcmc.moves.mode_jumps import Mode, ModeJumps
from catbayes.inference.mcmc.proposals.directions import Directions
from catbayes.inference.mcmc.state import Draws, joined, thinned
from catbayes.inference.mcmc.target import CHAINS

WINDOWS = (30, 60, 120, 240)  # iterations between adaptations
_WINDOW_TIMES, _SLOWEST_PACE, _SLOW = 6, 4, 30  # the last is an autocorrelation time
_NEGLIGIBLE, _LIGHT = 2e-4, 0.01  # shares of the posterior
_HOPELESS = 0.005  # jumps that are accepted less often than this are not worth their cost
_JUMP_SHARE, _SHORTEST_GAP = 0.7, 3  # what jumps may cost beside the sweeps, and the fewest sweeps between two

type Stage = Callable[[], None]  # of warm-up, which can be saved after each


class Sampler(AdaptiveChains):
    """Only `warm_up` and `retune` change the transition."""

    basins: tuple[Basin, ...] = ()  # if the population has several modes
    _explored: tuple[Basin, ...] = ()  # those, or the only one
    _abandoned: tuple[Basin, ...] = ()

    def plan(self) -> list[Stage]:
        windows = [partial(self._window, length, window in (1, 2)) for window, length in enumerate(WINDOWS)]
        return [self._begin, *windows, self._find_pace, self._hop, self._explore_ends]

    def warm_up(self) -> None:
        for stage in self.plan():
            stage()

    def _begin(self) -> None:
        self.start()
        self._broad = self.proposals.copy()
        self.advance(10)

    def _window(self, length: int, search: bool = False) -> None:
        if length == WINDOWS[-1] and self.pace == 1 and self.measured > _SLOW:
            self.settle()  # so that the last window has the better kind of each joint move
        self._new_tally()
        self._latest = self.fill(self.room_for(length), self.pace, adapt=True)
        self.adapt(self._latest, search)

    def _find_pace(self) -> None:
        """Directions that are slow beside the window were measured badly, so look again for longer."""
        while self.pace < _SLOWEST_PACE and self.pace * WINDOWS[-1] < _WINDOW_TIMES * self.measured:
            self.pace *= 2
            self._window(WINDOWS[-1])
        self.settle()

    def _hop(self) -> None:
        self._explored = (basin_of(self.twin(self.proposals), self._latest),)
        self._ends = hop_from(self._explored[0], self._broad)

    def _explore_ends(self) -> None:
        self._explore(list(self._explored), self._latest, self._ends)
        del self._latest, self._ends
        self.proposals.crew.likelihood.failures[COUNT] = 0  # the search goes where the posterior does not

    def retune(self, draws: Draws, thin: int) -> None:
        """Learn from draws that mixed badly, which must then be discarded. They are `thin` sweeps apart."""
        latest = Draws(*(part[:, :: max(self.pace // thin, 1)][:, -WINDOWS[-1] :] for part in draws))
        held = np.array([own.holds(latest) for own in self._explored])
        reached = self.jumps.acceptance >= _HOPELESS if self.jumps else np.zeros(len(held), bool)
        # Without jumps, weights are too rough to go by. Chains that all left a mode for good are better evidence.
        stays = held | (reached & (held & reached).any())
        self._abandoned += tuple(compress(self._explored, ~stays))
        if self.jumps and (stays & reached).sum() > 1:
            kept = list(compress(self.basins, stays))
            known = [dwell(own.chains, own.draws, [b for b in kept if b is not own], (48,)) or own for own in kept]
        else:
            self.basins, self.jumps = (), None
            self.adapt(draws, search=True)
            self.settle()
            known = [basin_of(self.twin(self.proposals), latest)]
        self._explore(known, latest, [])

    def _weighed(self, basins: list[Basin]) -> ModeJumps:
        return ModeJumps(self.population, [Mode(own.draws, own.chains.proposals) for own in basins], self.rng)

    def _explore(self, known: list[Basin], draws: Draws, ends: list[Draws]) -> None:
        found = find_modes(known, draws, ends, self._broad, self._abandoned)
        basins, self._explored = known + found, tuple(known)
        if len(basins) == 1:
            return
        jumps = self._weighed(basins)
        if heaviest := int(jumps.weights.argmax()):  # every mode is weighed against the first, and must reach it
            basins.insert(0, basins.pop(heaviest))
            jumps = self._weighed(basins)
        # Without jumps, a chain that starts in a mode may never leave it, and the weights are rough.
        kept = jumps.weights > np.where(jumps.acceptance < _HOPELESS, _LIGHT, _NEGLIGIBLE)
        kept[[0, *nearest(basins, draws)]] = True
        if not kept.all():
            basins = list(compress(basins, kept))
            if len(basins) == 1 and not self.basins:
                return
            jumps = self._weighed(basins)
        self._serve(basins, jumps)
        self._place_chains(basins, [any(own is new for new in found) for own in basins], draws)
        self._new_tally()
        self.advance(
            int(np.clip(20 * self.jump_gap, WINDOWS[-1], _SLOWEST_PACE * WINDOWS[-1]))
        )  # until the starting modes are forgotten

    def _place_chains(self, basins: list[Basin], new: list[bool], draws: Draws) -> None:
        """A new mode gets a chain, and two if it is the heaviest, so that R-hat would show if they could not cross.

        No mode loses its last chain: what the chains found by themselves outweighs any estimate.
        """
        here, places = Draws(*(part.copy() for part in self.state)), nearest(basins, draws)
        for mode in [*np.flatnonzero(new), *[0] * new[0]]:
            crowd = np.bincount(places)[places] * (places != mode)
            if crowd.max() > 1 and (places == mode).sum() <= (mode == 0):
                places[chain := crowd.argmax()] = mode
                start = thinned(basins[mode].draws, CHAINS)
                for name in ("population", "units", "people"):
                    getattr(here, name)[chain] = getattr(start, name)[chain]
        self.move_to(here)

    def _serve(self, basins: list[Basin], jumps: ModeJumps) -> None:
        """Take every mode's moves."""
        self.basins, tunings = tuple(basins) * (len(basins) > 1), [own.chains.tuning for own in basins]
        self._explored = tuple(basins)
        shares = np.sqrt(jumps.weights / jumps.weights.max()).clip(0.3)
        self.tuning = self.tuning._replace(
            n_proposals=np.max([own.n_proposals for own in tunings], axis=0),
            directions=Directions(*map(np.concatenate, zip(*(own.directions for own in tunings), strict=True))),
            rates=np.concatenate([own.rates * share for own, share in zip(tunings, shares, strict=True)]),
            step_sizes=np.concatenate([own.step_sizes for own in tunings]),
        )
        every = joined([thinned(own.draws, int(256 * share)) for own, share in zip(basins, shares, strict=True)])
        for _ in range(2):
            self.fit_proposals(every)
        self.jumps = jumps if (jumps.acceptance[1:] >= _HOPELESS).any() else None
        if self.jumps:
            sweep = self.own_passes + self.tuning.rates @ self.tuning.directions.cost
            self.jump_gap = max(round(jumps.passes / sweep / _JUMP_SHARE), _SHORTEST_GAP)
