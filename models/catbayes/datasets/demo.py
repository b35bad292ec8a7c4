"""The simulated study of `catbayes demo`."""

import numpy as np
import pandas as pd

from catbayes.datasets.design import devraj_design
from catbayes.inference.prediction import simulate


def demo_trials(participants: int = 16, n_trials: int = 308, seed: int = 1) -> pd.DataFrame:
    """A simulated study of Devraj et al.'s design, in which everybody follows the forgetting model."""
    rng = np.random.default_rng(seed)
    design = devraj_design(participants, n_trials=n_trials, seed=rng)
    people = pd.DataFrame(rng.dirichlet(np.full(6, 6), participants), columns=[f"attention_x{m}" for m in range(1, 7)])
    people = people.assign(
        participant=design["participant"].unique(),
        sensitivity=rng.lognormal(np.log(8), 0.3, participants),
        sensitivity_slope=rng.normal(0.6, 0.3, participants),
        decay=rng.lognormal(np.log(0.9), 0.25, participants),
        lapse=rng.beta(3, 60, participants),
    )
    return simulate(design, "forgetting", parameters=people, seed=seed)
