"""Hierarchical Bayesian models of category learning."""

from importlib import import_module
from typing import Any

from catbayes.caches import make_room_for_pytensor
from catbayes.submodules import submodule

make_room_for_pytensor()

# Names load on first use, so that `--help` and input errors do not wait for PyMC.
_EXPORTS = {
    "analysis": ("analyse", "demo"),
    "comparison": ("compare",),
    "convergence": ("convergence_table",),
    "errors": ("InputError",),
    "estimates": ("attention_modes", "contrasts", "participant_estimates", "population_estimates"),
    "fitting": ("fit",),
    "frequencies": ("model_frequencies",),
    "held_out": ("cross_validate",),
    "model": ("build_model",),
    "point_fits": ("losses", "point_fit"),
    "prediction": ("predict", "simulate"),
    "priors": ("Prior",),
    "recovery": ("recover",),
    "reporting.analysis_page": ("report",),
    "sampling.step": ("ModeStep",),
    "saved_fits": ("fit_all",),
    "scoring": ("log_likelihood",),
    "settings": ("model_settings",),
    "storage": ("load", "save", "trials_of"),
    "trials": ("read_trials", "summarise", "write_csv"),
}
__all__ = sorted(name for names in _EXPORTS.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    return submodule(__name__, name)


def __dir__() -> list[str]:
    return __all__
