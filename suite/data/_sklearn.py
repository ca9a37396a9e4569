"""What scikit-learn hands an estimator, as a raw table and its weights."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.quiet import quiet_import
from suite.data.sources.frames import collected

with quiet_import():
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import validate_data


class _WrongType(SuiteError, TypeError):
    """scikit-learn expects a ``TypeError`` for a cell that is neither text nor a number."""


def features(estimator: BaseEstimator, X: ArrayLike, reset: bool) -> pd.DataFrame:
    """The columns under the names that they had in the fit, which for an array are x0, x1 and so on."""
    if isinstance(table := collected(X), pd.DataFrame):
        validate_data(estimator, table, reset=reset, skip_check_array=True)
    else:
        cells = np.array(X, object) if isinstance(X, list) else X  # NumPy would turn numbers beside text into text.
        table = pd.DataFrame(validate_data(estimator, cells, reset=reset, dtype=None, ensure_all_finite=False))
        if any(
            isinstance(x, Mapping | list | set) for _, column in table.select_dtypes(object).items() for x in column
        ):
            raise _WrongType("Each cell of the argument must be a string or a number.")
    names = getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(table.shape[1])])
    return table.set_axis(list(names), axis=1).rename_axis([None] * table.index.nlevels).reset_index(drop=True)


def weights_of(sample_weight: ArrayLike | None, rows: int) -> Array | None:
    """A checked ``sample_weight``."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise SuiteError(f"sample_weight is a weight for each row, not negative nor all zero, not {shown(weights)}.")
    return weights
