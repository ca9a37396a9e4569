"""What the rows show about how the metrics hang together."""

from collections.abc import Sequence

import numpy as np

from suite.ab.checks import unevenly_lost
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.reduction.experiment import Experiment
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
    cases = ("y{i} IS NOT NULL AND y{j} > 0", "y{i} IS NULL AND y{j} > 0", "y{i} IS NOT NULL AND coalesce(y{j}, 0) = 0")
    counts = experiment.count([case.format(i=i, j=j) for i, j in pairs for case in cases])
    among, checks = dict[str, str](), []
    for at, (i, j) in enumerate(pairs):
        name, event, (kept, lost, stray) = metrics[i].name, metrics[j].name, counts[:, 3 * at : 3 * at + 3].T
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
    zeros, *exceptions = experiment.count(["y0 = 0", *(f"y0 = 0 AND y{at} <> 0" for at in positions)]).sum(axis=0)
    return [metrics[at].name for at, n in zip(positions, exceptions, strict=True) if zeros and not n]
