"""Trying a policy on fresh episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable
from suite.core.intervals import student_margin
from suite.core.progress import progress
from suite.core.random import Seed, generator
from suite.mdp.environment import Environment
from suite.mdp.policy import PolicyLike
from suite.rl.actors import actor_of, listing_for
from suite.rl.copies import Copies
from suite.rl.live import LARGEST_REWARD, Reader, reward_of
from suite.rl.source import Source, World
from suite.rl.spaces import Task

LONGEST_WATCHED = 5000  # Numbers in an observation.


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


class Visits:
    """The observations that some episodes met, where they aren't listed and are short."""

    def __init__(self, task: Task, most: int = 2000) -> None:
        self._task, self._points = task, list[Array]()
        self.room = (
            most if task.states is None and np.asarray(task.observation_bounds).size <= 2 * LONGEST_WATCHED else 0
        )

    def watch(self, observation: object) -> None:
        if self.room:
            self._points.append(self._task.point(observation).copy())
            self.room -= 1

    def spread(self) -> Array | None:
        """A row each for the least, the middle and the greatest of every number."""
        return np.quantile(self._points, [0, 0.5, 1], axis=0, method="nearest") if self._points else None


def mean_and_margin(samples: Array, level: float = 0.95) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its Student interval, which is 0 for a single sample."""
    count = len(samples)
    return samples.mean(axis=0), student_margin(samples.std(axis=0, ddof=int(count > 1)) / np.sqrt(count), count, level)


def trial_table(trial: Trial, level: float = 0.95) -> pd.DataFrame:
    mean, margin = map(float, mean_and_margin(trial.returns, level))
    row = {"mean": mean, "low": mean - margin, "high": mean + margin, "length": trial.lengths.mean()}
    return pd.DataFrame([row | {"episodes": len(trial.returns), "capped": trial.capped}])


def tried(
    policy: PolicyLike | None, world: World | Copies, episodes: int, max_steps: int | None, mask: bool, rng: Seed
) -> Trial:
    """With no policy, it acts at random."""
    source, random = Source.of(world, listing_for(policy), 1.0, max_steps, True, mask), generator(rng)
    episodes = whole(episodes, "episodes", 2)
    if source.model is not None:
        policy = mdp.Policy.uniform(source.model) if policy is None else policy
        log = mdp.simulate(source.model, policy, episodes, max_steps=source.task.limit, rng=random)
        return Trial(log.returns(), np.bincount(log.episode), int(log.truncated.sum()))
    if source.copies is None:
        raise NotApplicable("A log can't be acted on. Use mdp.evaluate_from_log.")
    found = []
    with progress("Evaluating", episodes) as advance:
        for episode in islice(played(policy, source.copies.envs[0], source.task, mask, random), episodes):
            found.append(episode)
            advance(1)
    return trial_of(found)


def trial_of(episodes: list[tuple[float, int, bool]]) -> Trial:
    returns, lengths, terminated = np.array(episodes).T
    return Trial(returns, lengths, int((terminated == 0).sum()))


def played(
    policy: PolicyLike | None,
    env: Environment,
    task: Task,
    mask: bool,
    rng: np.random.Generator,
    watch: Callable[[object], None] | None = None,
) -> Iterator[tuple[float, int, bool]]:
    """Episode after episode: its return, its length, and whether it terminated. ``watch`` sees each observation."""
    seeds, choices = rng.spawn(2)  # So that two policies meet the same starts.
    act, legal, step = actor_of(policy, task, choices), Reader(env, task, mask).legal, env.step
    while True:
        observation, info = env.reset(seed=int(seeds.integers(2**31)))
        total, length, terminated, truncated = 0.0, 0, False, False
        while not (terminated or truncated or length >= task.limit):
            if watch:
                watch(observation)
            observation, paid, terminated, truncated, info = step(act(observation, legal(observation, info)))
            length += 1
            usual = isinstance(paid, float | int) and -LARGEST_REWARD < paid < LARGEST_REWARD
            total += paid if usual else reward_of(paid, length)  # type: ignore[operator]
        yield float(total), length, bool(terminated)
