from gymnasium import spaces

from suite import rl
from tests.rl.environments import Shop, Toy
from tests.saved.deep import SMALL

SEEN = {"prices": [30, 10, 20], "stock": [1, 1, 1], "day": 2}


def masked_table():
    env = Toy(spaces.MultiBinary(2), spaces.MultiDiscrete([2, 2]), lambda _, x: x.sum())
    env.action_masks = lambda: [1, 1, 1, env.state[0]]
    return rl.train(rl.QLearning(), env, steps=200, discount=0.5, baselines={"none": lambda _: (0, 0)}, rng=0)


def masked_dict():
    return rl.train(rl.PPO(rollout=16, **SMALL), Shop, steps=256, discount=0.9, rng=0)


def squashed(kind):
    return lambda: rl.train(kind(warmup=50, **SMALL), "Pendulum-v1", steps=80, discount=0.9, max_steps=20, rng=0)


def action_and_return(run):
    return [*run.policy([1, 0, 2]), *run.baselines["value"]]


SAMPLES = {
    "masked_table": (masked_table, lambda run: [*run.policy([0, 1]), *run.policy([1, 1]), *run.baselines["value"]]),
    "masked_dict": (masked_dict, lambda run: [run.policy(SEEN, mask=[0, 1, 1]), run.value(SEEN)]),
    "deep_sac": (squashed(rl.SAC), action_and_return),
    "deep_td3": (squashed(rl.TD3), action_and_return),
}
