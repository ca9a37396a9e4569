"""Numbers as people write them: '1,234.5', '1.234,5', '$12', '(3)', '5%', 'yes'."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.data.parsing.marks import NO_NUMBER, Cells, decoded, is_numeric, is_text, texts_of

LARGEST = 1e100  # Squares of sums must still fit in a double.
FINITE = f"a finite number below {LARGEST}"
GLANCE = 256  # Cells that are tried first, since a cast that fails still goes through all of them.
TRUTHS = dict.fromkeys(["true", "yes", "y", "t"], 1.0) | dict.fromkeys(["false", "no", "n", "f"], 0.0)
CURRENCY, GAP = "[$€£¥₹]", r"[\s\x{a0}\x{202f}\x{2009}]"
OTHER = {".": ",", ",": "."}
_NO_NUMBERS = pa.array({x for mark in NO_NUMBER for x in (mark, mark.upper(), mark.title())})


@dataclass(frozen=True)
class Style:
    """What some cells show about how their column writes numbers. The styles of its parts add.

    ``cells`` counts those that only one decimal mark fits, and ``first`` names the first for each mark. ``doubtful``
    is a cell such as '1,234' that both fit, and was read with a point.
    """

    cells: Counter[str] = field(default_factory=Counter)
    first: Mapping[str, str] = field(default_factory=dict)
    doubtful: str = ""
    currencies: frozenset[str] = frozenset()

    def __add__(self, other: Style) -> Style:
        doubtful = min(self.doubtful, other.doubtful, key=lambda cell: ("," not in cell, not cell))
        first = {**other.first, **self.first}
        return Style(self.cells + other.cells, first, doubtful, self.currencies | other.currencies)

    def misread(self, where: str, continental: bool) -> bool:
        """Whether the whole column shows that the doubtful cells have a decimal comma. If unclear, it is refused."""
        if len(self.first) > 1:
            odd = "," if self.cells[","] <= self.cells["."] else "."
            raise SuiteError(f"{self.first[odd]}, which is not written like the other numbers.")
        # $1,200 is over a thousand, and 1.125 is not, unless the table has the marks of a decimal comma elsewhere.
        plain = "," not in self.doubtful or bool(self.currencies - {"€"})
        if not self.first and self.doubtful and (continental or not plain):
            raise SuiteError(
                f"In {where}, the mark in {shown(self.doubtful)} could be a decimal mark or a thousands separator. "
                "Save the column without thousands separators, or with other than three decimals."
            )
        if len(self.currencies) > 1:
            raise SuiteError(f"The {where} mixes the currencies {listing(sorted(self.currencies))}.")
        return bool(self.doubtful) and "," in self.first


def parse_numbers(cells: Cells, comma: bool, cell_at: Callable[[int], str]) -> tuple[Cells, Style]:
    """The cells as numbers or booleans, and their style. ``comma`` settles doubtful ones. ``cell_at`` names a cell."""
    values, style = decoded(cells), Style()
    if is_text(values.type):
        values, style = _cast(values, cell_at) or _spelled(values, comma, cell_at)
    elif not is_numeric(values.type) and not pa.types.is_boolean(values.type) and values.null_count < len(values):
        raise SuiteError(f"{cell_at(pc.index(values.is_valid(), True).as_py())}, which is not a number.")
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        return values, style
    if values.type != pa.float64():
        values = pa.nulls(len(values), pa.float64()) if values.null_count == len(values) else values.cast(pa.float64())
    x = values.to_numpy(zero_copy_only=False)
    if max(np.fmax.reduce(x, initial=0), -np.fmin.reduce(x, initial=0)) > LARGEST:
        raise SuiteError(f"{cell_at(int((np.abs(x) > LARGEST).argmax()))}, which is not {FINITE}.")
    return values, style


def _cast(text: Cells, cell_at: Callable[[int], str]) -> tuple[Cells, Style] | None:
    """The quick way, where Arrow's own cast proves that every cell is a plain number and one shows its decimal mark."""
    mark = "," if pc.any(pc.match_substring(text[:GLANCE], ",")).as_py() else "."
    if mark == "," and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    plain = text if mark == "." else pc.replace_substring(text, ",", ".")
    values = _floats(plain) or _floats(pc.if_else(pc.is_in(plain, _NO_NUMBERS), None, plain))
    if values is None:
        return None
    for some in (plain[:GLANCE], plain):
        if (proof := _first_decimal(some)) is not None:
            return values, Style(Counter({mark: len(text)}), {mark: cell_at(proof)})
    return None if pc.any(pc.match_substring(plain, ".")).as_py() else (values, Style())


def _first_decimal(plain: Cells) -> int | None:
    """A cell, among the first that have a point, in which it can't separate thousands."""
    marked = pc.indices_nonzero(pc.match_substring(plain, "."))[:GLANCE]
    doubtful = pc.match_substring_regex(plain.take(marked), r"^[-+]?[1-9]\d{0,2}\.\d{3}([eE]|$)|^\.$")
    return next(iter(marked.filter(pc.invert(doubtful)).to_pylist()), None)


def plain_proof(text: Cells) -> int | None:
    """If all these cells are plain numbers, one that proves that their mark is a decimal point."""
    return _first_decimal(text) if _floats(text) else None


def _floats(text: Cells) -> Cells | None:
    try:
        text[:GLANCE].cast(pa.float64())
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _spelled(text: Cells, comma: bool, cell_at: Callable[[int], str]) -> tuple[Cells, Style]:
    """The careful way, which works out each distinct spelling under both decimal marks."""
    encoded = text.dictionary_encode()
    cells, found = _tidy(encoded.dictionary), encoded.indices.fill_null(-1).to_numpy()
    truths = pa.array(TRUTHS.values()).take(pc.index_in(cells, pa.array(TRUTHS))).to_numpy(zero_copy_only=False)
    point, other = (np.fmax(values, truths) for values in _readings(cells))
    blank = pc.is_in(cells, _NO_NUMBERS).to_numpy(zero_copy_only=False)

    def first(spellings: Array) -> str:
        return cell_at(int((found == spellings.argmax()).argmax()))

    if (unread := np.isnan(point) & np.isnan(other) & ~blank).any():
        raise SuiteError(f"{first(unread)}, which is not a number.")
    only = {".": np.isnan(other) & ~blank, ",": np.isnan(point) & ~blank}
    comma = comma or bool(only[","].any())
    doubtful = [] if comma else texts_of(encoded.dictionary.filter((point < other) | (point > other)))
    signs = texts_of(pc.unique(pc.extract_regex(cells, f"(?P<sign>{CURRENCY})").drop_null().field(0)))
    style = Style(
        Counter({mark: int(np.append(which, False)[found].sum()) for mark, which in only.items()}),
        {mark: first(which) for mark, which in only.items() if which.any()},
        min(doubtful, key=lambda cell: "," not in cell, default=""),
        frozenset(signs),
    )
    return pa.array(np.append(other if comma else point, np.nan)[found], from_pandas=True), style


def _tidy(spellings: Cells) -> Cells:
    if pc.any(wide := pc.match_substring_regex(spellings, r"[\x{ff10}-\x{ff19}]")).as_py():  # Full-width digits.
        spellings = pc.if_else(wide, pc.utf8_normalize(spellings, "NFKC"), spellings)  # type: ignore[attr-defined]
    return pc.utf8_lower(pc.replace_substring_regex(spellings, f"^'|^{GAP}+|{GAP}+$", ""))


def _readings(cells: Cells) -> list[Array]:
    """Each cell's value with a decimal point, and with a decimal comma: NaN where that doesn't fit."""
    digits, scale = cells, pc.if_else(pc.match_substring(cells, "%"), 100.0, 1.0)
    for old, new in (
        ("_", "x"),
        ("[−–]", "-"),
        (f"^{CURRENCY}{GAP}*-$", "0"),  # Excel's accounting format.
        (rf"{GAP}*%(\)?)$", r"\1"),
        (f"{GAP}*{CURRENCY}{GAP}*", ""),
        (r"^\((.*)\)$|^([^-].*)-$", r"-\1\2"),
        (f"{GAP}|['’]", "_"),
    ):
        digits = pc.replace_substring_regex(digits, old, new)
    readings = []
    for mark, group in OTHER.items():
        grouped = rf"[1-9]\d{{0,2}}([{group}_]\d{{3}})+|[1-9]\d?([{group}_]\d\d)+[{group}_]\d{{3}}"
        fits = pc.match_substring_regex(digits, rf"^[-+]?(({grouped}|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$")
        plain = pc.replace_substring_regex(pc.if_else(fits, digits, None), f"[{group}_+]", "")
        values = pc.divide(pc.replace_substring(plain, mark, ".").cast(pa.float64()), scale)
        readings.append(values.to_numpy(zero_copy_only=False))
    return readings


def holds_labels(cells: Cells) -> bool:
    """Whether under half of the filled cells spell numbers. A few words among numbers are faults."""
    if not is_text((cells := decoded(cells[: 16 * GLANCE])).type):
        return False
    tidy = _tidy(cells.drop_null())
    tidy = tidy.filter(pc.invert(pc.is_in(tidy, _NO_NUMBERS)))
    return bool(2 * np.isnan(np.fmax(*_readings(tidy))).sum() > len(tidy))


def typed_number(text: str, where: str) -> float:
    """The number that one text spells, or NaN. One such as '1,234', which could be two, is refused."""
    if not np.isnan(value := values_of([text])[0]):
        parse_numbers(pa.array([text]), False, str)[1].misread(where, False)
    return float(value)


def values_of(spellings: Sequence[object]) -> Array:
    """The number that each of a column's distinct values spells, or NaN. Words such as 'yes' spell none."""
    values = np.array([x if type(x) in (int, float, Decimal) else np.nan for x in spellings], dtype=float)
    texts = {at: x for at, x in enumerate(spellings) if isinstance(x, str) and any(map(str.isdigit, x))}
    if texts:
        point, other = _readings(_tidy(pa.array(texts.values())))
        values[list(texts)] = other if np.isnan(other).sum() < np.isnan(point).sum() else point
    return values
