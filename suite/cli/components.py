"""What ``suite cluster`` and ``suite regimes`` share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import suite
from suite.cli.common import say
from suite.core.errors import SuiteError, shown
from suite.core.files import FilePath

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from suite.data import Wanted
    from suite.em.results import ComponentFit

File = Annotated[Path, Argument(help="A table: CSV, TSV, gzip, Parquet or xlsx.")]
Column = Annotated[list[str] | None, Option(metavar="COL", help="A column to use. Repeat it. Default: all.")]
Categorical = Annotated[list[str] | None, Option(metavar="COL", help="A column whose numbers are labels.")]
Counts = Annotated[list[str] | None, Option(metavar="COL", help="A column of Poisson counts.")]
Gaussian = Annotated[
    list[str] | None, Option(metavar="COL", help="A column of measurements, though it has few values.")
]
Covariance = Annotated[str, Option(help="full, diagonal, tied or spherical.")]
Restarts = Annotated[int | None, Option(help="The starts to try for each k. Default: up to 10, until they agree.")]
MaxIter = Annotated[int, Option(help="The most iterations of EM.")]
Save = Annotated[Path | None, Option(metavar="FILE.suite", help="Save the fit, for suite.load.")]


def sizes(k: str) -> range:
    """'3' or '1-6'."""
    if not (found := re.fullmatch(r"\s*(\d{1,9})(?:\s*(?:-|\.\.|:)\s*(\d{1,9}))?\s*", k)):
        raise SuiteError(f"--k takes a number such as 3 or a range such as 1-6, not {shown(k)}.")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def modelled(column: list[str] | None, counts: list[str] | None, gaussian: list[str] | None) -> list[str] | None:
    """The columns that were asked for, or None for all."""
    return [*column, *(counts or ()), *(gaussian or ())] if column else None


def write_labelled(
    table: FilePath, wanted: "Wanted", noun: str, shares: "pd.DataFrame", labels: "pd.Series[int] | None", out: Path
) -> None:
    """The table as it was typed, with each row's label, by default its likeliest, and that label's probability."""
    import numpy as np
    import pandas as pd

    from suite.data.table.reading import stream
    from suite.data.writing import extended

    def chunks() -> "Iterator[pa.Table]":
        for chunk in stream(table, wanted):
            suffix, found = "", shares.loc[chunk.rows].to_numpy()
            while {f"{noun}{suffix}", f"{noun}_probability{suffix}"} & set(chunk.titles):
                suffix += "_new"
            own = found.argmax(axis=1) if labels is None else labels.loc[chunk.rows].to_numpy()
            chances = np.minimum(found[np.arange(len(own)), own], 1)  # Rounding can leave a smoothed one above 1.
            added = {f"{noun}{suffix}": own, f"{noun}_probability{suffix}": chances}
            yield extended(chunk.carried, pd.DataFrame(added))

    suite.data.write_table(chunks(), out)


def show(
    fit: "ComponentFit",
    as_json: bool,
    report: Path | None,
    more: Mapping[str, object] | None = None,
    tables: "Mapping[str, pd.DataFrame] | None" = None,
    notes: Sequence[str] = (),
) -> None:
    """Write the report, then print the fit. A command may have ``more`` for programs, and ``tables`` for people."""
    from suite.core.display import cell
    from suite.em.describing import pages

    if report:
        fit.report(report)
    effects = fit.coefficients() if fit.model.logit and fit.model.logit.parameter_count else None
    if as_json:
        figures = ("log_likelihood", "bic", "aic", "icl", "entropy", "converged", "candidates")
        data = {"k": fit.model.k, "summary": fit.summary()} | {name: getattr(fit, name) for name in figures}
        data |= {"sizes": fit.sizes(), "profiles": fit.profiles(), "parameters": fit.parameters()}
        say("", data | {"coefficients": effects, **(more or {}), "checks": fit._all_checks()}, True)
        return
    listed = {"Sizes": pages.size_table(fit.model, fit.sizes())}
    if effects is not None:
        against = "component 0" if fit.model.noun == "component" else "staying"
        listed[f"Covariates, against {against}"] = pages.coefficient_table(effects)
    listed |= {**(tables or {}), "Fit statistics": pages.candidate_table(fit.candidates)}
    texts = [
        f"{title}:\n" + x.reset_index(drop=not any(x.index.names)).map(cell).to_string(index=False, max_rows=40)
        for title, x in listed.items()
    ]
    say("\n\n".join(filter(None, [repr(fit), *texts, "\n".join(notes), f"Report: {report}" * bool(report)])), {}, False)
