"""The main job, end to end, on the demo's simulated study."""

import base64
import io
import json
import re
import shutil
from html import escape

import arviz as az
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import catbayes as cb
from catbayes.cli import main
from catbayes.datasets.demo import demo_trials
from catbayes.families.registry import DEFAULT_MODELS


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run("demo", "--out", folder, "--cores", 1).exit_code == 0
    return folder


def test_the_demo_converges_and_ranks_the_generating_model_first(demo):
    table = pd.read_csv(demo / "comparison.csv")
    assert list(table) == [
        "model",
        "elpd_loo",
        "se_loo",
        "elpd_waic",
        "se_waic",
        "elpd_diff",
        "dse",
        "weight",
        "converged",
        "sse",
        "mse",
    ]
    assert table["model"][0] == "forgetting" and table["converged"].all()
    fits = pd.read_csv(demo / "point_fits.csv").query("criterion == 'mse'").groupby("model")["loss"].mean()
    np.testing.assert_allclose(table["mse"], fits[table["model"]])


@pytest.mark.parametrize("model", DEFAULT_MODELS)
def test_arviz_agrees_that_the_saved_fits_converged(demo, model):
    posterior = az.from_netcdf(demo / f"{model}.nc")["posterior"].to_dataset()
    population = posterior.drop_dims("participant")
    assert posterior.sizes["chain"] == 4
    assert max(values.max() for values in az.rhat(population).values()) <= 1.01
    assert min(v.min() for method in ("bulk", "tail") for v in az.ess(population, method=method).values()) >= 400
    assert max(values.max() for values in az.rhat(posterior).values()) <= 1.05


def test_the_report_is_offline_labelled_and_says_what_the_numbers_say(demo):
    html = (demo / "report.html").read_text(encoding="utf-8")
    runner_up = pd.read_csv(demo / "tables" / "accounts.csv").iloc[1]
    assert f"leads {runner_up['model']} by {-runner_up['elpd_diff']:,.1f} (SE {runner_up['dse']:.1f})" in html
    assert html.index("These data are simulated") < html.index("The forgetting model predicts best")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', html))
    figures = re.findall(r'<figure id="figure-(\w+)"><img [^>]*base64,([^"]*)"', html)
    assert {"accuracy_by_lag", "ranks", "pareto_k", "prior_predictive", "population"} <= dict(figures).keys()
    for name, picture in figures:
        assert (demo / "figures" / f"{name}.png").read_bytes() == base64.b64decode(picture)
        assert (demo / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert callable(getattr(cb.figures, name))
    assert not re.findall(r"<th[^>]*>[^<]*_", html)
    assert "Model & elpd (LOO)" in (demo / "tables" / "comparison.tex").read_text()


def test_a_rerun_gives_the_winner_and_cautions_and_the_methods_name_what_was_lent(demo):
    page = (demo / "report.html").read_bytes()
    result = cb.demo(demo, cores=1)
    assert result.winner == "forgetting" and (demo / "report.html").read_bytes() == page
    assert result.cautions == json.loads((demo / "analysis.json").read_text())["cautions"]
    assert escape(result.answer) in result._repr_html_() and "simulated" in repr(result)
    methods = page.decode().rpartition("We fitted")[2]
    assert "free response scaling to exemplar, forgetting and mixture" in methods and "bootstrap-t" in methods


def test_observed_accuracy_in_the_report_is_the_data_s(demo):
    table = pd.read_csv(demo / "tables" / "predicted_by_segment.csv").query("model == 'forgetting'")
    by = ["condition", "item_type", "segment"]
    direct = demo_trials().eval("right = response == category").groupby(by)["right"].mean()
    np.testing.assert_allclose(table.set_index(by)["observed"], direct, atol=1e-5)
    assert table["observed"].between(table["low"], table["high"]).mean() > 0.8  # the model is the true one


def test_contrasts_and_prior_sensitivity_match_direct_calculations(demo):
    fit = cb.load(demo / "forgetting.nc")
    means = fit["posterior"]["decay_mean"].values
    row = cb.contrasts(fit).query("parameter == 'decay'").iloc[0]
    assert (row["condition"], row["minus"]) == ("power_law", "control")
    assert row["mean"] == pytest.approx((means[..., 1] - means[..., 0]).mean())
    typical = cb.population_estimates(fit).query("parameter == 'decay' and quantity == 'typical'")
    np.testing.assert_allclose(typical["mean"], np.exp(means).mean(axis=(0, 1)))
    expected = (-0.5 * (means + 0.5) ** 2 - 0.5 * np.log(2 * np.pi)).sum(axis=-1)
    np.testing.assert_allclose(fit["log_prior"]["decay_mean"], expected)
    assert fit["prior"]["decay_mean"].std() == pytest.approx(1, abs=0.06)


def test_a_formula_with_a_mean_per_condition_gives_typical_values_and_contrasts():
    fit = cb.fit(demo_trials(4, 56), "exemplar", formulas="lapse ~ 0 + condition", draws=50, max_iterations=1)
    means = [fit["posterior"][f"lapse_by_condition_{name}"].values for name in ("control", "power_law")]
    typical = cb.population_estimates(fit).query("parameter == 'lapse' and quantity == 'typical'")
    assert list(typical["condition"]) == ["control", "power_law"]
    np.testing.assert_allclose(typical["mean"], np.mean(1 / (1 + np.exp(-np.array(means))), axis=(1, 2)))
    row = cb.contrasts(fit).query("parameter == 'lapse'").iloc[0]
    assert row["mean"] == pytest.approx((means[1] - means[0]).mean())


def test_attention_modes_are_found_where_they_are_and_nowhere_else(demo):
    fit, rng = cb.load(demo / "forgetting.nc"), np.random.default_rng(0)
    weights = rng.dirichlet([20, 10, 5, 5, 5, 5], fit["posterior"]["attention"].shape[:3])
    weights[:, :300, 2] = rng.dirichlet([3, 3, 3, 3, 3, 40], (4, 300))
    fit["posterior"]["attention"].values[:] = weights
    modes = cb.attention_modes(fit)
    assert list(modes["participant"]) == ["3", "3"]
    np.testing.assert_allclose(modes["share"], [0.7, 0.3], atol=0.01)
    np.testing.assert_allclose(modes["attention_x6"], [0.1, 40 / 55], atol=0.01)


@pytest.mark.slow
def test_the_written_study_file_repeats_the_run_without_refitting(demo, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "copy")
    before = {path.name: path.stat().st_mtime_ns for path in copy.glob("*.nc")}
    (copy / "comparison.csv").unlink()
    assert run("analyse", copy / "repeat.toml", "--out", copy, "--cores", 1).exit_code == 0
    assert before == {path.name: path.stat().st_mtime_ns for path in copy.glob("*.nc")}
    assert (copy / "comparison.csv").read_text() == (demo / "comparison.csv").read_text()


@pytest.mark.slow
def test_fits_that_stay_on_disk_give_the_same_report(demo, tmp_path, monkeypatch):
    copy = shutil.copytree(demo, tmp_path / "copy")
    monkeypatch.setattr("catbayes.saving.fit_file.LARGE", 0)
    assert cb.report(copy, cores=1).read_bytes() == (demo / "report.html").read_bytes()


def test_results_of_other_inputs_are_not_overwritten(demo):
    trials, page = demo_trials(), (demo / "report.html").read_bytes()
    changed = trials.copy()
    changed.loc[5, "response"] = "A" if trials.loc[5, "response"] == "B" else "B"
    for table, options in [
        (changed, {}),
        (trials, {"seed": 2}),
        (trials, {"priors": {"lapse_sd": "HalfNormal(2)"}}),
    ]:
        with pytest.raises(cb.InputError, match="--overwrite"):
            cb.analyse(table, demo, **options)
    with pytest.raises(cb.InputError, match="other data"):
        cb.analyse(changed, demo, ["forgetting_mixture"])
    assert (demo / "report.html").read_bytes() == page


def test_an_unconverged_fit_is_named_gets_no_verdict_and_exits_3_and_labels_stay_text(tmp_path):
    nasty = r"=1+<script>$\bad$"
    trials = demo_trials(4, 84)
    trials["condition"] = trials["condition"].replace("control", nasty)
    cb.write_csv(trials, tmp_path / "trials.csv")
    options = (
        "--models",
        "exemplar",
        "--variant",
        "fixed forgetting --set decay=1",
        "--draws",
        30,
        "--max-iterations",
        1,
    )
    result = run("analyse", tmp_path / "trials.csv", "--out", tmp_path, *options, "--cores", 1)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert result.exit_code == 3 and result.stdout == ""
    assert re.search(r"No verdict: (fixed and exemplar|exemplar and fixed) did not converge", html)
    assert "predicts best." not in html and "<script>" not in html and escape(nasty) in html
    assert "'" + nasty in (tmp_path / "tables" / "comparison_by_condition.csv").read_text()
    assert json.loads(cb.load(tmp_path / "fixed.nc").attrs["settings"])["set"] == {"decay": 1}
    assert not pd.read_csv(io.StringIO((tmp_path / "comparison.csv").read_text()))["converged"].any()


@pytest.mark.parametrize(
    "shape", ["one person, one feature", "only transfer trials scored", "text features, three categories"]
)
def test_the_report_leaves_out_what_does_not_apply(shape, tmp_path):
    rng = np.random.default_rng(1)
    level = rng.integers(3, size=120)
    table = pd.DataFrame(
        {"participant": np.repeat(list("pqr"), 40), "x1": level * 1.5, "feedback": np.array(list("AAB"))[level]}
    )
    table["response"] = np.where(rng.random(120) < 0.8, table["feedback"], "A")
    absent = set()
    if shape.startswith("one"):
        table, absent = table[:40], {"population", "participants", "participant_comparison", "transfer_accuracy"}
    elif shape.startswith("only"):
        study = np.arange(120) % 40 < 20
        table = table.assign(response=table["response"].mask(study), feedback=table["feedback"].where(study))
        absent = {"accuracy_by_segment", "accuracy_by_lag", "transfer_accuracy"}
    else:
        colour = np.array(["red", "green", "blue"])[level]
        table = table.assign(
            x1=colour, x2=rng.choice(["big", "small"], 120), feedback=colour, response=np.roll(colour, 1)
        )
        table["response"] = table["response"].where(rng.random(120) < 0.3, colour)
    cb.analyse(table, tmp_path, "prototype,exemplar", draws=25, max_iterations=1, cores=1)
    drawn = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert {"comparison", "stimulus_shares", "prior_predictive"} <= drawn and not absent & drawn
