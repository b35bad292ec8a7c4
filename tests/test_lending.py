"""Who is offered which options."""

import tomllib
from dataclasses import replace

import pytest

import catbayes as cb
from catbayes.families.registry import OFFERS
from catbayes.specification.building import build_hierarchy
from catbayes.specification.lending import as_written, borrower, lend, loan_of, offered, subsets
from catbayes.specification.variants import resolve_models
from catbayes.trials import validate
from designs import small_study

ALL = list(OFFERS)
SCALED = {"name": "scaled", "model": "exemplar", "free": "response_scaling"}


@pytest.fixture(scope="module")
def trials():
    return validate(small_study())


def offers(trials, models, **options):
    contenders = resolve_models(models, options, trials)
    return {own.name: offered(own, contenders, trials) for own in contenders}


def test_everybody_is_offered_all_that_they_can_take(trials):
    assert offers(trials, None) == {"prototype": ["lapse", "every"], "exemplar": ALL, "forgetting": ALL, "mixture": ALL}
    assert offers(trials, "prototype,mixture", prototypes="modal") == {"prototype": ["lapse"], "mixture": ALL}


@pytest.mark.parametrize(
    ("given", "withheld"),
    [
        ({"set": {"response_scaling": 1}}, "scaling"),
        ({"free": "response_scaling"}, "scaling"),
        ({"set": {"lapse": 0.05}}, "lapse"),
        ({"formulas": "lapse ~ 1"}, "lapse"),
        ({"learning": False}, "lapse"),
        ({"traces": "latest"}, "every"),
    ],
)
def test_what_the_user_set_is_left_alone(trials, given, withheld):
    rest = [option for option in ALL if option != withheld]
    assert offers(trials, "exemplar,forgetting", **given) == {"exemplar": rest, "forgetting": rest}


def test_options_that_the_design_cannot_show_are_not_offered(trials):
    once = trials.drop_duplicates(["participant", "x1", "x2", "x3"]).assign(segment=1)
    assert offers(once, "exemplar,forgetting")["exemplar"] == ["scaling"]


def test_two_variants_of_one_model_are_not_made_the_same(trials):
    found = offers(trials, ["exemplar", SCALED, "forgetting"])
    assert found == {"exemplar": ["lapse", "every"], "scaled": ["lapse", "every"], "forgetting": ALL}
    assert offers(trials, ["exemplar", SCALED | {"metric": "euclidean"}])["exemplar"] == ALL


@pytest.mark.parametrize("joint", "_-")
def test_a_variant_knows_its_account_and_equals_what_a_user_would_write(trials, joint):
    account = cb.model_settings("forgetting_mixture", free="bias", formulas="decay ~ 1")
    for options in subsets(ALL):
        variant = lend(account, options, trials, joint)
        assert loan_of(variant) == ("forgetting_mixture", options) and borrower(variant) == account
    written = tomllib.loads("\n".join(as_written(option, trials, account.family) for option in ALL))
    plain = cb.model_settings("exemplar")
    assert replace(lend(plain, ALL, trials), name="exemplar", lent=()) == cb.model_settings("exemplar", **written)


def test_a_prior_on_the_lapse_survives_the_loan(trials):
    assert trials["condition"].nunique() == 2
    account = cb.model_settings("exemplar", priors={"lapse_mean": "Normal(-5, 0.1)"})
    effects = {own.name: own for own in build_hierarchy(trials, lend(account, ["lapse"], trials)).effects}
    assert [str(mean.prior) for mean in effects["lapse"].means] == 2 * ["Normal(-5, 0.1)"]
    assert "lapse_slope" in effects


def test_only_format_1_shows_a_loan_by_its_name():
    named = cb.model_settings("exemplar", name="exemplar_lapse", formulas="lapse ~ segment")
    assert loan_of(named) == ("exemplar_lapse", ())
    assert loan_of(replace(named, format_version=1)) == ("exemplar", ("lapse",))
    assert loan_of(replace(named, format_version=1, formulas=())) == ("exemplar_lapse", ())
