"""Comparing arms within periods, so that a change in their shares isn't mixed up with a change over time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from suite.ab.metrics import Metric
from suite.core.names import Label

FEWEST_PER_PERIOD = 2  # One value shows no spread.


def across_periods(name: str, parts: Sequence[Metric], arms: Sequence[Label]) -> Metric:
    """One metric from its periods, leaving out those that lack an arm. Every arm gives a period the same weight."""
    whole = [part for part in parts if all(part.size(arm) >= FEWEST_PER_PERIOD for arm in arms)]
    if not whole:
        return Metric(name, {})
    counts = np.array([[(part.arms[arm].n, part.arms[arm].missing) for arm in arms] for part in whole])
    if len(whole) == 1:
        return replace(whole[0], period_counts=counts)
    sizes = counts[..., 0]
    weights = np.array([part.rows_per_unit for part in whole]) / (1 / sizes).sum(axis=1)
    weights /= weights.sum()
    tallies, freedom = {}, {}
    for arm, n in zip(arms, sizes.T, strict=True):
        # Each value's deviation is rescaled, so that the values average to the weighted mean, and vary as it does.
        means, scales = np.array([part.arms[arm].mean for part in whole]), weights * n.sum() / np.sqrt(n * (n - 1))
        shifts = weights @ means - scales * means
        tallies[arm] = reduce(add, (x.arms[arm].rescaled(*by) for x, *by in zip(whole, scales, shifts, strict=True)))
        shares, own = weights**2 / n, [part.freedom_of(arm) for part in whole]
        freedom[arm] = float(shares.sum() ** 2 / (shares**2 / own).sum())
    first = whole[0]
    return replace(
        first,
        arms=tallies,
        informative={arm: sum(part.size(arm) for part in whole) for arm in first.informative},
        freedom=freedom,
        note=f"{first.note} The arms are compared within {len(whole):,} periods of constant allocation.".strip(),
        from_binary=all(part.is_rate for part in whole),
        level_variance=float(weights**2 @ [part.level_variance for part in whole]),
        level_covariance={
            arm: float(weights**2 @ [part.level_covariance[arm] for part in whole]) for arm in first.level_covariance
        },
        period_counts=counts,
    )
