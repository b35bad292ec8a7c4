"""ALCOVE (Kruschke, 1992), with a node for each item that the run teaches."""

import math

import catbayes as cb


def start(p, state, run):
    for m in range(run.n_features):
        state.attention[m] = 1 / run.n_features


def choose(p, state, trial, evidence):
    for j in range(trial.run.n_items):
        distance = 0.0
        for m in range(len(trial.x)):
            distance += state.attention[m] * abs(trial.run.items[j, m] - trial.x[m])
        state.node[j] = math.exp(-p.c * distance)
    for k in range(len(evidence)):
        output = 0.0
        for j in range(trial.run.n_items):
            output += state.weight[k, j] * state.node[j]
        state.output[k], evidence[k] = output, p.phi * output


def learn(p, state, trial, taught):
    for k in range(len(state.output)):  # the humble teacher's errors
        state.output[k] = max(0, 1 - state.output[k]) if k == taught else min(0, -1 - state.output[k])
    for j in range(trial.run.n_items):
        back = 0.0
        for k in range(len(state.output)):
            back += state.output[k] * state.weight[k, j]
            state.weight[k, j] += p.weight_rate * state.node[j] * state.output[k]
        state.node[j] *= back * p.attention_rate * p.c
    for m in range(len(trial.x)):
        change = 0.0
        for j in range(trial.run.n_items):
            change += state.node[j] * abs(trial.run.items[j, m] - trial.x[m])
        state.attention[m] = max(0, state.attention[m] - change)


parameters = [
    cb.Parameter("c", "how steeply similarity falls", link="log", prior=(2, 0.5), spread=0.5),
    cb.Parameter("phi", "how decisive choices are", link="log", prior=(0.5, 0.5)),
    cb.Parameter("weight_rate", "how fast weights are learned", link="logit", prior=(-4, 0.5), spread=0.5),
    cb.Parameter("attention_rate", "how fast attention is learned", link="logit", prior=(-5, 1)),
]
state = {"attention": "feature", "node": "item", "weight": ("category", "item"), "output": "category"}
alcove = cb.define_model("plain_alcove", parameters=parameters, state=state, start=start, choose=choose, learn=learn)
