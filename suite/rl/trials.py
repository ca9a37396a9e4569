"""Trying a policy on fresh episodes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable
from suite.core.intervals import student_margin
from suite.core.progress import tracked
from suite.core.random import Seed, generator
from suite.mdp.environment import Environment
from suite.mdp.labels import plain
from suite.mdp.policy import Chooser, PolicyLike, choices_of, chooser
from suite.rl.policies import FunctionPolicy, legal_shares
from suite.rl.source import Source, World


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """The fields of an ``Evaluation``, whose docstring describes each."""

    returns: Array
    lengths: Array
    capped: int

    @property
    def mean(self) -> float:
        """The mean of the episodes' total rewards."""
        return float(self.returns.mean())

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether every episode ended by itself."""
        return (Check("episodes", not self.capped, f"{self.capped:,} were capped."),)


def mean_and_margin(samples: Array, level: float = 0.95) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its Student interval, which is 0 for a single sample."""
    count = len(samples)
    return samples.mean(axis=0), student_margin(samples.std(axis=0, ddof=int(count > 1)) / np.sqrt(count), count, level)


def trial_table(trial: Trial, level: float = 0.95) -> pd.DataFrame:
    mean, margin = map(float, mean_and_margin(trial.returns, level))
    row = {"mean": mean, "low": mean - margin, "high": mean + margin, "length": trial.lengths.mean()}
    return pd.DataFrame([row | {"episodes": len(trial.returns), "capped": trial.capped}])


def tried(policy: PolicyLike, world: World, episodes: int, max_steps: int | None, mask: bool, rng: Seed) -> Trial:
    source, random = Source.of(world, 1.0, max_steps, True, mask), generator(rng)
    episodes = whole(episodes, "episodes", 2)
    if source.model is not None:
        log = mdp.simulate(source.model, policy, episodes, max_steps=source.task.limit, rng=random)
        return Trial(log.returns(), np.bincount(log.episode), int(log.truncated.sum()))
    if source.env is None:
        raise NotApplicable("A log can't be acted on. Use mdp.evaluate_from_log.")
    policy = chooser(policy)
    found = [_episode(policy, source, source.env, random) for _ in tracked(range(episodes), "Evaluating")]
    returns, lengths, terminated = np.array(found).T
    return Trial(returns, lengths, int((terminated == 0).sum()))


def _episode(policy: Chooser, source: Source, env: Environment, rng: np.random.Generator) -> tuple[float, int, bool]:
    observation, info = env.reset(seed=int(rng.integers(2**31)))
    total, length, terminated, truncated = 0.0, 0, False, False
    while not (terminated or truncated or length >= source.task.limit):
        state = observation if source.task.states is None else plain(observation)
        move = _action(policy, source.task.actions, state, source.allowed(info, state), rng)
        observation, reward, terminated, truncated, info = env.step(move)
        total, length = total + float(reward), length + 1
    return total, length, bool(terminated)


def _action(
    policy: Chooser, actions: pd.Index | None, state: object, legal: Array | None, rng: np.random.Generator
) -> object:
    if actions is None:
        return policy(state)
    legal = np.ones(len(actions), bool) if legal is None else legal
    choices = (
        policy.probabilities(state, legal.tolist()) if isinstance(policy, FunctionPolicy) else choices_of(policy, state)
    )
    # A table has never seen the mask of a state that training didn't reach.
    shares = legal_shares(choices, actions, legal, state, guess=isinstance(policy, mdp.Policy))
    return plain(actions[int(shares.cumsum().searchsorted(rng.random() * (1 - 1e-12), "right"))])
