"""The normal approximation, for many rows in components that overlap.

There a Gibbs sampler crawls, and on a sample of the rows its spread is a small difference between two noisy terms.
Fisher's information, as the mean square of the score, has no such difference. It is measured on simulated rows, so
that heavy tails in the real ones can't inflate it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.data.table.columns import Columns
from suite.em.families.densities import normalise
from suite.em.families.discrete import logs_of
from suite.em.models.chain import Chain
from suite.em.models.components import Components
from suite.em.models.mixing import Mixing
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import Sequences
from suite.em.uncertainty import kernels
from suite.em.uncertainty.evidence import Evidence
from suite.em.uncertainty.variables import PROBABILITIES, edges_of, model_of, shown, stack_of, stacked

SIMULATED = 20_000
MOST_PARAMETERS = 600
ROWS_EACH = 20  # Simulated rows of a component for each of its parameters.
CLEAR = 4.0  # Standard deviations from a bound, inside which a parameter is too skewed for this.
STEP = 1e-2  # In standard deviations.


def approximate(
    model: Components, evidence: Evidence, pilot: Mapping[str, Array], stream: np.random.Generator
) -> dict[str, Array] | None:
    """Draws like the ``pilot``'s, which came from Gibbs sampling, or None if the approximation doesn't suit.

    The pilot's steps span the ways in which the parameters are free to vary. One that is near a bound, such as a rare
    transition, keeps the pilot's draws.
    """
    table = _Table(model)
    drawn, fit = table.flat(pilot), table.flat(shown(model, stack_of(model)))
    if fit.size > MOST_PARAMETERS or model._collapsed(evidence.data):
        return None
    rows, first, labels = _simulated(model, evidence, stream)
    if np.bincount(labels, minlength=model.k).min() < ROWS_EACH * fit.size / model.k:
        return None
    room, steps = table.room(fit), np.diff(drawn, axis=0).std(axis=0)
    rare = table.among("initial", "transitions", "probabilities") * evidence.data.weight / len(rows)
    held = (room < CLEAR * steps * np.sqrt(np.maximum(rare, 1))) | (steps == 0)
    averaged = table.among("weights", "transitions") & bool(model.logit)
    held &= ~averaged
    moves, free = np.diff(table.joined(drawn, fit, held), axis=0), ~held & ~averaged
    left, sizes, _ = np.linalg.svd(moves[:, free] / steps[free], full_matrices=False)
    if not len(axes := left[:, sizes > 1e-6].T @ moves / len(moves) ** 0.5):
        return None
    nearby = stacked(model, table.arrays(np.vstack([fit, fit + STEP * axes])), np.arange(len(axes) + 1))
    densities = np.array([_densities(model_of(model, nearby, at), rows, first) for at in range(len(axes) + 1)])
    scores = (densities[1:] - densities[0]) / STEP * np.sqrt(rows.weighting())
    values, vectors = np.linalg.eigh(scores @ scores.T)
    if not values[0] > 1e-6:
        return None
    found = fit + stream.standard_normal((len(drawn), len(axes))) / np.sqrt(values) @ vectors.T @ axes
    skewed = room < CLEAR * found.std(axis=0)
    if (skewed & ~held & ~table.among("initial", "transitions", "probabilities")).any():
        return None
    found = np.where(table.among(*PROBABILITIES, "spreads", "rates"), abs(found), found)
    arrays = table.arrays(table.joined(found, drawn, held | skewed))
    if "correlations" in arrays and not _definite(model, arrays):
        return None
    return arrays


class _Table:
    """The posterior's variables side by side, with a column for each scalar."""

    def __init__(self, model: Components) -> None:
        self.shapes = {name: x.shape[1:] for name, x in shown(model, stack_of(model)).items()}
        self.names = np.repeat(list(self.shapes), [np.prod(x) for x in self.shapes.values()])
        sizes = {"weights": [model.k], "initial": [model.k], "transitions": [model.k] * model.k}
        sizes["probabilities"] = np.diff(edges_of(model)).tolist() * model.k
        # Probabilities that sum to 1 form a run, and any other scalar is one by itself.
        self.runs = np.concatenate([sizes.get(name, [1] * int(np.prod(x))) for name, x in self.shapes.items()])

    def flat(self, arrays: Mapping[str, Array]) -> Array:
        return np.hstack([arrays[name].reshape(len(arrays[name]), -1) for name in self.shapes])

    def arrays(self, flat: Array) -> dict[str, Array]:
        return {name: flat[:, self.names == name].reshape(-1, *shape) for name, shape in self.shapes.items()}

    def among(self, *names: str) -> Array:
        return np.isin(self.names, names)

    def room(self, fit: Array) -> Array:
        """How far each scalar is from its bound. That of a probability near 1 is the others' bound."""
        unbounded = np.where(self.among("means", "coefficients"), np.inf, fit[0])
        return np.where(self.among("correlations"), 1 - abs(fit[0]), unbounded)

    def joined(self, free: Array, others: Array, held: Array) -> Array:
        """The ``others`` where they are ``held``, and elsewhere the ``free``, scaled to fill any run."""
        begins = np.cumsum(self.runs) - self.runs
        wanted, present = (np.add.reduceat(x * ~held, begins, axis=1).repeat(self.runs, axis=1) for x in (others, free))
        return np.where(held, others, np.where(self.among(*PROBABILITIES), free * wanted / present, free))


def _definite(model: Components, arrays: Mapping[str, Array]) -> bool:
    standard = {"spreads": np.ones_like(arrays["spreads"]), "correlations": arrays["correlations"]}
    matrices = stacked(model, standard, np.arange(len(arrays["spreads"])))["covariances"]
    return bool(np.linalg.eigvalsh(matrices).min() > 0)


def _simulated(model: Components, evidence: Evidence, stream: np.random.Generator) -> tuple[Observations, Array, Array]:
    """Rows from the model with the real ones' covariates, empty cells and total weight; their starts and labels."""
    size = len(evidence.rows)
    copies = -(-SIMULATED // size)
    rows = evidence.rows[np.tile(np.arange(size), copies)]
    weights = (np.ones(len(rows)) if rows.weights is None else rows.weights) / copies
    labels, uniforms = np.empty(len(rows), np.int32), stream.random(len(rows))
    first = np.zeros(0, dtype=bool) if evidence.starts is None else np.tile(evidence.starts, copies)
    if isinstance(model, Chain):
        first[0] = True
        kernels.simulate_path(model.initial, model._moves(rows), first, uniforms, labels)
    elif isinstance(model, Mixing):  # A rare component gets more than its share of the rows, each with less weight.
        chances = np.broadcast_to(model._priors(rows), (model.k, len(rows)))
        kernels.draw_labels(raised := np.ascontiguousarray(chances + 1 / model.k) / 2, uniforms, labels)
        weights = weights * (chances / raised)[labels, np.arange(len(rows))]
    cells = dict(rows.cells)
    for name, x in (pair for family in model.families for pair in family.draw(labels, stream).items()):
        cells[name] = np.where(rows.absent(name), cells[name], getattr(x, "codes", x))
    return replace(rows, cells=cells, weights=weights), first, labels


def _densities(model: Components, rows: Observations, first: Array) -> Array:
    """Each row's log density, given those before it."""
    if isinstance(model, Mixing):
        return model._shares(rows)[1]
    assert isinstance(model, Chain)
    steps = Sequences(rows, first, Columns("simulated", pd.RangeIndex(len(rows)), {}, {}), slice(None))
    before = np.roll(model._filtered(steps), 1, axis=0)
    moves = model._moves(rows)
    ahead = before @ moves[0] if len(moves) == 1 else np.einsum("ti,tij->tj", before, moves)
    return normalise(model._scores(rows, logs_of(np.where(first[:, None], model.initial, ahead)).T))
