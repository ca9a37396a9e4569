"""The way in for an experiment's rows, or for its exposures and events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from suite.ab.analysis.conclusion import conclude
from suite.ab.analysis.history import day_by_day
from suite.ab.design.options import Options, design_of, is_schedule, refuse_unknown, with_options
from suite.ab.reduction import relations
from suite.ab.reduction.experiment import Experiment
from suite.ab.reduction.expressions import terms_of
from suite.ab.result import ExperimentResult
from suite.core.arguments import fraction
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, candidates, label, match
from suite.data import TableLike, Wanted
from suite.data.table.partitioned import open_parts


@with_options()
def analyze(
    table: TableLike,
    arm: str,
    metrics: str | Sequence[str],
    *,
    unit: str | None = None,
    by: str | None = None,
    covariates: str | Sequence[str] = (),
    time: str | None = None,
    dayfirst: bool | None = None,
    cap: float | Mapping[str, float] | None = None,
    encoding: str | None = None,
    sheet: Sheet = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """Analyse an experiment from its rows.

    Args:
        table: A file's path, a glob of Parquet files or a frame. Partitions on Dask are reduced where they are.
        arm: The column that names each row's arm.
        metrics: Columns, ratios such as 'clicks/views', or per-unit figures such as 'sum(revenue)'. The first decides.
        unit: The column of what was randomised. A unit's rows count as one observation.
        by: A column of segments.
        covariates: Numeric columns from before the experiment, which reduce the noise.
        time: A column of dates, for the result day by day, and to compare arms within periods if their shares change.
        dayfirst: Settles dates such as 01/02/2024.
        cap: A quantile of the values that aren't 0, at which to cap large ones, for every numeric metric or by metric.
        **options: The options that every analysis shares, which ``Options`` lists.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The verdict, the checks and the summary, with any segments and history.

    Raises:
        SuiteError: If a column is absent or unreadable, under two arms have values, an option is not valid, or PyMC's
            sampler fails its checks.
        TooLarge: If there are over 200 arms or 5,000 segments.
        NotApplicable: If a prior on lift meets a mean that may be 0 or less, the covariates determine a metric, or no
            period holds every arm.

    Examples:
        >>> import pandas as pd
        >>> from suite import ab
        >>> users = pd.DataFrame({"variant": ["old", "new"] * 400, "bought": [0, 1, 0, 0, 1, 1, 0, 0] * 100})
        >>> ab.analyze(users, "variant", "bought").verdict.winner
        'new'
    """
    refuse_unknown(options)
    names = list(dict.fromkeys(map(label, as_list(metrics))))
    if not names:
        raise SuiteError("Name at least one metric.")
    names += [name for name in options.get("guardrails") or {} if not candidates(name, names)]
    if isinstance(cap, Mapping):
        caps = {match(name, names, "metric", "in cap"): fraction(quantile, "cap") for name, quantile in cap.items()}
    else:
        caps = {} if cap is None else dict.fromkeys(names, fraction(cap, "cap"))
    adjusters = [label(name) for name in as_list(covariates)]
    arm, groups = label(arm), [label(name) for name in (arm, by) if name is not None]
    keys, terms = [label(name) for name in (unit, time) if name is not None], {x: terms_of(x) for x in names}
    wanted = Wanted(keys, [*adjusters, *names], {*names} - {*keys, *groups, *adjusters}, groups=groups, terms=terms)
    with open_parts(file_of(table, encoding, sheet), wanted) as opened:
        split = options.get("split")
        experiment = Experiment(opened, arm, names, unit, adjusters, caps, by, time, dayfirst, split)
        if time and is_schedule(split):
            options["split"] = None
        design = design_of(experiment.arms, names, options)
        measured = experiment.metrics()
        for metric in measured:
            if experiment.allocation and not metric.arms:
                raise NotApplicable(
                    f"No period has values of {shown(metric.name)} in every arm, so a difference between the arms "
                    f"can't be told from a change over time. {experiment.allocation.check().message}"
                )
            metric.refuse_empty_arms(design)
        among, lost = relations.means_among(experiment, measured, design)
        design = replace(design, among=among).following(
            names[0], relations.followers(experiment, measured, design.undirected)
        )
        checks = [*experiment.checks, *experiment.left_out(measured, among), *lost]
        source, allocation = Path(opened.name).name if opened.index is None else "a DataFrame", experiment.allocation
        history = day_by_day(experiment, allocation, design) if allocation else None
        segments = experiment.segments() if by else []
    result = conclude(measured, design, checks, allocation.check() if allocation else None, by, segments)
    return replace(result, source=source, history=history)
