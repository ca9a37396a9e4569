"""Walks over a graph that is given as each variable's parents."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from suite.core.names import Label
from suite.graphs.model.building import Parents

Node = TypeVar("Node")


def reached(starts: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The starts, and whatever steps lead to."""
    waiting = list(found := set(starts))
    for node in waiting:
        waiting += (new := set(step(node)) - found)
        found |= new
    return found


def children_of(parents: Parents) -> dict[Label, list[Label]]:
    children: dict[Label, list[Label]] = {name: [] for name in parents}
    for child, listed in parents.items():
        for parent in listed:
            children[parent].append(child)
    return children


def ancestors(parents: Parents, names: Iterable[Label], cut: Collection[Label] = ()) -> set[Label]:
    """These variables and their ancestors, once those that are ``cut`` have lost their parents."""
    return reached(names, lambda name: () if name in cut else parents[name])


def descendants(parents: Parents, name: Label) -> set[Label]:
    """A variable and its descendants."""
    return reached([name], children_of(parents).__getitem__)
