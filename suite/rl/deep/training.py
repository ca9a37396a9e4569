"""One stretch of deep training, from setting it up to what it leaves."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING

import numpy as np

from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import NotApplicable, SuiteError, TooLarge, counted
from suite.core.extras import require
from suite.core.names import as_list
from suite.core.progress import progress
from suite.mdp.environment import Environment, TableEnv
from suite.mdp.model import start_of
from suite.mdp.simulation import Dynamics
from suite.rl.deep.adapter import Adapter, Ledger
from suite.rl.deep.checkpoints import REPORTING, Checkpoints
from suite.rl.learner_state import Budget, LearnerState, sound_limit
from suite.rl.learners.base import Trainable
from suite.rl.learners.deep import DQN, DeepLearner, OnPolicy
from suite.rl.perceptron import Inputs, Perceptron, Weights, with_outputs_moved
from suite.rl.policies import shares_of
from suite.rl.source import Source, World
from suite.rl.spaces import Task

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

MOST_WEIGHTS, MOST_HELD_NUMBERS = 5 * 10**7, 5 * 10**8
LONG_HOLD = 100  # Steps.


class _Diverged(Exception):
    pass


def exported(learner: Trainable, task: Task, state: LearnerState) -> BaseAlgorithm:
    if not isinstance(learner, DeepLearner):
        raise NotApplicable(f"{type(learner).__name__} doesn't use Stable-Baselines3. DQN, A2C and PPO do.")
    require("stable_baselines3", "deep", f"rl.{learner.algorithm}")
    from suite.rl.deep import _sb3

    return _sb3.exported(learner, task, state.memory["best"], state.steps)


class DeepTrainer:
    def __init__(
        self, learner: DeepLearner, source: Source, budget: Budget, before: LearnerState | None, seed: int
    ) -> None:
        self.learner, self.source, self.task, self.budget = learner, source, source.task, budget
        self.memory, self.taken = (before.memory, before.steps) if before else ({}, 0)
        self.copies = learner.copies if isinstance(learner, OnPolicy) else 1
        self.steps = min(budget.steps, (budget.episodes + self.copies) * self.task.limit)
        self._refuse_unsuitable()
        self.inputs = Inputs(self.task)
        self._refuse_oversized()
        require("stable_baselines3", "deep", f"rl.{learner.algorithm}")
        sizes = self.memory.get("sizes", (0.0, 0.0)) if isinstance(learner, OnPolicy) else None
        self.ledger = Ledger(source, self.taken, learner.clip_rewards, sizes, budget.record)
        self.ledger.largest_reward = self.memory.get("largest_reward", 0.0)
        if source.env is not None:
            self.ledger.legal = deepcopy(self.memory.get("legal", self.ledger.legal))
        envs, spare = self._environments()
        self.adapters, self.borrows = [Adapter(env, self.inputs, self.ledger) for env in envs], spare is envs[0]
        self.checkpoints = Checkpoints(learner, self.inputs, self.ledger, spare, seed)
        self.hold: int | None = None
        self.rng = np.random.default_rng([seed, 2, self.taken])

    def _refuse_unsuitable(self) -> None:
        task, name = self.task, self.learner.algorithm
        if self.source.log is not None:
            raise NotApplicable(f"{name} learns by acting, so it can't use a log. Use rl.QLearning or mdp.from_log.")
        if isinstance(self.learner, DQN) and task.actions is None:
            raise NotApplicable("DQN needs discrete actions, and these are continuous. Use rl.PPO or rl.A2C.")
        if self.source.model is not None:
            start_of(self.source.model)

    def _refuse_oversized(self) -> None:
        learner, task = self.learner, self.task
        outputs = np.asarray(task.action_bounds).size // 2 if task.actions is None else len(task.actions)
        sizes = np.array([self.inputs.size, *as_list(learner.hidden), outputs])
        if (weights := int(sizes[1:] @ sizes[:-1])) > MOST_WEIGHTS:
            raise TooLarge(f"That needs {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. Lower hidden.")
        name, rows = "rollout", learner.rollout * self.copies if isinstance(learner, OnPolicy) else 0
        if isinstance(learner, DQN):
            name, rows = "replay_size", 2 * min(learner.replay_size, self.steps)
        if (held := rows * (int(np.prod(self.inputs.space().shape or 1)) + 4)) > MOST_HELD_NUMBERS:
            raise TooLarge(f"That holds {held:,} numbers, and the limit is {MOST_HELD_NUMBERS:,}. Lower {name}.")

    def _environments(self) -> tuple[list[Environment], World]:
        """Those to train on, and one for trying checkpoints, which is the same one if it can't be copied."""
        if (model := self.source.model) is not None:
            dynamics = Dynamics.of(model)
            return [TableEnv(model, dynamics) for _ in range(self.copies)], model
        env = self.source.env
        assert env is not None
        try:
            spare, *others = (deepcopy(env) for _ in range(self.copies))
        except Exception as error:
            if self.copies == 1:
                return [env], env
            raise NotApplicable(
                f"{self.learner.algorithm} trains on {self.copies} copies of the environment, and this one can't be "
                f"copied ({error}). Pass copies=1."
            ) from error
        return [env, *others], spare

    def train(self) -> LearnerState:
        from suite.rl.deep._sb3 import Session, isolated

        with isolated(), np.errstate(all="ignore"):
            self.session = Session(self.learner, self.task, self.adapters, self.taken, self.steps, self._seed())
            if self.memory:
                self.session.restore(self.memory["latest"], self.memory["optimizer"])
            stop = self._learn()
            latest, optimizer = self.session.weights(), self.session.optimizer_state()
        if stop == "diverged":
            assert self.checkpoints.best is not None
            latest = with_outputs_moved(self.checkpoints.best.weights, "value", 1 / self.ledger.reward_unit)
            optimizer = {}
        return self._result(stop, {"latest": latest, "optimizer": optimizer})

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))

    def _learn(self) -> str:
        """Train, and say what stopped it."""
        checkpoints, stop = self.checkpoints, "budget"
        try:
            try:
                if self.memory:  # The problem may have changed, so the earlier best is scored anew.
                    checkpoints.offer(self.memory["best"], self.memory["best_step"])
                    checkpoints.scores, checkpoints.reached = [], False
                self._learn_by_stretches()
            except KeyboardInterrupt:
                stop = "interrupted"
                if self.ledger.steps == self.taken:
                    raise
                if checkpoints.best is None:
                    self._checkpoint()
            except (ValueError, RuntimeError):  # torch refuses a distribution of NaN.
                self._sound_weights()
                raise
        except _Diverged:
            if checkpoints.best is None:
                raise SuiteError(self._divergence()) from None
            return "diverged"
        return "reached" if checkpoints.reached else stop

    def _learn_by_stretches(self) -> None:
        """A checkpoint follows each stretch."""
        ledger, by_steps, shown = self.ledger, self.steps == self.budget.steps, 0

        def due() -> bool:
            nonlocal shown
            advance((done := ledger.steps - self.taken if by_steps else len(ledger.ended)) - shown)
            shown = done
            if self.hold is None and isinstance(self.learner, DQN):
                self._choose_hold(self.learner)
            return ledger.steps >= self.checkpoints.due

        with progress("Training", self.steps if by_steps else self.budget.episodes) as advance:
            while self.session.learn(due, lambda: len(ledger.ended) < self.budget.episodes):
                self._checkpoint()
                if self.checkpoints.reached:
                    return
                if self.borrows:
                    self.session.restart(self._seed())
        self._checkpoint()

    def _choose_hold(self, learner: DQN) -> None:
        self.hold, ended = learner.hold or self.memory.get("hold"), self.ledger.ended
        if self.hold is None and self.ledger.steps >= learner.warmup and len(ended) > 1:
            self.hold = LONG_HOLD if len({episode[0] for episode in ended}) == 1 else 1
        if self.hold is not None:
            self.session.hold_random_actions(self.hold)

    def _checkpoint(self) -> None:
        self.checkpoints.offer(self._sound_weights(), self.ledger.steps)

    def _sound_weights(self) -> Weights:
        """The weights now, with values in the units of the rewards."""
        ledger, weights = self.ledger, self.session.weights()
        if not all(np.isfinite(part).all() for part in weights.values()):
            raise _Diverged
        weights = with_outputs_moved(weights, "value", ledger.reward_unit)
        if (seen := self.adapters[0].observation) is not None:
            state = seen if self.source.model is None else self.source.model.states[seen]
            untrained = 1 + (np.abs(self.inputs.scaled(seen)).max() if self.task.states is None else 0)
            allowed = sound_limit(
                self.task.discount, ledger.steps, ledger.largest_reward, untrained * ledger.reward_unit
            )
            if not np.abs(Perceptron.of(weights, "value", self.inputs)(state)).max() <= allowed:
                raise _Diverged
        return weights

    def _divergence(self) -> str:
        advice = ", or raise target_period or replay_size" if isinstance(self.learner, DQN) else ""
        return f"The weights diverged within {self.ledger.steps:,} steps. Lower alpha{advice}."

    def _result(self, stop: str, memory: dict[str, object]) -> LearnerState:
        ledger, best, task = self.ledger, self.checkpoints.best, self.task
        assert best is not None
        policy, text = self.checkpoints.policy(best.weights), f"The best checkpoint, from step {best.step:,},"
        try:
            fresh = self.checkpoints.trial(policy, self.learner.evaluation_episodes, REPORTING)
        except KeyboardInterrupt:
            stop, text = "interrupted", f"{text} was not evaluated. Use run.evaluate()."
        else:
            memory["evaluation"] = vars(fresh)
            text += f" earns {number(fresh.mean)} on average over {counted(len(fresh.returns), 'fresh episode')}"
            text += f", {fresh.capped:,} of them capped at the step limit." if fresh.capped else "."
        scores = np.vstack([self.memory.get("scores", np.empty((0, 2))), np.reshape(self.checkpoints.scores, (-1, 2))])
        memory |= {"best": best.weights, "best_step": best.step, "scores": scores, "interrupted": stop == "interrupted"}
        memory |= {"hold": self.hold, "sizes": ledger.sizes, "largest_reward": ledger.largest_reward}
        if self.source.env is not None:
            memory["legal"] = ledger.legal
        function, table, values = Perceptron.of(best.weights, "value", self.inputs), None, None
        if ledger.legal is not None and task.actions is not None:
            estimates = function.table()
            values = estimates[:, 0] * ledger.legal.any(axis=1)
            if isinstance(self.learner, DQN):
                table = np.where(ledger.legal, estimates, -np.inf)
                values = (shares_of(estimates, ledger.legal) * estimates).sum(axis=1)
        ended = np.array(ledger.ended[: self.budget.episodes], dtype=float).reshape(-1, 4)
        checks = (Check("checkpoint", True, text), *self._cautions(stop))
        kept = function if values is None else None
        return LearnerState(policy, ledger.steps, ended, memory, table, values, kept, ledger.log(), checks)

    def _cautions(self, stop: str) -> list[Check]:
        idle = "These steps were too few for an update, so the network learned nothing from them."
        found = [
            (stop == "reached", Check("stop_at", True, f"It stopped on reaching {self.learner.stop_at}.")),
            (stop == "interrupted", Check("interrupted", False, "Training was interrupted; run.resume() goes on.")),
            (stop == "diverged", Check("diverged", False, f"Training stopped early. {self._divergence()}")),
            (not self.session.updated, Check("updates", False, idle, invalidates=not self.memory)),
        ]
        return [check for applies, check in found if applies]
