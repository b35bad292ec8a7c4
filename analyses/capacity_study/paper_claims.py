"""The paper's claims, each as t-tests at its own level of p < .001."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from capacity_study.plan import times
from catbayes.capacity import Experiment, t_test

LEVEL = 0.001
_EXCESS = [(larger, smaller) for larger in (10, 100) for smaller in (0.5, 1)]
_ALL = [(1, 0.5), *_EXCESS, (100, 10)]


class Claim(NamedTuple):
    """Each pair says that the first is more accurate than the second. A name stands for a fixed accuracy."""

    source: str
    statement: str
    block: int
    measure: str
    pairs: list[tuple[float | str, float | str]]
    control: bool = False


CLAIMS = [
    Claim("Results", "Excess capacity learns episodes better", 1, "episodes", [*_EXCESS]),
    Claim("Results", "Excess capacity learns the rule better (against C)", 1, "rule_noisy", [*_EXCESS]),
    Claim("Results", "Excess capacity learns the rule better (against D)", 1, "rule", [*_EXCESS]),
    Claim("Results", "Every pair of capacities differs in learning episodes", 1, "episodes", [*_ALL]),
    Claim("Results", "Excess capacity retains episodes better", 2, "episodes", [*_EXCESS]),
    Claim("Results", "Excess capacity retains the rule better", 2, "rule", [*_EXCESS]),
    Claim("Results", "Smaller networks retain little (under half)", 2, "episodes", [("half", 0.5), ("half", 1)]),
    Claim(
        "Introduction", "Excess capacity learns the new list (over 90%)", 2, "new_episodes", [(10, "90%"), (100, "90%")]
    ),
    Claim(
        "Introduction", "Excess capacity remembers episodes (over half)", 2, "episodes", [(10, "half"), (100, "half")]
    ),
    Claim("Introduction", "Excess capacity remembers the rule (over half)", 2, "rule", [(10, "half"), (100, "half")]),
    Claim("Control", "With no context, excess capacity retains episodes better", 2, "episodes", [*_EXCESS], True),
    Claim(
        "Control",
        "With no context, it retains episodes above chance",
        2,
        "episodes",
        [(10, "chance"), (100, "chance")],
        True,
    ),
]


def _name(side: float | str) -> str:
    return side if isinstance(side, str) else times(side)


def _tests(claim: Claim, experiment: Experiment) -> Iterator[dict]:
    rows = experiment.accuracy.query("block == @claim.block and measure == @claim.measure").dropna()
    for noise, own in rows.groupby("noise"):
        columns = dict(own.pivot(index="replication", columns="capacity", values="accuracy").items())
        columns |= {"half": 0.5, "90%": 0.9, "chance": 1 / experiment.settings.items}
        for first, second in claim.pairs:
            test = t_test(columns[first] - columns[second])
            sign = "as claimed" if test["difference"] > 0 else "opposite"
            about = {"source": claim.source, "claim": claim.statement, "noise": noise}
            result = sign if test["p"] < LEVEL else "not significant"
            yield about | {"test": f"{_name(first)} over {_name(second)}", **test, "result": result}


def claim_tests(experiment: Experiment, control: Experiment) -> pd.DataFrame:
    return pd.DataFrame([test for claim in CLAIMS for test in _tests(claim, control if claim.control else experiment)])


def verdicts(tests: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (source, claim), own in tests.groupby(["source", "claim"], sort=False):
        passed, failed = (own["result"] == "as claimed").sum(), own[own["result"] != "as claimed"]
        contradicted = (own["result"] == "opposite").any()
        none = "contradicted" if contradicted else "not shown"
        verdict = "holds" if failed.empty else "holds in part" if passed else none
        where = [
            f"{test} at noise {', '.join(f'{noise:g}' for noise in part['noise'])} ({result})"
            for (test, result), part in failed.groupby(["test", "result"], sort=False)
        ]
        rows.append((source, claim, verdict, f"{passed} of {len(own)}", "; ".join(where)))
    return pd.DataFrame(rows, columns=["source", "claim", "verdict", "tests passed", "exceptions"])
