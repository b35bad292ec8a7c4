"""Priors on population parameters, written as in PyMC: `Normal(0, 1)` or `StudentT(nu=3, sigma=2)`."""

import ast
from typing import Any

from catbayes.compiled.links import LINKS
from catbayes.errors import InputError
from catbayes.support.options import Number, as_list

REAL = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "SkewNormal")
POSITIVE = ("HalfNormal", "HalfStudentT", "HalfCauchy", "Exponential", "Gamma", "InverseGamma", "LogNormal")
BOUNDED = ("Uniform", "TruncatedNormal")
ZERO_SUM = "ZeroSumNormal"


class Prior:
    """A PyMC distribution's name and arguments, for `priors={"lapse_mean": ...}`. Text such as it prints will do too.

    The prior of weights that sum to one may have a `centre`: the weights that it expects.

    Examples
    --------
    >>> cb.Prior("Normal", mu=-2, sigma=0.5)
    Normal(mu=-2, sigma=0.5)
    >>> cb.Prior("ZeroSumNormal", 0.5, centre=[0.8, 0.2])
    ZeroSumNormal(0.5, centre=[0.8, 0.2])
    """

    def __init__(self, family: str, *args: float, centre: Any = None, **kwargs: float) -> None:
        if family not in (families := (*REAL, *POSITIVE, *BOUNDED, ZERO_SUM)):
            raise InputError(f"Unknown prior {family!r}. Choose from: {', '.join(families)}.")
        self.family = family
        self.centre = (
            [] if centre is None else [Number(positive=True).check("A centre's weight", w) for w in as_list(centre)]
        )
        if self.centre and (family != ZERO_SUM or abs(sum(self.centre) - 1) > 0.02):
            raise InputError(f"A centre is for {ZERO_SUM}, and its weights sum to 1. Got {centre!r} for {family}.")
        self.args = [float(value) for value in args]
        self.kwargs = {name: float(value) for name, value in kwargs.items()}

    @classmethod
    def parse(cls, text: str) -> "Prior":
        """Reads the text without running it."""
        try:
            call: Any = ast.parse(text.strip(), mode="eval").body
            args = [float(ast.literal_eval(node)) for node in call.args]
            kwargs = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
            kwargs = {name: own if name == "centre" else float(own) for name, own in kwargs.items()}
            family = call.func.id
            if None in kwargs:
                raise ValueError
        except (SyntaxError, ValueError, TypeError, AttributeError):
            raise InputError(f"Cannot read the prior {text!r}. Write a name and numbers, as in Normal(0, 1).") from None
        return cls(family, *args, **kwargs)

    @property
    def numbers(self) -> list[float]:
        return [*self.args, *self.kwargs.values()]

    @property
    def offset(self) -> Any:
        """The centre, on the link scale."""
        import numpy as np

        return LINKS["softmax"].from_natural(np.array(self.centre), np) if self.centre else 0.0

    def draws(self, shape: tuple[int, ...], rng: Any, variable: str) -> Any:
        """The defaults' families do without PyMC, which is slow to import. Zero-sum draws are left uncentred."""
        if not self.kwargs and len(self.args) == {"Normal": 2, "HalfNormal": 1, ZERO_SUM: 1}.get(self.family):
            found = (0, *self.args)[-2] + self.args[-1] * rng.standard_normal(shape)
            return abs(found) if self.family in POSITIVE else found + self.offset

        import pymc as pm
        from pytensor.compile.mode import Mode

        try:
            distribution = getattr(pm, self.family).dist(*self.args, **self.kwargs, shape=shape)
            return pm.draw(distribution, random_seed=rng, mode=Mode("py", "None")) + self.offset
        except (TypeError, ValueError) as error:
            raise InputError(f"PyMC cannot use the prior {self} for {variable}: {error}") from None

    def __repr__(self) -> str:
        named = [f"{name}={value:.10g}" for name, value in self.kwargs.items()]
        named += [f"centre={self.centre}"] * bool(self.centre)
        return f"{self.family}({', '.join([*(f'{value:.10g}' for value in self.args), *named])})"
