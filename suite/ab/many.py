"""Many experiments in one call, and the prior that they teach."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import pandas as pd
from scipy import special

from suite.ab.analysis import binary_tally, from_tallies, summary_tally
from suite.ab.checks import ALARM
from suite.ab.design import Options, refuse_unknown
from suite.ab.lift_prior import LiftPrior
from suite.ab.plots import OUTCOME_COLOURS
from suite.ab.reading import spelled_effect, spelled_loss
from suite.ab.result import ExperimentResult
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.figures import GREY, canvas
from suite.core.files import Sheet, file_of
from suite.core.names import fold, label
from suite.core.progress import tracked
from suite.core.random import seed_of
from suite.data import TableLike, Tally, Wanted, read_frame, tally
from suite.data.table.partitioned import open_parts
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_TO_LEARN_FROM = 10
SUSPECT_SHARE = 0.8  # Of experiments that the control leads.


@dataclass(frozen=True, eq=False, repr=False)
class ManyResults(Result):
    """``many[name]`` is one experiment's result. ``skipped`` gives the reason for each that couldn't be analysed."""

    kind: ClassVar[str] = "ab.ManyResults"
    results: Mapping[str, ExperimentResult]
    skipped: Mapping[str, str]

    def __getitem__(self, name: object) -> ExperimentResult:
        if label(name) not in self.results:
            raise (
                SuiteError(self.skipped[label(name)])
                if label(name) in self.skipped
                else unknown("experiment", name, self.results)
            )
        return self.results[label(name)]

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Any:
        return iter(self.results)

    def summary(self) -> pd.DataFrame:
        """Every experiment's summary rows, with its outcome and whether its split check passed."""
        rows = pd.DataFrame(
            [{"experiment": name, **row} for name, result in self.results.items() for row in result.rows]
        )
        return rows.merge(self.verdicts[["experiment", "outcome", "split_ok"]], on="experiment")

    @property
    def verdicts(self) -> pd.DataFrame:
        """One row per experiment."""
        return pd.DataFrame(
            {
                "experiment": name,
                "outcome": result.verdict.outcome,
                "control": result.control,
                "leader": result.verdict.leader,
                "lift": next(row["lift"] for row in result.rows if row["arm"] == result.verdict.leader),
                "risk": result.verdict.risk,
                "split_ok": result.checks[0].passed,
            }
            for name, result in self.results.items()
        )

    @property
    def checks(self) -> tuple[Check, ...]:
        """Each check that any experiment failed, with how many did."""
        failed = defaultdict(list)
        for name, result in self.results.items():
            for check in result.checks:
                if not check.passed:
                    failed[check.name, check.invalidates].append(name)
        checks = [
            Check(check, False, f"Failed in {counted(len(names), 'experiment')}: {listing(names, 3)}.", invalidates)
            for (check, invalidates), names in failed.items()
        ]
        if self.skipped:
            reason = next(iter(self.skipped.values()))
            checks.append(Check("skipped", False, f"{counted(len(self.skipped), 'experiment')} left out. {reason}"))
        ahead = sum(result.verdict.leader == result.control for result in self.results.values())
        if ahead > SUSPECT_SHARE * len(self) and special.bdtrc(ahead - 1, len(self), 0.5) < ALARM:
            message = (
                f"The control leads in {ahead:,} of {len(self):,} experiments. If the arms were ordered by their "
                "results, the lifts are biased, and so is a prior learned from them: name the true control."
            )
            checks.append(Check("control_choice", False, message))
        return tuple(checks) or (Check("all", True, "Every experiment passed every check."),)

    def plot(self) -> Figure:
        """Each arm's lift against its size. The funnel shows how small experiments exaggerate."""
        rows = self.summary().merge(self.verdicts[["experiment", "control"]])
        rows = rows[rows["arm"] != rows["control"]]
        with canvas(height=4) as (figure, (axis,)):
            style = {"s": max(4, 30 - len(rows) / 50), "alpha": 0.8, "linewidths": 0}
            for outcome, part in sorted(rows.groupby("outcome"), key=lambda group: -len(group[1])):  # The rare on top.
                axis.scatter(part["n"], 100 * part["lift"], color=OUTCOME_COLOURS[outcome], label=outcome, **style)
            axis.axhline(0, color=GREY, linewidth=0.8)
            axis.set(xlabel="observations in the arm", ylabel="lift (%)")
            if len(rows) > 200:
                axis.set_ylim(np.quantile(100 * rows["lift"], [0.002, 0.995]))
            axis.legend(title="experiment's outcome", markerscale=2)
        return figure

    def _headline(self) -> str:
        return "\n".join(
            [self._answer(), *(f"! {check.name}: {check.message}" for check in self.checks if not check.passed)]
        )

    def _answer(self) -> str:
        outcomes = Counter(result.verdict.outcome for result in self.results.values())
        rest = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common() if outcome != "winner")
        return f"{outcomes['winner']:,} of {counted(len(self), 'experiment')} have a winner" + (
            f" ({rest})." if rest else "."
        )

    def _table(self) -> pd.DataFrame:
        table = self.verdicts
        table["lift"] = [_leading_effect(result) for result in self.results.values()]
        table["risk"] = [spelled_loss(result.verdict.risk, result.metrics[0]) for result in self.results.values()]
        table = table.sort_values("outcome", key=lambda outcome: outcome != "winner", kind="stable")
        return table.rename(columns=lambda name: name.replace("_ok", " is as planned").capitalize())

    def _page(self) -> Page:
        first = next(iter(self.results.values()))
        sections = [
            Section("Lifts", figures={"Each point is one arm against its control.": self.plot()}),
            Section("Verdicts", "Winners come first. The lift and the risk are the leading arm's.", self._table()),
        ]
        looks = "One planned look" if first.design.planned else "A sequential test"
        method = {"Model": first.metrics[0].model(first.design), "Rule": f"{looks}, for each experiment on its own."}
        return Page("Experiments", self._answer(), sections, self.checks, method)


def _leading_effect(result: ExperimentResult) -> str:
    if result.verdict.leader == result.control:
        return ""
    row, metric = next(row for row in result.rows if row["arm"] == result.verdict.leader), result.metrics[0]
    by_difference = metric.name in result.by_difference
    return spelled_effect(row, metric, by_difference)[0] + " points" * (by_difference and metric.is_rate)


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
    """Analyse each experiment in a table, with the options of ``analyze`` from ``control`` on.

    The table has counts (name ``successes`` and ``trials``), a row per user (name ``metric``), or else the columns
    n, mean and variance. An experiment that can't be analysed, such as one with a single arm, is listed in ``skipped``.
    """
    refuse_unknown(options)
    if bool(successes) != bool(trials) or (metric and trials):
        raise SuiteError("Name both successes and trials for counts, or metric for rows, or neither for summaries.")
    options["rng"] = seed_of(options.get("rng"))
    name = metric or successes or "value"
    cells: dict[str, list[tuple[str, Any, Tally]]] = defaultdict(list)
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
        with open_parts(table, Wanted([experiment, arm], [metric])) as opened:
            keys = [opened.key(experiment), opened.key(arm)]
            opened.refuse_first(metric, f"{keys[0]} IS NULL OR {keys[1]} IS NULL", "given an experiment and an arm")
            found = tally(opened, opened.number(metric), keys)
        yield from (
            (label(key), label(raw), found[key, raw]) for key, raw in sorted(found, key=lambda k: (k[0], fold(k[1])))
        )
        return
    figures = counts or ["n", "mean", "variance"]
    frame = read_frame(table, [experiment, arm], numbers=figures, complete=[experiment, arm, *(counts or ["n"])])
    for key, raw, row in zip(frame[experiment], frame[arm], frame[figures].to_numpy(), strict=True):
        try:
            yield key, raw, binary_tally(raw, row) if counts else summary_tally(raw, *row)
        except SuiteError as error:
            raise SuiteError(f"Experiment {shown(key)}: {error}") from error


def learn_prior(past: ManyResults | Iterable[ExperimentResult]) -> LiftPrior:
    """Fit a prior on the first metric's lift to past experiments. Those that failed a check are left out.

    Give it every past experiment, not only the winners, and controls that weren't chosen by their results.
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
        centre, error = result.metrics[0].log_means(replace(result.design, lift_prior=None))
        ratios.append(centre[1:] - centre[0])
        errors.append(np.hypot(error[1:], error[0]))
    return LiftPrior.fit(np.concatenate(ratios), np.concatenate(errors))
