"""Results on real data, against published values and those of independent implementations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catbayes
from catbayes.datasets import devraj2024
from catbayes.trials import read_study


@pytest.fixture(scope="module")
def experiment1(shared):
    return devraj2024(1, shared / "data/devraj2024")


def test_control_sse_fits(shared, experiment1):
    control = experiment1[experiment1["condition"] == "control"]
    options = {"loss": "sse", "by": "segment", "memory": "all", "prototypes": "modal"}
    reference = pd.read_csv(shared / "reference/experiment1_control_sse.csv", dtype={"participant": str})
    means = pd.read_csv(shared / "reference/experiment1_segment_means.csv")
    excess = []
    for model in ("prototype", "exemplar"):
        table = catbayes.point_fit(control, model, **options).merge(reference)
        excess += list(table["loss"] - table[model])
        assert_allclose(table.groupby("segment")["loss"].mean(), means[f"control_sse_{model}"], atol=0.005)
    assert len(excess) == 1320
    assert np.mean(np.array(excess) <= 1e-4) >= 0.995


def test_nosofsky_1989(shared):
    study = Path(__file__).parents[1] / "analyses/studies/nosofsky1989.toml"
    trials = catbayes.read_trials(study, folder=shared / "data/nosofsky1989")
    table = catbayes.point_fit(trials, "exemplar", loss="nll", set={"lapse": 0}, **read_study(study)["model"])
    found = table.set_index("participant")[["attention_angle", "sensitivity", "bias_1"]]
    # Nosofsky (1989), Table 5. The crisscross optimum is flat in sensitivity.
    assert_allclose(found.loc["size"], [0.10, 1.60, 0.50], atol=0.02)
    assert_allclose(found.loc["angle"], [0.98, 3.20, 0.43], atol=0.02)
    assert_allclose(found.loc["diagonal"], [0.81, 2.42, 0.49], atol=0.02)
    assert (np.abs(found.loc["crisscross"] - [0.80, 1.62, 0.45]) <= [0.02, 0.05, 0.02]).all()


def test_the_forgetting_posterior(experiment1):
    fit = catbayes.fit(experiment1, "forgetting", learning=False, seed=1, progress=False)
    means = fit["posterior"].to_dataset().sel(condition=["control", "power_law"]).mean(["chain", "draw"])
    assert fit.attrs["converged"] == 1
    assert (np.abs(means["sensitivity_mean"] - [1.37, 1.93]) < [0.17, 0.16]).all()
    assert (np.abs(means["decay_mean"] - [-1.01, -0.49]) < [0.11, 0.09]).all()
    assert (np.abs(means["lapse_mean"] - [-2.47, -3.80]) < [0.22, 0.21]).all()
    assert abs(catbayes.compare([fit])["elpd_loo"][0] + 29_185) < 60
