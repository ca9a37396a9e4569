"""What goes into a stretch of training, and what it leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.saving import Stored
from suite.mdp import Episodes, Policy
from suite.rl.policies import Outputs
from suite.rl.spaces import Task

DIVERGED = 100  # Times the largest value that the rewards allow.
ELSEWHERE = "The run can't go on here: the problem has other states or actions than it had."


@dataclass(frozen=True)
class Budget:
    """Training stops at whichever of ``steps`` and ``episodes`` comes first. ``record`` keeps every step."""

    steps: int
    episodes: int
    record: bool = False


@dataclass(frozen=True, eq=False)
class LearnerState(Stored):
    """What training leaves. ``memory`` holds whatever the learner needs in order to go on.

    ``ended`` has a row per episode: its return, its length, whether it terminated, and the step at which it did.
    ``table`` has the action values, or one column of state values, where states are discrete; ``function`` gives the
    same for one continuous observation.
    """

    kind: ClassVar[str] = "rl.Trained"
    policy: Policy | None
    steps: int
    ended: Array
    memory: Mapping[str, Any] = field(default_factory=dict)
    table: Array | None = None
    values: Array | None = None
    function: Outputs | None = None
    log: Episodes | None = None
    checks: tuple[Check, ...] = ()


def sound_limit(discount: float, steps: int, largest_reward: float, first_size: float) -> float:
    """The size past which estimates count as diverged. ``first_size`` is how large they were before any learning."""
    return DIVERGED * (largest_reward * min(1 / max(1 - discount, 1e-9), max(steps, 1)) + first_size)


def latest_return(ended: Array | Sequence[Sequence[float]]) -> str:
    """For a progress bar, from rows that each start with an episode's return."""
    rows = ended[-20:]
    return f", return {number(sum(row[0] for row in rows) / len(rows))}" if len(rows) else ""


def recorded(task: Task, rows: Array) -> Episodes | None:
    """From rows of state, action, reward, next state, termination, whether it is the last, and propensity or NaN."""
    if not len(rows) or task.states is None or task.actions is None:
        return None
    (state, action, after), (reward, terminated, last, chance) = (
        rows.T[[0, 1, 3]].astype(np.int64),
        rows.T[[2, 4, 5, 6]],
    )
    known = None if np.isnan(chance).any() else chance
    return Episodes(task.states, task.actions, state, action, reward, after, terminated == 1, last > terminated, known)
