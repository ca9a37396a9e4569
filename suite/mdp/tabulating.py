"""Reading a gymnasium environment's table, where that table is the truth."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs import toy_text
from gymnasium.envs.registration import EnvSpec

from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.quiet import quiet
from suite.mdp.building import Outcomes, assemble
from suite.mdp.environment import Environment
from suite.mdp.labels import as_index
from suite.mdp.model import Layout, Model

HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)
STOCK = (toy_text.FrozenLakeEnv, toy_text.CliffWalkingEnv, toy_text.TaxiEnv)
ARROWS = {toy_text.FrozenLakeEnv: "←↓→↑", toy_text.CliffWalkingEnv: "↑→↓←"}
TRIAL_STEPS = 3000
LIVE = "Train on it live with rl.train."


def environment(env: object) -> Environment:
    """An environment, from itself or from its id."""
    if isinstance(env, gym.Env):
        return env
    if not isinstance(env, str) or ":" in env:  # gymnasium would import the module before a colon.
        raise SuiteError(f"Expected a gymnasium environment or its id, not {shown(env)}.")
    try:
        with quiet():
            return gym.make(env)
    except (gym.error.Error, ImportError) as error:
        raise SuiteError(f"Can't make the environment {shown(env)}: {error}") from None


def layers(env: Environment) -> list[Environment]:
    """The wrappers, from the outside in."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else []


def time_limit(env: Environment) -> int | None:
    """The shortest limit that a wrapper sets."""
    limits, registered = [], Environment()
    registered.spec = EnvSpec("Registered-v0")
    for layer in layers(env):
        if isinstance(layer, wrappers.TimeLimit):
            # A wrapper tells its limit only through a spec, which it has only around an environment that has one.
            (probe := copy(layer)).env = registered
            if probe.spec and probe.spec.max_episode_steps:
                limits.append(probe.spec.max_episode_steps)
    return min(limits, default=None)


def is_stock(env: Environment) -> bool:
    """Whether the table is known to describe the environment, and nobody is watching its steps."""
    plainly = all(type(layer) in HARMLESS[:3] for layer in layers(env)) and env.render_mode is None
    return plainly and type(env.unwrapped) in STOCK and not getattr(env.unwrapped, "fickle_passenger", False)


def from_gymnasium(env: Environment | str, discount: float, mask: bool) -> Model:
    env = environment(env)
    inner: Any = env.unwrapped  # Its table and its masks are no part of gymnasium's types.
    if changing := [type(layer).__name__ for layer in layers(env) if type(layer) not in HARMLESS]:
        raise NotApplicable(
            f"The wrapper {changing[0]} may change the environment, so its table no longer describes it. {LIVE}"
        )
    if isinstance(model := getattr(inner, "model", None), Model):
        return replace(model, discount=discount, time_limit=time_limit(env) or model.time_limit)
    spaces = inner.observation_space, inner.action_space
    if not hasattr(inner, "P") or not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
        raise NotApplicable(f"{type(inner).__name__} has no table P over discrete states and actions. {LIVE}")
    if getattr(inner, "fickle_passenger", False):
        raise NotApplicable(
            f"A fickle passenger changes destination outside Taxi's table, so the table is wrong. {LIVE}"
        )
    states, actions = (range(space.start, space.start + space.n) for space in spaces)
    rows = []
    try:
        for at, state in enumerate(states):
            allowed = inner.action_mask(state) if mask and hasattr(inner, "action_mask") else np.ones(len(actions))
            for choice in np.flatnonzero(allowed):
                for p, to, reward, end in inner.P[state][actions[choice]]:
                    rows.append((at * len(actions) + choice, states.index(int(to)), p, reward, bool(end)))
    except (LookupError, TypeError, ValueError) as error:
        raise SuiteError(
            f"P must list (probability, next state, reward, terminated) for each state and action. {LIVE}"
        ) from error
    if type(inner) not in STOCK:
        _compare(deepcopy(inner), inner.P)
    outcomes, start = Outcomes(*map(np.array, zip(*rows, strict=True))), getattr(inner, "initial_state_distrib", None)
    model = assemble(as_index(states, "state"), as_index(actions, "action"), discount, outcomes, start)
    layout = None
    if type(inner) in ARROWS:
        cells = np.divmod(np.arange(len(states)), inner.ncol if hasattr(inner, "ncol") else inner.shape[1])
        layout = Layout(cells=np.column_stack(cells), arrows=list(ARROWS[type(inner)]))
    return replace(model, time_limit=time_limit(env), layout=layout)


def _compare(env: Environment, table: Mapping[int, Mapping[int, list[tuple[float, int, float, bool]]]]) -> None:
    """Refuse an unfamiliar environment that does something which its table doesn't list."""
    with quiet():
        env.action_space.seed(0)
        state, _ = env.reset(seed=0)
        for _ in range(TRIAL_STEPS):
            after, reward, ended, cut, _ = env.step(action := env.action_space.sample())
            if (after, reward, bool(ended)) not in [
                (to, r, bool(end)) for p, to, r, end in table[state][action] if p > 0
            ]:
                raise NotApplicable(
                    f"Action {action} in state {state} gave state {after} and reward {reward}, which the table lacks. "
                    f"{LIVE}"
                )
            state = env.reset()[0] if ended or cut else after
