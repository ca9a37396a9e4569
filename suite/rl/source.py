"""What a learner is trained on: a model, a live environment or a log."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.data import TableLike
from suite.mdp import MDP, Episodes, tabulating
from suite.mdp.model import by_action, proportion
from suite.mdp.simulation import episode_limit
from suite.rl.copies import Copies, Live
from suite.rl.spaces import Listing, Task, task_of

World: TypeAlias = MDP | Live  # Something to act in.
Problem: TypeAlias = World | Episodes | TableLike
_TABLES = (".csv", ".gz", ".tsv", ".xlsx", ".parquet")


@dataclass(frozen=True, eq=False)
class Source:
    """One of ``model``, ``copies`` and ``log``. ``name`` is a gymnasium id, and ``mask`` says to obey action masks."""

    task: Task
    model: MDP | None = None
    copies: Copies | None = None
    log: Episodes | None = None
    name: str | None = None
    mask: bool = True

    @classmethod
    def of(
        cls,
        problem: Problem | Copies,
        listing: Listing,
        discount: float | None,
        max_steps: int | None = None,
        live: bool = False,
        mask: bool = True,
    ) -> Source:
        name = problem if isinstance(problem, str) else None
        tabular = any(hasattr(type(problem), sign) for sign in ("collect_schema", "columns", "__fspath__"))
        if tabular or isinstance(problem, Episodes) or (name and name.lower().endswith(_TABLES)):
            log = Episodes.from_frame(cast("TableLike | Episodes", problem))
            task = Task(log.states, log.actions, None, None, _discount(discount, None), int(log.step.max()) + 1)
            return cls(task, log=log)
        if not isinstance(problem, MDP):
            copies = problem if isinstance(problem, Copies) else Copies.of(problem)
            env = copies.envs[0]
            discount = _discount(discount, getattr(env.unwrapped, "model", None))
            if live or copies.count or not tabulating.is_stock(env):
                task = task_of(env, discount, episode_limit(max_steps, tabulating.time_limit(env)), listing)
                return cls(task, copies=copies, name=name, mask=mask)
            problem = MDP.from_gymnasium(env, discount, mask=mask)
        discount = _discount(discount, problem)
        model = problem if discount == problem.discount else replace(problem, discount=discount)
        task = Task(model.states, model.actions, None, None, discount, episode_limit(max_steps, model.time_limit))
        return cls(task, model, name=name, mask=mask)

    @property
    def legal(self) -> Array:
        """Which actions each state has, as far as is known. In a log, they are those taken there."""
        if self.model is not None:
            return by_action(self.model, np.ones(len(self.model.pair_action), bool), False)
        rows = self.task.limit + 1 if self.task.states is None else len(self.task.states)
        legal = np.ones((rows, 1 if self.task.actions is None else len(self.task.actions)), bool)
        if self.log is not None:
            legal[self.log.state] = False
            legal[self.log.state, self.log.action] = True
        return legal


def _discount(given: float | None, owner: object) -> float:
    if given is not None:
        return proportion(given, "discount")
    if not isinstance(owner, MDP):
        raise SuiteError("Pass discount=, such as 0.99. Only an MDP has one of its own.")
    return owner.discount
