"""The report on a set of fits."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from catbayes.errors import InputError
from catbayes.evaluation.comparison import Fits, by_name, clearly_worse, compare
from catbayes.evaluation.contest import Contest
from catbayes.evaluation.prior_sensitivity import SENSITIVE
from catbayes.inference import estimates
from catbayes.inference.convergence import DEFINITION, convergence_table
from catbayes.inference.modes import attention_modes
from catbayes.plots import style
from catbayes.reporting import fairness, figures
from catbayes.reporting.answer import add_answer
from catbayes.reporting.checks import add_checks
from catbayes.reporting.findings import Findings
from catbayes.reporting.methods import add_methods
from catbayes.reporting.page import SIMULATED, Page
from catbayes.reporting.predictions import add_predictions
from catbayes.running.options import Running
from catbayes.saving.files import write_table
from catbayes.saving.fit_file import remembering_hierarchies
from catbayes.saving.folder import Results
from catbayes.support.atomic import Location
from catbayes.support.wording import in_words
from catbayes.trials import summarise
from catbayes.trials.table import is_simulated

_SHOWN = ["model", "elpd_loo", "se_loo", "elpd_waic", "elpd_diff", "dse", "weight", "p_loo", "high_pareto_k"]


def _data(page: Page, found: Findings) -> None:
    summary = summarise(found.trials)
    page.section("Data")
    page.table(
        "data",
        pd.DataFrame(summary.facts.items(), columns=["what", "as read"]),
        "The data as they were read.",
    )
    page.points(summary.notes)


def _accounts(page: Page, found: Findings) -> None:
    contests = [("all", found.overall), *found.rivals.by_condition.items()]

    def stacked(table_of: Callable[[Contest], pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat([table_of(own).assign(condition=name) for name, own in contests], ignore_index=True)
        return table[["condition"] * (len(contests) > 1) + list(table.columns.drop("condition"))]

    page.table(
        "accounts",
        stacked(lambda own: own.table.drop(columns="carried_by")),
        "The comparison behind the answer: each model, by its best sampled fit. The interval is a 95% bootstrap-t "
        "interval of its difference from the best.",
    )
    if found.rivals.screened:
        caption = (
            "Every variant on offer, relative to the leader. Unless it was sampled, its elpd is estimated from quick "
            "fits. Any that could change the answer must be sampled before there can be a verdict."
        )
        page.table("rivals", fairness.variants(found.overall), caption)
        if found.rivals.by_condition:
            page.table("rivals_by_condition", stacked(fairness.variants), "", show=False)


def _comparison(page: Page, found: Findings) -> None:
    page.section("Comparison")
    models = list(found.comparison["model"])
    if len(found.overall.best) > 1:
        _accounts(page, found)
    page.table(
        "comparison",
        found.summary,
        "Leave-one-trial-out (LOO) and WAIC scores of every sampled fit. The standard error of a difference is "
        "clustered by participant. SSE and MSE are means of the point fits.",
    )
    page.draw(figures.comparison, found, "Each model's elpd relative to the best. Bars are 95% bootstrap-t intervals.")
    if found.by_condition is not None:
        page.table(
            "comparison_by_condition",
            found.by_condition[["condition", *_SHOWN]],
            "The comparison in each condition.",
        )
    if (found.trials["feedback"].isna() & found.trials["response"].notna()).any():
        table = compare(found.fits, "transfer")[["transfer", *_SHOWN]].rename(columns={"transfer": "trials"})
        page.table(
            "comparison_by_phase",
            table,
            "Training trials, and transfer trials without feedback, scored apart.",
        )
    if found.people > 1 and len(models) > 1:
        table = found.by_participant
        page.table("comparison_by_participant", table[["participant", *_SHOWN]], "", show=False)
        caption = f"Each participant's elpd under each model, relative to {found.leader}. The numbers are in tables/."
        page.draw(figures.participant_comparison, found, caption)
        stands_for = {entry.name: account for account, entry in found.overall.best.items()}
        if len(stands_for) < len(models):  # an account's variants would split its people between them
            table = compare({name: found.fits[name] for name in stands_for}, "participant")
        best = table.drop_duplicates("participant").assign(clear=clearly_worse(table, 1).shift(-1, fill_value=False))
        counts = best.groupby("model").agg(best_for=("clear", "size"), clearly_best_for=("clear", "sum"))
        caption = "How many people each model predicts best, and for how many its lead over their trials is clear."
        page.table("best_model_counts", counts.reindex(list(stands_for), fill_value=0).reset_index(), caption)


def _held_out(page: Page, found: Findings) -> None:
    if found.held_out is None:
        return
    page.section("Held-out responses")
    page.text(
        f"{found.held_out_answer} No fit saw these responses, and neither did the choice of each model's options. "
        "elpd sums the log of each one's posterior predictive probability."
    )
    page.table("generalisation_test", found.held_out.drop(columns="carried_by"), "The held-out responses alone.")
    page.draw(figures.generalisation_test, found, "Each model's elpd relative to the best, with 95% intervals.")


def _people(page: Page, found: Findings) -> None:
    page.section("Each person")
    people, fits = found.each_person, list(found.best_fits)
    gains = people[[f"gain_{name}" for name in fits]].set_axis(fits, axis=1)
    table = pd.DataFrame(
        {
            "elpd_over_guessing": gains.sum(),
            "per_response": gains.sum() / people["responses"].sum(),
            "better_for": (gains > 0).sum(),
        }
    )
    caption = f"How far each model beats guessing, and for how many of the {len(people):,} participants."
    page.table("over_guessing", table.rename_axis("model").reset_index(), caption)
    page.table("people", people, "", show=False)
    caption = "How well each model predicts each participant. Zero is guessing. tables/people.csv has the numbers."
    page.draw(figures.people, found, caption)
    if len(found.groups):
        caption = "Parameters on which participants fall into two groups, and how many are clearly in each."
        page.table("groups", found.groups, caption)
    for model, name in found.weighing[:1]:
        page.draw(figures.weights, found, f"Each participant's mean {in_words(name)} to each feature, in {model}.")


def _parameters(page: Page, found: Findings) -> None:
    several = found.participants["participant"].nunique() > 1
    if several:
        page.section("Population")
        caption = "The typical participant's parameters, on their natural scales. Bars are 90% credible intervals."
        page.draw(figures.population, found, caption)
        caption = "Posterior means and 90% intervals: typical values on the natural scale, others on the link scale."
        page.table("population", found.population, caption)
        if len(contrasts := found.each(estimates.contrasts)):
            page.table("contrasts", contrasts, "", show=False)
            own = contrasts.query("model == @found.leader and element == ''").drop(columns="element")
            caption = f"Differences between conditions in {found.leader}, on the link scale, with 90% intervals."
            page.table(
                "contrasts_of_leader",
                own,
                f"{caption} tables/contrasts.csv has every model's, and the weights.",
            )
    page.section("Participants")
    page.table("participants", found.participants, "Parameter estimates, with 90% intervals.", show=not several)
    caption = (
        f"Each participant's posterior median and 90% interval in {found.leader}. tables/participants.csv has all."
    )
    page.draw(figures.participants, found, caption)
    modes = found.each(attention_modes)
    if len(modes):
        tally = modes.groupby("model", sort=False)["participant"].nunique()
        page.text(
            "Some participants' responses are explained about equally well by different sets of attended features ("
            + ", ".join(f"{count} in {model}" for model, count in tally.items())
            + "). Their mean attention lies between these modes and describes neither, so read the modes instead."
        )
        page.table("attention_modes", modes, "Competing attention modes, and each one's share of the posterior.")
    elif found.weighing:
        page.text("No participant has competing attention modes.")


def _states(page: Page, found: Findings) -> None:
    if found.states:
        page.section("Inside the learners")
        caption = (
            "What each learner held before a trial's feedback, averaged over the participants who had that trial. "
            "Bands are 90% credible intervals. tables/states.csv has the numbers."
        )
        page.draw(figures.states, found, caption)
        page.table("states", pd.concat(found.states, names=["model", "state"]).reset_index([0, 1]), "", show=False)


def _diagnostics(page: Page, found: Findings) -> None:
    page.section("Diagnostics")
    table = (
        convergence_table(found.fits)
        .drop(columns="cpu_seconds")
        .round({"population_ess_bulk": 0, "population_ess_tail": 0})
    )
    page.table(
        "convergence",
        table.rename(columns=lambda c: c.replace("_", " ")),
        f"Converged means that {DEFINITION}.",
    )
    caption = (
        "Rank plots of each model's worst population and participant parameter. Chains that agree are level at 0.1."
    )
    page.draw(figures.ranks, found, caption)
    caption = "Pareto k of each trial. Above the dashed line, its leave-one-out estimate is doubtful."
    caption += " The end bars include all values beyond them."
    page.draw(figures.pareto_k, found, caption)

    page.section("Priors")
    caption = "Prior predictive check: people simulated from each model's priors, beside the participants."
    page.draw(figures.prior_predictive, found, caption)
    ends = found.checks["prior"].groupby("model", sort=False)["prior"].quantile([0.025, 0.975]).unstack()
    observed = found.checks["prior"]["observed"]
    page.points(
        f"{model}: 95% of simulated people score {low:.0%} to {high:.0%}, which covers about "
        f"{observed.between(low, high).mean():.0%} of the participants."
        for model, (low, high) in ends.iterrows()
    )
    page.table(
        "prior_sensitivity",
        found.prior_influence,
        f"Prior sensitivity, by power-scaling. Above {SENSITIVE}, the population priors have some influence. "
        "The width is the posterior's, as a share of the prior's.",
    )


def _point_fits(page: Page, found: Findings) -> None:
    page.section("Point fits")
    table = found.point_fits
    if found.by_condition is not None and "condition" not in table:
        table = table.merge(found.trials[["participant", "condition"]].drop_duplicates())
    by = ["criterion", *["condition"] * ("condition" in table), "model"]
    means = table.groupby(by)["loss"].agg(mean="mean", se="sem", participants="count").reset_index()
    page.text(
        "Each participant was also fitted alone, by SSE over stimuli and by MSE over trials, without a lapse or "
        "learning. These losses do not charge for extra parameters. point_fits.csv has every fit."
    )
    page.table("point_fit_means", means, "Mean loss over participants, with its standard error; lower is better.")


def write_report(found: Findings, results: Results) -> Path:
    page = Page("Category-learning models compared", results.folder, SIMULATED if is_simulated(found.trials) else None)
    write_table(results.folder / "comparison.csv", found.summary)
    write_table(results.folder / "point_fits.csv", found.point_fits)
    with style():
        parts = add_answer, _data, _comparison, _held_out, add_predictions, _people, _parameters, _states, _diagnostics
        for add in (*parts, _point_fits):
            add(page, found)
        add_checks(page, results, found.fits[found.leader].attrs["data_digest"])
        add_methods(page, found.fits, fairness.offer_note(found.rivals))
    return page.write()


def report(
    fits: Location | Fits, out: Location | None = None, *, overwrite: bool = False, cores: int | None = None
) -> Path:
    """Write `report.html`, its tables and its figures, and give the page's path.

    `fits` is a folder that `analyse` wrote, or fits of the same data, which need `out`.

    Examples
    --------
    >>> page = cb.report("results")  # doctest: +SKIP
    """
    if isinstance(fits, str | Path):
        out, fits = out or fits, Results(fits).fits()
    elif out is None:
        raise InputError("Say where to write the report: report(fits, 'results').")
    named, results = by_name(fits), Results(out)  # type: ignore[arg-type]
    with results.reporting(named, Running(cores=cores, overwrite=overwrite).overwrite), remembering_hierarchies():
        found = Findings(named, results.saved, {"cores": cores})
        path = write_report(found, results)
        results.record(named, found.answer, winner=found.winner, cautions=found.cautions)
    return path
