"""The outcome of a check on data or on a fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from suite.core.saving import Stored


@dataclass(frozen=True)
class Check(Stored):
    """The outcome of one check on data or on a fit. A result holds its own in ``checks``.

    Attributes:
        name: A word or two for what was checked.
        passed: Whether all was well.
        message: What was found and, after a failure, what to do.
        invalidates: True for a failure that makes the answer untrustworthy, and false for a caution.
    """

    kind: ClassVar[str] = "Check"
    name: str
    passed: bool
    message: str
    invalidates: bool = False


def failures(checks: Iterable[Check], lead: str = " ") -> str:
    """The messages of the failed checks, each after ``lead``, to follow a headline."""
    return "".join(lead + check.message for check in checks if not check.passed)
