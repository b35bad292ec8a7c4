"""How much to run, and the names that the report gives to things."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from catbayes.capacity import CAPACITIES, NOISES, Experiment, run_experiment

CURVE_NOISE = 0.25  # that of the paper's Fig. 1, and of the control
MEASURES = {
    "episodes": "A-B episodes",
    "new_episodes": "A-C episodes",
    "rule": "Rule, against D",
    "rule_noisy": "Rule, against C",
}
QUICK: dict[str, Any] = {
    "replications": 3,
    "noises": (CURVE_NOISE, 1.0),
    "draws": 400,
    "modelled": ((2, "episodes"),),
    "people": 6,
    "linked": (10.0,),
    "models": ("forgetting", "mixture"),
}


@dataclass(frozen=True)
class Plan:
    fits: Path
    seed: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    where: dict[str, Any] = field(default_factory=dict)  # cores and scheduler
    replications: int = 100
    noises: tuple[float, ...] = NOISES
    draws: int = 1000  # the binomial models take three times as many
    modelled: tuple[tuple[int, str], ...] = ((1, "episodes"), (1, "rule"), (2, "episodes"), (2, "rule"))
    people: int = 60
    linked: tuple[float, ...] = CAPACITIES
    models: tuple[str, ...] = ("prototype", "exemplar", "forgetting", "mixture")

    def run(self, **changes: Any) -> Experiment:
        options = {"replications": self.replications, "noises": self.noises, **self.settings, **changes}
        return run_experiment(self.fits / "saved", seed=self.seed, **options, **self.where)


def times(capacity: float) -> str:
    return f"{capacity:g}\N{MULTIPLICATION SIGN}"
