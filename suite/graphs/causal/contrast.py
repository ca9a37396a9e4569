"""The question that an effect answers: which two treatments are compared, and by what."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, fold, label
from suite.data.parsing.numbers import typed_number
from suite.graphs.causal.adjustment import ends
from suite.graphs.model.network import Model

PAIRS = [("yes", "no"), ("y", "n"), ("true", "false"), ("1", "0"), ("on", "off"), ("present", "absent")]
PAIRS += [(one, other) for one in ("treated", "treatment") for other in ("untreated", "control", "placebo")]


@dataclass(frozen=True, eq=False)
class Contrast:
    """Variables are positions. The ``levels``, treated first, are codes or, for a measured treatment, raw numbers.

    ``state`` is the outcome's code, or None for its mean. ``payoffs`` has what each of its states counts for, and is
    None for the mean of a measurement.
    """

    model: Model
    treatment: int
    outcome: int
    levels: tuple[float, float]
    state: int | None
    payoffs: Array | None

    @classmethod
    def of(
        cls, model: Model, treatment: Label, outcome: Label, treated: object, untreated: object, state: object
    ) -> Contrast:
        cause, effect = model.positions(list(ends(model.parents, treatment, outcome)))
        levels = _levels(model, cause, treated, untreated)
        if levels[0] == levels[1]:
            raise SuiteError(f"treated and untreated must differ, and both are {shown(treated)}.")
        states = model.states[outcome := model.variables[effect]]
        if state is None and outcome in model.bins:
            return cls(model, cause, effect, levels, None, None)
        if (code := _affirmative(states) if state is None else model.code(effect, state)) is not None:
            return cls(model, cause, effect, levels, code, (np.arange(len(states)) == code).astype(float))
        with suppress(ValueError):
            if np.isfinite(numbers := np.array([float(str(x)) for x in states])).all():
                return cls(model, cause, effect, levels, None, numbers)
        raise SuiteError(f"Say which state of {shown(outcome)} to compare, with state= (--state): {listing(states)}.")

    @property
    def names(self) -> list[Label]:
        """Those of the treatment and the outcome."""
        return self.model.names([self.treatment, self.outcome])

    @property
    def dosed(self) -> bool:
        """Whether the treatment is a measurement."""
        return self.names[0] in self.model.bins

    @property
    def settings(self) -> list[Label]:
        """The levels as a user would give them."""
        return [x if self.dosed else self.model.states[self.names[0]][int(x)] for x in self.levels]

    def described(self, arm: int) -> str:
        """The rows that speak for one of the two levels."""
        return f"{self.names[0]} {'near' if self.dosed else '='} {label(self.settings[arm])}"


def _levels(model: Model, at: int, treated: object, untreated: object) -> tuple[float, float]:
    states = model.states[name := model.variables[at]]
    if name in model.bins:
        if treated is None or untreated is None:
            raise SuiteError(f"{shown(name)} is a measurement. Give two of its values, as treated= and untreated=.")
        return _number(treated, "treated"), _number(untreated, "untreated")
    first, second = (None if x is None else model.code(at, x) for x in (treated, untreated))
    if len(states) == 2:
        if first is None:
            first = _affirmative(states) if second is None else 1 - second
        if second is None and first is not None:
            second = 1 - first
    if first is None or second is None:
        raise SuiteError(
            f"Say which states of {shown(name)} to compare, with treated= and untreated= (--treated, --untreated): "
            f"{listing(states)}."
        )
    return first, second


def _number(value: object, name: str) -> float:
    number = typed_number(value, name) if isinstance(value, str) else math.nan
    return number if math.isfinite(number) else finite(value, name)


def _affirmative(states: Sequence[Label]) -> int | None:
    """Which of two states means yes, where their names leave no doubt."""
    folded = list(map(fold, states))
    return next((folded.index(pair[0]) for pair in PAIRS if sorted(pair) == sorted(folded)), None)
