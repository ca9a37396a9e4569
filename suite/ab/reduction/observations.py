"""From the user's tables to blocks of observations: rows, or units with their rows or events summed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import getitem

import numpy as np

from suite.ab.design.metric_list import name_of
from suite.ab.reduction.arranging import Arrays
from suite.ab.reduction.blocks import Block
from suite.ab.reduction.calendar import Calendar, Clock
from suite.ab.reduction.coding import Coding, Labels, coded, joined, split_by_unit
from suite.ab.reduction.covariates import Covariate
from suite.ab.reduction.formulas import Formula, Term, formulas_of
from suite.ab.reduction.question import Question
from suite.ab.reduction.reading import Batch, Roles, Table
from suite.ab.reduction.units import Census, Folding, of_rows, of_units, unit_checks
from suite.core.checks import Check
from suite.core.errors import counted, shown
from suite.core.parts import Parts
from suite.core.spool import Spool, shuffled, zipped

PIECE_ROWS = 2**18  # A piece's units then stay in the processor's cache.
MOST_PIECES = 256


@dataclass(frozen=True)
class Observations:
    """``census`` is empty where rows are the observations. ``replayed`` names the metrics that earlier days have.

    Where ``bands`` limit the single values, ``wider`` gives the same observations with more of them.
    """

    title: str
    blocks: Parts[Block]
    size: int
    labels: Labels
    calendar: Calendar
    formulas: Sequence[Formula]
    covariates: Sequence[Covariate]
    checks: Sequence[Check]
    census: Census = field(default_factory=Census)
    growing: frozenset[str] = frozenset()
    replayed: frozenset[str] | None = None
    bands: Mapping[Term, tuple[float, float]] = field(default_factory=dict)
    wider: Callable[[], Observations] | None = None


def roles_of(question: Question, with_metrics: bool = True) -> Roles:
    """The roles of the columns in the table that names the arms."""
    metrics = list(map(name_of, question.metrics)) if with_metrics else []
    return Roles(question.groups, question.unit, question.time, metrics, covariates=question.covariate_columns)


def clock_of(table: Table, question: Question) -> Clock:
    return Clock.of(table.outline.timing, question.dayfirst, f"column {shown(question.time)} of {table.name}")


def coding_of(table: Table, question: Question, labels: Labels) -> Coding:
    """For a table with no exposures."""
    if question.time is None:
        return Coding(labels.codes)
    clock = clock_of(table, question)
    calendar = Calendar.of_rows(table.outline.timing, clock)
    return Coding(labels.codes, calendar, clock.spelled, question.final_size is not None)


def folding_of(
    question: Question, labels: Labels, calendar: Calendar, formulas: Sequence[Formula], before: Sequence[Formula] = ()
) -> Folding:
    terms = list(dict.fromkeys(term for formula in (*formulas, *before) for term in formula.terms))
    return Folding(terms, len(calendar.days), [x for x in question.covariate_columns if x not in labels.levels], before)


def covariates_of(question: Question, labels: Labels) -> list[Covariate]:
    return [Covariate(name, labels.levels.get(name, 0)) for name in dict.fromkeys(map(name_of, question.covariates))]


def anonymous(question: Question, *tables: Table) -> list[Check]:
    count = sum(table.outline.anonymous for table in tables)
    return [Check("missing_units", False, f"{counted(count, 'row')} with no {question.unit} left out.")] * bool(count)


def pieces_for(rows: float) -> int:
    return max(min(math.ceil(rows / PIECE_ROWS), MOST_PIECES), 1)


def folded(
    tables: Sequence[Parts[Arrays]], pieces: int, fold: Callable[[list[Arrays]], tuple[Block, Census]]
) -> tuple[Parts[Block], Census]:
    """Bring each unit's rows from all the tables into one piece, and make a block of it."""
    found = zipped(*(shuffled(table, split_by_unit, joined, pieces) for table in tables)).apply(fold)
    census = Census()
    for own in found.stream(getitem, 1):
        census.update(own)
    return found.lazily(getitem, 0), census


def of_table(table: Table, question: Question, spool: Spool) -> Observations:
    """From one table that holds both the arms and the outcomes."""
    formulas, _ = formulas_of(question, table.columns, table.header, table.name, of_events=False)
    labels = Labels.of(table, question)
    coding = coding_of(table, question, labels)
    folding = folding_of(question, labels, coding.calendar, formulas)
    found = partial(
        Observations,
        table.title,
        size=table.outline.size,
        labels=labels,
        calendar=coding.calendar,
        covariates=covariates_of(question, labels),
    )
    if question.unit is None:
        starts = spool.kept(np.cumsum([0, *table.sizes[:-1]]).tolist(), in_memory=True)
        blocks = zipped(table.batches, starts).lazily(_row_block, coding, folding).settled()
        return found(blocks=blocks, formulas=formulas, checks=labels.checks)
    rows = table.batches.lazily(coded, coding)
    blocks, census = folded([rows], pieces_for(table.outline.size), partial(of_units, folding=folding))
    return with_units(found(blocks=blocks, formulas=formulas, checks=labels.checks), question, table, census)


def with_units(found: Observations, question: Question, table: Table, census: Census) -> Observations:
    """Units of a table with no exposures. Where none has two rows, a mean of rows is no ratio."""
    assert question.unit is not None
    checks = [*found.checks, *anonymous(question, table), *unit_checks(census, question.unit, found.labels.arms, False)]
    formulas = [
        replace(x, bottom=None, rows=None) if x.of_rows and not census["repeats"] else x for x in found.formulas
    ]
    growing = frozenset(x.name for x in formulas if census["later"])
    return replace(found, formulas=formulas, checks=checks, census=census, growing=growing)


def _row_block(pair: tuple[Batch, int], coding: Coding, folding: Folding) -> Block:
    batch, start = pair
    table = coded(batch, coding)
    numbers: Arrays = {"id": start + np.arange(len(table["day"]))} if coding.timed else {}  # They break ties of time.
    return of_rows(table | numbers, batch.limits, folding)
