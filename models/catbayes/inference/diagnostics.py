"""Rank-normalised R-hat and effective sample sizes (Vehtari et al., 2021), for many variables at once.

ArviZ takes one variable at a time, which can take longer than sampling. A test holds these to its values.
Draws are (variables, chains, draws).
"""

from functools import cache

import numpy as np
from scipy import fft
from scipy.special import ndtri


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


@cache
def _normal_scores(n: int) -> np.ndarray:
    """Of every rank, in steps of a half."""
    return ndtri((np.arange(2 * n - 1) / 2 + 5 / 8) / (n + 1 / 4))


def _normalised(draws: np.ndarray) -> np.ndarray:
    """Equal draws share the mean of their ranks."""
    flat = draws.reshape(len(draws), -1)
    order, place = flat.argsort(axis=1), np.arange(flat.shape[1], dtype=np.int32)
    rises = np.diff(np.sort(flat, axis=1), axis=1, prepend=-np.inf, append=np.inf) != 0
    first = np.maximum.accumulate(np.where(rises[:, :-1], place, 0), axis=1)
    last = np.minimum.accumulate(np.where(rises[:, 1:], place, place[-1])[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, _normal_scores(len(place))[first + last], axis=1)
    return scores.reshape(draws.shape)


def _plain_rhat(draws: np.ndarray) -> np.ndarray:
    between, within = draws.mean(axis=2).var(axis=1, ddof=1), draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / draws.shape[2])


def rhat(draws: np.ndarray) -> np.ndarray:
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.fmax(_plain_rhat(_normalised(halves)), _plain_rhat(_normalised(folded)))


def _ess(draws: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence of pairs of autocorrelations."""
    _, chains, n = draws.shape
    means, size = draws.mean(axis=2, keepdims=True), fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(draws - means, size)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size)[:, : (n - 1) // 2 * 2] / n
    variance = covariance[:, :1]
    rho = 1 - (variance * n / (n - 1) - covariance) / (variance + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    pairs, rows = rho[:, ::2] + rho[:, 1::2], np.arange(len(rho))
    counted = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    end = counted.sum(axis=1)
    rest = np.where(pairs[rows, end] >= 0, rho[rows, 2 * end], rho[rows, 2 * end].clip(0))
    time = 2 * (np.minimum.accumulate(pairs[:, :-1], axis=1) * counted).sum(axis=1) - 1 + rest
    return chains * n / np.where(np.ptp(draws, axis=(1, 2)) == 0, 1, time.clip(1 / np.log10(chains * n)))


def ess_bulk(draws: np.ndarray) -> np.ndarray:
    return _ess(_normalised(_halves(draws)))


def ess_tail(draws: np.ndarray) -> np.ndarray:
    """The published 5% tails, and the 11% tails of ArviZ's default: both must pass."""
    cuts = np.quantile(draws, [0.05, 0.11, 0.89, 0.95], axis=(1, 2), keepdims=True)
    return np.min([_ess(_halves(1.0 * (draws <= cut))) for cut in cuts], axis=0)
