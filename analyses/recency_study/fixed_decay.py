"""Whether fixing decay hides the advantage of forgetting."""

import pandas as pd

from catbayes.claims import Claim
from catbayes.plots import Curves
from catbayes.reporting.page import Page
from recency_study.measures import advantage, compared, level, place
from recency_study.study import SCHEDULES, Study, show

FIXED_DECAY = 1.4025  # Devraj et al.'s value


def add(study: Study, page: Page) -> list[Claim]:
    page.section("Fixed and free decay")
    free = compared(["forgetting"])
    fixed = [fit._replace(decay=FIXED_DECAY) for fit in free]
    fitted = study.observed([*compared(["exemplar"]), *free, *fixed])
    curves, shrinks, hides = [], [], []
    for one, other in zip(free, fixed, strict=True):
        whole, left = advantage(fitted, one, "exemplar"), advantage(fitted, other, "exemplar")
        both = pd.concat([whole.assign(decay="free decay"), left.assign(decay=f"decay fixed at {FIXED_DECAY}")])
        label = f"{one.loss.upper()}, exemplar minus forgetting"
        curves.append(Curves(SCHEDULES[one.schedule], both, "advantage", label, "decay"))
        # Fixing a parameter can only worsen the fit, so the test is of how much is lost.
        excess = level(left.assign(excess=left["advantage"] - whole["advantage"] / 2), "excess")
        about = (place(one), "advantage with fixed decay, minus half of that with free decay", excess)
        shrinks.append(Claim("Analysis 2", "Fixing decay hides most of the advantage", *about, "negative"))
        about = (place(one), "loss, exemplar minus fixed decay", level(left, "advantage"))
        hides.append(Claim("Analysis 2", "Fixing decay hides all of the advantage", *about, "negative"))
    caption = (
        "The forgetting model's advantage over the exemplar model, with decay free and fixed at Devraj et "
        "al.'s value. Above zero, forgetting fits better. Each trace has its own lag in both."
    )
    show(page, "fixed_decay", curves, caption, columns=3)
    return shrinks + hides
