"""The policies that learned outputs give."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.names import Label
from suite.core.random import Seed, generator
from suite.core.saving import State
from suite.mdp import Policy
from suite.mdp.labels import plain
from suite.rl.approximation import Approximation
from suite.rl.masks import SeenMasks, legal_of
from suite.rl.spaces import Task

FIRST_SPREAD, LEAST_LOG, MOST_LOG = 0.5, -2.5, 1.0
BATCH = 1024


class Outputs(Protocol):
    """A learned function of an observation."""

    def __call__(self, observation: object) -> Array: ...

    def many(self, observations: Sequence[object]) -> Array:
        """A row for each."""


def spread(output: float) -> float:
    """A Gaussian policy's standard deviation, in half-widths of the action's range."""
    return FIRST_SPREAD * math.exp(min(max(output, LEAST_LOG), MOST_LOG))


def per_action(outputs: Array, legal: Array) -> Array:
    """One output for each action: the mean of a doubled learner's two."""
    if outputs.shape[1] == legal.shape[1]:
        return outputs
    return np.asarray(outputs.reshape(len(outputs), -1, legal.shape[1]).mean(axis=1))


def shares_of(outputs: Array, legal: Array, softmax: bool = False) -> Array:
    """Probabilities from action values, greedily, or from preferences. A state with no action gets none."""
    masked = np.where(legal, per_action(outputs, legal), -1e300)
    if not softmax:
        return np.asarray(legal * (np.arange(legal.shape[1]) == masked.argmax(1)[:, None]), dtype=float)
    odds = np.exp(masked - masked.max(axis=1, keepdims=True))
    return np.asarray(legal * odds / odds.sum(axis=1, keepdims=True))


class LivePolicy(Policy, ABC):
    """A policy that takes an environment's observations and gives its actions. ``masks`` is None if it has none."""

    kind: ClassVar[str] = ""
    _has_table: ClassVar[bool] = False
    task: Task
    softmax: bool
    masks: SeenMasks | None

    @abstractmethod
    def _outputs(self, observations: Sequence[object]) -> Array:
        """A row of action values or preferences for each, or of a Gaussian's means and log spreads."""

    def _acting_in(self, task: Task) -> LivePolicy:
        """The policy for an environment, whose actions must be as many as its own."""
        if (task.choices, task.actions is None) != (self.task.choices, self.task.actions is None):
            raise SuiteError("The policy was learned for other actions than this environment has.")
        return self

    def _continuous(self, outputs: Array, rng: Seed) -> list[object]:
        """The actions, where the outputs are those already."""
        assert self.task.action_space is not None
        return list(map(self.task.action_space.value, outputs))

    @property
    def deterministic(self) -> bool:
        """Whether it takes the best action, and leaves nothing to chance."""
        return not self.softmax

    def probabilities(self, state: object, mask: ArrayLike | None = None) -> dict[Label, float]:
        """Give the actions that may be taken on an observation.

        Args:
            state: The observation.
            mask: Which actions are legal, as the environment gives it.

        Returns:
            Each of those actions, with its probability. An action of several parts is a flat tuple.

        Raises:
            NotApplicable: The actions are continuous, or too many to list.
            SuiteError: The observation doesn't fit, or a mask is needed and not given.
        """
        if (actions := self.task.actions) is None:
            raise NotApplicable("A policy over continuous actions has no probabilities. Call it to get an action.")
        outputs, legal = self._outputs([state]), self._legal(state, mask)
        shares = shares_of(outputs, np.ones((1, len(actions)), bool) if legal is None else legal[None], self.softmax)
        return {plain(actions[at]): float(p) for at, p in enumerate(shares[0]) if p}

    def __call__(self, state: object, rng: Seed = None, *, mask: ArrayLike | None = None) -> Any:
        """Choose an action.

        Args:
            state: The observation.
            rng: A seed or a generator. Without one, a Gaussian gives its mean.
            mask: Which actions are legal, as the environment gives it. A policy that was trained with masks needs
                it, unless the observation holds the mask or always had the same one.

        Returns:
            The action, as the environment takes it.

        Raises:
            SuiteError: The observation doesn't fit, or a mask is needed and not given.
        """
        outputs, legal = self._outputs([state]), self._legal(state, mask)
        return self._moves(outputs, None if legal is None else legal[None], rng)[0]

    def many(self, states: Iterable[object], rng: Seed = None, *, masks: Iterable[ArrayLike] | None = None) -> Any:
        """Choose an action for each of many observations at once.

        Args:
            states: A list or an array of observations, a frame with a row for each, or a dict with a batch of each key.
            rng: A seed or a generator. Without one, a Gaussian gives its mean.
            masks: Each observation's mask, where a single call would need one.

        Returns:
            An array with an action in each row, or a list where actions are dicts or tuples.

        Raises:
            SuiteError: An observation doesn't fit, or masks are needed and there isn't one for each.
        """
        rows, space = self._rows(states), self.task.action_space
        given = [None] * len(rows) if masks is None else list(masks)
        if len(given) != len(rows):
            raise SuiteError(f"There are {len(rows):,} observations, but {len(given):,} masks.")
        source, moves = None if rng is None else generator(rng), list[object]()
        for at in range(0, len(rows), BATCH):
            outputs, legal = self._outputs(some := rows[at : at + BATCH]), None
            if masks is not None or self.masks is not None:
                legal = np.array([self._legal(*pair) for pair in zip(some, given[at : at + BATCH], strict=True)])
            moves += self._moves(outputs, legal, source)
        return moves if space and space.parts else np.array(moves)

    def _rows(self, states: Iterable[object]) -> Sequence[object]:
        keys = self.task.observation_space.keys if self.task.observation_space else ()
        if isinstance(states, pd.DataFrame):
            states = states.to_dict("records") if keys else states.to_numpy()
        elif isinstance(states, Mapping):
            batches = {key: self._rows(x) if isinstance(x, Mapping) else x for key, x in states.items()}
            if len(set(map(len, batches.values()))) > 1:
                raise SuiteError("Each key of a batch of observations must have a row for every one.")
            states = [dict(zip(batches, row, strict=True)) for row in zip(*batches.values(), strict=True)]
        return states if isinstance(states, np.ndarray) else list(states)  # type: ignore[return-value]

    def _legal(self, state: object, mask: ArrayLike | None) -> Array | None:
        if mask is not None:
            if self.task.action_bounds is not None:
                raise NotApplicable("Continuous actions take no mask.")
            return legal_of(mask, self.task, self.masks is None or self.masks.by_part, state)
        if self.masks is None:
            return None
        if (legal := self.masks.recalled(self.task, state)) is None:
            raise SuiteError(
                f"The policy was trained with action masks, and can't tell which actions are legal in {shown(state)}. "
                f"Pass the environment's mask, as in policy(observation, mask=env.action_masks())."
            )
        return legal

    def _moves(self, outputs: Array, legal: Array | None, rng: Seed, likeliest: bool = False) -> list[object]:
        task = self.task
        if task.action_bounds is not None:
            return self._continuous(outputs, rng)
        if task.part_sizes is not None:
            parts = np.split(np.where(True if legal is None else legal, outputs, -np.inf), task.part_sizes.cumsum(), 1)
            return list(map(task.joined_action, np.column_stack([part.argmax(axis=1) for part in parts[:-1]])))
        assert task.actions is not None
        legal = np.ones((1, len(task.actions)), bool) if legal is None else legal
        scores = per_action(outputs, legal)
        if self.softmax and not likeliest:
            scores = scores + generator(rng).gumbel(size=scores.shape)  # Its largest is a draw from the softmax.
        return list(map(task.move, np.where(legal, scores, -np.inf).argmax(axis=1).tolist()))


class TablePolicy(LivePolicy):
    """A run's policy for the listed states of an environment. Call it with an observation.

    Attributes:
        preferences: Each state's action values, or the preferences of a softmax.
        legal: The actions that each state last had, from which ``summary`` and ``to_frame`` choose.
        task: The spaces of the observations and the actions.
        softmax: Whether the policy is stochastic.
        masks: What training showed of the environment's masks, or None if it has none.
    """

    kind: ClassVar[str] = "rl.TablePolicy"
    _has_table: ClassVar[bool] = True

    def __init__(self, preferences: Array, legal: Array, task: Task, softmax: bool, masks: SeenMasks | None) -> None:
        assert task.states is not None and task.actions is not None
        self.preferences, self.legal, self.task, self.softmax, self.masks = preferences, legal, task, softmax, masks
        self._fill(task.states, task.actions, shares_of(preferences, legal, softmax))

    def _outputs(self, observations: Sequence[object]) -> Array:
        return self.preferences[list(map(self.task.slot, observations))]

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("preferences", "legal", "task", "softmax", "masks")}

    @classmethod
    def _restore(cls, state: State) -> Self:
        return cls(**state)


class UntabledPolicy(LivePolicy):
    def summary(self) -> pd.DataFrame:
        """Refused, since its observations make no table.

        Raises:
            NotApplicable: Always.
        """
        raise NotApplicable("This policy is a function, and has no table. Call it with an observation.")

    to_frame = summary

    def _repr_html_(self) -> str:
        return repr(self)


class FunctionPolicy(UntabledPolicy):
    """A run's policy where states or actions aren't listed: greedy, softmax or Gaussian. Call it with an observation.

    Attributes:
        function: What gives an observation's action values, preferences, or a Gaussian's means and log spreads.
        task: The spaces of the observations and the actions.
        softmax: Whether the policy is stochastic.
        masks: What training showed of the environment's masks, or None if it has none.
        squashed: Whether a continuous action passes through tanh.
    """

    kind: ClassVar[str] = "rl.FunctionPolicy"

    def __init__(
        self, function: Outputs, task: Task, softmax: bool, masks: SeenMasks | None = None, squashed: bool = False
    ) -> None:
        self.function, self.task, self.softmax, self.masks, self.squashed = function, task, softmax, masks, squashed

    def _outputs(self, observations: Sequence[object]) -> Array:
        return self.function(observations[0])[None] if len(observations) == 1 else self.function.many(observations)

    def _continuous(self, outputs: Array, rng: Seed) -> list[object]:
        actions, logs = outputs[:, : outputs.shape[1] // 2], outputs[:, outputs.shape[1] // 2 :]
        if rng is not None:
            ours = isinstance(self.function, Approximation)
            actions = generator(rng).normal(actions, np.vectorize(spread)(logs) if ours else np.exp(logs.clip(max=2)))
        return list(map(self.task.scaled_action, np.tanh(actions) if self.squashed else actions))

    def __repr__(self) -> str:
        kind = "Gaussian" if self.task.action_bounds is not None else "softmax" if self.softmax else "greedy"
        return f"A {kind} policy that is a function of the observation."

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("function", "task", "softmax", "masks", "squashed")}

    @classmethod
    def _restore(cls, state: State) -> Self:
        return cls(**state)


def table_policy(preferences: Array, legal: Array, task: Task, softmax: bool, masks: SeenMasks | None) -> Policy:
    """A plain table will do where observations and actions are their own names, and nothing is masked."""
    assert task.states is not None and task.actions is not None
    seen, done = task.observation_space, task.action_space
    if seen and done and (masks or not seen.is_choice or done.family != "Discrete"):
        return TablePolicy(np.array(per_action(preferences, legal)), legal.copy(), task, softmax, masks)
    return Policy.from_matrix(task.states, task.actions, shares_of(preferences, legal, softmax))
