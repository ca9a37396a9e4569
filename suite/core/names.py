"""Matching the names that people type to the names that exist."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias, TypeVar, cast, overload

from suite.core.errors import SuiteError, listing, shown, unknown

Label: TypeAlias = Hashable  # What a user calls a variable, a state, a column, an arm or an action.
Names: TypeAlias = Label | Iterable[Label]  # One label or several.
Name = TypeVar("Name")
_DAY, _MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"[ t]00:00(:00(\.0+)?)?$")


def label(value: object) -> str:
    """A cell as a name. A whole float loses its '.0', which pandas adds to any integer column with a gap."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def fold(name: object) -> str:
    """A name without its letter case and outer spaces."""
    return label(name).strip().casefold()


def candidates(name: object, choices: Iterable[Name]) -> list[Name]:
    """The exact matches or, failing those, the ones that differ in outer spaces, or else in letter case too."""
    valid, text = list(choices), label(name)
    return (
        [choice for choice in valid if label(choice) == text]
        or [choice for choice in valid if label(choice).strip() == text.strip()]
        or [choice for choice in valid if fold(choice) == fold(text)]
        or [choice for choice in valid if label(choice) == text.removesuffix(".0")]
    )


def synonyms(name: object, choices: Sequence[Name]) -> list[Name]:
    """The choices that mean the same in another type: True for 1 or 'yes', and a day for its midnight."""
    if {*map(fold, choices)} <= {"true", "false"}:
        truth = {"1": "true", "yes": "true", "0": "false", "no": "false"}.get(fold(name).removesuffix(".0"))
        return [choice for choice in choices if fold(choice) == truth]
    day = _MIDNIGHT.sub("", fold(name))
    return [choice for choice in choices if _MIDNIGHT.sub("", fold(choice)) == day] if _DAY.fullmatch(day) else []


def match(name: object, choices: Iterable[Name], what: str, where: str = "") -> Name:
    """The one choice that ``name`` means."""
    valid = list(choices)
    found = candidates(name, valid)
    if not found:
        raise unknown(what, name, valid, where)
    if len(found) > 1:
        raise SuiteError(f"The {what} {shown(name)}{where and ' ' + where} could mean any of {listing(found)}.")
    return found[0]


@overload
def as_list(names: Iterable[Name] | None) -> list[Name]: ...
@overload
def as_list(names: Name) -> list[Name]: ...
def as_list(names: Iterable[Name] | Name | None) -> list[Name]:
    """One name, several or none, as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def several(names: Names, known: Sequence[Label] = ()) -> list[Label]:
    """``as_list`` for labels. A tuple is one name if it is a ``known`` one."""
    return [names] if isinstance(names, tuple) and names in known else cast(list[Label], as_list(names))


def option(value: object, choices: Iterable[str], what: str) -> str:
    """The named method or setting. An underscore or a space may stand for a hyphen."""
    return match(str(value).strip().replace("_", "-").replace(" ", "-"), choices, what)
