"""Reading text from left to right, keeping count of the line."""

import math
import re
from collections.abc import Collection

from suite.core.errors import SuiteError, shown

MAX_DEPTH = 64
ROUNDING = 1e-5  # A last probability that was worked out as 1 minus the rounded others can be this far below 0.
_NOT_NUMERIC = re.compile(r"[^0-9eE.+\-\s]")
_WORD = re.compile(r"\S+")


def refusal(line: int, message: object) -> SuiteError:
    return SuiteError(f"Line {line}: {message}")


def numbers(text: str, line: int, signed: bool = False) -> list[float]:
    """The finite numbers in a text that starts on this line. Unless ``signed``, a rounding error below 0 is 0."""
    values = _finite(text)
    if values is not None and (signed or min(values, default=0) >= 0):
        return values
    least = -math.inf if signed else -ROUNDING * max(values or [1])
    if values and min(values) >= least:
        return [max(value, 0.0) for value in values]
    bad = next(word for word in _WORD.finditer(text) if (one := _finite(word[0])) is None or one[0] < least)
    raise refusal(
        line + text.count("\n", 0, bad.start()),
        f"Expected a finite number{'' if signed else ' of at least 0'}, such as 0.25, not {shown(bad[0])}.",
    )


def _finite(text: str) -> list[float] | None:
    try:
        values = list(map(float, text.split()))
    except ValueError:
        return None
    # float() alone would also take 'nan' and '1_0'.
    return None if _NOT_NUMERIC.search(text) or math.inf in values or -math.inf in values else values


def split_names(text: str, known: Collection[str]) -> list[str]:
    """Names with spaces between them. Some writers leave spaces in a name too, so a word may be part of a known one."""
    words = text.split()
    if all(word in known for word in words):
        return words
    names, longest = [], max((len(name.split()) for name in known), default=1)
    while words:
        size = next((size for size in range(min(longest, len(words)), 1, -1) if " ".join(words[:size]) in known), 1)
        names.append(" ".join(words[:size]))
        del words[:size]
    return names


def without_comments(text: str, pattern: re.Pattern[str]) -> str:
    """The text with the pattern's group 'comment' blanked. Its other matches shield what only looks like one."""
    return pattern.sub(lambda found: " " + "\n" * found[0].count("\n") if found["comment"] else found[0], text)


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for ``Scanner``, which also passes the space that follows."""
    return re.compile(rf"(?:{pattern})\s*+", re.IGNORECASE)


class Scanner:
    """A place in a text. ``line`` is the line on which the last thing taken began."""

    def __init__(self, text: str) -> None:
        self._text, self._counted, self.line = text, 0, 1
        self._at = len(text) - len(text.lstrip())

    @property
    def done(self) -> bool:
        return self._at == len(self._text)

    @property
    def last_line(self) -> int:
        return self._text.rstrip().count("\n") + 1

    def accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take the pattern, if it comes next."""
        if found := pattern.match(self._text, self._at):
            self.line += self._text.count("\n", self._counted, self._at)
            self._counted, self._at = self._at, found.end()
        return found

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        """Take the pattern, or refuse."""
        if found := self.accept(pattern):
            return found
        if self.done:
            raise refusal(self.last_line, f"The file is cut short. Expected {wanted}.")
        rest, _, later = self._text[self._at :].partition("\n")
        hint = "" if "}" in later else f" The file ends on line {self.last_line} and may be cut short."
        raise refusal(self._text.count("\n", 0, self._at) + 1, f"Expected {wanted}, not {shown(rest)}.{hint}")
