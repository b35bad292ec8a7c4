"""The forgetting model, in a person who also remembers what they last said to each item."""

import math
from typing import Any

import catbayes as cb


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    for j in range(trial.run.n_items):
        if state.dated[j] > 0:
            distance = 0.0
            for m in range(len(trial.x)):
                distance += p.attention[m] * abs(trial.x[m] - trial.run.items[j, m])
            strength = math.exp(-p.sensitivity * distance - p.decay * math.log(trial.clock + 1 - state.dated[j]))
            for k in range(len(evidence)):
                evidence[k] += strength * (state.label[j, k] + p.response_weight * state.said[j, k])
    for k in range(len(evidence)):
        evidence[k] = math.log(evidence[k] + 1e-300)


def observe(p: Any, state: Any, trial: Any, response: int) -> None:
    for k in range(trial.run.n_categories if trial.item >= 0 else 0):
        state.said[trial.item, k] = k == response


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    state.dated[trial.item] = trial.clock + 1  # so that 0 is an item that has not been taught
    for k in range(trial.run.n_categories):
        state.label[trial.item, k] = k == taught


OWN_RESPONSES = cb.define_model(
    "own_responses",
    "sums similarity to fading traces, each of which holds an item's label and the last response to it",
    parameters=[
        cb.Parameter("sensitivity", "how steeply similarity falls with distance", "log", prior=(2, 1)),
        cb.Parameter("decay", "how fast a trace weakens with lag", "log", prior=(-0.5, 1)),
        cb.Parameter(
            "response_weight", "what a remembered response counts for, beside a label", "log", prior=(-1.5, 1)
        ),
        cb.Parameter("attention", "each feature's weight in the distance", "softmax", per="feature"),
    ],
    state={"dated": "item", "label": ("item", "category"), "said": ("item", "category")},
    choose=choose,
    observe=observe,
    learn=learn,
)
