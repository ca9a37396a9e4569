"""``suite ab``."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import suite
from suite.cli.common import (
    Alpha,
    Encoding,
    Json,
    Planned,
    Report,
    Seed,
    Sheet,
    finish,
    number,
    numbers,
    pairs,
    plain,
    protect,
)
from suite.core.errors import SuiteError
from suite.core.files import file_of

if TYPE_CHECKING:
    import pandas as pd

    from suite.ab import ExperimentResult
    from suite.ab.design.options import Options, Split
    from suite.data import TableLike


def _column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=text)


def ab(
    file: Annotated[Path, Argument(help="A CSV, TSV, gzip, Parquet or xlsx file of rows, events or counts.")],
    arm: Annotated[str, _column("The column that names each row's arm.")],
    metric: Annotated[
        list[str] | None,
        _column("A column, 'clicks/views', 'sum(revenue)' or 'p95(ms)'. Repeat it; the first decides."),
    ] = None,
    metrics: Annotated[Path | None, Option(metavar="FILE.toml", help="A list of metrics, after any --metric.")] = None,
    exposures: Annotated[Path | None, Option(metavar="FILE", help="Who saw which arm when, beside the events.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="With --exposures: when the data ends.")] = None,
    database: Annotated[
        str | None, Option(metavar="URL", help="An Ibis address. The file and --exposures then name its tables.")
    ] = None,
    control: Annotated[str | None, Option(metavar="ARM", help="The arm to measure against.")] = None,
    unit: Annotated[str | None, _column("What was randomised, such as a user id.")] = None,
    planned: Planned = False,
    final_size: Annotated[int | None, Option(help="The planned units in all arms, with any number of looks.")] = None,
    alpha: Alpha = "0.05",
    split: Annotated[
        list[str] | None, Option(metavar="[DAY:]ARM=SHARE", help="The planned split, if not equal, from that day on.")
    ] = None,
    lower_is_better: Annotated[list[str] | None, Option(metavar="METRIC", help="A metric to minimise.")] = None,
    higher_is_better: Annotated[list[str] | None, Option(metavar="METRIC", help="A guardrail that may rise.")] = None,
    guardrail: Annotated[list[str] | None, Option(metavar="METRIC=LOSS", help="A tolerated loss, such as 2%.")] = None,
    equivalence: Annotated[str | None, Option(metavar="LIFT", help="The lift below which nothing matters.")] = None,
    cap: Annotated[float | None, Option(metavar="QUANTILE", help="Cap at this quantile of nonzero values.")] = None,
    by: Annotated[str | None, _column("A column of segments.")] = None,
    covariate: Annotated[list[str] | None, _column("A number or a label from before the experiment.")] = None,
    time: Annotated[str | None, _column("A column of dates or times, for the result day by day.")] = None,
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")] = None,
    successes: Annotated[str | None, _column("For a file of counts, with --trials.")] = None,
    trials: Annotated[str | None, _column("For a file of counts, with --successes.")] = None,
    experiment: Annotated[str | None, _column("For a file of many experiments.")] = None,
    learn_prior: Annotated[Path | None, Option(metavar="FILE", help="With --experiment: save a prior on lift.")] = None,
    prior: Annotated[Path | None, Option(metavar="FILE", help="A saved prior on lift, or a saved Beta.")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="METRIC=MODEL", help="hurdle-lognormal, hurdle-gamma or negative-binomial.")
    ] = None,
    engine: Annotated[str, Option(help="quadrature, or pymc for a summary from its sampler.")] = "quadrature",
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Analyse an experiment and name its winner, if it has one."""
    protect([file, prior, metrics, exposures], report, learn_prior)
    table = file_of(file, encoding, sheet)
    options: Options = {
        "control": control,
        "planned": planned,
        "final_size": final_size,
        "alpha": number(alpha, "--alpha"),
        "split": _split(numbers(split, "--split"), bool(time)),
        "lower_is_better": lower_is_better or [],
        "higher_is_better": higher_is_better or [],
        "guardrails": numbers(guardrail, "--guardrail"),
        "equivalence": None if equivalence is None else number(equivalence, "--equivalence"),
        "prior": suite.load(prior) if prior else None,
        "engine": engine,
        "rng": seed,
    }
    if bool(successes) != bool(trials) or bool(metric or metrics) == bool(trials):
        raise SuiteError(
            "Give --metric or --metrics for a file of rows, or --successes and --trials for one of counts."
        )
    of_one: dict[str, object] = {
        "--unit": unit,
        "--cap": cap,
        "--by": by,
        "--covariate": covariate,
        "--time": time,
        "--model": model,
    }
    of_one |= {"--metrics": metrics, "--exposures": exposures, "--until": until, "--database": database}
    if (experiment or trials) and (
        given := [*filter(of_one.get, of_one), *["a second --metric"] * (len(metric or ()) > 1)]
    ):
        raise SuiteError(f"{' and '.join(given)} need{'s' * (len(given) == 1)} the rows of one experiment.")
    if learn_prior and not experiment:
        raise SuiteError("--learn-prior needs a file of many experiments, and --experiment.")
    if experiment:
        first = metric[0] if metric else None
        many = suite.ab.analyze_many(
            table, experiment, arm, successes=successes, trials=trials, metric=first, **options
        )
        if learn_prior:
            suite.ab.learn_prior(many).save(learn_prior)
        finish(many, {"summary": many.summary(), "verdicts": many.verdicts, "checks": many.checks}, as_json, report)
    elif successes and trials:
        counts = suite.ab.from_counts(table, arm=arm, successes=successes, trials=trials, **options)
        show(counts, as_json, report)
    else:
        with _tables(database, file, exposures) as (rows, exposed):
            result = suite.ab.analyze(
                rows,
                arm,
                [*(metric or ()), *filter(None, [metrics])],
                unit=unit,
                by=by,
                covariates=covariate or (),
                time=time,
                exposures=exposed,
                until=until,
                dayfirst=dayfirst,
                cap=cap,
                models=pairs(model, "--model"),
                encoding=encoding,
                sheet=sheet,
                **options,
            )
        show(result, as_json, report)


@contextmanager
def _tables(
    database: str | None, file: Path, exposures: Path | None
) -> Iterator[tuple["TableLike", "TableLike | None"]]:
    if database is None:
        yield file, exposures
        return
    from suite.cli.databases import tables_in

    with tables_in(database, [str(name) for name in (file, exposures) if name]) as tables:
        yield tables[0], tables[1] if exposures else None


def _split(shares: dict[str, float], timed: bool) -> "Split":
    """Shares by arm, or by day and then arm. An arm's own name may hold a colon, but a day has a digit."""
    dated = [re.fullmatch(r"([^:]*\d[^:]*):(.+)", name) for name in shares]
    if not any(dated) or not (timed or all(dated)) or len({found[1] for found in dated if found}) == len(dated):
        return shares
    schedule: dict[str, dict[str, float]] = {}
    for found, (name, share) in zip(dated, shares.items(), strict=True):
        if not found:
            raise SuiteError(f"Some of --split name a day, so all must: write DAY:{name}=SHARE.")
        schedule.setdefault(found[1], {})[found[2]] = share
    return schedule


def experiment_data(result: "ExperimentResult") -> tuple[dict[str, object], list["pd.DataFrame"]]:
    """One experiment's result for programs, and its further tables for people."""
    from suite.ab.page import has_scorecard, readable_segments

    verdict = plain(result.verdict) | {"text": result.verdict.text}
    data, tables = {"summary": result.summary(), "verdict": verdict, "checks": result.checks}, []
    if has_scorecard(result):
        data["scorecard"] = result.scorecard()
    if any(metric.waiting for metric in result.metrics):
        data["waiting"] = result.waiting
    if any(result.variance_saved.values()):
        data["variance_saved"] = result.variance_saved
    if result.segmentation:
        data["segments"] = result.segments
        tables.append(readable_segments(result))
    if result.history is not None:
        data["history"] = result.history
        deciding = result.history[result.history["metric"] == result.metrics[0].name]
        tables.append(
            deciding[deciding["arm"] != result.control][["day", "arm", "n", "lift", "p_beats_control", "outcome"]]
        )
    return data, tables


def show(result: "ExperimentResult", as_json: bool, report: Path | None) -> None:
    data, tables = experiment_data(result)
    finish(result, data, as_json, report, tables)
