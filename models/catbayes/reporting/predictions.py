"""The report's section on observed and predicted responses."""

from catbayes.reporting import figures
from catbayes.reporting.findings import Findings
from catbayes.reporting.page import Page

_BANDS = "Black dots are observed. Lines are posterior predictions, and bands their 90% intervals."


def add_predictions(page: Page, found: Findings) -> None:
    page.section("Observed and predicted")
    for name in ("segment", "lag", "stimulus"):
        page.table(f"predicted_by_{name}", found.checks[name], "", show=False)
    segments, lags = (found.checks[name].query("phase == 'training'") for name in ("segment", "lag"))
    if segments["segment"].nunique() > 1:
        figure = figures.accuracy(segments, "segment", "Segment", ["condition", "item_type"])
        page.figure("accuracy_by_segment", figure, f"Accuracy in training, by segment. {_BANDS}")
    lags = lags[lags["n"] >= 20]
    if lags["lag"].nunique() > 1:
        figure = figures.accuracy(lags, "lag", "Lag (trials, up to the next tick)", ["condition"])
        page.figure(
            "accuracy_by_lag",
            figure,
            f"Accuracy by the trials since the same stimulus was last taught. {_BANDS}",
        )
    if len(transfer := found.checks["item"].query("phase == 'transfer'")):
        caption = "Accuracy on transfer trials, which gave no feedback. Bars are 90% posterior predictive intervals."
        page.figure("transfer_accuracy", figures.transfer_accuracy(transfer), caption)
    shares = found.checks["stimulus"]
    pooled = " Stimuli with few responses are pooled into regions." * bool(shares["stimulus"].str.match("region").any())
    hollow = " Hollow points are transfer trials." * bool((shares["phase"] == "transfer").any())
    caption = (
        f"The share of each response, for each stimulus in each condition.{pooled}{hollow} "
        "Larger points hold more responses. A perfect fit lies on the line."
    )
    page.figure("stimulus_shares", figures.stimulus_shares(shares), caption)
    missed = found.checks["misfit"]
    page.table("misfits", missed, "", show=False)
    if len(own := missed[missed["model"] == found.leader]):
        caption = f"The clearest misses of {found.leader}. z is the gap in SDs of the model's replications."
        page.table("clearest_misfits", own.drop(columns=["model", "check"]).head(10), caption)
