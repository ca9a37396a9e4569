"""Where an environment's copies come from. An instance is never cloned, since its clone would replay its luck."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvCreator, EnvSpec, load_env_creator

from suite.core.errors import SuiteError, shown
from suite.core.quiet import quiet
from suite.mdp import tabulating
from suite.mdp.environment import Environment
from suite.rl.vectors import Vector, members

Factory: TypeAlias = Callable[[], Environment]
Live: TypeAlias = Environment | Factory | Vector | str  # A string is a gymnasium id.
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


@dataclass(frozen=True, eq=False)
class Copies:
    """The environments at hand, and what makes more if anything does. ``count`` is a vector environment's size."""

    envs: list[Environment]
    make: Factory | None = None
    count: int | None = None

    @classmethod
    def of(cls, given: object) -> Copies:
        if isinstance(given, gym.Env | str):
            env = tabulating.environment(given)
            return cls(
                [env], partial(_registered, _portable(env.spec)) if isinstance(given, str) and env.spec else None
            )
        if _is_vector(given):
            found = members(given)  # type: ignore[arg-type]
            if isinstance(found, list):
                return cls(found, None, len(found))
            return replace(cls.of(found), count=given.num_envs)  # type: ignore[attr-defined]
        if not callable(given):
            raise SuiteError(
                f"Expected an MDP, a gymnasium environment, its id or a function that makes one, not {shown(given)}."
            )
        made = given()
        return cls.of(made) if _is_vector(made) else cls([_checked(made)], given)

    def taken(self, count: int) -> list[Environment]:
        """Up to so many. A maker whose environments would share their luck, or are one, gives just the first."""
        envs = self.envs[:count]
        while self.make and len(envs) < count:
            if _alike(envs[0], made := _checked(self.make())):
                break
            envs.append(made)
        return envs

    def portable(self) -> Factory | None:
        """The maker, if another process would get new luck from it."""
        if self.make is None:
            return None
        first, other = self.envs[0], _checked(self.make())
        shared = {id(x) for x in _generators(first)} & {id(x) for x in _generators(other)}
        return None if shared or _alike(first, other) else self.make


def _is_vector(given: object) -> bool:
    theirs = sys.modules.get("stable_baselines3.common.vec_env")
    return isinstance(given, gym.vector.VectorEnv) or bool(theirs and isinstance(given, theirs.VecEnv))


def _checked(made: object) -> Environment:
    if not isinstance(made, gym.Env):
        raise SuiteError(f"A function that makes environments must return a gymnasium.Env, not {shown(made)}.")
    return made


def _portable(spec: EnvSpec) -> EnvSpec:
    """Another process has neither the user's registration nor their main module, but it can be sent the class."""
    named = isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:")
    return replace(spec, entry_point=cast(EnvCreator, load_env_creator(str(spec.entry_point)))) if named else spec


def _registered(spec: EnvSpec) -> Environment:
    with quiet():
        return gym.make(spec)


def _generators(env: Environment) -> list[object]:
    """Those that an environment keeps for itself, and so that a reset's seed may not reach."""
    layers = [*tabulating.layers(env), env.unwrapped]
    held = (x for layer in layers for name, x in vars(layer).items() if name != "_np_random")
    return [x for x in held if isinstance(x, _GENERATORS) and not isinstance(x, random.SystemRandom)]


def _alike(one: Environment, other: Environment) -> bool:
    """Whether they are one environment, or hold two generators in one state, as a seed in ``__init__`` leaves them."""
    pairs = zip(_generators(one), _generators(other), strict=False)
    return one.unwrapped is other.unwrapped or any(a is not b and pickle.dumps(a) == pickle.dumps(b) for a, b in pairs)
