"""Fig. 8: a shifting mixture of prototypes and exemplars against forgetting."""

import pandas as pd

from catbayes.claims import Claim
from catbayes.plots import Curves
from catbayes.reporting.page import Page
from recency_study.measures import advantage, compared, level, loss_panel, place, trend
from recency_study.segment_fits import Fit
from recency_study.study import SCHEDULES, Study, show


def add(study: Study, page: Page) -> list[Claim]:
    page.section("A shift of strategy")
    fitted, forgetting = study.observed(compared(["forgetting", "mixture"])), compared(["forgetting"])
    shares = {title: fitted[Fit("mixture", schedule)] for schedule, title in SCHEDULES.items()}
    both = pd.concat(own.assign(schedule=title) for title, own in shares.items())
    curves = [loss_panel(fitted, fit) for fit in forgetting]
    curves.append(Curves("The mixture's MSE fits", both, "prototype_share", "Prototype share", "schedule"))
    caption = (
        "Fig. 8. The mixture against the forgetting model (A to C; lower is better), and its prototype share "
        "(D). In control every parameter varies by segment. Under the power law only the share does."
    )
    show(page, "fig8_mixture", curves, caption)
    falls, rises = ((title, "change per segment", trend(own, "prototype_share")) for title, own in shares.items())
    return [
        *(
            Claim(
                "Fig. 8",
                "The mixture fits no better than forgetting",
                place(fit),
                "loss, mixture minus forgetting",
                level(advantage(fitted, fit, "mixture"), "advantage"),
                "positive",
            )
            for fit in forgetting
        ),
        Claim("Fig. 8", "The prototype share falls in control", *falls, "negative"),
        Claim("Fig. 8", "The prototype share rises under the power law", *rises, "positive"),
    ]
