"""A series with its regimes shaded behind it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from suite.core.arrays import Array
from suite.core.figures import GREY, canvas, colour, name_rows, short
from suite.core.saving import State
from suite.em.describing import plots, timeline
from suite.em.families.discrete import Poisson
from suite.em.models.chain import Chain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK = "#1f2933"
MOST_NAMES, MOST_TICKS, MOST_DOTS = 30, 12, 250


def plot(model: Chain, excerpt: State) -> tuple[Figure, str]:
    """The figure, and its caption."""
    kept = excerpt if "tracks" in excerpt else timeline.reduced(model, **excerpt)
    tracks, carpet, close, along = kept["tracks"], kept["carpet"], kept["close"], kept["axis"]
    # Each panel has a height, a way to draw it, and the name of its axis if it ends a group that shares one.
    panels: list[tuple[float, Callable[[Axes], None], str]] = []
    alone = len(tracks) == 1 and len(tracks[0]["values"]) == 1
    for track in [*tracks, *[close] * bool(close)]:
        for at, name in enumerate(track["values"]):
            ends = at == len(track["values"]) - 1 and kept["beliefs"] is None
            height = 2.8 if alone and track is not close else 1.3 if carpet else 1.7
            panels.append((height, partial(_series, model, track, name, not at), along * ends))
    if kept["beliefs"] is not None:
        panels.append((1.1, partial(_shares, tracks[0]["times"], kept["beliefs"], "probability"), along))
    if carpet:
        used = carpet["counts"].any(axis=1)
        shares = carpet["counts"][used] / carpet["counts"][used].sum(axis=1, keepdims=True)
        panels.append((min(3.6, 0.5 + 0.2 * len(carpet["names"])), partial(_carpet, model.k, carpet), ""))
        last = along if carpet["timed"] else "step"
        panels.append((1.3, partial(_shares, carpet["times"][used], shares, "share of all"), last))
    heights = [height for height, _, _ in panels]
    with canvas(len(panels), height=(sum(heights) + 0.5 * len(tracks) + 0.4) / len(panels)) as (figure, axes):
        plots.set_heights(axes, heights)
        for at, (axis, (_, draw, name)) in enumerate(zip(axes, panels, strict=True)):
            draw(axis)
            if not name:
                axis.tick_params(labelbottom=False)
                axis.xaxis.get_offset_text().set_visible(False)
            elif at == len(axes) - 1 or close:
                axis.set_xlabel(short(name, 70))
        for axis, below, (_, _, name) in reversed([*zip(axes, axes[1:], panels, strict=False)]):
            if not name:
                axis.set_xlim(below.get_xlim())
        for at in range(across := len(tracks[0]["values"])):  # A column has one scale in every sequence.
            same = axes[at : across * len(tracks) : across]
            limits = [end for axis in same for end in axis.get_ylim()]
            for axis in same:
                axis.set_ylim(min(limits), max(limits))
        figure.align_ylabels()
        plots.legend(figure, [str(j) for j in range(model.k)], model.noun)
    return figure, _caption(kept)


def _caption(kept: State) -> str:
    text = "The shading is the most probable path."
    if (size := max(track["size"] for track in kept["tracks"])) > 1:
        text += f" In a long sequence each point stands for up to {size:,} steps, with their range and their mean"
        text += " or their labels' shares, and the shading is split by the states' shares of them."
    if kept["beliefs"] is not None:
        text += " Below it is each state's probability, given the whole sequence."
    return text + " The last panel has the states' shares among all the sequences." * bool(kept["carpet"])


def _series(model: Chain, track: State, name: str, titled: bool, axis: Axes) -> None:
    times, x, states = track["times"], track["values"][name], model._layout.states.get(name)
    edges = _bands(axis, times, track["shares"], 0.27)
    axis.set_ylabel(short(name, 20))
    axis.set_title(short(track["name"], 60) * titled, loc="left")
    if track["size"] > 1 and states:
        for (state, shares), style in zip(x.items(), ("-", "--", ":"), strict=False):
            axis.plot(times, shares, style, color=INK, linewidth=0.7, label=f"share of {short(state, 16)}")
        axis.set_ylim(0, 1.2)
        axis.legend(loc="upper left", ncols=len(x), fontsize="small", borderaxespad=0)
    elif track["size"] > 1:
        axis.fill_between(times, x["low"], x["high"], color=INK, alpha=0.3, linewidth=0)
        axis.plot(times, x["mean"], color=INK, linewidth=0.6)
    elif states:
        axis.scatter(times, np.where(x < 0, np.nan, x), s=30, color=INK, marker="|", linewidths=0.8)
        axis.set_ylim(-0.5, len(states) - 0.5)
        if len(states) <= MOST_TICKS:
            axis.set_yticks(range(len(states)), [short(state, 16) for state in states])
    else:
        few = len(x) <= MOST_DOTS
        axis.plot(times, x, color=INK, linewidth=0.8 if few else 0.5, marker=".", markersize=4 if few else 1)
        for j, level in enumerate(_levels(model, name)):
            ends = np.where(track["shares"][:, j], level, np.nan).repeat(2)
            axis.plot(edges.repeat(2)[1:-1], ends, color=colour(j), linewidth=2, solid_capstyle="butt")


def _levels(model: Chain, name: str) -> Array:
    rates = {x.column: x.rates for x in model._all(Poisson)}
    return rates[name] if name in rates else model.means[:, model._layout.measures.index(name)]


def _edges(times: Array) -> Array:
    """Halfway between the steps, and as far beyond the ends."""
    times = times.astype("M8[us]") if times.dtype.kind == "M" else times.astype(float)
    halves = np.diff(times) / 2
    if not len(halves):
        halves = np.array([12], "m8[h]") if times.dtype.kind == "M" else np.array([0.5])
    return np.concatenate([times[:1] - halves[0], times[:-1] + halves[: len(times) - 1], times[-1:] + halves[-1]])


def _bands(axis: Axes, times: Array, shares: Array, alpha: float) -> Array:
    """Fill the panel's height with the states' shares, and set up its time axis."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    edges, tops = _edges(times), shares.cumsum(axis=1)
    axis.xaxis.update_units(edges)  # type: ignore[no-untyped-call]
    for j in range(shares.shape[1]):
        low, high = (tops[:, j] - shares[:, j]).repeat(2), tops[:, j].repeat(2)
        look: State = {"color": colour(j), "alpha": alpha, "linewidth": 0, "transform": axis.get_xaxis_transform()}
        axis.fill_between(edges.repeat(2)[1:-1], low, high, **look)
    axis.set_xlim(edges[0], edges[-1])
    if times.dtype.kind == "M":
        axis.xaxis.set_major_locator(locator := AutoDateLocator(minticks=4, maxticks=9))  # type: ignore[no-untyped-call]
        axis.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axis.locator_params(axis="x", integer=bool((times % 1 == 0).all()), nbins=7)
        axis.ticklabel_format(axis="x", useOffset=False, scilimits=(-5, 12))
    return edges


def _shares(times: Array, shares: Array, name: str, axis: Axes) -> None:
    _bands(axis, times, shares, 0.85)
    axis.set(ylabel=name, ylim=(0, 1))


def _carpet(k: int, carpet: State, axis: Axes) -> None:
    from matplotlib.colors import ListedColormap

    states, count, colours = carpet["states"], carpet["sequences"], ListedColormap([colour(j) for j in range(k)])
    rows, cells = np.arange(len(states) + 1) - 0.5, np.ma.masked_less(states, 0)
    axis.pcolormesh(_edges(carpet["times"]), rows, cells, cmap=colours, vmin=-0.5, vmax=k - 0.5)
    name_rows(axis, carpet["names"], 18)
    axis.tick_params(axis="y", labelsize="small", length=0, color=GREY)
    if len(states) > MOST_NAMES:
        axis.set_yticks([])
    else:
        axis.hlines(rows, 0, 1, color="white", linewidth=1, transform=axis.get_yaxis_transform())
    which = f"each of the {count:,}" if len(states) == count else f"{len(states)} of the {count:,}"
    axis.set_title(f"A row for {which} sequences", loc="left")
