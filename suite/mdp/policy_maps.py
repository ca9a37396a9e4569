"""A heat map of a policy over two of the states' variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge, listing, shown
from suite.core.figures import COLOURS, GREY, canvas, short
from suite.core.names import Label, match
from suite.mdp.plots import likeliest
from suite.mdp.policy import Policy
from suite.mdp.records import field_names, parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Variable: TypeAlias = str | int | None
Fixed: TypeAlias = Mapping[Any, Label] | None  # With Variable for its keys, a dict[str, int] would not be one.
MOST_CELLS, MOST_NUMBERED, MOST_TICKS = 4_000_000, 25, 25
SMALLEST_FONT = 6
EMPTY = "#eceef1"


def mappable(states: pd.Index) -> bool:
    """Whether most states have parts, two of which vary, and a map of the first two is small enough to draw."""
    sizes = [size for column in _columns(states)[1] if (size := len(set(column))) > 1]
    return len(sizes) >= 2 and sizes[0] * sizes[1] <= MOST_CELLS


def policy_map(
    policy: Policy, x: Variable = None, y: Variable = None, at: Fixed = None, names: Sequence[str] | None = None
) -> Figure:
    """Each state's likeliest action. ``at`` fixes other variables, and ``names`` names the parts of plain tuples."""
    rows, columns = _columns(policy.states)
    if len(columns) < 2:
        raise NotApplicable(
            f"A map needs states with two or more parts, such as tuples, not {listing(policy.states[:3])}. Use plot()."
        )
    kind: type = type(policy.states[rows[0]])
    titles = list(names or field_names(kind) or (f"state[{part}]" for part in range(len(columns))))
    if len(titles) != len(columns):
        raise SuiteError(f"The states have {len(columns)} parts, but the names are {listing(titles)}.")
    codes, levels = zip(*map(_levels, columns), strict=True)
    across, up, fixed = chosen_variables(x, y, at, titles, [len(values) for values in levels])
    if (cells := len(levels[across]) * len(levels[up])) > MOST_CELLS:
        raise TooLarge(f"The map would have {cells:,} cells. The limit is {MOST_CELLS:,}.")
    actions, kept = likeliest(policy)[rows], np.ones(len(rows), bool)
    others = [part for part in range(len(titles)) if part not in (across, up)]
    for part, value in fixed.items():
        known = value if value in levels[part] else match(value, levels[part], f"value of {titles[part]}")
        kept &= codes[part] == levels[part].index(known)
    if not (kept := kept & (actions >= 0)).any():
        raise SuiteError(f"The policy has no action in any state with {shown(dict(at or {}))}.")
    for part in others:  # The value that the most states share and, among equals, the middle one.
        counts = np.bincount(codes[part][kept])
        fullest = np.flatnonzero(counts == counts.max())
        kept &= codes[part] == fullest[(len(fullest) - 1) // 2]
    image = np.full((len(levels[up]), len(levels[across])), -1)
    image[codes[up][kept], codes[across][kept]] = actions[kept]
    where = ", ".join(f"{titles[part]} = {_text(levels[part][codes[part][kept][0]])}" for part in others)
    with canvas(height=float(np.clip(1.4 + 0.35 * len(image), 2.4, 5.6))) as (figure, (axis,)):
        draw = _scale if all(map(_is_number, policy.actions)) else _legend
        draw(figure, axis, image, policy.actions)
        axis.set_title(
            ("The action taken" if policy.deterministic else "The likeliest action") + f" at {where}" * bool(where)
        )
        axis.set(xlabel=titles[across], ylabel=titles[up], facecolor=EMPTY)
        axis.set_xticks(*_ticks(levels[across], 90))
        axis.set_yticks(*_ticks(levels[up], None))
    return figure


def _columns(states: pd.Index) -> tuple[Array, list[tuple[Label, ...]]]:
    """The states with the usual number of parts, which leaves out one such as 'done', and a column for each part."""
    split = [parts(state) for state in states.tolist()] if states.dtype == object else []
    usual = Counter(map(len, split)).most_common(1)[0][0] if split else 0
    rows = [at for at, state in enumerate(split) if len(state) == usual]
    return np.array(rows), list(zip(*(split[at] for at in rows), strict=True))


def _levels(column: Iterable[Label]) -> tuple[Array, list[Label]]:
    """Each value's code, and the distinct values: numbers in order, and then the others as they come."""
    distinct = list(dict.fromkeys(column))
    numbers = [value for value in distinct if isinstance(value, Real)]
    levels: list[Label] = [numbers[at] for at in np.argsort(np.array(numbers, float))]
    levels += [value for value in distinct if not isinstance(value, Real)]
    code = {value: at for at, value in enumerate(levels)}
    return np.array([code[value] for value in column]), levels


def _part(variable: object, titles: list[str]) -> int:
    if isinstance(variable, int | np.integer) and -len(titles) <= variable < len(titles):
        return int(variable) % len(titles)
    return titles.index(match(variable, titles, "variable"))


def chosen_variables(
    x: Variable, y: Variable, at: Fixed, titles: list[str], sizes: list[int]
) -> tuple[int, int, dict[int, Label]]:
    """The positions of the variables across and up, and the values of fixed ones. ``sizes`` count each one's values."""
    if not isinstance(at, Mapping | None):
        raise SuiteError(f"at is a dict of variables and their values, not {shown(at)}.")
    fixed = {_part(name, titles): value for name, value in (at or {}).items()}
    named = [None if variable is None else _part(variable, titles) for variable in (x, y)]
    free = [part for part in range(len(titles)) if part not in (*named, *fixed)]
    free.sort(key=lambda part: sizes[part] == 1)
    chosen = [free.pop(0) if part is None and free else part for part in named]
    across, up = chosen
    if across is None or up is None or across == up or {across, up} & {*fixed}:
        raise SuiteError(f"x and y must be two different variables that at doesn't fix, from {listing(titles)}.")
    return across, up, fixed


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else short(value, 20)


def _ticks(levels: list[Label], room: int | None) -> tuple[range, list[str]]:
    """Places and labels at a round step. ``room`` is the number of characters that fit along the axis."""
    widest = max(len(_text(level)) for level in levels) + 2
    most = max(min(MOST_TICKS, room // widest if room else MOST_TICKS), 2)
    step = next(size * 10**power for power in range(9) for size in (1, 2, 5) if len(levels) <= most * size * 10**power)
    return range(0, len(levels), step), [_text(level) for level in levels[::step]]


def _scale(figure: Figure, axis: Axes, image: Array, actions: pd.Index) -> None:
    from matplotlib.ticker import MaxNLocator

    numbers = np.where(image >= 0, actions.to_numpy(float)[image], np.nan)
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    limits = (low, high) if high > low else (low - 1, high + 1)
    picture = axis.imshow(numbers, "viridis", aspect="auto", interpolation="nearest", origin="lower", clim=limits)
    whole = bool(np.nanmax(numbers % 1) == 0)
    figure.colorbar(picture, label="action", ticks=MaxNLocator(integer=whole))
    if max(image.shape) <= MOST_NUMBERED:
        texts = {action: f"{float(actions[action]):{'.0f' if whole else '.3g'}}" for action in np.unique(image)}
        size = min(10, 640 / image.shape[1] / (1 + max(map(len, texts.values()))))
        for row, column in np.argwhere(image >= 0) if size >= SMALLEST_FONT else ():
            shade = "black" if np.asarray(picture.norm(numbers[row, column])) > 0.6 else "white"
            axis.text(column, row, texts[image[row, column]], ha="center", va="center", color=shade, fontsize=size)


def _legend(figure: Figure, axis: Axes, image: Array, actions: pd.Index) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    used, counts = np.unique(image[image >= 0], return_counts=True)
    common = np.sort(used[np.argsort(-counts, kind="stable")[: len(COLOURS) - 1]])
    # Where the palette allows, an action keeps its colour from one map to the next.
    shades = [COLOURS[at] for at in (common if len(actions) < len(COLOURS) else range(len(common)))] + [GREY]
    group = np.full(len(actions), len(common))
    group[common] = range(len(common))
    cells, limits = np.where(image >= 0, group[image], np.nan), (-0.5, len(common) + 0.5)
    axis.imshow(cells, ListedColormap(shades), aspect="auto", interpolation="nearest", origin="lower", clim=limits)
    labels = [short(actions[action]) for action in common] + ["other"] * (len(used) > len(common))
    marks = [Patch(color=shade) for shade in shades[: len(labels)]]
    axis.legend(marks, labels, title="action", loc="upper left", bbox_to_anchor=(1, 1))
