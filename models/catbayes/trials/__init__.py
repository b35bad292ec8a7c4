"""The trial table: reading, checking, describing and writing it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from catbayes.submodules import submodule

if TYPE_CHECKING:
    from catbayes.trials.mapping.reading import read_trials
    from catbayes.trials.mapping.study import read_study, study_text
    from catbayes.trials.summary import Summary, summarise
    from catbayes.trials.validation import categories, features, validate
    from catbayes.trials.writing import write_csv

__all__ = [
    "Summary",
    "categories",
    "features",
    "read_study",
    "read_trials",
    "study_text",
    "summarise",
    "validate",
    "write_csv",
]

# Loaded on first use, so that the command line can list the reading options without importing pandas.
_MODULES = {
    "mapping.reading": ("read_trials",),
    "mapping.study": ("read_study", "study_text"),
    "summary": ("Summary", "summarise"),
    "validation": ("categories", "features", "validate"),
    "writing": ("write_csv",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    return submodule(__name__, name)
