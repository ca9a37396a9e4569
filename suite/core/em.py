"""The one EM loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar, cast

import numpy as np

from suite.core.arguments import non_negative, whole
from suite.core.errors import NotApplicable
from suite.core.parallel import spread
from suite.core.progress import progress
from suite.core.random import Seed, generator

Model = TypeVar("Model")
Statistics = TypeVar("Statistics")
MAX_ITER = 2000
TOL = 1e-8
SCREENING_TOL, SCREENING_ITER = 1e-4, 100
PLAIN_ITER = 40  # Only a fit that needs more than this tries leaps.
ROUNDING = 1e-11  # Relative to the objective.


class Degenerate(Exception):
    """Raised by a step to abandon one start, such as when a component collapses. Its message says why."""


@dataclass(frozen=True, eq=False)
class Climb(Generic[Model, Statistics]):
    """One start's path. ``history[i]`` is the objective after i M-steps, and the last entry belongs to ``model``."""

    model: Model
    statistics: Statistics | None = None  # None before the first E-step.
    log_likelihood: float = -math.inf
    history: list[float] = field(default_factory=list)
    converged: bool = False
    message: str = ""
    abandoned: bool = False
    rivals: tuple[float, ...] = ()  # Where each start stood when the best was chosen.


@dataclass(frozen=True)
class Steps(Generic[Model, Statistics]):
    """``expect(model)`` gives the total log likelihood and statistics; ``maximise(statistics, model)`` a new model.

    The objective is the log likelihood plus ``log_prior(model)``. ``rows`` is the data's total weight.
    ``leap(models, limit)`` may speed up a slow fit: it extrapolates three successive models by a reach of at most
    ``limit``, and gives the guess and that reach. A leap is kept only if it gains. ``tol=0`` turns leaps off.
    """

    expect: Callable[[Model], tuple[float, Statistics]]
    maximise: Callable[[Statistics, Model], Model]
    rows: float
    log_prior: Callable[[Model], float] = lambda _: 0.0
    leap: Callable[[Sequence[Model], float], tuple[Model, float]] | None = None
    plain: int = PLAIN_ITER

    def run(
        self,
        start: Callable[[int, np.random.Generator], Model],
        restarts: int,
        max_iter: int,
        tol: float,
        rng: Seed,
        *,
        threads: bool = True,
        here: bool = False,
    ) -> Climb[Model, Statistics]:
        """Climb a little from each ``start(number, rng)``, then take the best to convergence.

        ``threads`` says that the steps may run side by side, and ``here`` keeps the restarts in this process.
        """
        restarts, max_iter = whole(restarts, "restarts", 1, 10_000), whole(max_iter, "max_iter", 1)
        tol, streams = non_negative(tol, "tol"), generator(rng).spawn(restarts)

        def screen(number: int) -> Climb[Model, Statistics]:
            first = Climb[Model, Statistics](start(number, streams[number]))
            return first if restarts == 1 else self.climb(first, min(max_iter, SCREENING_ITER), max(tol, SCREENING_TOL))

        numbers = range(restarts)
        climbs = list(map(screen, numbers)) if here else spread(screen, numbers, "Trying starts", compiled=threads)
        scores = [climb.history[-1] if climb.history and not climb.abandoned else -math.inf for climb in climbs]
        # Starts that tie up to rounding go by their number, so that a change of unit picks the same one.
        behind = [round((max(scores) - score) / self.rows, 9) if score > -math.inf else math.inf for score in scores]
        for number in sorted(numbers, key=behind.__getitem__):
            if not (best := climbs[number]).abandoned:
                with progress("Fitting") as advance:
                    best = self.climb(best, max_iter, tol, advance)
                if not best.abandoned:
                    return replace(best, rivals=tuple(scores))
        raise NotApplicable(f"No start gave a usable fit: {best.message}")

    def climb(
        self,
        climb: Climb[Model, Statistics],
        max_iter: int,
        tol: float,
        advance: Callable[[float], None] = lambda _: None,
    ) -> Climb[Model, Statistics]:
        model, statistics, log_likelihood = climb.model, climb.statistics, climb.log_likelihood
        history = climb.history.copy()
        recent, limit, leapt, enough = list[Model](), 4.0, 0.0, tol * self.rows
        try:
            # The stopping test reads plain steps, so it waits for two after a leap, and for leaps to stop paying.
            while not (
                ending := self._ending(history, max_iter, tol, not leapt or (leapt <= enough and len(recent) > 2))
            ):
                if self.leap and tol and len(recent) == 3 and len(history) > self.plain:
                    guess, reach = self.leap(recent, limit)
                    landed = self._landing(guess)
                    if landed and (objective := landed.history[0]) > history[-1]:
                        leapt, limit = objective - history[-1], max(limit, 2 * reach)
                        model, log_likelihood, statistics = landed.model, landed.log_likelihood, landed.statistics
                        history.append(objective)
                    else:
                        leapt, limit = leapt / 2, max(2.0, reach / 2)
                    recent = [model]
                    continue
                model = self.maximise(cast(Statistics, statistics), model) if history else model
                log_likelihood, statistics = self.expect(model)
                history.append(float(log_likelihood + self.log_prior(model)))
                if math.isnan(history[-1]) or not math.isfinite(log_likelihood):
                    raise Degenerate(f"the log likelihood is {log_likelihood} after {len(history) - 1:,} iterations.")
                recent = [*recent[-2:], model] if self.leap else recent
                advance(1)
        except Degenerate as error:
            return replace(climb, abandoned=True, message=str(error))
        return Climb(model, statistics, float(log_likelihood), history, *ending)

    def _landing(self, guess: Model) -> Climb[Model, Statistics] | None:
        """One step from a guess, which brings it back within the model's bounds."""
        try:
            model = self.maximise(self.expect(guess)[1], guess)
            log_likelihood, statistics = self.expect(model)
        except Degenerate:
            return None
        return Climb(model, statistics, log_likelihood, [float(log_likelihood + self.log_prior(model))])

    def _ending(self, history: list[float], max_iter: int, tol: float, settled: bool) -> tuple[bool, str] | None:
        """Gains in a log likelihood don't depend on units. Slow, even gains are a plateau, so they are extrapolated."""
        steps = len(history) - 1
        if steps >= 2:
            gain, before = history[-1] - history[-2], history[-2] - history[-3]
            noise = ROUNDING * (abs(history[-1]) + self.rows)
            if gain < -1000 * noise:
                return (
                    False,
                    f"The objective fell by {-gain:.3g} at iteration {steps:,}, which exact E and M steps never do.",
                )
            to_come = gain / (1 - gain / before) if 0 < gain < before else math.inf
            if tol and settled and (gain <= min(noise / 1000, tol * self.rows) or to_come <= tol * self.rows):
                return True, f"It converged after {steps:,} iterations."
        if steps >= max_iter:
            return False, f"It stopped at the cap of {max_iter:,} iterations without converging. Raise max_iter."
        return None
