"""``suite regimes``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import suite
from suite.cli import components
from suite.cli.common import Encoding, Json, Missing, Report, Seed, Sheet, protect
from suite.cli.components import Categorical, Column, Counts, Covariance, File, Gaussian, MaxIter, Restarts, Save
from suite.core.errors import SuiteError, shown
from suite.core.files import file_of


def regimes(
    file: File,
    k: Annotated[str, Option("--k", "-k", help="The number of regimes, or a range to choose from by BIC.")] = "1-5",
    column: Column = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The column that orders the steps. Default: one of dates or years.")
    ] = None,
    file_order: Annotated[
        bool, Option("--file-order", help="Take the rows as they come, though their times repeat.")
    ] = False,
    sequence: Annotated[str | None, Option(metavar="COL", help="The column that tells sequences apart.")] = None,
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")] = None,
    emission: Annotated[str, Option(help="auto, gaussian, poisson or categorical, for every column.")] = "auto",
    categorical: Categorical = None,
    counts: Counts = None,
    gaussian: Gaussian = None,
    covariate: Annotated[list[str] | None, Option(metavar="COL", help="A column that predicts the moves.")] = None,
    missing: Missing = None,
    covariance: Covariance = "full",
    restarts: Restarts = None,
    max_iter: MaxIter = 2000,
    forecast: Annotated[int | None, Option(metavar="N", help="Predict so many steps after each sequence.")] = None,
    future: Annotated[Path | None, Option(metavar="FILE", help="The covariates at each step of the forecast.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table with its regimes: .csv, .xlsx or .parquet.")
    ] = None,
    save: Save = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find the regimes behind a series, or several, with a hidden Markov model. Each row is one step."""
    from suite.cli import series
    from suite.core.arguments import whole
    from suite.em.describing import pages

    protect([file, future], out, save, report)
    if time and file_order:
        raise SuiteError("Give --time or --file-order, not both.")
    if forecast is not None:
        whole(forecast, "--forecast", 1)
    if bool(future) != bool(forecast and covariate):
        needed = {"--forecast N": forecast, "--covariate COL": covariate, "--future FILE": future}
        lacking = " and ".join(name for name, given in needed.items() if not given)
        raise SuiteError(f"A forecast with covariates also needs {lacking}.")
    tried, table = components.sizes(k), file_of(file, encoding, sheet)
    columns, told = (
        components.modelled(column, counts, gaussian),
        [*(categorical or ()), *(counts or ()), *(gaussian or ())],
    )
    named = series.Named(columns, told, covariate or [], time, sequence, file_order, dayfirst)
    found = series.read(table, named, missing or ())
    fit = suite.em.fit_hmm(
        table,
        tried,
        emission,
        columns=found.columns,
        sequence=sequence,
        time=found.time,
        dayfirst=dayfirst,
        missing=missing,
        covariance=covariance,
        categorical=categorical,
        counts=counts,
        gaussian=gaussian,
        covariates=covariate,
        restarts=restarts,
        max_iter=max_iter,
        rng=seed,
    )
    model, stays = fit.model, fit.dwell_times()
    ahead = model.forecast(table, forecast, future=future and file_of(future, encoding, None)) if forecast else None
    if out:
        wanted = suite.data.Wanted(model.columns, carry=True, glance=True, steps=not (found.time or sequence))
        components.write_labelled(table, wanted, "regime", model.smooth(table), model.viterbi(table), out)
    if save:
        fit.save(save)
    turned = [check.message for check in fit.checks if check.name == "order" and check.passed]
    notes = (
        [note for note in found.notes if not (turned and note == series.BY_ROW)]
        + turned
        + [
            f"{shown(name)} was read as a measurement. If it holds counts, add --counts {shown(name)}."
            for name in found.whole
            if name in model._layout.measures and emission == "auto" and not gaussian
        ][:1]
    )
    tables = {"Dwell times, in steps": pages.stay_table(stays)} if model.k > 1 else {}
    tables |= {} if ahead is None else {"Forecast": ahead.round({f"state {j}": 3 for j in range(model.k)})}
    more = {"time": found.time, "columns": model.columns, "dwell_times": stays, "forecast": ahead, "notes": notes}
    components.show(fit, as_json, report, more, tables, notes)
