"""Variable elimination over one row's empty cells, in an order chosen for that row.

Tables are logarithms in one ``memory``. A term is a table with its observed variables sliced away, or a message. Each
of its links gives one of its variables, with that variable's stride.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel

WIDEST = 40  # Variables in a step, which single states could otherwise multiply without end.
VARIABLE, STRIDE, TERM, NEXT = range(4)  # Of a link. NEXT is the same variable's next link.
OFFSET, FIRST, END, STEP, SIBLING = range(5)  # Of a term. STEP used it, and SIBLING is that step's next term.
ELIMINATED, TABLE, TERMS = range(3)  # Of a step.


class Layout(NamedTuple):
    """Table t is at ``starts[t]``, and has the ``members`` and ``strides`` from ``first[t]`` up to ``first[t + 1]``."""

    cards: Array
    variables: Array
    starts: Array
    first: Array
    members: Array
    strides: Array


class Wishes(NamedTuple):
    """What to work out besides each row's ``log_mass``. An empty array asks for nothing.

    ``counts`` gains each row's weight times its posterior. A variable's ``beliefs`` begin at its ``place``, unless that
    is -1. ``drawn`` is draws by rows by variables, from ``uniforms``, where a negative one takes the likeliest state.
    """

    log_mass: Array
    weights: Array
    counts: Array
    place: Array
    beliefs: Array
    uniforms: Array
    drawn: Array


@inlined
def _link(links: Array, head: Array, at: int, variable: int, stride: int, term: int) -> None:
    links[at, VARIABLE], links[at, STRIDE], links[at, TERM], links[at, NEXT] = variable, stride, term, head[variable]
    head[variable] = at


@kernel
def _clique(variable: int, cards: Array, links: Array, head: Array, terms: Array, seen: Array, out: Array) -> float:
    """The entries of the table that eliminating a variable makes. ``out`` gets the count of its others, then those."""
    size, count, link = float(cards[variable]), 0, head[variable]
    while link >= 0:
        term = links[link, TERM]
        if terms[term, STEP] < 0:
            for own in range(terms[term, FIRST], terms[term, END]):
                other = links[own, VARIABLE]
                if other != variable and not seen[other]:
                    count += 1
                    seen[other], out[count] = True, other
                    size *= cards[other]
        link = links[link, NEXT]
    for at in range(1, count + 1):
        seen[out[at]] = False
    out[0] = count
    return size if count <= WIDEST else 1e300


@kernel
def _spread(term: int, variable: int, message: int, cards: Array, links: Array, terms: Array, out: Array) -> None:
    """Where each entry of a step's table is in one of its terms. The eliminated variable runs fastest."""
    size, out[0] = 1, terms[term, OFFSET]
    for axis in range(terms[message, FIRST] - 1, terms[message, END]):
        member, stride = variable if axis < terms[message, FIRST] else links[axis, VARIABLE], 0
        for own in range(terms[term, FIRST], terms[term, END]):
            if links[own, VARIABLE] == member:
                stride = links[own, STRIDE]
        for at in range(size, size * cards[member]):
            out[at] = out[at - size] + stride
        size *= cards[member]


@inlined
def _sum_out(memory: Array, table: int, message: int, size: int, card: int) -> None:
    """Write the message, and leave the table as the variable's probabilities given the others."""
    for case in range(size // card):
        start, top, total = table + case * card, -np.inf, 0.0
        for at in range(start, start + card):
            top = max(top, memory[at])
        for at in range(start, start + card):
            memory[at] = np.exp(memory[at] - top) if top > -np.inf else 0.0
            total += memory[at]
        for at in range(start, start + card):
            memory[at] /= max(total, 1.0)
        memory[message + case] = top + np.log(max(total, 1.0))


@inlined
def _chosen(memory: Array, start: int, card: int, uniform: float) -> int:
    chosen, below = 0, 0.0
    for state in range(card):
        chance = memory[start + state]
        if chance > memory[start + chosen] if uniform < 0 else chance > 0 and below <= uniform:
            chosen = state
        below += chance
    return chosen


@kernel
def run(layout: Layout, memory: Array, codes: Array, start: int, budget: int, wishes: Wishes) -> tuple[int, int, bool]:
    """From row ``start`` until the ``budget`` is spent. Gives the next row, the work, and whether memory ran out."""
    cards, tables, count = layout.cards, len(layout.starts) - 1, len(layout.cards)
    links = np.empty((len(layout.members) + count * WIDEST, 4), np.int64)
    terms, steps = np.empty((tables + count, 5), np.int64), np.empty((count, 3), np.int64)
    head, holes, around = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count + 1, np.int64)
    costs, seen, entries, work = np.empty(count), np.zeros(count, np.bool_), np.empty(len(memory), np.int32), 0
    for row in range(start, len(codes)):
        if work >= budget:
            return row, work, False
        case, empty, linked, mass, used = codes[row], 0, 0, 0.0, layout.starts[tables]
        for variable in layout.variables:
            if case[variable] < 0:
                holes[empty], head[variable] = variable, -1
                empty += 1
        for term in range(tables):
            offset, terms[term, FIRST] = layout.starts[term], linked
            for at in range(layout.first[term], layout.first[term + 1]):
                if case[layout.members[at]] >= 0:
                    offset += layout.strides[at] * case[layout.members[at]]
                else:
                    _link(links, head, linked, layout.members[at], layout.strides[at], term)
                    linked += 1
            terms[term, OFFSET], terms[term, END], terms[term, STEP] = offset, linked, -1
            mass += memory[offset] if linked == terms[term, FIRST] else 0.0
        for at in range(empty):
            costs[holes[at]] = _clique(holes[at], cards, links, head, terms, seen, around)
        work += len(layout.members) + empty * empty // 8
        for step in range(empty):
            for at in range(step + 1, empty):
                if costs[holes[at]] < costs[holes[step]]:
                    holes[at], holes[step] = holes[step], holes[at]
            variable, message = holes[step], tables + step
            if used + 2 * _clique(variable, cards, links, head, terms, seen, around) > len(memory):
                return row, work, True
            size, terms[message, FIRST], terms[message, STEP] = 1, linked, -1
            for at in range(1, around[0] + 1):
                _link(links, head, linked, around[at], size, message)
                linked, size = linked + 1, size * cards[around[at]]
            size *= cards[variable]
            terms[message, OFFSET], terms[message, END] = used + size, linked
            steps[step, ELIMINATED], steps[step, TABLE], steps[step, TERMS] = variable, used, -1
            memory[used : used + size], link = 0, head[variable]
            while link >= 0:
                term, link = links[link, TERM], links[link, NEXT]
                if terms[term, STEP] < 0:
                    terms[term, STEP], terms[term, SIBLING], steps[step, TERMS] = step, steps[step, TERMS], term
                    _spread(term, variable, message, cards, links, terms, entries)
                    for at in range(size):
                        memory[used + at] += memory[entries[at]]
                    work += size + 16
            _sum_out(memory, used, used + size, size, cards[variable])
            if linked == terms[message, FIRST]:
                mass += memory[used + size]
                memory[used + size] = 1  # From here on, a message's place holds the posterior of its variables.
            used += size + size // cards[variable]
            for at in range(terms[message, FIRST], linked):
                costs[links[at, VARIABLE]] = _clique(links[at, VARIABLE], cards, links, head, terms, seen, around)
        wishes.log_mass[row] = mass
        if mass > -np.inf:
            _draw(row, steps[:empty], tables, cards, links, terms, memory, wishes)
            if len(wishes.counts) or len(wishes.beliefs):
                _calibrate(row, steps[:empty], tables, cards, links, terms, memory, entries, wishes)
    return len(codes), work, False


@kernel
def _draw(
    row: int, steps: Array, tables: int, cards: Array, links: Array, terms: Array, memory: Array, wishes: Wishes
) -> None:
    for draw in range(len(wishes.drawn)):
        case = wishes.drawn[draw, row]
        for step in range(len(steps) - 1, -1, -1):
            variable, given = steps[step, ELIMINATED], 0
            for at in range(terms[tables + step, FIRST], terms[tables + step, END]):
                given += links[at, STRIDE] * case[links[at, VARIABLE]]
            start = steps[step, TABLE] + given * cards[variable]
            case[variable] = _chosen(memory, start, cards[variable], wishes.uniforms[draw, row, variable])


@kernel
def _calibrate(
    row: int,
    steps: Array,
    tables: int,
    cards: Array,
    links: Array,
    terms: Array,
    memory: Array,
    entries: Array,
    wishes: Wishes,
) -> None:
    for term in range(tables if len(wishes.counts) else 0):
        if terms[term, FIRST] == terms[term, END]:
            wishes.counts[terms[term, OFFSET]] += wishes.weights[row]
    for step in range(len(steps) - 1, -1, -1):
        variable, table, term = steps[step, ELIMINATED], steps[step, TABLE], steps[step, TERMS]
        card, size = cards[variable], terms[tables + step, OFFSET] - table
        place = wishes.place[variable] if len(wishes.beliefs) else -1
        for case in range(size // card):
            for state in range(card):
                memory[table + case * card + state] *= memory[table + size + case]
                if place >= 0:
                    wishes.beliefs[row, place + state] += memory[table + case * card + state]
        while term >= 0:
            if term >= tables or len(wishes.counts):
                _spread(term, variable, tables + step, cards, links, terms, entries)
                for at in range(size if term >= tables else 0):
                    memory[entries[at]] = 0
                into, weight = (memory, 1.0) if term >= tables else (wishes.counts, wishes.weights[row])
                for at in range(size):
                    into[entries[at]] += weight * memory[table + at]
            term = terms[term, SIBLING]
