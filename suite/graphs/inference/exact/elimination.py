"""Running a plan once, in NumPy, with a choice of sum or max for each variable.

In logarithms, each slice is rescaled before it is summed. One scale for a whole table isn't enough: a state that a
thousand observations speak against must survive until a thousand more speak for it.
"""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.network import Scope, Table

UNINTERRUPTED = 10**6  # Entries. Below this, finishing is quicker than any fallback.
FEW_ENTRIES, FEW_TABLES = 1000, 30  # Within both, one call of einsum beats broadcasting.


class Step(NamedTuple):
    """The tables that met, with the ``variable`` on the first axis, and the log table that this leaves.

    ``table`` has logarithms if the variable was maximised. If it was summed, it has weights, and each slice's largest
    is 1 unless all are 0.
    """

    variable: int
    table: Table
    message: Table


def combined(tables: Iterable[Table], scope: Scope, operation: np.ufunc = np.add) -> Array:
    """The product of tables on these axes, or the sum of their logarithms. Small ones are joined first."""
    return reduce(operation, sorted([table.over(scope) for table in tables], key=np.size))


def steps(plan: Plan, logs: dict[int, Table], maximise: Collection[int] = ()) -> Iterator[Step]:
    """Sum out each variable in turn, or maximise over it. ``logs`` is by number, and ends with the tables left."""
    for variable, inputs, rest, output in plan.buckets:
        scope = (variable, *rest)
        values = combined(map(logs.pop, inputs), scope) if inputs else np.zeros(plan.cards[variable])
        message = values.max(axis=0)
        if variable not in maximise:
            values = values - np.maximum(message, -1e300)
            message = message + np.log(np.maximum(np.exp(values, out=values).sum(axis=0), 1))
        logs[output] = Table(rest, np.asarray(message))
        yield Step(variable, Table(scope, values), logs[output])


def eliminate(
    plan: Plan, logs: Iterable[Table], keep: Scope = (), maximise: Collection[int] = (), deadline: float = math.inf
) -> tuple[Array, dict[int, Array]]:
    """The log table over ``keep``, and the best state of each variable to ``maximise``, for each entry of that table.

    Those variables must come last in the order.
    """
    tables, choices, spent = dict(enumerate(logs)), [], 0
    for variable, (_, values), (rest, _) in steps(plan, tables, maximise):
        if variable in maximise:
            choices.append((variable, rest, values.argmax(axis=0).astype(np.min_scalar_type(len(values)))))
        if (spent := spent + values.size) > UNINTERRUPTED and time.monotonic() > deadline:
            raise TimeoutError
    states = dict(zip(keep, np.indices([plan.cards[variable] for variable in keep], sparse=True), strict=True))
    for variable, rest, best in reversed(choices):
        states[variable] = best[tuple(states[other] for other in rest)]
    return np.asarray(combined(tables.values(), keep) if tables else 0.0), states


def summed(plan: Plan, tables: Sequence[Table], keep: Scope) -> Array:
    """The table over ``keep``, with no logarithms. It is several times quicker, where no product can leave a double."""
    values, scopes = {at: table.values for at, table in enumerate(tables)}, plan.scopes
    buckets = [*plan.buckets, (-1, plan.left, keep, -1)]  # The last has no variable to sum out.
    for (variable, inputs, rest, output), size in zip(buckets, [*plan.sizes, plan.size(keep)], strict=True):
        if size <= FEW_ENTRIES and 0 < len(inputs) <= FEW_TABLES and len(rest) < FEW_TABLES:
            axis, operands = (variable, *rest).index, list[object]()
            for at in inputs:
                operands += values.pop(at), list(map(axis, scopes[at]))
            values[output] = np.einsum(*operands, range(1, len(rest) + 1))  # type: ignore[call-overload]
        else:
            parts = [Table(scopes[at], values.pop(at)) for at in inputs] or [Table((), np.ones(()))]
            values[output] = combined(parts, (variable, *rest), np.multiply).sum(axis=0)
    return values[-1]


def as_logs(tables: Iterable[Table]) -> list[Table]:
    with np.errstate(divide="ignore"):
        return [Table(scope, np.asarray(np.log(values))) for scope, values in tables]
