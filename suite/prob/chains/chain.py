"""A Markov chain over named states."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np
import pandas as pd
from scipy import sparse, special

from suite.core.arguments import non_negative, tails, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable, SuiteError, TooLarge, counted, listing
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names, several
from suite.core.random import Seed, generator
from suite.core.saving import State
from suite.data import TableLike
from suite.prob.chains import inputs, long_run, plots, stepping, structure
from suite.prob.chains.absorption import Absorption
from suite.prob.chains.inputs import Start, Transitions
from suite.prob.chains.structure import Sparse
from suite.prob.distribution import Distribution
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CELLS = 25 * 10**6
MOST_SIMULATED = 10**8


class MarkovChain(Result):
    """A finite Markov chain over named states, held as a sparse matrix.

    Args:
        transitions: A dict ``{from: {to: probability}}``, a square DataFrame, an array or a SciPy sparse matrix. Each
            row is a present state. A row's sum within 0.0101 of 1 is rescaled.
        states: The states in order. By default they are the dict's or the DataFrame's own, or else numbers from 0.

    Raises:
        SuiteError: If the matrix is not square, a probability is negative, or a row doesn't sum to 1.

    Examples:
        >>> from suite.prob import MarkovChain
        >>> weather = MarkovChain({"dry": {"dry": 0.9, "wet": 0.1}, "wet": {"dry": 0.5, "wet": 0.5}})
        >>> round(weather.stationary()["wet"], 4)
        0.1667
    """

    kind: ClassVar[str] = "prob.MarkovChain"
    checks: ClassVar[tuple[Check, ...]] = ()

    def __init__(self, transitions: Transitions, states: Iterable[Label] | None = None) -> None:
        self._matrix, self._names = inputs.transition_matrix(transitions, states)
        self._counts: Array | None = None  # For a fitted chain, the count behind each entry of the matrix.

    @classmethod
    def fit(
        cls,
        series: TableLike | Iterable[Label] | Iterable[Iterable[Label]],
        state: str | None = None,
        *,
        sequence: str | None = None,
        time: str | None = None,
        dayfirst: bool | None = None,
        states: Iterable[Label] | None = None,
        absorbing: Names = None,
        prior: float = 0.0,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> MarkovChain:
        """Estimate a chain by counting transitions. Nothing is counted across an empty cell.

        Args:
            series: One sequence of states, a list of sequences, or a long table as a frame or a file.
            state: A table's column of states, which are read as text.
            sequence: The column that tells sequences apart. Without it, the table is one sequence.
            time: The column of numbers or dates that orders the steps. Without it, they follow the rows.
            dayfirst: Whether 01/02/2024 is in February, where the dates don't show it.
            states: The states in order, with any that were never seen.
            absorbing: One or more states that are never left.
            prior: A count added to every transition. 0 gives maximum likelihood.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            The chain, which keeps its counts for ``transitions``.

        Raises:
            SuiteError: If there are no transitions, two steps share a time, or nothing says what follows some state.
            TooLarge: If a ``prior`` is given for over 5,000 states.

        Examples:
            >>> from suite.prob import MarkovChain
            >>> MarkovChain.fit(["a", "a", "b", "a"]).to_frame().loc["a"].tolist()
            [0.5, 0.5]
        """
        given, prior = file_of(series, encoding, sheet), non_negative(prior, "prior")
        if state is None and (sequence is not None or time is not None):
            raise SuiteError("sequence= and time= name columns of a table. Name its column of states with state=.")
        listed = state is None and not isinstance(series, pd.Series)
        table, state = (
            (inputs.joined_sequences(given), inputs.BARE) if state is None else (cast(TableLike, given), state)
        )
        counts, names = inputs.transition_counts(table, state, sequence, time, dayfirst, states, listed)
        ends = np.zeros(n := len(names.names), dtype=bool)
        ends[[names.position(end) for end in several(absorbing, names.names)]] = True
        if len(left := np.flatnonzero(ends & (counts.sum(axis=1) > counts.diagonal()))):
            raise SuiteError(f"The data leave {listing(names.names[at] for at in left)}, so it isn't absorbing.")
        weights = counts + sparse.diags_array(ends.astype(float))
        if prior:
            _refuse_cells(n * n, "A prior on every transition")
            weights = weights + sparse.csr_array(np.outer(~ends, np.full(n, prior)))
        if len(unknown := np.flatnonzero((totals := weights.sum(axis=1)) == 0)):
            raise SuiteError(
                f"Nothing follows {listing(names.names[at] for at in unknown)} in the data, so what comes next is "
                "unknown. List states that end a sequence for good in absorbing=, or smooth the counts with prior=."
            )
        chain = cls(sparse.diags_array(1 / totals) @ weights, names.names)
        chain._counts = counts[chain._matrix.nonzero()].astype(np.int64)
        return chain

    @property
    def states(self) -> tuple[Label, ...]:
        """The states, in the order of the matrix."""
        return self._names.names

    @property
    def matrix(self) -> Sparse:
        """A copy of the transition matrix, as a SciPy CSR array."""
        return self._matrix.copy()

    def to_frame(self) -> pd.DataFrame:
        """The transition matrix, labelled. Above 5,000 states it is refused as ``TooLarge``."""
        _refuse_cells(len(self.states) ** 2, "The full matrix")
        return pd.DataFrame(self._matrix.toarray(), self._index.rename("from"), self._index.rename("to"))

    def transitions(self, level: float = 0.95) -> pd.DataFrame:
        """The possible transitions as a long table.

        Args:
            level: The probability inside each interval of a fitted chain.

        Returns:
            The columns ``from``, ``to`` and ``probability``. A fitted chain adds ``count``, and a Jeffreys interval
            from the counts alone as ``low`` and ``high``.

        Raises:
            SuiteError: If the chain is fitted, and ``level`` is not between 0 and 1.
        """
        sources, targets = self._matrix.nonzero()
        table = pd.DataFrame(
            {"from": self._index[sources], "to": self._index[targets], "probability": self._matrix.data}
        )
        if (counts := self._counts) is None:
            return table
        others = np.bincount(sources, counts)[sources] - counts
        low, high = (special.betaincinv(counts + 0.5, others + 0.5, tail) for tail in tails(level))
        return table.assign(count=counts, low=np.where(counts, low, 0), high=np.where(others, high, 1))

    def distribution(self, steps: int, start: Start) -> Distribution:
        """Follow the chain exactly for some steps.

        Args:
            steps: How many, from 0.
            start: A state, or probabilities by state as a dict, a Series, a ``Distribution`` or a list.

        Returns:
            The distribution of the state after those steps.

        Raises:
            SuiteError: If the start is not valid.
            TooLarge: If a chain of over 5,000 states would need more than about 30 billion operations.
        """
        return self._labelled(
            stepping.distribution_after(self._matrix, self._names.distribution(start), whole(steps, "steps"))
        )

    @property
    def classes(self) -> list[tuple[Label, ...]]:
        """The communicating classes: groups of states that can all reach each other."""
        return [tuple(self.states[at] for at in group) for group in structure.members(self._classes[0])]

    @property
    def closed_classes(self) -> list[tuple[Label, ...]]:
        """The classes that are never left. Their states are recurrent, and all others are transient."""
        return [tuple(self.states[at] for at in group) for group in self._closed]

    @property
    def irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self._classes[1]) == 1

    def period(self, state: Label = None) -> int:
        """The greatest common divisor of the times in which a state can be returned to.

        Args:
            state: The state. By default, the period that all the closed classes share is given.

        Returns:
            The period, which is 1 for an aperiodic state.

        Raises:
            SuiteError: If the state is unknown.
            NotApplicable: If it is never returned to, or none is named and the closed classes differ.
        """
        classes, closed = self._classes
        found = self._periods[closed] if state is None else self._periods[classes[[self._names.position(state)]]]
        if len(distinct := np.unique(found)) > 1:
            raise NotApplicable(
                f"The closed classes have the periods {listing(distinct)}. Name a state: period(state)."
            )
        if not distinct[0]:
            raise NotApplicable(f"The chain never returns to {listing([state])}, so that state has no period.")
        return int(distinct[0])

    def stationary(self, start: Start = None) -> Distribution:
        """The long-run share of time in each state.

        Args:
            start: A state, or probabilities by state as a dict, a Series, a ``Distribution`` or a list.
                It matters only where there are several closed classes.

        Returns:
            The stationary distribution, which is 0 on transient states.

        Raises:
            SuiteError: If the start is not valid, or there are several closed classes and no start.
            TooLarge: If the chain mixes too slowly to iterate, and is too densely linked to eliminate.
        """
        initial = None if start is None else self._names.distribution(start)
        if len(self._closed) == 1:
            return self._labelled(self._within_classes)
        if initial is None:
            raise SuiteError(
                f"The chain is reducible, with {len(self._closed):,} closed classes ({listing(self._ends, 5)}), so it "
                "has no single stationary distribution. Use stationary(start=...) or stationary_distributions()."
            )
        classes, closed = self._classes
        reached = np.bincount(classes, initial)
        if (passing := initial[~closed[classes]]).any():
            reached[closed] += passing @ self.absorption().probabilities.to_numpy()
        return self._labelled(self._within_classes * reached[classes])

    def stationary_distributions(self) -> list[Distribution]:
        """One for each closed class, over that class's states. Every stationary distribution is a mixture of these."""
        return [
            Distribution.unchecked({"state": names}, self._within_classes[group])
            for names, group in zip(self.closed_classes, self._closed, strict=True)
        ]

    def absorption(self, targets: Names = None) -> Absorption:
        """Find where the chain ends up, and how soon.

        Args:
            targets: One or more states at which to stop it too, which gives hitting probabilities and times.

        Returns:
            From each transient state, the chance of ending in each closed class, and the expected steps to any.

        Raises:
            SuiteError: If a target is unknown, or the wait is too long for a float.
            NotApplicable: If no state is transient.
            TooLarge: If the table would pass 25 million cells, or the chain can be neither iterated nor eliminated.
        """
        if targets is not None:
            stop = np.zeros(len(self.states))
            stop[[self._names.position(state) for state in several(targets, self.states)]] = 1
            stopped = sparse.diags_array(1 - stop) @ self._matrix + sparse.diags_array(stop)
            return MarkovChain(stopped, self.states).absorption()
        classes, closed = self._classes
        if not (transient := ~closed[classes]).any():
            raise NotApplicable("No state is transient, so nothing is absorbed. For hitting times, name the targets.")
        _refuse_cells(int(transient.sum()) * len(self._closed), "Absorption into every closed class")
        rows = self._matrix[transient]
        grouping = sparse.csr_array((np.ones(len(classes)), (np.arange(len(classes)), classes)))[:, closed]
        direct = (rows @ grouping).toarray()
        rewards = np.column_stack([direct, np.ones(len(direct))])
        totals = long_run.expected_totals(rows[:, transient], direct.sum(axis=1), rewards)
        index, ends = self._index[transient], pd.Index(self._ends, tupleize_cols=False)
        return Absorption(
            pd.DataFrame(totals[:, :-1].clip(max=1), index, ends),
            pd.Series(totals[:, -1], index, name="expected_steps"),
        )

    def simulate(self, steps: int, start: Start, *, runs: int = 1, rng: Seed = None) -> pd.DataFrame:
        """Draw paths of the chain.

        Args:
            steps: The transitions in each path.
            start: A state, or probabilities by state as a dict, a Series, a ``Distribution`` or a list.
            runs: The number of paths.
            rng: A seed or a NumPy Generator.

        Returns:
            A long table with the columns ``run``, ``step`` and ``state``. Step 0 is the start.

        Raises:
            SuiteError: If the start is not valid.
            TooLarge: If the table would pass 100 million rows.
        """
        steps, runs, random = whole(steps, "steps"), whole(runs, "runs", 1), generator(rng)
        whole(runs * (steps + 1), "runs x (steps + 1)", 1, MOST_SIMULATED)
        firsts = random.choice(len(self.states), runs, p=self._names.distribution(start))
        paths = stepping.sample_paths(self._matrix, firsts, steps, random)
        run, step = np.indices(paths.shape, dtype=np.int32).reshape(2, -1)
        return pd.DataFrame({"run": run, "step": step, "state": pd.Categorical.from_codes(paths.ravel(), self._index)})

    def summary(self) -> pd.DataFrame:
        """One row per state. ``long_run`` is its share of the time once the chain is in its class for good."""
        return self._table().assign(long_run=self._within_classes)

    def plot(self) -> Figure:
        """The transition matrix, and the long-run share of each state."""
        return plots.plot_chain(self._matrix, self.states, self._within_classes, len(self._closed))

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.states, name="state", tupleize_cols=False)

    @cached_property
    def _classes(self) -> tuple[Array, Array]:
        return structure.communicating_classes(self._matrix)

    @cached_property
    def _closed(self) -> list[Array]:
        classes, closed = self._classes
        recurrent = np.flatnonzero(closed[classes])
        return [recurrent[group] for group in structure.members((np.cumsum(closed) - 1)[classes[recurrent]])]

    @cached_property
    def _periods(self) -> Array:
        return structure.periods(self._matrix, self._classes[0])

    @cached_property
    def _within_classes(self) -> Array:
        mass = np.zeros(len(self.states))
        for group in self._closed:
            mass[group] = long_run.stationary_distribution(self._matrix[group][:, group]) if len(group) > 1 else 1
        return mass

    @property
    def _ends(self) -> list[Label]:
        return [names[0] if len(names) == 1 else f"{{{listing(names, 3)}}}" for names in self.closed_classes]

    def _labelled(self, mass: Array) -> Distribution:
        return Distribution.unchecked({"state": self.states}, mass)

    def _table(self) -> pd.DataFrame:
        classes, closed = self._classes
        period = pd.Series(self._periods[classes], dtype=object).where(self._periods[classes] > 0, "none")
        return pd.DataFrame({"state": self._index, "class": classes, "recurrent": closed[classes], "period": period})

    def _headline(self) -> str:
        size = counted(len(self.states), "state")
        if self.irreducible:
            rhythm = "aperiodic" if self.period() == 1 else f"of period {self.period():,}"
            return f"A Markov chain of {size}, irreducible and {rhythm}."
        ending = ", so it has no single stationary distribution" if len(self._closed) > 1 else ""
        classes = f"{len(self._classes[1]):,} classes, {len(self._closed):,} of them closed"
        return f"A reducible Markov chain of {size} in {classes}{ending}."

    def _page(self) -> Page:
        text = "States of one class reach each other. long_run is a state's share of the time within its closed class."
        figures = {"Where each state leads, and where time is spent.": self.plot()}
        sections = [Section("States", text, self.summary(), figures)]
        if not self._classes[1].all():
            sections.append(self.absorption()._section())
        return Page("Markov chain", self._headline(), [*sections, Section("Transitions", table=self.transitions())])

    def _state(self) -> State:
        sources, targets = self._matrix.nonzero()
        entries = {"sources": sources, "targets": targets, "probabilities": self._matrix.data}
        return {"states": self.states, "counts": self._counts, **entries}

    @classmethod
    def _restore(cls, state: State) -> MarkovChain:
        entries = (state["probabilities"], (state["sources"], state["targets"]))
        chain = cls(sparse.coo_array(entries, shape=(len(state["states"]),) * 2), state["states"])
        chain._counts = None if state["counts"] is None else np.reshape(state["counts"], chain._matrix.nnz)
        return chain


def _refuse_cells(cells: int, what: str) -> None:
    if cells > MOST_CELLS:
        raise TooLarge(f"{what} needs a table of {cells:,} entries. The limit is {MOST_CELLS:,}.")
