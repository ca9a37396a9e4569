"""Checks that each variable is close to a straight line in its parents, with normal noise of one spread."""

from __future__ import annotations

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import listing
from suite.core.parts import Parts
from suite.graphs.gaussian.model import Equations
from suite.graphs.gaussian.reading import Rows
from suite.graphs.gaussian.regression import LEAST_NOISE

# A fault must be both large enough to matter and beyond chance.
MOST_SKEW, MOST_KURTOSIS, LEAST_KURTOSIS = 1.0, 3.0, -1.5
MOST_CURVED, MOST_UNEVEN = 0.05, 0.04  # Shares of the residuals, and of their squares, that the parents still explain.
FALSE_ALARMS = 0.001  # For each kind of fault, over all the variables.
MOST_ROWS, FEWEST_ROWS = 20_000, 20  # The first is for each part.
NAMES = ("normal noise", "straight lines", "even spread")


def exact(model: Equations, spreads: Array) -> Array:
    """Which variables their parents all but fix."""
    return np.asarray(model.sds < 10 * LEAST_NOISE * spreads)


def shape_checks(model: Equations, parts: Parts[Rows], spreads: Array) -> list[Check]:
    """From the rows in which a variable and its parents are all filled. ``spreads`` are the variables' own sds."""
    powers, signed, *products = parts.total(_sums, model, spreads)
    chance, fixed = FALSE_ALARMS / len(spreads), exact(model, spreads)
    skewed, heavy, clumped, curved, uneven = (list[int]() for _ in range(5))
    for at in np.flatnonzero(~fixed & (powers[:, 0] >= FEWEST_ROWS)).tolist():
        rows, (mean, second, third, fourth) = powers[at, 0], powers[at, 1:] / powers[at, 0]
        variance, limit = max(second - mean**2, LEAST_NOISE**2), -scipy.special.ndtri(chance / 2) / rows**0.5
        skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
        if abs(skew) > max(MOST_SKEW, limit * 6**0.5):
            skewed.append(at)
        elif kurtosis > max(MOST_KURTOSIS, 2 * limit * 24**0.5):  # Its own distribution has a long tail.
            heavy.append(at)
        elif kurtosis < min(LEAST_KURTOSIS, -limit * 24**0.5 / 2):
            clumped.append(at)
        count = len(model.sources[at])
        curved += [at] * _explains(products[at], -2, 1 + count, chance, MOST_CURVED)
        uneven += [at] * _explains(products[at], -1, 1, chance, MOST_UNEVEN)
    logs = "They are all above 0, so try their logarithms" if not signed[skewed].any() else "Transform them"
    faults = [
        (0, skewed, f"The noise is very skewed in {{}}, so intervals will mislead. {logs}, or use the discrete kind."),
        (0, heavy, "The noise has heavy tails in {}. Look for outliers, or use the discrete kind."),
        (0, clumped, "The values fall into two clumps in {}, which predictions of them ignore."),
        (1, curved, "A curve in the parents fits better than a line for {}. Transform them, or use the discrete kind."),
        (2, uneven, "The noise's spread changes with the parents for {}, so intervals will mislead. Try logarithms."),
    ]
    found = [(kind, text.format(listing(model.graph.names(x), 12))) for kind, x, text in faults if x]
    checks = [Check(NAMES[kind], False, " ".join(x for own, x in found if own == kind)) for kind in dict(found)]
    if not checks and (powers[:, 0] >= FEWEST_ROWS).all():
        checks = [Check("shape", True, "The residuals show no strong skew, heavy tails, curve or change of spread.")]
    if fixed.any():
        message = (
            f"The parents all but fix {listing(model.graph.names(np.flatnonzero(fixed)), 12)}. The noise is held to at "
            f"least {LEAST_NOISE:g} of the column's sd, so likelihoods mean little. Leave out any computed column."
        )
        checks.append(Check("exact columns", False, message))
    return checks


def _sums(rows: Rows, model: Equations, spreads: Array) -> list[Array]:
    """The residuals' powers, the cells at or below 0, and the products of (1, parents, their squares, e, e squared)."""
    step = 1 + len(rows.weights) // MOST_ROWS
    deviations, powers, products = Rows(rows.values[:, ::step] - model.means[:, None], rows.weights[::step]), [], []
    for at, scope in enumerate(map(list, model.graph.scopes)):
        values, weights = deviations.whole(scope)
        noise, parents = model.whitening[at, scope] @ values, values[:-1] / spreads[scope[:-1], None]
        terms = np.vstack([np.ones(len(noise)), parents, parents**2, noise, noise**2])
        products.append(sums := (terms * weights) @ terms.T)
        powers.append([sums[0, 0], sums[0, -2], sums[0, -1], sums[-1, -2], sums[-1, -1]])
    return [np.array(powers), (rows.values <= 0).sum(axis=1), *products]


def _explains(products: Array, response: int, known: int, chance: float, share: float) -> bool:
    """Whether all the terms explain more than this share of what the first ``known`` leave, by an F test."""
    terms = len(products) - 2
    if terms == known or (freedom := products[0, 0] - terms) < 1:
        return False

    def left(count: int) -> float:
        slopes = np.linalg.lstsq(products[:count, :count], products[:count, response], rcond=1e-10)[0]
        return float(products[response, response] - products[:count, response] @ slopes)

    before, after = left(known), max(left(terms), 1e-12 * products[response, response])
    if before - after <= share * before:
        return False
    ratio = (before - after) / (terms - known) / (after / freedom)
    # Squared residuals have a long tail, which the F test doesn't allow for.
    return bool(scipy.special.fdtrc(terms - known, freedom, ratio) < chance / (100 if response == -1 else 1))
