"""GeNIe's multi-attribute utility nodes, turned into utilities that simply add."""

import ast
import math
import re
from collections.abc import Sequence
from functools import reduce

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import listing, shown
from suite.core.names import Label
from suite.graphs.formats.builder import Builder, require_count
from suite.graphs.formats.elements import Element, Node
from suite.graphs.formats.scanning import refusal
from suite.graphs.model.network import Table, topological

LONGEST_EXPRESSION = 5_000
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*+")
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
_OF_ONE: dict[str, np.ufunc] = {"abs": np.abs, "exp": np.exp, "ln": np.log, "log10": np.log10, "sqrt": np.sqrt}
_OF_SEVERAL: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum, "sum": np.add}

Terms = dict[Label, Table]  # Tables that add, by the name that each will have.


def add_utilities(builder: Builder, found: list[Node]) -> None:
    """Add up the nodes that feed no other. A weighted sum keeps its parts, and anything else becomes one table."""
    named: dict[Label, Node] = {node.name: node for node in found}
    variables, terms = list(builder.states), dict[Label, Terms]()
    parts = {node.name: [x for x in node.parents if x in named and node.kind != "utility"] for node in found}
    for node in map(named.__getitem__, topological(parts)):
        assert node.definition
        given = [parent for parent in node.parents if parent not in parts[node.name]]
        shape, scope = builder.reserve(given, node.line), tuple(map(variables.index, given))
        inputs = [terms[part] for part in parts[node.name]]
        if node.kind == "utility":
            values = node.definition.one("utilities").numbers(signed=True)
            require_count(values, math.prod(shape), f"The table of {shown(node.name)}", node.line)
            terms[node.name] = {node.name: Table(scope, np.reshape(values, shape))}
        elif expressions := node.definition.all("expression"):
            require_count(expressions, math.prod(shape), f"<expression> of {shown(node.name)}", node.line)
            ids = dict(zip(node.parents, node.definition.text_of("parents").split(), strict=False))
            formulas = [
                _Formula(element, node.name, [ids[part] for part in parts[node.name]]) for element in expressions
            ]
            terms[node.name] = _applied(
                builder, node, formulas, Table(scope, np.arange(len(formulas)).reshape(shape)), inputs
            )
        elif given:
            raise refusal(node.line, f"The MAU node {shown(node.name)} can add only utilities, not {listing(given)}.")
        else:
            weights = node.definition.one("weights").numbers(signed=True)
            require_count(weights, len(inputs), f"<weights> of {shown(node.name)}", node.line)
            terms[node.name] = _weighted(weights, inputs)
    last = [terms[name] for name in named if not any(name in listed for listed in parts.values())]
    total = _weighted([1.0] * len(last), last)
    for name in filter(total.__contains__, named):
        scope, table = total[name]
        if not np.isfinite(table).all():
            raise refusal(named[name].line, f"The utility {shown(name)} is not a finite number in every case.")
        builder.utility(name, [variables[at] for at in scope], table.ravel(), named[name].line)


def _weighted(weights: Sequence[float], inputs: Sequence[Terms]) -> Terms:
    total: Terms = {}
    with np.errstate(all="ignore"):
        for weight, terms in zip(weights, inputs, strict=True):
            for name, (scope, values) in terms.items():
                total[name] = Table(scope, np.asarray(weight * values + (total[name].values if name in total else 0)))
    return total


class _Formula:
    """An expression over a node's utility parents. Python's parser reads it, and nothing in it is executed."""

    def __init__(self, element: Element, node: str, parents: list[str]) -> None:
        self._refusal = refusal(
            element.line,
            f"Can't work out the expression {shown(element.text)} of {shown(node)}. It may have numbers, the utilities "
            f"[{listing(parents)}], + - * / ^ and the functions {listing([*_OF_ONE, *_OF_SEVERAL])}.",
        )
        self._slots, renamed = (
            {f"_{at}": at for at in range(len(parents))},
            {x: f"_{at}" for at, x in enumerate(parents)},
        )
        text = _NAME.sub(lambda name: renamed.get(name[0], f"f{name[0].lower()}"), element.text).replace("^", "**")
        try:
            if len(text) > LONGEST_EXPRESSION or "#" in text:
                raise self._refusal
            self._tree = ast.parse(" ".join(text.split()), mode="eval").body
            self([np.zeros(())] * len(parents))
            self.linear = _degree(self._tree) <= 1
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise self._refusal from None

    def __call__(self, inputs: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._value(self._tree, inputs))

    def _value(self, tree: ast.expr, inputs: Sequence[Array]) -> Array:
        match tree:
            case ast.Constant(value=int() | float() as number):
                return np.array(float(number))
            case ast.Name(id=name) if name in self._slots:
                return inputs[self._slots[name]]
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return np.asarray(_OPERATORS[type(operator)](self._value(operand, inputs)))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return np.asarray(_OPERATORS[type(operator)](self._value(left, inputs), self._value(right, inputs)))
            case ast.Call(func=ast.Name(id=name), args=[operand], keywords=[]) if name[1:] in _OF_ONE:
                return np.asarray(_OF_ONE[name[1:]](self._value(operand, inputs)))
            case ast.Call(func=ast.Name(id=name), args=[_, *_] as operands, keywords=[]) if name[1:] in _OF_SEVERAL:
                return reduce(_OF_SEVERAL[name[1:]], [self._value(operand, inputs) for operand in operands])
        raise self._refusal


def _degree(tree: ast.expr) -> int:
    """0 for a constant, 1 for a weighted sum of utilities, and more for anything else."""
    match tree:
        case ast.Name():
            return 1
        case ast.UnaryOp(operand=operand):
            return _degree(operand)
        case ast.BinOp(left=left, op=operator, right=right):
            one, other = _degree(left), _degree(right)
            by_operator = {ast.Mult: one + other, ast.Div: one + 2 * other, ast.Pow: 2 * max(one, other)}
            return by_operator.get(type(operator), max(one, other))
        case ast.Call(func=ast.Name(id=name), args=operands):
            return max(map(_degree, operands)) * (1 if name[1:] == "sum" else 2)
    return 0


def _applied(builder: Builder, node: Node, formulas: list[_Formula], choice: Table, inputs: list[Terms]) -> Terms:
    """``choice`` says which formula holds for each case of the node's other parents."""
    if len(formulas) == 1 and formulas[0].linear:
        corners = np.eye(len(inputs), len(inputs) + 1)  # Each utility at 1 in turn, and then all at 0.
        *values, constant = np.broadcast_to(formulas[0](list(corners)), len(inputs) + 1).tolist()
        terms = _weighted([value - constant for value in values], inputs)
        return terms | {node.name: Table((), np.array(constant))} if constant else terms
    tables = [choice, *(table for terms in inputs for table in terms.values())]
    scope, variables = tuple(sorted({at for table in tables for at in table.scope})), list(builder.states)
    result = np.zeros(builder.reserve([variables[at] for at in scope], node.line))
    totals = [np.asarray(sum(table.over(scope) for table in terms.values())) for terms in inputs]
    for at, formula in enumerate(formulas):
        np.copyto(result, formula(totals), where=choice.over(scope) == at)
    return {node.name: Table(scope, result)}
