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
from suite.graphs.formats.scanning import MAX_DEPTH, Scanner, numbers, refusal, split_names, token, without_comments
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Model

_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_COMMENTS = re.compile(rf'{_STRING}|"(?s:.*)|(?P<comment>%[^\n]*+)')
_NAME = r'[^\s{}()|;="]++'
_NET = token(r"net\s*+\{")
_CLASS = token(rf"class\s++({_NAME})\s*+\{{")
_BLOCK = token(
    rf"((?:(?:discrete|continuous)\s++)?(?:node|decision|utility|function))"
    rf"\s++({_NAME}(?: {_NAME}| ?\([^(){{}};]*+\))*+)\s*+\{{"
    r"|potential\s*+\(((?:[^(){};]++|\([^(){};]*+\))*+)\)\s*+\{"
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
_LEGAL_STATE = re.compile(r"(?!.*(?:/[/*]))[A-Za-z0-9_.+\-<>=/]+")  # pgmpy splits even a quoted state at a space.
# pyAgrum quotes no state, not even an interval such as '[0;5['.
_AGRUM = re.compile(r'software\s*+=\s*+"aGrUM')
_UNQUOTED = re.compile(r'^([ \t]*+states\s*+=\s*+\()([^"\n]*)(\);[ \t]*+)$', re.MULTILINE)
_INTERVAL = re.compile(r"[\[(]([-+.\w]++);([-+.\w]++)([\[\])])")


class _Value(NamedTuple):
    text: str
    line: int

    @property
    def items(self) -> list[str]:
        found = _ITEM.findall(self.text)
        return [re.sub(r'\\(["\\])', r"\1", item[1:-1]) if item[0] == '"' else item for item in found]

    def numbers(self, signed: bool = False) -> list[float]:
        return numbers(self.text.replace("(", " ").replace(")", " "), self.line, signed)


def parse(text: str) -> Model | Diagram:
    agrum = bool(_AGRUM.search(text))
    text = _UNQUOTED.sub(lambda found: _requoted(found) if agrum or _INTERVAL.search(found[2]) else found[0], text)
    scanner = Scanner(without_comments(text, _COMMENTS) if "%" in text else text)
    wrapper = scanner.accept(_CLASS)
    name = wrapper[1] if wrapper else ""
    if not wrapper and scanner.accept(_NET):
        name = spelling.true_name(_text(attributes := _block(scanner), "name"), _kept(attributes))
    builder, potentials = Builder(), []
    names: dict[str, str] = {}
    kinds: dict[str, tuple[str, int]] = {}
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
        kind = " ".join(word for word in kind.lower().split() if word not in ("discrete", "node"))
        if kind not in ("", "decision", "utility"):
            raise unsupported(line, f"a {kind} node", node)
        if node in names:
            raise refusal(line, f"Node {shown(node)} is declared twice.")
        attributes = _block(scanner)
        names[node] = spelling.true_name(node, kept := _kept(attributes))
        kinds[names[node]] = kind, line
        if kind != "utility":
            builder.declare(names[node], spelling.true_states(_states(attributes), kept), line)
        elif len(_items(attributes, "states")) > 1:
            raise refusal(line, f"{shown(node)} is a utility node, so it can't have several states.")
    if not scanner.done:
        raise refusal(scanner.line, "The class ends here, but the file goes on. Keep one network in each file.")
    lacking = {node: line for node, (kind, line) in kinds.items() if kind}
    for header, attributes, line in potentials:
        node, *parents = _scope(header, names, line)
        if not (kind := kinds[node][0]):
            _fill(builder, node, parents, _data(node, attributes, line), line, agrum)
        elif not lacking.pop(node, None):
            raise refusal(line, f"{shown(node)} has two potentials.")
        elif kind == "decision":  # Its data, if any, is a policy to start from.
            builder.decision(node, parents, line)
        else:
            builder.utility(node, parents, _data(node, attributes, line).numbers(signed=True), line)
    for node, line in lacking.items():
        if kinds[node][0] == "utility":
            raise refusal(scanner.last_line, f"The file ends with no potential for {shown(node)}. It may be cut short.")
        builder.decision(node, [], line)
    return builder.model(name, scanner.last_line)


def _requoted(found: re.Match[str]) -> str:
    """A list of bare states, quoted. An interval is spelt as '[0, 5)', or as '[0, 5]' if it includes its end."""

    def spelt(word: str) -> str:
        if interval := _INTERVAL.fullmatch(word):
            return f"[{interval[1]}, {interval[2]}{')' if interval[3] == '[' else ']'}"
        return word.replace("\\", "\\\\")

    return found[1] + " ".join(f'"{spelt(word)}"' for word in found[2].split()) + found[3]


def _kept(attributes: dict[str, _Value]) -> dict[str, str]:
    return {key: _text(attributes, key) for key in (spelling.TRUE_NAME, spelling.TRUE_STATES)}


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
    if len(scope := split_names(children, names)) != 1:
        raise refusal(line, f"The joint potential {shown(header)} is not supported. Give each node its own.")
    scope += split_names(parents, names)
    for node in scope:
        if node not in names:
            raise refusal(line, unknown("node", node, names))
    return [names[node] for node in scope]


def _data(node: str, attributes: dict[str, _Value], line: int) -> _Value:
    if _items(attributes, "model_data"):
        raise refusal(
            attributes["model_data"].line,
            f"{shown(node)} is defined by expressions ('model_data'), which are not supported. Give it a plain table.",
        )
    if "data" not in attributes:
        raise refusal(line, f"The potential of {shown(node)} has no 'data'.")
    return _Value(attributes["data"].text.replace(",", " "), attributes["data"].line)


def _fill(builder: Builder, child: str, parents: list[str], data: _Value, line: int, agrum: bool) -> None:
    shape, values, (text, line) = builder.link(child, parents, line), data.numbers(), data
    if agrum and len(values) < math.prod(shape):
        raise refusal(
            line,
            f"The table of {shown(child)} has too few values for its states. pyAgrum leaves states unquoted, so one "
            "with a space reads as two. Put each state in quotes, or save the network from pyAgrum as .bifxml.",
        )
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
    title = network.name or "unknown"
    key = spelling.identifiers([title], _KEYWORDS)[title]
    yield from (f'net\n{{\n    name = "{key}";', *_properties(title, key, {}), "}")
    for variable, listed in network.states.items():
        states = spelling.identifiers(listed, legal=_LEGAL_STATE)
        quoted = " ".join(f'"{state}"' for state in states.values())
        yield f"\nnode {nodes[variable]}\n{{\n    states = ({quoted});"
        if nodes[variable] != variable:
            yield f'    label = "{spelling.escaped(variable)}";'
        yield from (*_properties(variable, nodes[variable], states), "}")
    for (variable, parents), table in zip(network.parents.items(), network.tables, strict=True):
        given = " | " + " ".join(nodes[parent] for parent in parents) if parents else ""
        yield f"\npotential ({nodes[variable]}{given})\n{{\n    data ="
        spans = [math.prod(table.shape[axis:-1]) for axis in range(table.ndim)]
        for at, row in enumerate(spelling.rows(table)):
            opening, closing = (sum(edge % span == 0 for span in spans) for edge in (at, at + 1))
            yield f"    {'(' * opening:>{table.ndim}}{row}{')' * closing}{';' * (at + 1 == spans[0])}"
        yield "}"


def _properties(name: Label, identifier: str, states: dict[Label, str]) -> Iterator[str]:
    return (f'    {key} = "{value}";' for key, value in spelling.properties(name, identifier, states).items())
