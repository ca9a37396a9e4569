"""Thompson sampling: draw each arm's mean from its posterior, and take the highest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import ClassVar

import numpy as np

from suite.bandits.posteriors import ArmPosterior, chances_of, draw
from suite.bandits.priors import Memory, chances, count_rates, unit_free_means
from suite.bandits.strategies.base import Context, Strategy, best, share
from suite.conjugate import Beta, Gamma, Normal
from suite.conjugate.posteriors import GammaPosterior, StudentPosterior
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import option

# How stores and saved files spell each default prior.
PRIORS: dict[str, Beta | Gamma | Normal] = {"binary": Beta(1, 1), "count": Gamma(1, 0.1), "real": Normal()}
KINDS: dict[type, str] = {type(prior): kind for kind, prior in PRIORS.items()}
# Below these, many draws round to exactly 0 or 1.
LEAST_PARAMETERS: dict[type, dict[str, float]] = {Beta: {"alpha": 0.01, "beta": 0.1}, Gamma: {"shape": 0.01}}


class Sampling(Strategy):
    """Chooses each arm with the posterior probability that it is the best."""

    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        return best(draw(self.posterior(memory, context, False), rng), rng)

    def probabilities(self, memory: Memory, context: Context) -> Array:
        return chances_of(self.posterior(memory, context, False))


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
