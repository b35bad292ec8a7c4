"""Report sections for the checks that need refits: held-out people, and recovery."""

from catbayes.evaluation.cross_validation import HeldOut
from catbayes.evaluation.recovery_summary import Recovery
from catbayes.evaluation.strategy_mixture import Strategies
from catbayes.plots import style
from catbayes.reporting import figures
from catbayes.reporting.page import SIMULATED, Page
from catbayes.reporting.strategies import add_strategies
from catbayes.saving.folder import Results
from catbayes.support.outputs import CHECKS
from catbayes.support.wording import listed
from catbayes.verdict import ranking

_CONFIDENT = 0.95


def held_out_answer(result: HeldOut) -> str:
    table = result.comparison
    if not result.converged:
        return f"No verdict for new people: a fold of {listed(table['model'][~table['converged']])} did not converge."
    text = f"For new people: {ranking(table, result.people['participant'].nunique())}"
    if len(table) > 1:
        top = result.frequencies.iloc[0]
        claim = "is the commonest" if top["protected_exceedance"] >= _CONFIDENT else "is not clearly the commonest"
        text += (
            f" If each person follows one model, {top['model']} {claim}: its estimated frequency is "
            f"{top['frequency']:.0%}, and its protected exceedance probability {top['protected_exceedance']:.2f}."
        )
    return text


def add_held_out(page: Page, result: HeldOut, by_person: bool = True) -> None:
    about, table = result.people.attrs, result.comparison
    page.text(held_out_answer(result), "answer" if result.converged else "warning")
    page.text(
        f"Held out here are whole people, in {about['folds']} folds (seed {about['seed']}). Each model was fitted "
        "again without a fold. Each person in it was then scored on all their responses at once, with their "
        "parameters integrated over the fitted population."
    )
    caption = "Held-out people. Standard errors are over people, and the Monte Carlo error is that of the integration."
    page.table("held_out", table, caption)
    if by_person:
        page.table("held_out_people", result.people, "", show=False)
    if len(table) > 1:
        caption = "Each model's elpd for new people. Bars are 95% bootstrap-t intervals of the difference."
        page.draw(figures.held_out, result, caption)
        page.table(
            "model_frequencies",
            result.frequencies.round(4),
            "Who uses which model: the people it predicts best, its estimated frequency with a 90% interval, the "
            "protected probability that it is the commonest, and the probability that all are equally common "
            "(Stephan et al., 2009, NeuroImage, 46, 1004-1017; Rigoux et al., 2014, NeuroImage, 84, 971-985).",
        )


def coverage_answer(result: Recovery) -> str:
    coverage = result.parameters["coverage"]
    return f"In simulation, 90% intervals held {coverage.min():.0%} to {coverage.max():.0%} of each parameter's values."


def recovery_answer(result: Recovery) -> str:
    winners, text = result.winners, coverage_answer(result)
    right = winners["best"] == winners["generating"]
    if len(result.confusion.columns) > 1:
        text += (
            f" The generating model scored best in {right.sum()} of {len(winners)} data sets, and clearly so in "
            f"{(right & winners['clear']).sum()}; another was clearly best in {(~right & winners['clear']).sum()}."
        )
    if not result.converged:
        text += f" In {(~winners['converged']).sum()} data sets a fit did not converge; they count, but never as clear."
    return text


def add_confusion(page: Page, result: Recovery) -> None:
    about = result.rows.attrs
    page.text(recovery_answer(result), "answer" if result.converged else "warning")
    page.text(
        f"Everything in this section is simulated (seed {about['seed']}): {result.winners['dataset'].max()} studies of "
        f"{about['people']} people from each generating model, on the design's own sequences, with populations from "
        f"{about['origin']}. Models were ranked by leaving out one trial at a time."
    )
    caption = "The confusion matrix: how often each model (columns) scored best on data simulated from each (rows)."
    page.models |= set(result.confusion)
    page.table("recovery_confusion", result.confusion.reset_index(), caption)
    page.table("recovery_winners", result.winners, "", show=False)


def add_parameter_recovery(page: Page, result: Recovery) -> None:
    recorded = result.estimates["condition"].notna().all()
    group = "study and condition" if recorded else "study (this older run did not record conditions)"
    caption = (
        "Recovery of participants' parameters in simulation, on the link scale. Coverage should be near 0.9. "
        f"The correlation is between people of one {group}: it says how well individual differences are measured."
    )
    page.table("recovery_parameters", result.parameters, caption)
    for model in result.centred["model"].unique():
        caption = (
            f"True and recovered parameters of people simulated from {model}, on the link scale, "
            f"as differences from the mean of their {group}."
        )
        page.figure(f"recovery_{model}", figures.recovery(result, model), caption)
    if len(result.population):
        caption = (
            "Recovery of the population's variables in simulation, on the link scale. Each study gives one value, "
            "and a variable whose true value was fixed has no correlation."
        )
        page.table("recovery_population", result.population, caption)
    page.table("recovery_trade_offs", result.trade_offs, "", show=False)
    if len(result.trade_offs):
        caption = "The strongest trade-offs in simulation: correlations between two parameters' errors."
        page.table("recovery_strongest_trade_offs", result.trade_offs.head(8), caption)


def add_checks(page: Page, results: Results, data_digest: str | None) -> None:
    """The checks saved in the folder. Held-out scores of other data than the report's are left out."""
    if (table := results.check("held_out")) is not None and data_digest in (None, table.attrs["data_digest"]):
        page.section("New people")
        add_held_out(page, HeldOut(table))
    if (table := results.check("strategies")) is not None and data_digest in (None, table.attrs["data_digest"]):
        page.section("Strategies")
        add_strategies(page, Strategies(table))
    if (table := results.check("recovery")) is not None:
        page.section("Recovery")
        add_confusion(page, result := Recovery(table))
        add_parameter_recovery(page, result)


def write_checks_alone(results: Results) -> None:
    real = any(not table.attrs.get("simulated", True) for table in map(results.check, CHECKS) if table is not None)
    page = Page("Model checks", results.folder, None if real else SIMULATED)
    with style():
        add_checks(page, results, None)
    page.write()
