"""Choosing the variables that are redrawn together, and planning the elimination that draws them.

Once every factor with a zero lies inside one block, the possible assignments are a product over the blocks, so a chain
can reach them all.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.graphs.inference.exact import ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.logs import MOST_SEPARATE_FACTORS, LogModel, offsets, strides_of

LARGEST_COST = 2_000_000  # Entries, for a block that zeros require or that is solved only once.
OPTIONAL_COST = 5_000  # Entries, for a block that only helps the chain to mix.
MOST_OPTIONAL_FACTORS = 20_000
MOST_MERGES, MOST_MERGED = 3_000, 50  # These keep the planning to a few seconds.
WEAK = 1.0  # A factor whose logs differ by less doesn't slow a chain.


@dataclass(frozen=True)
class Block:
    """Variables in their order of elimination. A ``closed`` block shares no factor with the rest."""

    variables: list[int]
    factors: list[int]
    cost: int
    closed: bool


class Layout(NamedTuple):
    """The variables that are redrawn alone, and the tables that ``kernel`` describes for the blocks."""

    singles: Array
    blocks: Array
    steps: Array
    terms: Array
    separators: Array
    lookups: Array
    tables: Array
    messages: Array


def find_blocks(model: LogModel, optional: bool, deadline: float = math.inf) -> tuple[list[Block], bool]:
    """A whole component where that is affordable. Elsewhere, what zeros tie, grown along the strongest factors.

    Also returns whether every tie lies inside a block.
    """
    optional = optional and model.factor_count <= MOST_OPTIONAL_FACTORS
    zeros = any(scopes.shape[1] > 1 and logs.min() == -np.inf for scopes, logs in model.groups)
    if not (optional or zeros) or model.factor_count > MOST_SEPARATE_FACTORS:
        return [], not zeros
    scopes, flat, cards = [scope for scope, _ in model.pairs], model.flat, model.cards.tolist()
    owner: dict[int, Block] = {}

    def planned(part: set[int], most: int) -> Block | None:
        factors = sorted({int(f) for v in part for f in flat.factors[flat.first[v] : flat.first[v + 1]]})
        order = ordering.greedy(cards, [[v for v in scopes[factor] if v in part] for factor in factors], "min-fill")
        if order.excess or order.cost > most:
            return None
        block = Block(order.variables, factors, order.cost, all(part.issuperset(scopes[f]) for f in factors))
        owner.update(dict.fromkeys(part, block))
        return block

    for part in _components(scopes) if optional else ():
        planned(part, LARGEST_COST)
    ties = [at for at, (scope, logs) in enumerate(model.pairs) if scope[0] not in owner and _ties(logs)]
    for part in _components(scopes[at] for at in ties):
        planned(part, LARGEST_COST)
    loose = [at for at in ties if scopes[at][0] not in owner]
    strengths, tried = np.concatenate([np.empty(0), *model.spreads()]) * optional, set()
    strengths[loose] = np.inf if model.factor_count <= MOST_OPTIONAL_FACTORS else 0
    for factor in np.argsort(-strengths)[: min((strengths > WEAK).sum(), MOST_MERGES)]:
        if time.monotonic() > deadline:
            break
        parts = [owner[v].variables if v in owner else [v] for v in scopes[factor]]
        merged = frozenset().union(*parts)
        if max(map(len, parts)) < len(merged) <= MOST_MERGED and merged not in tried:
            tried.add(merged)
            planned(set(merged), OPTIONAL_COST)
    return list({id(block): block for block in owner.values()}.values()), not loose


def _components(scopes: Iterable[Sequence[int]]) -> list[set[int]]:
    import networkx as nx

    graph = nx.Graph(pair for scope in scopes for pair in pairwise(scope))
    return list(nx.connected_components(graph))


def _ties(logs: Array) -> bool:
    """Whether a factor's zeros do more than rule out single states."""
    possible = logs > -np.inf
    alone = (np.moveaxis(possible, axis, 0).reshape(size, -1).any(axis=1).sum() for axis, size in enumerate(logs.shape))
    return not possible.all() and possible.sum() < math.prod(map(int, alone))


def layout(model: LogModel, blocks: Sequence[Block]) -> Layout:
    """Plan each block's bucket elimination as index tables."""
    cards, sizes, alone = model.cards, model.cards.tolist(), model.cards > 1
    rows: list[tuple[int, ...]] = []
    steps, terms, separators = rows.copy(), rows.copy(), rows.copy()
    index, indexed, tables, messages = [np.empty(0, np.int32)], 0, 0, 0
    for block in blocks:
        alone[block.variables] = False
        members, whole = set(block.variables), (strides_of(cards, model.pairs[at].scope) for at in block.factors)
        inside = [{variable: x for variable, x in strides.items() if variable in members} for strides in whole]
        plan = Plan(sizes, map(tuple, inside), block.variables)
        sources = list(zip(block.factors, inside, strict=True))
        rows.append((len(steps), len(steps) + len(members), block.closed))
        for variable, inputs, given, _ in plan.buckets:
            size, message = plan.size(given), strides_of(cards, given)
            spans = len(terms), len(terms) + len(inputs), len(separators), len(separators) + len(given)
            steps.append((variable, size, tables, messages, *spans))
            separators += message.items()
            for source, strides in (sources[at] for at in inputs):
                terms.append((source, indexed))
                index.append(offsets(cards, [*given, variable], strides).astype(np.int32))
                indexed += len(index[-1])
            sources.append((-1 - messages, message))
            tables, messages = tables + size * int(cards[variable]), messages + size
    parts = ((rows, 3), (steps, 8), (terms, 2), (separators, 2))
    rows_, steps_, terms_, separators_ = (np.array(part, np.int64).reshape(-1, width) for part, width in parts)
    return Layout(
        np.flatnonzero(alone),
        rows_,
        steps_,
        terms_,
        separators_,
        np.concatenate(index),
        np.empty(tables),
        np.empty(messages),
    )
