"""Posteriors of arms' means, which experiments and bandits share. Parameters are unchecked arrays that broadcast.

``draw`` takes matrices, with a row per draw. ``declare`` adds a vector along ``arm`` to the open PyMC model.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array

if TYPE_CHECKING:
    from suite.core._pymc import Tensor

_THROUGH_PYMC = ContextVar("through_pymc", default=True)


@contextmanager
def without_pymc() -> Iterator[None]:
    """Draw straight from the generator methods that PyMC would call. The values are the same, with no import."""
    token = _THROUGH_PYMC.set(False)
    try:
        yield
    finally:
        _THROUGH_PYMC.reset(token)


def _by_pymc(distribution: str, rng: np.random.Generator, **parameters: Array) -> Array:
    import suite.core._pymc

    return suite.core._pymc.draw_in_loop(distribution, rng, **parameters)


class BetaPosterior(NamedTuple):
    """Of a chance of success."""

    alpha: Array
    beta: Array

    def mean(self) -> Array:
        return np.asarray(self.alpha / (self.alpha + self.beta))

    def cdf(self, x: Array) -> Array:
        return np.asarray(scipy.special.betainc(self.alpha, self.beta, x.clip(0, 1)))

    def quantile(self, probability: Array) -> Array:
        return np.asarray(scipy.special.betaincinv(self.alpha, self.beta, probability))

    def at(self, score: Array) -> Array:
        """The quantile whose probability is that of a standard normal below ``score``."""
        return self.quantile(scipy.special.ndtr(score))

    def draw(self, rng: np.random.Generator) -> Array:
        if _THROUGH_PYMC.get():
            return _by_pymc("Beta", rng, alpha=self.alpha, beta=self.beta)
        return rng.beta(self.alpha, self.beta)

    def declare(self, name: str) -> Tensor:
        from suite.core._pymc import variable

        return variable("Beta", name, "arm", alpha=self.alpha.ravel(), beta=self.beta.ravel())


class GammaPosterior(NamedTuple):
    """Of a rate of events."""

    shape: Array
    rate: Array

    def mean(self) -> Array:
        return self.shape / self.rate

    def cdf(self, x: Array) -> Array:
        return np.asarray(scipy.special.gammainc(self.shape, self.rate * x.clip(0)))

    def quantile(self, probability: Array) -> Array:
        return np.asarray(scipy.special.gammaincinv(self.shape, probability) / self.rate)

    def draw(self, rng: np.random.Generator) -> Array:
        if _THROUGH_PYMC.get():
            return _by_pymc("Gamma", rng, alpha=self.shape, beta=self.rate)
        return rng.gamma(self.shape, 1 / self.rate)

    def declare(self, name: str) -> Tensor:
        from suite.core._pymc import variable

        return variable("Gamma", name, "arm", alpha=self.shape.ravel(), beta=self.rate.ravel())


class StudentPosterior(NamedTuple):
    """Of a normal mean with unknown variance. An infinite scale marks a mean of which nothing is known."""

    freedom: Array
    centre: Array
    scale: Array

    def mean(self) -> Array:
        return np.where(np.isinf(self.scale), np.nan, self.centre)

    def cdf(self, x: Array) -> Array:
        return np.asarray(scipy.special.stdtr(self.freedom, (x - self.centre) / self.scale))

    def quantile(self, probability: Array) -> Array:
        return np.asarray(self.centre + self.scale * scipy.special.stdtrit(self.freedom, probability))

    def at(self, score: Array) -> Array:
        """As for the Beta. Both tails are taken from the lower, where probabilities aren't rounded."""
        tail = scipy.special.stdtrit(self.freedom, scipy.special.ndtr(-np.abs(score)))
        return np.asarray(self.centre - np.sign(score) * self.scale * tail)

    def draw(self, rng: np.random.Generator) -> Array:
        if _THROUGH_PYMC.get():
            zero = np.zeros(self.centre.shape)
            standard = _by_pymc("StudentT", rng, nu=self.freedom, mu=zero, sigma=zero + 1)
        else:
            standard = rng.standard_t(self.freedom)
        return np.where(np.isinf(self.scale), np.inf, self.centre + self.scale * standard)

    def declare(self, name: str) -> Tensor:
        from suite.core._pymc import named, student_scores

        return named(name, self.centre.ravel() + self.scale.ravel() * student_scores(name, self.freedom.ravel()), "arm")
