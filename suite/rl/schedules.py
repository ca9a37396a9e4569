"""Step sizes and exploration rates that change."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from suite.core.arguments import non_negative, positive
from suite.core.errors import SuiteError
from suite.core.names import option
from suite.core.saving import Stored

Encoded: TypeAlias = tuple[float, float, float, float, float]  # start, end, 1 / scale, power, and 1 if by visits


@dataclass(frozen=True)
class Decay(Stored):
    """A step size or an exploration rate that falls as ``end + (start - end) / (1 + n / scale) ** power``.

    Args:
        start: The first value.
        scale: The count at which half of the fall is over, where the power is 1. ``Decay(1, 1)`` is a sample average.
        end: The value that it tends to.
        power: How fast it falls in the long run.
        per: With 'visit', n counts earlier visits to the state or the pair in a table. With 'step', and with
            features, it counts all earlier steps.

    Examples:
        >>> from suite import rl
        >>> rl.QLearning(alpha=rl.Decay(1, 10))
        QLearning(alpha=Decay(start=1, scale=10, end=0.0, power=1.0, per='visit'))
    """

    kind: ClassVar[str] = "rl.Decay"
    start: float
    scale: float
    end: float = 0.0
    power: float = 1.0
    per: str = "visit"


@dataclass(frozen=True)
class Ramp(Stored):
    """A step size or an exploration rate that changes in a straight line, and is level after that.

    Args:
        start: The first value.
        end: The last value.
        steps: How many steps the change takes.
    """

    kind: ClassVar[str] = "rl.Ramp"
    start: float
    end: float
    steps: float


Schedule: TypeAlias = float | Decay | Ramp


def encoded(schedule: Schedule, name: str, most: float = 1.0) -> Encoded:
    """A checked schedule as rules read it."""
    if isinstance(schedule, Decay):
        by_visit = option(schedule.per, ("visit", "step"), "counter") == "visit"
        shape = 1 / positive(schedule.scale, "scale"), positive(schedule.power, "power"), float(by_visit)
    else:
        shape = (1 / positive(schedule.steps, "steps") if isinstance(schedule, Ramp) else 0.0), 0.0, 0.0
    start, end = (non_negative(getattr(schedule, part, schedule), name) for part in ("start", "end"))
    if max(start, end) > most:
        raise SuiteError(f"{name} must lie from 0 to {most:g}, not {max(start, end):g}.")
    return start, end, *shape
