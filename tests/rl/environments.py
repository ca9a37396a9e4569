"""Small simulated environments."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Toy(gym.Env):
    """Random observations. ``pay`` gives the reward, and an episode terminates after ``length`` steps."""

    def __init__(self, observations, actions, pay=lambda state, action: 1, length=1, mask=None):
        self.observation_space, self.action_space = observations, actions
        self.pay, self.length, self.mask, self.received = pay, length, mask, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.time = 0
        return self.draw()

    def draw(self):
        self.state = self.observation_space.sample()
        return self.state, {"action_mask": self.mask(self.state)} if self.mask else {}

    def step(self, action):
        assert action in self.action_space
        assert not self.mask or self.mask(self.state)[action]
        self.received.append(action)
        reward, self.time = self.pay(self.state, action), self.time + 1
        state, info = self.draw()
        return state, reward, self.time == self.length, False, info


class Shop(gym.Env):
    """Sell one of three goods, if it is in stock. The dearest legal one is best, and any other choice is noted."""

    observation_space = spaces.Dict(
        {"prices": spaces.Box(0, 50, (3,)), "stock": spaces.MultiBinary(3), "day": spaces.Discrete(7)}
    )
    action_space = spaces.Discrete(3)

    def __init__(self, illegal=None):
        self.illegal = [] if illegal is None else illegal

    def action_masks(self):
        return self.stock.astype(bool)

    def draw(self):
        self.prices = self.np_random.uniform(0, 50, 3).astype(np.float32)
        self.stock = (self.np_random.random(3) < 0.5).astype(np.int8)
        self.stock[self.np_random.integers(3)] = 1
        return {"prices": self.prices, "stock": self.stock, "day": self.day}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.draw(), {}

    def step(self, action):
        if not self.stock[action]:
            self.illegal.append(action)
        reward, ended = float(self.prices[action] == self.prices[self.stock == 1].max()), self.day == 6
        self.day = min(self.day + 1, 6)
        return self.draw(), reward, ended, False, {}


class Lucky(gym.Env):
    """It has a generator of its own, which a reset's seed doesn't reach, and notes every draw."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, note, seed=None):
        self.note, self.luck = note, np.random.default_rng(seed)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.note(draw := self.luck.random())
        return 0, draw - action / 2, True, False, {}
