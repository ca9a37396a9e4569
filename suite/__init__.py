"""Reason and decide under uncertainty: tables and model files in; a posterior, a decision and a report out."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from suite.core.errors import ImpossibleEvidence, NotApplicable, SuiteError, TooLarge
from suite.core.exports import on_use

if TYPE_CHECKING:
    from suite import ab, bandits, conjugate, data, em, graphs, mdp, prob, rl
    from suite.core.checks import Check
    from suite.core.posterior import Posterior

__version__ = "0.1.0"
__all__ = [
    "Check",
    "ImpossibleEvidence",
    "NotApplicable",
    "Posterior",
    "SuiteError",
    "TooLarge",
    "__version__",
    "ab",
    "bandits",
    "conjugate",
    "data",
    "em",
    "graphs",
    "load",
    "mdp",
    "prob",
    "rl",
]


def load(path: str | os.PathLike[str]) -> Any:
    """Open anything that was written by a ``save`` method. No code in the file is run.

    Args:
        path: The saved file.

    Returns:
        The value, of the class that saved it.

    Raises:
        SuiteError: If the file is absent, damaged, cut short or from a newer release.
        TooLarge: If it unpacks to more than 8 GB.

    Examples:
        >>> import suite
        >>> suite.conjugate.Beta(3, 1).save("belief.suite")
        >>> suite.load("belief.suite").mean
        0.75
    """
    from suite.core.saving import read

    return read(path)


if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.
    __getattr__ = on_use(__name__, dict.fromkeys(__all__, "") | {"Check": "core.checks", "Posterior": "core.posterior"})


def __dir__() -> list[str]:
    return __all__
