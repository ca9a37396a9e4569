"""``suite cluster``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import suite
from suite.cli import components
from suite.cli.common import Encoding, Json, Missing, Report, Seed, Sheet, protect
from suite.cli.components import Categorical, Column, Counts, Covariance, File, Gaussian, MaxIter, Restarts, Save
from suite.core.files import file_of


def cluster(
    file: File,
    k: Annotated[str, Option("--k", "-k", help="The number of clusters, or a range to choose from by BIC.")] = "1-6",
    column: Column = None,
    categorical: Categorical = None,
    counts: Counts = None,
    gaussian: Gaussian = None,
    covariate: Annotated[list[str] | None, Option(metavar="COL", help="A column that predicts the cluster.")] = None,
    weights: Annotated[str | None, Option(metavar="COL", help="How many times each row counts.")] = None,
    missing: Missing = None,
    covariance: Covariance = "full",
    restarts: Restarts = None,
    max_iter: MaxIter = 2000,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table with its clusters: .csv, .xlsx or .parquet.")
    ] = None,
    save: Save = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find clusters in a table of numbers, labels or both. Cells may be empty."""
    protect([file], out, save, report)
    tried, table = components.sizes(k), file_of(file, encoding, sheet)
    fit = suite.em.fit_mixture(
        table,
        tried,
        columns=components.modelled(column, counts, gaussian),
        covariance=covariance,
        categorical=categorical,
        counts=counts,
        gaussian=gaussian,
        covariates=covariate,
        weights=weights,
        missing=missing,
        restarts=restarts,
        max_iter=max_iter,
        rng=seed,
    )
    if out:
        wanted = suite.data.Wanted(fit.model.columns, carry=True, glance=True)
        components.write_labelled(table, wanted, "cluster", fit.model.responsibilities(table), None, out)
    if save:
        fit.save(save)
    components.show(fit, as_json, report)
