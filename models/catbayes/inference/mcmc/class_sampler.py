"""Chains for a latent mixture of models: each model's own, which count only those who follow it just now.

A person changes model by a Metropolis step on their likelihoods under the two, each integrated by importance sampling
with their present parameters among the draws (multiple-try reversible jump). So nobody needs parameters in a model that
they do not follow. Where draws show such parameters, they come straight from that model's population.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from catbayes.compiled.likelihood import Likelihood
from catbayes.inference.mcmc.adaptation import AdaptiveChains
from catbayes.inference.mcmc.moves.resampling import redraw_people
from catbayes.inference.mcmc.state import Draws
from catbayes.inference.mcmc.stopping import summed_log_likelihoods
from catbayes.inference.mcmc.target import CHAINS, Population, unit_means
from catbayes.inference.mcmc.warm_up import WINDOWS, Stage
from catbayes.specification.correlations import correlated
from catbayes.specification.latent_classes import LatentClasses

_SEARCH = 0.15  # of a person's proposals go evenly to all models, however seldom they follow them
_REGULAR = 0.1  # somebody who follows a model this often has their proposals tuned
_FIRST_DRAWS, _FIRST_SWEEPS = 256, 30


class ClassSampler:
    """In its `Draws`, all models' values lie side by side, flat. The frequencies end `population`, and everybody's
    model ends `people`."""

    def __init__(
        self,
        classes: LatentClasses,
        populations: dict[str, Population],
        rng: np.random.Generator,
        tick: Callable[[int], object] = lambda iterations: None,
    ) -> None:
        """`populations` are those of the models that have continuous parameters."""
        self.group, self.rng, self.tick, self.iterations = classes.group, rng, tick, 0
        self.chains: dict[int, AdaptiveChains] = {}
        self.fixed = np.zeros((len(classes.hierarchies), len(self.group)))  # the other models' log-likelihoods
        for index, (name, hierarchy) in enumerate(classes.hierarchies.items()):
            likelihood: Likelihood = hierarchy.likelihood
            if name in populations:
                self.chains[index] = AdaptiveChains(likelihood, populations[name], rng, self._busy)
                self.chains[index].emulated = None  # its trajectories would count everybody
            else:
                self.fixed[index] = np.bincount(hierarchy.person, summed_log_likelihoods(likelihood))
        self.follows = np.zeros((CHAINS, len(self.group)), int)
        self.frequency = np.full((CHAINS, self.group.max() + 1, len(self.fixed)), 1 / len(self.fixed))
        self._proposal = np.full(self.fixed.T.shape, 1 / len(self.fixed))

    def _busy(self, _: int) -> None:
        self.tick(0)

    def _evidence(self, wanted: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Redraw people in the `wanted` (models, chains, people). Gives their estimated log likelihoods there."""
        found = np.repeat(self.fixed[:, None], CHAINS, axis=1)
        for index, own in self.chains.items():
            if wanted[index].any():
                found[index] = redraw_people(own.proposals, own.population, own.state, wanted[index], present[index])[1]
        return found

    def _members(self, follows: np.ndarray) -> np.ndarray:
        return np.equal.outer(np.arange(len(self.fixed)), follows)

    def _count(self, members: np.ndarray) -> None:
        for index, own in self.chains.items():
            own.population.counted[:] = members[index]

    def _change_models(self) -> None:
        chain, person = np.indices(self.follows.shape)
        tried = (self.rng.random((*self.follows.shape, 1)) > self._proposal.cumsum(axis=1)[:, :-1]).sum(axis=-1)
        present = self._members(self.follows)
        weight = self._evidence(present ^ self._members(tried), present)
        weight += np.log(self.frequency[:, self.group] / self._proposal).transpose(2, 0, 1)
        gain = weight[tried, chain, person] - weight[self.follows, chain, person]
        self.follows = np.where(gain > -self.rng.standard_exponential(gain.shape), tried, self.follows)
        self._count(self._members(self.follows))
        counts = np.zeros(self.frequency.shape)
        np.add.at(counts, (chain, self.group[person], self.follows), 1)
        drawn = self.rng.gamma(1 + counts)
        self.frequency = drawn / drawn.sum(axis=-1, keepdims=True)

    def _sweep(self, adapt: bool) -> None:
        for own in self.chains.values():
            own.advance(1, adapt)
        self._change_models()
        self.iterations += 1
        self.tick(1)

    def _parts(self) -> Iterator[tuple[np.ndarray, ...]]:
        """The present state's population, units and people: each model's, and then the mixture's own."""
        for own in self.chains.values():
            vectors, units, _, people = own.state
            population, counted = own.population, own.population.counted[..., None]
            fresh_people, fresh_units = fresh_deviations(population, vectors, self.rng)
            people = np.where(counted, people, fresh_people) if people.size else people
            fresh_units += unit_means(population, vectors, people)
            yield vectors, np.where(counted[:, population.unit_person], units, fresh_units), people
        yield self.frequency, np.empty((CHAINS, 0)), self.follows

    def _shapes(self) -> list[list[tuple[int, ...]]]:
        every = [(own.state.population, own.state.units, own.state.people) for own in self.chains.values()]
        every.append((self.frequency, np.empty((CHAINS, 0)), self.follows))
        return [[own.shape[1:] for own in kind] for kind in zip(*every, strict=True)]

    def split(self, flat: np.ndarray, kind: int) -> list[np.ndarray]:
        """Draws of the population (0), the units (1) or the people (2): each sampled model's, and the mixture's."""
        shapes = self._shapes()[kind]
        ends = pairwise(np.cumsum([0, *map(math.prod, shapes)]))
        return [flat[..., a:b].reshape(*flat.shape[:2], *shape) for (a, b), shape in zip(ends, shapes, strict=True)]

    def room_for(self, draws: int) -> Draws:
        population, units, people = (np.zeros((CHAINS, draws, sum(map(math.prod, kind)))) for kind in self._shapes())
        return Draws(population, units, np.zeros((CHAINS, draws)), people)

    def fill(self, kept: Draws, thin: int = 1, adapt: bool = False) -> Draws:
        for draw in range(kept.population.shape[1]):
            for _ in range(thin):
                self._sweep(adapt)
            kinds = zip(*self._parts(), strict=True)
            for whole, parts in zip((kept.population, kept.units, kept.people), kinds, strict=True):
                whole[:, draw] = np.hstack([part.reshape(CHAINS, -1) for part in parts])
        return kept

    def _adapt(self, draws: Draws, search: bool) -> None:
        vectors, units, people = (
            self.split(part, k) for k, part in enumerate([draws.population, draws.units, draws.people])
        )
        shares = self._members(people[-1]).mean(axis=(1, 2))
        self._proposal = (1 - _SEARCH) * shares.T + _SEARCH / len(shares)
        for place, (index, own) in enumerate(self.chains.items()):
            own.regulars = shares[index, own.population.unit_person] > _REGULAR
            own.adapt(Draws(vectors[place], units[place], draws.log_likelihood, people[place]), search)

    def _settle(self) -> None:
        for own in self.chains.values():  # with everybody staying in their model meanwhile
            own.settle()

    def _begin(self) -> None:
        """People start in the model whose priors predict them best. So that no model starts without a population, each
        is first fitted to those too whom it suits best beside the others."""
        evidence = self.fixed.copy()
        for index, own in self.chains.items():
            own.start()
            units = logsumexp(own.proposals.weigh(own.reference, range(own.n_units), _FIRST_DRAWS)[1], axis=1)
            evidence[index] = np.bincount(own.population.unit_person, units - np.log(_FIRST_DRAWS))
        lead = evidence - evidence.max(axis=0)
        suited = lead >= np.quantile(lead, 1 - 1 / len(lead), axis=1, keepdims=True)
        self._count(np.repeat(suited[:, None], CHAINS, axis=1))
        for own in self.chains.values():
            own.advance(_FIRST_SWEEPS)
        everyone = np.ones((len(lead), *self.follows.shape), bool)
        found = self._evidence(everyone, ~everyone)
        self.follows = (found + self.rng.gumbel(size=found.shape)).argmax(axis=0)
        self._count(self._members(self.follows))

    def _window(self, length: int, search: bool) -> None:
        self._adapt(self.fill(self.room_for(length), adapt=True), search)

    def plan(self) -> list[Stage]:
        windows = [partial(self._window, length, window == 2) for window, length in enumerate(WINDOWS)]
        return [self._begin, *windows, self._settle]

    @property
    def measured(self) -> float:
        return max((own.measured for own in self.chains.values()), default=0.0)

    def retune(self, draws: Draws, thin: int) -> None:
        self._adapt(draws, search=True)
        self._settle()


def fresh_deviations(population: Population, vectors: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """For each chain, new people's effects, and new units' deviations from their means."""
    size, n_people = len(population.coordinate_sd), len(population.person_starts) - 1
    people, units = (rng.standard_normal((CHAINS, n, size)) for n in (n_people, len(population.predictors)))
    if len(own := population.correlated):
        top, partials = (
            people if len(population.person_sd) else units,
            vectors[:, population.coordinate_coefficients[-1] :],
        )
        top[..., own] = np.stack(
            correlated(list(np.moveaxis(top[..., own], -1, 0)), list(partials.T[..., None]), np), -1
        )
    between = people * vectors[:, None, population.person_sd] if len(population.person_sd) else people[:, :0]
    return between, units * vectors[:, None, population.coordinate_sd]
