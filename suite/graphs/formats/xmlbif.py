"""XMLBIF 0.3."""

from collections.abc import Iterator
from html import escape

from suite.core.errors import SuiteError, shown, unknown
from suite.core.names import Label
from suite.graphs.formats import spelling
from suite.graphs.formats.builder import Builder, unsupported
from suite.graphs.formats.elements import Element, Node, document
from suite.graphs.formats.nodes import entries
from suite.graphs.formats.scanning import refusal
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Model


def parse(raw: bytes) -> Model | Diagram:
    root, last_line = document(raw, "bif")
    if (version := root.attributes.get("version", "0.3")) != "0.3":
        raise refusal(root.line, f"XMLBIF version {shown(version)} is not supported, only 0.3.")
    root.allow(["network"])
    network, builder = root.one("network"), Builder()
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
    return builder.model(network.text_of("name"), last_line)


def nodes(network: Element) -> list[Node]:
    """Every variable, of whatever kind, joined to its definition."""
    network.allow(["name", "property", "variable", "definition", "probability"])
    variables = [(variable.one("name").text, variable) for variable in network.all("variable")]
    definitions: dict[str, Element | None] = {name: None for name, _ in variables}
    for element in network.all("definition", "probability"):
        element.allow(["for", "given", "table", "property"])
        if (name := element.one("for").text) not in definitions:
            raise refusal(element.line, unknown("variable", name, definitions))
        if first := definitions[name]:
            raise refusal(element.line, f"Variable {shown(name)} has two tables. The first is on line {first.line}.")
        definitions[name] = element
    found = []
    for name, variable in variables:
        variable.allow(["name", "outcome", "property"])
        kind, definition = variable.attributes.get("type", "nature").lower(), definitions[name]
        parents = [given.text for given in definition.all("given")] if definition else []
        found.append(
            Node(name, kind, [state.text for state in variable.all("outcome")], parents, variable.line, definition)
        )
    return found


def lines(network: Model | Diagram) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>'
    yield _tagged("NAME", network.name or "unknown")
    listed = entries(network)
    for variable, entry in listed.items():
        yield f'<VARIABLE TYPE="{"nature" if entry.kind == "chance" else entry.kind}">'
        yield _tagged("NAME", variable)
        yield from (_tagged("OUTCOME", state) for state in entry.states or [0])  # pyAgrum wants one for a utility.
        yield "</VARIABLE>"
    for variable, entry in listed.items():
        yield "<DEFINITION>"
        yield _tagged("FOR", variable)
        yield from (_tagged("GIVEN", parent) for parent in entry.parents)
        if entry.table is not None:
            yield f"  <TABLE>{' '.join(spelling.rows(entry.table))}</TABLE>"
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _tagged(tag: str, name: Label) -> str:
    text = spelling.text(name)
    if text != text.strip():
        raise SuiteError(f"XMLBIF can't hold the outer spaces of {shown(name)}. Rename it, or write .xdsl.")
    return f"  <{tag}>{escape(text, quote=False)}</{tag}>"
