"""Draws from a network, and whether they can support an estimate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable, SuiteError
from suite.core.saving import Stored
from suite.graphs.inference.exact import ordering, queries
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model, Scope
from suite.prob import weights
from suite.prob.factor import refuse_large

MAX_R_HAT = 1.05
FEWEST_EFFECTIVE_SWEEPS = 50
CHEAP_CHECK = 10**7
MOST_DIAGNOSED = 2 * 10**7
REMEDY = "Draw more, or use another method."
UNREACHED = (
    "Zeros tie more variables together than can be redrawn at once, so there may be possible cases that no chain can "
    "reach. The chains start far apart, and an estimate is refused if they disagree."
)


def empty_codes(network: Model, n: int) -> Array:
    """Room for a row of state codes per variable."""
    return np.empty((len(network.cards), n), np.int8 if max(network.cards) < 128 else np.int32)


class Shares(NamedTuple):
    """Each state's estimated share, with its standard error and effective size. ``scale`` multiplies the first two."""

    values: Array
    errors: Array
    sizes: Array
    scale: float


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Stored):
    """``n`` draws. They are independent, or have ``log_weights``, or come from chains with ``chain_scores``."""

    kind: ClassVar[str] = "graphs.Draws"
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
    reaches_all: bool = True  # Whether a chain is known to be able to reach every possible assignment.

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """Whether the weights have collapsed or missed a region, or the chains disagree."""
        if self.log_weights is not None:
            return weights.check_collapse(self.weights), self._check_coverage()
        if self.chain_scores is not None:
            problem = _trouble(*self._score_mixing)
            message = problem or f"The chains' scores agree: R-hat is {self._score_mixing[0]:.3f}."
            chains = Check("chains", not problem, message, invalidates=bool(problem))
            return (chains,) if self.reaches_all else (chains, Check("reach", False, UNREACHED))
        return ()

    @cached_property
    def weights(self) -> Array:
        size = self.codes.shape[1]
        return np.full(size, 1 / size) if self.log_weights is None else weights.normalised(self.log_weights)

    @cached_property
    def log_z(self) -> tuple[float, float]:
        if self.log_weights is not None:
            return weights.log_mean(self.log_weights)
        if self.mass is None:
            raise NotApplicable("Z is estimated by method='importance', 'likelihood-weighting' or 'rejection'.")
        return self.mass

    @cached_property
    def _score_mixing(self) -> tuple[float, float]:
        from suite.core import _arviz

        assert self.chain_scores is not None
        r_hat, effective = _arviz.mixing(self.chain_scores.round(9)[..., None])
        return float(r_hat[0]), float(effective[0])

    def require_sound(self) -> None:
        if failed := [check.message for check in self.checks if check.invalidates]:
            raise SuiteError(f"These draws support no estimate. {' '.join(failed)} {REMEDY}")

    def _check_coverage(self) -> Check:
        """Weights can look even while a rare region that holds most of the mass was never drawn."""
        estimate, error = self.log_z
        if self.log_ceiling - estimate - math.log(self.n) < math.log(0.01):
            return Check("coverage", True, "No draw could have carried more than 1% of the weight.")
        order = ordering.best_order(self.observed.network.cards, [scope for scope, _ in self.observed.conditioned()])
        if order.excess or order.cost > CHEAP_CHECK:
            return Check(
                "coverage", False, "A rare case with a large weight may be missing. Compare with Gibbs sampling."
            )
        exact = queries.log_mass(self.observed)
        missed = exact - estimate > 5 * error + 5 / self.n
        message = f"The draws found {math.exp(min(estimate - exact, 9)):.1%} of the weight that there is."
        return Check("coverage", not missed and exact - estimate < math.log(2), message, invalidates=missed)

    def shares(self, asked: Scope, normalised: bool = True) -> Shares | str:
        """An estimate, or why there is none."""
        network, mass = self.observed.network, self.weights
        refuse_large(shape := [network.cards[at] for at in asked], "The estimate", "Ask for fewer variables.")
        case, size = np.ravel_multi_index(tuple(self.codes[list(asked)]), shape), math.prod(shape)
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
            scale = math.exp(self.log_z[0] - queries.log_partition(network))
            variance = (squares - p**2 / self.n).clip(0)
        # The last term is one more draw's worth, so that a state which was never drawn isn't ruled out.
        error = np.sqrt(variance + (0 if normalised and set(asked) <= set(self.observed.hard) else 1 / effective**2))
        return Shares(p.reshape(shape), error, effective, scale)


def _trouble(r_hat: float, effective: float) -> str:
    if r_hat > MAX_R_HAT:
        return f"The chains disagree: R-hat is {r_hat:.3g} (limit {MAX_R_HAT})."
    if effective < FEWEST_EFFECTIVE_SWEEPS:
        return f"The chains are worth only {effective:,.0f} independent draws (floor {FEWEST_EFFECTIVE_SWEEPS})."
    return ""
