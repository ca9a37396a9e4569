"""A layered drawing of an acyclic graph (Sugiyama's method), in points, with y growing downwards.

Boxes sit in horizontal bands. An edge is vertical inside a band, in a lane of its own, and bends only between bands,
so it can't run through a box. Long edges from one box share a lane.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.random import generator

Edge = tuple[int, int]
Point = tuple[float, float]
LANE = 1.0
SPACE = 7.0


@dataclass(frozen=True)
class Layout:
    """The middle of each box's top side, and each edge's points: alternately a vertical run and a bend."""

    tops: list[Point]
    routes: list[list[Point]]
    width: float
    height: float


def arrange(heights: Sequence[float], box: float, edges: Sequence[Edge], room: float, gap: float) -> Layout:
    """Place boxes that are ``box`` wide, within ``room`` if they can fit, with at least ``gap`` between bands."""
    count = len(heights)
    level = _levels(count, edges, box, room)
    lanes: dict[Edge, int] = {}
    chains = []
    for tail, head in edges:
        passed = [lanes.setdefault((tail, at), count + len(lanes)) for at in range(level[tail] + 1, level[head])]
        chains.append([tail, *passed, head])
    level += [at for _, at in lanes]
    links = sorted({link for chain in chains for link in pairwise(chain)})
    rows = _ordered(level, links)
    widths = [box] * count + [LANE] * len(lanes)
    x = _across(rows, links, widths, room)

    bands, y = [], 0.0
    for at, row in enumerate(rows):
        bottom = y + max((heights[node] for node in row if node < count), default=0)
        bands.append((y, bottom))
        reach = max((abs(x[a] - x[b]) for a, b in links if level[a] == at), default=0)
        y = bottom + gap + min(reach / 14, 22)  # Long sideways edges need height to stay apart.

    entering = defaultdict(list)
    for tail, head in sorted(links, key=lambda link: x[link[0]]):
        entering[head].append(tail)
    routes = []
    for tail, *passed, head in chains:
        route = [(x[tail], bands[level[tail]][0] + heights[tail]), (x[tail], bands[level[tail]][1])]
        route += [(x[lane], side) for lane in passed for side in bands[level[lane]]]
        ports = entering[head]
        offset = (ports.index([tail, *passed][-1]) - (len(ports) - 1) / 2) * min(14, 0.9 * box / len(ports))
        routes.append([*route, *((x[head] + offset, bands[level[head]][0] - back) for back in (5, 0))])
    return Layout(
        [(x[node], bands[level[node]][0]) for node in range(count)],
        routes,
        max(middle + width / 2 for middle, width in zip(x, widths, strict=True)),
        bands[-1][1],
    )


def _levels(count: int, edges: Sequence[Edge], box: float, room: float) -> list[int]:
    """The bands that make edges shortest in total, with boxes moved down from any band that is too full."""
    wanted = [0] * count
    if edges:
        spans = _differences(edges, count)
        wanted = (
            np.rint(np.asarray(scipy.optimize.linprog(-spans.sum(axis=0), spans, -np.ones(len(edges))).x))
            .astype(int)
            .tolist()
        )
    parents: list[set[int]] = [set() for _ in range(count)]
    children: list[set[int]] = [set() for _ in range(count)]
    for tail, head in edges:
        parents[head].add(tail)
        children[tail].add(head)
    level, placed, at = [0] * count, set[int](), 0
    while len(placed) < count:
        ready = [node for node in range(count) if node not in placed and parents[node] <= placed]
        due = max(at, min(wanted[node] for node in ready))
        ready = [node for node in ready if wanted[node] <= due]
        ready.sort(key=lambda node: (min((wanted[child] for child in children[node]), default=count), wanted[node]))
        while len(ready) > 3:
            lanes = sum(bool(children[node] - placed - set(ready)) for node in placed)
            if len(ready) * (box + SPACE) + lanes * (LANE + SPACE) <= room + SPACE:
                break
            ready.pop()
        for node in ready:
            level[node] = at
        placed.update(ready)
        at += 1
    return level


def _ordered(level: list[int], links: Sequence[Edge]) -> list[list[int]]:
    """Each band from left to right: the fewest crossings that barycentre sweeps find from several starts."""
    above: list[list[int]] = [[] for _ in level]
    below: list[list[int]] = [[] for _ in level]
    for tail, head in links:
        above[head].append(tail)
        below[tail].append(head)
    rows = [[node for node, own in enumerate(level) if own == at] for at in range(max(level) + 1)]
    place = [0] * len(level)

    def renumber(row: list[int]) -> None:
        for at, node in enumerate(row):
            place[node] = at

    def crossed(left: int, right: int, sides: Sequence[list[list[int]]]) -> int:
        return sum(place[a] > place[b] for side in sides for a in side[left] for b in side[right])

    def sweep(side: list[list[int]], order: list[list[int]]) -> None:
        for row in order:
            # A node with no link on this side keeps its place.
            moving = iter(
                sorted((n for n in row if side[n]), key=lambda n: sum(place[m] for m in side[n]) / len(side[n]))
            )
            row[:] = [next(moving) if side[node] else node for node in row]
            renumber(row)
        for row in order * 2:
            for at in range(len(row) - 1):
                left, right = row[at : at + 2]
                if crossed(left, right, (above, below)) >= max(crossed(right, left, (above, below)), 1):
                    row[at], row[at + 1], place[left], place[right] = right, left, at + 1, at

    shuffler = generator(0)  # The same graph always gives the same picture.
    best, fewest = rows, np.inf
    for start in range(int(np.clip(2500 // (len(links) + 1), 2, 40))):
        for row in rows:
            if start:
                shuffler.shuffle(row)
            renumber(row)
        for side, order in [(above, rows), (below, rows[::-1])] * 4:
            sweep(side, order)
            total = sum(crossed(a, b, (below,)) for row in rows for at, a in enumerate(row) for b in row[at + 1 :])
            if total < fewest:
                best, fewest = [list(row) for row in rows], total
            if not fewest:
                return best
    return best


def _across(rows: list[list[int]], links: Sequence[Edge], widths: list[float], room: float) -> list[float]:
    """The middles that keep edges as upright as they can be, from a linear programme."""
    count = len(widths)
    room = max(room, *(sum(widths[node] + SPACE for node in row) - SPACE for row in rows))
    beside = [pair for row in rows for pair in pairwise(row)]
    if not beside:
        return [max(widths) / 2] * count
    apart = [(widths[a] + widths[b]) / 2 + SPACE for a, b in beside]
    slants, each = _differences(links, count), scipy.sparse.eye_array(len(links))
    # A link's cost is its slant, rising faster past half a box, so that a parent sits between its children.
    reach = max(widths) / 2 + SPACE / 2
    blocks: list[list[Any]] = [[_differences(beside, count), None]]
    limits = [-np.array(apart)]
    for slope, relief in ((1, 0.0), (-1, 0.0), (3, 2 * reach), (-3, 2 * reach)):
        blocks.append([slope * slants, -each])
        limits.append(np.full(len(links), relief))
    cost = [1e-4] * count + [4.0 if widths[a] == widths[b] == LANE else 1.0 for a, b in links]
    bounds = [(width / 2, room - width / 2 + 1e-6) for width in widths] + [(0, np.inf)] * len(links)
    best = scipy.optimize.linprog(cost, scipy.sparse.block_array(blocks), np.concatenate(limits), bounds=bounds)
    x = np.asarray(best.x)[:count]
    return list(x - (x - np.array(widths) / 2).min())


def _differences(pairs: Sequence[Edge], count: int) -> Array:
    """The matrix that takes x to x[a] - x[b] for each pair."""
    matrix = np.zeros((len(pairs), count))
    for row, (a, b) in zip(matrix, pairs, strict=True):
        row[a], row[b] = 1, -1
    return matrix
