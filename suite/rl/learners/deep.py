"""DQN, A2C and PPO: their options, and what Stable-Baselines3 calls each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import ClassVar

from suite.core.arguments import finite, non_negative, positive, whole
from suite.core.errors import TooLarge
from suite.core.names import as_list
from suite.mdp.model import proportion
from suite.rl.learners.base import Trainable


def _layers(value: object, name: str) -> tuple[int, ...]:
    if len(sizes := as_list(value)) > 16:
        raise TooLarge(f"{name} can have at most 16 layers, not {len(sizes):,}.")
    return tuple(whole(size, f"Each size in {name}", 1, 4096) for size in sizes)


_CHECKS: dict[str, Callable[[object, str], object]] = {
    "hidden": _layers,
    "alpha": positive,
    "clip": positive,
    "entropy": non_negative,
    "epsilon": proportion,
    "lam": proportion,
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
    """A learner that Stable-Baselines3 trains, and whose best checkpoint is kept."""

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

    def _options(self, taken: int, steps: int) -> dict[str, object]:
        """SB3's arguments for so many more ``steps``, after those already ``taken``."""
        return {"learning_rate": self.alpha, "policy_kwargs": {"net_arch": as_list(self.hidden)}}


@dataclass(frozen=True, kw_only=True, repr=False)
class DQN(DeepLearner):
    """Deep Q-learning through Stable-Baselines3, for discrete actions. Training needs the extra 'deep'.

    Args:
        replay_size: How many of the latest steps batches are drawn from.
        target_period: The steps between renewals of the frozen copy that gives the targets.
        batch_size: The steps in one update.
        train_every: The steps between updates.
        warmup: The random steps before the first update.
        epsilon: The share of steps that explore in the end.
        exploration_steps: The steps over which exploration falls from 1 to ``epsilon``.
        hold: The most steps for which a random action is repeated. The default is 1, or 100 if the warm-up's episodes
            all earn the same, which shows that dithering finds nothing.
        hidden: The size of each hidden layer: at most 16 layers of 4,096. ``()`` is linear.
        alpha: The optimizer's step size.
        clip_rewards: Learn from rewards clipped to plus or minus this. Checkpoints and reports use the true ones.
        checkpoint_every: The steps between checkpoints, of which the best is kept.
        checkpoint_episodes: The episodes that score a checkpoint. Where the model is known, its exact value does.
        evaluation_episodes: The fresh episodes on which the best checkpoint is tried at the end.
        stop_at: Stop when a checkpoint scores this, and does so again on twice as many new episodes.

    Raises:
        SuiteError: An option is out of range.

    Examples:
        >>> from suite import mdp, rl
        >>> learner = rl.DQN(hidden=8, alpha=0.02, warmup=100, target_period=20, checkpoint_every=100)
        >>> rl.train(learner, mdp.problems.grid_world("S.G", 0.5), steps=400, max_steps=20, rng=0).start_value
        -1.5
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

    def _options(self, taken: int, steps: int) -> dict[str, object]:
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
    """A learner that updates on fresh rollouts from copies of the environment."""

    copies: int = 8
    rollout: int = 5
    lam: float = 1.0
    entropy: float = 0.0

    def _options(self, taken: int, steps: int) -> dict[str, object]:
        own = {"n_steps": self.rollout, "gae_lambda": self.lam, "ent_coef": self.entropy}
        return super()._options(taken, steps) | own


@dataclass(frozen=True, kw_only=True, repr=False)
class A2C(OnPolicy):
    """Advantage actor-critic through Stable-Baselines3, for any actions. Training needs the extra 'deep'.

    Args:
        copies: The copies of the environment that are stepped together.
        rollout: The steps of each copy in one update.
        lam: The lambda of the advantage estimates, from 0 to 1.
        entropy: The weight of a bonus for keeping the policy random.
        hidden: The size of each hidden layer: at most 16 layers of 4,096. ``()`` is linear.
        alpha: The optimizer's step size.
        clip_rewards: Learn from rewards clipped to plus or minus this. Checkpoints and reports use the true ones.
        checkpoint_every: The steps between checkpoints, of which the best is kept.
        checkpoint_episodes: The episodes that score a checkpoint. Where the model is known, its exact value does.
        evaluation_episodes: The fresh episodes on which the best checkpoint is tried at the end.
        stop_at: Stop when a checkpoint scores this, and does so again on twice as many new episodes.

    Raises:
        SuiteError: An option is out of range.
    """

    kind: ClassVar[str] = "rl.A2C"
    algorithm: ClassVar[str] = "A2C"
    alpha: float = 7e-4


@dataclass(frozen=True, kw_only=True, repr=False)
class PPO(OnPolicy):
    """Proximal policy optimization through Stable-Baselines3, for any actions. Training needs the extra 'deep'.

    Args:
        batch_size: The steps in one batch, at least 2.
        epochs: The passes over each rollout.
        clip: How far an update gains by moving a probability's ratio from 1.
        copies: The copies of the environment that are stepped together.
        rollout: The steps of each copy in one update.
        lam: The lambda of the advantage estimates, from 0 to 1.
        entropy: The weight of a bonus for keeping the policy random.
        hidden: The size of each hidden layer: at most 16 layers of 4,096. ``()`` is linear.
        alpha: The optimizer's step size.
        clip_rewards: Learn from rewards clipped to plus or minus this. Checkpoints and reports use the true ones.
        checkpoint_every: The steps between checkpoints, of which the best is kept.
        checkpoint_episodes: The episodes that score a checkpoint. Where the model is known, its exact value does.
        evaluation_episodes: The fresh episodes on which the best checkpoint is tried at the end.
        stop_at: Stop when a checkpoint scores this, and does so again on twice as many new episodes.

    Raises:
        SuiteError: An option is out of range.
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

    def _options(self, taken: int, steps: int) -> dict[str, object]:
        own = {"batch_size": self.batch_size, "n_epochs": self.epochs, "clip_range": self.clip}
        return super()._options(taken, steps) | own
