"""The way in for an experiment's rows, or for its exposures and events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Unpack

from suite.ab.analysis.conclusion import conclude
from suite.ab.analysis.history import day_by_day
from suite.ab.design.metric_list import Given, MetricList
from suite.ab.design.options import Design, Options, design_of, is_schedule, refuse_unknown, with_options
from suite.ab.metrics import Metric
from suite.ab.posteriors.ready import MODELS
from suite.ab.reduction import relations
from suite.ab.reduction.allocation import stages_of
from suite.ab.reduction.experiment import Experiment
from suite.ab.reduction.opening import observed
from suite.ab.reduction.question import Question
from suite.ab.result import ExperimentResult
from suite.core.arguments import fraction, whole
from suite.core.checks import Check
from suite.core.errors import NotApplicable, SuiteError, listing, shown
from suite.core.files import Sheet, file_of, is_path
from suite.core.names import candidates, label, match, option
from suite.data import TableLike

MAX_METRICS = 1000


@with_options()
def analyze(
    table: TableLike,
    arm: str,
    metrics: Given | Sequence[Given],
    *,
    unit: str | None = None,
    by: str | None = None,
    covariates: Given | Sequence[Given] = (),
    time: str | None = None,
    exposures: TableLike | None = None,
    until: str | date | float | None = None,
    dayfirst: bool | None = None,
    cap: float | Mapping[str, float] | None = None,
    models: Mapping[str, str] | None = None,
    encoding: str | None = None,
    sheet: Sheet = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """Analyse an experiment from its rows, or from its exposures and events.

    Args:
        table: A file's path, a glob of Parquet files, a frame or an Ibis table. Partitions on Dask and tables in a
            warehouse are reduced where they are. With ``exposures``, it holds the events.
        arm: The column that names each row's arm.
        metrics: Columns, ratios such as 'clicks/views' or 'sum(clicks)/sum(views)', per-unit figures such as
            'sum(revenue)' or 'count()', quantiles such as 'p95(load_ms)', ``EventMetric`` objects, or the path of a
            TOML file that lists metrics. The first decides.
        unit: The column of what was randomised. A unit's rows count as one observation.
        by: A column of segments.
        covariates: Columns of numbers or labels from before the experiment, which reduce the noise. With ``exposures``,
            also ``EventMetric`` objects whose window ends by day 0.
        time: A column of dates or times, for the result day by day, and to compare arms within periods if their shares
            change. With ``exposures``, both tables have it.
        exposures: A table with the columns of ``unit``, ``arm`` and ``time``, and any of ``by`` and ``covariates``. A
            unit's first exposure starts its clock.
        until: With ``exposures``, the moment at which the data ends. The default is the last time in either table.
        dayfirst: Settles dates such as 01/02/2024.
        cap: A quantile of the values that aren't 0, at which to cap large ones, for every numeric metric or by metric.
        models: By metric, a ready PyMC model: 'hurdle-lognormal', 'hurdle-gamma' or 'negative-binomial'.
        **options: The options that every analysis shares, which ``Options`` lists.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16. It applies to the exposures too.
        sheet: A workbook's sheet, by name or position. The sheet of exposures is found by its columns.

    Returns:
        The verdict, the checks and the summary, with any segments and history.

    Raises:
        SuiteError: If a column is absent or unreadable, under two arms have values, the exposures and events don't fit
            each other, a window is longer than the data, an option is not valid, or PyMC's sampler fails its checks.
        TooLarge: If there are over 200 arms, 1,000 metrics or 5,000 segments.
        NotApplicable: If a prior on lift meets a mean that may be 0 or less, the covariates determine a metric, no
            period holds every arm, or a ready model doesn't suit its metric.

    Examples:
        >>> import pandas as pd
        >>> from suite import ab
        >>> users = pd.DataFrame({"variant": ["old", "new"] * 400, "bought": [0, 1, 0, 0, 1, 1, 0, 0] * 100})
        >>> ab.analyze(users, "variant", "bought").verdict.winner
        'new'
    """
    refuse_unknown(options)
    listed = MetricList.of(metrics, covariates)
    options["guardrails"] = {**listed.settings["guardrail"], **(options.get("guardrails") or {})}
    options["lower_is_better"] = listed.marked("lower_is_better", options.get("lower_is_better"))
    options["higher_is_better"] = listed.marked("higher_is_better", options.get("higher_is_better"))
    guarded = [label(x) for x in options["guardrails"] or {} if not candidates(x, listed.metrics)]
    names, size = [*listed.metrics, *guarded], options.get("final_size")
    whole(len(names), "The number of metrics", 1, MAX_METRICS)
    question = Question(
        label(arm),
        [*listed.metrics.values(), *guarded],
        None if unit is None else label(unit),
        None if by is None else label(by),
        [*listed.covariates.values()],
        None if time is None else label(time),
        dayfirst,
        until,
        _caps(listed.settings["cap"], names) | _caps(cap, names),
        _models(listed.settings["model"], names) | _models(models, names),
        None if size is None else whole(size, "final_size", 1),
    )
    if exposures is not None and is_path(exposures):
        exposures = file_of(exposures, encoding)
        encoding = encoding if is_path(table) else None
    with observed(file_of(table, encoding, sheet), question, exposures) as observations:
        experiment = Experiment(observations, question, split := options.get("split"))
        if time and is_schedule(split):
            options["split"] = None
        design = replace(design_of(experiment.arms, names, options), ramp=stages_of(split, experiment.arms))
        measured = experiment.metrics()
        for metric, formula in zip(measured, experiment.formulas, strict=True):
            _refuse_unusable(metric, bool(formula.bottom or formula.share), experiment, design)
        among, lost = relations.means_among(experiment, measured, design)
        design = replace(design, among=among).following(
            names[0], relations.followers(experiment, measured, design.undirected)
        )
        checks = [*experiment.checks, *experiment.left_out(measured, among), *lost, *_windows(measured)]
        allocation = experiment.allocation
        history = day_by_day(experiment, allocation, design) if allocation else None
        segments = experiment.segments() if by else []
    result = conclude(measured, design, checks, allocation.check() if allocation else None, by, segments)
    return replace(result, source=experiment.title, history=history)


def _caps(cap: float | Mapping[str, float] | None, names: Sequence[str]) -> dict[str, float]:
    if isinstance(cap, Mapping):
        return {match(name, names, "metric", "in cap"): fraction(quantile, "cap") for name, quantile in cap.items()}
    return {} if cap is None else dict.fromkeys(names, fraction(cap, "cap"))


def _models(models: Mapping[str, str] | None, names: Sequence[str]) -> dict[str, str]:
    if not isinstance(models, Mapping | None):
        raise SuiteError(f"models must be a dict such as {{'revenue': 'hurdle-lognormal'}}, not {shown(models)}.")
    return {match(x, names, "metric", "in models"): option(y, MODELS, "model") for x, y in (models or {}).items()}


def _refuse_unusable(metric: Metric, derived: bool, experiment: Experiment, design: Design) -> None:
    name = shown(metric.name)
    for arm, waiting in metric.waiting.items():
        if experiment.allocation and waiting == experiment.allocation.entered[:, experiment.arms.index(arm)].sum():
            raise SuiteError(
                f"The window of {name} is longer than the data of arm {shown(arm)}: all its units are still waiting. "
                "Shorten the window, or wait."
            )
    if experiment.allocation and not metric.arms:
        raise NotApplicable(
            f"No period has values of {name} in every arm, so a difference between the arms can't be told from a "
            f"change over time. {experiment.allocation.check().message}"
        )
    metric.refuse_empty_arms(design)
    if metric.model and derived:
        raise NotApplicable(
            f"A ready model takes one value for each unit, and {name} is a ratio, a quantile or a mean of several "
            "rows. Model a figure such as sum(revenue) or count()."
        )
    if metric.model and metric.period_counts is not None and len(metric.period_counts) > 1:
        raise NotApplicable(f"A ready model can't compare {name} within periods, and the split changed. Leave it out.")


def _windows(metrics: Sequence[Metric]) -> list[Check]:
    """How many units each window still keeps out."""
    counts: dict[int, list[str]] = {}
    for metric in (metric for metric in metrics if metric.waiting):
        counts.setdefault(sum(metric.waiting.values()), []).append(metric.name)
    parts = [f"{count:,} for {listing(names, 5)}" for count, names in counts.items() if count]
    message = f"Units are waiting for their window to close, and don't count yet: {'; '.join(parts)}."
    return [Check("windows", True, message if parts else "Every unit's window has closed.")] if counts else []
