"""Fig. 7: whether one forgetting model, with one set of parameters, gives both schedules' trends."""

import numpy as np
import pandas as pd

import catbayes
from catbayes.claims import Claim
from catbayes.reporting.page import Page
from recency_study.base_models import BASE, METHOD, accuracy_trend, fits_and_accuracy, opposite_trends
from recency_study.study import Study, show

DECAY = 0.7
PARAMETERS = pd.DataFrame({"segment": np.arange(1, 12), "sensitivity": np.linspace(5.5, 10.5, 11)})
DESCRIPTION = (
    f"the forgetting model with equal attention, decay {DECAY}, and sensitivity rising from "
    f"{PARAMETERS['sensitivity'].min()} to {PARAMETERS['sensitivity'].max()} over the segments"
)


def simulated(design: pd.DataFrame, seed: int) -> pd.DataFrame:
    return catbayes.simulate(design, "forgetting", parameters=PARAMETERS, set={"decay": DECAY}, seed=seed)


def after_every_stimulus(trials: pd.DataFrame) -> pd.DataFrame:
    """Earlier trials lose their responses but keep their feedback, so they still fill memory."""
    first_showing = trials.groupby(["participant", "stimulus"])["trial"].transform("min")
    last_new = first_showing.groupby(trials["participant"]).transform("max")
    return trials.assign(response=trials["response"].where(trials["trial"] > last_new))


def add(study: Study, page: Page) -> list[Claim]:
    page.section("Simulated forgetting")
    trials = simulated(study.experiment(1), study.seed)
    fitted = study.fit(trials, BASE)
    caption = (
        f"Fig. 7. Simulated responses to the participants' own sequences, from {DESCRIPTION}: "
        f"both base models refitted (A, B), and accuracy (C, D). {METHOD}"
    )
    show(page, "fig7_simulation", fits_and_accuracy(trials, fitted), caption, simulated=True)
    page.text(
        "Under the power law, from segment 2, accuracy changes per segment by "
        f"{accuracy_trend(trials, 'power_law')} in this simulation, and by "
        f"{accuracy_trend(study.experiment(1), 'power_law')} in the participants (95% intervals)."
    )

    late = after_every_stimulus(trials)
    refitted = study.fit(late, BASE)
    caption = (
        "Fig. 7, restricted. The same simulated responses, fitted and scored only after every stimulus has "
        "appeared, so that the number of traces is constant. Under the power law, the early segments then "
        "hold only the newest stimuli, so segments also differ in their items, and few people contribute to "
        "some points. The paper's appendix was not available, so its restriction may differ from ours."
    )
    show(page, "fig7_restricted", fits_and_accuracy(late, refitted), caption, simulated=True)
    return [
        *opposite_trends(trials, fitted, "Fig. 7", "In simulation, "),
        *opposite_trends(late, refitted, "Fig. 7, restricted", "In simulation, once all stimuli have appeared, "),
    ]
