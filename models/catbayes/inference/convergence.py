"""When chains count as converged, by ArviZ's rank-normalised R-hat and effective sample sizes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

POPULATION_RHAT, POPULATION_ESS = 1.01, 400
PARTICIPANT_RHAT, MOST_RHAT, MOST_SHARE = 1.05, 1.01, 0.99
DEFINITION = (
    f"every population parameter has R-hat at most {POPULATION_RHAT} and bulk and tail ESS at least "
    f"{POPULATION_ESS}; every participant-level parameter has R-hat at most {PARTICIPANT_RHAT}, "
    f"and {MOST_SHARE:.0%} of them at most {MOST_RHAT}"
)


class Convergence(NamedTuple):
    population_rhat: float
    population_ess_bulk: float
    population_ess_tail: float
    participant_rhat: float = 1.0
    most_participants_rhat: float = 1.0  # the value that 99% of them stay within

    @property
    def shortfall(self) -> float:
        """About how many times longer the chains must be; at most 1 once they have converged."""
        ratios = [
            (self.population_rhat - 1) / (POPULATION_RHAT - 1),
            POPULATION_ESS / self.population_ess_bulk,
            POPULATION_ESS / self.population_ess_tail,
            (self.participant_rhat - 1) / (PARTICIPANT_RHAT - 1),
            (self.most_participants_rhat - 1) / (MOST_RHAT - 1),
        ]
        return float(np.max(np.nan_to_num(ratios, nan=np.inf)))


def _statistic(name: str, draws: np.ndarray) -> np.ndarray:
    axes = {"chain_axis": 0, "draw_axis": 1}
    if name == "r_hat":
        with np.errstate(all="ignore"):
            found = array_stats.rhat(draws, **axes)
        # An indicator that never or hardly ever changes has no ranks to compare.
        return np.where(np.isnan(found), 1.0, found) if draws.dtype == bool else found
    if name == "ess_bulk":
        return array_stats.ess(draws, method="bulk", **axes)
    # The published 5% tails, and the 11% tails of ArviZ's default: both must pass.
    return np.minimum(*(array_stats.ess(draws, method="tail", prob=(p, 1 - p), **axes) for p in (0.05, 0.11)))


def diagnose(posterior: xr.Dataset, statistics: tuple[str, ...]) -> xr.Dataset:
    """Each variable's diagnostics, along a `statistic` dimension."""
    found = {
        name: (("statistic", *values.dims[2:]), np.array([_statistic(s, values.values) for s in statistics]))
        for name, values in posterior.items()
    }
    return xr.Dataset(found, posterior.drop_vars(["chain", "draw"], errors="ignore").coords).assign_coords(
        statistic=list(statistics)
    )


def _values(diagnostics: xr.Dataset, statistic: str, of_participants: bool) -> np.ndarray:
    own = [v for v in diagnostics.values() if bool({"participant", "person"} & set(v.dims)) == of_participants]
    return np.concatenate(
        [v.sel(statistic=statistic).values.ravel() for v in own]
        or [np.array([1.0 if statistic == "r_hat" else np.inf])]
    )


def summarise_convergence(diagnostics: xr.Dataset) -> Convergence:
    rhat = _values(diagnostics, "r_hat", True)
    return Convergence(
        float(_values(diagnostics, "r_hat", False).max()),
        float(_values(diagnostics, "ess_bulk", False).min()),
        float(_values(diagnostics, "ess_tail", False).min()),
        float(rhat.max()),
        float(np.quantile(rhat, MOST_SHARE, method="higher")),
    )


def convergence_table(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """One row per fit: its worst R-hats and smallest ESS, and whether it converged.

    Examples
    --------
    >>> table = cb.convergence_table({"first": fit})
    """
    rows = []
    for name, fit in fits.items():
        found = summarise_convergence(fit["diagnostics"].to_dataset())
        rows.append({"model": name, "converged": found.shortfall <= 1, **found._asdict()})
        rows[-1] |= {key: fit.attrs[key] for key in ("warm_up_iterations", "kept_iterations", "cpu_seconds")}
    return pd.DataFrame(rows)
