"""Every writer leaves other people's files as they are, and reuses only what today's code would make."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import catbayes as cb
from catbayes.cli import main
from catbayes.datasets.demo import demo_trials
from catbayes.families.design import Design
from catbayes.families.similarity.family import PARAMETERS
from catbayes.reporting import checks
from catbayes.reporting.page import Page
from catbayes.running import revisions
from catbayes.running.options import Sampling
from catbayes.saving.files import write_new_table, write_table
from catbayes.saving.fit_file import data_digest, digest, hierarchy_of, settings_of
from catbayes.support import outputs
from catbayes.trials import validate
from catbayes.workflows import runs as saved_fits
from catbayes.workflows.repeat import Repeat

BRIEF = {"draws": 25, "max_iterations": 1, "cores": 1}
TYPED = ("--draws", 25, "--max-iterations", 1, "--cores", 1)
RELEASED_FIT = Path(__file__).parent / "formats" / "simulated_v1.nc"
MINE = b"the user's own\n"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(folder, *names, content=MINE):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def short_report(found, results):
    page = Page("Short", results.folder)
    write_table(results.folder / "comparison.csv", found.comparison)
    page.section("Comparison")
    page.table("comparison", found.comparison, "")
    if len(found.fits) > 1:
        page.table("best_model_counts", found.comparison, "")
    checks.add_checks(page, results, None)
    return page.write()


@pytest.fixture(scope="module", autouse=True)
def short_reports():
    """A whole report takes longer than these fits, and the tests look only at which files there are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", lambda figure, file, **options: file.write(b"a figure"))
        patch.setattr("catbayes.reporting.analysis_page.write_report", short_report)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """An analysis of a table in memory, with a recovery study, beside the user's files."""
    folder, trials = tmp_path_factory.mktemp("finished"), demo_trials(4, 28)
    put(folder, "notes.txt", "tables/mine.csv", "figures/mine.png", "saved/mine.parquet", "mine.nc")
    cb.analyse(trials, folder, "prototype,exemplar", **BRIEF)
    cb.recover(trials, folder, "prototype", datasets=1, **BRIEF)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "results")


@pytest.fixture
def table(tmp_path):
    cb.write_csv(demo_trials(4, 28), tmp_path / "trials.csv")
    return tmp_path / "trials.csv"


@pytest.fixture
def no_sampling(monkeypatch):
    def fail(*arguments, **options):
        raise AssertionError("It sampled.")

    monkeypatch.setattr("catbayes.inference.fitting.fit_validated", fail)
    monkeypatch.setattr("catbayes.evaluation.cross_validation._one_fold", fail)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("analyse", name) for name in ("report.html", "comparison.csv", "analysis.json", "repeat.toml", "tables")),
        *(("analyse", name) for name in ("tables/data.csv", "figures/ranks.pdf", "prototype.nc", "saved")),
        *(("cross-validate", name) for name in ("report.html", "held_out.parquet", "tables/held_out.tex")),
        *(("recover", name) for name in ("report.html", "recovery.parquet", "figures/recovery_prototype.png")),
        ("demo", "repeat_trials.csv"),
    ],
)
def test_a_user_s_file_stops_a_command_before_it_samples(command, name, table, tmp_path, no_sampling):
    put(out := tmp_path / "out", name)
    own = [] if command == "demo" else [table, "--models", "prototype", *["--folds", 2] * (command[0] == "c")]
    for flag in ([], ["--overwrite"]):
        result = run(command, *own, "--out", out, *TYPED, *flag)
        assert result.exit_code == 2 and name in result.stderr.split("Error:")[1]
        assert contents(out) == {name: MINE}


def test_fit_all_and_report_keep_a_user_s_files_and_fits(finished, tmp_path, no_sampling):
    fit = cb.load(finished / "prototype.nc")
    cb.save(fit, tmp_path / "prototype.nc")
    put(tmp_path, "point_fits.csv")
    before = contents(tmp_path)
    with pytest.raises(cb.InputError, match=r"prototype\.nc, which catbayes did not write"):
        cb.fit_all(demo_trials(4, 28), tmp_path, "prototype", seed=2, overwrite=True, **BRIEF)
    with pytest.raises(cb.InputError, match=r"point_fits\.csv, which catbayes did not write"):
        cb.report([fit], tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_result_that_the_user_changed_is_kept(folder, table, no_sampling):
    put(folder, "tables/comparison.tex")
    before = contents(folder)
    assert "tables/comparison.tex, changed since" in run("report", folder).stderr
    assert "changed since" in run("recover", table, "--out", folder, "--overwrite").stderr
    assert contents(folder) == before


def test_a_page_replaces_only_its_own_files_and_holds_its_folder(tmp_path):
    def write(value):
        page = Page("Study", tmp_path)
        page.section("Numbers")
        page.table("numbers", pd.DataFrame({"x": [value]}), "")
        write_table(tmp_path / "runs.csv", pd.DataFrame({"x": [value]}))
        return page

    write(1).write()
    page, script = (
        write(2),
        "import sys; from catbayes.support.ledger import ledger_of; ledger_of(sys.argv[1]).write('a', b'')",
    )
    other = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "Another run is writing" in other.stderr
    page.write()
    assert contents(tmp_path)["tables/numbers.csv"] == contents(tmp_path)["runs.csv"] == b"x\n2\n"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)

    (tmp_path / "catbayes.sha256").unlink()  # as the release left it
    (tmp_path / "runs.csv").unlink()
    write(3).write()
    for name in ("runs.csv", "tables/numbers.tex", "report.html"):
        put(tmp_path, name)
        with pytest.raises(cb.InputError, match=name):
            write(4)
        assert contents(tmp_path)[name] == MINE


def test_an_import_never_replaces_its_source(tmp_path):
    put(tmp_path, "source/raw.csv", "other.csv")
    for name, overwrite in [("source/raw.csv", True), ("other.csv", False)]:
        with pytest.raises(cb.InputError, match="another name"):
            write_new_table(tmp_path / name, pd.DataFrame({"x": [1]}), overwrite, tmp_path / "source")
        assert (tmp_path / name).read_bytes() == MINE


def test_after_overwrite_only_the_user_s_files_and_the_new_analysis_remain(folder, table, tmp_path, monkeypatch):
    before = contents(folder)
    assert b"Recovery" in before["report.html"] and "figures/recovery_prototype.png" in before
    command = ("analyse", table, "--models", "prototype", "--seed", 2, *TYPED)
    assert "--overwrite" in run(*command, "--out", folder).stderr
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(saved_fits, "_fit", lambda *arguments: 1 / 0)
        run(*command, "--out", folder, "--overwrite")
    assert contents(folder) == before  # until there is something to put in its place

    assert run(*command, "--out", folder, "--overwrite").exit_code == 3
    run(*command, "--out", tmp_path / "fresh")
    after, fresh = contents(folder), contents(tmp_path / "fresh")
    assert after.keys() - fresh.keys() == {name for name in before if before[name] == MINE} != set()
    assert all(after[name] == MINE for name in after.keys() - fresh.keys())
    assert {name for name in fresh if after[name] != fresh[name]} <= {"prototype.nc", "catbayes.sha256"}  # CPU time


def test_the_repeat_is_an_input_and_stays_as_it_is(folder, no_sampling):
    repeat = folder / "repeat.toml"
    repeat.write_text("# With a remark of the user's.\n" + repeat.read_text())
    before = contents(folder)
    assert run("analyse", repeat, "--out", folder, "--cores", 1).exit_code == 3
    assert contents(folder).keys() == before.keys()
    assert run("analyse", repeat, "--out", folder, "--cores", 1, "--models", "exemplar", "--overwrite").exit_code == 3
    after = contents(folder)
    assert all(after[name] == before[name] for name in ("repeat.toml", "repeat_trials.csv", "exemplar.nc"))
    assert b"prototype" not in after["repeat_new.toml"].replace(b"prototypes", b"") and "prototype.nc" not in after


def test_results_beside_their_data_are_not_taken_for_inputs(table):
    before, command = table.read_bytes(), ("analyse", table.parent, "--out", table.parent, "--models", "prototype")
    assert run(*command, *TYPED).exit_code == run(*command, *TYPED, "--overwrite").exit_code == 3
    assert table.read_bytes() == before


def test_a_table_s_order_of_levels_is_part_of_the_request_and_of_its_repeat(tmp_path):
    trials = demo_trials(2, 28)
    one, other = (
        validate(trials.assign(group=pd.Categorical(trials["participant"].map({"1": "ill", "2": "well"}), levels)))
        for levels in (["ill", "well"], ["well", "ill"])
    )
    assert digest(one) != digest(other) and data_digest(one) == data_digest(other)
    for name, content in Repeat(other, None, [cb.model_settings("exemplar")], Sampling()).files(tmp_path, []).items():
        put(tmp_path, name, content=content)
    assert digest(cb.read_trials(tmp_path / "repeat.toml")) == digest(other)


@pytest.fixture
def released(finished, tmp_path):
    """A folder as the release wrote it: no list of files, and results that do not say what made them."""
    folder, fit = tmp_path / "released", cb.load(RELEASED_FIT)
    put(folder, "report.html", "comparison.csv", "tables/data.csv", "tables/rivals.csv", content=b"released")
    put(folder, "tables/mine.csv")
    shutil.copy(RELEASED_FIT, folder / "forgetting.nc")
    index = {"fits": {"forgetting": fit.attrs["fit_digest"]}, "data_digest": fit.attrs["data_digest"]}
    (folder / "analysis.json").write_text(json.dumps(index | {"converged": False, "answer": "", "request": "0"}))
    cb.write_csv(cb.trials_of(fit), folder / "repeat_trials.csv")
    (folder / "repeat.toml").write_text(
        '[data]\npath = "repeat_trials.csv"\nfeatures = ["x1", "x2", "x3", "x4", "x5", "x6"]\n'
        "[analysis]\nseed = 1\ndraws = 25\nmax_iterations = 1\n"
        '[[variants]]\nmodel = "forgetting"\nname = "forgetting"\nmemory = "past"\nprototypes = "mean"\n'
        'metric = "cityblock"\nkernel = "exponential"\nforgetting = "power"\nfree = []\nlearning = true\n'
        "formulas = []\n[variants.set]\n[variants.priors]\n"
    )
    recovery = pd.read_parquet(finished / "recovery.parquet")
    recovery.attrs = {key: recovery.attrs[key] for key in recovery.attrs.keys() - {*revisions.job_stamp(), "keys"}}
    recovery.to_parquet(folder / "recovery.parquet")
    return folder


def test_an_input_is_not_replaced_even_where_it_has_the_name_of_a_result(released, no_sampling):
    shutil.copy(released / "repeat_trials.csv", released / "tables" / "data.csv")
    (released.parent / "link.csv").symlink_to(released / "tables" / "data.csv")
    before = contents(released)
    for command, source in [("analyse", "tables/data.csv"), ("recover", "tables/d*.csv"), ("analyse", "../link.csv")]:
        assert "is an input of this run" in run(command, released / source, "--out", released, "--overwrite").stderr
    assert contents(released) == before


def test_a_released_folder_reports_whole_and_is_refitted_without_overwrite(released, monkeypatch):
    before = contents(released)
    assert run("report", released).exit_code == 3
    reported = contents(released)
    assert "tables/rivals.csv" not in reported
    assert b"Recovery" in reported["report.html"] and reported["forgetting.nc"] == before["forgetting.nc"]

    command = ("analyse", released / "repeat.toml", "--out", released, "--cores", 1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(saved_fits, "_fit", lambda *arguments: 1 / 0)
        run(*command)
    assert contents(released) == reported

    said, after = run(*command).stderr, contents(released)
    assert "Refitting forgetting: the sampler has changed" in said and "leaves out recovery.parquet" in said
    assert cb.load(released / "forgetting.nc").attrs["format_version"] == 2
    assert b"Recovery" not in after["report.html"] and not [name for name in after if "/recovery" in name]
    for name in ("tables/mine.csv", "repeat.toml", "repeat_trials.csv", "recovery.parquet"):
        assert after[name] == before[name]
    assert "Refitting" not in run(*command).stderr and contents(released) == after


def other_prior(monkeypatch, name):
    monkeypatch.setitem(vars(PARAMETERS[name]), "prior", (-1.5, 2))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda patch: patch.setattr(revisions, "SAMPLER_REVISION", -1), "the sampler has"),
        (
            lambda patch: patch.setitem(revisions._SOURCES, "families.similarity.equations", "x = 1"),
            "the model's equations have",
        ),
        (lambda patch: other_prior(patch, "lapse"), "the default priors have"),
    ],
)
def test_fits_and_refits_of_other_code_are_made_again(change, reason, folder, monkeypatch, capsys, no_sampling):
    trials, before = demo_trials(4, 28), contents(folder)
    writers = [
        lambda: cb.fit_all(trials, folder, "prototype", **BRIEF),
        lambda: cb.analyse(trials, folder, "prototype,exemplar", **BRIEF),
        lambda: cb.recover(trials, folder, "prototype", datasets=1, **BRIEF),
    ]
    for write in writers[:2]:
        write()
    change(monkeypatch)
    for write in writers:
        with pytest.raises(AssertionError, match="It sampled"):
            write()
        assert f"{reason} changed since" in capsys.readouterr().err
    assert contents(folder) == before


def test_a_fit_keeps_its_priors_and_outlives_a_change_to_those_it_lacks(folder, monkeypatch, no_sampling):
    other_prior(monkeypatch, "decay")
    (fit,) = cb.fit_all(demo_trials(4, 28), folder, "prototype", **BRIEF).values()
    other_prior(monkeypatch, "lapse")
    assert str(hierarchy_of(fit).priors["lapse_mean"]) == "Normal(-3, 1)"
    assert settings_of(fit).priors == {}


def test_format_1_stored_no_priors_so_its_defaults_must_not_move():
    """To change one of these, first give `hierarchy_of` the old value for fits of format 1."""
    released = {
        "sensitivity": (2, 1),
        "prototype_sensitivity": (2, 1),
        "decay": (-0.5, 1),
        "prototype_share": (0, 1),
        "response_scaling": (0, 1),
        "background": (-3, 1.5),
        "lapse": (-3, 1),
        "attention": (0, 0.5),
        "bias": (0, 0.5),
        "sensitivity_slope": (0, 1),
        "prototype_share_slope": (0, 1),
    }
    design = Design(demo_trials(2, 28), cb.model_settings("forgetting").options)
    assert {name: own.prior_on(design) for name, own in PARAMETERS.items()} == released
    assert {own.spread_on(design) for own in PARAMETERS.values()} == {1}
    design.options.forgetting = "exponential"
    assert PARAMETERS["decay"].prior_on(design) == (-2.5, 1)
    means = {f"{name}_mean": "Normal({}, {})".format(*released[name]) for name in ("sensitivity", "decay", "lapse")}
    means |= {"attention_mean": "ZeroSumNormal(0.5)", "sensitivity_slope_mean": "Normal(0, 1)"}
    priors = {name: str(prior) for name, prior in hierarchy_of(cb.load(RELEASED_FIT)).priors.items()}
    assert priors == means | {name.replace("_mean", "_sd"): "HalfNormal(1)" for name in means}


def test_the_equations_digest_follows_the_code_and_not_its_comments_or_line_endings(tmp_path):
    copy = shutil.copytree(Path(cb.__file__).parent, tmp_path / "catbayes", ignore=lambda *_: ["__pycache__"])

    def digest_after(name, edit):
        (copy / name).write_bytes(edit((copy / name).read_bytes()))
        script = "from catbayes.running.revisions import fit_stamp; print(fit_stamp()['equations'], end='')"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    def reworded(code):
        return (b"# A remark.\n" + code.replace(b'"""', b'"""Reworded. ', 1)).replace(b"\n", b"\r\n")

    same = digest_after("families/similarity/equations.py", reworded)
    assert digest_after("reporting/page.py", lambda code: code + b"x = 1\n") == same
    assert digest_after("families/similarity/equations.py", lambda code: code.replace(b" * ", b" / ")) != same
    assert all(revisions.code_digest(pattern) != revisions.code_digest() for pattern in revisions.EQUATIONS)


def test_every_table_and_figure_of_a_report_is_declared():
    declared = {name for part in outputs.TABLES for name in outputs.report_files(part, ["prototype"])}
    for path in Path(checks.__file__).parent.glob("*.py"):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match call:
                case ast.Call(ast.Attribute(ast.Name("page"), "table" | "figure" as kind), [ast.Constant(name), *_]):
                    assert (f"tables/{name}.csv" if kind == "table" else f"figures/{name}.png") in declared
