"""The bridge to Matplotlib: finishing a figure, and turning it into a picture. Import it inside `exclusive`."""

import io

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.text import Text

from suite.core.fonts import choose_fonts
from suite.core.quiet import exclusive

TITLE_SIZE = 11
DPI = 110


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook, which Matplotlib's own does only once pyplot is in use."""

    def _repr_png_(self) -> bytes:
        return png(self)


def finish(figure: Figure) -> None:
    """Give legends and texts the shared look, once everything is drawn."""
    for legend in figure.findobj(Legend):
        legend.set_frame_on(False)
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)  # '$10 - $20' is a label, not a formula.
    usual = FontProperties(size=rcParams["axes.titlesize"]).get_size()
    for axis in figure.axes:
        for child in axis.get_children():
            if isinstance(child, Text) and child not in axis.texts and child.get_fontsize() == usual:
                child.set_fontsize(TITLE_SIZE)
    choose_fonts(figure)


def png(figure: Figure) -> bytes:
    """The figure as a picture."""
    buffer = io.BytesIO()
    with exclusive():
        figure.savefig(buffer, format="png", dpi=DPI, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()
