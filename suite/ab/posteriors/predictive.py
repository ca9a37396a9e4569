"""The posterior predictive check of a ready model, from tallies.

The data and each replica are counted into the same few dozen bins. A replica is then one multinomial draw, which has
the arm's full size and its tails at a cost that doesn't depend on that size.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.ready import COUNTS, GAMMA, LOGNORMAL, positives
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import shown
from suite.data import Tally

EDGES = 40  # Up to the highest value.
EDGES_BEYOND = 12
LOWEST_EDGE = 0.05  # As a share of the positive values.
FARTHEST_EDGE = 100  # Times the highest value.
SHARES = (0.1, 0.5, 0.9, 0.99)  # Of the positive values. The edges nearest to these are tested.
TAIL = 0.001
MARGIN = 1.3  # Times the reach of the replicas' TAIL. For a normal figure, that is 4 standard deviations.
MOST_NAMED = 3


def predictive_check(
    metric: Metric, design: Design, parameters: Mapping[str, Array], deciding: bool, rng: np.random.Generator
) -> Check:
    """Whether replicas resemble each arm. ``parameters`` has draws with a column per arm."""
    misfits = [
        f"{figure} in {arm} ({seen}, where it expects {expected})"
        for at, arm in enumerate(design.arms)
        for figure, seen, expected in _misfits(
            metric.model, metric.arms[arm], {name: x[:, [at]] for name, x in parameters.items()}, rng
        )
    ]
    subject = f"the {metric.model} model of {shown(metric.name)}"
    if not misfits:
        return Check("posterior_predictive", True, f"Replicas from {subject} match each arm's mean, spread and shares.")
    more = f"; and {len(misfits) - MOST_NAMED} more" * (len(misfits) > MOST_NAMED)
    other = {LOGNORMAL: f", or try {GAMMA!r}", GAMMA: f", or try {LOGNORMAL!r}"}.get(metric.model, "")
    message = (
        f"Replicas from {subject} don't reproduce {'; '.join(misfits[:MOST_NAMED])}{more}. Leave it out of models= to "
        f"use the default model, which assumes no shape{other}."
    )
    return Check("posterior_predictive", False, message, deciding)


def _misfits(
    model: str, values: Tally, parameters: Mapping[str, Array], rng: np.random.Generator
) -> Iterator[tuple[str, str, str]]:
    """Each figure that replicas don't reach, with its value in the data and in a typical replica."""
    edges = _edges(values, model == COUNTS)
    reached = np.append(0, values.cells[:, 1].cumsum())[np.searchsorted(values.cells[:, 5], edges, side="right")]
    chances = np.maximum(-np.diff(_share_above(model, edges, parameters), prepend=1, append=0), 0)
    replicas = rng.multinomial(values.n, chances / chances.sum(axis=1, keepdims=True))
    shares = np.vstack([np.diff(reached, prepend=0, append=values.n), replicas]) / values.n  # The data come first.
    if values.high > 0:
        middles = np.concatenate([[0], (edges[:-1] + edges[1:] + (model == COUNTS)) / 2, edges[-1:]]) / values.high
        means = shares @ middles
        spreads = np.sqrt((shares * (middles - means[:, None]) ** 2).sum(axis=1))
        for figure, binned, exact in (("mean", means, values.mean), ("spread", spreads, values.variance**0.5)):
            if _is_extreme(binned):  # The bins shift both figures alike, so the shift is taken out again.
                expected = exact + (np.median(binned[1:]) - binned[0]) * values.high
                yield f"the {figure}", number(exact), number(max(expected, 0))
    tested = np.searchsorted(reached, reached[0] + (values.n - reached[0]) * np.array(SHARES))
    for at in np.unique([0, *tested]):
        if _is_extreme(above := shares[:, at + 1 :].sum(axis=1)):
            seen, typical = (f"{number(100 * share)}%" for share in (above[0], np.median(above[1:])))
            yield f"the share above {number(float(edges[at]))}", seen, typical


def _edges(values: Tally, whole: bool) -> Array:
    """0, and then even steps on a log scale to beyond the highest value. One that cuts a bucket moves to its end."""
    if not (above := positives(values)).n:
        return np.zeros(1)
    lowest = above.ends(round(LOWEST_EDGE * above.n))[0]
    steps = np.geomspace(lowest, above.high, EDGES).clip(max=above.high)
    reach = min((above.high + 3 * whole) / lowest, FARTHEST_EDGE)
    beyond = above.high * np.geomspace(1, reach, EDGES_BEYOND)
    steps, beyond = (np.floor(x + 1e-9) if whole else x for x in (steps, beyond))
    low, high = above.cells[np.searchsorted(above.cells[:, 5], steps), 4:].T
    return np.unique([0, *np.where(steps >= low, high, steps), *beyond])


def _share_above(model: str, edges: Array, parameters: Mapping[str, Array]) -> Array:
    """The chance of a value above each edge (columns), under each draw (rows)."""
    if model == COUNTS:
        excess = parameters["mean"] * parameters["dispersion"]
        return np.asarray(special.betainc(edges + 1, 1 / parameters["dispersion"], excess / (1 + excess)))
    ratios = edges[1:] / parameters["amount"]
    if model == LOGNORMAL:
        tail = special.ndtr(-np.log(ratios) / parameters["sigma"] - parameters["sigma"] / 2)
    else:
        tail = special.gammaincc(parameters["shape"], parameters["shape"] * ratios)
    return np.asarray(parameters["chance"] * np.column_stack([np.ones(len(tail)), tail]))


def _is_extreme(figures: Array) -> bool:
    """Whether the first lies well beyond the others. The margin allows for testing several figures in many arms."""
    low, middle, high = np.quantile(figures[1:], [TAIL, 0.5, 1 - TAIL])
    return not MARGIN * (low - middle) - 1e-12 <= figures[0] - middle <= MARGIN * (high - middle) + 1e-12
