"""How the source is put together. import-linter holds the floors."""

import ast
import re

import networkx as nx
import pytest

from tests.conftest import ROOT

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path.read_text()
    for path in sorted((ROOT / "suite").rglob("*.py"))
}
PACKAGES = sorted({name.split(".")[1] for name in SOURCES if "." in name})
NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}  # Public, in spite of the underscore.


def circles(sources):
    """Groups of modules that import each other, anywhere in their text."""
    graph = nx.DiGraph()
    for module, text in sources.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                graph.add_edges_from((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph.add_edges_from((module, name if name in sources else node.module) for name in names)
    return [sorted(group) for group in nx.strongly_connected_components(graph) if len(group) > 1]


def nodes(package=""):
    for module, text in SOURCES.items():
        if module.startswith(f"suite.{package}"):
            yield from ((module, node) for node in ast.walk(ast.parse(text)))


@pytest.mark.parametrize("package", PACKAGES)
def test_no_module_is_in_an_import_circle(package):
    assert not [group for group in circles(SOURCES) if any(name.startswith(f"suite.{package}") for name in group)]


@pytest.mark.parametrize("way", ["def later():\n    import a.b", "if TYPE_CHECKING:\n    from a import b"])
def test_a_hidden_circle_is_found(way):
    assert circles({"a": "", "a.b": "from a.c import name", "a.c": way}) == [["a.b", "a.c"]]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_private_attribute_of_a_library_is_used(package):
    ours = NAMED_TUPLES | {name.rpartition(".")[2] for name in SOURCES}
    for _, node in nodes():
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            ours.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            ours.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            ours.add(node.attr)
    private = re.compile(r"_[a-z]\w*").fullmatch
    used = {(module, node.attr) for module, node in nodes(package) if isinstance(node, ast.Attribute)}
    assert not [(module, name) for module, name in used if private(name) and name not in ours]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_caught_refusal_is_passed_on_unless_its_kind_is_named(package):
    """``except SuiteError`` may add to a message. Trying another method on it would hide bad input."""
    swallowed = [
        (module, node.lineno)
        for module, node in nodes(package)
        if isinstance(node, ast.ExceptHandler)
        and "SuiteError" in ast.unparse(node.type)
        and not node.name
        and not any(isinstance(inner, ast.Raise) for inner in ast.walk(node))
    ]
    assert not swallowed


def test_few_types_are_left_open():
    assert sum(len(re.findall(r"\bAny\b", text)) for text in SOURCES.values()) < 400
