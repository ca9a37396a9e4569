"""A network's program for cases: rows of evidence on a fixed set of variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from suite.core.arrays import Array
from suite.graphs.inference.exact.program import Program
from suite.graphs.model.network import Model, Scope

MOST_CACHED = 8
Beliefs = Literal["none", "variables", "factors"]


class Cases:
    """Evidence may be given on ``observed``, and is always given on ``certain``.

    Besides the posterior over ``keep``, a run gives the beliefs over every variable that isn't certain, or over every
    factor. With ``drawn``, the network's own tables vary by row too. ``factors`` limits the product to some.
    """

    def __init__(
        self,
        network: Model,
        observed: Sequence[int],
        certain: Collection[int] = (),
        keep: Scope = (),
        beliefs: Beliefs = "none",
        drawn: bool = False,
        factors: Sequence[int] | None = None,
    ) -> None:
        everything = range(len(network.cards))
        self.factors = (
            network.relevant(everything if beliefs != "none" else [*observed, *keep]) if factors is None else factors
        )
        self.observed, self._cards, self._drawn = list(observed), network.cards, drawn
        scopes = [network.scopes[at] for at in self.factors]
        alone = network.alone if factors is None else []
        self._ones = [np.ones(network.cards[variable]) for variable in alone]
        scopes += [(variable,) for variable in (*alone, *observed)]
        indicators = range(len(scopes) - len(observed), len(scopes))
        cut = {variable: at for variable, at in zip(observed, indicators, strict=True) if variable in certain}
        wanted = list(enumerate(scopes[: len(self.factors)])) if beliefs == "factors" else []
        if beliefs == "variables":
            by_size = sorted(range(len(scopes)), key=lambda at: -len(scopes[at]))
            smallest = {variable: at for at in by_size for variable in scopes[at]}
            wanted = [(smallest[variable], (variable,)) for variable in everything if variable not in cut]
        self.program = Program(
            network.cards, scopes, [*(range(len(self.factors)) if drawn else ()), *indicators], keep, wanted, cut
        )
        self._shared = self.pack(network.tables)

    @classmethod
    def cached(
        cls,
        network: Model,
        observed: Sequence[int],
        certain: Collection[int] = (),
        keep: Scope = (),
        beliefs: Beliefs = "none",
    ) -> Cases:
        """The network remembers its latest programs."""
        key, latest = (tuple(observed), frozenset(certain), keep, beliefs), network.cache.get(cls, {})
        found: Cases | None = latest.get(key)
        if found is None:
            found = cls(network, observed, certain, keep, beliefs)
            network.cache[cls] = dict(list(latest.items())[1 - MOST_CACHED :]) | {key: found}
        return found

    def pack(self, tables: Sequence[Array] | Mapping[int, Array], logs: bool = False) -> Array:
        """Other values for the network's tables, as ``slices`` takes them, or their logarithms for the program."""
        ones = map(np.log, self._ones) if logs else self._ones
        return self.program.pack([*(tables[at] for at in self.factors), *ones], logs)

    def run(
        self,
        likelihoods: Sequence[Array],
        rows: int,
        draws: Mapping[int, Array] | Sequence[Array] = (),
        logs: bool = False,
    ) -> tuple[Array, list[Array]]:
        """Run on a likelihood for each observed variable and, if drawn, on each table. The row axis is last.

        With ``logs``, both are logarithms.
        """
        drawn = [draws[at] for at in self.factors] if self._drawn else []
        return self.program.run(np.log(self._shared) if logs else self._shared, [*drawn, *likelihoods], rows, logs)

    def indicators(self, codes: Array) -> list[Array]:
        """Likelihoods from a row of state codes per observed variable, in which -1 is unobserved."""
        return [
            (row == np.arange(self._cards[at])[:, None]) | (row < 0)
            for at, row in zip(self.observed, codes, strict=True)
        ]

    def slices(self, codes: Array, shared: Array | None = None) -> Iterator[tuple[slice, Array, list[Array]]]:
        """Run on such codes, a slice of the rows at a time."""
        for start in range(0, codes.shape[1], self.program.slice_rows):
            part = codes[:, start : start + self.program.slice_rows]
            found = self.program.run(self._shared if shared is None else shared, self.indicators(part), part.shape[1])
            yield slice(start, start + part.shape[1]), *found
