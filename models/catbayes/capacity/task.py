"""The A-B, A-C task, whose pairs range from a pure rule to arbitrary episodes."""

from typing import NamedTuple

import numpy as np

from catbayes.capacity.settings import Settings, check_number


class Pairs(NamedTuple):
    inputs: np.ndarray  # (items, dimensions and context units)
    targets: np.ndarray  # (items, dimensions)


class Task(NamedTuple):
    episodes: Pairs  # A-B, which Block 1 trains
    new_episodes: Pairs  # A-C in the second context, which Block 2 trains
    rule: Pairs  # new items against D
    rule_noisy: Pairs  # new items against C


def make_task(noise: float, rng: np.random.Generator, settings: Settings | None = None) -> Task:
    """Equal generators give the same items and perturbations at every noise."""
    settings, noise = settings or Settings(), check_number("noise", noise, float, 0, 1)
    train, test, noise_b, noise_c = rng.standard_normal((4, settings.items, settings.dimensions))
    order = np.array(settings.rule) - 1
    d = (1 - noise) * test[:, order]
    b, c = (1 - noise) * train[:, order] + noise * noise_b, d + noise * noise_c
    first, second = np.eye(2).repeat(settings.context_units, axis=1)

    def pairs(items: np.ndarray, context: np.ndarray, targets: np.ndarray) -> Pairs:
        return Pairs(np.hstack([items, np.tile(context, (len(items), 1))]), targets)

    return Task(pairs(train, first, b), pairs(train, second, c), pairs(test, first, d), pairs(test, first, c))


def accuracy(outputs: np.ndarray, targets: np.ndarray, match: str = "cosine") -> np.ndarray:
    """The share of items whose own target is strictly the nearest to their output. Arrays are (..., items, dimensions).

    NaN where all the targets are equal, as D is at noise 1. An output that is not finite is wrong.
    """
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(targets, axis=-1)[..., None, :]
        products = outputs @ targets.swapaxes(-1, -2)
        nearness = products / lengths if match == "cosine" else products - lengths**2 / 2
    others = np.where(np.eye(targets.shape[-2], dtype=bool), -np.inf, nearness).max(axis=-1)
    share = (np.diagonal(nearness, axis1=-2, axis2=-1) > others).mean(axis=-1)
    return np.where((targets == targets[..., :1, :]).all(axis=(-2, -1)), np.nan, share)
