"""Trying a policy on fresh episodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arguments import fraction, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, counted
from suite.core.figures import canvas
from suite.core.progress import tracked
from suite.core.random import Seed, generator
from suite.mdp.labels import plain, position
from suite.mdp.policy import choices_of
from suite.report import Page, Result, Section
from suite.rl.approximation import FunctionPolicy
from suite.rl.curves import mean_and_margin
from suite.rl.driving import checked_mask, masked_shares
from suite.rl.task import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """Each episode's total reward and length. ``capped`` counts those that were cut short."""

    returns: Array
    lengths: Array
    capped: int

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The mean return, with its interval."""
        margin = float(mean_and_margin(self.returns, fraction(level, "level"))[1])
        return pd.DataFrame(
            [
                {
                    "mean": self.mean,
                    "low": self.mean - margin,
                    "high": self.mean + margin,
                    "length": self.lengths.mean(),
                    "episodes": len(self.returns),
                    "capped": self.capped,
                }
            ]
        )

    def plot(self) -> Figure:
        """How the returns are spread."""
        with canvas() as (figure, (axis,)):
            axis.hist(self.returns, 30)
            axis.set(xlabel="return", ylabel="episodes")
        return figure

    def _headline(self) -> str:
        capped = f" {self.capped:,} of them were capped at the step limit." if self.capped else ""
        episodes = counted(len(self.returns), "fresh episode")
        return f"The policy earns {number(self.mean)} on average over {episodes}.{capped}"

    def _page(self) -> Page:
        section = Section("Returns", table=self.summary(), figures={"Each episode's total reward.": self.plot()})
        return Page(
            "Evaluation",
            self._headline(),
            [section],
            [Check("episodes", not self.capped, f"{self.capped:,} were capped.")],
        )


def evaluate(
    policy: Any, problem: Any, *, episodes: int = 100, max_steps: int | None = None, mask: bool = True, rng: Seed = None
) -> Evaluation:
    """Follow a ``Policy``, a dict or a function on an MDP or an environment. Returns are not discounted."""
    source, random = Source.of(problem, 1.0, max_steps, not isinstance(problem, mdp.MDP), mask), generator(rng)
    if source.log is not None:
        raise SuiteError("A log can't be acted on. Use mdp.evaluate_from_log.")
    episodes = whole(episodes, "episodes", 2)
    if source.model is not None:
        log = mdp.simulate(source.model, policy, episodes, max_steps=source.task.limit, rng=random)
        return Evaluation(log.returns(), np.bincount(log.episode), int(log.truncated.sum()))
    policy = policy if callable(policy) else mdp.Policy(policy)
    returns, lengths, terminated = np.array(
        [_episode(policy, source, random) for _ in tracked(range(episodes), "Evaluating")]
    ).T
    return Evaluation(returns, lengths, int((terminated == 0).sum()))


def _episode(policy: Any, source: Source, rng: np.random.Generator) -> tuple[float, int, bool]:
    (observation, info), actions, total, length, terminated, truncated = (
        source.env.reset(seed=int(rng.integers(2**31))),
        source.task.actions,
        0.0,
        0,
        False,
        False,
    )
    while not (terminated or truncated or length >= source.task.limit):
        state = observation if source.task.states is None else plain(observation)
        if actions is None:
            move = policy(state)
        else:
            legal = (
                checked_mask(info["action_mask"], len(actions), state)
                if source.mask and "action_mask" in info
                else np.ones(len(actions), bool)
            )
            shares = np.zeros(len(actions))
            for action, share in (
                policy.probabilities(state, legal.tolist())
                if isinstance(policy, FunctionPolicy)
                else choices_of(policy, state)
            ).items():
                shares[position(actions, action)] = share
            # A table has never seen the mask of a state that training didn't reach.
            unseen = isinstance(policy, mdp.Policy) and not (shares * legal).any()
            move = plain(
                actions[
                    np.searchsorted(
                        masked_shares(legal / legal.sum() if unseen else shares, legal, state).cumsum(),
                        rng.random() * (1 - 1e-12),
                        "right",
                    )
                ]
            )
        observation, reward, terminated, truncated, info = source.env.step(move)
        total, length = total + float(reward), length + 1
    return total, length, bool(terminated)
