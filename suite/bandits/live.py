"""The live bandit: choices go out, and rewards come back later in any order."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias, cast

import numpy as np
import pandas as pd

from suite.bandits import inputs, warm_start
from suite.bandits.inputs import Features
from suite.bandits.ledger import log, refitting
from suite.bandits.ledger.base import Choice, Entry, Ledger, Receipt, State, stream
from suite.bandits.ledger.memory import InMemory
from suite.bandits.ledger.rewards import close_windows, receive
from suite.bandits.ledger.store import Store
from suite.bandits.periods import Period, regular
from suite.bandits.status import Status
from suite.bandits.strategies.base import Context, Strategy, checked
from suite.bandits.strategies.model import ModelThompson
from suite.bandits.strategies.registry import saved_settings, strategy_from
from suite.bandits.strategies.thompson import Thompson
from suite.core.arguments import non_negative, whole
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import Label, candidates, match
from suite.core.random import Seed, seed_of
from suite.core.saving import Saveable
from suite.core.saving import State as Saved

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure

    from suite.ab import ExperimentResult
    from suite.core._pymc import pm
    from suite.data import TableLike

Window: TypeAlias = float | timedelta | None
Clock: TypeAlias = Callable[[], float]
MOST_AT_ONCE = 1_000_000


class Bandit(Saveable):
    """Chooses among arms, and learns from rewards that come back in any order. Threads can share it.

    Args:
        arms: Their names, each text or a number.
        strategy: How to choose. The default is Thompson sampling of binary rewards.
        store: A SQLite file to create or to carry on from, which processes can share. The default is memory.
        window: Seconds, or a timedelta. A choice then counts when its window closes, as zero if no reward came.
        clock: A function that gives the time in seconds.
        rng: A seed or a generator.

    Raises:
        SuiteError: If names repeat, or the store is damaged or was made for other arms, another strategy or another
            window.
        TooLarge: If there are over 1,000 arms.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], rng=0)
        >>> live.reward(live.choose().id, 1)
        Receipt(accepted=1, repeated=0, late=0)
    """

    kind: ClassVar[str] = "bandits.Bandit"

    def __init__(
        self,
        arms: Iterable[Label],
        strategy: Strategy | None = None,
        *,
        store: FilePath | None = None,
        window: Window = None,
        clock: Clock = time.time,
        rng: Seed = None,
    ) -> None:
        rule = _given(strategy).suited("binary")
        self._begin(rule, warm_start.blank(arms, rule), store, window, clock, rng)

    def _begin(
        self, rule: Strategy, start: State, store: FilePath | None, window: Window, clock: Clock, rng: Seed
    ) -> Self:
        span, seed = inputs.seconds(window), seed_of(rng)
        if isinstance(rule, ModelThompson) and rule.model is not None:
            rule._build(start.memory, 0, start.arms)  # A faulty model is better refused now than in mid-traffic.
        ledger = InMemory(rule, span, start, seed) if store is None else Store(store, rule, span, start, seed)
        self._attach(ledger, seed, clock)
        refitting.refit_if_due(ledger, seed)
        return self

    def _attach(self, ledger: Ledger, seed: int, clock: Clock) -> Self:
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
        clock: Clock = time.time,
        rng: Seed = None,
    ) -> Self:
        """Carry on from a store, with the arms, the strategy and the window that it holds.

        Args:
            store: The SQLite file.
            strategy: The store's own strategy, which is needed only to supply code, such as a ``ModelThompson``'s.
            clock: A function that gives the time in seconds.
            rng: A seed or a generator.

        Returns:
            The live bandit.

        Raises:
            SuiteError: If the file is absent, damaged, not a store, or made for another strategy.
        """
        seed, rule = seed_of(rng), None if strategy is None else checked(strategy)
        return cls.__new__(cls)._attach(Store(store, rule, None, None, seed), seed, clock)

    @classmethod
    def from_experiment(
        cls,
        result: ExperimentResult,
        strategy: Strategy | None = None,
        *,
        metric: str | None = None,
        store: FilePath | None = None,
        window: Window = None,
        clock: Clock = time.time,
        rng: Seed = None,
    ) -> Self:
        """Carry on from an experiment's totals, and from its Beta prior.

        Args:
            result: The result of an ``ab`` analysis.
            strategy: How to choose. The default is Thompson sampling that suits the metric.
            metric: The metric that is the reward. The default is the first.
            store: A SQLite file to create or to carry on from, which processes can share. The default is memory.
            window: Seconds, or a timedelta. A choice then counts when its window closes, as zero if no reward came.
            clock: A function that gives the time in seconds.
            rng: A seed or a generator.

        Returns:
            The live bandit.

        Raises:
            SuiteError: If the experiment is invalid, or the store doesn't agree.
            NotApplicable: If lower is better, the metric is not a plain record of rewards, or the strategy can't start
                from it.
        """
        rule, start = warm_start.from_experiment(result, metric, _given(strategy))
        return cls.__new__(cls)._begin(rule, start, store, window, clock, rng)

    @classmethod
    def from_history(
        cls,
        table: TableLike,
        strategy: Strategy | None = None,
        *,
        arm: str = "arm",
        reward: str = "reward",
        arms: Iterable[Label] | None = None,
        store: FilePath | None = None,
        window: Window = None,
        clock: Clock = time.time,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Self:
        """Start from past rewards.

        Args:
            table: A file's path or a frame, oldest row first. Rows with no reward are left out.
            strategy: How to choose. The default is Thompson sampling that suits the rewards.
            arm: The column of arms.
            reward: The column of rewards.
            arms: All the arms, if the table lacks some.
            store: A SQLite file to create or to carry on from, which processes can share. The default is memory.
            window: Seconds, or a timedelta. A choice then counts when its window closes, as zero if no reward came.
            clock: A function that gives the time in seconds.
            rng: A seed or a generator.
            encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or position.

        Returns:
            The live bandit.

        Raises:
            SuiteError: If a column is absent, a reward is out of the strategy's range, or the store doesn't agree.
        """
        rule, start = warm_start.from_history(file_of(table, encoding, sheet), arm, reward, arms, _given(strategy))
        return cls.__new__(cls)._begin(rule, start, store, window, clock, rng)

    @property
    def strategy(self) -> Strategy:
        """The rule that it chooses by."""
        return self._ledger.strategy

    @property
    def window(self) -> float | None:
        """How many seconds a choice waits for its reward, or None if it waits for ever."""
        return self._ledger.window

    @property
    def arms(self) -> list[Label]:
        """The arms that can be chosen."""
        with self._current() as state:
            return [state.arms[arm] for arm in state.active()]

    def choose(self, context: Features = None) -> Choice:
        """Choose an arm, and log the choice.

        Args:
            context: For a contextual strategy, its features by name or in order.

        Returns:
            The choice's id and the arm to play.

        Raises:
            SuiteError: If the context doesn't give the strategy's features.
        """
        ledger = self._ledger
        row = inputs.context_row(context, ledger.strategy.context_names)
        if not self._warm:
            self._warm_up()
        with ledger.transaction():
            close_windows(ledger, now := self._clock())
            entry = self._choose(row, now)
            return Choice(entry.id, ledger.state.arms[entry.arm])

    def choose_many(self, units: int | TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """Make and log many choices in one transaction.

        Args:
            units: How many or, for a contextual strategy, a table with a row of features for each.
            encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or position.

        Returns:
            A row per choice, with its ``id`` and ``arm``.

        Raises:
            SuiteError: If there are none, or a feature is absent or empty.
            TooLarge: If there are over a million.
        """
        ledger, features = self._ledger, list(self.strategy.context_names)
        table = file_of(units, encoding, sheet)
        contexts = (
            inputs.numbers_of(inputs.read(cast("TableLike", table), [], features), features) if features else None
        )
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

    def reward(self, id: int | str, reward: float) -> Receipt:
        """Give a choice its reward. Sending the same one again changes nothing.

        Args:
            id: The choice's id, which may have travelled as text.
            reward: A number of the kind that the strategy takes.

        Returns:
            Whether it was accepted, repeated or late.

        Raises:
            SuiteError: If the id is unknown, the reward is out of range, or the choice already has another.
        """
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
        """Give the rewards in a table: all of them or, if any is refused, none.

        Args:
            table: A file's path or a frame.
            id: The column of choices' ids.
            reward: The column of rewards.
            encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or position.

        Returns:
            How many were accepted, repeated and late.

        Raises:
            SuiteError: If ``reward`` would refuse any row.
        """
        table = file_of(table, encoding, sheet)
        if isinstance(table, pd.DataFrame) and not len(table):
            return self._receive([])
        inputs.require_rewards(found := inputs.read(table, [id], [reward]), reward, self.strategy.reward_kind)
        ids, rewards = found.labels[id].texts().tolist(), found.numbers[reward].astype(float).tolist()
        return self._receive(list(zip(ids, rewards, found.rows, strict=True)))

    def _receive(self, rewards: list[tuple[object, float, object]]) -> Receipt:
        with self._ledger.transaction():
            close_windows(self._ledger, self._clock())
            receipt = receive(self._ledger, rewards)
        refitting.refit_if_due(self._ledger, self._seed)
        return receipt

    def add_arm(self, arm: Label) -> None:
        """Offer a new arm, or a retired one again with what it had learned.

        Args:
            arm: Its name, text or a number.

        Raises:
            SuiteError: If it is already in play.
            TooLarge: If it would make over 1,000 arms.
        """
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

    def retire_arm(self, arm: Label) -> None:
        """Stop choosing an arm. Rewards for its earlier choices still count.

        Args:
            arm: Its name.

        Raises:
            SuiteError: If it is unknown, or is the last in play.
        """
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
        """Fit a ``ModelThompson``'s model now. Other threads and processes carry on with the last fit meanwhile.

        Raises:
            NotApplicable: If the strategy is of another kind.
            SuiteError: If the model's code wasn't given, or the sampler fails its checks.
        """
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

    def allocation(self, context: Features = None, *, floor: float = 0.0) -> pd.Series:
        """The share of a batch that each active arm should get. Nothing is logged.

        Args:
            context: For a contextual strategy, its features by name or in order.
            floor: The least share for any arm.

        Returns:
            Shares by arm, which sum to 1.

        Raises:
            SuiteError: If the context doesn't give the strategy's features, or the floors add up to over 1.
        """
        row = inputs.context_row(context, self.strategy.context_names)
        with self._current() as state:
            chances, arms = self.strategy.probabilities(state.in_play(), row), [state.arms[x] for x in state.active()]
        if (reserved := non_negative(floor, "floor") * len(arms)) > 1 + 1e-12:
            raise SuiteError(
                f"With {counted(len(arms), 'arm')}, floor can be at most {1 / len(arms):.4g}, not {floor}."
            )
        return pd.Series(floor + (1 - reserved) * chances, pd.Index(arms, name="arm"), name="share")

    def log(self, after: int = 0) -> pd.DataFrame:
        """The record of choices.

        Args:
            after: Give only the choices with an id above this.

        Returns:
            A row per choice, with its id, arm, propensity, reward, received, status, time and features. ``reward`` is
            empty until it counts. ``received`` is what was sent, even if it is held or came late.

        Raises:
            SuiteError: If ``after`` is negative or not whole.
        """
        features = self.strategy.context_names
        with self._current() as state:
            rows = log.to_array(self._ledger.entries(whole(after, "after")), len(features))
            return log.to_frame(rows, state.arms, features)

    def status(self, context: Features = None) -> Status:
        """What it believes now.

        Args:
            context: For a contextual strategy, its features by name or in order. The default is the average context.

        Returns:
            A snapshot, which later choices and rewards leave as it is.

        Raises:
            SuiteError: If the context doesn't give the strategy's features.
        """
        row = None if context is None else inputs.context_row(context, self.strategy.context_names)
        with self._current() as state:
            return Status(self.strategy, deepcopy(state), row, self.window, self._seed, self._ledger.totals())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """What is known of each arm now.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per arm, as ``Status.summary`` describes.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return self.status().summary(level)

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """Posterior draws of each arm's mean reward, in the installed ArviZ's own container."""
        return self.status().to_arviz()

    def to_pymc(self) -> pm.Model:
        """A PyMC model of the posterior as it stands, which ``Status.to_pymc`` describes."""
        return self.status().to_pymc()

    def plot(self) -> Figure:
        """Each arm's mean reward and its share of the next choices."""
        return self.status().plot()

    def report(self, path: FilePath) -> Path:
        """Write the present status as one HTML file that works offline.

        Args:
            path: The file to write.

        Returns:
            Its path.

        Raises:
            SuiteError: If it can't be written.
        """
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

    def _state(self) -> Saved:
        if isinstance(self.strategy, ModelThompson):
            raise SuiteError(f"A saved file holds no code, so it can't hold {self.strategy!r}. Use store= instead.")
        with self._current() as state:
            rows = log.to_array(self._ledger.entries(0), len(self.strategy.context_names))
            settings = {"strategy": saved_settings(self.strategy), "window": self.window, "seed": self._seed}
            totals, periods = self._ledger.totals(), np.array(self._ledger.periods())
            kept = vars(deepcopy(state)) | {"past": totals[totals[:, 0] < 1]}
            return settings | {"state": kept, "log": rows, "periods": periods}

    @classmethod
    def _restore(cls, state: Saved) -> Self:
        strategy, entries = strategy_from(state["strategy"]), log.from_array(state["log"])
        periods = map(Period._make, state["periods"].tolist()) if "periods" in state else regular(len(entries))
        ledger = InMemory(strategy, state["window"], State(**state["state"]), state["seed"], entries, periods)
        return cls.__new__(cls)._attach(ledger, state["seed"], time.time)


def _given(strategy: Strategy | None) -> Strategy:
    return Thompson() if strategy is None else checked(strategy)
