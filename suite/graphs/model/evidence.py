"""Evidence, checked and turned into positions, and a network conditioned on it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.errors import ImpossibleEvidence, NotApplicable, SuiteError, shown
from suite.core.names import Label, candidates
from suite.core.saving import Stored
from suite.graphs.model.network import Model, Table
from suite.prob import Factor
from suite.prob.factor import ByLabel

Evidence: TypeAlias = ByLabel[object] | pd.Series | None
Intervention: TypeAlias = ByLabel[object] | None


@dataclass(frozen=True, eq=False)
class Observed(Stored):
    """``hard`` gives a variable's state, and ``soft`` a likelihood for each of its states.

    An intervention is part of the ``network``, and ``checks`` says how far its data supports the question.
    """

    kind: ClassVar[str] = "graphs.Observed"
    network: Model
    hard: Mapping[int, int]
    soft: Mapping[int, Array]
    checks: tuple[Check, ...] = ()

    @classmethod
    def of(cls, network: Model, evidence: Evidence = None, do: Intervention = None) -> Observed:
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
        for at, code in (setting := _setting(network, do)).items():
            if at in soft or hard.pop(at, code) != code:
                ((variable, state),) = network.named({at: code}).items()
                raise SuiteError(
                    f"{shown(variable)} is set to {shown(state)}, so it can't also be observed as anything else. "
                    "Leave it out of the evidence."
                )
        return cls(network.intervened(setting), hard, soft)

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

    def described(self, form: str = "{}", *, do: bool = True, evidence: bool = True) -> str:
        """'A set to a0, B = b1' in this form, or nothing if nothing was set or observed."""
        parts = [f"{name} set to {state}" for name, state in self.network.named(self.network.do).items() if do]
        parts += [f"{name} = {value}" for name, value in self.named().items() if evidence]
        more = f" and {len(parts) - 12:,} more" if len(parts) > 12 else ""
        return form.format(", ".join(parts[:12]) + more) if parts else ""

    def method(self, how: str = "Exact, by variable elimination.") -> dict[str, object]:
        """The closing table of a report."""
        setting = {"Intervention": self.described("{}.", evidence=False) + failures(self.checks)}
        given = {**(setting if self.network.do else {}), "Evidence": self.described(do=False) or "None"}
        return {"Model": self.network.described(), **given, "Method": how}

    def impossible(self) -> ImpossibleEvidence:
        """The refusal of evidence with probability 0."""
        return ImpossibleEvidence(
            self.described("The evidence is impossible: the network gives {} a probability of 0", do=False)
            + self.described(", with {}", evidence=False)
            + "."
            if self.variables
            else "The factors give every assignment a weight of 0, so they define no distribution."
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


def _setting(network: Model, do: Intervention) -> dict[int, int]:
    if do is not None and not isinstance(do, Mapping):
        raise SuiteError(f"do is a dict such as {{'Drug': 'yes'}}, not {shown(do)}.")
    if do and not network.directed:
        raise NotApplicable("do= needs a Bayesian network. A Markov network's edges don't say what causes what.")
    setting: dict[int, int] = {}
    for name, value in (do or {}).items():
        if (at := network.position(name)) in setting:
            raise SuiteError(f"do names {shown(network.variables[at])} twice.")
        setting[at] = network.code(at, value)
    return setting
