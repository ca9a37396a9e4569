"""A query's intervals, and the CPD rows that they are owed to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from suite.core.arguments import fraction
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import chance, number
from suite.core.figures import canvas, colour, short
from suite.core.posterior import Posterior
from suite.core.random import Seed, seed_of
from suite.graphs.evidence import Observed
from suite.graphs.uncertain import queries
from suite.graphs.uncertain.drawn import Drawn
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.learning.fitted import FittedNetwork
    from suite.graphs.network import Evidence

MOST_BARS = 10
MOST_EXPLAINED = 64  # Of a joint query's states, those that vary most.
FALSE_ALARM = 0.01  # The chance that any row is listed through the noise of the draws alone.


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Result):
    """The ``posterior`` of a query's probabilities. ``sources`` ranks the CPD rows by the ``share`` of its variance
    that knowing the row would remove, beside the ``rows`` of data that each has."""

    observed: Observed
    variables: tuple[Any, ...]
    posterior: Posterior
    sources: pd.DataFrame
    level: float
    checks: tuple[Check, ...]
    seed: int

    @classmethod
    def of(
        cls, network: FittedNetwork, variables: Any, evidence: Evidence, level: float, draws: int, rng: Seed
    ) -> Uncertainty:
        keep, observed = queries.targets(network, variables), Observed.of(network, evidence)
        level, seed = fraction(level, "level"), seed_of(rng)
        drawn = queries.query(network, keep, observed, draws, seed)
        names, posterior = (
            tuple(network.variables[at] for at in keep),
            queries.as_posterior(network, keep, drawn.answers),
        )
        return cls(observed, names, posterior, _sources(network, drawn), level, (drawn.check, *network.checks), seed)

    def summary(self) -> pd.DataFrame:
        """One row per state: the ``mean`` of its probability, and the interval from ``low`` to ``high``."""
        states = [self.observed.network.states[name] for name in self.variables]
        index = pd.MultiIndex.from_product(states, names=self.variables)
        table = self.posterior.summary(self.level)[["mean", "low", "high"]]
        return table.set_axis(index).reset_index(allow_duplicates=True)

    def plot(self) -> Figure:
        """The intervals, above the CPD rows that contribute most to them."""
        table, sources = self.summary(), self.sources.head(MOST_BARS)
        names = np.array([", ".join(map(str, row)) for row in table.iloc[:, :-3].to_numpy()])
        mean, low, high = table.iloc[:, -3:].to_numpy().T
        top = np.sort(np.argsort(-mean, kind="stable")[:MOST_BARS])
        heights = [0.9 + 0.25 * count for count in (len(top), len(sources)) if count]
        with canvas(len(heights), height=sum(heights) / len(heights)) as (figure, axes):
            axes[0].get_gridspec().set_height_ratios(heights)
            figure.get_layout_engine().set(hspace=0.08)
            axes[0].hlines(range(len(top)), low[top], high[top], color=colour(0), linewidth=5, alpha=0.4)
            axes[0].plot(mean[top], range(len(top)), "o", color=colour(0), clip_on=False)
            axes[0].set_yticks(range(len(top)), [short(name, 50) for name in names[top]])
            axes[0].set(xlim=(0, None), ylim=(len(top) - 0.5, -0.5), xlabel=f"probability, with {self._interval}")
            if len(sources):
                axes[1].barh(range(len(sources)), 100 * sources["share"], color=colour(1))
                axes[1].set_yticks(range(len(sources)), [short(_row(x), 50) for x in sources.itertuples()])
                axes[1].set(ylim=(len(sources) - 0.5, -0.5), xlabel="share of the variance (%)")
        return figure

    @property
    def _interval(self) -> str:
        return f"{100 * self.level:.10g}% interval"

    def _headline(self) -> str:
        table = self.summary()
        *states, mean, low, high = table.astype(object).iloc[int(np.argmax(table.iloc[:, -3]))]
        event = ", ".join(f"{name} = {state}" for name, state in zip(self.variables, states, strict=True))
        given = f"Given {self.observed.described()}: " if self.observed.variables else ""
        text = f"{given}{event} has a probability of {chance(mean)} ({self._interval} {chance(low)} to {chance(high)})."
        for first in self.sources.head(1).itertuples():
            text += f" The largest source of doubt is {_row(first)}, with {first.share:.0%} of the variance"
            text += f" and {number(first.rows)} row{'s' * (first.rows != 1)} of data."
        return text

    def _page(self) -> Page:
        advice = (
            "A share is the part of the answer's variance that knowing one CPD row exactly would remove. New cases "
            "that match the first rows' conditions narrow the interval most."
        )
        sections = [
            Section("Probabilities", "", self.summary(), {"The intervals, and their sources.": self.plot()}),
            Section("What data to collect", advice, self.sources)
            if len(self.sources)
            else Section("What data to collect", "No single CPD row accounts for a measurable share of the variance."),
            posterior_section(self.posterior),
        ]
        method = {
            "Model": self.observed.network._headline(),
            "Method": "Exact inference under each draw of the CPDs. The edges are taken as known.",
            "Seed": self.seed,
        }
        title = f"Query with intervals: {', '.join(map(str, self.variables))}"
        return Page(title, self._headline(), sections, self.checks, method)


def _row(source: Any) -> str:
    return f"P({source.variable}{' | ' * bool(source.given)}{source.given})"


def _sources(network: FittedNetwork, drawn: Drawn) -> pd.DataFrame:
    """An answer is nearly linear in one CPD row, so the row's share is the R-squared of a regression on its draws."""
    answers = drawn.answers.reshape(-1, drawn.count)
    answers = answers[np.argsort(-answers.var(axis=1))[:MOST_EXPLAINED]]
    found, candidates = [], sum(logs[..., 0, 0].size for logs in drawn.logs.values())
    for at, logs in drawn.logs.items() if np.ptp(answers, axis=1).max() > 1e-13 else ():
        variable, counts = network.variables[at], network._expected[at].sum(axis=-1)
        shares = _shares(np.exp(logs).reshape(counts.size, -1, drawn.count), answers, FALSE_ALARM / candidates)
        for row in np.flatnonzero(shares):
            case = zip(network.parents[variable], np.unravel_index(row, counts.shape), strict=True)
            given = ", ".join(f"{parent} = {network.states[parent][state]}" for parent, state in case)
            found.append((variable, given, float(counts.flat[row]), float(shares[row])))
    found.sort(key=lambda source: -source[-1])
    return pd.DataFrame(found, columns=["variable", "given", "rows", "share"])


def _shares(rows: Array, answers: Array, significance: float) -> Array:
    """Each row's adjusted R-squared, or 0 where chance could explain it. ``rows`` is rows by states by draws."""
    count, centred = rows.shape[-1], answers - answers.mean(axis=1, keepdims=True)
    bases, sizes, _ = np.linalg.svd((rows - rows.mean(axis=-1, keepdims=True)).swapaxes(1, 2), full_matrices=False)
    real = sizes > 1e-11
    explained = (((centred @ bases) ** 2).sum(axis=1) * real).sum(axis=1) / (centred**2).sum()
    rank = real.sum(axis=1).clip(1, count - 2)
    noise = special.betainccinv(rank / 2, (count - 1 - rank) / 2, significance)
    return np.where(explained > noise, 1 - (1 - explained) * (count - 1) / (count - 1 - rank), 0).clip(0, 1)
