"""A joint distribution over discrete variables."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import combinations, product
from operator import mul
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import finite, non_negative, not_one, positive, whole
from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.display import chance
from suite.core.errors import ImpossibleEvidence, NotApplicable, SuiteError, listing, shown
from suite.core.figures import canvas, name_rows, short
from suite.core.names import Label, Names
from suite.core.random import Seed, generator
from suite.prob.factor import ByLabel, Factor, GivenStates
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Quantity: TypeAlias = Label | Callable[[dict[Any, Any]], float]  # A variable, or a function of every variable's state.
MOST_BARS = 30


class Distribution(Factor, Result):
    """A joint distribution over discrete variables: a ``Factor`` that sums to one.

    Args:
        states: Each variable's states, in the order of the axes. A count n stands for the states 0 to n - 1.
        values: The probabilities, in that shape or flat. A sum within 0.0101 of 1 is rescaled.

    Raises:
        SuiteError: If the sum is further from 1, the shape is wrong, or an entry is negative or not finite.
        TooLarge: If it has over 2^27 entries or 50 variables.

    Examples:
        >>> from suite.prob import Distribution
        >>> prior = Distribution({"Ill": ["yes", "no"]}, [0.01, 0.99])
        >>> round(prior.update({"yes": 0.9, "no": 0.05})["yes"], 4)
        0.1538
    """

    kind: ClassVar[str] = "prob.Distribution"
    checks: ClassVar[tuple[Check, ...]] = ()
    _value_name: ClassVar[str] = "probability"

    def __init__(self, states: GivenStates, values: ArrayLike) -> None:
        super().__init__(states, values)
        with np.errstate(over="ignore"):
            total = self._values.sum()
        if not_one(total):
            raise SuiteError(
                f"The probabilities of {listing(self._states)} sum to {total:.6g}, not 1. To scale weights, use "
                "Distribution.proportional_to(Factor(...))."
            )
        if abs(total - 1) > 1e-12:
            self._values = frozen(self._values / total)

    @classmethod
    def proportional_to(cls, factor: Factor) -> Distribution:
        """Scale weights to sum to one.

        Args:
            factor: The weights.

        Returns:
            The distribution over the factor's variables.

        Raises:
            ImpossibleEvidence: If every weight is 0.
        """
        if not (top := factor.values.max()):
            raise ImpossibleEvidence("Every entry is 0, so there is no distribution: the evidence is impossible.")
        scaled = factor.values / top
        return cls.unchecked(dict(factor.states), scaled / scaled.sum())

    def marginal(self, variables: Names) -> Distribution:
        """Sum the other variables out.

        Args:
            variables: One name or several, to keep.

        Returns:
            Their distribution, with axes in the order given.

        Raises:
            SuiteError: If a variable is unknown or named twice.
        """
        return Distribution.unchecked(*self._summed_to(self._named(variables)))

    def given(self, evidence: ByLabel[Label]) -> Distribution:
        """Condition on what was seen.

        Args:
            evidence: A state for each variable that was seen.

        Returns:
            The distribution of the other variables.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has no probability.
        """
        return Distribution.proportional_to(self.reduce(evidence))

    def conditional(self, variables: Names, given: Names) -> Factor:
        """The whole table P(variables | given).

        Args:
            variables: One name or several, whose probabilities the table holds.
            given: The variables to condition on.

        Returns:
            A factor with ``given`` on its first axes.

        Raises:
            SuiteError: If a variable is unknown or named twice.
            ImpossibleEvidence: If some combination of the given states has no probability.
        """
        joint = self.marginal([*self._named(given), *self._named(variables)])
        conditions = self.marginal(given)
        if not conditions.values.all():
            case = conditions.to_series().idxmin()
            raise ImpossibleEvidence(
                f"{listing(conditions.variables)} = {shown(case)} is impossible, so nothing is defined given it."
            )
        return Factor(joint.states, joint.values / conditions.aligned(joint.states))

    def update(self, likelihood: Factor | ByLabel[float]) -> Distribution:
        """Apply Bayes' rule.

        Args:
            likelihood: A factor over some of the variables, or ``{state: P(observation | state)}``.

        Returns:
            The posterior over the same variables.

        Raises:
            SuiteError: If the likelihood's variables or states are not this table's.
            ImpossibleEvidence: If the observation has no probability.
        """
        if not isinstance(likelihood, Factor):
            likelihood = Factor.from_dict(list(self._states), likelihood, self._states)
        self._named(list(likelihood.variables))
        # Logs, because a small prior times a small likelihood can underflow.
        with np.errstate(divide="ignore"):
            logs = np.log(self._values) + np.log(likelihood.aligned(self._states))
        top = logs.max() if np.isfinite(logs).any() else 0.0
        return Distribution.proportional_to(Factor.unchecked(self._states, np.exp(logs - top)))

    def cdf(self, variable: Label = None) -> pd.Series:
        """The cumulative probabilities P(variable <= state).

        Args:
            variable: Its name, which may be left out where there is only one.

        Returns:
            A Series, ordered by value where the states are numbers, and otherwise as they are listed.

        Raises:
            SuiteError: If the variable is unknown, or none is named among several.
        """
        single = self._single(variable)
        order = np.argsort(numbers, kind="stable") if (numbers := _numbers(single)) is not None else slice(None)
        return single.to_series().iloc[order].cumsum().clip(upper=1)

    def expectation(self, of: Quantity = None) -> float:
        """The mean of a variable or of a function.

        Args:
            of: A variable with numeric states, or a function of a dict of each variable's state. By default, the
                only variable.

        Returns:
            The mean. A function is not called on cases that can't happen.

        Raises:
            SuiteError: If a variable is unknown, none is named among several, or a function's value is not finite.
            NotApplicable: If a variable's states are not numbers.
        """
        return float((self._quantity(of) * self._values).sum())

    def variance(self, of: Quantity = None) -> float:
        """The variance of a variable or of a function.

        Args:
            of: A variable with numeric states, or a function of a dict of each variable's state. By default, the
                only variable.

        Returns:
            The mean squared distance from its mean.

        Raises:
            SuiteError: If a variable is unknown, none is named among several, or a function's value is not finite.
            NotApplicable: If a variable's states are not numbers.
        """
        return self.covariance(of, of)

    def covariance(self, one: Quantity, other: Quantity) -> float:
        """The covariance of two quantities.

        Args:
            one: A variable or a function, as in ``expectation``.
            other: Another.

        Returns:
            The mean product of their distances from their means.

        Raises:
            SuiteError: If a variable is unknown, none is named among several, or a function's value is not finite.
            NotApplicable: If a variable's states are not numbers.
        """
        x, y = (quantity - (quantity * self._values).sum() for quantity in map(self._quantity, (one, other)))
        return float((x * y * self._values).sum())

    def entropy(self, base: float = math.e) -> float:
        """Shannon's entropy of the whole table.

        Args:
            base: The base of the logarithm.

        Returns:
            The entropy in nats, or in bits with ``base=2``.

        Raises:
            SuiteError: If ``base`` is not above 1.
        """
        if positive(base, "base") <= 1:
            raise SuiteError(f"base must be above 1, not {shown(base)}.")
        import scipy

        return float(scipy.special.entr(self._values).sum() / math.log(base))

    def kl_divergence(self, other: Distribution) -> float:
        """The Kullback-Leibler divergence KL(self || other).

        Args:
            other: A distribution over the same variables and states, in any order.

        Returns:
            The divergence in nats. It is infinite if ``other`` rules out something that this allows.

        Raises:
            SuiteError: If ``other`` is not such a distribution.
        """
        if not isinstance(other, Distribution):
            raise SuiteError(f"kl_divergence takes another Distribution, not a {type(other).__name__}.")
        if set(self._states) != set(other.variables):
            raise SuiteError(
                f"One distribution is over {listing(self._states)}, the other over {listing(other.variables)}."
            )
        import scipy

        return max(float(scipy.special.rel_entr(self._values, other.aligned(self._states)).sum()), 0.0)

    def independent(self, one: Names, other: Names, given: Names = (), *, tol: float = 1e-9) -> bool:
        """Whether two sets of variables are independent, given a third.

        Args:
            one: A variable, or a list of them.
            other: Another variable or list.
            given: The variables to condition on.
            tol: The relative difference between entries that still counts as equal. This is no significance test.

        Returns:
            True if so for every combination of the given states.

        Raises:
            SuiteError: If a variable is unknown or named twice, or ``tol`` is negative.
        """
        groups = [self._named(group) for group in (given, one, other)]
        joint = self.marginal([name for group in groups for name in group]).values
        cube = joint.reshape([math.prod(len(self._states[name]) for name in group) for group in groups])
        apart = cube.sum(axis=2, keepdims=True) * cube.sum(axis=1, keepdims=True)
        return bool(
            np.allclose(cube * cube.sum(axis=(1, 2), keepdims=True), apart, rtol=non_negative(tol, "tol"), atol=0)
        )

    def pairwise_independent(self, variables: Names = None, *, tol: float = 1e-9) -> bool:
        """Whether every two of the variables are independent.

        Args:
            variables: The variables to look at. By default, all.
            tol: The relative difference between entries that still counts as equal. This is no significance test.

        Returns:
            True if so.

        Raises:
            SuiteError: If a variable is unknown or named twice, or ``tol`` is negative.
        """
        return all(self.independent(a, b, tol=tol) for a, b in combinations(self._named(variables) or self._states, 2))

    def mutually_independent(self, variables: Names = None, *, tol: float = 1e-9) -> bool:
        """Whether the joint of the variables is the product of their marginals.

        Args:
            variables: The variables to look at. By default, all.
            tol: The relative difference between entries that still counts as equal. This is no significance test.

        Returns:
            True if so.

        Raises:
            SuiteError: If a variable is unknown or named twice, or ``tol`` is negative.
        """
        names = self._named(variables) or list(self._states)
        apart = reduce(mul, [self.marginal([name]) for name in names])
        return bool(np.allclose(self.marginal(names).values, apart.values, rtol=non_negative(tol, "tol"), atol=0))

    def sample(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Draw independent cases.

        Args:
            n: The number of rows.
            rng: A seed or a NumPy Generator.

        Returns:
            A table with a categorical column for each variable.

        Raises:
            SuiteError: If ``n`` is not a whole number of at least 1.
            TooLarge: If it is above 100 million.
        """
        flat = generator(rng).choice(self._values.size, whole(n, "n", 1, 10**8), p=self._values.ravel())
        codes = np.unravel_index(flat, self._values.shape)
        labels = (pd.Index(listed, tupleize_cols=False) for listed in self._states.values())
        return pd.DataFrame(dict(zip(self._states, map(pd.Categorical.from_codes, codes, labels), strict=True)))

    def plot(self) -> Figure:
        """A bar for each entry, or for the likeliest 30."""
        series = self.to_series()
        series = series.nlargest(MOST_BARS) if len(series) > MOST_BARS else series
        with canvas(height=1.1 + 0.3 * len(series)) as (figure, (axis,)):
            texts = [chance(p) if 0 < p < 1 else f"{p:.0%}" for p in series]
            axis.bar_label(axis.barh(range(len(series)), series), texts, padding=3)
            name_rows(axis, map(self._case, series.index), 40)
            cut = f" (the likeliest {MOST_BARS} of {self._values.size:,} cases)" * (self._values.size > MOST_BARS)
            axis.set(xlabel=f"probability{cut}", xlim=(0, 1.12 * series.max()))
            axis.set_title(short(", ".join(map(str, self._states)), 70), loc="left")
        return figure

    def likeliest(self) -> str:
        """The most probable entry, as a sentence."""
        series = self.to_series()
        names = ", ".join(map(str, self._states))
        return f"{names} is most likely {self._case(series.idxmax())}, with probability {series.max():.6g}."

    def _case(self, key: Label) -> str:
        return ", ".join(map(str, key)) if isinstance(key, tuple) and len(self._states) > 1 else str(key)

    def _single(self, variable: Label) -> Distribution:
        if variable is None and len(self._states) != 1:
            raise SuiteError(f"Name one of the variables {listing(self._states)}.")
        return self if variable is None else self.marginal([variable])

    def _quantity(self, of: Quantity) -> Array:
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
            raise NotApplicable(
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
        numbers = np.array([float(state) for state in next(iter(single.states.values()))])  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None
