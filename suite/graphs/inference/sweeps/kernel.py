"""The compiled sweep.

A block is a range of steps. A step eliminates one variable: it adds its terms (factors, or the messages of earlier
steps) into a table with a row for each state of its separator. The variables are then drawn in reverse order.
"""

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel
from suite.graphs.inference.sweeps.blocks import Layout
from suite.graphs.model.logs import Flat

VARIABLE, ROWS, TABLE, MESSAGE, FIRST_TERM, END_TERM, FIRST_SEPARATOR, END_SEPARATOR = range(8)


@kernel
def move_to(flat: Flat, state: Array, entries: Array, target: Array) -> None:
    """Set the state. ``entries`` holds each factor's current position in ``flat.logs``."""
    for variable in range(len(state)):
        for link in range(flat.first[variable], flat.first[variable + 1]):
            entries[flat.factors[link]] += flat.strides[link] * (target[variable] - state[variable])
        state[variable] = target[variable]


@inlined
def _accumulate(table: Array, start: int, card: int, beta: float) -> float:
    """Turn a row of logs into cumulative weights, and return the row's message."""
    top = -np.inf
    for k in range(start, start + card):
        top = max(top, table[k])
    total = 0.0
    for k in range(start, start + card):
        if table[k] == top:
            total += 1.0
        elif table[k] > -np.inf:
            total += np.exp(beta * (table[k] - top))
        table[k] = total
    return top


@inlined
def _choose(table: Array, start: int, card: int, uniform: float) -> int:
    threshold, chosen = uniform * table[start + card - 1], 0
    for k in range(start, start + card - 1):
        chosen += table[k] <= threshold
    return chosen


@kernel
def _eliminate(flat: Flat, layout: Layout, entries: Array, first: int, end: int, beta: float) -> None:
    steps, terms, index, tables, messages = (
        layout.steps,
        layout.terms,
        layout.lookups,
        layout.tables,
        layout.messages,
    )
    temperature = 1 / max(beta, 1e-100)
    for s in range(first, end):
        card, start = flat.cards[steps[s, VARIABLE]], steps[s, TABLE]
        size = steps[s, ROWS] * card
        tables[start : start + size] = 0.0
        for term in range(steps[s, FIRST_TERM], steps[s, END_TERM]):
            source, at = terms[term, 0], terms[term, 1]
            values = flat.logs if source >= 0 else messages
            base = entries[source] if source >= 0 else -1 - source
            for k in range(size):
                tables[start + k] += values[base + index[at + k]]
        for row in range(steps[s, ROWS]):
            top = _accumulate(tables, start + row * card, card, max(beta, 1e-100))
            messages[steps[s, MESSAGE] + row] = top + temperature * np.log(tables[start + row * card + card - 1])


@kernel
def sweeps(
    flat: Flat, layout: Layout, state: Array, entries: Array, betas: Array, rng: np.random.Generator,
    scores: Array, path: Array, best: Array, record: Array,
) -> None:  # fmt: skip
    """One sweep for each of ``betas``. ``best`` and ``record`` keep the highest-scoring state."""
    cards, logs, first, factors, strides = flat.cards, flat.logs, flat.first, flat.factors, flat.strides
    blocks, steps, separators, tables = layout.blocks, layout.steps, layout.separators, layout.tables
    row = np.empty(cards.max())

    def put(variable: int, value: int) -> None:
        if value != state[variable]:
            for link in range(first[variable], first[variable + 1]):
                entries[factors[link]] += strides[link] * (value - state[variable])
            state[variable] = value

    for sweep in range(len(betas)):
        beta = betas[sweep]
        for block in range(len(blocks)):
            if not blocks[block, 2] or sweep == 0 or beta != betas[sweep - 1]:
                for s in range(blocks[block, 0], blocks[block, 1]):
                    put(steps[s, VARIABLE], 0)
                _eliminate(flat, layout, entries, blocks[block, 0], blocks[block, 1], beta)
            for s in range(blocks[block, 1] - 1, blocks[block, 0] - 1, -1):
                variable, given = steps[s, VARIABLE], 0
                for other in range(steps[s, FIRST_SEPARATOR], steps[s, END_SEPARATOR]):
                    given += state[separators[other, 0]] * separators[other, 1]
                card = cards[variable]
                put(variable, _choose(tables, steps[s, TABLE] + given * card, card, rng.random()))
        for variable in layout.singles:
            card = cards[variable]
            for k in range(card):
                row[k] = 0.0
            for link in range(first[variable], first[variable + 1]):
                base = entries[factors[link]] - strides[link] * state[variable]
                for k in range(card):
                    row[k] += logs[base + k * strides[link]]
            _accumulate(row, 0, card, beta)
            put(variable, _choose(row, 0, card, rng.random()))
        score = 0.0
        for entry in entries:
            score += logs[entry]
        scores[sweep] = score
        if score > record[0]:
            record[0] = score
            for variable in range(len(state)):
                best[variable] = state[variable]
        if len(path):
            for variable in range(len(state)):
                path[sweep, variable] = state[variable]
