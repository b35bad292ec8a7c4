"""What must hold for any model. Every registered one is tested, and the manual's examples too."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import catbayes as cb
from catbayes.families.defined.model import DefinedModel
from catbayes.families.design import Design
from catbayes.families.registry import BUILT_IN
from catbayes.specification.building import build_hierarchy
from catbayes.trials import validate
from designs import finite_differences, probabilities, random_trials, small_study
from oracle import Oracle

EXAMPLES = ("drifting", "sticky")
DESIGNS = [(["binary", "continuous", "text"], 3), (["binary", "continuous", "text"], 2), (["continuous", "binary"], 2)]


class Case:
    """A model on the most awkward design that it accepts, with parameters from its priors."""

    def __init__(self, family):
        self.family, rng = family, np.random.default_rng(3)
        self.options = {"traces": "latest"} if "traces" in family.options else {}
        for kinds, n_categories in DESIGNS:
            self.trials = random_trials(rng, kinds, n_categories)
            design = Design(self.trials, cb.model_settings(family, **self.options).options)
            try:
                family.refuse_design(design)
                break
            except cb.InputError:
                continue
        self.values = {
            own.name: family.starts(own, design, 1, rng)[0] if own.choices is None else list(own.choices_on(design))[-1]
            for own in cb.model_settings(family, free="bias").estimated
        }

    def probabilities(self, trials, model=None, **values):
        return probabilities(trials, model or self.family, set=self.values | values, **self.options)

    def later(self):
        """Each run's trials after its first few, which come first in no particular order."""
        runs = self.trials.groupby(["participant", "run"])["trial"]
        return (runs.rank() > 5).to_numpy(), (runs.rank() == 5).to_numpy()


@pytest.fixture(scope="module", params=[*BUILT_IN, *EXAMPLES])
def case(request, example):
    return Case(BUILT_IN.get(request.param) or example(request.param)[request.param])


def test_python_and_compiled_code_agree(case):
    found = case.probabilities(case.trials)
    if isinstance(case.family, DefinedModel):
        expected = case.probabilities(case.trials, case.family.in_python())
    else:
        values = {name: own if len(own) > 1 else own[0] for name, own in case.values.items()}
        expected = Oracle(case.trials, case.family.name, **case.options).probabilities(values)
    assert_allclose(found, expected, rtol=0, atol=1e-10)
    assert_allclose(found.sum(axis=1), 1)
    assert case.family.name == "guessing" or found.std(axis=0).min() > 1e-3


def test_relabelled_categories_change_nothing(case):
    labels = list(case.trials["response"].cat.categories)
    renamed = dict(zip(labels, labels[::-1], strict=True))
    other = validate(
        case.trials.assign(**{c: case.trials[c].astype("str").map(renamed) for c in ("feedback", "response")})
    )
    # Parameters that say which side is which category must turn with the labels.
    turned = {"bias": lambda own: own[::-1], "corner": renamed.get}
    turned |= dict.fromkeys(["side", "offset", *["weight"] * ("offset" in case.values)], np.negative)
    values = {name: turn(case.values[name]) for name, turn in turned.items() if name in case.values}
    assert_allclose(case.probabilities(other, **values)[:, ::-1], case.probabilities(case.trials), rtol=0, atol=1e-12)


def test_no_prediction_sees_its_own_response_or_a_later_one(case):
    later, own = case.later()
    response = case.trials["response"]
    changed = pd.Categorical.from_codes((response.cat.codes + 1) % len(response.cat.categories), dtype=response.dtype)
    other = case.trials.assign(response=response.mask(later | own, changed))
    before, after = case.probabilities(case.trials), case.probabilities(other)
    assert_array_equal(before[~later], after[~later])
    assert (before != after).any() == case.family.depends_on_responses


def test_the_order_of_later_trials_changes_no_earlier_one(case):
    later, _ = case.later()
    columns, other = ["feedback", "response", *case.trials.attrs["features"]], case.trials.copy()
    for rows in case.trials[later].groupby(["participant", "run"]).groups.values():
        other.loc[rows, columns] = case.trials.loc[np.roll(rows, 1), columns].set_axis(rows)
    before, after = case.probabilities(case.trials), case.probabilities(other)
    assert_allclose(after[~later], before[~later], rtol=0, atol=1e-13)
    assert case.family.name == "guessing" or not np.allclose(after[later], before[later])


def test_lanes_are_independent_and_any_gradient_is_right(case):
    hierarchy = build_hierarchy(case.trials, cb.model_settings(case.family, free="bias", **case.options))
    likelihood, vectors = hierarchy.likelihood, hierarchy.prior_vectors()
    together = likelihood.probabilities(0, vectors[:, 0])
    alone = [likelihood.probabilities(0, vector[None])[..., 0] for vector in vectors[:, 0]]
    assert_allclose(together, np.stack(alone, axis=-1), rtol=0, atol=1e-13)
    if likelihood.smooth:
        x, choices = np.split(vectors[0], [likelihood.size], axis=1)
        total, gradient = likelihood.objective(vectors[0])
        p = likelihood.mean_probabilities(vectors[:1])[np.arange(len(case.trials)), case.trials["response"].cat.codes]
        assert total == pytest.approx(np.log(p[case.trials["response"].notna()]).sum())
        expected = finite_differences(lambda x: likelihood.objective(np.hstack([x, choices]))[0], x)
        assert_allclose(gradient[:, : likelihood.size], expected, rtol=1e-4, atol=1e-5)


def test_a_fit_survives_saving(case, tmp_path):
    trials = small_study(people=2, blocks=3)
    fit = cb.fit(trials, case.family, draws=25, max_iterations=1, learning=False, progress=False)
    cb.save(fit, tmp_path / "fit.nc")
    loaded = cb.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, fit)
    assert_allclose(probabilities(trials, loaded), fit["scores"]["probability"], atol=1e-12)
    pd.testing.assert_frame_equal(cb.participant_estimates(loaded), cb.participant_estimates(fit))
    assert cb.simulate(trials, loaded, seed=1).equals(cb.simulate(trials, fit, seed=1))
    assert -len(trials) < cb.compare([loaded])["elpd_loo"][0] < 0
