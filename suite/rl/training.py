"""``rl.train``."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from suite.core.arguments import whole
from suite.core.errors import SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.random import Seed, seed_of
from suite.mdp.simulation import MOST_STEPS
from suite.rl.learners.base import Budget, Trainable, Trained
from suite.rl.run import Run
from suite.rl.task import Source

DEFAULT_STEPS = 100_000
UNLIMITED = 2**53


def train(
    learner: Trainable,
    problem: Any,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    max_steps: int | None = None,
    live: bool = False,
    mask: bool = True,
    record: bool = False,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Run:
    """Train on an MDP, a gymnasium environment or its id, or logged episodes, for so many ``steps`` or ``episodes``.

    An episode is truncated at ``max_steps``: by default the problem's time limit, or 10,000. gymnasium's own tabular
    environments run compiled from their tables, unless ``live``. ``record`` keeps the steps as ``run.log``.
    """
    if not isinstance(learner, Trainable):
        raise SuiteError(f"The first argument is a learner, such as rl.QLearning(), not {shown(learner)}.")
    source, seed = Source.of(file_of(problem, encoding, sheet), discount, max_steps, live, mask), seed_of(rng)
    trained = _trained(learner, source, None, seed, steps, episodes, record)
    return Run(learner, source.task, source.model, source.name, mask, trained, seed, source.env)


def resume(run: Run, problem: Any, steps: int | None, episodes: int | None, record: bool) -> Run:
    if problem is None and (problem := run.model or run._env or run.name) is None:
        raise SuiteError("Pass the environment or the log to go on with.")
    source = Source.of(problem, run.task.discount, run.task.limit, run.model is None, run.mask)
    if not source.task.same_spaces(run.task):
        raise SuiteError("The run can't go on here: the problem has other states or actions than it had.")
    trained = _trained(run.learner, source, run.trained, run.seed, steps, episodes, record)
    trained = replace(trained, ended=np.vstack([run.trained.ended, trained.ended]))
    return replace(run, model=source.model, trained=trained, _env=source.env)


def _trained(
    learner: Trainable,
    source: Source,
    before: Trained | None,
    seed: int,
    steps: int | None,
    episodes: int | None,
    record: bool,
) -> Trained:
    if source.log is not None and (steps, episodes) != (None, None):
        raise SuiteError(
            "A log is replayed once, whole, so it takes no steps= or episodes=. For another pass, use run.resume(log)."
        )
    most_episodes = UNLIMITED if episodes is None else whole(episodes, "episodes", 1)
    most_steps = (DEFAULT_STEPS if episodes is None else UNLIMITED) if steps is None else whole(steps, "steps", 1)
    if not record or min(most_steps, most_episodes * source.task.limit) <= MOST_STEPS:
        return learner._train(source, Budget(most_steps, most_episodes, record), before, seed)
    limit = f"record=True keeps at most {MOST_STEPS:,} steps"
    if steps is not None or most_episodes > MOST_STEPS:
        raise SuiteError(f"{limit}. Train for fewer, and go on with run.resume().")
    # Nobody knows beforehand how long episodes will be, and a refusal at the limit would throw the run away.
    trained = learner._train(source, Budget(MOST_STEPS, most_episodes, record), before, seed)
    if trained.steps - (before.steps if before else 0) >= MOST_STEPS and len(trained.ended) < most_episodes:
        done = f"{len(trained.ended):,} of {most_episodes:,} episodes"
        warnings.warn(f"{limit}, so training stopped after {done}. Go on with run.resume().", stacklevel=3)
    return trained
