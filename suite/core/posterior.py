"""The one uncertainty type: labelled draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import SuiteError
from suite.core.names import match
from suite.core.saving import Saveable

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

SAMPLE_DIMS = ("chain", "draw")
MAX_DRAWS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Shown, Saveable):
    """Draws from a posterior.

    ``draws`` is an xarray Dataset whose variables start with the dimensions ``chain`` and ``draw``. ``groups`` holds
    ArviZ's other groups, such as ``sample_stats``, where the draws came from MCMC. ``from_chains`` says that they
    did, and only then are R-hat and effective sizes shown.
    """

    kind: ClassVar[str] = "Posterior"
    draws: xr.Dataset
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)
    from_chains: bool = False

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Posterior:
        return cls(**{"from_chains": "sample_stats" in state["groups"]} | state)

    @classmethod
    def from_draws(
        cls, draws: Mapping[str, Array], labels: Mapping[str, Sequence[Any]] | None = None, *, chains: int = 1
    ) -> Posterior:
        """From arrays. Each array has the draws on its first axis, then one axis per entry of ``labels``.

        The draws are independent, or else those of several ``chains``, one after another.
        """
        import xarray as xr

        labels = labels or {}
        variables = {}
        for name, values in draws.items():
            array = np.asarray(values)
            if name in (*SAMPLE_DIMS, *labels):  # xarray keeps a dimension's name for its labels.
                name += "_value"
            variables[name] = ((*SAMPLE_DIMS, *labels), array.reshape(chains, -1, *array.shape[1:]))
        dataset = xr.Dataset(variables, {name: list(values) for name, values in labels.items()})
        return cls(dataset.assign_coords({dim: np.arange(dataset.sizes[dim]) for dim in SAMPLE_DIMS}), {}, chains > 1)

    def __getitem__(self, variable: str) -> Array:
        """One variable's draws, all chains together on the first axis."""
        values = self.draws[match(variable, self.draws.data_vars, "variable")].to_numpy()
        return np.asarray(values.reshape(-1, *values.shape[2:]))

    def to_frame(self) -> pd.DataFrame:
        """One row per draw and one column per scalar. A lone variable's columns are just its labels."""
        columns: dict[Any, Array] = {}
        for name, variable in self.draws.data_vars.items():
            labels = product(*(variable[dim].to_numpy().tolist() for dim in variable.dims[2:]))
            flat = self[name].reshape(len(self[name]), -1)
            for key, values in zip(labels, flat.T, strict=True):
                if len(key) == 1 and len(self.draws.data_vars) == 1:
                    columns[key[0]] = values
                else:
                    columns[f"{name}[{', '.join(map(str, key))}]" if key else name] = values
        return pd.DataFrame(columns)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row per scalar: ``mean``, the equal-tailed interval from ``low`` to ``high``, ``median`` and ``sd``."""
        frame = self.to_frame().astype(float)
        low, high, median = np.quantile(frame, [*tails(level), 0.5], axis=0)
        table = pd.DataFrame(
            {"mean": frame.mean(), "low": low, "high": high, "median": median, "sd": frame.std(ddof=0)}
        )
        return table.rename_axis("quantity")

    def only(self, *variables: str) -> Posterior:
        """The same draws of fewer variables."""
        if not variables:
            raise SuiteError("Name at least one variable to keep.")
        return replace(self, draws=self.draws[[match(name, self.draws.data_vars, "variable") for name in variables]])

    def plot(self) -> Figure:
        """ArviZ's density plot of each scalar (the first 12), with its 95% interval."""
        from suite.core import _arviz

        return _arviz.plot_densities(self)

    def to_arviz(self) -> Any:
        """The installed ArviZ's own container: ``InferenceData`` before 1.0, and ``xarray.DataTree`` from then on."""
        from suite.core import _arviz

        return _arviz.container({"posterior": self.draws, **self.groups})

    def _headline(self) -> str:
        return f"Posterior of {self.draws.sizes['chain'] * self.draws.sizes['draw']:,} draws, with 95% intervals"
