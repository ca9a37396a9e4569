"""What ``from_log`` was asked for, and whether a log can answer."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from suite.core.arguments import fraction, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.random import Seed, seed_of
from suite.mdp.model import proportion

LEAST_COMPARED = 0.5


@dataclass(frozen=True)
class Settings:
    """Checked arguments. ``margin`` is the confidence, as a number of standard errors."""

    discount: float
    holdout: float
    support: int
    margin: float
    draws: int
    seed: int

    @classmethod
    def of(cls, discount: float, holdout: float, support: int, confidence: float, draws: int, rng: Seed) -> Self:
        return cls(
            proportion(discount, "discount"),
            fraction(holdout, "holdout"),
            whole(support, "support", 1),
            max(float(scipy.special.ndtri(fraction(confidence, "confidence"))), 0.0),
            whole(draws, "draws", 20, 10**6),
            seed_of(rng),
        )


def evidence_check(compared: float, reward: Array, terminated: Array, support: int, remedy: str = "") -> Check:
    """Whether a lack of changes would mean anything. ``compared`` is the share of steps with two supported actions."""
    if not np.ptp(reward) and not (reward[0] and terminated.any() and not terminated.all()):
        message = (
            f"Every reward is {reward[0]:g}, so the log shows nothing to aim for, and the interval allows for none."
        )
        return Check("evidence", False, message)
    message = (
        f"{compared:.0%} of the steps are in states where two actions have the {support} steps that comparing needs."
    )
    passed = bool(compared >= LEAST_COMPARED)
    return Check("evidence", passed, message if passed else f"{message} {remedy}".strip())
