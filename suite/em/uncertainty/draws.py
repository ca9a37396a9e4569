"""Draws of a fitted model's parameters, which are made when they are first needed."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.em import Degenerate
from suite.core.errors import NotApplicable, SuiteError, TooLarge
from suite.core.posterior import SAMPLE_DIMS, Posterior
from suite.core.random import Seed, generator
from suite.core.saving import State, Stored
from suite.em.models.components import Components, Model
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.sequences import Sequences
from suite.em.uncertainty import gibbs, sampling, variables
from suite.em.uncertainty.evidence import Evidence

DRAWS = 1000
MOST_KEPT, MOST_ASKED = 5_000_000, 50_000_000  # Draws x parameters: 40 MB in a fit, and 400 MB on request.
LEAST_WEIGHT = 0.5  # Of the average row.


class Uncertainty(Stored):
    """What the data left unsure about one model. Saving and pickling keep the draws, and none of the rows."""

    kind: ClassVar[str] = "em.Uncertainty"

    def __init__(self, source: tuple[Components, Evidence, int] | None, state: State | None = None) -> None:
        self._source, self._kept, self._lock = source, state, threading.Lock()

    @classmethod
    def of(
        cls, model: Components, data: DataSummary, statistics: Sequence[Array], seed: int, steps: Sequences | None
    ) -> Uncertainty:
        """``statistics`` are the E-step's on all the data at ``model``. ``steps`` are all of an HMM's."""
        return cls((model, Evidence.of(data, statistics, seed, steps), seed))

    @property
    def evidence(self) -> Evidence | None:
        """The rows that are at hand, which a loaded fit lacks."""
        return self._source and self._source[1]

    @property
    def arrays(self) -> Mapping[str, Array]:
        """Each of the posterior's variables, with the draws on the first axis. Empty if there can be no draws."""
        return dict(self._state()["arrays"])

    @property
    def check(self) -> Check:
        """Whether the draws can be trusted, or why there are none."""
        check: Check = self._state()["check"]
        return check

    def models(self, model: Model, count: int, stream: np.random.Generator | None = None) -> list[Model]:
        """So many copies of the model, each with a draw of the parameters, or as it is if there are no draws.

        With no ``stream``, the draws are evenly spaced.
        """
        if not (arrays := self.arrays):
            return [model] * count
        order = np.linspace(0, DRAWS, count, endpoint=False) if stream is None else stream.permutation(DRAWS)
        stack = variables.stacked(model, arrays, np.resize(order, count).astype(int))
        return [variables.model_of(model, stack, at) for at in range(count)]

    def posterior(self, draws: int | None, rng: Seed) -> Posterior:
        """The kept draws or, given either argument, new ones. A loaded fit has only the kept ones to choose from."""
        import xarray as xr

        count, stream = DRAWS if draws is None else whole(draws, "draws", 1), generator(rng)
        if self._source and (draws is not None or rng is not None):
            state = _drawn(*self._source[:2], count, stream, MOST_ASKED)
        else:
            state = self._state()
        if not (arrays := state["arrays"]):
            raise (TooLarge if state["too_large"] else NotApplicable)(state["check"].message)
        if count > (held := len(next(iter(arrays.values())))):
            raise SuiteError(
                f"A loaded fit holds {held:,} draws and none of its rows, so it can't give {count:,}. Ask for fewer, "
                "or fit again with start=fit."
            )
        chains = math.gcd(count, gibbs.CHAINS)
        parts = np.split(np.arange(held), chains)
        which = np.array([np.sort(stream.choice(x, count // chains, replace=False)) for x in parts])
        found = {name: ((*SAMPLE_DIMS, *state["dims"][name]), x[which]) for name, x in arrays.items()}
        places = {"chain": np.arange(chains), "draw": np.arange(count // chains)}
        return Posterior(xr.Dataset(found, places | state["labels"]), {}, True)

    def _state(self) -> State:
        with self._lock:
            if self._kept is None:
                assert self._source
                model, evidence, seed = self._source
                self._kept = _drawn(model, evidence, DRAWS, generator(seed), MOST_KEPT)
            return self._kept

    @classmethod
    def _restore(cls, state: State) -> Uncertainty:
        return cls(None, state | {"arrays": {name: frozen(x) for name, x in state["arrays"].items()}})

    def __reduce__(self) -> tuple[object, ...]:
        return self._restore, (self._state(),)

    def __deepcopy__(self, memo: object) -> Uncertainty:
        return self


def _drawn(model: Components, evidence: Evidence, draws: int, stream: np.random.Generator, most: int) -> State:
    """The stored fields. Where there can be no draws, the check says why."""
    try:
        _refuse(model, evidence, draws, most)
        with np.errstate(all="ignore"):
            arrays, check = sampling.sample(model, evidence, draws, stream)
        if not all(np.isfinite(x).all() for x in arrays.values()):
            raise Degenerate("a draw overflowed.")
    except (TooLarge, NotApplicable, Degenerate, np.linalg.LinAlgError) as error:
        reason = str(error)
        if isinstance(error, Degenerate | np.linalg.LinAlgError):
            reason = "the fit is too nearly singular to sample. Look for extreme values, or lower k."
        check = Check("posterior", False, f"There are no intervals, since {reason}")
        return {"arrays": {}, "check": check, "dims": {}, "labels": {}, "too_large": isinstance(error, TooLarge)}
    dims, labels = variables.dimensions(model)
    arrays = {name: frozen(x) for name, x in arrays.items()}
    return {"arrays": arrays, "check": check, "dims": dims, "labels": labels, "too_large": False}


def _refuse(model: Components, evidence: Evidence, draws: int, most: int) -> None:
    if evidence.data.unit < LEAST_WEIGHT:
        raise NotApplicable(
            f"weights count as numbers of rows, but these average {evidence.data.unit:.3g}. Scale them up to sum to "
            "the size of the sample."
        )
    size = sum(x.size for x in variables.shown(model, variables.stack_of(model)).values())
    if max(draws, DRAWS) * size > most:
        raise TooLarge(
            f"{max(draws, DRAWS):,} draws of {size:,} parameters are above the limit of {most:,} numbers. Lower k, or "
            "use fewer columns or draws."
        )
