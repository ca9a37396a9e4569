"""Learning which variables depend on which."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.core.names import Label
from suite.core.parallel import spread
from suite.core.random import generator
from suite.graphs.learning import counting
from suite.graphs.learning.records import NO_WEIGHT, Block, Records
from suite.graphs.learning.scoring import Scorer
from suite.graphs.model.building import bayesian
from suite.graphs.model.evidence import Observed
from suite.graphs.model.logs import LogModel
from suite.graphs.model.network import normalised

if TYPE_CHECKING:
    from suite.graphs.learning.searches import Edge, Search

MAX_FILLED_CELLS = 2 * 10**8
FILLING_ROUNDS, FILLING_SWEEPS = 4, 10


class Learned(NamedTuple):
    edges: list[tuple[Label, Label]]
    undetermined: list[tuple[Label, Label]]
    score: float
    confidence: pd.DataFrame | None
    checks: tuple[Check, ...]


def learn(records: Records, search: Search, score: str, bootstrap: int, seed: int) -> Learned:
    names, cards = list(records.states), [len(listed) for listed in records.states.values()]
    first, *streams = generator(seed).spawn(1 + bootstrap)
    block, checks = Block.joined(records.blocks.gather(Block.distinct)).distinct(), records.checks
    if not len(block.weights):
        raise SuiteError(NO_WEIGHT)
    if empty := float((block.codes < 0).sum(axis=0) @ block.weights):
        block = _filled(block, cards, replace(search, restarts=0), score, first)
        message = f"{counted(empty, 'empty cell')} were drawn from the graph as it was learned."
        checks += (Check("empty cells", True, message),)
    edges = search.run(scorer := Scorer(block, cards, score), first)
    loose = search.undetermined(len(names), edges)
    replica = partial(_replica, block, cards, score, replace(search, restarts=search.restarts // 3))
    replicas = spread(replica, streams, "Resampling", compiled=False)
    named, undetermined = ([(names[a], names[b]) for a, b in sorted(x)] for x in (edges, loose))
    return Learned(named, undetermined, scorer.graph(edges), _confidence(replicas, names) if replicas else None, checks)


def _filled(block: Block, cards: list[int], search: Search, score: str, rng: np.random.Generator) -> Block:
    """Stochastic structural EM: draw the empty cells from the current graph, and learn the graph again."""
    holed = block.codes.min(axis=0) < 0
    copies = np.where(holed, np.ceil(block.weights), 1)
    copies = np.ceil(copies * min(1, MAX_FILLED_CELLS / len(cards) / copies.sum())).astype(int)
    cases, weights = np.repeat(block.codes.T, copies, axis=0), np.repeat(block.weights / copies, copies)
    gaps, edges = cases < 0, list[tuple[int, int]]()
    for column, card in zip(cases.T, cards, strict=True):
        shares = np.bincount(column[column >= 0], weights[column >= 0], card) + 1e-9
        column[column < 0] = rng.choice(card, (column < 0).sum(), p=shares / shares.sum())
    for _ in range(FILLING_ROUNDS):
        edges = search.run(Scorer(Block(np.ascontiguousarray(cases.T), weights), cards, score), rng)
        parents = {child: [a for a, b in edges if b == child] for child in range(len(cards))}
        for _ in range(FILLING_SWEEPS):
            filled = Block(np.ascontiguousarray(cases.T), weights)
            counts = {child: counting.count(filled, [*listed, child], cards) for child, listed in parents.items()}
            tables = {child: normalised(n + 1 / n.size) for child, n in counts.items()}
            network = bayesian(dict(enumerate(cards)), parents, tables)
            counting.redraw(LogModel.of(Observed.of(network)).flat, cases, gaps, rng)
    return Block(cases.T, weights).distinct()


def _replica(block: Block, cards: list[int], score: str, search: Search, rng: np.random.Generator) -> dict[Edge, float]:
    """One resample's edges. An undetermined edge counts half each way."""
    rows = block.weights.sum()
    drawn = rng.multinomial(max(round(rows), 1), block.weights / rows).astype(float)
    edges = search.run(
        Scorer(Block(np.ascontiguousarray(block.codes[:, drawn > 0]), drawn[drawn > 0]), cards, score), rng
    )
    loose = search.undetermined(len(cards), edges)
    return dict.fromkeys(edges, 1.0) | {edge: 0.5 for a, b in loose for edge in ((a, b), (b, a))}


def _confidence(replicas: list[dict[Edge, float]], names: list[Label]) -> pd.DataFrame:
    votes: Counter[Edge] = Counter()
    for replica in replicas:
        votes.update(replica)
    pairs = sorted({edge for a, b in votes for edge in ((a, b), (b, a))})
    joined = {(a, b): votes[a, b] + votes[b, a] for a, b in pairs}
    rows = [(names[a], names[b], n / len(replicas), votes[a, b] / n) for (a, b), n in joined.items()]
    return pd.DataFrame(rows, columns=["parent", "child", "confidence", "direction"])
