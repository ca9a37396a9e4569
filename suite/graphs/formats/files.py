"""Choosing the format, and moving its text to and from the disk."""

import gzip
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from suite.core.errors import SuiteError, TooLarge
from suite.core.files import FilePath, as_path, atomic, readable
from suite.core.names import Label
from suite.core.text import decode, opened
from suite.graphs.formats import bif, hugin, uai, xdsl, xmlbif
from suite.graphs.model.evidence import Observed
from suite.graphs.model.influence import Diagram
from suite.graphs.model.network import Model, model_of
from suite.prob.factor import ByLabel

MAX_BYTES = 2**27  # After unpacking.
_FORMATS = {
    ".bif": bif,
    ".xmlbif": xmlbif,
    ".bifxml": xmlbif,
    ".xml": xmlbif,
    ".net": hugin,
    ".xdsl": xdsl,
    ".uai": uai,
}


def read(path: FilePath, *, encoding: str | None = None) -> Model | Diagram:
    """The network in a .bif, .xmlbif, .bifxml, .xml, .net, .xdsl or .uai file, with or without .gz."""
    file = readable(path)
    form, raw = _format(file), _load(file)
    content: str | bytes = raw  # XML declares its own encoding.
    if form not in (xmlbif, xdsl):
        content = _text(raw, file, encoding)
    elif encoding:
        content = re.sub(r"^\s*<\?xml[^>]*>", "", _text(raw, file, encoding)).encode()
    with _refusing("read", file):
        network: Model | Diagram = form.parse(content)
    return network


def write(network: Model | Diagram, path: FilePath) -> None:
    """Write the format that the name ends in, at full precision. A failure leaves any older file as it was."""
    form = _format(file := as_path(path))
    with _refusing("write", file):
        if isinstance(network, Diagram):
            if form not in (xdsl, xmlbif):
                raise SuiteError("This format has no decisions or utilities. Write .xdsl or .xmlbif.")
        elif not network.directed and form is not uai:
            raise SuiteError("This format holds only Bayesian networks. Write a Markov network as .uai.")
        raw = _encoded(form.lines(network))
    _store(raw, file)


def read_evidence(path: FilePath, network: object, *, encoding: str | None = None) -> dict[Label, Label]:
    """Read a UAI evidence file, whose numbers are positions among the network's variables and states.

    Args:
        path: The file, gzipped or not.
        network: The Bayesian or Markov network that it is for.
        encoding: The text's encoding, if it is not Unicode.

    Returns:
        The evidence as ``{variable: state}``.

    Raises:
        SuiteError: If the file is malformed, holds several samples, or names a position that the network lacks.

    Examples:
        >>> from pathlib import Path
        >>> from suite import graphs
        >>> _ = Path("seen.evid").write_text("1 6 0")
        >>> graphs.read_evidence("seen.evid", graphs.examples.asia())
        {'xray': 'yes'}
    """
    model, file = model_of(network), readable(path)
    text = _text(_load(file), file, encoding)
    with _refusing("read", file):
        return uai.parse_evidence(text, model)


def write_evidence(evidence: ByLabel[object], path: FilePath, network: object, *, sample_count: bool = False) -> None:
    """Write a UAI evidence file.

    Args:
        evidence: ``{variable: state}``.
        path: The file to write, gzipped if its name ends in .gz.
        network: The Bayesian or Markov network whose positions to use.
        sample_count: Start with the number of samples, 1, as the older layout does.

    Raises:
        SuiteError: If the evidence is soft or isn't the network's, or the file can't be written.
    """
    model, file = model_of(network), as_path(path)
    with _refusing("write", file):
        raw = _encoded(["1"] * bool(sample_count) + [uai.evidence_line(Observed.of(model, evidence))])
    _store(raw, file)


def _format(file: Path) -> ModuleType:
    ending = "." + file.name.lower().removesuffix(".gz").rpartition(".")[2]
    if ending not in _FORMATS:
        raise SuiteError(
            f"Can't tell the format of {file}. A network file's name ends in one of {', '.join(_FORMATS)}, with or "
            "without .gz." + " suite.load opens a .suite file, and save writes one." * (ending == ".suite")
        )
    return _FORMATS[ending]


@contextmanager
def _refusing(verb: str, file: Path) -> Iterator[None]:
    try:
        yield
    except SuiteError as error:
        raise type(error)(f"Can't {verb} {file}. {error}") from None


def _load(file: Path) -> bytes:
    raw = bytearray()
    with opened(file) as stream:
        while chunk := stream.read(2**18):
            raw += chunk
            if len(raw) > MAX_BYTES:
                raise TooLarge(f"{file} holds more than {MAX_BYTES:,} bytes, the limit for a network file.")
    if raw.startswith(b"\x1f\x8b"):
        raise SuiteError(f"{file} holds gzipped data. Unpack it, or end its name in .gz if it doesn't already.")
    return bytes(raw)


def _text(raw: bytes, file: Path, encoding: str | None) -> str:
    return decode(raw, file, encoding).replace("\r\n", "\n").replace("\r", "\n")


def _encoded(lines: Iterable[str]) -> bytes:
    raw = bytearray()
    for line in lines:
        raw += line.encode() + b"\n"
        if len(raw) > MAX_BYTES:
            raise TooLarge(f"It would pass {MAX_BYTES:,} bytes, the limit for a network file. Use save().")
    return bytes(raw)


def _store(raw: bytes, file: Path) -> None:
    with atomic(file) as stream:
        stream.write(gzip.compress(raw, 6, mtime=0) if file.suffix.lower() == ".gz" else raw)
