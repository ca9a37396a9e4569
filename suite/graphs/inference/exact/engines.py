"""Deciding beforehand whether pgmpy's variable elimination can answer a question."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge
from suite.core.names import option
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model, Scope, Table

ENGINES = ("auto", "pgmpy", "compiled")
WIDEST_LOG = 600  # A double's logarithm reaches 708. The rest allows for the sum of a large table.
MOST_TABLES = 1500  # Past this, pgmpy's search for an order takes seconds.
MOST_ENTRIES, MOST_OPERATIONS = 2**24, 10**9
ADVICE = "Leave engine= out, or pass engine='compiled'."


def checked(engine: str) -> str:
    return engine if engine in ENGINES else option(engine, ENGINES, "engine")


def obstacle(observed: Observed, tables: Sequence[Table], keep: Scope, ordered: bool) -> SuiteError | None:
    """Why pgmpy could be wrong about these conditioned tables, or too slow. None if it is sound."""
    if ordered:
        return NotApplicable(f"pgmpy drops equal factors when it is given an order. Leave order= out. {ADVICE}")
    if _has_duplicates(observed.network):
        return NotApplicable(f"The network has duplicate factors, and pgmpy's elimination can drop one. {ADVICE}")
    if not within_range(observed, tables, keep):
        return NotApplicable(
            "pgmpy multiplies without rescaling, and with this much evidence or these factors the product could "
            f"underflow or overflow. {ADVICE}"
        )
    if len(tables) > MOST_TABLES:
        return TooLarge(
            f"The question has {len(tables):,} tables, and pgmpy is given at most {MOST_TABLES:,}. {ADVICE}"
        )
    from suite.graphs import _pgmpy

    if not _pgmpy.uses_doubles():
        return NotApplicable(f"This program has set pgmpy to use torch or shorter floats, which round. {ADVICE}")
    if cost := _pgmpy.excess(tables, keep, MOST_ENTRIES, MOST_OPERATIONS):
        return TooLarge(f"The order that pgmpy chooses would need {cost}. {ADVICE}")
    return None


def within_range(observed: Observed, tables: Sequence[Table], keep: Scope) -> bool:
    """Whether plain products can't overflow, and each answer, unless it is 0, is too large for underflow to matter.

    An answer is at least the product of the tables' least positive entries. In a Bayesian network, only the CPDs of the
    variables named count, and those above such a CPD that has zeros. The others sum to one.
    """
    network, soft, named = observed.network, observed.soft, {*keep, *observed.hard}
    if network.directed:
        sharp = [at for at in named if not _cpd_span(network, at)[1]] + [at for at in soft if not soft[at].all()]
        spans = [_cpd_span(network, at)[0] for at in named.union(network.relevant(sharp))]
        if sum(spans) + sum(map(_span, soft.values())) < WIDEST_LOG:
            return True
    terms = sum(math.log(network.cards[at]) for at in {at for scope, _ in tables for at in scope})
    return all(total < WIDEST_LOG for total in accumulate((_span(values) for _, values in tables), initial=terms))


def _span(table: Array) -> float:
    """The range of the logs of the positive entries, taken to include 0."""
    return math.log(table.max(initial=1)) - math.log(table.min(initial=1, where=table > 0))


def _cpd_span(network: Model, at: int) -> tuple[float, bool]:
    """A CPD's span, and whether it has no zeros."""
    known: dict[int, tuple[float, bool]] = network.cache.setdefault("spans", {})
    if at not in known:
        known[at] = _span(network.tables[at]), bool(network.tables[at].all())
    return known[at]


def _has_duplicates(network: Model) -> bool:
    if "duplicates" not in network.cache:
        tables = [] if network.directed else network.scoped
        distinct = {(scope := tuple(sorted(table.scope)), table.over(scope).tobytes()) for table in tables}
        network.cache["duplicates"] = len(distinct) < len(tables)
    return bool(network.cache["duplicates"])
