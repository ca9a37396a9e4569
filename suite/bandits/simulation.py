"""Comparing strategies over many simulated runs at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.bandits.inputs import RULES
from suite.bandits.strategies.base import Strategy, checked, refit_due
from suite.bandits.testbeds import TESTBEDS, Testbed
from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import NotApplicable, SuiteError, TooLarge, counted, listing, shown
from suite.core.figures import canvas, colour, short
from suite.core.intervals import student_margin
from suite.core.names import as_list
from suite.core.progress import progress
from suite.core.random import Seed, seed_of
from suite.core.saving import State as Saved
from suite.prob.weights import wilson
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVES = {"reward": "Mean reward", "regret": "Cumulative regret", "optimal": "Share of optimal choices"}
TOTALS = ("reward", "final_reward", "regret", "optimal")
MOST_STEPS = 1_000_000
MOST_BYTES = 2**30
MOST_FITS = 1000
MOST_POINTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    """How some strategies fared on the same simulated problems.

    Attributes:
        problem: The testbed.
        steps: The choices in each run.
        runs: The number of runs.
        seed: The seed that repeats it.
        moments: By strategy, each curve's mean and spread at each step.
        totals: By strategy, a row per run.
    """

    kind: ClassVar[str] = "bandits.Simulation"
    checks: ClassVar[tuple[Check, ...]] = ()
    problem: Testbed
    steps: int
    runs: int
    seed: int
    moments: Mapping[str, Array]
    totals: Mapping[str, pd.DataFrame]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each strategy's figures, averaged over the runs.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per strategy: the mean ``reward``, the total ``regret``, and the ``final_reward`` and share of
            ``optimal`` choices over the last tenth of the steps. Each has ``_low`` and ``_high`` columns.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        rows = []
        for name, runs in self.totals.items():
            row: dict[str, object] = {"strategy": name}
            for total in TOTALS:
                mean, half = (
                    runs[total].mean(),
                    float(student_margin(runs[total].to_numpy().std(ddof=1) / self.runs**0.5, self.runs, level)),
                )
                least, most = {"optimal": (0, 1), "regret": (0, math.inf)}.get(total, (-math.inf, math.inf))
                row |= {total: mean, f"{total}_low": max(mean - half, least), f"{total}_high": min(mean + half, most)}
            rows.append(row)
        return pd.DataFrame(rows)

    def curves(self, level: float = 0.95) -> pd.DataFrame:
        """The figures step by step.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per strategy and step: ``reward``, cumulative ``regret`` and ``optimal``, each with ``_low`` and
            ``_high`` columns.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        parts, score = [], float(student_margin(1, self.runs, level))
        for name, moments in self.moments.items():
            columns: dict[str, object] = {"strategy": name, "step": np.arange(1, self.steps + 1)}
            for curve, (mean, spread) in zip(CURVES, moments.transpose(1, 2, 0), strict=True):
                half = score * spread / math.sqrt(self.runs - 1)
                low, high = wilson(mean, self.runs, score) if curve == "optimal" else (mean - half, mean + half)
                columns |= {curve: mean, f"{curve}_low": low, f"{curve}_high": high}
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    def plot(self) -> Figure:
        """The three curves, with 95% bands."""
        with canvas(3, height=2.6) as (figure, axes):
            for at, (name, rows) in enumerate(self.curves().groupby("strategy", sort=False)):
                rows = rows.iloc[:: math.ceil(self.steps / MOST_POINTS)]
                for axis, (curve, title) in zip(axes, CURVES.items(), strict=True):
                    axis.plot(rows["step"], rows[curve], color=colour(at), lw=1, label=short(name, 44))
                    band = rows[f"{curve}_low"], rows[f"{curve}_high"]
                    axis.fill_between(rows["step"], *band, color=colour(at), alpha=0.2, lw=0)
                    axis.set_title(title, loc="left")
            axes[2].set(xlabel="step", ylim=(0, 1))
            names = [short(name, 44) for name in self.moments]
            for line in figure.legend(axes[0].lines, names, loc="outside lower center", ncols=2).get_lines():
                line.set_linewidth(3)
        return figure

    def _table(self) -> pd.DataFrame:
        return self.summary()[["strategy", *TOTALS[:3], "regret_low", "regret_high", "optimal"]]

    def _headline(self) -> str:
        first, *others = sorted(self.totals, key=lambda name: self.totals[name]["regret"].mean())
        regret = self.totals[first]["regret"]
        text = (
            f"Over {counted(self.runs, 'simulated run')} of {counted(self.steps, 'step')}, {first} has "
            f"{'the least regret:' if others else 'a regret of'} {number(regret.mean())}."
        )
        gaps = {name: self.totals[name]["regret"] - regret for name in others}
        close = [
            name for name, gap in gaps.items() if gap.mean() <= student_margin(gap.std() / self.runs**0.5, self.runs)
        ]
        return text + (f" Its lead over {', '.join(close)} is within the noise." if close else "")

    def _page(self) -> Page:
        text = (
            "Regret is the expected reward lost by not always playing the best arm. final_reward and optimal cover the "
            "last tenth of the steps. Every strategy meets the same problems."
        )
        section = Section("Strategies", text, self._table(), {"Means over the runs, with 95% bands.": self.plot()})
        return Page(
            "Bandit simulation", self._headline(), [section], method={"Problem": self.problem, "Seed": self.seed}
        )

    def _state(self) -> Saved:
        name = next(name for name, kind in reversed(TESTBEDS.items()) if isinstance(self.problem, kind))
        return super()._state() | {"problem": {"name": name, **asdict(self.problem)}}

    @classmethod
    def _restore(cls, state: Saved) -> Simulation:
        state.update(problem=TESTBEDS[state["problem"].pop("name")](**state["problem"]))
        return cls(**state)


def simulate(
    strategies: Strategy | Sequence[Strategy] | Mapping[str, Strategy],
    problem: Testbed,
    *,
    steps: int = 1000,
    runs: int = 200,
    rng: Seed = None,
) -> Simulation:
    """Play each strategy on the same simulated problems.

    Args:
        strategies: One strategy, a list, or a dict that names them.
        problem: A testbed, such as ``GaussianTestbed(arms=10)``.
        steps: The choices in each run, up to a million.
        runs: The number of independent runs, at least 2.
        rng: A seed or a generator.

    Returns:
        Each strategy's rewards and regret, with intervals.

    Raises:
        SuiteError: If strategies repeat, or a number is out of range.
        NotApplicable: If a strategy can't take the problem's rewards or features.
        TooLarge: If the runs need over 1 GB, or over 1,000 fits by NUTS.

    Examples:
        >>> from suite import bandits
        >>> problem = bandits.BernoulliTestbed(means=[0.1, 0.9])
        >>> found = bandits.simulate(bandits.UCB(), problem, steps=200, runs=20, rng=0)
        >>> bool(found.summary()["optimal"][0] > 0.9)
        True
    """
    if not isinstance(problem, Testbed):
        raise SuiteError(f"problem must be a testbed, such as bandits.GaussianTestbed(arms=10), not {shown(problem)}.")
    steps, runs, seed = whole(steps, "steps", 1, MOST_STEPS), whole(runs, "runs", 2), seed_of(rng)
    if isinstance(strategies, Mapping):
        given = [(str(name), checked(rule)) for name, rule in strategies.items()]
    else:
        given = [(repr(rule), checked(rule)) for rule in as_list(strategies)]
    if not given or len(dict(given)) < len(given):
        raise SuiteError(f"Give one or more different strategies, not [{listing(name for name, _ in given)}].")
    rules = {name: _suited(rule, problem, steps, runs) for name, rule in given}
    with progress("Simulating", steps * len(rules)) as advance:
        played = {name: _play(rule, problem, steps, runs, seed, advance) for name, rule in rules.items()}
    moments, totals = {name: x[0] for name, x in played.items()}, {name: x[1] for name, x in played.items()}
    return Simulation(problem, steps, runs, seed, moments, totals)


def _suited(strategy: Strategy, problem: Testbed, steps: int, runs: int) -> Strategy:
    rule, kinds = strategy.suited(problem.reward_kind, problem.context_names), list(RULES)
    if kinds.index(rule.reward_kind) < kinds.index(problem.reward_kind):
        raise NotApplicable(f"{rule!r} takes {rule.reward_kind} rewards, but this problem's are {problem.reward_kind}.")
    if rule._coding.categories:
        raise NotApplicable(f"A testbed's features are numbers, so it can't play {rule!r}.")
    if rule.context_names and len(rule.context_names) != len(problem.context_names):
        features = counted(len(rule.context_names), "feature")
        raise NotApplicable(f"{rule!r} needs a LinearTestbed or a LogisticTestbed with {features}.")
    each = sum(values.nbytes for values in rule.start(1, 1).values()) + 8 * len(problem.context_names) + 64
    if (size := runs * problem._size * each) > MOST_BYTES:
        raise TooLarge(
            f"{counted(runs, 'run')} need {size / 2**30:,.1f} GB. Use at most {runs * MOST_BYTES // size:,}."
        )
    if (batch := getattr(rule, "batch", None)) and (fits := runs * (steps // batch)) > MOST_FITS:
        raise TooLarge(
            f"This needs {fits:,} fits by NUTS. The limit is {MOST_FITS:,}: use fewer runs or a larger batch."
        )
    return rule


def _play(
    strategy: Strategy, problem: Testbed, steps: int, runs: int, seed: int, advance: Callable[[float], None]
) -> tuple[Array, pd.DataFrame]:
    # Separate streams, so that every strategy meets the same arms and the same noise.
    world, noise, own = np.random.default_rng(seed).spawn(3)
    memory, everyone, final = strategy.start(runs, problem._size), np.arange(runs), max(steps // 10, 1)
    moments, now = np.empty((steps, len(CURVES), 2)), np.zeros((len(CURVES), runs))
    earned, lately, known, top = np.zeros(runs), np.zeros((len(CURVES), runs)), None, np.zeros(runs)
    for step, (means, context) in zip(range(steps), problem.rounds(runs, world), strict=False):
        if means is not known:
            known, top = means, means.max(axis=1)
        refit_due(strategy, memory, range(problem._size), own)
        at = everyone, strategy.choose(memory, context, own)
        expected = means[at]
        reward = problem.pay(expected, noise)
        strategy.learn(memory, at, reward, context)
        now[0], now[1], now[2] = reward, now[1] + (top - expected), expected == top
        moments[step, :, 0], moments[step, :, 1] = now.mean(axis=1), now.std(axis=1)
        earned += reward
        if step >= steps - final:
            lately += now
        advance(1)
    totals = earned / steps, lately[0] / final, now[1], lately[2] / final
    return moments, pd.DataFrame(dict(zip(TOTALS, totals, strict=True)))
