"""``rl.compare`` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge
from suite.core.files import Sheet, file_of
from suite.core.names import as_list
from suite.core.parallel import spread
from suite.core.posterior import Posterior
from suite.core.progress import tracked
from suite.core.random import Seed, generator, seed_of
from suite.report import Page, Result
from suite.rl import pages
from suite.rl.actors import listing_for
from suite.rl.baselines import exact_value
from suite.rl.features import Network
from suite.rl.learners.base import RuleLearner, Trainable
from suite.rl.plots import plot_curves
from suite.rl.run import train
from suite.rl.scores import Scores, binned, differences, p_better, score_table
from suite.rl.source import Problem, Source
from suite.rl.spaces import Task
from suite.rl.trials import tried

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure

Job: TypeAlias = tuple[Trainable, int]  # A learner and a seed.


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Scores, Result):
    """Learners' scores over many seeds, from ``compare``.

    Attributes:
        scores: A row per seed and a column per learner.
        paths: For each learner, a row per seed of the mean training return in each fiftieth of the steps.
        steps: How many steps each run took.
        measure: What a score is, in words.
        optimum: The best possible score, where the model is known and that is finite.
        seed: The ``rng`` that repeats this comparison.
        random: A random policy's score.
        costs: Whether scores are a model's costs, so that less is better.
    """

    kind: ClassVar[str] = "rl.Comparison"

    def difference(self, one: str, other: str) -> Posterior:
        """Subtract one learner's mean score from another's.

        Args:
            one: The name of the first learner.
            other: The name of the second.

        Returns:
            The posterior of the first's mean score minus the second's.

        Raises:
            SuiteError: A name is unknown.
        """
        return Posterior.from_draws({"difference": differences(self, one, other)})

    def p_beats(self, one: str, other: str) -> float:
        """Compare two learners.

        Args:
            one: The name of the first learner.
            other: The name of the second.

        Returns:
            The posterior probability that the first has the better mean score. A tie counts half.

        Raises:
            SuiteError: A name is unknown.
        """
        return p_better(self, one, other)

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """The draws of ``posterior``, in the installed ArviZ's own container."""
        return self.posterior.to_arviz()

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the learners.

        Args:
            level: The probability within each equal-tailed interval.

        Returns:
            A row per learner: its mean and its interquartile mean with intervals, its worst seed, and the chance
            that its mean is the best.

        Raises:
            SuiteError: The level isn't between 0 and 1.
        """
        return score_table(self, level)

    def plot(self) -> Figure:
        """The learning curves, with 95% intervals across seeds."""
        return plot_curves(self.paths, self.steps)

    def _headline(self) -> str:
        return pages.scores_headline(self)

    def _page(self) -> Page:
        return pages.scores_page(self)


def compare(
    learners: Trainable | Iterable[Trainable] | Mapping[str, Trainable],
    problem: Problem,
    *,
    steps: int = 100_000,
    seeds: int = 10,
    discount: float | None = None,
    max_steps: int | None = None,
    episodes: int = 100,
    mask: bool = True,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Comparison:
    """Train each learner on each of the same seeds, and score the policies that they learn.

    Args:
        learners: A list of different learners, or a dict that names them.
        problem: An MDP, or a gymnasium environment in any form that ``train`` takes.
        steps: How many steps each run takes.
        seeds: How many runs each learner gets, at least 2.
        discount: What a reward one step later is worth now, from 0 to 1. Only an MDP has a default, its own.
        max_steps: The steps after which an episode is truncated. The default is the problem's time limit, or 10,000.
        episodes: How many fresh episodes score a policy. Where the model is known, its exact value does instead.
        mask: Whether to obey an environment's action masks.
        rng: A seed or a generator, from which the runs' seeds are drawn.
        encoding: As in ``train``. It goes with a log's file, which is refused here.
        sheet: As in ``train``. It goes with a log's file, which is refused here.

    Returns:
        The scores, with the posterior of each learner's mean.

    Raises:
        NotApplicable: The problem is a log, or a learner doesn't suit it.
        SuiteError: Two learners are the same, the model has no start, or ``train`` refuses.

    Examples:
        >>> from suite import mdp, rl
        >>> found = rl.compare([rl.QLearning()], mdp.problems.grid_world("S..G"), steps=1000, seeds=2, rng=0)
        >>> found.scores["QLearning"].tolist(), found.optimum
        ([-3.0, -3.0], -3.0)
    """
    named = learners if isinstance(learners, Mapping) else {repr(x).removesuffix("()"): x for x in as_list(learners)}
    if not named or len(named) < len(as_list(learners)):
        raise SuiteError("Pass different learners, or a dict that names them.")
    source = Source.of(file_of(problem, encoding, sheet), listing_for(None), discount, max_steps, mask=mask)
    if source.log is not None:
        raise NotApplicable("A log can't show how good a learned policy is. Use mdp.from_log.")
    seed, model = seed_of(rng), source.model
    starts = generator(seed).integers(2**31, size=whole(seeds, "seeds", 2, 10**5)).tolist()
    jobs: list[tuple[Any, int]] = [(learner, start) for learner in named.values() for start in starts]
    found = _all_scored(source, jobs, whole(steps, "steps", 1), whole(episodes, "episodes", 2))
    scores, paths, capped = (np.array(part).reshape(len(named), len(starts), -1) for part in zip(*found, strict=True))
    measure, optimum, names = f"the mean return of {episodes:,} fresh episodes", None, list(map(str, named))
    if model is not None:
        cap = f", over {source.task.limit:,} steps where it may never end" if capped.any() else ""
        measure, random = (
            f"the learned policy's exact value{cap}",
            exact_value(model, mdp.Policy.uniform(model), source.task.limit),
        )
        with suppress(NotApplicable, TooLarge):
            optimum = mdp.solve(model).start_value
    else:
        assert source.copies is not None
        random = tried(None, source.copies, episodes, source.task.limit, mask, seed).mean
    table = pd.DataFrame(scores[..., 0].T, columns=names)
    return Comparison(
        table, dict(zip(names, paths, strict=True)), steps, measure, optimum, seed, random, bool(model and model.costs)
    )


def _all_scored(source: Source, jobs: list[Job], steps: int, episodes: int) -> list[tuple[float, Array, bool]]:
    """Runs go to other processes only where each can make an environment of its own, and no callback is watching."""
    learners, copies = [learner for learner, _ in jobs], source.copies
    world = source.model or (copies and copies.portable())
    if not world or any(getattr(learner, "callbacks", ()) for learner in learners):
        here = partial(_scored, source.model or copies, source.task, source.mask, steps, episodes)
        return [here(job) for job in tracked(jobs, "Training")]
    rules = all(isinstance(x, RuleLearner) and not isinstance(x.features, Network) for x in learners)
    score = partial(_scored, world, source.task, source.mask, steps, episodes)
    return spread(score, jobs, "Training", compiled=rules and source.model is not None)


def _scored(world: Any, task: Task, mask: bool, steps: int, episodes: int, job: Job) -> tuple[float, Array, bool]:
    """One run's score and learning curve, and whether its policy may never end."""
    learner, seed = job
    run = train(
        learner, world, steps=steps, discount=task.discount, max_steps=task.limit, mask=mask, baselines=False, rng=seed
    )
    if run.trained.memory.get("interrupted"):  # A deep run survives Ctrl-C, but a comparison with it would be unfair.
        raise KeyboardInterrupt
    curve = binned(run.trained.ended, run.steps)
    if run.model is None:
        return run.evaluate(episodes=episodes, rng=seed + 1).mean, curve, False
    if np.isinf(run.start_value):
        return exact_value(run.model, run.policy, task.limit), curve, True
    return run.start_value, curve, False
