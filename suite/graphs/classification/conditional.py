"""A naive or tree-augmented network whose tables maximise the likelihood of the class, given the features.

Counting makes features that repeat each other vote twice. So the class is fitted as a softmax regression, with a table
of effects for each feature and for some of the tree's pairs. Any such regression is the posterior of a network on that
tree (Roos and others, 2005). How the features themselves are distributed is then still free, and it is matched to the
data, since that is what fills in for an empty cell.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.graphs.classification import logit, trees
from suite.graphs.classification.features import Feature, interaction, joint_codes

MATCHING_STEPS = 20
LOWEST_LOG = -600.0  # No entry is 0, so no row is impossible.


def fit(
    features: Sequence[Feature], classes: Array, weights: Array, count: int, augmented: bool
) -> tuple[dict[int, int], Array, list[Array]]:
    """Each feature's parent if any, the classes' probabilities, and each feature's CPD by class, parent and state."""
    terms, parents, pairs = [x.term() for x in features], dict[int, int](), list[int]()
    found = logit.fit(terms, classes, weights, count)
    if augmented and len(features) > 1:
        needed = trees.interactions(features, classes, weights, found.probabilities)
        worth = trees.dependence(features, classes, weights)
        parents = trees.forest(features, np.where(needed > 0, needed + abs(worth).max(), worth))
        if pairs := [child for child, parent in parents.items() if needed[min(child, parent), max(child, parent)]]:
            terms += [interaction(features[parents[child]], features[child]) for child in pairs]
            found = logit.fit(terms, classes, weights, count)
    effects = [table.T[:, None, :] for table in found.tables[: len(features)]]
    for child, table in zip(pairs, found.tables[len(features) :], strict=True):
        effects[child] = effects[child] + table.T.reshape(count, -1, features[child].card)
    shares = np.bincount(classes, weights, count) / weights.sum()
    bases = _matched(features, parents, effects, classes, weights, shares)

    def tilted(tilt: Array) -> tuple[Array, list[Array]]:
        """A tilt of the features' distribution changes no prediction from a whole row."""
        logs = [x + base + np.tensordot(np.append(tilt, 0), x, 1) for x, base in zip(effects, bases, strict=True)]
        total, tables = _normalised(parents, logs)
        return scipy.special.log_softmax(total + found.intercept), tables

    def misses(tilt: Array) -> Array:
        """With every cell empty, the answer must be the base rate."""
        return np.append(tilted(tilt)[0] - np.log(shares), 1e-3 * tilt)

    tilt = scipy.optimize.least_squares(misses, np.zeros(count - 1), max_nfev=10, gtol=1e-6).x
    prior, tables = tilted(tilt)
    return parents, np.exp(prior), [np.exp(np.maximum(x, LOWEST_LOG)) for x in tables]


def _upwards(parents: Mapping[int, int], size: int) -> list[int]:
    return [*reversed(parents), *(at for at in range(size) if at not in parents)]


def _log_sums(logs: Array) -> Array:
    top = logs.max(axis=-1, keepdims=True)
    return np.asarray(top + np.log(np.exp(logs - top).sum(axis=-1, keepdims=True)))


def _normalised(parents: Mapping[int, int], logs: list[Array]) -> tuple[Array, list[Array]]:
    """Log potentials on a tree as log CPDs, and each class's log mass."""
    logs, total = logs.copy(), np.zeros(len(logs[0]))
    for at in _upwards(parents, len(logs)):
        logs[at] = logs[at] - (sums := _log_sums(logs[at]))
        if at in parents:
            logs[parents[at]] = logs[parents[at]] + sums.transpose(0, 2, 1)
        else:
            total = total + sums.ravel()
    return total, logs


def _matched(
    features: Sequence[Feature],
    parents: Mapping[int, int],
    effects: Sequence[Array],
    classes: Array,
    weights: Array,
    shares: Array,
) -> list[Array]:
    """Log potentials that all classes share, with which each feature follows its parent as it does in the data."""
    logs, bases, rows = list(effects), list(effects), float(weights.sum())
    for at in _upwards(parents, len(features)):
        own = features[at]
        wanted, mixture = own.shares[None], shares[:, None]
        if at in parents:
            above, smooth = features[parents[at]], features[parents[at]].smoother(rows)
            joint = np.bincount(joint_codes(above, own) + 1, weights, above.card * own.card + 1)[1:]
            wanted = smooth @ joint.reshape(above.card, -1) @ own.smoother(rows).T + own.shares
            cells = (above.codes + np.intp(1)) * len(shares) + classes
            beside = np.bincount(cells, weights, (above.card + 1) * len(shares)).reshape(-1, len(shares))[1:]
            mixture = (smooth @ beside + shares).T
            wanted, mixture = wanted / wanted.sum(axis=1, keepdims=True), mixture / mixture.sum(axis=0)
        odds, base = np.exp(np.maximum(logs[at] - _log_sums(logs[at]), -200)), wanted.copy()
        for _ in range(MATCHING_STEPS):
            base = wanted / ((mixture / (odds * base).sum(axis=2))[:, :, None] * odds).sum(axis=0)
            base /= base.sum(axis=1, keepdims=True)
        bases[at] = np.log(base)
        if at in parents:
            logs[parents[at]] = logs[parents[at]] + _log_sums(logs[at] + bases[at]).transpose(0, 2, 1)
    return bases
