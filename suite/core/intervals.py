"""Student's interval."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from suite.core.arguments import tails
from suite.core.arrays import Array


def student_margin(error: ArrayLike, size: float, level: float = 0.95) -> Array:
    """The half-width of the interval for a mean with this standard error, from ``size`` effective observations."""
    return np.asarray(scipy.special.stdtrit(max(size - 1, 1), tails(level)[1]) * np.asarray(error))
