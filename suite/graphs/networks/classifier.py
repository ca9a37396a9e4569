"""A Bayesian network as a scikit-learn classifier."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.names import Label, Names, label, option, several
from suite.core.quiet import quiet_import
from suite.core.random import Seed
from suite.data._sklearn import features, weights_of
from suite.data.encoding.labels import near
from suite.graphs.classification import training as trained
from suite.graphs.inference.exact import rows
from suite.graphs.learning.records import Binned, Records
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.fitted import FittedNetwork, fit
from suite.graphs.networks.structure import learn_structure

with quiet_import():
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted

STRUCTURES = ("tree-augmented", "naive", "learned")
TRAININGS = ("auto", "conditional", "counts")
FINE_BINS, GLANCED_ROWS = 32, 200


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """Predicts a label from a raw table of numbers, labels and empty cells, with no encoder, scaler or imputer.

    Args:
        structure: 'tree-augmented' gives each feature the class and at most one other feature as its parents, 'naive'
            gives it the class alone, and 'learned' searches among all graphs.
        training: 'conditional' fits the tables to predict the class, and 'counts' fits them as ``graphs.fit`` does.
            'auto' is 'conditional', except for a learned structure, which is always counted.
        columns: The features. By default they are all the columns but identifiers, free text and dates.
        bins: About how many bins a measurement gets (32), or with 'counts' the most (10). A dict gives some columns
            their edges.
        missing: Further spellings of an empty cell.
        rng: The seed of the search for a learned structure.

    Attributes:
        classes_: The classes, in the order of the columns of ``predict_proba``.
        network_: The ``BayesianNetwork``, which can be queried, drawn and saved.
        target_: The class's name in that network.
        checks_: Cautions about the table, such as the columns that were left out.

    Examples:
        >>> from suite import graphs
        >>> rows = graphs.examples.student().sample(2000, rng=0).to_frame()
        >>> X, y = rows.drop(columns="Intelligence"), rows["Intelligence"]
        >>> round(graphs.NetworkClassifier().fit(X, y).score(X, y), 1)
        0.9
    """

    def __init__(
        self,
        structure: str = "tree-augmented",
        *,
        training: str = "auto",
        columns: Names = None,
        bins: Binned = None,
        missing: Names = (),
        rng: Seed = 0,
    ) -> None:
        self.structure, self.training, self.columns = structure, training, columns
        self.bins, self.missing, self.rng = bins, missing, rng

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the bins, the edges and the tables.

        Args:
            X: A frame or a 2-D array. Cells may be numbers, text or empty.
            y: Each row's class.
            sample_weight: How many cases each row stands for.

        Returns:
            This classifier, fitted.

        Raises:
            SuiteError: If a setting is unknown, a column can't be read, a class is empty, or there is only one class.
            TooLarge: Past 1,000 features or 100 classes.
        """
        structure, training = (
            option(self.structure, STRUCTURES, "structure"),
            option(self.training, TRAININGS, "training"),
        )
        if (structure, training) == ("learned", "conditional"):
            raise SuiteError("Only a naive or a tree-augmented structure can have training='conditional'.")
        table, codes, weights = features(self, X, reset=True), *self._classes(X, y, sample_weight)
        name = own if isinstance(own := getattr(y, "name", None), str) and own.strip() else "class"
        while name.strip().casefold() in {label(x).strip().casefold() for x in table.columns}:
            name += "_"
        # Of a class whose rows all have a weight of 0, nothing is known.
        self._seen = np.flatnonzero(np.bincount(codes, weights, len(self.classes_)) > 0)
        if len(self._seen) < 2:
            raise SuiteError("There is only one class, so there is nothing to predict.")
        whole(len(self._seen), "The number of classes", 2, trained.MOST_CLASSES)
        states = {name: tuple(self.classes_[self._seen].tolist())}
        table = table.assign(**{name: pd.Categorical.from_codes(codes, self.classes_.tolist())})
        if weights is not None:
            table, weights = table[weights > 0], weights[weights > 0]
        counted = training == "counts" or structure == "learned"
        fine = self.bins if isinstance(self.bins, int | np.integer) and not counted else FINE_BINS
        variables = None if self.columns is None else [*several(self.columns), name]
        records = Records.read(table, variables, states, (), weights, self.missing, self.bins, every_number=int(fine))
        if len(records.states) < 2:
            raise SuiteError(" ".join(["No column can serve as a feature.", *(x.message for x in records.checks)]))
        whole(len(records.states) - 1, "The number of features", 1, trained.MOST_FEATURES)
        self.target_, self.checks_ = name, tuple(x for x in records.checks if "is always" not in x.message)
        self.network_ = (
            self._counted(records, table, weights, structure)
            if counted
            else BayesianNetwork._of(trained.by_prediction(records, name, structure != "naive"))
        )
        return self

    def _counted(self, records: Records, table: pd.DataFrame, weights: Array | None, structure: str) -> BayesianNetwork:
        edges: object
        if structure == "learned":
            names = list(records.states)
            most = {names[at]: count for at, count in records.most.items()}
            states = {name: listed for name, listed in records.states.items() if name not in most}
            edges, states = (
                learn_structure(
                    table, columns=names, states=states, bins=most, weights=weights, missing=self.missing, rng=self.rng
                ),
                {},
            )
        else:
            records, edges = trained.for_counting(records, self.target_, structure != "naive")
            states = records.states
        fitted = fit(edges, table, states=states, weights=weights, missing=self.missing).fitted
        return FittedNetwork(replace(fitted, rows=None))  # Estimators get pickled, and the rows are not ours to ship.

    def _classes(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Array, Array | None]:
        if y is None:
            raise SuiteError("NetworkClassifier requires y to be passed, but the target y is None.")
        check_consistent_length(X, values := column_or_1d(np.asarray(y), warn=True))
        if (empty := pd.isna(values)).any():
            raise SuiteError(f"y is empty (NaN) in row {empty.argmax():,}. Leave out the rows that have no class.")
        check_classification_targets(
            values := np.array(values.tolist()) if values.dtype == object and not isinstance(values[0], str) else values
        )
        self.classes_, codes = np.unique(values, return_inverse=True)
        return codes, weights_of(sample_weight, len(codes))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, given each row's filled cells. A label that the fit never saw counts as empty.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            Rows by ``classes_``.

        Raises:
            SuiteError: If a measurement is not a number.
        """
        check_is_fitted(self, "network_")
        table = features(self, X, reset=False)
        if strange := [name for name in table if self._all_new(name, table[name])]:
            warnings.warn(
                f"The fit saw none of the labels in {listing(strange)}, so those cells count as empty.", stacklevel=2
            )
        found = np.zeros((len(table), len(self.classes_)))
        answers = rows.posteriors(self.network_.model, table, self.target_, "compiled", lenient=True)
        found[:, self._seen] = np.concatenate([x.to_numpy() for _, x in answers])
        return found

    def _all_new(self, name: Label, column: pd.Series) -> bool:
        """Whether a column of several labels has no known one, as when it has been coded another way."""
        if name not in (model := self.network_.model).states or name in model.bins:
            return False
        spellings = column.head(GLANCED_ROWS).dropna().unique()
        return len(spellings) > 1 and not any(near(x, model.states[name]) for x in spellings)

    def predict(self, X: ArrayLike) -> Array:
        """Each row's likeliest class.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            A class for each row.

        Raises:
            SuiteError: If a measurement is not a number.
        """
        chosen = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[chosen])
