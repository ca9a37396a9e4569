"""Each arm's chance of the highest draw, quickly enough to log with every choice.

Every posterior is taken on a scale where it is smooth and unbounded: log odds, logs, or as it is. The points are even
in u, where the value is centre + reach * sinh(u). So they are close at the surest arm and spread out towards the
tails of vague ones, and the trapezoid rule keeps its accuracy. Only densities are needed, and they are cheap.
"""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel, sparing

BETA, GAMMA, STUDENT = range(3)
TAIL = 12.0  # Each posterior is cut off where about exp(-TAIL) / 10 of it is left.
STEP = 0.95  # The most that points lie apart, in units of the spread of any arm that is near them.
REACH = 3.0
MOST_POINTS = 20_000
LARGEST_SHAPE = 1e9  # Above this, rounding swamps a log density.
FEWEST_DEGREES = 1.5  # Below this, a Student's tails are too long to follow.
NEARLY_NORMAL = 1e4
_CENTRE, _SPREAD, _LOW, _HIGH, _CONSTANT, _ABOVE, _DENSITY, _BELOW = range(8)


def shares(family: int, first: Array, second: Array, third: Array) -> Array | None:
    """From one row of each of a family's parameters, or None for a posterior that is too extreme for this rule."""
    found = np.zeros(arms := first.shape[1])
    return found if sparing(integrate, 150 * arms)(family, first, second, third, found) else None


def picked(chances: Array, uniform: float) -> int:
    """The position at which the chances add up to more than a uniform draw."""
    return sparing(_pick, len(chances))(chances, uniform)


@kernel
def pair_unknown(freedom: Array, centre: Array, scale: Array, arms: int) -> None:
    """Make each of the first ``arms`` whose scale is infinite the leader's twin, in place."""
    for run in range(len(scale)):
        leader = -1
        for arm in range(arms):
            if scale[run, arm] < math.inf and (leader < 0 or centre[run, arm] > centre[run, leader]):
                leader = arm
        for arm in range(arms if leader >= 0 else 0):
            if scale[run, arm] == math.inf:
                freedom[run, arm], centre[run, arm] = freedom[run, leader], centre[run, leader]
                scale[run, arm] = scale[run, leader]


@kernel
def _pick(chances: Array, uniform: float) -> int:
    last = 0
    for at in range(len(chances)):
        if chances[at] > 0:
            last, uniform = at, uniform - chances[at]
            if uniform < 0:
                break
    return last


@kernel
def integrate(family: int, first: Array, second: Array, third: Array, found: Array) -> bool:
    """Add the chances to ``found``, which starts at 0, and say whether that could be done."""
    arms, low = len(found), -math.inf
    table = np.zeros((arms, 8))
    for arm in range(arms):
        if not _outline(family, first[0, arm], second[0, arm], third[0, arm], table, arm):
            return False
        low = max(low, table[arm, _LOW])
    contending: Array = np.flatnonzero(table[:, _HIGH] >= low)
    if len(contending) == 1:
        found[contending[0]] = 1
        return True
    surest, high = contending[0], low
    for arm in contending:
        table[arm, _CONSTANT] = _constant(family, first[0, arm], second[0, arm], third[0, arm])
        high = max(high, table[arm, _HIGH])
        if table[arm, _SPREAD] < table[surest, _SPREAD]:
            surest = arm
    centre, reach, step = table[surest, _CENTRE], REACH * table[surest, _SPREAD], 1.0
    for arm in contending:
        far = (abs(table[arm, _CENTRE] - centre) + table[arm, _SPREAD]) / reach
        peaked = 1 + 3 / first[0, arm] if family == STUDENT else 1.0
        step = min(step, table[arm, _SPREAD] / reach / math.sqrt((1 + far * far) * peaked))
    step *= STEP / (1 + math.log(len(contending) / 2) / 12)  # The highest of many is surer than any of them.
    top = math.asinh((high - centre) / reach)
    points = (top - math.asinh((low - centre) / reach)) / step
    if not points < MOST_POINTS:
        return False
    rising, shrink = math.exp(top), math.exp(-step)
    for _ in range(int(points) + 2):
        offset, width = reach * (rising - 1 / rising) / 2, reach * (rising + 1 / rising) / 2
        rising *= shrink
        below_all = _descend(family, first, second, table, contending, centre, offset, width, step)
        for arm in contending:
            found[arm] += table[arm, _DENSITY] * below_all / table[arm, _BELOW]
        if below_all < 1e-6:
            break
    found /= found.sum()
    return True


@inlined
def _descend(
    family: int,
    first: Array,
    second: Array,
    table: Array,
    contending: Array,
    centre: float,
    offset: float,
    width: float,
    step: float,
) -> float:
    """Move every arm down to the next point, and give the chance that all of them lie below it."""
    value, below_all, natural, log_rest = centre + offset, 1.0, 0.0, 0.0
    if family == BETA:
        log_rest = -max(value, 0.0) - math.log1p(math.exp(-abs(value)))
        natural = math.exp(value + log_rest)
    elif family == GAMMA:
        natural = math.exp(value)
    for arm in contending:
        if value > table[arm, _HIGH]:
            table[arm, _BELOW] = 1
            continue
        a, b = first[0, arm], second[0, arm]
        if family == BETA:
            log, slope = a * (value + log_rest) + b * log_rest, a - (a + b) * natural
        elif family == GAMMA:
            log, slope = a * value - b * natural, a - b * natural
        else:
            score = (centre - b + offset) / table[arm, _SPREAD]
            if a < NEARLY_NORMAL:
                widened = 1 + score * score / a
                log, slope = -(a + 1) / 2 * math.log(widened), -(1 + 1 / a) * score / widened
            else:
                log, slope = -score * score / 2, -score
            slope /= table[arm, _SPREAD]
        density = math.exp(log + table[arm, _CONSTANT]) * width * step
        # The trapezoid rule, with Euler and Maclaurin's correction for its end.
        above = table[arm, _ABOVE] + density * (0.5 + step * (slope * width + offset / width) / 12)
        table[arm, _ABOVE] += density
        table[arm, _DENSITY], table[arm, _BELOW] = density, max(1 - above, 1e-9)
        below_all *= table[arm, _BELOW]
    return below_all


@inlined
def _outline(family: int, a: float, b: float, c: float, table: Array, arm: int) -> bool:
    """Where a posterior bends most, how sharply, and where its tails end."""
    if family == STUDENT:
        if not (a >= FEWEST_DEGREES and abs(b) * 1e-11 < c < math.inf):
            return False
        half = c * math.sqrt(a * math.expm1(2 * TAIL / a) if a < NEARLY_NORMAL else 2 * TAIL)
        centre, spread, low, high = b, c, b - half, b + half
    elif not (0 < a < LARGEST_SHAPE and b > 0 and (family == GAMMA or b < LARGEST_SHAPE)):
        return False
    elif family == GAMMA:
        mode, centre, spread = math.log(a / b), math.log(max(a, 1.0) / b), 1 / math.sqrt(max(a, 1.0) + 1)
        low, high = mode - _span(a), mode + math.log1p(_span(a))
    else:  # The log odds are the difference between the logs of two Gamma draws.
        mode, centre = math.log(a / b), math.log(max(a, 1.0) / max(b, 1.0))
        spread = math.sqrt(1 / (max(a, 1.0) + 1) + 1 / (max(b, 1.0) + 1))
        low = mode - math.hypot(_span(a), math.log1p(_span(b)))
        high = mode + math.hypot(_span(b), math.log1p(_span(a)))
    table[arm, _CENTRE], table[arm, _SPREAD], table[arm, _LOW], table[arm, _HIGH] = centre, spread, low, high
    return True


@inlined
def _span(shape: float) -> float:
    """Chernoff's bound on how far a Gamma draw strays, as a share of its mean."""
    return math.sqrt(2 * TAIL / shape) + TAIL / shape


@inlined
def _constant(family: int, a: float, b: float, c: float) -> float:
    """The log of what makes a density add up to 1."""
    if family == BETA:
        return math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    if family == GAMMA:
        return a * math.log(b) - math.lgamma(a)
    if a < NEARLY_NORMAL:
        return math.lgamma((a + 1) / 2) - math.lgamma(a / 2) - math.log(c * math.sqrt(a * math.pi))
    return -math.log(c * math.sqrt(2 * math.pi))
