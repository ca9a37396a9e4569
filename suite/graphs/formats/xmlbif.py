"""XMLBIF 0.3."""

import re
from collections.abc import Iterator
from html import escape

from suite.core.errors import shown, unknown
from suite.core.names import Label
from suite.graphs.formats import spelling
from suite.graphs.formats.builder import Builder, unsupported
from suite.graphs.formats.elements import Element, Node, document
from suite.graphs.formats.nodes import entries
from suite.graphs.formats.scanning import refusal
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Model

# Any element without these can't change the distribution. AIspace's <OBS>, for one, records a finding.
_MEANINGFUL = frozenset(
    ["network", "variable", "outcome", "value", "type", "definition", "probability", "for", "given", "table", "dynamic"]
)
_BROKEN_COMMENT = re.compile(rb"(?m)^<!- [^<>\n]*->")  # pyAgrum 2.3 writes these in influence diagrams.
_LEGAL = re.compile(r"(?!\s)[^\t\n\r]+(?<!\s)")  # Readers trim an element's text.


def parse(raw: bytes) -> Model | Diagram:
    root, last_line = document(_BROKEN_COMMENT.sub(b"", raw), "bif", "network")
    if root.tag == "bif" and (version := root.attributes.get("version", "0.3")) != "0.3":
        raise refusal(root.line, f"XMLBIF version {shown(version)} is not supported, only 0.3.")
    if root.tag == "bif":
        root.allow(["network"], _MEANINGFUL)
    network, builder = root.one("network") if root.tag == "bif" else root, Builder()
    found = nodes(network)
    for node in found:
        if node.kind not in ("nature", "chance", "decision", "utility"):
            raise unsupported(node.line, f"a {node.kind} node", node.name)
        if node.kind != "utility":
            builder.declare(node.name, node.states, node.line)
        elif len(node.states) > 1:
            raise refusal(node.line, f"{shown(node.name)} is a utility node, so it can't have several outcomes.")
    for node in found:
        if node.kind == "decision":
            builder.decision(node.name, node.parents, (node.definition or node).line)
        elif node.kind == "utility":
            values = node.definition.one("table").numbers(signed=True) if node.definition else []
            builder.utility(node.name, node.parents, values, (node.definition or node).line)
        elif node.definition:
            builder.link(node.name, node.parents, node.definition.line)
            builder.fill(node.name, node.definition.one("table").numbers())
    return builder.model(spelling.true_name(network.text_of("name"), _kept(network)), last_line)


def nodes(network: Element) -> list[Node]:
    """Every variable, of whatever kind, joined to its definition."""
    network.allow(["name", "property", "variable", "definition", "probability"], _MEANINGFUL)
    variables = [(variable.one("name").text, variable) for variable in network.all("variable")]
    definitions: dict[str, Element | None] = {name: None for name, _ in variables}
    for element in network.all("definition", "probability"):
        element.allow(["for", "given", "table", "property"])
        if (name := element.one("for").text) not in definitions:
            raise refusal(element.line, unknown("variable", name, definitions))
        if first := definitions[name]:
            raise refusal(element.line, f"Variable {shown(name)} has two tables. The first is on line {first.line}.")
        definitions[name] = element
    found, names = [], {name: spelling.true_name(name, _kept(variable)) for name, variable in variables}
    for name, variable in variables:
        variable.allow(["name", "outcome", "property"], _MEANINGFUL)
        kind, definition = variable.attributes.get("type", "nature").lower(), definitions[name]
        parents = [names.get(given.text, given.text) for given in definition.all("given")] if definition else []
        states = spelling.true_states([state.text for state in variable.all("outcome")], _kept(variable))
        found.append(Node(names[name], kind, states, parents, variable.line, definition))
    return found


def _kept(owner: Element) -> dict[str, str]:
    pairs = ("".join(item.pieces).partition("=") for item in owner.all("property"))
    return {key.strip(): value.strip() for key, _, value in pairs}


def lines(network: Model | Diagram) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>'
    listed, title = entries(network), network.name or "unknown"
    ids, key = spelling.identifiers(listed, legal=_LEGAL), spelling.identifiers([title], legal=_LEGAL)[title]
    yield from (_tagged("NAME", key), *_properties(title, key, {}))
    for variable, entry in listed.items():
        states = spelling.identifiers(entry.states or [0], legal=_LEGAL)  # pyAgrum wants one for a utility.
        yield f'<VARIABLE TYPE="{"nature" if entry.kind == "chance" else entry.kind}">'
        yield _tagged("NAME", ids[variable])
        yield from (_tagged("OUTCOME", state) for state in states.values())
        yield from (*_properties(variable, ids[variable], states), "</VARIABLE>")
    for variable, entry in listed.items():
        yield "<DEFINITION>"
        yield _tagged("FOR", ids[variable])
        yield from (_tagged("GIVEN", ids[parent]) for parent in entry.parents)
        if entry.table is not None:
            yield f"  <TABLE>{' '.join(spelling.rows(entry.table))}</TABLE>"
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _tagged(tag: str, text: str) -> str:
    return f"  <{tag}>{escape(text, quote=False)}</{tag}>"


def _properties(name: Label, identifier: str, states: dict[Label, str]) -> Iterator[str]:
    return (_tagged("PROPERTY", " = ".join(item)) for item in spelling.properties(name, identifier, states).items())
