"""Choosing from one state: among the arms that are allowed, above the floor, and with the propensity."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from suite.bandits.ledger.draws_ahead import DrawsAhead, can_draw_ahead
from suite.bandits.ledger.records import State, floored
from suite.bandits.posteriors import ArmPosterior, chances_of, draw
from suite.bandits.shares import picked
from suite.bandits.strategies.base import Arms, Context, Strategy, best, only
from suite.bandits.strategies.contextual import Contextual
from suite.bandits.strategies.thompson import Thompson
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, as_list, label, match

LEAST_PROPENSITY = 1e-7  # An arm that was chosen had some chance, even if the quadrature cuts its tail off there.
MOST_DRAWS = 10_000  # Made at once, over all the arms.
MOST_KEPT = 256  # Sets of eligible arms whose chances are remembered.


class Chooser:
    """It must hear of each reward that the state counts, and be replaced after any other change.

    One that is ``following`` a state through many rewards draws ahead in a way that they can bring up to date.
    """

    def __init__(self, strategy: Strategy, state: State, rng: np.random.Generator, following: bool = False) -> None:
        self._strategy, self._state, self._rng, self._playing = strategy, state, rng, state.playing()
        self._draws_ahead = following and can_draw_ahead(strategy)
        self._by_chances = isinstance(strategy, Contextual) and type(strategy).choose is Contextual.choose
        self._ahead: DrawsAhead | None = None
        self._kept: dict[tuple[int, ...] | None, Array] = {}
        self._queued: dict[tuple[int, ...] | None, tuple[list[int], int]] = {}  # Draws in hand, and how many were made.

    @cached_property
    def active(self) -> Mapping[int, int]:
        """Each active arm's place among them."""
        return {arm: at for at, arm in enumerate(self._state.active())}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label(arm): at for at, arm in enumerate(self._state.arms)}

    def allowed(self, eligible: Sequence[Label] | None) -> tuple[int, ...] | None:
        """The positions of those that are active, or None if that leaves none out."""
        if eligible is None:
            return None
        arms, known = self._state.arms, self._positions
        found = {
            known[text] if (text := label(name)) in known else arms.index(match(name, arms, "arm", "in eligible"))
            for name in eligible
        }
        if not (playable := sorted(found & self.active.keys())):
            active = listing(arms[arm] for arm in self.active)
            raise SuiteError(f"No arm of eligible=[{listing(eligible)}] is in play. Those in play are {active}.")
        return None if len(playable) == len(self.active) else tuple(playable)

    def choose(self, context: Context, eligible: tuple[int, ...] | None) -> tuple[int, float]:
        """An arm's position, and the chance that it had."""
        arms, floor = eligible or self._playing, self._state.floor
        if self._by_chances:
            chances = floored(self._strategy._among(self._state.memory, context, arms), floor)
            at = picked(chances, self._rng.random())
        else:
            at, chances = self._drawn(context, eligible, arms)
            if floor and self._rng.random() < floor * len(chances):
                at = int(self._rng.integers(len(chances)))
        return at if arms is None else arms[at], max(chances.item(at), LEAST_PROPENSITY)

    def _drawn(self, context: Context, eligible: tuple[int, ...] | None, arms: Arms) -> tuple[int, Array]:
        strategy = self._strategy
        if self._draws_ahead and eligible is None:
            if self._ahead is None or not self._ahead.fresh:
                self._ahead = DrawsAhead(strategy, self._state.in_play, self._rng)
            return self._ahead.choose(), self._chances(None, None, self._ahead.posterior)
        if type(strategy) is not Thompson:
            at = strategy.choose(only(self._state.memory, arms), context, self._rng)[0]
            return int(at), self._chances(context, eligible)
        (queue, made), posterior = self._queued.get(eligible, ([], 0)), None
        if not queue:  # The longer a state lasts, the more choices share one call to PyMC.
            posterior = strategy.posterior(only(self._state.memory, arms), None, False)
            rows = max(min(4 * made, MOST_DRAWS // posterior[0].size), 1)
            queue = best(
                draw(type(posterior)(*(x.repeat(rows, axis=0) for x in posterior)), self._rng), self._rng
            ).tolist()
            if eligible in self._queued or len(self._queued) < MOST_KEPT:
                self._queued[eligible] = queue, rows
        return queue.pop(), self._chances(None, eligible, posterior)

    def _chances(self, context: Context, eligible: tuple[int, ...] | None, known: ArmPosterior | None = None) -> Array:
        if (chances := self._kept.get(eligible)) is None:
            if known is None:
                own = np.asarray(self._strategy._among(self._state.memory, context, eligible or self._playing), float)
            else:
                own = chances_of(known)
            chances = floored(own, self._state.floor)
            if context is None and len(self._kept) < MOST_KEPT:
                self._kept[eligible] = chances
        return chances

    def choose_many(self, size: int, eligible: tuple[int, ...] | None) -> Iterator[tuple[int, float]]:
        """So many choices that have no context."""
        chances, arms = self._chances(None, eligible), eligible or self._playing
        sums, self._ahead = chances.cumsum(), None  # Draws made ahead wouldn't outlast the batch's rewards.
        at = sums.searchsorted(self._rng.random(size) * sums[-1], side="right")
        return zip((at if arms is None else np.take(arms, at)).tolist(), chances[at].tolist(), strict=True)

    def learned(self, arm: int, reward: float) -> None:
        """The state has counted this reward."""
        if self._kept or self._queued:
            self._kept, self._queued = {}, {}
        if self._ahead is not None and arm in self.active:
            self._ahead.learn(self.active[arm], reward)


def names_of(eligible: Iterable[Label] | None) -> list[Label] | None:
    """The argument ``eligible``, as a list that can be read again."""
    if isinstance(eligible, Mapping | bytes):
        raise SuiteError(f"eligible must be a list of arms, such as ['a', 'c'], not {shown(eligible)}.")
    return None if eligible is None else as_list(eligible)
