"""Evidence, checked and turned into positions, and a network conditioned on it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import ImpossibleEvidence, SuiteError, shown
from suite.core.names import Label, candidates
from suite.core.saving import Stored
from suite.graphs.model.network import Model, Table
from suite.prob import Factor
from suite.prob.factor import ByLabel

Evidence: TypeAlias = ByLabel[object] | pd.Series | None


@dataclass(frozen=True, eq=False)
class Observed(Stored):
    """``hard`` gives a variable's state, and ``soft`` a likelihood for each of its states."""

    kind: ClassVar[str] = "graphs.Observed"
    network: Model
    hard: Mapping[int, int]
    soft: Mapping[int, Array]

    @classmethod
    def of(cls, network: Model, evidence: Evidence = None) -> Observed:
        given = {} if evidence is None else evidence.dropna().to_dict() if isinstance(evidence, pd.Series) else evidence
        if not isinstance(given, Mapping):
            raise SuiteError(f"Evidence is a dict such as {{'Rain': 'yes'}}, not {shown(evidence)}.")
        hard: dict[int, int] = {}
        soft: dict[int, Array] = {}
        for name, value in given.items():
            variable = network.variables[at := network.position(name)]
            states = network.states[variable]
            if at in hard or at in soft:
                raise SuiteError(f"The evidence names {shown(variable)} twice.")
            if type(value) is str and value in states:
                hard[at] = states.index(value)
            elif isinstance(value, Mapping):
                soft[at] = Factor.from_dict([variable], value, {variable: states}).values
            elif pd.isna(value) is not True or candidates(value, states):  # An empty cell is unobserved.
                hard[at] = network.code(at, value)
        return cls(network, hard, soft)

    @property
    def variables(self) -> list[int]:
        return [*self.hard, *self.soft]

    @property
    def likelihoods(self) -> list[Table]:
        """The soft evidence as factors."""
        return [Table((at,), likelihood) for at, likelihood in self.soft.items()]

    def likelihood(self, variable: int) -> Array:
        """The evidence on a variable, of either kind, as a vector over its states."""
        if variable in self.soft:
            return self.soft[variable]
        states = np.arange(self.network.cards[variable])
        return (states == self.hard[variable]).astype(float) if variable in self.hard else np.ones(len(states))

    def named(self) -> dict[Label, object]:
        """The evidence in the network's own spelling."""
        names, states = self.network.variables, self.network.states
        soft = {names[at]: dict(zip(states[names[at]], x.tolist(), strict=True)) for at, x in self.soft.items()}
        return {**self.network.named(self.hard), **soft}

    def described(self, form: str = "{}") -> str:
        """'A = a0, B = b1' in this form, or nothing if there is no evidence."""
        parts = [f"{name} = {value}" for name, value in self.named().items()]
        more = f" and {len(parts) - 12:,} more" if len(parts) > 12 else ""
        return form.format(", ".join(parts[:12]) + more) if parts else ""

    def method(self, how: str = "Exact, by variable elimination.") -> dict[str, object]:
        """The closing table of a report."""
        return {"Model": self.network.described(), "Evidence": self.described() or "None", "Method": how}

    def impossible(self) -> ImpossibleEvidence:
        """The refusal of evidence with probability 0."""
        return ImpossibleEvidence(
            self.described("The evidence is impossible: the network gives {} a probability of 0.")
            or "The factors give every assignment a weight of 0, so they define no distribution."
        )

    def conditioned(self, keep: Collection[int] = (), prune: bool = True) -> list[Table]:
        """The tables with the observed variables sliced away, except those to ``keep``.

        Every unobserved variable that matters is in some scope, even one that no factor mentions.
        """
        network = self.network
        fixed = {variable: code for variable, code in self.hard.items() if variable not in keep}
        wanted = network.relevant([*keep, *self.variables]) if prune else range(len(network.scopes))
        extra = sorted({*network.alone, *self.variables} - fixed.keys())
        return [network.scoped[at].given(fixed) for at in wanted] + [Table((at,), self.likelihood(at)) for at in extra]
