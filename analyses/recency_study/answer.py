"""The report's answer, in a few sentences that follow from the claims that were tested."""

from collections.abc import Iterable

from catbayes.claims import Claim
from catbayes.verdict import listed
from recency_study import field
from recency_study.evidence import TITLES
from recency_study.scores import lead
from recency_study.study import SCHEDULES

_WHERE = {SCHEDULES["control"]: "in control", SCHEDULES["power_law"]: "under the power law"}
_PLAIN = TITLES["experiment1"]


def _sign(claim: Claim) -> int | None:
    """Where its interval lies: 1 above zero, -1 below, 0 across it, and None without a verdict."""
    if claim.verdict.startswith("no verdict"):
        return None
    return int(claim.estimate.low > 0) - int(claim.estimate.high < 0)


def _how(claim: Claim) -> str:
    words = {1: "better", -1: "worse"}.get(_sign(claim) or 0, "neither clearly better nor worse")
    return f"{words} {_WHERE[claim.where]} ({claim.estimate})"


class Answer:
    def __init__(self, claims: Iterable[Claim]) -> None:
        self.claims = list(claims)
        self.source = field.AT_BEST if self._find(field.AT_BEST) else _PLAIN

    def _find(self, source: str, statistic: str = "") -> list[Claim]:
        return [own for own in self.claims if own.source == source and statistic in ("", own.statistic)]

    def _sufficiency(self) -> str:
        """Forgetting against every account that does not contain it."""
        rivals = ("mixture", *field.LEARNERS)
        tests = [(name, claim) for name in rivals for claim in self._find(self.source, lead("forgetting", name))]
        parts = []
        for where, words in _WHERE.items():
            signs = {name: _sign(claim) for name, claim in tests if claim.where == where}
            if ahead := [name for name, sign in signs.items() if sign == -1]:
                parts.append(f"is not sufficient {words}, where it is beaten by {listed(ahead)}")
            elif None in signs.values():
                parts.append(f"cannot be judged {words}, for want of converged fits")
            elif signs:
                how = f"beats {listed(signs)}" if all(signs.values()) else f"is not beaten by {' or '.join(signs)}"
                parts.append(f"holds its own {words}, where it {how}")
        return f"In Experiment 1, forgetting alone {'; it '.join(parts)}." if parts else ""

    def _versus(self, source: str, first: str, second: str, opening: str) -> str:
        tests = [own for own in self._find(source, lead(first, second)) if _sign(own) is not None]
        return f"{opening} {' and '.join(map(_how, tests))}" if tests else ""

    def _mixture(self) -> str:
        opening = "Beside a mixture that can shift from prototypes to exemplars, it predicts"
        text = self._versus(self.source, "forgetting", "mixture", opening)
        return text and f"{text}, in elpd per person with 95% intervals."

    def _one_system(self) -> str:
        text = self._versus(field.AT_BEST, "mixture", "alcove", "Beside ALCOVE, a single learner, the mixture predicts")
        signs = [_sign(own) for own in self._find(field.SIMULATED)]
        if not text or None in signs:
            return text and f"{text}."
        mimics = "do" if signs == [1, -1] else "do not"
        return f"{text}, and simulated ALCOVE learners {mimics} look like a shift from prototypes to exemplars."

    def _strategies(self) -> str:
        words = {1: "more people follow ALCOVE", -1: "fewer people follow ALCOVE", 0: "about as many follow ALCOVE"}
        return "".join(
            f"When each person may follow their own model, {words[sign]} in control "
            f"{'than' if sign else 'as'} under the power law (a difference in share of {claim.estimate})."
            for claim in self._find(field.MIXED)
            if (sign := _sign(claim)) is not None
        )

    def _responses(self) -> str:
        opening = "If it also remembers its own responses, forgetting predicts, beside the mixture,"
        text = self._versus(field.RESPONSES, field.OWN_RESPONSES.name, "mixture", opening)
        return text and f"{text}."

    def _second_experiment(self) -> str:
        parts = []
        for source, rival in [(TITLES["experiment2"], "mixture"), (field.SECOND, "alcove")]:
            signs = [_sign(own) for own in self._find(source, lead("forgetting", rival))]
            if signs and None not in signs:
                parts.append(
                    f"beats {rival} in {signs.count(1)} of {len(signs)} conditions and loses in {signs.count(-1)}"
                )
        return f"In Experiment 2, forgetting {', and it '.join(parts)}." if parts else ""

    def __str__(self) -> str:
        parts = (self._sufficiency, self._mixture, self._one_system, self._strategies, self._responses)
        return " ".join(filter(None, (part() for part in (*parts, self._second_experiment))))
