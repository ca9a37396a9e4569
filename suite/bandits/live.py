"""The live bandit: choices go out, and rewards come back later in any order."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from suite.bandits import inputs, log, refitting, starts
from suite.bandits.ledger import STRATEGIES, Choice, Entry, InMemory, Ledger, Receipt, State, strategy_from, stream
from suite.bandits.model import ModelThompson
from suite.bandits.periods import Period, regular
from suite.bandits.rewards import close_windows, receive
from suite.bandits.status import Status
from suite.bandits.store import Store
from suite.bandits.strategies import Context, Strategy, checked
from suite.bandits.thompson import Thompson
from suite.core.arguments import non_negative, whole
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import candidates, match
from suite.core.random import Seed, seed_of
from suite.core.saving import Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.data import TableLike

MOST_AT_ONCE = 1_000_000


class Bandit(Saveable):
    """Chooses among ``arms`` by ``strategy`` (binary Thompson sampling by default). Threads can share it.

    ``store`` is a SQLite file to create or to carry on from, which processes can share. With a ``window`` (seconds or
    a timedelta), a choice counts when its window closes, as zero if no reward came. ``clock`` gives the time.
    """

    kind: ClassVar[str] = "bandits.Bandit"

    def __init__(
        self,
        arms: Any,
        strategy: Strategy | None = None,
        *,
        store: FilePath | None = None,
        window: float | timedelta | None = None,
        rng: Seed = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        rule = _given(strategy).suited("binary")
        start = arms if isinstance(arms, State) else starts.blank(arms, rule)
        span, seed = inputs.seconds(window), seed_of(rng)
        if isinstance(rule, ModelThompson) and rule.model is not None:
            rule.build(start.memory, 0, start.arms)  # A faulty model is better refused now than in mid-traffic.
        ledger = InMemory(rule, span, start, seed) if store is None else Store(store, rule, span, start, seed)
        self._attach(ledger, seed, clock)
        refitting.refit_if_due(self._ledger, self._seed)

    def _attach(self, ledger: Ledger, seed: int, clock: Callable[[], float]) -> Self:
        if not callable(clock):
            raise SuiteError(f"clock must be a function that gives the time in seconds, not {shown(clock)}.")
        self._ledger, self._seed, self._clock, self._warm = ledger, seed, clock, False
        return self

    @classmethod
    def open(
        cls,
        store: FilePath,
        strategy: Strategy | None = None,
        *,
        rng: Seed = None,
        clock: Callable[[], float] = time.time,
    ) -> Self:
        """Carry on from a store, with the arms, the strategy and the window that it holds."""
        seed, rule = seed_of(rng), None if strategy is None else checked(strategy)
        return cls.__new__(cls)._attach(Store(store, rule, None, None, seed), seed, clock)

    @classmethod
    def from_experiment(
        cls, result: Any, strategy: Strategy | None = None, *, metric: str | None = None, **options: Any
    ) -> Self:
        """Carry on from an ``ab`` result's posterior for one ``metric``, the first by default."""
        rule, start = starts.from_experiment(result, metric, _given(strategy))
        return cls(start, rule, **options)

    @classmethod
    def from_history(
        cls,
        table: TableLike,
        strategy: Strategy | None = None,
        *,
        arm: str = "arm",
        reward: str = "reward",
        arms: Any = None,
        encoding: str | None = None,
        sheet: Sheet = None,
        **options: Any,
    ) -> Self:
        """Start from past rewards, oldest first. ``arms`` may add some that the table lacks."""
        rule, start = starts.from_history(file_of(table, encoding, sheet), arm, reward, arms, _given(strategy))
        return cls(start, rule, **options)

    @property
    def strategy(self) -> Strategy:
        return self._ledger.strategy

    @property
    def window(self) -> float | None:
        """In seconds."""
        return self._ledger.window

    @property
    def arms(self) -> list[Any]:
        """The arms that can be chosen."""
        with self._current() as state:
            return [state.arms[arm] for arm in state.active()]

    def choose(self, context: Any = None) -> Choice:
        """The arm to play now. A contextual strategy takes its features as a dict."""
        ledger = self._ledger
        row = inputs.context_row(context, ledger.strategy.context_names)
        if not self._warm:
            self._warm_up()
        with ledger.transaction():
            close_windows(ledger, now := self._clock())
            entry = self._choose(row, now)
            return Choice(entry.id, ledger.state.arms[entry.arm])

    def choose_many(self, units: int | TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """Logged choices (id and arm) for so many units, or for each row of a table of their features."""
        units = file_of(units, encoding, sheet)
        ledger, features = self._ledger, list(self.strategy.context_names)
        table: Any = units
        contexts = inputs.numbers_of(inputs.read(table, [], features), features) if features else None
        size = whole(units if contexts is None else len(contexts), "The number of choices", 1, MOST_AT_ONCE)
        if features and not self._warm:
            self._warm_up()
        with ledger.transaction():
            close_windows(ledger, now := self._clock())
            state = ledger.state
            if contexts is not None:
                entries = [self._choose(row[None], now) for row in contexts.to_numpy(copy=True)]
            else:
                chances = state.probabilities(ledger.strategy, None)
                arms = ledger.generator().choice(len(chances), size, p=chances).tolist()
                entries = [Entry(at, arm, now, None, chances[arm]) for at, arm in enumerate(arms, state.choices + 1)]
                self._record(entries)
            rows = [(entry.id, state.arms[entry.arm]) for entry in entries]
        return pd.DataFrame(rows, None if contexts is None else contexts.index, ["id", "arm"])

    def _warm_up(self) -> None:
        """The first draw loads PyMC, which takes seconds, so it is made before any lock is held."""
        rule = self.strategy
        rule.choose(rule.start(1, 1), np.zeros((1, len(rule.context_names))), stream(0))
        self._warm = True

    def _choose(self, context: Context, now: float) -> Entry:
        entry = Entry(self._ledger.state.choices + 1, self._ledger.choose(context), now, context)
        self._record([entry])
        return entry

    def _record(self, entries: list[Entry]) -> None:
        ledger, state = self._ledger, self._ledger.state
        if (period := ledger.last_period()).is_over(state.choices, len(entries)):
            ledger.start_period(Period(state.choices + 1, period.origin))
        ledger.append(entries)
        state.choices += len(entries)
        for entry in entries:
            state.chosen[entry.arm] += 1

    def reward(self, id: Any, reward: float) -> Receipt:
        """Give a choice its reward. Sending the same one again changes nothing."""
        return self._receive([(id, inputs.reward_value(reward, self._ledger.strategy.reward_kind), None)])

    def reward_many(
        self,
        table: TableLike,
        *,
        id: str = "id",
        reward: str = "reward",
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Receipt:
        """Give the rewards in a table: all of them or, if any is refused, none."""
        table = file_of(table, encoding, sheet)
        if isinstance(table, pd.DataFrame) and not len(table):
            return self._receive([])
        inputs.require_rewards(found := inputs.read(table, [id], [reward]), reward, self.strategy.reward_kind)
        ids, rewards = found.labels[id].texts().tolist(), found.numbers[reward].astype(float).tolist()
        return self._receive(list(zip(ids, rewards, found.rows, strict=True)))

    def _receive(self, rewards: list[tuple[Any, float, Any]]) -> Receipt:
        with self._ledger.transaction():
            close_windows(self._ledger, self._clock())
            receipt = receive(self._ledger, rewards)
        refitting.refit_if_due(self._ledger, self._seed)
        return receipt

    def add_arm(self, arm: Any) -> None:
        """Offer a new arm, or a retired one again with what it had learned."""
        with self._ledger.transaction():
            state = self._ledger.state
            if (known := candidates(arm, state.arms)) and (at := state.arms.index(known[0])) in state.retired:
                state.retired.remove(at)
            elif known:
                raise SuiteError(f"The arm {shown(known[0])} is already in play.")
            else:
                state.arms, new = inputs.arm_names([*state.arms, arm]), self.strategy.start(1, 1)
                state.memory = {name: np.concatenate([x, new[name]], axis=1) for name, x in state.memory.items()}
                state.chosen.append(0)
                state.counted.append(0)
            self._arms_changed()

    def retire_arm(self, arm: Any) -> None:
        """Stop choosing an arm. Rewards for its earlier choices still count."""
        with self._ledger.transaction():
            state = self._ledger.state
            if (at := state.arms.index(match(arm, state.arms, "arm"))) in state.retired:
                return
            if len(state.active()) == 1:
                raise SuiteError(f"{shown(arm)} is the last arm in play. Add another before retiring it.")
            state.retired.append(at)
            self._arms_changed()

    def _arms_changed(self) -> None:
        self._ledger.start_period(Period(self._ledger.state.choices + 1, self._ledger.state.choices))
        self._ledger.altered()

    def refit(self) -> None:
        """Fit a ``ModelThompson``'s model now. Other threads and processes carry on with the last fit meanwhile."""
        self._catch_up()
        refitting.refit(self._ledger, self._seed)

    def _catch_up(self) -> None:
        if self.window is not None:
            with self._ledger.transaction():
                close_windows(self._ledger, self._clock())

    @contextmanager
    def _current(self) -> Iterator[State]:
        self._catch_up()
        with self._ledger.transaction(write=False):
            yield self._ledger.state

    def allocation(self, context: Any = None, *, floor: float = 0.0) -> pd.Series:
        """The share of a batch that each active arm should get. ``floor`` is the least for any arm."""
        row = inputs.context_row(context, self.strategy.context_names)
        with self._current() as state:
            chances, arms = self.strategy.probabilities(state.in_play(), row), [state.arms[x] for x in state.active()]
        if (reserved := non_negative(floor, "floor") * len(arms)) > 1 + 1e-12:
            raise SuiteError(
                f"With {counted(len(arms), 'arm')}, floor can be at most {1 / len(arms):.4g}, not {floor}."
            )
        return pd.Series(floor + (1 - reserved) * chances, pd.Index(arms, name="arm"), name="share")

    def log(self, after: int = 0) -> pd.DataFrame:
        """The choices with an id above ``after``: id, arm, propensity, reward, received, status, time and features.

        ``reward`` is empty until it counts. ``received`` is what was sent, even if it is held or came late.
        """
        features = self.strategy.context_names
        with self._current() as state:
            rows = log.to_array(self._ledger.entries(whole(after, "after")), len(features))
            return log.to_frame(rows, state.arms, features)

    def status(self, context: Any = None) -> Status:
        """What it believes now. A contextual bandit's beliefs are for ``context``, or else for the average one."""
        row = None if context is None else inputs.context_row(context, self.strategy.context_names)
        with self._current() as state:
            return Status(self.strategy, deepcopy(state), row, self.window, self._seed, self._ledger.totals())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row per arm, as ``Status.summary`` describes."""
        return self.status().summary(level)

    def to_arviz(self) -> Any:
        """Posterior draws of each arm's mean reward, in the installed ArviZ's own container."""
        return self.status().posterior.to_arviz()

    def plot(self) -> Figure:
        """Each arm's mean reward and its share of the next choices."""
        return self.status().plot()

    def report(self, path: FilePath) -> Path:
        """Write one HTML file that works offline, and return its path."""
        return self.status().report(path)

    def close(self) -> None:
        """Close the store. Nothing depends on it: every call's work is already on disk."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self.status())

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()

    def _state(self) -> dict[str, Any]:
        if isinstance(self.strategy, ModelThompson) or type(self.strategy) not in STRATEGIES.values():
            raise SuiteError(f"A saved file holds no code, so it can't hold {self.strategy!r}. Use store= instead.")
        with self._current() as state:
            rows = log.to_array(self._ledger.entries(0), len(self.strategy.context_names))
            settings = {"strategy": self.strategy.settings(), "window": self.window, "seed": self._seed}
            totals, periods = self._ledger.totals(), np.array(self._ledger.periods())
            kept = vars(deepcopy(state)) | {"past": totals[totals[:, 0] < 1]}
            return settings | {"state": kept, "log": rows, "periods": periods}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Self:
        strategy, entries = strategy_from(state["strategy"]), log.from_array(state["log"])
        periods = map(Period._make, state["periods"].tolist()) if "periods" in state else regular(len(entries))
        ledger = InMemory(strategy, state["window"], State(**state["state"]), state["seed"], entries, periods)
        return cls.__new__(cls)._attach(ledger, state["seed"], time.time)


def _given(strategy: Any) -> Strategy:
    return Thompson() if strategy is None else checked(strategy)
