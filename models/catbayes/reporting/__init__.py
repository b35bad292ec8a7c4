"""Offline HTML reports."""

from types import ModuleType

from catbayes.submodules import submodule


def __getattr__(name: str) -> ModuleType:
    return submodule(__name__, name)
