"""The names of states and actions, and reading them from a table."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Self

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, fold, label, match
from suite.core.saving import State, Stored
from suite.data.encoding.labels import ANSWERS, factorize, merged
from suite.data.sources.source import FRAME
from suite.data.table.columns import Columns
from suite.mdp.records import Records, as_tuples, field_names, packed, parts

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_ALL = slice(None)


def as_index(names: int | Iterable[Label], what: str) -> pd.Index:
    """Distinct names. A count n stands for 0 to n - 1, and a tuple is one name."""
    if isinstance(names, int | np.integer):
        return pd.RangeIndex(names, name=what)
    listed = names if isinstance(names, pd.Index | np.ndarray | range) else list(names)
    index: pd.Index = pd.Index(listed, tupleize_cols=False, name=what)
    if index.hasnans:  # pandas may have turned a name of None into NaN.
        index = pd.Index(np.fromiter(listed, object), dtype="object", name=what)
    if not index.is_unique:
        raise SuiteError(f"The {what} {shown(index[index.duplicated()][0])} is listed twice.")
    return index


class Labelled(Stored):
    """A value with ``states`` and ``actions``. A saved file holds each as a count, or as an array of names."""

    def _state(self) -> State:
        return {name: stored(x) if isinstance(x, pd.Index) else x for name, x in super()._state().items()}

    @classmethod
    def _restore(cls, state: State) -> Self:
        names = {f"{what}s": as_index(x, what) for what in ("state", "action") if (x := state[f"{what}s"]) is not None}
        return cls(**state | names)._checked()

    def _checked(self) -> Self:
        """This, once it is known that a damaged file didn't leave arrays that don't fit together."""
        return self


def stored(index: pd.Index) -> int | Array | Records:
    if index.equals(pd.RangeIndex(len(index))):
        return len(index)
    return packed(index.tolist()) if index.dtype == object else index.to_numpy()


def plain(name: object) -> Label:
    """A NumPy scalar or array as the Python number or tuple that names a state. A NamedTuple keeps its class."""
    if isinstance(name, np.ndarray | np.generic):
        name = name.tolist()
    if not isinstance(name, list | tuple):
        return name
    kind: type = type(name)
    return tuple.__new__(kind if field_names(kind) else tuple, map(plain, name))


def position(index: pd.Index, name: object) -> int:
    """Where a name is, as a user would type it."""
    try:
        return int(index.get_loc(name := plain(name)))  # type: ignore[arg-type]  # Names are unique.
    except (KeyError, TypeError, pd.errors.InvalidIndexError):
        if parts(name):  # A saved dataclass comes back as a NamedTuple.
            with suppress(KeyError, TypeError, pd.errors.InvalidIndexError):
                return int(index.get_loc(as_tuples(name)))  # type: ignore[arg-type]
            with suppress(ValueError):
                return [*map(as_tuples, index)].index(as_tuples(name))
        if len(found := _by_key(index).get(_key(name), [])) == 1:
            return found[0]
        names = index.tolist()
        return names.index(match(name, names, str(index.name)))


def _key(name: object) -> str:
    """A name without its letter case, its outer spaces, or the spaces after a tuple's commas."""
    return fold(name).replace(", ", ",")


def _by_key(index: pd.Index) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for at, name in enumerate(index.tolist()):
        found.setdefault(_key(name), []).append(at)
    return found


def spelling_checks(*indexes: pd.Index) -> tuple[Check, ...]:
    """Cautions about names that are kept apart, but may be one name typed two ways."""
    checks = []
    for index in (index for index in indexes if index.inferred_type == "string"):
        if twins := next((group for group in _by_key(index).values() if len(group) > 1), None):
            names = listing(index[twins].tolist(), 3)
            message = f"The {index.name}s {names} differ only in letter case or spaces, and count as different."
            checks.append(Check("spelling", False, message))
    return tuple(checks)


def positions(index: pd.Index, names: pd.Index, strict: bool = True) -> Array:
    """Where each name is. Unless ``strict``, an unknown one gets -1."""
    found = np.array(index.get_indexer(names))
    if (found < 0).any():
        by_text = {label(name): at for at, name in enumerate(index)}
        by_parts = {as_tuples(name): at for at, name in enumerate(index) if parts(name)}
        for at in np.flatnonzero(found < 0).tolist():
            found[at] = by_parts.get(as_tuples(names[at]), by_text.get(label(names[at]), -1))
    if (found < 0).any():
        by_key, rivals = _by_key(index), _by_key(names)
        for at in np.flatnonzero(found < 0).tolist():
            key = _key(names[at])
            if len(by_key.get(key, ())) == len(rivals[key]) == 1:  # 'Aa' never stands in for 'AA' beside it.
                found[at] = by_key[key][0]
            elif strict:
                found[at] = position(index, names[at])
    return found


def coded(
    table: Columns, columns: Sequence[str], what: str, order: Array | slice = _ALL, logged: list[Check] | None = None
) -> tuple[pd.Index, list[Array]]:
    """The names that these columns share as they first appear, and each one's codes. Whole numbers are sorted.

    A model's or a policy's table lists its names. In a log they are labels, and ``logged`` is told of any merged.
    """
    labels, codes, spellings = factorize(*(table.labels[name] for name in columns), exact=logged is None, sort=False)
    table.require_filled(columns[0], codes[0] >= 0)
    if logged is not None and (message := merged(spellings, ANSWERS)):
        logged.append(Check("spelling", False, message))
    if table.source != FRAME:  # A file's names are text, or else integers.
        texts = [label(name).strip() for name in labels]
        whole = all(_INTEGER.fullmatch(text.removesuffix(".0")) for text in texts)
        labels = [int(text.removesuffix(".0")) if whole else text for text in texts]
    seen = pd.unique(np.concatenate([x[order] for x in codes]))
    names, position = pd.Index(labels, tupleize_cols=False)[(seen := seen[seen >= 0])], np.full(len(labels) + 1, -1)
    position[seen], index = pd.factorize(names, sort=names.dtype.kind == "i")
    return as_index(index, what), [position[x[order]] for x in codes]


def flags(table: Columns, name: str) -> Array:
    """A column of true and false, in which an empty cell, like an absent column, is false."""
    values = np.nan_to_num(table.numbers.get(name, np.zeros(len(table))))
    table.require(name, (values == 0) | (values == 1), "which is not true or false")
    return np.asarray(values == 1)
