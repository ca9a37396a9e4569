"""Comparing strategies over many simulated runs at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from suite.bandits.inputs import RULES
from suite.bandits.problems import Testbed
from suite.bandits.strategies import Strategy, checked
from suite.core.arguments import tails, whole
from suite.core.arrays import Array
from suite.core.display import number
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.figures import canvas, colour, short
from suite.core.names import as_list
from suite.core.progress import progress
from suite.core.random import Seed, seed_of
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
    """By strategy, ``moments`` has each curve's mean and spread at each step, and ``totals`` has a row per run."""

    problem: Testbed
    steps: int
    runs: int
    seed: int
    moments: Mapping[str, Array]
    totals: Mapping[str, pd.DataFrame]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row per strategy, each figure with its interval: the mean ``reward``, the ``final_reward`` and the share
        of ``optimal`` choices over the last tenth of the steps, and the total ``regret``."""
        rows = []
        for name, runs in self.totals.items():
            row: dict[str, Any] = {"strategy": name}
            for total in TOTALS:
                mean, half = runs[total].mean(), self._score(level) * runs[total].sem()
                least, most = {"optimal": (0, 1), "regret": (0, math.inf)}.get(total, (-math.inf, math.inf))
                row |= {total: mean, f"{total}_low": max(mean - half, least), f"{total}_high": min(mean + half, most)}
            rows.append(row)
        return pd.DataFrame(rows)

    def curves(self, level: float = 0.95) -> pd.DataFrame:
        """A row per strategy and step: ``reward``, cumulative ``regret`` and ``optimal``, each with its interval."""
        parts, score = [], self._score(level)
        for name, moments in self.moments.items():
            columns: dict[str, Any] = {"strategy": name, "step": np.arange(1, self.steps + 1)}
            for curve, (mean, spread) in zip(CURVES, moments.transpose(1, 2, 0), strict=True):
                half = score * spread / math.sqrt(self.runs - 1)
                low, high = wilson(mean, self.runs, score) if curve == "optimal" else (mean - half, mean + half)
                columns |= {curve: mean, f"{curve}_low": low, f"{curve}_high": high}
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    def _score(self, level: float) -> float:
        return float(stdtrit(self.runs - 1, tails(level)[1]))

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
        close = [name for name, gap in gaps.items() if gap.mean() <= self._score(0.95) * gap.sem()]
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


def simulate(
    strategies: Strategy | Sequence[Strategy] | Mapping[str, Strategy],
    problem: Testbed,
    *,
    steps: int = 1000,
    runs: int = 200,
    rng: Seed = None,
) -> Simulation:
    """Play each strategy on the same ``runs`` problems. Give a dict to name the strategies."""
    if not isinstance(problem, Testbed):
        raise SuiteError(f"problem must be a testbed, such as bandits.GaussianTestbed(arms=10), not {shown(problem)}.")
    steps, runs, seed = whole(steps, "steps", 1, MOST_STEPS), whole(runs, "runs", 2), seed_of(rng)
    if isinstance(strategies, Mapping):
        given = [(str(name), rule) for name, rule in strategies.items()]
    else:
        given = [(repr(rule), rule) for rule in as_list(strategies)]
    if not given or len(dict(given)) < len(given):
        raise SuiteError(f"Give one or more different strategies, not [{listing(name for name, _ in given)}].")
    rules = {name: _suited(checked(rule), problem, steps, runs) for name, rule in given}
    with progress("Simulating", steps * len(rules)) as advance:
        played = {name: _play(rule, problem, steps, runs, seed, advance) for name, rule in rules.items()}
    moments, totals = ({name: parts[at] for name, parts in played.items()} for at in range(2))
    return Simulation(problem, steps, runs, seed, moments, totals)


def _suited(strategy: Strategy, problem: Testbed, steps: int, runs: int) -> Strategy:
    rule, kinds = strategy.suited(problem.reward_kind, problem.context_names), list(RULES)
    if kinds.index(rule.reward_kind) < kinds.index(problem.reward_kind):
        raise SuiteError(f"{rule!r} takes {rule.reward_kind} rewards, but this problem's are {problem.reward_kind}.")
    if rule.context_names and len(rule.context_names) != len(problem.context_names):
        raise SuiteError(f"{rule!r} needs a LinearTestbed with {counted(len(rule.context_names), 'feature')}.")
    each = sum(values.nbytes for values in rule.start(1, 1).values()) + 8 * len(problem.context_names) + 64
    if (size := runs * problem.arms * each) > MOST_BYTES:
        raise SuiteError(
            f"{counted(runs, 'run')} need {size / 2**30:,.1f} GB. Use at most {runs * MOST_BYTES // size:,}."
        )
    if (batch := getattr(rule, "batch", None)) and (fits := runs * (steps // batch)) > MOST_FITS:
        raise SuiteError(
            f"This needs {fits:,} fits by NUTS. The limit is {MOST_FITS:,}: use fewer runs or a larger batch."
        )
    return rule


def _play(
    strategy: Strategy, problem: Testbed, steps: int, runs: int, seed: int, advance: Callable[[float], None]
) -> tuple[Any, Any]:
    # Separate streams, so that every strategy meets the same arms and the same noise.
    world, noise, own = np.random.default_rng(seed).spawn(3)
    memory, everyone, final = strategy.start(runs, problem.arms), np.arange(runs), max(steps // 10, 1)
    moments, now = np.empty((steps, len(CURVES), 2)), np.zeros((len(CURVES), runs))
    earned, lately, known, top = np.zeros(runs), np.zeros((len(CURVES), runs)), None, np.zeros(runs)
    for step, (means, context) in zip(range(steps), problem.rounds(runs, world), strict=False):
        if means is not known:
            known, top = means, means.max(axis=1)
        for run in as_list(strategy.due(memory)):
            for name, values in strategy.refit(memory, run, range(problem.arms), own).items():
                memory[name][run] = values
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
