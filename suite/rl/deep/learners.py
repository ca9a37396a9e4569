"""DQN, A2C and PPO: their options, and what Stable-Baselines3 calls each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from suite.core.arguments import finite, non_negative, positive, whole
from suite.core.errors import SuiteError, shown
from suite.core.extras import require
from suite.core.names import as_list
from suite.core.quiet import quiet_import
from suite.rl.learners.base import Budget, Trainable, Trained

if TYPE_CHECKING:
    from suite.rl.run import Run
    from suite.rl.task import Source


def _share(value: Any, name: str) -> float:
    if not 0 <= (number := finite(value, name)) <= 1:
        raise SuiteError(f"{name} must lie from 0 to 1, not {shown(value)}.")
    return number


def _layers(value: Any, name: str) -> tuple[int, ...]:
    if len(sizes := as_list(value)) > 16:
        raise SuiteError(f"{name} can have at most 16 layers, not {len(sizes):,}.")
    return tuple(whole(size, f"Each size in {name}", 1, 4096) for size in sizes)


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "hidden": _layers,
    "alpha": positive,
    "clip": positive,
    "entropy": non_negative,
    "epsilon": _share,
    "lam": _share,
    "warmup": whole,
    "hold": lambda value, name: None if value is None else whole(value, name, 1, 10**6),
    "copies": partial(whole, least=1, most=1024),
    "batch_size": partial(whole, least=1, most=65_536),
    "checkpoint_episodes": partial(whole, least=2),
    "evaluation_episodes": partial(whole, least=2),
    "stop_at": lambda value, name: None if value is None else finite(value, name),
    "clip_rewards": lambda value, name: None if value is None or value is False else positive(value, name),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class DeepLearner(Trainable):
    """``hidden`` has the layers' sizes, and ``alpha`` is the optimizer's step size.

    Every ``checkpoint_every`` steps the policy is scored, on ``checkpoint_episodes`` unless the model is known. The
    best is kept, and tried on ``evaluation_episodes`` fresh ones. A confirmed score of ``stop_at`` ends training early.
    """

    hidden: int | Sequence[int] = (64, 64)
    alpha: float = 1e-3
    clip_rewards: float | None = None
    checkpoint_every: int = 1000
    checkpoint_episodes: int = 20
    evaluation_episodes: int = 100
    stop_at: float | None = None

    algorithm: ClassVar[str]

    def __post_init__(self) -> None:
        for option in fields(self):
            check = _CHECKS.get(option.name, partial(whole, least=1))
            object.__setattr__(self, option.name, check(getattr(self, option.name), option.name))

    def _options(self, taken: int, steps: int) -> dict[str, Any]:
        """SB3's arguments for so many more ``steps``, after those already ``taken``."""
        return {"learning_rate": self.alpha, "policy_kwargs": {"net_arch": as_list(self.hidden)}}

    def _backend(self) -> Any:
        require("stable_baselines3", "deep", f"rl.{self.algorithm}")
        with quiet_import():
            return import_module("suite.rl.deep._sb3")

    def _train(self, source: Source, budget: Budget, before: Trained | None, seed: int) -> Trained:
        from suite.rl.deep.training import DeepTrainer

        return DeepTrainer(self, source, budget, before, seed).train()

    def _to_sb3(self, run: Run) -> Any:
        return self._backend().exported(self, run.task, run.trained.memory["best"], run.steps)


@dataclass(frozen=True, kw_only=True, repr=False)
class DQN(DeepLearner):
    """Deep Q-learning, for discrete actions.

    After ``warmup`` steps, it learns every ``train_every`` steps from a batch of the latest ``replay_size``, toward a
    copy of the network that is renewed every ``target_period``. Exploration falls from 1 to ``epsilon`` over
    ``exploration_steps``. A random action is held for up to ``hold`` steps: by default 1, or 100 if the warm-up's
    episodes all earn the same, which shows that dithering finds nothing.
    """

    kind: ClassVar[str] = "rl.DQN"
    algorithm: ClassVar[str] = "DQN"
    hidden: int | Sequence[int] = (128, 128)
    alpha: float = 2.3e-3
    replay_size: int = 100_000
    target_period: int = 256
    batch_size: int = 128
    train_every: int = 4
    warmup: int = 1000
    epsilon: float = 0.04
    exploration_steps: int = 8000
    hold: int | None = None

    def _options(self, taken: int, steps: int) -> dict[str, Any]:
        return super()._options(taken, steps) | {
            "buffer_size": min(self.replay_size, steps),
            "target_update_interval": self.target_period,
            "batch_size": self.batch_size,
            "train_freq": self.train_every,
            "learning_starts": self.warmup,
            "exploration_final_eps": self.epsilon,
            "exploration_fraction": self.exploration_steps / (taken + steps),
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class OnPolicy(DeepLearner):
    """Each update uses ``rollout`` steps from each of so many ``copies`` of the environment.

    ``lam`` is the lambda of the advantages, and ``entropy`` the weight of a bonus for keeping the policy random.
    """

    copies: int = 8
    rollout: int = 5
    lam: float = 1.0
    entropy: float = 0.0

    def _options(self, taken: int, steps: int) -> dict[str, Any]:
        return super()._options(taken, steps) | {
            "n_steps": self.rollout,
            "gae_lambda": self.lam,
            "ent_coef": self.entropy,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class A2C(OnPolicy):
    """Advantage actor-critic, for discrete or continuous actions."""

    kind: ClassVar[str] = "rl.A2C"
    algorithm: ClassVar[str] = "A2C"
    alpha: float = 7e-4


@dataclass(frozen=True, kw_only=True, repr=False)
class PPO(OnPolicy):
    """Proximal policy optimization, for discrete or continuous actions.

    It goes through each rollout ``epochs`` times, and gains nothing by moving a probability's ratio past ``clip``.
    """

    kind: ClassVar[str] = "rl.PPO"
    algorithm: ClassVar[str] = "PPO"
    rollout: int = 128
    lam: float = 0.95
    batch_size: int = 128
    epochs: int = 10
    clip: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        # Advantages are standardized within a batch.
        whole(self.batch_size, "batch_size", 2)
        whole(self.rollout * self.copies, "rollout times copies", 2)

    def _options(self, taken: int, steps: int) -> dict[str, Any]:
        return super()._options(taken, steps) | {
            "batch_size": self.batch_size,
            "n_epochs": self.epochs,
            "clip_range": self.clip,
        }
