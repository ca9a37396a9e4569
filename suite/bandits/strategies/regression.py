"""A Bayesian regression for each arm, which takes one reward at a time.

Its coefficients have a normal posterior, held as a mean and a square root of the covariance. A reward changes that
root by Potter's rule, so rounding can't make a variance negative. The intercept comes first. Arrays start with the
axes run and arm.
"""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from suite.bandits.priors import Memory, fill_noise
from suite.bandits.shares import STUDENT, integrate, pair_unknown
from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel, sparing

MOST_POINTS = 400
REACH = 6.0  # Standard deviations, to each side.
OPENING_SPREAD = 1.0  # Of an arm's log odds about the pooled ones, once those are known well.
_KNOWN: Callable[[Memory], tuple[Array, Array, Array, Array, Array, Array]] = itemgetter(
    "weight", "mean", "squares", "residuals", "coefficients", "root"
)
_ALL = np.empty(0, int)


def predicted(memory: Memory, context: Array, logistic: bool) -> Array:
    """The freedom, centre and scale of each arm's prediction. An untried arm's scale is infinite."""
    found, root = np.empty((3, *memory["weight"].shape)), memory["root"]
    sparing(_predict, root.size)(*_KNOWN(memory), context, logistic, found)
    return found


def chances(memory: Memory, context: Array, arms: Sequence[int] | None, logistic: bool) -> Array | None:
    """``shares`` of those predictions, in one call since it is most of a choice's time."""
    root = memory["root"]
    found, among = np.zeros(root.shape[1] if arms is None else len(arms)), _ALL if arms is None else np.array(arms)
    done = sparing(_chances, root.size + 150 * len(found))(*_KNOWN(memory), context, logistic, among, found)
    return found if done else None


def learn(memory: Memory, run: int, arm: int, reward: float, context: Array, ridge: float = 0.0) -> None:
    """Add one reward to a linear regression or, given its ``ridge``, to a logistic one."""
    root, coefficients, sums = memory["root"], memory["coefficients"], memory["contexts"]
    steps = 3 * root.shape[2] ** 2
    if ridge:
        known = memory["weight"], memory["mean"], sums, memory["context_squares"], memory["penalties"]
        sparing(_fit_prior, steps)(coefficients, root, *known, run, arm, context, ridge)
    sparing(_learn, steps)(coefficients, root, memory["residuals"], sums, run, arm, reward, context, ridge > 0)


@kernel
def _chances(
    weight: Array,
    mean: Array,
    squares: Array,
    residuals: Array,
    coefficients: Array,
    root: Array,
    context: Array,
    logistic: bool,
    among: Array,
    found: Array,
) -> bool:
    parts = np.empty((3, 1, weight.shape[1]))
    _predict(weight, mean, squares, residuals, coefficients, root, context, logistic, parts)
    for at in range(len(among)):  # They are in rising order.
        for part in range(3):
            parts[part, 0, at] = parts[part, 0, among[at]]
    pair_unknown(parts[0], parts[1], parts[2], len(found))
    return integrate(STUDENT, parts[0], parts[1], parts[2], found)


@kernel
def _predict(
    weight: Array,
    mean: Array,
    squares: Array,
    residuals: Array,
    coefficients: Array,
    root: Array,
    context: Array,
    logistic: bool,
    found: Array,
) -> None:
    if logistic:
        found[0], found[2] = math.inf, 1.0
    else:
        fill_noise(weight, mean, squares, residuals, found[0], found[2])
    projected = np.empty(root.shape[2])
    for run in range(root.shape[0]):
        for arm in range(root.shape[1]):
            centre, leverage = _project(coefficients, root, run, arm, context, projected)
            found[1, run, arm] = centre
            found[2, run, arm] = math.sqrt(found[2, run, arm] * leverage) if weight[run, arm] > 0 else math.inf


@inlined
def _project(
    coefficients: Array, root: Array, run: int, arm: int, context: Array, projected: Array
) -> tuple[float, float]:
    """The mean and the variance of the prediction. ``projected`` gets the row of terms times the root."""
    terms, mean, variance = len(projected), coefficients[run, arm, 0], 0.0
    for j in range(terms):
        projected[j] = root[run, arm, 0, j]
    for i in range(1, terms):
        value = context[run, i - 1]
        if value != 0:
            mean += value * coefficients[run, arm, i]
            for j in range(terms):
                projected[j] += value * root[run, arm, i, j]
    for j in range(terms):
        variance += projected[j] * projected[j]
    return mean, variance


@inlined
def _move(coefficients: Array, root: Array, run: int, arm: int, projected: Array, pull: float, cut: float) -> None:
    for i in range(len(projected)):
        gain = 0.0
        for j in range(len(projected)):
            gain += root[run, arm, i, j] * projected[j]
        coefficients[run, arm, i] += gain * pull
        for j in range(len(projected)):
            root[run, arm, i, j] -= gain * cut * projected[j]


@kernel
def _learn(
    coefficients: Array,
    root: Array,
    residuals: Array,
    sums: Array,
    run: int,
    arm: int,
    reward: float,
    context: Array,
    logistic: bool,
) -> None:
    projected = np.empty(root.shape[2])
    mean, variance = _project(coefficients, root, run, arm, context, projected)
    if logistic:
        sign = 2 * reward - 1
        chance, shift, kept = _after_success(sign * mean, variance)
        pull, cut, square = sign * shift / variance, (1 - math.sqrt(kept)) / variance, (1 - chance) ** 2
    else:
        spread, error = 1 + variance, reward - mean
        pull, cut, square = error / spread, 1 / (spread + math.sqrt(spread)), error * error / spread
    _move(coefficients, root, run, arm, projected, pull, cut)
    residuals[run, arm] += square
    for i in range(sums.shape[2]):
        sums[run, arm, i] += context[run, i]


@kernel
def _after_success(mean: float, variance: float) -> tuple[float, float, float]:
    """For normal log odds: the chance of a success, how far one moves their mean, and the share of variance left.

    Matching these moments (assumed density filtering) stays sound under a vague prior, where a step of Newton's
    method would overshoot.
    """
    spread, peak = math.sqrt(variance), min(mean + variance, max(mean, 0.0))
    half = int(min(REACH * max(1.5, spread), MOST_POINTS / 2))
    top = -((peak - mean) ** 2) / (2 * variance) + min(peak, 0.0)
    total = first = second = 0.0
    for point in range(-half, half + 1):
        score = REACH * point / half
        odds = peak + score * spread
        mass = math.exp(min(odds, 0.0) - (odds - mean) ** 2 / (2 * variance) - top) / (1 + math.exp(-abs(odds)))
        total, first, second = total + mass, first + mass * score, second + mass * score * score
    chance = total * math.exp(top) * REACH / half / math.sqrt(2 * math.pi)
    return chance, peak - mean + spread * first / total, min(max(second / total - (first / total) ** 2, 1e-4), 1.0)


@kernel
def _fit_prior(
    coefficients: Array,
    root: Array,
    weight: Array,
    mean: Array,
    sums: Array,
    squares: Array,
    penalties: Array,
    run: int,
    arm: int,
    context: Array,
    ridge: float,
) -> None:
    """Suit a logistic regression's prior to what all the arms have shown, before it takes a reward.

    An arm starts at the pooled rate, in the average context. A feature whose spread proves to be over 1 gets a
    tighter prior on its slope, so its unit doesn't matter: that is one more observation, that the slope is 0.
    """
    count, wins, terms = weight[run].sum() + 1, (weight[run] * mean[run]).sum(), root.shape[2]
    first = weight[run, arm] == 0
    if first:
        coefficients[run, arm, 0] = math.log((wins + 0.5) / (count - wins - 0.5))
        root[run, arm, 0, 0] = math.sqrt(OPENING_SPREAD**2 + 1 / (wins + 0.5) + 1 / (count - wins - 0.5))
    for i in range(1, terms):
        squares[run, arm, i - 1] += context[run, i - 1] ** 2
        average = (sums[run, :, i - 1].sum() + context[run, i - 1]) / count
        wanted = ridge * (squares[run, :, i - 1].sum() / count - average * average)
        if first:
            penalties[run, arm, i - 1] = max(wanted, ridge)
            root[run, arm, i, i] = 1 / math.sqrt(penalties[run, arm, i - 1])
            root[run, arm, 0, i] = -average * root[run, arm, i, i]
        elif wanted > 2 * penalties[run, arm, i - 1]:
            projected, extra = root[run, arm, i].copy(), wanted - penalties[run, arm, i - 1]
            spread = 1 + extra * (projected * projected).sum()
            pull, cut = -coefficients[run, arm, i] * extra / spread, extra / (spread + math.sqrt(spread))
            _move(coefficients, root, run, arm, projected, pull, cut)
            penalties[run, arm, i - 1] = wanted
