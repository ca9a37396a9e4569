"""Beta draws made ahead in blocks, since one call to PyMC costs more than all the rest of a choice in memory."""

from collections.abc import Callable

import numpy as np

from suite.bandits.priors import Memory, beta_prior
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.thompson import Thompson
from suite.conjugate import Beta
from suite.conjugate.posteriors import BetaPosterior, GammaPosterior

BLOCK = 64
LEAST_SHAPE = 0.2  # Below this a Gamma draw can be so small that the odds overflow.
_AHEAD = (float(BLOCK), 16.0, 4.0, 1.0)


def can_draw_ahead(strategy: Strategy) -> bool:
    """Whether each reward just adds 1 to one parameter of a Beta posterior."""
    if type(strategy) is not Thompson or strategy.reward_kind != "binary" or strategy.discount < 1:
        return False
    return type(strategy.prior) is not Beta or min(strategy.prior.alpha, strategy.prior.beta) >= LEAST_SHAPE


class DrawsAhead:
    """The odds of a Beta(a, b) draw are Gamma(a) / Gamma(b), and Gamma(a) + Gamma(1) is Gamma(a + 1).

    So a reward brings the unused draws up to date, and they stay exact and independent. They go stale when the
    default prior moves.
    """

    def __init__(self, strategy: Strategy, memory: Callable[[], Memory], rng: np.random.Generator) -> None:
        """``memory`` gives that of the arms in play, as it stands."""
        posterior = strategy.posterior(memory(), None, True)
        assert isinstance(posterior, BetaPosterior) and isinstance(strategy, Thompson)
        self.posterior, self._memory, self._prior = posterior, memory, (0.0, 0.0)
        self._safe = [BLOCK, BLOCK]  # How many more failures, and successes, can't move the prior.
        if type(strategy.prior) is not Beta:
            self._prior = self._look_ahead()
        alpha, beta = posterior
        shapes = np.tile(np.hstack([alpha, beta, np.ones((1, BLOCK))]), (BLOCK, 1))
        draws, arms = GammaPosterior(shapes, np.ones(shapes.shape)).draw(rng), alpha.size
        self._wins, self._losses, self._steps = draws[:, :arms], draws[:, arms:-BLOCK], draws[:, -BLOCK:]
        self._chosen = self._learned = 0

    def _look_ahead(self) -> tuple[float, float]:
        """The default prior as it stands. This also notes how long it is sure to last."""
        memory = self._memory()
        prior = beta_prior(memory)
        for reward in (0, 1):
            lasting = (count for count in _AHEAD if beta_prior(memory, reward * count, count) == prior)
            self._safe[reward] = int(next(lasting, 0))
        return prior

    @property
    def fresh(self) -> bool:
        """Whether it has an up-to-date draw left."""
        if self._chosen >= BLOCK or self._learned > BLOCK:
            return False
        return min(self._safe) >= 0 or self._look_ahead() == self._prior

    def choose(self) -> int:
        """The arm whose next draw is the highest."""
        row, self._chosen = self._chosen, self._chosen + 1
        return int((self._wins[row] / self._losses[row]).argmax())

    def learn(self, arm: int, reward: float) -> None:
        """Follow the posterior through one reward."""
        if self._learned < BLOCK:
            column = (self._wins if reward else self._losses)[:, arm]
            column += self._steps[self._learned]
        self.posterior[not reward][0, arm] += 1
        self._learned += 1
        self._safe[bool(reward)] -= 1
