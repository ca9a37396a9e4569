"""BIF, in the dialects of bnlearn, JavaBayes, pgmpy and pyAgrum."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from suite.core.errors import counted, listing, shown, unknown
from suite.core.names import Label
from suite.graphs.formats import spelling
from suite.graphs.formats.builder import Builder, require_count, unsupported
from suite.graphs.formats.scanning import Scanner, numbers, refusal, token, without_comments
from suite.graphs.model.network import Model

_STRING = r'"[^"\n]*+"'
_COMMENTS = re.compile(
    rf"{_STRING}|\bproperty\s(?:{_STRING}|[^;{{}}\n])*+|(?P<comment>//[^\n]*+|/\*(?s:.*?)\*/)|/\*(?s:.*)"
)
_TITLE = rf'\s*+({_STRING}|[^{{}};"\n]*+)\s*+\{{'
_IN_BRACKETS = rf'\(((?:[^(){{}};"]++|{_STRING})*+)\)'
_BLOCK = token(rf"network\b{_TITLE}|variable\b{_TITLE}|probability\s*+{_IN_BRACKETS}\s*+\{{")
_PROPERTY = rf"property\b(?:{_STRING}|[^;])*+;"
_PROPERTIES = token(rf"(?:{_PROPERTY}\s*+)*+")
_CLOSE = token(r"\}(?:\s*+;)?")
_TYPE = token(rf'type\s++discrete\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+\{{((?:[^{{}};"]++|{_STRING})*+)\}}\s*+;?')
_OTHER_TYPE = token(r"type\s++(continuous|decision|utility)\b")
_ENTRY = token(rf"(?:{_IN_BRACKETS}|(table|default)\b)([^;(){{}}]*+);|{_PROPERTY}")
_NAME = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
_BARE = re.compile(r"(?!.*//)[\w.+\-<>=/]+")
_KEYWORDS = frozenset(["network", "variable", "probability", "property", "type", "discrete", "default", "table"])


class _Entry(NamedTuple):
    given: str | None
    keyword: str | None
    values: list[float]
    line: int


def parse(text: str) -> Model:
    scanner = Scanner(without_comments(text, _COMMENTS) if "//" in text or "/*" in text else text)
    builder, name, tables = Builder(), None, []
    while not scanner.done:
        network, variable, header = scanner.expect(_BLOCK, "a network, variable or probability block").groups()
        line = scanner.line
        if header is not None:
            tables.append((header, _entries(scanner), line))
        elif variable is not None:
            variable = variable.strip().strip('"')
            builder.declare(variable, _states(scanner, variable), line)
        elif name is None:
            name = network.strip().strip('"')
            scanner.accept(_PROPERTIES)
        else:
            raise refusal(line, "A second network starts here. Keep one in each file.")
        scanner.expect(_CLOSE, "a row such as '(yes) 0.9, 0.1;', 'table 0.3, 0.7;' or '}'" if header else "'}'")
    for header, entries, line in tables:
        _fill(builder, _scope(header, builder, line), entries, line)
    return builder.network(name or "", scanner.last_line)


def _names(text: str, count: int | None = None) -> list[str]:
    if '"' in text:
        return [quoted or bare for quoted, bare in _NAME.findall(text)]
    words = text.replace(",", " ").split()
    if count is None or len(words) == count:
        return words
    # Some writers leave names with spaces unquoted.
    parts = [part.strip() for part in text.split(",")]
    return parts if len(parts) == count else words


def _scope(header: str, builder: Builder, line: int) -> list[str]:
    """The child, then its parents."""
    child, bar, _ = re.sub(_STRING, "name", header).partition("|")
    parts = [part.strip() for part in re.split(r"[|,]", header)]
    if all(part in builder.states for part in parts) and '"' not in header and not (bar and "," in child):
        return parts
    scope = [quoted or bare for quoted, bare in _NAME.findall(header)]
    if not scope or (bar and len(_names(child)) != 1):
        raise refusal(line, f"A table is for one variable, as in '( B | A )', not {shown(header)}.")
    return scope


def _states(scanner: Scanner, variable: str) -> list[str]:
    scanner.accept(_PROPERTIES)
    if other := scanner.accept(_OTHER_TYPE):
        raise unsupported(scanner.line, f"a {other[1].lower()} node", variable)
    count, listed = scanner.expect(_TYPE, "a line such as 'type discrete [ 2 ] { yes, no };'").groups()
    states = _names(listed, int(count))
    if len(states) != int(count):
        raise refusal(
            scanner.line, f"{shown(variable)} declares {counted(int(count), 'state')} but lists [{listing(states)}]."
        )
    scanner.accept(_PROPERTIES)
    return states


def _entries(scanner: Scanner) -> list[_Entry]:
    entries = []
    while found := scanner.accept(_ENTRY):
        given, keyword, values = found.groups()
        if values is not None:
            entries.append(_Entry(given, keyword, numbers(values.replace(",", " "), scanner.line), scanner.line))
    return entries


def _fill(builder: Builder, scope: list[str], entries: list[_Entry], line: int) -> None:
    child, *parents = scope
    *cards, size = builder.link(child, parents, line)
    count = math.prod(cards)
    positions = [{state: at for at, state in enumerate(builder.states[parent])} for parent in parents]
    rows: dict[int, list[float]] = {}
    row_lines: dict[int, int] = {}
    default = None
    for given, keyword, values, at in entries:
        if keyword and keyword.lower() == "table":
            if len(entries) > 1:
                raise refusal(at, f"{shown(child)} has a whole 'table' and other entries too. Keep one or the other.")
            require_count(values, count * size, f"The table of {shown(child)}", at)
            # Here, unlike everywhere else, the child's state changes slowest.
            builder.fill(child, np.reshape(values, (size, count)).T.ravel(), lambda _: entries[0].line)
            return
        if len(values) != size:
            require_count(values, size, f"A row of {shown(child)}", at)
        if given is None:
            if default is not None:
                raise refusal(at, f"{shown(child)} has two default rows.")
            default, line = values, at
            continue
        row = _row(_names(given, len(parents)), parents, positions, at)
        if row in rows:
            raise refusal(at, f"The row of {builder.case(child, row)} is already on line {row_lines[row]}.")
        rows[row], row_lines[row] = values, at
    if default is None and len(rows) < count:
        absent = next(row for row in range(count) if row not in rows)
        raise refusal(line, f"There is no row for {builder.case(child, absent)}, and no default row.")
    table = np.empty((count, size)) if default is None else np.tile(default, (count, 1))
    if rows:
        table[list(rows)] = list(rows.values())
    builder.fill(child, table.ravel(), lambda row: row_lines.get(row, line))


def _row(states: list[str], parents: list[str], positions: list[dict[Label, int]], line: int) -> int:
    if len(states) != len(parents):
        raise refusal(
            line, f"The row ({listing(states)}) needs one state for each of the parents [{listing(parents)}]."
        )
    row = 0
    for state, parent, position in zip(states, parents, positions, strict=True):
        if state not in position:
            raise refusal(line, unknown("state", state, position, f"of {shown(parent)}"))
        row = row * len(position) + position[state]
    return row


def lines(network: Model) -> Iterator[str]:
    states = {variable: list(map(_spelt, listed)) for variable, listed in network.states.items()}
    yield f"network {_spelt(network.name or 'unknown')} {{\n}}"
    for variable, listed in states.items():
        yield f"variable {_spelt(variable)} {{\n  type discrete [ {len(listed)} ] {{ {', '.join(listed)} }};\n}}"
    for (variable, parents), table in zip(network.parents.items(), network.tables, strict=True):
        given = " | " + ", ".join(map(_spelt, parents)) if parents else ""
        yield f"probability ( {_spelt(variable)}{given} ) {{"
        for case, row in zip(product(*(states[parent] for parent in parents)), spelling.rows(table, ", "), strict=True):
            yield f"  ({', '.join(case)}) {row};" if parents else f"  table {row};"
        yield "}"


def _spelt(name: Label) -> str:
    text = spelling.text(name, banned='"')
    return text if _BARE.fullmatch(text) and text not in _KEYWORDS else f'"{text}"'
