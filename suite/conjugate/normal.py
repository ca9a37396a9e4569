"""The mean and the spread of normal measurements."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from suite.conjugate.family import Family, Marginal, bounds, estimate, in_pymc
from suite.conjugate.observations import form, numbers, ordered
from suite.conjugate.predictive import Predictive
from suite.core.arguments import finite, non_negative, positive, tails, whole
from suite.core.arrays import Array
from suite.core.display import Shown, number
from suite.core.errors import NotApplicable, SuiteError
from suite.core.names import Label
from suite.core.posterior import Posterior

if TYPE_CHECKING:
    from suite.core._pymc import Tensor, pm


@dataclass(frozen=True, repr=False)
class Normal(Family):
    """A normal-inverse-gamma belief about an unknown mean and variance.

    The variance is InverseGamma(shape, scale), and given it the mean is Normal(location, variance / strength).
    ``Normal()`` is the reference prior, proportional to 1 / variance. It has no unit or origin and gives Student's t
    interval, but it is improper: it answers only after two different values.

    Args:
        location: The centre of the belief about the mean.
        strength: How many values that centre is worth.
        shape: Half the number of values that the belief about the variance is worth, and at least -0.5.
        scale: Half their sum of squares.
        prior: The belief before the first update. ``update`` sets it, and it takes no part in ``==``.

    Raises:
        SuiteError: If a parameter is out of range, or a location has no strength.

    Examples:
        >>> from suite.conjugate import Normal
        >>> [round(end, 2) for end in Normal().update([4.1, 2.7, 5.5, 3.2, 4.8]).interval()]
        [2.64, 5.48]
    """

    kind: ClassVar[str] = "conjugate.Normal"
    _title: ClassVar[str] = "The mean of the measurements"
    _model: ClassVar[str] = "Independent normal values of unknown mean and variance, with a normal-inverse-gamma prior"
    location: float = 0.0
    strength: float = 0.0
    shape: float = -0.5
    scale: float = 0.0

    def __post_init__(self) -> None:
        checks = {"location": finite, "strength": non_negative, "shape": finite, "scale": non_negative}
        for name, check in checks.items():
            object.__setattr__(self, name, check(getattr(self, name), name))
        if self.shape < -0.5:
            raise SuiteError(f"shape must be at least -0.5, which is the reference prior's, not {self.shape}.")
        if self.location and not self.strength:
            raise SuiteError(
                f"A location of {self.location:g} needs a strength above 0. Use Normal.from_mean(mean, strength, sd=)."
            )

    @classmethod
    def from_mean(
        cls, mean: float, strength: float, *, sd: float | None = None, sd_strength: float | None = None
    ) -> Normal:
        """The prior with a given mean.

        Args:
            mean: A guess at the mean.
            strength: How many values that guess is worth.
            sd: A guess at the spread of single values. Without it the spread is left to the data, and the prior is
                improper.
            sd_strength: How many values the guess at ``sd`` is worth. The default is ``strength``.

        Returns:
            The prior.

        Raises:
            SuiteError: If a strength or ``sd`` is not above 0, or ``sd_strength`` comes without ``sd``.
        """
        mean, strength = finite(mean, "mean"), positive(strength, "strength")
        if sd is None:
            if sd_strength is not None:
                raise SuiteError(f"sd_strength={sd_strength} is the weight of a guess at sd, so give sd too.")
            return cls(mean, strength, 0, 0)
        shape = positive(strength if sd_strength is None else sd_strength, "sd_strength") / 2
        sd = positive(sd, "sd")
        return cls(mean, strength, shape, shape * sd * sd)

    @classmethod
    def from_interval(
        cls, low: float, high: float, level: float = 0.95, *, sd: float | None = None, sd_strength: float = 4
    ) -> Normal:
        """The prior whose equal-tailed interval for the mean runs from ``low`` to ``high``.

        Args:
            low: The low end.
            high: The high end.
            level: The probability that the interval holds, between 0 and 1.
            sd: A guess at the spread of single values. The default makes the interval worth one value.
            sd_strength: How many values that guess is worth.

        Returns:
            The prior, which is proper.

        Raises:
            SuiteError: If the ends are out of order, or a figure is out of range.
        """
        low, high = finite(low, "low"), finite(high, "high")
        ordered(low, high)
        error = (high - low) / 2 / float(scipy.special.stdtrit(positive(sd_strength, "sd_strength"), tails(level)[1]))
        sd = error if sd is None else positive(sd, "sd")
        return cls.from_mean((low + high) / 2, (sd / error) * (sd / error), sd=sd, sd_strength=sd_strength)

    def update(
        self,
        values: ArrayLike | None = None,
        *,
        n: int | None = None,
        mean: float | None = None,
        variance: float | None = None,
    ) -> Normal:
        """The belief after more measurements.

        Args:
            values: One measurement or a list.
            n: In place of ``values``, how many there were.
            mean: Their mean.
            variance: Their variance, divided by n - 1.

        Returns:
            A new belief.

        Raises:
            SuiteError: If the two forms are mixed, a value is missing, or the variance overflows.
        """
        return self._after(*_statistics(values, n, mean, variance))

    def log_marginal_likelihood(
        self,
        values: ArrayLike | None = None,
        *,
        n: int | None = None,
        mean: float | None = None,
        variance: float | None = None,
    ) -> float:
        """The log density, under this belief, of values given as to ``update``.

        Args:
            values: One measurement or a list.
            n: In place of ``values``, how many there were.
            mean: Their mean.
            variance: Their variance, divided by n - 1.

        Returns:
            The natural log.

        Raises:
            SuiteError: If the belief is improper, or ``update`` would refuse the data.
        """
        self._require_proper()
        size, centre, squares = _statistics(values, n, mean, variance)
        after = self._after(size, centre, squares)
        return after._log_normaliser() - self._log_normaliser() - size / 2 * math.log(2 * math.pi)

    @property
    def mean(self) -> float:
        """The expected value of the unknown mean."""
        self._require_proper()
        if self.shape <= 0.5:
            raise NotApplicable(
                f"{self._formula()} has too heavy tails to have a mean. Use mode, or add another value."
            )
        return self.location

    @property
    def mode(self) -> float:
        """The most probable value of the unknown mean, which is also its median."""
        self._require_proper()
        return self.location

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval of the mean. ``summary`` has that of the standard deviation too.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The low end and the high end.

        Raises:
            SuiteError: If ``level`` is out of range, or the belief is improper.
        """
        return bounds(self._marginals()["mu"], level)

    def predictive(self, n: int = 1) -> Predictive:
        """The next value, or the average of the next ``n``.

        Args:
            n: How many further values are averaged.

        Returns:
            Their Student t distribution.

        Raises:
            SuiteError: If ``n`` is below 1, or the belief is improper.
        """
        n = whole(n, "n", 1)
        return Predictive("next value" if n == 1 else f"average of the next {n:,} values", "t", self._student(1 / n))

    def to_pymc(self, name: str = "y") -> tuple[Tensor, Tensor] | pm.Model:
        """This belief as the PyMC variables NAME_mu and NAME_sigma.

        Args:
            name: The start of the variables' names, with no slash.

        Returns:
            Inside ``with pm.Model()``, that pair of new variables. Outside, a new model that holds them.

        Raises:
            SuiteError: If the belief is improper, or the name is not valid or is taken.
        """
        from suite.core._pymc import named, variable

        def declare() -> tuple[Tensor, Tensor]:
            variance = variable("InverseGamma", f"{name}_variance", alpha=self.shape, beta=self.scale)
            sigma = named(f"{name}_sigma", variance**0.5)
            return variable("Normal", f"{name}_mu", mu=self.location, sigma=sigma / np.sqrt(self.strength)), sigma

        self._require_proper()
        return in_pymc(name, declare)

    def _after(self, size: int, centre: float, squares: float) -> Normal:
        if not size:
            return self._updated()
        strength, gap = self.strength + size, centre - self.location
        return self._updated(
            location=self.location + gap * (size / strength),
            strength=strength,
            shape=self.shape + size / 2,
            scale=self.scale + (squares + self.strength * size / strength * gap * gap) / 2,
        )

    def _log_normaliser(self) -> float:
        return math.lgamma(self.shape) - self.shape * math.log(self.scale) - math.log(self.strength) / 2

    def _student(self, noise: float) -> tuple[float, float, float]:
        """Student's parameters for the mean, plus normal noise with ``noise`` times the variance of one value."""
        self._require_proper()
        return 2 * self.shape, self.location, math.sqrt(self.scale / self.shape * (1 / self.strength + noise))

    @property
    def _proper(self) -> bool:
        return min(self.strength, self.shape, self.scale) > 0

    def _require_proper(self) -> None:
        if not self._proper:
            raise NotApplicable(
                f"{self._formula()} is improper, so this has no answer yet. Update it with at least two different "
                "values, or start from Normal.from_mean(mean, strength, sd=) or Normal.from_interval(low, high)."
            )

    def _draw(self, rng: np.random.Generator, draws: int) -> Posterior:
        from suite.core._pymc import draw

        self._require_proper()
        with np.errstate(divide="ignore", over="ignore"):
            sigma = np.sqrt(self.scale / draw("Gamma", rng, (draws,), alpha=self.shape, beta=1.0))
        if not np.isfinite(sigma).all():
            raise SuiteError(f"{self._formula()} is so vague that its draws overflow. Update it with data first.")
        mu = draw("Normal", rng, mu=self.location, sigma=sigma / math.sqrt(self.strength))
        return Posterior.from_draws({"mu": mu, "sigma": sigma})

    def _marginals(self) -> dict[Label, Marginal]:
        return {"mu": scipy.stats.t(*self._student(0)), "sigma": _Sigma(self.shape, self.scale)}

    @property
    def _weight(self) -> float:
        return self.strength

    def _answer(self) -> str:
        sigma = number(float(self._marginals()["sigma"].ppf(np.array(0.5))))
        return (
            f"The mean (mu) is {estimate(self.mode, self.interval())}. "
            f"Single values have a standard deviation (sigma) of about {sigma}."
        )

    def __repr__(self) -> str:
        return Shown.__repr__(self) if self._proper else f"{self._formula()}, improper until it has more data"

    def _repr_html_(self) -> str:
        return Shown._repr_html_(self) if self._proper else f"<p>{self!r}</p>"


@dataclass(frozen=True)
class _Sigma:
    """The square root of an inverse-gamma variable. SciPy's gengamma is the same, but its mean can overflow."""

    shape: float
    scale: float

    def mean(self) -> float:
        return (
            math.sqrt(self.scale) / float(scipy.special.poch(self.shape - 0.5, 0.5)) if self.shape > 0.5 else math.inf
        )

    def ppf(self, probability: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.sqrt(scipy.stats.invgamma.ppf(probability, self.shape, scale=self.scale))

    def logpdf(self, sigma: Array) -> Array:
        return np.asarray(scipy.stats.invgamma.logpdf(sigma**2, self.shape, scale=self.scale) + np.log(2 * sigma))


def _statistics(values: object, n: object, mean: object, variance: object) -> tuple[int, float, float]:
    """The number of values, their mean, and their sum of squares about it."""
    form(("values", "n and mean and variance"), values=values, n=n, mean=mean, variance=variance)
    if values is None:
        size = whole(n, "n")
        return size, finite(mean, "mean"), non_negative(variance, "variance") * max(size - 1, 0)
    array = numbers(values, "values").ravel()
    if not array.size:
        return 0, 0.0, 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        # Measured from the first value, equal values have no spread at all, not a rounding error's worth.
        offsets = array - array[0]
        squares = float(offsets.var()) * array.size
    if not math.isfinite(squares):
        raise SuiteError(f"values reach {np.abs(array).max():g}, so their variance overflows. Use a larger unit.")
    return array.size, float(array[0] + offsets.mean()), squares
