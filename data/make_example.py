"""Write example.csv: a small simulated study, shaped like a laboratory's own file."""

from pathlib import Path

import numpy as np
import pandas as pd

import catbayes as cb

rng = np.random.default_rng(1)
grid = pd.DataFrame([(size, angle) for size in (10, 20, 30, 40) for angle in (15, 30, 45)], columns=["size", "angle"])
grid["answer"] = np.where(grid["size"] + grid["angle"] > 55, "blick", "dax")
trained = grid.drop([1, 5, 6, 10])
people = []
for number in range(1, 13):
    blocks = [trained.sample(frac=1, random_state=rng).assign(phase="train") for _ in range(8)]
    blocks += [grid.sample(frac=1, random_state=rng).assign(phase="test") for _ in range(2)]
    people.append(pd.concat(blocks).assign(subject=f"s{number:02}", group="older" if number > 6 else "younger"))
table = pd.concat(people, ignore_index=True)

options = {
    "participant": "subject",
    "features": "size,angle",
    "category": "answer",
    "no_feedback": "phase == test",
}
values = {
    "participant": table["subject"].unique(),
    "sensitivity": rng.lognormal(np.log(0.2), 0.3, 12),
    "decay": rng.lognormal(np.log(np.repeat([0.6, 1.3], 6)), 0.2),
    "lapse": 0.04,
}
design = cb.read_trials(table, need_responses=False, **options)
table["choice"] = cb.simulate(design, "forgetting", parameters=pd.DataFrame(values), seed=1)["response"]
columns = ["subject", "group", "phase", "size", "angle", "answer", "choice"]
cb.write_csv(table[columns].assign(simulated=True), Path(__file__).with_name("example.csv"))
