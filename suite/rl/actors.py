"""Any kind of policy as a quick function from a live observation and its mask to the environment's action."""

import random
from bisect import bisect
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeAlias

import numpy as np

from suite.core.arguments import not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.mdp import Policy
from suite.mdp.labels import plain, position
from suite.mdp.policy import Chooser, PolicyLike, choices_of, chooser
from suite.rl.gym_spaces import MISFIT, Space
from suite.rl.live import MOST_CACHED, key_of
from suite.rl.policies import LivePolicy, TablePolicy, shares_of
from suite.rl.spaces import Listing, Task

Actor: TypeAlias = Callable[[object, Array | None], object]
MOST_CHOICES = 10_000  # Past this, an action of several parts goes to the environment just as a function gives it.


def listing_for(policy: PolicyLike | None) -> Listing:
    """Acting needs no list of the states. A learned policy needs its actions in the form that it learned them in."""
    if isinstance(policy, LivePolicy):
        return lambda *_: (False, policy.task.actions is not None)
    named = policy is not None and (isinstance(policy, Policy) or not callable(policy))

    def lists(_: Space, done: Space) -> tuple[bool, bool]:
        # A function's dict would be taken for probabilities, and its Box may hold any numbers.
        few = done.count <= MOST_CHOICES and (policy is None or not (done.has_box or done.keys))
        return False, named or few or done.family == "Discrete"

    return lists


def actor_of(policy: PolicyLike | None, task: Task, rng: np.random.Generator) -> Actor:
    """With no policy, it takes any legal action at random."""
    if isinstance(policy, LivePolicy):
        policy = policy._acting_in(task)
    if isinstance(policy, LivePolicy) and not isinstance(policy, TablePolicy):
        drawing = rng if policy.softmax and task.action_bounds is None else None
        return lambda seen, legal: policy._moves(
            policy._outputs([seen]), legal if legal is None else legal[None], drawing
        )[0]
    if task.actions is not None:
        return _listed(None if policy is None else chooser(policy), task, rng)
    if policy is None:
        return _unlisted_random(task, rng)
    return partial(_typed, chooser(policy), task)


def _typed(policy: Chooser, task: Task, observation: object, _: Array | None) -> object:
    """A function's action, in the space's own type."""
    action, space = policy(state_of(observation, policy, task)), task.action_space
    assert space is not None
    try:
        return space.value(space.numbers(action))
    except MISFIT:
        raise SuiteError(
            f"The policy gave {shown(action)}, which isn't of the form {shown(space.to_gymnasium())}."
        ) from None


def state_of(observation: object, policy: Chooser, task: Task) -> object:
    """What a policy is asked about: a table has flat tuples for its states, and a function takes the observation."""
    space = task.observation_space
    if space is None or space.is_choice:
        return plain(np.ravel(observation)[0] if space and space.family == "Discrete" else observation)  # type: ignore[call-overload]
    if isinstance(policy, Policy) and policy._has_table and space.whole.all():
        return tuple(space.numbers(observation).astype(int).tolist())
    return observation


def shares_in(policy: Chooser, observation: object, legal: Array, task: Task, guess: bool) -> Array:
    """A policy's probabilities among the legal actions. If it takes none of them, ``guess`` takes any."""
    if isinstance(policy, LivePolicy):
        return np.asarray(shares_of(policy._outputs([observation]), legal[None], policy.softmax)[0])
    assert task.actions is not None
    state, space, shares = state_of(observation, policy, task), task.action_space, np.zeros(len(legal))
    for action, share in (choices := choices_of(policy, state)).items():
        found = space.position(action) if space and not space.is_choice else -1
        shares[found if found >= 0 else position(task.actions, action)] = share
    if guess and not (shares * legal).any():
        shares = legal / legal.sum()
    if shares.min() < 0 or not_one(shares.sum()):
        raise SuiteError(f"In state {shown(state)}, the policy must give probabilities that sum to 1.")
    if not (kept := shares * legal).any():
        raise SuiteError(
            f"In state {shown(state)}, the policy takes {listing(choices)}, but the mask allows only "
            f"{listing(task.actions[legal].tolist())}."
        )
    return np.asarray(kept / kept.sum())


def _listed(policy: Chooser | None, task: Task, rng: np.random.Generator) -> Actor:
    actions, uniform = task.actions, random.Random(int(rng.integers(2**63))).random
    assert actions is not None
    every, known = np.ones(len(actions), bool), dict[Hashable, tuple[list[int], list[float]]]()
    steady = policy is None or (isinstance(policy, Policy) and policy._has_table)  # A function may draw for itself.

    def shares(seen: object, legal: Array) -> Array:
        if policy is None:
            return np.asarray(legal / legal.sum())
        # A table has never seen the mask of a state that training didn't reach.
        return shares_in(policy, seen, legal, task, guess=isinstance(policy, Policy))

    def act(seen: object, legal: Array | None) -> object:
        key = policy and (seen if type(seen) is int else key_of(seen)), legal is None or legal.tobytes()
        try:
            choices, totals = known[key]
        except MISFIT:
            choices = []
        if not choices:
            found = shares(seen, every if legal is None else legal)
            choices, totals = np.flatnonzero(found).tolist(), found[found > 0].cumsum()[:-1].tolist()
            if steady and len(known) < MOST_CACHED:
                known[key] = choices, totals
        return task.move(choices[bisect(totals, uniform())])

    return act


def _unlisted_random(task: Task, rng: np.random.Generator) -> Actor:
    def joined(sizes: Array, legal: Array | None) -> object:
        scores = rng.random(sizes.sum()) + (0 if legal is None else legal)
        return task.joined_action(np.array([part.argmax() for part in np.split(scores, sizes.cumsum()[:-1])]))

    if (sizes := task.part_sizes) is not None:
        return lambda _, legal: joined(sizes, legal)
    assert task.action_space is not None
    width = task.action_space.size
    return lambda *_: task.scaled_action(rng.uniform(-1, 1, width))
