"""Means and t-tests over replications, from an experiment's `accuracy` table."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr

CELL = ["block", "measure", "noise"]


def mean_accuracy(accuracy: pd.DataFrame) -> pd.DataFrame:
    """With its standard error, and the number of replications `n`, which is 0 where accuracy is undefined."""
    return accuracy.groupby([*CELL, "capacity"])["accuracy"].agg(mean="mean", se="sem", n="count").reset_index()


def _ratio(gap: float, spread: float) -> float:
    """Undefined when nothing differs or varies, as between two capacities that are always perfect."""
    with np.errstate(all="ignore"):
        return float(np.round(gap, 12) / np.round(spread, 12))


def t_test(differences: ArrayLike) -> dict[str, float]:
    """Two-sided, of one difference per replication against zero. `d_z` is their mean over their SD."""
    own = pd.Series(differences, dtype=float)
    d_z, df = _ratio(own.mean(), own.std()), len(own) - 1
    t = d_z * np.sqrt(len(own))
    return {"difference": own.mean(), "se": own.sem(), "t": t, "df": df, "p": 2 * stdtr(df, -abs(t)), "d_z": d_z}


def pairwise_tests(accuracy: pd.DataFrame) -> pd.DataFrame:
    """Each capacity minus each smaller one, paired by replication. The p values are not corrected.

    `cohens_d` and `p_unpaired` (Student's) treat the two as independent groups, as the paper may have.
    """
    rows = []
    for cell, own in accuracy.dropna().groupby(CELL):
        wide = own.pivot(index="replication", columns="capacity", values="accuracy")
        for smaller, larger in combinations(wide.columns, 2):
            test = t_test(wide[larger] - wide[smaller])
            d = _ratio(test["difference"], np.sqrt(wide[[smaller, larger]].var().mean()))
            unpaired = 2 * stdtr(2 * len(wide) - 2, -abs(d) * np.sqrt(len(wide) / 2))
            rows.append((*cell, larger, smaller, *test.values(), d, unpaired))
    columns = [*CELL, "capacity", "minus", "difference", "se", "t", "df", "p", "d_z", "cohens_d", "p_unpaired"]
    return pd.DataFrame(rows, columns=columns)
