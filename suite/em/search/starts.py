"""Where EM starts. Everything is in standard units, so that no column's own unit matters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.names import match
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Components, Family
from suite.em.models.mixing import Mixing
from suite.em.models.parameters import PARAMETERS, finite_array, overridden
from suite.em.rows.data_summary import DataSummary

AXES = 12  # A column with more labels is projected onto this many.
ROUNDS = 10


def guess(data: DataSummary, k: int, form: str, number: int, stream: np.random.Generator) -> Mixing:
    """Most starts come from k-means. The rest slice the rows along their main axis or by distance from the middle."""
    points, weights = _points(data, stream), data.sample.weighting()
    if data.sample.layout.numbers and number in (1, 2):
        points = points - np.average(points, axis=0, weights=weights)
        axis = np.linalg.eigh((points.T * weights) @ points)[1][:, -1]
        order = np.argsort(points @ axis if number == 1 else (points**2).sum(axis=1), kind="stable")
        labels = np.empty(len(points), dtype=int)
        labels[order] = np.minimum(k * (weights[order].cumsum() - weights[order] / 2) // weights.sum(), k - 1)
    else:
        labels = _k_means(points, weights, k, stream, ROUNDS if number % 4 != 3 else 1)
    return from_labels(data, labels, k, form, stream)


def from_labels(data: DataSummary, labels: Array, k: int, form: str, stream: np.random.Generator) -> Mixing:
    """The M-step for these labels of the sample's rows, softened so that nothing starts out impossible."""
    layout, families = data.sample.layout, list[Family]()
    if measures := tuple(layout.measures):
        at = data.at(measures)
        spreads = np.tile(np.diag(data.deviations[at] ** 2), (k, 1, 1))
        families.append(Gaussian(measures, np.tile(data.centres[at], (k, 1)), spreads, form))
    families += [Poisson(name, np.ones(k)) for name in layout.counts]
    for name, x in layout.states.items():
        families.append(Categorical(name, x, np.full((k, len(x)), 1 / len(x)), name in layout.nearest))
    model = Mixing(layout.columns, tuple(families), np.full(k, 1 / k))
    totals = model._no_statistics()
    model._add_statistics(totals, data.sample, (labels == np.arange(k)[:, None]).astype(float))
    model = model._maximised(totals, data)

    def softened(family: Family) -> Family:
        if isinstance(family, Categorical):
            noise = stream.dirichlet(np.full(len(family.states), 2.0), k)
            return replace(family, probabilities=(family.probabilities + noise) / 2)
        if isinstance(family, Poisson):
            return replace(family, rates=family.rates + stream.uniform(0.05, 0.15, k) * min(1, family.rates.mean()))
        return family

    return replace(model, families=tuple(map(softened, model.families)), weights=0.99 * model.weights + 0.01 / k)


def parameters_of(
    start: object, kind: type[Components], own: Sequence[str], columns: Sequence[str]
) -> dict[str, object]:
    """``start=`` as a dict of parameters. ``own`` names those that are not a family's."""
    if isinstance(model := getattr(start, "model", start), kind):
        if len(model.columns) > 1 and model.columns != tuple(columns):
            raise SuiteError(f"start has the columns {listing(model.columns)}, but the data has {listing(columns)}.")
        found = {name: getattr(model, name) for name in (*own, *PARAMETERS) if hasattr(model, name)}
        if len(model.columns) == 1 and "probabilities" in found:
            (found["probabilities"],) = found["probabilities"].values()
        return found
    if not isinstance(start, Mapping) or not start:
        raise SuiteError(f"start must be a {kind.__name__} or a dict with any of {listing([*own, *PARAMETERS])}.")
    return {match(name, [*own, *PARAMETERS], "parameter", "in start"): value for name, value in start.items()}


def size_of(parameters: Mapping[str, object]) -> int:
    """The number of components in a start."""
    name, value = next(iter(parameters.items()))
    return len(finite_array(next(iter(value.values()), None) if isinstance(value, Mapping) else value, name))


def from_parameters(data: DataSummary, parameters: Mapping[str, object], k: int, form: str) -> tuple[Family, ...]:
    """The given parameters. Any others come from the rows that lie nearest to the given means, or from k-means."""
    stream = np.random.default_rng(0)
    model = guess(data, k, form, 0, stream)
    families = overridden(model.families, k, parameters)
    if "means" in parameters and "covariances" not in parameters:
        measures = tuple(data.sample.layout.measures)
        units, x = data.deviations[data.at(measures)], data.sample.matrix(measures).T
        means = replace(model, families=families).means
        labels = np.argmin([np.nansum(((x - mean) / units) ** 2, axis=1) for mean in means], axis=0)
        families = overridden(from_labels(data, labels, k, form, stream).families, k, parameters)
    if isinstance(first := families[0], Gaussian):
        # A start outside the form or below the floor would make the first step look like a fall.
        moments = np.zeros((k, len(first.columns) + 1, len(first.columns) + 1))
        moments[:, 0, 0], moments[:, 1:, 1:] = 1, np.tril(first.covariances)
        families = (first.maximised(moments, data), *families[1:])
    return families


def _points(data: DataSummary, stream: np.random.Generator) -> Array:
    sample, layout = data.sample, data.sample.layout
    # Rounded, so that a tie between two distances stays one after a change of unit.
    axes = [np.nan_to_num((sample.matrix(layout.numbers).T - data.centres) / data.deviations).round(7)]
    for name, states in layout.states.items():
        size = len(states)
        places = np.eye(size) if size <= AXES else stream.standard_normal((size, AXES)) / AXES**0.5
        axes.append(np.vstack([places, places.mean(axis=0)])[sample.cells[name]])
    return np.hstack(axes)


def _k_means(points: Array, weights: Array, k: int, stream: np.random.Generator, rounds: int) -> Array:
    """Lloyd's rounds from greedy k-means++ seeds."""
    squares = (points**2).sum(axis=1)

    def distances(centres: Array) -> Array:
        return np.asarray(np.maximum(squares - 2 * centres @ points.T + (centres**2).sum(axis=1)[:, None], 0))

    centres, nearest = np.empty((k, points.shape[1])), np.full(len(points), np.inf)
    for j in range(k):
        chances = weights * (nearest + 1e-12) if j else weights
        tried = stream.choice(len(points), 2 + int(np.log(k)) if j else 1, p=chances / chances.sum())
        options = np.minimum(nearest, distances(points[tried]))
        best = (options @ weights).argmin()
        centres[j], nearest = points[tried[best]], options[best]
    for _ in range(rounds):
        labels = distances(centres).argmin(axis=0)
        members = (labels == np.arange(k)[:, None]) * weights
        sizes = members.sum(axis=1, keepdims=True)
        np.divide(members @ points, sizes, out=centres, where=sizes > 0)
    return np.asarray(labels)
