"""The similarity models behind the common interface."""

import numpy as np

from catbayes.compiled.likelihood import Emulator, Likelihood
from catbayes.compiled.pointers import Binding
from catbayes.families.base import Assignment
from catbayes.families.design import Design
from catbayes.families.similarity import equations
from catbayes.families.similarity.conventions import Conventions
from catbayes.families.similarity.prepare import arrange


class SimilarityLikelihood(Likelihood):
    def __init__(self, design: Design, conventions: Conventions, assignment: Assignment) -> None:
        data, row = arrange(design, conventions, assignment)
        super().__init__(design.trials, design.stimuli.of_trial, assignment.grouping.unit, row, assignment.layout)
        self.data, self.scratch = data, equations.scratch_size(data, self.layout)
        pairs = np.add.reduceat(data.group_pairs, data.unit_groups[:-1], dtype=int)
        traces = np.add.reduceat(data.spans[..., 2].sum(axis=1), self.unit_rows[:-1], dtype=int)
        self.products = data.exemplars * (pairs * data.n_features + traces)

    def bind(self, gradient: bool) -> Binding:
        return Binding(equations.on_duals if gradient else equations.on_lanes, (self.data, self.layout))

    def emulator(self, n_chains: int, n_units: int) -> Emulator | None:
        from catbayes.families.similarity.emulator import CurveEmulator, curves_for  # slow, and only for sampling

        curves = curves_for(self, self.data, n_units)
        return CurveEmulator(self, self.data, curves, n_chains) if len(curves.coordinates) else None
