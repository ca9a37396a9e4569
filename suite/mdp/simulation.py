"""Drawing episodes from a model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.progress import progress
from suite.core.random import Seed, generator
from suite.mdp.episodes import Episodes
from suite.mdp.model import MOST_EPISODE_STEPS, Model, checked_model, start_of
from suite.mdp.policy import PolicyLike, pair_shares

EPISODE_CAP = 10_000  # For a problem with no time limit of its own.
MOST_STEPS = 100_000_000
SLICE_STEPS = 500_000


class Dynamics(NamedTuple):
    """A model as kernels draw from it. ``cumulative`` runs within each pair, and ``start`` over the states."""

    first_pair: Array
    pair_action: Array
    first_outcome: Array
    cumulative: Array
    targets: Array
    payoffs: Array
    ends: Array
    start: Array

    @classmethod
    def of(cls, model: Model, anywhere: bool = False) -> Dynamics:
        """With ``anywhere``, episodes start evenly over the states that have actions."""
        start = (~model.is_terminal).astype(float) if anywhere else start_of(model)
        if (idle := model.is_terminal & (start > 0)).any():
            raise SuiteError(f"An episode can't start in the terminal state {shown(model.states[int(idle.argmax())])}.")
        sums = running(np.array(model.probabilities), np.array(model.first_outcome))
        parts = model.first_pair, model.pair_action, model.first_outcome, sums, model.targets, model.payoffs, model.ends
        return cls._make(map(np.array, (*parts, start.cumsum())))


@kernel
def running(shares: Array, starts: Array) -> Array:
    """Cumulative sums that start again at each of ``starts``."""
    sums = shares.copy()
    for group in range(len(starts) - 1):
        for at in range(starts[group] + 1, starts[group + 1]):
            sums[at] += sums[at - 1]
    return sums


def pick(cumulative: Array, low: int, end: int, uniform: float) -> int:
    """The position from ``low`` up to ``end`` at which a uniform number falls."""
    high, threshold = end - 1, uniform * cumulative[end - 1]
    while low < high:
        middle = (low + high) >> 1
        if cumulative[middle] > threshold:
            high = middle
        else:
            low = middle + 1
    return low


_pick = kernel(pick, forceinline=True, _nrt=False)


@kernel
def _walk(world: Dynamics, choices: Array, episodes: int, limit: int, rng: np.random.Generator) -> tuple[Array, int]:
    """Whole episodes, as rows of pair, outcome and whether the step is the last, until a slice is full."""
    steps, count, done = np.empty((SLICE_STEPS + limit, 3), np.int64), 0, 0
    while done < episodes and count < SLICE_STEPS:
        state = _pick(world.start, 0, len(world.start), rng.random())
        for _ in range(limit):
            pair = _pick(choices, world.first_pair[state], world.first_pair[state + 1], rng.random())
            outcome = _pick(world.cumulative, world.first_outcome[pair], world.first_outcome[pair + 1], rng.random())
            steps[count, 0], steps[count, 1], steps[count, 2] = pair, outcome, 0
            state, count = world.targets[outcome], count + 1
            if world.ends[outcome]:
                break
        steps[count - 1, 2], done = 1, done + 1
    return steps[:count].copy(), done


def episode_limit(max_steps: int | None, own: int | None) -> int:
    """The steps after which an episode is cut."""
    if max_steps is None:
        return min(own or EPISODE_CAP, MOST_EPISODE_STEPS)
    return whole(max_steps, "max_steps", 1, MOST_EPISODE_STEPS)


def simulate(
    model: Model, policy: PolicyLike | None = None, episodes: int = 1, *, max_steps: int | None = None, rng: Seed = None
) -> Episodes:
    """Draw episodes by following a policy from the model's start.

    Args:
        model: The MDP.
        policy: A ``Policy``, a dict or a function of the state. None will do where no state has a choice.
        episodes: How many to draw.
        max_steps: The steps after which an episode is truncated. The default is the model's time limit, or 10,000.
        rng: A seed or a generator.

    Returns:
        The steps, with the probability that each action had.

    Raises:
        TooLarge: The episodes would have more than 100 million steps.
        SuiteError: The model has no start, or the policy lacks a state or takes an action that its state lacks.

    Examples:
        >>> from suite import mdp
        >>> mdp.simulate(mdp.problems.grid_world("S..G"), lambda state: "right", 2, rng=0).returns().tolist()
        [-3.0, -3.0]
    """
    checked_model(model)
    world, shares, source = Dynamics.of(model), pair_shares(policy, model), generator(rng)
    left, limit = whole(episodes, "episodes", 1, MOST_STEPS), episode_limit(max_steps, model.time_limit)
    choices, parts = running(shares, world.first_pair), []
    with progress("Simulating", left) as advance:
        while left:
            steps, done = _walk(world, choices, left, limit, source)
            parts.append(steps)
            left -= done
            advance(done)
            if len(steps) / done * episodes > MOST_STEPS:
                raise TooLarge(
                    f"That would be more than {MOST_STEPS:,} steps. Ask for fewer episodes, or set max_steps."
                )
    pair, outcome, last = np.concatenate(parts).T
    taken, ended = (model.pair_state[pair], model.pair_action[pair]), model.ends[outcome]
    followed = model.payoffs[outcome], model.targets[outcome], ended, (last == 1) & ~ended
    return Episodes(model.states, model.actions, *taken, *followed, shares[pair])
