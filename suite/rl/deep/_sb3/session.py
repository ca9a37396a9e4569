"""One call of SB3's ``learn``."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.logger import Logger

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.core.extras import require
from suite.rl.deep._sb3 import models, variants
from suite.rl.deep.adapter import Adapter
from suite.rl.learners.deep import NOT_SAVED, DeepLearner, OffPolicy
from suite.rl.perceptron import Weights

WORTH_THREADS = 10**6  # Weights.
PER_OPTIMIZER = 10_000  # A saved moment's key is its optimizer's number times this, plus its own.


class Session:
    """An SB3 model that is to take so many more ``steps``. Use it inside ``isolated``."""

    def __init__(
        self, learner: DeepLearner, adapters: list[Adapter], masked: bool, taken: int, steps: int, seed: int
    ) -> None:
        threads, self.learner, self.end, self.updated = torch.get_num_threads(), learner, taken + steps, False
        torch.set_num_threads(1)
        model = self.model = self._built(adapters, masked, taken, steps, seed)
        if not (logs := bool(model.tensorboard_log or model.verbose)):
            model.set_logger(Logger(None, []))  # The default one makes a folder.
        model.num_timesteps, self._logging = taken, {} if logs else {"log_interval": None}
        self._optimizers[0].register_step_post_hook(self._note_update)
        rollout = model.train_freq.frequency if isinstance(learner, OffPolicy) else model.n_steps
        if isinstance(learner, OffPolicy):
            self.warmup = model.learning_starts
            model.first_update = max(self.warmup + 1, taken + self.warmup + rollout if taken else 0)
            if isinstance(model, variants.DQN):
                model.warmup, model.learning_starts = self.warmup, 0
        # SB3 would finish its rollout past the budget. One that ends on the budget is left to make its update.
        by_episode = isinstance(learner, OffPolicy) and model.train_freq.unit.value == "episode"
        self._cut = self.end if by_episode or -(-steps // len(adapters)) % rollout else np.inf
        if adapters[0].inputs.images or sum(part.numel() for part in model.policy.parameters()) > WORTH_THREADS:
            torch.set_num_threads(threads)

    def _built(self, adapters: list[Adapter], masked: bool, taken: int, steps: int, seed: int) -> Any:
        learner, inputs, native = self.learner, adapters[0].inputs, adapters[0].native
        if lost := [name for name, x in (learner.sb3 or {}).items() if isinstance(x, str) and x == NOT_SAVED]:
            raise SuiteError(
                f"The sb3 option {lost[0]} held code, which a saved file doesn't keep. Give it again, with "
                f"dataclasses.replace(run, learner=...), and resume that."
            )
        kind = models.algorithm(learner, masked)
        options = models.settings(learner, inputs, native, taken, steps, len(adapters))
        if options.get("tensorboard_log"):
            require("tensorboard", "deep", "tensorboard_log")
        if native and inputs.task.states is None and not learner._reads_raw(inputs):
            options["policy_kwargs"]["features_extractor_class"] = variants.Scaling
            options["policy_kwargs"]["features_extractor_kwargs"] = {"centre": inputs.centre, "radius": inputs.radius}
        if isinstance(learner, OffPolicy):
            kind = getattr(variants, learner.algorithm)
        elif native and inputs.task.action_bounds is not None:
            base = kind.policy_aliases.get(options["policy"], options["policy"])
            options["policy"] = type(base.__name__, (variants.InUnits, base), {"__module__": __name__})
        try:
            return kind(env=variants.Together(adapters), seed=seed, **options)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            if not learner.sb3:
                raise
            raise SuiteError(f"Stable-Baselines3 refused the sb3 options: {error}") from error

    @property
    def _optimizers(self) -> list[torch.optim.Optimizer]:
        policy = self.model.policy
        if not hasattr(policy, "critic"):
            return [policy.optimizer]
        found = policy.critic.optimizer, policy.actor.optimizer, getattr(self.model, "ent_coef_optimizer", None)
        return [optimizer for optimizer in found if optimizer]

    def _note_update(self, *_: object) -> None:
        self.updated = True

    def weights(self) -> dict[str, Array]:
        return models.weights_of(self.model)

    def optimizer_state(self) -> dict[int, dict[str, Array]]:
        return {
            number * PER_OPTIMIZER + at: {name: torch.as_tensor(x).cpu().numpy().copy() for name, x in parts.items()}
            for number, optimizer in enumerate(self._optimizers)
            for at, parts in optimizer.state_dict()["state"].items()
        }

    def restore(self, weights: Weights, moments: Mapping[int, Weights]) -> None:
        models.load(self.model, weights)
        for number, optimizer in enumerate(self._optimizers):
            own = {at % PER_OPTIMIZER: parts for at, parts in moments.items() if at // PER_OPTIMIZER == number}
            state = {at: {name: torch.tensor(part) for name, part in parts.items()} for at, parts in own.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def hold_random_actions(self, longest: int) -> None:
        """From now on DQN repeats a random action n times, with a chance proportional to 1 / n."""
        self.model.odds = (1 / np.arange(1, longest + 1)).cumsum()

    def divide_remembered_rewards(self, unit: float) -> None:
        self.model.replay_buffer.rewards /= unit

    def learn(self, between: Callable[[], None], going: Callable[[], bool]) -> bool:
        """Train, and say whether a user's callback stopped it. ``between`` follows updates, and ``going`` each step."""
        model, hooks = self.model, _Hooks(between, lambda: self.model.num_timesteps < self._cut and going())
        given = [x if isinstance(x, BaseCallback) else ConvertCallback(x) for x in self.learner.callbacks]  # type: ignore[arg-type]
        left, fresh = self.end - model.num_timesteps, not model.num_timesteps
        try:
            model.learn(left, [*given, hooks] if given else hooks, reset_num_timesteps=fresh, **self._logging)
            if not self._logging:
                model.logger.dump(model.num_timesteps)
        finally:
            if model.tensorboard_log and hasattr(model, "logger"):
                model.logger.close()
        return model.num_timesteps < self.end and not hooks.stopped


class _Hooks(BaseCallback):
    """SB3 documents these two methods as the ones that a callback writes."""

    def __init__(self, between: Callable[[], None], going: Callable[[], bool]) -> None:
        super().__init__()
        self._between, self._going, self.stopped = between, going, False

    def _on_rollout_start(self) -> None:
        self._between()

    def _on_step(self) -> bool:
        if isinstance(self.model, variants.DQN) and self.locals["dones"][0]:
            self.model.left = 0
        self.stopped = not self._going()
        return not self.stopped
