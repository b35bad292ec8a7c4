"""The standard learners against other people's programs and published values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import catbayes as cb
from catbayes.families.rational import student_density
from catbayes.trials import validate

# The reference's names for our parameters and options.
NAMES = {
    "alcove": {"c": "sensitivity", "phi": "decisiveness", "lw": "learning_rate", "la": "attention_rate"},
    "sustain": {"r": "focus", "beta": "competition", "d": "decisiveness", "eta": "learning_rate"},
    "delta": {"rate": "learning_rate", "phi": "decisiveness"},
    "rational": {
        "coupling": "coupling",
        "s_feature": "feature_prior",
        "s_label": "label_prior",
        "gamma": "response_scaling",
    },
    "rules": {"epsilon": "lapse", "switch_wrong": "switch_wrong", "switch_right": "switch_right"},
}
OPTIONS = {"alcove": ["nodes", "choice", "teacher", "attention_sum"], "delta": ["cues", "constant", "absent"]}
CASES = {"alcove": 12, "sustain": 6, "delta": 4, "rational": 2, "rules": 2}


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: pd.read_csv(shared / "reference" / "learners" / f"{name}.csv")


def assert_matches(reference, name, case, model, **options):
    expected = reference(f"{name}_expected").query("case == @case['case']").dropna(axis=1, how="all")
    predicted = cb.predict(validate(reference(f"trials_{case['trials']}")), model, **options)
    found = expected[["participant", "trial"]].merge(predicted)
    assert len(found) == len(expected) > 0
    assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), rtol=0, atol=1e-10)


@pytest.mark.parametrize(("model", "row"), [(model, row) for model, n in CASES.items() for row in range(n)])
def test_every_reference_case(reference, model, row):
    cases = reference(f"{model}_cases")
    case = cases.iloc[row].to_dict()
    options = {name: case[name] for name in OPTIONS.get(model, ())} | {
        "rate": "published" if model in OPTIONS else None
    }
    assert len(cases) == CASES[model]
    assert_matches(
        reference, model, case, model, set={ours: case[own] for own, ours in NAMES[model].items()}, **options
    )


@pytest.mark.parametrize("number", [1, 2, 6, 7, 11, 12])
def test_alcove_as_a_user_would_write_it(reference, example, number):
    case = reference("alcove_cases").iloc[number - 1].to_dict()
    values = {"c": case["c"], "phi": case["phi"], "weight_rate": case["lw"], "attention_rate": case["la"]}
    assert_matches(reference, "alcove", case, example("plain_alcove")["alcove"], set=values)


def test_the_rational_models_density(reference):
    for row in reference("rational_density_expected").fillna("").itertuples():
        members = np.array(str(row.members).split(), float)
        prior = row.mu0, row.sigma0, row.kappa0, row.nu0
        found = student_density(row.x, len(members), members.sum(), (members**2).sum(), prior)
        assert found == pytest.approx(row.density, abs=1e-10)


TYPES = ["00001111", "00111100", "00011011", "00010111", "00011110", "01101001"]


def six_types(halves, orders=400):
    """Sixteen blocks that each show the eight stimuli twice. In the first `halves` blocks, once in each half."""
    rng = np.random.default_rng(0)
    shown = rng.permuted(np.tile(np.arange(8), (6, orders, 16, 2, 1)), axis=-1).reshape(6, orders, 16, 16)
    shown[:, :, halves:] = rng.permuted(shown[:, :, halves:], axis=-1)
    kind, person, block, _ = np.indices(shown.shape).reshape(4, -1)
    shown, labels = shown.ravel(), np.array([list(own) for own in TYPES])
    columns = {"participant": kind * orders + person, "type": kind + 1, "segment": block + 1}
    columns |= {f"x{m + 1}": shown >> (2 - m) & 1 for m in range(3)}
    return validate(
        pd.DataFrame(columns | {"feedback": np.where(labels[kind, shown] == "0", "A", "B")}), need_responses=False
    )


@pytest.mark.parametrize(
    ("model", "values", "options", "sse", "allowed"),
    [
        ("alcove", (5.8219, 1.9539, 0.0754, 0.9856), {"rate": "published"}, 0.142, 0.004),
        (
            "alcove",
            (6.33, 0.011, 0.179, 0.409),
            {"rate": "published", "choice": "background", "attention_sum": "one"},
            0.062,
            0.004,
        ),
        ("sustain", (9.01245, 1.252233, 16.924073, 0.092327), {}, 0.065, 0.02),
    ],
)
def test_the_six_types(reference, model, values, options, sse, allowed):
    trials = six_types(16 if model == "sustain" else 1)
    p = cb.predict(trials, model, set=dict(zip(NAMES[model].values(), values, strict=True)), **options)
    errors = p["p_B"].where(trials["feedback"] == "A", p["p_A"]).groupby([trials["type"], trials["segment"]]).mean()
    human = reference("six_types_curves")["human"].to_numpy()
    assert ((errors.to_numpy() - human) ** 2).sum() == pytest.approx(sse, abs=allowed)
    by_type = errors.groupby("type").mean()
    assert by_type[1] < by_type[2] < by_type[[3, 4, 5, 6]].min()


def test_the_delta_rule_tends_to_gluck_and_bowers_weights():
    rng, n = np.random.default_rng(0), 200_000
    rare = rng.random(n) < 0.25
    cues = rng.random((n, 4)) < np.where(rare[:, None], [0.6, 0.4, 0.3, 0.2], [0.2, 0.3, 0.4, 0.6])
    table = pd.DataFrame(1 * cues, columns=list("abcd")).assign(feedback=np.where(rare, "R", "C"))[cues.any(axis=1)]
    trials = cb.read_trials(table.assign(participant="p"), features=list("abcd"), need_responses=False)
    p = cb.predict(trials, "delta", cues="raw", rate="published", set={"learning_rate": 0.002, "decisiveness": 0.5})
    late = (trials.index > n // 10) & (trials[list("abcd")].sum(axis=1) == 1)
    weights = np.log(p["p_R"] / p["p_C"])[late].groupby(trials[list("abcd")].idxmax(axis=1)).mean()
    assert_allclose(weights, [0.430, -0.043, -0.306, -0.771], atol=0.02)


BOUNDS = {
    "one_dimensional": ("one_dimensional", {}),
    "conjunctive": ("conjunctive", {"corner": "B"}),
    "general_linear": ("linear_bound", {}),
}


@pytest.mark.parametrize("people", [4, pytest.param(44, marks=pytest.mark.slow)])
def test_bounds_fit_as_well_as_crossleys_own_under_their_conventions(shared, reference, people):
    stored = reference("bounds_crossley_expected")
    stored = stored[stored["subject"].isin(stored["subject"].unique()[:people])]
    study = Path(__file__).parents[1] / "analyses" / "studies" / "crossley_2cat.toml"
    trials = cb.read_trials(study, folder=shared / "data" / "crossley_2cat")
    trials = trials.assign(
        subject=trials["participant"].astype(int), block=trials.groupby("participant").cumcount() // 100
    )
    trials = trials.merge(stored[["subject", "block"]].drop_duplicates()).dropna(subset="response")
    blocks = trials.groupby(["subject", "block"])[["x", "y"]]
    scaled = (trials[["x", "y"]] - blocks.transform("min")) / (blocks.transform("max") - blocks.transform("min"))
    table = scaled.set_axis(["x1", "x2"], axis=1).join(trials[["response", "feedback"]])
    table = validate(table.assign(participant=trials["subject"] * 100 + trials["block"]))
    gaps = []
    for theirs, (ours, fixed) in BOUNDS.items():
        fits = cb.point_fit(table, ours, loss="nll", clip=3, set=fixed | {"lapse": 0})
        own = stored[stored["model"] == theirs]
        gaps += list(
            fits.set_index(fits["participant"].astype(int))["loss"][own["subject"] * 100 + own["block"]]
            - own["nll"].to_numpy()
        )
    assert len(gaps) == 9 * people and np.mean(np.array(gaps) <= 0.01) >= 0.99


def test_lone_clusters_that_share_a_column_part_when_one_grows():
    """Six trials of weak coupling leave three copies each of two clusters. One then grows, and the others must stay."""
    table = pd.DataFrame({"participant": 1, "x1": [0, 1] * 3 + [0, 0], "segment": [1] * 6 + [2] * 2})
    trials = validate(table.assign(feedback=np.where(table["x1"], "B", "A")), need_responses=False)
    coupling = pd.DataFrame({"segment": [1, 2], "coupling": [0.01, 0.9]})
    p = cb.predict(
        trials, "rational", parameters=coupling, set={"feature_prior": 1, "label_prior": 1, "response_scaling": 1}
    )
    # Size, times the feature's probability, times A's: the pair, two lone As, three lone Bs, and a new cluster.
    fit = np.array([0.9 * 2 * 3 / 4, 0.9 * 2 * 2 / 3, 0.9 * 3 * 1 / 3, 0.1 / 2])
    assert p["p_A"].iloc[-1] == pytest.approx(fit @ [3 / 4, 2 / 3, 1 / 3, 1 / 2] / fit.sum())
