import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from catbayes.datasets import devraj_design
from catbayes.errors import InputError
from catbayes.trials import schedules

REAL_POWER_LAW_LAGS = [2.0, 2.0, 2.0, 2.4, 3.2, 4.3, 5.3, 6.7, 8.3, 10.8, 18.2]


def test_uniform_blocks_are_permutations():
    schedule = schedules.uniform_schedule(seed=1)
    assert (np.sort(schedule.reshape(44, 14)) == np.arange(14)).all()
    assert len({tuple(block) for block in schedule.reshape(44, 14)}) == 44


def test_a_new_stimulus_arrives_every_35_trials():
    _, first = np.unique(schedules.power_law_schedule(seed=1), return_index=True)
    assert sorted(first) == list(range(0, 490, 35))


@settings(max_examples=40)
@given(st.integers(1, 60), st.integers(0, 300))
def test_schedules_of_any_size_show_every_stimulus_and_follow_their_seed(n_stimuli, extra):
    for draw in (schedules.uniform_schedule, schedules.power_law_schedule):
        schedule = draw(n_stimuli, n_stimuli + extra, seed=extra)
        assert len(schedule) == n_stimuli + extra
        assert set(schedule) == set(range(n_stimuli))
        assert (schedule == draw(n_stimuli, n_stimuli + extra, seed=extra)).all()


def test_impossible_schedules():
    with pytest.raises(InputError, match="a trial for each stimulus"):
        schedules.uniform_schedule(14, 10)
    with pytest.raises(InputError, match="cannot introduce"):
        schedules.power_law_schedule(interval=100)


def test_lags_resemble_the_real_sequences():
    table = devraj_design(80, seed=1)
    mean = schedules.lags(table).groupby([table["condition"], table["segment"]]).mean()
    np.testing.assert_allclose(mean["control"], 14, atol=0.1)
    np.testing.assert_allclose(mean["power_law"], REAL_POWER_LAW_LAGS, rtol=0.2)


def test_segment_rules():
    assert schedules.sequential_segments().tolist() == np.repeat(range(1, 12), 56).tolist()
    assert schedules.power_law_segments([0, 0, 1, 0, 0, 1, 2], 4).tolist() == [1, 2, 2, 3, 4, 4, 3]


@pytest.mark.parametrize("seed", range(3))
def test_recency_statistics_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "participant": np.repeat(["p", "q"], 60),
            "run": np.tile(np.repeat([1, 2], 30), 2),
            "trial": np.tile(np.arange(30), 4),
            "x1": rng.integers(0, 3, 120),
            "x2": rng.choice(["red", "blue"], 120),
            "feedback": rng.choice(["A", "B", ""], 120),
        }
    )
    lags, exposures, chances = {}, {}, []
    for _, run in table.groupby(["participant", "run"]):
        taught, shown = {}, {}
        for row in run.itertuples():
            item = row.x1, row.x2
            lags[row.Index] = row.trial - taught.get(item, np.nan)
            exposures[row.Index] = len(shown.get(item, []))
            chances += [(row.trial - times[-1], other == item) for other, times in shown.items()]
            shown.setdefault(item, []).append(row.trial)
            if row.feedback:
                taught[item] = row.trial

    shuffled = table.sample(frac=1, random_state=seed)
    np.testing.assert_array_equal(schedules.lags(shuffled), [lags[i] for i in shuffled.index])
    assert schedules.exposures(shuffled).to_dict() == exposures
    share = pd.DataFrame(chances).groupby(0)[1].mean().loc[lambda p: p > 0]
    odds = schedules.need_odds(shuffled)
    assert odds["recency"].tolist() == share.index.tolist()
    np.testing.assert_allclose(odds["need_odds"], share / (1 - share))
