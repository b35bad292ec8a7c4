"""The commands that need no sampling, and the guide's commands."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import catbayes as cb
from test_analysis import run

ROOT = Path(__file__).parents[1]
TABLE = "participant,x1,x2,feedback,response\np,0,0,A,A\np,1,1,B,A\np,0,1,A,B\np,1,1,B,B\n"


@pytest.fixture
def trials(tmp_path):
    (tmp_path / "trials.csv").write_text(TABLE)
    return tmp_path / "trials.csv"


def test_predict_prints_the_values_worked_out_by_hand(trials):
    result = run(
        "predict",
        trials,
        "--model",
        "forgetting",
        "--set",
        "sensitivity=2",
        "--set",
        "decay=1",
        "--set",
        "attention=0.75,0.25",
    )
    table = pd.read_csv(io.StringIO(result.stdout))
    third = np.exp(-0.5) / 2 / (np.exp(-0.5) / 2 + np.exp(-1.5))
    a = np.exp(-2) / 3 + np.exp(-1.5)
    assert list(table) == ["participant", "trial", "p_A", "p_B"]
    np.testing.assert_allclose(table["p_A"], [0.5, 1, third, a / (a + 1 / 2)])


def test_point_fits_feed_predict_and_simulated_files_say_so(trials, tmp_path):
    (tmp_path / "fit.csv").write_text(run("point-fit", trials, "--model", "exemplar").stdout)
    given = ("--model", "exemplar", "--parameters", tmp_path / "fit.csv")
    p = pd.read_csv(io.StringIO(run("predict", trials, *given).stdout))["p_A"]
    assert ((p - [1, 1, 0, 0]) ** 2).mean() == pytest.approx(pd.read_csv(tmp_path / "fit.csv")["loss"][0])
    first, second = (run("simulate", trials, *given, "--seed", 3).stdout for _ in range(2))
    assert first == second and pd.read_csv(io.StringIO(first))["simulated"].all()


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("", (), "empty"),
        (TABLE.replace("response", "answer"), (), "response"),
        (TABLE.replace("B,A", "B,Q"), (), "'Q'"),
        (TABLE.replace("p,0,1", "p,oops,1"), (), "x1"),
        (TABLE.replace("p,0,1,A", "p,0,0,B"), (), "probabilistic"),
        (TABLE, ("--models", "exemplr"), "exemplar"),
        (TABLE, ("--models", "prototype", "--free", "response_scaling"), "told apart"),
        (TABLE, ("--models", "forgetting", "--memory", "all"), "lags"),
        (TABLE, ("--set", "attention=1"), "2 values"),
        (TABLE, ("--formula", "decay ~ age"), "age"),
        (TABLE, ("--prior", "decoy_mean=Normal(0, 1)"), "decoy_mean"),
        (TABLE, ("--variant", "lonely"), "MODEL"),
        (TABLE, ("--seed", "-1"), "seed"),
    ],
)
def test_bad_input_gets_one_message_before_anything_is_written(trials, tmp_path, content, options, words):
    trials.write_text(content)
    result = run("analyse", trials, "--out", tmp_path / "out", *options)
    assert result.exit_code == 2 and result.stderr.count("Error:") == 1
    assert words in result.stderr.split("Error:")[1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "absent"), [("analyse --help", "pandas"), ("analyse {} --out o --set decay=x", "pymc")]
)
def test_help_and_input_errors_do_not_import_the_heavy_libraries(trials, arguments, absent):
    command = [sys.executable, "-X", "importtime", "-m", "catbayes", *arguments.format(trials.name).split()]
    imported = subprocess.run(command, capture_output=True, text=True, cwd=trials.parent).stderr
    assert re.search(r"\|\s+click$", imported, re.M) and not re.search(rf"\|\s+{absent}$", imported, re.M)


def test_import_writes_experiment_1_and_keeps_other_files(shared, trials, tmp_path):
    command = ("import", "devraj2024", "--experiment", 1, "--source", shared / "data" / "devraj2024", "--out")
    assert run(*command, trials).exit_code == 2 and trials.read_text() == TABLE
    assert run(*command, tmp_path / "new.csv").exit_code == run(*command, tmp_path / "new.csv").exit_code == 0
    assert len(cb.read_trials(tmp_path / "new.csv")) == 120 * 616


@pytest.mark.slow
def test_the_guide_s_commands_work_as_typed(tmp_path, monkeypatch):
    guide = (ROOT / "docs" / "own-data.md").read_text(encoding="utf-8")
    shutil.copytree(ROOT / "data", tmp_path / "data", ignore=shutil.ignore_patterns("raw"))
    monkeypatch.chdir(tmp_path)
    commands = [
        shlex.split(line)[1:] for line in guide.replace("\\\n", " ").splitlines() if line.startswith("catbayes ")
    ]
    assert len(commands) >= 5
    for command in commands:
        result = run(*command, *["--cores", 1] * (command[0] == "analyse"))
        assert result.exit_code == 0, result.stderr
    assert "simulated" in (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
    assert list(pd.read_csv("results/tables/comparison_by_phase.csv")["trials"].unique()) == [
        "training",
        "transfer",
    ]
