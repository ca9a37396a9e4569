"""Names and numbers as the writers spell them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from numbers import Real

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, label

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def text(name: Label, banned: str = "") -> str:
    """A name as text, if a file can hold it. ``banned`` lists the characters that the format has no way to write."""
    if not isinstance(name, str | Real) or not (spelt := label(name)):
        raise SuiteError(f"A name in a file is a number or some text, not {shown(name)}. Rename it, or use save().")
    for character in spelt if banned or not spelt.isprintable() else "":
        if character in banned:
            raise SuiteError(f"This format can't hold the {character} in {shown(name)}. Rename it, or write .xdsl.")
        if unicodedata.category(character) in ("Cc", "Cs") or character in "\ufffe\uffff":
            raise SuiteError(f"A file can't hold the {character!r} in {shown(name)}. Rename it, or use save().")
    return spelt


def identifiers(names: Iterable[Label], reserved: frozenset[str] = frozenset()) -> dict[Label, str]:
    """A different identifier for each name. A name that is one already stands for itself."""
    spelt = {name: text(name) for name in names}
    kept = {word for word in spelt.values() if _IDENTIFIER.fullmatch(word)} - reserved
    taken, suffix = set(kept | reserved), 1
    for name, word in spelt.items():
        if word not in kept:
            stem = re.sub(r"[^A-Za-z0-9_]", "_", word)
            made = stem = stem if stem[0].isalpha() else "x" + stem
            while made in taken:
                suffix += 1
                made = f"{stem}_{suffix}"
            taken.add(made)
            spelt[name] = made
    return spelt


def rows(table: Array, separator: str = " ") -> Iterator[str]:
    """Each row, in the fewest digits that read back to the same doubles."""
    for row in table.reshape(-1, table.shape[-1] if table.ndim else 1):
        yield separator.join(map(repr, (row + 0.0).tolist()))  # Adding 0 turns -0.0 into 0.0.
