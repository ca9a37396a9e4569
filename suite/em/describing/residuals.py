"""One-step-ahead pseudo-residuals: how each observation stands in the distribution that the steps before it predict.

Under the model, a column's normal scores are independent and standard normal. A label has no place in an order, so its
residual is the vector of indicators less their predicted probabilities, which is uncorrelated over time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import counted, shown
from suite.core.figures import GREY, canvas, colour, short
from suite.core.saving import State
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.chain import Chain
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import Sequences

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ALPHA = 0.05
FEWEST, MOST_STEPS, WINDOW = 20, 20_000, 500
MOST_COLUMNS, MOST_LABELS, MOST_DRAWN, LAGS = 20, 8, 4, 12
POINTS, TAIL = 200, 50  # Of the ordered scores: so many are kept at even ranks, and all of each tail.
EDGE = 1e-9  # Six standard deviations.
JITTER = 0x5EED_C0DE  # The verdict is about the data, so it doesn't change with the fit's seed.
# Departures below these change no conclusion, however surely a long series shows them.
SLIGHT = {"variance": 0.1, "skewness": 0.2, "kurtosis": 0.4, "correlation": 0.05}


class Finding(NamedTuple):
    """A departure, as a multiple of the least that would fail the check."""

    size: float
    column: str
    text: str


def examined(model: Chain, data: Sequences) -> tuple[State, Check]:
    """For each column, what the plots need, the worst first. And the check."""
    rows, first, chances = _predicted(model, data)
    # Sequences are set apart by zeros, so that no product spans two of them.
    places = np.arange(len(first)) + LAGS * (first.cumsum() - 1) if first[1:].any() else None
    names = model.columns[:MOST_COLUMNS]
    alpha, kept, findings = ALPHA / 2 / len(names), {}, []
    for name, left, numeric in _residuals(model, rows, chances, names):
        seen = ~rows.absent(name)
        if (count := int(np.count_nonzero(seen))) < FEWEST:
            continue
        own = [*_shape(name, left[0, seen], alpha)] if numeric else []
        correlations, errors = _correlations(left, seen, count, places)
        own.append(_memory(name, correlations, errors, alpha if numeric else 2 * alpha))
        findings.append(max(own))
        ordered = np.sort(left[0, seen])[_ranks(count)] if numeric else None
        kept[name] = {"count": count, "ordered": ordered, "correlations": correlations, "errors": errors}
    findings.sort(reverse=True)
    tested = f" in the first {MOST_COLUMNS} columns" * (len(model.columns) > MOST_COLUMNS)
    tested += f", on {len(rows):,} steps spread over the data" * (len(rows) < len(data.rows))
    return {x.column: kept[x.column] for x in findings}, _check(findings, tested)


def _check(findings: list[Finding], tested: str) -> Check:
    if not findings:
        return Check("residuals", True, f"The residuals were not tested, since no column has {FEWEST} observations.")
    if not (failed := [x for x in findings if x.size > 1]):
        return Check("residuals", True, f"The one-step-ahead residuals show no pattern that the model misses{tested}.")
    more = f" Those of {counted(len(failed) - 1, 'other column')} fail too." * (len(failed) > 1)
    return Check("residuals", False, f"The residuals of {shown(failed[0].column)} {failed[0].text}{more}")


def _predicted(model: Chain, data: Sequences) -> tuple[Observations, Array, Array]:
    """The steps to test, which of them begin a stretch, and each state's probability given the steps before."""
    filtered, size = model._filtered(data), len(data.first)
    if size <= MOST_STEPS:
        rows, at, starts = data.rows, np.arange(size), data.first
        first = starts
    else:
        begins = np.linspace(0, size - WINDOW, MOST_STEPS // WINDOW).astype(int)
        at = (begins[:, None] + np.arange(WINDOW)).ravel()
        rows, starts = data.rows[at], data.first[at]
        first = starts | (np.diff(at, prepend=-2) > 1)
    before = filtered.take(at - 1, axis=0)
    if model.logit:
        batches = ((before[begin : begin + len(x), None] @ model._moves(x))[:, 0] for begin, x in rows.batches())
        chances = np.concatenate([*batches])
    else:
        chances = before @ model.transitions
    chances[starts] = model.initial
    return rows, first, chances


def _residuals(
    model: Chain, rows: Observations, chances: Array, names: tuple[str, ...]
) -> Iterator[tuple[str, Array, bool]]:
    """Each column's residuals as parts x steps, and whether they are normal scores. An empty cell's mean nothing."""
    for family in model.families:
        if isinstance(family, Gaussian):
            for name, means, spreads in zip(family.columns, family.means.T, family.deviations.T, strict=True):
                if name in names:
                    below = scipy.special.ndtr((rows.cells[name] - means[:, None]) / spreads[:, None])
                    yield name, _scores(np.einsum("kt,tk->t", below, chances)), True
        elif family.column in names:
            cells = rows.cells[family.column]
            if isinstance(family, Poisson):
                yield family.column, _scores(_randomised(cells, family.rates, chances, family.column, names)), True
            else:
                yield family.column, _surprises(cells, family, chances), False


def _scores(shares: Array) -> Array:
    return np.asarray(scipy.special.ndtri(np.minimum(np.maximum(shares, EDGE), 1 - EDGE)))[None]


def _randomised(counts: Array, rates: Array, chances: Array, name: str, names: tuple[str, ...]) -> Array:
    """A uniform draw between P(fewer) and P(as many or fewer), which is uniform overall (Dunn and Smyth)."""
    values = np.unique(counts := np.fmax(counts, 0).astype(float))
    ends = scipy.special.gammaincc(values[:, None] + np.arange(2)[:, None, None], rates)
    low, high = np.einsum("etk,tk->et", ends.take(values.searchsorted(counts), axis=1), chances)
    return np.asarray(low + (high - low) * np.random.default_rng(JITTER + names.index(name)).random(len(counts)))


def _surprises(codes: Array, family: Categorical, chances: Array) -> Array:
    common = np.argsort(-chances.sum(axis=0) @ family.probabilities)[:MOST_LABELS]
    return np.asarray((codes == common[:, None]) - (chances @ family.probabilities[:, common]).T)


def _shape(name: str, scores: Array, alpha: float) -> Iterator[Finding]:
    count, centred = len(scores), scores - scores.sum() / len(scores)
    squares = centred * centred
    variance = max(float(squares.sum()) / count, 1e-12)
    skewness, kurtosis = squares @ centred / count / variance**1.5, squares @ squares / count / variance**2 - 3
    bound = -float(scipy.special.ndtri(alpha / 6))
    # In short series the moments are skewed, and the second terms allow for that.
    limits = {
        "variance": bound * math.sqrt(2 / count) + bound**2 / count,
        "skewness": bound * math.sqrt(6 / count),
        "kurtosis": bound * math.sqrt(24 / count) + 6 * bound**2 / count,
    }
    wide = "vary more than the model allows" if variance > 1 else "vary less than the model expects"
    tails = "heavier" if kurtosis > 0 else "lighter"
    advice = "so forecast intervals will be off. Try more states, or model a transformation such as the logarithm."
    for what, departure, text in (
        ("variance", variance - 1, f"{wide} (variance {variance:.2f}, not 1)"),
        ("skewness", skewness, f"are skewed (skewness {skewness:.2f})"),
        ("kurtosis", kurtosis, f"have {tails} tails than the model's (excess kurtosis {kurtosis:.2f})"),
    ):
        yield Finding(abs(departure) / max(limits[what], SLIGHT[what]), name, f"{text}, {advice}")


def _correlations(left: Array, seen: Array, count: int, places: Array | None) -> tuple[Array, Array]:
    """The autocorrelation at each lag from 1, and its standard error if there were none."""
    parts = len(left)
    spaced = np.zeros((parts + 2, (len(seen) if places is None else places[-1] + 1) + LAGS))
    left = np.where(seen, left, 0)
    sizes = (left * left).sum(axis=0)
    spaced[:, slice(len(seen)) if places is None else places] = *left, sizes, seen
    sums = np.array([np.correlate(row, row[:-LAGS]) for row in spaced])[:, 1:]
    pairs, products = np.maximum(sums[-1], 1), left @ left.T / count
    total = max(float(products.trace()), 1e-300)
    # The larger of two estimates of the variance: one suits rare labels, and the other a spread that changes.
    spread = np.sqrt(np.maximum(pairs, sums[-2] / total / total) * (products * products).sum()) / total
    return sums[:parts].sum(axis=0) / pairs / total, spread / pairs


def _limits(errors: Array, alpha: float) -> Array:
    """Lag 1, where most faults show, gets half of ``alpha``."""
    bounds = np.full(LAGS, -scipy.special.ndtri(alpha / 4 / (LAGS - 1)))
    bounds[0] = -scipy.special.ndtri(alpha / 4)
    return np.asarray(np.maximum(bounds * errors, SLIGHT["correlation"]))


def _memory(name: str, correlations: Array, errors: Array, alpha: float) -> Finding:
    sizes = abs(correlations) / _limits(errors, alpha)
    at = int(sizes.argmax())
    text = (
        f"are autocorrelated ({correlations[at]:.2f} at lag {at + 1}), so the series has memory that the states don't "
        "explain, and the intervals are too narrow. Try more states, or remove a trend or season, or model the changes."
    )
    return Finding(float(sizes[at]), name, text)


def _ranks(count: int) -> Array:
    if count <= POINTS + 2 * TAIL:
        return np.arange(count)
    middle = TAIL + np.arange(POINTS) * (count - 2 * TAIL - 1) // (POINTS - 1)
    return np.concatenate([np.arange(TAIL), middle, np.arange(count - TAIL, count)])


def plot(kept: Mapping[str, State]) -> Figure:
    """A row for each of the worst columns: a QQ plot, if it holds numbers, and the autocorrelations."""
    drawn = list(kept.items())[:MOST_DRAWN]
    across = 1 + any(own["ordered"] is not None for _, own in drawn)
    with canvas(len(drawn), across, height=2.9) as (figure, axes):
        for at, (name, own) in enumerate(drawn):
            if own["ordered"] is not None:
                _quantiles(axes[at * across], name, own["ordered"], own["count"])
            elif across > 1:
                axes[at * across].remove()
            axis, lags = axes[(at + 1) * across - 1], np.arange(1, len(own["errors"]) + 1)
            band = np.minimum(1.96 * own["errors"], 1)
            axis.bar(lags, 2 * band, 1, -band, color=GREY, alpha=0.18, linewidth=0)
            axis.bar(lags, own["correlations"], 0.45, color=colour(0))
            axis.axhline(0, color=GREY, linewidth=0.8)
            reach = 1.15 * max(0.1, abs(own["correlations"]).max(), band[0])
            axis.set(title=short(name, 40), xlabel="lag", ylabel="autocorrelation", xticks=lags, ylim=(-reach, reach))
    return figure


def _quantiles(axis: Axes, name: str, ordered: Array, count: int) -> None:
    ranks = _ranks(count) + 1
    expected = scipy.special.ndtri((ranks - 0.375) / (count + 0.25))
    low, high = (scipy.special.ndtri(scipy.special.betaincinv(ranks, count + 1 - ranks, x)) for x in (0.025, 0.975))
    axis.fill_between(expected, low, high, color=GREY, alpha=0.18, linewidth=0)
    axis.plot(expected, expected, color=GREY, linewidth=0.8)
    axis.scatter(expected, ordered, s=9, color=colour(0), linewidths=0, zorder=3)
    axis.set(title=short(name, 40), xlabel="normal quantile", ylabel="residual")
