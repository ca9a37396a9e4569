"""Beta and Student posteriors as curves. Summing the density is far quicker than SciPy's functions at large counts."""

import math

import numpy as np
from scipy import special

from suite.ab.posteriors.curves import HALF_SINH, KNOT, KNOT_SLOPE, LOGISTIC, SCORE, SCORE_SLOPE, Curve
from suite.conjugate.posteriors import BetaPosterior, StudentPosterior
from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing

FINEST_STEP, WIDEST_STEP = 0.06, 0.3  # In standard deviations. Large counts leave the curve nearly straight.
BEND_STEP = 0.12  # In logits. Under a weak prior, the density bends within a small part of a standard deviation.
LAST_DEVIANCE = 9.0**2
LEAST_SHAPE = 1e-12
MOST_KNOTS = 1000  # On each side of the mode. The least shape takes about 500.
GAUSS_NODE = 0.15**0.5  # Of the three-point rule, from the middle of an interval of width 1.


def tabulated(posterior: BetaPosterior | StudentPosterior) -> Curve:
    """The posterior's curve. Student's t is sqrt(freedom) x sinh(u / 2), where u is the logit of a symmetric Beta."""
    if isinstance(posterior, BetaPosterior):
        return Curve(_logit_table(float(posterior.alpha), float(posterior.beta)), LOGISTIC)
    freedom, centre, scale = map(float, posterior)
    return Curve(_logit_table(freedom / 2, freedom / 2), HALF_SINH, centre, scale * math.sqrt(freedom))


def _logit_table(alpha: float, beta: float) -> Array:
    small, large = max(min(alpha, beta), LEAST_SHAPE), max(alpha, beta)
    step = min(FINEST_STEP * max(small, 1) ** 0.375, WIDEST_STEP)
    table = sparing(_march, int(60 / step))(small, large, step, 1.0 if alpha <= beta else -1.0)
    scores = table[SCORE]
    np.copysign(special.ndtri(np.abs(scores)), scores, out=scores)
    table[SCORE_SLOPE] *= np.exp(scores * scores / 2)
    np.reciprocal(table[SCORE_SLOPE], out=table[KNOT_SLOPE])
    return table


@kernel
def _log_density(small: float, large: float, t: float) -> float:
    """Of the logit, at t from its mode, and relative to the mode. This form keeps its precision at any count."""
    return small * t - (small + large) * math.log1p(small / (small + large) * math.expm1(t))


@kernel
def _march(small: float, large: float, step: float, mirror: float) -> Array:
    """Step out from the mode, summing the density of the logit of Beta(small, large) by Gauss's rule.

    The table is left with each knot's nearer tail (negative below the median) and its density x sqrt(2 pi).
    """
    mode, share = math.log(small / large), small / (small + large)
    knots, densities, masses = np.empty(2 * MOST_KNOTS + 1), np.empty(2 * MOST_KNOTS + 1), np.empty(2 * MOST_KNOTS + 2)
    knots[MOST_KNOTS], densities[MOST_KNOTS] = mode, 1.0
    first, last, total = MOST_KNOTS, MOST_KNOTS, 0.0
    for side in range(-1, 2, 2):  # The mass at a place lies between the knot before it and its own.
        at, t, deviance, fall, rate = MOST_KNOTS, 0.0, 0.0, 1.0, math.sqrt(large * share)
        while deviance < LAST_DEVIANCE and 0 < at < 2 * MOST_KNOTS:
            width = min(step / rate, BEND_STEP * (1 + min(abs(t), max(side * (mode + t), 0.0))))
            mass = 0.0
            for node in range(-1, 2):
                density = math.exp(_log_density(small, large, t + side * width * (0.5 + node * GAUSS_NODE)))
                mass += width * density * (5 if node else 8) / 18
            masses[max(at, at + side)] = mass
            at, t, total = at + side, t + side * width, total + mass
            deviance, grown = -2 * _log_density(small, large, t), math.expm1(t)
            knots[at], densities[at] = mode + t, math.exp(-deviance / 2)
            fall = large * share * abs(grown) / (1 + share * grown)
            rate = fall / math.sqrt(deviance)
        masses[max(at, at + side)] = densities[at] / fall
        first, last, total = min(first, at), at, total + densities[at] / fall
    size = last - first + 1
    table = np.empty((4, size))
    for side in range(-1, 2, 2):  # Each tail is summed from its own end, so that it isn't rounded away.
        tail = 0.0
        for done in range(size):
            at = first + done if side < 0 else last - done
            tail += masses[max(at, at + side)] / total
            if tail > 0.75:
                break
            place = at - first if mirror > 0 else last - at
            table[KNOT, place] = mirror * knots[at]
            table[SCORE, place] = mirror * side * (tail if tail <= 0.5 else tail - 1)
            table[SCORE_SLOPE, place] = densities[at] / total * math.sqrt(2 * math.pi)
    return table
