"""``suite impute``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Missing, Seed, Sheet, protect, say
from suite.cli.learning import Exclude
from suite.cli.networks import NetworkEncoding, open_network
from suite.core.checks import Check, failures
from suite.core.errors import SuiteError, counted
from suite.core.files import file_of


def impute(
    table: Annotated[Path, Argument(help="A table with empty cells.")],
    out: Annotated[Path, Option(metavar="FILE", help="Write the filled table: .csv, .xlsx or .parquet.")],
    network: Annotated[Path | None, Option(metavar="FILE", help="Use this network, and learn none.")] = None,
    draws: Annotated[int | None, Option(metavar="N", help="Write N random fillings, numbered in 'draw'.")] = None,
    exclude: Exclude = None,
    missing: Missing = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    network_encoding: NetworkEncoding = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fill a table's empty cells from the rest of each row."""
    import pandas as pd

    from suite.graphs.gaussian import rows as measured
    from suite.graphs.inference.imputation import empty_cells
    from suite.graphs.model.network import Model

    protect([table, network], out)
    rows, checks = file_of(table, encoding, sheet), list[Check]()
    if network and (exclude or missing):
        raise SuiteError("--exclude and --missing are for learning a network, so they don't go with --network.")
    if network:
        model = open_network(network, network_encoding)
    else:
        learned = suite.graphs.learn_structure(rows, exclude=exclude or (), missing=missing or (), rng=seed)
        model, checks = learned.fit(rows), list(learned.checks)
    if draws is None:
        filled = model.impute(rows)
    else:
        tables = dict(enumerate(model.impute(rows, draws=draws, rng=seed), 1))
        if "draw" in tables[1]:
            raise SuiteError("The table already has a column 'draw', where the draws would be numbered. Rename it.")
        filled = pd.concat(tables, names=["draw"]).reset_index(0)
    suite.data.write_table(filled, out)
    plain = model.model
    counts = empty_cells(plain, rows) if isinstance(plain, Model) else measured.empty_cells(plain, rows)
    text = f"Filled {counted(sum(counts.values()), 'empty cell')} in {counted(len(counts), 'column')}."
    say(text + failures(checks), {"filled": counts, "checks": checks}, as_json)
