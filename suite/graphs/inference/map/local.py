"""Searches that change a few variables at a time. They prove nothing, but take any model."""

import math
import time

import numpy as np

from suite.core.arrays import Array
from suite.core.progress import progress
from suite.graphs.inference.map.candidate import Candidate
from suite.graphs.inference.sweeps.starts import possible_start
from suite.graphs.inference.sweeps.walker import Walker
from suite.graphs.model.logs import LogModel

OPERATIONS = 2 * 10**8  # The work that a search does if time allows.
FEWEST_SWEEPS, MOST_SWEEPS, MOST_RESTARTS = 300, 20_000, 30
GREEDY = np.array([math.inf])


def solve(
    model: LogModel, method: str, deadline: float, rng: np.random.Generator, start: Array | None = None
) -> Candidate:
    start = _best_alone(model) if start is None else start
    try:
        possible = possible_start(model, rng, deadline, start)
    except TimeoutError:
        return Candidate(start, -math.inf, model.ceiling(), method, timed_out=True)
    if possible is None:
        return Candidate(start, -math.inf, -math.inf, method)
    walker = Walker(model, block=False, deadline=deadline)
    walker.move_to(possible)
    sweeps = min(max(OPERATIONS // walker.operations, FEWEST_SWEEPS), MOST_SWEEPS)
    if method == "gibbs":
        finished = _follow(walker, np.ones(sweeps), deadline, rng)
    elif method == "annealing":
        spreads = np.concatenate(list(model.spreads()))
        betas = np.geomspace(0.2, 30, sweeps) / (np.median(spreads[spreads > 0]) if spreads.any() else 1)
        _climb(walker, deadline, rng)
        finished = _follow(walker, betas, deadline, rng)
        walker.move_to(walker.best)
        finished &= _climb(walker, deadline, rng)
    else:
        finished = _climb(walker, deadline, rng)
        for _ in range(min(OPERATIONS // (20 * walker.operations), MOST_RESTARTS)):
            if finished:
                walker.scatter(rng)
                finished = _climb(walker, deadline, rng)
    return Candidate(walker.best, model.score(walker.best), model.ceiling(), method, not finished)


def _best_alone(model: LogModel) -> Array:
    """Each variable's best state under the factors that mention only it."""
    first = np.concatenate([[0], np.cumsum(model.cards)])
    scores = np.zeros(first[-1])
    for group in model.groups:
        if group.scopes.shape[1] == 1:
            np.add.at(scores, first[group.scopes] + np.arange(group.logs.shape[1]), group.every_table)
    return np.asarray(
        np.lexsort((-scores, np.repeat(np.arange(len(model.cards)), model.cards)))[first[:-1]] - first[:-1]
    )


def _climb(walker: Walker, deadline: float, rng: np.random.Generator) -> bool:
    """Sweep greedily until nothing improves. Returns false if time ran out first."""
    before = -math.inf
    while (score := walker.sweep(GREEDY, rng)[0][0]) > before + 1e-12:
        if time.monotonic() > deadline:
            return False
        before = score
    return True


def _follow(walker: Walker, betas: Array, deadline: float, rng: np.random.Generator) -> bool:
    """Follow a schedule. Short of time, it skips ahead so as to end cold, and returns false."""
    started, done, hurried = time.monotonic(), 0, False
    size = max(1, min(walker.slice_sweeps, len(betas) // 50))
    with progress("Searching", len(betas)) as advance:
        while done < len(betas):
            walker.sweep(betas[done : done + size], rng)
            due = len(betas) * (time.monotonic() - started) / max(deadline - started, 1e-9)
            hurried |= due > done + 2 * size
            step = max(size, int(min(due, len(betas))) - done - size)
            done = len(betas) if time.monotonic() > deadline else done + step
            advance(step)
    return not hurried
