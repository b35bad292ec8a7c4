"""The Metropolis rule for two candidates."""

from math import exp

import numpy as np

from catbayes.compiled.jit import hot


@hot
def choose_candidate(here: float, first: float, second: float, rng: np.random.Generator) -> int:
    """From the log weights of three exchangeable states. Gives 0 or 1 for a candidate, or -1 to stay."""
    top = max(first, second, here)
    first, second, here = exp(first - top), exp(second - top), exp(here - top)
    chosen = int(rng.random() * (first + second) >= first)
    return chosen if rng.random() * (here + (first if chosen else second)) < first + second else -1
