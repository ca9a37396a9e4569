"""Drawing episodes from a model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.compiled import jitted, kernel
from suite.core.errors import SuiteError, shown
from suite.core.progress import progress
from suite.core.random import Seed, generator
from suite.mdp.episodes import Episodes
from suite.mdp.model import MDP, MOST_EPISODE_STEPS
from suite.mdp.policy import pair_shares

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
    def of(cls, model: MDP, anywhere: bool = False) -> Dynamics:
        """With ``anywhere``, episodes start evenly over the states that have actions."""
        start = (~model.is_terminal).astype(float) if anywhere else model.require_start()
        if (idle := model.is_terminal & (start > 0)).any():
            raise SuiteError(f"An episode can't start in the terminal state {shown(model.states[idle.argmax()])}.")
        sums = running(np.array(model.probabilities), np.array(model.first_outcome))
        parts = (
            model.first_pair,
            model.pair_action,
            model.first_outcome,
            sums,
            model.targets,
            model.payoffs,
            model.ends,
            start.cumsum(),
        )
        return cls(*map(np.array, parts))


@kernel
def running(shares: Array, starts: Array) -> Array:
    """Cumulative sums that start again at each of ``starts``."""
    sums = shares.copy()
    for group in range(len(starts) - 1):
        for at in range(starts[group] + 1, starts[group + 1]):
            sums[at] += sums[at - 1]
    return sums


def _pick(cumulative: Array, low: int, end: int, uniform: float) -> int:
    """The position from ``low`` up to ``end`` at which a uniform number falls."""
    high, threshold = end - 1, uniform * cumulative[end - 1]
    while low < high:
        middle = (low + high) >> 1
        if cumulative[middle] > threshold:
            high = middle
        else:
            low = middle + 1
    return low


pick = jitted(_pick, forceinline=True, _nrt=False)


@kernel
def _walk(world: Dynamics, choices: Array, episodes: int, limit: int, rng: np.random.Generator) -> tuple[Array, int]:
    """Whole episodes, as rows of pair, outcome and whether the step is the last, until a slice is full."""
    steps, count, done = np.empty((SLICE_STEPS + limit, 3), np.int64), 0, 0
    while done < episodes and count < SLICE_STEPS:
        state = pick(world.start, 0, len(world.start), rng.random())
        for _ in range(limit):
            pair = pick(choices, world.first_pair[state], world.first_pair[state + 1], rng.random())
            outcome = pick(world.cumulative, world.first_outcome[pair], world.first_outcome[pair + 1], rng.random())
            steps[count, 0], steps[count, 1], steps[count, 2] = pair, outcome, 0
            state, count = world.targets[outcome], count + 1
            if world.ends[outcome]:
                break
        steps[count - 1, 2], done = 1, done + 1
    return steps[:count].copy(), done


def episode_limit(max_steps: int | None, own: int | None) -> int:
    """The steps after which an episode is cut."""
    return (
        min(own or EPISODE_CAP, MOST_EPISODE_STEPS)
        if max_steps is None
        else whole(max_steps, "max_steps", 1, MOST_EPISODE_STEPS)
    )


def simulate(
    model: MDP, policy: Any = None, episodes: int = 1, *, max_steps: int | None = None, rng: Seed = None
) -> Episodes:
    """Follow a policy. An episode is truncated at ``max_steps``: by default the model's time limit, or 10,000."""
    world, shares, source = Dynamics.of(model), pair_shares(policy, model), generator(rng)
    left, limit, parts = (
        whole(episodes, "episodes", 1, MOST_STEPS),
        episode_limit(max_steps, model.time_limit),
        list[Array](),
    )
    choices = running(shares, world.first_pair)
    with progress("Simulating", left) as advance:
        while left:
            steps, done = _walk(world, choices, left, limit, source)
            parts.append(steps)
            left -= done
            advance(done)
            if len(steps) / done * episodes > MOST_STEPS:
                raise SuiteError(
                    f"That would be more than {MOST_STEPS:,} steps. Ask for fewer episodes, or set max_steps."
                )
    pair, outcome, last = np.concatenate(parts).T
    ended = model.ends[outcome]
    return Episodes(
        model.states,
        model.actions,
        model.pair_state[pair],
        model.pair_action[pair],
        model.payoffs[outcome],
        model.targets[outcome],
        ended,
        (last == 1) & ~ended,
        shares[pair],
    )
