"""Arms compared: by quadrature where their posteriors are independent, and from draws where they are not.

Arms are positions, and the control is 0. Both classes give each arm's chance of being ``best`` and its expected
``loss``, the chance that one ``beats`` another and its normal ``score``, and quantiles at normal scores of an arm's
``difference`` from the control and its ``lift``.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from suite.ab.posteriors.bootstrap import Bootstrap
from suite.ab.posteriors.curves import MIDDLE, ONE_SCORE, SCORES, WIDEST_SCORE, gap_quantiles, probit
from suite.ab.posteriors.means import ArmPosterior
from suite.ab.posteriors.tabulated import tabulated
from suite.conjugate.quadrature import covering, extrapolated, log_of
from suite.core.arrays import Array

KNOTS = np.concatenate([[-WIDEST_SCORE, -7.6], SCORES, [7.6, WIDEST_SCORE]])
NEGLIGIBLE = 1e-3  # A mean "may be zero" when more of its posterior than this is on the far side of zero.
WIDEST_RATIO = 10  # So may one whose plausible values span more than this factor.


class Integrated:
    """Quadrature between the quantiles of every arm, so a narrow posterior is never stepped over."""

    def __init__(self, arms: Sequence[ArmPosterior], lower_is_better: bool) -> None:
        self._curves = [arm.curve if isinstance(arm, Bootstrap) else tabulated(arm) for arm in arms]
        quantiles = np.array([curve.at(KNOTS) for curve in self._curves])
        self._points = quantiles[:, 2:-2]
        x, weights = covering(quantiles)
        scores = np.array([curve.scores(x) for curve in self._curves])
        if lower_is_better:
            scores, weights = -scores[:, ::-1], weights[::-1]
        worse = special.ndtr(scores)
        self._logs = log_of(worse)
        self.best = extrapolated(self._logs.T)
        self.loss = (worse - worse.prod(axis=0)) @ weights
        self._pairs = {(0, 1): self.best} if len(arms) == 2 else {}

    @cached_property
    def control_may_be_zero(self) -> bool:
        crosses = special.ndtr(-abs(self._curves[0].scores(np.zeros(1))[0]))
        low, high = self._points[0, MIDDLE - 2 * ONE_SCORE], self._points[0, MIDDLE + 2 * ONE_SCORE]
        return bool(crosses > NEGLIGIBLE) or _vague(low, high)

    def beats(self, arm: int, other: int) -> float:
        if (pair := (min(arm, other), max(arm, other))) not in self._pairs:
            # Every arm is compared with the control, which is quicker all at once.
            pairs = [pair] if pair[0] else [(0, treated) for treated in range(1, len(self._curves))]
            self._pairs.update(zip(pairs, extrapolated(self._logs[np.array(pairs)].swapaxes(1, 2)), strict=True))
        return float(self._pairs[pair][int(arm > other)])

    def score(self, arm: int, other: int) -> float:
        if self.beats(other, arm) > self.beats(arm, other):
            return -self._lead(other, arm)
        return self._lead(arm, other)

    def _lead(self, arm: int, other: int) -> float:
        if (score := -probit(self.beats(other, arm))) < SCORES[-1]:
            return score
        # The quadrature ends here, so the score goes on in proportion to the gap.
        low, high = sorted((self._points[arm], self._points[other]), key=lambda points: points[MIDDLE])
        reach = np.hypot(low[-1] - low[MIDDLE], high[MIDDLE] - high[0])
        return float(SCORES[-1] * max((high[MIDDLE] - low[MIDDLE]) / reach, 1))

    def difference(self, arm: int, scores: Array) -> Array:
        return gap_quantiles(self._curves[0], self._curves[arm], (self._points[0], self._points[arm]), scores, False)

    def lift(self, arm: int, scores: Array) -> Array:
        return gap_quantiles(self._curves[0], self._curves[arm], (self._points[0], self._points[arm]), scores, True)


def _vague(low: float, high: float) -> bool:
    return bool(max(abs(low), abs(high)) > WIDEST_RATIO * min(abs(low), abs(high)))


class Sampled:
    """The same figures from joint draws, one column per arm."""

    def __init__(self, draws: Array, lower_is_better: bool) -> None:
        self._draws = draws
        self._goodness = goodness = -draws if lower_is_better else draws
        top = goodness.max(axis=1, keepdims=True)
        self.best = ((goodness == top) / (goodness == top).sum(axis=1, keepdims=True)).mean(axis=0)
        self.loss = (top - goodness).mean(axis=0)
        crosses = min((draws[:, 0] <= 0).mean(), (draws[:, 0] >= 0).mean())
        low, high = np.quantile(draws[:, 0], special.ndtr([-2, 2]))
        self.control_may_be_zero = bool(crosses > NEGLIGIBLE) or _vague(low, high)

    def beats(self, arm: int, other: int) -> float:
        return float(1 + np.sign(self._goodness[:, arm] - self._goodness[:, other]).mean()) / 2

    def score(self, arm: int, other: int) -> float:
        if self.beats(other, arm) > 0:
            return -probit(self.beats(other, arm))
        gap = self._goodness[:, arm] - self._goodness[:, other]  # No draw reaches this far into the tail.
        return float(max(gap.mean() / max(gap.std(), 1e-12 * gap.mean()), -probit(1 / len(gap))))

    def difference(self, arm: int, scores: Array) -> Array:
        return np.asarray(np.quantile(self._draws[:, arm] - self._draws[:, 0], special.ndtr(scores)))

    def lift(self, arm: int, scores: Array) -> Array:
        return np.asarray(np.quantile(relative(self._draws[:, arm], self._draws[:, 0]), special.ndtr(scores)))


def relative(treated: Array, control: Array) -> Array:
    """Draws of the lift. A control of exactly zero gives a huge lift, not an undefined one."""
    return np.asarray((treated - control) / np.maximum(np.abs(control), 1e-100))
