"""Solving a decision network backwards: average over what isn't yet known, and choose the best at each decision.

The probabilities follow a plan, with a sum for each chance variable and a max for each decision. The utilities go
along with it, as expectations given the remaining variables. Draws of the CPDs are one more variable, which is kept.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.saving import State, Stored
from suite.graphs.inference.exact import ordering
from suite.graphs.inference.exact.elimination import as_logs, combined, steps
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.evidence import Observed
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Scope, Table

MOST_ENTRIES, MOST_AXES = 2**24, 30
TIE = 1e-12  # Relative. Closer choices differ only by rounding.


class Solved(NamedTuple):
    """The expected utility under each draw. For each decision, the worth of its choices in each situation: a table
    whose last variable is the decision, and whose last axis has the draws, or one value for all. It leaves out the
    utilities that the decision can't change."""

    utility: Array
    worths: dict[int, Table]


class Problem(Stored):
    """A decision network given evidence. ``early`` gives variables a decision before which they become known.

    ``open`` lists the decisions that the evidence doesn't fix, and ``known`` the first of them that sees a variable.
    """

    kind: ClassVar[str] = "graphs.DecisionProblem"

    def __init__(self, network: Diagram, observed: Observed, early: Mapping[int, int] | None = None) -> None:
        model = network.chance
        self.network, self.observed = network, observed
        self.decisions = [model.position(name) for name in network.decisions]
        self.open = [at for at in self.decisions if at not in observed.hard]
        self._step = {at: step for step, at in enumerate(self.open)}
        self._check_evidence()
        self.known, waiting = dict[int, int](), list[int]()
        for name, decision in zip(network.decisions, self.decisions, strict=True):
            waiting += [model.position(parent) for parent in network.parents[name]]
            waiting += [variable for variable, before in (early or {}).items() if before == decision]
            if decision in self.open:
                self.known = {at: decision for at in waiting if at not in self.decisions} | self.known
                waiting = []
        scopes = [tuple(map(model.position, network.parents[name])) for name in network.utilities]
        self._utilities = [Table(*x).given(observed.hard) for x in zip(scopes, network.utilities.values(), strict=True)]
        self.named = {*self.known, *observed.variables}.union(*scopes)
        self.factors = [at for at in model.relevant(self.named) if at not in self.decisions]
        self._logs = as_logs([*(model.scoped[at].given(observed.hard) for at in self.factors), *observed.likelihoods])
        self._draws, self.largest, self._order = len(model.cards), 1, list[int]()
        self._rehearse()

    def _state(self) -> State:
        return {"network": self.network, "observed": self.observed}

    def causes(self, variable: int) -> list[int]:
        """The open decisions that can influence a variable, earliest first."""
        above = set(self.network.chance.relevant([variable]))
        return [decision for decision in self.open if decision in above]

    def in_time(self, variables: Iterable[int]) -> Scope:
        """The variables in the order that they become known, which is how a policy reads best."""

        def moment(at: int) -> tuple[float, bool, int]:
            return self._step.get(self.known.get(at, at), math.inf), at in self._step, at

        return tuple(sorted(variables, key=moment))

    def _check_evidence(self) -> None:
        names = self.network.chance.variables
        for variable in self.observed.variables:
            if variable in self.decisions and variable in self.observed.soft:
                raise SuiteError(f"{shown(names[variable])} is a decision, so its evidence must be one choice.")
            if causes := [names[at] for at in self.causes(variable)]:
                raise SuiteError(
                    f"{shown(names[variable])} can't be known before {listing(causes)} is decided. Add the choice that "
                    "was made to the evidence."
                )

    def _rehearse(self) -> None:
        """Choose the order on tables of one entry, so that a problem which is too large is refused at once."""
        cards = [*self.network.chance.cards, 1]
        chances, utilities = (
            [Table(scope, np.zeros((1,) * len(scope))) for scope, _ in tables]
            for tables in (self._logs, self._utilities)
        )
        for decision in [None, *reversed(self.open)]:
            if decision is not None:
                chances, utilities, _ = self._eliminate([1] * len(cards), chances, utilities, [decision])
                self._order.append(decision)
            block = {at for at in self.factors if self.known.get(at) == decision}
            scopes = [scope for scope, _ in (*chances, *utilities) if not block.isdisjoint(scope)]
            order = ordering.best_order(cards, scopes, set[int]().union(*scopes) - block)
            self._afford(order.excess)
            chances, utilities, _ = self._eliminate([1] * len(cards), chances, utilities, order.variables)
            self._order += order.variables

    def _afford(self, shape: Collection[int]) -> None:
        self.largest = max(self.largest, math.prod(shape))
        if self.largest > MOST_ENTRIES or len(shape) > MOST_AXES:
            raise TooLarge(
                f"Solving this needs a table over {len(shape)} variables, with {self.largest:,} entries. The limit is "
                f"{MOST_ENTRIES:,} entries and {MOST_AXES} variables. A policy may depend on all that was seen before, "
                "so let the decisions observe less, or give some observations as evidence."
            )

    def _joined(self, tables: Iterable[Table], last: int) -> Scope:
        """The variables of these tables: the others in time, then this one, then the draws."""
        scope = (*self.in_time({variable for table in tables for variable in table.scope} - {last, self._draws}), last)
        self._afford([self.network.chance.cards[variable] for variable in scope])
        return *scope, self._draws

    def solve(self, logs: Mapping[int, Array] | None = None, policy: Mapping[int, Array] | None = None) -> Solved:
        """With the network's CPDs or drawn ``logs`` of them, making the best choices or those of a ``policy``."""
        model, chances = self.network.chance, self._logs.copy()
        for number, at in enumerate(self.factors):
            if logs and at in logs:
                chances[number] = Table((*model.scopes[at], self._draws), logs[at]).given(self.observed.hard)
        chances, utilities, worths = self._eliminate([*model.cards, 1], chances, self._utilities, self._order, policy)
        if any(np.isneginf(values).any() for _, values in chances):
            raise self.observed.impossible()
        return Solved(combined(utilities, (self._draws,)), worths)

    def _eliminate(
        self,
        cards: Sequence[int],
        chances: Sequence[Table],
        utilities: list[Table],
        order: Sequence[int],
        policy: Mapping[int, Array] | None = None,
    ) -> tuple[list[Table], list[Table], dict[int, Table]]:
        """What remains, and the worths. The max just drops a decision: what came before doesn't depend on it."""
        logs, worths = dict(enumerate(chances)), {}
        for variable, table, _ in steps(Plan(cards, [scope for scope, _ in chances], order), logs, self._step):
            self._joined([table], variable)
            taken, left = (
                [x for x in utilities if variable in x.scope],
                [x for x in utilities if variable not in x.scope],
            )
            if variable in self._step:
                scope = self._joined(taken, variable)
                worth = combined(taken, scope) if taken else np.zeros((cards[variable], 1))
                choices = policy[variable][..., None, None] if policy else worth.argmax(axis=-2, keepdims=True)
                left.append(Table((*scope[:-2], self._draws), np.take_along_axis(worth, choices, -2)[..., 0, :]))
                worths[variable] = Table(scope[:-1], worth)
            else:
                # A total is below 1 only where nothing is possible.
                given, alike = (
                    Table(table.scope, table.values / np.maximum(table.values.sum(axis=0), 1)),
                    dict[Scope, list[Table]](),
                )
                for utility in taken:
                    alike.setdefault(self._joined([given, utility], variable), []).append(utility)
                for scope, parts in alike.items():
                    average = (given.over(scope) * combined(parts, scope)).sum(axis=-2)
                    left.append(Table((*scope[:-2], self._draws), average))
            utilities = left
        return list(logs.values()), utilities, worths


def regrets(worth: Array) -> Array:
    """How far each choice falls short of the best, with ties at exactly 0."""
    best = worth.max(axis=-2, keepdims=True)
    return np.where(best - worth > TIE * np.abs(best), best - worth, 0.0)
