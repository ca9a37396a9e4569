"""Whether the evidence is possible at all, which a sampler's own bad luck can't tell."""

import time

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge
from suite.graphs.inference.sweeps.starts import possible_start
from suite.graphs.model.evidence import Observed
from suite.graphs.model.logs import LogModel

SEARCH_SECONDS = 60


def start_for(observed: Observed, model: LogModel, rng: np.random.Generator) -> Array:
    """A possible assignment, chosen with no regard to the weights."""
    try:
        start = possible_start(model, rng, time.monotonic() + SEARCH_SECONDS)
    except TimeoutError:
        raise TooLarge(
            f"A search of {SEARCH_SECONDS} seconds neither found an assignment that fits the evidence and the "
            "network's zeros nor proved that there is none. mpe(time_limit=...) can search for longer."
        ) from None
    if start is None:
        raise observed.impossible()
    return start


def too_rare(observed: Observed, outcome: str, seen: bool = False) -> SuiteError:
    """The refusal when too few draws fit. Unless one was ``seen`` to, impossible evidence is first refused as such."""
    if not seen:
        start_for(observed, LogModel.of(observed), np.random.default_rng(0))
    return SuiteError(
        f"The evidence is possible, but too rare for this method: {outcome}. Leave method= and proposal= out, or use "
        "an exact query."
    )
