"""Hierarchical Bayesian models of category learning.

The examples in the docstrings begin with:

>>> import catbayes as cb
>>> trials = cb.simulate(cb.datasets.devraj_design(4, n_trials=56, seed=1), "exemplar", set={"sensitivity": 6}, seed=1)
>>> fit = cb.fit(trials, "exemplar", draws=100, learning=False)
"""

import lazy_loader

from catbayes.support.caches import make_room_for_pytensor

make_room_for_pytensor()

# The names in __init__.pyi load on first use, so that `--help` and input errors do not wait for PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
