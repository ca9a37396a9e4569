"""Running a rule in slices, and reading off what it learned."""

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.core.progress import progress
from suite.mdp import Episodes, Policy
from suite.rl.approximation import Approximation
from suite.rl.features import Network
from suite.rl.learner_state import Budget, LearnerState, recorded, sound_limit
from suite.rl.learners.base import RuleLearner
from suite.rl.learners.custom import Learner
from suite.rl.loops.building import rule_for
from suite.rl.loops.drivers import driver_for
from suite.rl.loops.setup import Setup
from suite.rl.policies import FunctionPolicy, per_action, table_policy
from suite.rl.rules.agent import STEPS, Rule
from suite.rl.rules.gradients import Critic, Reinforce
from suite.rl.rules.models import Dyna, Sweeping, with_room
from suite.rl.rules.posterior import Sampler
from suite.rl.rules.returns import Returns
from suite.rl.source import Source

Counting = Dyna | Sweeping | Sampler


def train_rule(
    learner: RuleLearner | Learner, source: Source, budget: Budget, before: LearnerState | None, seed: int
) -> LearnerState:
    setup = Setup(learner, source, before.memory if before else {}, seed)
    rule = rule_for(learner, setup)
    driver = driver_for(setup, rule, budget)
    with progress("Training", driver.total) as advance, np.errstate(all="ignore"):
        while size := driver.next_size():
            if isinstance(rule, Counting):
                rule = rule._replace(counts=with_room(rule.counts, size))
            advance(driver.run(rule, size), driver.note())
            _check_stable(setup, rule, driver.largest_reward)
    if isinstance(rule, Sampler):
        rule.solve(None)  # What is kept is the solution of the counts, not of a draw.
    if isinstance(rule, Counting):
        used = rule.counts.used[0]
        setup.kept |= {"outcomes": rule.counts.links[:used, :3].copy(), "totals": rule.counts.totals[:used].copy()}
    setup.kept["masks"] = setup.masks
    return _learned(setup, rule, np.concatenate(driver.ended), recorded(source.task, np.concatenate(driver.logged)))


def _check_stable(setup: Setup, rule: Rule, largest_reward: float) -> None:
    steps = rule.agent.clock[STEPS]
    size = np.abs(rule.agent.q.weights[: -1 if isinstance(setup.features, Network) else None]).max()
    unlimited = isinstance(rule, Counting) or (isinstance(rule, Returns) and rule.ordinary)
    allowed = np.inf if unlimited else sound_limit(setup.task.discount, steps, largest_reward, setup.first_size)
    if not (np.isfinite(size) and size <= allowed and np.isfinite(setup.kept.get("actor", 0)).all()):
        raise SuiteError(
            f"The weights diverged within {steps:,} steps. Lower alpha. Bootstrapping off-policy with features can "
            "diverge at any step size; then use an on-policy learner such as SARSA, or a table."
        )


def _learned(setup: Setup, rule: Rule, ended: Array, log: Episodes | None) -> LearnerState:
    agent, actor, task = rule.agent, rule.actor if isinstance(rule, Reinforce | Critic) else None, setup.task
    steps, legal = int(agent.clock[STEPS]), agent.legal
    if task.states is None or task.actions is None:
        assert setup.features is not None
        function = Approximation(setup.features, task, agent.q.weights, agent.visits.shape[1] - 1)
        chooser = Approximation(setup.features, task, actor.h.weights, len(actor.shares)) if actor else function
        learned = FunctionPolicy(chooser, task, bool(actor), setup.masks)
        policy = getattr(setup.options, "policy", None) if len(agent.target) else learned
        policy = policy if isinstance(policy, Policy) else None
        return LearnerState(policy, steps, ended, setup.kept, function=function, log=log)
    table, shares = agent.q.predict(*setup.slots), agent.target
    if len(shares):
        policy = Policy.from_matrix(task.states, task.actions, shares)
    else:
        preferences = actor.h.predict(*setup.slots) if actor else table
        policy = table_policy(preferences, legal, task, bool(actor), setup.masks)
        shares = policy.matrix.toarray()
    if agent.predicts:
        values = table[:, 0] * legal.any(axis=1)
    else:
        table = per_action(table, legal)
        table, values = np.where(legal, table, -np.inf), (shares * table).sum(axis=1)
    return LearnerState(policy, steps, ended, setup.kept, table, values, log=log)
