"""Every figure of a report, as a function that gives a matplotlib figure. Each has the name of its file in `figures/`.

They take `fits`: a folder that `analyse` wrote, one fit, or a list or dict of fits of the same data. Where a figure
shows one model, it is the one that predicts best. A figure that does not apply to the data raises an InputError.

>>> figure = cb.figures.population(fit)
>>> figure.savefig("population.pdf")
"""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from catbayes.evaluation.comparison import by_name
from catbayes.evaluation.cross_validation import HeldOut
from catbayes.evaluation.predictive import can_be_mapped
from catbayes.evaluation.recovery_summary import Recovery
from catbayes.evaluation.strategy_mixture import Strategies
from catbayes.plots import NothingToDraw, labelled, mark_simulated, style
from catbayes.reporting import drawing, drawing_people
from catbayes.reporting.findings import Findings
from catbayes.reporting.learners import draw_states
from catbayes.reporting.predictive_figures import plot_generalisation
from catbayes.saving.folder import Results
from catbayes.support.options import choose
from catbayes.support.wording import in_words, named_condition

_FEWEST_AT_A_LAG = 20  # responses


def _of_fits(draw: Callable[[Findings], Figure]) -> Callable[[Any], Figure]:
    @wraps(draw, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def figure(fits: Any) -> Figure:
        if not isinstance(fits, Findings):
            fits = Findings(by_name(Results(fits).fits() if isinstance(fits, str | Path) else fits), None, {})
        with style():
            return labelled(draw(fits), fits.trials)

    del figure.__wrapped__  # so that `help` shows what it takes
    return figure


def _needs(condition: object, what: str) -> None:
    if not condition:
        raise NothingToDraw(f"This figure needs {what}.")


@_of_fits
def comparison(found: Findings) -> Figure:
    """Each fit's elpd relative to the best, overall and in each condition, with 95% intervals."""
    _needs(len(found.fits) > 1, "two fits or more")
    tables = {"All trials": found.comparison}
    if found.by_condition is not None:
        tables |= {named_condition(name): own for name, own in found.by_condition.groupby("condition")}
    return drawing.differences(tables, list(found.comparison["model"]))


@_of_fits
def participant_comparison(found: Findings) -> Figure:
    """Each participant's elpd under each fit, relative to the best fit's."""
    _needs(len(found.fits) > 1 and found.people > 1, "two fits or more, of several participants")
    return drawing.participant_differences(found.by_participant, found.leader)


@_of_fits
def generalisation_test(found: Findings) -> Figure:
    """Each model's elpd on the held-out responses, relative to the best."""
    table = pd.DataFrame() if found.held_out is None else found.held_out
    _needs(len(table) > 1, "two fits or more, made with hold_out")
    return drawing.differences({"Held-out responses": table}, list(table["model"]))


@_of_fits
def accuracy_by_segment(found: Findings) -> Figure:
    """Observed and predicted learning curves, by condition and item type."""
    table = found.checks["segment"].query("phase == 'training'")
    _needs(table["segment"].nunique() > 1, "training responses in several segments")
    return drawing.accuracy(table, "segment", "Segment", ["condition", "item_type"])


@_of_fits
def accuracy_by_lag(found: Findings) -> Figure:
    """Observed and predicted accuracy, by the trials since the same stimulus was last taught."""
    table = found.checks["lag"].query(f"phase == 'training' and n >= {_FEWEST_AT_A_LAG}")
    _needs(table["lag"].nunique() > 1, "training stimuli that repeat")
    return drawing.accuracy(table, "lag", "Lag (trials, up to the next tick)", ["condition"])


@_of_fits
def transfer_accuracy(found: Findings) -> Figure:
    """Observed and predicted accuracy on trials without feedback, by item type."""
    table = found.checks["item"].query("phase == 'transfer'")
    _needs(len(table), "transfer trials that have a right answer")
    return drawing.transfer_accuracy(table)


@_of_fits
def stimulus_shares(found: Findings) -> Figure:
    """The observed share of each response to each stimulus, against the predicted share."""
    return drawing.stimulus_shares(found.checks["stimulus"])


@_of_fits
def generalisation(found: Findings) -> Figure:
    """`plot_generalisation` of the best fit."""
    _needs(can_be_mapped(found.trials), "two continuous features")
    return plot_generalisation(found.fits[found.leader])


@_of_fits
def people(found: Findings) -> Figure:
    """How far each model beats guessing, for each participant."""
    _needs(len(found.each_person) > 1, "several participants")
    return drawing_people.fit_by_person(found.each_person, list(found.best_fits))


@_of_fits
def weights(found: Findings) -> Figure:
    """Each participant's attention to each feature, in the best model that has attention."""
    _needs(found.weighing and len(found.each_person) > 1, "several participants, and a model with attention")
    model, name = found.weighing[0]
    means = found.fits[model]["posterior"].dataset[name].mean(["chain", "draw"]).to_pandas()
    return drawing_people.weights_by_person(pd.DataFrame(means), name)


@_of_fits
def population(found: Findings) -> Figure:
    """The typical participant's parameters in each fit and condition, with 90% intervals."""
    typical = found.population.query("quantity == 'typical'")
    _needs(len(typical), "a model with parameters")
    return drawing.population(typical, list(found.fits), found.links)


@_of_fits
def participants(found: Findings) -> Figure:
    """Each participant's parameters in the best fit, with 90% intervals."""
    own = found.participants[found.participants["model"] == found.leader]
    _needs((own["element"] == "").any() and own["participant"].nunique() > 1, "several participants' parameters")
    return drawing.participants(own, found.links)


@_of_fits
def states(found: Findings) -> Figure:
    """What each learner held on each trial, averaged over participants."""
    _needs(found.states, "a model that declares states to show")
    return draw_states({f"{model}: {in_words(state)}": own for (model, state), own in found.states.items()})


def _slowest(name: str, fit: xr.DataTree, of_participants: bool) -> tuple[str, xr.DataArray]:
    rhat = fit["diagnostics"].to_dataset().sel(statistic="r_hat", drop=True)
    own = {
        str(key): v
        for key, v in rhat.items()
        if ("participant" in v.dims) == of_participants and not str(key).endswith("_z")
    }
    variable = max(own, key=lambda key: float(own[key].max()))
    place: Any = own[variable].argmax(own[variable].dims) if own[variable].ndim else {}
    draws = fit["posterior"].dataset[variable].isel(place)
    what = ", ".join([in_words(variable), *(f"{dim} {draws[dim].item()}" for dim in place)])
    return f"{name} (R-hat {float(own[variable].max()):.3f}): {what}", draws


@_of_fits
def ranks(found: Findings) -> Figure:
    """Rank plots of each fit's worst population parameter and worst participant's parameter."""
    sampled = {name: fit for name, fit in found.fits.items() if fit["diagnostics"].data_vars}
    _needs(sampled, "a model with parameters")
    return drawing.ranks(dict(_slowest(name, fit, level) for name, fit in sampled.items() for level in (False, True)))


@_of_fits
def pareto_k(found: Findings) -> Figure:
    """The Pareto k of each trial, in each fit."""
    return drawing.pareto_k(found.fits)


@_of_fits
def prior_predictive(found: Findings) -> Figure:
    """The accuracy of people simulated from each model's priors, beside the participants'."""
    return drawing.prior_accuracy(found.checks["prior"])


def _marked(figure: Figure, simulated: object) -> Figure:
    if simulated:
        mark_simulated(figure)
    return figure


def held_out(result: HeldOut) -> Figure:
    """From `cross_validate`: each model's elpd for new people, relative to the best."""
    table = result.comparison
    _needs(len(table) > 1, "two models or more")
    with style():
        figure = drawing.differences({"Held-out people": table}, list(table["model"]))
        return _marked(figure, result.people.attrs.get("simulated"))


def strategy_frequencies(result: Strategies) -> Figure:
    """From `strategies`: each model's share of the population, with 90% intervals."""
    with style():
        return _marked(drawing_people.strategy_shares(result.frequencies), result.rows.attrs.get("simulated"))


def strategy_people(result: Strategies) -> Figure:
    """From `strategies`: each participant's probability of each strategy."""
    with style():
        figure = drawing_people.strategy_by_person(result.people, list(result.frequencies["model"].unique()))
        return _marked(figure, result.rows.attrs.get("simulated"))


def recovery(result: Recovery, model: str) -> Figure:
    """From `recover`: the true and recovered parameters of the people simulated from a model."""
    choose("model", model, list(result.centred["model"].unique()))
    with style():
        return _marked(drawing_people.recovered(result.centred[result.centred["model"] == model], model), True)
