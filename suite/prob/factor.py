"""A table of non-negative numbers with a named axis per variable."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array, frozen
from suite.core.display import Shown
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import Label, Names, as_list, label, match, several
from suite.core.saving import Saveable, State

Value = TypeVar("Value")
ByLabel: TypeAlias = Mapping[Any, Value]  # A dict with text as its keys would not pass for a Mapping[Label, ...].
States: TypeAlias = ByLabel[tuple[Label, ...]]
GivenStates: TypeAlias = ByLabel[Iterable[Label] | int]
MAX_ENTRIES = 2**27  # 1 GB of doubles.
MAX_STATES = 2**20
MAX_VARIABLES = 50  # NumPy's einsum, which pgmpy uses, has 52 letters.


def checked_states(states: GivenStates) -> dict[Label, tuple[Label, ...]]:
    """Each variable's states as a tuple. A count n stands for the states 0 to n - 1."""
    if not isinstance(states, Mapping):
        raise SuiteError(f"States are a dict such as {{'Rain': ['yes', 'no']}}, not {shown(states)}.")
    checked = {}
    for variable, names in states.items():
        if isinstance(names, int | np.integer):
            if names > MAX_STATES:
                raise TooLarge(f"Variable {shown(variable)} has {shown(names)} states. The limit is {MAX_STATES:,}.")
            names = range(names)
        listed = tuple(name.item() if isinstance(name, np.generic) else name for name in as_list(names))
        if not listed or len(set(map(label, listed))) < len(listed):
            raise SuiteError(f"Variable {shown(variable)} needs one or more different states, not [{listing(listed)}].")
        checked[variable.item() if isinstance(variable, np.generic) else variable] = listed
    return checked


def refuse_large(shape: Sequence[int], what: str, advice: str = "") -> None:
    """Refuse a table before it is allocated."""
    if (entries := math.prod(shape)) > MAX_ENTRIES or len(shape) > MAX_VARIABLES:
        size = f"{entries:,}" if entries < 10**15 else f"about 10^{math.log10(entries):.0f}"
        raise TooLarge(
            f"{what} needs a table of {size} entries over {len(shape)} variables. The limit is {MAX_ENTRIES:,} "
            f"entries (1 GB) and {MAX_VARIABLES} variables. {advice}".rstrip()
        )


class Factor(Shown, Saveable):
    """An immutable table of non-negative numbers, with a named axis for each variable.

    ``factor["a0", "b1"]`` gives one entry. ``one * other`` aligns shared variables by the names of their states.

    Args:
        states: Each variable's states, in the order of the axes. A count n stands for the states 0 to n - 1.
        values: An array of that shape, or its entries in a flat list with the last variable changing fastest.

    Raises:
        SuiteError: If the shape is wrong, a state is repeated, or an entry is negative or not finite.
        TooLarge: If it has over 2^27 entries or 50 variables.

    Examples:
        >>> from suite.prob import Factor
        >>> pair = Factor({"A": ["a0", "a1"], "B": ["b0", "b1"]}, [[30, 5], [1, 10]])
        >>> pair.marginalize("B")["a1"]
        11.0
    """

    kind: ClassVar[str] = "prob.Factor"
    _value_name: ClassVar[str] = "value"
    __iter__ = None  # Python would otherwise iterate by asking for the states 0, 1, 2 and so on.

    def __init__(self, states: GivenStates, values: ArrayLike) -> None:
        self._states = checked_states(states)
        shape = tuple(map(len, self._states.values()))
        refuse_large(shape, f"The table over {listing(self._states)}")
        try:
            array = frozen(values)
        except (TypeError, ValueError, OverflowError) as error:
            raise SuiteError(f"The table over {listing(self._states)} must be a regular array of numbers.") from error
        if array.shape not in (shape, (math.prod(shape),)):
            raise SuiteError(f"The table over {listing(self._states)} needs the shape {shape}, not {array.shape}.")
        if not (array.min() >= 0 and array.max() < math.inf):
            bad = array[~(np.isfinite(array) & (array >= 0))][0]
            raise SuiteError(f"The table over {listing(self._states)} holds {bad}. Entries are finite and at least 0.")
        self._values = array.reshape(shape)

    @classmethod
    def unchecked(cls, states: dict[Any, tuple[Label, ...]], values: Array) -> Self:
        """Wrap values that are already known to be valid, with no check and no copy.

        Args:
            states: Each variable's states as a tuple. The dict is kept, so it must not be changed afterwards.
            values: An array of floats with an axis for each variable. It becomes read-only.

        Returns:
            The table.
        """
        made = cls.__new__(cls)
        made._states, made._values = states, np.asarray(values)
        made._values.setflags(write=False)
        return made

    @classmethod
    def from_dict(cls, variables: Names, entries: ByLabel[float], states: GivenStates | None = None) -> Self:
        """Build a table from labelled entries.

        Args:
            variables: One variable's name, or a list of them.
            entries: ``{state: value}``, or ``{(state, state, ...): value}`` for several variables.
            states: The order of some variables' states. By default they come as they first appear.

        Returns:
            The table.

        Raises:
            SuiteError: If an entry is absent, repeated or not valid, or names an unknown state.
            TooLarge: If it has over 2^27 entries or 50 variables.
        """
        names = several(variables)
        if not isinstance(entries, Mapping):
            raise SuiteError(f"The table over {listing(names)} must be a dict keyed by state, not {shown(entries)}.")
        keys = [key if isinstance(key, tuple) else (key,) for key in entries]
        if wrong := [key for key in keys if len(key) != len(names)]:
            raise SuiteError(f"The entry {wrong[0]} needs one state for each of {listing(names)}.")
        if len(set(names)) < len(names):
            raise SuiteError(f"A table names a variable twice: {listing(names)}.")
        seen = {name: list(dict.fromkeys(key[axis] for key in keys)) for axis, name in enumerate(names)}
        known = checked_states({name: (states or {}).get(name, seen[name]) for name in names})
        refuse_large([len(known[name]) for name in names], f"The table over {listing(names)}")
        meant = [{raw: match(raw, known[name], "state", f"of {shown(name)}") for raw in seen[name]} for name in names]
        values = {
            tuple(meant[axis][raw] for axis, raw in enumerate(key)): x
            for key, x in zip(keys, entries.values(), strict=True)
        }
        if len(values) < len(keys):
            raise SuiteError(f"The table over {listing(names)} gives an entry twice.")
        if absent := next((key for key in product(*known.values()) if key not in values), None):
            raise SuiteError(f"The table over {listing(names)} has no entry for {listing(absent)}.")
        return cls(known, [values[key] for key in product(*known.values())])

    @classmethod
    def from_pandas(cls, table: pd.Series | pd.DataFrame, states: GivenStates | None = None) -> Self:
        """Build a table from a Series or a long DataFrame.

        Args:
            table: A Series whose index names the variables, or a DataFrame of the variables and, last, the values.
            states: The order of some variables' states. By default they come as they first appear.

        Returns:
            The table.

        Raises:
            SuiteError: If a variable has no name, or an entry is absent, repeated or not valid.
            TooLarge: If it has over 2^27 entries or 50 variables.
        """
        series = table.set_index(list(table.columns[:-1])).iloc[:, 0] if isinstance(table, pd.DataFrame) else table
        if None in series.index.names or not series.index.is_unique:
            raise SuiteError("The table needs a name for each variable, and each combination of states once.")
        return cls.from_dict(list(series.index.names), series.to_dict(), states)

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables, in the order of the axes."""
        return tuple(self._states)

    @property
    def states(self) -> States:
        """Each variable's states, in their order along its axis."""
        return MappingProxyType(self._states)

    @property
    def values(self) -> Array:
        """The read-only array, with an axis per variable."""
        return self._values

    def __getitem__(self, key: Label | ByLabel[Label]) -> float:
        """One entry: ``f['a0']``, ``f['a0', 'b1']`` or ``f[{'A': 'a0', 'B': 'b1'}]``."""
        lone = len(self._states) == 1 and key in (listed := next(iter(self._states.values())))  # It may be a tuple.
        if lone and type(listed[at := listed.index(key)]) is type(key):  # True equals 1, and is another label.
            return float(self._values[at])
        parts = key if isinstance(key, tuple | Mapping) and not lone else (key,)
        if len(parts) != len(self._states):
            raise SuiteError(f"An entry needs one state for each of {listing(self._states)}, not {shown(key)}.")
        return float(
            self._slice(parts if isinstance(parts, Mapping) else dict(zip(self._states, parts, strict=True)))[1]
        )

    def __mul__(self, other: Factor) -> Factor:
        """The factor product. Shared variables are aligned by the names of their states."""
        if not isinstance(other, Factor):
            return NotImplemented
        states = self._states | {name: listed for name, listed in other._states.items() if name not in self._states}
        refuse_large([len(listed) for listed in states.values()], "The product")
        with np.errstate(over="ignore"):
            return Factor(states, self.aligned(states) * other.aligned(states))

    def aligned(self, states: States) -> Array:
        """Lay the values out so that they broadcast against a table with more variables.

        Args:
            states: That table's variables and states, which include this one's in any order.

        Returns:
            The values in that order, with an axis of length 1 for each variable that this table lacks.

        Raises:
            SuiteError: If one of this table's variables is absent, or has other states there.
        """
        values = self._values
        for axis, (name, own) in enumerate(self._states.items()):
            if name not in states or (
                own != states[name] and sorted(map(label, own)) != sorted(map(label, states[name]))
            ):
                others = listing(states.get(name, ())) or "none"
                raise SuiteError(
                    f"Variable {shown(name)} has the states {listing(own)} in one table, and {others} in another."
                )
            if own != states[name]:
                position = {label(state): at for at, state in enumerate(own)}
                values = values.take([position[label(state)] for state in states[name]], axis)
        order = [self.variables.index(name) for name in states if name in self._states]
        return values.transpose(order).reshape(
            [len(listed) if name in self._states else 1 for name, listed in states.items()]
        )

    def marginalize(self, variables: Names) -> Factor:
        """Sum variables out.

        Args:
            variables: One name or several.

        Returns:
            A factor over the other variables.

        Raises:
            SuiteError: If a variable is unknown or named twice.
        """
        gone = self._named(variables)
        return Factor(*self._summed_to([name for name in self._states if name not in gone]))

    def reduce(self, evidence: ByLabel[Label]) -> Factor:
        """Fix some variables at given states. Nothing is rescaled.

        Args:
            evidence: A state for each of those variables.

        Returns:
            A factor over the other variables.

        Raises:
            SuiteError: If a variable or a state is unknown.
        """
        return Factor.unchecked(*self._slice(evidence))

    def to_series(self) -> pd.Series:
        """The values, indexed by state."""
        index: pd.Index
        if len(self._states) > 1:
            index = pd.MultiIndex.from_product(list(self._states.values()), names=list(self._states))
        else:
            name, listed = next(iter(self._states.items()), (None, [0]))
            index = pd.Index(listed, name=name, tupleize_cols=False)
        return pd.Series(self._values.ravel(), index, name=self._value_name, copy=True)

    def summary(self) -> pd.DataFrame:
        """One row per entry."""
        return self.to_series().reset_index(allow_duplicates=True)

    def _named(self, variables: Names) -> list[Label]:
        names = [match(name, self._states, "variable") for name in several(variables, self.variables)]
        if len(set(names)) < len(names):
            raise SuiteError(f"A variable is named twice among {listing(names)}.")
        return names

    def _summed_to(self, kept: Iterable[Label]) -> tuple[dict[Label, tuple[Label, ...]], Array]:
        states = {name: self._states[name] for name in kept}
        return states, np.einsum(
            self._values, range(len(self._states)), [self.variables.index(name) for name in states]
        )

    def _slice(self, evidence: ByLabel[Label]) -> tuple[dict[Label, tuple[Label, ...]], Array]:
        if not isinstance(evidence, Mapping):
            raise SuiteError(f"Evidence is a dict such as {{'Rain': 'yes'}}, not {shown(evidence)}.")
        fixed = {
            name: self._states[name].index(match(state, self._states[name], "state", f"of {shown(name)}"))
            for name, state in zip(self._named(list(evidence)), evidence.values(), strict=True)
        }
        states = {name: listed for name, listed in self._states.items() if name not in fixed}
        return states, np.asarray(self._values[tuple(fixed.get(name, slice(None)) for name in self._states)])

    def _headline(self) -> str:
        return f"Factor over {', '.join(map(str, self._states))}"

    def _state(self) -> State:
        return {"states": self._states, "values": self._values}
