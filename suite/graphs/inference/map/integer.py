"""MAP as an integer program, or its linear relaxation, solved by HiGHS."""

import math
import time

import numpy as np
import scipy

from suite.core.errors import TooLarge
from suite.graphs.inference.map.candidate import Candidate
from suite.graphs.model.logs import LogModel

MOST_ENTRIES = 3_000_000
INFEASIBLE = 2


def solve(model: LogModel, integer: bool, deadline: float) -> Candidate:
    """There is an unknown for each variable's state and each factor's entry, and the two must agree."""
    if model.entries > MOST_ENTRIES:
        raise TooLarge(
            f"The program would have {model.entries:,} unknowns, and the limit is {MOST_ENTRIES:,}. Use "
            "'graph-cut' or 'annealing'."
        )
    n, first = len(model.cards), np.concatenate([[0], np.cumsum(model.cards)])
    own, owner = np.zeros(first[-1]), np.repeat(np.arange(n), model.cards)
    logs, rows, columns, signs = [own], [owner], [np.arange(len(own))], [np.ones(len(own))]
    height, width = n, len(own)
    for group in model.groups:
        tables, count = group.every_table, len(group.scopes)
        if group.scopes.shape[1] == 1:
            np.add.at(own, first[group.scopes] + np.arange(tables.shape[1]), tables)
            continue
        factor, *states = np.nonzero(tables > -np.inf)
        logs.append(tables[tables > -np.inf])
        for variables, state, card in zip(group.scopes.T, states, tables.shape[1:], strict=True):
            rows += [height + factor * card + state, height + np.arange(count * card)]
            columns += [width + np.arange(len(factor)), (first[variables, None] + np.arange(card)).ravel()]
            signs += [np.ones(len(factor)), -np.ones(count * card)]
            height += count * card
        width += len(factor)
    matrix = scipy.sparse.csr_array(
        (np.concatenate(signs), (np.concatenate(rows), np.concatenate(columns))), (height, width)
    )
    gains, totals = np.concatenate(logs), (np.arange(height) < n).astype(float)
    result = scipy.optimize.milp(
        -np.where(gains > -np.inf, gains, 0),
        constraints=scipy.optimize.LinearConstraint(matrix, totals, totals),
        integrality=(np.arange(width) < len(own) * integer).astype(int),
        bounds=scipy.optimize.Bounds(0, (gains > -np.inf).astype(float)),
        options={"time_limit": min(max(deadline - time.monotonic(), 0.01), 1e9), "mip_rel_gap": 0},
    )
    method = "ilp" if integer else "lp"
    if result.status == INFEASIBLE:
        return Candidate(np.zeros(n, np.int64), -math.inf, -math.inf, method)
    shares = own if result.x is None else result.x[: len(own)]
    states = np.lexsort((-shares, owner))[first[:-1]] - first[:-1]
    lowest = result.mip_dual_bound if integer else result.fun if result.success else None
    score, bound = (
        model.score(states),
        model.ceiling() if lowest is None else min(model.ceiling(), model.constant - lowest),
    )
    return Candidate(
        states, score, score if integer and result.success else max(bound, score), method, not result.success
    )
