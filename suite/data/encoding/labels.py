"""Which spellings are one label, which are an empty cell, and labels as integer codes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import listing, shown, unknown
from suite.core.names import Label, fold, label, synonyms
from suite.data.parsing.marks import EMPTY, MAYBE_EMPTY
from suite.data.parsing.numbers import TRUTHS, values_of
from suite.data.parsing.order import in_order
from suite.data.table.columns import Spelled

ANSWERS = frozenset(["yes", "no", "true", "false"])
_MARKS = EMPTY | MAYBE_EMPTY
_GENOTYPE = re.compile(r"(?i)(?:([a-z])/?\1 ?)+")
# Full-width letters, as East Asian keyboards type them, and characters that take no room.
_PLAIN_FORMS = {code + 0xFEE0: code for code in range(33, 127)} | dict.fromkeys([0, 0x200B, 0xFEFF])
_WHOLE = re.compile(r"^(-?\d+)\.0+$")


def _tidy(spelling: Label) -> str:
    """Without the differences that nobody means: spaces, widths, how accents are encoded, and pandas' '.0'."""
    if (text := label(spelling)).isascii() and text.isalnum():
        return text
    text = " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS).split())
    return _WHOLE.sub(r"\1", text) if text.endswith("0") else text


def _case_matters(spellings: Sequence[str]) -> bool:
    """Whether spellings that differ only in case are genotypes (AA, Aa, aa) or codes (aBc, AbC), not one word."""
    odd = [x for x in spellings if x not in (x.lower(), x.upper(), x.title(), x.capitalize())]
    return (len(odd) > 1 and " " not in odd[0]) or bool(_GENOTYPE.fullmatch(spellings[0]))


def meanings(uses: Mapping[Label, float], exact: bool = False) -> dict[Label, Label]:
    """Each spelling's label, given how often each is used. One that means an empty cell has none.

    A label goes by its commonest spelling. ``exact`` is for names that a user lists, each of which is its own label.
    """
    keys = {} if exact or all(type(x) is int for x in uses) else {x: _tidy(x) for x in uses if x is not None}
    # Where all have one length and spaces alone tell some apart, they are drawings, such as boards of a game.
    drawn = len({len(label(x)) for x in keys}) == 1 and any(" " in label(x) for x in keys)
    if not keys or (drawn and len({*keys.values()}) < len(keys)):
        return {x: _whole(x) for x in uses if x not in (None, "")}
    keys = _folded(_without_marks(keys))
    spellings, chosen = list(keys), dict[str, Label]()
    if len({*keys.values()}) < len(keys):
        spellings.sort(key=lambda x: (-uses[x], label(x) != _tidy(x), label(x)))
    fractions = any("." in key for key in keys.values())
    for x in spellings:
        name = _whole(x) if not isinstance(x, str) else x.strip() if fractions else _WHOLE.sub(r"\1", x.strip())
        chosen.setdefault(keys[x], name)
    return {x: chosen[key] for x, key in keys.items()}


def _whole(value: Label) -> Label:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_marks(keys: dict[Label, str]) -> dict[Label, str]:
    """Marks such as NA are empty among numbers or true and false, and are labels among other labels."""
    plain = {x: key for x, key in keys.items() if key.casefold() not in _MARKS}
    if len(plain) == len(keys):
        return keys
    if plain and ({*map(fold, plain)} <= {"true", "false"} or not np.isnan(values_of([*plain])).any()):
        return plain
    return {x: key for x, key in keys.items() if key.casefold() not in EMPTY}


def _folded(keys: dict[Label, str]) -> dict[Label, str]:
    """Without letter case, unless that means something anywhere in the column."""
    cases: dict[str, set[str]] = {}
    for key in keys.values():
        cases.setdefault(key.casefold(), set()).add(key)
    if any(_case_matters(sorted(group)) for group in cases.values() if len(group) > 1):
        return keys
    return {x: key.casefold() for x, key in keys.items()}


def uses_of(column: Spelled) -> dict[Label, int]:
    """How often a column has each spelling."""
    counts = np.bincount(column.codes + np.intp(1), minlength=len(column.values) + 1)[1:]
    return dict(zip(column.spellings, counts.tolist(), strict=True))


def factorize(
    *columns: Spelled, exact: bool = False, sort: bool = True
) -> tuple[list[Label], list[Array], dict[Label, Label]]:
    """The labels that these columns use, each column's codes with -1 for an empty cell, and each spelling's label."""
    shared, spellings = pd.factorize(np.fromiter(chain(*(column.spellings for column in columns)), object))
    tables = np.split(shared, np.cumsum([len(column.values) for column in columns]))
    cells = [np.append(table, -1)[column.codes] for table, column in zip(tables, columns, strict=False)]
    counts = np.bincount(np.concatenate(cells) + 1, minlength=len(spellings) + 1)[1:]
    found = meanings(
        dict(zip(spellings[counts > 0], counts[counts > 0].tolist(), strict=True)), exact or columns[0].ordered
    )
    labels = in_order(found.values()) if sort else list(dict.fromkeys(found.values()))
    position = dict(zip(labels, range(len(labels)), strict=True))
    table = np.array([*map(position.get, map(found.get, spellings), repeat(-1)), -1])
    return labels, [table[codes] for codes in cells], found


def matching(spellings: Sequence[Label], wanted: Sequence[Label]) -> Array:
    """Which spellings are among the wanted values, whatever their case and spaces. True is also 1 and 'yes'."""
    keys = {_tidy(x).casefold() for x in wanted}
    for truth in (1, 0):
        if keys & {str(truth), str(bool(truth)).lower()}:
            keys |= {str(truth), str(bool(truth)).lower()}
        if any(isinstance(x, bool | np.bool_) and x == truth for x in wanted):
            keys |= {word for word, value in TRUTHS.items() if value == truth}
    numbers = {x for x in wanted if isinstance(x, float)}
    found = np.array([_tidy(x).casefold() in keys for x in spellings], dtype=bool)
    return found | np.isin(values_of(spellings), list(numbers)) if numbers else found


def merged(found: Mapping[Label, Label], words: Iterable[str] = ()) -> str:
    """A sentence on the spellings that were read as one label, or nothing. These ``words`` go without saying."""
    groups: dict[Label, list[Label]] = {}
    for spelling, name in found.items():
        groups.setdefault(name, []).append(spelling)
    parts = [
        f"{listing(sorted(group, key=str))} as {shown(name)}"
        for name, group in groups.items()
        if len(group) > 1 and not (words and (fold(name) in words or len({*map(_tidy, group)}) == 1))
    ]
    return f"Labels that differ only in letter case or spaces were merged: {'; '.join(parts[:10])}." if parts else ""


def encode(column: Spelled, states: Sequence[Label], what: str = "state", lenient: bool = False) -> Array:
    """Each cell's position among known ``states``, or -1. 'NA' and the like are empty, unless a state has that name.

    With ``lenient``, so is any other unknown label.
    """
    exact = {label(state): at for at, state in enumerate(states)}
    codes = np.array([*(exact.get(label(x), -1) for x in column.spellings), -1], np.min_scalar_type(-1 - len(states)))
    for at in np.flatnonzero(codes[:-1] < 0):
        alike = near(spelling := column.spellings[at], states)
        if (alike or not (lenient or fold(spelling) in _MARKS)) and (used := column.codes == at).any():
            if len(alike) != 1:
                where = f"in column {shown(column.name)}, row {shown(column.rows[used.argmax()])}"
                raise unknown(what, spelling, alike or states, where)
            codes[at] = exact[label(alike[0])]
    return column.codes if (codes[:-1] == np.arange(len(codes) - 1)).all() else np.asarray(codes.take(column.codes))


def near(spelling: Label, states: Sequence[Label]) -> list[Label]:
    """The states that a spelling could mean. A spreadsheet saves the state '1.50' as 1.5, and '007' as 7."""
    text, texts = _tidy(spelling), list(map(_tidy, states))
    alike = [x for x, y in zip(states, texts, strict=True) if y == text] or [
        x
        for x, y in zip(states, texts, strict=True)
        if y.casefold() == text.casefold() and not _case_matters([y, text])
    ]
    if (alike := alike or synonyms(text, states)) or not re.fullmatch(r"[-+.,\de]+", text):
        return alike
    own, *values = values_of([text, *texts])
    return [state for state, value in zip(states, values, strict=True) if value == own]
