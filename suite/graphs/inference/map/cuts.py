"""Graph cuts, which solve binary models whose neighbours prefer to agree."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, listing
from suite.graphs.inference.map.candidate import Candidate, tolerance
from suite.graphs.model.logs import Group, LogModel

LARGEST_CAPACITY = 2**30 - 1  # SciPy holds an edge's residual, up to both directions' capacities, in 32 bits.


@dataclass(frozen=True)
class Energy:
    """Up to a constant, minus the score: ``gain`` for each variable in state 0, and ``links`` for each disagreement."""

    gain: Array
    links: scipy.sparse.csr_array[np.float64, tuple[int, int]]

    @classmethod
    def of(cls, model: LogModel) -> Energy:
        n = len(model.cards)
        for scopes, logs in model.groups:
            if max(logs.shape[1:]) > 2 or logs[0].size > 4:
                raise NotApplicable(
                    f"Graph cuts need factors over one or two binary variables, but the factor over "
                    f"{listing(map(model.name, scopes[0]))} has the shape {logs.shape[1:]}. Use method='ilp'."
                )
        groups = [part for group in model.groups for part in _separated(group)]
        gain, none = np.zeros(n), np.empty(0, np.int32)
        lows, highs, strengths, size = [none], [none], [np.empty(0)], 1.0
        for scopes, logs in LogModel(model.cards, groups, 0, model.name).softened().groups:
            ends = scopes.T.astype(np.int32)
            for axis, variables in enumerate(ends):
                slope = np.diff(logs, axis=1 + axis).reshape(len(logs), -1).mean(axis=1)
                gain += np.bincount(variables, np.broadcast_to(slope, len(scopes)), n)
            if len(ends) == 2:
                lows.append(ends.min(axis=0))
                highs.append(ends.max(axis=0))
                agreement = logs[:, 0, 0] + logs[:, 1, 1] - logs[:, 0, 1] - logs[:, 1, 0]
                strengths.append(np.broadcast_to(agreement / 2, len(scopes)))
                size = max(size, np.abs(logs).max())
        links = scipy.sparse.csr_array(
            (np.concatenate(strengths), (np.concatenate(lows), np.concatenate(highs))), (n, n)
        )
        if links.nnz and links.data.min() < -1e-14 * size:
            worst = links.tocoo()
            pair = (model.name(int(end[worst.data.argmin()])) for end in (worst.row, worst.col))
            raise NotApplicable(
                f"The factor over {listing(pair)} is not submodular: it prefers its variables to differ, so a graph "
                "cut can't solve the model. Use method='ilp'."
            )
        np.maximum(links.data, 0, out=links.data)
        return cls(gain, links)


def _separated(group: Group) -> list[Group]:
    """The group over its binary variables, with the states that a factor rules out moved into factors of their own."""
    binary = np.array(group.logs.shape[1:]) == 2
    scopes, logs = group.scopes[:, binary], group.logs.reshape(len(group.logs), *[2] * binary.sum())
    if binary.sum() < 2 or logs.min() > -np.inf:
        return [Group(scopes, logs)] if binary.any() else []
    parts = []
    for axis in (0, 1):
        ruled_out = (logs == -np.inf).all(axis=2 - axis, keepdims=True)
        parts.append(Group(scopes[:, [axis]], np.where(ruled_out.reshape(-1, 2), -np.inf, 0.0)))
        logs = np.where(ruled_out, np.flip(logs, 1 + axis), logs)
    return [*parts, Group(scopes, logs)]


def solve(model: LogModel, deadline: float) -> Candidate:
    """Capacities are rounded down to integers, so the flow is a true bound. What rounding left is solved again."""
    energy = Energy.of(model)
    n, gain = len(energy.gain), energy.gain
    source, sink, links = n, n + 1, energy.links.copy()
    links.resize((n + 2, n + 2))  # type: ignore[arg-type]
    variables = np.arange(n, dtype=np.int32)
    ends = np.where(gain < 0, np.int32(source), variables), np.where(gain < 0, variables, np.int32(sink))
    residual = links + links.T + scipy.sparse.csr_array((np.abs(gain), ends), links.shape)
    gap = math.inf
    while True:
        scale = LARGEST_CAPACITY / max(residual.data.max(initial=0), 1e-200)
        rounded = scipy.sparse.csr_array(
            ((residual.data * scale).astype(np.int32), residual.indices, residual.indptr), links.shape
        )
        flow = scipy.sparse.csgraph.maximum_flow(rounded, source, sink).flow
        states = np.ones(n + 2, np.int64)
        states[scipy.sparse.csgraph.breadth_first_order(rounded > flow, source, return_predecessors=False)] = 0
        before, gap = gap, float((1 - states) @ (residual @ states)) - flow[[source]].sum(dtype=np.int64) / scale
        late = time.monotonic() > deadline
        if gap <= tolerance(n) or late or gap > before / 2:
            break
        residual = residual - flow / scale
        np.clip(residual.data, 0, 2 * gap, out=residual.data)  # No better cut crosses an edge this large.
    score = model.score(states[:n])
    return Candidate(
        states[:n], score, score + max(gap, 0) if gap < 0.5 or score > -math.inf else model.ceiling(), "graph-cut", late
    )
