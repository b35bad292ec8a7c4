from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from catbayes import InputError, build_model, model_settings
from catbayes.specification.building import build_hierarchy
from catbayes.trials import validate
from designs import small_study


@pytest.fixture(scope="module")
def trials():
    study = small_study(people=6)
    person = study["participant"].str[1].astype(int)
    return study.assign(
        age=20 + person**2,
        group=np.where(person < 3, "old", "young"),
        phase=np.where(study["trial"] % 2, "odd", "even"),
        site="here",
        gappy=person.mask(person == 2),
    )


def hierarchy(trials, *formulas, model="forgetting", **options):
    return build_hierarchy(trials, model_settings(model, formulas=formulas, **options))


def effects(trials, formula, **options):
    found = hierarchy(trials, formula, **options).effects
    return {effect.name: effect for effect in found if formula.split()[0] in effect.moves}


def designs(effect):
    return {mean.name: mean.predictors[:, 0] for mean in effect.means}


def test_between_person_terms_move_the_mean(trials):
    (effect,) = effects(trials, "decay ~ group + age").values()
    found, squares = designs(effect), np.arange(6) ** 2
    assert list(found) == ["decay_mean", "decay_by_group_young", "decay_by_age"]
    assert_allclose(list(found.values()), [np.ones(6), [0, 0, 0, 1, 1, 1], squares - squares.mean()])


def test_within_person_terms_get_coefficients_of_their_own(trials):
    found = effects(trials, "sensitivity ~ segment + phase")
    assert list(found) == ["sensitivity", "sensitivity_slope", "sensitivity_phase_odd"]
    assert_allclose(found["sensitivity_slope"].within, (trials["segment"] - 2) / 2)
    assert_allclose(found["sensitivity_phase_odd"].within, trials["trial"] % 2)


def test_a_formula_replaces_the_default_terms(trials):
    found = effects(trials, "sensitivity ~ 1")
    assert list(found) == ["sensitivity"] and not found["sensitivity"].means[0].by_condition


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("decay ~ group * segment", [[1] * 6, [0, 0, 0, 1, 1, 1]]),
        ("decay ~ 0 + group + group:segment", [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]),
        ("decay ~ segment:group", [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]),
    ],
)
def test_an_interaction_moves_the_mean_of_one_slope(trials, formula, expected):
    found = effects(trials, formula)
    assert list(found) == ["decay", "decay_slope"]
    assert_allclose(list(designs(found["decay_slope"]).values()), expected)
    assert_allclose(found["decay_slope"].within, (trials["segment"] - 2) / 2)


def test_the_printed_formulas_give_the_default_model(trials):
    default = hierarchy(trials)
    again = hierarchy(trials, *default.formulas())

    def structure(found):
        return {
            e.name: (np.hstack([m.predictors for m in e.means]).tolist(), {str(m.prior) for m in e.means})
            for e in found.effects
        }

    assert structure(again) == structure(default)


@pytest.mark.parametrize("terms", ["age + log(age)", "log(age) + age"])
def test_a_column_and_its_log_are_both_centred(trials, terms):
    found, age = designs(effects(trials, f"decay ~ {terms}")["decay"]), 20 + np.arange(6) ** 2
    assert_allclose(found["decay_by_age"], age - age.mean())
    assert_allclose(found["decay_by_log_age"], np.log(age) - np.log(age).mean())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("decay", "Write it like"),
        ("decay ~ age +* group", "Cannot read"),
        ("decay ~ height", "not a column"),
        ("decay ~ response", "from itself"),
        ("decay ~ site", "one value"),
        ("decay ~ gappy", "is empty"),
        ("decay ~ log(x1)", "positive"),
        ("decay ~ log(group)", "log"),
        ("decay ~ (1 | participant)", r"Leave \| out"),
        ("decay ~ age | group", r"Leave \| out"),
        ("decay ~ participant + age", "cannot be identified"),
        ("decay ~ 0 + age", "needs an intercept"),
        ("decay ~ 0", "cannot be identified"),
        ("prototype_share ~ age", "cannot take"),
    ],
)
def test_bad_formulas_are_refused(trials, formula, message):
    with pytest.raises(InputError, match=message):
        hierarchy(trials, formula)


@pytest.mark.parametrize("form", ["{}", "{{{}}}", "I({})", "C({})", "log({})", "`{}`", "C(age, {})", "age:{}"])
def test_formulas_run_no_code(trials, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        hierarchy(trials, "decay ~ " + form.format("open('ran', 'w')"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"decay": "Normal(0, 1)"}, "It has: "),
        ({"decay_sd": "Normal(0, 1)"}, "negative"),
        ({"attention_mean": "Normal(0, 1)"}, "ZeroSumNormal"),
        ({"decay_mean": "Normal(0, sd=5)"}, "cannot use"),
    ],
)
def test_bad_priors_are_refused(trials, priors, message):
    with pytest.raises(InputError, match=message):
        build_model(trials, "forgetting", priors=priors)


@pytest.mark.parametrize(("share", "idle"), [(0, "prototype_sensitivity"), (1, "sensitivity")])
def test_the_idle_half_of_a_mixture_cannot_be_estimated(trials, share, idle):
    with pytest.raises(InputError, match=f" {idle} has no effect"):
        hierarchy(trials, model="mixture", set={"prototype_share": share})


def test_slopes_need_several_scored_segments(trials):
    last = trials.assign(response=trials["response"].where(trials["segment"] == 3))
    found = [hierarchy(trials), hierarchy(last), hierarchy(trials, learning=False)]
    assert ["sensitivity_slope" in own.coordinates for own in found] == [True, False, False]


def test_printing_shows_every_parameter_formula_and_prior(trials):
    priors = {"decay_by_age": "Laplace(0, 0.1)"}
    model = build_model(trials, "forgetting_mixture", formulas="decay ~ age", priors=priors, free="bias")
    text = str(model)
    assert "decay ~ age" in text and "decay_by_age ~ Laplace(0, 0.1)" in text
    assert all(f"{rv.name} ~ " in text for rv in model.free_RVs if not rv.name.endswith("_z"))
    assert all(f"{variable.name} (" in text for variable in model.deterministics)


def names(trials, formula, format_version=2):
    settings = replace(model_settings("forgetting", formulas=formula), format_version=format_version)
    found = build_hierarchy(validate(trials), settings).effects
    return [mean.name for effect in found if "decay" in effect.moves for mean in effect.means]


def by_person(trials, *levels):
    return np.array(levels)[trials["participant"].str[1].astype(int) % len(levels)]


@pytest.mark.parametrize("column", ["Group", "condition"])
def test_a_categoricals_first_level_is_the_reference(trials, column):
    table = trials.assign(**{column: pd.Categorical(by_person(trials, "patient", "well"), ["none", "well", "patient"])})
    found = designs(effects(validate(table), f"decay ~ {column}")["decay"])
    assert list(found) == ["decay_mean", f"decay_by_{column}_patient"]
    assert_allclose(found[f"decay_by_{column}_patient"], [1, 0] * 3)


@pytest.mark.parametrize(
    "form", ["reference='young'", '"young"', "contr.treatment(base='young')", "Treatment('young')"]
)
def test_a_formula_can_name_the_reference(trials, form):
    found = designs(effects(trials, f"decay ~ C(group, {form})")["decay"])
    assert_allclose(found["decay_by_C_group_old"], [1, 1, 1, 0, 0, 0])
    with pytest.raises(InputError, match=r"no level 'young'.*'even', 'odd'"):
        hierarchy(trials, f"decay ~ C(phase, {form})")


@pytest.mark.parametrize(
    ("term", "name"),
    [
        ("C(set.size)", "C_set_size_4"),
        ("C(set.size, reference=4)", "C_set_size_2"),
        ("log(set.size)", "log_set_size"),
        ("C(`Set.Size`)", "C_set_size_4"),
        ("log(`age (years)`)", "log_age_years"),
        ("GROUP", "group_young"),
    ],
)
def test_columns_are_found_as_the_reader_finds_them(trials, term, name):
    table = trials.assign(**{"set.size": by_person(trials, 2, 4), "age (years)": trials["age"]})
    assert names(table, f"decay ~ {term}") == ["decay_mean", f"decay_by_{name}"]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["<30", ">30"], ["lt_30", "gt_30"]),
        (["+", "-"], ["plus", "minus"]),
        (["30-50", "<30", ">30"], ["30_50", "lt_30", "gt_30"]),
        (["A", "A+", "A-"], ["A", "A_plus", "A_minus"]),
        (["a b", "a-b"], ["a_space_b", "a_minus_b"]),
        (["✓", "✗"], ["check_mark", "ballot_x"]),
    ],
)
def test_levels_that_are_symbols_get_distinct_readable_names(trials, levels, expected):
    found = designs(effects(trials.assign(z=by_person(trials, *levels)), "decay ~ 0 + z")["decay"])
    assert list(found) == [f"decay_by_z_{name}" for name in expected]
    assert_allclose(list(found.values()), [np.arange(6) % len(levels) == index for index in range(len(levels))])


@pytest.mark.parametrize("labels", [("1:3", "3:1"), ("a:b", "c"), ("a]:x[", "b")])
@pytest.mark.parametrize("terms", ["0 + condition + condition:segment", "condition:segment", "condition * phase"])
def test_a_colon_in_a_label_changes_nothing(trials, labels, terms):
    def structure(*levels):
        found = effects(trials.assign(condition=by_person(trials, *levels)), f"decay ~ {terms}")
        return {name: [mean.predictors.tolist() for mean in effect.means] for name, effect in found.items()}

    assert structure(*labels) == structure("a", "b")


@pytest.mark.parametrize(
    ("levels", "terms", "released"),
    [
        (["well", "patient"], "z", ["decay_mean", "decay_by_z_well"]),
        (["<30", ">30"], "z", ["decay_mean", "decay_by_z_30"]),
        (["a:1", "b:2"], "z:segment", ["decay_mean", "decay_z_a_1_segment_mean", "decay_z_b_2_segment_mean"]),
    ],
)
def test_a_format_1_fit_keeps_the_names_that_it_was_saved_with(trials, levels, terms, released):
    table = trials.assign(z=pd.Categorical(by_person(trials, *levels), levels))
    assert names(table, f"decay ~ {terms}", 1) == released != names(table, f"decay ~ {terms}")
