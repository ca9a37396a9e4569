"""Drawing labels whose characters Matplotlib's own font lacks, such as Chinese, Japanese and Korean ones."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.text import Text

MOST_FONTS = 2000
PLAIN_STYLES = ("regular", "book", "normal", "medium")


def choose_fonts(figure: Figure) -> list[Text]:
    """Give each such text an installed font that has its characters. The texts that none can draw are returned."""
    from matplotlib.font_manager import findfont
    from matplotlib.text import Text

    for axes in figure.axes:  # Ticks get their texts only when asked.
        axes.get_xticklabels(), axes.get_yticklabels()
    left = []
    for text in (text for text in figure.findobj(Text) if not text.get_text().isascii()):
        needed = {ord(character) for character in text.get_text() if not character.isspace()}
        if not needed <= _characters(findfont(text.get_fontproperties())):
            if path := next((path for path in _installed() if needed <= _characters(path)), None):
                text.get_fontproperties().set_file(path)
            else:
                left.append(text)
    return left


@cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(path).get_charmap())


@cache
def _installed() -> list[str]:
    """The machine's fonts, plain sans-serif ones first. Matplotlib's own list misses any that came after it."""
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    ranked = []
    for path in findSystemFonts()[:MOST_FONTS]:
        with suppress(OSError, RuntimeError):
            # A last-resort font claims every character, and draws each as a box.
            if (font := FT2Font(path)).scalable and "lastresort" not in font.family_name.replace(" ", "").lower():
                ranked.append((font.style_name.lower() not in PLAIN_STYLES, "Serif" in font.family_name, path))
    return [path for *_, path in sorted(ranked)]
