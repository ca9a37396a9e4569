"""Turning a file's bytes into text."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from suite.core.errors import SuiteError, shown

HEAD_BYTES = 2**12


@contextmanager
def opened(file: Path) -> Iterator[gzip.GzipFile | io.BufferedReader]:
    """The file's bytes, unpacked if its name ends in .gz."""
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise SuiteError(f"Can't read {file}: it is damaged or cut short ({error}).") from error


@contextmanager
def as_utf8(file: Path, encoding: str | None) -> Iterator[Callable[[int], bytes]]:
    """A function that reads on in the file, and gives UTF-8 with no byte-order mark."""
    with opened(file) as stream, decoding(file, encoding):
        head = stream.read(HEAD_BYTES)
        while head and head[-1] > 127 and len(head) < 2 * HEAD_BYTES and (more := stream.read(2)):
            head += more  # Don't stop inside a character.
        name = codecs.lookup(encoding or _unicode_form(head)).name
        if name in ("ascii", "utf-8", "utf-8-sig"):
            stream.seek(len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8))
            yield lambda size: stream.read(size) + stream.readline(HEAD_BYTES)  # Whole lines save a later copy.
        else:
            stream.seek(0)
            text = io.TextIOWrapper(stream, name, newline="")
            yield lambda size: text.read(size).removeprefix("\ufeff").encode()


def decode(raw: bytes, file: Path, encoding: str | None = None) -> str:
    """A whole file's text."""
    with decoding(file, encoding):
        return raw.decode(encoding or _unicode_form(raw)).removeprefix("\ufeff")


def _unicode_form(raw: bytes) -> str:
    """Code pages are left out, since telling them apart is a guess."""
    if raw.isascii() and b"\0" not in raw:  # UTF-16 and UTF-32 have a zero byte in every line break.
        return "utf_8"
    from charset_normalizer import from_bytes

    if best := from_bytes(raw, cp_isolation=["utf_8", "utf_16", "utf_32"], threshold=math.inf).best():
        return best.encoding
    return "utf_8"


@contextmanager
def decoding(file: Path, encoding: str | None) -> Iterator[None]:
    """Refuse an unknown encoding, and bytes that it can't read."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except (LookupError, TypeError):
        raise SuiteError(f"Unknown encoding {shown(encoding)}. Common ones are utf-8, cp1252 and shift_jis.") from None
    try:
        yield
    except UnicodeError as error:
        example = "" if encoding else "such as cp1252 for Excel on Windows in Western Europe and the Americas, "
        raise SuiteError(
            f"{file} is not text in {encoding or 'UTF-8 or UTF-16'}. Name its encoding with encoding= (--encoding), "
            f"{example}or save it as UTF-8."
        ) from error
