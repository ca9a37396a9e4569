"""Type names for arrays, and a way to make one immutable."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]


def frozen(values: object, dtype: DTypeLike = float) -> Array:
    """A read-only copy."""
    array = np.array(values, dtype=dtype, order="C")
    array.setflags(write=False)
    return array
