"""Draws from a network, and the estimates that they support."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.errors import NotApplicable, SuiteError, counted, listing, shown
from suite.core.figures import canvas, colour, name_rows, short
from suite.core.names import Label, Names
from suite.core.posterior import SAMPLE_DIMS, Posterior
from suite.graphs.inference.sampling.draws import REMEDY, Draws, Shares
from suite.graphs.model.network import Scope
from suite.prob import Distribution
from suite.prob.distribution import MOST_BARS
from suite.prob.weights import wilson
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.core._arviz import Container


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Result):
    """Draws from a network, which are independent, weighted or from chains. ``len`` gives their number."""

    kind: ClassVar[str] = "graphs.Samples"
    _draws: Draws

    def __len__(self) -> int:
        return self.n

    @property
    def n(self) -> int:
        """The number of draws."""
        return self._draws.n

    @property
    def method(self) -> str:
        """The sampler that made them."""
        return self._draws.method

    @property
    def note(self) -> str:
        """What the sampler has to add, such as its acceptance rate or its blocks."""
        return self._draws.note

    @property
    def seed(self) -> int:
        """The ``rng`` that gives them again."""
        return self._draws.seed

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether the weights have collapsed or missed a region, or the chains disagree."""
        return self._draws.checks

    @property
    def log_z(self) -> float:
        """The estimated log of the factors' total weight given the evidence: log P(evidence) in a Bayesian network."""
        self._draws.require_sound()
        return self._draws.log_z[0]

    @property
    def log_z_error(self) -> float:
        """The standard error of ``log_z``."""
        self._draws.require_sound()
        return self._draws.log_z[1]

    def to_frame(self) -> pd.DataFrame:
        """One row per draw. Weighted draws have a last column, ``weight``, which sums to one."""
        states = self._draws.observed.network.states
        frame = pd.DataFrame(
            {
                name: pd.Categorical.from_codes(row[: self.n], pd.Index(listed, tupleize_cols=False), validate=False)
                for (name, listed), row in zip(states.items(), self._draws.codes, strict=True)
            }
        )
        if self._draws.log_weights is not None:
            frame[_unused("weight", states)] = self._draws.weights
        return frame

    def estimate(self, variables: Names, *, normalised: bool = True) -> Estimate:
        """Estimate the posterior of one variable, or the joint of several.

        Args:
            variables: A name, or a list of names.
            normalised: False gives plain importance sampling: the unbiased estimate of P(state and evidence).

        Returns:
            The probabilities, with their standard errors.

        Raises:
            SuiteError: If the draws failed a check, or the chains haven't mixed for these variables.
            NotApplicable: If ``normalised`` is false and the draws have no weights.
        """
        asked = self._draws.observed.network.targets(variables)
        if not normalised and self._draws.log_weights is None:
            raise NotApplicable("normalised=False needs weights: use method='importance' or 'likelihood-weighting'.")
        self._draws.require_sound()
        if isinstance(found := self._draws.shares(asked, normalised), str):
            raise SuiteError(f"There is no reliable estimate of {shown(variables)}: {found} {REMEDY}")
        return self._estimate(asked, found, normalised)

    def posterior(self, variables: Names = None) -> Posterior:
        """Each state as a 0 or 1, whose mean is its probability.

        Args:
            variables: A name or a list. By default, all that are unobserved.

        Returns:
            The draws. Weighted ones are resampled. Chains keep their order, with their log score in ``sample_stats``.

        Raises:
            SuiteError: If the weights failed a check.
        """
        import xarray as xr

        network, codes = self._draws.observed.network, self._draws.codes
        if self._draws.log_weights is not None:
            self._draws.require_sound()
            codes = codes[:, np.random.default_rng(self.seed).choice(self.n, self.n, p=self._draws.weights)]
        chains = len(self._draws.chain_scores) if self._draws.chain_scores is not None else 1
        coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(codes.shape[1] // chains)}
        data = {}
        for at in self._asked(variables):
            name = _unused(str(network.variables[at]), SAMPLE_DIMS)
            dimension = _unused(f"{name}_state".replace("/", " per "), network.states)
            coords[dimension] = list(map(str, network.states[network.variables[at]]))
            indicators = codes[at].reshape(chains, -1, 1) == np.arange(network.cards[at])
            data[name] = (*SAMPLE_DIMS, dimension), indicators.astype(np.float32)
        draws = xr.Dataset(data, coords)
        if self._draws.chain_scores is None:
            return Posterior(draws)
        scores = xr.Dataset({"lp": (SAMPLE_DIMS, self._draws.chain_scores)}, {dim: coords[dim] for dim in SAMPLE_DIMS})
        return Posterior(draws, {"sample_stats": scores}, True)

    def to_arviz(self, variables: Names = None) -> Container:
        """Hand the draws to ArviZ.

        Args:
            variables: A name or a list. By default, all that are unobserved.

        Returns:
            ``posterior(variables)`` in ArviZ's own container.
        """
        return self.posterior(variables).to_arviz()

    def summary(self, level: float = 0.95, *, variables: Names = None) -> pd.DataFrame:
        """Estimate each variable's posterior.

        Args:
            level: The probability within an interval.
            variables: A name or a list. By default, all that are unobserved.

        Returns:
            One row per variable and state, with its ``probability``, ``se``, ``low``, ``high`` and ``ess``.

        Raises:
            SuiteError: If the draws failed a check, or the chains haven't mixed for any of the variables.
        """
        table, unmixed = self._summarised(variables, level)
        if unmixed:
            raise SuiteError(f"The chains haven't mixed for {listing(unmixed)}. {REMEDY}")
        return table

    def plot(self, variables: Names = None) -> Figure:
        """Draw the running estimate of each variable's likeliest state.

        Args:
            variables: A name or a list, of which the first six are drawn. By default, those that are unobserved.

        Returns:
            A figure with a line per chain.
        """
        network = self._draws.observed.network
        asked = self._asked(variables)[:6]
        chains = 1 if self._draws.chain_scores is None else len(self._draws.chain_scores)
        mass = self._draws.weights.reshape(chains, -1)
        shown_at = np.unique(np.linspace(0, mass.shape[1] - 1, 400).astype(int))
        columns = min(len(asked), 3)
        with canvas(math.ceil(len(asked) / columns), columns, height=2.4) as (figure, axes):
            for axis, at in zip(axes, asked, strict=False):
                state = int(np.bincount(self._draws.codes[at], self._draws.weights).argmax())
                hits = (mass * (self._draws.codes[at].reshape(chains, -1) == state)).cumsum(axis=1)[:, shown_at]
                for chain, line in enumerate(hits / np.maximum(mass.cumsum(axis=1)[:, shown_at], 1e-300)):
                    axis.plot(shown_at + 1, line, color=colour(chain), linewidth=1)
                name = network.variables[at]
                axis.set(title=short(f"{name} = {network.states[name][state]}"), xlabel="draws", ylim=(-0.02, 1.02))
                axis.locator_params(axis="x", nbins=3)
            for axis in axes[len(asked) :]:
                axis.set_visible(False)
        return figure

    def _asked(self, variables: Names) -> list[int]:
        observed, everything = self._draws.observed, list(range(len(self._draws.codes)))
        return (
            observed.network.positions(variables) or [at for at in everything if at not in observed.hard] or everything
        )

    def _estimate(self, asked: Scope, found: Shares, normalised: bool = True) -> Estimate:
        distribution = self._draws.observed.network.distribution(asked, found.values)
        return Estimate(distribution, normalised, self, found.errors, found.sizes, found.scale)

    def _summarised(self, variables: Names, level: float) -> tuple[pd.DataFrame, list[Label]]:
        self._draws.require_sound()
        names, rows, unmixed = self._draws.observed.network.variables, [], []
        for at in self._asked(variables):
            if isinstance(found := self._draws.shares((at,)), str):
                unmixed.append(names[at])
            else:
                rows += [(names[at], *row) for row in self._estimate((at,), found).summary(level).itertuples(False)]
        return pd.DataFrame(rows, columns=["variable", "state", "probability", "se", "low", "high", "ess"]), unmixed

    def _headline(self) -> str:
        given = self._draws.observed.described(", given {}")
        method = self.method.replace("gibbs", "Gibbs")
        return f"{counted(self.n, 'draw')} by {method} sampling{given}.{failures(self.checks)}"

    def _table(self) -> pd.DataFrame:
        return self.to_frame().head()

    def _page(self, variables: Names = None) -> Page:
        network, sections, checks = self._draws.observed.network, [], list(self.checks)
        asked = network.names(self._asked(variables)[:100])
        try:
            table, unmixed = self._summarised(asked, 0.95)
            sections.append(Section("Estimates", "With standard errors, 95% intervals and effective sizes.", table))
            if unmixed:
                checks.append(Check("mixing", False, f"The chains haven't mixed for {listing(unmixed)}."))
        except SuiteError as error:
            sections.append(Section("Estimates", str(error)))
        sections.append(
            Section("Convergence", figures={"Running estimates, which should settle and agree.": self.plot(asked)})
        )
        if self._draws.chain_scores is not None:
            scores = Posterior(self.posterior(asked[:1]).groups["sample_stats"].rename(lp="log score"), {}, True)
            sections.append(posterior_section(scores, "The chains' scores"))
        how = self._draws.observed.method(f"{self.method.capitalize()} sampling. {self._draws.note}") | {
            "Seed": self.seed
        }
        return Page("Samples from a network", self._headline(), sections, checks, how)


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """A distribution estimated from draws. ``estimate[state]`` is a probability.

    Attributes:
        distribution: The estimate, given the evidence.
        normalised: False if the figures are of each state together with the evidence.
        samples: The draws that it rests on.
    """

    kind: ClassVar[str] = "graphs.Estimate"
    distribution: Distribution
    normalised: bool
    samples: Samples
    _errors: Array
    _sizes: Array
    _scale: float

    def __getitem__(self, state: object) -> float:
        return self._scale * self.distribution[state]

    __iter__ = None

    @property
    def checks(self) -> tuple[Check, ...]:
        """Those of the draws."""
        return self.samples.checks

    def to_series(self) -> pd.Series:
        """The probabilities, by state."""
        return self._scale * self.distribution.to_series()

    @property
    def standard_error(self) -> pd.Series:
        """The standard error of each state's probability."""
        return pd.Series(self._scale * self._errors, self.to_series().index, name="se")

    @property
    def effective_size(self) -> pd.Series:
        """The effective sample size."""
        return pd.Series(self._sizes, self.to_series().index, name="ess")

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimate as a table.

        Args:
            level: The probability within an interval.

        Returns:
            One row per state: ``probability``, ``se``, the interval from ``low`` to ``high``, and ``ess``.
        """
        p, z = self.distribution.values.ravel(), scipy.special.ndtri(tails(level)[1])
        if self.normalised:  # Wilson's interval stays honest near 0 and 1.
            with np.errstate(divide="ignore"):  # An observed variable has no error, as if from endless draws.
                low, high = wilson(p, (p * (1 - p) + 1 / self._sizes) / self._errors**2, z)
        else:
            low, high = (p - z * self._errors).clip(0), p + z * self._errors
        columns = {"probability": p, "se": self._errors, "low": low, "high": high}
        table = self._scale * pd.DataFrame(columns, self.to_series().index)
        return table.assign(ess=self._sizes).reset_index(allow_duplicates=True)

    def plot(self) -> Figure:
        """The likeliest states, with their 95% intervals."""
        table = self.summary().iloc[np.sort(np.argsort(-self.distribution.values.ravel())[:MOST_BARS])]
        p, _, low, high, _ = table.iloc[:, -5:].to_numpy().T
        with canvas(height=1.1 + 0.3 * len(table)) as (figure, (axis,)):
            axis.barh(range(len(table)), p, xerr=[p - low, high - p], capsize=3)
            name_rows(axis, (", ".join(map(str, row)) for row in table.iloc[:, :-5].to_numpy()), 40)
            axis.set(xlabel="probability")
            axis.set_title(short(", ".join(map(str, self.distribution.variables)), 70), loc="left")
        return figure

    def _headline(self) -> str:
        names = ", ".join(map(str, self.distribution.variables))
        return (
            f"{f'P({names})' if self.normalised else f'P({names} and the evidence)'}, from {self.samples._headline()}"
        )

    def _page(self) -> Page:
        page = self.samples._page(list(self.distribution.variables))
        first = Section("Estimate", table=self.summary(), figures={"With 95% intervals.": self.plot()})
        answer = f"{self.distribution.likeliest()} That is an estimate from {page.answer}"
        return replace(page, answer=answer, sections=[first, *page.sections[1:]])


def _unused(name: str, taken: Collection[Label]) -> str:
    while name in taken:
        name += "_"
    return name
