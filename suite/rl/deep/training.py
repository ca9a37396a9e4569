"""One stretch of deep training, from setting it up to what it leaves."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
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
from suite.rl.actors import actor_of
from suite.rl.deep.adapter import Adapter, Ledger
from suite.rl.deep.checkpoints import REPORTING, Checkpoints
from suite.rl.deep.networks import model_of, network_of
from suite.rl.inputs import Inputs, is_as_sb3_has_it, unbounded
from suite.rl.learner_state import Budget, LearnerState, latest_return, sound_limit
from suite.rl.learners.base import Trainable
from suite.rl.learners.deep import DQN, MOST_HELD_BYTES, DeepLearner, OffPolicy, OnPolicy, Squashed
from suite.rl.live import Reader
from suite.rl.perceptron import Weights, with_outputs_moved
from suite.rl.policies import shares_of
from suite.rl.source import Source
from suite.rl.spaces import Task
from suite.rl.trials import Visits

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

MOST_WEIGHTS = 5 * 10**7
LONG_HOLD, MEASURED_STEPS = 100, 300  # Steps.
USUAL_REWARDS = 0.05, 20  # An off-policy learner's defaults suit rewards of this size. Others are rescaled.


class _Diverged(Exception):
    pass


def exported(learner: Trainable, task: Task, state: LearnerState) -> BaseAlgorithm:
    if not isinstance(learner, DeepLearner):
        raise NotApplicable(f"{type(learner).__name__} doesn't use Stable-Baselines3. DQN, A2C, PPO, SAC and TD3 do.")
    return model_of(learner, task, state.memory["best"], state.memory.get("masked", False), state.steps)


def measured(source: Source, seed: int) -> Source:
    """With the range of observations that a few random steps meet, where the space gives none to scale them by."""
    task, rng = source.task, np.random.default_rng([seed, 4])
    if source.copies is None or task.states is not None or not unbounded(task).any():
        return source
    env, visits, over = source.copies.envs[0], Visits(task, MEASURED_STEPS), True
    act, legal = actor_of(None, task, rng), Reader(env, task, source.mask).legal
    while visits.room:
        if over:
            (observation, info), length = env.reset(seed=int(rng.integers(2**31))), 0
        visits.watch(observation)
        observation, _, terminated, truncated, info = env.step(act(observation, legal(observation, info)))
        over = terminated or truncated or (length := length + 1) >= task.limit
    spread = visits.spread()
    return source if spread is None else replace(source, task=replace(task, usual_bounds=spread[::2]))


class DeepTrainer:
    def __init__(
        self,
        learner: DeepLearner,
        source: Source,
        budget: Budget,
        before: LearnerState | None,
        seed: int,
        visits: Visits,
    ) -> None:
        self.learner, self.source, self.task, self.budget = learner, source, source.task, budget
        self.memory, self.taken = (before.memory, before.steps) if before else ({}, 0)
        self.rng, self.visits = np.random.default_rng([seed, 2, self.taken]), visits
        self._refuse_unsuitable()
        self.inputs = Inputs(self.task)
        self._refuse_oversized()
        require("stable_baselines3", "deep", f"rl.{learner.algorithm}")
        self.ledger = self._ledger()
        envs, spare = self._environments()
        self.steps = min(budget.steps, (budget.episodes + len(envs)) * self.task.limit)
        self.masked = self._is_masked(envs[0])
        native = bool(learner.callbacks) or learner._reads_raw(self.inputs)
        self.adapters = [Adapter(env, self.inputs, self.ledger, native) for env in envs]
        if spare is envs[0] and source.copies:
            self.adapters[0].between = self._checkpoint_if_due
        self.checkpoints = Checkpoints(learner, self.inputs, self.ledger, spare, self.masked, seed)
        self.hold: int | None = None
        self._made = [*envs, *[spare] * (spare is not envs[0])][len(source.copies.envs) :] if source.copies else []

    def _refuse_unsuitable(self) -> None:
        task, name = self.task, self.learner.algorithm
        if self.source.log is not None:
            raise NotApplicable(f"{name} learns by acting, so it can't use a log. Use rl.QLearning or mdp.from_log.")
        if isinstance(self.learner, DQN) and task.actions is None:
            if task.action_bounds is None:
                raise TooLarge("DQN can't list so many actions. Use rl.PPO, which chooses each part.")
            raise NotApplicable("DQN needs discrete actions, and these are continuous. Use rl.SAC, rl.PPO or rl.A2C.")
        if isinstance(self.learner, Squashed):
            if task.action_bounds is None:
                raise NotApplicable(f"{name} needs continuous actions, and these are discrete. Use rl.PPO or rl.DQN.")
            if not np.isfinite(task.action_bounds).all():
                raise NotApplicable(f"{name} needs a low and a high for every action. Bound the space, or use rl.PPO.")
        if self.source.model is not None:
            start_of(self.source.model)
        if any(hasattr(x, "eval_env") for x in self.learner.callbacks) and not is_as_sb3_has_it(task):
            raise NotApplicable(
                "SB3 counts from 0, nests no spaces and gives DQN one list of actions, so a callback can't try the "
                "model on this environment. Drop it: checkpoints are tried anyway, and run.evaluation has the best."
            )

    def _refuse_oversized(self) -> None:
        learner, inputs = self.learner._suited(self.inputs), self.inputs
        sizes = np.array([512 if inputs.images else inputs.size, *as_list(learner.hidden), self.task.choices])
        if (weights := int(sizes[1:] @ sizes[:-1])) > MOST_WEIGHTS:
            raise TooLarge(f"That needs {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. Lower hidden.")
        name, rows = "rollout", learner.rollout * learner.copies if isinstance(learner, OnPolicy) else 0
        if isinstance(learner, OffPolicy):
            longest = min(self.budget.steps, (self.budget.episodes + 1) * self.task.limit)
            name, rows = "replay_size", 2 * (learner.sb3 or {}).get("buffer_size", min(learner.replay_size, longest))
        if (held := rows * inputs.bytes) > MOST_HELD_BYTES:
            raise TooLarge(f"That holds {held:,} bytes, and the limit is {MOST_HELD_BYTES:,}. Lower {name}.")

    def _ledger(self) -> Ledger:
        learner, memory = self.learner, self.memory
        sizes = memory.get("sizes", (0.0, 0.0)) if isinstance(learner, OnPolicy) else None
        ledger = Ledger(self.source, self.taken, learner.clip_rewards, sizes, self.budget.record)
        ledger.largest_reward = memory.get("largest_reward", 0.0)
        if memory or "replay_buffer_class" in (learner.sb3 or {}):  # Such a memory may work out rewards for itself.
            ledger.unit = memory.get("unit", 1.0)
        if self.source.copies is not None:
            ledger.legal = None if ledger.legal is None else deepcopy(memory.get("legal", ledger.legal))
            ledger.masks = memory["masks"].copy() if memory.get("masks") else None
        return ledger

    def _environments(self) -> tuple[list[Environment], Environment]:
        """Those to train on, and the one for trying checkpoints. With none to spare, that is the first of them."""
        count, copies = self.learner.copies if isinstance(self.learner, OnPolicy) else 1, self.source.copies
        if (model := self.source.model) is not None:
            dynamics = Dynamics.of(model)
            tables: list[Environment] = [TableEnv(model, dynamics) for _ in range(count)]
            return tables, tables[0]
        assert copies is not None
        count = copies.count or count if isinstance(self.learner, OnPolicy) else 1
        envs = copies.taken(count + 1)
        return envs[:count], envs[-1] if len(envs) > count else envs[0]

    def _is_masked(self, env: Environment) -> bool:
        reader = Reader(env, self.task, self.source.mask or self.source.model is not None)
        return self.learner.algorithm == "PPO" and reader.legal(*env.reset(seed=self._seed())) is not None

    def train(self) -> LearnerState:
        try:
            return self._train()
        finally:
            for env in self._made:
                env.close()

    def _train(self) -> LearnerState:
        from suite.rl.deep._sb3.models import isolated
        from suite.rl.deep._sb3.session import Session

        with isolated(), np.errstate(all="ignore"):
            self.session = Session(self.learner, self.adapters, self.masked, self.taken, self.steps, self._seed())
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
                stop = "callback" if self._learn_with_checkpoints() else stop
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

    def _learn_with_checkpoints(self) -> bool:
        """Train, and say whether a user's callback stopped it."""
        ledger, by_steps, shown, told = self.ledger, self.steps == self.budget.steps, 0, self.taken

        def between() -> None:
            nonlocal shown, told
            if ledger.steps - told >= 50:
                done, told = ledger.steps - self.taken if by_steps else len(ledger.ended), ledger.steps
                advance(done - shown, latest_return(ledger.ended))
                shown = done
            if self.hold is None and isinstance(self.learner, DQN):
                self._choose_hold(self.learner)
            if ledger.unit is None and ledger.sizes is None and ledger.steps >= self.session.warmup:
                self._choose_unit()
            if self.adapters[0].between is None:
                self._checkpoint_if_due()

        def going() -> bool:
            return len(ledger.ended) < self.budget.episodes and not self.checkpoints.reached

        with progress("Training", self.steps if by_steps else self.budget.episodes) as advance:
            stopped = self.session.learn(between, going)
        if not self.checkpoints.reached:
            self._checkpoint()
        return stopped

    def _choose_unit(self) -> None:
        """Once there are rewards to judge by. It then stays, since the memory holds rewards in that unit."""
        if (paid := self.ledger.paid)[1]:
            size = float(np.sqrt(paid[0] / paid[1]))
            self.ledger.unit = 1.0 if USUAL_REWARDS[0] <= size <= USUAL_REWARDS[1] else size
            self.session.divide_remembered_rewards(self.ledger.unit)

    def _checkpoint_if_due(self) -> bool:
        if due := self.ledger.steps >= self.checkpoints.due and not self.checkpoints.reached:
            self._checkpoint()
        return due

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
        # SAC's values hold a bonus for entropy, which no reward bounds.
        if (seen := self.adapters[0].observation) is not None and not isinstance(self.learner, Squashed):
            state = seen if self.source.model is None else self.source.model.states[seen]
            untrained = 1 + (np.abs(self.inputs.scaled(seen)).max() if self.task.states is None else 0)
            allowed = sound_limit(
                self.task.discount, ledger.steps, ledger.largest_reward, untrained * ledger.reward_unit
            )
            if not np.abs(network_of(self.learner, self.inputs, weights, "value", self.masked)(state)).max() <= allowed:
                raise _Diverged
        return weights

    def _divergence(self) -> str:
        advice = ", or raise target_period or replay_size" if isinstance(self.learner, DQN) else ""
        return f"The weights diverged within {self.ledger.steps:,} steps. Lower alpha{advice}."

    def _result(self, stop: str, memory: dict[str, object]) -> LearnerState:
        ledger, best = self.ledger, self.checkpoints.best
        assert best is not None
        policy, text = self.checkpoints.policy(best.weights), f"The best checkpoint, from step {best.step:,},"
        try:
            fresh = self.checkpoints.trial(policy, self.learner.evaluation_episodes, REPORTING, self.visits.watch)
        except KeyboardInterrupt:
            stop, text = "interrupted", f"{text} was not evaluated. Use run.evaluate()."
        else:
            memory["evaluation"] = vars(fresh)
            text += f" earns {number(fresh.mean)} on average over {counted(len(fresh.returns), 'fresh episode')}"
            text += f", {fresh.capped:,} of them capped at the step limit." if fresh.capped else "."
        scores = np.vstack([self.memory.get("scores", np.empty((0, 2))), np.reshape(self.checkpoints.scores, (-1, 2))])
        memory |= {"best": best.weights, "best_step": best.step, "scores": scores, "interrupted": stop == "interrupted"}
        memory |= {"hold": self.hold, "sizes": ledger.sizes, "largest_reward": ledger.largest_reward}
        memory |= {"unit": ledger.unit, "masked": self.masked}
        if self.source.copies is not None:
            memory |= {"legal": ledger.legal, "masks": ledger.masks}
        function, table, values = network_of(self.learner, self.inputs, best.weights, "value", self.masked), None, None
        if ledger.legal is not None:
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
            (stop == "callback", Check("callback", True, "A callback stopped it.")),
            (stop == "interrupted", Check("interrupted", False, "Training was interrupted; run.resume() goes on.")),
            (stop == "diverged", Check("diverged", False, f"Training stopped early. {self._divergence()}")),
            (not self.session.updated, Check("updates", False, idle, invalidates=not self.memory)),
        ]
        return [check for applies, check in found if applies]
