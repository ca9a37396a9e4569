"""From an experiment's observations to each metric's statistics: in all, by segment, and day by day."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from suite.ab.design.options import Split
from suite.ab.metrics import Metric
from suite.ab.reduction import covariates, enrolment
from suite.ab.reduction.allocation import Allocation, plan_of
from suite.ab.reduction.blocks import Sample, View
from suite.ab.reduction.capping import capped
from suite.ab.reduction.formulas import Formula, Term
from suite.ab.reduction.measures import Measure
from suite.ab.reduction.observations import Observations
from suite.ab.reduction.passes import Request, answered, run
from suite.ab.reduction.quantiles import OutsideBandError
from suite.ab.reduction.question import Question
from suite.core.checks import Check
from suite.core.errors import NotApplicable, counted, shown
from suite.core.names import Label

Found = TypeVar("Found")
MOST_JOBS = 600  # In one round of passes, so that their answers stay small.
MOST_REPLAYED = 4 * 10**8  # Rows times days in one round, since a quantile brings a share of its rows together.


class Experiment:
    """An open experiment. Its observations are rows or units."""

    def __init__(self, observations: Observations, question: Question, split: Split = None) -> None:
        self._found, self._question, self._blocks = observations, question, observations.blocks
        self.arms, self.checks, self.title = observations.labels.arms, list(observations.checks), observations.title
        self._whole, self._cut = View(len(self.arms), observations.calendar), tuple[float, ...]()
        self.allocation = self._allocation(split) if question.time else None
        self.formulas = self._capped(observations.formulas)
        self._covariates = tuple[covariates.Covariate, ...]()
        if observations.covariates:
            jobs = [covariates.screened(view, x) for view in [self._view()] for x in observations.covariates]
            screened = zip((x.name for x in observations.covariates), run(self._blocks, jobs), strict=True)
            check, self._covariates = covariates.verdict_on(dict(screened))
            self.checks.append(check)

    def metrics(self) -> list[Metric]:
        """Each metric over the whole experiment."""
        (found,) = self._measured([self._view()], self.formulas)
        closes = list({x.events.end for x in self.formulas if x.events.end is not None})
        counts = answered(self._blocks, [Request(self._whole, partial(enrolment.waiting, x)) for x in closes])
        waiting = {
            end: dict(zip(self.arms, own.tolist(), strict=True)) for end, own in zip(closes, counts, strict=True)
        }
        return [
            replace(own.get(0, Metric(x.name, {})), waiting={} if x.events.end is None else waiting[x.events.end])
            for x, own in zip(self.formulas, found, strict=True)
        ]

    def segments(self) -> list[dict[Label, Metric]]:
        """Each metric within each segment."""
        names = self._found.labels.segments
        (found,) = self._measured([replace(self._view(), segments=len(names))], self.formulas)
        return [{names[code]: part for code, part in own.items()} for own in found]

    @property
    def replayed(self) -> list[Formula]:
        """The metrics whose earlier days are known."""
        return [x for x in self.formulas if self._found.replayed is None or x.name in self._found.replayed]

    def up_to(self, days: Sequence[int]) -> Iterator[list[Metric]]:
        """Those metrics as they stood at the end of each of these days."""
        formulas = self.replayed
        step = MOST_JOBS // len(formulas)
        step = max(min(step, MOST_REPLAYED // self._found.size) if any(x.share for x in formulas) else step, 1)
        for start in range(0, len(days), step):
            for found in self._measured(list(map(self._view, days[start : start + step])), formulas):
                yield [own.get(0, Metric(x.name, {})) for x, own in zip(formulas, found, strict=True)]

    def total(self, work: Callable[[Sample], Found]) -> Found:
        """The sum of some counts over all the observations."""
        found: Found = answered(self._blocks, [Request(self._whole, work)])[0]
        return found

    def left_out(self, metrics: Sequence[Metric], among: Mapping[str, str]) -> Iterator[Check]:
        """Cautions about the rows that some figure doesn't use."""
        census = self._found.census
        for formula in self.formulas if census["repeats"] else ():
            if formula.top.empty is None and formula.name not in among and (empty := census["empty", formula.top.term]):
                yield Check("missing_rows", False, f"{counted(empty, 'row')} with no {formula.name} left out.")
        if self.allocation is None:
            return
        if undated := census["undated"] or int(self.allocation.undated.sum()):
            yield Check("missing_dates", False, f"{counted(undated, 'row')} with no date left out of the history.")
        everyone, first = int(self.allocation.entered.sum() + self.allocation.undated.sum()), metrics[0]
        if unused := everyone - first.pooled.n - first.pooled.missing - sum(first.waiting.values()):
            message = (
                f"{unused:,} of {everyone:,} observations were left out. The split changed, so the arms are compared "
                "within periods, and these have no date, or come from a day on which it changed or from a period that "
                "lacks an arm. To compare two arms over all the days that they shared, analyse their rows alone."
            )
            yield Check("periods", False, message)

    def _allocation(self, split: Split) -> Allocation:
        """Who entered when. Past a final size, only the first so many stay."""
        counts, size, calendar = self.total(enrolment.entered), self._question.final_size, self._found.calendar
        if size is not None and (everyone := int(counts.sum())) > size:
            self._cut = calendar.origin, *run(self._blocks, [enrolment.last_of_first(self._whole, size)])[0]
            self._blocks = self._blocks.lazily(enrolment.only_first, *self._cut).settled()
            counts = self.total(enrolment.entered)
            message = (
                f"The experiment ran past its final size, so the first {size:,} of its {everyone:,} units are judged."
            )
            self.checks.append(Check("final_size", True, message))
        plan = plan_of(split, self.arms, calendar.named, self._question.dayfirst)
        return Allocation(calendar.named, self.arms, counts[:-1], counts[-1], plan)

    def _capped(self, formulas: Sequence[Formula]) -> list[Formula]:
        caps = self._question.caps
        asked = [x for x in formulas if x.name in caps and not x.share and (x.of_rows or not x.bottom)]
        for formula in asked:
            if formula.bottom and not formula.rows and self._found.census["odd", formula.odd]:
                raise NotApplicable(
                    f"A cap on {shown(formula.name)} needs its single rows, which stay in the warehouse. Cap a figure "
                    f"of each unit, such as sum({formula.name}), or clip the column in the Ibis table."
                )
        asked = [x for x in asked if x.rows or not x.bottom]
        found = run(self._blocks, [capped(self._whole, x, caps[x.name]) for x in asked])
        self.checks += [check for _, checks in found for check in checks]
        changed = {formula.name: formula for formula, _ in found}
        return [changed.get(x.name, x) for x in formulas]

    @cached_property
    def _rates(self) -> set[str]:
        """The metrics whose rows are all 0 or 1, where units or covariates could hide that."""
        asked = {x.name: x.odd for x in self.formulas if x.odd}
        anys = {x.name for x in self.formulas if x.top.term.how in ("any", "count") and x.top.cap == 1}
        if self._question.unit is not None:
            return anys | {name for name, term in asked.items() if not self._found.census["odd", term]}
        odd = self.total(partial(_odd, [*asked.values()])) if self._covariates else [True] * len(asked)
        return {name for name, found in zip(asked, odd, strict=True) if not found}

    def _view(self, look: int | None = None) -> View:
        """By the periods that were known on a day, unless the allocation was constant."""
        known = self.allocation.up_to(look) if self.allocation and look is not None else self.allocation
        return replace(self._whole, look=look, periods=None if known is None or known.is_constant else known.periods)

    def _measured(self, views: Sequence[View], formulas: Sequence[Formula]) -> list[list[dict[int, Metric]]]:
        measures = list(map(self._measure, formulas))
        try:
            found = run(self._blocks, [measure.by_segment(view) for view in views for measure in measures])
        except OutsideBandError:
            assert self._found.wider
            self._found = self._found.wider()
            self._blocks = (
                self._found.blocks.lazily(enrolment.only_first, *self._cut) if self._cut else self._found.blocks
            )
            return self._measured(views, formulas)
        rates = self._rates
        found = [{at: replace(x, from_binary=True) if x.name in rates else x for at, x in own.items()} for own in found]
        return [found[start : start + len(measures)] for start in range(0, len(found), len(measures))]

    def _measure(self, formula: Formula) -> Measure:
        name, model = formula.name, self._question.models.get(formula.name, "")
        blank = Metric(name, {}, growing=name in self._found.growing, model=model)
        if self._covariates and (model or formula.share):
            formula = replace(formula, note=f"{formula.note} Covariates don't adjust it.".strip())
        return Measure(formula, blank, self.arms, () if model else self._covariates, self._found.bands)


def _odd(terms: Sequence[Term], sample: Sample) -> list[int]:
    for term in terms:
        sample.block.check(term.column, sample.columns[term])
    return [int(sample.block.odd[str(term.column)]) for term in terms]
