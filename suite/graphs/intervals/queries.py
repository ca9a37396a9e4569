"""A query, or a table of them, under every draw of the CPDs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.names import Label, label
from suite.core.posterior import SAMPLE_DIMS, Posterior
from suite.core.progress import progress
from suite.core.random import Seed, generator
from suite.data import TableLike
from suite.data.table.columns import Columns
from suite.graphs.inference.exact import rows
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.inference.exact.program import LOWEST_LOG
from suite.graphs.intervals.cpds import MOST_DIAGNOSED, Drawn, Logs, draw
from suite.graphs.model.evidence import Observed
from suite.graphs.model.fitted import Fitted
from suite.graphs.model.network import Model, Scope, logarithm
from suite.prob.factor import refuse_large

BLOCK_ENTRIES = 2**23


def query(fitted: Fitted, keep: Scope, observed: Observed, draws: int, rng: Seed) -> Drawn:
    """The posterior over ``keep`` under each draw."""
    factors, answer = answering(keep, observed)
    return draw(fitted, factors, [*keep, *observed.variables, *observed.network.do], answer, draws, generator(rng))


def answering(keep: Scope, observed: Observed) -> tuple[list[int], Callable[[Logs, int], Array]]:
    """The CPDs to draw, and a function that answers under them, from one plan in which the draws are the rows."""
    network = observed.network
    cases = Cases(network, observed.variables, set(observed.hard).difference(keep), keep, drawn=True)
    fixed = {at: logarithm(network.tables[at])[:, None] for at in network.do if at in cases.factors}
    likelihoods = [logarithm(observed.likelihood(variable))[:, None] for variable in cases.observed]

    def answer(logs: Logs, count: int) -> Array:
        refuse_large([*cases.program.shapes[0], count], "The joint query", "Ask for fewer variables, or fewer draws.")
        found = np.empty((*cases.program.shapes[0], count))
        with progress("Querying", count) as advance:
            for start in range(0, count, cases.program.slice_rows):
                size = min(cases.program.slice_rows, count - start)
                tables = {at: table[..., start : start + size] for at, table in logs.items()}
                tables |= {at: table.repeat(size, axis=1) for at, table in fixed.items()}
                mass, (part,) = cases.run([x.repeat(size, axis=1) for x in likelihoods], size, tables, logs=True)
                if np.isneginf(mass).any():
                    raise observed.impossible()
                found[..., start : start + size] = part
                advance(size)
        return found

    return [at for at in cases.factors if at not in fixed], answer


def as_posterior(network: Model, keep: Scope, drawn: Drawn) -> Posterior:
    labels = {}
    for name in network.names(keep):
        states = [label(state) if isinstance(state, tuple) else state for state in network.states[name]]
        labels[label(name) + "_state" * (name in SAMPLE_DIMS)] = states
    return Posterior.from_draws({"probability": np.moveaxis(drawn.answers, -1, 0)}, labels, chains=drawn.chains)


def intervals(
    fitted: Fitted, table: TableLike, target: Label, level: float, draws: int, rng: Seed, carry: bool = False
) -> Iterator[tuple[Columns, pd.DataFrame]]:
    """Each chunk of the table, with the 'mean', 'low' and 'high' of the target's probabilities in its rows."""
    network, ends, stream = fitted.model, tails(level), generator(rng)
    states = network.state_index(at := network.position(target))
    drawn, covered = None, {at}
    for chunk, observed, codes in rows.encoded(network, table, (at,), carry):
        cases = Cases.cached(network, observed, rows.always_observed(observed, codes), (at,))
        rows.refuse_impossible(chunk.rows, np.concatenate([mass for _, mass, _ in cases.slices(codes)]))
        distinct, member = np.unique(codes, axis=1, return_inverse=True) if observed else (codes[:, :1], None)
        if drawn is None or not covered.issuperset(observed):
            covered.update(observed)
            watched = distinct[:, :: math.ceil(distinct.shape[1] / MOST_DIAGNOSED)]
            drawn = draw(fitted, network.relevant(covered), covered, partial(_rows, cases, watched), draws, stream)
        step, parts = max(1, BLOCK_ENTRIES // (drawn.count * len(states))), []
        with progress("Scoring", distinct.shape[1]) as advance:
            for start in range(0, distinct.shape[1], step):
                found = _rows(cases, distinct[:, start : start + step], drawn.logs, drawn.count)
                parts.append(np.concatenate([found.mean(axis=-1), *np.quantile(found, ends, axis=-1)]).T)
                advance(found.shape[1])
        values = np.concatenate(parts)[np.zeros(len(chunk), int) if member is None else member.ravel()]
        yield chunk, pd.DataFrame(values, chunk.rows, pd.MultiIndex.from_product([["mean", "low", "high"], states]))


def _rows(cases: Cases, codes: Array, logs: Logs, count: int) -> Array:
    """States by cases by draws. Each draw's CPDs are shared by the cases, which saves loading them for each."""
    found = np.empty((cases.program.shapes[0][0], codes.shape[1], count))
    for start in range(0, codes.shape[1], cases.program.slice_rows):
        part = slice(start, min(start + cases.program.slice_rows, codes.shape[1]))
        plain = cases.indicators(codes[:, part])
        logged = [np.where(x, 0.0, -np.inf) for x in plain]
        for number in range(count):
            shared = cases.pack({at: logs[at][..., number] for at in cases.factors}, logs=True)
            deep = bool(((shared < LOWEST_LOG) & (shared > -np.inf)).any())
            inputs = (shared, logged) if deep else (np.exp(shared), plain)
            found[:, part, number] = cases.program.run(*inputs, part.stop - start, logs=deep)[1][0]
    return found
