"""What a fit keeps of a defined model, so that it opens and compares where the model's file is absent."""

import json
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from catbayes.errors import InputError
from catbayes.families.base import Assignment, Family, Option, Variant
from catbayes.families.defined.model import LATEST, USED, OneOf
from catbayes.families.parameters import Parameter

if TYPE_CHECKING:
    from catbayes.compiled.likelihood import Likelihood
    from catbayes.families.design import Design

_FACTS = ("name", "description", "covariates", "learns_by_parameters", "depends_on_responses", "digest", "file")


def declaration(model: Any, design: "Design") -> str:
    """As JSON, which holds the source as text and never as anything that could run."""
    parameters = [
        {"name": own.name, "meaning": own.meaning, "default": own.default}
        | (
            {"link": own.link, "per": own.per, "prior": own.prior_on(design), "spread": own.spread}
            if own.choices is None
            else {"choices": [(label, float(value)) for label, value in own.choices_on(design).items()]}
        )
        for own in model.parameters.values()
    ]
    more = {"parameters": parameters, "options": vars(design.options), "references": dict(model.sources)}
    more["words"] = {name: dict(own.words) for name, own in model.options.items()}
    code = {"source": model.source, "python": sys.version_info[:2]}
    return json.dumps({name: getattr(model, name) for name in _FACTS} | more | code, default=lambda own: own.item())


class RecordedModel(Family):
    """A declaration without its functions."""

    file: str

    def __init__(self, recorded: Mapping[str, Any]) -> None:
        vars(self).update({name: recorded[name] for name in _FACTS})
        self.parameters = {
            own["name"]: Parameter(**own | {"choices": dict(own["choices"])} if "choices" in own else own)
            for own in recorded["parameters"]
        }
        words = recorded.get("words", {})
        self.options = {
            name: Option(OneOf((value,)), value, words=words.get(name, {}))
            for name, value in recorded["options"].items()
        }
        self._references = recorded["references"]

    def references(self, variant: Variant) -> dict[str, str]:
        return self._references

    def likelihood(self, design: "Design", assignment: Assignment) -> "Likelihood":
        changed = f", and {self.name} has been changed since" if self.name in LATEST else ""
        raise InputError(
            f"This needs the {self.name} model as it was fitted, from {self.file}{changed}. Import or run that first "
            f"(on the command line, --define {self.file if self.file.endswith('.py') else 'FILE'}), or fit it again. "
            "The fit's attribute 'declaration' has the source."
        )


def model_of(declared: str) -> Family:
    """The model itself if this process has defined it, and otherwise its record."""
    recorded = json.loads(declared)
    latest = LATEST[recorded["name"]].current() if recorded["name"] in LATEST else None
    # A digest follows the bytecode, which differs between versions of Python.
    if latest and recorded["python"] != list(sys.version_info[:2]) and latest.source == recorded["source"] != "":
        return latest
    return USED.get(recorded["digest"]) or RecordedModel(recorded)
