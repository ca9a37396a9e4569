"""A policy under draws of a fitted network's CPDs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.posterior import Posterior
from suite.core.progress import tracked
from suite.core.random import generator
from suite.core.saving import Stored
from suite.graphs.decisions.problem import Problem, regrets
from suite.graphs.intervals.cpds import MOST_DIAGNOSED, Logs, draw
from suite.graphs.model.fitted import Fitted

SLICE_ENTRIES = 2**21


@dataclass(frozen=True, eq=False)
class Confidence(Stored):
    """The policy's expected utility, and for each decision the chance that each choice is best in each situation."""

    kind: ClassVar[str] = "graphs.Confidence"
    value: Posterior
    p_best: dict[int, Array]
    check: Check


def confidence(problem: Problem, fitted: Fitted, policy: Mapping[int, Array], draws: int, seed: int) -> Confidence:
    """Later decisions keep to the policy in every draw. Solving each draw afresh would let them know the true CPDs,
    and so overstate the value. The fitted network's variables have the same positions in the decision network."""
    p_best: dict[int, Array] = {}

    def answer(logs: Logs, count: int) -> Array:
        """The expected utility, then the worth of some choices, which chains must also have mixed in."""
        step, parts = max(1, SLICE_ENTRIES // problem.largest), []
        p_best.clear()
        for start in tracked(range(0, count, step), "Weighing the choices"):
            size = min(step, count - start)
            utility, worths = problem.solve({at: x[..., start : start + size] for at, x in logs.items()}, policy)
            watched = [np.broadcast_to(utility, (1, size))]
            for decision, (_, worth) in worths.items():
                best = regrets(worth) == 0
                wins = (best / best.sum(axis=-2, keepdims=True)).mean(axis=-1)
                p_best[decision] = p_best.get(decision, 0) + wins * size / count
                gaps = np.diff(worth, axis=-2).reshape(-1, worth.shape[-1])
                gaps = gaps[:: 1 + len(gaps) * len(worths) // MOST_DIAGNOSED]
                watched.append(np.broadcast_to(gaps, (len(gaps), size)))
            parts.append(np.concatenate(watched))
        return np.concatenate(parts, axis=1)

    drawn = draw(fitted, problem.factors, {*problem.named, *problem.decisions}, answer, draws, generator(seed))
    return Confidence(
        Posterior.from_draws({"expected_utility": drawn.answers[0]}, chains=drawn.chains), p_best, drawn.check
    )
