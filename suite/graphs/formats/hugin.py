"""Hugin's NET language."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from suite.core.errors import shown, unknown
from suite.core.names import Label
from suite.graphs.formats import spelling
from suite.graphs.formats.builder import Builder, require_count, unsupported
from suite.graphs.formats.scanning import MAX_DEPTH, Scanner, numbers, refusal, token, without_comments
from suite.graphs.model.network import Model

_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_COMMENTS = re.compile(rf'{_STRING}|"(?s:.*)|(?P<comment>%[^\n]*+)')
_NAME = r'[^\s{}()|;="]++'
_NET = token(r"net\s*+\{")
_CLASS = token(rf"class\s++({_NAME})\s*+\{{")
_BLOCK = token(
    rf"((?:(?:discrete|continuous)\s++)?(?:node|decision|utility|function))\s++({_NAME})\s*+\{{"
    r"|potential\s*+\(([^(){};]*+)\)\s*+\{"
)
_OTHER = token(rf"(instance|temporal|class)\s++(?:node\s++)?({_NAME})")
_KEY = token(r"(\w++)\s*+=")
_VALUE = token(rf'((?:[^;{{}}"=]++|{_STRING})*+);')
_EXPRESSION = token(rf'((?:[^;{{}}"]++|{_STRING})*+);')
_CLOSE = token(r"\}")
_ITEM = re.compile(rf'{_STRING}|[^\s(),"]++')
_INNERMOST = re.compile(r"\(([^()]*+)\)")
_KEYWORDS = frozenset(
    [
        "net",
        "node",
        "class",
        "instance",
        "potential",
        "discrete",
        "continuous",
        "decision",
        "utility",
        "function",
        "temporal",
        "data",
        "states",
        "label",
    ]
)
# A node's name must be an identifier, so any other is kept in this attribute.
_TRUE_NAME = "suite_name"


class _Value(NamedTuple):
    text: str
    line: int

    @property
    def items(self) -> list[str]:
        found = _ITEM.findall(self.text)
        return [re.sub(r'\\(["\\])', r"\1", item[1:-1]) if item[0] == '"' else item for item in found]


def parse(text: str) -> Model:
    scanner = Scanner(without_comments(text, _COMMENTS) if "%" in text else text)
    wrapper = scanner.accept(_CLASS)
    name = wrapper[1] if wrapper else ""
    if not wrapper and scanner.accept(_NET):
        name = _text(_block(scanner), "name")
    builder, potentials = Builder(), []
    names: dict[str, str] = {}
    while not (scanner.accept(_CLOSE) if wrapper else scanner.done):
        if wrapper and _attributes(scanner):
            continue
        if other := scanner.accept(_OTHER):
            raise unsupported(scanner.line, f"declared with '{other[1]}'", other[2])
        kind, node, header = scanner.expect(_BLOCK, "a node or a potential").groups()
        line = scanner.line
        if header is not None:
            potentials.append((header, _block(scanner), line))
            continue
        if special := [word for word in kind.lower().split() if word not in ("discrete", "node")]:
            raise unsupported(line, f"a {' '.join(special)} node", node)
        if node in names:
            raise refusal(line, f"Node {shown(node)} is declared twice.")
        attributes = _block(scanner)
        names[node] = _text(attributes, _TRUE_NAME) or node
        builder.declare(names[node], _states(attributes), line)
    if not scanner.done:
        raise refusal(scanner.line, "The class ends here, but the file goes on. Keep one network in each file.")
    for header, attributes, line in potentials:
        _fill(builder, _scope(header, names, line), attributes, line)
    return builder.network(name, scanner.last_line)


def _attributes(scanner: Scanner) -> dict[str, _Value]:
    attributes: dict[str, _Value] = {}
    while found := scanner.accept(_KEY):
        key = found[1].lower()
        if key in attributes and key in ("states", "data"):
            raise refusal(scanner.line, f"{shown(key)} is given twice.")
        text = scanner.expect(
            _EXPRESSION if key == "model_data" else _VALUE, f"a value for {shown(key)} that ends in ';'"
        )[1]
        depth = 0
        for bracket in re.findall(r"[()]", re.sub(_STRING, "", text)):
            depth += 1 if bracket == "(" else -1
            if not 0 <= depth <= MAX_DEPTH:
                break
        if depth:
            raise refusal(scanner.line, f"The brackets of {shown(key)} must match, and nest at most {MAX_DEPTH} deep.")
        attributes[key] = _Value(text, scanner.line)
    return attributes


def _block(scanner: Scanner) -> dict[str, _Value]:
    attributes = _attributes(scanner)
    scanner.expect(_CLOSE, "'name = value;' or '}'")
    return attributes


def _items(attributes: dict[str, _Value], key: str) -> list[str]:
    return attributes[key].items if key in attributes else []


def _text(attributes: dict[str, _Value], key: str) -> str:
    return " ".join(_items(attributes, key))


def _states(attributes: dict[str, _Value]) -> list[str]:
    """The states' labels. Those of a boolean, numbered or interval node may be blank, and follow from its values."""
    labels, values, subtype = (
        _items(attributes, "states"),
        _items(attributes, "state_values"),
        _text(attributes, "subtype"),
    )
    if any(labels):
        return labels
    if subtype == "interval":
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    elif subtype == "boolean":
        values = ["false", "true"]
    return values if len(labels) in (0, len(values)) else labels


def _scope(header: str, names: dict[str, str], line: int) -> list[str]:
    children, _, parents = header.replace(",", " ").partition("|")
    if len(children.split()) != 1:
        raise refusal(line, f"The joint potential {shown(header)} is not supported. Give each node its own.")
    scope = [*children.split(), *parents.split()]
    for node in scope:
        if node not in names:
            raise refusal(line, unknown("node", node, names))
    return [names[node] for node in scope]


def _fill(builder: Builder, scope: list[str], attributes: dict[str, _Value], line: int) -> None:
    child, *parents = scope
    shape = builder.link(child, parents, line)
    if _items(attributes, "model_data"):
        raise refusal(
            attributes["model_data"].line,
            f"{shown(child)} is defined by expressions ('model_data'), which are not supported. Give it a plain table.",
        )
    if "data" not in attributes:
        raise refusal(line, f"The potential of {shown(child)} has no 'data'.")
    text, line = attributes["data"]
    text = text.replace(",", " ")
    values = numbers(text.replace("(", " ").replace(")", " "), line)
    require_count(values, math.prod(shape), f"The table of {shown(child)}", line)
    for group in _INNERMOST.finditer(text):
        if len(row := group[1].split()) % shape[-1]:
            require_count(row, shape[-1], f"A row of {shown(child)}", line + text.count("\n", 0, group.start()))
    weights = np.reshape(values, (-1, shape[-1]))
    with np.errstate(over="ignore"):
        sums = weights.sum(axis=1, keepdims=True)
    if (bad := (sums == 0) | (sums == math.inf)).any():
        at = int(bad.argmax())
        raise refusal(
            line, f"The weights of {builder.case(child, at)} sum to {sums[at, 0]:g}, so they can't be normalised."
        )
    # Rows that already sum to one are left alone, so that writing and reading change nothing.
    builder.fill(child, (weights / np.where(np.abs(sums - 1) > 1e-12, sums, 1)).ravel())


def lines(network: Model) -> Iterator[str]:
    nodes = spelling.identifiers(network.variables, _KEYWORDS)
    yield f"net\n{{\n    name = {_quoted(network.name or 'unknown')};\n}}"
    for variable, states in network.states.items():
        yield f"\nnode {nodes[variable]}\n{{\n    states = ({' '.join(map(_quoted, states))});"
        if nodes[variable] != variable:
            yield f"    label = {_quoted(variable)};\n    {_TRUE_NAME} = {_quoted(variable)};"
        yield "}"
    for (variable, parents), table in zip(network.parents.items(), network.tables, strict=True):
        given = " | " + " ".join(nodes[parent] for parent in parents) if parents else ""
        yield f"\npotential ({nodes[variable]}{given})\n{{\n    data ="
        spans = [math.prod(table.shape[axis:-1]) for axis in range(table.ndim)]
        for at, row in enumerate(spelling.rows(table)):
            opening, closing = (sum(edge % span == 0 for span in spans) for edge in (at, at + 1))
            yield f"    {'(' * opening:>{table.ndim}}{row}{')' * closing}{';' * (at + 1 == spans[0])}"
        yield "}"


def _quoted(name: Label) -> str:
    return '"' + spelling.text(name, banned='"\\') + '"'
