"""Several sets of one model's parameters as arrays, and the posterior's variables that show them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.names import Label
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Components, Family, Model
from suite.em.models.covariates import Logit

# Parameters by name. The sets are on the first axis and the components on the second, but the "logit" has its origins
# before its components. "rates" and "probabilities" hold all their columns end to end.
Stack: TypeAlias = dict[str, Array]
SHARES = ("weights", "initial", "transitions")
PROBABILITIES = (*SHARES, "probabilities")


def stack_of(model: Components, count: int = 1) -> Stack:
    """So many copies of a model's parameters."""
    found = {name: getattr(model, name) for name in SHARES if hasattr(model, name)}
    for gaussian in model._all(Gaussian):
        found |= {"means": gaussian.means, "covariances": gaussian.covariances}
    if counts := model._all(Poisson):
        found["rates"] = np.column_stack([x.rates for x in counts])
    if labels := model._all(Categorical):
        found["probabilities"] = np.hstack([x.probabilities for x in labels])
    if model.logit:
        found["logit"] = model.logit.coefficients
    return {name: np.repeat(x[None], count, axis=0) for name, x in found.items()}


def edges_of(model: Components) -> Array:
    """Where each categorical column starts in "probabilities", and where the last ends."""
    return np.cumsum([0, *(len(x.states) for x in model._all(Categorical))])


def families_of(model: Components, stack: Stack) -> tuple[Family, ...]:
    """Families with every set's components end to end. A kind that the stack lacks is left out."""
    flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in stack.items()}
    found, column, state = list[Family](), 0, 0
    for family in model.families:
        if isinstance(family, Gaussian):
            found.append(replace(family, means=flat["means"], covariances=flat["covariances"]))
        elif isinstance(family, Poisson):
            found.append(replace(family, rates=flat["rates"][:, column]))
            column += 1
        elif "probabilities" in flat:
            found.append(replace(family, probabilities=flat["probabilities"][:, state : state + len(family.states)]))
            state += len(family.states)
    return tuple(found)


def chances_of(logit: Logit, coefficients: Array, design: Array) -> Array:
    """``Logit.chances`` for several sets of coefficients: sets x origins x k x rows."""
    flat, allowed = coefficients.reshape(-1, *coefficients.shape[2:]), np.tile(logit.allowed, (len(coefficients), 1))
    return replace(logit, coefficients=flat, allowed=allowed).chances(design).reshape(*coefficients.shape[:3], -1)


def model_of(model: Model, stack: Stack, at: int) -> Model:
    """The model with one of the sets as its parameters."""
    families = families_of(model, {name: x[at : at + 1] for name, x in stack.items()})
    logit = model.logit and replace(model.logit, coefficients=stack["logit"][at])
    return model._as(type(model), families=families, logit=logit, **{x: stack[x][at] for x in SHARES if x in stack})


def renumbered(stack: Stack, orders: Mapping[int, Array]) -> Stack:
    """A copy in which some of the sets have their components in new orders."""
    found = {name: x.copy() for name, x in stack.items()}
    for (name, x), (at, order) in product(found.items(), orders.items()):
        x[at] = x[at][order] if x.shape[1] > 1 else x[at]
        if name in ("transitions", "logit"):
            x[at] = x[at][:, order]
    return found


def moves_of(logit: Logit) -> Array:
    """Which origins and components have coefficients of their own, being allowed and not the baseline."""
    return np.asarray(logit.allowed & (np.arange(logit.allowed.shape[1]) != logit.baselines[:, None]))


def shown(model: Components, stack: Stack) -> dict[str, Array]:
    """The posterior's variables."""
    found = {name: stack[name] for name in (*SHARES, "means") if name in stack}
    if "means" in stack:
        found["spreads"] = spreads = np.sqrt(np.diagonal(stack["covariances"], axis1=2, axis2=3))
        if not model._all(Gaussian)[0]._diagonal:
            a, b = np.triu_indices(spreads.shape[2], 1)
            found["correlations"] = stack["covariances"][..., a, b] / spreads[..., a] / spreads[..., b]
    if "rates" in stack:
        found["rates"] = stack["rates"][..., 0] if stack["rates"].shape[2] == 1 else stack["rates"]
    if "probabilities" in stack:
        found["probabilities"] = stack["probabilities"]
    if (logit := model.logit) and model.logit.parameter_count:
        odds = [replace(logit, coefficients=x).log_odds() for x in stack["logit"]]
        found["coefficients"] = np.array(odds)[:, moves_of(logit)]
    return found


def stacked(model: Components, arrays: Mapping[str, Array], which: Array) -> Stack:
    """The parameters behind some of the draws."""
    stack = {name: x[which] for name, x in arrays.items()}
    if "spreads" in stack:
        spreads = stack.pop("spreads")
        matrices, (a, b) = (
            np.tile(np.eye(spreads.shape[2]), (*spreads.shape[:2], 1, 1)),
            np.triu_indices(spreads.shape[2], 1),
        )
        matrices[..., a, b] = matrices[..., b, a] = stack.pop("correlations", 0)
        stack["covariances"] = matrices * spreads[..., None] * spreads[..., None, :]
    if "rates" in stack:
        stack["rates"] = stack["rates"].reshape(len(which), model.k, -1)
    if logit := model.logit:
        slopes = np.zeros((len(which), *logit.coefficients.shape))
        slopes[:, moves_of(logit)] = stack.pop("coefficients", 0)
        stack["logit"] = slopes * logit.scales
        stack["logit"][..., 0] += slopes @ logit.centres
    return stack


def dimensions(model: Components) -> tuple[dict[str, tuple[str, ...]], dict[str, list[Label]]]:
    """Each variable's dimensions, and the labels along them."""
    noun, layout, numbers = model.noun, model._layout, list[Label](range(model.k))
    dims: dict[str, tuple[str, ...]] = {
        "weights": (noun,),
        "initial": (noun,),
        "transitions": ("from", "to"),
        "means": (noun, "column"),
        "spreads": (noun, "column"),
        "correlations": (noun, "pair"),
        "rates": (noun, "count_column") if len(layout.counts) > 1 else (noun,),
        "probabilities": (noun, "label"),
        "coefficients": ("move" if noun == "state" else "contrast", "term"),
    }
    columns = [name for x in model._all(Gaussian) for name in x.columns]
    labels: dict[str, list[Label]] = {
        noun: numbers,
        "from": numbers,
        "to": numbers,
        "column": [*columns],
        "pair": [f"{a} & {b}" for a, b in combinations(columns, 2)],
        "count_column": [*layout.counts],
        "label": [f"{x.column}={state}" for x in model._all(Categorical) for state in x.states],
    }
    if logit := model.logit:
        moves = np.argwhere(moves_of(logit))
        labels |= {"move": [f"{i} to {j}" for i, j in moves], "contrast": [f"{j} vs 0" for _, j in moves]}
        labels["term"] = [*logit.terms]
    dims = {name: dims[name] for name in shown(model, stack_of(model))}
    return dims, {name: labels[name] for own in dims.values() for name in own}
