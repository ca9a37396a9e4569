"""Mixtures as scikit-learn estimators."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import SuiteError, listing
from suite.core.names import Names, candidates, label
from suite.core.quiet import quiet_import
from suite.core.random import Seed
from suite.data._sklearn import features, weights_of
from suite.data.encoding.labels import near
from suite.em.mixture_fit import fit_mixture
from suite.em.rows.columns import names_of

with quiet_import():
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_is_fitted


class _MixtureEstimator(TransformerMixin, BaseEstimator):
    def __init__(
        self,
        k: int | Iterable[int] = (1, 2, 3, 4, 5, 6),
        *,
        covariance: str = "full",
        columns: Names = None,
        categorical: Names = None,
        counts: Names = None,
        gaussian: Names = None,
        covariates: Names = None,
        missing: Names = (),
        restarts: int | None = None,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        rng: Seed = 0,
    ) -> None:
        self.k, self.covariance, self.columns, self.missing = k, covariance, columns, missing
        self.categorical, self.counts, self.gaussian, self.covariates = categorical, counts, gaussian, covariates
        self.restarts, self.max_iter, self.tol, self.rng = restarts, max_iter, tol, rng

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture. A column with one value or none, as a fold may have, is left out.

        Args:
            X: A frame or a 2-D array. Cells may be numbers, text or empty.
            y: It is not used.
            sample_weight: How many cases each row stands for.

        Returns:
            This estimator, fitted.

        Raises:
            SuiteError: As ``fit_mixture`` does.
        """
        table = features(self, X, reset=True).rename(columns=label)
        if len(table) == 1:
            raise SuiteError("A mixture can't be fitted to 1 sample.")
        if (weights := weights_of(sample_weight, len(table))) is not None:
            table, weights = table[weights > 0], weights[weights > 0]
        firsts = {name: x.iloc[x.notna().to_numpy().argmax()] for name, x in table.items()}
        self._constants = {name: x for name, x in firsts.items() if pd.isna(x) or table[name].dropna().eq(x).all()}
        flat = [*self._constants] if len(self._constants) < len(firsts) else []
        settings = self.get_params()  # type: ignore[no-untyped-call]
        for name in ("columns", "categorical", "counts", "gaussian", "covariates"):
            if settings[name] is not None:
                settings[name] = [x for x in self._named(settings[name]) if not candidates(x, flat)]
        fit = fit_mixture(table.drop(columns=flat), weights=weights, **settings)
        # Estimators get pickled, which would draw the posterior.
        self.model_, self.candidates_ = replace(fit.model, uncertainty=None), fit.candidates
        note = Check("columns", False, f"Left out for having one value or none: {listing(flat)}.")
        self.checks_, self.converged_, self.n_iter_ = (
            (*fit.checks, *[note] * bool(flat)),
            fit.converged,
            len(fit.history) - 1,
        )
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density of each row's filled cells.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            A value for each row.
        """
        table = self._known(X)
        return self.model_.log_density(table).to_numpy()

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The average log density, which a grid search makes as large as it can.

        Args:
            X: Rows with the columns that were fitted.
            y: It is not used.
            sample_weight: How many cases each row stands for.

        Returns:
            The average over the rows.
        """
        densities = self.score_samples(X)
        return float(np.average(densities, weights=weights_of(sample_weight, len(densities))))

    def _named(self, names: Names) -> list[str]:
        """An array's columns may be given by position."""
        return [f"x{x}" if x.isdigit() and not hasattr(self, "feature_names_in_") else x for x in names_of(names)]

    def _known(self, X: ArrayLike) -> pd.DataFrame:
        """The rows, with each label that the fit never saw made empty."""
        check_is_fitted(self, "model_")
        table, layout = features(self, X, reset=False).rename(columns=label), self.model_._layout
        for name, states in layout.labelled.items():
            title, *_ = [name] if name in table else candidates(name, table.columns)
            new = [x for x in table[title].dropna().unique() if label(x) not in states and not near(x, states)]
            if new and name not in layout.nearest:
                table[title] = table[title].astype(object).mask(table[title].isin(new))
        return table


class MixtureClusterer(ClassNamePrefixFeaturesOutMixin, _MixtureEstimator):
    """Clusters a raw table of numbers, labels and empty cells. A label that the fit never saw counts as empty.

    Args:
        k: The number of components, or several to choose from by BIC.
        covariance: "full", "diagonal", "tied" or "spherical".
        columns: The columns to model, by name or, in an array, by position. By default, all that say something.
        categorical: Columns or covariates whose numbers are labels.
        counts: Columns of Poisson counts.
        gaussian: Columns whose numbers are measurements, though they have few values.
        covariates: Columns that predict a row's component.
        missing: Further spellings of an empty cell.
        restarts: The starts to try for each k, as in ``fit_mixture``.
        max_iter: The most iterations.
        tol: The gain in log likelihood still to come, for each row, at which the fit stops.
        rng: The seed of the starts.

    Attributes:
        model_: The fitted ``Mixture``.
        candidates_: A row for each k that was tried.
        checks_: What to be wary of.
        converged_: Whether the fit converged.
        n_iter_: Its iterations.

    Examples:
        >>> from sklearn.model_selection import GridSearchCV
        >>> from suite import em
        >>> X = em.Mixture.of([0.5, 0.5], means=[0, 10], covariances=[1, 1]).sample(300, rng=0)[["value"]]
        >>> GridSearchCV(em.MixtureClusterer(), {"k": [1, 2]}).fit(X).best_params_
        {'k': 2}
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.model_.k

    def predict(self, X: ArrayLike) -> Array:
        """Each row's likeliest component.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            A number from 0 for each row.
        """
        table = self._known(X)
        return self.model_.labels(table).to_numpy()

    def fit_predict(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit the mixture, and label the same rows.

        Args:
            X: A frame or a 2-D array. Cells may be numbers, text or empty.
            y: It is not used.
            sample_weight: How many cases each row stands for.

        Returns:
            Each row's likeliest component.
        """
        return self.fit(X, y, sample_weight).predict(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability that each row came from each component.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            Rows by components.
        """
        table = self._known(X)
        return self.model_.responsibilities(table).to_numpy(copy=True)

    def transform(self, X: ArrayLike) -> Array:
        """The same probabilities, as features for a later step.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            Rows by components.
        """
        return self.predict_proba(X)


class MixtureImputer(OneToOneFeatureMixin, _MixtureEstimator):
    """Fills a table's empty cells from the rest of each row, through a mixture.

    Once fitted, it has the attributes of a ``MixtureClusterer``.

    Args:
        k: The number of components, or several to choose from by BIC.
        covariance: "full", "diagonal", "tied" or "spherical".
        columns: The columns to model, by name or, in an array, by position. By default, all that say something.
        categorical: Columns or covariates whose numbers are labels.
        counts: Columns of Poisson counts.
        gaussian: Columns whose numbers are measurements, though they have few values.
        covariates: Columns that predict a row's component.
        missing: Further spellings of an empty cell.
        restarts: The starts to try for each k, as in ``fit_mixture``.
        max_iter: The most iterations.
        tol: The gain in log likelihood still to come, for each row, at which the fit stops.
        rng: The seed of the starts.

    Examples:
        >>> import numpy as np
        >>> from suite import em
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 2], [0, 0.1]]
        >>> em.MixtureImputer(k=1).fit(X).transform([[1, np.nan]]).round(1).tolist()
        [[1.0, 2.0]]
    """

    def transform(self, X: ArrayLike) -> Array | pd.DataFrame:
        """Fill the cells as ``Mixture.impute`` does. Columns that the model leaves out stay as they are.

        Args:
            X: Rows with the columns that were fitted.

        Returns:
            A DataFrame for a DataFrame, and otherwise an array.
        """
        known, table = self._known(X), features(self, X, reset=False).rename(columns=label)
        filled = self.model_.impute(known).fillna({name: x for name, x in self._constants.items() if pd.notna(x)})
        for name in table.columns[(known.isna() & table.notna()).any()]:  # A new label is not ours to replace.
            filled[name] = filled[name].astype(object).mask(known[name].isna() & table[name].notna(), table[name])
        if isinstance(X, pd.DataFrame):
            return filled.set_axis(X.columns, axis=1).set_axis(X.index)
        return filled.to_numpy(copy=True)
