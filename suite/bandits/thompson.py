"""Thompson sampling: draw each arm's mean from its posterior, and take the highest."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np

from suite.bandits.laws import Law, Means, Rates
from suite.bandits.scales import count_rates
from suite.bandits.strategies import Context, Memory, Strategy, best, chances, forget, noise, share, unit_free_means
from suite.conjugate import Beta, Gamma, Normal
from suite.core.arguments import positive
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import as_list, fold, label, option

# How stores and saved files spell each default prior.
PRIORS: dict[str, Beta | Gamma | Normal] = {"binary": Beta(1, 1), "count": Gamma(1, 0.1), "real": Normal()}
KINDS = {type(prior): kind for kind, prior in PRIORS.items()}
# Below these, many draws round to exactly 0 or 1.
LEAST_PARAMETERS: dict[type, dict[str, float]] = {Beta: {"alpha": 0.01, "beta": 0.1}, Gamma: {"shape": 0.01}}
LOG_COLUMNS = ("id", "arm", "propensity", "reward", "received", "status", "time")
MOST_FEATURES = 200
INTERCEPT_SPREAD = 1000.0  # In units of the noise, so that the intercept is left to the data.


class Sampling(Strategy):
    """Chooses each arm with the posterior probability that it is the best."""

    @abstractmethod
    def belief(self, memory: Memory, context: Context, binary: bool = False) -> Law:
        """The posterior of each arm's mean."""

    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        return best(self.belief(memory, context).draw(rng), rng)

    def probabilities(self, memory: Memory, context: Context) -> Array:
        return self.belief(memory, context).chance_best()


@dataclass(frozen=True, repr=False)
class Thompson(Sampling):
    """``prior`` is a conjugate Beta, Gamma or Normal, or 'binary', 'count' or 'real' for that family's default.

    A default takes its scale from all the arms' rewards. With none, a live bandit takes binary rewards, and a
    simulation or a history sets the family. Each reward multiplies the weight of all earlier ones by ``discount``.
    """

    name: ClassVar[str] = "thompson"
    prior: Any = None
    discount: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.prior, str):
            object.__setattr__(self, "prior", option(self.prior, PRIORS, "kind of reward"))
        elif self.prior is not None and type(self.prior) not in KINDS:
            raise SuiteError(
                f"prior must be a conjugate Beta, Gamma or Normal, or one of {listing(PRIORS)}, not "
                f"{shown(self.prior)}."
            )
        if isinstance(self.prior, Normal) and not self.prior._proper and self.prior != Normal():
            raise SuiteError("A Normal prior needs a spread: use Normal.from_mean(mean, strength, sd=), or 'real'.")
        for name, least in LEAST_PARAMETERS.get(type(self.prior), {}).items():
            if (value := getattr(self.prior, name)) < least:
                raise SuiteError(f"The prior's {name} must be at least {least}, not {value:g}, or its draws would tie.")
        object.__setattr__(self, "discount", share(self.discount, "discount"))

    @property
    def reward_kind(self) -> str:
        return self.prior if isinstance(self.prior, str) else KINDS.get(type(self.prior), "binary")

    def suited(self, reward_kind: str, features: Sequence[str] = ()) -> Strategy:
        return replace(self, prior=reward_kind) if self.prior is None else self

    def learn(self, memory: Memory, at: tuple[Any, Any], reward: Any, context: Context) -> None:
        forget(memory, self.discount)
        super().learn(memory, at, reward, context)

    def belief(self, memory: Memory, context: Context, binary: bool = False) -> Law:
        prior, weight, mean = self.prior or "binary", memory["weight"], memory["mean"]
        if prior == "binary":
            return chances(memory)
        if prior == "count":
            return count_rates(weight, mean, memory["squares"])
        if type(prior) is Beta:
            return chances(memory, (prior.alpha, prior.beta))
        if isinstance(prior, Gamma):
            return Rates(prior.shape + weight * mean, prior.rate + weight)
        if not isinstance(prior, Normal) or not prior.strength:
            return unit_free_means(memory)
        strength, gap, shape = prior.strength + weight, mean - prior.location, prior.shape + weight / 2
        scale = prior.scale + (memory["squares"] + prior.strength * weight / strength * gap**2) / 2
        return Means(2 * shape, prior.location + gap * weight / strength, np.sqrt(scale / shape / strength))

    def settings(self) -> dict[str, Any]:
        prior = self.prior if type(self.prior) in KINDS else PRIORS[self.reward_kind]
        parameters = {part.name: getattr(prior, part.name) for part in fields(prior) if part.compare}
        given = {"given": True} if self.prior == PRIORS[self.reward_kind] else {}
        return super().settings() | {"prior": {"rewards": self.reward_kind, **parameters}, **given}


@dataclass(frozen=True, repr=False)
class LinearThompson(Sampling):
    """Each arm's mean is an intercept plus a slope for each of ``features``, with normal noise of unknown size.

    The slopes have a prior worth ``ridge`` observations, which suits features whose spread is about 1.
    """

    name: ClassVar[str] = "linear-thompson"
    features: Sequence[str] = ()
    ridge: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        names = tuple(label(name) for name in as_list(self.features))
        if any(not isinstance(name, str) for name in as_list(self.features)):
            raise SuiteError(f"features must be names, such as ['age', 'mobile'], not {shown(self.features)}.")
        if len({*names}) < len(names) or any(fold(name) in LOG_COLUMNS for name in names):
            raise SuiteError(
                f"The features {listing(names)} must differ from each other and from {listing(LOG_COLUMNS)}."
            )
        if len(names) > MOST_FEATURES:
            raise SuiteError(f"There are {len(names):,} features. The limit is {MOST_FEATURES}.")
        object.__setattr__(self, "features", names)
        object.__setattr__(self, "ridge", positive(self.ridge, "ridge"))

    @property
    def context_names(self) -> tuple[str, ...]:
        return tuple(self.features)

    def suited(self, reward_kind: str, features: Sequence[str] = ()) -> Strategy:
        if not (self.features or features):
            raise SuiteError("LinearThompson needs the names of its features, as in LinearThompson(['age', 'mobile']).")
        return self if self.features else replace(self, features=features)

    def start(self, runs: int, arms: int) -> Memory:
        root = np.diag([INTERCEPT_SPREAD] + [self.ridge**-0.5] * len(self.features))
        return super().start(runs, arms) | {
            "coefficients": np.zeros((runs, arms, len(root))),
            "root": np.tile(root, (runs, arms, 1, 1)),
            "residuals": np.zeros((runs, arms)),
            "contexts": np.zeros((runs, arms, len(self.features))),
        }

    def start_from(self, n: Array, mean: Array, squares: Array) -> Memory:
        raise SuiteError("LinearThompson needs each reward's features, which totals lack. Use Bandit.from_history.")

    def learn(self, memory: Memory, at: tuple[Any, Any], reward: Any, context: Context) -> None:
        # Potter's update of a square root of the covariance, which rounding can't make negative.
        super().learn(memory, at, reward, context)
        assert context is not None
        context = context[at[0]]
        x, root = _with_intercept(context), memory["root"][at]
        projected = np.einsum("...ij,...i->...j", root, x)
        gain, spread = np.einsum("...ij,...j->...i", root, projected), 1 + (projected**2).sum(axis=-1)
        error = reward - (memory["coefficients"][at] * x).sum(axis=-1)
        memory["coefficients"][at] += gain * (error / spread)[..., None]
        memory["root"][at] -= np.einsum("...i,...j,...->...ij", gain, projected, 1 / (spread + np.sqrt(spread)))
        memory["residuals"][at] += error**2 / spread
        memory["contexts"][at] += context

    def expected(self, memory: Memory, arms: Array, n: Array, contexts: Array) -> Array:
        return np.asarray((np.column_stack([n, contexts]) * memory["coefficients"][0, arms]).sum(axis=1))

    def belief(self, memory: Memory, context: Context, binary: bool = False) -> Law:
        if context is None:  # The mean of a linear function is its value at the mean.
            context = memory["contexts"].sum(axis=1) / np.maximum(memory["weight"].sum(axis=1, keepdims=True), 1)
        x, (freedom, variance) = _with_intercept(context), noise(memory, memory["residuals"])
        leverage = (np.einsum("raij,ri->raj", memory["root"], x) ** 2).sum(axis=-1)
        scale = np.where(memory["weight"] > 0, np.sqrt(variance * leverage), np.inf)
        return Means(freedom, np.einsum("rai,ri->ra", memory["coefficients"], x), scale)


def _with_intercept(context: Array) -> Array:
    return np.concatenate([np.ones((*context.shape[:-1], 1)), context], axis=-1)
