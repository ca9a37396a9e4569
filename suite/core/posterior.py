"""The one uncertainty type: labelled draws."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import tails
from suite.core.display import Shown
from suite.core.draws import LabelledDraws
from suite.core.errors import SuiteError
from suite.core.names import Label, match
from suite.core.saving import Saveable, State

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure

SAMPLE_DIMS = ("chain", "draw")
MAX_DRAWS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(LabelledDraws, Shown, Saveable):
    """Draws from a posterior. ``posterior["name"]`` gives one variable's draws as an array.

    Attributes:
        draws: An xarray Dataset whose variables start with the dimensions ``chain`` and ``draw``.
        groups: ArviZ's other groups by name, such as ``sample_stats``.
        from_chains: Whether the draws came from MCMC. Only then are R-hat and effective sizes shown.

    Examples:
        >>> from suite import Posterior
        >>> posterior = Posterior.from_draws({"rate": [[0.1, 0.4], [0.3, 0.6]]}, {"arm": ["A", "B"]})
        >>> posterior.summary()["mean"].to_dict()
        {'A': 0.2, 'B': 0.5}
    """

    kind: ClassVar[str] = "Posterior"

    @classmethod
    def _restore(cls, state: State) -> Posterior:
        return cls(state["draws"], state["groups"], state.get("from_chains", "sample_stats" in state["groups"]))

    @classmethod
    def from_draws(
        cls, draws: Mapping[str, ArrayLike], labels: Mapping[str, Iterable[Label]] | None = None, *, chains: int = 1
    ) -> Posterior:
        """A posterior from arrays.

        Args:
            draws: Each variable's array, with the draws on its first axis and then one axis for each of ``labels``.
            labels: The labels along each further axis, by the axis's name.
            chains: How many MCMC chains lie one after another on the first axis. 1 means independent draws.

        Returns:
            The posterior. A variable that has the name of an axis gets ``_value`` added to it.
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

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The draws as a table.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            One row for each scalar, with ``mean``, ``low``, ``high``, ``median`` and ``sd``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        frame = self.to_frame().astype(float)
        low, high, median = np.quantile(frame, [*tails(level), 0.5], axis=0)
        table = pd.DataFrame(
            {"mean": frame.mean(), "low": low, "high": high, "median": median, "sd": frame.std(ddof=0)}
        )
        return table.rename_axis("quantity")

    def only(self, *variables: str) -> Posterior:
        """Keep some of the variables.

        Args:
            *variables: Their names.

        Returns:
            A posterior with the same draws of only those.

        Raises:
            SuiteError: If none is named, or a name is unknown.
        """
        if not variables:
            raise SuiteError("Name at least one variable to keep.")
        return replace(self, draws=self.draws[[match(name, self.draws.data_vars, "variable") for name in variables]])

    def plot(self) -> Figure:
        """ArviZ's density plot of each scalar (the first 12), with its 95% interval."""
        from suite.core import _arviz

        return _arviz.plot_densities(self)

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """The installed ArviZ's own container: ``InferenceData`` before 1.0, and ``xarray.DataTree`` from then on."""
        from suite.core import _arviz

        return _arviz.container({"posterior": self.draws, **self.groups})

    def _headline(self) -> str:
        return f"Posterior of {self.draws.sizes['chain'] * self.draws.sizes['draw']:,} draws, with 95% intervals"
