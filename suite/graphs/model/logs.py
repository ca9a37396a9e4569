"""A model as arrays of log tables, with no Python object per factor. Search and sampling work on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.core.names import Label
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Table

MOST_SEPARATE_FACTORS = 300_000


class Group(NamedTuple):
    """Factors of one shape: a row of variables for each, and a log table for each or one for all."""

    scopes: Array
    logs: Array

    @property
    def every_table(self) -> Array:
        return np.broadcast_to(self.logs, (len(self.scopes), *self.logs.shape[1:]))


class Flat(NamedTuple):
    """The model as kernels read it.

    A factor's entry is at ``starts[factor]`` plus a stride times the state of each of its variables. Variable v has
    the ``factors`` and ``strides`` from ``first[v]`` up to ``first[v + 1]``.
    """

    cards: Array
    logs: Array
    starts: Array
    first: Array
    factors: Array
    strides: Array


@dataclass(frozen=True, eq=False)
class LogModel:
    """An assignment's score is ``constant`` plus its entry in each table. ``name`` describes a variable."""

    cards: Array
    groups: Sequence[Group]
    constant: float
    name: Callable[[int], Label]

    @classmethod
    def of(cls, observed: Observed) -> LogModel:
        """A network given its evidence. An observed variable has one state and is in no factor."""
        network, shapes, constant = observed.network, dict[tuple[int, ...], list[Table]](), 0.0
        with np.errstate(divide="ignore"):
            for scope, table in observed.conditioned(prune=False):
                if scope:
                    shapes.setdefault(table.shape, []).append(Table(scope, table))
                else:
                    constant += float(np.log(table))
            groups = [
                Group(np.array([scope for scope, _ in pairs]), np.log([table for _, table in pairs]))
                for pairs in shapes.values()
            ]
        if constant == -math.inf:
            raise observed.impossible()
        cards = np.array(network.cards)
        cards[list(observed.hard)] = 1
        return cls(cards, groups, constant, network.variables.__getitem__)

    @property
    def entries(self) -> int:
        return sum(group.every_table.size for group in self.groups)

    @property
    def factor_count(self) -> int:
        return sum(len(group.scopes) for group in self.groups)

    @cached_property
    def pairs(self) -> list[Table]:
        """Each factor's scope and log table, for the methods that take them one by one."""
        if self.factor_count > MOST_SEPARATE_FACTORS:
            raise TooLarge(
                f"This method takes at most {MOST_SEPARATE_FACTORS:,} factors, not {self.factor_count:,}. "
                "Use 'graph-cut', 'annealing' or 'local-search'."
            )
        return [
            Table(tuple(scope), table)
            for group in self.groups
            for scope, table in zip(group.scopes.tolist(), group.every_table, strict=True)
        ]

    def score(self, states: Array) -> float:
        entries = (group.every_table[(np.arange(len(group.scopes)), *states[group.scopes].T)] for group in self.groups)
        return self.constant + sum(float(values.sum()) for values in entries)

    def ceiling(self) -> float:
        """A first bound on the score: every factor at its best."""
        tops = ((group, group.logs.reshape(len(group.logs), -1).max(axis=1)) for group in self.groups)
        return self.constant + sum(float(top.sum()) * (len(group.scopes) // len(top)) for group, top in tops)

    def spreads(self) -> Iterator[Array]:
        """For each group, the range of each factor's finite entries."""
        for group in self.groups:
            logs = group.logs.reshape(len(group.logs), -1)
            spread = logs.max(axis=1) - np.where(logs > -np.inf, logs, np.inf).min(axis=1)
            yield np.broadcast_to(np.maximum(spread, 0), len(group.scopes))

    def softened(self) -> LogModel:
        """The same model with each zero as a penalty that outweighs every other choice."""
        if all(group.logs.min() > -np.inf for group in self.groups):
            return self
        penalty = 1 + sum(float(spread.sum()) for spread in self.spreads())

        def filled(logs: Array) -> Array:
            top = logs.max(axis=tuple(range(1, logs.ndim)), keepdims=True)
            return np.where(logs > -np.inf, logs, np.where(top > -np.inf, top, 0) - penalty)

        return replace(self, groups=[Group(scopes, filled(logs)) for scopes, logs in self.groups])

    @cached_property
    def flat(self) -> Flat:
        none = np.empty(0, np.int64)
        starts, variables, factors, strides, offset, count = [none], [none], [none], [none], 0, 0
        for scopes, logs in self.groups:
            own, shape = np.arange(len(scopes)), logs.shape[1:]
            starts.append(offset + own * math.prod(shape) * (len(logs) > 1))
            variables.append(scopes.ravel())
            factors.append(np.repeat(count + own, len(shape)))
            strides.append(np.tile([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], len(scopes)))
            offset, count = offset + logs.size, count + len(scopes)
        members = np.concatenate(variables)
        order = np.argsort(members, kind="stable")
        return Flat(
            self.cards.astype(np.int64),
            np.concatenate([np.empty(0), *(group.logs.ravel() for group in self.groups)]),
            np.concatenate(starts),
            np.concatenate([[0], np.cumsum(np.bincount(members, minlength=len(self.cards)))]),
            np.concatenate(factors)[order],
            np.concatenate(strides)[order],
        )


def offsets(cards: Sequence[int] | Array, scope: Sequence[int], strides: dict[int, int]) -> Array:
    """For each assignment of ``scope``, last variable fastest, its offset in a table with these strides."""
    found = np.zeros(1, np.int64)
    for variable in scope:
        found = (found[:, None] + np.arange(cards[variable]) * strides.get(variable, 0)).ravel()
    return found


def strides_of(cards: Sequence[int] | Array, scope: Sequence[int]) -> dict[int, int]:
    """Each variable's stride in a table over ``scope``."""
    return {v: math.prod(int(cards[other]) for other in scope[axis + 1 :]) for axis, v in enumerate(scope)}
