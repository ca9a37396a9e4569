"""Drawing from, and ranking, the posteriors of the arms' mean rewards.

Parameters have a row per run and a column per arm. ``draw`` serves every run at once, and the rest describe one run.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import scipy

from suite.conjugate.posteriors import BetaPosterior, GammaPosterior, StudentPosterior
from suite.conjugate.quadrature import chance_highest, following_highest
from suite.core.arrays import Array

if TYPE_CHECKING:
    from suite.core._pymc import Tensor

TAILS = np.array([[1e-7], [1 - 1e-9]])


class FittedDraws(NamedTuple):
    """Joint draws from a fitted model, on a last axis. They are NaN for an arm that no fit has covered."""

    draws: Array

    def mean(self) -> Array:
        return np.asarray(self.draws.mean(axis=2))

    def quantile(self, probability: Array) -> Array:
        return np.asarray(np.quantile(self.draws[0], probability.ravel(), axis=1))

    def draw(self, rng: np.random.Generator) -> Array:
        runs, _, size = self.draws.shape
        values = self.draws[np.arange(runs), :, rng.integers(size, size=runs)]
        return np.where(np.isnan(values).any(axis=1, keepdims=True), 0.0, values)

    def declare(self, name: str) -> Tensor:
        from suite.core._pymc import resampled

        return resampled(name, self.draws[0].T)


ArmPosterior: TypeAlias = BetaPosterior | GammaPosterior | StudentPosterior | FittedDraws


def leaders(scores: Array) -> Array:
    """Equal shares for the highest scores of each row."""
    top = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(top / top.sum(axis=-1, keepdims=True))


def contenders(posterior: StudentPosterior) -> StudentPosterior:
    """An unknown arm competes as the leader's twin, so it gets a fair trial and not a whole batch."""
    if not (unknown := np.isinf(posterior.scale)).any():
        return posterior
    leader = np.where(unknown, -np.inf, posterior.centre).argmax(axis=1)[:, None]
    return StudentPosterior(*(np.where(unknown, np.take_along_axis(x, leader, axis=1), x) for x in posterior))


def draw(posterior: ArmPosterior, rng: np.random.Generator) -> Array:
    """One value of each arm's mean, for each run."""
    return (contenders(posterior) if isinstance(posterior, StudentPosterior) else posterior).draw(rng)


def sample(posterior: ArmPosterior, draws: int, rng: np.random.Generator) -> Array:
    """A row per draw."""
    if isinstance(posterior, FittedDraws):
        return np.asarray(posterior.draws[0].T[:draws])
    return type(posterior)(*(np.repeat(values, draws, axis=0) for values in posterior)).draw(rng)


def chance_best(posterior: ArmPosterior, shift: Array | float = 0.0, variance: Array | None = None) -> Array:
    """The chance that each arm's draw is the highest, once its mean is shifted and its variance raised by so much."""
    if isinstance(posterior, FittedDraws):
        draws = posterior.draws[0].T
        if variance is not None:
            centre = draws.mean(axis=0)
            draws = centre + shift + _stretch(variance, draws.std(axis=0)) * (draws - centre)
        return np.asarray(leaders(np.zeros(draws.shape) if np.isnan(draws).any() else draws).mean(axis=0))
    if isinstance(posterior, StudentPosterior):
        scale = posterior.scale if variance is None else np.sqrt(posterior.scale**2 + variance)
        freedom, centre, scale = contenders(StudentPosterior(posterior.freedom, posterior.centre + shift, scale))
        if np.isinf(scale).any():
            return leaders(scale[0])
        posterior = StudentPosterior(freedom, centre - centre.max(), scale)
    elif variance is not None:
        low, centre, high = posterior.quantile(scipy.special.ndtr(np.array([[-1.0], [0], [1]])))
        cdf, stretch = posterior.cdf, _stretch(variance, (high - low) / 2)
        offset = centre * (1 - stretch) + shift
        return _integrated(lambda x: cdf((x - offset) / stretch), offset + stretch * posterior.quantile(TAILS))
    return _integrated(posterior.cdf, posterior.quantile(TAILS))


def _integrated(cdf: Callable[[Array], Array], tails: Array) -> Array:
    chances = chance_highest(following_highest(cdf, *tails.max(axis=1)))
    return np.asarray(chances / chances.sum()) if chances.sum() > 0 else leaders(tails.mean(axis=0))


def _stretch(variance: Array, spread: Array) -> Array:
    return np.asarray(np.sqrt(1 + variance / np.maximum(spread**2, 1e-300)))
