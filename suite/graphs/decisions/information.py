"""The value of perfect information."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from suite.core.arguments import non_negative
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, Names, match
from suite.core.progress import tracked
from suite.graphs.decisions.problem import TIE, Problem
from suite.prob.factor import ByLabel


class Gain(NamedTuple):
    """What knowing a variable before a decision is worth."""

    variable: Label
    before: Label
    expected_utility: float
    value: float
    cost: float
    net: float


def gains(
    problem: Problem, variables: Names, costs: ByLabel[object] | None, before: Label
) -> tuple[float, tuple[Label, ...], list[Gain]]:
    """The expected utility with no more knowledge, the variables that come too late, and the others, best first."""
    network, observed = problem.network, problem.observed
    model, names = network.chance, network.chance.variables
    if not problem.open:
        raise SuiteError("The evidence fixes every decision, so no observation can change one.")
    if not isinstance(costs := {} if costs is None else costs, Mapping):
        raise SuiteError(f"Costs are a dict such as {{'Scan': 20}}, not {shown(costs)}.")
    prices = {model.position(x): non_negative(cost, f"The cost of {shown(x)}") for x, cost in costs.items()}
    asked = model.positions(variables) or list(prices)
    if chosen := [names[at] for at in (*asked, *prices) if at in problem.decisions]:
        raise SuiteError(f"{shown(chosen[0])} is a decision. Only a chance variable can be observed.")
    moments = problem.open
    if before is not None:
        moments = [model.position(match(before, model.names(moments), "open decision"))]
    base, rows, late = float(problem.solve().utility[0]), [], []
    candidates = [at for at in asked or range(len(names)) if at not in (*problem.decisions, *observed.hard)]
    for at in tracked(candidates, "Valuing observations"):
        causes = problem.causes(at)
        after = problem.open[problem.open.index(causes[-1]) + 1 :] if causes else problem.open
        if (moment := next((decision for decision in moments if decision in after), None)) is None:
            if asked:
                raise SuiteError(
                    f"{shown(names[at])} depends on the decision {shown(names[causes[-1]])}, so it can't be "
                    f"observed before {shown(names[moments[-1]])}."
                )
            late.append(names[at])
            continue
        informed = Problem(network, observed, {at: moment}).solve()
        gain = float(informed.utility[0]) - base
        scale = max(abs(base), *(np.abs(x.values.max(axis=-2)).max() for x in informed.worths.values()))
        gain, cost = gain if gain > TIE * scale else 0.0, prices.get(at, 0.0)
        rows.append(Gain(names[at], names[moment], base + gain, gain, cost, gain - cost))
    return base, tuple(late), sorted(rows, key=lambda row: -row.net)
