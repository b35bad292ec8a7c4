"""The report's section on a latent mixture of models."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from catbayes.evaluation.strategy_mixture import MIXTURE, Strategies
from catbayes.plots import intervals, legend, model_styles, panels, series
from catbayes.reporting.page import Page
from catbayes.support.wording import listed
from catbayes.verdict import ranking

_SURE, _MOST_NAMED = 0.9, 45


def strategies_answer(result: Strategies) -> str:
    table, people = result.comparison, result.people
    if not result.convergence["converged"]:
        return "No verdict on strategies: the mixture did not converge. Run it with a larger --max-iterations."
    counts = people["strategy"].value_counts().reindex(result.frequencies["model"].unique(), fill_value=0)
    sure = (people.filter(regex="^p_").max(axis=1) >= _SURE).sum()
    sentences = [
        f"Of {len(people):,} participants, the likeliest strategy is "
        f"{listed((f'{name} for {n}' for name, n in counts.sort_values(ascending=False).items()), 20)}; "
        f"{sure:,} are placed with a probability of at least {_SURE}."
    ]
    if len(contrasts := result.contrasts):
        gaps = [
            f"{row['model']} is commoner in condition {more} than in {less}"
            for row in contrasts.query("low > 0 or high < 0").to_dict("records")
            for more, less in [(row["condition"], row["minus"])[:: 1 if row["mean"] > 0 else -1]]
        ]
        sentences.append(f"By 90% intervals, {listed(gaps, 5) or 'no share differs between conditions'}.")
    if result.converged:
        sentences.append(f"Beside each model alone, with the mixture as {MIXTURE}: {ranking(table, len(people))}")
    else:
        sentences.append(f"Fitted alone, {listed(table['model'][~table['converged']])} did not converge.")
    return " ".join(sentences)


def _frequencies(table: pd.DataFrame) -> Figure:
    conditions, models = list(table["condition"].unique()), list(table["model"].unique())
    figure, (ax,) = panels(1, height=min(1 + len(conditions) * (0.25 + 0.12 * len(models)), 9))
    intervals(ax, conditions, table.assign(label=table["condition"]), models)
    ax.set(xlabel="Share of the population", xlim=(0, 1), ylabel="Condition" * (len(conditions) > 1))
    ax.tick_params(labelleft=len(conditions) > 1)
    figure.set_figwidth(7)
    legend(figure)
    return figure


def _people(people: pd.DataFrame, models: list[str]) -> Figure:
    p = people[[f"p_{name}" for name in models]].to_numpy()
    order = np.lexsort((p @ np.arange(len(models)), pd.factorize(people["condition"], sort=True)[0]))
    people, p, edges = people.iloc[order], p[order], np.arange(len(people) + 1) - 0.5
    figure, (ax,) = panels(1, height=2.6)
    for (name, look), top, own in zip(model_styles(models).items(), p.cumsum(axis=1).T, p.T, strict=True):
        ax.stairs(top, edges, baseline=top - own, fill=True, color=look["color"])
        series(ax, [], [], name, color=look["color"], marker="s", linestyle="")
    places = pd.Series(np.arange(len(people))).groupby(people["condition"].to_numpy())
    ax.vlines(places.max().iloc[:-1] + 0.5, 0, 1, color="white", linewidth=2)
    if places.ngroups > 1:
        ax.secondary_xaxis("top").set_ticks(places.mean(), places.mean().index)
    named = len(people) <= _MOST_NAMED
    ax.set_xticks(range(len(people) * named), people["participant"].str[:12] if named else [], rotation=90, fontsize=7)
    ax.set(xlabel="Participants", ylabel="Probability", xlim=edges[[0, -1]], ylim=(0, 1))
    figure.set_figwidth(8)
    legend(figure)
    return figure


def add_strategies(page: Page, result: Strategies) -> None:
    frequencies, facts = result.frequencies, result.convergence
    page.text(strategies_answer(result), "answer" if facts["converged"] else "warning")
    page.text(
        "In this latent mixture, each participant follows one model throughout, and each model's population is learned "
        "from its own members. The shares have a uniform Dirichlet prior in each condition. Four chains ran for "
        f"{facts['iterations']:,.0f} iterations (seed {result.rows.attrs['seed']}); the worst population R-hat is "
        f"{facts['population_rhat']:.3f}. A model with few members keeps its priors, and a simple model takes anybody "
        "whom a richer one fits no better."
    )
    page.figure(
        "strategy_frequencies", _frequencies(frequencies), "Each model's share. Bars are 90% credible intervals."
    )
    page.table("strategy_frequencies", frequencies, "Each model's share of the population, with 90% intervals.")
    if len(result.contrasts):
        page.table("strategy_contrasts", result.contrasts, "Differences between conditions in each model's share.")
    caption = "Each participant's probability of each strategy."
    page.figure("strategy_people", _people(result.people, list(frequencies["model"].unique())), caption)
    page.table("strategy_people", result.people, caption)
    if len(result.population):
        page.table("strategy_population", result.population, "Each model's population, from its own members.")
    caption = "Leave-one-trial-out scores of the mixture, and of each model fitted to everybody with the same options."
    page.table("strategy_comparison", result.comparison.drop(columns="carried_by"), caption)
