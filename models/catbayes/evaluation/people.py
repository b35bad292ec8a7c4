"""What a population's mean would hide: people who guess or leave early, and people who fall into groups."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit
from scipy.stats import binom

from catbayes.compiled.links import LINKS
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors, trials_of
from catbayes.specification.hierarchy import Effect, Hierarchy
from catbayes.trials import categories
from catbayes.trials.holding_out import with_held_out
from catbayes.trials.table import observed_trials

_NO_GAIN, _CHANCE = 2, 0.01  # in elpd; and the p value below which an accuracy is above chance
DROPPED = 2 / 3  # of the usual number of responses
_DRAWS, _ROUNDS = 40, 30
_CLEAR = 14  # twice the log likelihood ratio for two groups. One normal population exceeds it about once in 500
_FEWEST, _SMALLEST_SHARE = 3, 0.1  # in a group
_END, _AT_AN_END = 0.25, 0.2  # of a parameter that lies between 0 and 1; and the share of people who must be at each


def each_person(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Their `responses` and `accuracy`; each model's `gain_<model>` in elpd over guessing; and whether they look like a
    `guesser` or a `dropout`."""
    trials = trials_of(next(iter(fits.values())))
    trial, chance = observed_trials(trials), 1 / len(categories(trials))
    scored = trials.iloc[trial]
    answer = scored["category"].fillna(scored["feedback"]) if "category" in scored else scored["feedback"]
    if "category" not in scored and trials.attrs.get("feedback_depends_on_response"):
        answer = answer.where(answer.isna())
    gains = {
        f"gain_{name}": fit["scores"].dataset["elpd_loo"].values[trial] - np.log(chance) for name, fit in fits.items()
    }
    rows = pd.DataFrame({"responses": 1, "judged": answer.notna(), "right": scored["response"] == answer, **gains})
    table = rows.groupby(scored["participant"].to_numpy(), sort=False).sum()
    everyone = with_held_out(trials).assign(condition=trials.get("condition", "all"))
    condition = everyone.groupby("participant", sort=False)["condition"].agg(lambda own: " + ".join(sorted(set(own))))
    table = table.reindex(condition.index, fill_value=0)
    given = (
        everyone["participant"].iloc[observed_trials(everyone)].value_counts().reindex(condition.index, fill_value=0)
    )
    above_chance = binom.sf(table["right"] - 1, table["judged"], chance) < _CHANCE
    return pd.DataFrame(
        {
            "condition": condition,
            "responses": table["responses"],
            "accuracy": table["right"] / table["judged"].where(table["judged"] > 0),
            **table[list(gains)],
            "guesser": (table[list(gains)].max(axis=1) < _NO_GAIN) & ~above_chance & (table["responses"] > 0),
            "dropout": given < DROPPED * given.groupby(condition).transform("median"),
        }
    ).reset_index()


def two_groups(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, twice the log likelihood ratio of two normal groups with one SD against a single one, and each
    value's probability of being in the upper. By EM, from three starts."""
    x = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    upper = 1.0 * (x > np.quantile(x, [0.2, 0.5, 0.8], axis=1)[..., None])
    for _ in range(_ROUNDS):
        share = upper.mean(axis=-1, keepdims=True).clip(1e-6, 1 - 1e-6)
        high = (upper * x).mean(axis=-1, keepdims=True) / share
        low = -high * share / (1 - share)
        variance = (1 + high * low).clip(1e-6)
        below, above = (np.log(w) - 0.5 * (x - m) ** 2 / variance for w, m in [(1 - share, low), (share, high)])
        upper = expit(above - below)
    ratio = (2 * np.logaddexp(below, above) - np.log(variance) + 1).sum(axis=-1)
    return ratio.max(axis=0), upper[ratio.argmax(axis=0), np.arange(len(x))]


def _elements(hierarchy: Hierarchy, effect: Effect) -> Iterator[tuple[int, str]]:
    """Of two weights that sum to one, the first says it all."""
    labels = hierarchy.design.labels(effect.dim) or [""]
    return enumerate(labels[: 1 if effect.basis.shape[1] == 1 else None])


def _split(deviations: np.ndarray, natural: np.ndarray, bounded: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Who is clearly in the lower group and who in the upper, if there are two. The first are (draws, people)."""
    fewest = max(_FEWEST, _SMALLEST_SHARE * len(natural))
    ratio, upper = two_groups(deviations)
    low, high = upper.mean(axis=0) < 0.25, upper.mean(axis=0) > 0.75
    if np.median(ratio) > _CLEAR and min(low.sum(), high.sum()) >= fewest:
        return low, high
    # A wide normal population on the link scale piles people up at both ends of the natural one.
    low, high = natural < _END, natural > 1 - _END
    at_ends = min(low.sum(), high.sum()) >= max(fewest, _AT_AN_END * len(natural)) and (low | high).mean() > 0.6
    return (low, high) if bounded and at_ends else None


def clear_groups(fit: xr.DataTree, left_out: list[str]) -> pd.DataFrame:
    """The parameters on which people fall into two groups, beyond what their conditions and covariates explain.

    Estimates shrink, and so bunch wherever the data say little. Whole posterior draws do not, and are normal if the
    population is, so it is those that are tested.
    """
    hierarchy, rows = hierarchy_of(fit), []
    kept = ~hierarchy.units["participant"].isin(left_out).to_numpy()
    person = pd.factorize(hierarchy.person[kept])[0]
    effects = [own for own in hierarchy.effects if not own.shared and person.max(initial=0) + 1 >= 2 * _FEWEST]
    vectors, posterior = posterior_vectors(fit, hierarchy, _DRAWS), fit["posterior"].dataset
    averaging = (person[:, None] == np.unique(person)) / np.bincount(person)
    for effect in effects:
        values = vectors[..., hierarchy.coordinates[effect.name]] @ effect.basis.T
        means = {own.name: posterior[own.name].mean(["chain", "draw"]).values for own in effect.means}
        locations = hierarchy.locations(effect, means)
        # Without the conditions' differences, which are no news.
        natural = LINKS[effect.link].to_natural(values - locations + locations.mean(axis=1), np)
        for index, label in _elements(hierarchy, effect):
            typical = np.median(natural[:, kept, index], axis=0) @ averaging
            bounded = effect.link in ("logit", "softmax")
            if sides := _split((values - locations)[:, kept, index] @ averaging, typical, bounded):
                rows.append(
                    (effect.name, label, *(x for side in sides for x in (side.sum(), np.median(typical[side]))))
                )
    return pd.DataFrame(rows, columns=["parameter", "element", "n_lower", "lower", "n_upper", "upper"])
