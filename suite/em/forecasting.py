"""The steps after a sequence, pooled over draws of the parameters where a model has them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import tails, whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, counted, listing, shown
from suite.core.progress import progress
from suite.data.encoding.order import in_time
from suite.data.table.reading import read
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.chain import Chain
from suite.em.models.components import Family
from suite.em.rows.clocks import disorder
from suite.em.rows.columns import Data, as_table
from suite.em.rows.observations import Layout, Observations, refuse_size
from suite.em.rows.sequences import Sequences
from suite.em.uncertainty.draws import Uncertainty
from suite.em.uncertainty.variables import families_of, stack_of

MOST_FORECASTS = 1_000_000
DRAWS, LEAST_DRAWS = 200, 20
BUDGET = 1e8  # Of steps x states x draws. A step that is forecast costs as much as ten that are filtered.
CELLS = 2**20  # Probabilities that are in memory at a time.
STRETCH, FORGOTTEN = 128, 1e-9


def forecast(
    model: Chain,
    uncertainty: Uncertainty | None,
    data: Sequences,
    steps: int,
    level: float,
    future: Data | None,
    time: str | None,
) -> pd.DataFrame:
    """A row for each step after each sequence. ``time`` orders the ``future``, if that has the column."""
    steps, ends = whole(steps, "steps", 1), tails(level)
    last = np.flatnonzero(np.append(data.first[1:], True))
    whole(len(last) * steps, "sequences x steps", 1, MOST_FORECASTS)
    refuse_size(len(last) * steps, model.k + sum(map(len, model._layout.states.values())), "The forecast")
    index, names = pd.Index(range(1, steps + 1), name="ahead"), list[str]()
    if data.key is not None:
        names = list(map(str, data.table.labels[data.key].texts()[data.order][last]))
        index = pd.MultiIndex.from_product([names, index], names=[data.key, "ahead"])
    coming = _coming(model, future, data, time, names, steps)
    fitted = model._filtered(data)[last]  # It also refuses an impossible row, by name.
    models, k = [model], model.k
    if uncertainty and uncertainty.arrays:
        read_steps = len(data.rows) if not model.transitions.all() else min(len(data.rows), len(last) * STRETCH * k)
        count = BUDGET / k / (read_steps + 10 * len(index))
        models = uncertainty.models(model, int(np.clip(count, LEAST_DRAWS, DRAWS)))
    stacks = [stack_of(x) for x in models]
    families = families_of(model, {name: np.concatenate([x[name] for x in stacks]) for name in stacks[0]})
    size, found, places = max(CELLS // (len(models) * k), 1), list[pd.DataFrame](), list[Array]()
    with progress("Forecasting", len(index)) as advance:
        for begin in range(0, len(last), size):
            group = np.arange(begin, min(begin + size, len(last)))
            now = fitted[None, group] if len(models) == 1 else _last_beliefs(models, data, last, group)
            for ahead, beliefs in _stepped(models, now, steps, coming, group, size):
                flat = beliefs.reshape(-1, len(models) * k) / len(models)
                parts = [x.predicted(flat, ends) if len(models) == 1 else _pooled(x, flat, ends) for x in families]
                states = {f"state {j}": x for j, x in enumerate(flat.reshape(len(flat), -1, k).sum(axis=1).T)}
                found.append(pd.DataFrame({name: x for part in parts for name, x in part.items()} | states))
                places.append((ahead[:, None] + group * steps).ravel())
                advance(len(flat))
    return pd.concat(found).iloc[np.argsort(np.concatenate(places))].set_axis(index)


def _coming(
    model: Chain, future: Data | None, data: Sequences, time: str | None, names: list[str], steps: int
) -> tuple[Observations, Array] | None:
    """The covariates ahead, and which of their rows serves each sequence (or all of them) at each step."""
    if not model.logit:
        if future is not None:
            raise NotApplicable("future= gives the covariates ahead, but this model has none. Leave it out.")
        return None
    layout = replace(Layout((), (), {}, model.missing), covariates=model.logit.covariates)
    if future is None:
        raise SuiteError(
            f"This model's transitions depend on {listing(layout.inputs)}. Give future=, a table of them with a row "
            "for each step ahead."
        )
    table, keys = as_table(future, layout.inputs), [x for x in (data.key, time) if x is not None]
    frame = read(table, replace(layout.wanted(keys), optional=set(keys) - set(layout.inputs)))
    rows, (key, time) = Observations.of(frame, layout), (x if x in frame.labels else None for x in (data.key, time))
    if (gaps := rows.unexplained()).any():
        raise SuiteError(f"Row {shown(frame.rows[int(gaps.argmax())])} of future= has an empty covariate. Fill it in.")
    owners = pd.Index(names).get_indexer(pd.Index(frame.labels[key].texts())) if key else np.zeros(len(rows), int)
    counts = np.bincount(owners[owners >= 0], minlength=len(names) if key else 1)
    if len(odd := np.flatnonzero(counts != steps)):
        whose = f" for {key} {shown(names[odd[0]])}" if key else ""
        raise SuiteError(
            f"future= has {counted(counts[odd[0]], 'row')}{whose}, but steps is {steps}. Give one row for each step."
        )
    dayfirst = data.timing.dayfirst if data.timing else None
    dates = None if time else disorder(table, layout.inputs, key, dayfirst)
    order = in_time(frame, key, time, dayfirst, bool(dates and dates.backwards)).rows
    return rows, order[np.argsort(owners[order], kind="stable")][np.count_nonzero(owners < 0) :].reshape(-1, steps)


def _last_beliefs(models: Sequence[Chain], data: Sequences, last: Array, group: Array) -> Array:
    """The filtered beliefs at the ends of some of the sequences: models x sequences x k.

    Whatever came before a stretch, the beliefs at its end are an average of those from each state at its start. So
    where those all agree, the stretch is enough.
    """
    k, ends, lengths = models[0].k, last[group] + 1, np.diff(last, prepend=-1)[group]

    def cut(which: Array, sizes: Array) -> tuple[Sequences, Array]:
        stops = sizes.cumsum()
        steps, first = np.arange(stops[-1]) + np.repeat(ends[which] - stops, sizes), np.zeros(stops[-1], dtype=bool)
        first[stops - sizes] = True
        return replace(data, rows=data.rows[steps], first=first), stops - 1

    found, waiting, stretch = np.empty((len(models), len(group), k)), np.ones((len(models), len(group)), bool), STRETCH
    while len(long := np.flatnonzero(waiting.any(axis=0) & (lengths > 4 * k * stretch))):
        if not models[0].transitions.all():  # Such a chain may never forget.
            break
        part, at = cut(long, np.full(len(long), stretch))
        for m in np.flatnonzero(waiting[:, long].any(axis=1)).tolist():
            beliefs = np.array([replace(models[m], initial=start)._filtered(part)[at] for start in np.eye(k)])
            found[m, long], waiting[m, long] = beliefs[0], np.ptp(beliefs, axis=0).max(axis=1) > FORGOTTEN
        stretch *= 8
    if len(rest := np.flatnonzero(waiting.any(axis=0))):
        part, at = cut(rest, lengths[rest])
        for m in np.flatnonzero(waiting.any(axis=1)).tolist():
            found[m, rest] = models[m]._filtered(part)[at]
    return found


def _stepped(
    models: Sequence[Chain], now: Array, steps: int, coming: tuple[Observations, Array] | None, group: Array, size: int
) -> Iterator[tuple[Array, Array]]:
    """Blocks of steps ahead, with the beliefs at them: steps x sequences x models x k."""
    moves, k = np.array([x.transitions for x in models]), now.shape[2]
    block = max(size // len(group) // (k if coming else 1), 1)
    for begin in range(0, steps, block):
        ahead = np.arange(begin, min(begin + block, steps))
        beliefs = np.empty((len(ahead), len(group), len(models), k))
        if coming:
            which = coming[1][group if len(coming[1]) > 1 else slice(None), begin : begin + block]
            rows = coming[0][which.T.ravel()]
            moves = np.array([x._moves(rows) for x in models]).reshape(len(models), len(ahead), -1, k, k)
        for step in range(len(ahead)):
            now = (now[:, :, None] @ moves[:, step])[:, :, 0] if coming else now @ moves
            beliefs[step] = now.swapaxes(0, 1)
        yield ahead, beliefs


def _pooled(family: Family, beliefs: Array, ends: tuple[float, float]) -> dict[str, Array]:
    """``family.predicted`` for hundreds of components. The rows share the points at which the CDFs are found."""
    if isinstance(family, Categorical):
        return family.predicted(beliefs, ends)
    if isinstance(family, Poisson):
        most, name = int(2 * family.rates.max() + 100), family.column
        low, high = (_first(beliefs, lambda x: scipy.special.pdtr(x, family.rates), x, most)[0] for x in ends)
        return {f"{name} mean": beliefs @ family.rates, f"{name} low": low * 1.0, f"{name} high": high * 1.0}
    return {name: x for at in range(len(family.columns)) for name, x in _of_column(family, at, beliefs, ends).items()}


def _of_column(family: Gaussian, column: int, beliefs: Array, ends: tuple[float, float]) -> dict[str, Array]:
    name, means, spreads = family.columns[column], family.means[:, column], family.deviations[:, column]
    grid = np.unique(means + spreads * np.linspace(-9, 9, 61)[:, None])
    found = {f"{name} mean": beliefs @ means}
    for end, tail in zip(("low", "high"), ends, strict=True):
        at, back = _first(beliefs, lambda x: scipy.special.ndtr((grid[x] - means) / spreads), tail, len(grid) - 1)
        found[f"{name} {end}"] = grid[at] - back * (grid[at] - grid[np.maximum(at - 1, 0)])
    return found


def _first(beliefs: Array, cdf: Callable[[Array], Array], tail: float, most: int) -> tuple[Array, Array]:
    """The first whole number at which each row's CDF reaches the tail, and how far back a straight line does."""
    lows, highs = np.full(len(beliefs), -1), np.full(len(beliefs), most)
    below, above = np.zeros(len(beliefs)), np.ones(len(beliefs))
    for _ in range(most.bit_length() + 1):
        middles = (lows + highs + 1) // 2
        points, which = np.unique(middles, return_inverse=True)
        under = (totals := np.einsum("ij,ij->i", beliefs, cdf(points[:, None])[which])) < tail
        lows, below = np.where(under, middles, lows), np.where(under, totals, below)
        highs, above = np.where(under, highs, middles), np.where(under, above, totals)
    return highs, (above - tail) / np.maximum(above - below, 1e-300)
