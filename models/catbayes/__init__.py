"""Hierarchical Bayesian models of category learning."""

from importlib import import_module
from typing import Any

from catbayes.submodules import submodule
from catbayes.support.caches import make_room_for_pytensor

make_room_for_pytensor()

# Names load on first use, so that `--help` and input errors do not wait for PyMC.
_EXPORTS = {
    "workflows.analysis": ("analyse", "demo"),
    "evaluation.comparison": ("compare",),
    "inference.convergence": ("convergence_table",),
    "errors": ("InputError",),
    "inference.estimates": ("attention_modes", "contrasts", "participant_estimates", "population_estimates"),
    "inference.fitting": ("fit",),
    "evaluation.random_effects": ("model_frequencies",),
    "evaluation.cross_validation": ("cross_validate",),
    "specification.pymc_model": ("build_model",),
    "inference.point_fits": ("losses", "point_fit"),
    "inference.prediction": ("predict", "simulate"),
    "specification.priors": ("Prior",),
    "evaluation.recovery": ("recover",),
    "reporting.analysis_page": ("report",),
    "inference.mcmc.step": ("ModeStep",),
    "workflows.runs": ("fit_all",),
    "inference.scoring": ("log_likelihood",),
    "specification.settings": ("model_settings",),
    "saving.fit_file": ("load", "save", "trials_of"),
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
