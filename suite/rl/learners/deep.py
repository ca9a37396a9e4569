"""The deep learners: their options, and what Stable-Baselines3 calls each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike, fspath
from typing import Any, ClassVar, Self

import numpy as np

from suite.core.arguments import finite, non_negative, positive, whole
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.names import as_list, option
from suite.core.saving import State
from suite.mdp.model import proportion
from suite.rl.gym_spaces import Space
from suite.rl.inputs import MOST_STATES, Inputs
from suite.rl.learners.base import Trainable

NOT_SAVED = "(code, which was not saved)"
MOST_JOINT_ACTIONS = 256  # Past this, A2C and PPO choose each part of an action apart.
MOST_HELD_BYTES = 2 * 10**9
IMAGE_ALPHA = 2.5e-4
_OURS = {"env": "rl.train's problem", "gamma": "rl.train's discount=", "seed": "rl.train's rng="}
_PLAIN = {"net_arch", "ortho_init", "log_std_init", "n_critics", "optimizer_class", "optimizer_kwargs"}


def _passed_on(value: object, name: str) -> dict[str, object] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping) or not isinstance(value.get("policy_kwargs", {}), Mapping):
        raise SuiteError(f"{name} is a dict of SB3's arguments, and so is its policy_kwargs, not {shown(value)}.")
    if taken := [key for key in value if key in _OURS]:
        raise SuiteError(f"{name} can't set {taken[0]}. Use {_OURS[taken[0]]}.")
    return {key: fspath(x) if isinstance(x, PathLike) else x for key, x in value.items()}


def _callbacks(value: object, name: str) -> tuple[object, ...]:
    if odd := [x for x in as_list(value) if isinstance(x, type) or not (callable(x) or hasattr(x, "on_step"))]:
        raise SuiteError(f"{name} is a list of SB3 callbacks, and {shown(odd[0])} isn't one.")
    return tuple(as_list(value))


def _is_data(value: object) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_data, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, str | int | float | np.generic | np.ndarray)


def _layers(value: object, name: str) -> tuple[int, ...]:
    if len(sizes := as_list(value)) > 16:
        raise TooLarge(f"{name} can have at most 16 layers, not {len(sizes):,}.")
    return tuple(whole(size, f"Each size in {name}", 1, 4096) for size in sizes)


_CHECKS: dict[str, Callable[[object, str], object]] = {
    "hidden": _layers,
    "activation": lambda value, name: option(value, ("relu", "tanh"), name),
    "sb3": _passed_on,
    "callbacks": _callbacks,
    "alpha": positive,
    "tau": proportion,
    "noise": non_negative,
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
    activation: str = "relu"
    sb3: Mapping[str, Any] | None = None
    callbacks: Sequence[object] = ()

    algorithm: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            check = _CHECKS.get(field.name, partial(whole, least=1))
            object.__setattr__(self, field.name, check(getattr(self, field.name), field.name))

    def _listing(self, seen: Space, done: Space) -> tuple[bool, bool]:
        return seen.is_choice and (seen.count <= MOST_STATES or seen.size == 1), True

    def _options(self, taken: int, steps: int, copies: int) -> dict[str, object]:
        """SB3's arguments for so many more ``steps``, after those already ``taken``, on so many ``copies``."""
        network = {"net_arch": as_list(self.hidden), "activation_fn": "ReLU" if self.activation == "relu" else "Tanh"}
        return {"learning_rate": self.alpha, "policy_kwargs": network}

    def _suited(self, inputs: Inputs) -> Self:
        """With the defaults that images need. Convolutions die at the step size that suits a small network."""
        return replace(self, alpha=IMAGE_ALPHA) if inputs.images and self.alpha == type(self).alpha else self

    def _reads_raw(self, inputs: Inputs) -> bool:
        """Whether the network, or its memory, must be given observations just as they are."""
        given = self.sb3 or {}
        own = (
            given.get("policy", "MlpPolicy") not in ("MlpPolicy", "MultiInputPolicy") or "replay_buffer_class" in given
        )
        return inputs.images or own or "features_extractor_class" in given.get("policy_kwargs", {})

    def _has_plain_layers(self, inputs: Inputs) -> bool:
        given = self.sb3 or {}
        return not (self._reads_raw(inputs) or given.get("use_sde")) and set(given.get("policy_kwargs", {})) <= _PLAIN

    def _state(self) -> State:
        """Code that only steered the training is left out. Code that makes up the network is refused."""
        state: State = super()._state() | {"callbacks": ()}
        if self.sb3:
            state["sb3"] = {name: x if _is_data(x) or "policy" in name else NOT_SAVED for name, x in self.sb3.items()}
            if network := dict(self.sb3.get("policy_kwargs", {})):
                if getattr(network.get("activation_fn"), "__module__", "").startswith("torch.nn."):
                    network["activation_fn"] = network["activation_fn"].__name__
                state["sb3"]["policy_kwargs"] = network
        return state


@dataclass(frozen=True, kw_only=True, repr=False)
class OffPolicy(DeepLearner):
    """A learner that updates on batches from a memory of its latest steps."""

    hidden: int | Sequence[int] = (128, 128)
    replay_size: int = 100_000
    batch_size: int = 128
    train_every: int = 1
    warmup: int = 1000

    def _options(self, taken: int, steps: int, copies: int) -> dict[str, object]:
        return super()._options(taken, steps, copies) | {
            "buffer_size": min(self.replay_size, steps),
            "batch_size": self.batch_size,
            "train_freq": self.train_every,
            "learning_starts": self.warmup,
        }

    def _suited(self, inputs: Inputs) -> Self:
        suited = super()._suited(inputs)
        if inputs.images and self.replay_size == type(self).replay_size:
            return replace(suited, replay_size=min(self.replay_size, MOST_HELD_BYTES // (2 * inputs.bytes)))
        return suited


@dataclass(frozen=True, kw_only=True, repr=False)
class DQN(OffPolicy):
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
        activation: 'relu' or 'tanh', between the layers.
        sb3: Further arguments for SB3's class, such as ``tensorboard_log`` or ``device``. They override ours.
        callbacks: SB3 callbacks. A saved file doesn't keep them.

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
    alpha: float = 2.3e-3
    target_period: int = 256
    train_every: int = 4
    epsilon: float = 0.04
    exploration_steps: int = 8000
    hold: int | None = None

    def _options(self, taken: int, steps: int, copies: int) -> dict[str, object]:
        return super()._options(taken, steps, copies) | {
            "target_update_interval": self.target_period,
            "exploration_final_eps": self.epsilon,
            "exploration_fraction": self.exploration_steps / (taken + steps),
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class Squashed(OffPolicy):
    """A learner of continuous actions, whose actor's output passes through tanh and whose critics value actions."""

    tau: float = 0.005

    def _listing(self, seen: Space, done: Space) -> tuple[bool, bool]:
        return super()._listing(seen, done)[0], not done.has_box

    def _options(self, taken: int, steps: int, copies: int) -> dict[str, object]:
        return super()._options(taken, steps, copies) | {"tau": self.tau}


@dataclass(frozen=True, kw_only=True, repr=False)
class SAC(Squashed):
    """Soft actor-critic through Stable-Baselines3, for continuous actions. Training needs the extra 'deep'.

    Args:
        tau: How far the frozen targets move toward the critics at each update.
        replay_size: How many of the latest steps batches are drawn from.
        batch_size: The steps in one update.
        train_every: The steps between updates.
        warmup: The random steps before the first update.
        hidden: The size of each hidden layer: at most 16 layers of 4,096.
        alpha: The optimizer's step size.
        clip_rewards: Learn from rewards clipped to plus or minus this. Checkpoints and reports use the true ones.
        checkpoint_every: The steps between checkpoints, of which the best is kept.
        checkpoint_episodes: The episodes that score a checkpoint.
        evaluation_episodes: The fresh episodes on which the best checkpoint is tried at the end.
        stop_at: Stop when a checkpoint scores this, and does so again on twice as many new episodes.
        activation: 'relu' or 'tanh', between the layers.
        sb3: Further arguments for SB3's class, such as ``tensorboard_log`` or ``device``. They override ours.
        callbacks: SB3 callbacks. A saved file doesn't keep them.

    Raises:
        SuiteError: An option is out of range.
    """

    kind: ClassVar[str] = "rl.SAC"
    algorithm: ClassVar[str] = "SAC"


@dataclass(frozen=True, kw_only=True, repr=False)
class TD3(Squashed):
    """Twin delayed DDPG through Stable-Baselines3, for continuous actions. Training needs the extra 'deep'.

    Args:
        noise: The standard deviation of the noise that explores, in half-widths of the action's range.
        tau: How far the frozen targets move toward the critics at each update.
        replay_size: How many of the latest steps batches are drawn from.
        batch_size: The steps in one update.
        train_every: The steps between updates.
        warmup: The random steps before the first update.
        hidden: The size of each hidden layer: at most 16 layers of 4,096.
        alpha: The optimizer's step size.
        clip_rewards: Learn from rewards clipped to plus or minus this. Checkpoints and reports use the true ones.
        checkpoint_every: The steps between checkpoints, of which the best is kept.
        checkpoint_episodes: The episodes that score a checkpoint.
        evaluation_episodes: The fresh episodes on which the best checkpoint is tried at the end.
        stop_at: Stop when a checkpoint scores this, and does so again on twice as many new episodes.
        activation: 'relu' or 'tanh', between the layers.
        sb3: Further arguments for SB3's class, such as ``tensorboard_log`` or ``device``. They override ours.
        callbacks: SB3 callbacks. A saved file doesn't keep them.

    Raises:
        SuiteError: An option is out of range.
    """

    kind: ClassVar[str] = "rl.TD3"
    algorithm: ClassVar[str] = "TD3"
    noise: float = 0.1


@dataclass(frozen=True, kw_only=True, repr=False)
class OnPolicy(DeepLearner):
    """A learner that updates on fresh rollouts from copies of the environment."""

    copies: int = 8
    rollout: int = 12
    lam: float = 0.95
    entropy: float = 0.0

    def _listing(self, seen: Space, done: Space) -> tuple[bool, bool]:
        # A callback may try the model on an environment of its own, which takes an action's parts.
        joint = done.size == 1 or (done.count <= MOST_JOINT_ACTIONS and not self.callbacks)
        return super()._listing(seen, done)[0], joint and not done.has_box

    def _options(self, taken: int, steps: int, copies: int) -> dict[str, object]:
        """On fewer or more copies than it asked for, an update still has as many steps."""
        rollout = -(-self.rollout * self.copies // copies)
        own = {"n_steps": rollout, "gae_lambda": self.lam, "ent_coef": self.entropy}
        return super()._options(taken, steps, copies) | own

    @classmethod
    def _restore(cls, state: State) -> Self:
        state.setdefault("activation", "tanh")  # A file that names none was trained with tanh.
        return cls(**state)


@dataclass(frozen=True, kw_only=True, repr=False)
class A2C(OnPolicy):
    """Advantage actor-critic through Stable-Baselines3, for any actions. Training needs the extra 'deep'.

    Args:
        copies: The copies of the environment that are stepped together, where an id or a function can make them.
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
        activation: 'relu' or 'tanh', between the layers.
        sb3: Further arguments for SB3's class, such as ``tensorboard_log`` or ``device``. They override ours.
        callbacks: SB3 callbacks. A saved file doesn't keep them.

    Raises:
        SuiteError: An option is out of range.
    """

    kind: ClassVar[str] = "rl.A2C"
    algorithm: ClassVar[str] = "A2C"
    hidden: int | Sequence[int] = (128, 128)
    alpha: float = 2e-3


@dataclass(frozen=True, kw_only=True, repr=False)
class PPO(OnPolicy):
    """Proximal policy optimization through Stable-Baselines3, for any actions. Training needs the extra 'deep'.

    Args:
        batch_size: The steps in one batch, at least 2.
        epochs: The passes over each rollout.
        clip: How far an update gains by moving a probability's ratio from 1.
        copies: The copies of the environment that are stepped together, where an id or a function can make them.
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
        activation: 'relu' or 'tanh', between the layers.
        sb3: Further arguments for SB3's class, such as ``tensorboard_log`` or ``device``. They override ours.
        callbacks: SB3 callbacks. A saved file doesn't keep them.

    Raises:
        SuiteError: An option is out of range.
    """

    kind: ClassVar[str] = "rl.PPO"
    algorithm: ClassVar[str] = "PPO"
    activation: str = "tanh"
    rollout: int = 128
    batch_size: int = 128
    epochs: int = 10
    clip: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        # Advantages are standardized within a batch.
        whole(self.batch_size, "batch_size", 2)
        whole(self.rollout * self.copies, "rollout times copies", 2)

    def _options(self, taken: int, steps: int, copies: int) -> dict[str, object]:
        own = {"batch_size": self.batch_size, "n_epochs": self.epochs, "clip_range": self.clip}
        return super()._options(taken, steps, copies) | own
