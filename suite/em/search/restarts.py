"""The search for the best fit with one k: restarts and, where they disagree, split and merge."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Generic, TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.em import Climb, Steps
from suite.core.errors import NotApplicable
from suite.core.parallel import ahead, cluster, spread
from suite.core.progress import progress
from suite.em.models.components import Model
from suite.em.rows.data_summary import DataSummary
from suite.em.search.soundness import Faults
from suite.em.search.split_merge import resized
from suite.em.search.squarem import leap

Expect: TypeAlias = Callable[[Model], tuple[float, Sequence[Array]]]
Fitted: TypeAlias = Climb[Model, Sequence[Array]]
ROUNDS, ROUND = (1, 3, 2, 2, 2), 4  # The default starts, and the moves that are tried together.
RESTARTS = sum(ROUNDS)
STAGES = (20, 1e-2), (40, 1e-3), (100, 1e-4), (300, 1e-6)  # The most iterations, and the gain to come for each row.
ROUGH = STAGES[-1]
REACH, LEAST_REACH = 30, 3.0  # How far behind a start may be: times the gain to come, and in log likelihood.
SAME = 0.02  # In log likelihood.
FAR, SAMPLING_ERROR = 0.05, 0.003  # In log likelihood for each row.
AGREEING, PROBES = 3, 2  # The starts that must agree, and the moves for each component that then test them.
PATIENCE = 20  # Moves in a row that gain nothing, for each component.
OVERHEAD, WORTH_THREADS, MOST_IDLE, MOST_WORK = 200_000, 1_000_000, 5e9, 3e10  # In the units of ``Search._cost``.
MOST_FINISHED = 5


@dataclass(frozen=True, eq=False)
class Problem(Generic[Model]):
    """``expect`` is the E-step on all the data, and ``trial`` that on ``trial_rows`` of weight ``tried``.

    ``start`` takes k, the start's number and its stream. ``shaped`` gives a model that split and merge made the
    caller's shape and covariates again. It is None if the caller's start says where the components are.
    """

    data: DataSummary
    expect: Expect[Model]
    trial: Expect[Model]
    tried: float
    trial_rows: int
    start: Callable[[int, int, np.random.Generator], Model]
    shaped: Callable[[Model], Model] | None
    max_iter: int
    tol: float
    seed: int
    ordering: bool
    here: bool = False

    @cached_property
    def steps(self) -> Steps[Model, Sequence[Array]]:
        """On all the data."""
        return Steps(self.expect, self._maximise, self.data.weight, leap=leap)

    @cached_property
    def trial_steps(self) -> Steps[Model, Sequence[Array]]:
        """On the sample."""
        return Steps(self.trial, self._maximise, self.tried, leap=leap, plain=10)

    @property
    def sampled(self) -> bool:
        """Whether the trials see only some of the data."""
        return self.trial is not self.expect

    def finish(self, climb: Fitted[Model], max_iter: int | None = None) -> Attempt[Model]:
        """Climb on all the data. Components that the caller did not place or shape are put in order."""
        if self.ordering and not climb.history:
            climb = Climb(_ordered(climb.model, None) or climb.model)
        with progress("Fitting") as advance:
            climb = self.steps.climb(climb, max_iter or self.max_iter, self.tol, advance)
        if self.ordering and climb.statistics and (model := _ordered(climb.model, climb.statistics[0])):
            climb = replace(climb, model=model, statistics=self.expect(model)[1])
        return Attempt(climb, self.data)

    def _maximise(self, statistics: Sequence[Array], model: Model) -> Model:
        return model._maximised(statistics, self.data)


@dataclass(frozen=True, eq=False)
class Attempt(Generic[Model]):
    """Where one start has got to. ``scale`` turns its rows' weight into that of all the data."""

    climb: Fitted[Model]
    data: DataSummary
    scale: float = 1.0
    parent: float = math.nan  # The score of the fit that it was made from.

    @property
    def score(self) -> float:
        """The log likelihood, or minus infinity for a start that was abandoned."""
        return -math.inf if self.climb.abandoned else self.climb.log_likelihood

    @property
    def counts(self) -> Array:
        """The components' weights."""
        return np.asarray((self.climb.statistics or ())[0] * self.scale)

    @cached_property
    def faults(self) -> Faults:
        """What is wrong with it."""
        return Faults.of(self.climb.model, self.counts, self.data)


@dataclass(eq=False)
class Search(Generic[Model]):
    """The attempts so far with one k, of which ``best`` is the likeliest of the soundest.

    Attempts are made in rounds, and each sees only what earlier rounds found, so threads change no result.
    """

    problem: Problem[Model]
    k: int
    advance: Callable[[float], None]
    attempts: list[Attempt[Model]] = field(default_factory=list)
    best: Attempt[Model] | None = None
    fresh: int = 0  # The starts that owe nothing to an earlier fit.

    def restart(self, restarts: int | None) -> None:
        """Try so many starts or, by default, up to ``RESTARTS`` until they agree."""
        for count in (1, restarts - 1) if restarts else ROUNDS:
            self._run([self._fresh() for _ in range(count)])
            if self.k == 1 or (self.found_best >= AGREEING and not self._dissenting):
                break
        if not self.best:
            raise NotApplicable(f"No start gave a usable fit: {self.attempts[-1].climb.message}")
        # Starts of one kind can all make the same mistake, so their agreement is put to a test.
        if self.settled and len(self.attempts) > 1 and self.problem.shaped:
            self._run([self._moved(()) for _ in range(PROBES * self.k)])

    @property
    def found_best(self) -> int:
        """How many attempts reached the best fit, other than from that fit itself."""
        return sum(self._at_best(x.score) and not self._at_best(x.parent) for x in self.attempts)

    @property
    def settled(self) -> bool:
        """Whether the starts agree well enough that a further search is unlikely to pay."""
        enough = max(min(AGREEING, len(self.attempts)), 3 * self._dissenting)
        return len(self.attempts) == 1 or not self.problem.shaped or self.found_best >= enough

    def split_and_merge(self, effort: float, neighbours: Sequence[Search[Model]]) -> None:
        """Move on from the best few fits, and from those with one component more or less, until that stops gaining."""
        failures = idle = spent = 0
        while spent < effort * MOST_WORK and idle < effort * MOST_IDLE:
            # A best fit that has seldom been found suggests that there are others as hard to find.
            if failures >= effort * PATIENCE * self.k * (1 if self.found_best > AGREEING else 3):
                break
            before, done = self.best, len(self.attempts)
            self._run([self._moved(neighbours) for _ in range(ROUND)])
            work = self._cost * sum(len(x.climb.history) for x in self.attempts[done:])
            failures, idle = (failures + ROUND, idle + work) if self.best is before else (0, 0)
            spent += work

    def finished(self) -> Attempt[Model]:
        """The best fit to all the data. If it turns unsound on the way there, the next best is tried."""
        problem, (best, *others) = self.problem, self._leaders(MOST_FINISHED)

        def finish(x: Attempt[Model]) -> Attempt[Model]:
            return problem.finish(Climb(x.climb.model) if problem.sampled and x in self.attempts else x.climb)

        if problem.sampled:
            near = [x for x in others[:2] if x.score > best.score - SAMPLING_ERROR * problem.tried]
            limit = min(2, problem.max_iter) if near else problem.max_iter
            first = [problem.finish(Climb(x.climb.model), limit) for x in (best, *near)]
            best, *near = sorted(first, key=lambda x: -x.score)
            others = [*near, *others[len(near) :]]
        found, severity = [], self.best.faults.severity if self.best else 0
        for attempt in (best, *others):
            found.append(last := finish(attempt))
            if last.score > -math.inf and last.faults.severity <= severity:
                return last
        if aside := self.set_aside:
            found.append(finish(min(aside, key=lambda x: (x.faults.severity, -x.score))))
        if not (usable := [x for x in found if x.score > -math.inf]):
            raise NotApplicable(f"No start gave a usable fit: {last.climb.message}")
        return min(usable, key=lambda x: (x.faults.severity, -x.score))

    @property
    def set_aside(self) -> list[Attempt[Model]]:
        """The attempts that are likelier than the best, but less sound."""
        return [x for x in self.attempts if self.best and x.score > self.best.score + self._close]

    @cached_property
    def _stream(self) -> np.random.Generator:
        return np.random.default_rng([self.problem.seed, self.k])

    @cached_property
    def _rows(self) -> float:
        return self.problem.tried / self.problem.data.unit

    @cached_property
    def _close(self) -> float:
        """Two fits whose log likelihoods differ by less are one."""
        return self.problem.tried * max(SAME / self._rows, 5 * ROUGH[1])

    @property
    def _cost(self) -> int:
        """Roughly the multiplications in an iteration."""
        parameters = self.best.climb.model.parameter_count if self.best else 0
        return OVERHEAD + self.problem.trial_rows * (parameters + 15 * self.k)

    def _at_best(self, score: float) -> bool:
        return bool(self.best and abs(score - self.best.score) <= self._close)

    @property
    def _dissenting(self) -> int:
        """The attempts that ended elsewhere, but for those that plainly failed."""
        least = self.best.score - FAR * self.problem.tried if self.best else -math.inf
        unsound = bool(self.best and self.best.faults.severity)
        return unsound * len(self.attempts) or sum(
            x.score > least and not self._at_best(x.score) for x in self.attempts
        )

    def _leaders(self, most: int) -> list[Attempt[Model]]:
        """The best fit, and the next few that differ and are as sound."""
        assert self.best
        found, severity = [self.best], self.best.faults.severity
        for x in sorted(self.attempts, key=lambda x: -x.score):
            if len(found) < most and -math.inf < x.score < found[-1].score - self._close:
                found += [x] * (x.faults.severity <= severity)
        return found

    def _fresh(self) -> tuple[Model, float]:
        self.fresh += 1
        return self.problem.start(self.k, self.fresh - 1, self._stream), math.nan

    def _moved(self, neighbours: Sequence[Search[Model]]) -> tuple[Model, float]:
        stream, problem, chance = self._stream, self.problem, self._stream.random()
        if chance < 0.15 or not problem.shaped:
            return self._fresh()
        leaders = (
            neighbours[int(stream.integers(len(neighbours)))] if neighbours and chance < 0.35 else self
        )._leaders(4)
        parent = leaders[min(stream.geometric(0.5), len(leaders)) - 1]
        model, counts, faulty = parent.climb.model, parent.counts, parent.faults.components
        if chance > 0.7 and problem.ordering and model.k == self.k and not problem.data.sample.layout.covariates:
            # A split that has had time to settle can show a group which one component was hiding.
            larger = resized(model, self.k + 1, counts, faulty, problem.data, stream)
            if (grown := problem.trial_steps.climb(Climb(larger), *STAGES[1])).statistics:
                model, counts, faulty = grown.model, grown.statistics[0], []
        return problem.shaped(resized(model, self.k, counts, faulty, problem.data, stream)), parent.score

    def _run(self, starts: Sequence[tuple[Model, float]]) -> None:
        problem, best = self.problem, self.best
        race = partial(_race, problem, best.score if best and not best.faults.severity else -math.inf, self._rows)
        models = [model for model, _ in starts]
        if cluster() and not problem.here and len(models) > ROUND:
            climbs: Iterable[Fitted[Model]] = spread(race, models, "Trying starts", compiled=True)
        else:
            climbs = ahead(race, models) if self._cost > WORTH_THREADS else map(race, models)
        for climb, (_, parent) in zip(climbs, starts, strict=True):
            self.attempts.append(attempt := Attempt(climb, problem.data, problem.data.weight / problem.tried, parent))
            self.best = attempt if self._beats(attempt) else self.best
            self.advance(1)

    def _beats(self, attempt: Attempt[Model]) -> bool:
        """A tie goes to the earlier attempt, so that a change of unit picks the same one."""
        if attempt.score == -math.inf or not self.best:
            return attempt.score > -math.inf
        likelier, severity = attempt.score > self.best.score + self._close, self.best.faults.severity
        return (likelier or severity > 0) and attempt.faults.severity < severity + likelier


def _race(problem: Problem[Model], leader: float, rows: float, model: Model) -> Fitted[Model]:
    """Climb in ever finer stages, for as long as the leader is within reach."""
    climb: Fitted[Model] = Climb(model)
    for max_iter, tol in STAGES:
        limits = (
            (max_iter, tol)
            if problem.sampled
            else (min(max_iter, problem.max_iter), problem.tol and max(tol, problem.tol))
        )
        climb = problem.trial_steps.climb(climb, *limits)
        if climb.abandoned or leader - climb.log_likelihood > problem.tried * max(REACH * tol, LEAST_REACH / rows):
            break
    return climb


def _ordered(model: Model, counts: Array | None) -> Model | None:
    """Numbered by the first numeric column, or else from the largest down. None if it already is."""
    key = model.means if model._layout.measures else model.rates if model._layout.counts else None
    if key is None and counts is not None:
        key = -counts
    order = np.arange(model.k) if key is None else np.argsort(key.reshape(model.k, -1)[:, 0], kind="stable")
    return model._reordered(order) if (np.diff(order) < 0).any() else None
