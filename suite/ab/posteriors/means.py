"""The posterior of one metric's mean in each arm."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import special

from suite.ab.design.lift_prior import LiftPrior, log_joint
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.bootstrap import Bootstrap
from suite.ab.posteriors.ready import in_words
from suite.conjugate.posteriors import BetaPosterior, StudentPosterior
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, shown
from suite.core.posterior import SAMPLE_DIMS

ArmPosterior: TypeAlias = BetaPosterior | StudentPosterior | Bootstrap
DRAWS = 4000


def arm_posteriors(metric: Metric, design: Design) -> list[ArmPosterior]:
    """Each arm's own posterior, before any prior on lift."""
    metric.refuse_empty_arms(design)
    arms, pooled, prior = [metric.arms[arm] for arm in design.arms], metric.pooled, design.prior
    if metric.is_binary:
        counts = np.array([(round(arm.mean * arm.n), arm.n) for arm in arms])
        return [BetaPosterior(prior.alpha + ones, prior.beta + n - ones) for ones, n in counts]
    # Values that never vary still need some width to integrate over.
    floor = 1e-13 * max(abs(pooled.low), abs(pooled.high)) or 1e-13
    freedoms = np.array([metric.freedom_of(arm) for arm in design.arms])
    if metric.summarised or math.sqrt(pooled.variance / pooled.n) < floor:
        n, mean, variance = np.array([(x.n, x.mean, x.variance if x.n > 1 else pooled.variance) for x in arms]).T
        return list(map(StudentPosterior, np.maximum(freedoms, 2), mean, np.maximum(np.sqrt(variance / n), floor)))
    freedoms = _in_comparison(freedoms)
    return [Bootstrap.widened(arm, pooled, freedom) for arm, freedom in zip(arms, freedoms, strict=True)]


def _in_comparison(freedom: Array) -> Array:
    """Satterthwaite's degrees of freedom for each arm's difference from the control, if more than its own."""
    share = 1 / (freedom + 1)
    paired = (share[0] + share[1:]) ** 2 / (share[0] ** 2 / freedom[0] + share[1:] ** 2 / freedom[1:])
    return np.asarray(np.maximum(freedom, np.append(paired.min(), paired)))


def log_means(metric: Metric, design: Design) -> tuple[Array, Array]:
    """The log of each arm's mean, and its standard error."""
    points = np.array([arm.at(np.array([-1.0, 1.0])) for arm in arm_posteriors(metric, design)])
    if (points <= 0).any():
        raise NotApplicable(
            f"A prior on lift needs means that are clearly above 0, and {shown(metric.name)}'s are not."
        )
    low, high = np.log(points).T
    return (low + high) / 2, (high - low) / 2


def shrunk_means(prior: LiftPrior, log_means: Array, errors: Array, draws: int, rng: np.random.Generator) -> Array:
    """Joint draws of the arms' means, the control first. Given the control, the other arms are independent."""
    scores = np.linspace(-10, 10, 1001)
    grid = log_means[0] + errors[0] * scores
    joint = log_joint(prior, log_means[1:, None] - grid, errors[1:, None])
    marginal = special.logsumexp(joint, axis=-1)
    at = rng.choice(len(grid), draws, p=special.softmax(marginal.sum(axis=0) - scores**2 / 2))
    control = grid[at] + (grid[1] - grid[0]) * rng.uniform(-0.5, 0.5, draws)
    columns = [control]
    for arm, (estimate, error) in enumerate(zip(log_means[1:], errors[1:], strict=True)):
        cumulative = np.exp(joint[arm] - marginal[arm, :, None]).cumsum(axis=1)[at, :-1]
        variance = np.square(prior.scales)[(cumulative < rng.random((draws, 1))).sum(axis=1)]
        kept = variance / (variance + error**2)
        expected = control + prior.centre
        columns.append(rng.normal(expected + kept * (estimate - expected), np.sqrt(kept) * error))
    return np.asarray(np.exp(np.column_stack(columns)))


def draw_means(metric: Metric, design: Design, rng: np.random.Generator, draws: int = DRAWS) -> Array:
    """Draws of each arm's mean, one column per arm, without any noise that the arms share."""
    if metric.draws is not None:  # In their order, and over again if they are too few.
        return np.resize(metric.draws, (draws, len(design.arms)))
    if prior := metric.lift_prior(design):
        return shrunk_means(prior, *log_means(metric, design), draws, rng)
    arms = arm_posteriors(metric, design)
    if metric.is_binary:
        from suite.core import _pymc

        alpha, beta = np.array(arms).T
        return _pymc.draw("Beta", rng, (draws,), alpha=alpha, beta=beta)
    return np.column_stack([arm.at(rng.standard_normal(draws)) for arm in arms])


def shared_level(metric: Metric, design: Design, means: Array) -> tuple[Array, float]:
    """The noise that covariates left out of every arm: its slope on each arm's mean, and the spread of the rest."""
    covariance = np.array([metric.level_covariance[arm] for arm in design.arms])
    slopes = covariance / np.maximum(means.var(axis=0), 1e-300)
    return slopes, math.sqrt(max(metric.level_variance - slopes @ covariance, 0))


def variable_names(metrics: Sequence[Metric], by_difference: Sequence[str]) -> list[tuple[str, str]]:
    """What draws and models call each metric's means, and its effects."""
    effects = [f"{x.name}_{'difference' if x.name in by_difference else 'lift'}" for x in metrics]
    taken = (*effects, *SAMPLE_DIMS, "arm", "treatment")
    return [(x.name + "_value" * (x.name in taken), effect) for x, effect in zip(metrics, effects, strict=True)]


def describe(metric: Metric, design: Design) -> str:
    """The model and prior, in words."""
    if metric.model:
        text = in_words(metric.model)
    elif metric.draws is not None:
        text = "Your own model, by its posterior draws."
    elif metric.is_binary:
        text = f"Binomial, with a Beta({design.prior.alpha:g}, {design.prior.beta:g}) prior on each arm's rate."
    elif metric.quantile is not None:
        text = f"Student t posterior around each arm's sample quantile at {metric.quantile:g}, from its standard error."
    elif metric.summarised:
        text = "Student t posterior of each mean, from n, mean and variance."
    else:
        text = "Bayesian bootstrap of each mean, widened for tails that the arm may not have shown yet."
    prior = metric.lift_prior(design)
    return " ".join(filter(None, [text, metric.note, prior._headline() if prior else ""]))
