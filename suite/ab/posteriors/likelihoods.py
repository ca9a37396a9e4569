"""The ready models' priors and likelihoods in PyMC, on tallies. Importing this loads PyMC.

NUTS moves flat scores, which are shifted and scaled so that each posterior is near a standard normal at any number of
rows. A prior is on the parameter that the score stands for, and comes with the Jacobian wherever that isn't constant.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.ready import COUNTS, GAMMA, LEVEL_SCALE, LOGNORMAL, SHAPE_SCALE, positives
from suite.core._pymc import Tensor, pm, pt, variable
from suite.core.arrays import Array
from suite.data import Tally

Parameters: TypeAlias = dict[str, Tensor]
LEVEL_PRECISION = np.float64(LEVEL_SCALE**-2)
SERIES_FROM = 30.0  # From here on, three terms of Stirling's series are exact to 1e-13.


def declare(metrics: Sequence[Metric], design: Design) -> dict[str, Parameters]:
    """Each ready metric's ``mean`` and other parameters, by arm, in the open model.

    Metrics with the same model share their vectors, so more of them add little to the compilation.
    """
    found, arms = {}, len(design.arms)
    for model, family in _FAMILIES.items():
        if own := [metric for metric in metrics if metric.model == model]:
            cells = [metric.arms[arm] for metric in own for arm in design.arms]
            parameters = family(cells, [metric.pooled for metric in own for _ in design.arms])
            for at, metric in enumerate(own):
                found[metric.name] = {name: x[at * arms : (at + 1) * arms] for name, x in parameters.items()}
    return found


def _lognormal(cells: Sequence[Tally], pooled: Sequence[Tally]) -> Parameters:
    units = np.array([positives(x).mean for x in pooled])
    count, centre, squares = np.array(list(map(_log_moments, cells, units))).T
    total, _, all_squares = np.array(list(map(_log_moments, pooled, units))).T
    usual, freedom = all_squares / total, np.maximum(count - 1, 0) + 0.5
    start = np.log((squares + usual / 2) / freedom) / 2
    log_sigma = start + _score(LOGNORMAL, "sigma", cells) / np.sqrt(2 * freedom)
    variance = pt.exp(2 * log_sigma)
    level = _level(LOGNORMAL, cells, centre + variance / 2, count / variance)
    _term(LOGNORMAL, "sigma_prior", -(((log_sigma - np.log(usual) / 2) / SHAPE_SCALE) ** 2) / 2)
    misses = squares + count * (level - variance / 2 - centre) ** 2
    _term(LOGNORMAL, "amounts", -count * log_sigma - misses / (2 * variance))
    return _hurdle(LOGNORMAL, cells, count, units * pt.exp(level)) | {"sigma": pt.exp(log_sigma)}


def _gamma(cells: Sequence[Tally], pooled: Sequence[Tally]) -> Parameters:
    units = np.array([positives(x).mean for x in pooled])
    count, centre, gap = np.array(list(map(_log_gap, cells, units))).T
    usual, freedom = np.array(list(map(_log_gap, pooled, units)))[:, 2], np.maximum(count - 1, 0) + 2
    start = _log_shape((count * gap + 2 * usual) / freedom)
    log_shape = start + _score(GAMMA, "shape", cells) / np.sqrt(freedom / 2)
    shape = pt.exp(log_shape)
    level = _level(GAMMA, cells, centre, count * shape)
    _term(GAMMA, "shape_prior", -(((log_shape - _log_shape(usual)) / SHAPE_SCALE) ** 2) / 2)
    misses = gap + pt.expm1(centre - level) - (centre - level)
    _term(GAMMA, "amounts", count * (log_shape / 2 - _beyond_stirling(shape) - shape * misses))
    return _hurdle(GAMMA, cells, count, units * pt.exp(level)) | {"shape": shape}


def _negative_binomial(cells: Sequence[Tally], pooled: Sequence[Tally]) -> Parameters:
    units = np.array([x.mean for x in pooled])
    n, seen, variance, above = np.array([(x.n, x.mean, x.variance, positives(x).n) for x in cells]).T
    typical = np.maximum(seen, 0.5 / n)
    # The score moves log(variance / mean), which is near normal, and has a soft floor at the Poisson's 0.
    start = np.log(np.maximum(variance / typical, 1))
    step = np.sqrt(2 / n - np.expm1(-start) / np.maximum(above, 1))
    score = start / step + _score(COUNTS, "dispersion", cells)
    excess = step * pt.softplus(score)
    dispersion = pt.expm1(excess) / typical
    _term(COUNTS, "dispersion_prior", -2 * pt.log1p(dispersion) + excess - pt.softplus(-score))
    level = _level(COUNTS, cells, np.log(typical / units), n / (1 / typical + dispersion))
    mean, size = units * pt.exp(level), 1 / dispersion
    _term(COUNTS, "totals", n * (seen * level - (size + seen) * pt.log1p(mean * dispersion)))
    cell, values, weights = _frequencies(cells)
    # This is log(Gamma(value + size) / Gamma(size) / size^value), in a form that keeps its digits near the Poisson.
    rising = (values + size[cell] - 0.5) * pt.log1p(values * dispersion[cell]) - values
    rising += _beyond_stirling(values + size[cell]) - _beyond_stirling(size)[cell]
    _term(COUNTS, "frequencies", weights * rising)
    return {"mean": mean, "dispersion": dispersion}


def _hurdle(model: str, cells: Sequence[Tally], count: Array, amount: Tensor) -> Parameters:
    """The binomial chance of a value above 0. Its uniform prior adds 1 to each count, on the scale of log odds."""
    above, zeros = count + 1, np.array([x.n for x in cells]) - count + 1
    odds = np.log(above / zeros) + np.sqrt(1 / above + 1 / zeros) * _score(model, "chance", cells)
    _term(model, "zeros", -above * pt.softplus(-odds) - zeros * pt.softplus(odds))
    return {"mean": pt.sigmoid(odds) * amount, "chance": pt.sigmoid(odds), "amount": amount}


def _level(model: str, cells: Sequence[Tally], estimate: Array | Tensor, precision: Tensor) -> Tensor:
    """The log of a mean over that of all the arms, with its prior. Its scale follows the spread, to leave no funnel."""
    total = precision + LEVEL_PRECISION
    level: Tensor = estimate * precision / total + _score(model, "level", cells) / pt.sqrt(total)
    _term(model, "level_prior", -(LEVEL_PRECISION * level**2 + pt.log(total)) / 2)
    return level


def _score(model: str, name: str, cells: Sequence[Tally]) -> Tensor:
    return variable("Flat", f"{model}::{name}_score", shape=len(cells))


def _term(model: str, name: str, log_density: Tensor) -> None:
    pm.Potential(f"{model}::{name}", log_density)


def _beyond_stirling(x: Tensor) -> Tensor:
    """What Stirling's formula leaves of log Gamma(x). Taken as a difference, it would be all rounding at a large x."""
    small, large = pt.minimum(x, SERIES_FROM), pt.maximum(x, SERIES_FROM)
    direct = pt.gammaln(small) - (small - 0.5) * pt.log(small) + small - np.log(2 * np.pi) / 2
    rest: Tensor = pt.switch(x < SERIES_FROM, direct, (1 - (1 - 2 / (7 * large**2)) / (30 * large**2)) / (12 * large))
    return rest


def _log_moments(values: Tally, unit: float) -> tuple[float, float, float]:
    """The count of the positive values, and the mean and the sum of squared deviations of their logs."""
    if not (above := positives(values)).n:
        return 0, 0, 0
    atoms, weights = above.atoms()
    logs = np.log(atoms / unit)
    centre = weights @ logs / above.n
    return above.n, centre, weights @ (logs - centre) ** 2


def _log_gap(values: Tally, unit: float) -> tuple[float, float, float]:
    """The count of the positive values, the log of their mean, and how far the mean of their logs lies below that."""
    if not (above := positives(values)).n:
        return 0, 0, 0
    atoms, weights = above.atoms()
    ratios = atoms / above.mean
    return above.n, np.log(above.mean / unit), float(weights @ (ratios - 1 - np.log(ratios))) / above.n


def _log_shape(gap: Array) -> Array:
    """The log of a gamma's likeliest shape, to within 1.5%."""
    return np.asarray(np.log((3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)))


def _frequencies(cells: Sequence[Tally]) -> tuple[Array, Array, Array]:
    """Each positive count's cell, value and frequency. Two values stand for a bucket that holds several."""
    parts = []
    for at, cell in enumerate(cells):
        atoms, weights = positives(cell).atoms()
        values, member = np.unique(atoms, return_inverse=True)
        parts.append([np.full(len(values), at), values, np.bincount(member, weights)])
    places, values, weights = np.concatenate(parts, axis=1)
    return places.astype(int), values, weights


_FAMILIES: dict[str, Callable[[Sequence[Tally], Sequence[Tally]], Parameters]] = {
    LOGNORMAL: _lognormal,
    GAMMA: _gamma,
    COUNTS: _negative_binomial,
}
