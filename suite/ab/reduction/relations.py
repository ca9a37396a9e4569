"""What the rows show about how the metrics hang together."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from suite.ab.checks import unevenly_lost
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.reduction.blocks import Sample, figures
from suite.ab.reduction.experiment import Experiment
from suite.ab.reduction.formulas import Formula
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import shown


def means_among(
    experiment: Experiment, metrics: Sequence[Metric], design: Design
) -> tuple[dict[str, str], list[Check]]:
    """For each metric that is filled exactly where a 0/1 metric is 1, as an order's value is, that metric.

    One that is filled only there, but not always, is checked for an uneven loss that more buyers could hide.
    """
    pairs = [
        (i, j)
        for i, metric in enumerate(metrics)
        for j, event in enumerate(metrics)
        if i != j and metric.pooled.missing and event.is_rate
    ]
    formulas = experiment.formulas
    counts = (
        experiment.total(partial(_overlaps, [(formulas[i], formulas[j]) for i, j in pairs])) if pairs else np.zeros(0)
    )
    among, checks = dict[str, str](), []
    for at, (i, j) in enumerate(pairs):
        name, event, (kept, lost, stray) = metrics[i].name, metrics[j].name, counts[at]
        if not stray.any() and not lost.any():
            among.setdefault(name, event)
        elif not stray.any() and unevenly_lost(np.column_stack([kept, lost])[None, kept + lost > 0]):
            message = f"Among those with {event} = 1, the arms lose {shown(name)} at different rates."
            checks.append((name, Check("missing_values_among", False, message, i == 0 or name in design.guardrails)))
    return among, [check for name, check in checks if name not in among]


def followers(experiment: Experiment, metrics: Sequence[Metric], asked: Sequence[str]) -> list[str]:
    """Those of the asked metrics that are 0 or empty wherever the first is 0, as revenue is where nobody buys."""
    positions = [at for at, metric in enumerate(metrics) if metric.name in asked]
    if not positions:
        return []
    zeros, *exceptions = experiment.total(partial(_exceptions, [experiment.formulas[at] for at in (0, *positions)]))
    return [metrics[at].name for at, n in zip(positions, exceptions, strict=True) if zeros and not n]


def _values(formula: Formula, sample: Sample) -> Array:
    """In the order of the arms, whether or not a window has closed."""
    order = sample.layout().order
    values = figures(formula.top, sample.columns, order)
    return values + 0 * figures(formula.bottom, sample.columns, order) if formula.bottom else values


def _overlaps(pairs: Sequence[tuple[Formula, Formula]], sample: Sample) -> Array:
    """For each metric and event, each arm's units with both, with the event alone, and with the metric alone."""
    filled = {metric: ~np.isnan(_values(metric, sample)) for metric in {metric for metric, _ in pairs}}
    happened = {event: _values(event, sample) > 0 for event in {event for _, event in pairs}}
    arms = [slice(*ends) for ends in pairwise(sample.layout().starts)]
    cases = ((filled[x] & happened[y], ~filled[x] & happened[y], filled[x] & ~happened[y]) for x, y in pairs)
    return np.array([[[np.count_nonzero(case[arm]) for arm in arms] for case in own] for own in cases])


def _exceptions(formulas: Sequence[Formula], sample: Sample) -> Array:
    """The units whose first metric is 0, and those of them in which each other metric is not."""
    zero = _values(formulas[0], sample) == 0
    return np.array([zero.sum(), *((zero & (np.abs(_values(x, sample)) > 0)).sum() for x in formulas[1:])])
