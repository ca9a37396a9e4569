"""Draws that stand for a target distribution."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, shown
from suite.core.figures import canvas
from suite.core.posterior import Posterior
from suite.core.random import Seed, generator
from suite.prob import weights as weighing
from suite.prob.montecarlo.distributions import MOST_NUMBERS, Function, evaluated
from suite.prob.montecarlo.estimate import Estimate, average, complaints
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure

MOST_SUMMARISED, MOST_PLOTTED = 50, 3
MOST_LOG = 700
STRAY_ERRORS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Draws(Result):
    """Draws that stand for a target distribution, from ``importance_sample`` or ``rejection_sample``.

    Attributes:
        method: Which of the two made them, in words.
        values: The draws, one on each row.
        log_weights: Log target minus log proposal for each, or None after rejection sampling.
        log_z: An estimate of the log of the target's integral.
        acceptance_rate: The share of proposals that rejection sampling kept.
        missed: Draws from a SciPy target that the proposal can't make.
    """

    kind: ClassVar[str] = "prob.Draws"
    method: str
    values: Array
    log_weights: Array | None
    log_z: Estimate
    acceptance_rate: float | None = None
    missed: Array | None = None

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether the weights can be trusted, and whether the proposal covers the target."""
        return self.log_z.checks

    @property
    def reliable(self) -> bool:
        """Whether no check invalidates the draws."""
        return self.log_z.reliable

    @cached_property
    def weights(self) -> Array:
        """The weights, scaled to sum to one."""
        weights = weighing.normalised(np.zeros(len(self.values)) if self.log_weights is None else self.log_weights)
        weights.setflags(write=False)
        return weights

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size: how many draws of equal weight would be as precise."""
        return weighing.effective_size(self.weights)

    @property
    def z(self) -> Estimate:
        """The target's integral, its normalising constant. It is refused where a float can't hold it."""
        log = self.log_z
        if abs(log.value) > MOST_LOG:
            raise SuiteError(f"Z is about exp({log.value:,.0f}), which a float can't hold. Use log_z.")
        z = math.exp(log.value)
        return replace(log, name="Z", value=z, standard_error=z * log.standard_error, history=np.exp(log.history))

    def expectation(self, function: Function | None = None, *, normalised: bool = True) -> Estimate:
        """Estimate a mean under the target.

        Args:
            function: Gives one number for each draw. By default, the draws themselves are averaged.
            normalised: Whether to divide by the sum of the weights. False is plain importance sampling, which is
                unbiased and suits rare events, but needs a target that integrates to one.

        Returns:
            The estimate, with its checks.

        Raises:
            SuiteError: If the function doesn't give one finite number for each draw, or a plain term overflows.
        """
        name = "E[x]" if function is None else "E[f]"
        function = (lambda x: x) if function is None else function
        # A draw that the target rules out counts for nothing, even where the function is undefined.
        live = slice(None) if self.log_weights is None else self.log_weights > -np.inf
        results = np.zeros(len(self.values))
        results[live] = evaluated(function, self.values[live])
        if self.log_weights is None:
            return average(results, self.weights, name, self.method, self.checks)
        if normalised:
            return average(results, self.weights, name, f"Normalised {self.method.lower()}", self.checks)
        with np.errstate(divide="ignore"):
            logs = self.log_weights + np.log(np.abs(results))
        if logs.max() > MOST_LOG or -np.inf < logs.max() < -MOST_LOG:
            raise SuiteError(
                f"The largest term is exp({logs.max():,.0f}), which a float can't hold. If the target doesn't "
                "integrate to 1, use normalised=True."
            )
        terms = np.sign(results) * np.exp(logs)
        checks = [weighing.check_collapse(np.abs(terms)), *self._plain_checks(function)]
        return average(terms, None, name, "Plain importance sampling", checks, terms=True)

    def _plain_checks(self, function: Function) -> list[Check]:
        if self.missed is not None:
            if not len(self.missed) or not (matters := evaluated(function, self.missed) != 0).any():
                return []
            message = f"The proposal never draws {shown(self.missed[matters][0])}, where the function isn't 0."
            return [Check("support", False, message, invalidates=True)]
        if self.reliable and abs(self.log_z.value) <= STRAY_ERRORS * self.log_z.standard_error + 1e-9:
            return []
        # A proposal aimed at a rare event can't estimate Z, which leaves only a caution.
        message = (
            f"Plain importance sampling needs a target that integrates to 1, and log Z is about "
            f"{number(self.log_z.value)} where the proposal reaches. If it doesn't, use normalised=True."
        )
        return [Check("normalisation", False, message, invalidates=self.reliable)]

    def resample(self, n: int, *, rng: Seed = None) -> Array:
        """Pick draws by their weights, with replacement.

        Args:
            n: How many.
            rng: A seed or a NumPy Generator.

        Returns:
            Draws of equal weight, one on each row.

        Raises:
            SuiteError: If these draws are not ``reliable``.
            TooLarge: If the result would hold over 100 million numbers.
        """
        count = whole(n, "n", 1, MOST_NUMBERS // self.values[0].size)
        return self.values[generator(rng).choice(len(self.values), count, p=self._trusted_weights)]

    @cached_property
    def posterior(self) -> Posterior:
        """As many draws of equal weight, by systematic resampling, named as in ``to_frame``. Refused if unreliable."""
        n = len(self.values)
        picked = np.searchsorted(np.cumsum(self._trusted_weights), (np.arange(n) + 0.5) / n)
        return Posterior.from_draws({str(x): y for x, y in self.to_frame().iloc[picked, :-1].items()})

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """The ``posterior`` in the installed ArviZ's own container."""
        return self.posterior.to_arviz()

    @property
    def _trusted_weights(self) -> Array:
        if not self.reliable:
            raise SuiteError(f"These draws don't stand for the target. {complaints(self.checks)}")
        return self.weights

    def to_frame(self) -> pd.DataFrame:
        """A column per dimension, and the weight."""
        flat = self.values.reshape(len(self.values), -1)
        names = ["x"] if self.values.ndim == 1 else [f"x{at}" for at in range(flat.shape[1])]
        return pd.DataFrame(flat, columns=names).assign(weight=self.weights)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The target's means and its integral.

        Args:
            level: The probability that an interval covers the true value.

        Returns:
            A row as in ``Estimate.summary`` for each of the first 50 dimensions, and one for log Z.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        columns = self.to_frame().iloc[:, :-1].iloc[:, :MOST_SUMMARISED]
        means = [
            average(column.to_numpy(float), self.weights, f"E[{name}]", self.method, self.checks)
            for name, column in columns.items()
        ]
        return pd.concat([each.summary(level) for each in (*means, self.log_z)], ignore_index=True)

    def plot(self) -> Figure:
        """The first three dimensions as weighted histograms, and how evenly the draws share the weight."""
        columns = self.to_frame().iloc[:, :-1].iloc[:, :MOST_PLOTTED].astype(float)
        weighted = self.log_weights is not None
        with canvas(1, columns.shape[1] + weighted) as (figure, axes):
            for axis, (name, column) in zip(axes, columns.items(), strict=False):
                low, high = np.quantile(column, [0.001, 0.999], weights=self.weights, method="inverted_cdf")
                counts = high - low < 60 and not (column % 1).any()
                edges = np.arange(low - 0.5, high + 1) if counts else np.histogram_bin_edges([low, high], 50)
                axis.hist(column, edges.tolist(), weights=self.weights, density=True)
                axis.set(xlabel=name)
            axes[0].set(ylabel="density")
            axes[0].set_title(self.method + ("" if self.reliable else " (unreliable)"), loc="left")
            if weighted:
                held = np.cumsum([0, *np.sort(self.weights)[::-1]])
                at = np.unique([0, *np.geomspace(1, len(self.values), 300).round().astype(int)])
                axes[-1].plot(at / len(self.values), held[at], label="these draws")
                axes[-1].plot([0, 1], [0, 1], ":", label="equal weights")
                axes[-1].set(xlabel="share of draws, heaviest first", ylabel="share of weight")
                axes[-1].legend(loc="lower right")
        return figure

    def _headline(self) -> str:
        start = f"{self.method} gave {len(self.values):,} draws"
        if not self.reliable:
            return f"{start} that don't stand for the target. {complaints(self.checks)}"
        if self.acceptance_rate is not None:
            return f"{start}, accepting {100 * self.acceptance_rate:.3g}% of the proposals."
        return f"{start}, which count as {self.effective_size:,.0f} of equal weight."

    def _page(self) -> Page:
        figures = {"The target, as the draws show it.": self.plot(), "log Z as draws accumulate.": self.log_z.plot()}
        section = Section("Estimates", "Z is the integral of the target.", self.summary(), figures)
        return Page(self.method, self._headline(), [section], self.checks)
