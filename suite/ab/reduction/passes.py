"""Going over the blocks. Each job asks for statistics that add, and one pass answers all the jobs' requests."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from suite.ab.reduction.blocks import Block, Replay, Sample, View
from suite.core.arrays import Array
from suite.core.parts import Parts
from suite.data.statistics import Tallies, Tally

Answer = TypeVar("Answer")
Values: TypeAlias = Callable[
    [Sample], tuple[Array, Array]
]  # Doubles in the order of their cells, and each one's start.
CORE_REACH, FEWEST_FOR_CORE = 2, 20_000  # Standard deviations, and values.
HELD_ANSWERS = 16  # Blocks whose answers wait to be merged.


class Request(NamedTuple):
    """``work`` runs where each block is, and ``merge`` makes one answer of several."""

    view: View
    work: Callable[[Sample], Any]
    merge: Callable[[list[Any]], Any] = np.add.reduce


Job: TypeAlias = Generator[list[Request], list[Any], Answer]


def run(blocks: Parts[Block], jobs: Sequence[Job[Answer]]) -> list[Answer]:
    """Each job's result. Jobs that look at earlier days must come in order of day."""
    results = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    while answers:
        asked = {}
        for at, given in answers.items():
            try:
                asked[at] = jobs[at].send(given)
            except StopIteration as done:
                results[at] = done.value
        found = iter(answered(blocks, [request for requests in asked.values() for request in requests]))
        answers = {at: [next(found) for _ in requests] for at, requests in asked.items()}
    return [results[at] for at in range(len(jobs))]


def answered(blocks: Parts[Block], requests: Sequence[Request]) -> list[Any]:
    """One pass."""

    def merged(held: list[list[Any]]) -> list[Any]:
        return [request.merge(list(own)) for request, own in zip(requests, zip(*held, strict=True), strict=True)]

    held: list[list[Any]] = []
    for answers in blocks.stream(_answers, [request[:2] for request in requests]) if requests else ():
        held = [merged(held), answers] if len(held) == HELD_ANSWERS else [*held, answers]
    return merged(held)


def _answers(block: Block, requests: Sequence[tuple[View, Callable[[Sample], object]]]) -> list[object]:
    replay, sample, answers = Replay(block), None, []
    for view, work in requests:
        if sample is None or sample.view is not view:
            sample = Sample(block, view, replay.as_of(view.look))
        answers.append(work(sample))
    return answers


def tallies(view: View, values: Values, cores: Array | None = None) -> Request:
    """A request for each cell's tally."""
    return Request(view, partial(_tallied, values, cores), Tallies.total)


def _tallied(values: Values, cores: Array | None, sample: Sample) -> Tallies:
    return Tallies.of(*values(sample), cores)


def cores_of(sizes: Array, means: Array, squares: Array) -> Array:
    """For cells whose moments are known, the values near the mean, if there are so many that their shape can't matter.

    Only the skew within a core is lost, which moves the ends of an interval by under 0.3% of a standard error.
    """
    reach = CORE_REACH * np.sqrt(np.maximum(squares, 0) / np.maximum(sizes, 1))
    usable = (sizes >= FEWEST_FOR_CORE) & (reach > 0) & (sizes[sizes > 0].min(initial=np.inf) >= FEWEST_FOR_CORE / 20)
    return np.where(usable[:, None], np.column_stack([means - reach, means + reach]), 0)


def as_one(values: Values, sample: Sample) -> tuple[Array, Array]:
    """All the cells as one."""
    found, starts = values(sample)
    return found, starts[[0, -1]]


def ranked(view: View, values: Values, known: dict[int, Tally], ranks: dict[int, Array]) -> Job[dict[int, Array]]:
    """Each cell's values at these ranks from 0, exactly. Only the buckets that hold them are brought together."""
    ends, skipped, settled = {}, {}, {}
    for cell, wanted in ranks.items():
        buckets = known[cell].cells
        reached = buckets[:, 1].cumsum()
        own = np.searchsorted(reached, wanted, side="right")
        settled[cell] = np.where(buckets[own, 4] == buckets[own, 5], buckets[own, 4], np.nan)
        if len(open_ := own[np.isnan(settled[cell])]):
            ends[cell] = buckets[open_.min(), 4], buckets[open_.max(), 5]
            skipped[cell] = int(reached[open_.min()] - buckets[open_.min(), 1])
    if ends:
        (found,) = yield [Request(view, partial(_between, values, ends), _chained)]
        for cell, near in zip(ends, found, strict=True):
            gaps = np.isnan(settled[cell])
            settled[cell][gaps] = np.sort(near)[ranks[cell][gaps] - skipped[cell]]
    return settled


def _between(values: Values, ends: dict[int, tuple[float, float]], sample: Sample) -> list[Array]:
    found, starts = values(sample)
    own = (found[starts[cell] : starts[cell + 1]] for cell in ends)
    return [x[(x >= low) & (x <= high)] for x, (low, high) in zip(own, ends.values(), strict=True)]


def _chained(parts: list[list[Array]]) -> list[Array]:
    return [np.concatenate(own) for own in zip(*parts, strict=True)]
