import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import catbayes
from catbayes import InputError, load, save
from designs import posterior_links, probabilities, small_design, small_fit, small_study, values_from_links
from oracle import Oracle


def test_awkward_labels_survive(tmp_path):
    study = small_study().rename(columns={"x1": "size/cm", "x2": "größe", "x3": "chain"})
    people = {"p0": "007", "p1": "7", "p2": "名前 <b>", "p3": "=a/b$"}
    table = study.assign(
        participant=study["participant"].map(people),
        chain=np.where(study["chain"], "rot", "grün"),
        note=pd.Series(["a,b", None] * 96),
        flag=study["trial"] > 5,
        rt=study["trial"].where(study["trial"] > 2) / 7,
        **{c: study[c].cat.rename_categories(["$1", "é/2"]) for c in ("feedback", "response")},
    )
    trials = catbayes.read_trials(table, features=["size/cm", "größe", "chain"])
    prototypes = pd.DataFrame({"category": ["$1", "é/2"], "size/cm": [0, 1], "größe": [0, 1], "chain": "rot"})
    options = {"prototypes": prototypes, "formulas": "lapse ~ flag", "set": {"bias": [0.4, 0.6]}}
    fit = catbayes.fit(trials, "mixture", draws=25, max_iterations=1, progress=False, **options)
    save(fit, tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, fit)
    pd.testing.assert_frame_equal(catbayes.trials_of(loaded), trials)
    assert list(az.from_netcdf(tmp_path / "fit.nc")["posterior"]["participant"]) == list(people.values())
    assert_allclose(probabilities(trials, loaded), fit["scores"]["probability"], atol=1e-12)
    pd.testing.assert_frame_equal(catbayes.compare([loaded]), catbayes.compare([fit]))


@pytest.mark.parametrize("formulas", [(), ("decay ~ phase", "lapse ~ log(age) + condition")])
def test_a_reloaded_fit_predicts_new_trials(formulas, tmp_path):
    def with_covariates(table):
        return table.assign(phase=table["trial"] % 2, age=20 + table["participant"].str[1].astype(int))

    fit = catbayes.fit(
        with_covariates(small_study()),
        "forgetting",
        formulas=formulas,
        draws=25,
        max_iterations=1,
        progress=False,
    )
    save(fit, tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    # Two of the people, in another order, on new stimuli, and for only part of the fitted segments.
    new = with_covariates(small_design(seed=5)).query("participant in ['p3', 'p1'] and segment < 3")
    new = new.iloc[::-1].assign(x1=lambda t: 0.5 * t["x1"]).reset_index(drop=True)
    oracle, unit = Oracle(new, "forgetting"), new["participant"].str[1].astype(int)
    whole = pd.concat([new, new.iloc[:1].assign(segment=3)], ignore_index=True)  # for the fit's coding
    draws = [
        oracle.probabilities(values_from_links(whole, [*unit, 0], posterior_links(fit, *index))[:-1])
        for index in np.ndindex(4, 25)
    ]
    assert_allclose(probabilities(new, loaded), np.mean(draws, axis=0), atol=1e-9)
    simulated = catbayes.simulate(new, loaded, seed=1)
    assert simulated["response"].notna().all() and simulated["x1"].equals(new["x1"])
    assert simulated.equals(catbayes.simulate(new, fit, seed=1))


def test_a_fit_refuses_trials_that_it_cannot_predict():
    with pytest.raises(InputError, match="categories"):
        catbayes.predict(small_design(n_categories=3), small_fit())
    for options in ({"set": {"decay": 1}}, {"learning": False}, {"prototypes": pd.DataFrame({"x1": [0, 1]})}):
        with pytest.raises(InputError, match="its own settings"):
            catbayes.predict(small_design(), small_fit(), **options)


def test_other_files_are_refused(tmp_path):
    newer = small_fit().copy()
    newer.attrs = {**newer.attrs, "format_version": 99}
    save(newer, tmp_path / "newer.nc")
    save(xr.DataTree(xr.Dataset({"x": 1})), tmp_path / "other.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "newer.nc").read_bytes()[:5000])
    for name, message in [
        ("newer", "Upgrade"),
        ("other", "not a catbayes"),
        ("cut", "damaged"),
        ("no", "no saved"),
    ]:
        with pytest.raises(InputError, match=message):
            load(tmp_path / f"{name}.nc")
