"""Held-out responses, new people, predictive checks by any column, and parameters that are shared or go together."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.special import expit

import catbayes as cb
from catbayes.cli import main
from catbayes.evaluation.predictive import generalisation
from catbayes.trials import validate
from designs import probabilities

QUICK = {"draws": 250, "learning": False}
VALUES = {"sensitivity": 8, "attention": [0.8, 0.2], "lapse": 0.05}


@pytest.fixture(scope="module")
def trials():
    """Six people learn eight labelled stimuli on two continuous features, and are then tested on four new ones."""
    rng = np.random.default_rng(0)
    items = np.append(rng.random((10, 2)), [[0, 0], [1, 1]], axis=0)
    shown = np.hstack([rng.permuted(np.tile(np.arange(8), (6, 8)), axis=1), np.tile(8 + np.arange(4), (6, 4))]).ravel()
    table = pd.DataFrame(items[shown], columns=["x1", "x2"]).assign(stimulus=[f"item {i}" for i in shown])
    table = table.assign(participant=table.index // 80, phase=np.where(shown < 8, "training", "test"))
    table["condition"] = np.where(table["participant"] < 3, "a", "b")
    table["feedback"] = pd.Series(np.where(table["x1"] > 0.5, "B", "A")).where(shown < 8)
    return cb.simulate(validate(table, need_responses=False), "exemplar", set=VALUES, seed=1)


@pytest.fixture(scope="module")
def fit(trials):
    return cb.fit(trials, "exemplar", hold_out="phase == test", shared="lapse", progress=False, **QUICK)


def test_a_held_out_response_changes_no_draw_and_is_scored_afterwards(trials, fit):
    test = trials["phase"] == "test"
    flipped = trials.assign(
        response=trials["response"].mask(test, trials["response"].map({"A": "B", "B": "A"}).astype(str))
    )
    other = cb.fit(flipped, "exemplar", hold_out="phase == test", shared="lapse", progress=False, **QUICK)
    xr.testing.assert_identical(other["posterior"].to_dataset(), fit["posterior"].to_dataset())
    p = probabilities(trials, fit)[np.arange(len(trials)), trials["response"].cat.codes]
    assert cb.compare(fit, held_out=True)["elpd"][0] == pytest.approx(np.log(p[test]).sum())
    assert cb.compare(other, held_out=True)["elpd"][0] == pytest.approx(np.log(1 - p[test]).sum())
    assert fit["observed_data"].sizes["observation"] == (~test).sum()
    with pytest.raises(cb.InputError, match="different data"):
        cb.compare({"one": fit, "other": other})


@pytest.mark.slow
def test_the_command_ranks_models_on_held_out_responses_and_can_be_repeated(trials, tmp_path):
    cb.write_csv(trials, tmp_path / "trials.csv")
    words = [
        "--models",
        "guessing,exemplar",
        "--hold-out",
        "phase == test",
        "--no-learning",
        "--draws",
        "100",
        "--cores",
        "1",
    ]
    words += ["--traces", "latest", "--set", "response_scaling=1", "--shared", "lapse", "--correlated", "all"]
    result = CliRunner().invoke(main, ["analyse", str(tmp_path / "trials.csv"), "--out", str(tmp_path / "out"), *words])
    assert "On the 96 held-out responses: " in result.output, result.output
    table = pd.read_csv(tmp_path / "out" / "tables" / "generalisation_test.csv", index_col="model")
    assert table.loc["guessing", "elpd"] == pytest.approx(96 * np.log(0.5))
    assert (tmp_path / "out" / "figures" / "generalisation.png").is_file()
    assert "correlation" in set(pd.read_csv(tmp_path / "out" / "tables" / "population.csv")["quantity"])
    assert cb.read_trials(tmp_path / "out" / "repeat.toml")["response"].count() == len(trials) - 96


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold_out": "phase == tset"}, "No response passes"),
        ({"hold_out": "trial > 0"}, "nothing to fit"),
        ({"hold_out": "response == A"}, "by their response"),
        ({"hold_out": "stage == 2"}, "no column 'stage'"),
        ({"shared": "decay"}, "has no decay"),
        ({"shared": "bias"}, "cannot be shared"),
        ({"shared": "lapse", "set": {"lapse": 0}}, "both shared and set"),
        ({"correlated": "lapse"}, "needs two"),
        ({"correlated": "lapse,bias"}, "bias cannot be correlated"),
    ],
)
def test_impossible_requests_are_refused(trials, options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.fit(trials, "exemplar", **options)


def test_a_shared_parameter_has_one_value_and_no_sd(fit):
    posterior = fit["posterior"].to_dataset()
    assert {name for name in posterior if name.startswith("lapse")} == {"lapse", "lapse_mean"}
    assert_allclose(posterior["lapse"], np.repeat(expit(posterior["lapse_mean"].values)[..., None], 6, axis=-1))


def test_new_people_are_drawn_from_the_fitted_population(trials, fit):
    new = trials[trials["participant"] == "4"].assign(participant="somebody")
    posterior, rng = (
        fit["posterior"].to_dataset().sel(condition="b").stack(sample=["chain", "draw"]),
        np.random.default_rng(0),
    )
    z, n = rng.standard_normal((3, 1000)), 1000
    logit = (posterior["attention_mean"].values + posterior["attention_sd"].values * z[1:]).T @ [1, -1]
    people = {"sensitivity": np.exp(posterior["sensitivity_mean"].values + posterior["sensitivity_sd"].values * z[0])}
    people |= {
        "attention_x1": expit(logit),
        "attention_x2": expit(-logit),
        "lapse": expit(posterior["lapse_mean"].values),
    }
    many = new.loc[np.tile(new.index, n)].assign(participant=np.repeat(np.arange(n), len(new)))
    each = probabilities(many, "exemplar", parameters=pd.DataFrame(people).assign(participant=range(n))).reshape(
        n, -1, 2
    )
    assert (np.abs(probabilities(new, fit) - each.mean(axis=0)) <= 5 * each.std(axis=0) * np.sqrt(2 / n) + 1e-12).all()
    both = probabilities(pd.concat([new, trials], ignore_index=True), fit)
    assert_allclose(both[len(new) :], fit["scores"]["probability"], atol=1e-12)
    assert cb.simulate(new.drop(columns="response"), fit, seed=1)["response"].notna().all()
    for changed, message in [
        (new.assign(condition="c"), "no population for condition"),
        (new.drop(columns="condition"), "is new"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            cb.predict(changed, fit)


def test_tables_of_estimates_serve_as_parameters(trials, fit, tmp_path):
    people, population = cb.participant_estimates(fit), cb.population_estimates(fit)
    cb.write_csv(population, tmp_path / "population.csv")
    own = trials[trials["participant"] == "4"]
    for table, rows in [
        (people, people.query("participant == '4'")),
        (people.rename(columns=str.upper), people.query("participant == '4'")),
        (population, population.query("quantity == 'typical' and condition != 'a'")),
        (tmp_path / "population.csv", population.query("quantity == 'typical' and condition != 'a'")),
    ]:
        values = rows.groupby("parameter")["mean"].agg(list).to_dict()
        assert_allclose(probabilities(own, "exemplar", parameters=table), probabilities(own, "exemplar", set=values))


def test_observed_and_predicted_by_any_column(trials, fit):
    table = cb.posterior_predictive(fit, ["held_out", "stimulus"], draws=1000).set_index("stimulus")
    expected = pd.DataFrame({"observed": trials["response"] == "A", "predicted": probabilities(trials, fit)[:, 0]})
    expected = expected.groupby(trials["stimulus"]).mean().loc[table.index]
    assert_allclose(table["observed"], expected["observed"], atol=1e-6)
    assert_allclose(table["predicted"], expected["predicted"], atol=0.02)
    assert table["held_out"].sum() == 4 and (table["low"] < table["high"]).all()
    training = trials.query("phase == 'training'")
    accuracy = cb.posterior_predictive(fit, "condition", of="accuracy")
    assert_allclose(
        accuracy["observed"], (training["response"] == training["feedback"]).groupby(training["condition"]).mean()
    )

    design = training.drop(columns="response").assign(
        participant="new " + training["participant"], half=training["trial"] > 32
    )
    fresh = cb.posterior_predictive(fit, "half", trials=design)
    assert (
        fresh["observed"].isna().all() and list(fresh["n"]) == [192, 192] and fresh["predicted"].is_monotonic_increasing
    )


def test_a_miss_is_labelled_and_the_map_is_what_predict_gives(trials, fit):
    odd = trials.assign(response=trials["response"].mask(trials["stimulus"] == "item 11", "A"))
    figure = cb.plot_posterior_predictive(fit, trials=odd)
    assert "item 11" in [text.get_text() for text in figure.axes[0].texts]
    corner = generalisation(fit).query("x1 == 1 and x2 == 1").set_index("condition")["p_B"]
    last = trials["stimulus"] == "item 11"
    assert_allclose(
        corner, pd.Series(probabilities(trials, fit)[:, 1])[last].groupby(trials["condition"]).mean(), atol=0.03
    )


def test_a_formula_within_people_gives_each_level_on_the_natural_scale(trials):
    fit = cb.fit(trials, "exemplar", formulas="attention ~ phase", progress=False, max_iterations=1, **QUICK)
    posterior, table = fit["posterior"].to_dataset(), cb.population_estimates(fit).query("element == 'x1'")
    change = next(
        own for name, own in posterior.items() if name.startswith("attention_phase") and name.endswith("_mean")
    )
    for level, logits in [("test", posterior["attention_mean"]), ("training", posterior["attention_mean"] + change)]:
        found = table[table["quantity"] == f"typical at phase {level}"]["mean"]
        assert len(found) and np.allclose(found, expit(logits.values @ [1, -1]).mean())
