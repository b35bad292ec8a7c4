"""The rule-plus-exception design of Devraj, Griffiths & Zhang (2024), doi:10.3758/s13423-023-02448-2."""

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import validate
from catbayes.trials.limits import check_limit
from catbayes.trials.schedules import (
    Seed,
    power_law_schedule,
    power_law_segments,
    sequential_segments,
    uniform_schedule,
)

N_STIMULI = 14
N_TRIALS = 616

# By number of exceptions: the stimuli of category A, then those of B.
_STRUCTURES = {
    0: "000000 100000 010000 001000 000010 000001 000100  111111 011111 101111 110111 111011 111110 111101",
    2: "000000 100000 010000 001000 000010 000001 111101  111111 011111 101111 110111 111011 111110 000100",
    4: "000000 100000 010000 000010 000001 111101 101111  111111 011111 110111 111011 111110 000100 001000",
}


def devraj_design(
    participants: int, exceptions: int = 2, n_trials: int = N_TRIALS, *, seed: Seed = None
) -> pd.DataFrame:
    """A fresh trial table without responses, in which people alternate between the two schedules.

    Parameters
    ----------
    participants
        How many people. The first is in ``control``, the second in ``power_law``, and so on.
    exceptions
        0, 2 or 4 stimuli that resemble the other category's prototype.
    n_trials
        Trials per person. New stimuli arrive sooner in a shorter power-law schedule.
    """
    if exceptions not in _STRUCTURES:
        raise InputError(f"The design has 0, 2 or 4 exceptions, not {exceptions!r}.")
    if participants < 1:
        raise InputError(f"A design needs at least one participant, not {participants}.")
    check_limit("rows", participants * n_trials, "The design", "Use fewer participants or trials.")
    rng = np.random.default_rng(seed)
    people = []
    for number in range(1, participants + 1):
        schedule, draw = ("control", uniform_schedule) if number % 2 else ("power_law", power_law_schedule)
        people.append(session(str(number), schedule, exceptions, draw(N_STIMULI, n_trials, seed=rng)))
    return validate(stack(people), need_responses=False)


def session(participant: str, schedule: str, exceptions: int, shown: np.ndarray) -> dict[str, np.ndarray]:
    """The columns for one person who saw the stimuli numbered `shown`."""
    values = np.array([list(map(int, word)) for word in _STRUCTURES[exceptions].split()])[shown]
    in_b = shown >= N_STIMULI // 2
    from_prototype = (values != in_b[:, None]).sum(axis=1)
    category = np.where(in_b, "B", "A")
    n = len(shown)
    return {
        "participant": np.full(n, participant),
        "trial": np.arange(1, n + 1),
        "schedule": np.full(n, schedule),
        "exceptions": np.full(n, exceptions),
        "condition": np.full(n, schedule),
        "segment": sequential_segments(n) if schedule == "control" else power_law_segments(shown),
        "stimulus": shown,
        "item_type": np.array(["prototype", "typical", "exception"])[np.minimum(from_prototype, 2)],
        **{f"x{number}": column for number, column in enumerate(values.T, 1)},
        "category": category,
        "feedback": category,
    }


def stack(people: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([person[name] for person in people]) for name in people[0]})
