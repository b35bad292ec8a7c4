"""Proposals for one participant.

A participant's likelihood is approximated by a sum of Gaussian components, held in banks of eight.
Multiplied by the current population they give a mixture, which follows the population and never goes stale.
Component 0 is flat: its proposals come from the population itself, and bound the importance weights.
"""

from math import lgamma, pi, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.arithmetic import bounded_exp, bounded_log, larger
from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.simd import Number, Numbers, after, at, lane_max, lane_sum, lanes, numbers, short_loop
from catbayes.compiled.vector_math import LOG_ZERO, WIDTH

DEGREES = 7.0  # of the t distributions that the mixture's components are widened into


class Components(NamedTuple):
    """log component = level + shift . x - x . precision . x / 2, by unit, bank, entry and lane."""

    precision: np.ndarray  # coordinates * coordinates entries
    shift: np.ndarray  # an entry per coordinate
    level: np.ndarray  # one entry


# The rows of each bank of a mixture's working array. The factor, the centre and the scratch rows follow these.
WEIGHT, LOG_HEIGHT, RESPONSIBILITY, SQUARED_DISTANCE, FACTOR = range(5)


@helper
def aligned_rows(count: int, rows: int) -> np.ndarray:
    raw = np.zeros((count * rows + 1) * WIDTH)
    start = (WIDTH - np.int64(raw.ctypes.data) // 8 % WIDTH) % WIDTH
    return raw[start : start + count * rows * WIDTH].reshape(count, rows, WIDTH)


@helper
def mixture_space(components: Components) -> np.ndarray:
    _, banks, size, _ = components.shift.shape
    return aligned_rows(banks, FACTOR + size * size + 3 * size)


@hot
def combine(
    size: int, precision: Numbers, shift: Numbers, mean: Numbers, sd: Numbers, factor: Numbers
) -> tuple[Number, Number]:
    """Multiply components by populations, lane by lane. Gives log |factor|, and the log height of the product.

    `factor` receives the Cholesky factor of the product's precision, with its diagonal inverted,
    and then the product's centre.
    """
    centre = after(factor, size * size)
    log_determinant, height, product, inverse = lanes(0.0), lanes(0.0), lanes(1.0), lanes(1.0)
    for i in range(size):
        # Work about the population mean: its own large terms would cancel badly when an SD is near zero.
        pull = shift[i]
        for j in range(size):
            short_loop()
            factor[i * size + j] = precision[i * size + j]
            pull -= precision[i * size + j] * mean[j]
        factor[i * size + i] += 1.0 / (sd[i] * sd[i])
        centre[i] = pull
        height += 0.5 * (pull + shift[i]) * mean[i]
    # Four rows at a time, to keep the multipliers busy. The centre rides along as a last row.
    for j in range(size):
        own = after(factor, j * size)
        for i in range(j, size + 1, 4):
            a, b = after(factor, i * size), after(factor, min(i + 1, size) * size)
            c, d = after(factor, min(i + 2, size) * size), after(factor, min(i + 3, size) * size)
            ta, tb, tc, td = a[j], b[j], c[j], d[j]
            for k in range(j):
                short_loop()
                ta, tb, tc, td = (ta - a[k] * own[k], tb - b[k] * own[k], tc - c[k] * own[k], td - d[k] * own[k])
            if i == j:
                inverse = 1.0 / sqrt(ta)
            a[j], b[j], c[j], d[j] = ta * inverse, tb * inverse, tc * inverse, td * inverse
        own[j] = inverse
        height += 0.5 * centre[j] * centre[j]
        product *= inverse
        if j % 8 == 7 or j == size - 1:
            log_determinant -= bounded_log(product)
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
            short_loop()
            z[j] -= factor[i * size + j] * z[i]


@hot
def whiten(size: int, factor: Numbers, offset: Numbers) -> Number:
    """The inverse of `colour`. Gives the squared length of the result."""
    squared = lanes(0.0)
    for i in range(size):
        z = offset[i] / factor[i * size + i]
        for j in range(i + 1, size):
            short_loop()
            z += factor[j * size + i] * offset[j]
        offset[i] = z
        squared += z * z
    return squared


@inline
def _rows(space: np.ndarray, bank: int) -> Numbers:
    return after(numbers(space, lanes(0.0)), bank * space.shape[1])


@hot
def normalise(space: np.ndarray, row: int) -> float:
    """Replace a row of log weights by shares. Gives the log of their sum."""
    highest, total = _rows(space, 0)[row], lanes(0.0)
    for bank in range(1, len(space)):
        short_loop()
        highest = larger(highest, _rows(space, bank)[row])
    top = lane_max(highest)
    for bank in range(len(space)):
        short_loop()
        _rows(space, bank)[row] = bounded_exp(_rows(space, bank)[row] - top)
        total += _rows(space, bank)[row]
    whole = lane_sum(total)
    for bank in range(len(space)):
        short_loop()
        _rows(space, bank)[row] *= 1 / whole
    return top + bounded_log(whole)


@hot
def pick(space: np.ndarray, row: int, uniform: float) -> tuple[int, int]:
    """A component's bank and lane, drawn by the shares in this row."""
    for bank in range(len(space)):
        for lane in range(WIDTH):
            uniform -= space[bank, row, lane]
            if uniform < 0:
                return bank, lane
    return len(space) - 1, WIDTH - 1


@inline
def _add_four(a: Number, b: Number, c: Number, d: Number, row: np.ndarray, i: int, x: Number) -> tuple[Number, ...]:
    return a + x * at(row, i), b + x * at(row, i + 1), c + x * at(row, i + 2), d + x * at(row, i + 3)


@hot
def shares_in_lanes(components: Components, unit: int, x: Numbers, out: np.ndarray) -> None:
    """Each component's share of the approximate likelihood at eight points, into (components, lanes)."""
    size, zero = components.shift.shape[2], lanes(0.0)
    shares, top, total = numbers(out, zero), lanes(LOG_ZERO), zero
    for first in range(0, len(out), 4):  # four at a time, to keep the multipliers busy
        bank, lane = first // WIDTH, first % WIDTH
        precision, shift, level = (
            components.precision[unit, bank],
            components.shift[unit, bank],
            components.level[unit, bank],
        )
        a, b, c, d = _add_four(zero, zero, zero, zero, level, lane, lanes(1.0))
        for i in range(size):
            a, b, c, d = _add_four(a, b, c, d, shift, i * WIDTH + lane, x[i])
            a, b, c, d = _add_four(a, b, c, d, precision, (i * size + i) * WIDTH + lane, -0.5 * x[i] * x[i])
            for j in range(i):
                short_loop()
                a, b, c, d = _add_four(a, b, c, d, precision, (i * size + j) * WIDTH + lane, -x[i] * x[j])
        shares[first], shares[first + 1], shares[first + 2], shares[first + 3] = a, b, c, d
        top = larger(top, larger(larger(a, b), larger(c, d)))
    for k in range(len(out)):
        shares[k] = bounded_exp(shares[k] - top)
        total += shares[k]
    scale = 1.0 / total
    for k in range(len(out)):
        shares[k] *= scale


@hot
def prepare(
    components: Components, unit: int, mean: np.ndarray, sd: np.ndarray, even: float, space: np.ndarray
) -> None:
    """Fill `space` with the unit's mixture under this population, with a share `even` of it spread evenly."""
    size = len(mean)
    for bank in range(len(space)):
        rows = _rows(space, bank)
        centre = after(rows, FACTOR + size * size)
        means, sds = after(centre, size), after(centre, 2 * size)
        for i in range(size):
            means[i], sds[i] = lanes(mean[i]), lanes(sd[i])
        precision, shift = _rows(components.precision[unit], bank), _rows(components.shift[unit], bank)
        rows[LOG_HEIGHT], height = combine(size, precision, shift, means, sds, after(rows, FACTOR))
        rows[WEIGHT] = _rows(components.level[unit], bank)[0] + height - rows[LOG_HEIGHT]
    normalise(space, WEIGHT)
    for bank in range(len(space)):
        rows = _rows(space, bank)
        rows[WEIGHT] = rows[WEIGHT] * (1 - even) + even / (WIDTH * len(space))
        rows[LOG_HEIGHT] += bounded_log(rows[WEIGHT])


@hot
def log_proposal(space: np.ndarray, x: np.ndarray) -> float:
    """The mixture's log density at x, up to a constant. Notes which components claim x."""
    size = len(x)
    for bank in range(len(space)):
        rows = _rows(space, bank)
        centre = after(rows, FACTOR + size * size)
        offset = after(centre, size)
        for i in range(size):
            short_loop()
            offset[i] = at(x, i) - centre[i]
        squared = whiten(size, after(rows, FACTOR), offset)
        rows[SQUARED_DISTANCE] = squared
        rows[RESPONSIBILITY] = rows[LOG_HEIGHT] - 0.5 * (DEGREES + size) * bounded_log(1.0 + squared * (1 / DEGREES))
    return normalise(space, RESPONSIBILITY)


@hot
def displace(
    space: np.ndarray, bank: int, lane: int, x: np.ndarray, keep: float, scale: float, out: np.ndarray
) -> None:
    """Keep part of x's offset from a component's centre, and add the standard normal draws in `out`."""
    size, rows = len(x), _rows(space, bank)
    first = FACTOR + size * size
    for i in range(size):
        rows[first + size + i] = lanes(out[i])
    colour(size, after(rows, FACTOR), after(rows, first + size))
    for i in range(size):
        centre = space[bank, first + i, lane]
        out[i] = centre + keep * (x[i] - centre) + scale * space[bank, first + size + i, lane]


@hot
def propose(space: np.ndarray, x: np.ndarray, step: float, rng: np.random.Generator, out: np.ndarray) -> None:
    """A step of 1 is an independent draw. A smaller one stays near x, which `log_proposal` must have just seen.

    Both leave the mixture invariant, so both are accepted by the ratio of posterior to mixture.
    """
    if step < 1:
        bank, lane = pick(space, RESPONSIBILITY, rng.random())
        spread = (DEGREES + space[bank, SQUARED_DISTANCE, lane]) / (2 * rng.standard_gamma((DEGREES + len(x)) / 2))
    else:
        bank, lane = pick(space, WEIGHT, rng.random())
        spread = DEGREES / (2 * rng.standard_gamma(DEGREES / 2))
    for i in range(len(x)):
        out[i] = rng.standard_normal()
    displace(space, bank, lane, x, sqrt(1 - step * step), step * sqrt(spread), out)


@hot
def redraw_few(x: np.ndarray, mean: np.ndarray, sd: np.ndarray, rng: np.random.Generator, out: np.ndarray) -> None:
    """Partly redraw a few coordinates from the population. Accepted by the likelihood ratio alone."""
    reach, always = min(1.0, 1.6 * 0.06 ** rng.random()), int(rng.random() * len(x))
    keep = sqrt(1 - reach * reach)
    for i in range(len(x)):
        out[i] = x[i]
        if i == always or rng.random() < 0.15:
            out[i] = mean[i] + keep * (x[i] - mean[i]) + reach * sd[i] * rng.standard_normal()


@hot
def log_population(x: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> float:
    """The population's log density at x, without its constants and the log SDs."""
    total = 0.0
    for i in range(len(x)):
        total += ((x[i] - mean[i]) / sd[i]) ** 2
    return -0.5 * total


@hot
def log_constant(sd: np.ndarray) -> float:
    """What `log_population` minus `log_proposal` lacks, to be a ratio of normalised densities."""
    total = (
        lgamma(DEGREES / 2)
        - lgamma((DEGREES + len(sd)) / 2)
        + len(sd) / 2 * (bounded_log(DEGREES * pi) - bounded_log(2 * pi))
    )
    for i in range(len(sd)):
        total -= bounded_log(sd[i])
    return total
