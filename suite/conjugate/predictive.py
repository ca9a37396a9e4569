"""The distribution of data that has not been seen yet."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy

from suite.conjugate.numerics import log_dirichlet_multinomial
from suite.conjugate.observations import MAX_COUNT
from suite.core.arguments import finite, fraction, tails, whole
from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import NotApplicable, TooLarge
from suite.core.names import match
from suite.core.posterior import MAX_DRAWS
from suite.core.random import Seed, generator
from suite.core.saving import Saveable

MAX_TRIALS = 5_000_000
MAX_STOPPING_COUNT = 100_000
# A cumulative probability that equals a quantile's must count as reaching it, whichever way it was rounded.
_ROUNDING = 1e-12


class _Functions(NamedTuple):
    mean: float
    likelihood: Callable[[float], float]
    cdf: Callable[[float], float]
    quantile: Callable[[float], float]
    draw: Callable[[np.random.Generator, int], Array]


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Shown, Saveable):
    """A future count or measurement, with the uncertainty about the parameters included.

    Attributes:
        description: What is predicted, in words.
        family: The distribution, by SciPy's name: 'betabinom', 'betanbinom', 'nbinom', 'betaprime' or 't'.
        parameters: Its parameters, as the belief's ``predictive`` sets them.

    Examples:
        >>> from suite.conjugate import Beta
        >>> Beta(4, 3).predictive(trials=100).interval()
        (21, 89)
    """

    kind: ClassVar[str] = "conjugate.Predictive"
    description: str
    family: str
    parameters: tuple[float, ...]

    @property
    def discrete(self) -> bool:
        """Whether it is a count."""
        return self.family.endswith("binom")

    @cached_property
    def _functions(self) -> _Functions:
        own: dict[str, Callable[..., _Functions]] = {"betabinom": _beta_binomial, "betanbinom": _beta_negative_binomial}
        if self.family in own:
            return own[self.family](*self.parameters)
        frozen = getattr(scipy.stats, match(self.family, ("nbinom", "betaprime", "t"), "family"))(*self.parameters)
        return _Functions(
            # SciPy works out higher moments on the way, and warns of those that don't exist.
            float(np.errstate(all="ignore")(frozen.mean)()),
            frozen.pmf if self.discrete else frozen.pdf,
            frozen.cdf,
            partial(_first_reaching, frozen.cdf) if self.discrete else frozen.ppf,
            lambda rng, size: frozen.rvs(size, random_state=rng),
        )

    @property
    def mean(self) -> float:
        """The expected value."""
        if not math.isfinite(self._functions.mean):
            raise NotApplicable(f"The {self.description} has too heavy a tail to have a mean. Use quantile(0.5).")
        return self._functions.mean

    def probability(self, count: int) -> float:
        """The chance of exactly this count.

        Args:
            count: A whole number of at least 0.

        Returns:
            The probability.

        Raises:
            NotApplicable: If a measurement is predicted.
            SuiteError: If ``count`` is negative or not whole.
        """
        if not self.discrete:
            raise NotApplicable(f"The {self.description} is continuous. Use density or cdf.")
        return float(self._functions.likelihood(whole(count, "count")))

    def density(self, value: float) -> float:
        """The probability density at a value.

        Args:
            value: A finite number.

        Returns:
            The probability per unit of the measurement.

        Raises:
            NotApplicable: If a count is predicted.
            SuiteError: If ``value`` is not finite.
        """
        if self.discrete:
            raise NotApplicable(f"The {self.description} is a count. Use probability or cdf.")
        return float(self._functions.likelihood(finite(value, "value")))

    def cdf(self, value: float) -> float:
        """The chance of this value or less.

        Args:
            value: A finite number.

        Returns:
            The probability.

        Raises:
            SuiteError: If ``value`` is not finite.
        """
        return float(self._functions.cdf(finite(value, "value")))

    def quantile(self, probability: float) -> float:
        """The smallest value whose ``cdf`` reaches the probability.

        Args:
            probability: A number between 0 and 1.

        Returns:
            The value, which for a count is an int.

        Raises:
            SuiteError: If ``probability`` is out of range.
            TooLarge: If the tail is so heavy that the answer can't be held.
        """
        value = float(self._functions.quantile(fraction(probability, "probability")))
        if not math.isfinite(value):
            raise TooLarge(f"The {probability:g} quantile of the {self.description} is too large to compute.")
        return int(value) if self.discrete else value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval. For a count it includes both ends and holds at least ``level``.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The low end and the high end.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
            TooLarge: If the tail is so heavy that the answer can't be held.
        """
        low, high = tails(level)
        return self.quantile(low), self.quantile(high)

    def sample(self, draws: int = 4000, *, rng: Seed = None) -> Array:
        """Independent simulated values.

        Args:
            draws: How many, up to 10 million.
            rng: A seed or a generator.

        Returns:
            A flat array.

        Raises:
            SuiteError: If ``draws`` is below 1.
            TooLarge: If there are too many, or the tail is so heavy that the answer can't be held.
        """
        size, source = whole(draws, "draws", 1, MAX_DRAWS), generator(rng)
        try:
            return np.asarray(self._functions.draw(source, size))
        except ValueError as error:
            raise TooLarge(f"A draw of the {self.description} is too large to hold. Use quantile or cdf.") from error

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Exact figures.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            One row, with the ``mean`` (None if there is none), ``low``, ``high`` and ``median``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
            TooLarge: If the tail is so heavy that the answer can't be held.
        """
        low, high = self.interval(level)
        mean = self._functions.mean if math.isfinite(self._functions.mean) else None
        return pd.DataFrame([{"mean": mean, "low": low, "high": high, "median": self.quantile(0.5)}])

    def _headline(self) -> str:
        return f"The {self.description}, with a 95% interval"


def _beta_binomial(alpha: float, beta: float, trials: int) -> _Functions:
    """Successes in a fixed number of trials. SciPy's version sums the probabilities anew at each step of a search."""

    @cache
    def cumulative() -> Array:
        sums = np.cumsum(_chance_of(alpha, beta, np.arange(trials + 1.0), trials))
        return np.asarray(sums / sums[-1])

    return _Functions(
        trials * alpha / (alpha + beta),
        lambda count: float(_chance_of(alpha, beta, count, trials)) if count <= trials else 0.0,
        lambda value: cumulative()[int(min(value, trials))] if value >= 0 else 0.0,
        lambda probability: int(np.searchsorted(cumulative(), probability * (1 - _ROUNDING))),
        lambda rng, size: rng.binomial(trials, rng.beta(alpha, beta, size)),
    )


def _beta_negative_binomial(alpha: float, beta: float, needed: int, shift: int) -> _Functions:
    """``shift`` plus the misses before ``needed`` hits, where the chance of a hit is Beta(alpha, beta)."""

    def probability(count: float) -> float:
        trials = count - shift + needed
        return needed / trials * float(_chance_of(alpha, beta, needed, trials)) if count >= shift else 0.0

    def cdf(value: float) -> float:
        if value < shift:
            return 0.0
        # The wait is longer exactly when these trials hold too few hits: a short sum, however heavy the tail.
        trials = float(math.floor(value) - shift + needed)
        return max(0.0, 1 - float(_chance_of(alpha, beta, np.arange(float(needed)), trials).sum()))

    return _Functions(
        shift + needed * beta / (alpha - 1) if alpha > 1 else math.inf,
        probability,
        cdf,
        partial(_first_reaching, cdf),
        lambda rng, size: shift + rng.negative_binomial(needed, rng.beta(alpha, beta, size)),
    )


def _chance_of(alpha: float, beta: float, hits: Array | float, trials: float) -> Array:
    return np.asarray(np.exp(log_dirichlet_multinomial((alpha, beta), np.stack([hits, trials - hits], axis=-1))))


def _first_reaching(cdf: Callable[[float], float], probability: float) -> float:
    target, low, high = probability * (1 - _ROUNDING), -1, 1
    while cdf(high) < target:
        if high >= MAX_COUNT:
            return math.inf
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if cdf(middle) < target else (low, middle)
    return high
