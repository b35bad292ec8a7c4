"""Compare fits by how well they predict left-out trials."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.compiled.losses import SMALLEST_PROBABILITY
from catbayes.errors import InputError
from catbayes.evaluation import bootstrap
from catbayes.saving.fit_file import trials_of
from catbayes.support.options import choose
from catbayes.trials.columns import HELD_OUT
from catbayes.trials.table import label_codes, observed_trials

type Fits = Mapping[str, xr.DataTree] | Iterable[xr.DataTree]

HIGH_PARETO_K = 0.7
SMALLEST_DIFFERENCE = 4  # in elpd; below this the standard error is itself unreliable (Sivula et al.)


def pareto_limit(fit: xr.DataTree) -> float:
    """The Pareto k above which a trial's estimate is doubtful. Fewer draws bear less (Vehtari et al., 2024)."""
    sizes = fit["posterior"].sizes
    return float(min(1 - 1 / np.log10(sizes["chain"] * sizes["draw"]), HIGH_PARETO_K))


def by_name(fits: Fits) -> dict[str, xr.DataTree]:
    """Fits of the same data, under distinct names."""
    if isinstance(fits, xr.DataTree):
        fits = [fits]
    pairs = list(fits.items()) if isinstance(fits, Mapping) else [(fit.attrs["name"], fit) for fit in fits]
    if not pairs or len(named := dict(pairs)) < len(pairs):
        raise InputError("Give at least one fit, and a different name to each: compare({'a': first, 'b': second}).")
    for name, fit in pairs:
        if fit.attrs["data_digest"] != pairs[0][1].attrs["data_digest"]:
            raise InputError(
                f"{pairs[0][0]} and {name} were fitted to different data, so their scores cannot be compared. "
                "Fit both to the same table."
            )
    return named


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the sum over the last axis."""
    n = values.shape[-1]
    return np.sqrt(n * values.var(axis=-1, ddof=1)) if n > 1 else np.full(values.shape[:-1], np.nan)


def gaps_from(best: np.ndarray, elpd: np.ndarray, person: np.ndarray) -> dict[str, np.ndarray]:
    """The columns that set each row of `elpd` (models, observations) against `best`, and that a verdict reads.

    A person's trials share their quirks, so errors and intervals are over people. With one person they are
    over trials.
    """
    person, people = pd.factorize(person)
    gaps = np.array([np.bincount(person, gap) for gap in elpd - best]) if len(people) > 1 else elpd - best
    low, high = gaps.shape[1] * np.array([bootstrap.interval(gap) for gap in gaps]).T
    carrier = np.full(len(gaps), "", object)
    if len(people) > 2:  # of two, one always gives half
        lead, most = -gaps.sum(axis=1), -gaps.min(axis=1)
        carried = (np.minimum(lead, most) > SMALLEST_DIFFERENCE) & (most > lead / 2)
        carrier[carried] = people[gaps.argmin(axis=1)[carried]].astype(str)
    return {
        "elpd_diff": gaps.sum(axis=1),
        "dse": standard_error(gaps),
        "diff_low": low,
        "diff_high": high,
        "carried_by": carrier,
    }


def gaps_from_best(elpd: np.ndarray, person: np.ndarray) -> dict[str, np.ndarray]:
    return gaps_from(elpd[elpd.sum(axis=1).argmax()], elpd, person)


def stacking_weights(elpd: np.ndarray) -> np.ndarray:
    """The mix of models with the best left-out score (Yao et al., 2018)."""
    from scipy.optimize import minimize

    density, n_models = np.exp(elpd - elpd.max(axis=0)), len(elpd)

    # Unnormalised weights with this penalty sum to one at the optimum, so no constraint is needed.
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = weights @ density + 1e-300
        return weights.sum() - np.log(mixed).mean(), 1 - density @ (1 / mixed) / len(mixed)

    options = {"jac": True, "method": "SLSQP", "bounds": [(1e-12, 1)] * n_models, "tol": 1e-13}
    weights = minimize(loss, np.full(n_models, 1 / n_models), **options).x
    return np.where(weights > 1e-9, weights, 0) / weights[weights > 1e-9].sum()


def _table(scores: Mapping[str, np.ndarray], person: np.ndarray, limit: np.ndarray) -> dict[str, np.ndarray]:
    loo, waic, high = scores["elpd_loo"], scores["elpd_waic"], scores["pareto_k"] > limit[:, None]
    gaps = gaps_from_best(loo, person)
    return {
        "elpd_loo": loo.sum(axis=1),
        "se_loo": standard_error(loo),
        "elpd_waic": waic.sum(axis=1),
        "se_waic": standard_error(waic),
        "elpd_diff": gaps.pop("elpd_diff"),
        "dse": gaps.pop("dse"),
        "weight": stacking_weights(loo),
        "p_loo": (scores["lppd"] - loo).sum(axis=1),
        "high_pareto_k": high.sum(axis=1),
        # How far elpd_loo would move if every doubtful trial took its most extreme value.
        "pareto_fall": ((loo - scores["worst"]) * high).sum(axis=1),
        "pareto_rise": ((scores["lppd"] - loo) * high).sum(axis=1),
        "pareto_limit": limit,
        **gaps,
    }


def _held_out_table(scores: Mapping[str, np.ndarray], person: np.ndarray, _: np.ndarray) -> dict[str, np.ndarray]:
    elpd = scores["elpd"]
    return {"elpd": elpd.sum(axis=1), "se": standard_error(elpd), **gaps_from_best(elpd, person)}


def _held_out_scores(fits: Mapping[str, xr.DataTree], trials: pd.DataFrame, trial: np.ndarray) -> dict[str, np.ndarray]:
    chosen = trial, label_codes(trials, "response")[trial]
    p = np.array([fit["scores"].dataset["probability"].values[chosen] for fit in fits.values()])
    return {"elpd": np.log(p.clip(SMALLEST_PROBABILITY))}


def compare(fits: Fits, by: str | None = None, *, held_out: bool = False) -> pd.DataFrame:
    """PSIS-LOO and WAIC, best model first. What is left out is one trial of a known participant.

    `elpd_diff` is negative for worse models, and `dse` is its standard error, clustered by participant.
    `diff_low` and `diff_high` bound its 95% bootstrap-t interval, and `carried_by` names any person who alone
    gives over half of it. `weight` is the stacking weight. `by` gives a table per "condition", "participant" or
    any other column, or, with "transfer", for training trials and for trials without feedback.

    With `held_out`, the models are ranked by the `elpd` of the responses that `hold_out=` kept from their fits.

    Examples
    --------
    >>> by_condition = cb.compare({"first": fit}, by="condition")
    """
    fits = by_name(fits)
    trials = trials_of(next(iter(fits.values())))
    if held_out and HELD_OUT not in trials:
        raise InputError("These fits held no response out. Fit them with hold_out=, such as 'phase == test'.")
    trials = trials.assign(response=trials[HELD_OUT]) if held_out else trials
    trial = observed_trials(trials)
    if by == "transfer":
        trials["transfer"] = np.where(trials["feedback"].isna(), "transfer", "training")
    if "condition" not in trials:
        trials["condition"] = "all"
    choose("column", by or "participant", list(trials))
    names = ("elpd_loo", "elpd_waic", "lppd", "pareto_k", "worst")
    if held_out:
        scores = _held_out_scores(fits, trials, trial)
    else:
        scores = {name: np.array([f["scores"].dataset[name].values[trial] for f in fits.values()]) for name in names}
    tabulate, total, last = (_held_out_table, "elpd", "dse") if held_out else (_table, "elpd_loo", "weight")
    person, limit = trials["participant"].to_numpy()[trial], np.array([pareto_limit(fit) for fit in fits.values()])
    groups = trials.iloc[trial].groupby(by, sort=by != "participant").indices if by else {None: slice(None)}
    parts = []
    for label, own in groups.items():
        columns = tabulate({name: values[:, own] for name, values in scores.items()}, person[own], limit)
        table = pd.DataFrame({**({by: label} if by else {}), "model": list(fits), **columns})
        table.insert(
            table.columns.get_loc(last) + 1,
            "converged",
            [bool(f.attrs["converged"]) for f in fits.values()],
        )
        parts.append(table.sort_values(total, ascending=False, kind="stable"))
    return pd.concat(parts, ignore_index=True)


def clearly_worse(table: pd.DataFrame, people: int) -> pd.Series:
    """Whether each model trails the best by more than noise: its 95% interval over people lies below zero.

    `compare` gives bootstrap-t intervals. A table that has only `dse` gets the t interval for so many `people`.
    """
    from scipy.special import stdtrit

    if "diff_high" in table:
        high = table["diff_high"]
    else:
        high = table["elpd_diff"] + (stdtrit(people - 1, 0.975) if people > 1 else 2.0) * table["dse"]
    return (table["elpd_diff"] < -SMALLEST_DIFFERENCE) & (high < 0)
