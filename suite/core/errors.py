"""The exceptions, and the wording that refusals share."""

from collections.abc import Iterable
from numbers import Number

from suite.core.addresses import masked


class SuiteError(ValueError):
    """A refusal. Its message gives the offending value, where it is, and what would work."""


class ImpossibleEvidence(SuiteError):
    """The evidence has been proved to have no probability under the model."""


class TooLarge(SuiteError):
    """The job is past a limit of size or time for this method. Another method, or a smaller job, may succeed."""


class NotApplicable(SuiteError):
    """The method doesn't suit this model or this data, though the input is valid."""


def shown(value: object) -> str:
    """A value as a message quotes it: short, and with no control characters and no password."""
    if isinstance(value, tuple):  # In a row of a MultiIndex, NumPy's numbers would show their types.
        value = tuple(x.item() if isinstance(x, Number) and hasattr(x, "item") else x for x in value)
    text = repr(masked(str(value)[:10_000])) if isinstance(value, str) else masked(str(value)[:10_000])
    return text if len(text) <= 80 else text[:77] + "..."


def listing(values: Iterable[object], most: int = 20) -> str:
    """The first few values, and how many more there are."""
    items = list(values)
    text = ", ".join(shown(item) for item in items[:most])
    return text + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: float, noun: str) -> str:
    """'1 row' or '2,500 rows'."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def unknown(what: str, value: object, choices: Iterable[object], where: str = "") -> SuiteError:
    """The refusal of a name that isn't among the choices, with the nearest one."""
    from difflib import get_close_matches

    valid = list(choices)
    folded = {str(choice).casefold(): choice for choice in valid}
    near = get_close_matches(str(value).casefold()[:200], folded, n=1)
    hint = f" Did you mean {shown(folded[near[0]])}?" if near else ""
    return SuiteError(f"Unknown {what} {shown(value)}{where and ' ' + where}.{hint} The choices are {listing(valid)}.")
