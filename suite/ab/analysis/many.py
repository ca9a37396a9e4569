"""Many experiments in one call, and the prior that they teach."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial, reduce
from operator import add
from typing import Unpack

import numpy as np
import pandas as pd

from suite.ab.analysis.summaries import binary_tally, from_tallies, summary_tally
from suite.ab.design.lift_prior import LiftPrior, fit_prior
from suite.ab.design.options import Options, refuse_unknown, with_options
from suite.ab.many_results import ManyResults
from suite.ab.posteriors.means import log_means
from suite.ab.reduction.arranging import arranged, taken
from suite.ab.reduction.reading import sort_key
from suite.ab.result import ExperimentResult
from suite.core.errors import SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.names import Label, fold, label
from suite.core.progress import tracked
from suite.core.random import seed_of
from suite.core.spool import Spool
from suite.data import TableLike, Tally, Wanted, read_frame
from suite.data.parsing.marks import Cells
from suite.data.sources.opening import open_source
from suite.data.sources.source import Source
from suite.data.statistics import Tallies
from suite.data.table.columns import columns_of
from suite.data.table.spooled import read_spooled

FEWEST_TO_LEARN_FROM = 10


@with_options()
def analyze_many(
    table: TableLike,
    experiment: str,
    arm: str = "arm",
    *,
    successes: str | None = None,
    trials: str | None = None,
    metric: str | None = None,
    encoding: str | None = None,
    sheet: Sheet = None,
    **options: Unpack[Options],
) -> ManyResults:
    """Analyse each experiment in a table of counts, of rows, or of the columns n, mean and variance.

    Args:
        table: A file's path or a frame.
        experiment: The column that names each row's experiment.
        arm: The column that names each row's arm.
        successes: For counts, the column of successes.
        trials: For counts, the column of trials.
        metric: For a row per user, the column of values.
        **options: The options that every analysis shares, which ``Options`` lists.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        Each experiment's result. One that can't be analysed, such as one with a single arm, is listed in ``skipped``.

    Raises:
        SuiteError: If a column is absent, a count is impossible, or no experiment can be analysed.

    Examples:
        >>> import pandas as pd
        >>> from suite import ab
        >>> table = pd.DataFrame({"test": [1, 1, 2, 2], "arm": ["A", "B"] * 2, "won": [50, 110, 50, 52], "n": 900})
        >>> ab.analyze_many(table, "test", successes="won", trials="n").verdicts["outcome"].tolist()
        ['winner', 'undecided']
    """
    refuse_unknown(options)
    if bool(successes) != bool(trials) or (metric and trials):
        raise SuiteError("Name both successes and trials for counts, or metric for rows, or neither for summaries.")
    options["rng"] = seed_of(options.get("rng"))
    name = metric or successes or "value"
    cells: dict[str, list[tuple[str, Label, Tally]]] = defaultdict(list)
    for key, raw, values in _cells(
        file_of(table, encoding, sheet), experiment, arm, [successes, trials] if successes and trials else [], metric
    ):
        cells[key].append((name, raw, values))
    results, skipped = {}, {}
    for key in tracked(list(cells), "Analysing"):
        try:
            results[key] = from_tallies(cells[key], options, summarised=not (metric or trials))
        except SuiteError as error:
            skipped[key] = f"Experiment {shown(key)}: {error}"
    if not results:
        raise SuiteError(next(iter(skipped.values())))
    return ManyResults(results, skipped)


def _cells(
    table: TableLike, experiment: str, arm: str, counts: list[str], metric: str | None
) -> Iterable[tuple[str, str, Tally]]:
    if metric:
        yield from _tallies(table, experiment, arm, metric)
        return
    figures = counts or ["n", "mean", "variance"]
    frame = read_frame(table, [experiment, arm], numbers=figures, complete=[experiment, arm, *(counts or ["n"])])
    for key, raw, row in zip(frame[experiment], frame[arm], frame[figures].to_numpy(), strict=True):
        try:
            yield key, raw, binary_tally(raw, row) if counts else summary_tally(raw, *row)
        except SuiteError as error:
            raise type(error)(f"Experiment {shown(key)}: {error}") from error


def _tallies(table: TableLike, experiment: str, arm: str, metric: str) -> Iterator[tuple[str, str, Tally]]:
    wanted, found = Wanted([experiment, arm], [metric], complete=[experiment, arm]), defaultdict(list)
    with open_source(table, wanted) as source, ExitStack() as stack:
        parts, _ = read_spooled(table, source, partial(_tallied, experiment, arm, metric), Spool(stack))
        for cells in parts.gather(dict.copy):
            for cell, values in cells.items():
                found[cell].append(values)
    for key, raw in sorted(found, key=lambda cell: (sort_key(cell[0])[:2], label(cell[0]), fold(cell[1]))):
        yield label(key), label(raw), reduce(add, found[key, raw])


def _tallied(
    experiment: str, arm: str, metric: str, source: Source, rows: pd.Index, *cells: dict[str, Cells]
) -> tuple[dict[tuple[Label, Label], Tally], None]:
    columns = columns_of(source, rows, *cells)
    keys, arms = columns.labels[experiment], columns.labels[arm]
    codes, pairs = pd.factorize(keys.codes.astype(int) * len(arms.values) + arms.codes)
    order, starts = arranged(codes, len(pairs))
    found = Tallies.total([Tallies.of(taken(columns.numbers[metric], order), starts)]).split()
    names = [
        (keys.spellings[key], arms.spellings[raw]) for key, raw in zip(*divmod(pairs, len(arms.values)), strict=True)
    ]
    return {names[at]: values for at, values in found.items()}, None


def learn_prior(past: ManyResults | Iterable[ExperimentResult]) -> LiftPrior:
    """Fit a prior on the first metric's lift to past experiments. Invalid ones are left out.

    Args:
        past: Every past experiment, not only the winners, with controls that weren't chosen by their results.

    Returns:
        A prior to pass as ``prior=``.

    Raises:
        SuiteError: If there are under 10 valid experiments.
        NotApplicable: If some arm's mean is not clearly above 0.

    Examples:
        >>> from suite import ab
        >>> past = [ab.from_counts({"A": (5000, 10**5), "B": (5000 + k, 10**5)}) for k in range(-300, 300, 50)]
        >>> low, high = ab.learn_prior(past).interval(0.8)
        >>> -0.1 < low < 0 < high < 0.1
        True
    """
    results = list(past.results.values() if isinstance(past, ManyResults) else past)
    if not all(isinstance(result, ExperimentResult) for result in results):
        raise SuiteError("learn_prior takes the result of ab.analyze_many, or a list of results of ab.analyze.")
    valid = [result for result in results if result.verdict.outcome != "invalid"]
    if len(valid) < FEWEST_TO_LEARN_FROM:
        raise SuiteError(
            f"A prior needs at least {FEWEST_TO_LEARN_FROM} valid experiments, and there are {len(valid)}."
        )
    ratios, errors = [], []
    for result in valid:
        centre, error = log_means(result.metrics[0], result.design)
        ratios.append(centre[1:] - centre[0])
        errors.append(np.hypot(error[1:], error[0]))
    return fit_prior(np.concatenate(ratios), np.concatenate(errors))
