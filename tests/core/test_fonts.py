import base64
import re
from xml.etree import ElementTree

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.text import Text

from suite import prob
from suite.core import fonts

LABELS = ["東京<b>", "서울"]
CHAIN = prob.MarkovChain([[0.5, 0.5], [0.2, 0.8]], LABELS)


@pytest.fixture
def font(tmp_path):
    """A font with nothing but the labels' characters, each blank."""
    builder, names = FontBuilder(1000), [".notdef", "blank"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap(dict.fromkeys(map(ord, "".join(LABELS)), "blank"))
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Blank", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path := str(tmp_path / "blank.ttf"))
    return path


def test_an_installed_font_draws_the_labels(monkeypatch, font):
    monkeypatch.setattr(fonts, "_installed", lambda: [font])
    texts = [text for text in CHAIN.stationary().plot().findobj(Text) if text.get_text() in LABELS]
    assert texts and {text.get_fontproperties().get_file() for text in texts} == {font}


def test_with_no_font_a_report_leaves_them_to_the_browser(monkeypatch, tmp_path):
    monkeypatch.setattr(fonts, "_installed", list)
    page = CHAIN.report(tmp_path / "r.html").read_text(encoding="utf-8")
    picture = ElementTree.fromstring(base64.b64decode(re.search(r'svg\+xml;base64,([^"]+)', page)[1]))
    assert {text.text for text in picture.iterfind("{*}text")} == set(LABELS)
