"""A fit's parameters as tables, with their intervals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.em.describing.intervals import Draws, bounded, named
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.chain import Chain
from suite.em.models.components import Components
from suite.em.models.mixing import Mixing


class Block(NamedTuple):
    """One kind of parameter. ``values`` are ends x k x ``terms``, as ``bounded`` gives them."""

    terms: list[str]
    values: Array


def blocks(model: Components, draws: Draws, level: float) -> dict[str, Block]:
    """The parameters that each component has one of, by kind."""
    found, layout = dict[str, Block](), model._layout

    def add(kind: str, variable: str, terms: list[str], estimate: Array) -> None:
        values = bounded(estimate.reshape(model.k, -1), draws.get(variable), level)
        found[kind] = Block(terms, values if kind in ("mean", "sd") else values.round(12))

    if isinstance(model, Mixing):
        add("weight", "weights", [""], model.weights)
    for family in model._all(Gaussian):
        add("mean", "means", list(family.columns), family.means)
        add("sd", "spreads", list(family.columns), family.deviations)
    if layout.counts:
        add("rate", "rates", [x.column for x in model._all(Poisson)], model.rates)
    if labelled := model._all(Categorical):
        terms = [f"{x.column}={state}" for x in labelled for state in x.states]
        add("probability", "probabilities", terms, np.hstack([x.probabilities for x in labelled]))
    if isinstance(model, Chain):
        add("initial", "initial", [""], model.initial)
        add("transition", "transitions", [f"to {j}" for j in range(model.k)], model.transitions)
    return found


def summary(plain: pd.DataFrame, model: Components, draws: Draws, level: float) -> pd.DataFrame:
    """The model's ``plain`` summary, with a low and a high after each number."""
    ends = {
        term if kind == "transition" else f"{term} {kind}" if term else kind: block.values[1:, :, at]
        for kind, block in blocks(model, draws, level).items()
        for at, term in enumerate(block.terms)
        if kind != "probability"
    }
    table = dict[str, object]()
    for name in plain.columns:
        table[name] = plain[name]
        table |= dict(zip((f"{name} low", f"{name} high"), ends.get(name, ()), strict=False))
    return pd.DataFrame(table)


def parameters(model: Components, draws: Draws, level: float) -> pd.DataFrame:
    """A row for each parameter."""
    parts = []
    for kind, (terms, values) in (blocks(model, draws, level) | correlations(model, draws, level)).items():
        keys = {"parameter": kind, model.noun: np.repeat(model._index, len(terms)), "term": terms * model.k}
        parts.append(pd.DataFrame(keys | named(values)))
    if model.logit and model.logit.parameter_count:
        table = coefficients(model, draws, level).reset_index()
        if "to" in table:
            table = table.assign(state=table["from"], term="to " + table["to"].astype(str) + ": " + table["term"])
        parts.append(table.assign(parameter="coefficient")[parts[0].columns])
    return pd.concat(parts, ignore_index=True)


def correlations(model: Components, draws: Draws, level: float) -> dict[str, Block]:
    """Those of each pair of Gaussian columns, if the form of the covariances has them."""
    for family in model._all(Gaussian):
        if family.form in ("full", "tied") and len(names := family.columns) > 1:
            one, other = np.triu_indices(len(names), 1)
            estimate = family.covariances[:, one, other] / family.deviations[:, one] / family.deviations[:, other]
            terms = [f"{names[a]}, {names[b]}" for a, b in zip(one, other, strict=True)]
            return {"correlation": Block(terms, bounded(estimate, draws.get("correlations"), level))}
    return {}


def coefficients(model: Components, draws: Draws, level: float) -> pd.DataFrame:
    """A row for each term of each component or move."""
    wide, drawn = model.coefficients, draws.get("coefficients")
    table = named(values := bounded(wide.to_numpy(), drawn, level))
    if drawn is not None:
        table = {"estimate": table["estimate"], "sd": drawn.std(axis=0, ddof=1).ravel()} | table
    with np.errstate(over="ignore"):
        table |= {f"odds ratio{end}": np.exp(x).ravel() for end, x in zip(("", " low", " high"), values, strict=False)}
    keys = [wide.index.get_level_values(at).repeat(wide.shape[1]) for at in range(wide.index.nlevels)]
    return pd.DataFrame(table, pd.MultiIndex.from_arrays([*keys, pd.Index([*wide.columns] * len(wide), name="term")]))


def sizes(model: Components, draws: Draws, assignments: Array | None, rows: float, level: float) -> pd.DataFrame:
    """A row for each component. A state's share is that of the fit's own steps, which is no parameter."""
    if isinstance(model, Mixing):
        shares = bounded(model.weights, draws.get("weights"), level)
    else:
        assert assignments is not None
        shares = assignments.sum(axis=0)[None] / assignments.sum()
    table = {f"share{end}": x for end, x in zip(("", " low", " high"), shares, strict=False)}
    table["expected rows"] = shares[0] * rows
    if assignments is not None:
        assigned = assignments.sum(axis=1).round(6)
        table["assigned rows"] = assigned if (assigned % 1).any() else assigned.astype(int)
        table["average probability"] = np.minimum(assignments.diagonal() / np.where(assigned, assigned, np.nan), 1)
    return pd.DataFrame(table, model._index)
