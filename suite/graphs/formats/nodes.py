"""The nodes of a Bayesian or a decision network, as the XML formats write them."""

from typing import NamedTuple

from suite.core.arrays import Array
from suite.core.names import Label
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Model


class Entry(NamedTuple):
    """``kind`` is 'chance', 'decision' (which has no table) or 'utility' (which has no states)."""

    kind: str
    states: tuple[Label, ...]
    parents: tuple[Label, ...]
    table: Array | None


def entries(network: Model | Diagram) -> dict[Label, Entry]:
    model = network if isinstance(network, Model) else network.chance
    kinds = dict.fromkeys(model.variables, "chance") if isinstance(network, Model) else network.kinds
    tables = {x: table for x, table in zip(model.variables, model.tables, strict=True) if kinds[x] == "chance"}
    tables |= {} if isinstance(network, Model) else network.utilities
    return {x: Entry(kind, model.states.get(x, ()), network.parents[x], tables.get(x)) for x, kind in kinds.items()}
