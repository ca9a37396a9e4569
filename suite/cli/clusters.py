"""``suite cluster``."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Missing, Report, Seed, Sheet, finish, protect
from suite.core.errors import SuiteError, shown
from suite.core.files import FilePath, file_of

if TYPE_CHECKING:
    import pyarrow as pa


def cluster(
    file: Annotated[Path, Argument(help="A table: CSV, TSV, gzip, Parquet or xlsx.")],
    k: Annotated[str, Option("--k", "-k", help="The number of clusters, or a range to choose from by BIC.")] = "1-6",
    column: Annotated[list[str] | None, Option(metavar="COL", help="A column to use. Repeat it. Default: all.")] = None,
    categorical: Annotated[list[str] | None, Option(metavar="COL", help="A column whose numbers are labels.")] = None,
    counts: Annotated[list[str] | None, Option(metavar="COL", help="A column of Poisson counts.")] = None,
    weights: Annotated[str | None, Option(metavar="COL", help="How many times each row counts.")] = None,
    missing: Missing = None,
    covariance: Annotated[str, Option(help="full, diagonal, tied or spherical.")] = "full",
    restarts: Annotated[int, Option(help="The starts to try for each k.")] = 10,
    max_iter: Annotated[int, Option(help="The most iterations of EM.")] = 2000,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table with its clusters: .csv, .xlsx or .parquet.")
    ] = None,
    save: Annotated[Path | None, Option(metavar="FILE.suite", help="Save the fit, for suite.load.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find clusters in a table of numbers, labels or both. Cells may be empty."""
    protect([file], out, save, report)
    if not (found := re.fullmatch(r"\s*(\d{1,9})(?:\s*(?:-|\.\.|:)\s*(\d{1,9}))?\s*", k)):
        raise SuiteError(f"--k takes a number such as 3 or a range such as 1-6, not {shown(k)}.")
    table = file_of(file, encoding, sheet)
    fit = suite.em.fit_mixture(
        table,
        range(int(found[1]), int(found[2] or found[1]) + 1),
        columns=[*column, *(counts or ())] if column else None,
        covariance=covariance,
        categorical=categorical,
        counts=counts,
        weights=weights,
        missing=missing,
        restarts=restarts,
        max_iter=max_iter,
        rng=seed,
    )
    if out:
        suite.data.write_table(_labelled(table, fit.model), out)
    if save:
        fit.save(save)
    data = {"k": fit.model.k, "summary": fit.summary()}
    data |= {name: getattr(fit, name) for name in ("log_likelihood", "bic", "converged", "candidates", "checks")}
    finish(fit, data, as_json, report, [fit.candidates.round(1).astype(str)] if len(fit.candidates) > 1 else [])


def _labelled(table: FilePath, model: "suite.em.Mixture") -> "Iterator[pa.Table]":
    """The table as it was typed, with each row's cluster and that cluster's probability."""
    import pandas as pd

    from suite.data.table.reading import stream
    from suite.data.writing import extended

    shares = model.responsibilities(table)
    for chunk in stream(table, suite.data.Wanted(model.columns, carry=True, glance=True)):
        suffix, found = "", shares.loc[chunk.rows].to_numpy()
        while {f"cluster{suffix}", f"cluster_probability{suffix}"} & set(chunk.titles):
            suffix += "_new"
        added = {f"cluster{suffix}": found.argmax(axis=1), f"cluster_probability{suffix}": found.max(axis=1)}
        yield extended(chunk.carried, pd.DataFrame(added))
