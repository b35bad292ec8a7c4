"""The compiled likelihood as PyTensor operations, and the response distributions that use it."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.math import Sum
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV
from pytensor.tensor.rewriting.basic import register_specialize

from catbayes.compiled.losses import SMALLEST_PROBABILITY, WEIGHTED_SUM
from catbayes.specification.hierarchy import Hierarchy
from catbayes.trials.table import label_codes, observed_trials


class Responses:
    """The scored responses of a hierarchy, and its likelihood."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.likelihood, trial = hierarchy.likelihood, observed_trials(hierarchy.trials)
        self.observed, self.row = label_codes(hierarchy.trials, "response")[trial], self.likelihood.row[trial]
        self.n_categories = hierarchy.design.n_categories

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """With any NaN left in, which PyMC's samplers reject."""
        own = self.likelihood
        return np.concatenate([own.predictions(own.model(), u, x[None]) for u, x in enumerate(vectors)])[self.row, :, 0]

    def require_gradient(self) -> None:
        if not self.likelihood.smooth:  # PyMC then picks a sampler that needs none
            raise NotImplementedError(self.likelihood.remark)


class _LikelihoodOp(Op):
    __props__ = ("responses",)

    def __init__(self, responses: Responses) -> None:
        self.responses = responses

    def shapes(self, vectors: Any) -> list[tuple[int | None, ...]]:
        raise NotImplementedError

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value).astype("float64") for value in inputs]
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=shape) for shape in self.shapes(tensors[0])])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for cell, value in zip(output_storage, self.compute(*inputs), strict=True):
            cell[0] = value


class Probabilities(_LikelihoodOp):
    """(responses, categories), from each unit's parameter vector."""

    def shapes(self, vectors: Any) -> list[tuple[int | None, ...]]:
        return [(len(self.responses.row), self.responses.n_categories)]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [np.ascontiguousarray(self.responses.probabilities(inputs[0]))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        self.responses.require_gradient()
        return [ProbabilitiesGradient(self.responses)(inputs[0], cotangents[0])]


class ProbabilitiesGradient(_LikelihoodOp):
    def shapes(self, vectors: Any) -> list[tuple[int | None, ...]]:
        return [vectors.type.shape]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        weights = np.zeros(self.responses.likelihood.row_responses.shape)
        np.add.at(weights, self.responses.row, inputs[1])
        return [self.responses.likelihood.objective(inputs[0], WEIGHTED_SUM, weights)[1]]


class Pointwise(_LikelihoodOp):
    """The log-likelihood of each observed response. Its sum and that sum's gradient become one `Total`."""

    def shapes(self, vectors: Any) -> list[tuple[int | None, ...]]:
        return [(len(self.responses.row),)]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        chosen = np.take_along_axis(self.responses.probabilities(inputs[0]), self.responses.observed[:, None], 1)
        return [np.log(chosen[:, 0].clip(SMALLEST_PROBABILITY))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        self.responses.require_gradient()
        return [PointwiseGradient(self.responses)(inputs[0], cotangents[0])]


class PointwiseGradient(ProbabilitiesGradient):
    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        chosen = np.eye(self.responses.n_categories)[self.responses.observed]
        p = self.responses.probabilities(inputs[0]).clip(SMALLEST_PROBABILITY)
        return super().compute(inputs[0], chosen * inputs[1][:, None] / p)


class Total(_LikelihoodOp):
    """The whole log-likelihood and its gradient, in one pass."""

    def shapes(self, vectors: Any) -> list[tuple[int | None, ...]]:
        return [(), vectors.type.shape]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        total, gradient = self.responses.likelihood.objective(inputs[0])
        return [np.array(total), gradient]


@register_specialize
@node_rewriter([Sum, PointwiseGradient])
def fuse_log_likelihood(graph: Any, node: Any) -> list[Any] | None:
    if isinstance(node.op, Sum):
        source = node.inputs[0].owner
        fusable = source and isinstance(source.op, Pointwise) and source.op.responses.likelihood.smooth
        if fusable and node.outputs[0].ndim == 0:
            return [Total(source.op.responses).make_node(*source.inputs).outputs[0]]
        return None
    try:
        weight = pt.get_underlying_scalar_constant_value(node.inputs[1])
    except NotScalarConstantError:
        return None
    return [Total(node.op.responses).make_node(node.inputs[0]).outputs[1] * weight]


# Compiled code finds its operation by number: numba would copy a pickle of the whole design on every call.
_OPS: WeakValueDictionary[int, _LikelihoodOp] = WeakValueDictionary()


def _compute(key: int, inputs: tuple[np.ndarray, ...]) -> Any:
    outputs = _OPS[key].compute(*inputs)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@register_funcify_and_cache_key(_LikelihoodOp)
def _call_from_numba(op: _LikelihoodOp, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], None]:
    # A call back to Python costs microseconds. Linking the model into each graph would cost seconds.
    kinds = [numba.typeof(np.empty((0,) * output.type.ndim)) for output in node.outputs]
    result_type = kinds[0] if len(kinds) == 1 else numba.types.Tuple(kinds)

    _OPS[key := id(op)] = op

    @numba.njit
    def call(*inputs: Any) -> Any:
        with numba.objmode(result=result_type):
            result = _compute(key, inputs)
        return result

    return call, None


class _BernoulliRV(BernoulliRV):
    pass


class _CategoricalRV(CategoricalRV):
    pass


def _with_likelihood(distribution: Any, op: Any) -> Any:
    """PyMC's distribution, except that the density of the observed responses comes from the compiled likelihood."""

    def logp(value: Any, p: Any) -> Any:
        source = p.owner
        if source and not isinstance(source.op, Probabilities) and source.inputs:
            source = source.inputs[0].owner  # a Bernoulli takes one column
        if source and isinstance(source.op, Probabilities):
            observed = getattr(value, "data", None)
            if np.array_equal(observed, source.op.responses.observed):  # type: ignore[arg-type]
                return Pointwise(source.op.responses)(*source.inputs)
        return distribution.logp(value, p)

    _logprob.register(type(op))(lambda _, values, rng, size, p, **kwargs: logp(values[0], p))
    return type(distribution)(distribution.__name__, (distribution,), {"rv_op": op})


Bernoulli = _with_likelihood(pm.Bernoulli, _BernoulliRV())
Categorical = _with_likelihood(pm.Categorical, _CategoricalRV())
