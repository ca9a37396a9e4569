"""The ways in that need no rows: counts and summaries."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, Unpack

import numpy as np

from suite.ab.analysis.conclusion import conclude
from suite.ab.analysis.covariances import COLUMNS, Summary, balance, metric_of, summary_of
from suite.ab.checks import merged_labels
from suite.ab.design.options import Options, design_of, with_options
from suite.ab.metrics import Metric, moments
from suite.ab.result import ExperimentResult
from suite.core.arguments import finite, non_negative, whole
from suite.core.checks import Check
from suite.core.errors import SuiteError, shown, unknown
from suite.core.files import Sheet, file_of
from suite.core.names import Label, label
from suite.data import TableLike, Tally, read_frame
from suite.data.encoding.labels import meanings

Cell = TypeVar("Cell", Tally, Summary)


@with_options()
def from_counts(
    table: Mapping[Any, Sequence[int]] | Mapping[str, Mapping[Any, Sequence[int]]] | TableLike,
    *,
    metric: str = "conversion",
    arm: str = "arm",
    successes: str = "successes",
    trials: str = "trials",
    encoding: str | None = None,
    sheet: Sheet = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """Analyse an experiment from its counts of successes and trials.

    Args:
        table: ``{arm: (successes, trials)}``, or ``{metric: {arm: (successes, trials)}}`` for several metrics, or a
            file's path or a frame, in which rows of the same arm are added.
        metric: What to call a lone metric, unless ``successes`` names another column.
        arm: A table's column of arms.
        successes: A table's column of successes.
        trials: A table's column of trials.
        **options: The options that every analysis shares, which ``Options`` lists.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The verdict, the checks and the summary.

    Raises:
        SuiteError: If a count is impossible, under two arms have trials, an option is not valid, or PyMC's sampler
            fails its checks.
        TooLarge: If there are over 200 arms.
        NotApplicable: If a prior on lift meets a mean that may be 0 or less.

    Examples:
        >>> from suite import ab
        >>> ab.from_counts({"A": (50, 100), "B": (60, 100)}).summary()["p_best"].round(2).tolist()
        [0.08, 0.92]
    """
    counts = file_of(table, encoding, sheet)
    if not isinstance(counts, Mapping):
        frame = read_frame(counts, [arm], numbers=[successes, trials], complete=[arm, successes, trials])
        name = metric if successes == "successes" else successes
        rows = zip(frame[arm], frame[[successes, trials]].to_numpy(), strict=True)
        return from_tallies([(name, raw, binary_tally(raw, pair)) for raw, pair in rows], options, source="counts")
    nested: Mapping[Any, Any] = (
        counts if all(isinstance(arms, Mapping) for arms in counts.values()) else {metric: counts}
    )
    cells = [(label(name), arm, binary_tally(arm, pair)) for name, arms in nested.items() for arm, pair in arms.items()]
    return from_tallies(cells, options, source="counts")


@with_options()
def from_summary(
    table: TableLike,
    *,
    metric: str = "value",
    encoding: str | None = None,
    sheet: Sheet = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """Analyse an experiment from each arm's size, mean and variance.

    Args:
        table: A file's path or a frame, with the columns arm, n, mean and variance (the sample variance), and
            optionally metric. For a ratio, add denominator_mean, denominator_variance and denominator_covariance (with
            the value). For a covariate, add covariate_mean, covariate_variance and covariate_covariance. With both, add
            their cross_covariance. With only one, its covariance may be called covariance. A metric that has neither
            leaves these cells empty.
        metric: What to call the metric, if the table has no such column.
        **options: The options that every analysis shares, which ``Options`` lists.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The verdict, the checks and the summary.

    Raises:
        SuiteError: If a column is absent, a figure is impossible, an option is not valid, or PyMC's sampler fails its
            checks.
        TooLarge: If there are over 200 arms.
        NotApplicable: If a prior on lift meets a mean that may be 0 or less, or a covariate determines its metric.

    Examples:
        >>> import pandas as pd
        >>> from suite import ab
        >>> table = pd.DataFrame({"arm": ["old", "new"], "n": 900, "mean": [412, 380], "variance": 9000})
        >>> ab.from_summary(table, metric="latency", lower_is_better=True).verdict.winner
        'new'
    """
    figures = ["n", "mean", "variance"]
    frame = read_frame(
        file_of(table, encoding, sheet),
        numbers=[*figures, *COLUMNS],
        optional=["metric", *COLUMNS],
        complete=["metric", "arm", "n"],
    )
    for column in (x for x in map(str, frame) if x not in COLUMNS and re.search(r"(?i)denom|covar|^cov(\b|_)", x)):
        raise unknown("column", column, COLUMNS, "among the summaries")  # Ignoring it would change the metric.
    names = frame["metric"] if "metric" in frame else [metric] * len(frame)
    further = frame.reindex(columns=COLUMNS).to_numpy(float).tolist()
    cells = [
        (name, arm, summary_of(name, arm, summary_tally(arm, *row), dict(zip(COLUMNS, more, strict=True))))
        for name, arm, row, more in zip(names, frame["arm"], frame[figures].to_numpy(), further, strict=True)
    ]
    summaries, labels = _added(cells)
    metrics = [metric_of(name, arms) for name, arms in summaries.items()]
    return _concluded(metrics, labels, options, "summaries", balance(summaries))


def binary_tally(arm: Label, pair: object) -> Tally:
    """One arm's (successes, trials), checked."""
    if isinstance(pair, str | Mapping | set) or not isinstance(pair, Iterable) or len(pair := list(pair)) != 2:
        raise SuiteError(f"Arm {shown(arm)} needs (successes, trials), not {shown(pair)}.")
    successes, trials = (
        whole(x, f"The {name} of arm {shown(arm)}") for x, name in zip(pair, ("successes", "trials"), strict=True)
    )
    if successes > trials:
        raise SuiteError(
            f"Arm {shown(arm)} has {successes:,} successes in {trials:,} trials. The order is (successes, trials)."
        )
    return Tally.binary(successes, trials)


def summary_tally(arm: Label, n: float, mean: float, variance: float) -> Tally:
    """One arm's n, mean and variance, checked. A single value has no variance, and an empty arm no mean."""
    if not (count := whole(n, f"n of arm {shown(arm)}")):
        return Tally()
    spread = non_negative(variance, f"The variance of arm {shown(arm)}") if count > 1 else 0.0
    return moments(count, finite(mean, f"The mean of arm {shown(arm)}"), spread)


def from_tallies(
    cells: Sequence[tuple[str, Label, Tally]], options: Options, summarised: bool = False, source: str = ""
) -> ExperimentResult:
    """Analyse (metric, arm, tally) cells. Cells of the same metric and arm are added."""
    tallies, labels = _added(cells)
    return _concluded([Metric(name, arms, summarised) for name, arms in tallies.items()], labels, options, source)


def _added(cells: Sequence[tuple[str, Label, Cell]]) -> tuple[dict[str, dict[Label, Cell]], Mapping[Label, Label]]:
    """The sum of each metric's cells in each arm, and the arm that each spelling stands for."""
    cells = [(name, arm.item() if isinstance(arm, np.generic) else arm, values) for name, arm, values in cells]
    labels = meanings({arm: values.n for _, arm, values in cells})
    if unnamed := [arm for _, arm, _ in cells if arm not in labels]:
        raise SuiteError(f"The arm {shown(unnamed[0])} stands for an empty cell. Name it, or leave its rows out.")
    sums: dict[str, dict[Label, Cell]] = defaultdict(dict)
    for name, raw, values in cells:
        arms = sums[name]
        arms[labels[raw]] = arms[labels[raw]] + values if labels[raw] in arms else values
    return sums, labels


def _concluded(
    metrics: Sequence[Metric],
    labels: Mapping[Label, Label],
    options: Options,
    source: str,
    checks: Sequence[Check] = (),
) -> ExperimentResult:
    present = [arm for arm in dict.fromkeys(labels.values()) if any(metric.size(arm) for metric in metrics)]
    design = design_of(present, [metric.name for metric in metrics], options)
    return replace(conclude(metrics, design, [*merged_labels(labels), *checks]), source=source)
