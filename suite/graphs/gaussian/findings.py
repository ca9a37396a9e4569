"""A variable's conditional mean under many subsets of the findings."""

from __future__ import annotations

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.progress import tracked
from suite.graphs.gaussian.queries import Conditions
from suite.graphs.inference.exact import shapley

MOST_WORK, FEWEST_ORDERS = 2 * 10**10, 16  # An order's work is the cube of the number of findings.


def weigh_findings(conditions: Conditions, target: int) -> shapley.Shares:
    """Each finding's part in one variable's mean. The interventions hold throughout."""
    model, seen, count = conditions.model, list(conditions.seen), len(conditions.seen)
    prior, deviations = model.means[target], np.array([*conditions.seen.values()]) - model.means[seen]
    loadings = np.delete(model.loadings[[*seen, target]], list(conditions.forced), axis=1)
    root = np.asarray(np.linalg.qr(loadings.T, mode="r"))  # Of the covariance of the findings and the target.

    def surprises(order: Array) -> tuple[Array, Array, Array]:
        """What is new in each finding after those before it, the target's slope on that, and the findings' root."""
        triangle = np.asarray(np.linalg.qr(root[:, [*order, count]], mode="r"))[: len(order)]
        news = scipy.linalg.solve_triangular(triangle[:, :-1], deviations[order], trans="T")
        return news, triangle[:, -1], triangle[:, :-1]

    def path(order: Array) -> Array:
        moves = np.multiply(*surprises(order)[:2]) if len(order) else []
        return np.asarray(prior + np.cumsum([0.0, *moves]))

    if count <= shapley.MOST_EXACT:
        return shapley.shares(lambda flags: np.array([path(np.flatnonzero(x))[-1] for x in flags]), count, 2**count)
    news, slopes, triangle = surprises(np.arange(count))
    inverse = np.linalg.inv(triangle)
    without = prior + news @ slopes - (inverse @ slopes) * (inverse @ news) / (inverse**2).sum(axis=1)
    alone = prior + deviations * (slopes @ triangle) / (triangle**2).sum(axis=0)
    places = shapley.shuffled(count, min(max(MOST_WORK // count**3, FEWEST_ORDERS), shapley.MOST_ORDERS))
    paths = np.array([path(np.argsort(x)) for x in tracked(list(places), "Weighing the findings")])
    return shapley.estimated(places, paths, without, alone)
