"""A table's cells as the codes of a network's states."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from suite.core.arrays import Array
from suite.core.names import Label, label
from suite.data import Wanted
from suite.data.encoding.bins import Bins
from suite.data.encoding.labels import encode
from suite.data.table.columns import Columns
from suite.graphs.model.network import Model


def with_bins(wanted: Wanted, binned: Collection[Label]) -> Wanted:
    """The cells of these variables are numbers, or the names of their bins."""
    names = list(map(label, binned))
    return replace(wanted, numbers=[*wanted.numbers, *names], binned=names)


def wanted_by(network: Model, carry: bool = False) -> Wanted:
    """Whichever of a network's variables a table has."""
    names = list(map(label, network.variables))
    return with_bins(Wanted(names, optional=names, missing=network.missing, carry=carry), network.bins)


def coded(
    part: Columns, variable: Label, states: Sequence[Label], bins: Mapping[Label, Bins], lenient: bool = False
) -> Array:
    """Each cell's position among the variable's states, or -1 for an empty one or, if ``lenient``, a new label."""
    named = encode(part.labels[name := label(variable)], states, lenient=lenient)
    if variable not in bins:
        return named
    own, values = bins[variable], part.numbers[name]
    part.require(name, ~own.outside(values), f"which is outside its bins, from {own.span}")
    return np.asarray(np.maximum(own.codes(values), named))
