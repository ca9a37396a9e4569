"""A Gibbs sampler for a fitted mixture or HMM. Its chains advance together, as one stack of parameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from suite.core.arrays import Array
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Components
from suite.em.uncertainty import conditionals, priors
from suite.em.uncertainty.alignment import switched
from suite.em.uncertainty.augmentation import Augmentation
from suite.em.uncertainty.evidence import Evidence
from suite.em.uncertainty.variables import Stack, renumbered, shown, stack_of

CHAINS = 4
OVERHEAD = 6e5  # Of a sweep, in operations.


class Sampler:
    """Chains that start at the fit."""

    def __init__(self, model: Components, evidence: Evidence, stream: np.random.Generator) -> None:
        self.model, self.stream, self.stack = model, stream, stack_of(model, CHAINS)
        self.rows = rows = Augmentation(model, evidence, stream)
        self.concentrations = priors.concentrations(model)
        self.exposures = priors.exposures(model) if "rates" in self.stack else np.zeros(0)
        self.gaussians = [conditionals.Gaussians(x, evidence.data, stream) for x in model._all(Gaussian)]
        self.averaged = "weights" if "weights" in self.stack else "transitions"
        if model.logit and (chances := rows.chances(rows.fit)) is not None:
            counts, offset = rows.expected["logit"][0], rows.offsets.get("gradient", np.zeros(1))[0]
            self.coefficients = conditionals.Coefficients(model.logit, rows.design, counts, offset, stream)
            self.stack["logit"][:] = self.coefficients.start
            # What the average over a sample of the rows misses.
            sampled = np.maximum(self._average(chances, counts[None]), 1e-300)
            self.correction = 1 if evidence.whole else rows.fit[self.averaged] / sampled
            del self.concentrations[self.averaged]
        self.chances = rows.chances(self.stack)

    def sweep(self, kept: bool) -> Stack:
        """Draw the rows' components, and then the parameters. A draw that is ``kept`` has the fit's numbering."""
        stack, stream = dict(self.stack), self.stream
        hidden = self.rows.hidden(stack, self.chances, not self.rows.single)
        totals = self.rows.totals(stack, hidden)
        # This comes before the draw, so that each component keeps its own prior.
        if kept and (orders := switched(stack, self.rows.agreement(hidden))):
            stack, totals = renumbered(stack, orders), renumbered(totals, orders)
            self.chances = self.rows.chances(stack)
        for name, prior in self.concentrations.items():
            edges = self.rows.edges if name == "probabilities" else None
            stack[name] = conditionals.dirichlet(totals[name], prior, stream, edges)
        for gaussians in self.gaussians:
            stack["means"], stack["covariances"] = gaussians.draw(totals["means"], stack["means"])
        if "rates" in stack:
            stack["rates"] = conditionals.rates(totals["rates"], self.exposures, stream)
        if self.chances is not None:
            stack["logit"], self.chances = self.coefficients.draw(stack["logit"], self.chances, totals["logit"])
            if kept:
                average = self._average(self.chances, totals["logit"]) * self.correction
                stack[self.averaged] = average / average.sum(axis=-1, keepdims=True)
        self.stack = stack
        return stack

    def run(self, length: int, thinning: int, advance: Callable[[float], None]) -> dict[str, Array]:
        """The posterior's variables at so many more of the sweeps: chains x length x the variable's shape."""
        found = []
        for _ in range(length):
            for _ in range(thinning - 1):
                self.sweep(False)
            found.append(shown(self.model, self.sweep(True)))
            advance(thinning)
        return {name: np.stack([x[name] for x in found], axis=1) for name in found[0]}

    def _average(self, chances: Array, counts: Array) -> Array:
        """The chances, averaged over the rows that are at each origin."""
        weights = np.maximum(counts.sum(axis=2), 0) + 1e-9
        average = (chances @ weights[..., None])[..., 0] / weights.sum(axis=2, keepdims=True)
        return np.asarray(average[:, 0] if self.averaged == "weights" else average)


def work_of(model: Components, evidence: Evidence) -> float:
    """The operations in one sweep of all the chains."""
    layout, k, rows = model._layout, model.k, evidence.rows
    d, chain = len(layout.measures), evidence.first is not None
    square = 0 if all(x._diagonal for x in model._all(Gaussian)) else d * d * (4 if rows.holes else 1)
    each = k * (6 + d + square / 8 + 2 * len(layout.counts) + len(layout.states) / 2) + square / 2 + 15
    each += chain * (2 * k * k + 25) + (model.logit.allowed.size * (25 + len(model.logit.scales)) if model.logit else 0)
    return OVERHEAD + CHAINS * (len(rows) * each * (1 if evidence.whole else 2) + k * (d**3 + 100 * d * d))
