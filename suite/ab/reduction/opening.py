"""From whatever tables the user has to their observations."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from suite.ab.reduction.formulas import refuse_misplaced
from suite.ab.reduction.observations import Observations, of_table, roles_of
from suite.ab.reduction.question import Question
from suite.ab.reduction.reading import read
from suite.core.errors import SuiteError
from suite.core.spool import Spool
from suite.data import TableLike


@contextmanager
def observed(table: TableLike, question: Question, exposures: TableLike | None = None) -> Iterator[Observations]:
    """The observations, which may rest on temporary files while the block lasts."""
    refuse_misplaced(question, exposures is not None)
    if exposures is None and question.until is not None:
        raise SuiteError(
            "until= (--until) ends the windows that exposures start, so it needs exposures= (--exposures)."
        )
    if exposures is not None and (question.unit is None or question.time is None):
        raise SuiteError(
            "Exposures need unit= and time= (--unit and --time): the columns, in both tables, of who it was and when."
        )
    with ExitStack() as stack:
        spool = Spool(stack)
        yield _of_one(table, question, spool) if exposures is None else _of_two(table, exposures, question, spool)


def _of_one(table: TableLike, question: Question, spool: Spool) -> Observations:
    if _in_warehouse(table):
        from suite.ab.reduction import warehouse

        return warehouse.of_rows(table, question, spool)
    return of_table(read(table, roles_of(question), spool), question, spool)


def _of_two(events: TableLike, exposures: TableLike, question: Question, spool: Spool) -> Observations:
    from suite.ab.reduction.exposures import event_roles, of_events

    if _in_warehouse(events):
        from suite.ab.reduction import warehouse

        return warehouse.of_events(events, exposures, question, spool)
    roster = read(exposures, roles_of(question, with_metrics=False), spool, "the exposures")
    return of_events(question, roster, read(events, event_roles(question), spool, "the events"))


def _in_warehouse(table: object) -> bool:
    return isinstance(table, getattr(sys.modules.get("ibis"), "Table", ()))
