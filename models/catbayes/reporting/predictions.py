"""The report's section on observed and predicted responses."""

from catbayes.reporting import figures
from catbayes.reporting.findings import Findings
from catbayes.reporting.page import Page

_BANDS = "Black dots are observed. Lines are posterior predictions, and bands their 90% intervals."


def add_predictions(page: Page, found: Findings) -> None:
    page.section("Observed and predicted")
    for name in ("segment", "lag", "stimulus"):
        page.table(f"predicted_by_{name}", found.checks[name], "", show=False)
    page.draw(figures.accuracy_by_segment, found, f"Accuracy in training, by segment. {_BANDS}")
    page.draw(
        figures.accuracy_by_lag, found, f"Accuracy by the trials since the same stimulus was last taught. {_BANDS}"
    )
    caption = "Accuracy on transfer trials, which gave no feedback. Bars are 90% posterior predictive intervals."
    page.draw(figures.transfer_accuracy, found, caption)
    shares = found.checks["stimulus"]
    pooled = " Stimuli with few responses are pooled into regions." * bool(shares["stimulus"].str.match("region").any())
    hollow = " Hollow points are transfer trials." * bool((shares["phase"] == "transfer").any())
    caption = (
        f"The share of each response, for each stimulus in each condition.{pooled}{hollow} "
        "Larger points hold more responses. A perfect fit lies on the line, and the clearest misses are named."
    )
    page.draw(figures.stimulus_shares, found, caption)
    caption = (
        f"What {found.leader} predicts for any stimulus once training has ended. Dots are the responses of each "
        "run's last third. Colours mix as the categories' shares do, so a dot that stands out is a miss."
    )
    page.draw(figures.generalisation, found, caption)
    missed = found.checks["misfit"]
    page.table("misfits", missed, "", show=False)
    if len(own := missed[missed["model"] == found.leader]):
        caption = f"The clearest misses of {found.leader}. The gap is in SDs of the model's replications."
        page.table("clearest_misfits", own.drop(columns=["model", "check"]).head(10), caption)
