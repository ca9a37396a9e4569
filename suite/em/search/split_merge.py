"""New starts from a fit that has stopped climbing: one component goes, and another is split in two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suite.core.arrays import Array
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.chain import Chain
from suite.em.models.components import Family, Model
from suite.em.models.mixing import Mixing
from suite.em.rows.data_summary import DataSummary
from suite.em.search.starts import within_bounds


def resized(
    model: Model, k: int, counts: Array, faulty: Sequence[int], data: DataSummary, stream: np.random.Generator
) -> Model:
    """A neighbour with k components: one fewer, one more, or as many. Those that stay keep their order."""
    kept, parent = np.arange(model.k), None
    if k <= model.k:
        gone = int(stream.choice(faulty) if faulty else stream.integers(model.k))
        kept = np.delete(kept, gone)
        if len(kept) and not faulty and stream.random() < 0.5:
            model = _absorbed(model, gone, counts, stream)
    if k > len(kept):
        chances = np.sqrt(counts[kept]) + 1e-9
        parent = int(stream.choice(len(kept), p=chances / chances.sum()))
        kept = np.insert(kept, parent, kept[parent])
    model = _shared_out(model._reordered(kept), kept)
    families = model.families if parent is None else [_split(x, parent, stream) for x in model.families]
    return replace(model, families=within_bounds(tuple(map(_softened, families)), data))


def _absorbed(model: Model, gone: int, counts: Array, stream: np.random.Generator) -> Model:
    """With a near component widened to cover the rows of the one that goes."""
    if not isinstance(family := model.families[0], Gaussian) or family.form == "tied":
        return model
    others = [j for j in np.argsort(sum(x.distances(gone) for x in model.families)).tolist() if j != gone]
    pair = [others[min(stream.geometric(0.6), len(others)) - 1], gone]
    shares = (counts[pair] + 1e-9) / (counts[pair] + 1e-9).sum()
    means, spreads, gap = family.means.copy(), family.covariances.copy(), np.subtract(*family.means[pair])
    means[pair[0]] = shares @ means[pair]
    spreads[pair[0]] = np.tensordot(shares, spreads[pair], 1) + shares.prod() * np.outer(gap, gap)
    return replace(model, families=(replace(family, means=means, covariances=spreads), *model.families[1:]))


def _shared_out(model: Model, kept: Array) -> Model:
    """Twins share their parent's probability, and nothing starts so near zero that EM could not bring it back."""

    def shares(values: Array) -> Array:
        values = values / np.bincount(kept)[kept] + 0.01 / len(kept)
        return np.asarray(values / values.sum(axis=-1, keepdims=True))

    if isinstance(model, Mixing):
        return replace(model, weights=shares(model.weights))
    assert isinstance(model, Chain)
    twins = (kept[:, None] == kept) & ~np.eye(len(kept), dtype=bool)
    moves = model.transitions * np.where(twins, 0.2, np.where(twins.any(axis=1), 1 + 0.8 * np.eye(len(kept)), 1))
    return replace(model, initial=np.full(len(kept), 1 / len(kept)), transitions=shares(moves))


def _split(family: Family, j: int, stream: np.random.Generator) -> Family:
    """The twins j and j + 1, pulled apart."""
    signs = np.array([[1], [-1]])
    if isinstance(family, Poisson):
        rates = family.rates.copy()
        rates[j : j + 2] = (np.sqrt(rates[j]) + signs[:, 0] * stream.normal(0, 0.4)) ** 2 + 1e-3 * rates.mean()
        return replace(family, rates=rates)
    if isinstance(family, Categorical):
        table = family.probabilities.copy()
        odds = (table[j] + 0.01 / table.shape[1]) * np.exp(signs * stream.normal(0, 0.7, table.shape[1]))
        table[j : j + 2] = odds / odds.sum(axis=1, keepdims=True)
        return replace(family, probabilities=table)
    return _split_gaussian(family, j, stream)


def _split_gaussian(family: Gaussian, j: int, stream: np.random.Generator) -> Gaussian:
    """Side by side, or as a narrow core within a wide halo: along one column, or in any direction."""
    means, spreads, units = family.means.copy(), family.covariances.copy(), family.deviations[j]
    d = len(units)
    direction = (np.eye(d)[stream.integers(d)] if stream.random() < 0.5 else stream.standard_normal(d)) / units
    step = spreads[j] @ direction / np.sqrt(direction @ spreads[j] @ direction)
    if family.form == "tied" or stream.random() < 0.5:
        means[j : j + 2] += 0.8 * np.array([step, -step])
        spreads[j : j + 2] -= 0.64 * np.outer(step, step) * (family.form != "tied")
    else:
        core = j + stream.integers(2)
        means[core] += stream.normal(0, 0.8) * step
        spreads[core] -= (1 - 10 ** stream.uniform(-2, -0.6)) * np.outer(step, step)
    return replace(family, means=means, covariances=spreads)


def _softened(family: Family) -> Family:
    if not isinstance(family, Categorical):
        return family
    return replace(family, probabilities=0.98 * family.probabilities + 0.02 / len(family.states))
