"""Where EM starts. Everything is in standard units, so that no column's own unit matters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.names import match
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Components, Family
from suite.em.models.covariates import Logit
from suite.em.models.mixing import Mixing
from suite.em.models.parameters import PARAMETERS, checked_shares, finite_array, overridden
from suite.em.rows.data_summary import DataSummary
from suite.em.search.k_means import k_means

AXES = 12  # A column with more labels is projected onto this many.
ROUNDS = 10
PLACES = ("means", "rates", "probabilities")


@dataclass(frozen=True, eq=False)
class Given:
    """What the caller's ``start`` says: some ``parameters`` and, if it is a model, any effects of covariates."""

    parameters: Mapping[str, object]
    logit: Logit | None = None

    @classmethod
    def of(cls, start: object, kind: type[Components], own: Sequence[str], columns: Sequence[str]) -> Given:
        """``own`` names the parameters that are not a family's."""
        if start is None:
            return cls({})
        if isinstance(model := getattr(start, "model", start), kind):
            if len(model.columns) > 1 and model.columns != tuple(columns):
                raise SuiteError(
                    f"start has the columns {listing(model.columns)}, but the data has {listing(columns)}."
                )
            found = {name: getattr(model, name) for name in (*own, *PARAMETERS) if hasattr(model, name)}
            if len(model.columns) == 1 and "probabilities" in found:
                (found["probabilities"],) = found["probabilities"].values()
            return cls(found, model.logit)
        if not isinstance(start, Mapping) or not start:
            raise SuiteError(f"start must be a {kind.__name__} or a dict with any of {listing([*own, *PARAMETERS])}.")
        return cls({match(name, [*own, *PARAMETERS], "parameter", "in start"): x for name, x in start.items()})

    @property
    def k(self) -> int | None:
        """The number of components, if anything is given."""
        for name, value in self.parameters.items():
            return len(finite_array(next(iter(value.values()), None) if isinstance(value, Mapping) else value, name))
        return None

    @property
    def placed(self) -> bool:
        """Whether it says where the components are."""
        return not self.parameters.keys().isdisjoint(PLACES)

    def whole(self, data: DataSummary, own: Sequence[str]) -> bool:
        """Whether it leaves nothing for restarts to vary."""
        layout, tables = data.sample.layout, self.parameters.get("probabilities", {})
        needed = [*own, *["means", "covariances"] * bool(layout.measures), *["rates"] * bool(layout.counts)]
        return self.parameters.keys() >= {*needed} and (
            not isinstance(tables, Mapping) or len(tables) >= len(layout.states)
        )

    def shares(self, name: str, otherwise: Array) -> Array:
        """These probabilities, if they are given."""
        return checked_shares(self.parameters[name], name, *otherwise.shape) if name in self.parameters else otherwise

    def effects(self, units: Logit | None, shares: Array) -> Logit | None:
        """The effects of the fit's covariates: those given, or else none."""
        if units and self.logit and self.logit.covariates == units.covariates:
            return units.like(self.logit)
        return units and units.level(shares)


@dataclass(frozen=True, eq=False)
class Starts:
    """Components for the sample's rows, with covariances of this ``form``."""

    data: DataSummary
    form: str
    given: Given

    def labels(self, k: int, number: int, stream: np.random.Generator) -> Array:
        """Most come from k-means. The rest slice the rows along their main axis or by distance from the middle."""
        points, weights = self.points, self._weights
        if k == 1:
            return np.zeros(len(weights), dtype=int)
        if self.given.placed:
            return self._nearest(k, number, stream)
        if number % 2 and number > 1:
            # A random change of axes, so that long, thin groups aren't always cut the same way.
            turned = stream.standard_normal((min(len(points), AXES), len(points))) @ points
            return k_means(turned, weights, stream.random((k, 1 + number % 4 // 3)), ROUNDS * (number % 4 == 3))
        if not self.data.sample.layout.numbers or number not in (1, 2):
            return k_means(points, weights, stream.random((k, 2 + int(math.log(k)))), ROUNDS)
        points = points - (points @ weights / weights.sum())[:, None]
        along = (
            np.linalg.eigh((points * weights) @ points.T)[1][:, -1] @ points if number == 1 else (points**2).sum(axis=0)
        )
        order, labels = np.argsort(along, kind="stable"), np.empty(len(weights), dtype=int)
        labels[order] = np.minimum(k * (weights[order].cumsum() - weights[order] / 2) // weights.sum(), k - 1)
        return labels

    def mixing(self, labels: Array, k: int, stream: np.random.Generator) -> Mixing:
        """The M-step for these labels, softened so that nothing starts out impossible, under what is given."""
        model = self._blank(k)
        totals = model._no_statistics()
        model._add_statistics(totals, self.data.sample, (labels == np.arange(k)[:, None]).astype(float))
        model = model._maximised(totals, self.data)
        families = tuple(_blurred(family, stream) for family in model.families)
        if self.given.parameters:
            families = within_bounds(overridden(families, k, self.given.parameters), self.data)
        return replace(model, families=families, weights=0.99 * model.weights + 0.01 / k)

    @cached_property
    def points(self) -> Array:
        """The rows in standard units, with an axis for each label: axes x rows."""
        data, layout, stream = self.data, self.data.sample.layout, np.random.default_rng(0)
        standard = (data.sample.matrix(layout.numbers) - data.centres[:, None]) / data.deviations[:, None]
        # Rounded, so that a tie between two distances stays one after a change of unit.
        axes = [np.where(np.isnan(standard), 0, standard).round(7)]
        for name, states in layout.states.items():
            size = len(states)
            places = np.eye(size) if size <= AXES else stream.standard_normal((size, AXES)) / AXES**0.5
            axes.append(np.vstack([places, places.mean(axis=0)])[data.sample.cells[name]].T)
        return np.ascontiguousarray(np.vstack(axes))

    @cached_property
    def _weights(self) -> Array:
        return self.data.sample.weighting()

    def _blank(self, k: int) -> Mixing:
        data, layout, families = self.data, self.data.sample.layout, list[Family]()
        if measures := tuple(layout.measures):
            at = data.at(measures)
            spreads = np.tile(np.diag(data.deviations[at] ** 2), (k, 1, 1))
            families.append(Gaussian(measures, np.tile(data.centres[at], (k, 1)), spreads, self.form))
        families += [Poisson(name, np.ones(k)) for name in layout.counts]
        for name, x in layout.states.items():
            families.append(Categorical(name, x, np.full((k, len(x)), 1 / len(x)), name in layout.nearest))
        return Mixing(layout.columns, tuple(families), np.full(k, 1 / k))

    def _nearest(self, k: int, number: int, stream: np.random.Generator) -> Array:
        """Each row's likeliest component by what is given. Later starts draw them, ever more loosely."""
        blank = self._blank(k)
        scores = replace(blank, families=overridden(blank.families, k, self.given.parameters))._scores(self.data.sample)
        looseness = 2.0 ** (number % 8 - 5) if number else 0
        return np.asarray((scores + looseness * stream.gumbel(size=scores.shape)).argmax(axis=0))


def within_bounds(families: tuple[Family, ...], data: DataSummary) -> tuple[Family, ...]:
    """A start outside the form or below the floor would make the first step look like a fall."""
    if not isinstance(first := families[0], Gaussian):
        return families
    moments = np.zeros((len(first.means), len(first.columns) + 1, len(first.columns) + 1))
    moments[:, 0, 0], moments[:, 1:, 1:] = 1, np.tril(first.covariances)
    return (first.maximised(moments, data), *families[1:])


def _blurred(family: Family, stream: np.random.Generator) -> Family:
    if isinstance(family, Categorical):
        noise = stream.dirichlet(np.full(len(family.states), 2.0), len(family.probabilities))
        return replace(family, probabilities=(family.probabilities + noise) / 2)
    if isinstance(family, Poisson):
        rates = family.rates
        return replace(family, rates=rates + stream.uniform(0.05, 0.15, len(rates)) * min(1, rates.mean()))
    return family
