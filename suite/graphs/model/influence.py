"""A decision network as plain data, from the dicts that people write it in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import finite
from suite.core.arrays import Array, frozen
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.names import Label, as_list, label, match
from suite.core.saving import Stored
from suite.graphs.model.building import Parents, bayesian
from suite.graphs.model.network import Model, topological
from suite.graphs.model.notation import family, parse_cpds
from suite.prob.factor import ByLabel, GivenStates, States, checked_states, refuse_large

LARGEST_UTILITY = 1e100


@dataclass(frozen=True, eq=False, repr=False)
class Diagram(Stored):
    """``chance`` has the chance nodes, and each decision as a variable with no parents.

    ``parents`` are those of every node: chance nodes, then decisions, then utilities. ``decisions`` are in the order
    that they are made, and each of the ``utilities`` has an axis per parent.
    """

    kind: ClassVar[str] = "graphs.Diagram"
    chance: Model
    parents: dict[Label, tuple[Label, ...]]
    decisions: tuple[Label, ...]
    utilities: dict[Label, Array]

    @property
    def name(self) -> str:
        return self.chance.name

    @property
    def kinds(self) -> dict[Label, str]:
        others = dict.fromkeys(self.decisions, "decision") | dict.fromkeys(self.utilities, "utility")
        return dict.fromkeys(self.parents, "chance") | others

    def described(self) -> str:
        chance = counted(len(self.chance.cards) - len(self.decisions), "chance node")
        decisions, utilities = counted(len(self.decisions), "decision"), counted(len(self.utilities), "utility node")
        return f"A decision network of {chance}, {decisions} and {utilities}."


def diagram(
    chance: object,
    decisions: ByLabel[object],
    utilities: ByLabel[object],
    order: Sequence[Label] | None = None,
    states: GivenStates | None = None,
    name: str = "",
) -> Diagram:
    """From the parts that ``DecisionNetwork`` takes, with a network's chance nodes as its ``Model``."""
    known, choices = _headed(decisions, "decisions", "{'Treat | Test': ['yes', 'no']}")
    scopes, payoffs = _headed(utilities, "utilities", "{'Cost | Treat': {'yes': -10, 'no': 0}}")
    every, causes, tables = _chance(chance, choices, states)
    tables |= {decision: np.full(len(every[decision]), 1 / len(every[decision])) for decision in choices}
    model = bayesian(every, {**causes, **dict.fromkeys(choices, ())}, tables, name or str(getattr(chance, "name", "")))
    if taken := [utility for utility in scopes if label(utility) in map(label, every)]:
        raise SuiteError(f"The utility {shown(taken[0])} has the name of a variable. Give it another.")
    parents = {node: list(listed) for node, listed in causes.items() if node not in known}
    for node, listed in (known | scopes).items():
        parents[node] = [match(parent, every, "parent", f"of {shown(node)}") for parent in listed]
    if order is not None:
        _chained(parents, known, as_list(order))
    made = _sequence(parents, known)
    worths = {x: _utility_table(x, {y: every[y] for y in parents[x]}, given) for x, given in payoffs.items()}
    return Diagram(model, {node: tuple(listed) for node, listed in parents.items()}, made, worths)


def _chance(
    chance: object, choices: GivenStates, states: GivenStates | None
) -> tuple[States, Parents, dict[Label, Array]]:
    """The states of the chance nodes and the decisions, then the parents and tables of the former."""
    if isinstance(chance, Model) and chance.directed:
        if states:
            raise SuiteError("states= goes with a dict of tables. A network has its own states.")
        own = chance.states
        options = checked_states(
            {name: own.get(name, ()) if given is None else given for name, given in choices.items()}
        )
        for name in options:
            if name in own and set(map(label, options[name])) != set(map(label, own[name])):
                raise SuiteError(
                    f"The decision {shown(name)} replaces a variable, so its choices are {listing(own[name])}, not "
                    f"{listing(options[name])}."
                )
        every = own | {name: listed for name, listed in options.items() if name not in own}
        return every, chance.parents, dict(zip(chance.variables, chance.tables, strict=True))
    if not isinstance(chance, Mapping):
        kind = "MarkovNetwork" if isinstance(chance, Model) else type(chance).__name__
        raise SuiteError(f"The chance nodes are a BayesianNetwork or a dict of tables, not a {kind}.")
    options = checked_states(choices)
    if both := [name for name, *_ in map(family, chance) if name in options]:
        raise SuiteError(f"{shown(both[0])} is a decision, so it can't have a probability table.")
    even = {(name,): dict.fromkeys(listed, 1 / len(listed)) for name, listed in options.items()}
    return parse_cpds({**chance, **even}, checked_states(states or {}))


def _headed(nodes: object, what: str, example: str) -> tuple[dict[Label, list[Label]], dict[Label, Any]]:
    """Each node's parents and body, from a dict keyed by 'Node | Parent, Parent'."""
    if not isinstance(nodes, Mapping) or not nodes:
        raise SuiteError(f"A decision network needs {what}: a dict such as {example}, not {shown(nodes)}.")
    parents, bodies = {}, {}
    for heading, body in nodes.items():
        name, *listed = family(heading)
        if name in parents:
            raise SuiteError(f"The {what} name {shown(name)} twice.")
        parents[name], bodies[name] = listed, body
    return parents, bodies


def _utility_table(name: Label, scope: States, given: object) -> Array:
    """From a function of the parents' states, a dict keyed by them (flat or nested), a Series or an array."""
    shape, what = tuple(map(len, scope.values())), f"utility {shown(name)}"
    refuse_large(shape, f"The {what}", "Split it into several utilities, which are added.")
    if isinstance(given, pd.Series):
        named = len(scope) > 1 and set(given.index.names) == set(scope)
        given = (given.reorder_levels(list(scope)) if named else given).to_dict()
    if callable(given):
        given = [finite(given(*key), f"The {what} for {listing(key)}") for key in product(*scope.values())]
    elif isinstance(given, Mapping):
        entries = dict[Label, float]()
        _gather(given, (), scope, what, entries)
        if absent := next((key for key in product(*scope.values()) if key not in entries), None):
            raise SuiteError(f"The {what} has no entry for {listing(absent)}.")
        given = [entries.get(key, np.nan) for key in product(*scope.values())]
    try:
        table = frozen(None if isinstance(given, pd.DataFrame) else given)
    except (TypeError, ValueError, OverflowError):
        table = np.array(np.nan)
    if not (np.abs(table) <= LARGEST_UTILITY).all():
        raise SuiteError(
            f"The {what} must be a dict, an array or a function that gives numbers between -1e100 and 1e100, not "
            f"{shown(given)}."
        )
    if table.shape not in (shape, (int(np.prod(shape)),)):
        raise SuiteError(f"The {what} over {listing(scope)} needs the shape {shape}, not {table.shape}.")
    return table.reshape(shape)


def _gather(given: object, key: tuple[Label, ...], scope: States, what: str, entries: dict[Label, float]) -> None:
    """A number in place of a nested dict stands for every state of the remaining parents."""
    names = list(scope)
    if isinstance(given, Mapping):
        for more, inner in given.items():
            parts = more if isinstance(more, tuple) else (more,)
            if len(key) + len(parts) > len(names):
                raise SuiteError(f"The entry {(*key, *parts)} of the {what} needs a state of each of {listing(names)}.")
            states = [
                match(part, scope[name], "state", f"of {shown(name)} in the {what}")
                for part, name in zip(parts, names[len(key) :], strict=False)
            ]
            _gather(inner, (*key, *states), scope, what, entries)
        return
    value = finite(given, f"The {what} for {listing(key)}")
    for rest in product(*(scope[name] for name in names[len(key) :])):
        if (*key, *rest) in entries:
            raise SuiteError(f"The {what} gives {listing((*key, *rest))} twice.")
        entries[*key, *rest] = value


def _chained(parents: dict[Label, list[Label]], decisions: Collection[Label], order: Sequence[Label]) -> None:
    """Add an arc from each decision in ``order`` to the next."""
    named = [match(name, decisions, "decision", "in the order") for name in order]
    if len(named) != len(decisions) or set(named) != set(decisions):
        raise SuiteError(f"The order must name each of {listing(decisions)} once, not {listing(order)}.")
    for earlier, later in pairwise(named):
        parents[later] = list(dict.fromkeys([*parents[later], earlier]))


def _sequence(parents: Parents, decisions: Collection[Label]) -> tuple[Label, ...]:
    """The decisions in the order that they are made. A directed path must lead from each to the next."""
    found, latest = list[Label](), dict[Label, int]()
    for node in topological(parents):
        latest[node] = max((latest[parent] for parent in parents[node]), default=0)
        if node in decisions:
            if latest[node] < len(found):
                raise SuiteError(
                    f"The decisions {shown(found[-1])} and {shown(node)} have no order. Make the earlier one a parent "
                    f"of the later, as in {shown(f'{node} | {found[-1]}')}, or pass order= to DecisionNetwork."
                )
            found.append(node)
            latest[node] = len(found)
    return tuple(found)
