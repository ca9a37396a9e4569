"""The live bandit: choices go out, and rewards come back later in any order."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NoReturn, Self, TypeAlias

import numpy as np
import pandas as pd

from suite.bandits import inputs, warm_start
from suite.bandits.features import Features
from suite.bandits.ledger import batches, choices, log, refitting, saved, stores
from suite.bandits.ledger.base import Clock, Ledger
from suite.bandits.ledger.chooser import Chooser, names_of
from suite.bandits.ledger.memory import InMemory
from suite.bandits.ledger.records import Choice, Contents, Receipt, State, floored, stream, terms_of
from suite.bandits.ledger.rewards import Rewards, receive
from suite.bandits.status import Status
from suite.bandits.strategies.base import Strategy, checked
from suite.bandits.strategies.model import ModelThompson
from suite.bandits.strategies.thompson import Sampling, Thompson
from suite.core.arguments import whole
from suite.core.errors import SuiteError, shown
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
RECENT = 1000  # The latest choices stand for the contexts that are to come.


class Bandit(Saveable):
    """Chooses among arms, and learns from rewards that come back in any order. Threads can share it.

    Args:
        arms: Their names, each text or a number.
        strategy: How to choose. The default is Thompson sampling of binary rewards.
        store: A SQLite file or a ``postgresql://`` address, to create it in or to carry on from. The default is
            memory.
        name: Which of the store's bandits it is.
        floor: The least share of the choices for each arm, so that the log can still judge other policies.
        window: Seconds, or a timedelta. A choice then counts when its window closes, as zero if no reward came.
        clock: A function that gives the time in seconds.
        rng: A seed or a generator.

    Raises:
        SuiteError: If names repeat, or the store is damaged or was made for other arms or another strategy, window or
            floor.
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
        name: str | None = None,
        floor: float = 0.0,
        window: Window = None,
        clock: Clock = time.time,
        rng: Seed = None,
    ) -> None:
        rule = _given(strategy).suited("binary")
        self._begin(rule, warm_start.blank(arms, rule), store, name, floor, window, clock, rng)

    def _begin(
        self,
        rule: Strategy,
        state: State,
        store: FilePath | None,
        name: str | None,
        floor: float,
        window: Window,
        clock: Clock,
        rng: Seed,
    ) -> Self:
        state.floor = inputs.least_share(floor, len(state.arms))
        start, seed = Contents.starting(rule, inputs.seconds(window), state), seed_of(rng)
        if isinstance(rule, ModelThompson) and rule.model is not None:
            rule._build(state.memory, 0, state.arms)  # A faulty model is better refused now than in mid-traffic.
        ledger = InMemory(start, seed) if store is None else stores.opened(store, name, seed, rule, start)
        self._attach(ledger, seed, clock)
        refitting.refit_if_due(ledger, seed)
        return self

    def _attach(self, ledger: Ledger, seed: int, clock: Clock) -> Self:
        if not callable(clock):
            raise SuiteError(f"clock must be a function that gives the time in seconds, not {shown(clock)}.")
        self._ledger, self._seed, self._clock, rule = ledger, seed, clock, ledger.strategy
        self._warm, self._coding, self._rewards = False, rule._coding, rule.reward_kind
        self._in_batches = rule.due(ledger.state.memory) is not None
        return self

    @classmethod
    def open(
        cls,
        store: FilePath,
        strategy: Strategy | None = None,
        *,
        name: str | None = None,
        clock: Clock = time.time,
        rng: Seed = None,
    ) -> Self:
        """Carry on from a store, with the arms, the strategy, the window and the floor that it holds.

        Args:
            store: The SQLite file, or the ``postgresql://`` address.
            strategy: The store's own strategy, which is needed only to supply code, such as a ``ModelThompson``'s.
            name: Which of the store's bandits it is. A store that has only one needs no name.
            clock: A function that gives the time in seconds.
            rng: A seed or a generator.

        Returns:
            The live bandit.

        Raises:
            SuiteError: If the store can't be reached, is damaged, lacks this bandit, or was made for another strategy.
        """
        seed, rule = seed_of(rng), None if strategy is None else checked(strategy)
        return cls.__new__(cls)._attach(stores.opened(store, name, seed, rule, None), seed, clock)

    @classmethod
    def from_experiment(
        cls,
        result: ExperimentResult,
        strategy: Strategy | None = None,
        *,
        metric: str | None = None,
        store: FilePath | None = None,
        name: str | None = None,
        floor: float = 0.0,
        window: Window = None,
        clock: Clock = time.time,
        rng: Seed = None,
    ) -> Self:
        """Carry on from an experiment's totals, and from its Beta prior.

        Args:
            result: The result of an ``ab`` analysis.
            strategy: How to choose. The default is Thompson sampling that suits the metric.
            metric: The metric that is the reward. The default is the first.
            store: A SQLite file or a ``postgresql://`` address, to create it in or to carry on from. The default is
                memory.
            name: Which of the store's bandits it is.
            floor: The least share of the choices for each arm, so that the log can still judge other policies.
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
        return cls.__new__(cls)._begin(rule, start, store, name, floor, window, clock, rng)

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
        name: str | None = None,
        floor: float = 0.0,
        window: Window = None,
        clock: Clock = time.time,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Self:
        """Start from past rewards.

        Args:
            table: A file's path or a frame, oldest row first unless a column ``time`` has dates. Rows with no reward
                are left out.
            strategy: How to choose. The default is Thompson sampling that suits the rewards.
            arm: The column of arms.
            reward: The column of rewards.
            arms: All the arms, if the table lacks some.
            store: A SQLite file or a ``postgresql://`` address, to create it in or to carry on from. The default is
                memory.
            name: Which of the store's bandits it is.
            floor: The least share of the choices for each arm, so that the log can still judge other policies.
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
        return cls.__new__(cls)._begin(rule, start, store, name, floor, window, clock, rng)

    @property
    def strategy(self) -> Strategy:
        """The rule that it chooses by."""
        return self._ledger.strategy

    @property
    def window(self) -> float | None:
        """How many seconds a choice waits for its reward, or None if it waits for ever."""
        return self._ledger.window

    @property
    def floor(self) -> float:
        """The least share of the choices that each arm gets."""
        with self._current() as state:
            return state.floor

    @property
    def arms(self) -> list[Label]:
        """The arms that can be chosen."""
        with self._current() as state:
            return [state.arms[arm] for arm in state.active()]

    def choose(
        self, context: Features = None, *, unit: Label | None = None, eligible: Iterable[Label] | None = None
    ) -> Choice:
        """Choose an arm, and log the choice.

        Args:
            context: For a contextual strategy, its features by name or in order.
            unit: The id of a user or the like. One that returns gets its earlier choice again, with the same id, while
                that arm is active.
            eligible: The arms that are allowed this time. The default is all that are in play.

        Returns:
            The choice's id and the arm to play.

        Raises:
            SuiteError: If the context doesn't give the strategy's features, the unit is empty, or ``eligible`` has an
                unknown arm or none that is in play.
        """
        row, labels = self._coding.row(context)
        if unit is not None or eligible is not None:
            self._coding.require_room(unit=unit, eligible=eligible)
            unit, eligible = None if unit is None else inputs.unit_id(unit), names_of(eligible)
        if not self._warm:
            self._warm_up()
        return self._ledger.choosing(self._clock, choices.one, (row, labels, unit, eligible))

    def choose_many(
        self,
        units: int | TableLike,
        *,
        unit: str | None = None,
        eligible: Iterable[Label] | None = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """Make and log many choices in one transaction.

        Args:
            units: How many, or a table with a row for each, which has any features.
            unit: The table's column of units' ids, which ``choose`` describes.
            eligible: The arms that are allowed for all of these choices, or the table's column that lists each row's.
                A column named ``eligible`` that holds lists needs no telling.
            encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or position.

        Returns:
            A row for each of the table's, in order and with any DataFrame's index, that has its ``id`` and ``arm``.

        Raises:
            SuiteError: If there are none, a number or a unit is absent or empty, or ``choose`` would refuse
                ``eligible``.
            TooLarge: If there are over a million.
        """
        self._coding.require_room(unit=unit, eligible=eligible)
        batch, index = batches.asked(file_of(units, encoding, sheet), self._coding, unit, eligible)
        if batch.contexts and not self._warm:
            self._warm_up()
        entries = self._ledger.choosing(self._clock, choices.many, batch)
        return batches.answered(entries, self._ledger.state.arms, index)

    def warm_up(self) -> None:
        """Load PyMC and the compiled code now, which takes seconds, so that no request waits for them."""
        import numba  # noqa: F401  # Until it is loaded, small jobs do without.

        self._warm_up()

    def _warm_up(self) -> None:
        """Play a bandit that is thrown away, so that whatever must load does so before any lock is held."""
        rule, context = self.strategy, np.zeros((1, self._coding.width)) if self._coding.width else None
        if not isinstance(rule, Sampling):  # It loads nothing.
            self._warm = True
            return
        chooser = Chooser(
            rule, state := warm_start.blank([0, 1], rule), stream(0), following=isinstance(self._ledger, InMemory)
        )
        state.learn(rule, 0, 1.0, context)
        chooser.choose(context, None)
        self._warm = True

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
        return self._receive(((id,), (inputs.reward_value(reward, self._rewards),), None))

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
        return self._receive(batches.rewards_in(file_of(table, encoding, sheet), id, reward, self._rewards))

    def _receive(self, rewards: Rewards) -> Receipt:
        receipt = self._ledger.rewarding(self._clock, receive, rewards)
        if self._in_batches:
            refitting.refit_if_due(self._ledger, self._seed)
        return receipt

    def add_arm(self, arm: Label) -> None:
        """Offer a new arm, or a retired one again with what it had learned.

        Args:
            arm: Its name, text or a number.

        Raises:
            SuiteError: If it is already in play, or the floor leaves no room for it.
            TooLarge: If it would make over 1,000 arms.
        """
        with self._ledger.transaction():
            state = self._ledger.state
            known = candidates(arm, state.arms)
            if (at := state.arms.index(known[0]) if known else len(state.arms)) in state.active():
                raise SuiteError(f"The arm {shown(known[0])} is already in play.")
            inputs.least_share(state.floor, len(state.active()) + 1)
            if known:
                state.retired.remove(at)
            else:
                state.arms, new = inputs.arm_names([*state.arms, arm]), self.strategy.start(1, 1)
                state.memory = {name: np.concatenate([x, new[name]], axis=1) for name, x in state.memory.items()}
                state.chosen.append(0)
                state.counted.append(0)
            self._ledger.arm_changed(at)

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
            self._ledger.arm_changed(at)

    def set_floor(self, floor: float) -> None:
        """Change the least share of the choices that each arm gets.

        Args:
            floor: The new share, or 0 for none.

        Raises:
            SuiteError: If the floors add up to over 1.
        """
        with self._ledger.transaction():
            self._ledger.state.floor = inputs.least_share(floor, len(self._ledger.state.active()))
            self._ledger.altered()

    def refit(self) -> None:
        """Fit a ``ModelThompson``'s model now. Other threads and processes carry on with the last fit meanwhile.

        Raises:
            NotApplicable: If the strategy is of another kind.
            SuiteError: If the model's code wasn't given, or the sampler fails its checks.
        """
        self._ledger.catch_up(self._clock)
        refitting.refit(self._ledger, self._seed)

    @contextmanager
    def _current(self) -> Iterator[State]:
        self._ledger.catch_up(self._clock)
        with self._ledger.transaction(write=False):
            yield self._ledger.state

    def allocation(
        self, context: Features = None, *, floor: float | None = None, eligible: Iterable[Label] | None = None
    ) -> pd.Series:
        """The share of a batch that each active arm should get. Nothing is logged.

        Args:
            context: For a contextual strategy, its features by name or in order.
            floor: The least share for any arm. The default is the bandit's own.
            eligible: The arms that are allowed. The default is all that are in play.

        Returns:
            Shares by arm, which sum to 1.

        Raises:
            SuiteError: If the context doesn't give the strategy's features, the floors add up to over 1, or
                ``eligible`` has an unknown arm or none that is in play.
        """
        row, _ = self._coding.row(context)
        with self._current() as state:
            allowed = Chooser(self.strategy, state, stream(0)).allowed(names_of(eligible))
            chances = self.strategy._among(state.memory, row, allowed or state.playing())
            arms = pd.Index([state.arms[at] for at in allowed or state.active()], name="arm")
            least = state.floor if floor is None else inputs.least_share(floor, len(arms))
        return pd.Series(floored(chances, least), arms, name="share")

    def log(self, after: int = 0) -> pd.DataFrame:
        """The record of choices.

        Args:
            after: Give only the choices with an id above this.

        Returns:
            A row per choice, with its id, arm, propensity, reward, received, status, time and features. ``reward`` is
            empty until it counts. ``received`` is what was sent, even if it is held or came late. Where some row has
            a ``unit``, or had only some arms ``eligible`` (a JSON list), there is a column for that too.

        Raises:
            SuiteError: If ``after`` is negative or not whole.
        """
        with self._current() as state:
            return log.to_frame(self._ledger.after(whole(after, "after")), state, self._coding)

    def status(self, context: Features = None) -> Status:
        """What it believes now.

        Args:
            context: For a contextual strategy, its features by name or in order. The default is an average over
                the latest contexts.

        Returns:
            A snapshot, which later choices and rewards leave as it is.

        Raises:
            SuiteError: If the context doesn't give the strategy's features.
        """
        row, ledger, width = None if context is None else self._coding.row(context)[0], self._ledger, self._coding.width
        with self._current() as state:
            recent = terms_of([*ledger.after(max(state.last - RECENT, 0))], width) if width else None
            if recent is not None and state.past_contexts is not None:
                recent = np.vstack([state.past_contexts, recent])[-RECENT:]
            totals, periods = ledger.totals(), ledger.periods()
            return Status(self.strategy, deepcopy(state), row, self.window, self._seed, totals, periods, recent)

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

    def copy_to(self, store: FilePath, *, name: str | None = None) -> Self:
        """Copy all of this bandit into a store, whole or not at all. Later calls on this one don't reach the copy.

        Args:
            store: A SQLite file or a ``postgresql://`` address.
            name: The copy's name there.

        Returns:
            The copy, which carries on with the same ids, units and pending rewards.

        Raises:
            SuiteError: If the store can't be reached, or already has a bandit of that name.
        """
        with self._current():
            ledger = stores.opened(store, name, self._seed, self.strategy, self._ledger.contents(), new=True)
        return type(self).__new__(type(self))._attach(ledger, self._seed, self._clock)

    def close(self) -> None:
        """Close the store. Nothing depends on it: every call's work is already on disk."""
        self._ledger.close()

    def __reduce__(self) -> NoReturn:
        raise SuiteError("A bandit can't be pickled. Open its store in each process, or copy it with save or copy_to.")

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
        with self._current():
            return saved.taken_apart(self._ledger.contents()) | {"seed": self._seed}

    @classmethod
    def _restore(cls, state: Saved) -> Self:
        return cls.__new__(cls)._attach(InMemory(saved.put_together(state), state["seed"]), state["seed"], time.time)


def _given(strategy: Strategy | None) -> Strategy:
    return Thompson() if strategy is None else checked(strategy)
