"""Tables in a warehouse, named on the command line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from suite.core.addresses import hidden
from suite.core.errors import SuiteError, shown
from suite.core.extras import require
from suite.data import TableLike

if TYPE_CHECKING:
    from ibis import BaseBackend


@contextmanager
def tables_in(address: str, names: Sequence[str]) -> Iterator[list[TableLike]]:
    """Ibis tables, by names such as 'events' or 'analytics.events'."""
    ibis = require("ibis", "warehouse", "--database")
    try:
        connection = ibis.connect(address, **({"read_only": True} if address.startswith("duckdb:") else {}))
    except Exception as error:  # Each driver has errors of its own, and some quote the address.
        reason = hidden(str(error).strip().partition("\n")[0], address)
        raise SuiteError(f"Can't connect to the database: {reason}") from None
    try:
        yield [_table(connection, name) for name in names]
    finally:
        connection.disconnect()


def _table(connection: "BaseBackend", name: str) -> TableLike:
    within, _, own = name.rpartition(".")
    try:
        table: TableLike = connection.table(own, database=within or None)
    except Exception as error:
        raise SuiteError(f"Can't open the table {shown(name)} in the database ({type(error).__name__}).") from error
    return table
