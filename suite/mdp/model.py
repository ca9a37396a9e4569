"""A model as plain data, stored sparsely: states have pairs (their actions), and pairs have outcomes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from suite.core.arguments import finite, whole
from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing
from suite.core.errors import SuiteError, TooLarge, counted, shown
from suite.mdp.backups import Bellman

MOST_EPISODE_STEPS = 10_000_000
MOST_CELLS = 2**28


class Layout(TypedDict):
    """For a map: each state's row and column, each action's arrow, and the title and ticks of "x" and "y"."""

    cells: Array
    arrows: list[str]
    axes: NotRequired[dict[str, tuple[str, list[object]]]]


def proportion(value: object, name: str) -> float:
    """A number from 0 to 1, both included."""
    if not 0 <= (number := finite(value, name)) <= 1:
        raise SuiteError(f"{name} must lie from 0 to 1, not {shown(value)}.")
    return number


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The arrays and labels of an ``MDP``, whose docstring describes each."""

    states: pd.Index
    actions: pd.Index
    discount: float
    first_pair: Array
    pair_action: Array
    first_outcome: Array
    targets: Array
    probabilities: Array
    rewards: Array
    ends: Array
    final: Array
    start: Array | None = None
    time_limit: int | None = None
    layout: Layout | None = None
    costs: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", proportion(self.discount, "discount"))
        if self.time_limit is not None:
            whole(self.time_limit, "time_limit", 1, MOST_EPISODE_STEPS)
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @property
    def sign(self) -> float:
        """-1 for a model of costs, and otherwise 1. It turns rewards and values into the user's terms, and back."""
        return -1.0 if self.costs else 1.0

    @cached_property
    def is_terminal(self) -> Array:
        """Whether each state has no action."""
        return np.asarray(np.diff(self.first_pair) == 0)

    @cached_property
    def pair_state(self) -> Array:
        """The position of each pair's state."""
        return np.repeat(np.arange(len(self.states)), np.diff(self.first_pair))

    @cached_property
    def payoffs(self) -> Array:
        """Each outcome's reward, with the discounted value of a terminal state that it reaches."""
        return self.rewards + self.discount * self.final[self.targets] if self.final.any() else self.rewards

    @cached_property
    def _bellman(self) -> Bellman:
        starts, ending = self.first_outcome, bool(self.ends.any())
        going = self.probabilities * ~self.ends if ending else self.probabilities
        leaving = np.add.reduceat(self.probabilities * self.ends, starts[:-1]) if ending else np.zeros(len(starts) - 1)
        rewards = sparing(_expectations, len(going))(starts, self.probabilities, self.payoffs)
        return Bellman.of(self.first_pair, self.first_outcome, self.targets, going, rewards, leaving, self.discount)


@kernel
def _expectations(starts: Array, chances: Array, numbers: Array) -> Array:
    found, at = np.empty(len(starts) - 1), np.uint64(0)
    for pair in range(len(found)):
        total, end = 0.0, np.uint64(starts[pair + 1])
        while at < end:
            total += chances[at] * numbers[at]
            at += np.uint64(1)
        found[pair] = total
    return found


def in_own_terms(model: Model, rewards: Array) -> Array:
    """Rewards or values as the user counts them, which for a model of costs is as costs."""
    return 0.0 - rewards if model.costs else rewards


def bellman_of(model: Model) -> Bellman:
    """Each pair's expected reward and chances, in the form that planning reads. It is made once."""
    return model._bellman


def checked_model(model: object) -> None:
    if not isinstance(model, Model):
        raise SuiteError(
            f"Expected an MDP, not {shown(model)}. See MDP.from_table, MDP.from_function and MDP.from_gymnasium."
        )


def start_of(model: Model) -> Array:
    """The chance of starting in each state, for work that can't do without it."""
    if model.start is None:
        raise SuiteError("The model has no start. Pass start= (a state or a distribution), or use with_start().")
    return model.start


def pairs_of(model: Model, state: int) -> slice:
    return slice(model.first_pair[state], model.first_pair[state + 1])


def actions_of(model: Model, state: int) -> pd.Index:
    return model.actions[model.pair_action[pairs_of(model, state)]]


def by_action(model: Model, values: Array, absent: float) -> Array:
    """Values of pairs as an array of states by actions."""
    if (cells := len(model.states) * len(model.actions)) > MOST_CELLS:
        raise TooLarge(f"A table of every state and action would have {cells:,} cells. The limit is {MOST_CELLS:,}.")
    table = np.full((len(model.states), len(model.actions)), absent)
    table[model.pair_state, model.pair_action] = values
    return table


def outcome_table(model: Model) -> pd.DataFrame:
    pair = np.repeat(np.arange(len(model.pair_action)), np.diff(model.first_outcome))
    columns = {
        "state": model.states[model.pair_state[pair]],
        "action": model.actions[model.pair_action[pair]],
        "next_state": model.states[model.targets],
        "probability": model.probabilities,
        "cost" if model.costs else "reward": in_own_terms(model, model.payoffs),
        "terminal": model.ends,
    }
    return pd.DataFrame(columns)


def described(model: Model) -> str:
    return (
        f"An MDP of {counted(len(model.states), 'state')}, {counted(len(model.actions), 'action')} and "
        f"{counted(len(model.targets), 'transition')}, with discount {model.discount:g}."
        + " It counts costs, so less is better."
        * model.costs
    )
