"""Reason and decide under uncertainty: tables and model files in; a posterior, a decision and a report out."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from suite.core.errors import SuiteError

if TYPE_CHECKING:
    from suite import ab, bandits, conjugate, data, em, graphs, mdp, prob, rl
    from suite.core.posterior import Posterior

__all__ = ["Posterior", "SuiteError", "ab", "bandits", "conjugate", "data", "em", "graphs", "load", "mdp", "prob", "rl"]


def load(path: str | os.PathLike[str]) -> Any:
    """Open anything that was written by a ``save`` method. No code in the file is run."""
    from suite.core.saving import read

    return read(path)


def __getattr__(name: str) -> Any:
    # Imported on use: the back ends take seconds to load.
    if name == "Posterior":
        return import_module("suite.core.posterior").Posterior
    if name in __all__:
        return import_module(f"suite.{name}")
    raise AttributeError(f"module 'suite' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
