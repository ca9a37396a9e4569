"""A chance of success, from Bernoulli, binomial, geometric or negative binomial data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from suite.conjugate.family import Family, Marginal, bounds, estimate, in_pymc
from suite.conjugate.numerics import check_fit, log_orderings, log_sequence, root
from suite.conjugate.observations import form, numbers, ordered, paired, require, whole_numbers
from suite.conjugate.posteriors import BetaPosterior
from suite.conjugate.predictive import MAX_STOPPING_COUNT, MAX_TRIALS, Predictive
from suite.core.arguments import fraction, positive, tails, whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, counted, unknown
from suite.core.names import Label
from suite.core.posterior import Posterior

if TYPE_CHECKING:
    from suite.core._pymc import Tensor, pm

_FORMS = (
    "outcomes",
    "successes and failures",
    "successes and trials",
    "failures and until_successes",
    "trials and until_successes",
    "successes and until_failures",
    "trials and until_failures",
)


@dataclass(frozen=True, repr=False)
class Beta(Family):
    """A belief about a chance of success.

    Args:
        alpha: How many successes it is worth, above 0.
        beta: How many failures it is worth, above 0.
        prior: The belief before the first update. ``update`` sets it, and it takes no part in ``==``.

    Raises:
        SuiteError: If a parameter is not a finite number above 0.

    Examples:
        >>> from suite.conjugate import Beta
        >>> Beta(1, 1).update(successes=2, trials=8).mean
        0.3
    """

    kind: ClassVar[str] = "conjugate.Beta"
    _title: ClassVar[str] = "The chance of success"
    _model: ClassVar[str] = "Independent trials that share one chance of success, which has a Beta prior"
    alpha: float = 1.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", positive(self.alpha, "alpha"))
        object.__setattr__(self, "beta", positive(self.beta, "beta"))

    @classmethod
    def from_mean(cls, mean: float, strength: float) -> Beta:
        """The prior with a given mean.

        Args:
            mean: The expected chance, between 0 and 1.
            strength: How many trials the prior is worth.

        Returns:
            The prior.

        Raises:
            SuiteError: If either is out of range.
        """
        mean, strength = fraction(mean, "mean"), positive(strength, "strength")
        return cls(mean * strength, (1 - mean) * strength)

    @classmethod
    def from_interval(cls, low: float, high: float, level: float = 0.95) -> Beta:
        """The prior whose equal-tailed interval runs from ``low`` to ``high``.

        Args:
            low: The low end, above 0.
            high: The high end, below 1.
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The prior.

        Raises:
            SuiteError: If the ends are out of order, or too close or too extreme for any Beta.
        """
        low, high, wanted = fraction(low, "low"), fraction(high, "high"), tails(level)
        ordered(low, high)

        def matching_low(log_strength: float) -> BetaPosterior:
            def with_odds(log_odds: float) -> BetaPosterior:
                return BetaPosterior(*math.exp(log_strength) * scipy.special.expit([log_odds, -log_odds]))

            return with_odds(root(lambda odds: with_odds(odds).cdf(np.array(low)).item() - wanted[0], -60, 60))

        found = matching_low(root(lambda log: matching_low(log).cdf(np.array(high)).item() - wanted[1], -10, 33))
        check_fit("Beta", low, high, found.cdf(np.array([low, high])), wanted)
        return cls(*map(float, found))

    def update(
        self,
        outcomes: ArrayLike | None = None,
        *,
        successes: ArrayLike | None = None,
        failures: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        until_successes: ArrayLike | None = None,
        until_failures: ArrayLike | None = None,
    ) -> Beta:
        """The belief after more data. Each argument is a number, or a list with one entry per batch or run.

        Args:
            outcomes: Single trials, each 0 or 1.
            successes: Their count, with ``failures``, ``trials`` or ``until_failures``.
            failures: Their count, with ``successes`` or ``until_successes``.
            trials: Successes and failures together. In a run, the last trial counts too.
            until_successes: The success at which each run stopped. 1 makes the run geometric, and more negative
                binomial.
            until_failures: The failure at which each run stopped.

        Returns:
            A new belief.

        Raises:
            SuiteError: If the arguments are not one of these forms, or a count is missing, impossible or not whole.
        """
        wins, losses = _batches(outcomes, successes, failures, trials, until_successes, until_failures).sum(axis=0)
        return self._updated(alpha=self.alpha + wins, beta=self.beta + losses)

    def log_marginal_likelihood(
        self,
        outcomes: ArrayLike | None = None,
        *,
        successes: ArrayLike | None = None,
        failures: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        until_successes: ArrayLike | None = None,
        until_failures: ArrayLike | None = None,
    ) -> float:
        """The log probability, under this belief, of data given as to ``update``.

        Args:
            outcomes: Single trials, each 0 or 1.
            successes: Their count, with ``failures``, ``trials`` or ``until_failures``.
            failures: Their count, with ``successes`` or ``until_successes``.
            trials: Successes and failures together. In a run, the last trial counts too.
            until_successes: The success at which each run stopped. 1 makes the run geometric, and more negative
                binomial.
            until_failures: The failure at which each run stopped.

        Returns:
            The natural log. A count covers every order of its trials, and ``outcomes`` only one.

        Raises:
            SuiteError: If the arguments are not one of these forms, or a count is missing, impossible or not whole.
        """
        batches = _batches(outcomes, successes, failures, trials, until_successes, until_failures)
        # The last trial of a run is fixed, so only the earlier ones can be reordered.
        free = batches - [until_successes is not None, until_failures is not None]
        return log_sequence((self.alpha, self.beta), batches.sum(axis=0)) + float(log_orderings(free).sum())

    @property
    def mean(self) -> float:
        """The expected chance of success."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def mode(self) -> float:
        """The chance at which the density peaks."""
        if self.alpha == self.beta == 1 or max(self.alpha, self.beta) < 1:
            raise NotApplicable(f"{self._formula()} has no single mode: it is flat or peaks at both ends. Use mean.")
        if min(self.alpha, self.beta) <= 1:
            return float(self.alpha > self.beta)
        return (self.alpha - 1) / (self.alpha + self.beta - 2)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval of the chance.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The low end and the high end.

        Raises:
            SuiteError: If ``level`` is out of range, or the parameters are too extreme.
        """
        return bounds(self._marginals()["p"], level)

    def predictive(
        self,
        trials: int | None = None,
        *,
        until_successes: int | None = None,
        until_failures: int | None = None,
        count: str | None = None,
    ) -> Predictive:
        """The successes in some further trials, or the length of a run.

        Args:
            trials: How many further trials, up to 5 million. The default is one.
            until_successes: For a run, the success that ends it, up to 100,000.
            until_failures: For a run, the failure that ends it, up to 100,000.
            count: What a run counts: 'trials', or else the outcome that doesn't end it, 'failures' or 'successes'.

        Returns:
            The distribution of that count.

        Raises:
            SuiteError: If trials and a run are mixed, a run has no ``count``, or a number is out of range.
        """
        if until_successes is None and until_failures is None and count is None:
            n = whole(1 if trials is None else trials, "trials", 0, MAX_TRIALS)
            return Predictive(f"number of successes in {counted(n, 'trial')}", "betabinom", (self.alpha, self.beta, n))
        forms = ("trials", "until_successes and count", "until_failures and count")
        form(forms, trials=trials, until_successes=until_successes, until_failures=until_failures, count=count)
        if until_successes is not None:
            needed = whole(until_successes, "until_successes", 1, MAX_STOPPING_COUNT)
            hit, miss, other = self.alpha, self.beta, "failures"
            goal = "1 success" if needed == 1 else f"{needed:,} successes"
        else:
            needed = whole(until_failures, "until_failures", 1, MAX_STOPPING_COUNT)
            hit, miss, other, goal = self.beta, self.alpha, "successes", counted(needed, "failure")
        if count not in (other, "trials"):
            raise unknown("count", count, (other, "trials"), f"for a run until {goal}")
        shift = needed if count == "trials" else 0
        return Predictive(f"number of {count} until {goal}", "betanbinom", (hit, miss, needed, shift))

    def to_pymc(self, name: str = "p") -> Tensor | pm.Model:
        """This belief as a ``pm.Beta``.

        Args:
            name: The variable's name, with no slash.

        Returns:
            Inside ``with pm.Model()``, a new variable of that model. Outside, a new model that holds it.

        Raises:
            SuiteError: If the name is not valid, or the model already has it.
        """
        from suite.core._pymc import variable

        return in_pymc(name, lambda: variable("Beta", name, alpha=self.alpha, beta=self.beta))

    def _draw(self, rng: np.random.Generator, draws: int) -> Posterior:
        from suite.core._pymc import draw

        return Posterior.from_draws({"p": draw("Beta", rng, (draws,), alpha=self.alpha, beta=self.beta)})

    def _marginals(self) -> dict[Label, Marginal]:
        return {"p": scipy.stats.beta(self.alpha, self.beta)}

    @property
    def _weight(self) -> float:
        return self.alpha + self.beta

    def _answer(self) -> str:
        return f"The chance of success is {estimate(self.mean, self.interval(), percent=True)}."


def _batches(outcomes: ArrayLike | None, *counts: ArrayLike | None) -> Array:
    """One row per batch: its successes and its failures."""
    arguments = dict(zip(("successes", "failures", "trials", "until_successes", "until_failures"), counts, strict=True))
    names = form(_FORMS, outcomes=outcomes, **arguments).split(" and ")
    if outcomes is not None:
        values = numbers(outcomes, "outcomes")
        require((values == 0) | (values == 1), values, "outcomes", "0 or 1 (give counts as successes= and trials=)")
        return np.column_stack([values, 1 - values])
    columns = {name: whole_numbers(arguments[name], name, least=int(name.startswith("until"))) for name in names}
    given = dict(zip(names, paired(**columns), strict=True))
    if (total := given.pop("trials", None)) is not None:
        [(name, part)] = given.items()
        if (over := part > total).any():
            first = int(np.argmax(over))
            raise SuiteError(
                f"{name} ({part.flat[first]:,.0f}) can't be above trials ({total.flat[first]:,.0f})"
                + (f", at position {first}." if total.ndim else ".")
            )
        given["failures" if name.endswith("successes") else "successes"] = total - part
    plain = {name.removeprefix("until_"): column for name, column in given.items()}
    return np.column_stack([plain["successes"], plain["failures"]])
