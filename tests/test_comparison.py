import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import catbayes
from catbayes import InputError, compare
from catbayes.evaluation.comparison import pareto_limit, stacking_weights
from designs import small_fit, small_study

BRIEF = {"draws": 100, "max_iterations": 1, "progress": False}


@pytest.fixture(scope="module")
def fits():
    return {"prototype": small_fit("prototype"), "exemplar": small_fit("exemplar"), "forgetting": small_fit()}


def pointwise(fits):
    return pd.DataFrame({name: fit["scores"]["elpd_loo"].values for name, fit in fits.items()})


def arviz_compare(elpd):
    results = {
        name: az.ELPDDataLOO(
            elpd=own.sum(),
            se=np.sqrt(len(own) * own.var()),
            p=1.0,
            n_samples=800,
            n_data_points=len(own),
            scale="log",
            warning=False,
            good_k=0.7,
            elpd_i=xr.DataArray(own.to_numpy(), dims="observation"),
            pareto_k=xr.DataArray(np.zeros(len(own)), dims="observation"),
        )
        for name, own in elpd.items()
    }
    return az.compare(results, round_to="none")


def test_the_table_matches_arviz(fits):
    table, expected = compare(fits), arviz_compare(pointwise(fits))
    assert list(table["model"]) == list(expected.index)
    assert_allclose(table[["elpd_loo", "se_loo", "elpd_diff"]], expected[["elpd", "se", "elpd_diff"]])
    assert_allclose(table["weight"], expected["weight"], atol=2e-3)


def test_stacking_weights_inside_the_simplex_match_arviz():
    elpd = pd.DataFrame(np.random.default_rng(0).normal([-1, -1.1, -1.2], 1, (300, 3)), columns=list("abc"))
    expected = arviz_compare(elpd)["weight"].sort_index()
    assert expected.min() > 0.05
    assert_allclose(stacking_weights(elpd.to_numpy().T), expected, atol=1e-3)
    assert_allclose(stacking_weights(elpd.to_numpy().T - 1e4), expected, atol=1e-3)


def test_differences_are_clustered_by_participant(fits):
    table, elpd, person = compare(fits), pointwise(fits), small_study()["participant"]
    gaps = elpd[table["model"]].sub(elpd[table["model"][0]], axis=0)
    assert_allclose(table["dse"], 2 * gaps.groupby(person).sum().std())
    alone = compare(fits, by="participant").query("participant == 'p1'")
    own = elpd[person == "p1"]
    assert_allclose(alone["dse"], 48**0.5 * own[alone["model"]].sub(own[alone["model"].iloc[0]], axis=0).std())


@pytest.mark.parametrize("by", ["condition", "participant", "segment", "transfer"])
def test_the_parts_sum_to_the_whole(fits, by):
    assert_allclose(compare(fits, by).groupby("model")["elpd_loo"].sum()[list(fits)], pointwise(fits).sum())


def test_pooled_counts_score_as_the_expanded_table():
    columns = ["participant", "x1", "x2", "x3", "feedback", "response"]
    pooled = small_study()[columns].groupby(columns, observed=True).size().rename("count").reset_index()
    expanded = pooled.loc[pooled.index.repeat(pooled["count"]), columns].reset_index(drop=True)
    options = {"memory": "all", "traces": "every", "learning": False, **BRIEF}
    tables = [compare([catbayes.fit(trials, "exemplar", **options)]) for trials in (pooled, expanded)]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("draws", [25, 200, 1000])
def test_the_pareto_limit_is_arviz_s_for_so_many_draws(fits, draws):
    values = np.random.default_rng(0).normal(size=(4, draws, 3))
    tree = az.from_dict({"posterior": {"a": values[..., 0]}, "log_likelihood": {"y": values}})
    assert pareto_limit(tree) == pytest.approx(az.loo(tree).good_k)


def test_doubtful_trials_are_counted_against_that_limit(fits):
    fit = fits["exemplar"].copy(deep=True)  # its 800 draws bear 0.656
    fit["scores"]["pareto_k"].values[:] = np.where(np.arange(fit["scores"].sizes["row"]) < 7, 0.68, 0.64)
    assert compare([fit])["high_pareto_k"].item() == 7


def test_fits_of_different_data_are_not_compared(fits):
    changed = small_study()
    changed.loc[5, "response"] = "A" if changed["response"][5] == "B" else "B"
    with pytest.raises(InputError, match="different data"):
        compare([fits["exemplar"], catbayes.fit(changed, "prototype", **BRIEF)])
    with pytest.raises(InputError, match="different name"):
        compare([fits["exemplar"]] * 2)
