"""What to read from a table, and where those columns are in its header."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from suite.core.errors import SuiteError, shown
from suite.core.names import Label, candidates, fold, match

UNTITLED = re.compile(r"\(column \d+\)|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Wanted:
    """What to read from a table, and how."""

    labels: Sequence[str] = ()
    numbers: Sequence[str] = ()
    optional: Collection[str] = ()  # Those of the above that may be absent.
    complete: Collection[str] = ()  # Those that may have no empty cell.
    missing: Sequence[Label] = ()  # More spellings of an empty cell.
    groups: Sequence[str] = ()  # Labels with few values, which a source may give as a dictionary.
    binned: Collection[
        str
    ] = ()  # Those that are both labels and numbers: an interval is a label, and the rest numbers.
    terms: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Numbers to read in place of an absent one.
    others: bool = False  # Whether the remaining columns are labels too.
    skipped: Sequence[str] = ()  # Columns that are not among those.
    carry: bool = False  # Whether to keep every column as it is stored, for writing.
    steps: bool = False  # Whether an empty row of a file is a row.
    glance: bool = False  # Whether a few cells may stand for a column of fractions.
    raw_doubles: bool = False  # Whether the caller checks the size of numbers that are stored as doubles.
    rows: int = 2**17  # In a batch, where the source can choose.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(chain(self.groups, self.labels, self.numbers, *self.terms.values())))

    def given(self, header: Sequence[str]) -> Wanted:
        """With the terms of those numbers that this header lacks."""
        terms = [term for name, listed in self.terms.items() if not _titles(name, header) for term in listed]
        optional = {*terms} - {*replace(self, terms={}).names} | {*self.optional}
        return replace(self, numbers=[*dict.fromkeys([*self.numbers, *terms])], optional=optional, terms={})

    def positions(self, header: Sequence[str], source: str, shy: Collection[int] = ()) -> dict[str, int]:
        """Where each column is, in the table's order, by the caller's spelling. ``shy`` ones come only by name."""
        found: dict[str, int] = {}
        present = [name for name in self.names if name not in self.optional or _titles(name, header)]
        for name in present:
            near = _titles(name, header)
            title = near[0] if len(set(near)) == 1 else match(name, filter(str.strip, header), "column", f"in {source}")
            _refuse_twins(title, header, source)
            # 'a' doesn't also claim the column 'A' where that is wanted under its exact name.
            if name not in self.optional or name == title or title not in present:
                found[name] = header.index(title)
        shy = [*shy, *Wanted(self.skipped).positions(header, source).values()] if self.skipped else shy
        for position in sorted({*range(len(header))} - {*found.values(), *shy}) if self.others or self.carry else ():
            if (title := header[position]) in header[:position] and self.others:
                _refuse_twins(title, header, source)
            name = next((x for x in (title.strip(), title) if x.strip() and x not in found), "")
            found[name or f"(column {position + 1})"] = position
        return dict(sorted(found.items(), key=lambda item: item[1]))


def words(name: str) -> str:
    return fold(name).replace("_", " ")


def _titles(name: str, header: Sequence[str]) -> list[str]:
    """The titles that a name could mean. Failing all else, 'Next State' is 'next_state'."""
    if name.strip() and name in header:
        return [name]
    titles = [title for title in header if title.strip()]
    return candidates(name, titles) or [title for title in titles if words(title) == words(name)]


def _refuse_twins(name: str, header: Sequence[str], source: str) -> None:
    if name.strip() and header.count(name) > 1:
        raise SuiteError(f"{header.count(name)} columns of {source} are named {shown(name)}. Rename all but one.")
