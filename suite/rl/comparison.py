"""Comparing learners over many seeds."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arguments import tails, whole
from suite.core.arrays import Array
from suite.core.display import chance, number
from suite.core.errors import SuiteError
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, match
from suite.core.parallel import spread
from suite.core.posterior import Posterior
from suite.core.random import Seed, generator, seed_of
from suite.report import Page, Result, Section, posterior_section
from suite.rl.curves import BINS, binned, mean_and_margin, plot_curves
from suite.rl.learners.base import RuleLearner
from suite.rl.task import Source
from suite.rl.training import train

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 8000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """``scores`` has a row per seed and a column per learner. ``measure`` says what a score is."""

    kind: ClassVar[str] = "rl.Comparison"
    scores: pd.DataFrame
    paths: Mapping[str, Array]
    steps: int
    measure: str
    optimum: float | None
    seed: int

    @cached_property
    def posterior(self) -> Posterior:
        """Each learner's mean score over all seeds: Student's posterior, widened for what no seed has shown."""
        scores, rng, count = self.scores.to_numpy(), generator(self.seed), len(self.scores)
        # Five equal seeds don't prove that a sixth would agree, so each learner gets a share of the others' spread.
        variance = (count * scores.var(axis=0) + 0.5 * scores.var()) / (count - 1)
        draws = scores.mean(axis=0) + np.sqrt(variance / count) * rng.standard_t(count - 1, (DRAWS, scores.shape[1]))
        return Posterior.from_draws({"score": draws}, {"learner": list(self.scores)})

    def difference(self, one: str, other: str) -> Posterior:
        """The first learner's mean score minus the second's."""
        draws = self.posterior.to_frame()
        return Posterior.from_draws(
            {"difference": (draws[match(one, draws, "learner")] - draws[match(other, draws, "learner")]).to_numpy()}
        )

    def p_beats(self, one: str, other: str) -> float:
        """The posterior probability that the first has the higher mean score. A tie counts half."""
        return float((np.sign(self.difference(one, other)["difference"].round(12)).mean() + 1) / 2)

    def to_arviz(self) -> Any:
        return self.posterior.to_arviz()

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row per learner: its mean score with an interval, its worst seed, and the chance that it is best."""
        draws = self.posterior["score"].round(12)
        (low, high), best = np.quantile(draws, tails(level), axis=0), draws == draws.max(axis=1, keepdims=True)
        columns = {
            "mean": self.scores.mean(),
            "low": low,
            "high": high,
            "worst": self.scores.min(),
            "p_best": (best / best.sum(axis=1, keepdims=True)).mean(axis=0),
        }
        late = [seeds[:, -BINS // 10 :].mean() for seeds in self.paths.values()]
        return (
            pd.DataFrame(columns | ({"training_return": late} if np.isfinite(late).all() else {}))
            .rename_axis("learner")
            .reset_index()
        )

    @property
    def curves(self) -> pd.DataFrame:
        """The mean training return along the way, with its 95% interval across seeds."""
        steps, parts = np.linspace(0, self.steps, BINS + 1)[1:], []
        for name, seeds in self.paths.items():
            mean, margin = mean_and_margin(seeds)
            parts.append(
                pd.DataFrame(
                    {"learner": name, "step": steps, "mean": mean, "low": mean - margin, "high": mean + margin}
                )
            )
        return pd.concat(parts).dropna().reset_index(drop=True)

    def plot(self) -> Figure:
        """The learning curves, with 95% intervals across seeds."""
        return plot_curves(self.paths, self.steps)

    def _headline(self) -> str:
        best = self.summary().sort_values("mean").iloc[-1]
        optimum = "" if self.optimum is None else f" The optimum is {number(self.optimum)}."
        return (
            f"{best['learner']} scores highest, {number(best['mean'])} over {len(self.scores):,} seeds, with a "
            f"{chance(best['p_best'])} chance "
            f"of being best. A score is {self.measure}.{optimum}"
        )

    def _page(self) -> Page:
        names = list(self.scores)
        pairs = pd.DataFrame(
            [[chance(self.p_beats(a, b)) if a != b else "" for b in names] for a in names],
            pd.Index(names, name="learner"),
            names,
        )
        sections = [
            Section(
                "Learners",
                table=self.summary(),
                figures={"Training returns, which include exploration, with 95% intervals.": self.plot()},
            ),
            Section(
                "Head to head", "The chance that the row's learner has a higher mean score than the column's.", pairs
            ),
            posterior_section(self.posterior, "Mean scores"),
        ]
        return Page(
            "Comparison of learners",
            self._headline(),
            sections,
            method={"Steps": f"{self.steps:,}", "Seeds": len(self.scores), "Seed": str(self.seed)},
        )


def compare(
    learners: Any,
    problem: Any,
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
    """Train each of a list or dict of learners on each seed.

    A policy's score is its exact value where the model is known, and otherwise its mean return on fresh ``episodes``.
    """
    named = (
        dict(learners)
        if isinstance(learners, Mapping)
        else {repr(learner).removesuffix("()"): learner for learner in as_list(learners)}
    )
    if not named or len(named) < len(as_list(learners)):
        raise SuiteError("Pass different learners, or a dict that names them.")
    source, seed = Source.of(file_of(problem, encoding, sheet), discount, max_steps, mask=mask), seed_of(rng)
    if source.log is not None:
        raise SuiteError("A log can't show how good a learned policy is. Use mdp.from_log.")
    options = {
        "steps": whole(steps, "steps", 1),
        "discount": source.task.discount,
        "max_steps": source.task.limit,
        "mask": mask,
    }
    starts = generator(seed).integers(2**31, size=whole(seeds, "seeds", 2, 10**5)).tolist()
    jobs = [(learner, start) for learner in named.values() for start in starts]
    compiled = source.model is not None and all(
        isinstance(learner, RuleLearner) and not hasattr(learner.features, "hidden") for learner in named.values()
    )
    found = spread(
        partial(_trial, source.model or source.name or source.env, options, episodes),
        jobs,
        "Training",
        compiled=compiled,
    )
    scores, paths, capped = (np.array(part).reshape(len(named), len(starts), -1) for part in zip(*found, strict=True))
    measure, optimum = f"the mean return of {episodes:,} fresh episodes", None
    if source.model is not None:
        measure = (
            "the learned policy's exact value"
            + f", over {source.task.limit:,} steps where it may never end" * bool(capped.any())
        )
        try:
            optimum = mdp.solve(source.model).start_value
        except SuiteError:
            optimum = None
    names = list(map(str, named))
    return Comparison(
        pd.DataFrame(scores[..., 0].T, columns=names),
        dict(zip(names, paths, strict=True)),
        steps,
        measure,
        optimum,
        seed,
    )


def _trial(problem: Any, options: Mapping[str, Any], episodes: int, job: tuple[Any, int]) -> tuple[float, Array, bool]:
    run = train(job[0], problem if isinstance(problem, mdp.MDP) else copy.deepcopy(problem), rng=job[1], **options)
    if run.trained.memory.get("interrupted"):  # A deep run survives Ctrl-C, but a comparison with it would be unfair.
        raise KeyboardInterrupt
    curve = binned(run.trained.ended, run.steps)
    if run.model is None:
        return run.evaluate(episodes=episodes, rng=job[1] + 1).mean, curve, False
    if endless := run.start_value == -np.inf:
        return mdp.evaluate(run.model, run.policy, horizon=run.task.limit).start_value, curve, endless
    return run.start_value, curve, False
