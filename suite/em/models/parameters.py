"""Parameters that a user writes down: a whole model, or a start for a fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Names, label, match
from suite.em.families.discrete import LEAST, Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Family
from suite.em.rows.columns import names_of

Tables: TypeAlias = ArrayLike | pd.DataFrame | Mapping[str, ArrayLike | pd.DataFrame]
PARAMETERS = {"means": Gaussian, "covariances": Gaussian, "rates": Poisson, "probabilities": Categorical}


def finite_array(value: object, name: str, *shape: int) -> Array:
    """A finite array of this shape, if one is given. Axes of length one may be left out."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not array.size or not np.isfinite(array).all():
        raise SuiteError(f"{name} must be an array of finite numbers, not {shown(value)}.")
    if shape and array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise SuiteError(f"{name} must have the shape {shape}, not {array.shape}.")
    return array.reshape(shape) if shape else np.atleast_1d(array)


def checked_shares(value: object, name: str, *shape: int) -> Array:
    """Probabilities that sum to 1 along the last axis."""
    array = finite_array(value, name, *shape)
    totals = array.sum(axis=-1, keepdims=True)
    if len(bad := np.flatnonzero((array < 0).any(axis=-1) | not_one(totals[..., 0]))):
        where, row = (f"Row {bad[0]} of {name}", array[bad[0]]) if array.ndim > 1 else (name, array)
        raise SuiteError(f"{where} must be probabilities that sum to 1, not {listing(row.tolist())}.")
    return np.asarray(array / totals)


def families_of(k: int, columns: Names, *values: object) -> tuple[tuple[str, ...], tuple[Family, ...]]:
    """The columns and families of these values of the ``PARAMETERS``, of which None is not given."""
    given = {name: value for name, value in zip(PARAMETERS, values, strict=True) if value is not None}
    if not given or ("means" in given) != ("covariances" in given):
        raise SuiteError("Give means= with covariances=, or rates=, or probabilities=.")
    d, c = (max(1, finite_array(given[x], x).size // k) if x in given else 0 for x in ("means", "rates"))
    tables = given.get("probabilities", {})
    count = d + c + (not isinstance(tables, Mapping))
    names = names_of(columns) or (["value"] if count == 1 else [str(at) for at in range(count)])
    if len(names) != count:
        raise SuiteError(f"columns= must name {count} columns for these parameters, not {listing(names)}.")
    families: list[Family] = [Poisson(name, np.ones(k)) for name in names[d : d + c]]
    if d:
        families.insert(0, Gaussian(tuple(names[:d]), np.zeros((k, d)), np.zeros((k, d, d)), "full"))
    for name, table in (tables if isinstance(tables, Mapping) else {names.pop(): tables}).items():
        states = (
            table.columns if isinstance(table, pd.DataFrame) else range(finite_array(table, "probabilities").shape[-1])
        )
        families.append(Categorical(label(name), tuple(map(label, states)), np.zeros((k, len(states)))))
        names.append(label(name))
    if len(set(names)) < len(names):
        raise SuiteError(f"The columns {listing(names)} must all differ.")
    return tuple(names), overridden(tuple(families), k, given)


def overridden(families: tuple[Family, ...], k: int, given: Mapping[str, object]) -> tuple[Family, ...]:
    """The families, with these parameters in place of their own."""
    for name, kind in PARAMETERS.items():
        if name in given and not any(isinstance(family, kind) for family in families):
            raise SuiteError(f"{name} is given, but no column is {kind.__name__}.")
    counts = [family.column for family in families if isinstance(family, Poisson)]
    labelled = [family.column for family in families if isinstance(family, Categorical)]
    tables = given.get("probabilities", {})
    if not isinstance(tables, Mapping):
        if len(labelled) > 1:
            raise SuiteError(f"probabilities must be a dict with a table for any of {listing(labelled)}.")
        tables = {labelled[0]: tables}
    tables = {match(name, labelled, "categorical column"): table for name, table in tables.items()}

    def changed(family: Family) -> Family:
        if isinstance(family, Gaussian):
            d = len(family.columns)
            means = finite_array(given.get("means", family.means), "means", k, d)
            spreads = _covariances(given["covariances"], k, d) if "covariances" in given else family.covariances
            return replace(family, means=means, covariances=spreads)
        if isinstance(family, Poisson) and "rates" in given:
            if ((rates := finite_array(given["rates"], "rates", k, len(counts))) < 0).any():
                raise SuiteError(f"rates must be 0 or more, not {rates.min():g}.")
            return replace(family, rates=np.maximum(rates[:, counts.index(family.column)], LEAST))
        if isinstance(family, Categorical) and family.column in tables:
            table, states = tables[family.column], family.states
            if isinstance(table, pd.DataFrame):
                states = tuple(map(label, table.columns))
                for state in family.states:
                    match(state, states, "label", f"in the probabilities of {shown(family.column)}")
            table = checked_shares(table, f"the probabilities of {shown(family.column)}", k, len(states))
            if len(states) > len(family.states):
                raise SuiteError(f"Column {shown(family.column)} holds only {listing(family.states)}, not more labels.")
            order = [states.index(match(x, states, "label")) for x in family.states]
            return replace(family, probabilities=table[:, order])
        return family

    return tuple(map(changed, families))


def _covariances(value: object, k: int, d: int) -> Array:
    spreads = finite_array(value, "covariances", k, d, d)
    for j, spread in enumerate(spreads):
        units = np.sqrt(abs(np.diag(spread)))
        scaled = spread / np.outer(units, units) if units.all() else np.zeros((d, d))
        if not np.allclose(scaled, scaled.T) or np.linalg.eigvalsh(scaled)[0] < 1e-14:
            raise SuiteError(f"Covariance {j} must be symmetric and positive definite, not {shown(spread.tolist())}.")
    return spreads
