"""A prior on lift. Most changes do little, so it pulls a surprising result back and corrects the winner's curse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import optimize, special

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
    """log(1 + lift) is a mixture of normals with one ``centre``, and these standard deviations and weights.

    ``LiftPrior(0, [0.03])`` says that lifts are about ±3%. ``ab.learn_prior`` fits one to past experiments.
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

    @classmethod
    def fit(cls, log_ratios: Array, errors: Array) -> LiftPrior:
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

        found = optimize.minimize(cost, np.append(np.median(log_ratios), 0 * SCALES), jac=True, method="L-BFGS-B").x
        return cls(found[0], tuple(SCALES), tuple(special.softmax(found[1:])))

    def log_density(self, log_ratio: Any, error: Any = 0.0) -> Array:
        """The log density of an estimate of log(1 + lift) that has this standard error."""
        return np.asarray(special.logsumexp(self._log_joint(np.asarray(log_ratio), np.asarray(error)), axis=-1))

    def _log_joint(self, log_ratio: Array, error: Array) -> Array:
        variance = error[..., None] ** 2 + np.square(self.scales)
        gap = log_ratio[..., None] - self.centre
        return np.asarray(np.log(self.weights) - (np.log(2 * np.pi * variance) + gap**2 / variance) / 2)

    def sample_means(self, log_means: Array, errors: Array, draws: int, rng: np.random.Generator) -> Array:
        """Joint draws of the arms' means, the control first. Given the control, the other arms are independent."""
        scores = np.linspace(-10, 10, 1001)
        grid = log_means[0] + errors[0] * scores
        joint = self._log_joint(log_means[1:, None] - grid, errors[1:, None])
        marginal = special.logsumexp(joint, axis=-1)
        at = rng.choice(len(grid), draws, p=special.softmax(marginal.sum(axis=0) - scores**2 / 2))
        control = grid[at] + (grid[1] - grid[0]) * rng.uniform(-0.5, 0.5, draws)
        columns = [control]
        for arm, (estimate, error) in enumerate(zip(log_means[1:], errors[1:], strict=True)):
            cumulative = np.exp(joint[arm] - marginal[arm, :, None]).cumsum(axis=1)[at, :-1]
            variance = np.square(self.scales)[(cumulative < rng.random((draws, 1))).sum(axis=1)]
            kept = variance / (variance + error**2)
            expected = control + self.centre
            columns.append(rng.normal(expected + kept * (estimate - expected), np.sqrt(kept) * error))
        return np.asarray(np.exp(np.column_stack(columns)))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The range that holds this share of true lifts."""
        scales = np.array(self.scales)
        reach = optimize.brentq(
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
        with canvas() as (figure, (axis,)):
            axis.fill_between(100 * lifts, np.exp(self.log_density(np.log1p(lifts))) / (1 + lifts), alpha=0.6)
            axis.set(xlabel="true lift (%)", yticks=[], title="Prior on lift", ylim=(0, None))
        return figure

    def describe(self) -> str:
        """The prior, in words."""
        low, high = self.interval()
        return f"A prior on lift puts 95% of true lifts between {percent(low)} and {percent(high)}."

    def _headline(self) -> str:
        return self.describe()
