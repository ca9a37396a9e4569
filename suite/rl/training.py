"""One stretch of training: its budget, and which loop runs it."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge
from suite.mdp.simulation import MOST_STEPS
from suite.rl import baselines
from suite.rl.deep.training import DeepTrainer, measured
from suite.rl.learner_state import ELSEWHERE, Budget, LearnerState
from suite.rl.learners.base import RuleLearner, Trainable
from suite.rl.learners.custom import Learner
from suite.rl.learners.deep import DeepLearner
from suite.rl.record import RunRecord, chooses
from suite.rl.source import Problem, Source
from suite.rl.trials import Visits

DEFAULT_STEPS = 100_000
UNLIMITED = 2**53
SHORTEST_TRIAL = 1000  # Steps of an episode that never terminates.


def first_source(learner: Trainable, source: Source, seed: int) -> Source:
    return measured(source, seed) if isinstance(learner, DeepLearner) else source


def same_source(run: RunRecord, problem: Problem | None) -> Source:
    """What a run goes on with. Its observations enter the learner as they did."""
    if (given := run.model or run.copies or run.name if problem is None else problem) is None:
        raise SuiteError("Pass the environment or the log to go on with.")
    task, listed = run.task, (run.task.states is not None, run.task.actions is not None)
    source = Source.of(given, lambda *_: listed, task.discount, task.limit, run.model is None, run.mask)
    if not source.task.same_spaces(task):
        raise SuiteError(ELSEWHERE)
    seen = source.task.observation_space if listed[0] else task.observation_space
    return replace(source, task=replace(source.task, observation_space=seen, usual_bounds=task.usual_bounds))


def trained(
    learner: Trainable,
    source: Source,
    before: LearnerState | None,
    seed: int,
    steps: int | None,
    episodes: int | None,
    record: bool,
    named: Mapping[str, Array] | None,
) -> LearnerState:
    """Train afresh, or go on from ``before``. Steps count from the very start, and ``ended`` has only new rows.

    ``named`` has the trials of the user's baselines, or is None to try nothing.
    """
    visits = Visits(source.task)
    state = _within_budget(learner, source, before, seed, steps, episodes, record, visits)
    trials, tries = named, source.copies is not None and not state.memory.get("interrupted")
    if named is not None and tries and (named or chooses(learner, source.task)):
        # A deep run survives Ctrl-C.
        with suppress(KeyboardInterrupt) if isinstance(learner, DeepLearner) else nullcontext():
            taken = state.steps - (before.steps if before else 0)
            trials = {**named, **_beside_random(state, source, taken, bool(named), seed, visits)}
    return replace(state, memory={**state.memory, "trials": trials, "visited": visits.spread()})


def _beside_random(
    state: LearnerState, source: Source, steps: int, in_full: bool, seed: int, visits: Visits
) -> dict[str, Array]:
    if state.policy is None:
        return {}
    task, known = source.task, state.memory["evaluation"]["returns"] if "evaluation" in state.memory else None
    if not (in_full or known is not None or state.ended[:, 2].any()):
        task = replace(task, limit=min(task.limit, max(SHORTEST_TRIAL, steps // 60)))
    fewest = baselines.USUAL if in_full else baselines.FEWEST
    return baselines.against_random(state.policy, source, task, known, steps, fewest, seed, visits)


def _within_budget(
    learner: Trainable,
    source: Source,
    before: LearnerState | None,
    seed: int,
    steps: int | None,
    episodes: int | None,
    record: bool,
    visits: Visits,
) -> LearnerState:
    if source.log is not None and (steps, episodes) != (None, None):
        raise SuiteError(
            "A log is replayed once, whole, so it takes no steps= or episodes=. For another pass, use run.resume(log)."
        )
    if record and (source.task.states is None or source.task.actions is None):
        raise NotApplicable("record=True needs discrete states and actions.")
    most_episodes = UNLIMITED if episodes is None else whole(episodes, "episodes", 1)
    most_steps = (DEFAULT_STEPS if episodes is None else UNLIMITED) if steps is None else whole(steps, "steps", 1)
    if not record or min(most_steps, most_episodes * source.task.limit) <= MOST_STEPS:
        return _train(learner, source, Budget(most_steps, most_episodes, record), before, seed, visits)
    limit = f"record=True keeps at most {MOST_STEPS:,} steps"
    if steps is not None or most_episodes > MOST_STEPS:
        raise TooLarge(f"{limit}. Train for fewer, and go on with run.resume().")
    # Nobody knows beforehand how long episodes will be, and a refusal at the limit would throw the run away.
    state = _train(learner, source, Budget(MOST_STEPS, most_episodes, record), before, seed, visits)
    if state.steps - (before.steps if before else 0) >= MOST_STEPS and len(state.ended) < most_episodes:
        done = f"{len(state.ended):,} of {most_episodes:,} episodes"
        warnings.warn(f"{limit}, so training stopped after {done}. Go on with run.resume().", stacklevel=4)
    return state


def _train(
    learner: Trainable, source: Source, budget: Budget, before: LearnerState | None, seed: int, visits: Visits
) -> LearnerState:
    if isinstance(learner, DeepLearner):
        return DeepTrainer(learner, source, budget, before, seed, visits).train()
    assert isinstance(learner, RuleLearner | Learner)
    from suite.rl.loops.training import train_rule

    return train_rule(learner, source, budget, before, seed)
