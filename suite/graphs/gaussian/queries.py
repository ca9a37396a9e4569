"""Exact conditionals and samples, given evidence and interventions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable, SuiteError, TooLarge, listing, shown
from suite.core.names import Label, fold
from suite.core.saving import Stored
from suite.data.parsing.numbers import TRUTHS
from suite.graphs.gaussian.gaps import Normal
from suite.graphs.gaussian.model import Equations
from suite.graphs.inference.exact import engines
from suite.graphs.model.evidence import Evidence
from suite.prob.factor import refuse_large

MOST_FOR_PGMPY = 100  # Variables.
LEAST_FOR_PGMPY = 1e-5  # Of a variable's variance, the share that all the others leave.
FARTHEST = 6  # In sds.


@dataclass(frozen=True, eq=False)
class Conditions(Stored):
    """The values that were ``seen``, and those that were ``forced``, by the variables' positions.

    ``cautions`` are the fit's failed checks, which bear on every answer.
    """

    kind: ClassVar[str] = "graphs.Conditions"
    network: Equations
    seen: Mapping[int, float]
    forced: Mapping[int, float]
    cautions: tuple[Check, ...] = ()

    @classmethod
    def of(cls, network: Equations, evidence: Evidence, do: Evidence, cautions: tuple[Check, ...]) -> Conditions:
        seen, forced = _values(network, evidence, "The evidence"), _values(network, do, "do")
        if both := sorted(seen.keys() & forced.keys()):
            raise SuiteError(f"{listing(network.graph.names(both))} can't be in both the evidence and do.")
        return cls(network, seen, forced, cautions)

    @cached_property
    def model(self) -> Equations:
        """The network after the interventions."""
        return self.network.cut(self.forced)

    @property
    def fixed(self) -> dict[int, float]:
        return {**self.seen, **self.forced}

    @property
    def checks(self) -> tuple[Check, ...]:
        network, fixed = self.network, self.fixed
        far = [
            at for at, x in fixed.items() if abs(x - network.means[at]) > FARTHEST * math.hypot(*network.loadings[at])
        ]
        message = (
            f"The value of {listing(network.graph.names(far))} is over {FARTHEST} sds from its mean, so the answer "
            "trusts the straight lines far beyond the usual values. Check the units."
        )
        return (Check("range", False, message), *self.cautions) if far else self.cautions

    def named(self, values: Mapping[int, float]) -> dict[Label, float]:
        return {self.network.graph.variables[at]: value for at, value in values.items()}

    def described(self, form: str = "{}") -> str:
        """'do(A = 1), B = 2' in this form, or nothing if there are no conditions."""
        parts = [f"do({name} = {value:.10g})" for name, value in self.named(self.forced).items()]
        parts += [f"{name} = {value:.10g}" for name, value in self.named(self.seen).items()]
        return (
            form.format(", ".join(parts[:12]) + f" and {len(parts) - 12:,} more" * (len(parts) > 12)) if parts else ""
        )

    def method(self, how: str = "Exact, with the coefficients taken as known.") -> dict[str, object]:
        """The closing table of a report."""
        return {"Model": self.network.described(), "Evidence": self.described() or "None", "Method": how}


def _values(network: Equations, given: Evidence, what: str) -> dict[int, float]:
    pairs = {} if given is None else given.to_dict() if isinstance(given, pd.Series) else given
    if not isinstance(pairs, Mapping):
        raise SuiteError(f"{what} is a dict such as {{'height': 180}}, not {shown(given)}.")
    found: dict[int, float] = {}
    for name, value in pairs.items():
        if (at := network.graph.position(name)) in found:
            raise SuiteError(f"{what} names {shown(network.graph.variables[at])} twice.")
        if isinstance(value, str):
            with suppress(ValueError):
                value = float(TRUTHS.get(fold(value), value))
        if what == "do" or pd.isna(value) is not True:  # An empty cell is unobserved.
            found[at] = finite(value, f"The value of {shown(name)}")
    return found


def conditional(conditions: Conditions, asked: Sequence[int], engine: str) -> tuple[Array, Array]:
    """The mean and the covariance of these variables."""
    fixed, engine = conditions.fixed, engines.checked(engine)
    places = [place for place, at in enumerate(asked) if at not in fixed]
    mean, covariance = np.array([fixed.get(at, 0.0) for at in asked]), np.zeros((len(asked), len(asked)))
    if free := [asked[place] for place in places]:
        if engine != "compiled" and not (obstacle := _obstacle(conditions.model)):
            found = _by_pgmpy(conditions.model, free, fixed)
        elif engine == "pgmpy" and obstacle:
            raise obstacle
        else:
            middle, root = _rooted(conditions.model, free, fixed)
            found = middle, root @ root.T
        mean[places], covariance[np.ix_(places, places)] = found
    return mean, covariance


def _rooted(model: Equations, free: Sequence[int], fixed: Mapping[int, float]) -> tuple[Array, Array]:
    """The mean and a root of the covariance. No covariances are subtracted, so a tiny variance keeps its digits."""
    if not fixed:
        return model.means[list(free)], model.loadings[list(free)]
    normal, count = Normal.of(model, [*free, *fixed]), len(free)
    root = np.linalg.inv(normal.whitening[:count, :count])
    pull = normal.whitening[:count, count:] @ (np.array([*fixed.values()]) - normal.mean[count:])
    return normal.mean[:count] - root @ pull, root


def _obstacle(model: Equations) -> SuiteError | None:
    if len(model.sds) > MOST_FOR_PGMPY:
        return TooLarge(f"pgmpy is given at most {MOST_FOR_PGMPY} variables, not {len(model.sds):,}. {engines.ADVICE}")
    if ((model.loadings**2).sum(axis=1) * (model.whitening**2).sum(axis=0)).max() > 1 / LEAST_FOR_PGMPY:
        return NotApplicable(
            f"Some variables all but fix another, and pgmpy would lose its variance to rounding. {engines.ADVICE}"
        )
    return None


def _by_pgmpy(model: Equations, free: Sequence[int], fixed: Mapping[int, float]) -> tuple[Array, Array]:
    """pgmpy rounds the joint to 8 decimals, so it is given centred variables, in units in which that loses nothing."""
    from suite.graphs import _pgmpy

    units = np.linalg.norm(model.loadings, axis=1) / 2**20
    equations = {
        at: (np.append(0, terms[1:] * units[parents] / units[at]), model.sds[at] / units[at], parents.tolist())
        for at, (parents, terms) in enumerate(zip(model.sources, model.coefficients, strict=True))
    }
    seen = {at: (value - model.means[at]) / units[at] for at, value in fixed.items()}
    mean, covariance = _pgmpy.gaussian_conditional(_pgmpy.gaussian(equations), free, seen)
    return model.means[list(free)] + mean * (own := units[list(free)]), covariance * np.outer(own, own)


def sample(conditions: Conditions, n: int, rng: np.random.Generator) -> Array:
    """A row of independent draws for each variable."""
    model, fixed = conditions.model, conditions.fixed
    refuse_large([len(model.sds), n], "The sample", "Ask for fewer draws.")
    if conditions.seen:
        values, free = np.empty((len(model.sds), n)), [at for at in range(len(model.sds)) if at not in fixed]
        mean, root = _rooted(model, free, fixed)
        values[free] = mean[:, None] + root @ rng.standard_normal((len(free), n))
    else:
        noises = rng.standard_normal((len(model.sds), n))
        noises *= model.sds[:, None]
        noises[list(fixed)] = 0
        values = model.propagated(noises)
        values += model.means[:, None]
    values[list(fixed)] = np.array([*fixed.values()])[:, None]
    return values
