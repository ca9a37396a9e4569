"""One public face: docstrings, examples, argument names and the shape of a result."""

import doctest
import inspect
import re
from importlib.metadata import version

import pytest

import suite
from suite.core.saving import KINDS
from suite.report import Result
from tests.public import AREAS, arguments, exported, members
from tests.test_docs import FLAGS, skip_without_torch

PUBLIC = dict(pair for area in ("", *AREAS) for pair in exported(area))
EXAMPLES = [name for name, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")]


def callables(area):
    for name, value in exported(area):
        if not (inspect.isclass(value) and issubclass(value, Exception)):
            yield name, value, value.__doc__ or ""
        if inspect.isclass(value):
            for member, function in members(value):
                yield f"{name}.{member}", function, function.__doc__ or inspect.getdoc(getattr(value, member)) or ""


def section(text, *titles):
    found = re.findall(rf"^(?:{'|'.join(titles)}):\n((?:    .*\n|\n)*)", inspect.cleandoc(text) + "\n", re.MULTILINE)
    return "".join(found)


@pytest.mark.parametrize("area", ["", *AREAS])
def test_every_public_callable_describes_its_arguments_and_its_result(area):
    faults = []
    for name, value, text in callables(area):
        wanted = {argument for argument in arguments(value) if not argument.startswith("_")}
        titles = ("Args", "Attributes") if inspect.isclass(value) else ("Args",)
        described = set(re.findall(r"^    \**(\w+):", section(text, *titles), re.MULTILINE))
        if not text or wanted - described or (inspect.isfunction(value) and described - wanted):
            faults.append(f"{name}: {sorted(wanted ^ described) or 'no docstring'}")
        if inspect.isfunction(value) and wanted:
            if value.__annotations__["return"] not in (None, "None") and not section(text, "Returns", "Yields"):
                faults.append(f"{name}: no Returns")
            if (name.count(".") == 1 or " raise " in inspect.getsource(value)) and not section(text, "Raises"):
                faults.append(f"{name}: no Raises")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("area", ["", *AREAS])
def test_every_function_of_an_area_has_an_example(area):
    functions = [name for name, value in exported(area) if inspect.isfunction(value) and name.count(".") == 1]
    assert not set(functions) - set(EXAMPLES)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_in_docstrings_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, complaints = PUBLIC[name], []
    for owner in (value, *(dict(members(value)).values() if inspect.isclass(value) else ())):
        skip_without_torch(owner.__doc__ or "")
        examples = doctest.DocTestParser().get_doctest(owner.__doc__ or "", {}, name, None, 0)
        doctest.DocTestRunner(optionflags=FLAGS).run(examples, out=complaints.append)
    assert not complaints, "\n".join(complaints)


def descendants(cls):
    return {found for child in cls.__subclasses__() for found in (child, *descendants(child))}


@pytest.mark.parametrize("area", AREAS)
def test_every_result_is_exported_and_has_the_members_of_a_result(area):
    """That each kind opens again is tested on its stored sample."""
    ours, faults = [value for _, value in exported(area)], []
    for cls in descendants(Result):
        if cls.__module__.startswith(f"suite.{area}") and (not cls.__subclasses__() or "kind" in vars(cls)):
            faults += [f"{cls.__name__} is not exported"] * (cls not in ours)
            faults += [f"{cls.__name__} can't be saved"] * (KINDS.get(getattr(cls, "kind", "")) is not cls)
            fields = getattr(cls, "__dataclass_fields__", ())
            faults += [f"{cls.__name__} has no checks"] * (not hasattr(cls, "checks") and "checks" not in fields)
    assert not faults


def test_the_version_is_the_installed_one():
    assert suite.__version__ == version("probsuite")
