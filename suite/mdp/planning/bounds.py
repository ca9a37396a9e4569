"""What a planner returns: values, with a bound on their error."""

from dataclasses import dataclass

from suite.core.arrays import Array

ROUNDED = "Rounding allows no closer answer."


@dataclass(frozen=True)
class BoundedValues:
    """``values`` are within ``bound`` of the truth. ``chosen`` is each state's pair, or -1."""

    values: Array
    chosen: Array
    bound: float
    iterations: int
    message: str = ""
    next_values: Array | None = None  # With a horizon, the values one step later.
