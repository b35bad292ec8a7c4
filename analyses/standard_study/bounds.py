"""Strategies by block in Crossley et al.'s study, with and without conjunctive rules."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import catbayes as cb
from catbayes.evaluation.classification import Classification
from catbayes.parallel import run_resumably
from catbayes.plots import legend, model_style, panels, series
from catbayes.reporting.page import Page
from catbayes.saving.fit_file import digest
from catbayes.support.wording import listed
from catbayes.trials import validate
from framing import Finding
from standard_study.study import Study

BLOCK = 100
KINDS = ["linear_bound", "conjunctive", "one_dimensional", "guessing"]
# Crossley et al. left these people out, and stored fits for these blocks. The counts are of their best models.
LEFT_OUT = ["22", "24", "51", "60"]
THEIR_COUNTS = pd.DataFrame([[7, 15, 13, 9], [15, 15, 9, 5], [15, 2, 15, 12]], index=[1, 3, 7], columns=KINDS)


def _kinds(people: pd.DataFrame) -> pd.Series:
    """Biased guessing is guessing."""
    return people["best"].astype(str).str.removeprefix("biased_").astype(pd.CategoricalDtype(KINDS))


def _classified(trials: pd.DataFrame, seed: int, **options: Any) -> pd.DataFrame:
    found = cb.classify(trials, seed=seed, **options)
    return pd.concat([found.fits, found.simulated], ignore_index=True).filter(
        ["generating", "model", "participant", "condition", "segment", "n", "loss", "bic"]
    )


def _classify(study: Study, trials: pd.DataFrame, **options: Any) -> Classification:
    key, job = digest("classify", trials, options, study.running.seed), partial(_classified, trials, study.running.seed)
    rows = run_resumably({key: partial(job, cores=study.running.cores, **options)}, study.fits / "bounds")[key]
    simulated = rows["generating"].notna() if "generating" in rows else np.zeros(len(rows), bool)
    return Classification(rows[~simulated], rows[simulated])


def _their_way(study: Study, trials: pd.DataFrame) -> pd.DataFrame:
    """Features are rescaled in each block, z stops at 3, the conjunction is always B's, and BIC takes n as 100."""
    trials = trials.assign(block=trials.groupby("participant").cumcount() // BLOCK + 1).dropna(subset="response")
    trials = trials[~trials["participant"].isin(LEFT_OUT) & trials["block"].isin(THEIR_COUNTS.index)]
    blocks = trials.groupby(["participant", "block"])[["x", "y"]]
    scaled = (trials[["x", "y"]] - blocks.transform("min")) / (blocks.transform("max") - blocks.transform("min"))
    table = scaled.set_axis(["x1", "x2"], axis=1).join(trials[["response", "feedback"]])
    table.attrs = {}
    table = validate(table.assign(participant=trials["participant"] + "/" + trials["block"].astype(str), segment=1))
    models = ["guessing", {"name": "biased_guessing", "model": "guessing", "free": "bias"}, "one_dimensional"]
    models += [{"model": "conjunctive", "set": {"corner": "B"}}, "linear_bound"]
    found = _classify(study, table, models=models, clip=3, recovery=0)
    fits = found.fits
    free = ((fits["bic"] - 2 * fits["loss"]) / np.log(fits["n"])).round()
    people = replace(found, fits=fits.assign(bic=2 * fits["loss"] + free * np.log(BLOCK))).people
    return pd.crosstab(people["participant"].str.split("/").str[1].astype(int), _kinds(people), dropna=False)


def _figure(counts: pd.DataFrame) -> Figure:
    groups = list(counts.groupby(["conjunctions", "condition"], sort=False))
    figure, axes = panels(len(groups), counts["condition"].nunique(), 2.2, sharey=True)
    for ax, ((allowed, condition), own) in zip(axes, groups, strict=True):
        for kind in KINDS:
            if allowed or kind != "conjunctive":
                series(ax, own["block"], own[kind], kind, **model_style(kind))
        ax.set(
            title=f"Condition {condition}\n{'with' if allowed else 'without'} conjunctions",
            xlabel=f"Block of {BLOCK} trials",
        )
    axes[0].locator_params(axis="y", integer=True)
    figure.supylabel("People", fontsize=9)
    legend(figure)
    return figure


def add(study: Study, page: Page) -> Finding:
    trials = study.trials("crossley_2cat")
    found = _classify(study, trials, block_size=BLOCK)
    without = Classification(*(own[own["model"] != "conjunctive"] for own in (found.fits, found.simulated)))
    people, (after, before) = found.people, (_kinds(own.people) for own in (found, without))
    where = [people["condition"], people["segment"].rename("block")]
    tallies = {allowed: pd.crosstab(where, own, dropna=False) for allowed, own in [(True, after), (False, before)]}
    counts = pd.concat(tallies, names=["conjunctions"]).reset_index().rename_axis(columns=None)
    moved, recovery = before[after == "conjunctive"].value_counts(), found.recovery.set_index("generating")
    mistaken = without.recovery.set_index("generating").loc["conjunctive", "linear_bound"]

    page.section("Decision bounds")
    page.text(
        f"Without conjunctive rules, {(before == 'linear_bound').sum()} of the {len(people)} blocks look like a linear "
        f"bound. With them, {(after == 'linear_bound').sum()} do, and {moved.sum()} are conjunctive: "
        f"{listed(f'{n} that were {kind}' for kind, n in moved[moved > 0].items())}. In simulation, {mistaken:.0%} of "
        "conjunctive blocks pass for linear when no conjunction is on offer. When one is, "
        f"{recovery.loc['conjunctive', 'conjunctive']:.0%} are recovered, and "
        f"{recovery.loc['linear_bound', 'conjunctive']:.0%} of linear blocks are taken for conjunctions."
    )
    page.text(
        f"The data are those of Crossley, Rail, Mair and Kaplan's {people['participant'].nunique()} people. Each block "
        "of each person goes to the model with the lowest BIC. Feedback was mostly random in blocks 4 to 6."
    )
    page.figure("bounds_by_block", _figure(counts), "How many people each strategy is best for.")
    page.table("bounds_by_block", counts, "The same counts.")
    page.models |= set(recovery.index)
    page.table("bounds_recovery", found.recovery, "Simulated blocks: the share of each model's that went to each.")
    both = pd.concat({"catbayes": _their_way(study, trials), "Crossley et al.": THEIR_COUNTS}, names=["fits", "block"])
    caption = (
        "Best models under Crossley et al.'s own conventions and exclusions, beside those of their stored fits. Their "
        "search bounds the noise, and is stochastic."
    )
    page.table("bounds_their_way", both.reset_index().sort_values("block", kind="stable"), caption)
    return Finding(
        f"In Crossley et al.'s study, {moved['linear_bound']} of the {(before == 'linear_bound').sum()} blocks that "
        "look like a linear bound go to a conjunctive rule once one is allowed. In simulation, "
        f"{mistaken:.0%} of conjunctive blocks pass for linear if it is not."
    )
