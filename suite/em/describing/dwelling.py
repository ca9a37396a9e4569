"""How long a chain stays in each state."""

from __future__ import annotations

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.em.describing.intervals import Draws, bounded
from suite.em.models.chain import Chain

NEVER = 1e-9  # No series that fits in memory could show a move that is rarer.
RESTART = 1e-11


def spells_of(path: Array, first: Array, k: int) -> Array:
    """Each state's number of spells, their total length and the longest: 3 x k. A spell ends with its sequence."""
    begins = np.append(first, True)
    begins[1:-1] |= path[1:] != path[:-1]
    edges = np.flatnonzero(begins)
    states, lengths, longest = path[edges[:-1]], edges[1:] - edges[:-1], np.zeros(k, int)
    np.maximum.at(longest, states, lengths)
    return np.array([np.bincount(states, minlength=k), np.bincount(states, lengths, k), longest], dtype=int)


def long_run(initial: Array, transitions: Array) -> Array:
    """The share of time in each state, for one chain or a stack of draws.

    A chain that very rarely starts again has one answer, even if it cycles or has several states that absorb.
    """
    system = np.eye(initial.shape[-1]) - (1 - RESTART) * transitions.swapaxes(-1, -2)
    visits = np.maximum(np.linalg.solve(system, initial[..., None])[..., 0], 0)
    return np.asarray((visits / visits.sum(axis=-1, keepdims=True)).round(7))


def dwell_times(model: Chain, draws: Draws, spells: Array | None, level: float) -> pd.DataFrame:
    """A row for each state."""
    moves = draws.get("transitions")
    # The quantiles are those of the chance of leaving, since a stay may be infinite.
    leaving = bounded(_leaving(model.transitions), None if moves is None else _leaving(moves), level)
    stays = [np.where(x > NEVER, 1 / np.maximum(x, NEVER), np.inf) for x in leaving]
    table = dict(zip(["expected stay", "expected stay high", "expected stay low"], stays, strict=False))
    table = {name: table[name] for name in sorted(table, key=len)}
    if spells is not None:
        counts, totals, longest = spells
        table |= {"spells": counts, "mean spell": totals / np.where(counts, counts, np.nan), "longest spell": longest}
    drawn = None if moves is None else long_run(np.broadcast_to(model.initial, moves.shape[:2]), moves)
    shares = bounded(long_run(model.initial, model.transitions), drawn, level)
    table |= {f"long-run share{end}": x for end, x in zip(("", " low", " high"), shares, strict=False)}
    return pd.DataFrame(table, model._index)


def _leaving(transitions: Array) -> Array:
    return np.asarray((transitions * (1 - np.eye(transitions.shape[-1]))).sum(axis=-1))
