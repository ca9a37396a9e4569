"""The options and the output that every command shares."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from suite.core.errors import SuiteError, shown

Json = Annotated[bool, Option("--json", help="Print JSON for programs.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a report that works offline.")]
Seed = Annotated[int, Option(help="The seed of any random draws.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="A text file's encoding, such as cp1252. Default: UTF-8.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet.")]
Missing = Annotated[list[str] | None, Option(metavar="TEXT", help="Another spelling of an empty cell. Repeat it.")]
Planned = Annotated[bool, Option("--planned", help="There is one look, at a size fixed in advance.")]
Alpha = Annotated[str, Option(metavar="SHARE", help="How often equal arms may get a winner.")]
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def pairs(items: Iterable[str] | None, option: str) -> dict[str, str]:
    """NAME=VALUE arguments. A value may itself hold '='."""
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, value = item.partition("=")
        if not equals:
            raise SuiteError(f"{option} takes NAME=VALUE, not {shown(item)}.")
        if found.setdefault(name, value) != value:
            raise SuiteError(f"{option} gives {shown(name)} twice, with different values.")
    return found


def number(text: str, option: str) -> float:
    """'0.05' or '5%'."""
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise SuiteError(f"{option} takes a number, not {shown(text)}.") from None


def numbers(items: Iterable[str] | None, option: str) -> dict[str, float]:
    """NAME=NUMBER arguments."""
    return {name: number(value, option) for name, value in pairs(items, option).items()}


def protect(inputs: Sequence[Path | None], *outputs: Path | None) -> None:
    """Refuse to write over an input, or to write two things to one file."""
    taken = {path.resolve() for path in inputs if path}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise SuiteError(f"{output} is already used by this command. Write to another file.")
        for folder in (path for path in inputs if path and not os.path.isfile(path)):
            from suite.data.sources.parquet import refuse_overwrite

            refuse_overwrite(folder, output)
        taken.add(output.resolve())


def finish(
    result: Any, data: Mapping[str, object], as_json: bool, report: Path | None, tables: Sequence[Any] = ()
) -> None:
    """Write the report, then print ``data`` for programs, or the result and any further tables for people."""
    if report:
        result.report(report)
    listed = (table.to_string(index=False, max_rows=40, float_format="{:.4g}".format) for table in tables)
    say(
        "" if as_json else "\n\n".join([repr(result), *listed, *([f"Report: {report}"] if report else [])]),
        data,
        as_json,
    )


def say(text: str, data: Mapping[str, object], as_json: bool) -> None:
    """Print the ``text`` for people, or the ``data`` for programs."""
    text = json.dumps(plain(data), indent=2, allow_nan=False) if as_json else _CONTROL_CHARACTERS.sub("?", text)
    print(text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8"))


def plain(value: Any) -> Any:
    """A value as JSON holds it. A DataFrame becomes a list of rows."""
    if hasattr(value, "columns"):
        return plain(value.reset_index(drop=not any(value.index.names)).to_dict("records"))
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.date().isoformat() if hasattr(value, "date") else value
