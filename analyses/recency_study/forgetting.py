"""Fig. 6: the forgetting model against both base models."""

from catbayes.claims import Claim
from catbayes.reporting.page import Page
from recency_study.measures import advantage, compared, level, loss_panel, place
from recency_study.study import Study, show

RIVALS = ("prototype", "exemplar")


def add(study: Study, page: Page) -> list[Claim]:
    page.section("Forgetting")
    fitted, forgetting = study.observed(compared([*RIVALS, "forgetting"])), compared(["forgetting"])
    page.text(
        "With a decay of 0 the forgetting model is the exemplar model, so its best fit can never be worse. "
        "These losses do not charge for the extra parameter; the hierarchical comparison does."
    )
    caption = "Fig. 6. The forgetting model and the base models, all with past items only. Lower is better."
    show(page, "fig6_forgetting", [loss_panel(fitted, fit) for fit in forgetting], caption, columns=3)
    return [
        Claim(
            "Fig. 6",
            f"Forgetting fits better than the {rival} model",
            place(fit),
            f"loss, {rival} minus forgetting",
            level(advantage(fitted, fit, rival), "advantage"),
            "positive",
        )
        for rival in RIVALS
        for fit in forgetting
    ]
