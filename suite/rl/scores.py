"""Learners' scores over many seeds as plain data, and what can be read off them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.intervals import student_margin
from suite.core.names import match
from suite.core.posterior import Posterior
from suite.core.random import generator
from suite.rl.baselines import random_check
from suite.rl.trials import mean_and_margin

BINS = 50
DRAWS = 8000


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The fields of a ``Comparison``, whose docstring describes each."""

    scores: pd.DataFrame
    paths: Mapping[str, Array]
    steps: int
    measure: str
    optimum: float | None
    seed: int
    random: float | None = None
    costs: bool = False

    @property
    def _sign(self) -> float:
        return -1.0 if self.costs else 1.0

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether the best learner beats a random policy."""
        if self.random is None:
            return ()
        best = self.scores[(self._sign * self.scores.mean()).idxmax()].to_numpy()
        return (random_check(best, np.array([self.random]), self._sign, "The best learner"),)

    @cached_property
    def posterior(self) -> Posterior:
        """Each learner's mean score over all seeds: Student's posterior, widened for what no seed has shown."""
        return Posterior.from_draws({"score": mean_draws(self)}, {"learner": list(self.scores)})

    @property
    def curves(self) -> pd.DataFrame:
        """The mean training return along the way, with its 95% interval across seeds."""
        parts = []
        for name, seeds in self.paths.items():
            mean, margin = mean_and_margin(seeds)
            band = {"mean": mean, "low": mean - margin, "high": mean + margin}
            parts.append(pd.DataFrame({"learner": name, "step": bin_ends(self.steps), **band}))
        return pd.concat(parts).dropna().reset_index(drop=True)


def mean_draws(found: Scores) -> Array:
    """Draws of each learner's mean score, which are the same on every call."""
    scores, rng, count = found.scores.to_numpy(), generator(found.seed), len(found.scores)
    # Five equal seeds don't prove that a sixth would agree, so each learner gets a share of the others' spread.
    variance = (count * scores.var(axis=0) + 0.5 * scores.var()) / (count - 1)
    noise = rng.standard_t(count - 1, (DRAWS, scores.shape[1]))
    return np.asarray(scores.mean(axis=0) + np.sqrt(variance / count) * noise)


def bin_ends(steps: int) -> Array:
    return np.linspace(0, steps, BINS + 1)[1:]


def binned(ended: Array, steps: int) -> Array:
    """The mean return of the episodes that ended in each stretch of steps. An empty stretch repeats the one before."""
    stretch = np.minimum(((ended[:, 3] - 1) * BINS // steps).astype(int), BINS - 1)
    return np.asarray(pd.Series(ended[:, 0]).groupby(stretch).mean().reindex(range(BINS)).ffill().to_numpy())


def differences(found: Scores, one: str, other: str) -> Array:
    draws = found.posterior.to_frame()
    return (draws[match(one, draws, "learner")] - draws[match(other, draws, "learner")]).to_numpy()


def p_better(found: Scores, one: str, other: str) -> float:
    return float((np.sign(found._sign * differences(found, one, other).round(12)).mean() + 1) / 2)


def interquartile(scores: Array, level: float) -> tuple[Array, Array]:
    """Each column's mean without its best and worst quarter, and the half-width of Yuen's interval for it."""
    ordered, count = np.sort(scores, axis=0), len(scores)
    middle = ordered[count // 4 : count - count // 4]
    variance = count * ordered.clip(middle[0], middle[-1]).var(axis=0) / (len(middle) * (len(middle) - 1))
    return middle.mean(axis=0), student_margin(np.sqrt(variance), len(middle), level)


def score_table(found: Scores, level: float = 0.95) -> pd.DataFrame:
    draws = mean_draws(found).round(12)
    (low, high), gains = np.quantile(draws, tails(level), axis=0), found._sign * draws
    best, worst = gains == gains.max(axis=1, keepdims=True), found.scores.max() if found.costs else found.scores.min()
    table = pd.DataFrame({"mean": found.scores.mean(), "low": low, "high": high})
    middle, margin = interquartile(found.scores.to_numpy(), level)
    table = table.assign(iqm=middle, iqm_low=middle - margin, iqm_high=middle + margin, worst=worst)
    table["p_best"] = (best / best.sum(axis=1, keepdims=True)).mean(axis=0)
    if np.isfinite(late := [seeds[:, -BINS // 10 :].mean() for seeds in found.paths.values()]).all():
        table["training_return"] = late
    return table.rename_axis("learner").reset_index()
