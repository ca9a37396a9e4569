"""Arms compared: by quadrature where their posteriors are independent, and from draws where they are not.

Arms are positions, and the control is 0. Both classes give each arm's chance of being ``best`` and its expected
``loss``, the chance that one ``beats`` another and its normal ``score``, and quantiles at normal scores of an arm's
``difference`` from the control and its ``lift``.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from suite.ab.posteriors.bootstrap import WIDEST_SCORE
from suite.ab.posteriors.means import ArmPosterior
from suite.conjugate.quadrature import between, extrapolated, log_of
from suite.core.arrays import Array

KNOTS = np.linspace(-WIDEST_SCORE, WIDEST_SCORE, 17)
SCORES = np.linspace(-7, 7, 29)
SHARES = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
NEGLIGIBLE = 1e-3  # A mean "may be zero" when more of its posterior than this is on the far side of zero.
WIDEST_RATIO = 10  # So may one whose plausible values span more than this factor.


class Integrated:
    """Quadrature between the quantiles of every arm, so a narrow posterior is never stepped over."""

    def __init__(self, arms: Sequence[ArmPosterior], lower_is_better: bool) -> None:
        self._arms = arms
        self._points = [arm.at(SCORES) for arm in arms]
        x, weights = between(np.unique([arm.at(KNOTS) for arm in arms]))
        worse = np.array([arm.cdf(x) for arm in arms]).T
        if lower_is_better:
            worse, weights = 1 - worse[::-1], weights[::-1]
        self._logs = log_of(worse)
        self.best = extrapolated(self._logs)
        self._pairs = {(0, 1): self.best} if len(arms) == 2 else {}
        self.loss = weights @ (worse * -np.expm1(self._logs.sum(axis=1, keepdims=True) - self._logs))
        negative = float(arms[0].cdf(np.zeros(1))[0])
        self._sign = 1 if negative < 0.5 else -1
        self._crosses = min(negative, 1 - negative)
        self.control_may_be_zero = self._crosses > NEGLIGIBLE or _vague(self._points[0][np.abs(SCORES) == 2])

    def beats(self, arm: int, other: int) -> float:
        if (pair := (min(arm, other), max(arm, other))) not in self._pairs:
            self._pairs[pair] = extrapolated(self._logs[:, pair])
        return float(self._pairs[pair][int(arm > other)])

    def score(self, arm: int, other: int) -> float:
        if self.beats(other, arm) > self.beats(arm, other):
            return -self._lead(other, arm)
        return self._lead(arm, other)

    def _lead(self, arm: int, other: int) -> float:
        if (score := float(-_probit(self.beats(other, arm)))) < SCORES[-1]:
            return score
        # The quadrature ends here, so the score goes on in proportion to the gap.
        low, high = sorted((self._points[arm], self._points[other]), key=lambda points: points[len(SCORES) // 2])
        middles = low[len(SCORES) // 2], high[len(SCORES) // 2]
        return float(
            SCORES[-1] * max((middles[1] - middles[0]) / np.hypot(low[-1] - middles[0], middles[1] - high[0]), 1)
        )

    def difference(self, arm: int, scores: Array) -> Array:
        control, treated = self._points[0], self._points[arm]

        def cdf(gap: Array) -> Array:  # Averaging over the narrower arm keeps the integrand smooth.
            if _width(control) <= _width(treated):
                return self._averaged(arm, control + gap[:, None])
            return 1 - self._averaged(0, treated - gap[:, None])

        return _quantiles(cdf, treated[:, None] - control, scores)

    def lift(self, arm: int, scores: Array) -> Array:
        control, treated = self._points[0], self._points[arm]
        size = np.maximum(np.abs(control), 1e-12 * np.abs(control).max())
        middle = len(SCORES) // 2
        over_control = self._crosses > 1e-9 or _width(control) * abs(treated[middle]) <= _width(treated) * size[middle]

        def cdf(lift: Array) -> Array:
            if over_control:
                return self._averaged(arm, control + lift[:, None] * size)
            ratio = 1 + self._sign * lift
            below = self._averaged(0, treated / np.where(ratio == 0, 1e-200, ratio)[:, None])
            return np.where(ratio >= 0, 1 - below, below)

        return _quantiles(cdf, (treated[:, None] - control) / size, scores)

    def _averaged(self, arm: int, x: Array) -> Array:
        return np.asarray(self._arms[arm].cdf(x) @ SHARES)


def _vague(ends: Array) -> bool:
    return bool(np.abs(ends).max() > WIDEST_RATIO * np.abs(ends).min())


def _width(points: Array) -> float:
    return float(points[len(SCORES) // 2 + 2] - points[len(SCORES) // 2 - 2])


def _probit(probability: Array | float) -> Array:
    return np.asarray(special.ndtri(np.clip(probability, 1e-15, 1 - 1e-15)))


def _quantiles(cdf: Callable[[Array], Array], grid: Array, scores: Array) -> Array:
    """Invert a CDF by the Illinois method on the probit scale, from brackets that a coarse joint grid gives."""
    scores = np.clip(scores, -5.5, 5.5)
    order = np.argsort(grid, axis=None)
    levels = _probit(np.cumsum(np.outer(SHARES, SHARES).ravel()[order]))
    ends = np.searchsorted(levels, [scores - 0.7, scores + 0.7]).clip(0, grid.size - 1)
    old, new = grid.ravel()[order][ends]
    old_miss, new_miss = _probit(cdf(old)) - scores, _probit(cdf(new)) - scores
    for _ in range(60):
        moving = (np.abs(new_miss) > 1e-5) & (new_miss != old_miss)
        if not moving.any():
            break
        guess = new - np.where(moving, new_miss * (new - old) / np.where(moving, new_miss - old_miss, 1), 0)
        miss = _probit(cdf(guess)) - scores
        crossed = miss * new_miss < 0
        old, old_miss = np.where(crossed, new, old), np.where(crossed, new_miss, old_miss / 2)
        new, new_miss = guess, miss
    return np.asarray(new)


class Sampled:
    """The same figures from joint draws, one column per arm."""

    def __init__(self, draws: Array, lower_is_better: bool) -> None:
        self._draws = draws
        self._goodness = goodness = -draws if lower_is_better else draws
        top = goodness.max(axis=1, keepdims=True)
        self.best = ((goodness == top) / (goodness == top).sum(axis=1, keepdims=True)).mean(axis=0)
        self.loss = (top - goodness).mean(axis=0)
        crosses = min((draws[:, 0] <= 0).mean(), (draws[:, 0] >= 0).mean())
        self.control_may_be_zero = bool(crosses > NEGLIGIBLE) or _vague(np.quantile(draws[:, 0], special.ndtr([-2, 2])))

    def beats(self, arm: int, other: int) -> float:
        return float(1 + np.sign(self._goodness[:, arm] - self._goodness[:, other]).mean()) / 2

    def score(self, arm: int, other: int) -> float:
        if self.beats(other, arm) > 0:
            return float(-_probit(self.beats(other, arm)))
        gap = self._goodness[:, arm] - self._goodness[:, other]  # No draw reaches this far into the tail.
        return float(max(gap.mean() / max(gap.std(), 1e-12 * gap.mean()), -_probit(1 / len(gap))))

    def difference(self, arm: int, scores: Array) -> Array:
        return np.asarray(np.quantile(self._draws[:, arm] - self._draws[:, 0], special.ndtr(scores)))

    def lift(self, arm: int, scores: Array) -> Array:
        return np.asarray(np.quantile(relative(self._draws[:, arm], self._draws[:, 0]), special.ndtr(scores)))


def relative(treated: Array, control: Array) -> Array:
    """Draws of the lift. A control of exactly zero gives a huge lift, not an undefined one."""
    return np.asarray((treated - control) / np.maximum(np.abs(control), 1e-100))
