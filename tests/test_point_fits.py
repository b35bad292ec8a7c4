import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import differential_evolution

import catbayes
from catbayes import InputError, point_fit
from designs import probabilities, random_trials, small_study, values_from_table
from oracle import Oracle


@pytest.fixture(scope="module")
def study():
    return small_study(people=3)


@pytest.mark.parametrize("loss", ["sse", "mse", "nll"])
def test_the_optimum_is_as_good_as_a_global_search_of_the_oracle(loss):
    trials = small_study(people=1, blocks=3)
    oracle, fixed = Oracle(trials, "forgetting"), {"attention": [0.5, 0.3, 0.2], "lapse": 0.05}
    best = differential_evolution(
        lambda x: oracle.loss(loss, {"sensitivity": x[0], "decay": x[1], **fixed}),
        [(0, 20), (0, 5)],
        popsize=8,
        maxiter=10,
        rng=0,
    )
    found = point_fit(trials, "forgetting", loss=loss, set=fixed).iloc[0]
    assert found["loss"] <= best.fun + 1e-7
    assert list(found[["attention_x1", "lapse"]]) == [0.5, 0.05]


@pytest.mark.parametrize("loss", ["sse", "mse", "nll"])
@pytest.mark.parametrize("mode", [{}, {"by": "segment"}, {"vary": "prototype_share"}])
def test_fits_round_trip_through_predict(loss, mode, tmp_path):
    trials = random_trials(np.random.default_rng(3), n_categories=3)
    table = point_fit(trials, "mixture", loss=loss, free="bias", traces="every", starts=3, **mode)
    expected = Oracle(trials, "mixture", traces="every").probabilities(values_from_table(trials, table))
    keys, scored = list(table.filter(["participant", "condition", "segment"])), trials["response"].notna()
    catbayes.write_csv(table, tmp_path / "fits.csv")
    for parameters in (table, tmp_path / "fits.csv"):
        predicted = catbayes.predict(trials, "mixture", parameters=parameters, traces="every")
        assert_allclose(predicted.filter(regex="^p_")[scored], expected[scored], atol=1e-9)
    again = catbayes.losses(trials, predicted, loss, keys)
    assert_allclose(table.set_index(keys)["loss"].sort_index(), again, rtol=1e-7, atol=1e-9)


def test_a_segment_without_responses_still_round_trips(study):
    trials = study.assign(response=study["response"].mask(study["segment"] == 1))
    table = point_fit(trials, "exemplar", by="segment")
    assert set(table["segment"]) == {2, 3}
    predicted = catbayes.predict(trials, "exemplar", parameters=table)
    assert_allclose(catbayes.losses(trials, predicted, "mse", ["participant", "segment"]), table["loss"])
    assert predicted["p_A"].isna().equals(trials["response"].isna())


def test_freer_fits_are_no_worse(study):
    modes = [{"set": {"decay": 1}}, {}, {"vary": "decay"}, {"by": "segment"}]
    totals = [point_fit(study, "forgetting", loss="nll", **m).groupby("participant")["loss"].sum() for m in modes]
    assert (np.diff(totals, axis=0) < 1e-6).all()


def test_only_the_varied_parameter_varies(study):
    spread = point_fit(study, "forgetting", vary="decay").groupby("participant").nunique().max()
    assert set(spread.index[spread > 1]) == {"segment", "loss", "decay"}


@pytest.mark.parametrize(
    ("options", "k"), [({}, 5), ({"set": {"lapse": 0}}, 4), ({"free": "bias"}, 6), ({"vary": "attention"}, 9)]
)
def test_information_criteria(study, options, k):
    table = point_fit(study, "forgetting", loss="nll", **options)
    people = table.groupby("participant")
    sums = people[["loss", "n", "aic", "bic"]].sum()
    assert (sums["n"] == 48).all() and (people[["aic", "bic"]].count() == 1).all(axis=None)
    assert_allclose(sums["aic"], 2 * sums["loss"] + 2 * k)
    assert_allclose(sums["bic"], 2 * sums["loss"] + k * np.log(48))


def test_a_persons_fit_does_not_depend_on_the_others(study):
    alone = point_fit(study[study["participant"] == "p2"], "mixture")
    pd.testing.assert_frame_equal(alone, point_fit(study, "mixture").iloc[[2]].reset_index(drop=True))


@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
@pytest.mark.parametrize("factor", [1e-3, 250])
def test_the_features_units_change_no_fitted_prediction(study, kernel, factor):
    scaled = study.assign(**{name: study[name] * factor for name in ("x1", "x2", "x3")})
    found = [
        probabilities(t, "forgetting", kernel=kernel, parameters=point_fit(t, "forgetting", kernel=kernel))
        for t in (study, scaled)
    ]
    assert_allclose(*found, atol=1e-5)


def test_rows_counted_zero_times_are_not_fitted(study):
    trials = study.assign(count=(study["participant"] != "p1") * 2)
    table = point_fit(trials, "exemplar", memory="all")
    assert list(table["participant"]) == ["p0", "p2"] and np.isfinite(table["loss"]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "rmse"},
        {"by": "run"},
        {"vary": "decay"},
        {"vary": "sensitivity", "by": "segment"},
        {"starts": 0},
    ],
)
def test_bad_options_are_refused(study, options):
    with pytest.raises(InputError):
        point_fit(study, "exemplar", **options)
