"""Random designs and small simulated studies, and the oracle's reading of named parameters."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

import catbayes
from catbayes.trials import validate
from oracle import Oracle, coded_segments

MODELS = {
    "prototype": ["sensitivity"],
    "exemplar": ["sensitivity"],
    "forgetting": ["sensitivity", "decay"],
    "mixture": ["sensitivity", "prototype_sensitivity", "prototype_share"],
    "forgetting_mixture": ["sensitivity", "prototype_sensitivity", "prototype_share", "decay"],
}
INVERSE_LINKS = {
    **dict.fromkeys(["sensitivity", "prototype_sensitivity", "decay", "response_scaling", "background"], np.exp),
    **dict.fromkeys(["lapse", "prototype_share"], expit),
    **dict.fromkeys(["attention", "bias"], softmax),
}


def feature_values(kind, n, rng):
    if kind == "text":
        return rng.choice(["red", "green", "blue"], n)
    return rng.integers(2, size=n).astype(float) if kind == "binary" else rng.normal(size=n)


def random_trials(rng, kinds=("binary", "continuous", "text"), n_categories=2, repeats=True, pooled=False):
    """Every irregularity at once, in shuffled rows. The last run teaches nothing, and one teaches only A."""
    labels = list("ABCD")[:n_categories]
    runs = [("007", "1", 18), ("007", "2", 7), ("7", "1", 14), ("7", "2", 4), ("c", "1", 5)]
    parts = [
        pd.DataFrame(
            {
                "participant": person,
                "run": run,
                "trial": np.cumsum(rng.choice([1, 1, 1, 2, 9], n)),
                "segment": 1 + np.arange(n) * 3 // n,
                "phase": np.arange(n) % 2,
                "condition": np.where((person == "7") & (np.arange(n) > 6), "late", "early"),
                "age": 20 + 7 * len(person),
            }
        )
        for person, run, n in runs
    ]
    table = pd.concat(parts, ignore_index=True)
    n = len(table)
    stimulus = rng.integers(5, size=n) if repeats else np.arange(n)
    for m, kind in enumerate(kinds):
        table[f"x{m + 1}"] = feature_values(kind, n, rng)[stimulus]
    taught = np.where(rng.random(n) < 0.8, stimulus % n_categories, rng.integers(-1, n_categories, size=n))
    taught[-9:-5], taught[-5:] = 0, -1
    table["feedback"] = pd.Categorical.from_codes(taught, labels)
    response = np.where(rng.random(n) < 0.1, -1, rng.integers(n_categories, size=n))
    table["response"] = pd.Categorical.from_codes(response, labels)
    if pooled:
        table["count"] = rng.choice([0, 1, 2, 5, 40], n)
    return validate(table.iloc[rng.permutation(n)].reset_index(drop=True))


class Case(NamedTuple):
    trials: pd.DataFrame
    model: str
    options: dict
    optional: list[str]
    oracle: Oracle
    rng: np.random.Generator


@st.composite
def cases(draw, model):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    options = {
        "memory": "past" if "forgetting" in model else one_of("past", "all"),
        "traces": one_of("latest", "every"),
        "metric": one_of("cityblock", "euclidean"),
        "kernel": one_of("exponential", "gaussian"),
        "forgetting": one_of("power", "exponential"),
        "prototypes": one_of("mean", "mean", "modal", "file"),
    }
    kinds = one_of(["binary"] * 3, ["continuous"] * 2, ["text"], ["binary", "continuous", "text"] * 2)
    pooled = options["memory"] == "all" and one_of(True, False)
    trials = random_trials(rng, kinds, one_of(2, 2, 3, 4), one_of(True, False), pooled)
    own = dict(options)
    if options["prototypes"] == "file":
        labels = list(trials["feedback"].cat.categories)
        table = pd.DataFrame({f"x{m + 1}": feature_values(k, len(labels), rng) for m, k in enumerate(kinds)})
        own["prototypes"] = dict(zip(labels, table.itertuples(index=False, name=None), strict=True))
        options["prototypes"] = table.assign(category=labels)
    possible = ["bias"] if model == "prototype" else ["bias", "response_scaling", "background"]
    optional = [name for name in possible if one_of(True, False)]
    return Case(trials, model, options, optional, Oracle(trials, model, **own), rng)


def random_values(case):
    """A value for each of the case's parameters, slopes included."""
    sizes = {"attention": len(case.trials.attrs["features"]), "bias": len(case.oracle.labels)}
    names = [*MODELS[case.model], "lapse", "attention", *case.optional]
    values = {name: INVERSE_LINKS[name](case.rng.normal(size=sizes.get(name))) for name in names}
    slopes = [f"{name}_slope" for name in ("sensitivity", "prototype_share") if name in names]
    return values | {name: case.rng.normal() for name in slopes}


def values_from_links(trials, unit, links):
    """Each row's parameters, from effects on their link scales. Knows the terms `segment` and `phase`."""
    columns = {"": np.ones(len(trials)), "_slope": coded_segments(trials), "_phase": trials.get("phase")}
    rows = [{} for _ in range(len(trials))]
    for name in set(INVERSE_LINKS) & set(links):
        owner = "sensitivity" if name == "prototype_sensitivity" else name
        terms = {end: (owner if end else name) + end for end in columns}
        for i, row in enumerate(rows):
            total = sum(links[term][unit[i]] * columns[end][i] for end, term in terms.items() if term in links)
            row[name] = INVERSE_LINKS[name](total)
    return rows


def links_from_vectors(hierarchy, vectors):
    links = {e.name: vectors[:, hierarchy.coordinates[e.name]] @ e.basis.T for e in hierarchy.effects}
    return {name: values[:, 0] if values.shape[1] == 1 else values for name, values in links.items()}


def values_from_table(trials, table):
    """Each row's parameters, from a table like point_fit's. Rows that it leaves out are not scored."""
    keys = [key for key in ("participant", "condition", "segment") if key in table]
    merged = trials[keys].merge(table, how="left").ffill().bfill()
    values = {name: merged[name].to_numpy() for name in merged if name in INVERSE_LINKS or "_slope" in name}
    for name in ("attention", "bias"):
        if len(own := merged.filter(regex=f"^{name}_").T):
            values[name] = own.T.to_numpy()
    return [{name: column[i] for name, column in values.items()} for i in range(len(trials))]


def finite_differences(function, x, step=1e-6):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + h) - function(x - h)) / (2 * step) for h in steps], x.shape)


def small_design(people=4, blocks=6, n_categories=2, seed=0):
    """Blocks of the eight stimuli with three binary features, in two conditions, without responses."""
    rng = np.random.default_rng(seed)
    stimulus = np.concatenate([rng.permutation(8) for _ in range(people * blocks)])
    person = np.repeat(np.arange(people), 8 * blocks)
    structure = np.array(list("AAABABBB" if n_categories == 2 else "AABCABCC"))
    table = {
        "participant": [f"p{i}" for i in person],
        "condition": np.array(["a", "b"])[person % 2],
        "segment": np.tile(np.repeat(np.arange(blocks), 8), people) // 2 + 1,
        **{f"x{m + 1}": stimulus >> m & 1 for m in range(3)},
        "feedback": structure[stimulus],
    }
    return validate(pd.DataFrame(table), need_responses=False)


def small_study(seed=0, **design):
    values = {"sensitivity": 6, "decay": 0.7, "lapse": 0.1, "attention": [0.5, 0.3, 0.2]}
    return catbayes.simulate(small_design(seed=seed, **design), "forgetting", set=values, seed=seed)


def probabilities(trials, model, **options):
    return catbayes.predict(trials, model, **options).filter(regex="^p_").to_numpy()


@cache
def small_fit(model="forgetting", **options):
    """A short fit of `small_study()`, shared between tests, which must not change it."""
    return catbayes.fit(small_study(), model, draws=200, max_iterations=900, progress=False, **options)


def posterior_links(fit, chain, draw):
    """One draw's participant-level parameters on their link scales, from the variables that users see."""
    values = fit["posterior"].to_dataset().isel(chain=chain, draw=draw)
    own = {name: v.values for name, v in values.items() if "participant" in v.dims and name[-2:] != "_z"}
    links = {name: logit if inverse is expit else np.log for name, inverse in INVERSE_LINKS.items()}
    return {name: links.get(name, np.asarray)(v) for name, v in own.items()}
