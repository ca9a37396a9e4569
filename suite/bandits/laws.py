"""Beliefs about each arm's mean reward. Parameters have a row per run and a column per arm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from scipy import special

from suite.core.arrays import Array

CELLS = 48
MOST_PIECES = 12
MOST_ROUNDS = 400
TAILS = np.array([[1e-7], [1 - 1e-9]])


@cache
def _pymc() -> Any:
    return import_module("suite.core._pymc")


def leaders(scores: Array) -> Array:
    """Equal shares for the highest scores of each row."""
    top = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(top / top.sum(axis=-1, keepdims=True))


class Law(ABC):
    """``draw`` serves every run at once. The other methods describe a single run."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Array:
        """One value of each arm's mean, for each run."""

    @abstractmethod
    def mean(self) -> Array:
        """The estimate of each arm's mean."""

    @abstractmethod
    def quantile(self, probability: Array) -> Array:
        """A row for each entry of a column of probabilities."""

    @abstractmethod
    def chance_best(self) -> Array:
        """The chance that each arm's draw is the highest."""

    @abstractmethod
    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        """A row per draw."""

    @abstractmethod
    def moved(self, shift: Array, variance: Array) -> Law:
        """With each arm's mean shifted, and its variance raised by so much."""


class Independent(Law):
    """Arms whose means are independent, with known distribution functions."""

    def __init__(self, *parameters: Array) -> None:
        self.parameters = parameters

    @abstractmethod
    def cdf(self, x: Array) -> Array:
        """A row for each entry of a column of values."""

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return type(self)(*(np.repeat(values, draws, axis=0) for values in self.parameters)).draw(rng)

    def moved(self, shift: Array, variance: Array) -> Law:
        low, centre, high = self.quantile(special.ndtr(np.array([[-1.0], [0], [1]])))
        return Moved(self, centre, shift, _stretch(variance, (high - low) / 2))

    def chance_best(self) -> Array:
        """By quadrature over the highest draw, whose distribution function is the product of the arms'.

        Each cell's probability is shared out as the arms' log distribution functions rise across it. Cells are split
        until none holds much, so one very sure arm among vague ones is no trouble.
        """
        low, high = self.quantile(TAILS).max(axis=1)
        points = np.linspace(low, high, CELLS // 2)
        logs = self._log_cdf(points)
        for _ in range(MOST_ROUNDS):
            angles = np.arcsin(np.exp(logs.sum(axis=1) / 2))  # This scale keeps the cells in the tails small.
            pieces = np.minimum(np.diff(angles) * (CELLS * 2 / np.pi), MOST_PIECES).astype(int).clip(0)
            cell = np.repeat(np.arange(len(pieces)), pieces)
            rank = np.arange(1, len(cell) + 1) - (np.cumsum(pieces) - pieces)[cell]
            added = points[cell] + (points[cell + 1] - points[cell]) * rank / (pieces[cell] + 1)
            inside = (added > points[cell]) & (added < points[cell + 1])
            if not inside.any():
                break
            points = np.concatenate([points, added[inside]])
            order = points.argsort()
            points, logs = points[order], np.concatenate([logs, self._log_cdf(added[inside])])[order]
        rises = np.maximum(np.diff(logs, axis=0), 0)
        masses = np.maximum(np.diff(np.exp(logs.sum(axis=1))), 0)
        chances = (masses / np.maximum(rises.sum(axis=1), 1e-300)) @ rises
        return np.asarray(chances / chances.sum()) if chances.sum() > 0 else leaders(self.mean())

    def _log_cdf(self, points: Array) -> Array:
        return np.asarray(np.log(np.clip(self.cdf(points[:, None]), 1e-300, 1)))


def _stretch(variance: Array, spread: Array) -> Array:
    return np.asarray(np.sqrt(1 + variance / np.maximum(spread**2, 1e-300)))


class Moved(Independent):
    """Another law, stretched about its centre and shifted."""

    def __init__(self, law: Independent, centre: Array, shift: Array, stretch: Array) -> None:
        self._law, self._offset, self._stretch = law, centre * (1 - stretch) + shift, stretch

    def _move(self, x: Array) -> Array:
        return np.asarray(self._offset + self._stretch * x)

    def draw(self, rng: np.random.Generator) -> Array:
        return self._move(self._law.draw(rng))

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return self._move(self._law.sample(draws, rng))

    def mean(self) -> Array:
        return self._move(self._law.mean())

    def cdf(self, x: Array) -> Array:
        return self._law.cdf((x - self._offset) / self._stretch)

    def quantile(self, probability: Array) -> Array:
        return self._move(self._law.quantile(probability))


class Chances(Independent):
    """Beta(alpha, beta)."""

    def draw(self, rng: np.random.Generator) -> Array:
        alpha, beta = self.parameters
        return np.asarray(_pymc().draw_in_loop("Beta", rng, alpha=alpha, beta=beta))

    def mean(self) -> Array:
        alpha, beta = self.parameters
        return np.asarray(alpha / (alpha + beta)).ravel()

    def cdf(self, x: Array) -> Array:
        return np.asarray(special.betainc(*self.parameters, x.clip(0, 1)))

    def quantile(self, probability: Array) -> Array:
        return np.asarray(special.betaincinv(*self.parameters, probability))


class Rates(Independent):
    """Gamma(shape, rate)."""

    def draw(self, rng: np.random.Generator) -> Array:
        shape, rate = self.parameters
        return np.asarray(_pymc().draw_in_loop("Gamma", rng, alpha=shape, beta=rate))

    def mean(self) -> Array:
        shape, rate = self.parameters
        return np.asarray(shape / rate).ravel()

    def cdf(self, x: Array) -> Array:
        shape, rate = self.parameters
        return np.asarray(special.gammainc(shape, rate * x.clip(0)))

    def quantile(self, probability: Array) -> Array:
        shape, rate = self.parameters
        return np.asarray(special.gammaincinv(shape, probability) / rate)


class Means(Independent):
    """Student's t (freedom, centre, scale). An infinite scale marks an arm of which nothing is known."""

    def _contenders(self) -> tuple[Array, ...]:
        """An unknown arm competes as the leader's twin, so it gets a fair trial and not a whole batch."""
        _, centre, scale = self.parameters
        if not (unknown := np.isinf(scale)).any():
            return self.parameters
        leader = np.where(unknown, -np.inf, centre).argmax(axis=1)[:, None]
        return tuple(np.where(unknown, np.take_along_axis(x, leader, axis=1), x) for x in self.parameters)

    def draw(self, rng: np.random.Generator) -> Array:
        freedom, centre, scale = self._contenders()
        zero = np.zeros(centre.shape)
        standard = _pymc().draw_in_loop("StudentT", rng, nu=freedom, mu=zero, sigma=zero + 1)
        return np.where(np.isinf(scale), np.inf, centre + scale * standard)

    def mean(self) -> Array:
        _, centre, scale = self.parameters
        return np.where(np.isinf(scale), np.nan, centre).ravel()

    def cdf(self, x: Array) -> Array:
        freedom, centre, scale = self.parameters
        return np.asarray(special.stdtr(freedom, (x - centre) / scale))

    def quantile(self, probability: Array) -> Array:
        freedom, centre, scale = self.parameters
        return np.asarray(centre + scale * special.stdtrit(freedom, probability))

    def chance_best(self) -> Array:
        freedom, centre, scale = self._contenders()
        if np.isinf(scale).any():
            return leaders(scale[0])
        return Independent.chance_best(Means(freedom, centre - centre.max(), scale))

    def moved(self, shift: Array, variance: Array) -> Law:
        freedom, centre, scale = self.parameters
        return Means(freedom, centre + shift, np.sqrt(scale**2 + variance))


class Drawn(Law):
    """Joint draws from a fitted model, on a last axis. They are NaN for an arm that no fit has covered."""

    def __init__(self, draws: Array) -> None:
        self.draws = draws

    def draw(self, rng: np.random.Generator) -> Array:
        runs, _, size = self.draws.shape
        values = self.draws[np.arange(runs), :, rng.integers(size, size=runs)]
        return np.where(np.isnan(values).any(axis=1, keepdims=True), 0.0, values)

    def mean(self) -> Array:
        return np.asarray(self.draws[0].mean(axis=1))

    def quantile(self, probability: Array) -> Array:
        return np.asarray(np.quantile(self.draws[0], probability.ravel(), axis=1))

    def chance_best(self) -> Array:
        draws = self.draws[0].T
        return np.asarray(leaders(np.zeros(draws.shape) if np.isnan(draws).any() else draws).mean(axis=0))

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        return np.asarray(self.draws[0].T[:draws])

    def moved(self, shift: Array, variance: Array) -> Law:
        centre, stretch = self.mean()[:, None], _stretch(variance, self.draws[0].std(axis=1))[:, None]
        return Drawn(centre + shift[:, None] + stretch * (self.draws - centre))
