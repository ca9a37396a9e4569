"""Thompson sampling: draw each arm's mean from its posterior, and take the highest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from suite.bandits.posteriors import ArmPosterior, chance_best, draw
from suite.bandits.priors import Memory, chances, count_rates, noise, unit_free_means
from suite.bandits.strategies.base import Context, Position, Strategy, best, share
from suite.conjugate import Beta, Gamma, Normal
from suite.conjugate.posteriors import GammaPosterior, StudentPosterior
from suite.core.arguments import positive
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge, listing, shown
from suite.core.names import Label, as_list, fold, label, option

if TYPE_CHECKING:
    from suite.core._pymc import pm

# How stores and saved files spell each default prior.
PRIORS: dict[str, Beta | Gamma | Normal] = {"binary": Beta(1, 1), "count": Gamma(1, 0.1), "real": Normal()}
KINDS: dict[type, str] = {type(prior): kind for kind, prior in PRIORS.items()}
# Below these, many draws round to exactly 0 or 1.
LEAST_PARAMETERS: dict[type, dict[str, float]] = {Beta: {"alpha": 0.01, "beta": 0.1}, Gamma: {"shape": 0.01}}
LOG_COLUMNS = ("id", "arm", "propensity", "reward", "received", "status", "time")
MOST_FEATURES = 200
INTERCEPT_SPREAD = 1000.0  # In units of the noise, so that the intercept is left to the data.


class Sampling(Strategy):
    """Chooses each arm with the posterior probability that it is the best."""

    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        return best(draw(self.posterior(memory, context, False), rng), rng)

    def probabilities(self, memory: Memory, context: Context) -> Array:
        return chance_best(self.posterior(memory, context, False))


@dataclass(frozen=True, repr=False)
class Thompson(Sampling):
    """Draws each arm's mean from its conjugate posterior, and chooses the highest.

    Args:
        prior: A conjugate Beta, Gamma or Normal, or 'binary', 'count' or 'real' for that family's default, which takes
            its scale from all the arms' rewards. With none, a live bandit takes binary rewards, and a simulation or a
            history sets the family.
        discount: Each reward multiplies the weight of all earlier ones by this.

    Raises:
        SuiteError: If the prior is of another kind, improper, or so weak that its draws would tie, or ``discount`` is
            out of range.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], bandits.Thompson(), rng=0)
        >>> _ = live.reward(live.choose().id, 1)
        >>> sorted(live.allocation().round(2))
        [0.33, 0.67]
    """

    name: ClassVar[str] = "thompson"
    prior: Beta | Gamma | Normal | str | None = None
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

    def posterior(self, memory: Memory, context: Context, binary: bool) -> ArmPosterior:
        prior, weight, mean = self.prior or "binary", memory["weight"], memory["mean"]
        if prior == "binary":
            return chances(memory)
        if prior == "count":
            return count_rates(weight, mean, memory["squares"])
        if type(prior) is Beta:
            return chances(memory, (prior.alpha, prior.beta))
        if isinstance(prior, Gamma):
            return GammaPosterior(prior.shape + weight * mean, prior.rate + weight)
        if not isinstance(prior, Normal) or not prior.strength:
            return unit_free_means(memory)
        strength, gap, shape = prior.strength + weight, mean - prior.location, prior.shape + weight / 2
        scale = prior.scale + (memory["squares"] + prior.strength * weight / strength * gap**2) / 2
        return StudentPosterior(2 * shape, prior.location + gap * weight / strength, np.sqrt(scale / shape / strength))

    def settings(self) -> dict[str, object]:
        prior = self.prior if isinstance(self.prior, Beta | Gamma | Normal) else PRIORS[self.reward_kind]
        parameters = {part.name: getattr(prior, part.name) for part in fields(prior) if part.compare}
        given = {"given": True} if self.prior == PRIORS[self.reward_kind] else {}
        return super().settings() | {"prior": {"rewards": self.reward_kind, **parameters}, **given}


@dataclass(frozen=True, repr=False)
class LinearThompson(Sampling):
    """Thompson sampling over a linear regression for each arm, with normal noise of unknown size.

    Args:
        features: The names of the numbers that come with each choice. A simulation or a log can supply them.
        ridge: How many observations the slopes' prior is worth. The default suits features whose spread is about 1.

    Raises:
        SuiteError: If a name repeats or is one of the log's columns, or ``ridge`` is not above 0.
        TooLarge: If there are over 200 features.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], bandits.LinearThompson(["age"]), rng=0)
        >>> live.choose({"age": 0.4}).id
        1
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
            raise TooLarge(f"There are {len(names):,} features. The limit is {MOST_FEATURES}.")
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
        raise NotApplicable("LinearThompson needs each reward's features, which totals lack. Use Bandit.from_history.")

    def learn(self, memory: Memory, at: Position, reward: Array | float, context: Context) -> None:
        # Potter's update of a square root of the covariance, which rounding can't make negative.
        super().learn(memory, at, reward, context)
        assert context is not None
        context = context[at[0]]
        x, root = _terms(memory, context), memory["root"][at]
        projected = np.einsum("...ij,...i->...j", root, x)
        gain, spread = np.einsum("...ij,...j->...i", root, projected), 1 + (projected**2).sum(axis=-1)
        error = reward - (memory["coefficients"][at] * x).sum(axis=-1)
        memory["coefficients"][at] += gain * (error / spread)[..., None]
        memory["root"][at] -= np.einsum("...i,...j,...->...ij", gain, projected, 1 / (spread + np.sqrt(spread)))
        memory["residuals"][at] += error**2 / spread
        memory["contexts"][at] += context

    def expected(self, memory: Memory, arms: Array, n: Array, contexts: Array) -> Array:
        return np.asarray((np.column_stack([n, contexts]) * memory["coefficients"][0, arms]).sum(axis=1))

    def posterior(self, memory: Memory, context: Context, binary: bool) -> ArmPosterior:
        x, (freedom, variance) = _terms(memory, context), noise(memory, memory["residuals"])
        leverage = (np.einsum("raij,ri->raj", memory["root"], x) ** 2).sum(axis=-1)
        scale = np.where(memory["weight"] > 0, np.sqrt(variance * leverage), np.inf)
        return StudentPosterior(freedom, np.einsum("rai,ri->ra", memory["coefficients"], x), scale)

    def _regressions(self, memory: Memory, context: Context, arms: Sequence[Label]) -> pm.Model:
        """The posterior of each arm's coefficients, and of its mean reward in a context."""
        from suite.core._pymc import named, new_model, student_scores

        freedom, variance = noise(memory, memory["residuals"])
        roots = memory["root"][0] * np.sqrt(variance[0])[:, None, None]
        with new_model({"arm": arms, "term": ["(intercept)", *self.features]}) as model:
            scores = student_scores("coefficients", freedom[0], "term").T[:, None]
            coefficients = named(
                "coefficients", (scores * roots).sum(axis=2) + memory["coefficients"][0], ("arm", "term")
            )
            named("reward", coefficients @ _terms(memory, context)[0], "arm")
        return model


def _terms(memory: Memory, context: Context) -> Array:
    """1 for the intercept, then the features. The mean of a linear function is its value at the average context."""
    if context is None:
        context = memory["contexts"].sum(axis=1) / np.maximum(memory["weight"].sum(axis=1, keepdims=True), 1)
    return np.concatenate([np.ones((*context.shape[:-1], 1)), context], axis=-1)
