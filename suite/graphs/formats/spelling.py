"""Names and numbers as the writers spell them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from urllib.parse import quote, unquote

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, label

IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
TRUE_NAME, TRUE_STATES = "suite_name", "suite_labels"  # The properties that keep what an identifier stands for.


def text(name: Label) -> str:
    """A name as text, if a file can hold it."""
    if not isinstance(name, str | Real) or not (spelt := label(name)):
        raise SuiteError(f"A name in a file is a number or some text, not {shown(name)}. Rename it, or use save().")
    for character in "" if spelt.isprintable() else re.sub(r"[\t\n\r]", "", spelt):
        if unicodedata.category(character) in ("Cc", "Cs") or character in "\ufffe\uffff":
            raise SuiteError(f"A file can't hold the {character!r} in {shown(name)}. Rename it, or use save().")
    return spelt


def identifiers(
    names: Iterable[Label], reserved: frozenset[str] = frozenset(), legal: re.Pattern[str] = IDENTIFIER
) -> dict[Label, str]:
    """A different identifier for each name. A name that is ``legal`` stands for itself."""
    spelt = {name: text(name) for name in names}
    kept = {word for word in spelt.values() if legal.fullmatch(word)} - reserved
    taken, suffix = set(kept | reserved), 1
    for name, word in spelt.items():
        if word not in kept:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", word).strip("_")
            made = stem = stem if stem[:1].isalpha() and legal.fullmatch(stem) else "x" + stem
            while made in taken:
                suffix += 1
                made = f"{stem}_{suffix}"
            taken.add(made)
            spelt[name] = made
    return spelt


def properties(name: Label, identifier: str, states: Mapping[Label, str]) -> dict[str, str]:
    """What a reader needs to get the true names back: the variable's, and pairs 'identifier:state' between bars."""
    pairs = "|".join(f"{key}:{escaped(state)}" for state, key in states.items() if key != text(state))
    kept = {TRUE_NAME: escaped(name) if identifier != text(name) else "", TRUE_STATES: pairs}
    return {key: value for key, value in kept.items() if value}


def escaped(name: Label) -> str:
    """Percent-encoded wherever some reader would see its syntax. pgmpy finds 'node ' even between quotes."""
    return re.sub(r"(?<=node) |^ | $", "%20", quote(text(name), safe=" ()[],<>+&?!@$'"))


def true_name(identifier: str, kept: Mapping[str, str]) -> str:
    return unquote(kept.get(TRUE_NAME, "")) or identifier


def true_states(states: Iterable[str], kept: Mapping[str, str]) -> list[str]:
    pairs = (pair.partition(":") for pair in kept.get(TRUE_STATES, "").split("|"))
    true = {key: unquote(state) for key, _, state in pairs}
    return [true.get(state) or state for state in states]


def rows(table: Array, separator: str = " ") -> Iterator[str]:
    """Each row, in the fewest digits that read back to the same doubles."""
    for row in table.reshape(-1, table.shape[-1] if table.ndim else 1):
        yield separator.join(map(repr, (row + 0.0).tolist()))  # Adding 0 turns -0.0 into 0.0.
