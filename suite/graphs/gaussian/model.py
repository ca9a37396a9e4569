"""A linear Gaussian network's equations, and what a fit remembers of its data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from suite.core.arguments import finite, positive, whole
from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.names import Label, label
from suite.core.saving import Stored
from suite.graphs.model.building import outline
from suite.graphs.model.network import Model, topological
from suite.prob.factor import ByLabel

MAX_VARIABLES = 1000
TERMS = ("intercept", "slopes", "sd")


@dataclass(frozen=True, eq=False, repr=False)
class Equations(Stored):
    """Variable i is ``coefficients[i]`` times (1, its parents), plus normal noise with the spread ``sds[i]``."""

    kind: ClassVar[str] = "graphs.Equations"
    parents: Mapping[Label, tuple[Label, ...]]
    coefficients: Sequence[Array]
    sds: Array
    name: str = ""
    missing: tuple[Label, ...] = ()

    @classmethod
    def of(cls, cpds: ByLabel[object], name: str = "") -> Equations:
        """From {variable: {'intercept': 1, 'slopes': {parent: 2}, 'sd': 3}}."""
        if not isinstance(cpds, Mapping) or not cpds or len(set(map(label, cpds))) < len(cpds):
            raise SuiteError(f"Give a dict with an equation for each variable, by different names, not {shown(cpds)}.")
        whole(len(cpds), "The number of variables", 1, MAX_VARIABLES)
        parents, coefficients, sds = zip(*(_equation(variable, cpd) for variable, cpd in cpds.items()), strict=True)
        model = cls(dict(zip(cpds, parents, strict=True)), list(coefficients), np.array(sds), name)
        with np.errstate(all="ignore"):
            if not np.isfinite([model.means, np.log((model.loadings**2).sum(axis=1)), model.sds**-2]).all():
                raise SuiteError("The equations give a mean or a variance that a double can't hold. Change the units.")
        return model

    @cached_property
    def graph(self) -> Model:
        return outline(self.parents)

    @cached_property
    def sources(self) -> list[Array]:
        """The positions of each variable's parents."""
        return [np.array(scope[:-1], dtype=int) for scope in self.graph.scopes]

    @cached_property
    def order(self) -> list[int]:
        """Parents come before their children."""
        return [self.graph.position(name) for name in topological(self.parents)]

    @cached_property
    def means(self) -> Array:
        return self.propagated(np.array([x[0] for x in self.coefficients]))

    @cached_property
    def loadings(self) -> Array:
        """Row i is variable i as a sum of standard noises. Times its transpose, this is the covariance."""
        return self.propagated(np.diag(self.sds))

    @cached_property
    def whitening(self) -> Array:
        """The inverse of the loadings, which turns deviations from the means into standard noises."""
        matrix = np.eye(len(self.sds))
        for row, parents, coefficients in zip(matrix, self.sources, self.coefficients, strict=True):
            row[parents] = -coefficients[1:]
        return np.asarray(matrix / self.sds[:, None])

    @property
    def parameter_count(self) -> int:
        return sum(len(x) + 1 for x in self.coefficients)

    def propagated(self, inputs: Array) -> Array:
        """What each variable comes to, with its row of ``inputs`` in place of its intercept and noise."""
        values = np.array(inputs, dtype=float)
        for at in self.order:
            values[at] += self.coefficients[at][1:] @ values[self.sources[at]]
        return values

    def cut(self, settings: Mapping[int, float]) -> Equations:
        """The network in which these variables no longer heed their parents, and are centred on these values."""
        if not settings:
            return self
        parents = {name: () if at in settings else x for at, (name, x) in enumerate(self.parents.items())}
        coefficients = [np.array([settings[at]]) if at in settings else x for at, x in enumerate(self.coefficients)]
        return replace(self, parents=parents, coefficients=coefficients)

    def described(self) -> str:
        sizes = f"{counted(len(self.sds), 'variable')}, {counted(len(self.graph.links), 'edge')}"
        return f"A linear Gaussian network of {sizes} and {counted(self.parameter_count, 'parameter')}."


def _equation(variable: Label, cpd: object) -> tuple[tuple[Label, ...], Array, float]:
    where = f"of {shown(variable)}"
    if not isinstance(cpd, Mapping) or "sd" not in cpd or not isinstance(slopes := cpd.get("slopes", {}), Mapping):
        example = "{'intercept': 1, 'slopes': {'parent': 2}, 'sd': 3}"
        raise SuiteError(f"The equation {where} must be a dict with an sd, such as {example}, not {shown(cpd)}.")
    if others := [term for term in cpd if term not in TERMS]:
        raise unknown("term", others[0], TERMS, f"in the equation {where}")
    values = [finite(slope, f"The slope {where} on {listing([parent])}") for parent, slope in slopes.items()]
    intercept = finite(cpd.get("intercept", 0), f"The intercept {where}")
    return tuple(slopes), np.array([intercept, *values]), positive(cpd["sd"], f"The sd {where}")


@dataclass(frozen=True, eq=False)
class Moments(Stored):
    """Some rows' total ``weight``, their ``mean``, and their sums of products about it. Those of parts add."""

    kind: ClassVar[str] = "graphs.Moments"
    weight: float
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> Moments:
        """From a row of values for each variable."""
        if not (weight := float(weights.sum())):
            return cls(0.0, np.zeros(len(values)), np.zeros((len(values), len(values))))
        centred = values - values[:, :1]  # A constant then has no scatter at all.
        centred -= (shift := centred @ weights / weight)[:, None]
        centred *= np.sqrt(weights)
        return cls(weight, values[:, 0] + shift, centred @ centred.T)

    def __add__(self, other: Moments) -> Moments:
        if not self.weight or not other.weight:
            return self if self.weight else other
        share, step = other.weight / (weight := self.weight + other.weight), other.mean - self.mean
        between = np.outer(step * math.sqrt(self.weight * share), step * math.sqrt(self.weight * share))
        return Moments(weight, self.mean + share * step, self.scatter + other.scatter + between)


@dataclass(frozen=True, eq=False)
class CoefficientPosterior(Stored):
    """Each variable's coefficients are Student's t about their estimates, with its ``freedom`` and its ``scales``.

    The first of them is here the variable's mean where its parents are at their ``centre``, which rounds less than
    the intercept. Empty cells tie one variable's coefficients to another's, and ``joint`` is then the scale matrix of
    them all. A freedom of 0 says that the data don't determine the coefficients.
    """

    kind: ClassVar[str] = "graphs.CoefficientPosterior"
    centre: Array
    scales: Sequence[Array]
    freedom: Array
    joint: Array | None = None


@dataclass(frozen=True, eq=False)
class Estimation(Stored):
    """The moments of the ``whole`` rows, and the values and weights of those with ``gaps``, unless they were too many.

    ``history`` has EM's log likelihood after each iteration.
    """

    kind: ClassVar[str] = "graphs.Estimation"
    whole: Moments
    gaps: tuple[Array, Array] | None
    rows: float
    posterior: CoefficientPosterior
    history: Array
