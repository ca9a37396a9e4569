"""A log-linear CRF over any graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import finite, non_negative, positive, whole
from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted, shown, unknown
from suite.core.names import Label, as_list
from suite.core.progress import tracked
from suite.core.saving import State
from suite.graphs.crf.batch import Batch, Cliques, Features, LabelSets, labelling
from suite.graphs.crf.features import FeatureRows, distinct, listed, paired
from suite.graphs.crf.training import train
from suite.graphs.networks.markov import MarkovNetwork
from suite.graphs.results.crf import Accuracy, Trained
from suite.prob import Distribution
from suite.prob.factor import ByLabel, checked_states


@dataclass(frozen=True, repr=False, eq=False)
class CRF(Trained):
    """A log-linear CRF over any graph. Make one with ``CRF.fit``.

    P(labels | x) is proportional to the exponential of the sum, over the cliques, of the weights times the features. A
    saved file holds no function: after loading, call ``using``.

    Attributes:
        states: The labels, or a dict of each variable's.
        names: The features' names.
        values: Their weights.
        history: The penalised negative log likelihood after each iteration.
        check: How training ended.
        cliques: The function that lists an input's cliques.
        features: The function that gives the features of one labelling of one clique.

    Examples:
        >>> from suite import graphs
        >>> def features(x, clique, labels):
        ...     return {"reading": x * labels[0]}
        >>> model = graphs.CRF.fit([2.0, -1.5], [[1], [0]], cliques=lambda x: [(0,)], features=features)
        >>> model.predict([0.7])
        [{0: 1}]
    """

    kind: ClassVar[str] = "graphs.CRF"
    states: LabelSets
    names: tuple[str, ...]
    values: Array
    history: Array
    check: Check
    cliques: Cliques | None = None
    features: Features | None = None

    @classmethod
    def fit(
        cls,
        inputs: Iterable[object],
        labels: Iterable[object],
        *,
        cliques: Cliques,
        features: Features,
        states: object = None,
        l2: float = 0.1,
        max_iter: int = 1000,
        tol: float = 1e-6,
    ) -> CRF:
        """Maximise the penalised conditional log likelihood, by L-BFGS and exact inference.

        Args:
            inputs: A list of whatever ``cliques`` and ``features`` take.
            labels: For each input, a dict by variable, a list for the variables 0, 1 and so on, or a 2-D array.
            cliques: ``cliques(x)`` lists an input's cliques, each a tuple of variables.
            features: ``features(x, clique, labels)`` gives a dict of values for one labelling of one clique.
            states: The list of labels, or a dict of each variable's. By default they are those seen.
            l2: The penalty on the sum of the squared weights.
            max_iter: The most iterations.
            tol: Training has converged when no slope exceeds this much per clique.

        Returns:
            The trained model.

        Raises:
            SuiteError: If a function gives something malformed, a label is wrong, or no feature depends on the labels.
            TooLarge: If the tables pass 20 million entries, or a graph is too dense for exact inference.
        """
        l2, tol, max_iter = non_negative(l2, "l2"), positive(tol, "tol"), whole(max_iter, "max_iter", 1)
        _check_functions(cliques, features)
        inputs, labels = _labelled(inputs, labels)
        states = _states(distinct(x for given in labels for x in given.values()) if states is None else states)
        batch = Batch(inputs, cliques, features, states, rows := FeatureRows())
        values, history, check = train(batch, batch.observed(labels), l2, max_iter, tol)
        return cls(states, tuple(rows.columns), frozen(values), frozen(history), check, cliques, features)

    @classmethod
    def from_weights(
        cls, weights: ByLabel[object] | pd.Series, *, cliques: Cliques, features: Features, states: object
    ) -> CRF:
        """Make a model without training.

        Args:
            weights: A dict or a Series, by the features' names as ``weights`` spells them.
            cliques: ``cliques(x)`` lists an input's cliques, each a tuple of variables.
            features: ``features(x, clique, labels)`` gives a dict of values for one labelling of one clique.
            states: The list of labels, or a dict of each variable's.

        Returns:
            The model.

        Raises:
            SuiteError: If a weight isn't a finite number, or a feature is named twice.
        """
        if not isinstance(weights, Mapping | pd.Series):
            raise SuiteError(f"weights must be a dict from a feature's name to its weight, not {shown(weights)}.")
        (rows := FeatureRows()).add(dict.fromkeys(weights.keys(), 1), "the weights")
        if len(rows.columns) < len(weights):
            raise SuiteError("The weights name a feature twice.")
        values = frozen([finite(weight, f"The weight of {shown(name)}") for name, weight in weights.items()])
        check = Check("convergence", True, "The weights were given, not trained.")
        return cls(_states(states), tuple(rows.columns), values, frozen([]), check).using(cliques, features)

    def using(self, cliques: Cliques, features: Features) -> CRF:
        """Give a loaded model its two functions again.

        Args:
            cliques: ``cliques(x)`` lists an input's cliques, each a tuple of variables.
            features: ``features(x, clique, labels)`` gives a dict of values for one labelling of one clique.

        Returns:
            A new model with the same weights.

        Raises:
            SuiteError: If either isn't a function.
        """
        _check_functions(cliques, features)
        return replace(self, cliques=cliques, features=features)

    @property
    def weights(self) -> pd.Series:
        """By feature. A tuple's parts are joined by ':'."""
        return pd.Series(self.values, pd.Index(self.names, name="feature"), name="weight", copy=True)

    def network(self, x: object) -> MarkovNetwork:
        """The distribution of one input's labels, for any other query.

        Args:
            x: One input.

        Returns:
            A network with a factor for each clique.

        Raises:
            SuiteError: If a function gives something malformed, or a loaded model has none.
        """
        return MarkovNetwork._of(self._batch([x]).models(self.values)[0])

    def predict(self, inputs: Iterable[object]) -> list[dict[Label, Label]]:
        """Label inputs. Features that training never saw count for nothing.

        Args:
            inputs: A list of whatever ``cliques`` and ``features`` take.

        Returns:
            The most probable labelling of each, by variable.

        Raises:
            SuiteError: If a function gives something malformed, or a loaded model has none.
            TooLarge: If the tables pass 20 million entries, or the best labelling can't be proven.
        """
        inputs = listed(inputs, "The inputs")
        return self._best(self._batch(inputs)) if inputs else []

    def marginals(self, x: object) -> Mapping[Label, Distribution]:
        """Weigh each variable's labels.

        Args:
            x: One input.

        Returns:
            Each variable's distribution.

        Raises:
            SuiteError: If a function gives something malformed, or a loaded model has none.
            TooLarge: If the tables pass 20 million entries, or a graph is too dense for exact inference.
        """
        return self.network(x).marginals()

    def log_likelihood(self, inputs: Iterable[object], labels: Iterable[object]) -> Array:
        """Score given labellings.

        Args:
            inputs: A list of whatever ``cliques`` and ``features`` take.
            labels: For each input, a dict by variable, a list for the variables 0, 1 and so on, or a 2-D array.

        Returns:
            The log probability of each labelling, given its input.

        Raises:
            SuiteError: If a function gives something malformed, or a loaded model has none, or a label is wrong.
            TooLarge: If the tables pass 20 million entries, or a graph is too dense for exact inference.
        """
        inputs, labels = _labelled(inputs, labels)
        scores = (batch := self._batch(inputs)).scores(self.values)
        return batch.log_likelihoods(scores, batch.observed(labels), batch.infer_exactly(scores)[0])

    def gradient(self, inputs: Iterable[object], labels: Iterable[object]) -> pd.Series:
        """Differentiate the total log likelihood.

        Args:
            inputs: A list of whatever ``cliques`` and ``features`` take.
            labels: For each input, a dict by variable, a list for the variables 0, 1 and so on, or a 2-D array.

        Returns:
            Its slope in each weight: the observed features less the expected ones.

        Raises:
            SuiteError: If a function gives something malformed, or a loaded model has none, or a label is wrong.
            TooLarge: If the tables pass 20 million entries, or a graph is too dense for exact inference.
        """
        inputs, labels = _labelled(inputs, labels)
        batch = self._batch(inputs)
        slope = batch.slope(batch.observed(labels), batch.infer_exactly(batch.scores(self.values))[1])
        return pd.Series(slope, self.weights.index, name="gradient")

    def evaluate(self, inputs: Iterable[object], labels: Iterable[object]) -> Accuracy:
        """Compare ``predict`` with known labels. Use inputs that training hasn't seen.

        Args:
            inputs: A list of whatever ``cliques`` and ``features`` take.
            labels: For each input, a dict by variable, a list for the variables 0, 1 and so on, or a 2-D array.

        Returns:
            The accuracy, overall and by label.

        Raises:
            SuiteError: If a function gives something malformed, or a loaded model has none, or a label is wrong.
            TooLarge: If the tables pass 20 million entries, or a graph is too dense for exact inference.
        """
        inputs, labels = _labelled(inputs, labels)
        batch = self._batch(inputs)
        truths = [graph.ordered(labels[at], f"input {at}") for at, graph in enumerate(batch.graphs)]
        return Accuracy._of(truths, [list(guess.values()) for guess in self._best(batch)])

    def summary(self) -> pd.DataFrame:
        """One row per weight, the strongest first."""
        return self.weights.sort_values(key=abs, ascending=False).reset_index()

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def _batch(self, inputs: list[object]) -> Batch:
        if self.cliques is None or self.features is None:
            raise SuiteError("A saved CRF holds no code. Give it its functions again: model.using(cliques, features).")
        batch = Batch(inputs, self.cliques, self.features, self.states, FeatureRows(self._columns))
        if not batch.design.nnz:
            # Silence here would turn the wrong function into a uniform answer.
            Batch(inputs[:1], self.cliques, self.features, self.states, fresh := FeatureRows())
            if fresh.columns:
                raise unknown("feature", next(iter(fresh.columns)), self.names, "(nor has any other here a weight)")
        return batch

    def _best(self, batch: Batch) -> list[dict[Label, Label]]:
        found: list[dict[Label, Label]] = []
        for model in tracked(batch.models(self.values), "Predicting"):
            if not (best := MarkovNetwork._of(model).mpe()).optimal:
                raise TooLarge(
                    f"The best labelling of input {len(found)} could not be proven. For the best that can be found, "
                    "use model.network(x).mpe()."
                )
            found.append(best.assignment)
        return found

    def _headline(self) -> str:
        return f"A CRF with {counted(len(self.names), 'feature')}. {self.check.message}"

    def _state(self) -> State:
        return {name: value for name, value in super()._state().items() if name not in ("cliques", "features")}

    @classmethod
    def _restore(cls, state: State) -> CRF:
        values = frozen(state["values"])
        if values.shape != (len(state["names"]),) or not np.isfinite(values).all():
            raise SuiteError("its weights are damaged.")
        return cls(_states(state["states"]), state["names"], values, state["history"], state["check"])


def _labelled(inputs: Iterable[object], labels: Iterable[object]) -> tuple[list[object], list[dict[Label, Label]]]:
    inputs, labels = paired(inputs, labels)
    return inputs, [labelling(given, f"input {number}") for number, given in enumerate(labels)]


def _states(states: object) -> LabelSets:
    if isinstance(states, Mapping):
        return checked_states(states)
    return checked_states({"label": states if isinstance(states, int) else as_list(states)})["label"]


def _check_functions(cliques: object, features: object) -> None:
    for given, form in ((cliques, "cliques(x)"), (features, "features(x, clique, labels)")):
        if not callable(given):
            raise SuiteError(f"Expected a function {form}, not {shown(given)}.")
