"""The models as their equations state them: trial by trial, in log space, sharing no code with catbayes."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit, logit

FLOOR = 1e-200
POWERS = {"cityblock": 1, "euclidean": 2, "exponential": 1, "gaussian": 2}
NEUTRAL = {
    "lapse": 0.0,
    "response_scaling": 1.0,
    "background": 0.0,
    "sensitivity_slope": 0.0,
    "prototype_share_slope": 0.0,
}
log_sum = np.logaddexp.reduce


def coded_segments(trials):
    segment = trials["segment"].to_numpy(float)
    span = np.ptp(segment)
    return (segment - segment.min()) / span - 0.5 if span else np.zeros(len(segment))


def counts(trials):
    return trials["count"].to_numpy(float) if "count" in trials else np.ones(len(trials))


def gaps(probe, item):
    """An item's text feature is a value, or a prototype's share of each value."""
    result = []
    for x, y in zip(probe, item, strict=True):
        if isinstance(x, str):
            result.append(1 - y.get(x, 0.0) if isinstance(y, dict) else float(x != y))
        else:
            result.append(abs(x - y))
    return np.array(result)


def average(values, weights):
    if not isinstance(values[0], str):
        return np.average(values, weights=weights)
    return {v: np.average([u == v for u in values], weights=weights) for v in set(values)}


def mode(values):
    tally = Counter(values)
    tied = [v for v, n in tally.items() if n == max(tally.values())]
    return average(tied, np.ones(len(tied)))


class Oracle:
    """`prototypes` is "mean", "modal" or a dict from each label to its features."""

    def __init__(
        self,
        trials,
        model,
        memory="past",
        traces="latest",
        prototypes="mean",
        metric="cityblock",
        kernel="exponential",
        forgetting="power",
    ):
        self.trials, self.model, self.forgetting = trials, model, forgetting
        self.r, self.p = POWERS[metric], POWERS[kernel]
        self.labels = list(trials["feedback"].cat.categories)
        self.items = list(trials[list(trials.attrs["features"])].itertuples(index=False, name=None))
        self.code, self.count = coded_segments(trials), counts(trials)
        self.response = trials["response"].cat.codes.to_numpy()
        self.scored = (self.response >= 0) & (self.count > 0)
        taught, clock = trials["feedback"].cat.codes.to_numpy(), trials["trial"].to_numpy()
        run = list(zip(trials["participant"], trials.get("run", trials["participant"]), strict=True))

        # What each trial sees of each category: the gaps, lags and weights of its traces, and its prototype.
        self.seen = []
        for i, probe in enumerate(self.items):
            row = []
            for k, label in enumerate(self.labels):
                ever = [j for j in np.argsort(clock) if run[j] == run[i] and taught[j] == k]
                stored = [j for j in ever if memory == "all" or clock[j] < clock[i]]
                if traces == "latest":
                    stored = list({self.items[j]: j for j in stored}.values())
                    weights = np.ones(len(stored))
                else:
                    stored = [j for j in stored if self.count[j] > 0]
                    weights = self.count[stored]
                if isinstance(prototypes, dict):
                    centre = prototypes[label]
                elif prototypes == "modal":
                    centre = [mode(c) for c in zip(*{self.items[j] for j in ever}, strict=True)]
                else:
                    centre = [average(c, weights) for c in zip(*(self.items[j] for j in stored), strict=True)]
                to_traces = np.array([gaps(probe, self.items[j]) for j in stored]).reshape(-1, len(probe))
                lags = (clock[i] - clock[stored]).astype(float)
                row.append((to_traces, lags, weights, gaps(probe, centre) if len(centre) else None))
            self.seen.append(row)

    def _log_similarity(self, gap, attention, sensitivity):
        return -sensitivity * (gap**self.r @ attention) ** (self.p / self.r)

    def _exemplar(self, i, v, sensitivity):
        evidence = []
        for gap, lags, weights, _ in self.seen[i]:
            terms = self._log_similarity(gap, v["attention"], sensitivity) + np.log(weights)
            if self.model.startswith("forgetting"):
                terms = terms - v["decay"] * (np.log(lags) if self.forgetting == "power" else lags)
            evidence.append(log_sum([*terms, np.log(v["background"])]))
        return np.array([e if e == -np.inf else v["response_scaling"] * e for e in evidence])

    def _prototype(self, i, v, sensitivity):
        return np.array(
            [
                -np.inf if gap is None else self._log_similarity(gap, v["attention"], sensitivity)
                for *_, gap in self.seen[i]
            ]
        )

    @staticmethod
    def _choice(log_evidence, bias):
        if np.isneginf(log_evidence).all():
            return bias
        # A bias of zero is a limit: its category still wins if no other has evidence.
        weighted = np.log(np.maximum(bias, 1e-100)) + (log_evidence - log_evidence.max())
        return np.exp(weighted - log_sum(weighted))

    def _row(self, i, values):
        n, m = len(self.labels), len(self.items[0])
        v = {**NEUTRAL, "attention": np.full(m, 1 / m), "bias": np.full(n, 1 / n), **values}
        v["attention"], bias = np.asarray(v["attention"], float), np.asarray(v["bias"], float)
        growth = np.exp(v["sensitivity_slope"] * self.code[i])
        part = self._prototype if self.model == "prototype" else self._exemplar
        q = self._choice(part(i, v, v["sensitivity"] * growth), bias)
        if self.model.endswith("mixture"):
            share = expit(logit(v["prototype_share"]) + v["prototype_share_slope"] * self.code[i])
            other = self._choice(self._prototype(i, v, v["prototype_sensitivity"] * growth), bias)
            q = share * other + (1 - share) * q
        return v["lapse"] / n + (1 - v["lapse"]) * q

    def probabilities(self, values):
        """`values` is one dict of parameters, or one for each row."""
        rows = [values] * len(self.items) if isinstance(values, dict) else values
        with np.errstate(divide="ignore"):
            return np.array([self._row(i, v) for i, v in enumerate(rows)])

    def pointwise(self, values):
        """Each row's log-likelihood, 0 where it is not scored."""
        chosen = self.probabilities(values)[np.arange(len(self.items)), self.response]
        return np.where(self.scored, self.count * np.log(np.maximum(chosen, FLOOR)), 0.0)

    def loss(self, name, values, rows=None):
        keep = self.scored if rows is None else self.scored & np.asarray(rows)
        if name == "nll":
            return -self.pointwise(values)[keep].sum()
        errors = (self.probabilities(values) - np.eye(len(self.labels))[self.response])[keep]
        weights = self.count[keep]
        if name == "mse":
            return np.average((errors**2).sum(1) / 2, weights=weights)
        stimulus = pd.factorize(pd.Series(self.items)[keep])[0]
        means = [np.average(errors[stimulus == s], 0, weights[stimulus == s]) for s in set(stimulus)]
        return np.square(means).sum() / 2
