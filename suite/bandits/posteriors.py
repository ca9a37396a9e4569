"""Drawing from, and ranking, the posteriors of the arms' mean rewards.

Parameters have a row per run and a column per arm. ``draw`` serves every run at once, and the rest describe one run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import scipy

from suite.bandits import shares
from suite.conjugate.posteriors import BetaPosterior, GammaPosterior, StudentPosterior
from suite.conjugate.quadrature import chance_highest, following_highest
from suite.core.arrays import Array
from suite.core.compiled import sparing

if TYPE_CHECKING:
    from suite.core._pymc import Tensor

TAILS = np.array([[1e-7], [1 - 1e-9]])
NORMAL_FREEDOM = 1e9
_SCORES = np.linspace(-7, 7, 141)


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


class LogOddsPosterior(NamedTuple):
    """Of a chance whose log odds are normal: a Student's with infinite ``freedom``. An infinite scale is no news."""

    freedom: Array
    centre: Array
    scale: Array

    def mean(self) -> Array:
        known, weights = np.where(np.isinf(self.scale), np.nan, self.scale), np.exp(-(_SCORES**2) / 2)
        chances = scipy.special.expit(self.centre[..., None] + known[..., None] * _SCORES)
        return np.asarray(chances @ weights / weights.sum())

    def quantile(self, probability: Array) -> Array:
        return np.asarray(scipy.special.expit(self.centre + self.scale * scipy.special.ndtri(probability)))

    def draw(self, rng: np.random.Generator) -> Array:
        return np.asarray(scipy.special.expit(self.log_odds(rng)))

    def log_odds(self, rng: np.random.Generator) -> Array:
        return np.where(np.isinf(self.scale), np.inf, self.centre + self.scale * rng.standard_normal(self.scale.shape))


ArmPosterior: TypeAlias = BetaPosterior | GammaPosterior | StudentPosterior | LogOddsPosterior | FittedDraws


def of_arms(posterior: ArmPosterior, arms: Sequence[int] | None) -> ArmPosterior:
    """Only these arms', or for None all of them."""
    return posterior if arms is None else type(posterior)(*(values.take(arms, axis=1) for values in posterior))


def leaders(scores: Array) -> Array:
    """Equal shares for the highest scores of each row."""
    top = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(top / top.sum(axis=-1, keepdims=True))


def contenders(posterior: StudentPosterior) -> StudentPosterior:
    """An unknown arm competes as the leader's twin, so it gets a fair trial and not a whole batch."""
    if not np.isinf(posterior.scale).any():
        return posterior
    parts = np.array(posterior, float)
    sparing(shares.pair_unknown, parts.size)(parts[0], parts[1], parts[2], parts.shape[2])
    return StudentPosterior(*parts)


def draw(posterior: ArmPosterior, rng: np.random.Generator) -> Array:
    """One score for each run and arm, which ranks the arms as a draw of their means does."""
    if isinstance(posterior, LogOddsPosterior):  # Chances near 1 would tie.
        return LogOddsPosterior(*contenders(StudentPosterior(*posterior))).log_odds(rng)
    return (contenders(posterior) if isinstance(posterior, StudentPosterior) else posterior).draw(rng)


def sample(posterior: ArmPosterior, draws: int, rng: np.random.Generator) -> Array:
    """A row per draw."""
    if isinstance(posterior, FittedDraws):
        return np.asarray(posterior.draws[0].T[:draws])
    return type(posterior)(*(np.repeat(values, draws, axis=0) for values in posterior)).draw(rng)


def chances_of(posterior: ArmPosterior) -> Array:
    """The chance that each arm's draw is the highest."""
    found = None
    if isinstance(posterior, (StudentPosterior, LogOddsPosterior)):
        found = shares.shares(shares.STUDENT, *contenders(StudentPosterior(*posterior)))
    elif not isinstance(posterior, FittedDraws):
        family = shares.BETA if isinstance(posterior, BetaPosterior) else shares.GAMMA
        found = shares.shares(family, posterior[0], posterior[1], posterior[1])
    return chance_best(posterior) if found is None else found


def chance_best(posterior: ArmPosterior, shift: Array | float = 0.0, variance: Array | None = None) -> Array:
    """``chances_of`` for any posterior at all, once each mean is shifted and its variance raised by so much."""
    if isinstance(posterior, LogOddsPosterior):
        rate = scipy.special.expit(posterior.centre).clip(1e-6, 1 - 1e-6)
        slope = np.where(np.isinf(posterior.scale), 0.25, rate * (1 - rate)).max()
        normal = StudentPosterior(np.full(rate.shape, NORMAL_FREEDOM), posterior.centre, posterior.scale)
        return chance_best(normal, shift / slope, None if variance is None else variance / slope**2)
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
