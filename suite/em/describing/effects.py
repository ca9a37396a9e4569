"""The probability of each class, or of each move, along each covariate."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.figures import canvas, colour, name_rows, short
from suite.em.describing import plots
from suite.em.describing.intervals import bounded
from suite.em.models.components import Components
from suite.em.models.covariates import Logit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS, MOST_LABELS, POINTS = 12, 20, 60


class Course(NamedTuple):
    """``values`` are ends x origins x k x places. The ``places`` are numbers, or else the covariate's ``labels``."""

    name: str
    places: Array
    labels: tuple[str, ...]
    values: Array


def courses(logit: Logit, drawn: list[Logit], level: float) -> list[Course]:
    """One for each covariate, with the others at their averages."""
    found, at = [], 1
    for name, states in list(logit.covariates.items())[:MOST_PANELS]:
        own = slice(at, at := at + (1 if states is None else len(states) - 1))
        labels = (states or ())[:MOST_LABELS]
        design = np.zeros((len(logit.scales), len(labels) or POINTS))
        design[0] = 1
        if states is None:
            design[own] = np.linspace(logit.bounds[0, own.start], logit.bounds[1, own.start], POINTS)
            places = design[own.start] * logit.scales[own] + logit.centres[own]
        else:
            places = np.arange(len(labels))
            design[own] = (np.eye(len(states))[1:, places] - logit.centres[own, None]) / logit.scales[own, None]
        draws = np.array([x.chances(design) for x in drawn]) if drawn else None
        found.append(Course(name, places, labels, bounded(logit.chances(design), draws, level)))
    return found


def plot(model: Components, drawn: list[Logit], level: float) -> Figure:
    """A panel for each covariate and, in a chain, for each state that can be left."""
    logit = model._needed_logit()
    moves = logit.allowed & ~np.eye(model.k, dtype=bool) if len(logit.allowed) > 1 else logit.allowed
    origins = np.flatnonzero(moves.any(axis=1)) if moves.any() else np.arange(1)
    panels = [(course, origin) for course in courses(logit, drawn, level) for origin in origins][:MOST_PANELS]
    across = min(len(panels), len(origins) if 1 < len(origins) <= 3 else 2)
    with canvas(math.ceil(len(panels) / across), across, height=3.4 if across == 1 else 2.9) as (figure, axes):
        for axis, (course, origin) in zip(axes, panels, strict=False):
            _draw(axis, course, int(origin), np.flatnonzero(moves[origin]), len(moves) > 1)
        for axis in axes[len(panels) :]:
            axis.remove()
        plots.legend(figure, [str(j) for j in range(model.k)], "to state" if len(moves) > 1 else model.noun)
        if len(panels) < (whole := len(logit.covariates) * len(origins)):
            figure.suptitle(f"The first {len(panels)} of {whole} panels")
    return figure


def _draw(axis: Axes, course: Course, origin: int, classes: Array, chain: bool) -> None:
    for at, j in enumerate(classes):
        estimate, *ends = course.values[:, origin, j]
        if course.labels:
            places = course.places + 0.6 * ((at + 0.5) / len(classes) - 0.5)
            axis.scatter(estimate, places, s=24, color=colour(j), linewidths=0, zorder=3)
            if ends:
                axis.hlines(places, ends[0], ends[1], color=colour(j), linewidth=1.4)
        else:
            axis.plot(course.places, estimate, color=colour(j))
            if ends:
                axis.fill_between(course.places, ends[0], ends[1], color=colour(j), alpha=0.2, linewidth=0)
    what, limits = ("probability of the move", (0, None)) if chain else ("probability", (0, 1))
    if course.labels:
        name_rows(axis, course.labels, 18)
        axis.set(ylabel=short(course.name), xlabel=what, xlim=limits)
    else:
        axis.set(xlabel=short(course.name), ylabel=what, ylim=limits, xlim=course.places[[0, -1]])
        axis.locator_params(axis="x", nbins=6)
    axis.set_title(f"From state {origin}" * chain)
