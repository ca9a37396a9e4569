"""Thompson sampling over a regression for each arm, so that the best arm can depend on the context."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy

from suite.bandits.features import Categories, Coding, categories_in, checked_categories, checked_names
from suite.bandits.posteriors import ArmPosterior, LogOddsPosterior, chances_of, of_arms
from suite.bandits.priors import Memory, noise
from suite.bandits.strategies import regression
from suite.bandits.strategies.base import Arms, Context, Position, Strategy
from suite.bandits.strategies.thompson import Sampling
from suite.conjugate.posteriors import StudentPosterior
from suite.core.arguments import positive
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError
from suite.core.names import Label

if TYPE_CHECKING:
    from suite.core._pymc import Tensor, pm
    from suite.data import TableLike

MOST_WORK = 200_000_000  # Multiplications, for a status's shares.
INTERCEPT_SPREAD = 1000.0  # In units of the noise, so that the intercept is left to the data.


@dataclass(frozen=True, repr=False)
class Contextual(Sampling):
    """What the linear and the logistic model share."""

    _logistic: ClassVar[bool] = False
    features: Sequence[str] = ()
    categories: Categories | None = field(default=None, kw_only=True, hash=False)
    ridge: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", checked_names(self.features))
        object.__setattr__(self, "categories", checked_categories(self.categories, self.features))
        object.__setattr__(self, "ridge", positive(self.ridge, "ridge"))

    @property
    def context_names(self) -> tuple[str, ...]:
        return tuple(self.features)

    @cached_property
    def _coding(self) -> Coding:
        return Coding(self.features, self.categories)

    def suited(self, reward_kind: str, features: Sequence[str] = ()) -> Strategy:
        if not (self.features or features):
            name = type(self).__name__
            raise SuiteError(f"{name} needs the names of its features, as in {name}(['age', 'mobile']).")
        return self if self.features else replace(self, features=features)

    def start(self, runs: int, arms: int) -> Memory:
        root = np.diag([INTERCEPT_SPREAD] + [self.ridge**-0.5] * self._coding.width)
        return super().start(runs, arms) | {
            "coefficients": np.zeros((runs, arms, len(root))),
            "root": np.tile(root, (runs, arms, 1, 1)),
            "residuals": np.zeros((runs, arms)),
            "contexts": np.zeros((runs, arms, self._coding.width)),
        }

    def start_from(self, n: Array, mean: Array, squares: Array) -> Memory:
        raise NotApplicable(
            f"{type(self).__name__} needs each reward's features, which totals lack. Use Bandit.from_history."
        )

    def learn(self, memory: Memory, at: Position, reward: Array | float, context: Context) -> None:
        assert context is not None
        ridge, (run, arm) = self.ridge if self._logistic else 0.0, at
        if type(run) is int:
            regression.learn(memory, run, int(arm), float(reward), context, ridge)
        else:
            for one in zip(*(np.asarray(x).tolist() for x in (run, arm, reward + 0.0)), strict=True):
                regression.learn(memory, one[0], one[1], one[2], context, ridge)
        Strategy.learn(self, memory, at, reward, context)

    def _among(self, memory: Memory, context: Context, arms: Arms) -> Array:
        found = None
        if context is not None and type(self) in (
            LinearThompson,
            LogisticThompson,
        ):  # A subclass may have changed more.
            found = regression.chances(memory, context, arms, self._logistic)
        return chances_of(of_arms(self.posterior(memory, context, False), arms)) if found is None else found

    def _shares_over(self, memory: Memory, contexts: Array, arms: Arms) -> Array:
        """The arms' chances, averaged over these contexts or as many as are quick to work out."""
        some = thinned(contexts, max(MOST_WORK // (memory["root"].size + 1000 * memory["weight"].size), 20))
        distinct, counts = np.unique(some, axis=0, return_counts=True)
        return np.asarray(counts @ np.array([self._among(memory, row[None], arms) for row in distinct]) / len(some))

    def _averaged(self, memory: Memory, contexts: Array) -> ArmPosterior:
        """The posterior of each arm's mean reward over contexts like these. A straight line needs only the average."""
        return self.posterior(memory, None, False)

    def settings(self) -> dict[str, object]:
        return {name: value for name, value in super().settings().items() if value is not None}

    @abstractmethod
    def _noise(self, memory: Memory) -> tuple[Array, Array]:
        """The degrees of freedom of each arm's coefficients, and the unit of their covariance."""

    def _drawn_means(self, memory: Memory, arm: int, contexts: Array, draws: int, rng: np.random.Generator) -> Array:
        """An arm's mean reward, with a row for each draw of its coefficients and a column for each context."""
        freedom, variance = (x.item(0, arm) for x in self._noise(memory))
        scales = np.sqrt(variance * (freedom / rng.chisquare(freedom, (draws, 1)) if freedom < np.inf else 1))
        terms = _terms(contexts)
        scores = rng.standard_normal((draws, terms.shape[1])) * scales
        return np.asarray(terms @ memory["coefficients"][0, arm] + scores @ (terms @ memory["root"][0, arm]).T)

    def _regressions(self, memory: Memory, context: Context, arms: Sequence[Label]) -> pm.Model:
        """The posterior of each arm's coefficients, and of its mean reward over some contexts."""
        from suite.core._pymc import named, new_model

        freedom, variance = self._noise(memory)
        roots, terms = memory["root"][0] * np.sqrt(variance[0])[:, None, None], _terms(_at(memory, context))
        with new_model({"arm": arms, "term": ["(intercept)", *self._coding.terms]}) as model:
            scores = self._scores(freedom[0]).T[:, None]
            coefficients = named(
                "coefficients", (scores * roots).sum(axis=2) + memory["coefficients"][0], ("arm", "term")
            )
            named("reward", self._linked(coefficients @ terms.T).mean(axis=1), "arm")
        return model

    @abstractmethod
    def _scores(self, freedom: Array) -> Tensor:
        """Standard scores along the terms and the arms, in the open model."""

    def _linked(self, prediction: Tensor) -> Tensor:
        return prediction


@dataclass(frozen=True, repr=False)
class LinearThompson(Contextual):
    """Thompson sampling over a linear regression for each arm, with normal noise of unknown size.

    Args:
        features: The names of what comes with each choice. A simulation or a log can supply them.
        categories: For each feature that is a label, its known values. Any others share one term.
        ridge: How many observations the slopes' prior is worth. The default suits features whose spread is about 1.

    Raises:
        SuiteError: If a name repeats or is one of the log's columns, ``categories`` is malformed, or ``ridge`` is not
            above 0.
        TooLarge: If there are over 200 features, or over 300 features and categories together.

    Examples:
        >>> from suite import bandits
        >>> rule = bandits.LinearThompson(["age", "device"], categories={"device": ["ios", "android", "web"]})
        >>> bandits.Bandit(["a", "b"], rule, rng=0).choose({"age": 0.4, "device": "web"}).id
        1
    """

    name: ClassVar[str] = "linear-thompson"

    def expected(self, memory: Memory, arms: Array, n: Array, contexts: Array) -> Array:
        return np.asarray((np.column_stack([n, contexts]) * memory["coefficients"][0, arms]).sum(axis=1))

    def posterior(self, memory: Memory, context: Context, binary: bool) -> ArmPosterior:
        return StudentPosterior(*regression.predicted(memory, _at(memory, context), False))

    def _noise(self, memory: Memory) -> tuple[Array, Array]:
        return noise(memory, memory["residuals"])

    def _scores(self, freedom: Array) -> Tensor:
        from suite.core._pymc import student_scores

        return student_scores("coefficients", freedom, "term")


@dataclass(frozen=True, repr=False)
class LogisticThompson(Contextual):
    """Thompson sampling over a logistic regression for each arm, for rewards of 0 and 1 such as clicks.

    Args:
        features: The names of what comes with each choice. A simulation or a log can supply them.
        categories: For each feature that is a label, its known values. Any others share one term.
        ridge: The precision of each slope's prior, in log odds. A feature whose spread is over 1 is measured in units
            of that spread.

    Raises:
        SuiteError: If a name repeats or is one of the log's columns, ``categories`` is malformed, or ``ridge`` is not
            above 0.
        TooLarge: If there are over 200 features, or over 300 features and categories together.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], bandits.LogisticThompson(["age"]), rng=0)
        >>> live.reward(live.choose({"age": 41}).id, 1).accepted
        1
    """

    name: ClassVar[str] = "logistic-thompson"
    _logistic: ClassVar[bool] = True
    ridge: float = field(default=4.0, kw_only=True)

    @property
    def reward_kind(self) -> str:
        return "binary"

    def start(self, runs: int, arms: int) -> Memory:
        shape = runs, arms, self._coding.width
        return super().start(runs, arms) | {"context_squares": np.zeros(shape), "penalties": np.zeros(shape)}

    def expected(self, memory: Memory, arms: Array, n: Array, contexts: Array) -> Array:
        # Sums of features allow only a straight line. By Stein's lemma, its slopes are the model's times E[p(1 - p)].
        weight = np.maximum(memory["weight"][0, arms], 1)
        offsets = contexts - (n / weight)[:, None] * memory["contexts"][0, arms]
        rises = (offsets * memory["coefficients"][0, arms, 1:]).sum(axis=1) * memory["residuals"][0, arms] / weight
        return np.asarray(n * memory["mean"][0, arms] + rises)

    def posterior(self, memory: Memory, context: Context, binary: bool) -> ArmPosterior:
        return LogOddsPosterior(*regression.predicted(memory, _at(memory, context), True))

    def _averaged(self, memory: Memory, contexts: Array) -> ArmPosterior:
        # The delta method, with the error that comes from having only a sample of the contexts.
        terms, (freedom, centre, scale) = _terms(contexts), regression.predicted(memory, _at(memory, None), True)
        for arm in np.flatnonzero(memory["weight"][0]):
            projected = terms @ memory["root"][0, arm]
            temper = 1 / np.sqrt(1 + np.pi / 8 * (projected**2).sum(axis=1))
            chances = scipy.special.expit(temper * (terms @ memory["coefficients"][0, arm]))
            slopes, mean = temper * chances * (1 - chances), float(np.clip(chances.mean(), 1e-12, 1 - 1e-12))
            variance = (((slopes @ projected) / len(terms)) ** 2).sum() + chances.var() / len(terms)
            scale[0, arm] = max(np.sqrt(variance) / (mean * (1 - mean)), 1e-9)
            centre[0, arm] = scipy.special.logit(mean) * np.sqrt(1 + np.pi / 8 * scale[0, arm] ** 2)
        return LogOddsPosterior(freedom, centre, scale)

    def _noise(self, memory: Memory) -> tuple[Array, Array]:
        one = np.ones(memory["weight"].shape)
        return one * np.inf, one

    def _drawn_means(self, memory: Memory, arm: int, contexts: Array, draws: int, rng: np.random.Generator) -> Array:
        return np.asarray(scipy.special.expit(super()._drawn_means(memory, arm, contexts, draws, rng)))

    def _scores(self, freedom: Array) -> Tensor:
        from suite.core._pymc import variable

        return variable("Normal", "coefficients::score", ("term", "arm"))

    def _linked(self, prediction: Tensor) -> Tensor:
        from suite.core._pymc import logistic

        return logistic(prediction)


def with_categories(strategy: Strategy, table: TableLike) -> Strategy:
    """The strategy, with the categories of any other of its features that hold labels in this table."""
    if not isinstance(strategy, Contextual) or not (found := categories_in(table, strategy._coding.numeric)):
        return strategy
    return replace(strategy, categories={**(strategy.categories or {}), **found})


def thinned(contexts: Array, most: int) -> Array:
    """At most so many of the rows. They are picked at random, since traffic often comes in cycles."""
    return contexts if len(contexts) <= most else np.random.default_rng(0).permutation(contexts)[:most]


def _terms(contexts: Array) -> Array:
    return np.column_stack([np.ones(len(contexts)), contexts])


def _at(memory: Memory, context: Context) -> Array:
    """The context or, for none, the average one."""
    if context is not None:
        return context
    return np.asarray(memory["contexts"].sum(axis=1) / np.maximum(memory["weight"].sum(axis=1, keepdims=True), 1))
