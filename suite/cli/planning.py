"""``suite plan``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Alpha, Encoding, Json, Planned, Report, Sheet, finish, number, numbers, protect
from suite.core.errors import SuiteError


def plan(
    file: Annotated[Path | None, Argument(help="A past table to take the baseline from, with --metric.")] = None,
    baseline: Annotated[str | None, Option(metavar="NUMBER", help="The control's rate, or its mean.")] = None,
    lift: Annotated[
        str | None, Option(metavar="NUMBER", help="The smallest relative change worth finding, such as 5%.")
    ] = None,
    size: Annotated[int | None, Option(help="In place of --lift: observations in all arms together.")] = None,
    sd: Annotated[float | None, Option(help="The standard deviation, for a metric that isn't a rate.")] = None,
    power: Annotated[float, Option(help="The chance of naming the winner.")] = 0.8,
    arms: Annotated[int, Option(help="How many arms, the control included.")] = 2,
    per_day: Annotated[float | None, Option(help="Daily traffic to all arms together.")] = None,
    planned: Planned = False,
    looks: Annotated[str | None, Option(metavar="any", help="Plan a final size, with any number of looks.")] = None,
    alpha: Alpha = "0.05",
    split: Annotated[list[str] | None, Option(metavar="ARM=SHARE", help="An unequal split. Repeat it.")] = None,
    variance_saved: Annotated[str, Option(metavar="SHARE", help="What covariates will remove, such as 30%.")] = "0",
    cluster_size: Annotated[float | None, Option(help="Observations in each randomised unit, with --icc.")] = None,
    icc: Annotated[float | None, Option(help="The correlation within a cluster.")] = None,
    metric: Annotated[str | None, Option(metavar="COLUMN", help="The past table's metric, or a TOML list.")] = None,
    unit: Annotated[str | None, Option(metavar="COLUMN", help="What will be randomised, in the past table.")] = None,
    covariate: Annotated[list[str] | None, Option(metavar="COLUMN", help="A past column to adjust for.")] = None,
    exposures: Annotated[Path | None, Option(metavar="FILE", help="For past events: each unit's start.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="With --exposures: the times in both.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Work out how large an experiment must be and how long it will take, or the smallest lift that it can find."""
    protect([file, exposures], report)
    if bool(file) == bool(baseline) or bool(file) != bool(metric):
        raise SuiteError("Give either --baseline, or a past table and its --metric.")
    found = suite.ab.plan(
        file or number(baseline or "", "--baseline"),
        None if lift is None else number(lift, "--lift"),
        size=size,
        sd=sd,
        power=power,
        arms=arms,
        per_day=per_day,
        planned=planned,
        looks=looks,
        alpha=number(alpha, "--alpha"),
        split=numbers(split, "--split") or None,
        variance_saved=number(variance_saved, "--variance-saved"),
        cluster_size=cluster_size,
        icc=icc,
        metric=metric,
        unit=unit,
        covariates=covariate or (),
        time=time,
        exposures=exposures,
        encoding=encoding,
        sheet=sheet,
    )
    finish(found, {"summary": found.summary()}, as_json, report)
