"""The z score of a difference from counts or summaries alone, which no prior can help."""

import math

import numpy as np
from scipy import special

from suite.ab.metrics import Metric
from suite.core.names import Label
from suite.data import Tally

FEW_EVENTS = 30  # Expected in the smaller arm. Below this, the normal approximation to their count fails.


def plain_score(metric: Metric, arm: Label, other: Label) -> float:
    """The z score of arm - other from counts or summaries alone."""
    one, two = metric.arms[arm], metric.arms[other]
    if metric.is_binary:
        rate = (one.mean * one.n + two.mean * two.n) / (one.n + two.n)
        variance = rate * (1 - rate) * (1 / one.n + 1 / two.n)
    else:
        variance = gap_variance(one.variance, one.n, two.variance, two.n)
    gap = one.mean - two.mean
    score = gap / math.sqrt(variance) if variance > 0 else math.copysign(math.inf, gap) if gap else 0.0
    if metric.is_binary and abs(score) > 1 and min(rate, 1 - rate) * min(one.n, two.n) < FEW_EVENTS:
        return math.copysign(min(abs(score), _exact_score(one, two)), score)
    return score


def gap_variance(variance: float, n: int, other_variance: float, other_n: int) -> float:
    """The variance of a difference of means. A small arm that missed the tail looks calm, so the pooled one counts."""
    pooled = (n * variance + other_n * other_variance) / (n + other_n)
    return max(variance / n + other_variance / other_n, pooled * (1 / n + 1 / other_n))


def _exact_score(one: Tally, two: Tally) -> float:
    """The size of the z score that has the mid-p of Fisher's exact test."""
    small, large = sorted((one, two), key=lambda arm: arm.n)
    seen, total = round(small.mean * small.n), round(small.mean * small.n + large.mean * large.n)
    if 2 * total > small.n + large.n:
        seen, total = small.n - seen, small.n + large.n - total
    k = np.arange(max(total - large.n, 0), min(total, small.n, seen + 10 * FEW_EVENTS) + 1)
    logs = -sum(special.gammaln(1 + x) for x in (k, small.n - k, total - k, large.n - total + k))
    side = np.sign(k - seen) * np.sign(seen - total * small.n / (small.n + large.n))
    return float(-special.ndtri_exp(special.logsumexp(logs, b=(1 + side) / 2) - special.logsumexp(logs)))
