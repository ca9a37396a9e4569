"""Building an SB3 model from a learner's options, and reading one's outputs."""

import inspect
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.policies import BasePolicy

from suite.core.arrays import Array
from suite.core.errors import SuiteError, unknown
from suite.core.extras import require
from suite.core.quiet import quiet
from suite.mdp.environment import Environment
from suite.rl.inputs import Inputs, action_space
from suite.rl.learners.deep import NOT_SAVED, TD3, DeepLearner, OnPolicy
from suite.rl.perceptron import Weights, for_own_actions, for_own_observations

_TRAINING = threading.RLock()


@contextmanager
def isolated() -> Iterator[None]:
    """SB3 seeds, and draws from, every global generator. So one thread trains at a time, and they are put back."""
    with _TRAINING:
        threads, python_state, numpy_state = torch.get_num_threads(), random.getstate(), np.random.get_state()
        try:
            with quiet(), torch.random.fork_rng(devices=range(torch.cuda.device_count())), torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def algorithm(learner: DeepLearner, masked: bool) -> type[BaseAlgorithm]:
    maskable = masked and learner.algorithm == "PPO"
    found: type[BaseAlgorithm] = (
        require("sb3_contrib", "deep", "rl.PPO with masks").MaskablePPO if maskable else getattr(sb3, learner.algorithm)
    )
    accepted = [name for name in inspect.signature(found).parameters if not name.startswith("_")]
    if strange := [name for name in learner.sb3 or () if name not in accepted]:
        raise unknown("sb3 option", strange[0], accepted, f"of {found.__name__}")
    return found


def settings(learner: DeepLearner, inputs: Inputs, native: bool, taken: int, steps: int, copies: int) -> dict[str, Any]:
    """SB3's arguments, with the user's own on top."""
    given = {name: x for name, x in (learner.sb3 or {}).items() if not _marked(x)}
    options: dict[str, Any] = {"gamma": inputs.task.discount, "device": "cpu"}
    options |= learner._suited(inputs)._options(taken, steps, copies)
    if isinstance(learner, TD3):
        options["action_noise"] = NormalActionNoise(*np.outer([0, learner.noise], np.ones(inputs.task.choices)))
    network = options["policy_kwargs"] | given.get("policy_kwargs", {})
    if isinstance(name := network["activation_fn"], str):
        if not (isinstance(found := getattr(torch.nn, name, None), type) and issubclass(found, torch.nn.Module)):
            raise SuiteError(f"activation_fn must be a class of torch.nn, such as 'ELU', not {name!r}.")
        network["activation_fn"] = found
    if "optimizer_class" not in network and (learner.algorithm != "A2C" or given.get("use_rms_prop") is False):
        # The same Adam, in one call.
        network.setdefault("optimizer_kwargs", {"fused": True, "eps": 1e-5 if isinstance(learner, OnPolicy) else 1e-8})
    options |= given | {"policy_kwargs": network}
    if options.get("policy") in (None, "MlpPolicy", "MultiInputPolicy"):
        keyed = hasattr(inputs.space(native), "spaces")
        options["policy"] = "MultiInputPolicy" if keyed else "CnnPolicy" if inputs.images else "MlpPolicy"
    return options


def _marked(value: object) -> bool:
    return isinstance(value, str) and value == NOT_SAVED


def weights_of(model: BaseAlgorithm) -> dict[str, Array]:
    """Without the frozen targets, which begin again as copies."""
    state = {name: part for name, part in model.policy.state_dict().items() if "_target." not in name}
    if (log_coefficient := getattr(model, "log_ent_coef", None)) is not None:
        state["log_ent_coef"] = log_coefficient
    return {name: part.detach().cpu().numpy().copy() for name, part in state.items()}


def load(model: BaseAlgorithm, weights: Weights) -> None:
    names = model.policy.state_dict()
    model.policy.load_state_dict({name: torch.tensor(weights[name.replace("_target.", ".", 1)]) for name in names})
    if (log_coefficient := getattr(model, "log_ent_coef", None)) is not None:
        log_coefficient.data.copy_(torch.tensor(weights["log_ent_coef"]))


def rebuilt(learner: DeepLearner, inputs: Inputs, weights: Weights, masked: bool, steps: int | None) -> BaseAlgorithm:
    """A model with these weights, for the environment's own observations.

    With ``steps``, it is for the user: it gives the environment's own actions, and can go on learning.
    """
    task, spaces = inputs.task, Environment()
    spaces.observation_space, spaces.action_space = inputs.space(True), action_space(task, steps is not None)
    if not learner._reads_raw(inputs):
        weights = for_own_observations(weights, inputs)
    with isolated():
        options = settings(learner, inputs, True, 0, max(steps or 0, 1), 1)
        if steps is None:
            options |= {"device": "cpu", "verbose": 0} | ({} if isinstance(learner, OnPolicy) else {"buffer_size": 1})
            if isinstance(learner, OnPolicy) and isinstance(options["policy"], str):
                options["policy_kwargs"]["ortho_init"] = False  # It is slow, and the weights are replaced.
        elif "log_std" in weights and not options["policy_kwargs"].get("squash_output"):
            weights = for_own_actions(weights, task)
        model = algorithm(learner, masked)(env=spaces, **options)
        load(model, weights)
    model.env, model.num_timesteps = None, steps or 0
    if isinstance(model, sb3.DQN):
        model.exploration_rate = model.exploration_schedule(0.0)
    return model


def outputs(policy: BasePolicy, batch: Array | dict[str, Array], head: str) -> Array:
    """A row for each observation: its value, or its action values, logits, or Gaussian's means and log spreads."""
    policy.set_training_mode(False)
    seen = policy.obs_to_tensor(batch)[0]
    network: Any = policy  # Each family of policies has parts of its own.
    with torch.no_grad():
        if hasattr(network, "q_net"):
            found = network.q_net(seen)
        elif hasattr(network, "quantile_net"):
            found = network.quantile_net(seen).mean(dim=1)
        elif hasattr(network, "actor"):
            found = _actor_critic(network, seen, head)
        else:
            found = network.predict_values(seen) if head == "value" else _distribution(network.get_distribution(seen))
    return np.asarray(found.cpu().numpy(), float)


def _actor_critic(policy: Any, seen: object, head: str) -> torch.Tensor:
    """SAC's or TD3's. The means are those before tanh."""
    actor = policy.actor
    if hasattr(actor, "get_action_dist_params"):
        means, logs, _ = actor.get_action_dist_params(seen)
    else:
        means, logs = torch.atanh(actor(seen).double().clamp(-1 + 1e-15, 1 - 1e-15)).float(), None
    if head == "value":
        return torch.cat(policy.critic(seen, torch.tanh(means)), dim=1).mean(dim=1, keepdim=True)
    return torch.cat([means, torch.full_like(means, -np.inf) if logs is None or actor.use_sde else logs], dim=1)


def _distribution(given: Any) -> torch.Tensor:
    inner = getattr(given, "distributions", None) or given.distribution
    if isinstance(inner, torch.distributions.Normal):
        return torch.cat([given.mode(), inner.stddev.log()], dim=1)
    if isinstance(inner, torch.distributions.Bernoulli):
        return torch.stack([torch.zeros_like(inner.logits), inner.logits], dim=2).flatten(1)
    return torch.cat([part.logits for part in (inner if isinstance(inner, list) else [inner])], dim=1)
