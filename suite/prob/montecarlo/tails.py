"""Whether an average's standard error can be believed."""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.prob.weights import effective_size, normalised

FEWEST_VARYING = 10
FEWEST_IN_TAIL = 10
ROUNDING = 1e-9


def _tail_length(n: int) -> int:
    return int(min(n / 5, 3 * math.sqrt(n)))


def pareto_shape(sizes: Array) -> float | None:
    """The shape k of a generalised Pareto fitted to the largest values, or None if they are too few or alike.

    Moments of order 1/k and above are infinite. The estimator is Zhang and Stephens's.
    """
    if (length := _tail_length(len(sizes))) < FEWEST_IN_TAIL:
        return None
    top = np.sort(np.partition(sizes, -length - 1)[-length - 1 :])
    excess = (top - top[0])[top > top[0] * (1 + ROUNDING)]
    if len(np.unique(excess)) < FEWEST_IN_TAIL:
        return None
    excess /= excess[-1]
    points = 30 + math.isqrt(len(excess))
    quartile = max(excess[len(excess) // 4], 1e-300)
    rates = 1 + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    rates = rates[rates != 0]
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = rates @ normalised(len(excess) * (np.log(-rates / shapes) - shapes - 1))
    return float(np.log1p(-rate * excess).mean())


def check_tail(sizes: Array, what: str) -> Check:
    """Fails where the variance looks infinite: k is above 1/2 by more than its noise."""
    if (shape := pareto_shape(sizes)) is None:
        return Check(f"tail of the {what}", True, f"The largest {what} are too few or too alike to show a heavy tail.")
    limit = min(0.7, 0.5 + 1 / math.sqrt(_tail_length(len(sizes))))
    message = f"The tail of the {what} has Pareto shape {shape:.2f} (limit {limit:.2f})."
    if shape <= limit:
        return Check(f"tail of the {what}", True, message)
    advice = "Use a proposal with heavier tails." if what == "weights" else "The mean itself may not exist."
    return Check(f"tail of the {what}", False, f"{message} Their variance looks infinite. {advice}", invalidates=True)


def check_variation(deviations: Array) -> Check:
    """Fails for an event that was seen a handful of times or never, whose sample variance means nothing."""
    top = np.abs(deviations).max()
    size = effective_size((deviations / top) ** 2) if top else 0.0
    if size >= FEWEST_VARYING:
        return Check("variation", True, f"The standard error rests on about {size:,.0f} draws.")
    seen = f"The standard error would rest on about {size:.0f} of the draws" if top else "Every draw gave one value"
    advice = "For a rare event, draw more, or use importance sampling with a proposal that makes it common."
    return Check("variation", False, f"{seen}. {advice}", invalidates=True)
