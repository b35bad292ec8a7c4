"""Proposals for one participant, compiled by catbayes.jit.

A participant's likelihood is approximated by a sum of eight Gaussian *sites*, one per SIMD lane. Multiplied
by the current population they give a mixture, so the proposals follow the population and never go stale.
Site 0 is flat: its proposals come from the population itself, and bound the importance weights.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.jit import helper, hot
from catbayes.kernel.numbers import Number, Numbers, after, lanes, numbers
from catbayes.kernel.vector_math import WIDTH

DEGREES = 12.0  # of the t distributions that the mixture's components are widened into
EVEN_SHARE = 0.1  # of proposals are spread over all components, however light


class Sites(NamedTuple):
    """log site = level + shift . x - x . precision . x / 2, with the components along the last axis."""

    precision: np.ndarray  # (units, coordinates * coordinates, 8)
    shift: np.ndarray  # (units, coordinates, 8)
    level: np.ndarray  # (units, 1, 8)


# The rows of a mixture's working array. The factor, the centre and the scratch rows follow these.
WEIGHT, LOG_HEIGHT, RESPONSIBILITY, SQUARED_DISTANCE, FACTOR = range(5)


@helper
def aligned_rows(count: int, rows: int) -> np.ndarray:
    raw = np.zeros((count * rows + 1) * WIDTH)
    start = (WIDTH - np.int64(raw.ctypes.data) // 8 % WIDTH) % WIDTH
    return raw[start : start + count * rows * WIDTH].reshape(count, rows, WIDTH)


@helper
def mixture_space(count: int, size: int) -> np.ndarray:
    return aligned_rows(count, FACTOR + size * size + 3 * size)


@hot
def combine(
    size: int, precision: Numbers, shift: Numbers, mean: Numbers, sd: Numbers, factor: Numbers, centre: Numbers
) -> tuple[Number, Number]:
    """Multiply sites by populations, lane by lane. Gives log |factor|, and the log height of the product.

    `factor` receives the Cholesky factor of the product's precision, with its diagonal inverted.
    """
    log_determinant, height = lanes(0.0), lanes(0.0)
    product = lanes(1.0)
    for i in range(size):
        prior = 1.0 / (sd[i] * sd[i])
        for j in range(i + 1):
            total = precision[i * size + j]
            for k in range(j):
                total -= factor[i * size + k] * factor[j * size + k]
            factor[i * size + j] = total * factor[j * size + j] if j < i else 1.0 / sqrt(total + prior)
        # Work about the population mean: its own large terms would cancel badly when an SD is near zero.
        pull = shift[i]
        for j in range(size):
            pull -= precision[i * size + j] * mean[j]
        height += 0.5 * (pull + shift[i]) * mean[i]
        for k in range(i):
            pull -= factor[i * size + k] * centre[k]
        centre[i] = pull * factor[i * size + i]
        height += 0.5 * centre[i] * centre[i]
        product *= factor[i * size + i]
        if i % 8 == 7 or i == size - 1:
            log_determinant -= log(product)
            product = lanes(1.0)
    colour(size, factor, centre)
    for i in range(size):
        centre[i] += mean[i]
    return log_determinant, height


@hot
def colour(size: int, factor: Numbers, z: Numbers) -> None:
    """Turn standard normal draws into offsets from the centre, in place."""
    for i in range(size - 1, -1, -1):
        z[i] = z[i] * factor[i * size + i]
        for j in range(i):
            z[j] -= factor[i * size + j] * z[i]


@hot
def whiten(size: int, factor: Numbers, offset: Numbers) -> Number:
    """The inverse of `colour`. Gives the squared length of the result."""
    squared = lanes(0.0)
    for i in range(size):
        z = offset[i] / factor[i * size + i]
        for j in range(i + 1, size):
            z += factor[j * size + i] * offset[j]
        offset[i] = z
        squared += z * z
    return squared


@hot
def normalise(space: np.ndarray, row: int) -> float:
    """Replace a row of log weights by shares. Gives the log of their sum."""
    top, total = space[row, 0], 0.0
    for c in range(1, WIDTH):
        top = max(top, space[row, c])
    rows = numbers(space, lanes(0.0))
    rows[row] = exp(rows[row] - top)
    for c in range(WIDTH):
        total += space[row, c]
    rows[row] = rows[row] * (1.0 / total)
    return top + log(total)


@hot
def pick(space: np.ndarray, row: int, uniform: float) -> int:
    for c in range(WIDTH - 1):
        uniform -= space[row, c]
        if uniform < 0:
            return c
    return WIDTH - 1


@hot
def site_shares(sites: Sites, unit: int, x: np.ndarray, space: np.ndarray) -> None:
    """Each site's share of the approximate likelihood at x, into the RESPONSIBILITY row."""
    zero, size = lanes(0.0), len(x)
    precision, shift = numbers(sites.precision[unit], zero), numbers(sites.shift[unit], zero)
    total = numbers(sites.level[unit], zero)[0]
    for i in range(size):
        pull = shift[i] - precision[i * size + i] * (0.5 * x[i])
        for j in range(i):
            pull -= precision[i * size + j] * x[j]
        total += pull * x[i]
    numbers(space, zero)[RESPONSIBILITY] = total
    normalise(space, RESPONSIBILITY)


@hot
def prepare(sites: Sites, unit: int, mean: np.ndarray, sd: np.ndarray, space: np.ndarray) -> None:
    """Fill `space` with the unit's mixture under this population."""
    zero, size = lanes(0.0), len(mean)
    rows = numbers(space, zero)
    centre = after(rows, FACTOR + size * size)
    means, sds = after(centre, size), after(centre, 2 * size)
    for i in range(size):
        means[i], sds[i] = lanes(mean[i]), lanes(sd[i])
    precision, shift = numbers(sites.precision[unit], zero), numbers(sites.shift[unit], zero)
    log_determinant, height = combine(size, precision, shift, means, sds, after(rows, FACTOR), centre)
    rows[WEIGHT] = numbers(sites.level[unit], zero)[0] + height - log_determinant
    normalise(space, WEIGHT)
    rows[WEIGHT] = rows[WEIGHT] * (1 - EVEN_SHARE) + EVEN_SHARE / WIDTH
    rows[LOG_HEIGHT] = log(rows[WEIGHT]) + log_determinant


@hot
def log_proposal(space: np.ndarray, x: np.ndarray) -> float:
    """The mixture's log density at x, up to `proposal_constant`. Notes which components claim x."""
    size = len(x)
    rows = numbers(space, lanes(0.0))
    centre = after(rows, FACTOR + size * size)
    offset = after(centre, size)
    for i in range(size):
        offset[i] = x[i] - centre[i]
    squared = whiten(size, after(rows, FACTOR), offset)
    rows[SQUARED_DISTANCE] = squared
    rows[RESPONSIBILITY] = rows[LOG_HEIGHT] - 0.5 * (DEGREES + size) * log(1.0 + squared * (1 / DEGREES))
    return normalise(space, RESPONSIBILITY)


@hot
def displace(space: np.ndarray, component: int, x: np.ndarray, keep: float, scale: float, out: np.ndarray) -> None:
    """Keep part of x's offset from a component's centre, and add the standard normal draws in `out`."""
    size = len(x)
    first = FACTOR + size * size
    rows = numbers(space, lanes(0.0))
    for i in range(size):
        rows[first + size + i] = lanes(out[i])
    colour(size, after(rows, FACTOR), after(rows, first + size))
    for i in range(size):
        centre = space[first + i, component]
        out[i] = centre + keep * (x[i] - centre) + scale * space[first + size + i, component]


@helper
def propose(space: np.ndarray, x: np.ndarray, step: float, rng: np.random.Generator, out: np.ndarray) -> None:
    """A step of 1 is an independent draw. A smaller one stays near x, which `log_proposal` must have just seen.

    Both leave the mixture invariant, so both are accepted by the ratio of posterior to mixture.
    """
    if step < 1:
        component = pick(space, RESPONSIBILITY, rng.random())
        spread = (DEGREES + space[SQUARED_DISTANCE, component]) / (2 * rng.standard_gamma((DEGREES + len(x)) / 2))
    else:
        component = pick(space, WEIGHT, rng.random())
        spread = DEGREES / (2 * rng.standard_gamma(DEGREES / 2))
    for i in range(len(x)):
        out[i] = rng.standard_normal()
    displace(space, component, x, sqrt(1 - step * step), step * sqrt(spread), out)


@hot
def log_population(x: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> float:
    """The population's log density at x, without its constants and the log SDs."""
    total = 0.0
    for i in range(len(x)):
        total += ((x[i] - mean[i]) / sd[i]) ** 2
    return -0.5 * total
