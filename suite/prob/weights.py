"""Importance weights, held as logarithms."""

import math
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.intervals import student_margin

FEWEST_EFFECTIVE = 30


def normalised(log_weights: Array) -> Array:
    """Weights that sum to one. At least one must be above 0."""
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(weights: Array) -> float:
    """Kish's effective sample size: how many equal weights would be as precise."""
    scaled = weights / top if (top := weights.max(initial=0)) else weights
    return float(scaled.sum() ** 2 / (scaled @ scaled)) if top else 0.0


def log_mean(log_weights: Array) -> tuple[float, float]:
    """The log of the mean weight, which estimates log Z, and its standard error."""
    weights = np.exp(log_weights - (top := log_weights.max()))
    spread = weights.std() / weights.mean() / math.sqrt(max(len(weights) - 1, 1))
    return float(top + math.log(weights.mean())), float(spread)


def check_collapse(weights: Array) -> Check:
    """Whether a few draws hold nearly all the weight, in which case their standard error can't be trusted either."""
    size = effective_size(weights)
    passed = size >= min(FEWEST_EFFECTIVE, 0.9 * len(weights))
    message = f"The {len(weights):,} weighted draws count as {size:,.0f} equal ones (floor {FEWEST_EFFECTIVE})."
    return Check("weights", passed, message, invalidates=not passed)


class WeightedMean(NamedTuple):
    """An estimate, its standard error, and how many equally weighted values it is worth."""

    value: float
    standard_error: float
    effective_size: float

    def interval(self, level: float = 0.95, *, share: bool = False) -> tuple[float, float]:
        """Student's t interval, which is unbounded if the values never varied.

        ``share`` marks a mean of zeros and ones. That gets Wilson's interval.
        """
        score = float(student_margin(1, self.effective_size, level))
        if share and 0 <= self.value <= 1:
            spread = self.value * (1 - self.value)
            size = spread / self.standard_error**2 if spread and self.standard_error else math.inf
            # When ones are rare, the heaviest rows often have none, and the error then looks far too small.
            low, high = wilson(self.value, min(size, self.effective_size), score)
            return float(low), float(high)
        half = score * self.standard_error or math.inf
        return self.value - half, self.value + half


def weighted_mean(values: Array, weights: Array | None = None) -> WeightedMean:
    """The self-normalised mean, with the delta method's error. At least one weight must be above 0."""
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    origin = values[shares.argmax()]  # Measured from here, equal values have no spread at all.
    offset = float(shares @ (values - origin))
    deviations, size = shares * (values - origin - offset), effective_size(shares)
    scale = float(np.abs(deviations).max()) or 1.0
    error = scale * float(np.linalg.norm(deviations / scale)) * math.sqrt(size / max(size - 1, 1))
    return WeightedMean(float(origin + offset), error, size)


def wilson(share: float | Array, size: float | Array, score: float) -> tuple[Array, Array]:
    """Wilson's interval for a share of ``size`` trials, ``score`` standard errors to each side."""
    pull = score**2 / size
    centre, half = (share + pull / 2) / (1 + pull), np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)
