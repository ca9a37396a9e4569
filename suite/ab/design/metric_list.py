"""The metrics of an analysis with their settings, as given in a call or in TOML files."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from suite.ab.design.events import EventMetric
from suite.core.errors import SuiteError, TooLarge, shown, unknown
from suite.core.files import FilePath, readable
from suite.core.names import as_list, fold, label

Given: TypeAlias = str | EventMetric | os.PathLike[str]
OF_EVENTS = ("aggregate", "column", "where", "window", "after", "otherwise")
SETTINGS = ("guardrail", "lower_is_better", "higher_is_better", "cap", "model")
LEFT_OUT = "skip"  # TOML has no None.
MAX_BYTES = 2**20


def name_of(metric: str | EventMetric) -> str:
    return metric if isinstance(metric, str) else metric.name


@dataclass
class MetricList:
    """``settings`` has what the files say under each of ``SETTINGS``, by metric."""

    metrics: dict[str, str | EventMetric] = field(default_factory=dict)
    covariates: dict[str, str | EventMetric] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=lambda: {key: {} for key in SETTINGS})

    @classmethod
    def of(cls, metrics: Given | Iterable[Given], covariates: Given | Iterable[Given]) -> MetricList:
        found = cls()
        for given, known in ((metrics, found.metrics), (covariates, found.covariates)):
            for item in as_list(given):
                if isinstance(item, os.PathLike) or (isinstance(item, str) and item.lower().endswith(".toml")):
                    found._read(item)
                else:
                    _add(known, item if isinstance(item, EventMetric) else label(item))
        if not found.metrics:
            raise SuiteError("Name at least one metric.")
        for name in (x for x, own in found.covariates.items() if found.metrics.get(x, own) != own):
            raise SuiteError(f"A metric and a covariate are both named {shown(name)}. Rename one.")
        return found

    def marked(self, key: str, given: bool | str | Iterable[str] | None) -> list[str]:
        """The metrics that the call or a file marks as better one way."""
        named = [*self.metrics][: int(given)] if isinstance(given, bool) else as_list(given)
        other = self.settings["higher_is_better" if key == "lower_is_better" else "lower_is_better"]
        return [*named, *(x for x, on in self.settings[key].items() if on), *(x for x, on in other.items() if not on)]

    def _read(self, path: FilePath) -> None:
        if (file := readable(path)).stat().st_size > MAX_BYTES:
            raise TooLarge(f"A list of metrics is at most {MAX_BYTES >> 20} MB, and {file} is larger.")
        try:
            document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise SuiteError(f"Can't read {file} as TOML, which is UTF-8 text: {error}") from error
        for heading, entries in document.items():
            if (kind := fold(heading).removesuffix("s")) not in ("metric", "covariate"):
                raise unknown("heading", heading, ["metric", "covariate"], f"in {file}")
            for at, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
                try:
                    self._enter({"name": entry} if isinstance(entry, str) else entry, kind)
                except SuiteError as error:
                    raise type(error)(f"In {kind} {at} of {file}: {error}") from error

    def _enter(self, entry: object, kind: str) -> None:
        keys = {fold(x).replace("-", "_"): y for x, y in entry.items()} if isinstance(entry, Mapping) else {}
        if not isinstance(name := keys.pop("name", None), str):
            raise SuiteError(f'Each starts with a line [[{kind}]], and has a name such as name = "revenue".')
        allowed = [*OF_EVENTS, *SETTINGS * (kind == "metric")]
        for key, value in keys.items():
            if key not in allowed:
                raise unknown("key", key, allowed)
            if key.endswith("is_better") and not isinstance(value, bool):
                raise SuiteError(f"{key} is true or false, not {shown(value)}.")
            if key in SETTINGS:
                self.settings[key][name] = _share(value)
        parts: dict[str, Any] = {key: value for key, value in keys.items() if key in OF_EVENTS}
        parts |= {"otherwise": None} if parts.get("otherwise") == LEFT_OUT else {}
        _add(self.metrics if kind == "metric" else self.covariates, EventMetric(name, **parts) if parts else name)


def _share(value: object) -> object:
    """'2%' as 0.02. Whatever else it is gets checked where it is used."""
    is_percent = isinstance(value, str) and value.endswith("%") and value[:-1].strip().replace(".", "", 1).isdecimal()
    return float(str(value)[:-1]) / 100 if is_percent else value


def _add(known: dict[str, str | EventMetric], metric: str | EventMetric) -> None:
    """A bare name stands for the event metric of that name, so naming one first lets it decide."""
    before = known.setdefault(name := name_of(metric), metric)
    if isinstance(before, str):
        known[name] = metric
    elif isinstance(metric, EventMetric) and metric != before:
        raise SuiteError(f"Two different metrics are named {shown(name)}. Rename one.")
