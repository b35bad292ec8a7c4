"""A similarity model's options, together with the parts that it has."""

from typing import Any, NamedTuple


class Conventions(NamedTuple):
    memory: str
    traces: str | None
    prototypes: Any
    metric: str
    kernel: str
    forgetting: str
    has_exemplars: bool
    has_prototypes: bool
    forgets: bool
