"""Labelled draws as plain data, which `Posterior` and the ArviZ bridge share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.names import Label, match

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class LabelledDraws:
    """The fields of a ``Posterior``, and its draws as arrays."""

    draws: xr.Dataset
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)
    from_chains: bool = False

    def __getitem__(self, variable: str) -> Array:
        """One variable's draws, all chains together on the first axis."""
        values = self.draws[match(variable, self.draws.data_vars, "variable")].to_numpy()
        return np.asarray(values.reshape(-1, *values.shape[2:]))

    def to_frame(self) -> pd.DataFrame:
        """One row per draw and one column per scalar. A lone variable's columns are just its labels."""
        columns: dict[Label, Array] = {}
        for name, variable in self.draws.data_vars.items():
            labels = product(*(variable[dim].to_numpy().tolist() for dim in variable.dims[2:]))
            flat = self[str(name)].reshape(len(self[str(name)]), -1)
            for key, values in zip(labels, flat.T, strict=True):
                if len(key) == 1 and len(self.draws.data_vars) == 1:
                    columns[key[0]] = values
                else:
                    columns[f"{name}[{', '.join(map(str, key))}]" if key else name] = values
        return pd.DataFrame(columns)
