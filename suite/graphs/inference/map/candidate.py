"""What a search returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from suite.core.arrays import Array


def tolerance(variables: int) -> float:
    """The gap between score and bound that rounding accounts for."""
    return max(1e-6, 1e-8 * variables)


@dataclass(frozen=True, eq=False)
class Candidate:
    """State codes, their score, and a ``bound`` that no assignment's score exceeds."""

    states: Array
    score: float
    bound: float
    method: str
    timed_out: bool = False

    @property
    def optimal(self) -> bool:
        return bool(self.score > -math.inf and self.bound - self.score <= tolerance(len(self.states)))

    def improved(self, other: Candidate) -> Candidate:
        """With the better assignment and the tighter bound of the two."""
        best = other if other.score > self.score else self
        bound, timed_out = min(self.bound, other.bound), self.timed_out or other.timed_out
        return replace(self, states=best.states, score=best.score, bound=bound, timed_out=timed_out)
