"""From records to a classifier's edges, bins and tables."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from suite.core.errors import SuiteError, TooLarge
from suite.core.names import Label
from suite.graphs.classification import conditional, trees
from suite.graphs.classification.features import Feature
from suite.graphs.learning.binning import with_bins_for
from suite.graphs.learning.records import NO_WEIGHT, Block, Records
from suite.graphs.model.building import bayesian
from suite.graphs.model.network import Model
from suite.prob.factor import MAX_ENTRIES

MOST_FEATURES, MOST_CLASSES = 1000, 100


def _features(records: Records, target: Label) -> tuple[dict[Label, Feature], Block]:
    """The features, and the distinct rows' classes and weights."""
    names, cards, rows = list(records.states), records.cards, records.rows
    block = Block.joined(records.blocks.gather(Block.distinct)).distinct()
    if not len(block.weights):
        raise SuiteError(NO_WEIGHT)
    means = {}
    for at, values in rows.values.items() if rows else ():
        assert rows
        cells, weights = rows.codes[at] + np.intp(1), rows.weights * ~np.isnan(values)
        sums, mass = (np.bincount(cells, x, cards[at] + 1)[1:] for x in (weights * np.nan_to_num(values), weights))
        means[at] = sums / mass if mass.all() else np.arange(cards[at], dtype=float)
    found = {x: Feature.of(block.codes[at], cards[at], block.weights, means.get(at)) for at, x in enumerate(names)}
    return found, Block(found.pop(target).codes.astype(np.intp), block.weights)


def _edges(names: list[Label], parents: dict[int, int], target: Label) -> dict[Label, list[Label]]:
    return {x: [target, names[parents[at]]] if at in parents else [target] for at, x in enumerate(names)}


def by_prediction(records: Records, target: Label, augmented: bool) -> Model:
    """The network whose tables predict the target best. Its measurements keep their fine bins."""
    found, (classes, weights) = _features(records, target)
    features, count = list(found.values()), len(records.states[target])
    if augmented and count * sum(min(x.card * 64, trees.MOST_CELLS) for x in features) > MAX_ENTRIES:
        raise TooLarge("The tree's tables would pass 1 GB. Use structure='naive', or fewer bins.")
    parents, prior, tables = conditional.fit(features, classes, weights, count, augmented)
    cpds = {x: table if at in parents else table[:, 0] for at, (x, table) in enumerate(zip(found, tables, strict=True))}
    model = bayesian(records.states, _edges(list(found), parents, target), {target: prior, **cpds})
    return replace(model, missing=records.missing, quantiles=records.quantiles())


def for_counting(records: Records, target: Label, augmented: bool) -> tuple[Records, dict[Label, list[Label]]]:
    """Bins that keep what each measurement says about the target, and the edges for them."""
    records = with_bins_for(records, [(target, name) for name in records.states if name != target])
    found, (classes, weights) = _features(records, target)
    features = list(found.values())
    parents = trees.forest(features, trees.dependence(features, classes, weights)) if augmented else {}
    return records, {target: [], **_edges(list(found), parents, target)}
