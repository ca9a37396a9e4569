"""scikit-learn grows the trees."""

import numpy as np

from suite.core.arrays import Array
from suite.core.quiet import quiet, quiet_import
from suite.mdp.offline.forest import Forest

with quiet_import():
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

MOST_ROWS = 50_000  # More would hardly move a split.


def grown(
    inputs: Array, targets: Array, trees: int, leaves: int, least: int, rng: np.random.Generator, *, sharp: bool = False
) -> Forest:
    """Trees with at most so many leaves, of ``least`` rows or more. ``sharp`` ones look for the best thresholds."""
    rows, seed = rng.permutation(len(inputs))[:MOST_ROWS], int(rng.integers(2**31))
    # scikit-learn rounds to 32 bits, and takes values within 1e-7 for equal, so it gets standardised columns.
    centre, unit = inputs.mean(axis=0), np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1)
    kind = RandomForestRegressor if sharp else ExtraTreesRegressor
    model = kind(trees, max_leaf_nodes=leaves, min_samples_leaf=least, random_state=seed)
    with quiet():
        parts = [
            x.tree_ for x in model.fit((inputs[rows] - centre) / unit, targets[rows] - targets.mean(axis=0)).estimators_
        ]
    sizes = [tree.node_count for tree in parts]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in parts])
    column, is_leaf = np.concatenate([tree.feature for tree in parts]).clip(0), children[:, 0] < 0
    children = np.where(is_leaf[:, None], np.arange(len(column))[:, None], children + np.repeat(roots, sizes)[:, None])
    thresholds = np.concatenate([tree.threshold for tree in parts]) * unit[column] + centre[column]
    return Forest(roots, column, thresholds, children)
