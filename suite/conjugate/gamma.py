"""A rate of events, from Poisson counts or exponential waits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from suite.conjugate.family import Family, Marginal, bounds, estimate, in_pymc
from suite.conjugate.numerics import check_fit, log_multichoose, root
from suite.conjugate.observations import amounts, form, ordered, paired, require, whole_numbers
from suite.conjugate.predictive import Predictive
from suite.core.arguments import non_negative, positive, tails, whole
from suite.core.arrays import Array
from suite.core.errors import counted
from suite.core.names import Label
from suite.core.posterior import Posterior

if TYPE_CHECKING:
    from suite.core._pymc import Tensor, pm

_FORMS = ("events", "events and exposure", "waits", "events and total_wait")


@dataclass(frozen=True, repr=False)
class Gamma(Family):
    """A belief about events per unit of exposure. Its mean is shape / rate.

    Args:
        shape: How many events it is worth, above 0.
        rate: How many units of exposure it is worth, above 0. It is not a scale.
        prior: The belief before the first update. ``update`` sets it, and it takes no part in ``==``.

    Raises:
        SuiteError: If a parameter is not a finite number above 0.

    Examples:
        >>> from suite.conjugate import Gamma
        >>> Gamma(6, 2).update(events=[3, 11], exposure=[2, 6]).mean
        2.0
    """

    kind: ClassVar[str] = "conjugate.Gamma"
    _title: ClassVar[str] = "The rate of events"
    _model: ClassVar[str] = "Independent events at one constant rate, which has a Gamma prior"
    shape: float
    rate: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", positive(self.shape, "shape"))
        object.__setattr__(self, "rate", positive(self.rate, "rate"))

    @classmethod
    def from_mean(cls, mean: float, strength: float) -> Gamma:
        """The prior with a given mean.

        Args:
            mean: The expected events per unit of exposure.
            strength: How many units of exposure the prior is worth.

        Returns:
            The prior.

        Raises:
            SuiteError: If either is not above 0.
        """
        return cls(positive(mean, "mean") * positive(strength, "strength"), strength)

    @classmethod
    def from_interval(cls, low: float, high: float, level: float = 0.95) -> Gamma:
        """The prior whose equal-tailed interval runs from ``low`` to ``high``.

        Args:
            low: The low end, above 0.
            high: The high end.
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The prior.

        Raises:
            SuiteError: If the ends are out of order, or too close or too extreme for any Gamma.
        """
        low, high, wanted = positive(low, "low"), positive(high, "high"), tails(level)
        ordered(low, high)

        def mismatch(log_shape: float) -> float:
            lower, upper = scipy.special.gammaincinv(math.exp(log_shape), wanted)
            return float(lower - upper * (low / high))

        # The ratio of two quantiles depends on the shape alone.
        shape = math.exp(root(mismatch, -5, 33))
        rate = float(scipy.special.gammaincinv(shape, wanted[1])) / high
        check_fit("Gamma", low, high, scipy.special.gammainc(shape, [low * rate, high * rate]), wanted)
        return cls(shape, rate)

    def update(
        self,
        events: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        waits: ArrayLike | None = None,
        total_wait: float | None = None,
    ) -> Gamma:
        """The belief after more data.

        Args:
            events: One Poisson count or a list. With ``total_wait``, the number of waits that ended.
            exposure: The exposure behind each count. The default is 1.
            waits: Exponential waits between events.
            total_wait: The sum of all waits, which may include those that haven't ended.

        Returns:
            A new belief.

        Raises:
            SuiteError: If the arguments are not one of these forms, a value is missing or negative, or events have no
                exposure.
        """
        seen, time = _batches(events, exposure, waits, total_wait)
        return self._updated(shape=self.shape + seen.sum(), rate=self.rate + time.sum())

    def log_marginal_likelihood(
        self,
        events: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        waits: ArrayLike | None = None,
        total_wait: float | None = None,
    ) -> float:
        """The log probability of counts, or log density of waits, under this belief.

        Args:
            events: One Poisson count or a list. With ``total_wait``, the number of waits that ended.
            exposure: The exposure behind each count. The default is 1.
            waits: Exponential waits between events.
            total_wait: The sum of all waits, which may include those that haven't ended.

        Returns:
            The natural log.

        Raises:
            SuiteError: If the arguments are not one of these forms, a value is missing or negative, or events have no
                exposure.
        """
        seen, time = _batches(events, exposure, waits, total_wait)
        total, span = seen.sum(), time.sum()
        answer = log_multichoose(self.shape, total) + scipy.special.gammaln(total + 1)
        answer -= self.shape * math.log1p(span / self.rate) + total * math.log(self.rate + span)
        if waits is None and total_wait is None:
            answer += (scipy.special.xlogy(seen, time) - scipy.special.gammaln(seen + 1)).sum()
        return float(answer)

    @property
    def mean(self) -> float:
        """The expected number of events per unit of exposure."""
        return self.shape / self.rate

    @property
    def mode(self) -> float:
        """The rate of events at which the density peaks."""
        return max(self.shape - 1, 0) / self.rate

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval of the rate of events.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The low end and the high end.

        Raises:
            SuiteError: If ``level`` is out of range, or the parameters are too extreme.
        """
        return bounds(self._marginals()["rate"], level)

    def predictive(self, exposure: float | None = None, *, until_events: int | None = None) -> Predictive:
        """The events in some further exposure, or the wait for some more.

        Args:
            exposure: How much further exposure. The default is 1.
            until_events: How many more events to wait for.

        Returns:
            The distribution of that count or that wait.

        Raises:
            SuiteError: If both are given, or one is not above 0.
        """
        if until_events is None:
            span = positive(1 if exposure is None else exposure, "exposure")
            parameters = self.shape, self.rate / (self.rate + span)
            return Predictive(f"number of events in an exposure of {span:g}", "nbinom", parameters)
        form(("exposure", "until_events"), exposure=exposure, until_events=until_events)
        needed = whole(until_events, "until_events", 1)
        return Predictive(f"wait for {counted(needed, 'event')}", "betaprime", (needed, self.shape, 0, self.rate))

    def to_pymc(self, name: str = "rate") -> Tensor | pm.Model:
        """This belief as a ``pm.Gamma``.

        Args:
            name: The variable's name, with no slash.

        Returns:
            Inside ``with pm.Model()``, a new variable of that model. Outside, a new model that holds it.

        Raises:
            SuiteError: If the name is not valid, or the model already has it.
        """
        from suite.core._pymc import variable

        return in_pymc(name, lambda: variable("Gamma", name, alpha=self.shape, beta=self.rate))

    def _draw(self, rng: np.random.Generator, draws: int) -> Posterior:
        from suite.core._pymc import draw

        return Posterior.from_draws({"rate": draw("Gamma", rng, (draws,), alpha=self.shape, beta=self.rate)})

    def _marginals(self) -> dict[Label, Marginal]:
        return {"rate": scipy.stats.gamma(self.shape, scale=1 / self.rate)}

    @property
    def _weight(self) -> float:
        return self.rate

    def _answer(self) -> str:
        return f"The number of events per unit of exposure averages {estimate(self.mean, self.interval())}."


def _batches(events: object, exposure: object, waits: object, total_wait: object) -> tuple[Array, Array]:
    """Each batch's events and its exposure."""
    form(_FORMS, events=events, exposure=exposure, waits=waits, total_wait=total_wait)
    if waits is not None:
        time = amounts(waits, "waits")
        return np.ones_like(time), time
    if total_wait is not None:
        return np.asarray(float(whole(events, "events"))), np.asarray(non_negative(total_wait, "total_wait"))
    seen, time = paired(
        events=whole_numbers(events, "events"), exposure=amounts(1 if exposure is None else exposure, "exposure")
    )
    require((time > 0) | (seen == 0), time, "exposure", "above 0 where there are events")
    return seen, time
