"""BIF, in the dialects of bnlearn, JavaBayes, pgmpy and pyAgrum."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import counted, listing, shown, unknown
from suite.core.names import Label
from suite.graphs.formats import spelling
from suite.graphs.formats.builder import Builder, are_distributions, require_count, unsupported
from suite.graphs.formats.scanning import Scanner, numbers, refusal, token, without_comments
from suite.graphs.model.network import Model

_STRING = r'"[^"\n]*+"'
_COMMENTS = re.compile(
    rf"{_STRING}|\bproperty\s(?:{_STRING}|[^;{{}}\n])*+|(?P<comment>//[^\n]*+|/\*(?s:.*?)\*/)|/\*(?s:.*)"
)
_TITLE = rf'\s*+({_STRING}|[^{{}};"\n]*+)\s*+\{{'
# pgmpy quotes nothing, not even a bin such as (0, 5] or a name such as 'length (mm)'.
_INTERVAL = r"[(\[][-+.\w]++, ?[-+.\w]++[)\]]"
_IN_BRACKETS = rf'\(((?:[^(){{}};"\[]++|{_INTERVAL}|\[|\([^(){{}};"]*+\)|{_STRING})*+)\)'
_BLOCK = token(rf"network\b{_TITLE}|variable\b{_TITLE}|probability\s*+{_IN_BRACKETS}\s*+\{{")
_PROPERTY = rf"property\b(?:{_STRING}|[^;])*+;"
_PROPERTIES = token(rf"(?:{_PROPERTY}\s*+)*+")
_KEPT = re.compile(r'property\s++(suite_\w++)\s*+=\s*+"([^"\n]*+)"')
_CLOSE = token(r"\}(?:\s*+;)?")
_TYPE = token(rf'type\s++discrete\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+\{{((?:[^{{}};"]++|{_STRING})*+)\}}\s*+;?')
_OTHER_TYPE = token(r"type\s++(continuous|decision|utility)\b")
_NESTED = r"[-+.,\deE\s]*+[(\[{][-+.,\deE\s()\[\]{}]*+"
_ENTRY = token(rf"(?:{_IN_BRACKETS}|(table|default)\b)([^;(){{}}]*+|{_NESTED});|{_PROPERTY}")
_INNERMOST = re.compile(r"\(([^()]*+)\)")
_ROUND, _BLANK = str.maketrans("[]{},", "()() "), str.maketrans("()[]{},", " " * 7)
_NAME = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
# What both pyAgrum and pgmpy read. Neither takes a quoted name as one.
_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_LEGAL_STATE = re.compile(rf"{_LEGAL_NAME.pattern}|-?[0-9]+")
_KEYWORDS = frozenset(["network", "variable", "probability", "property", "type", "discrete", "default", "table"])


class _Variable(NamedTuple):
    """A variable's true name, and the position of each state as the file spells it."""

    name: str
    positions: dict[str, int]


class _Entry(NamedTuple):
    given: str | None
    keyword: str | None
    values: list[float]
    line: int
    text: str


def parse(text: str) -> Model:
    scanner = Scanner(without_comments(text, _COMMENTS) if "//" in text or "/*" in text else text)
    builder, name, tables = Builder(), None, []
    declared: dict[str, _Variable] = {}
    while not scanner.done:
        network, variable, header = scanner.expect(_BLOCK, "a network, variable or probability block").groups()
        line = scanner.line
        if header is not None:
            tables.append((header, _entries(scanner), line))
        elif variable is not None:
            variable = variable.strip().strip('"')
            states, kept = _states(scanner, variable)
            declared[variable] = _Variable(spelling.true_name(variable, kept), {x: at for at, x in enumerate(states)})
            builder.declare(declared[variable].name, spelling.true_states(states, kept), line)
        elif name is None:
            name = spelling.true_name(network.strip().strip('"'), _kept(scanner))
        else:
            raise refusal(line, "A second network starts here. Keep one in each file.")
        scanner.expect(_CLOSE, "a row such as '(yes) 0.9, 0.1;', 'table 0.3, 0.7;' or '}'" if header else "'}'")
    for header, entries, line in tables:
        scope = [declared.get(spelt, _Variable(spelt, {})) for spelt in _scope(header, declared, line)]
        _fill(builder, scope, entries, line)
    return builder.network(name or "", scanner.last_line)


def _names(text: str, count: int | None = None) -> list[str]:
    if '"' in text:
        return [quoted or bare for quoted, bare in _NAME.findall(text)]
    if "]" in text or ")" in text:
        parts = [part.strip() for part in re.findall(rf"(?:{_INTERVAL}|[^,])++", text)]
        if len(parts) == count:
            return parts
    words = text.replace(",", " ").split()
    if count is None or len(words) == count:
        return words
    # Some writers leave names with spaces unquoted.
    parts = [part.strip() for part in text.split(",")]
    return parts if len(parts) == count else words


def _scope(header: str, declared: Collection[str], line: int) -> list[str]:
    """The child, then its parents."""
    child, bar, _ = re.sub(_STRING, "name", header).partition("|")
    parts = [part.strip() for part in re.split(r"[|,]", header)]
    if all(part in declared for part in parts) and '"' not in header and not (bar and "," in child):
        return parts
    scope = [quoted or bare for quoted, bare in _NAME.findall(header)]
    if not scope or (bar and len(_names(child)) != 1):
        raise refusal(line, f"A table is for one variable, as in '( B | A )', not {shown(header)}.")
    return scope


def _kept(scanner: Scanner) -> dict[str, str]:
    """Pass the properties that come next, and give those that keep true names."""
    return dict(_KEPT.findall(scanner.expect(_PROPERTIES, "properties")[0]))


def _states(scanner: Scanner, variable: str) -> tuple[list[str], dict[str, str]]:
    kept = _kept(scanner)
    if other := scanner.accept(_OTHER_TYPE):
        raise unsupported(scanner.line, f"a {other[1].lower()} node", variable)
    count, listed = scanner.expect(_TYPE, "a line such as 'type discrete [ 2 ] { yes, no };'").groups()
    states = _names(listed, int(count))
    if len(states) != int(count):
        raise refusal(
            scanner.line, f"{shown(variable)} declares {counted(int(count), 'state')} but lists [{listing(states)}]."
        )
    return states, kept | _kept(scanner)


def _entries(scanner: Scanner) -> list[_Entry]:
    entries = []
    while found := scanner.accept(_ENTRY):
        given, keyword, values = found.groups()
        if values is not None:
            entries.append(
                _Entry(given, keyword, numbers(values.translate(_BLANK), scanner.line), scanner.line, values)
            )
    return entries


def _fill(builder: Builder, scope: list[_Variable], entries: list[_Entry], line: int) -> None:
    child, *parents = (variable.name for variable in scope)
    *cards, size = builder.link(child, parents, line)
    count = math.prod(cards)
    positions = [parent.positions for parent in scope[1:]]
    rows: dict[int, list[float]] = {}
    row_lines: dict[int, int] = {}
    default = None
    for given, keyword, values, at, _ in entries:
        if keyword and keyword.lower() == "table":
            if len(entries) > 1:
                raise refusal(at, f"{shown(child)} has a whole 'table' and other entries too. Keep one or the other.")
            require_count(values, count * size, f"The table of {shown(child)}", at)
            builder.fill(child, _whole(entries[0], child, count, size).ravel(), lambda _: entries[0].line)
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


def _whole(entry: _Entry, child: str, count: int, size: int) -> Array:
    """In a flat table the child's state changes slowest. A nested one may instead have a bracket for each row."""
    flat, rows = np.reshape(entry.values, (size, count)).T, np.reshape(entry.values, (count, size))
    text = entry.text.translate(_ROUND)
    lengths = {len(group.split()) for group in _INNERMOST.findall(text)}
    if text.count("(") != text.count(")") or len(lengths) > 1:
        raise refusal(entry.line, f"The brackets in the table of {shown(child)} must match, and hold equal counts.")
    if lengths != {size} or not are_distributions(rows):
        return flat
    if are_distributions(flat) and not np.array_equal(flat, rows) and _could_be_slowest(text, size):
        raise refusal(
            entry.line,
            f"The nested table of {shown(child)} sums to 1 both by rows and by columns, so its order can't be told. "
            "Name the parents' states in each row, as in '(yes) 0.9, 0.1;'.",
        )
    return rows


def _could_be_slowest(text: str, size: int) -> bool:
    """Whether the outermost level of a nested table has a part for each state of the child."""
    depths = list(accumulate(1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", text)))
    closings = [after for before, after in pairwise(depths) if after < before]
    return size == next((parts for depth in range(max(depths)) if (parts := closings.count(depth)) > 1), 1)


def _row(states: list[str], parents: list[str], positions: list[dict[str, int]], line: int) -> int:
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
    ids, title = spelling.identifiers(network.variables, _KEYWORDS, _LEGAL_NAME), network.name or "unknown"
    states = {name: spelling.identifiers(listed, _KEYWORDS, _LEGAL_STATE) for name, listed in network.states.items()}
    key = spelling.identifiers([title], _KEYWORDS, _LEGAL_NAME)[title]
    yield from (f"network {key} {{", *_properties(title, key, {}), "}")
    for variable, listed in states.items():
        yield f"variable {ids[variable]} {{\n  type discrete [ {len(listed)} ] {{ {', '.join(listed.values())} }};"
        yield from (*_properties(variable, ids[variable], listed), "}")
    for (variable, parents), table in zip(network.parents.items(), network.tables, strict=True):
        given = " | " + ", ".join(ids[parent] for parent in parents) if parents else ""
        yield f"probability ( {ids[variable]}{given} ) {{"
        cases = product(*(states[parent].values() for parent in parents))
        for case, row in zip(cases, spelling.rows(table, ", "), strict=True):
            yield f"  ({', '.join(case)}) {row};" if parents else f"  table {row};"
        yield "}"


def _properties(name: Label, identifier: str, states: dict[Label, str]) -> Iterator[str]:
    return (f'  property {key} = "{value}";' for key, value in spelling.properties(name, identifier, states).items())
