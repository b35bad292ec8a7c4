"""The paper's experiment, its control without context, and the binomial model."""

from dataclasses import asdict, fields
from functools import partial

import pandas as pd

from capacity_study import figures, paper_claims
from capacity_study.plan import CURVE_NOISE, Plan, times
from catbayes import capacity
from catbayes.capacity import Experiment
from catbayes.parallel import run_resumably
from catbayes.reporting.page import Page
from catbayes.saving.files import write_table
from catbayes.saving.fit_file import digest
from catbayes.verdict import listed
from framing import Finding

_UNDEFINED = "At noise 1, D is all zeros, so accuracy against it is undefined, and is neither scored nor tested."


def _means(experiment: Experiment) -> pd.DataFrame:
    return capacity.mean_accuracy(experiment.accuracy)


def _side_by_side(means: pd.DataFrame, rows: list[str]) -> pd.DataFrame:
    return means.pivot(index=rows, columns="capacity", values="mean").rename(columns=times).reset_index()


def _answer(experiment: Experiment, control: Experiment, verdicts: pd.DataFrame) -> str:
    said = verdicts[verdicts["source"] == "Results"].set_index("claim")["verdict"]
    kept = [
        _means(run)
        .query("block == 2 and measure == 'episodes' and noise == @CURVE_NOISE")
        .set_index("capacity")["mean"]
        for run in (experiment, control)
    ]
    retained = listed(f"{share:.0%} at {times(multiple)}" for multiple, share in kept[0].items())
    words = {"holds": "holds", "holds in part": "holds only in part", "not shown": "is not shown"}
    episodes, rule = (
        words.get(verdict := said[f"Excess capacity retains {what} better"], f"is {verdict}")
        for what in ("episodes", "the rule")
    )
    return (
        f"The claim that networks with excess capacity retain more {episodes} for episodes, and {rule} for the rule. "
        f"At noise {CURVE_NOISE}, the first list's accuracy after learning the second is {retained} sufficient "
        f"capacity, where chance is {1 / experiment.settings.items:.0%}. Without the context units, which the paper "
        f"does not mention, it is at most {kept[1].max():.0%}."
    )


def _question(page: Page) -> None:
    page.section("The question")
    page.text(
        "Hewson, Sloman & Dubova (2024, arXiv:2407.05884) argue that one network with excess capacity can both learn "
        "and remember episodes and rules. A network learns the pairs A-B, and then A-C. Noise moves the pairs from a "
        "pure rule (0) to arbitrary episodes (1). The rule is tested on new items: against their noisy targets C, and "
        "against the rule's own part of those, D."
    )


def _claims(page: Page, tests: pd.DataFrame, table: pd.DataFrame) -> None:
    page.section("Appendix: every test", "appendix")
    own = table[table["source"] != "Control"]
    tally = listed(f"“{verdict}” for {n}" for verdict, n in own["verdict"].value_counts().items())
    page.text(f"Of {len(own)} claims drawn from the paper, the result is {tally}.")
    page.table(
        "claims",
        table,
        f"A claim holds if all its tests pass at the paper's p < {paper_claims.LEVEL}: one test per noise and pair, "
        f"paired over replications. The criteria in brackets are ours. {_UNDEFINED}",
    )
    page.table("claim_tests", tests, "Every test behind those verdicts")
    page.bring("pairwise_tests")


def _accuracy(page: Page, experiment: Experiment) -> None:
    chance, means = 1 / experiment.settings.items, _means(experiment)
    page.section("Learning and remembering")
    by = ["block", "measure", "capacity", "epoch"]
    curves = experiment.curves(CURVE_NOISE).groupby(by)["accuracy"].agg(mean="mean", se="sem").reset_index()
    page.figure(
        "fig1_curves",
        figures.learning_curves(curves, chance),
        f"Fig. 1. Mean accuracy over training at noise {CURVE_NOISE}, ±1 standard error, by capacity. A network that "
        "has stopped keeps its last accuracy. The grey line is chance.",
    )
    page.table("fig1_curves", curves, "", show=False)
    page.figure(
        "fig2_final",
        figures.by_capacity(means.eval("low = mean - se\nhigh = mean + se"), chance),
        f"Fig. 2. Final accuracy, ±1 standard error over {means['n'].max()} replications. The dashed line is "
        f"sufficient capacity. {_UNDEFINED}",
    )
    page.table("fig2_final", means, "Final accuracy")
    page.table(
        "pairwise_tests",
        capacity.pairwise_tests(experiment.accuracy),
        "Pairwise t-tests with effect sizes. They are empty where neither capacity varies or differs",
    )


def _one_model(accuracy: pd.DataFrame, items: int, seed: int, draws: int) -> pd.DataFrame:
    fit = capacity.fit_accuracy(accuracy, items, seed=seed, draws=draws)
    block, measure = accuracy[["block", "measure"]].iloc[0]
    checks = {str(name): value for name, value in fit.attrs.items()}
    return capacity.accuracy_estimates(fit).assign(block=block, measure=measure, **checks)


def _binomial(page: Page, plan: Plan, experiment: Experiment) -> bool:
    page.section("A binomial model")
    groups, options = (
        experiment.accuracy.groupby(["block", "measure"]),
        (experiment.settings.items, plan.seed, 3 * plan.draws),
    )
    jobs = {
        digest("binomial", rows := groups.get_group(outcome), options): partial(_one_model, rows, *options)
        for outcome in plan.modelled
    }
    table = pd.concat(run_resumably(jobs, plan.fits / "saved", label="binomial models", **plan.where).values())
    checks = table[["block", "measure", "r_hat", "ess", "divergences", "converged"]].drop_duplicates()
    estimates = table[["block", "measure", "quantity", "capacity", "noise", "mean", "low", "high"]]
    page.text(
        "The number of items right is binomial. Its log odds have a value for each capacity and noise (Normal(0, 3)), "
        "an effect of the replication, and one of the network, whose SD depends on capacity (both SDs HalfNormal(1)). "
        "Each panel is one PyMC model, sampled by NUTS."
    )
    if converged := bool(checks["converged"].all()):
        gains = estimates[estimates["quantity"] == "gain"]
        page.text(
            f"Of {len(gains)} steps from one capacity to the next, the 90% interval shows a gain for "
            f"{(gains['low'] > 0).sum()} and a loss for {(gains['high'] < 0).sum()}.",
            "answer",
        )
    else:
        page.text("Not every model converged, so these estimates cannot be trusted.", "warning")
    figure = figures.by_capacity(estimates[estimates["quantity"] == "accuracy"], 1 / experiment.settings.items)
    page.figure("binomial", figure, "Mean accuracy of new networks, with 90% posterior intervals.")
    page.table("binomial", estimates, "Accuracy, its gain over the next smaller capacity, and the SDs in log odds")
    page.table("binomial_convergence", checks.astype({"converged": bool}), "The worst R-hat and ESS of each model")
    return converged


def _control(page: Page, experiment: Experiment, control: Experiment) -> None:
    page.section("Without context")
    page.text(
        "The authors' code tells the network which list it is learning, through context units. Without them, the two "
        f"blocks give the same inputs different targets. This control repeats noise {CURVE_NOISE} without those units."
    )
    both = {"with": _means(experiment).query("noise == @CURVE_NOISE"), "without": _means(control)}
    means = pd.concat(both, names=["context"]).reset_index("context")
    page.table("no_context", _side_by_side(means, ["block", "measure", "context"]), "Final accuracy, by capacity")


def _runs(page: Page, experiment: Experiment, control: Experiment) -> None:
    page.section("Appendix: every run", "appendix")
    parts = {"search": experiment.searches, "experiment": experiment.runs}
    parts |= {"control's search": control.searches, "control": control.runs}
    runs = pd.concat(parts, names=["part"]).reset_index("part").reset_index(drop=True)
    ended = runs["outcome"].value_counts().reindex(["converged", "capped", "diverged"], fill_value=0)
    unfound = sum(int((~run.sufficient["memorised"]).sum()) for run in (experiment, control))
    page.text(
        f"Of {len(runs):,} trainings, {ended['converged']:,} converged, {ended['capped']:,} reached the cap on epochs "
        f"and {ended['diverged']:,} diverged. {unfound} searches found no sufficient width, and used the widest tried. "
        "All are in the results: an output that is not finite counts as wrong."
    )
    cells = runs.assign(capacity=runs["capacity"].map(times, "ignore").fillna("")).groupby(
        ["part", "capacity"], sort=False
    )
    counts = cells["outcome"].value_counts().unstack(fill_value=0).reindex(columns=ended.index, fill_value=0)
    page.table(
        "outcomes", counts.join(cells["epochs"].agg(median_epochs="median")).reset_index(), "How trainings ended"
    )
    widths = experiment.sufficient.groupby("noise")["width"].agg(["mean", "std", "min", "max"])
    page.table("sufficient", widths.rename(columns={"std": "sd"}).reset_index(), "Sufficient width")
    values = asdict(experiment.settings)
    rows = [(own.name, str(values[own.name]), own.metadata["help"]) for own in fields(experiment.settings)]
    page.table("settings", pd.DataFrame(rows, columns=["setting", "value", "meaning"]), "Settings")


def add(plan: Plan, page: Page) -> Finding:
    experiment, control = plan.run(), plan.run(noises=[CURVE_NOISE], context_units=0)
    write_table(page.folder / "accuracy.csv", experiment.accuracy)
    write_table(page.folder / "accuracy_no_context.csv", control.accuracy)
    write_table(page.folder / "runs.csv", experiment.runs)
    _question(page)
    _accuracy(page, experiment)
    converged = _binomial(page, plan, experiment)
    _control(page, experiment, control)
    tests = paper_claims.claim_tests(experiment, control)
    _claims(page, tests, verdicts := paper_claims.verdicts(tests))
    _runs(page, experiment, control)
    return Finding(_answer(experiment, control, verdicts), converged)
