import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from catbayes.inference.diagnostics import ess_bulk, ess_tail, rhat


@pytest.mark.parametrize("n", [25, 26, 100, 1001])
def test_batched_diagnostics_equal_arvizs(n):
    noise = np.random.default_rng(n).standard_normal((6, 4, n))
    chains = np.concatenate([lfilter([1], [1, -memory], noise) for memory in (-0.7, 0, 0.6, 0.99)])
    apart, wider = chains + np.arange(4)[:, None], chains * np.arange(1, 5)[:, None]
    draws = np.concatenate([chains, apart, wider, chains.round(), 1.0 * (chains > 0.5), np.ones((1, 4, n))])
    axes = {"chain_axis": 1, "draw_axis": 2}
    with np.errstate(all="ignore"):
        tails = [array_stats.ess(draws, method="tail", prob=(p, 1 - p), **axes) for p in (0.05, 0.11)]
        np.testing.assert_allclose(rhat(draws), array_stats.rhat(draws, **axes), 1e-10)
        np.testing.assert_allclose(ess_bulk(draws), array_stats.ess(draws, method="bulk", **axes), 1e-8)
        np.testing.assert_allclose(ess_tail(draws), np.minimum(*tails), 1e-8)
