"""The linear-chain CRF."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from suite.core.arguments import non_negative, whole
from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.core.names import label, match
from suite.data.sources.frames import collected
from suite.graphs.crf import _crfsuite, decoding
from suite.graphs.crf.features import FeatureRows, checked_label, distinct, listed, paired, scales
from suite.graphs.crf.results import Accuracy, Trained
from suite.graphs.markov import MarkovNetwork

MOST_LABELS = 1000
MOST_WEIGHTS = 2 * 10**7


@dataclass(frozen=True, repr=False, eq=False)
class ChainCRF(Trained):
    """Labels each item of a sequence. Make one with ``ChainCRF.fit``.

    An item is its features: a dict such as ``{'word': 'the', 'length': 3}``, or a list of names. ``weights`` is a
    sparse matrix of features by labels, and ``moves`` holds the weight of each label followed by each other.
    """

    kind: ClassVar[str] = "graphs.ChainCRF"
    labels: tuple[Any, ...]
    features: tuple[str, ...]
    weights: Any
    moves: Array
    history: Array
    check: Check

    @classmethod
    def fit(
        cls,
        sequences: Any,
        labels: Any,
        *,
        l2: float = 0.1,
        l1: float = 0.0,
        every_pair: bool = False,
        max_iter: int = 1000,
    ) -> ChainCRF:
        """Maximise the conditional log likelihood, less ``l2`` x the squared weights and ``l1`` x their sizes.

        A feature gets a weight for each label that it was seen with or, under ``every_pair``, for all labels.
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
            raise SuiteError(f"There are {len(names):,} different labels. The limit is {MOST_LABELS:,}.")
        if every_pair and (size := len(names) * len(rows.columns)) > MOST_WEIGHTS:
            raise SuiteError(f"every_pair needs {size:,} weights. The limit is {MOST_WEIGHTS:,}.")
        if not rows.columns:
            raise SuiteError("No item has a feature, so there is nothing to learn from.")
        code = {label(name): at for at, name in enumerate(names)}
        unit = sparse.diags_array(1 / scales(matrix := rows.matrix()))
        codes = np.array([code[label(value)] for value in flat])
        weights, moves, history, check = _crfsuite.train(sparse.csr_array(matrix @ unit), codes, ends, settings)
        return cls(names, tuple(rows.columns), sparse.csr_array(unit @ weights), frozen(moves), frozen(history), check)

    def predict(self, sequences: Any) -> list[list[Any]]:
        """The most probable labelling of each sequence. Features that training never saw count for nothing."""
        paths = (decoding.best_path(scores, self.moves) if len(scores) else () for scores in self._scores(sequences))
        return [[self.labels[at] for at in path] for path in paths]

    def marginals(self, sequence: Any) -> pd.DataFrame:
        """For one sequence, the probability of each label (columns) at each position (rows)."""
        (scores,) = self._scores([sequence])
        after = decoding.incoming(scores[::-1].copy(), frozen(self.moves.T))[::-1]
        beliefs = special.softmax(decoding.incoming(scores, self.moves) + scores + after, axis=1)
        return pd.DataFrame(beliefs, columns=pd.Index(self.labels, tupleize_cols=False)).rename_axis("position")

    def log_likelihood(self, sequences: Any, labels: Any) -> Array:
        """The log probability of each labelling, given its sequence."""
        sequences, labels = paired(sequences, labels)
        scored = self._scores(sequences)
        rows = _checked_labels(labels, [len(scores) for scores in scored])
        code = {x: self.labels.index(match(x, self.labels, "label")) for x in {x for row in rows for x in row}}
        found = np.zeros(len(rows))
        for at, (scores, row) in enumerate(zip(scored, rows, strict=True)):
            if path := [code[value] for value in row]:
                log_z = special.logsumexp(decoding.incoming(scores, self.moves)[-1] + scores[-1])
                found[at] = scores[range(len(path)), path].sum() + self.moves[path[:-1], path[1:]].sum() - log_z
        return found

    def evaluate(self, sequences: Any, labels: Any) -> Accuracy:
        """How well ``predict`` matches these labels. Use sequences that training hasn't seen."""
        sequences, labels = paired(sequences, labels)
        guesses = self.predict(sequences)
        return Accuracy.of(_checked_labels(labels, [len(guess) for guess in guesses]), guesses)

    def network(self, sequence: Any) -> MarkovNetwork:
        """The distribution of one sequence's labels, as a network whose variables are the positions 0, 1 and so on."""
        (scores,) = self._scores([sequence])
        link = np.exp(self.moves - self.moves.max())
        factors: list[Any] = [((at,), table) for at, table in enumerate(np.exp(scores))]
        factors += [(pair, link) for pair in pairwise(range(len(scores)))]
        return MarkovNetwork(factors, states=dict.fromkeys(range(len(scores)), self.labels))

    def summary(self) -> pd.DataFrame:
        """One row per weight, the strongest first. The weights of transitions have the feature 'after LABEL'."""
        entries = sparse.vstack([self.weights, sparse.csr_array(self.moves)]).tocoo()
        names = [*self.features, *(f"after {name}" for name in self.labels)]
        columns = {"feature": [names[at] for at in entries.row], "label": [self.labels[at] for at in entries.col]}
        table = pd.DataFrame({**columns, "weight": entries.data})
        return table.sort_values("weight", key=abs, ascending=False, ignore_index=True)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.features)}

    def _scores(self, sequences: Any) -> list[Array]:
        ends = _read(listed(sequences, "The sequences"), rows := FeatureRows(self._columns))
        scores = (rows.matrix() @ self.weights).toarray(order="C")
        if not np.abs(scores).max(initial=0) < 1e300:
            raise SuiteError("A feature's value is so large that its score overflows.")
        scores -= scores.max(axis=1, keepdims=True)
        return [scores[start:end] for start, end in pairwise(ends)]

    def _headline(self) -> str:
        sizes = f"{counted(len(self.labels), 'label')} and {counted(len(self.features), 'feature')}"
        return f"A chain CRF with {sizes}. {self.check.message}"

    def _state(self) -> dict[str, Any]:
        entries = self.weights.tocoo()
        return super()._state() | {"weights": (entries.data, (entries.row, entries.col))}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> ChainCRF:
        count, moves = len(distinct(state["labels"])), frozen(state["moves"])
        weights = sparse.coo_array(state["weights"], shape=(len(state["features"]), count), dtype=float).tocsr()
        if moves.shape != (count, count) or not (np.isfinite(moves).all() and np.isfinite(weights.data).all()):
            raise SuiteError("its weights are damaged.")
        return cls(state["labels"], state["features"], weights, moves, state["history"], state["check"])


def _read(sequences: Sequence[Any], rows: FeatureRows) -> Array:
    """Add every item to ``rows``, and return the bounds of the sequences among them."""
    ends = [0]
    for number, sequence in enumerate(sequences):
        items = collected(sequence) if hasattr(type(sequence), "columns") else sequence
        items = items.to_dict("records") if isinstance(items, pd.DataFrame) else items
        for at, item in enumerate(listed(items, f"Sequence {number}, with the features of each item,")):
            rows.add(item, f"item {at} of sequence {number}")
        ends.append(len(rows))
    return np.array(ends)


def _checked_labels(labels: Sequence[Any], lengths: Any) -> list[list[Any]]:
    rows = []
    for number, (given, length) in enumerate(zip(labels, lengths, strict=True)):
        if len(row := listed(given, f"The labels of sequence {number}")) != length:
            raise SuiteError(f"Sequence {number} has {counted(length, 'item')} and {counted(len(row), 'label')}.")
        rows.append([checked_label(value, f"item {at} of sequence {number}") for at, value in enumerate(row)])
    return rows
