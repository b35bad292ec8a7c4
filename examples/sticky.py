"""Exemplars that fade, in a person who also tends to repeat their last response."""

import math

import catbayes as cb


def choose(p, state, trial, evidence):
    for k in range(len(evidence)):
        total = 1e-6
        for j in range(trial.run.n_items):
            distance = 0.0
            for m in range(len(trial.x)):
                distance += abs(trial.x[m] - trial.run.items[j, m])
            total += state.strength[j, k] * math.exp(-p.sensitivity * distance)
        evidence[k] = math.log(total) + p.stickiness * state.last[k]


def observe(p, state, trial, response):
    state.last = 0
    state.last[response] = 1


def learn(p, state, trial, taught):
    for j in range(trial.run.n_items):
        for k in range(trial.run.n_categories):
            state.strength[j, k] *= p.retention
    state.strength[trial.item, taught] += 1


sticky = cb.define_model(
    "sticky",
    "sums similarity to fading exemplars, and tends to repeat its last response",
    parameters=[
        cb.Parameter("sensitivity", "how steeply similarity falls", link="log", prior=(0.5, 1)),
        cb.Parameter("retention", "the share of a trace that outlasts a lesson", link="logit", prior=(2, 1)),
        cb.Parameter("stickiness", "the log odds that repeating a response gains", prior=(0, 0.5)),
    ],
    state={"strength": ("item", "category"), "last": "category"},
    choose=choose,
    observe=observe,
    learn=learn,
)
