"""The linear-chain CRF."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import non_negative, whole
from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted
from suite.core.names import Label, label, match
from suite.core.saving import State
from suite.data.sources.frames import collected
from suite.graphs.crf import _crfsuite, chains
from suite.graphs.crf.features import FeatureRows, checked_label, distinct, listed, paired, scales
from suite.graphs.networks.markov import MarkovNetwork
from suite.graphs.results.crf import Accuracy, Trained

MOST_LABELS = 1000
MOST_WEIGHTS = 2 * 10**7


@dataclass(frozen=True, repr=False, eq=False)
class ChainCRF(Trained):
    """Labels each item of a sequence. Make one with ``ChainCRF.fit``.

    An item is its features: a dict such as ``{'word': 'the', 'length': 3}``, or a list of names. A sequence is a list
    of items, or a DataFrame.

    Attributes:
        labels: The labels that training saw.
        features: The names of the features that it saw.
        weights: A sparse matrix of features by labels.
        moves: The weight of each label followed by each other.
        history: The penalised negative log likelihood after each iteration.
        check: How training ended.

    Examples:
        >>> from suite import graphs
        >>> tagger = graphs.ChainCRF.fit([[["the"], ["fish"]], [["fish"], ["swim"]]], [["D", "N"], ["N", "V"]])
        >>> tagger.predict([[["the"], ["cats"], ["swim"]]])
        [['D', 'N', 'V']]
    """

    kind: ClassVar[str] = "graphs.ChainCRF"
    labels: tuple[Label, ...]
    features: tuple[str, ...]
    weights: scipy.sparse.csr_array
    moves: Array
    history: Array
    check: Check

    @classmethod
    def fit(
        cls,
        sequences: Iterable[object],
        labels: Iterable[object],
        *,
        l2: float = 0.1,
        l1: float = 0.0,
        every_pair: bool = False,
        max_iter: int = 1000,
    ) -> ChainCRF:
        """Maximise the penalised conditional log likelihood, with CRFsuite.

        Args:
            sequences: Lists of items, or DataFrames.
            labels: A list for each sequence, with a label for each item.
            l2: The penalty on the sum of the squared weights.
            l1: The penalty on the sum of their sizes, which drives some to 0.
            every_pair: Give each feature a weight for all labels, and not just those that it was seen with.
            max_iter: The most iterations of L-BFGS.

        Returns:
            The trained model.

        Raises:
            SuiteError: If an item's features are malformed, or the labels don't match the items.
            TooLarge: Past 1,000 labels, or 20 million weights with ``every_pair``.
        """
        settings = {
            "c1": non_negative(l1, "l1"),
            "c2": non_negative(l2, "l2"),
            "max_iterations": whole(max_iter, "max_iter", 1, 2**31 - 1),
            "feature.possible_states": bool(every_pair),
        }
        sequences, labels = paired(sequences, labels)
        ends = _read(sequences, rows := FeatureRows())
        flat = [value for row in _checked_labels(labels, np.diff(ends)) for value in row]
        if len(names := distinct(flat)) > MOST_LABELS:
            raise TooLarge(f"There are {len(names):,} different labels. The limit is {MOST_LABELS:,}.")
        if every_pair and (size := len(names) * len(rows.columns)) > MOST_WEIGHTS:
            raise TooLarge(f"every_pair needs {size:,} weights. The limit is {MOST_WEIGHTS:,}.")
        if not rows.columns:
            raise SuiteError("No item has a feature, so there is nothing to learn from.")
        code = {label(name): at for at, name in enumerate(names)}
        unit = scipy.sparse.diags_array(1 / scales(matrix := rows.matrix()))
        codes = np.array([code[label(value)] for value in flat])
        weights, moves, history, check = _crfsuite.train(scipy.sparse.csr_array(matrix @ unit), codes, ends, settings)
        return cls(
            names, tuple(rows.columns), scipy.sparse.csr_array(unit @ weights), frozen(moves), frozen(history), check
        )

    def predict(self, sequences: Iterable[object]) -> list[list[Label]]:
        """Label sequences. Features that training never saw count for nothing.

        Args:
            sequences: Lists of items, or DataFrames.

        Returns:
            The most probable labelling of each.

        Raises:
            SuiteError: If an item's features are malformed.
        """
        paths = chains.best_paths(self._scores(sequences), self.moves)
        return [[self.labels[at] for at in path] for path in paths]

    def marginals(self, sequence: object) -> pd.DataFrame:
        """Weigh each label at each position.

        Args:
            sequence: A list of items, or a DataFrame.

        Returns:
            Probabilities, with a row for each position and a column for each label.

        Raises:
            SuiteError: If an item's features are malformed.
        """
        beliefs = chains.marginals(self._scores([sequence])[0], self.moves)
        return pd.DataFrame(beliefs, columns=pd.Index(self.labels, tupleize_cols=False)).rename_axis("position")

    def log_likelihood(self, sequences: Iterable[object], labels: Iterable[object]) -> Array:
        """Score given labellings.

        Args:
            sequences: Lists of items, or DataFrames.
            labels: A list for each sequence, with a label for each item.

        Returns:
            The log probability of each labelling, given its sequence.

        Raises:
            SuiteError: If an item's features are malformed, or the labels don't match the items.
        """
        sequences, labels = paired(sequences, labels)
        scored = self._scores(sequences)
        rows = _checked_labels(labels, [len(scores) for scores in scored])
        code = {x: self.labels.index(match(x, self.labels, "label")) for x in {x for row in rows for x in row}}
        found = -chains.log_partitions(scored, self.moves)
        for at, (scores, row) in enumerate(zip(scored, rows, strict=True)):
            if path := [code[value] for value in row]:
                found[at] += scores[range(len(path)), path].sum() + self.moves[path[:-1], path[1:]].sum()
        return found

    def evaluate(self, sequences: Iterable[object], labels: Iterable[object]) -> Accuracy:
        """Compare ``predict`` with known labels. Use sequences that training hasn't seen.

        Args:
            sequences: Lists of items, or DataFrames.
            labels: A list for each sequence, with a label for each item.

        Returns:
            The accuracy, overall and by label.

        Raises:
            SuiteError: If an item's features are malformed, or the labels don't match the items.
        """
        sequences, labels = paired(sequences, labels)
        guesses = self.predict(sequences)
        return Accuracy._of(_checked_labels(labels, [len(guess) for guess in guesses]), guesses)

    def network(self, sequence: object) -> MarkovNetwork:
        """The distribution of one sequence's labels, for any other query.

        Args:
            sequence: A list of items, or a DataFrame.

        Returns:
            A network whose variables are the positions 0, 1 and so on.

        Raises:
            SuiteError: If an item's features are malformed.
        """
        (scores,) = self._scores([sequence])
        link = np.exp(self.moves - self.moves.max())
        factors: list[object] = [((at,), table) for at, table in enumerate(np.exp(scores))]
        factors += [(pair, link) for pair in pairwise(range(len(scores)))]
        return MarkovNetwork(factors, states=dict.fromkeys(range(len(scores)), self.labels))

    def summary(self) -> pd.DataFrame:
        """One row per weight, the strongest first. The weights of transitions have the feature 'after LABEL'."""
        entries = scipy.sparse.vstack([self.weights, scipy.sparse.csr_array(self.moves)]).tocoo()
        names = [*self.features, *(f"after {name}" for name in self.labels)]
        columns = {"feature": [names[at] for at in entries.row], "label": [self.labels[at] for at in entries.col]}
        table = pd.DataFrame({**columns, "weight": entries.data})
        return table.sort_values("weight", key=abs, ascending=False, ignore_index=True)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.features)}

    def _scores(self, sequences: Iterable[object]) -> list[Array]:
        ends = _read(listed(sequences, "The sequences"), rows := FeatureRows(self._columns))
        scores = (rows.matrix() @ self.weights).toarray(order="C")
        if not np.abs(scores).max(initial=0) < 1e300:
            raise SuiteError("A feature's value is so large that its score overflows.")
        scores -= scores.max(axis=1, keepdims=True)
        return [scores[start:end] for start, end in pairwise(ends)]

    def _headline(self) -> str:
        sizes = f"{counted(len(self.labels), 'label')} and {counted(len(self.features), 'feature')}"
        return f"A chain CRF with {sizes}. {self.check.message}"

    def _state(self) -> State:
        entries = self.weights.tocoo()
        return super()._state() | {"weights": (entries.data, (entries.row, entries.col))}

    @classmethod
    def _restore(cls, state: State) -> ChainCRF:
        count, moves = len(distinct(state["labels"])), frozen(state["moves"])
        weights = scipy.sparse.coo_array(state["weights"], shape=(len(state["features"]), count), dtype=float).tocsr()
        if moves.shape != (count, count) or not (np.isfinite(moves).all() and np.isfinite(weights.data).all()):
            raise SuiteError("its weights are damaged.")
        return cls(state["labels"], state["features"], weights, moves, state["history"], state["check"])


def _read(sequences: Sequence[object], rows: FeatureRows) -> Array:
    """Add every item to ``rows``, and return the bounds of the sequences among them."""
    ends = [0]
    for number, sequence in enumerate(sequences):
        items = collected(sequence) if hasattr(type(sequence), "columns") else sequence
        items = items.to_dict("records") if isinstance(items, pd.DataFrame) else items
        for at, item in enumerate(listed(items, f"Sequence {number}, with the features of each item,")):
            rows.add(item, f"item {at} of sequence {number}")
        ends.append(len(rows))
    return np.array(ends)


def _checked_labels(labels: Sequence[object], lengths: Iterable[int]) -> list[list[Label]]:
    rows = []
    for number, (given, length) in enumerate(zip(labels, lengths, strict=True)):
        if len(row := listed(given, f"The labels of sequence {number}")) != length:
            raise SuiteError(f"Sequence {number} has {counted(length, 'item')} and {counted(len(row), 'label')}.")
        rows.append([checked_label(value, f"item {at} of sequence {number}") for at, value in enumerate(row)])
    return rows
