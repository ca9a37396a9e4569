"""The results of many experiments."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd
from scipy import special

from suite.ab.checks import ALARM
from suite.ab.comparison.contrast import spelled_change, spelled_loss
from suite.ab.plots import funnel
from suite.ab.posteriors.means import describe
from suite.ab.result import ExperimentResult
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, unknown
from suite.core.names import label
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUSPECT_SHARE = 0.8  # Of experiments that the control leads.


@dataclass(frozen=True, eq=False, repr=False)
class ManyResults(Result):
    """Many experiments. ``many[name]`` is one's result.

    Attributes:
        results: Each experiment's result, by its name as text.
        skipped: The reason for each that couldn't be analysed.
    """

    kind: ClassVar[str] = "ab.ManyResults"
    results: Mapping[str, ExperimentResult]
    skipped: Mapping[str, str]

    def __getitem__(self, name: object) -> ExperimentResult:
        if label(name) in self.skipped:
            raise SuiteError(self.skipped[label(name)])
        if label(name) not in self.results:
            raise unknown("experiment", name, self.results)
        return self.results[label(name)]

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every experiment's summary.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per experiment and arm, with its ``outcome`` and whether its split check passed (``split_ok``).

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        rows = [
            {"experiment": name, **row, "outcome": result.verdict.outcome, "split_ok": result.checks[0].passed}
            for name, result in self.results.items()
            for row in result._rows_at(level)
        ]
        return pd.DataFrame(rows)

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
        return funnel(rows[rows["arm"] != rows["control"]])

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
        if first.design.final_size:
            looks += f" with a final size of {first.design.final_size:,} units"
        method = {
            "Model": describe(first.metrics[0], first.design),
            "Rule": f"{looks}, at an alpha of {first.design.alpha:g} for each experiment on its own.",
        }
        return Page("Experiments", self._answer(), sections, self.checks, method)


def _leading_effect(result: ExperimentResult) -> str:
    if result.verdict.leader == result.control:
        return ""
    row, metric = next(row for row in result.rows if row["arm"] == result.verdict.leader), result.metrics[0]
    return spelled_change(row, metric, metric.name in result.by_difference)
