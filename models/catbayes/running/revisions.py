"""Which code made a result, so that none is reused once that code has changed.

This module imports nothing heavy: a cluster's workers are asked about it before they get any work.
"""

import ast
import hashlib
import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from catbayes.families.parameters import BIAS, LAPSE, WITHIN_SPREAD

# Raise this when draws saved by the last release should no longer be trusted. A merely quicker sampler keeps it.
SAMPLER_REVISION = 2

# The modules that decide a posterior and its scores, given the trials, the settings and the priors.
EQUATIONS = (
    "compiled.*",
    "families.similarity.*",
    "families.defined.*",
    "families.design",
    "families.parameters",
    "trials.table",
    "specification.building",
    "specification.correlations",
    "trials.feature_space",
    "specification.layout",
    "specification.formula*",
    "specification.hierarchy",
    "specification.pymc_model",
    "specification.pytensor_ops",
    "inference.scoring",
    "inference.psis",
)
# What quick fits and refits also rely on, besides the module of the job's own function.
_HELPERS = ("*.optimisation", "*.lending", "*.prediction", "*.truths", "*.class_*")
_REASONS = {
    "sampler_revision": "the sampler has changed",
    "equations": "the model's equations have changed",
    "definition": "the model's definition has changed",
    "priors": "the default priors have changed",
    "job": "the method has changed",
}

# Read now, so that an upgrade during a long run cannot pass the loaded code off as the new.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = {
    ".".join(path.relative_to(_PACKAGE).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in _PACKAGE.rglob("[!.]*.py")
}


def _hashed(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _is_inert(node: Any) -> bool:
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return docstring or isinstance(node, ast.Raise)


def _tokens(node: Any) -> Iterator[str]:
    """A syntax tree without docstrings, annotations and error messages. `ast.dump` differs between Pythons."""
    if isinstance(node, ast.AST):
        yield type(node).__name__
        for name, value in ast.iter_fields(node):
            if name not in ("annotation", "returns") and value not in (None, []):
                yield name
                yield from _tokens(value)
    elif isinstance(node, list):
        for item in node:
            yield from () if _is_inert(item) else _tokens(item)
        yield "end"
    else:
        yield repr(node)


@cache
def _meaning(source: str) -> str:
    return _hashed(list(_tokens(ast.parse(source))))


def code_digest(*modules: str) -> str:
    """Of what the package's modules with these names or patterns do, whatever their comments and layout."""
    matching = (name for name in _SOURCES if any(fnmatchcase(name, pattern) for pattern in modules))
    return _hashed({name: _meaning(_SOURCES[name]) for name in matching})


def package_version() -> str:
    """The version, with a digest that tells apart two checkouts that share it."""
    return f"{version('catbayes')}+{_hashed(_SOURCES)[:8]}"


def fit_stamp() -> dict[str, Any]:
    """What a fit records about the code that made it, apart from its own model's digest and priors."""
    return {"sampler_revision": SAMPLER_REVISION, "equations": code_digest(*EQUATIONS)}


def job_stamp(module: str | None = None) -> dict[str, Any]:
    """The same for a quick fit or refit, whose function is in `module`.

    Its key holds the trials and settings, which with the defaults and the equations decide its resolved priors.
    """
    priors = _hashed([LAPSE.prior, LAPSE.bounds, BIAS.prior, WITHIN_SPREAD])
    return fit_stamp() | {"priors": priors} | ({"job": code_digest(*_relied_on(module))} if module else {})


def _relied_on(module: str) -> tuple[str, ...]:
    package, *path = module.split(".")
    if package != "catbayes":  # a script's job may call anything
        return ("*",)
    return ("capacity.*",) if path[0] == "capacity" else (".".join(path), *_HELPERS)


def why_outdated(saved: Mapping[Any, Any], stamp: Mapping[str, Any] | None = None) -> str | None:
    """Why a result with these attributes cannot stand in for one with this stamp, by default a new fit's."""
    return next((_REASONS[key] for key, value in (stamp or fit_stamp()).items() if saved.get(key) != value), None)
