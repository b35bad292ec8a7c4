"""A model as `catbayes models` shows it."""

from textwrap import fill
from typing import Any

from catbayes.families.base import Family, Option
from catbayes.families.parameters import Parameter
from catbayes.specification.settings import model_settings


def _parameter(own: Parameter, family: Family) -> str:
    kind = "a choice" if own.choices is not None else f"{own.link} link" + f", per {own.per}" * bool(own.per)
    optional = own.default is not None and own.name not in family.slopes
    return f"{own.name} ({kind}{', with --free' * optional}): {own.meaning}"


def _option(name: str, option: Option, shown: Any) -> str:
    values = option.metavar or "|".join(map(str, getattr(option.kind, "values", ["NUMBER"])))
    return f"{name}={values} (default: {shown})"


def catalogue_entry(family: Family) -> str:
    plain = model_settings(family)
    parts = {
        "Parameters": [_parameter(own, family) for own in family.parameters.values()],
        "Options": [_option(name, family.options[name], own) for name, own in family.shown_options(plain).items()],
        "Sources": list(family.references(plain).values()),
    }
    lines = [f"{family.name}: {family.description}"]
    for title, items in parts.items():
        lines += [f"  {title}"] * bool(items)
        lines += [fill(item, 110, initial_indent=" " * 4, subsequent_indent=" " * 8) for item in items]
    return "\n".join(lines)
