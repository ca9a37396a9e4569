"""GeNIe's XDSL."""

import math
from collections.abc import Iterator
from html import escape

import numpy as np

from suite.core.arguments import not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown, unknown
from suite.core.names import Label
from suite.graphs.formats import mau, spelling
from suite.graphs.formats.builder import Builder, first_fastest, require_count, unsupported
from suite.graphs.formats.elements import Element, Node, document
from suite.graphs.formats.nodes import Entry, entries
from suite.graphs.formats.scanning import refusal, split_names
from suite.graphs.model.building import Parents
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Model, topological

# Ids must be identifiers, and parents must come first. These user properties keep what that would lose.
_TRUE_NAME, _TRUE_STATE, _TRUE_ORDER = spelling.TRUE_NAME, "suite_state_", "suite_order"
_CHANCE = {"cpt": ["probabilities"], "deterministic": ["resultingstates"], "noisymax": ["strengths", "parameters"]}
_VALUES = {"utility": ["utilities"], "mau": ["weights", "expression"], "maux": ["expression"]}
_PARTS: dict[str, list[str]] = _CHANCE | _VALUES | {"decision": []}


def parse(raw: bytes) -> Model | Diagram:
    root, last_line = document(raw, "smile")
    root.allow(["nodes", "properties", "extensions", "cases", "observationcost"])
    found, builder = nodes(root), Builder()
    for node in found:
        if node.kind not in _PARTS:
            raise unsupported(node.line, f"{'an' if node.kind[0] in 'aeio' else 'a'} {node.kind} node", node.name)
        if node.kind not in _VALUES:
            builder.declare(node.name, node.states, node.line)
    apps = [
        genie.attributes.get("app", "") for extensions in root.all("extensions") for genie in extensions.all("genie")
    ]
    agrum = any("agrum" in app.lower() for app in apps)
    for node in found:
        assert node.definition
        node.definition.allow(["state", "parents", "property", "intervals", "pointvalues", *_PARTS[node.kind]])
        if node.kind == "decision":
            builder.decision(node.name, node.parents, node.line)
        elif node.kind in _CHANCE:
            shape = builder.link(node.name, node.parents, node.line)
            values = _table(node, node.definition, shape)
            if agrum and node.kind == "cpt":  # Its first parent changes fastest, where GeNIe has the last.
                require_count(values, math.prod(shape), f"The table of {shown(node.name)}", node.line)
                values = first_fastest(values, shape, len(node.parents)).ravel()
            builder.fill(node.name, values)
    if any(node.kind == "decision" for node in found):
        mau.add_utilities(builder, [node for node in found if node.kind in _VALUES])
    return builder.model(_properties(*root.all("properties")).get(_TRUE_NAME, root.attributes.get("id", "")), last_line)


def nodes(root: Element) -> list[Node]:
    """Every node, of whatever kind, under its true name."""
    elements: dict[str, Element] = {}
    for element in root.one("nodes").children:
        if elements.setdefault(key := _id(element), element) is not element:
            raise refusal(element.line, f"Node {shown(key)} is declared twice, first on line {elements[key].line}.")
    names = {key: _properties(element).get(_TRUE_NAME, key) for key, element in elements.items()}
    order = _properties(*root.all("properties")).get(_TRUE_ORDER, "").split()
    found = []
    for key in order if sorted(order) == sorted(elements) else elements:
        element = elements[key]
        properties, parents = _properties(element), split_names(element.text_of("parents"), names)
        for parent in parents:
            if parent not in names:
                raise refusal(element.one("parents").line, unknown("parent", parent, names, f"of {shown(key)}"))
        states = [properties.get(_TRUE_STATE + state, state) for state in map(_id, element.all("state"))]
        kind = "dynamic" if "dynamic" in element.attributes else element.tag
        found.append(Node(names[key], kind, states, [names[parent] for parent in parents], element.line, element))
    return found


def _id(element: Element) -> str:
    if not element.attributes.get("id"):
        raise refusal(element.line, f"<{element.tag}> has no id.")
    return element.attributes["id"]


def _properties(*owners: Element) -> dict[str, str]:
    return {item.attributes.get("id", ""): "".join(item.pieces) for owner in owners for item in owner.all("property")}


def _table(node: Node, element: Element, shape: tuple[int, ...]) -> Array | list[float]:
    if node.kind == "cpt":
        return element.one("probabilities").numbers()
    return (_deterministic if node.kind == "deterministic" else _noisy_max)(node.name, element, shape).ravel()


def _deterministic(name: str, element: Element, shape: tuple[int, ...]) -> Array:
    listed = element.one("resultingstates")
    results, position = listed.text.split(), {_id(state): at for at, state in enumerate(element.all("state"))}
    require_count(results, math.prod(shape[:-1]), f"<resultingstates> of {shown(name)}", listed.line)
    for result in results:
        if result not in position:
            raise refusal(listed.line, unknown("state", result, position, f"of {shown(name)}"))
    table = np.zeros((len(results), shape[-1]))
    table[np.arange(len(results)), [position[result] for result in results]] = 1
    return table


def _noisy_max(name: str, element: Element, shape: tuple[int, ...]) -> Array:
    """Each parent, and the leak, proposes a state. The child takes the strongest, which is the earliest in its list.

    ``parameters`` has a row for each state of each parent, in the order that ``strengths`` lists them, then the leak.
    """
    *cards, size = shape
    strengths, parameters = element.text_of("strengths").split(), element.one("parameters")
    if not element.all("strengths"):
        strengths = [str(state) for card in cards for state in range(card)]
    require_count(strengths, sum(cards), f"<strengths> of {shown(name)}", element.line)
    values = parameters.numbers()
    require_count(values, (sum(cards) + 1) * size, f"<parameters> of {shown(name)}", parameters.line)
    rows = np.reshape(values, (-1, size))
    with np.errstate(over="ignore"):
        sums = rows.sum(axis=1, keepdims=True)
    if (bad := not_one(sums)).any():
        at = int(bad.argmax())
        raise refusal(
            parameters.line, f"Row {at + 1} of the parameters of {shown(name)} sums to {sums[at, 0]:.6g}, not 1."
        )
    rows = rows / sums
    table, start = rows[-1], 0
    for card in cards:
        order = strengths[start : start + card]
        if sorted(order) != sorted(map(str, range(card))):
            raise refusal(
                element.one("strengths").line,
                f"The strengths of {shown(name)} must list 0 to {card - 1} once each for a parent, not "
                f"{listing(order)}.",
            )
        proposed = rows[start : start + card][np.argsort(list(map(int, order)))]
        table = table[..., None, :]
        # Sums of products only: differences of cumulative probabilities would lose the tiny ones.
        table = table * (proposed + _weaker(proposed)) + _weaker(table) * proposed
        start += card
    return np.asarray(table)


def _weaker(table: Array) -> Array:
    """For each state, the probability of any later one."""
    later = np.zeros_like(table)
    later[..., :-1] = np.cumsum(table[..., :0:-1], axis=-1)[..., ::-1]
    return later


def lines(network: Model | Diagram) -> Iterator[str]:
    listed, title = entries(network), network.name or "unknown"
    ids, key = spelling.identifiers(listed), spelling.identifiers([title])[title]
    order = _parents_first(network.parents)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="{key}" numsamples="10000">'
    kept = {_TRUE_NAME: title} if key != title else {}
    if order != list(listed):
        kept[_TRUE_ORDER] = " ".join(ids.values())
    if kept:
        yield from ("  <properties>", *(_property(*item) for item in kept.items()), "  </properties>")
    yield "  <nodes>"
    for variable in order:
        yield from _node(variable, listed[variable], ids)
    yield f'  </nodes>\n  <extensions>\n    <genie version="1.0" app="suite" name="{_escaped(title)}">'
    depths: dict[Label, int] = {}
    widths: dict[int, int] = {}
    for variable in order:
        # GeNIe draws a node where the file says, so give each generation a row.
        depth = depths[variable] = 1 + max((depths[parent] for parent in network.parents[variable]), default=-1)
        widths[depth] = widths.get(depth, -1) + 1
        x, y = 20 + 140 * widths[depth], 20 + 100 * depth
        yield f'      <node id="{ids[variable]}">\n        <name>{_escaped(variable)}</name>'
        yield '        <interior color="e5f6f7" />\n        <outline color="000080" />'
        yield '        <font color="000000" name="Arial" size="8" />'
        yield f"        <position>{x} {y} {x + 110} {y + 50}</position>\n      </node>"
    yield "    </genie>\n  </extensions>\n</smile>"


def _parents_first(parents: Parents) -> list[Label]:
    """The network's own order if that will do."""
    position = {name: at for at, name in enumerate(parents)}
    if all(position[parent] < position[child] for child, listed in parents.items() for parent in listed):
        return list(parents)
    return topological(parents)


def _node(variable: Label, entry: Entry, ids: dict[Label, str]) -> Iterator[str]:
    states = spelling.identifiers(entry.states)
    if len(states) == 1:
        raise SuiteError(f"A GeNIe node needs two or more states, and {shown(variable)} has one. Write .xmlbif.")
    tag = "cpt" if entry.kind == "chance" else entry.kind
    yield f'    <{tag} id="{ids[variable]}">'
    yield from (f'      <state id="{key}" />' for key in states.values())
    if entry.parents:
        yield f"      <parents>{' '.join(ids[parent] for parent in entry.parents)}</parents>"
    if entry.table is not None:
        yield f"      <{_PARTS[tag][0]}>{' '.join(spelling.rows(entry.table))}</{_PARTS[tag][0]}>"
    if ids[variable] != variable:
        yield _property(_TRUE_NAME, variable)
    yield from (_property(_TRUE_STATE + key, state) for state, key in states.items() if key != state)
    yield f"    </{tag}>"


def _property(key: str, name: Label) -> str:
    return f'      <property id="{key}">{_escaped(name)}</property>'


def _escaped(name: Label) -> str:
    return escape(spelling.text(name)).replace("\r", "&#13;")  # XML would read it as a line feed.
