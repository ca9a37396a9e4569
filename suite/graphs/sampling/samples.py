"""Draws from a network, and the estimates that they support."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.figures import canvas, colour, short
from suite.core.posterior import SAMPLE_DIMS, Posterior
from suite.graphs.evidence import Observed
from suite.graphs.exact import elimination, ordering
from suite.graphs.exact.marginals import method
from suite.graphs.sampling.estimate import Estimate
from suite.prob import Distribution, weights
from suite.prob.factor import refuse_large
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.network import Network

MAX_R_HAT = 1.05
FEWEST_EFFECTIVE_SWEEPS = 50
CHEAP_CHECK = 10**7
MOST_DIAGNOSED = 2 * 10**7
REMEDY = "Draw more, or use another method."


def empty_codes(network: Network, n: int) -> Array:
    """Room for a row of state codes per variable."""
    return np.empty((len(network.cards), n), np.int8 if max(network.cards) < 128 else np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Result):
    """``n`` draws. They are independent, or have ``log_weights``, or come from chains with ``chain_scores``."""

    observed: Observed
    method: str
    seed: int
    codes: Array
    n: int
    log_weights: Array | None = None
    chain_scores: Array | None = None
    log_ceiling: float = math.inf  # No weight can be larger.
    mass: tuple[float, float] | None = None
    note: str = ""

    def __len__(self) -> int:
        return self.n

    def to_frame(self) -> pd.DataFrame:
        """One row per draw. Weighted draws have a last column, ``weight``, which sums to one."""
        states = self.observed.network.states
        frame = pd.DataFrame(
            {
                name: pd.Categorical.from_codes(row[: self.n], pd.Index(listed, tupleize_cols=False), validate=False)
                for (name, listed), row in zip(states.items(), self.codes, strict=True)
            }
        )
        if self.log_weights is not None:
            frame[_unused("weight", states)] = self._weights
        return frame

    def estimate(self, variables: Any, *, normalised: bool = True) -> Estimate:
        """The posterior of one variable or the joint of several, with standard errors. Unsound draws are refused.

        With ``normalised=False`` it is plain importance sampling: the unbiased estimate of P(state and evidence).
        """
        network = self.observed.network
        if not (asked := network.positions(variables)):
            raise SuiteError("Name a variable to estimate.")
        if not normalised and self.log_weights is None:
            raise SuiteError("normalised=False needs weights: use method='importance' or 'likelihood-weighting'.")
        self._require_sound()
        found = self._estimate(asked, normalised)
        if isinstance(found, str):
            raise SuiteError(f"There is no reliable estimate of {shown(variables)}: {found} {REMEDY}")
        return found

    @property
    def log_z(self) -> float:
        """The estimated log of the factors' total weight given the evidence: log P(evidence) in a Bayesian network."""
        self._require_sound()
        return self._mass[0]

    @property
    def log_z_error(self) -> float:
        """The standard error of ``log_z``."""
        self._require_sound()
        return self._mass[1]

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """Whether the weights have collapsed or missed a region, or the chains disagree."""
        if self.log_weights is not None:
            return weights.check_collapse(self._weights), self._check_coverage()
        if self.chain_scores is not None:
            problem = _trouble(*self._score_mixing)
            message = problem or f"The chains' scores agree: R-hat is {self._score_mixing[0]:.3f}."
            return (Check("chains", not problem, message, invalidates=bool(problem)),)
        return ()

    def posterior(self, variables: Any = None) -> Posterior:
        """Each state of the variables (all unobserved ones, by default) as a 0 or 1, whose mean is its probability.

        Weighted draws are resampled. Chains keep their order, and have their log score in ``sample_stats``.
        """
        network, codes = self.observed.network, self.codes
        if self.log_weights is not None:
            self._require_sound()
            codes = codes[:, np.random.default_rng(self.seed).choice(self.n, self.n, p=self._weights)]
        chains = len(self.chain_scores) if self.chain_scores is not None else 1
        coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(codes.shape[1] // chains)}
        data = {}
        for at in network.positions(variables) or self._free:
            name = _unused(str(network.variables[at]), SAMPLE_DIMS)
            dimension = _unused(f"{name}_state".replace("/", " per "), network.states)
            coords[dimension] = list(map(str, network.states[network.variables[at]]))
            indicators = codes[at].reshape(chains, -1, 1) == np.arange(network.cards[at])
            data[name] = (*SAMPLE_DIMS, dimension), indicators.astype(np.float32)
        draws = xr.Dataset(data, coords)
        if self.chain_scores is None:
            return Posterior(draws)
        scores = xr.Dataset({"lp": (SAMPLE_DIMS, self.chain_scores)}, {dim: coords[dim] for dim in SAMPLE_DIMS})
        return Posterior(draws, {"sample_stats": scores}, True)

    def to_arviz(self, variables: Any = None) -> Any:
        """``posterior(variables)`` in ArviZ's own container."""
        return self.posterior(variables).to_arviz()

    def summary(self, variables: Any = None, level: float = 0.95) -> pd.DataFrame:
        """One row per variable and state. It is refused if the chains haven't mixed for any of the variables."""
        table, unmixed = self._summarised(variables, level)
        if unmixed:
            raise SuiteError(f"The chains haven't mixed for {listing(unmixed)}. {REMEDY}")
        return table

    def _summarised(self, variables: Any, level: float) -> tuple[pd.DataFrame, list[Any]]:
        self._require_sound()
        network, rows, unmixed = self.observed.network, [], []
        for at in network.positions(variables) or self._free:
            if isinstance(found := self._estimate([at]), str):
                unmixed.append(network.variables[at])
            else:
                rows += [(network.variables[at], *row) for row in found.summary(level).itertuples(index=False)]
        return pd.DataFrame(rows, columns=["variable", "state", "probability", "se", "low", "high", "ess"]), unmixed

    def plot(self, variables: Any = None) -> Figure:
        """The running estimate of each variable's likeliest state (the first six), with a line per chain."""
        network = self.observed.network
        asked = (network.positions(variables) or self._free)[:6]
        chains = 1 if self.chain_scores is None else len(self.chain_scores)
        mass = self._weights.reshape(chains, -1)
        shown_at = np.unique(np.linspace(0, mass.shape[1] - 1, 400).astype(int))
        columns = min(len(asked), 3)
        with canvas(math.ceil(len(asked) / columns), columns, height=2.4) as (figure, axes):
            for axis, at in zip(axes, asked, strict=False):
                state = int(np.bincount(self.codes[at], self._weights).argmax())
                hits = (mass * (self.codes[at].reshape(chains, -1) == state)).cumsum(axis=1)[:, shown_at]
                for chain, line in enumerate(hits / np.maximum(mass.cumsum(axis=1)[:, shown_at], 1e-300)):
                    axis.plot(shown_at + 1, line, color=colour(chain), linewidth=1)
                name = network.variables[at]
                axis.set(title=short(f"{name} = {network.states[name][state]}"), xlabel="draws", ylim=(-0.02, 1.02))
                axis.locator_params(axis="x", nbins=3)
            for axis in axes[len(asked) :]:
                axis.set_visible(False)
        return figure

    @property
    def _free(self) -> list[int]:
        everything = range(len(self.codes))
        return [at for at in everything if at not in self.observed.hard] or list(everything)

    @cached_property
    def _weights(self) -> Array:
        size = self.codes.shape[1]
        return np.full(size, 1 / size) if self.log_weights is None else weights.normalised(self.log_weights)

    @cached_property
    def _mass(self) -> tuple[float, float]:
        if self.log_weights is not None:
            return weights.log_mean(self.log_weights)
        if self.mass is None:
            raise SuiteError("Z is estimated by method='importance', 'likelihood-weighting' or 'rejection'.")
        return self.mass

    @cached_property
    def _score_mixing(self) -> tuple[float, float]:
        from suite.core import _arviz

        assert self.chain_scores is not None
        r_hat, effective = _arviz.mixing(self.chain_scores.round(9)[..., None])
        return float(r_hat[0]), float(effective[0])

    def _require_sound(self) -> None:
        if failed := [check.message for check in self.checks if check.invalidates]:
            raise SuiteError(f"These draws support no estimate. {' '.join(failed)} {REMEDY}")

    def _check_coverage(self) -> Check:
        """Weights can look even while a rare region that holds most of the mass was never drawn."""
        estimate, error = self._mass
        if self.log_ceiling - estimate - math.log(self.n) < math.log(0.01):
            return Check("coverage", True, "No draw could have carried more than 1% of the weight.")
        order = ordering.best_order(self.observed.network.cards, [scope for scope, _ in self.observed.conditioned()])
        if order.excess or order.cost > CHEAP_CHECK:
            return Check(
                "coverage", False, "A rare case with a large weight may be missing. Compare with Gibbs sampling."
            )
        exact = elimination.log_mass(self.observed.network, self.observed.named())
        missed = exact - estimate > 5 * error + 5 / self.n
        message = f"The draws found {math.exp(min(estimate - exact, 9)):.1%} of the weight that there is."
        return Check("coverage", not missed and exact - estimate < math.log(2), message, invalidates=missed)

    def _estimate(self, asked: list[int], normalised: bool = True) -> Estimate | str:
        """An estimate, or why there is none."""
        network, mass = self.observed.network, self._weights
        refuse_large(shape := [network.cards[at] for at in asked], "The estimate", "Ask for fewer variables.")
        case, size = np.ravel_multi_index(tuple(self.codes[asked]), shape), math.prod(shape)
        p, squares = np.bincount(case, mass, size).clip(0, 1), np.bincount(case, mass**2, size)
        total = squares.sum()
        effective, scale = np.full(size, 1 / total), 1.0
        variance = squares * (1 - p) ** 2 + (total - squares).clip(0) * p**2
        if self.chain_scores is not None and not set(asked) <= set(self.observed.hard):
            from suite.core import _arviz

            seen = np.argsort(-p)[: min(np.count_nonzero(p), max(MOST_DIAGNOSED // len(case), 2))]
            r_hats, sizes = _arviz.mixing(case.reshape(*self.chain_scores.shape, 1) == seen)
            if problem := _trouble(r_hats.max(), sizes.min()):
                return problem
            effective[:] = min(sizes.min(), self._score_mixing[1])
            effective[seen] = sizes if len(seen) > 1 else effective[seen]
            variance = p * (1 - p) / effective
        if not normalised:
            scale = math.exp(self._mass[0] - network.log_partition())
            variance = (squares - p**2 / self.n).clip(0)
        # The last term is one more draw's worth, so that a state which was never drawn isn't ruled out.
        error = np.sqrt(variance + (0 if normalised and set(asked) <= set(self.observed.hard) else 1 / effective**2))
        states = {network.variables[at]: network.states[network.variables[at]] for at in asked}
        return Estimate(Distribution.unchecked(states, p.reshape(shape)), error, effective, scale, normalised, self)

    def _headline(self) -> str:
        given = f", given {self.observed.described()}" if self.observed.variables else ""
        failed = "".join(f" {check.message}" for check in self.checks if not check.passed)
        return f"{counted(self.n, 'draw')} by {self.method.replace('gibbs', 'Gibbs')} sampling{given}.{failed}"

    def _table(self) -> pd.DataFrame:
        return self.to_frame().head()

    def _page(self, variables: Any = None) -> Page:
        network, sections, checks = self.observed.network, [], list(self.checks)
        asked = [network.variables[at] for at in (network.positions(variables) or self._free)[:100]]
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
        if self.chain_scores is not None:
            scores = Posterior(self.posterior(asked[:1]).groups["sample_stats"].rename(lp="log score"), {}, True)
            sections.append(posterior_section(scores, "The chains' scores"))
        how = method(self.observed, f"{self.method.capitalize()} sampling. {self.note}") | {"Seed": self.seed}
        return Page("Samples from a network", self._headline(), sections, checks, how)


def _trouble(r_hat: float, effective: float) -> str:
    if r_hat > MAX_R_HAT:
        return f"The chains disagree: R-hat is {r_hat:.3g} (limit {MAX_R_HAT})."
    if effective < FEWEST_EFFECTIVE_SWEEPS:
        return f"The chains are worth only {effective:,.0f} independent draws (floor {FEWEST_EFFECTIVE_SWEEPS})."
    return ""


def _unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
