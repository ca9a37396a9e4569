"""A fitted mixture as a PyMC model, with the priors of its posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from suite.core._pymc import Tensor, named, new_model, pm, pt, variable
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import as_list, label
from suite.core.parts import Parts
from suite.data.table.reading import read
from suite.em.families.densities import LOG_TWO_PI
from suite.em.families.discrete import Categorical
from suite.em.families.gaussian import Gaussian
from suite.em.models.covariates import Logit
from suite.em.models.mixing import Mixing
from suite.em.models.parameters import finite_array
from suite.em.rows.columns import Data, as_table
from suite.em.rows.data_summary import SAMPLE, DataSummary, summarise
from suite.em.rows.observations import Observations
from suite.em.uncertainty import priors, variables
from suite.em.uncertainty.draws import Uncertainty

NUDGE = 1e-4  # Of a row. A probability or a rate of zero starts with this much.
SHAPES = {"shares": "k", "means": "k,d", "covariances": "k,d,d", "rates": "k,c", "probabilities": "k,s"}
Value = TypeVar("Value", Tensor, Array)


def mixture_model(
    model: Mixing, uncertainty: Uncertainty | None, table: Data | None, weights: str | ArrayLike | None
) -> pm.Model:
    """The rows' components are summed out, and the initial point is the fit."""
    evidence = uncertainty and uncertainty.evidence
    if table is not None:
        rows = _read(model, table, weights)
    elif weights is not None:
        raise SuiteError("weights= needs the table that they belong to. Without one, the fit's own weights are used.")
    elif evidence and evidence.whole:
        rows = evidence.rows
    else:
        why = f"A fit to over {SAMPLE:,} rows keeps only a sample" if evidence else "A loaded fit holds none"
        raise SuiteError(f"{why} of its rows. Pass the table, as in fit.to_pymc(table), with any weights=.")
    data = evidence.data if evidence else summarise(Parts([rows]), model._layout, 1, model.noun, 0)
    (dims, labels), least = variables.dimensions(model), NUDGE / max(data.weight, 1)
    with new_model(labels | {"row": list(range(len(rows))), "cell": list(model.columns)}) as built:
        found = {"shares": _shares(model, rows, dims, least)}
        for family in model._all(Gaussian):
            found |= _gaussian(family, data, np.maximum(model.weights * data.weight, 1), dims)
        if model._layout.counts:
            start, rate = variables.stack_of(model)["rates"][0], priors.exposures(model)
            start = np.maximum(start, least * np.minimum(start.max(axis=0), 1)).reshape(model.rates.shape)
            rates = _started("Gamma", "rates", start, dims["rates"], alpha=priors.JEFFREYS, beta=rate.squeeze())
            found["rates"] = rates.reshape((model.k, -1))
        if labelled := model._all(Categorical):
            each = np.maximum.reduceat(priors.concentrations(model)["probabilities"][0], variables.edges_of(model)[:-1])
            tables = [
                _dirichlet(f"probabilities::{at}", x.probabilities, each[at], least) for at, x in enumerate(labelled)
            ]
            found["probabilities"] = named("probabilities", pt.concatenate(tables, axis=1), dims["probabilities"])
        pm.CustomDist(
            "rows",
            *found.values(),
            np.zeros(len(model.columns)),  # It tells PyMC how wide a row is.
            logp=partial(_log_density, model, rows, list(found)),
            random=partial(_simulated, model, list(found)),
            signature=",".join(f"({SHAPES[name]})" for name in found) + ",(w)->(w)",
            observed=np.nan_to_num(rows.matrix(model.columns).T),
            dims=("row", "cell"),
        )
    return built


def _read(model: Mixing, table: Data, weights: str | ArrayLike | None) -> Observations:
    """The rows that a fit would use."""
    layout, column = model._layout, label(weights) if isinstance(weights, str | int) else None
    rows = Observations.of(read(as_table(table, layout.inputs), layout.wanted(weights=as_list(column))), layout, column)
    if weights is not None and column is None:
        if ((given := finite_array(weights, "weights", len(rows))) < 0).any():
            raise SuiteError(f"weights must be 0 or more, not {shown(given.min())}.")
        rows = replace(rows, weights=given)
    if not (used := (rows.weighting() > 0) & ~rows.unexplained()).any():
        raise SuiteError("No row has a value, a weight above 0 and all the covariates.")
    return rows[used]


def _started(distribution: str, name: str, start: Array, dims: tuple[str, ...] | None, **given: ArrayLike) -> Tensor:
    """A variable whose initial point is ``start``. With ``initval``, PyMC could no longer copy or change the model."""
    kind, simplex = getattr(pm, distribution), distribution == "Dirichlet"
    transforms = {"Dirichlet": pm.distributions.transforms.simplex, "Gamma": pm.distributions.transforms.log}
    made = pm.CustomDist(
        name,
        *(np.broadcast_to(np.asarray(x, dtype=float), start.shape) for x in given.values()),
        dist=lambda *values: kind.dist(**dict(zip(given, values, strict=False)), size=values[-1]),
        support_point=lambda *_: pt.constant(start),
        signature="(n)->(n)" if simplex else None,
        default_transform=transforms.get(distribution),
        shape=start.shape,
        dims=dims,
    )
    return cast(Tensor, pt.specify_shape(made, start.shape))  # type: ignore[attr-defined, arg-type]


def _dirichlet(name: str, start: Array, each: float, least: float, dims: tuple[str, ...] | None = None) -> Tensor:
    if start.shape[-1] == 1:
        return named(name, pt.constant(start), dims)
    start = np.maximum(start, least)
    return _started("Dirichlet", name, start / start.sum(axis=-1, keepdims=True), dims, a=each)


def _shares(model: Mixing, rows: Observations, dims: dict[str, tuple[str, ...]], least: float) -> Tensor:
    """The log probabilities of the components before a row is seen: k, or rows x k."""
    if not model.logit or model.k == 1:
        return cast(Tensor, pt.log(_dirichlet("weights", model.weights, 1, least, dims["weights"])))
    shares = pt.special.log_softmax(_scores(model.logit, rows, dims["coefficients"]), axis=1)
    named("weights", rows.weighting() / rows.weighting().sum() @ pt.exp(shares), dims["weights"])
    return cast(Tensor, shares)


def _scores(logit: Logit, rows: Observations, dims: tuple[str, ...]) -> Tensor:
    """Each component has its own normal coefficients, so those against component 0 are correlated."""
    against = logit.coefficients[0, 1:] - logit.coefficients[0, 0]
    factor = np.linalg.cholesky(np.eye(len(against)) + 1)
    start, widths = np.linalg.solve(factor, against), priors.logit_deviations(logit)
    standard = factor @ _started("Normal", "coefficients::standard", start, dims, mu=0, sigma=widths)
    own_units = np.diag(1 / logit.scales)
    own_units[:, 0] -= logit.centres / logit.scales
    named("coefficients", standard @ own_units, dims)
    return cast(Tensor, pt.concatenate([np.zeros((len(rows), 1)), logit.design(rows).T @ standard.T], axis=1))


def _gaussian(family: Gaussian, data: DataSummary, sizes: Array, dims: dict[str, tuple[str, ...]]) -> dict[str, Tensor]:
    """The free variables are relative to the fit, so that PyMC's jitter of the start is small in any unit."""
    prior, (k, d) = priors.GaussianPrior.of(family, data), family.means.shape
    errors, own = family.deviations / np.sqrt(sizes)[:, None], 1 if family.form == "tied" else k
    centres, widths = (prior.centres - family.means) / errors, prior.widths / errors
    shifts = _started("Normal", "means::shift", np.zeros((k, d)), dims["means"], mu=centres, sigma=widths)
    if family._diagonal:
        shape, freedom = ((own, 1), d) if family.form == "spherical" else ((own, d), 1)
        ratios = _started("Gamma", "spreads::precision", np.ones(shape), None, alpha=freedom / 2, beta=freedom / 2)
        spreads = pt.maximum(family.deviations / pt.sqrt(ratios), prior.floors)
        covariances = spreads[:, :, None] ** 2 * np.eye(d)
    else:  # Bartlett's decomposition of the inverse Wishart.
        a, b = np.triu_indices(d, 1)
        chi = _started("Gamma", "spreads::precision", np.ones((own, d)), None, alpha=(d - np.arange(d)) / 2, beta=0.5)
        below = variable("Normal", "correlations::score", shape=(own, len(a)))
        lower = pt.set_subtensor((pt.sqrt(chi)[:, :, None] * np.eye(d))[:, b, a], below)
        roots = cast(Tensor, pt.linalg.inv(lower)) @ np.linalg.cholesky(prior.covariances).swapaxes(1, 2)
        covariances = roots.swapaxes(1, 2) @ roots
        spreads = pt.sqrt((roots**2).sum(axis=1))
        named("correlations", covariances[:, a, b] / spreads[:, a] / spreads[:, b], dims["correlations"])
    named("spreads", spreads, dims["spreads"])
    return {"means": named("means", family.means + errors * shifts, dims["means"]), "covariances": covariances}


def _log_density(model: Mixing, rows: Observations, names: Sequence[str], value: Tensor, *given: Tensor) -> Tensor:
    """Each row's log density times its weight. PyMC gives the parameters a leading axis for the rows."""
    found, layout = _without_rows(names, given), model._layout
    scores, places = found["shares"], {name: at for at, name in enumerate(model.columns)}

    def cells(columns: Sequence[str]) -> tuple[Tensor, Array]:
        return value[:, [places[x] for x in columns]], np.array([~rows.absent(x) for x in columns], dtype=float).T

    for family in model._all(Gaussian):
        scores += _normal(family, *cells(family.columns), found["means"], found["covariances"])
    if layout.counts:
        counts, seen = cells(layout.counts)
        scores += (counts * seen) @ pt.log(found["rates"]).T - seen @ found["rates"].T
        scores -= (pt.gammaln(counts + 1) * seen).sum(axis=1, keepdims=True)
    if labelled := [x.column for x in model._all(Categorical)]:
        codes, seen = cells(labelled)
        codes = (codes * seen).astype("int64") + variables.edges_of(model)[:-1]
        scores += (pt.log(found["probabilities"]).T[codes] * seen[:, :, None]).sum(axis=1)
    top = pt.max(scores, axis=1)
    return cast(Tensor, (top + pt.log(pt.exp(scores - top[:, None]).sum(axis=1))) * rows.weighting())


def _normal(family: Gaussian, x: Tensor, seen: Array, means: Tensor, covariances: Tensor) -> Tensor:
    """Rows x k. An empty cell counts as an independent standard normal at zero, whose density is then left out."""
    d, units = len(family.columns), family.deviations
    z = (x[:, None] - means) / units * seen[:, None]
    covariances = covariances / (units[:, :, None] * units[:, None, :])
    constant = -seen @ (np.log(units) + LOG_TWO_PI / 2).T
    if family._diagonal:
        variances = covariances[:, np.arange(d), np.arange(d)]
        return cast(Tensor, constant - ((z**2 / variances).sum(axis=2) + seen @ pt.log(variances).T) / 2)
    patterns, which = np.unique(seen, axis=0, return_inverse=True)
    both = (patterns[:, :, None] * patterns[:, None, :])[:, None]
    factors = pt.linalg.cholesky(covariances * both + (1 - both) * np.eye(d))
    sizes = pt.log(factors[..., np.arange(d), np.arange(d)]).sum(axis=2)
    whiteners = cast(Tensor, pt.linalg.inv(factors))
    if len(patterns) > 1:
        sizes, whiteners = sizes[which.ravel()], whiteners[which.ravel()]
    return cast(Tensor, constant - sizes - ((whiteners * z[:, :, None, :]).sum(axis=3) ** 2).sum(axis=2) / 2)


def _without_rows(names: Sequence[str], given: Sequence[Value]) -> dict[str, Value]:
    pairs = zip(names, given, strict=False)
    return {name: x[0] if name != "shares" and x.ndim > SHAPES[name].count(",") + 1 else x for name, x in pairs}


def _simulated(model: Mixing, names: Sequence[str], *given: Array, rng: np.random.Generator, size: Array) -> Array:
    """Complete rows, with labels as their positions among the column's states."""
    found = _without_rows(names, given)
    labels = (found.pop("shares") + rng.gumbel(size=(*size, model.k))).argmax(axis=1)
    families = variables.families_of(model, {name: x[None] for name, x in found.items()})
    cells = {name: getattr(x, "codes", x) for family in families for name, x in family.draw(labels, rng).items()}
    return np.column_stack([cells[name] for name in model.columns]).astype(float)
