"""The type of whatever a user may pass as a table."""

import os
from collections.abc import Callable
from typing import Protocol, TypeAlias

import pandas as pd


class OtherFrame(Protocol):
    """A Polars, PyArrow, DuckDB or Dask table. Narwhals knows a frame by the same two members."""

    @property
    def columns(self) -> object: ...
    @property
    def join(self) -> Callable[..., object]: ...


TableLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame | OtherFrame
