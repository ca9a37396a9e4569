"""The order of labels that nobody has put in order."""

import re
from collections.abc import Iterable

import numpy as np

from suite.core.names import Label, label
from suite.data.parsing.numbers import values_of

_LEADING_NUMBER = re.compile(r"[(\[]\s*(-?(?:inf|\d[\d.e+]*))\s*,.*[)\]]")


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Distinct labels: numbers and intervals by their value, then the rest by their text."""
    found = sorted(dict.fromkeys(labels), key=label)
    starts = [x[1].replace("inf", "1e999") if (x := _LEADING_NUMBER.fullmatch(label(y))) else y for y in found]
    return [found[at] for at in np.argsort(values_of(starts), kind="stable")]
