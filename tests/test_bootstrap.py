"""The interval behind every clear lead."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from catbayes import claims
from catbayes.evaluation.bootstrap import interval

SKEWED = np.array([-1.0, -0.3, 0.2, 0.9, 2.5, 9.0])


def test_it_matches_the_bootstrap_t_over_every_possible_resample():
    resamples = np.array([own for own in product(SKEWED, repeat=6) if len(set(own)) > 1])
    t = (resamples.mean(axis=1) - SKEWED.mean()) / stats.sem(resamples, axis=1)
    low, high = interval(SKEWED)
    shares = [(t < (SKEWED.mean() - end) / stats.sem(SKEWED)).mean() for end in (low, high)]
    assert shares == pytest.approx([0.975, 0.025], abs=0.005)
    assert claims.mean_of([*SKEWED, np.nan])[1:] == (low, high, "bootstrap-t, 6 people")


def test_two_groups_match_a_direct_resampling():
    rng = np.random.default_rng(0)
    a, b = rng.lognormal(size=12), rng.normal(size=20)
    x, y = rng.choice(a - a.mean(), (50_000, 12)), rng.choice(b - b.mean(), (50_000, 20))
    t = stats.ttest_ind(x, y, axis=1, equal_var=False).statistic
    found, error = claims.difference(a, b), np.hypot(stats.sem(a), stats.sem(b))
    assert [(t < (found.mean - end) / error).mean() for end in found[1:3]] == pytest.approx([0.975, 0.025], abs=0.005)


def test_it_depends_on_neither_order_nor_direction():
    low, high = interval(SKEWED)
    assert interval(SKEWED[::-1]) == pytest.approx((low, high))
    assert interval(-SKEWED) == pytest.approx((-high, -low))


def test_values_that_cannot_be_resampled():
    assert interval(np.full(8, 0.1)) == pytest.approx((0.1, 0.1))
    assert np.isnan(interval(np.array([3.0]))).all()
    assert np.isfinite(interval(np.array([0, 0, 0, 0, 0, 1.0]))).all()


def test_under_skew_it_errs_less_than_the_t_test_and_finds_more():
    samples = np.random.default_rng(0).lognormal(0, 1.5, (500, 15))
    ours = np.array([interval(own) for own in samples]).T
    theirs = np.array(stats.ttest_1samp(samples, 0, axis=1).confidence_interval())
    missed = [((own[0] > np.exp(1.125)) | (own[1] < np.exp(1.125))).mean() for own in (ours, theirs)]
    assert missed[0] < 0.6 * missed[1]
    assert (ours[0] > 0.5).mean() > (theirs[0] > 0.5).mean() + 0.2
