"""Prototypes that drift towards each new item."""

import catbayes as cb


def start(p, state, run):
    for k in range(run.n_categories):
        for m in range(run.n_features):
            state.prototype[k, m] = (run.low[m] + run.high[m]) / 2


def choose(p, state, trial, evidence):
    for k in range(len(evidence)):
        distance = 0.0
        for m in range(len(trial.x)):
            distance += p.attention[m] * abs(trial.x[m] - state.prototype[k, m])
        evidence[k] = -p.sensitivity * distance


def learn(p, state, trial, taught):
    for m in range(len(trial.x)):
        state.prototype[taught, m] += p.rate * (trial.x[m] - state.prototype[taught, m])


drifting = cb.define_model(
    "drifting",
    "moves each prototype towards the latest item",
    parameters=[
        cb.Parameter("sensitivity", "how steeply similarity falls", link="log", prior=(2, 1)),
        cb.Parameter("rate", "how far a prototype moves", link="logit", prior=(-1, 1)),
        cb.Parameter("attention", "each feature's weight", link="softmax", per="feature"),
    ],
    state={"prototype": ("category", "feature")},
    start=start,
    choose=choose,
    learn=learn,
)
