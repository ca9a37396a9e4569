"""The UAI competitions' model and evidence files, in which everything is known by its position."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, shown
from suite.core.names import Label
from suite.graphs.formats import spelling
from suite.graphs.formats.builder import MAX_STATES, Builder, are_distributions, first_fastest
from suite.graphs.formats.scanning import numbers, refusal
from suite.graphs.model.building import markov
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model
from suite.prob.factor import MAX_ENTRIES, MAX_VARIABLES

# pyAgrum follows each scope of a Bayesian network with a name, and each size of a factor with its variables.
_AGRUM_SCOPE = re.compile(r"^[ \t]*+\d++(?:[ \t]++\d++)++   # ", re.MULTILINE)
_AGRUM_ROW = re.compile(r"^  [-+.\de][-+.\de \t]*+$", re.MULTILINE)
_AGRUM_FACTOR = re.compile(r"^[ \t]*+\d++[ \t]++# \{(\d{1,9}(?:, \d{1,9})*+)\}", re.MULTILINE)
_AGRUM_MARKOV = re.compile(r"# nbr (?:Nodes|Factors)")
_ADVICE = " If the tables are meant as factors, change BAYES to MARKOV."


class _Words:
    """A file's words in order. Line breaks mean nothing in this format, but messages give them."""

    def __init__(self, text: str) -> None:
        self._words: list[str] = []
        self.lengths: list[int] = []
        for line in re.sub(r"#.*", "", text).split("\n"):
            self._words += (words := line.split())
            self.lengths.append(len(words))
        self._ends, self._at = list(accumulate(self.lengths)), 0

    @property
    def left(self) -> int:
        return len(self._words) - self._at

    @property
    def line(self) -> int:
        """The line of the last word taken."""
        return bisect_right(self._ends, self._at - 1) + 1

    def row_lines(self, size: int) -> Callable[[int], int]:
        """For a table that comes next, after its count, the line of each row of this size."""
        start = self._at + 1
        return lambda row: bisect_right(self._ends, start + row * size) + 1

    def take(self, count: int, what: str) -> list[str]:
        if count > self.left:
            self._at = len(self._words)
            raise refusal(self.line, f"The file is cut short. Expected {what}.")
        self._at += count
        return self._words[self._at - count : self._at]

    def integer(self, what: str, low: int, high: int) -> int:
        (word,) = self.take(1, what)
        if not (word.isascii() and word.isdigit() and len(word) < 19 and low <= int(word) <= high):
            allowed = f"{low:,}" if low == high else f"a whole number from {low:,} to {high:,}"
            hint = "" if self.left else " The file may be cut short."
            raise refusal(self.line, f"Expected {what} ({allowed}), not {shown(word)}.{hint}")
        return int(word)

    def table(self, shape: tuple[int, ...], what: str) -> Array:
        count = self.integer(f"the size of {what}", math.prod(shape), math.prod(shape))
        words = self.take(count, f"{counted(count, 'value')} for {what}")
        try:
            return np.reshape(numbers(" ".join(words), self.line), shape)
        except SuiteError:
            self._at -= count
            for _ in words:  # Again, one by one, for the line.
                numbers(self.take(1, what)[0], self.line)
            raise

    def finish(self) -> None:
        if self.left:
            (word,) = self.take(1, "")
            raise refusal(self.line, f"Expected the end of the file, not {shown(word)}. A count may be wrong.")


def parse(text: str) -> Model:
    words, builder = _Words(text), Builder()
    (kind,) = words.take(1, "BAYES or MARKOV")
    if kind.upper() not in ("BAYES", "MARKOV"):
        raise refusal(words.line, f"Expected BAYES or MARKOV, not {shown(kind)}.")
    directed, count = kind.upper() == "BAYES", words.integer("the number of variables", 1, MAX_STATES)
    for variable in range(count):
        builder.declare(variable, range(words.integer("a number of states", 1, MAX_STATES)), words.line)
    scopes = []
    for _ in range(words.integer("the number of tables", *((count, count) if directed else (0, MAX_ENTRIES)))):
        size = words.integer("the number of variables in a table", int(directed), MAX_VARIABLES)
        scope = [words.integer("a variable", 0, count - 1) for _ in range(size)]
        scopes.append(
            (scope, builder.link(scope[-1], scope[:-1], words.line) if directed else builder.reserve(scope, words.line))
        )
    row_lines, tables = [], []
    for scope, shape in scopes:
        row_lines.append(words.row_lines(math.prod(shape[-1:])))
        tables.append(words.table(shape, f"the table over {scope}"))
    words.finish()
    if not directed:
        return markov(_factors(text, [scope for scope, _ in scopes], tables, words.line), builder.states)
    meant = _cpds(text, words, [len(states) for states in builder.states.values()], tables)
    for (scope, _), table, line_of in zip(scopes, meant, row_lines, strict=True):
        builder.fill(scope[-1], table.ravel(), line_of)
    return builder.network("", words.line, _ADVICE)


def _factors(text: str, scopes: list[list[int]], tables: list[Array], line: int) -> list[tuple[list[int], Array]]:
    """pyAgrum lists a scope in any order. A comment has the true one, whose first variable changes fastest."""
    orders = [list(map(int, found.split(","))) for found in _AGRUM_FACTOR.findall(text)]
    if not orders and not _AGRUM_MARKOV.search(text):
        return list(zip(scopes, tables, strict=True))
    if list(map(sorted, orders)) != list(map(sorted, scopes)):
        raise refusal(
            line,
            "This file seems to come from pyAgrum, which gives the order of each table in a comment such as "
            "'6 # {0, 1}', but those comments don't match the tables. If the last variable of each scope changes "
            "fastest, delete all the comments.",
        )
    return [
        (order, first_fastest(table.ravel(), tuple(table.shape[scope.index(at)] for at in order), len(order)))
        for order, scope, table in zip(orders, scopes, tables, strict=True)
    ]


def _cpds(text: str, words: _Words, cards: list[int], tables: list[Array]) -> list[Array]:
    """The format has the last variable of a scope changing fastest. Two writers have other orders.

    pyAgrum has the child fastest and then the first parent, and leaves comments. pgmpy has the first parent fastest
    and the child slowest. It leaves no mark but its layout: variables sorted by size, and each table on one line.
    """
    if len(_AGRUM_SCOPE.findall(text)) == len(tables) and any(table.ndim > 2 for table in tables):
        if len(_AGRUM_ROW.findall(text)) != sum(table.size // table.shape[-1] for table in tables):
            raise refusal(
                words.line,
                "This file has pyAgrum's comments but not its layout, and pyAgrum orders a table's rows differently. "
                "Save it from pyAgrum as .bifxml. If the last parent does change fastest, delete the comments.",
            )
        return [first_fastest(table.ravel(), table.shape, table.ndim - 1) for table in tables]
    heading = [1, 1, len(cards), 1, *(table.ndim + 1 for table in tables)]
    body = [length for table in tables for length in (1, table.size)]
    if "#" in text or list(filter(None, words.lengths)) != heading + body or cards != sorted(cards, key=str):
        return tables
    pgmpy = [first_fastest(table.ravel(), table.shape, table.ndim) for table in tables]
    if not all(map(are_distributions, pgmpy)):
        return tables
    if not all(map(are_distributions, tables)):
        return pgmpy
    exact_layout = [*heading, 0, *body]
    if words.lengths[: len(exact_layout)] == exact_layout and not all(map(np.array_equal, tables, pgmpy)):
        raise refusal(
            words.line,
            "This file is laid out as pgmpy writes UAI, and its rows sum to 1 both in pgmpy's order and in the "
            "format's, so which is meant can't be told. From pgmpy, write XMLBIF. If the last variable of each scope "
            "changes fastest, add a comment such as '# standard' to the file.",
        )
    return tables


def lines(network: Model) -> Iterator[str]:
    yield "BAYES" if network.directed else "MARKOV"
    yield f"{len(network.cards)}\n{' '.join(map(str, network.cards))}\n{len(network.scopes)}"
    yield from (" ".join(map(str, (len(scope), *scope))) for scope in network.scopes)
    for table in network.tables:
        yield f"\n{table.size}"
        yield from spelling.rows(table)


def parse_evidence(text: str, network: Model) -> dict[Label, Label]:
    """A count and that many pairs make an odd number of words. A number of samples before them makes it even."""
    words = _Words(text)
    lengths = [length for length in words.lengths if length]
    one_sample_a_line = (
        len(lengths) > 2 and lengths[0] == 1 and all(length % 2 for length in lengths) and max(lengths) > 1
    )
    if words.left % 2 == 0 or one_sample_a_line:
        samples = words.integer("a count", 0, MAX_ENTRIES)
        if samples != 1:
            raise refusal(
                words.line,
                f"The file is cut short, or holds {counted(samples, 'sample')} of evidence. It must hold exactly one.",
            )
    evidence: dict[Label, Label] = {}
    for _ in range(words.integer("the number of observed variables", 0, len(network.cards))):
        at = words.integer("a variable", 0, len(network.cards) - 1)
        variable = network.variables[at]
        state = network.states[variable][words.integer(f"a state of variable {at}", 0, network.cards[at] - 1)]
        if evidence.setdefault(variable, state) != state:
            raise refusal(words.line, f"Variable {at} is given two different states.")
    words.finish()
    return evidence


def evidence_line(observed: Observed) -> str:
    if soft := observed.network.names(observed.soft):
        raise SuiteError(f"A UAI file can't hold the soft evidence on {shown(soft[0])}. Give one state.")
    return " ".join([str(len(observed.hard)), *(f"{at} {state}" for at, state in observed.hard.items())])
