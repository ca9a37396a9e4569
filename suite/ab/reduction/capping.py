"""Lowering a metric's outliers to a quantile."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from suite.ab.reduction.blocks import Sample, View
from suite.ab.reduction.formulas import Formula
from suite.ab.reduction.passes import Job, Request, Values, as_one, ranked, tallies
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, counted, shown
from suite.data import Tally


def capped(view: View, formula: Formula, share: float) -> Job[tuple[Formula, list[Check]]]:
    """The formula with its cap, and what that cuts.

    Zeros don't count: where few people buy, they would put the cap among ordinary orders.
    """
    values = partial(as_one, partial(Sample.rows if formula.rows else Sample.values, formula=formula))
    (found,) = yield [tallies(view, values)]
    if (everything := found.split().get(0, Tally())).is_binary:
        return formula, []
    others = Tally(everything.cells[everything.cells[:, 0] != 0])
    rank = max(math.ceil(Fraction(str(share)) * others.n), 1) - 1
    rank += (everything.n - others.n) * (rank >= others.cells[others.cells[:, 0] < 0, 1].sum())
    cap = float((yield from ranked(view, values, {0: everything}, {0: np.array([rank])}))[0][0])
    if cap < 0 and others.n < everything.n:
        cap = 0.0
    if cap == everything.low:
        raise SuiteError(
            f"Capping {shown(formula.name)} at its {share:g} quantile would make every value {number(cap)}. "
            "Choose a higher quantile."
        )
    ((lowered, cut),) = yield [Request(view, partial(_above, values, cap))]
    message = (
        f"{formula.name} is capped at {number(cap)}. That lowered {counted(lowered, 'value')}, and cut "
        f"{cut / (others.cells[:, 1] @ abs(others.cells[:, 2])):.1%} of its total."
    )
    formula = replace(formula, row_cap=cap) if formula.rows else replace(formula, top=formula.top._replace(cap=cap))
    note = f"{formula.note} Values are capped at {number(cap)}.".strip()
    return replace(formula, note=note), [Check("cap", not lowered, message)]


def _above(values: Values, cap: float, sample: Sample) -> Array:
    found = values(sample)[0]
    excess = found[found > cap] - cap
    return np.array([len(excess), excess.sum()])
