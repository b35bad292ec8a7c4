import json

import pytest

from catbayes import InputError, Prior, model_settings
from catbayes.settings import Sampling


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("gcm", {}, "Unknown model"),
        ("exemplar", {"metrik": "euclidean"}, "Unknown option"),
        ("exemplar", {"metric": "chebyshev"}, "cityblock, euclidean"),
        ("exemplar", {"free": "decay"}, "Unknown free parameter"),
        ("exemplar", {"set": {"decay": 1}}, "has no decay"),
        ("exemplar", {"set": {"sensitivity": "1,5"}}, "one number"),
        ("exemplar", {"set": {"sensitivity": "nan"}}, "finite"),
        ("exemplar", {"set": {"lapse": 1.5}}, "between 0 and 1"),
        ("exemplar", {"set": {"attention": "0.5,0.2"}}, "sum to 1"),
        ("exemplar", {"set": {"bias": "0.5,0.5"}, "free": "bias"}, "both free and set"),
        ("exemplar", {"name": "../up"}, "cannot name"),
        ("prototype", {"free": "response_scaling"}, "cannot be told apart"),
        ("prototype", {"free": "background"}, "has no background"),
        ("forgetting", {"memory": "all"}, "cannot be identified"),
        ("mixture", {"set": {"prototype_share": 1}, "free": "background"}, "cannot be identified"),
    ],
)
def test_bad_settings_are_refused_with_the_reason(model, options, message):
    with pytest.raises(InputError, match=message):
        model_settings(model, **options)


def test_settings_survive_json():
    settings = model_settings(
        "mixture",
        free="response_scaling, bias",
        set={"attention": "0.25,0.75"},
        formulas="lapse ~ age",
        priors={"lapse_sd": Prior("HalfNormal", sigma=2)},
        prototypes={"A": {"x1": 0}, "B": {"x1": "red"}},
    )
    assert model_settings(**json.loads(json.dumps(settings.as_dict()))) == settings
    assert (settings.free, settings.set) == (("bias", "response_scaling"), {"attention": (0.25, 0.75)})
    assert model_settings(settings, metric="euclidean", kernel=None).free == settings.free


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": 1.5}, {"draws": 3}, {"max_iterations": 0}])
def test_bad_sampling_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Sampling(**options)


def test_priors_read_back_as_written():
    assert str(Prior.parse(" StudentT(3, mu=-1.5, sigma=2e-1) ")) == "StudentT(3, mu=-1.5, sigma=0.2)"


@pytest.mark.parametrize("text", ["", "Normal", "Normal(0, 1", "Gauss(0, 1)", "Normal(0, abs(1))", "pm.Normal(0)"])
def test_unreadable_priors_are_refused(text):
    with pytest.raises(InputError, match="prior"):
        Prior.parse(text)
