"""A choice's features, and the row of numbers that a model sees.

A number is one term. A label has a term for each category, and one more that unseen and empty labels share.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from suite.bandits import inputs
from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import Label, as_list, fold, label, match

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.data.table.columns import Columns

Features: TypeAlias = "Mapping[str, Label] | Sequence[Label] | pd.Series | Array | None"
Categories: TypeAlias = Mapping[str, Sequence[Label]]
Labels: TypeAlias = tuple[str | None, ...]  # Those of one choice, as the log shows them.
LOG_COLUMNS = ("id", "arm", "propensity", "reward", "received", "status", "time")
MOST_FEATURES = 200
MOST_TERMS = 300
MOST_REMEMBERED = 10_000  # Spellings of labels.
OTHER = "(other)"


class Contexts(NamedTuple):
    """Many choices' features: a row of terms for each, and its labels."""

    terms: Array
    labels: Sequence[Labels]


def checked_names(features: Sequence[str]) -> tuple[str, ...]:
    """Distinct names that a log has room for."""
    names = tuple(as_list(features))
    if any(not isinstance(name, str) for name in names):
        raise SuiteError(f"features must be names, such as ['age', 'mobile'], not {shown(features)}.")
    if len({*names}) < len(names) or any(fold(name) in LOG_COLUMNS for name in names):
        raise SuiteError(f"The features {listing(names)} must differ from each other and from {listing(LOG_COLUMNS)}.")
    if len(names) > MOST_FEATURES:
        raise TooLarge(f"There are {len(names):,} features. The limit is {MOST_FEATURES}.")
    return tuple(map(str, names))


def checked_categories(categories: Categories | None, names: Sequence[str]) -> dict[str, tuple[str, ...]] | None:
    """Each label feature's distinct categories, as text and in the features' order."""
    if categories is not None and not isinstance(categories, Mapping):
        raise SuiteError(f"categories must be a dict such as {{'device': ['ios', 'web']}}, not {shown(categories)}.")
    found = {}
    for name, given in (categories or {}).items():
        texts = [_text(value) for value in as_list(given)]
        if isinstance(given, set | frozenset):
            texts.sort(key=str)  # A set's order differs between processes, which must agree on the terms.
        if isinstance(given, str) or not texts or None in texts or len({*texts}) < len(texts):
            raise SuiteError(f"The categories of {shown(name)} must be a list of distinct labels, not {shown(given)}.")
        found[match(name, names, "feature", "in categories")] = tuple(map(str, texts))
    if (terms := len(names) + sum(map(len, found.values()))) > MOST_TERMS:
        raise TooLarge(
            f"The features and their categories make {terms:,} terms. The limit is {MOST_TERMS}: list only the common "
            "categories, and the rest will share one term."
        )
    return {name: found[name] for name in names if name in found} or None


class Coding:
    """The numbers come first among the terms, and then each label's categories."""

    def __init__(self, names: Sequence[str], categories: Mapping[str, Sequence[Label]] | None = None) -> None:
        self.names = tuple(names)
        self.categories = {name: tuple(map(label, values)) for name, values in (categories or {}).items()}
        self.numeric = tuple(name for name in names if name not in self.categories)
        self.terms, self._starts = list(self.numeric), []
        for name, values in self.categories.items():
            self._starts.append(len(self.terms))
            self.terms += [f"{name}={value}" for value in (*values, OTHER)]
        self.width = len(self.terms)
        self._picked = itemgetter(*self.names) if len(self.names) > 1 else partial(_values, self.names)

    def row(self, context: Features) -> tuple[Array | None, Labels]:
        """One choice's features, by name or in order, as a matrix of one row and its labels."""
        if not self.names:
            if context is not None:
                raise SuiteError("This strategy takes no context. Use LinearThompson(features) for one that does.")
            return None, ()
        if type(context) is dict and not self.categories:
            try:  # The usual case, in as few steps as can be. Any fault is named below.
                if math.hypot(*(plain := self._picked(context))) <= inputs.LARGEST:
                    return np.array(plain, float, ndmin=2), ()
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        values = self._in_order(context)
        if not self.categories:
            return np.array(_numbers(self.names, values), float, ndmin=2), ()
        given, row, labels = dict(zip(self.names, values, strict=True)), np.zeros((1, self.width)), []
        row[0, : len(self.numeric)] = np.array(_numbers(self.numeric, [given[name] for name in self.numeric]), float)
        for start, (name, known) in zip(self._starts, self.categories.items(), strict=True):
            at, text = _placed(known, _text(given[name]))
            row[0, start + at] = 1
            labels.append(text)
        return row, tuple(labels)

    def require_room(self, **used: object) -> None:
        """Refuse an argument whose column in the log is taken by a feature."""
        for name, value in used.items():
            if value is not None and name in self.names:
                raise SuiteError(f"A feature is named {shown(name)}, so the log has no column for {name}=.")

    def _in_order(self, context: Features) -> Sequence[Label]:
        if type(context) is dict and all(map(context.__contains__, self.names)):
            return _values(self.names, context)
        if isinstance(context, Mapping | pd.Series):
            keys = list(context.keys())
            return [context[match(name, keys, "feature", "among the context's keys")] for name in self.names]
        values = context.tolist() if isinstance(context, np.ndarray) else context
        if not isinstance(values, list | tuple) or len(values) != len(self.names):
            what = "a value" if self.categories else "a number"
            raise SuiteError(f"The context must give {what} for each of {listing(self.names)}, not {shown(context)}.")
        return values

    def values(self, row: Array, labels: Labels) -> list[Label]:
        """The reverse of ``row``: the features in their order."""
        given = dict(zip((*self.numeric, *self.categories), (*row[0, : len(self.numeric)].tolist(), *labels)))  # noqa: B905
        return [given[name] for name in self.names]

    def columns(self, contexts: Contexts) -> dict[str, Array | Sequence[str | None]]:
        """The features as a table has them."""
        found: dict[str, Array | Sequence[str | None]] = dict(zip(self.numeric, contexts.terms.T, strict=False))
        found |= {name: [labels[at] for labels in contexts.labels] for at, name in enumerate(self.categories)}
        return {name: found[name] for name in self.names}

    def read(
        self,
        table: TableLike,
        labels: Sequence[str],
        numbers: Sequence[str],
        gaps: Sequence[str] = (),
        optional: Sequence[str] = (),
    ) -> Columns:
        """A table's features, beside some other columns."""
        labels, numbers = [*labels, *self.categories], [*numbers, *self.numeric]
        return inputs.read(table, labels, numbers, [*gaps, *self.categories], optional)

    def rows(self, table: Columns) -> Contexts:
        """The features of a table that ``read`` gave."""
        terms, labels = np.zeros((len(table), self.width)), []
        for at, name in enumerate(self.numeric):
            terms[:, at] = table.numbers[name]
        for start, (name, known) in zip(self._starts, self.categories.items(), strict=True):
            column = table.labels[name]
            places, texts = zip(*map(partial(_placed, known), map(_text, [*column.spellings, None])), strict=True)
            terms[np.arange(len(table)), start + np.array(places)[column.codes]] = 1
            labels.append(np.array(texts, object)[column.codes].tolist())
        return Contexts(terms, list(zip(*labels, strict=True)) or [()] * len(table))


def categories_in(table: TableLike, names: Iterable[str]) -> dict[str, list[Label]]:
    """Of these columns, those that hold labels, each with its categories."""
    from suite.data import Wanted
    from suite.data.encoding.labels import factorize
    from suite.data.parsing.numbers import holds_labels
    from suite.data.table import reading

    names = list(names)
    if isinstance(table, pd.DataFrame):
        numeric = {name for name, kind in table.dtypes.items() if kind.kind in "biuf"}
        names = [name for name in names if name not in numeric]
    columns = reading.read(table, Wanted(names, glance=True)).labels if names else {}
    labelled = {name: x for name, x in columns.items() if x.declared or holds_labels(x.values)}
    return {name: factorize(column)[0] for name, column in labelled.items()}


def _values(names: Sequence[str], context: Mapping[str, Any]) -> list[Any]:
    return [context[name] for name in names]


def _numbers(names: Sequence[str], values: Sequence[Label]) -> Sequence[Label]:
    try:
        if math.hypot(*values) <= inputs.LARGEST:  # type: ignore[arg-type]  # One call checks them all.
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    for name, value in zip(names, values, strict=True):
        if isinstance(value, str):
            raise SuiteError(
                f"The feature {shown(name)} must be a finite number, not {shown(value)}. If it is a label, list its "
                "categories in the strategy's categories=."
            )
        if abs(finite(value, f"The feature {shown(name)}")) > inputs.LARGEST:
            raise SuiteError(f"The feature {shown(name)} must be {inputs.RULES['real']}, not {shown(value)}.")
    return values


def _text(value: object) -> str | None:
    """A label as text, or None if it is empty."""
    if not isinstance(value, str):
        if not pd.api.types.is_scalar(value):
            raise SuiteError(f"A label must be text or a number, not {shown(value)}.")
        if pd.isna(value):
            return None
    return label(value).strip().encode(errors="replace").decode() or None  # No table can hold half a character.


@lru_cache(MOST_REMEMBERED)
def _placed(known: tuple[str, ...], text: str | None) -> tuple[int, str | None]:
    """A label's term among its feature's, and its spelling for the log."""
    if text is not None and text not in known:
        from suite.data.encoding.labels import near

        text = label(alike[0]) if len(alike := near(text, known)) == 1 else text
    return known.index(text) if text in known else len(known), text
