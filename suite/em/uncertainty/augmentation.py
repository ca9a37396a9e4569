"""Half of a Gibbs sweep: draw every row's component, and total what the parameters' draws need.

A row that stands for w rows has the shares ``w r + sqrt(w) (z - r)``, where r are its probabilities and z is one draw
from them. That has the mean and the variance of w draws, and is exact for w = 1. Where the rows are a sample, the
totals are moved by what it misses at the fit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from suite.core.arrays import Array
from suite.core.em import Degenerate
from suite.em.families.densities import normalise
from suite.em.families.discrete import Categorical, Poisson, logs_of
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Components, Family
from suite.em.models.forward_backward import backward, counts_of, forward, log_backward, log_forward, unrolled
from suite.em.uncertainty import kernels
from suite.em.uncertainty.evidence import Evidence
from suite.em.uncertainty.variables import Stack, chances_of, edges_of, families_of, stack_of


@dataclass(frozen=True, eq=False)
class Hidden:
    """Each chain's ``labels`` of the rows, and their probabilities (chains x k x rows) if those are needed.

    ``moves`` are a chain's expected moves: chains x steps x k x k, with one step for all if there are no covariates.
    """

    families: tuple[Family, ...]
    labels: Array
    shares: Array
    moves: Array


class Augmentation:
    """The totals have the names of the parameters that they inform. Those of "means" are ``Gaussian.statistics``."""

    def __init__(self, model: Components, evidence: Evidence, stream: np.random.Generator) -> None:
        self.model, self.rows, self.stream, self.evidence = model, evidence.rows, stream, evidence
        rows, self.edges = self.rows, edges_of(model)
        self.weights = np.ones(len(rows)) if rows.weights is None else np.asarray(rows.weights, dtype=float)
        self.roots, self.single = np.sqrt(self.weights), bool((self.weights == 1).all()) and evidence.whole
        self.x = np.ascontiguousarray(rows.matrix(model._layout.measures).T)
        self.empty_cells = int(np.isnan(self.x).sum())
        self.measured = rows.weighting() > 0
        counts = rows.matrix(model._layout.counts)
        self.counts = np.stack([~np.isnan(counts), np.nan_to_num(counts)])
        codes = rows.matrix([x.column for x in model._all(Categorical)]).T
        self.codes = np.where(codes < 0, self.edges[-1], codes + self.edges[:-1]).astype(np.int32, order="C")
        self.design = model.logit.design(rows) if model.logit else np.empty((0, 0))
        self.starts = np.zeros(0, dtype=bool) if evidence.starts is None else evidence.starts
        self.fit = stack_of(model)
        at_fit = self.hidden(self.fit, self.chances(self.fit), True)
        self.reference = at_fit.shares[0] * self.weights
        self.expected = self._expected(at_fit, np.ones(len(rows)))
        self.offsets = {} if evidence.whole else self._missed()

    def chances(self, stack: Stack) -> Array | None:
        """Each row's probabilities given its covariates: chains x origins x k x rows."""
        return chances_of(self.model.logit, stack["logit"], self.design) if self.model.logit else None

    def hidden(self, stack: Stack, chances: Array | None, expected: bool) -> Hidden:
        """Draw the rows' components. Their probabilities are right only if they are ``expected``."""
        (chains, k), n = stack["weights" if "weights" in stack else "initial"].shape, len(self.rows)
        families = families_of(self.model, {name: x for name, x in stack.items() if name != "probabilities"})
        scores = np.zeros((chains, k, n))
        for family in families:
            family.score(self.rows, scores.reshape(-1, n))
        if "probabilities" in stack:
            logs = np.zeros((self.edges[-1] + 1, chains * k))
            logs[:-1] = logs_of(stack["probabilities"]).reshape(chains * k, -1).T
            kernels.label_scores(self.codes, logs, scores.reshape(-1, n))
        labels, uniforms, moves = np.empty((chains, n), np.int32), self.stream.random((chains, n)), []
        if "weights" in stack:
            scores += np.log(stack["weights"][..., None] if chances is None else chances[:, 0])
        for c in range(chains):
            if "weights" in stack:
                normalise(scores[c])
                kernels.draw_labels(scores[c], uniforms[c], labels[c])
            else:
                own = stack["transitions"][c, None] if chances is None else chances[c].transpose(2, 0, 1)
                moves.append(self._path(scores[c], stack["initial"][c], own.copy(), uniforms[c], labels[c], expected))
        return Hidden(families, labels, scores, np.array(moves))

    def totals(self, stack: Stack, hidden: Hidden) -> Stack:
        """The statistics of the completed rows. Those of the "logit" are counts, shaped like the chances."""
        found = self._drawn(stack, hidden)
        if not self.single:
            for name, x in self._expected(hidden, 1 - 1 / self.roots).items():
                found[name] += x
        for name, x in self.offsets.items():
            if name == "means":
                x = _recentred(x, self.fit["means"] - stack["means"])
            if name in found:
                found[name] += x
        return found

    def agreement(self, hidden: Hidden) -> Array:
        """The share of the rows of each of the fit's components that each drawn one holds: chains x k x k."""
        drawn = hidden.labels[:, None] == np.arange(self.model.k)[:, None]
        shares = drawn if self.single else hidden.shares
        return np.asarray(self.reference @ shares.swapaxes(1, 2) / (self.reference.sum(axis=1)[:, None] + 1e-3))

    def _path(
        self, scores: Array, initial: Array, moves: Array, uniforms: Array, labels: Array, expected: bool
    ) -> Array:
        """Filter forwards and sample backwards. If ``expected``, leave the smoothed beliefs in ``scores``."""
        (k, n), first = scores.shape, self.evidence.first
        assert first is not None
        if not self.evidence.whole:  # A stretch from the middle of a sequence may start anywhere.
            scores[:, self.starts] += logs_of(initial)[:, None]
            initial = np.full(k, 1 / k)
        beliefs, likelihoods = np.empty((n, k)), scores.copy()
        normalise(likelihoods)
        if logs := math.isnan(forward(likelihoods, initial, moves, first, 0, beliefs, unrolled(k))):
            moves = logs_of(moves)
            if not math.isfinite(log_forward(scores, logs_of(initial), moves, first, 0, beliefs)):
                raise Degenerate("a step was impossible under a draw.")
        kernels.draw_path(beliefs, logs, moves, first, uniforms, labels)
        if not expected:
            return np.zeros(())
        if logs:
            moved = log_backward(n, moves, first, 0, beliefs)
        else:
            moved = counts_of(backward(n, moves, first, 0, beliefs, unrolled(k)), moves)
        scores[:] = beliefs.T
        return moved

    def _drawn(self, stack: Stack, hidden: Hidden) -> Stack:
        labels, k, roots, found = hidden.labels, self.model.k, self.roots, {}
        if (first := self.evidence.first) is None:
            cells, weights = labels, roots
            found["weights"] = kernels.tally(labels, roots, k)
        else:
            cells, weights = np.roll(labels, 1, axis=1) * np.int32(k) + labels, roots * ~first
            found["transitions"] = kernels.tally(cells, weights, k * k).reshape(-1, k, k)
            found["initial"] = kernels.tally(labels, self.starts * math.sqrt(self._per_start()), k)
        if "logit" in stack:
            pairs = np.arange(stack["logit"].shape[1] * k)[:, None]
            found["logit"] = ((cells[:, None] == pairs) * weights).reshape(*stack["logit"].shape[:3], -1)
        if "means" in stack:
            (family,) = (x for x in hidden.families if isinstance(x, Gaussian))
            precisions = family._inverses[1].reshape(stack["covariances"].shape)
            normals = self.stream.standard_normal((len(labels), self.empty_cells))
            found["means"] = kernels.drawn_moments(
                self.x, labels, roots * self.measured, stack["means"], precisions, family._diagonal, normals
            )
        if "rates" in stack:
            found["rates"] = self._count_totals((labels[:, None] == np.arange(k)[:, None]) * roots)
        if "probabilities" in stack:
            found["probabilities"] = kernels.label_counts(self.codes, labels, roots, k, self.edges[-1] + 1)[..., :-1]
        return found

    def _expected(self, hidden: Hidden, part: Array) -> Stack:
        """The expected statistics, with each row's weight multiplied by its ``part``."""
        shares, found = hidden.shares * (self.weights * part), {}
        flat, shape = shares.reshape(-1, len(self.rows)), shares.shape[:2]
        if self.evidence.first is None:
            found["weights"], counts = shares.sum(axis=2), shares[:, None]
        else:
            counts, each = hidden.moves.transpose(0, 2, 3, 1) * self.weights[0] * part[0], self._per_start()
            starts = hidden.shares[..., self.starts].sum(axis=2)
            found["transitions"] = counts.sum(axis=3)
            found["initial"] = starts * (each if part[0] == 1 else each - math.sqrt(each))
        if self.model.logit:
            found["logit"] = counts
        for family in hidden.families:
            if isinstance(family, Gaussian):
                moments = family.statistics(self.rows, flat * self.measured)
                found["means"] = moments.reshape(*shape, *moments.shape[1:])
        if self.counts.size:
            found["rates"] = self._count_totals(shares)
        if tables := [x.statistics(self.rows, flat) for x in self.model._all(Categorical)]:
            found["probabilities"] = np.hstack(tables).reshape(*shape, -1)
        return found

    def _count_totals(self, shares: Array) -> Array:
        """Chains x k x 2 x columns: the rows that have a count, and the counts' sum."""
        return np.asarray(shares[:, None] @ self.counts.swapaxes(1, 2)).swapaxes(1, 2)

    def _per_start(self) -> float:
        """How many sequences each one that starts in the rows stands for."""
        sequences = self.evidence.statistics[1 + len(self.model.families)].sum()
        return 1.0 if self.evidence.whole else float(sequences / max(np.sum(self.starts), 1))

    def _missed(self) -> Stack:
        """All the data's statistics at the fit, less the sample's. The covariates' are a "gradient"."""
        model, statistics, sample = self.model, self.evidence.statistics, self.expected
        own = statistics[1 + len(model.families) :]
        full = {"weights": statistics[0]} if "weights" in sample else {"initial": own[0], "transitions": own[1]}
        kinds = {
            kind: [sums for x, sums in zip(model.families, statistics[1:], strict=False) if isinstance(x, kind)]
            for kind in (Gaussian, Poisson, Categorical)
        }
        if "means" in sample:
            (full["means"],) = kinds[Gaussian]
        if "rates" in sample:
            full["rates"] = np.dstack(kinds[Poisson]).swapaxes(0, 1)
        if "probabilities" in sample:
            full["probabilities"] = np.hstack(kinds[Categorical])
        missed = {name: x - sample[name] for name, x in full.items()}
        if (chances := self.chances(self.fit)) is not None:
            gradient = (sample["logit"] - chances * sample["logit"].sum(axis=2, keepdims=True)) @ self.design.T
            missed["gradient"] = statistics[-1][..., -1].reshape(gradient.shape) - gradient
        return missed


def _recentred(moments: Array, gaps: Array) -> Array:
    """Moments about one point as moments about another, which is less by ``gaps``."""
    counts, sums = moments[..., :1, 0], moments[..., 1:, 0]
    found = np.repeat(moments, len(gaps), axis=0)
    found[..., 1:, 0] = moved = sums + counts * gaps
    found[..., 1:, 1:] += np.tril(moved[..., None] * gaps[..., None, :] + gaps[..., None] * sums[..., None, :])
    return found
