"""A prior on lift. Most changes do little, so it pulls a surprising result back and corrects the winner's curse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import scipy
from scipy import special

from suite.core.arguments import finite, positive, tails
from suite.core.arrays import Array
from suite.core.display import Shown, percent
from suite.core.errors import SuiteError
from suite.core.figures import canvas
from suite.core.saving import Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCALES = np.geomspace(0.002, 2, 13)


@dataclass(frozen=True, repr=False)
class LiftPrior(Shown, Saveable):
    """A prior under which log(1 + lift) is a mixture of normals. ``ab.learn_prior`` fits one to past experiments.

    Args:
        centre: The mean that the normals share.
        scales: Their standard deviations. ``[0.03]`` says that lifts are about ±3%.
        weights: Their relative weights, one for each scale.

    Raises:
        SuiteError: If a scale or a weight is not above 0, or their numbers differ.

    Examples:
        >>> from suite import ab
        >>> [round(end, 2) for end in ab.LiftPrior(0, [0.03]).interval()]
        [-0.06, 0.06]
    """

    kind: ClassVar[str] = "ab.LiftPrior"
    centre: float
    scales: tuple[float, ...]
    weights: tuple[float, ...] = (1.0,)

    def __post_init__(self) -> None:
        scales = tuple(positive(scale, "Each scale") for scale in np.ravel(self.scales))
        weights = [positive(weight, "Each weight") for weight in np.ravel(self.weights)]
        if len(scales) != len(weights) or not scales:
            raise SuiteError(f"A prior on lift needs a weight for each scale, not {len(weights)} for {len(scales)}.")
        object.__setattr__(self, "centre", finite(self.centre, "centre"))
        object.__setattr__(self, "scales", scales)
        object.__setattr__(self, "weights", tuple(weight / sum(weights) for weight in weights))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The equal-tailed range of true lifts.

        Args:
            level: The share of lifts that it holds, between 0 and 1.

        Returns:
            The low end and the high end. 0.05 is +5%.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        scales = np.array(self.scales)
        reach = scipy.optimize.brentq(
            lambda x: special.ndtr(x / scales) @ self.weights - tails(level)[1], 0, 10 * scales.max()
        )
        return float(np.expm1(self.centre - reach)), float(np.expm1(self.centre + reach))

    def summary(self) -> pd.DataFrame:
        """The ranges that hold 50%, 80% and 95% of true lifts."""
        return pd.DataFrame(
            [(level, *self.interval(level)) for level in (0.5, 0.8, 0.95)], columns=["level", "low", "high"]
        )

    def plot(self) -> Figure:
        """The prior's density."""
        lifts = np.linspace(*self.interval(0.98), 600)
        density = np.exp(log_joint(self, np.log1p(lifts), np.zeros(1))).sum(axis=1) / (1 + lifts)
        with canvas() as (figure, (axis,)):
            axis.fill_between(100 * lifts, density, alpha=0.6)
            axis.set(xlabel="true lift (%)", yticks=[], title="Prior on lift", ylim=(0, None))
        return figure

    def _headline(self) -> str:
        low, high = self.interval()
        return f"A prior on lift puts 95% of true lifts between {percent(low)} and {percent(high)}."


def log_joint(prior: LiftPrior, log_ratio: Array, error: Array) -> Array:
    """The log density of an estimate with this standard error, jointly with each scale (on a last axis)."""
    variance = error[..., None] ** 2 + np.square(prior.scales)
    gap = log_ratio[..., None] - prior.centre
    return np.asarray(np.log(prior.weights) - (np.log(2 * np.pi * variance) + gap**2 / variance) / 2)


def fit_prior(log_ratios: Array, errors: Array) -> LiftPrior:
    """By maximum marginal likelihood, which takes each estimate's own noise out of the spread."""
    variance = errors[:, None] ** 2 + SCALES**2

    def cost(parameters: Array) -> tuple[float, Array]:
        log_weights, gap = special.log_softmax(parameters[1:]), (log_ratios - parameters[0])[:, None]
        joint = log_weights - (np.log(variance) + gap**2 / variance) / 2
        total = special.logsumexp(joint, axis=1, keepdims=True)
        share = np.exp(joint - total)
        # One pseudo-experiment spread over the scales keeps the tails open to a lift never seen before.
        counts = share.sum(axis=0) + 1 / len(SCALES)
        gradient = np.append((share * gap / variance).sum(), counts - counts.sum() * np.exp(log_weights))
        return -float(total.sum() + log_weights.mean()), -gradient

    found = scipy.optimize.minimize(cost, np.append(np.median(log_ratios), 0 * SCALES), jac=True, method="L-BFGS-B").x
    return LiftPrior(found[0], tuple(SCALES), tuple(special.softmax(found[1:])))
