"""XML as a tree of elements that know their lines, and the plain records of nodes that are read from it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import cast
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from suite.core.errors import SuiteError, listing, shown
from suite.graphs.formats.scanning import MAX_DEPTH, numbers, refusal

MAX_ELEMENTS = 2_000_000
_REMARKS = frozenset(["comment", "description", "documentation", "label", "note", "position", "property"])
_CUT_SHORT = (3, 5, 6)  # Expat's codes for a text that ends inside an element, a tag or a character.


@dataclass(slots=True)
class Element:
    """Tags and the names of attributes are in lower case, with no namespace."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        self.allow(())
        return "".join(self.pieces).strip()

    def numbers(self, signed: bool = False) -> list[float]:
        self.allow(())
        return numbers("".join(self.pieces), self.line, signed)

    def all(self, *tags: str) -> list[Element]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> Element:
        found = self.all(tag)
        if len(found) != 1:
            raise refusal(self.line, f"<{self.tag}> needs one <{tag}>, not {len(found)}.")
        return found[0]

    def text_of(self, tag: str) -> str:
        """The text of a child that may be absent."""
        return self.one(tag).text if self.all(tag) else ""

    def holds(self, tags: Collection[str]) -> bool:
        """Whether this element or any inside it has one of the tags."""
        return self.tag in tags or any(child.holds(tags) for child in self.children)

    def allow(self, tags: Collection[str], meaningful: Collection[str] | None = None) -> None:
        """Refuse any other child, since skipping it might change the model, unless it is a remark.

        Where the ``meaningful`` tags are known, any child that holds none of them is a remark.
        """
        for child in self.children:
            remark = bool(tags) and child.tag in _REMARKS if meaningful is None else not child.holds(meaningful)
            if child.tag not in tags and not remark:
                raise refusal(
                    child.line,
                    f"The element {shown(child.tag)} is not supported in <{self.tag}>, which holds "
                    f"{listing(tags) or 'only text'}.",
                )


@dataclass(frozen=True)
class Node:
    """A node of any kind, as the file has it. ``definition`` is the element that holds its numbers."""

    name: str
    kind: str
    states: list[str]
    parents: list[str]
    line: int
    definition: Element | None


class _Builder:
    def __init__(self) -> None:
        self._open, self._count = [Element("", {}, 0)], 0
        self.parser = DefusedXMLParser(target=self)
        self.expat = self.parser.parser

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        line = self.expat.CurrentLineNumber
        self._count += 1
        if len(self._open) > MAX_DEPTH or self._count > MAX_ELEMENTS:
            raise refusal(line, f"XML is limited to {MAX_ELEMENTS:,} elements, nested at most {MAX_DEPTH} deep.")
        element = Element(tag.rpartition("}")[2].lower(), {key.lower(): text for key, text in attributes.items()}, line)
        self._open[-1].children.append(element)
        self._open.append(element)

    def data(self, text: str) -> None:
        self._open[-1].pieces.append(text)

    def end(self, tag: str) -> None:
        self._open.pop()

    def close(self) -> Element:
        return self._open[0].children[0]


def document(raw: bytes, *tags: str) -> tuple[Element, int]:
    """The root element, which must have one of these tags, and the number of the last line."""
    builder = _Builder()
    try:
        builder.parser.feed(raw)
        root = cast(Element, builder.parser.close())  # A parser returns what its target does.
    except ParseError as error:
        hint = " The file may be cut short." if error.code in _CUT_SHORT else ""
        raise refusal(error.position[0], f"The XML is not valid: {ErrorString(error.code)}.{hint}") from None
    except DefusedXmlException:
        raise refusal(builder.expat.CurrentLineNumber, "XML entities are not expanded. Write out their text.") from None
    except SuiteError:
        raise
    except (LookupError, ValueError) as error:
        raise refusal(1, f"The declared encoding can't be read ({error}). Save the file as UTF-8.") from None
    if root.tag not in tags:
        raise refusal(
            root.line,
            f"The root element is {shown(root.tag)}. XMLBIF (.xmlbif) has <BIF>, and GeNIe's XDSL (.xdsl) has <smile>.",
        )
    return root, builder.expat.CurrentLineNumber
