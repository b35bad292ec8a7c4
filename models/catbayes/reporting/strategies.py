"""The report's section on a latent mixture of models."""

from catbayes.evaluation.strategy_mixture import MIXTURE, Strategies
from catbayes.reporting import figures
from catbayes.reporting.page import Page
from catbayes.support.wording import listed
from catbayes.verdict import ranking

_SURE = 0.9


def strategies_answer(result: Strategies, name_people: bool = True) -> str:
    table, people = result.comparison.drop(columns=[] if name_people else "carried_by"), result.people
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
    page.draw(figures.strategy_frequencies, result, "Each model's share. Bars are 90% credible intervals.")
    page.table("strategy_frequencies", frequencies, "Each model's share of the population, with 90% intervals.")
    if len(result.contrasts):
        page.table("strategy_contrasts", result.contrasts, "Differences between conditions in each model's share.")
    caption = "Each participant's probability of each strategy."
    page.draw(figures.strategy_people, result, caption)
    page.table("strategy_people", result.people, caption)
    if len(result.population):
        page.table("strategy_population", result.population, "Each model's population, from its own members.")
    caption = "Leave-one-trial-out scores of the mixture, and of each model fitted to everybody with the same options."
    page.table("strategy_comparison", result.comparison.drop(columns="carried_by"), caption)
