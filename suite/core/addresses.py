"""The address of a database, which may hold a password that no message may show."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

# A URL, even one whose slashes a Path has merged, one with no scheme, or libpq's keywords. A drive has one letter.
_ADDRESS = re.compile(
    r"""[\s'"]*([A-Za-z][\w+.:-]+:/|[\w.+-]{2,}:[^/\\]+@|(\w+\s*=.*\s)?(dbname|password)\s*="""
    r"|(host|hostaddr|service|user)\s*=\s*\S+\s+\w+\s*=)"
)
_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S*(?=@)|(\bpassword=)[^\s&]+")


def is_address(place: object) -> bool:
    """Whether this names a server, and not a file."""
    return isinstance(place, str | os.PathLike) and bool(_ADDRESS.match(str(place))) and not os.path.lexists(place)


def masked(text: str) -> str:
    """Any text, without the password of an address in it."""
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def hidden(text: str, address: str, known: Iterable[str] = ()) -> str:
    """The text without the address, its password or any other ``known`` secret."""
    password = address.partition("://")[2].rpartition("@")[0].partition(":")[2]
    asked = [x.partition("=")[2] for x in address.partition("?")[2].split("&") if "pass" in x]
    text = text.replace(address, "that address")
    for secret in filter(None, (password, *asked, *known)):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text
