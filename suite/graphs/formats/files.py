"""Choosing the format, and moving its text to and from the disk."""

import gzip
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from suite.core.errors import SuiteError, shown
from suite.core.files import FilePath, as_path, atomic, readable
from suite.core.text import decode, opened
from suite.graphs.bayesian import BayesianNetwork
from suite.graphs.decisions.network import DecisionNetwork
from suite.graphs.formats import bif, hugin, uai, xdsl, xmlbif
from suite.graphs.markov import MarkovNetwork
from suite.graphs.network import Network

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


def read(path: FilePath, *, encoding: str | None = None) -> BayesianNetwork | MarkovNetwork | DecisionNetwork:
    """The network in a .bif, .xmlbif, .bifxml, .xml, .net, .xdsl or .uai file, with or without .gz."""
    file = readable(path)
    form, raw = _format(file), _load(file)
    content: Any = (
        raw if form in (xmlbif, xdsl) and not encoding else _text(raw, file, encoding)
    )  # XML declares its own.
    if form in (xmlbif, xdsl) and encoding:
        content = re.sub(r"^\s*<\?xml[^>]*>", "", content).encode()
    with _refusing("read", file):
        network: BayesianNetwork | MarkovNetwork | DecisionNetwork = form.parse(content)
    return network


def write(network: Network | DecisionNetwork, path: FilePath) -> None:
    """Write the format that the name ends in, at full precision. A failure leaves any older file as it was."""
    file = as_path(path)
    form = _format(file)
    if not isinstance(network, DecisionNetwork):
        _require_network(network)
    with _refusing("write", file):
        if isinstance(network, DecisionNetwork):
            if form not in (xdsl, xmlbif):
                raise SuiteError("This format has no decisions or utilities. Write .xdsl or .xmlbif.")
        elif not network.directed and form is not uai:
            raise SuiteError("This format holds only Bayesian networks. Write a Markov network as .uai.")
        raw = _encoded(form.lines(network))
    _store(raw, file)


def read_evidence(path: FilePath, network: Network, *, encoding: str | None = None) -> dict[Any, Any]:
    """A UAI evidence file as ``{variable: state}``. Its numbers are positions among the network's own."""
    _require_network(network)
    file = readable(path)
    text = _text(_load(file), file, encoding)
    with _refusing("read", file):
        return uai.parse_evidence(text, network)


def write_evidence(
    evidence: Mapping[Any, Any], path: FilePath, network: Network, *, sample_count: bool = False
) -> None:
    """Write a UAI evidence file. ``sample_count`` gives the layout that starts with the number of samples, 1."""
    _require_network(network)
    file = as_path(path)
    with _refusing("write", file):
        raw = _encoded(["1"] * bool(sample_count) + [uai.evidence_line(evidence, network)])
    _store(raw, file)


def _require_network(network: object) -> None:
    if not isinstance(network, Network):
        raise SuiteError(f"Expected a BayesianNetwork or a MarkovNetwork, not {shown(network)}.")


def _format(file: Path) -> Any:
    ending = "." + file.name.lower().removesuffix(".gz").rpartition(".")[2]
    if ending not in _FORMATS:
        raise SuiteError(
            f"Can't tell the format of {file}. A network file's name ends in one of {', '.join(_FORMATS)}, with or "
            f"without .gz."
        )
    return _FORMATS[ending]


@contextmanager
def _refusing(verb: str, file: Path) -> Iterator[None]:
    try:
        yield
    except SuiteError as error:
        raise SuiteError(f"Can't {verb} {file}. {error}") from None


def _load(file: Path) -> bytes:
    raw = bytearray()
    with opened(file) as stream:
        while chunk := stream.read(2**18):
            raw += chunk
            if len(raw) > MAX_BYTES:
                raise SuiteError(f"{file} holds more than {MAX_BYTES:,} bytes, the limit for a network file.")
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
            raise SuiteError(f"It would pass {MAX_BYTES:,} bytes, the limit for a network file. Use save().")
    return bytes(raw)


def _store(raw: bytes, file: Path) -> None:
    with atomic(file) as stream:
        stream.write(gzip.compress(raw, 6, mtime=0) if file.suffix.lower() == ".gz" else raw)
