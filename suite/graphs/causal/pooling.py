"""An effect from the CPDs' posterior, under a prior that lets the rows of a CPD borrow from each other.

A flat prior pulls each row towards equal chances. An effect sums many rows, so those pulls add up while the noise
cancels. Here each row's Dirichlet prior is centred on a logistic regression on the parents instead, and is as strong
as the rows' agreement with it allows.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.parts import Parts
from suite.core.progress import tracked
from suite.graphs.causal.contrast import Contrast
from suite.graphs.causal.regression import Regression, Term, design_of, regress
from suite.graphs.intervals.cpds import Drawn, Logs, draw
from suite.graphs.intervals.queries import answering
from suite.graphs.learning import counting
from suite.graphs.learning.records import Block
from suite.graphs.model.evidence import Observed
from suite.graphs.model.fitted import Fitted
from suite.graphs.model.network import normalised

STRENGTHS = np.array([1.0, 2, 4, 8, 16, 32])  # Pseudo-counts in a row. With more, a wrong regression would linger.
LEVEL, MAIN, INTERACTION = 0.05, 0.15, 2.0  # Prior precisions of log odds.
MOST_COLUMNS = 200
EM_ROUNDS = 3


class Pooled(NamedTuple):
    """A CPD's ``counts``, and for each state but the last a regression of its chance given no earlier state."""

    counts: Array
    design: Array
    fits: list[Regression]
    strength: float

    @classmethod
    def of(cls, counts: Array, treatment: int | None) -> Pooled:
        rows, terms = counts.reshape(-1, counts.shape[-1]), _terms(counts.sum(axis=-1), treatment)
        totals, left = rows.sum(axis=1), rows[:, ::-1].cumsum(axis=1)[:, ::-1]

        def fitted(strength: float) -> Pooled:
            worth = (1 + strength) / (np.maximum(totals, 1) + strength)  # Cases in one row share its own departure.
            stages = zip(rows.T[:-1], left.T, strict=False)
            fits = [regress(terms, hits / np.maximum(n, 1e-9), n * worth, True) for hits, n in stages]
            return cls(counts, design_of(terms), fits, strength)

        first, lgamma = fitted(STRENGTHS[-1]), scipy.special.gammaln
        priors, strengths = STRENGTHS[:, None, None] * first.centres()[..., 0], STRENGTHS[:, None]
        evidence = (lgamma(priors + rows) - lgamma(priors)).sum(axis=(1, 2))
        evidence += (lgamma(strengths) - lgamma(strengths + totals)).sum(axis=1)
        return first if (best := STRENGTHS[evidence.argmax()]) == first.strength else fitted(best)

    def centres(self, count: int = 1, rng: np.random.Generator | None = None) -> Array:
        """Rows by states by draws: the regressions' chances, at their best fit unless there is a generator."""
        found = np.ones((len(self.design), len(self.fits) + 1, count))
        for state, fit in enumerate(self.fits):
            coefficients = fit.coefficients[:, None]
            if rng:
                noise = rng.standard_normal((len(coefficients), count))
                coefficients = coefficients + np.linalg.cholesky(fit.covariance) @ noise
            chance = scipy.special.expit((self.design @ coefficients).clip(-20, 20))
            found[:, state] = found[:, -1] * chance
            found[:, -1] *= 1 - chance
        return found

    @property
    def prior(self) -> Array:
        return self.strength * self.centres().reshape(self.counts.shape)

    def varied(self, logs: Array, rng: np.random.Generator) -> Array:
        """Draws under ``prior``, each moved as the posterior mean would be by a draw of the regressions."""
        centres = self.centres(logs.shape[-1], rng).reshape(logs.shape)
        pull = self.strength / (self.strength + self.counts.sum(axis=-1))[..., None, None]
        moved = (np.exp(logs) + pull * (centres - centres.mean(axis=-1, keepdims=True))).clip(1e-12)
        return np.asarray(np.log(moved / moved.sum(axis=-2, keepdims=True)))


def _terms(totals: Array, treatment: int | None) -> list[Term]:
    """A regression on the parents and their pairs. ``treatment`` is the axis of that parent, if it is one."""
    size, cases = totals.size, np.indices(totals.shape).reshape(totals.ndim, totals.size)
    mains = {
        axis: (cases[axis][:, None] == np.arange(card)) - 1 / card
        for axis, card in enumerate(totals.shape)
        if card <= MOST_COLUMNS
    }
    terms, room = [Term(np.ones((size, 1)), LEVEL), *(Term(x, MAIN) for x in mains.values())], MOST_COLUMNS
    for pair in sorted(combinations(mains, 2), key=lambda pair: treatment not in pair):
        one, other = (mains[axis] for axis in pair)
        if (room := room - one.shape[1] * other.shape[1]) >= 0:
            products = (one[:, :, None] * other[:, None]).reshape(size, -1)
            terms.append(Term(products, INTERACTION if treatment in pair else None))
    if treatment in mains and totals.ndim > 2:
        # Each stratum's share of the treatments takes up the confounding that the pairs miss (Mundlak, 1978).
        shares = normalised(np.moveaxis(totals, treatment, -1)) - 1 / totals.shape[treatment]
        spread = np.broadcast_to(np.expand_dims(shares, treatment), (*totals.shape, shares.shape[-1]))
        terms.append(Term(spread.reshape(size, -1), MAIN))
    return terms


def risks(fitted: Fitted, contrast: Contrast, payoffs: Array, draws: int, rng: np.random.Generator) -> Drawn:
    """The outcome's mean payoff when treated, and when not, under each draw of the CPDs."""
    model, treatment = fitted.model, contrast.treatment
    settings = (Observed(model.intervened({treatment: int(code)}), {}, {}) for code in contrast.levels)
    (factors, first), (_, second) = (answering((contrast.outcome,), observed) for observed in settings)
    refitted, pooled = _refitted(fitted, model.relevant([treatment, contrast.outcome]), treatment)

    def answer(logs: Logs, count: int) -> Array:
        logs = {at: pooled[at].varied(x, rng) if at in pooled else x for at, x in logs.items()}
        return np.stack([payoffs @ first(logs, count), payoffs @ second(logs, count)])

    return draw(refitted, factors, [treatment, contrast.outcome], answer, draws, rng)


def propensities(fitted: Fitted, treatment: int, axes: list[int]) -> tuple[Array, Array]:
    """The treatment's chances in each case of the parents on these axes, and the rows that each case has."""
    counts = fitted.expected[treatment]
    counts = counts.sum(axis=tuple({*range(counts.ndim - 1)}.difference(axes)))
    chances = normalised(Pooled.of(counts, None).prior + counts)
    return chances.reshape(-1, counts.shape[-1]), counts.sum(axis=-1).ravel()


def _may_pool(fitted: Fitted, at: int) -> bool:
    """A prior that says something is the user's belief, and is kept. A hidden variable has no counts to pool."""
    prior, family = fitted.experience.prior[at], fitted.model.names(fitted.model.scopes[at])
    return not np.ptp(prior) and prior.max() <= 1 and {*family}.isdisjoint(fitted.experience.hidden)


def _refitted(fitted: Fitted, factors: list[int], treatment: int) -> tuple[Fitted, dict[int, Pooled]]:
    """The fit with pooled priors for these CPDs. EM goes on, since it filled cells under the flat prior."""
    model, experience, expected = fitted.model, fitted.experience, fitted.expected
    gaps = Parts[counting.Gaps]([counting.Gaps(Block(*experience.gaps), model)]) if experience.gaps else None
    scopes = {at: model.scopes[at] for at in factors if _may_pool(fitted, at)}
    axes = {at: scope.index(treatment) if treatment in scope[:-1] else None for at, scope in scopes.items()}
    for left in reversed(range(1 + EM_ROUNDS * bool(gaps))):
        pooled = {at: Pooled.of(expected[at], axes[at]) for at in tracked(list(axes), "Pooling")}
        priors = [pooled[at].prior if at in pooled else x for at, x in enumerate(experience.prior)]
        if gaps and left:
            tables = [normalised(n + alpha) for n, alpha in zip(expected, priors, strict=True)]
            expected = counting.expected_counts(experience.counts, gaps, tables)[1]
    return replace(fitted, experience=replace(experience, prior=priors), expected=expected), pooled
