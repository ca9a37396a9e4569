"""What mixtures and HMMs share: k distributions over the same columns, one of which is behind each row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array, frozen
from suite.core.errors import NotApplicable, counted
from suite.core.names import Label
from suite.core.saving import State
from suite.em.families.densities import add_totals
from suite.em.families.discrete import Categorical, Poisson
from suite.em.families.gaussian import Gaussian
from suite.em.models.covariates import Logit
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import Layout, Observations

Family: TypeAlias = Gaussian | Poisson | Categorical
OneFamily = TypeVar("OneFamily", bound=Family)
NOTHING = frozen(0)  # A sum with no terms yet.


@dataclass(frozen=True, eq=False, repr=False)
class Components(ABC):
    """The ``families`` cover the ``columns`` between them, and are independent within a component.

    ``missing`` lists further spellings of an empty cell, and ``logit`` holds the effects of any covariates.
    """

    noun: ClassVar[str]
    columns: tuple[str, ...]
    families: tuple[Family, ...]
    missing: tuple[Label, ...] = field(default=(), kw_only=True)
    logit: Logit | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def k(self) -> int:
        """The number of components or states."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The free parameters."""

    @property
    def means(self) -> Array:
        """The Gaussian columns' means: k x columns."""
        return self._needed(Gaussian, "means")[0].means

    @property
    def covariances(self) -> Array:
        """The Gaussian columns' covariances: k x columns x columns, whatever their form."""
        return self._needed(Gaussian, "covariances")[0].covariances

    @property
    def rates(self) -> Array:
        """The Poisson rates: k of them, or k x columns if several columns hold counts."""
        rates = [family.rates for family in self._needed(Poisson, "rates")]
        return frozen(rates[0] if len(rates) == 1 else np.column_stack(rates))

    @property
    def probabilities(self) -> dict[str, pd.DataFrame]:
        """For each categorical column, a table of k x its labels."""
        families = self._needed(Categorical, "probabilities")
        return {x.column: pd.DataFrame(x.probabilities, self._index, list(x.states), copy=True) for x in families}

    @property
    def coefficients(self) -> pd.DataFrame:
        """The covariates' log odds: a row for each component against component 0, or each move against staying."""
        logit = self._needed_logit()
        moves = np.argwhere(logit.allowed & (np.arange(self.k) != logit.baselines[:, None]))
        index = pd.MultiIndex.from_arrays([*moves.T], names=["from", "to"])
        rows = pd.Index(moves[:, 1], name=self.noun) if self.noun == "component" else index
        return pd.DataFrame(logit.log_odds()[tuple(moves.T)], rows, pd.Index(logit.terms, name="term"))

    @cached_property
    def _layout(self) -> Layout:
        states = {family.column: family.states for family in self._all(Categorical)}
        counts = tuple(family.column for family in self._all(Poisson))
        nearest = tuple(family.column for family in self._all(Categorical) if family.nearest)
        return Layout(self.columns, counts, states, self.missing, nearest, self.logit.covariates if self.logit else {})

    @property
    def _index(self) -> pd.Index:
        return pd.RangeIndex.from_range(range(self.k), name=self.noun)

    def _all(self, kind: type[OneFamily]) -> list[OneFamily]:
        return [family for family in self.families if isinstance(family, kind)]

    def _needed(self, kind: type[OneFamily], what: str) -> list[OneFamily]:
        if not (found := self._all(kind)):
            raise Absent(f"This model has no {kind.__name__} columns, so it has no {what}. See its summary().")
        return found

    def _needed_logit(self) -> Logit:
        if not self.logit:
            raise Absent("This model has no covariates. Fit one with covariates=.")
        return self.logit

    def _as(self, kind: type[Model], **more: object) -> Model:
        """The same parameters in a class above or below this one."""
        shared = {x.name for x in fields(self)} & {x.name for x in fields(kind)}
        state: State = {name: getattr(self, name) for name in shared} | more
        return kind(**state)

    def _scores(self, rows: Observations, prior: float | Array = 0.0) -> Array:
        """The log density of each row under each component, plus ``prior``: k x rows."""
        scores = np.empty((self.k, len(rows)))
        scores[:] = prior
        for family in self.families:
            family.score(rows, scores)
        return scores

    def _add_statistics(self, totals: list[Array], rows: Observations, shares: Array) -> None:
        """``totals`` holds the components' weights, then each family's statistics."""
        shares = np.ascontiguousarray(shares if rows.uneven is None else shares * rows.uneven, float)
        totals[0] = np.zeros(self.k) if totals[0] is NOTHING else totals[0] + np.zeros(self.k)
        add_totals(shares, totals[0])
        for at, family in enumerate(self.families, 1):
            totals[at] = added(totals[at], family.statistics(rows, shares))

    def _no_statistics(self) -> list[Array]:
        return [NOTHING] * (1 + len(self.families))

    def _maximised(self, statistics: Sequence[Array], data: DataSummary) -> Self:
        """The M-step. A subclass keeps its own statistics after the families', and any of the covariates come last."""
        families = tuple([family.maximised(statistics[at], data) for at, family in enumerate(self.families, 1)])
        logit = self.logit and self.logit.maximised(statistics[-1])
        kept = {name: getattr(self, name) for name in self.__dataclass_fields__ if name in vars(self)}
        state: State = kept | self._own_maximised(statistics) | {"families": families, "logit": logit}
        model = type(self)(**state)
        vars(model)["_layout"] = self._layout  # It is the same, and slow to build.
        return model

    @abstractmethod
    def _own_maximised(self, statistics: Sequence[Array]) -> State:
        """The subclass's own parameters after the M-step."""

    def _reordered(self, order: Array) -> Self:
        families = tuple(family.reordered(order) for family in self.families)
        return replace(self, families=families, logit=self.logit and self.logit.reordered(order))

    def _collapsed(self, data: DataSummary) -> dict[int, list[str]]:
        return {j: names for family in self._all(Gaussian) for j, names in family.collapsed(data).items()}

    def _drawn(self, labels: Array, stream: np.random.Generator, **keys: Array) -> pd.DataFrame:
        """A row from each of these components. A column of the model's own keeps its name, and a key gives way."""
        cells = {name: x for family in self.families for name, x in family.draw(labels, stream).items()}
        extra = {name + "_" * (name in cells): x for name, x in (keys | {self.noun: labels}).items()}
        return pd.DataFrame({name: cells[name] for name in self.columns} | extra)

    def _described(self) -> dict[str, Array]:
        return {name: x for family in self.families for name, x in family.described().items()}

    def _kinds(self) -> str:
        layout = self._layout
        kinds = {"Gaussian": layout.measures, "Poisson": layout.counts, "categorical": list(layout.states)}
        text = ", ".join(counted(len(names), f"{kind} column") for kind, names in kinds.items() if names)
        text += f"; {self._all(Gaussian)[0].form} covariance" if len(layout.measures) > 1 else ""
        return text + (f"; {counted(len(layout.covariates), 'covariate')}" if layout.covariates else "")


Model = TypeVar("Model", bound=Components)


def added(total: Array, more: Array) -> Array:
    """The sum, at no cost for the first term."""
    return more if total is NOTHING else total + more


class Absent(NotApplicable, AttributeError):
    """A member that this model lacks. It is an AttributeError so that ``hasattr`` and completion in a notebook work."""
