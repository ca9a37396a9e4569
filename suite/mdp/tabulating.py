"""Reading a gymnasium environment's table, where that table is the truth."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import gymnasium as gym
import numpy as np
import scipy
from gymnasium import wrappers
from gymnasium.envs import toy_text
from gymnasium.envs.registration import EnvSpec

from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.quiet import quiet
from suite.mdp.building import Outcomes, assemble
from suite.mdp.environment import Environment
from suite.mdp.labels import as_index
from suite.mdp.model import Layout, Model

Key = TypeVar("Key")
Table: TypeAlias = Mapping[int, Mapping[int, list[tuple[float, int, float, bool]]]]
HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)
STOCK = (toy_text.FrozenLakeEnv, toy_text.CliffWalkingEnv, toy_text.TaxiEnv)
ARROWS = {toy_text.FrozenLakeEnv: "←↓→↑", toy_text.CliffWalkingEnv: "↑→↓←"}
TRIAL_STEPS, TRIAL_EPISODE = 20_000, 200
UNLIKELY = 1e-9  # A count of outcomes with less chance than this can't have come from the table.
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
    inner = env.unwrapped
    altered = getattr(inner, "fickle_passenger", False) or {"step", "reset", "action_masks"} & vars(inner).keys()
    return plainly and type(inner) in STOCK and not altered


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
    if "step" in vars(inner) or sum("step" in vars(x) for x in type(inner).__mro__ if x is not gym.Env) > 1:
        # No number of trial steps could rule out a rare departure.
        raise NotApplicable(
            f"{type(inner).__name__} replaces the step method that its table describes. {LIVE} If the table is still "
            f"the truth, give it to MDP.from_function."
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
    outcomes, start = Outcomes(*map(np.array, zip(*rows, strict=True))), getattr(inner, "initial_state_distrib", None)
    if type(inner) not in STOCK or "reset" in vars(inner):
        _compare(inner, inner.P, None if start is None else dict(zip(states, start, strict=False)))
    model = assemble(as_index(states, "state"), as_index(actions, "action"), discount, outcomes, start)
    layout = None
    if type(inner) in ARROWS:
        cells = np.divmod(np.arange(len(states)), inner.ncol if hasattr(inner, "ncol") else inner.shape[1])
        layout = Layout(cells=np.column_stack(cells), arrows=list(ARROWS[type(inner)]))
    return replace(model, time_limit=time_limit(env), layout=layout)


def _compare(env: Environment, table: Table, start: Mapping[int, float] | None) -> None:
    """Refuse an unfamiliar environment that does something which its table lacks, or does it too often."""
    starts, steps = Counter[int](), dict[tuple[int, int], Counter[tuple[int, float, bool]]]()
    space: Any = env.action_space
    state, over = 0, True
    with quiet():
        for step, action in enumerate(np.random.default_rng(0).integers(space.n, size=TRIAL_STEPS) + space.start):
            if over or step % TRIAL_EPISODE == 0:
                starts[state := int(env.reset(seed=None if step else 0)[0])] += 1
            after, reward, ended, cut, _ = env.step(int(action))
            outcome = int(after), np.asarray(reward).item(), bool(ended)
            steps.setdefault((state, int(action)), Counter())[outcome] += 1
            state, over = outcome[0], ended or cut
    if start is not None and (odd := _too_often(starts, start)) is not None:
        raise NotApplicable(f"Episodes began in state {odd} more often than initial_state_distrib allows. {LIVE}")
    for (state, taken), seen in steps.items():
        chances = defaultdict[tuple[int, float, bool], float](float)
        for p, to, paid, end in table[state][taken]:
            chances[int(to), paid, bool(end)] += p
        if (found := _too_often(seen, chances)) is not None:
            how = "more often than the table allows" if chances[found] else "which the table lacks"
            raise NotApplicable(
                f"Action {taken} in state {state} gave state {found[0]} and reward {found[1]}, {how}. {LIVE}"
            )


def _too_often(seen: Counter[Key], chances: Mapping[Key, float]) -> Key | None:
    total = seen.total()
    odd = (x for x, count in seen.items() if scipy.special.bdtrc(count - 1, total, chances.get(x, 0)) < UNLIKELY)
    return next(odd, None)
