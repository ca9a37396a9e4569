"""Viterbi and forward-backward on chains' scores, in logs, where CRFsuite's marginals overflow to NaN."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.graphs.inference.exact.elimination import eliminate, steps
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.network import Table

STEP_ENTRIES = 2**17
LONGEST_CACHED = 200


@lru_cache(maxsize=256)
def _plan(length: int, labels: int, sequences: int) -> Plan:
    """Its variables are the positions, and last the sequences, which are kept."""
    scopes = [*((at, length) for at in range(length)), *pairwise(range(length))]
    return Plan([*[labels] * length, sequences], scopes, range(length))


def _planned(sequences: Sequence[Array], moves: Array) -> Iterator[tuple[list[int], Plan, list[Table]]]:
    """Sequences of one length share a plan."""
    size, filled = max(1, STEP_ENTRIES // moves.size), [at for at, scores in enumerate(sequences) if len(scores)]
    for length, group in groupby(sorted(filled, key=lambda at: len(sequences[at])), lambda at: len(sequences[at])):
        alike = list(group)
        for part in (alike[start : start + size] for start in range(0, len(alike), size)):
            plan = (_plan if length < LONGEST_CACHED else _plan.__wrapped__)(length, len(moves), len(part))
            tables = [*np.stack([sequences[at] for at in part], axis=-1), *[moves] * (length - 1)]
            yield part, plan, list(map(Table, plan.scopes, tables))


def best_paths(sequences: Sequence[Array], moves: Array) -> list[list[int]]:
    """Each sequence's labels of highest total score. It has a row of scores for each position."""
    paths: list[list[int]] = [[] for _ in sequences]
    for part, plan, tables in _planned(sequences, moves):
        positions = range(len(plan.buckets))
        _, states = eliminate(plan, tables, (len(positions),), positions)
        for at, path in zip(part, np.array([states[position] for position in positions]).T.tolist(), strict=True):
            paths[at] = path
    return paths


def log_partitions(sequences: Sequence[Array], moves: Array) -> Array:
    found = np.zeros(len(sequences))
    for part, plan, tables in _planned(sequences, moves):
        found[part] = eliminate(plan, tables, (len(plan.buckets),))[0]
    return found


def marginals(scores: Array, moves: Array) -> Array:
    def incoming(scores: Array, moves: Array) -> Array:
        found = np.zeros(scores.shape)
        for _, plan, tables in _planned([scores], moves):
            for position, _, message in steps(plan, dict(enumerate(tables))):
                found[position + 1 : position + 2] = message.values.T
        return found

    after = incoming(scores[::-1], moves.T)[::-1]
    return np.asarray(scipy.special.softmax(incoming(scores, moves) + scores + after, axis=1))
