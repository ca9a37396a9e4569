"""Simulated problems. Each run is dealt its own arms, unless their means are given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import repeat
from typing import ClassVar

import numpy as np
import scipy

from suite.bandits.features import MOST_FEATURES
from suite.bandits.inputs import LARGEST, MOST_ARMS
from suite.bandits.strategies.base import Context
from suite.core.arguments import finite, fraction, non_negative, whole
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import as_list


@dataclass(frozen=True)
class Testbed(ABC):
    """A simulated problem."""

    reward_kind: ClassVar[str] = "real"
    limits: ClassVar[tuple[float, float]] = (-LARGEST, LARGEST)
    arms: int | None = None
    _: KW_ONLY
    means: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.means is not None:
            means, (least, most) = tuple(finite(mean, "Each mean") for mean in as_list(self.means)), self.limits
            if not all(least <= mean <= most for mean in means):
                raise SuiteError(f"Each mean must be from {least:g} to {most:g}, but they are {shown(means)}.")
            if self.arms not in (None, len(means)):
                raise SuiteError(f"arms is {shown(self.arms)}, but there are {len(means):,} means.")
            object.__setattr__(self, "means", means)
        arms = len(self.means) if self.means is not None else 10 if self.arms is None else self.arms
        object.__setattr__(self, "arms", whole(arms, "The number of arms", 2, MOST_ARMS))

    @property
    def _size(self) -> int:
        return self.arms or 0

    @property
    def context_names(self) -> tuple[str, ...]:
        """The features that come with each choice."""
        return ()

    def rounds(self, runs: int, rng: np.random.Generator) -> Iterator[tuple[Array, Context]]:
        """Deal each run its arms.

        Args:
            runs: How many runs.
            rng: The source of the means and the contexts.

        Returns:
            For each step, the mean reward of every run's arms, and every run's context or None.
        """
        means = self._deal((runs, self._size), rng) if self.means is None else np.tile(self.means, (runs, 1))
        return repeat((means, None))

    @abstractmethod
    def _deal(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        """Random means."""

    @abstractmethod
    def pay(self, means: Array, rng: np.random.Generator) -> Array:
        """Play the chosen arms.

        Args:
            means: The chosen arm's mean in each run.
            rng: The source of the noise.

        Returns:
            A reward for each mean.
        """


@dataclass(frozen=True, kw_only=True)
class GaussianTestbed(Testbed):
    """Standard normal means, and rewards with normal ``noise`` about them.

    Args:
        arms: How many there are, from 2 to 1,000. The default is 10.
        means: The arms' mean rewards, to use in every run in place of random ones.
        noise: The standard deviation of a reward.

    Raises:
        SuiteError: If a setting is out of range, or ``arms`` doesn't match ``means``.
    """

    noise: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "noise", non_negative(self.noise, "noise"))

    def _deal(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    def pay(self, means: Array, rng: np.random.Generator) -> Array:
        return means + self.noise * rng.standard_normal(len(means))


@dataclass(frozen=True)
class BernoulliTestbed(Testbed):
    """Rewards of 0 or 1, with chances that are uniform from 0 to 1.

    Args:
        arms: How many there are, from 2 to 1,000. The default is 10.
        means: The arms' mean rewards, to use in every run in place of random ones.

    Raises:
        SuiteError: If a setting is out of range, or ``arms`` doesn't match ``means``.
    """

    reward_kind: ClassVar[str] = "binary"
    limits: ClassVar[tuple[float, float]] = (0, 1)

    def _deal(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        return rng.random(shape)

    def pay(self, means: Array, rng: np.random.Generator) -> Array:
        return (rng.random(len(means)) < means).astype(float)


@dataclass(frozen=True)
class PoissonTestbed(Testbed):
    """Counts, with rates from Gamma(2, 1).

    Args:
        arms: How many there are, from 2 to 1,000. The default is 10.
        means: The arms' mean rewards, to use in every run in place of random ones.

    Raises:
        SuiteError: If a setting is out of range, or ``arms`` doesn't match ``means``.
    """

    reward_kind: ClassVar[str] = "count"
    limits: ClassVar[tuple[float, float]] = (0, 1e12)

    def _deal(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        return rng.gamma(2, size=shape)

    def pay(self, means: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.poisson(means), dtype=float)


@dataclass(frozen=True, kw_only=True)
class DriftingTestbed(GaussianTestbed):
    """A Gaussian testbed whose means each take a normal step after every choice.

    Args:
        arms: How many there are, from 2 to 1,000. The default is 10.
        means: The arms' mean rewards, to use in every run in place of random ones.
        noise: The standard deviation of a reward.
        drift: The standard deviation of each step.

    Raises:
        SuiteError: If a setting is out of range, or ``arms`` doesn't match ``means``.
    """

    drift: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "drift", non_negative(self.drift, "drift"))

    def rounds(self, runs: int, rng: np.random.Generator) -> Iterator[tuple[Array, Context]]:
        means, _ = next(super().rounds(runs, rng))
        while True:
            yield means, None
            means = means + self.drift * rng.standard_normal(means.shape)


@dataclass(frozen=True, kw_only=True)
class LinearTestbed(GaussianTestbed):
    """A Gaussian testbed plus random slopes on standard normal features.

    Args:
        arms: How many there are, from 2 to 1,000. The default is 10.
        means: The arms' mean rewards, to use in every run in place of random ones.
        noise: The standard deviation of a reward.
        features: How many, up to 200. They are named x1, x2 and so on.

    Raises:
        SuiteError: If a setting is out of range, or ``arms`` doesn't match ``means``.
    """

    features: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "features", whole(self.features, "features", 1, MOST_FEATURES))

    @property
    def context_names(self) -> tuple[str, ...]:
        return _names(self.features)

    def rounds(self, runs: int, rng: np.random.Generator) -> Iterator[tuple[Array, Context]]:
        intercepts, _ = next(super().rounds(runs, rng))
        return _sloped(intercepts, self.features, rng)


@dataclass(frozen=True, kw_only=True)
class LogisticTestbed(BernoulliTestbed):
    """Clicks whose log odds are linear in standard normal features, with random slopes.

    Args:
        arms: How many there are, from 2 to 1,000. The default is 10.
        means: The arms' chances where every feature is 0, to use in every run in place of random ones.
        features: How many, up to 200. They are named x1, x2 and so on.
        rate: The chance of a click about which the random ones lie.

    Raises:
        SuiteError: If a setting is out of range, or ``arms`` doesn't match ``means``.
    """

    features: int = 3
    rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "features", whole(self.features, "features", 1, MOST_FEATURES))
        object.__setattr__(self, "rate", fraction(self.rate, "rate"))

    @property
    def context_names(self) -> tuple[str, ...]:
        return _names(self.features)

    def _deal(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        return np.asarray(scipy.special.expit(scipy.special.logit(self.rate) + rng.normal(0, 0.5, shape)))

    def rounds(self, runs: int, rng: np.random.Generator) -> Iterator[tuple[Array, Context]]:
        chances, _ = next(super().rounds(runs, rng))
        for log_odds, context in _sloped(scipy.special.logit(chances), self.features, rng):
            yield scipy.special.expit(log_odds), context


def _names(features: int) -> tuple[str, ...]:
    return tuple(f"x{number + 1}" for number in range(features))


def _sloped(intercepts: Array, features: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    slopes = rng.standard_normal((*intercepts.shape, features)) / np.sqrt(features)
    while True:
        context = rng.standard_normal((len(intercepts), features))
        yield intercepts + np.einsum("raf,rf->ra", slopes, context), context


TESTBEDS: dict[str, type[Testbed]] = {  # By the names that saved files and the command line know them by.
    "gaussian": GaussianTestbed,
    "bernoulli": BernoulliTestbed,
    "poisson": PoissonTestbed,
    "drifting": DriftingTestbed,
    "linear": LinearTestbed,
    "logistic": LogisticTestbed,
}
