"""One stretch of training: its budget, and which loop runs it."""

import warnings

from suite.core.arguments import whole
from suite.core.errors import NotApplicable, SuiteError, TooLarge
from suite.mdp.simulation import MOST_STEPS
from suite.rl.deep.training import DeepTrainer
from suite.rl.learner_state import ELSEWHERE, Budget, LearnerState
from suite.rl.learners.base import RuleLearner, Trainable
from suite.rl.learners.custom import Learner
from suite.rl.learners.deep import DeepLearner
from suite.rl.record import RunRecord
from suite.rl.source import Problem, Source

DEFAULT_STEPS = 100_000
UNLIMITED = 2**53


def same_source(run: RunRecord, problem: Problem | None) -> Source:
    """What a run goes on with."""
    if problem is None and (problem := run.model or run.env or run.name) is None:
        raise SuiteError("Pass the environment or the log to go on with.")
    source = Source.of(problem, run.task.discount, run.task.limit, run.model is None, run.mask)
    if not source.task.same_spaces(run.task):
        raise SuiteError(ELSEWHERE)
    return source


def trained(
    learner: Trainable,
    source: Source,
    before: LearnerState | None,
    seed: int,
    steps: int | None,
    episodes: int | None,
    record: bool,
) -> LearnerState:
    """Train afresh, or go on from ``before``. Steps count from the very start, and ``ended`` has only new rows."""
    if source.log is not None and (steps, episodes) != (None, None):
        raise SuiteError(
            "A log is replayed once, whole, so it takes no steps= or episodes=. For another pass, use run.resume(log)."
        )
    if record and (source.task.states is None or source.task.actions is None):
        raise NotApplicable("record=True needs discrete states and actions.")
    most_episodes = UNLIMITED if episodes is None else whole(episodes, "episodes", 1)
    most_steps = (DEFAULT_STEPS if episodes is None else UNLIMITED) if steps is None else whole(steps, "steps", 1)
    if not record or min(most_steps, most_episodes * source.task.limit) <= MOST_STEPS:
        return _train(learner, source, Budget(most_steps, most_episodes, record), before, seed)
    limit = f"record=True keeps at most {MOST_STEPS:,} steps"
    if steps is not None or most_episodes > MOST_STEPS:
        raise TooLarge(f"{limit}. Train for fewer, and go on with run.resume().")
    # Nobody knows beforehand how long episodes will be, and a refusal at the limit would throw the run away.
    state = _train(learner, source, Budget(MOST_STEPS, most_episodes, record), before, seed)
    if state.steps - (before.steps if before else 0) >= MOST_STEPS and len(state.ended) < most_episodes:
        done = f"{len(state.ended):,} of {most_episodes:,} episodes"
        warnings.warn(f"{limit}, so training stopped after {done}. Go on with run.resume().", stacklevel=3)
    return state


def _train(learner: Trainable, source: Source, budget: Budget, before: LearnerState | None, seed: int) -> LearnerState:
    if isinstance(learner, DeepLearner):
        return DeepTrainer(learner, source, budget, before, seed).train()
    assert isinstance(learner, RuleLearner | Learner)
    from suite.rl.loops.training import train_rule

    return train_rule(learner, source, budget, before, seed)
