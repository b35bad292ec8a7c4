"""A defined model in every command, from a file, a notebook and a cluster; and what tools for learners give."""

import io
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import catbayes as cb
from catbayes.families.defined.model import LATEST, USED
from catbayes.specification.variants import resolve_models
from catbayes.trials import validate
from designs import small_design, small_study
from test_analysis import run

ROOT = Path(__file__).parents[1]
BRIEF = ["--draws", "25", "--max-iterations", "1", "--cores", "1"]
ALONE = {"draws": 25, "max_iterations": 1}


def forget_every_definition():
    LATEST.clear()
    USED.clear()
    sys.modules.pop("helpers", None)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder whose model calls a helper in a second file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = (ROOT / "examples" / "drifting.py").read_text()
    Path("mine.py").write_text("import helpers\n" + source.replace("abs(", "helpers.gap("))
    Path("helpers.py").write_text("def gap(difference):\n    return abs(difference)\n")
    cb.write_csv(small_study(), "trials.csv")
    yield tmp_path
    forget_every_definition()


@pytest.mark.slow
def test_a_defined_model_goes_through_every_command_and_an_edit_forces_a_refit(lab):
    common = ["trials.csv", "--define", "mine.py", "--models", "drifting,guessing", "--out", "out", *BRIEF]
    analyse = ["analyse", *common, "--formula", "rate ~ segment", "--prior", "rate_sd=Gamma(2, 4)"]
    assert run(*analyse).exit_code == 3
    assert run("cross-validate", *common, "--folds", "2").exit_code == 3
    assert run("recover", *common, "--datasets", "1").exit_code == 3
    page = Path("out/report.html").read_text(encoding="utf-8")
    for words in ["moves each prototype towards", "rate_slope", "Gamma(2, 4)", "def gap(difference)", "table-held_out"]:
        assert words in page
    assert "rate" in set(pd.read_csv("out/tables/recovery_parameters.csv")["parameter"])

    before = cb.load("out/drifting.nc")
    Path("helpers.py").write_text("# A remark.\ndef gap(difference):\n    return abs(difference)\n")
    forget_every_definition()
    assert "Refitting" not in run(*analyse).stderr
    Path("helpers.py").write_text("def gap(difference):\n    return difference**2\n")
    forget_every_definition()
    said = run(*analyse).stderr
    assert "Refitting drifting: the model's definition has changed" in said and "Refitting guessing" not in said
    assert "leaves out held_out.parquet" in said
    assert "table-held_out" not in Path("out/report.html").read_text(encoding="utf-8")
    with pytest.raises(cb.InputError, match="has been changed since"):
        cb.predict(small_study(), before)

    # Without the file, a fit opens and compares, and nothing runs the user's code.
    forget_every_definition()
    fits = [cb.load(f"out/{name}.nc") for name in ("drifting", "guessing")]
    assert cb.compare(fits)["model"][0] == "drifting" and "rate" in set(cb.population_estimates(fits[0])["parameter"])
    for command in (["report", "out"], ["analyse", "out/repeat.toml", "--out", "out"]):
        refused = run(*command)
        assert refused.exit_code == 2 and "--define" in refused.stderr and not LATEST
    assert "--define mine.py" in run("report", "out").stderr


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("x = (", "SyntaxError.*line 1"),
        ("x = 1\ny = x / 0", "ZeroDivisionError.*line 2"),
        ("x = 1", "defines no model"),
    ],
)
def test_a_file_that_does_not_run_is_refused_with_its_line(lab, text, says):
    Path("mine.py").write_text(text)
    refused = run("models", "--define", "mine.py")
    assert refused.exit_code == 2 and re.search(says, refused.stderr)


@pytest.mark.slow
def test_a_model_from_a_notebook_cell_runs_on_a_cluster_that_lacks_its_files(lab, tmp_path_factory):
    import nbformat
    from distributed import LocalCluster
    from nbclient import NotebookClient

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for name in ("helpers.py", "trials.csv"):
        shutil.move(name, elsewhere)
    with LocalCluster(n_workers=1, **options) as cluster:
        where = ALONE | {"scheduler": cluster.scheduler_address}
        fit = f"cb.fit_all(cb.read_trials('trials.csv'), 'out', [drifting], **{where});"
        cells = [nbformat.v4.new_code_cell(code) for code in (Path("mine.py").read_text(), fit)]
        notebook = nbformat.v4.new_notebook(cells=cells)
        NotebookClient(
            notebook, timeout=600, kernel_name="python3", resources={"metadata": {"path": elsewhere}}
        ).execute()
    shutil.move(elsewhere / "helpers.py", lab)
    assert run("models", "--define", "mine.py").exit_code == 0
    remote, local = (
        cb.load(elsewhere / "out" / "drifting.nc"),
        cb.fit(cb.read_trials(elsewhere / "trials.csv"), "drifting", **ALONE),
    )
    xr.testing.assert_identical(remote["posterior"].to_dataset(), local["posterior"].to_dataset())
    assert "state.prototype[taught, m] +=" in remote.attrs["declaration"]


@pytest.mark.slow
def test_the_manuals_page_shows_the_example_files_and_its_code_runs(lab):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "own-models.md").read_text(encoding="utf-8"), re.S)
    assert blocks[0] == (ROOT / "examples" / "drifting.py").read_text()
    assert (ROOT / "examples" / "sticky.py").read_text().count(blocks[-1]) == 1
    assert len((ROOT / "examples" / "plain_alcove.py").read_text().splitlines()) <= 50
    Path("page.py").write_text("\n".join(blocks[:-1]).replace('"results"', f'"results", cores=1, **{ALONE}'))
    subprocess.run([sys.executable, "page.py"], check=True, capture_output=True)
    assert "drifting" in set(pd.read_csv("results/comparison.csv")["model"])


def test_models_are_listed_suggested_and_all_taken_where_they_suit(lab, capsys):
    listing = run("models").stdout
    assert all(
        words in listing for words in ["alcove: learns", "teacher=humble|strict", "switch_wrong (logit", "Kruschke"]
    )
    assert "Did you mean 'exemplar'" in run("describe", "trials.csv", "--model", "gcm").stderr
    assert "teacher=strict" in run("describe", "trials.csv", "--model", "alcove", "--option", "teacher=strict").stdout
    names = {own.name for own in resolve_models("all", {}, small_study(n_categories=3))}
    assert {"sustain", "rational", "forgetting", "guessing"} <= names and not {"rules", "linear_bound"} & names
    assert "Leaving out rules" in capsys.readouterr().err
    with pytest.raises(cb.InputError, match="a bound separates two categories, and there are 3"):
        cb.fit(small_study(n_categories=3), "linear_bound")


@pytest.mark.parametrize("rival", ["guessing", pytest.param("one_dimensional", marks=pytest.mark.slow)])
def test_a_defined_model_is_lent_a_changing_lapse_and_wins_on_its_own_data(rival, example, tmp_path):
    """Its runs span two conditions, and its rival has no parameter at all, or discrete choices."""
    drifting, design = example("drifting")["drifting"], small_design(8, 20)
    design = design.assign(condition=np.where(design["trial"] % 2, "a", "b"))
    fixed = {"attention": [0.4, 0.3, 0.3], "rate": 0.15, "sensitivity": 40}
    lapses = pd.DataFrame({"segment": range(1, 11), "lapse": np.geomspace(0.95, 0.02, 10)})
    trials = cb.simulate(design, drifting, parameters=lapses, set=fixed, seed=0)
    models = [{"model": drifting, "set": {"attention": fixed["attention"], "rate": 0.15}}, rival]
    result = cb.analyse(trials, tmp_path, models, draws=100, cores=1)
    rivals = pd.read_csv(tmp_path / "tables" / "rivals.csv")
    gains = rivals.set_index("rival")["elpd_diff"]
    assert result.winner == "drifting" and "best of those compared" in result.answer and "alcove" in result.answer
    assert gains["drifting_lapse"] - gains["drifting"] > 15 and "guessing_lapse" not in gains


def test_a_saved_fit_of_a_defined_model_still_finds_its_definition(lab):
    """So the declaration's form, and what goes into a digest, must not change."""
    fit = cb.load(ROOT / "tests" / "formats" / "simulated_v2_defined.nc")
    assert "rate" in set(cb.participant_estimates(fit)["parameter"])
    runpy.run_path(str(ROOT / "examples" / "drifting.py"))
    assert_allclose(cb.predict(cb.trials_of(fit), fit)[["p_A", "p_B"]], fit["scores"]["probability"], atol=1e-9)


def test_a_fit_gives_its_states_trial_by_trial():
    """The rule's one free parameter is all but fixed, so its outputs can be worked out by hand."""
    trials, fixed = small_study(), {"decisiveness": 1, "lapse": 0.1}
    priors = {"learning_rate_mean": "Normal(-2, 0.0001)", "learning_rate_sd": "HalfNormal(0.0001)"}
    fit = cb.fit(trials, "delta", cues="raw", rate="published", set=fixed, priors=priors, **ALONE)
    expected = []
    for _, own in trials.groupby("participant"):
        weights = np.zeros(3)
        for x, taught in zip(own.filter(like="x").to_numpy(), own["feedback"], strict=True):
            expected.append(weights.copy())
            weights += ((1 if taught == "A" else -1) - weights @ x) * x / (1 + np.exp(2))
    found = cb.states(fit, "weight")
    assert (found["low"] <= found["high"]).all() and found["high"].gt(found["low"]).any()
    assert_allclose(found.query("element.str.startswith('A')")["mean"], np.ravel(expected), atol=1e-3)
    means = cb.states(fit, "weight", by="segment").query("element == 'A, 2'")["mean"]
    assert_allclose(means, pd.Series(np.array(expected)[:, 1]).groupby(trials["segment"]).mean(), atol=1e-3)
    assert len(cb.plot_states(fit, "output").axes) == 2
    with pytest.raises(cb.InputError, match="Did you mean 'weight'"):
        cb.states(fit, "weights")


def test_blocks_are_classified_by_bic_and_the_recovery_is_given(tmp_path):
    rng, n = np.random.default_rng(0), 200
    x, y = rng.random((2, 3 * n))
    block = np.arange(3 * n) // 100
    rules = [rng.random(3 * n) < 0.5, x > 0.4, x > y, (x > 0.3) & (y < 0.7), rng.random(3 * n) < 0.9, y < 0.5]
    table = pd.DataFrame({"participant": block // 2, "x1": x, "x2": y, "feedback": np.where(x > y, "B", "A")})
    cb.write_csv(validate(table.assign(response=np.where(np.choose(block, rules), "B", "A"))), tmp_path / "trials.csv")
    result = run("classify", tmp_path / "trials.csv", "--block-size", "100", "--recovery", "6", "--cores", "1")
    assert result.exit_code == 0, result.stderr
    people = pd.read_csv(io.StringIO(result.stdout))
    truth = ["guessing", "one_dimensional", "linear_bound", "conjunctive", "biased_guessing", "one_dimensional"]
    assert people["best"].tolist() == truth
    assert_allclose(people["bic_guessing"], 200 * np.log(2))
    assert re.search(r"conjunctive +6( +0.0+){3} +1.0", result.stderr)
