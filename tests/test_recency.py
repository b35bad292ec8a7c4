"""The reproduction of "Recency is sufficient", and the claims and statistics that it rests on."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import stats

import catbayes
from catbayes import claims
from catbayes.claims import Claim, Estimate
from catbayes.datasets import devraj_design
from catbayes.plots import style
from catbayes.reporting.page import Page
from catbayes.trials.schedules import fit_power_law

sys.path.insert(0, str(Path(__file__).parents[1] / "analyses"))

import recency
from recency_study import evidence, field, hierarchical, measures, probe_lag, questions, schedules, simulation
from recency_study.answer import Answer
from recency_study.own_responses import OWN_RESPONSES
from recency_study.scores import lead
from recency_study.segment_fits import Fit
from recency_study.study import SCHEDULES, Study

PER_SEGMENT, ON_THE_MEAN = 0.008, 0.002  # the reference's stated tolerances
LOSS_COLUMNS = {f"control_sse_{model}": Fit(model, "control", "sse", "all") for model in ("prototype", "exemplar")} | {
    f"{schedule}_mse_{model}": Fit(model, schedule)
    for schedule in SCHEDULES
    for model in ("prototype", "exemplar", "forgetting", "mixture")
}


@pytest.fixture(scope="module")
def study(shared, tmp_path_factory):
    return Study(tmp_path_factory.mktemp("fits"), shared / "data" / "devraj2024", cores=1)


@pytest.fixture(scope="module")
def reference(shared):
    return pd.read_csv(shared / "reference" / "experiment1_segment_means.csv", index_col="segment")


def test_every_reference_column_is_checked(reference):
    assert set(reference) == {*LOSS_COLUMNS, *(f"{schedule}_accuracy" for schedule in SCHEDULES)}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_accuracy_matches_the_reference(study, reference, schedule):
    ours = measures.accuracy(study.experiment(1), schedule).groupby("segment")["accuracy"].mean()
    gap = ours.to_numpy() - reference[f"{schedule}_accuracy"].to_numpy()
    assert np.abs(gap).max() <= PER_SEGMENT
    assert abs(gap.mean()) <= ON_THE_MEAN


@pytest.mark.parametrize(("column", "fit"), LOSS_COLUMNS.items(), ids=list(LOSS_COLUMNS))
def test_losses_match_the_reference(study, reference, column, fit):
    table = study.observed([fit])[fit]
    assert len(table) == 60 * 11
    gap = table.groupby("segment")["loss"].mean().to_numpy() - reference[column].to_numpy()
    assert gap.max() <= PER_SEGMENT
    assert gap.mean() <= ON_THE_MEAN
    # A better optimum may be lower, but a loss far below the reference would be a wrong loss.
    assert (gap > -np.maximum(PER_SEGMENT, 0.05 * reference[column])).all()


def test_sse_splits_into_exceptions_and_other_items(study):
    fit = LOSS_COLUMNS["control_sse_prototype"]
    table = study.observed([fit])[fit]
    np.testing.assert_allclose(table["exceptions"] + table["other items"], table["loss"], atol=1e-12)


def test_only_the_share_varies_under_the_power_law(study):
    fit = LOSS_COLUMNS["power_law_mse_mixture"]
    values = study.observed([fit])[fit].groupby("participant").nunique().max()
    assert values["prototype_share"] > 1
    assert (values[["sensitivity", "prototype_sensitivity", "attention_x1"]] == 1).all()


def test_lags_and_exposures_per_segment(study):
    means = schedules.recency_means(study.experiment(1)).groupby(["schedule", "segment"])
    lag, exposures = means["lag"].mean(), means["exposures"].mean()
    np.testing.assert_allclose(lag["control"], 14)
    np.testing.assert_allclose(exposures["control"], 1.5 + 4 * np.arange(11))
    np.testing.assert_allclose(lag["power_law"], [2, 2, 2, 2.4, 3.2, 4.3, 5.3, 6.7, 8.3, 10.8, 18.2], atol=0.15)


def test_the_probes_lag_cancels_and_each_exemplars_does_not():
    table = probe_lag.largest_changes(devraj_design(2, seed=1)).set_index("weighted_by")
    of_probe, own = (table.loc[name] for name in probe_lag.WEIGHTINGS)
    assert of_probe["from_exemplar"].max() < 1e-12
    assert own["from_forgetting"].max() < 1e-12
    assert own["from_exemplar"].min() > 0.1


def test_the_restriction_drops_responses_but_not_feedback():
    trials = simulation.simulated(devraj_design(2, seed=1), seed=1)
    late = simulation.after_every_stimulus(trials)
    # Control has shown everything after one block; the power law introduces its last stimulus on trial 456.
    assert late.dropna(subset="response").groupby("schedule")["trial"].min().tolist() == [15, 457]
    assert late["feedback"].equals(trials["feedback"])


@pytest.mark.slow
def test_the_command_writes_a_report_of_group_numbers(study, tmp_path):
    options = ["--only", "points", "--people", "2", "--cores", "1", "--source", str(study.source)]
    result = CliRunner().invoke(recency.main, [*options, "--out", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 0
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "python analyses/recency.py --only points --seed 1 --people 2" in html
    assert "A trial run" in html
    assert str(tmp_path) not in html
    assert str(study.source) not in html
    assert set(re.findall(r"<figcaption>Fig\. (\d)", html)) == set("12345678")
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "tables").glob("*.csv")}
    for name in re.findall(r'<figure id="figure-(\w+)"', html):
        made_up = "simulated" in tables[name] and tables[name]["simulated"].all()
        assert made_up == name.startswith(("fig2", "fig7", "exceptions_simulation"))
    assert not any({"participant", "trial", "response"} & set(table) for table in tables.values())


def test_the_command_explains_missing_data(tmp_path):
    result = CliRunner().invoke(recency.main, ["--source", str(tmp_path), "--out", str(tmp_path)])
    assert result.exit_code == 2
    assert "Cannot read" in result.output


def test_each_set_of_fits_gets_its_own_data_and_prototypes(study, monkeypatch):
    monkeypatch.setattr(catbayes, "fit_all", lambda *given, **options: (*given, options), raising=False)
    calls = {name: evidence.hierarchical_fits(study, name) for name in evidence.TITLES}
    for name, (trials, folder, models, options) in calls.items():
        assert (folder, len(set(models))) == (study.fits / name, 5)
        assert trials["participant"].nunique() == (360 if name == "experiment2" else 120)
        assert options.get("prototypes") == (None if name == "experiment1_mean" else "modal")
        in_blocks = (trials.groupby(["participant", "segment"]).size() == 56).all()
        assert in_blocks == (name == "experiment1_blocks")


@pytest.fixture
def invented():
    """Evidence with known answers: every effect is there under the power law, and absent in control."""
    rng = np.random.default_rng(1)
    groups = [(f"{s}_{n}", f"{title}, {n}", s, n) for s, title in SCHEDULES.items() for n in (0, 2, 4)]
    people = pd.DataFrame(groups * 20, columns=["condition", "label", "schedule", "exceptions"])
    effect = (people["schedule"] == "power_law") * 1
    people[evidence.ALL_FIVE] = rng.normal(-300, 0.5, (len(people), 5))
    people["mixture"] -= 20 * effect - 10
    people["advantage"] = rng.normal(5 * people["exceptions"])
    people["clearly_ahead"] = np.where(effect, "forgetting", "mixture")
    conditions = [group[0] for group in groups]
    draws = xr.DataArray(rng.normal([0, 0, 0, 1, 1, 1], 0.02, (400, 6)), dims=("draw", "condition"))
    means = xr.Dataset(
        {f"{name}_mean": draws for name in ("decay", "prototype_share", "prototype_share_slope")},
        {"condition": conditions},
    )
    scores = {"elpd_loo": -100.0 * np.arange(1, 6), "elpd_diff": -100.0 * np.arange(5), "dse": 1.0}
    unused = dict.fromkeys(["weight", "p_loo", "high_pareto_k"], 0)
    table = pd.DataFrame({"model": evidence.ALL_FIVE, "converged": True, **scores, **unused})
    by_condition = pd.concat(table.assign(condition=condition) for condition in conditions)
    by_model = dict.fromkeys(evidence.ALL_FIVE, means)
    return evidence.Evidence("experiment2", people, by_model, table, by_condition, table, table, 1000)


def test_the_questions_recover_known_answers(invented, tmp_path):
    page = Page("Invented", tmp_path)
    with style():
        table = claims.claims_table(hierarchical.add_set(page, invented))
    verdicts = table.groupby("claim")["verdict"].agg(list)
    assert verdicts["Forgetting predicts better than the mixture"] == 3 * ["contradicted"] + 3 * ["holds"]
    assert verdicts["Prototypes add nothing to forgetting"] == 6 * ["holds"]
    assert verdicts["Decay is the same under both schedules, in forgetting"] == 3 * ["contradicted"]
    stays = "With forgetting, the prototype share does not rise under the power law"
    assert verdicts[stays] == 3 * ["contradicted"]
    assert verdicts["The exemplar advantage grows with exceptions"] == 4 * ["holds"]
    np.testing.assert_allclose(table.loc[table["claim"].str.startswith("Decay"), "estimate"], 1, atol=0.01)
    assert "clearly beats the mixture for 20 of 20" in page.write().read_text(encoding="utf-8")


def test_an_unconverged_fit_is_named_and_gets_no_verdict(invented, tmp_path):
    table = invented.convergence
    failed = replace(invented, convergence=table.assign(converged=table["model"] != "forgetting_mixture"))
    page = Page("Invented", tmp_path)
    with style():
        found = hierarchical.add_set(page, failed)
    for claim in found:
        rests_on_it = "forgetting_mixture" in claim.statement + claim.statistic
        assert (claim.verdict == "no verdict (forgetting_mixture did not converge)") == rests_on_it
    hierarchical.add_robustness(page, questions.decay(invented), {"Other": questions.decay(failed)})
    html = page.write().read_text(encoding="utf-8")
    assert "No ranking: forgetting_mixture did not converge" in html
    assert "model predicts best." not in html
    assert "3 of 6 verdicts are unchanged. For want of convergence, 3 cannot be compared." in html


def test_remembered_responses_add_to_forgetting():
    values = {"sensitivity": 5, "decay": 0.7, "attention": [0.3, 0.1, 0.1, 0.2, 0.2, 0.1], "lapse": 0.1}
    trials = catbayes.simulate(devraj_design(2, seed=1), "forgetting", set=values, seed=1)
    plain = catbayes.predict(trials, "forgetting", set=values)["p_A"]

    def predicted(**changes):
        return catbayes.predict(trials, OWN_RESPONSES.in_python(), set=values | changes)["p_A"]

    np.testing.assert_allclose(predicted(response_weight=1e-12), plain, atol=1e-9)
    last = (trials["response"] == "A").astype(float).groupby([trials["participant"], trials["stimulus"]]).shift()
    repeating = predicted(response_weight=1e9, sensitivity=400, lapse=0)
    np.testing.assert_allclose(repeating[last.notna()], last.dropna(), atol=1e-6)


@pytest.mark.slow
def test_an_account_behind_the_leader_is_judged_at_its_best_too(tmp_path):
    design = devraj_design(6, seed=1).query("trial <= 200 and schedule == 'control'").drop(columns="condition")
    values = pd.DataFrame({"segment": design["segment"].unique()}).assign(lapse=lambda own: 0.9 / own["segment"] ** 3)
    trials = catbayes.simulate(design, "prototype", parameters=values, set={"sensitivity": 30}, seed=1)
    running = catbayes.Running(draws=100, cores=1)
    plain = catbayes.fit_all(trials, tmp_path, ["prototype", "exemplar"], running=running, prototypes="modal")
    best = field.at_their_best(trials, tmp_path, plain, running)
    assert list(best) == ["prototype", "exemplar"]
    assert best["exemplar"].attrs["name"] != "exemplar"
    assert best["exemplar"]["scores"]["elpd_loo"].sum() > plain["exemplar"]["scores"]["elpd_loo"].sum()


def _tested(source, statistic, *means, withheld=""):
    return [
        Claim(source, "", where, statistic, Estimate(mean, mean - 1, mean + 1, ""), "positive", 0, withheld)
        for where, mean in zip(SCHEDULES.values(), means, strict=False)
    ]


def test_the_answer_follows_the_numbers():
    def answer(mixture, alcove, shift, withheld=""):
        return str(
            Answer(
                _tested(field.AT_BEST, lead("forgetting", "mixture"), *mixture)
                + _tested(field.AT_BEST, lead("forgetting", "alcove"), *alcove, withheld=withheld)
                + _tested(field.AT_BEST, lead("mixture", "alcove"), 0, 5)
                + _tested(field.SIMULATED, lead("mixture", "forgetting"), 3)
                + _tested(field.SIMULATED, field.SHIFT, shift)
            )
        )

    text = answer((-5, 9), (0, 4), -2)
    assert "is not sufficient in control, where it is beaten by mixture;" in text
    assert "holds its own under the power law, where it beats mixture and alcove" in text
    assert "worse in control (\N{MINUS SIGN}5 [" in text
    assert "learners do look like a shift" in text
    text = answer((5, 9), (0, -4), 0)
    assert "holds its own in control, where it is not beaten by mixture or alcove" in text
    assert "is not sufficient under the power law, where it is beaten by alcove" in text
    assert "learners do not look like a shift" in text
    assert "cannot be judged in control" in answer((5, 9), (5, 5), 0, "alcove did not converge")
    assert str(Answer([])) == ""


def test_an_opening_and_an_appendix_frame_the_page(tmp_path):
    page = Page("Framed", tmp_path)
    page.section("Evidence")
    page.table("tests", pd.DataFrame({"n": [1]}), "Moved")
    page.section("Last", "appendix")
    page.bring("tests", "absent")
    page.section("More evidence")
    page.section("First", "opening")
    html = page.write().read_text(encoding="utf-8")
    assert re.findall(r"<h2>(.*)</h2>|id=\"table-(\w+)", html) == [
        *((title, "") for title in ("First", "Evidence", "More evidence", "Last")),
        ("", "tests"),
    ]


def test_intervals_agree_with_scipy():
    rng = np.random.default_rng(1)
    a, b = rng.normal(1, 1, 4), rng.normal(0, 3, 20)  # too few to resample: test_bootstrap.py has larger groups
    assert claims.mean_of([*a, np.nan])[1:3] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert claims.difference(a, b)[1:3] == pytest.approx(welch)
    for k in (0, 3, 10):
        assert claims.share_of(np.arange(10) < k)[1:3] == pytest.approx(stats.binomtest(k, 10).proportion_ci())
    assert claims.posterior_of(np.arange(1001))[:3] == pytest.approx((500, 25, 975))


def test_slopes_skip_missing_values():
    table = pd.DataFrame({"participant": list("aaaab"), "x": [1, 2, 3, 5, 1], "y": [3, 5, np.nan, 11, 4]})
    np.testing.assert_allclose(claims.slopes(table, "x", "y"), [2, np.nan])


@pytest.mark.parametrize(
    ("low", "high", "expected", "margin", "verdict"),
    [
        (1, 2, "positive", 0, "holds"),
        (-1, 2, "positive", 0, "undecided"),
        (-1, 2, "positive", 1.5, "holds"),
        (1, 2, "negative", 0, "contradicted"),
        (-2, -1, "negative", 0, "holds"),
        (-1, 1, "zero", 2, "holds"),
        (-3, 1, "zero", 2, "undecided"),
        (1, 3, "zero", 2, "contradicted"),
        (np.nan, np.nan, "positive", 0, "no verdict (too few data)"),
    ],
)
def test_verdicts(low, high, expected, margin, verdict):
    assert Claim("", "", "", "", Estimate(low, low, high, ""), expected, margin).verdict == verdict


def test_a_claim_of_no_difference_needs_a_margin():
    with pytest.raises(catbayes.InputError, match="margin"):
        Claim("", "Equal", "", "", Estimate(0, -1, 1, ""), "zero")


def test_a_power_law_is_recovered():
    recencies = np.arange(1, 9)
    odds = pd.DataFrame({"condition": "all", "recency": recencies, "need_odds": 0.6 * recencies**-0.8})
    odds.loc[7, "need_odds"] = np.inf
    law = fit_power_law(odds).iloc[0]
    assert law[["scale", "exponent", "r_squared", "recencies"]].tolist() == pytest.approx([0.6, -0.8, 1, 7])
    with pytest.raises(catbayes.InputError, match="three recencies"):
        fit_power_law(odds.head(2))
