"""The report's section on observed and predicted responses."""

from catbayes.evaluation.predictive import can_be_mapped
from catbayes.reporting import figures
from catbayes.reporting.findings import Findings
from catbayes.reporting.page import Page
from catbayes.reporting.predictive_figures import plot_generalisation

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
        "Larger points hold more responses. A perfect fit lies on the line, and the clearest misses are named."
    )
    page.figure("stimulus_shares", figures.stimulus_shares(shares), caption)
    if can_be_mapped(found.trials):
        caption = (
            f"What {found.leader} predicts for any stimulus once training has ended. Dots are the responses of each "
            "run's last third. Colours mix as the categories' shares do, so a dot that stands out is a miss."
        )
        page.figure("generalisation", plot_generalisation(found.fits[found.leader]), caption)
    missed = found.checks["misfit"]
    page.table("misfits", missed, "", show=False)
    if len(own := missed[missed["model"] == found.leader]):
        caption = f"The clearest misses of {found.leader}. z is the gap in SDs of the model's replications."
        page.table("clearest_misfits", own.drop(columns=["model", "check"]).head(10), caption)
