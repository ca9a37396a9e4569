"""The shape that every result shares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from suite.core.display import Shown
from suite.core.files import FilePath
from suite.core.saving import Saveable
from suite.report.page import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Shown, Saveable, ABC):
    """An answer with a table, a plot and a report, which can be saved.

    A subclass is a ``@dataclass(frozen=True, repr=False)`` with a ``kind`` and ``checks``.
    """

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The answer as a table."""

    @abstractmethod
    def plot(self) -> Figure:
        """The answer as a Matplotlib figure."""

    @abstractmethod
    def _page(self) -> Page:
        """What the report says."""

    def report(self, path: FilePath) -> Path:
        """Write a report as one HTML file that works offline.

        Args:
            path: The file. An older one is replaced only once the new one is whole.

        Returns:
            Its path.

        Raises:
            SuiteError: If the file can't be written.
        """
        return self._page().write(path)
