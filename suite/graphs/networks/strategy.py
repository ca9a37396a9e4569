"""The best policy of a decision network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import fraction, whole
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.display import chance, number
from suite.core.errors import NotApplicable, SuiteError, TooLarge, listing, shown
from suite.core.figures import GREY, canvas, colour, name_rows, short
from suite.core.names import Label, match
from suite.core.posterior import Posterior
from suite.core.random import Seed, seed_of
from suite.graphs.decisions.confidence import Confidence, confidence
from suite.graphs.decisions.problem import Problem, regrets
from suite.graphs.drawing.influence import draw
from suite.graphs.inference.exact.queries import weigh
from suite.graphs.intervals.cpds import FEWEST_DRAWS, MOST_DRAWS
from suite.graphs.model.evidence import Evidence, Observed
from suite.graphs.model.fitted import Fitted
from suite.graphs.model.network import Model, Scope
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SITUATIONS = 1000  # Of one decision, in the summary.
MOST_BARS, MOST_TABLES = 15, 12


@dataclass(frozen=True, eq=False, repr=False)
class Strategy(Result):
    """The best policy of a decision network. Where choices tie, the first listed is taken.

    Attributes:
        expected_utility: That of this policy.
        checks: How a fitted network's CPDs were drawn, and the fit's own checks.
        level: The probability within the interval that a fitted network gives.
        seed: The ``rng`` that gives the same draws again.
    """

    kind: ClassVar[str] = "graphs.Strategy"
    expected_utility: float
    checks: tuple[Check, ...]
    level: float
    seed: int
    _problem: Problem
    _regrets: Mapping[int, tuple[Scope, Array]]
    _confidence: Confidence | None

    @classmethod
    def _of(cls, problem: Problem, fitted: Fitted | None, level: float, draws: int, rng: Seed) -> Strategy:
        level, seed = fraction(level, "level"), seed_of(rng)
        draws = whole(draws, "draws", FEWEST_DRAWS, MOST_DRAWS) if draws != 0 else 0
        utility, worths = problem.solve()
        lost = {at: (worths[at].scope, regrets(worths[at].values)[..., 0]) for at in problem.open}
        found, checks = None, list(fitted.checks if fitted else ())
        if fitted and draws:
            try:
                policy = {at: np.asarray(values.argmin(axis=-1)) for at, (_, values) in lost.items()}
                found = confidence(problem, fitted, policy, draws, seed)
                checks.insert(0, found.check)
            except (NotApplicable, TooLarge) as error:
                checks.insert(0, Check("draws", False, f"How sure the choices are is not known. {error}"))
        return cls(float(utility[0]), tuple(checks), level, seed, problem, lost, found)

    @property
    def _model(self) -> Model:
        return self._problem.network.chance

    @property
    def evidence(self) -> dict[Label, object]:
        """The evidence in the network's own spelling."""
        return self._problem.observed.named()

    @property
    def value(self) -> Posterior:
        """The posterior of this policy's expected utility, for a fitted network."""
        if self._confidence is None:
            why = [check.message for check in self.checks if check.name == "draws"]
            raise NotApplicable(why[0] if why else "value needs a fitted network and draws. Use expected_utility.")
        return self._confidence.value

    @cached_property
    def network(self) -> BayesianNetwork:
        """The Bayesian network in which the decisions follow the policy. Query it with the same evidence."""
        model, problem = self._model, self._problem
        parents, tables = dict(model.parents), dict(zip(model.variables, model.tables, strict=True))
        for at in problem.decisions:
            scope, lost = self._regrets.get(at, ((at,), None))
            name, choices = model.variables[at], problem.observed.hard[at] if lost is None else lost.argmin(axis=-1)
            parents[name] = tuple(model.names(scope[:-1]))
            tables[name] = (np.asarray(choices)[..., None] == np.arange(model.cards[at])).astype(float)
        return BayesianNetwork.from_arrays(model.states, parents, tables, model.name)

    def _joint(self, network: Model, scope: Scope) -> Array:
        return weigh(replace(self._problem.observed, network=network), scope)[1].ravel()

    @cached_property
    def _situations(self) -> dict[int, tuple[Array, Array]]:
        """For each decision: the situations that some policy can lead to, and their probabilities under this one."""
        found = {}
        for at, (scope, _) in self._regrets.items():
            possible = np.flatnonzero(self._joint(self._model, scope[:-1]))
            found[at] = possible, self._joint(self.network.model, scope[:-1])[possible]
        return found

    def _open(self, decision: Label) -> int:
        model = self._model
        if not self._problem.open:
            raise SuiteError("The evidence fixes every decision, so there is nothing to choose.")
        names = model.names(self._problem.open)
        return model.position(names[0] if decision is None else match(decision, names, "open decision"))

    def _index(self, at: int, rows: Array) -> pd.Index:
        model, (scope, lost) = self._model, self._regrets[at]
        names = model.names(scope[:-1])
        if not names:
            return pd.RangeIndex(len(rows))
        levels = [model.state_index(variable) for variable in scope[:-1]]
        index = pd.MultiIndex(levels, np.unravel_index(rows, lost.shape[:-1]), names=names)  # type: ignore[arg-type]
        return index if len(names) > 1 else index.get_level_values(0)

    def _by_choice(self, at: int, values: Array) -> pd.DataFrame:
        model, rows = self._model, self._situations[at][0]
        choices = model.state_index(at)
        return pd.DataFrame(values.reshape(-1, len(choices))[rows], self._index(at, rows), choices)

    def regret(self, decision: Label = None) -> pd.DataFrame:
        """The expected utility that each choice gives up.

        Args:
            decision: One that the evidence leaves open. By default it is the first.

        Returns:
            A row for each possible situation, and a column for each choice.

        Raises:
            SuiteError: If there is no such open decision.
        """
        at = self._open(decision)
        return self._by_choice(at, self._regrets[at][1])

    def p_best(self, decision: Label = None) -> pd.DataFrame:
        """The probability that each choice is the best, if later decisions follow the policy.

        Args:
            decision: One that the evidence leaves open. By default it is the first.

        Returns:
            A row for each possible situation, and a column for each choice.

        Raises:
            SuiteError: If there is no such open decision.
            NotApplicable: If the network wasn't fitted, or its CPDs weren't drawn.
        """
        at, _ = self._open(decision), self.value
        assert self._confidence
        return self._by_choice(at, self._confidence.p_best[at])

    def policy(self, decision: Label = None) -> pd.DataFrame:
        """What to choose in each possible situation.

        Args:
            decision: One that the evidence leaves open. By default it is the first.

        Returns:
            The ``choice``, its ``margin`` over the next best, and the ``probability`` of meeting the situation.

        Raises:
            SuiteError: If there is no such open decision.
        """
        lost, at = self.regret(decision), self._open(decision)
        values = lost.to_numpy()
        best, margin = values.argmin(axis=1), np.sort(values, axis=1)[:, min(1, values.shape[1] - 1)]
        table = {"choice": lost.columns[best], "margin": margin, "probability": self._situations[at][1]}
        if self._confidence:
            table["p_best"] = self.p_best(decision).to_numpy()[np.arange(len(best)), best]
        return pd.DataFrame(table, lost.index)

    def choose(self, decision: Label = None, seen: Evidence = None) -> Label:
        """Look up the policy's choice.

        Args:
            decision: One that the evidence leaves open. By default it is the first.
            seen: The states that were observed, and the choices that were made, since the evidence.

        Returns:
            The choice.

        Raises:
            SuiteError: If ``seen`` lacks what the choice depends on, or holds what this decision can't know.
            ImpossibleEvidence: If no policy can lead to that situation.
        """
        at, model = self._open(decision), self._model
        (scope, lost), observed, problem = self._regrets[at], Observed.of(model, seen), self._problem
        hard, so_far = observed.hard, problem.open[: problem.open.index(at) + 1]
        usable = {*problem.observed.hard, *so_far[:-1], *(x for x, first in problem.known.items() if first in so_far)}
        if unused := [model.variables[x] for x in observed.variables if x not in usable or x not in hard]:
            raise SuiteError(
                f"This policy decides {shown(model.variables[at])} without that knowledge of {listing(unused)}. Give "
                "it to solve() as evidence."
            )
        if changed := [v for v, state in self._problem.observed.hard.items() if hard.get(v, state) != state]:
            raise SuiteError(f"This policy is for other evidence on {shown(model.variables[changed[0]])}. Solve again.")
        if absent := [model.variables[variable] for variable in scope[:-1] if variable not in hard]:
            raise SuiteError(
                f"The choice of {shown(model.variables[at])} depends on {listing(absent)}. Give its state."
            )
        situation = tuple(hard[variable] for variable in scope[:-1])
        if situation and np.ravel_multi_index(situation, lost.shape[:-1]) not in self._situations[at][0]:
            raise Observed(model, {variable: hard[variable] for variable in scope[:-1]}, {}).impossible()
        return model.states[model.variables[at]][int(lost[situation].argmin())]

    @property
    def options(self) -> pd.Series:
        """The expected utility of each choice of the first decision, made whatever is seen, with the best after it."""
        lost = self._situations[self._open(None)][1] @ self.regret()
        return pd.Series(self.expected_utility - lost, name="expected_utility")

    @property
    def _names(self) -> list[Label]:
        return self._model.names(self._problem.open)

    def summary(self) -> pd.DataFrame:
        """One row for each decision and each situation that the policy leads to, up to the likeliest 1,000 of each."""
        rows = []
        for name in self._names:
            table = self.policy(name)
            chances = table["probability"].to_numpy()
            top = np.sort(np.argsort(-chances, kind="stable")[: min(MOST_SITUATIONS, np.count_nonzero(chances))])
            for key, *row in table.iloc[top].itertuples(name=None):
                states = zip(table.index.names, key if table.index.nlevels > 1 else [key], strict=True)
                rows.append([name, ", ".join(f"{x} = {state}" for x, state in states if x is not None), *row])
        columns = ["decision", "situation", "choice", "margin", "probability", *["p_best"] * bool(self._confidence)]
        return pd.DataFrame(rows, columns=columns)

    def plot(self) -> Figure:
        """The expected utility of each choice of the first decision, or the network if none is left."""
        if not self._names:
            return self._diagram()
        options = self.options.sort_values(ascending=False, kind="stable").head(MOST_BARS)
        names, values = [f"always {x}" if len(self.regret()) > 1 else x for x in options.index], list(options)
        if len(self.regret()) > 1:
            names, values = ["the best policy", *names], [self.expected_utility, *values]
        with canvas(height=1.2 + 0.32 * len(names)) as (figure, (axis,)):
            bars = axis.barh(range(len(names)), values, color=[colour(0), *["#b4cfee"] * (len(names) - 1)])
            axis.bar_label(bars, list(map(number, values)), padding=3)
            axis.axvline(0, color=GREY, linewidth=0.8)
            name_rows(axis, names)
            axis.set(title=short(self._names[0], 60), xlabel="expected utility")
            axis.margins(x=0.12)
        return figure

    def _diagram(self) -> Figure:
        return draw(self._problem.network, self.evidence)

    def _headline(self) -> str:
        observed, text = self._problem.observed, f"The expected utility is {number(self.expected_utility)}"
        if self._confidence:
            low, high = self.value.summary(self.level).iloc[0][["low", "high"]]
            text += f" ({100 * self.level:.10g}% interval {number(low)} to {number(high)})"
        text += "."
        if self._names:
            table = self.policy()
            first = f"{self._names[0]} depends on {', '.join(map(str, table.index.names))}"
            if table["choice"].nunique() == 1:
                first = f"Choose {self._names[0]} = {table['choice'].iloc[0]}"
                if not table["margin"].any() and self.regret().shape[1] > 1:
                    first += ", though another choice is as good"
                elif self._confidence and len(table) == 1:
                    first += f", which is the best with a probability of {chance(table['p_best'].iloc[0])}"
            text = f"{first}. {text}"
        return observed.described("Given {}: ") + text + failures(self.checks)

    def _page(self) -> Page:
        legend = (
            "The margin is the expected utility that the next best choice would give up. The probability is that of "
            "meeting the situation."
        )
        sections = [
            Section("The policy", legend, self.summary(), {"The first decision.": self.plot()} if self._names else {}),
            Section("The network", figures={"Dashed arcs show what a decision knows.": self._diagram()}),
        ]
        method = {"Model": self._problem.network.described(), "Method": "Exact elimination, with no forgetting."}
        if self._confidence:
            text = "The probability that each choice is the best, given the data and the policy afterwards."
            sections += [Section(f"How sure is {x}?", text, self.p_best(x)) for x in self._names[:MOST_TABLES]]
            sections.append(posterior_section(self.value))
            method["Seed"] = str(self.seed)
        return Page(self._problem.network.name or "Decision", self._headline(), sections, self.checks, method)
