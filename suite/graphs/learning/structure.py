"""Learning which variables depend on which, and how sure each edge is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.core.names import Label
from suite.core.parallel import spread
from suite.core.random import generator
from suite.graphs.learning.binning import Binning, Cuts
from suite.graphs.learning.records import NO_WEIGHT, Block, Records
from suite.graphs.learning.search.discrete import DiscreteScorer
from suite.graphs.learning.search.gaussian import GaussianScorer
from suite.graphs.learning.search.graph import Edge
from suite.graphs.learning.search.methods import Search
from suite.graphs.learning.search.scorer import Scorer


class Trial(NamedTuple):
    """One search: of the table itself, or of a resample, in which a row that wasn't drawn has a weight of 0."""

    weights: Array
    resampled: bool
    search: Search
    rng: np.random.Generator


class Found(NamedTuple):
    """``cuts`` gives the bins that the edges are for."""

    edges: list[Edge]
    scorer: Scorer
    cuts: Cuts


Finder: TypeAlias = Callable[[Trial], Found]  # It may be sent to other processes.


class Learned(NamedTuple):
    edges: list[tuple[Label, Label]]
    undetermined: list[tuple[Label, Label]]
    score: float
    confidence: pd.DataFrame | None
    checks: tuple[Check, ...]
    stated: tuple[tuple[Label, Label], ...]
    cuts: Cuts


def find_discrete(codes: Array, cards: Sequence[int], score: str, trial: Trial, start: Sequence[Edge] = ()) -> Found:
    """``codes`` has a row for each variable, with -1 for an empty cell."""
    scorer = DiscreteScorer(Block(codes, trial.weights), cards, score, trial.resampled)
    return Found(trial.search.run(scorer, trial.rng, start), scorer, {})


def find_binned(codes: Array, cards: Sequence[int], most: Mapping[int, int], score: str, trial: Trial) -> Found:
    """The measurements in ``most`` have fine bins. Those and the graph take turns, and the graph is last."""
    binning, edges = Binning(Block(codes, trial.weights), cards, most), list[Edge]()
    quick = trial._replace(search=replace(trial.search, restarts=0))
    for last in (False, True):
        edges = find_discrete(binning.block.codes, binning.cards, score, quick, edges).edges
        binning.follow(edges, last)
    return find_discrete(binning.block.codes, binning.cards, score, trial, edges)._replace(cuts=binning.cuts)


def find_gaussian(values: Array, score: str, trial: Trial) -> Found:
    """``values`` has a row for each variable, with NaN for an empty cell."""
    scorer = GaussianScorer(values, trial.weights, score, trial.resampled)
    return Found(trial.search.run(scorer, trial.rng), scorer, {})


def learn(records: Records, search: Search, score: str, bootstrap: int, seed: int) -> Learned:
    parts = records.blocks.gather(Block.distinct)
    block = parts[0] if len(parts) == 1 else Block.joined(parts).distinct()
    find: Finder = partial(find_discrete, block.codes, records.cards, score)
    if records.most:
        find = partial(find_binned, block.codes, records.cards, records.most, score)
    return learn_with(find, list(records.states), block.weights, search, bootstrap, seed, records.checks)


def learn_with(
    find: Finder,
    names: list[Label],
    weights: Array,
    search: Search,
    bootstrap: int,
    seed: int,
    checks: tuple[Check, ...] = (),
) -> Learned:
    """The graph that ``find`` gives for the rows, and its edges' confidence from those that it gives for resamples."""
    if not weights.any():
        raise SuiteError(NO_WEIGHT)
    first, *streams = generator(seed).spawn(1 + bootstrap)
    edges, scorer, cuts = find(Trial(weights, False, search, first))
    if empty := float(scorer.empty.sum()):
        message = f"With {counted(empty, 'empty cell')}, each edge was judged on the rows where its family is whole."
        checks += (Check("empty cells", True, message),)
    checks += _chance(scorer, len(edges)) if search.method in ("order", "hill-climb", "ges") else ()
    loose, score = search.undetermined(len(names), edges), scorer.graph(edges)
    del scorer  # Its copy of the rows would double the resamples' memory.
    replica = partial(_replica, find, weights, replace(search, restarts=search.restarts // 3))
    replicas = spread(replica, streams, "Resampling", compiled=False)
    named, undetermined = ([(names[a], names[b]) for a, b in sorted(x)] for x in (edges, loose))
    stated = tuple((names[a], names[b]) for a, b in edges if (a, b) in search.required or (b, a) in search.forbidden)
    return Learned(named, undetermined, score, _confidence(replicas, names) if replicas else None, checks, stated, cuts)


def _chance(scorer: Scorer, edges: int) -> tuple[Check, ...]:
    """BIC's price doesn't grow with the number of pairs, so among very many some pass it by luck."""
    if scorer.size < 2 or scorer.kind not in ("bic", "aic") or scorer.rows <= 1:
        return ()
    pairs = (np.broadcast_to(scorer.freedom(at, np.arange(at)), at) for at in range(1, scorer.size))
    freedom, count = np.unique(np.concatenate(list(pairs)), return_counts=True)
    price = np.log(scorer.rows) if scorer.kind == "bic" else 2
    lucky = min(edges, count[freedom > 0] @ scipy.special.chdtrc(freedom, price * freedom)[freedom > 0])
    message = (
        f"Among so many pairs of columns, chance alone would give about {counted(lucky, 'edge')}. Use fewer columns, "
        "or bootstrap= to see which edges hold."
    )
    return (Check("chance", False, message),) if lucky >= max(3, edges / 5) else ()


def _replica(find: Finder, weights: Array, search: Search, rng: np.random.Generator) -> dict[Edge, float]:
    """One resample's edges. An undetermined edge counts half each way."""
    rows = weights.sum()
    drawn = rng.multinomial(max(round(rows), 1), weights / rows).astype(float)
    edges, scorer, _ = find(Trial(drawn, True, search, rng))
    loose = search.undetermined(scorer.size, edges)
    return dict.fromkeys(edges, 1.0) | {edge: 0.5 for a, b in loose for edge in ((a, b), (b, a))}


def _confidence(replicas: list[dict[Edge, float]], names: list[Label]) -> pd.DataFrame:
    votes: Counter[Edge] = Counter()
    for replica in replicas:
        votes.update(replica)
    pairs = sorted({edge for a, b in votes for edge in ((a, b), (b, a))})
    joined = {(a, b): votes[a, b] + votes[b, a] for a, b in pairs}
    rows = [(names[a], names[b], n / len(replicas), votes[a, b] / n) for (a, b), n in joined.items()]
    return pd.DataFrame(rows, columns=["parent", "child", "confidence", "direction"])
