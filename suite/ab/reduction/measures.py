"""One metric's statistics in every cell of a view."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from suite.ab.metrics import Metric
from suite.ab.reduction.blocks import Sample, View
from suite.ab.reduction.covariates import Adjuster, Covariate, with_slopes_unknown
from suite.ab.reduction.formulas import Formula, Term
from suite.ab.reduction.passes import Job, Request, Values, tallies
from suite.ab.reduction.periods import across_periods
from suite.ab.reduction.quantiles import quantiles
from suite.ab.reduction.ratios import Jackknife
from suite.core.names import Label


@dataclass(frozen=True)
class Measure:
    """A formula with its covariates. ``blank`` has what is known of the metric before any value is."""

    formula: Formula
    blank: Metric
    arms: Sequence[Label]
    covariates: Sequence[Covariate]
    bands: Mapping[Term, tuple[float, float]]

    def by_segment(self, view: View) -> Job[dict[int, Metric]]:
        """The metric in each segment that has rows. With no segments, all is segment 0."""
        strata = yield from (self._quantiles(view) if self.formula.share else self._means(view))
        if view.periods is None:
            return strata
        segments = defaultdict(list)
        for code, part in strata.items():
            segments[code // view.strata].append(part)
        return {
            # A segment that never holds some arm can still compare the others.
            code: across_periods(
                self.blank.name, parts, [x for x in self.arms if not view.segments or any(y.size(x) for y in parts)]
            )
            for code, parts in segments.items()
        }

    def _strata(self, cells: Sequence[int]) -> dict[int, dict[Label, int]]:
        found: dict[int, dict[Label, int]] = defaultdict(dict)
        for cell in sorted(cells):
            found[cell // len(self.arms)][self.arms[cell % len(self.arms)]] = cell
        return found

    def _quantiles(self, view: View) -> Job[dict[int, Metric]]:
        found = yield from quantiles(view, self.formula, self.bands)
        note = "The error of the quantile allows for rows of one unit being alike (Woodruff's method)."
        return {
            stratum: replace(
                self.blank,
                arms={arm: found[cell].tally for arm, cell in cells.items()},
                summarised=True,
                quantile=self.formula.share,
                informative={arm: found[cell].informative for arm, cell in cells.items()},
                freedom={arm: float(found[cell].freedom) for arm, cell in cells.items()},
                note=f"{self.formula.note} {note}".strip(),
            )
            for stratum, cells in self._strata(list(found)).items()
        }

    def _means(self, view: View) -> Job[dict[int, Metric]]:
        formula, notes, jackknife, adjustment, cores = self.formula, [self.formula.note], None, None, None
        values: Values = partial(Sample.values, formula=formula)
        if formula.bottom:
            jackknife = yield from Jackknife.of(view, partial(Sample.pairs, formula=formula))
            values, cores = jackknife.values, jackknife.cores
            notes.append("A ratio of totals, with each unit as one observation (the jackknife).")
        if self.covariates:
            adjuster = Adjuster(values, self.covariates, formula.events.end)
            values, cores, adjustment = yield from adjuster.fit(view, formula.name)
            names = ", ".join(x.name for x in self.covariates)
            notes.append(f"Adjusting for {names} removed {adjustment.saved:.1%} of the variance.")
        found, *sums = yield [tallies(view, values, cores), *([Request(view, jackknife.sums)] if jackknife else [])]
        bias, freedom = jackknife.bias_and_freedom(*sums) if jackknife else (None, None)
        cells, metrics = found.split(None if bias is None else -bias), {}
        if adjustment:
            cells = with_slopes_unknown(cells, adjustment)
        for stratum, own in self._strata(list(cells)).items():
            arms = {arm: cells[cell] for arm, cell in own.items()}
            metric = replace(self.blank, arms=arms, note=" ".join(filter(None, notes)))
            if jackknife and freedom is not None:
                rows = jackknife.totals[list(own.values()), 2].sum() / max(sum(x.n for x in arms.values()), 1)
                metric = replace(
                    metric,
                    informative={arm: int(jackknife.totals[cell, 3]) for arm, cell in own.items()},
                    freedom={arm: float(freedom[cell]) for arm, cell in own.items()},
                    rows_per_unit=float(rows) or 1.0,
                )
            if adjustment:
                size = max(sum(x.n for x in arms.values()), 1)
                metric = replace(
                    metric,
                    variance_saved=adjustment.saved,
                    level_variance=adjustment.variance / size,
                    level_covariance={
                        arm: float(x) / size for arm, x in zip(self.arms, adjustment.covariance, strict=True)
                    },
                )
            metrics[stratum] = metric
        return metrics
