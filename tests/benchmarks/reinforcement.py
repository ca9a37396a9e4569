import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np

from suite import mdp, rl
from tests.benchmarks.measuring import race, ratio, seconds, span


def plain_q_learning(name, steps):
    env, rng = gym.make(name), np.random.default_rng(0)
    q, (state, _) = np.zeros((env.observation_space.n, env.action_space.n)), env.reset(seed=0)
    for _ in range(steps):
        action = int(rng.integers(q.shape[1]) if rng.random() < 0.1 else q[state].argmax())
        after, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += 0.1 * (reward + 0.99 * (not terminated) * q[after].max() - q[state, action])
        state = env.reset()[0] if terminated or truncated else after


def tabular():
    learner = rl.QLearning(alpha=0.1, epsilon=0.1)
    for name, steps in (("Taxi-v4", 50_000), ("FrozenLake-v1", 50_000), ("CliffWalking-v1", 300_000)):
        ours = partial(rl.train, learner, name, steps=steps, discount=0.99, live=True, rng=0)
        times = race(ours, partial(plain_q_learning, name, steps), 5)
        yield f"{steps:,} live steps of Q-learning on {name}, against a plain loop", "1×", ratio(*times)
    taxi = mdp.MDP.from_gymnasium("Taxi-v4", 0.99)
    time = min(seconds(lambda: rl.train(learner, taxi, steps=2_000_000, rng=0)) for _ in range(5))
    yield "2 million steps of Q-learning on Taxi's table, with no live environment", "", span(time)
    script = (
        "import os\nfrom suite import rl\nrl.train(rl.QLearning(), 'Taxi-v4', steps=1000, discount=0.99)\nos._exit(0)"
    )
    time = min(seconds(lambda: subprocess.run([sys.executable, "-c", script], check=True)) for _ in range(3))
    yield "A second process, from its launch to the end of a short run", "under 2 s", span(time)
    for name in ("Taxi-v4", "FrozenLake-v1"):
        model = mdp.MDP.from_gymnasium(name, 0.99)
        found = rl.compare([rl.QLearning()], model, steps=2_000_000, seeds=20, rng=0)
        yield (
            f"{name}: seeds of 20 that end within 2% of the optimum",
            "19",
            str((found.scores > 0.98 * found.optimum).sum().item()),
        )


def cliff():
    for learner in (rl.REINFORCE(), rl.ActorCritic(), rl.MonteCarloControl()):
        worlds = (mdp.problems.cliff_walking().with_discount(discount) for discount in (1, 0.99))
        scores = [rl.compare([learner], world, steps=10**6, seeds=20, rng=0).scores for world in worlds]
        counts = " and ".join(str((table > -20).sum().item()) for table in scores)
        yield f"{learner!r}: seeds of 20 that cross the cliff, with discounts of 1 and 0.99", "", counts


def approximate():
    run = rl.train(rl.SARSALambda(features=rl.TileCoding()), "MountainCar-v0", steps=80_000, discount=1, rng=0)
    yield "Tile-coded SARSA(λ) on MountainCar, over 100 fresh episodes", "above -130", f"{run.evaluate(rng=0).mean:.0f}"
    learner = rl.ActorCritic(features=rl.TileCoding(tiles=[4, 4, 8]), lam=0.7)
    before, after = (
        rl.train(learner, "Pendulum-v1", steps=steps, discount=0.97, rng=0).evaluate(episodes=30, rng=0).mean
        for steps in (1, 100_000)
    )
    yield (
        "A Gaussian actor-critic on Pendulum, before and after 100,000 steps",
        "learns",
        f"{before:,.0f}, {after:,.0f}",
    )
