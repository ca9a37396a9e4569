"""Plain Monte Carlo, rejection sampling and importance sampling."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from suite.core.arguments import finite, positive, whole
from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.progress import progress
from suite.core.random import Seed, generator
from suite.prob import weights as weighing
from suite.prob.montecarlo.distributions import MOST_NUMBERS, Function, UserDistribution, evaluated
from suite.prob.montecarlo.draws import STRAY_ERRORS, Draws
from suite.prob.montecarlo.estimate import Estimate, average, running_mean
from suite.prob.montecarlo.tails import ROUNDING, check_tail

MOST_DRAWS = 2 * 10**7
PROBES = 1000
BATCH_NUMBERS = 2**18


def expectation(function: Function, distribution: object, n: int = 100_000, *, rng: Seed = None) -> Estimate:
    """Estimate the mean of a function by plain Monte Carlo.

    Args:
        function: Gives one number for each draw. It is tried on the array of all draws, and failing that on each.
        distribution: A SciPy distribution, or a function ``draw(n, rng)`` that gives a row for each draw.
        n: The number of outcomes to draw, at least 2.
        rng: A seed or a NumPy Generator.

    Returns:
        The estimate, which is marked unreliable if the values have a heavy tail or hardly vary.

    Raises:
        SuiteError: If a draw or a value of the function is not a finite number.
        TooLarge: If ``n`` is above 20 million, or the draws would hold over 100 million numbers.

    Examples:
        >>> from scipy import stats
        >>> from suite import prob
        >>> round(prob.expectation(lambda x: x**2, stats.norm(0, 2), rng=0).value, 1)
        4.0
    """
    values = UserDistribution.of(distribution, "distribution").draw(whole(n, "n", 2, MOST_DRAWS), generator(rng))
    return average(evaluated(function, values), None, "E[f]", "Monte Carlo")


def importance_sample(target: object, proposal: object, n: int = 100_000, *, rng: Seed = None) -> Draws:
    """Draw from a proposal, and weight the draws to stand for a target.

    Args:
        target: A SciPy distribution, or a function that gives the *log* of a density, up to a constant.
        proposal: A SciPy distribution, or a pair of functions ``(draw(n, rng), log_density(x))``.
        n: The number of outcomes to draw, at least 2.
        rng: A seed or a NumPy Generator.

    Returns:
        The weighted draws, which are marked unreliable if the weights collapse or the proposal misses the target.

    Raises:
        SuiteError: If the two differ in shape or in being discrete, or the target rules out every draw.
        TooLarge: If ``n`` is above 20 million, or the draws would hold over 100 million numbers.

    Examples:
        >>> from scipy import stats
        >>> from suite import prob
        >>> draws = prob.importance_sample(lambda x: -((x - 1) ** 2) / 2, stats.t(5, scale=2), rng=0)
        >>> round(draws.expectation().value, 1), round(draws.z.value, 1)
        (1.0, 2.5)
    """
    pair, random, n = _Pair(target, proposal), generator(rng), whole(n, "n", 2, MOST_DRAWS)
    values, logs = pair.propose(n, random)
    if (top := logs.max()) == -np.inf:
        raise SuiteError(f"The target rules out all {n:,} draws. Use a proposal that covers where the target lies.")
    weights = weighing.normalised(logs)
    log_z, error = weighing.log_mean(logs)
    checks = [weighing.check_collapse(weights), check_tail(weights, "weights")]
    if n < weighing.FEWEST_EFFECTIVE:
        checks.append(Check("draws", False, f"{n} draws are too few to judge the error.", invalidates=True))
    missed = None
    if pair.target.sampler is not None:
        probes, ratios = pair.probe(random)
        missed = probes[ratios == np.inf]
        if len(missed):
            checks.append(Check("support", False, _uncovered(missed[0]), invalidates=True))
        elif pair.target.discrete is not None and log_z < -STRAY_ERRORS * error - ROUNDING:
            message = f"The draws account for only {math.exp(log_z):.2%} of the target. Use a wider proposal."
            checks.append(Check("support", False, message, invalidates=True))
    sums = running_mean(np.exp(logs - top), np.ones(n))
    method, history = "Importance sampling", np.log(sums[sums > 0]) + top
    estimate = Estimate("log Z", method, log_z, error, weighing.effective_size(weights), n, tuple(checks), history)
    return Draws(method, values, frozen(logs), estimate, missed=missed)


def rejection_sample(
    target: object,
    proposal: object,
    n: int = 10_000,
    *,
    bound: float | None = None,
    log_bound: float | None = None,
    max_proposals: int = 10**8,
    rng: Seed = None,
) -> Draws:
    """Draw exactly from a target, by accepting some of a proposal's draws.

    Args:
        target: A SciPy distribution, or a function that gives the *log* of a density, up to a constant.
        proposal: A SciPy distribution, or a pair of functions ``(draw(n, rng), log_density(x))``.
        n: The number of outcomes to accept.
        bound: A number such that target <= bound x proposal everywhere.
        log_bound: Its logarithm. Give one of the two.
        max_proposals: The most proposals to make.
        rng: A seed or a NumPy Generator.

    Returns:
        Independent draws of equal weight, with the acceptance rate.

    Raises:
        SuiteError: If a point lies above the bound, or the two differ in shape or in being discrete.
        TooLarge: If the acceptance rate shows that ``max_proposals`` won't do, or ``n`` is above 20 million.

    Examples:
        >>> from scipy import stats
        >>> from suite import prob
        >>> draws = prob.rejection_sample(stats.beta(2, 3), stats.uniform(), bound=1.8, rng=0)
        >>> round(draws.expectation().value, 2)
        0.4
    """
    if (bound is None) == (log_bound is None):
        raise SuiteError("Give either bound or log_bound, such that target <= bound x proposal everywhere.")
    ceiling = finite(log_bound, "log_bound") if bound is None else math.log(positive(bound, "bound"))
    pair, random, n = _Pair(target, proposal), generator(rng), whole(n, "n", 1, MOST_DRAWS)
    budget = whole(max_proposals, "max_proposals", n)
    if pair.target.sampler is not None:
        _refuse_above(*pair.probe(random), ceiling)
    kept, times, accepted, proposed, batch = [], [], 0, 0, PROBES
    with progress("Rejection sampling", n) as advance:
        while accepted < n:
            values, logs = pair.propose(batch, random)
            _refuse_above(values, logs, ceiling)
            whole(n, f"With {values[0].size:,} numbers in a draw, n", 1, MOST_NUMBERS // values[0].size)
            at = np.flatnonzero(-random.standard_exponential(batch) < logs - ceiling)[: n - accepted]
            kept.append(values[at])
            times.append(proposed + at + 1)
            accepted, proposed = accepted + len(at), proposed + batch
            hopeful = (accepted + 5 * math.sqrt(accepted) + 15) / proposed
            if accepted < n and n - accepted > hopeful * (budget - proposed):
                raise TooLarge(
                    f"Only {accepted:,} of {proposed:,} proposals were accepted, so {n:,} draws would take more than "
                    f"max_proposals={budget:,}. Use a tighter bound, a closer proposal, or importance_sample."
                )
            batch = max(2, min(2 * batch, BATCH_NUMBERS // values[0].size))
            advance(len(at))
    when, draws = np.concatenate(times), np.concatenate(kept)
    draws.setflags(write=False)
    return Draws("Rejection sampling", draws, None, _log_z_from_waits(when, ceiling), n / int(when[-1]))


def _log_z_from_waits(when: Array, ceiling: float) -> Estimate:
    """Z is the bound times the acceptance rate. ``when`` has the number of proposals up to each acceptance."""
    n, proposed = len(when), int(when[-1])
    waits = running_mean(np.diff(when, prepend=0), np.ones(n))
    checks = [Check("envelope", True, f"None of {proposed:,} proposals lay above the bound.")]
    error = math.sqrt((proposed - n + 1) / (proposed + 1) / n)  # The added rejection keeps a clean run's error above 0.
    history: pd.Series = ceiling - np.log(waits)
    value = ceiling + math.log(n / proposed)
    return Estimate("log Z", "Rejection sampling", value, error, n, n, tuple(checks), history)


class _Pair:
    def __init__(self, target: object, proposal: object) -> None:
        self.target, self.proposal = UserDistribution.of(target, "target"), UserDistribution.of(proposal, "proposal")
        if {self.target.discrete, self.proposal.discrete} == {True, False}:
            raise SuiteError("The target and the proposal must be both discrete or both continuous.")

    def propose(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws from the proposal, and log target - log proposal."""
        values = self.proposal.draw(n, rng)
        if self.target.sampler is not None and (shape := self.target.draw(2, rng).shape[1:]) != values.shape[1:]:
            raise SuiteError(f"A draw has the shape {shape} in the target, and {values.shape[1:]} in the proposal.")
        if (impossible := (below := self.proposal.log_density(values)) == -np.inf).any():
            raise SuiteError(f"The proposal drew {shown(values[impossible][0])}, where its own density is 0.")
        return values, self.target.log_density(values) - below

    def probe(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The same ratio at draws from the target, which reach places that the proposal neglects."""
        self.propose(2, rng)  # Compares the shapes.
        values = self.target.draw(PROBES, rng)
        return values, self.target.log_density(values) - self.proposal.log_density(values)


def _uncovered(value: object) -> str:
    return f"The target can give {shown(value)}, which the proposal never draws. Use a proposal that covers the target."


def _refuse_above(values: Array, logs: Array, ceiling: float) -> None:
    if (top := logs[worst := logs.argmax()]) == np.inf:
        raise SuiteError(_uncovered(values[worst]))
    if top > ceiling + ROUNDING:
        needed = f"log_bound={top:.6g}" + (f" (bound={math.exp(top):.6g})" if abs(top) < 30 else "")
        raise SuiteError(
            f"The bound is too low: at {shown(values[worst])} the target needs at least {needed}. If that keeps "
            "growing, the proposal's tails are too light."
        )
