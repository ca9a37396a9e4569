"""A joint distribution over discrete variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import combinations, product
from operator import mul
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from suite.core.arguments import finite, non_negative, positive, whole
from suite.core.arrays import Array, frozen
from suite.core.display import chance
from suite.core.errors import SuiteError, listing, shown
from suite.core.figures import canvas, short
from suite.core.random import Seed, generator
from suite.prob.factor import Factor
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDING = 0.0101  # Published tables round to two decimals, so thirds sum to 0.99.
MOST_BARS = 30


class Distribution(Factor, Result):
    """A factor that sums to one: ``Distribution({'Rain': ['yes', 'no']}, [0.2, 0.8])``. Logarithms are natural."""

    kind: ClassVar[str] = "prob.Distribution"
    _value_name: ClassVar[str] = "probability"

    def __init__(self, states: Mapping[Any, Any], values: Any) -> None:
        super().__init__(states, values)
        with np.errstate(over="ignore"):
            total = self._values.sum()
        if abs(total - 1) > ROUNDING:
            raise SuiteError(
                f"The probabilities of {listing(self._states)} sum to {total:.6g}, not 1. To scale weights, use "
                "Distribution.proportional_to(Factor(...))."
            )
        if abs(total - 1) > 1e-12:
            self._values = frozen(self._values / total)

    @classmethod
    def proportional_to(cls, factor: Factor) -> Distribution:
        """The factor, scaled to sum to one."""
        if not (top := factor.values.max()):
            raise SuiteError("Every entry is 0, so there is no distribution: the evidence is impossible.")
        scaled = factor.values / top
        return cls.unchecked(dict(factor.states), scaled / scaled.sum())

    def marginal(self, variables: Any) -> Distribution:
        """The distribution of these variables, in this order."""
        return Distribution.unchecked(*self._summed_to(self._named(variables)))

    def given(self, evidence: Mapping[Any, Any]) -> Distribution:
        """The distribution of the other variables, given these states."""
        return Distribution.proportional_to(self.reduce(evidence))

    def conditional(self, variables: Any, given: Any) -> Factor:
        """The table P(variables | given), with ``given`` on the first axes."""
        joint = self.marginal([*self._named(given), *self._named(variables)])
        conditions = self.marginal(given)
        if not conditions.values.all():
            case = conditions.to_series().idxmin()
            raise SuiteError(
                f"{listing(conditions.variables)} = {shown(case)} is impossible, so nothing is defined given it."
            )
        return Factor(joint.states, joint.values / conditions.aligned(joint.states))

    def update(self, likelihood: Factor | Mapping[Any, float]) -> Distribution:
        """Bayes' rule. ``likelihood`` is a factor or, for one variable, ``{state: P(observation | state)}``."""
        if not isinstance(likelihood, Factor):
            likelihood = Factor.from_dict(list(self._states), likelihood, self._states)
        self._named(list(likelihood.variables))
        # Logs, because a small prior times a small likelihood can underflow.
        with np.errstate(divide="ignore"):
            logs = np.log(self._values) + np.log(likelihood.aligned(self._states))
        top = logs.max() if np.isfinite(logs).any() else 0.0
        return Distribution.proportional_to(Factor.unchecked(self._states, np.exp(logs - top)))

    def cdf(self, variable: Any = None) -> pd.Series:
        """P(variable <= state): by value where the states are numbers, and otherwise in their listed order."""
        single = self._single(variable)
        order = np.argsort(numbers, kind="stable") if (numbers := _numbers(single)) is not None else slice(None)
        return single.to_series().iloc[order].cumsum().clip(upper=1)

    def expectation(self, of: Any = None) -> float:
        """The mean of a variable with numeric states, or of a function that takes a dict of each variable's state."""
        return float((self._quantity(of) * self._values).sum())

    def variance(self, of: Any = None) -> float:
        """The variance of a variable or a function, as in ``expectation``."""
        return self.covariance(of, of)

    def covariance(self, one: Any, other: Any) -> float:
        """The covariance of two variables or functions, as in ``expectation``."""
        x, y = (quantity - (quantity * self._values).sum() for quantity in map(self._quantity, (one, other)))
        return float((x * y * self._values).sum())

    def entropy(self, base: float = math.e) -> float:
        """In nats, or in bits with ``base=2``."""
        if positive(base, "base") <= 1:
            raise SuiteError(f"base must be above 1, not {shown(base)}.")
        return float(special.entr(self._values).sum() / math.log(base))

    def kl_divergence(self, other: Distribution) -> float:
        """KL(self || other). It is infinite where ``other`` rules out something that this allows."""
        if not isinstance(other, Distribution):
            raise SuiteError(f"kl_divergence takes another Distribution, not a {type(other).__name__}.")
        if set(self._states) != set(other.variables):
            raise SuiteError(
                f"One distribution is over {listing(self._states)}, the other over {listing(other.variables)}."
            )
        return max(float(special.rel_entr(self._values, other.aligned(self._states)).sum()), 0.0)

    def independent(self, one: Any, other: Any, given: Any = (), *, tol: float = 1e-9) -> bool:
        """Whether two variables, or two lists of them, are independent given others. ``tol`` is relative."""
        groups = [self._named(group) for group in (given, one, other)]
        joint = self.marginal([name for group in groups for name in group]).values
        cube = joint.reshape([math.prod(len(self._states[name]) for name in group) for group in groups])
        apart = cube.sum(axis=2, keepdims=True) * cube.sum(axis=1, keepdims=True)
        return bool(
            np.allclose(cube * cube.sum(axis=(1, 2), keepdims=True), apart, rtol=non_negative(tol, "tol"), atol=0)
        )

    def pairwise_independent(self, variables: Any = None, *, tol: float = 1e-9) -> bool:
        """Whether every two of the variables (all, by default) are independent."""
        return all(self.independent(a, b, tol=tol) for a, b in combinations(self._named(variables) or self._states, 2))

    def mutually_independent(self, variables: Any = None, *, tol: float = 1e-9) -> bool:
        """Whether the joint of the variables (all, by default) is the product of their marginals."""
        names = self._named(variables) or list(self._states)
        apart = reduce(mul, [self.marginal([name]) for name in names])
        return bool(np.allclose(self.marginal(names).values, apart.values, rtol=non_negative(tol, "tol"), atol=0))

    def sample(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Independent draws, one column per variable."""
        flat = generator(rng).choice(self._values.size, whole(n, "n", 1, 10**8), p=self._values.ravel())
        codes = np.unravel_index(flat, self._values.shape)
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(at, listed)
                for (name, listed), at in zip(self._states.items(), codes, strict=True)
            }
        )

    def plot(self) -> Figure:
        """A bar for each entry, or for the likeliest 30."""
        series = self.to_series()
        series = series.nlargest(MOST_BARS) if len(series) > MOST_BARS else series
        with canvas(height=1.1 + 0.3 * len(series)) as (figure, (axis,)):
            axis.bar_label(
                axis.barh(range(len(series)), series),
                [chance(p) if 0 < p < 1 else f"{p:.0%}" for p in series],
                padding=3,
            )
            axis.set_yticks(range(len(series)), [short(self._case(key), 40) for key in series.index])
            cut = (
                f" (the likeliest {MOST_BARS} of {self._values.size:,} cases)" if self._values.size > MOST_BARS else ""
            )
            axis.set(xlabel=f"probability{cut}", xlim=(0, 1.12 * series.max()), ylim=(len(series) - 0.5, -0.5))
            axis.set_title(short(", ".join(map(str, self._states)), 70), loc="left")
        return figure

    def likeliest(self) -> str:
        """The most probable entry, as a sentence."""
        series = self.to_series()
        names = ", ".join(map(str, self._states))
        return f"{names} is most likely {self._case(series.idxmax())}, with probability {series.max():.6g}."

    def _case(self, key: Any) -> str:
        return ", ".join(map(str, key)) if len(self._states) > 1 else str(key)

    def _single(self, variable: Any) -> Distribution:
        if variable is None and len(self._states) != 1:
            raise SuiteError(f"Name one of the variables {listing(self._states)}.")
        return self if variable is None else self.marginal([variable])

    def _quantity(self, of: Callable[[dict[Any, Any]], float] | Any) -> Array:
        if callable(of):
            cases = (dict(zip(self._states, case, strict=True)) for case in product(*self._states.values()))
            # A case that can't happen contributes nothing, even where the function is undefined.
            results = [
                finite(of(case), f"The function's value at {case}") if p else 0.0
                for case, p in zip(cases, self._values.flat, strict=True)
            ]
            return np.reshape(results, self._values.shape)
        single = self._single(of)
        if (numbers := _numbers(single)) is None:
            raise SuiteError(
                f"The states of {listing(single.variables)} aren't numbers. Pass a function that gives them values."
            )
        return Factor.unchecked(dict(single.states), numbers).aligned(self._states)

    def _headline(self) -> str:
        return f"P({', '.join(map(str, self._states))})"

    def _table(self) -> pd.DataFrame:
        return self.to_series().map("{:.6g}".format).reset_index(allow_duplicates=True)

    def _page(self) -> Page:
        section = Section("Probabilities", table=self.summary(), figures={"The probability of each case.": self.plot()})
        return Page(self._headline(), self.likeliest(), [section])


def _numbers(single: Distribution) -> Array | None:
    try:
        numbers = np.array([float(state) for state in next(iter(single.states.values()))])
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None
