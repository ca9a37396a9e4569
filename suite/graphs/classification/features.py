"""The shapes that a feature's effect on the class may take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from suite.core.arrays import Array
from suite.graphs.classification.logit import CURVE, MANY, PAIR, SLOPE, Term

FEW = 10  # Up to so many states, each has an effect of its own.
WAVES, SPIKE = 8, 0.1


@dataclass(frozen=True, eq=False)
class Feature:
    """Each row's state or -1, the share of the rows in each state and, for a measurement, each bin's mean."""

    codes: Array
    shares: Array
    means: Array | None

    @classmethod
    def of(cls, codes: Array, card: int, weights: Array, means: Array | None) -> Feature:
        mass = np.bincount(codes + np.intp(1), weights, card + 1)[1:] + 0.01
        return cls(codes, mass / mass.sum(), means)

    @property
    def card(self) -> int:
        return len(self.shares)

    @cached_property
    def ranks(self) -> Array:
        return np.asarray(self.shares.cumsum() - self.shares / 2)

    def _centred(self, basis: Array) -> Array:
        """So that an empty cell, which has no entry, counts as an average one."""
        return np.asarray(basis - self.shares @ basis)

    def _standard(self, values: Array) -> Array:
        values = self._centred(values / max(np.abs(values).max(), 1e-300))
        return np.asarray(values / max(np.sqrt(self.shares @ values**2), 1e-300))

    def term(self) -> Term:
        """A label's states are unrelated. A measurement has slopes in its value and its rank, and a smooth curve."""
        if self.means is None:
            return Term(
                self.codes, self._centred(np.eye(self.card)), np.full(self.card, SLOPE if self.card <= FEW else MANY)
            )
        slopes = np.column_stack([self._standard(self.means), self._standard(self.ranks)]) / np.sqrt(2)
        curve = np.eye(self.card)[:, : self.card * (self.card > 2)]
        if self.card > FEW:
            waves = np.arange(2, 2 + WAVES)  # Those of a random walk, after its trend.
            curve = np.hstack([2 * np.cos(np.pi * self.ranks[:, None] * waves) / waves, curve[:, self.shares > SPIKE]])
        kinds = np.repeat([SLOPE, CURVE], [2, curve.shape[1]])
        return Term(self.codes, np.hstack([slopes, self._centred(curve)]), kinds)

    @cached_property
    def groups(self) -> Array:
        """Each state's place among a few: a measurement's quarters, or the commonest labels and the rest."""
        if self.means is not None and self.card > FEW:
            return np.asarray(np.unique((4 * self.ranks).astype(int), return_inverse=True)[1])
        return np.asarray(np.argsort(np.argsort(-self.shares, kind="stable")).clip(max=FEW - 1))

    @cached_property
    def contrasts(self) -> Array:
        """A few uncorrelated scores of the states, with a mean of 0 and a variance of 1."""
        plain = np.eye(self.groups.max() + 1)[self.groups]
        if self.means is not None:
            plain = np.vander(self.ranks, min(self.card, 3), increasing=True)
        scale = np.sqrt(self.shares)[:, None]
        ahead = np.hstack([np.ones((self.card, 1)), plain[:, 1:]])
        return np.asarray(np.linalg.qr(ahead * scale)[0][:, 1:] / scale)

    def smoother(self, rows: float) -> Array:
        """How a row's count is shared among nearby bins, which are too fine to be counted one by one."""
        if self.means is None or self.card <= FEW:
            return np.eye(self.card)
        near = np.exp(-(((self.ranks[:, None] - self.ranks) / (0.4 * rows**-0.3)) ** 2) / 2) * self.shares[:, None]
        return np.asarray(near / near.sum(axis=0))


def joint_codes(one: Feature, other: Feature) -> Array:
    return np.where((one.codes < 0) | (other.codes < 0), -1, one.codes.astype(np.int32) * other.card + other.codes)


def interaction(one: Feature, other: Feature) -> Term:
    basis = np.kron(one.contrasts, other.contrasts)
    return Term(joint_codes(one, other), basis / np.sqrt(basis.shape[1]), np.full(basis.shape[1], PAIR))
