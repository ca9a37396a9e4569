"""Telling the control from the arms' names."""

import re
from collections.abc import Sequence

from suite.core.names import Label, fold, label

WORDS = ("control", "contrôle", "ctrl", "baseline", "holdout", "original", "old")
WHOLE_NAMES = ("off", "none", "false", "0", "a")
TREATMENT_WORDS = {"treatment", "treated", "variant", "test", "new", "no", "off"}


def find_control(arms: Sequence[Label]) -> tuple[Label, bool]:
    """The likeliest control, and whether its name leaves no doubt."""
    words = {arm: _words(arm) for arm in arms}
    clues = (
        [arm for arm in arms if fold(arm) == WORDS[0]],
        list(dict.fromkeys(arm for word in WORDS for arm in arms if word in words[arm])),
        [arm for arm in arms if fold(arm) in WHOLE_NAMES],
        [arm for arm in arms if _lacks_what_all_others_have(words[arm], [words[x] for x in arms if x != arm])],
    )
    for found in clues:
        if len(found) == 1:
            return found[0], True
    plain = [arm for arm in arms if not TREATMENT_WORDS.intersection(words[arm])]
    return next(arm for found in (*clues, plain, arms) for arm in found), False


def _words(arm: Label) -> list[str]:
    """'oldPage_2' is old, page and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label(arm)).casefold())


def _lacks_what_all_others_have(own: list[str], others: list[list[str]]) -> bool:
    """'No E-Mail' beside 'Mens email'."""
    thing = "".join(own[1:])
    return own[:1] == ["no"] and bool(thing) and all(thing in "".join(other) for other in others)
