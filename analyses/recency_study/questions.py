"""The open questions, each put as the claims that "recency is sufficient" makes about hierarchical fits."""

from collections.abc import Callable

import numpy as np

from catbayes.claims import Claim, mean_of, posterior_of
from recency_study.evidence import Evidence
from recency_study.exceptions import growth
from recency_study.scores import lead

# The largest differences that count as none.
ELPD_MARGIN = 1.0  # per person, over 616 trials
DECAY_RATIO = 1.25
SHARE_MARGIN = 0.5  # in logits from the first segment to the last: at most 12 percentage points
MARGINS = (
    f"Differences count as negligible below {ELPD_MARGIN:g} elpd per person, a factor of {DECAY_RATIO} in "
    f"decay, and {SHARE_MARGIN} logits of prototype share from the first segment to the last."
)
FORGETTING, MIXTURES = ("forgetting", "forgetting_mixture"), ("mixture", "forgetting_mixture")


def prediction(found: Evidence) -> list[Claim]:
    pairs = [
        ("Forgetting predicts better than the exemplar model", "forgetting", "exemplar", 0.0),
        ("Forgetting predicts better than the mixture", "forgetting", "mixture", 0.0),
        ("Forgetting improves the mixture", "forgetting_mixture", "mixture", 0.0),
        ("Prototypes add nothing to forgetting", "forgetting", "forgetting_mixture", ELPD_MARGIN),
    ]
    return [
        Claim(
            found.title,
            statement,
            str(label),
            lead(first, second),
            mean_of(own[first] - own[second]),
            "positive",
            margin,
            found.doubt(first, second),
        )
        for statement, first, second, margin in pairs
        for label, own in found.people.groupby("label")
    ]


def decay(found: Evidence) -> list[Claim]:
    pairs = found.groups.reset_index().pivot(index="exceptions", columns="schedule", values="condition")
    return [
        Claim(
            found.title,
            f"Decay is the same under both schedules, in {model}",
            f"With {exceptions} exceptions",
            "log decay, power law minus control",
            posterior_of(found.draws(model, "decay", pair["power_law"]) - found.draws(model, "decay", pair["control"])),
            "zero",
            float(np.log(DECAY_RATIO)),
            found.doubt(model),
        )
        for model in FORGETTING
        for exceptions, pair in pairs.iterrows()
    ]


def share(found: Evidence) -> list[Claim]:
    return [
        Claim(
            found.title,
            "With forgetting, the prototype share does not rise under the power law"
            if model in FORGETTING
            else "Without forgetting, the prototype share rises under the power law",
            group["label"],
            f"change in logit share over all segments, in {model}",
            posterior_of(found.draws(model, "prototype_share_slope", str(condition))),
            "negative" if model in FORGETTING else "positive",
            SHARE_MARGIN if model in FORGETTING else 0.0,
            found.doubt(model),
        )
        for model in MIXTURES
        for condition, group in found.groups.query("schedule == 'power_law'").iterrows()
    ]


def exceptions(found: Evidence) -> list[Claim]:
    if found.people["exceptions"].nunique() == 1:
        return []
    people = found.people
    statistic, doubt = "elpd per person, exemplar minus prototype", found.doubt("exemplar", "prototype")
    statement = "Without exceptions, the exemplar model has no advantage"
    return [
        Claim(found.title, statement, str(label), statistic, mean_of(own), "negative", ELPD_MARGIN, doubt)
        for label, own in people.query("exceptions == 0").groupby("label")["advantage"]
    ] + growth(people, found.title, "The exemplar advantage grows with exceptions", statistic, doubt)


QUESTIONS: dict[str, Callable[[Evidence], list[Claim]]] = {
    "Which account predicts better?": prediction,
    "Is decay the same under both schedules?": decay,
    "Does the prototype share still rise under the power law?": share,
    "Does the exemplar advantage grow with the number of exceptions?": exceptions,
}
