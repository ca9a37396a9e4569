"""Elimination with each bucket split to a bounded size, whose messages overestimate what they stand for."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.graphs.inference.exact.elimination import combined
from suite.graphs.inference.exact.ordering import Order
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.network import Scope, Table, logarithm


class MiniBuckets(NamedTuple):
    """A bound on the log of the total or the best weight, and the log tables that each variable used and sent on."""

    bound: float
    used: dict[int, list[Table]]
    sent: dict[int, list[Table]]


def completed(order: Order, scopes: Iterable[Scope]) -> list[int]:
    """The order, and then any variables at which it gave up."""
    return order.variables + sorted(set[int]().union(*scopes).difference(order.variables))


def eliminate(plan: Plan, logs: Sequence[Table], maximise: bool, deadline: float = math.inf) -> MiniBuckets | None:
    """Exact if the plan splits no bucket. The parts of a sum get equal Hölder weights. None if time runs out."""
    tables, used, sent = list(logs), dict[int, list[Table]](), dict[int, list[Table]]()
    for variable, group in groupby(plan.buckets, lambda bucket: bucket.variable):
        if time.monotonic() > deadline:
            return None
        parts = [([tables[at] for at in inputs], rest) for _, inputs, rest, _ in group]
        sums = [combined(inputs, (variable, *rest)) for inputs, rest in parts]
        weight = 0 if maximise else 1 / len(parts)
        if len(parts) > 1:
            # Moving score between the parts until they agree on the variable changes no total, and tightens the bound.
            tops = np.array([_power_sum(total.reshape(len(total), -1).T, weight) for total in sums])
            shifts = tops.mean(axis=0) - np.where(tops > -np.inf, tops, 0)
            sums = [(total.T + shift).T for total, shift in zip(sums, shifts, strict=True)]
        used[variable] = [table for inputs, _ in parts for table in inputs]
        sent[variable] = [Table(rest, _power_sum(x, weight)) for (_, rest), x in zip(parts, sums, strict=True)]
        tables += sent[variable]
    return MiniBuckets(sum(float(tables[at].values) for at in plan.left), used, sent)


def _power_sum(logs: Array, weight: float) -> Array:
    """Over the first axis: the maximum for a weight of 0, and the log of the sum for a weight of 1."""
    top = np.asarray(logs.max(axis=0))
    if not weight:
        return top
    scaled = logs - np.maximum(top, -1e300)
    scaled /= weight
    return np.asarray(top + weight * logarithm(np.exp(scaled, out=scaled).sum(axis=0)))
