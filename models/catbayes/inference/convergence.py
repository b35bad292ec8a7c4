"""When chains count as converged, by ArviZ's rank-normalised R-hat and effective sample sizes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.inference.diagnostics import ess_bulk, ess_tail, rhat
from catbayes.support.threads import threads

_STATISTICS = {"r_hat": rhat, "ess_bulk": ess_bulk, "ess_tail": ess_tail}
_AT_ONCE = 16  # variables, so that a batch stays in the processor's cache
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
    flat = draws.reshape(*draws.shape[:2], -1)

    def batch(_: int, first: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _STATISTICS[name](
                np.ascontiguousarray(np.moveaxis(flat[..., first : first + _AT_ONCE], 2, 0), float)
            )

    found = np.concatenate(threads().map(batch, range(0, flat.shape[2], _AT_ONCE))).reshape(draws.shape[2:])
    # An indicator that never or hardly ever changes has no ranks to compare.
    return np.where(np.isnan(found), 1.0, found) if name == "r_hat" and draws.dtype == bool else found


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
    own = _values(diagnostics, "r_hat", True)
    return Convergence(
        float(_values(diagnostics, "r_hat", False).max()),
        float(_values(diagnostics, "ess_bulk", False).min()),
        float(_values(diagnostics, "ess_tail", False).min()),
        float(own.max()),
        float(np.quantile(own, MOST_SHARE, method="higher")),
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
