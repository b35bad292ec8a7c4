"""ALCOVE: exemplar nodes whose associations and attention are both learned from error."""

import math
from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.parameters import Parameter


def _activate(p: Any, state: Any, x: Any, nodes: Any, n_nodes: int, run: Any) -> None:
    for j in range(n_nodes):
        distance = 0.0
        for m in range(len(x)):
            gap = 1.0 * (nodes[j, m] != x[m]) if run.is_text[m] else abs(nodes[j, m] - x[m])
            state.gap[j, m] = gap
            distance += state.attention[m] * gap
        state.activation[j] = math.exp(-p.sensitivity * distance)


def start(p: Any, state: Any, run: Any) -> None:
    for m in range(run.n_features):
        state.attention[m] = p.attention[m]
    # A relative rate is divided by the largest summed squared activation, so that it starts stable on any design.
    state.strongest = 1.0
    for i in range(run.n_items if run.options.rate == "relative" else 0):
        _activate(p, state, run.items[i], run.items, run.n_items, run)
        strength = 0.0
        for j in range(run.n_items):
            strength += state.activation[j] ** 2
        state.strongest = max(state.strongest, strength)
    for j in range(run.n_items if run.options.nodes == "all" else 0):
        _add_node(state, run, j)


def _add_node(state: Any, run: Any, item: int) -> None:
    j = int(state.n_nodes)
    for m in range(run.n_features):
        state.node[j, m], state.gap[j, m] = run.items[item, m], 0
    state.n_nodes, state.has_node[item], state.activation[j] = j + 1, 1, 1


def _n_nodes(state: Any, run: Any) -> Any:
    return run.n_items if run.options.nodes == "all" else min(int(state.n_nodes), run.n_items)


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    n_nodes = _n_nodes(state, trial.run)
    _activate(p, state, trial.x, state.node, n_nodes, trial.run)
    for k in range(len(evidence)):
        output = 0.0
        for j in range(n_nodes):
            output += state.weight[k, j] * state.activation[j]
        if trial.run.options.choice == "background":
            state.output[k] = max(output, 0)
            evidence[k] = math.log(max(state.output[k] + p.decisiveness, 1e-300))
        else:
            state.output[k], evidence[k] = output, p.decisiveness * output


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    run, error, blame = trial.run, state.error, state.blame
    if not state.has_node[trial.item]:
        _add_node(state, run, trial.item)
    for k in range(len(error)):
        error[k] = (1 if k == taught else 0 if run.options.choice == "background" else -1) - state.output[k]
        if run.options.teacher == "humble":  # an output that is beyond its target is no error
            error[k] = max(error[k], 0) if k == taught else min(error[k], 0)
    n_nodes, rate = _n_nodes(state, run), p.learning_rate / state.strongest
    for j in range(n_nodes):
        back = 0.0
        for k in range(len(error)):
            back += error[k] * state.weight[k, j]
            state.weight[k, j] += rate * state.activation[j] * error[k]
        blame[j] = back * state.activation[j]
    mean = total = 0.0
    for m in range(len(trial.x)):
        slope = 0.0
        for j in range(n_nodes):
            slope += blame[j] * state.gap[j, m]
        state.attention[m] -= p.attention_rate * p.sensitivity * slope
        mean += p.attention_rate * p.sensitivity * slope / len(trial.x) if run.options.attention_sum == "one" else 0.0
    for m in range(len(trial.x)):
        state.attention[m] = max(state.attention[m] + mean, 0)
        total += state.attention[m]
    for m in range(len(trial.x) if run.options.attention_sum == "one" else 0):
        state.attention[m] /= total


ALCOVE = define_model(
    "alcove",
    "learns from its errors which exemplars predict each category, and which features to attend to",
    parameters=[
        Parameter(
            "sensitivity",
            "how steeply similarity falls with distance",
            "log",
            prior=lambda design: (2 - math.log(design.scale), 1),
            bounds=lambda design: (0.1 / design.scale, 50 / design.scale),
        ),
        Parameter(
            "decisiveness",
            "how strongly outputs decide the choice or, with a background, how weakly",
            "log",
            prior=lambda design: (-3, 1.5) if design.options.choice == "background" else (0.7, 1),
            bounds=(1e-3, 50),
        ),
        Parameter("learning_rate", "how fast associations are learned", "logit", prior=(-2, 1.5)),
        Parameter("attention_rate", "how fast attention is learned", "logit", prior=(-5, 2.5), spread=2),
        Parameter("attention", "each feature's weight in the distance, at first", "softmax", per="feature"),
    ],
    state={
        "attention": "feature",
        "weight": ("category", "item"),
        "node": ("item", "feature"),
        "gap": ("item", "feature"),
        **dict.fromkeys(["activation", "blame", "has_node"], "item"),
        **dict.fromkeys(["output", "error"], "category"),
        **dict.fromkeys(["n_nodes", "strongest"], ()),
    },
    shown="attention",
    start=start,
    choose=choose,
    learn=learn,
    options={
        "nodes": ("all", "seen"),
        "teacher": ("humble", "strict"),
        "choice": ("softmax", "background"),
        "attention_sum": ("free", "one"),
        "rate": ("relative", "published"),
    },
    references="Kruschke, J. K. (1992). ALCOVE: An exemplar-based connectionist model of category learning. "
    "Psychological Review, 99, 22-44.",
)
