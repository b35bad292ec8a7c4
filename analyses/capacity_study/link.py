"""The link between the papers: do networks look like forgetting, or like a shift of strategy?"""

from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

import catbayes
from capacity_study.plan import Plan, times
from catbayes import capacity
from catbayes.claims import Estimate, mean_of, posterior_of
from catbayes.datasets import devraj_design
from catbayes.parallel import run_resumably
from catbayes.plots import Curves, curve_panels, legend, panels, series, series_style
from catbayes.reporting.page import Page
from catbayes.saving.fit_file import digest, settings_of
from catbayes.specification.lending import loan_of
from catbayes.verdict import clearly_worse, listed
from catbayes.workflows.analysis import Analysis
from framing import Finding

# Of Devraj, Griffiths & Zhang's (2024) participants in Experiment 1, over all trials.
HUMAN_ACCURACY = {"control": 0.691, "power_law": 0.870}
SCHEDULES = {"control": "Uniform", "power_law": "Power law"}
_TIE = "either forgetting or a mixture"
_LEAD, _DECAY, _SHIFT = "elpd per network, forgetting minus mixture", "log decay", "prototype share slope"


def _calibrate(design: pd.DataFrame, seed: int, settings: capacity.Settings) -> pd.DataFrame:
    sufficient = int(capacity.category_capacity(design, seed=seed, settings=settings)["width"].median())
    widths = [capacity.width_at(multiple, sufficient) for multiple in capacity.CAPACITIES]
    table = capacity.match_accuracy(design, widths, HUMAN_ACCURACY, seed=seed, settings=settings)
    return table.assign(sufficient=sufficient)


class Fitted(NamedTuple):
    analysis: Analysis
    estimates: dict[tuple[str, str], Estimate]  # by schedule and quantity
    best: dict[str, list[str]]  # on each schedule, the models that no other clearly beats


def _analyse(plan: Plan, trials: pd.DataFrame) -> Fitted:
    options: dict[str, Any] = {"prototypes": "modal", "seed": plan.seed, "draws": plan.draws}
    folder = plan.fits / f"networks_{digest(trials, options, plan.models)[:8]}"
    found = Fitted(catbayes.analyse(trials, folder, plan.models, **options, **plan.where), {}, {})
    fits = {model: catbayes.load(folder / f"{model}.nc") for model in found.analysis.comparison["model"]}
    elpd = catbayes.compare(fits, "participant").pivot(index="participant", columns="model", values="elpd_loo")
    lead = (elpd["forgetting"] - elpd["mixture"]).groupby(trials.groupby("participant")["condition"].first())
    for schedule, table in catbayes.compare(fits, "condition").groupby("condition"):
        own = lead.get_group(schedule)
        standing = table["model"][~clearly_worse(table, len(own))]
        found.best[schedule] = list(dict.fromkeys(loan_of(settings_of(fits[name])).account for name in standing))
        found.estimates[schedule, _LEAD] = mean_of(own)
        for name, model, variable in [(_DECAY, "forgetting", "decay"), (_SHIFT, "mixture", "prototype_share_slope")]:
            draws = fits[model]["posterior"][f"{variable}_mean"].sel(condition=schedule)
            found.estimates[schedule, name] = posterior_of(draws)
    return found


def _reading(lead: Estimate, shift: Estimate) -> str:
    if lead.low > 0:
        return "forgetting"
    if not lead.high < 0:
        return _TIE
    if shift.low > 0 or shift.high < 0:
        return f"a shift towards {'prototypes' if shift.low > 0 else 'exemplars'}"
    return "a mixture with no clear shift"


def _answer(readings: pd.DataFrame) -> str:
    parts: list[str] = []
    for schedule, own in readings.groupby("schedule", sort=False):
        kinds = [f"{kind} at {listed(part['capacity'])}" for kind, part in own.groupby("looks like", sort=False)]
        who = "they" if parts else "networks that take part in a study of category learning"
        parts.append(f"On the {str(schedule).lower()} schedule, {who} look like {'; like '.join(kinds)}.")
    plain = readings[readings["best of all"].str.contains("exemplar")]
    if len(plain):
        where = [
            f"{listed(own['capacity'])} ({str(name).lower()})" for name, own in plain.groupby("schedule", sort=False)
        ]
        parts.append(
            "But an exemplar model, with neither forgetting nor prototypes, predicts about as well or better at "
            f"{', and at '.join(where)}."
        )
    return " ".join(parts)


def _figures(page: Page, tables: dict[str, pd.DataFrame], estimates: pd.DataFrame) -> None:
    trials = pd.concat(tables, names=["capacity"]).reset_index("capacity")
    trials = trials.assign(
        accuracy=trials["response"] == trials["feedback"], exception=trials["item_type"] == "exception"
    )
    by = ["exception", "condition", "capacity", "participant", "segment"]
    people = trials.groupby(by, sort=False)["accuracy"].mean().reset_index().groupby(by[:2])
    curves = [
        Curves(f"{title}: {kind}", people.get_group((exception, schedule)), "accuracy", "Accuracy", "capacity")
        for exception, kind in [(False, "other items"), (True, "exceptions")]
        for schedule, title in SCHEDULES.items()
    ]
    figure, numbers = curve_panels(curves)
    page.figure("networks_accuracy", figure, "The networks' accuracy by capacity, ±1 standard error over networks.")
    page.table("networks_accuracy", numbers, "", show=False)

    figure, axes = panels(3)
    titles = ["Forgetting minus mixture", "Forgetting model", "Mixture model"]
    for ax, title, quantity in zip(axes, titles, [_LEAD, _DECAY, _SHIFT], strict=True):
        for index, (schedule, own) in enumerate(
            estimates[estimates["quantity"] == quantity].groupby("schedule", sort=False)
        ):
            x = pd.RangeIndex(len(own)) + 0.1 * index - 0.05
            series(ax, x, own["mean"], str(schedule), own["low"], own["high"], **series_style(index))
        ax.axhline(0, color="#BBBBBB", linewidth=0.8, zorder=0)
        ax.set_xticks(range(len(tables)), list(tables))
        ax.set(title=title, xlabel="Capacity", ylabel=quantity.partition(",")[0])
    legend(figure)
    caption = (
        "What the hierarchical models make of the networks, with 95% intervals. A positive slope is towards prototypes."
    )
    page.figure("networks_estimates", figure, caption)
    page.table("networks_estimates", estimates, "Those estimates")


def add(plan: Plan, page: Page) -> Finding:
    page.section("Do networks look like forgetting, or like a shift of strategy?")
    settings, design = capacity.settings_from(plan.settings), devraj_design(plan.people, seed=plan.seed)
    job = {digest("calibration", design, plan.seed, asdict(settings)): partial(_calibrate, design, plan.seed, settings)}
    (calibration,) = run_resumably(job, plan.fits / "saved", cores=1).values()
    best = calibration.iloc[0]
    if pd.isna(best["error"]):
        page.table("networks_calibration", calibration, "The rates tried")
        return Finding("No rate and temperature match human accuracy, so no network was a participant.", False)

    tables, readings, estimates, answers, converged = {}, [], [], [], True
    for multiple in plan.linked:
        label, width = times(multiple), capacity.width_at(multiple, best["sufficient"])
        tables[label] = trials = capacity.simulate_networks(
            design, width, best["rate"], best["temperature"], plan.seed, settings
        )
        result, found, leaders = _analyse(plan, trials)
        converged &= result.converged
        answers.append(f"{label} (width {width}): {result.answer}")
        estimates += [(label, SCHEDULES[own], name, *value[:3]) for (own, name), value in found.items()]
        for schedule, title in SCHEDULES.items():
            own, reading = (
                trials[trials["condition"] == schedule],
                _reading(*(found[schedule, q] for q in (_LEAD, _SHIFT))),
            )
            readings.append(
                {
                    "schedule": title,
                    "capacity": label,
                    "width": width,
                    "accuracy": (own["response"] == own["feedback"]).mean(),
                    "diverged": own["participant"][own["diverged"]].nunique(),
                    "looks like": reading if result.converged else "nothing certain, as a fit did not converge,",
                    "best of all": listed(leaders[schedule]) * result.converged,
                }
            )
    summary = pd.DataFrame(readings)
    page.text(
        f"At each capacity, {plan.people} networks took {len(design) // plan.people} trials of Devraj, Griffiths & "
        "Zhang's design, half on each schedule. A network responds by a softmax of its outputs, then takes one step "
        "towards the one-hot feedback. It has no prototype store and no decay parameter. Sufficient capacity on the 14 "
        f"stimuli is {best['sufficient']} units. The rate is {best['rate']:g} and the temperature "
        f"{best['temperature']:g}, chosen once to match people's overall accuracy with all capacities pooled. "
        f"That gives {best['accuracy_control']:.1%} (uniform) and "
        f"{best['accuracy_power_law']:.1%} (power law), where people had {HUMAN_ACCURACY['control']:.1%} and "
        f"{HUMAN_ACCURACY['power_law']:.1%}."
    )
    page.table(
        "networks",
        summary.sort_values("schedule", ascending=False, kind="stable"),
        "Networks look like forgetting where the 95% interval of its lead over the mixture is above zero. Where it is "
        "below, the mixture's slope says which way they shift. The last column has the models that no other clearly "
        "beats, each with any options that analyse lent it.",
    )
    _figures(page, tables, pd.DataFrame(estimates, columns=["capacity", "schedule", "quantity", "mean", "low", "high"]))
    page.text(f"The answers of analyse, for both schedules together, with {listed(plan.models)} and modal prototypes:")
    page.points(answers)
    page.table("networks_calibration", calibration.drop(columns="sufficient"), "The rates tried, best first")
    return Finding(_answer(summary), converged)
