import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from catbayes import InputError, Prior, model_settings
from catbayes.capacity.settings import Settings as CapacitySettings
from catbayes.cli import main
from catbayes.datasets.demo import demo_trials
from catbayes.running.options import Running, Sampling
from catbayes.specification.settings import Settings
from catbayes.trials import study_text, write_csv
from catbayes.trials.options import ReadOptions
from catbayes.workflows.analysis import analyse


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("gcm", {}, "Unknown model"),
        ("exemplar", {"metrik": "euclidean"}, "Unknown option"),
        ("exemplar", {"metric": "chebyshev"}, "cityblock, euclidean"),
        ("exemplar", {"free": "lapse"}, "Unknown free parameter"),
        ("exemplar", {"set": {"decay": 1}}, "has no decay"),
        ("exemplar", {"set": {"sensitivity": "1,5"}}, "one number"),
        ("exemplar", {"set": {"sensitivity": "nan"}}, "finite"),
        ("exemplar", {"set": {"lapse": 1.5}}, "between 0 and 1"),
        ("exemplar", {"set": {"attention": "0.5,0.2"}}, "sum to 1"),
        ("exemplar", {"set": {"bias": "0.5,0.5"}, "free": "bias"}, "both free and set"),
        ("exemplar", {"set": {"lapse": True}}, "numbers"),
        ("exemplar", {"format_version": 1}, "Unknown option"),
        ("exemplar", {"prototypes": {"A": 1}}, "prototype of A"),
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


@pytest.mark.parametrize("options", [Settings, Sampling, Running, ReadOptions, CapacitySettings])
def test_any_value_of_any_option_is_accepted_for_good_or_refused_with_a_message(options):
    values = ["no", "", 0, 1, -1, 2.5, 10**400, np.nan, True, b"x", [], [1], [["a"]], ["a=b"], {"a": []}, {1: 2}, ...]
    for name in options.declared():
        for value in [*values, np.arange(3), np.array(1), np.int64(30), np.True_]:
            try:
                plain = options.checked({name: value})
            except InputError:
                continue
            json.dumps(plain, allow_nan=False)
            assert options.checked(plain) == plain


@pytest.mark.parametrize(
    ("table", "name", "value", "typed"),
    [
        ("model", "learning", "no", None),
        ("model", "priors", ["Normal(0, 1)"], None),
        ("model", "set", 1, None),
        ("model", "formulas", 3, None),
        ("model", "metric", "manhattan", "manhattan"),
        ("variants", "name", 1, None),
        ("analysis", "cores", 0, "0"),
        ("analysis", "draws", "many", "many"),
        ("analysis", "seed", True, None),
        (None, "overwrite", "no", None),
    ],
)
def test_python_a_study_file_and_the_command_line_refuse_alike(table, name, value, typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials, variant = demo_trials(2, 28), {"model": "exemplar", name: value}
    with pytest.raises(InputError, match=name) as refusal:
        analyse(trials, "out", **({"models": [variant]} if table == "variants" else {name: value}))
    write_csv(trials, "trials.csv")
    written = {"data": {"path": "trials.csv"}, table: [variant] if table == "variants" else {name: value}}
    (tmp_path / "study.toml").write_text(study_text(written))
    for arguments in [["study.toml"]] * bool(table) + [["trials.csv", f"--{name}", typed]] * bool(typed):
        result = CliRunner().invoke(main, ["analyse", *arguments, "--out", "out"], catch_exceptions=False)
        assert result.exit_code == 2 and str(refusal.value) in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text", ["[[model]]", "[[analysis]]", "[variants]", '[[variants]]\nname = "a"', "[analysis]\nmodels = [1]"]
)
def test_a_study_file_of_the_wrong_shape_is_refused(text, tmp_path):
    (tmp_path / "study.toml").write_text(f'[data]\npath = "trials.csv"\n{text}\n')
    result = CliRunner().invoke(main, ["check", str(tmp_path / "study.toml")], catch_exceptions=False)
    assert result.exit_code == 2 and "study.toml" in result.stderr


def test_an_old_fit_s_format_passes_to_no_new_fit_or_study_file():
    old = replace(model_settings("exemplar"), format_version=1)
    assert model_settings(old) == model_settings("exemplar") and "format_version" not in old.as_dict()
