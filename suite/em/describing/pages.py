"""A fit in the form in which people read it: the table in a terminal, and the sections of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import shown
from suite.core.figures import short
from suite.em.describing import plots, profiles, tables
from suite.em.describing.intervals import Draws, folded, worded
from suite.em.describing.profiles import Feature
from suite.em.models.chain import Chain
from suite.em.models.components import Components
from suite.report import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.95
MOST_LINES, MOST_PROFILED, MOST_MOVES = 20, 60, 12
BRACKETS = " Brackets hold 95% intervals."
SHARES = ("weight", "probability", "initial", "transition")


def overview(model: Components, draws: Draws, found: Sequence[Feature]) -> tuple[pd.DataFrame, str]:
    """A column for each class and a row for each parameter that there is room for, and a note on any others."""
    known = tables.blocks(model, draws, LEVEL)
    spreads = dict(zip(known["sd"].terms, np.moveaxis(known["sd"].values, 2, 0), strict=True)) if "sd" in known else {}
    kept = profiles.most_telling(found, MOST_LINES * len(found) // (len(found) + len(spreads)))
    rows = [("weight", worded(known["weight"].values[:, :, 0], True))] if "weight" in known else []
    for x in kept:
        kind = "" if x.label is not None else " mean" if x.column in spreads else " rate"
        rows.append((short(x.name, 36) + kind, worded(x.values, x.label is not None)))
        if x.column in spreads:
            rows.append((f"{short(x.name, 36)} sd", worded(spreads[x.column])))
    if "transition" in known and 1 < model.k <= MOST_MOVES:
        rows += _rows("transition", known["transition"])
    note = f"These are the {len(kept)} most telling of {len(found):,} means and labels." * (len(kept) < len(found))
    return _by_class(model, rows), note


def _rows(kind: str, block: tables.Block) -> list[tuple[str, list[str]]]:
    names = [x if kind == "transition" else f"{x} {kind}".strip() for x in block.terms[:MOST_PROFILED]]
    return [(name, worded(block.values[:, :, at], kind in SHARES)) for at, name in enumerate(names)]


def _by_class(model: Components, rows: Sequence[tuple[str, list[str]]], title: str | None = None) -> pd.DataFrame:
    names = pd.Index([name for name, _ in rows], name=title)
    return pd.DataFrame([cells for _, cells in rows], names, [f"{model.noun} {j}" for j in range(model.k)])


def classes(model: Components, sizes: pd.DataFrame | None, entropy: float, figures: Mapping[str, Figure]) -> Section:
    """How large each class is, and how cleanly rows are assigned."""
    noun, row, text = model.noun, "step" if isinstance(model, Chain) else "row", ""
    if not np.isnan(entropy):
        text = (
            f"Each {row} is assigned to its likeliest {noun}, and the average probability says how sure that is. "
            f"The relative entropy is {entropy:.2f}, where 1 means that no {row} is in doubt."
        )
    return Section(f"The {noun}s", text, None if sizes is None else size_table(model, sizes), figures)


def size_table(model: Components, sizes: pd.DataFrame) -> pd.DataFrame:
    """The sizes, for reading."""
    forms = {"share": "{:.3f}", "expected rows": "{:,.1f}", "average probability": "{:.3f}"}
    table = _formatted(folded(sizes, ("share",)), forms)
    return table.rename(columns=lambda name: name.replace("rows", "steps")) if isinstance(model, Chain) else table


def profile(model: Components, draws: Draws, found: Sequence[Feature]) -> list[Section]:
    """Each class beside the others: in words and a picture, and then in numbers."""
    kept, layout, sections = profiles.most_telling(found, MOST_PROFILED), model._layout, []
    if model.k > 1 and len(found) > 1:
        figure, caption = profiles.plot(model, found), f"The profile of each {model.noun}."
        if figure.legends:
            caption += " A grey line marks the overall value." + " Coloured lines are 95% intervals." * bool(draws)
        marks = pd.DataFrame({"stands out for": [profiles.marks(found, j) for j in range(model.k)]}, model._index)
        sections.append(Section("What sets them apart", "", marks, {caption: figure}))
    kinds = ["each column's mean"] * bool(layout.numbers) + ["each label's probability"] * bool(layout.states)
    text = f"The table has {' and '.join(kinds)} within a {model.noun}." + BRACKETS * bool(draws)
    if len(kept) < len(found):
        text += f" It shows the {len(kept)} most telling of {len(found):,}, and fit.profiles() has them all."
        kept.sort(key=lambda x: -x.telling)
    return [*sections, Section("Profiles", text, profiles.side_by_side(kept, model.noun))]


def spreads(model: Components, draws: Draws) -> list[Section]:
    """The Gaussian columns' standard deviations and correlations."""
    known = tables.blocks(model, draws, LEVEL) | tables.correlations(model, draws, LEVEL)
    kinds = [kind for kind in ("sd", "correlation") if kind in known]
    if not (rows := [row for kind in kinds for row in _rows(kind, known[kind])]):
        return []
    text = "fit.parameters() has those that are not shown." * (len(rows) < sum(len(known[x].terms) for x in kinds))
    return [Section(f"The spread within each {model.noun}", text, _by_class(model, rows, "column"))]


def moves(model: Chain, draws: Draws, dwell_times: pd.DataFrame) -> list[Section]:
    """The transitions and the dwell times."""
    known = tables.blocks(model, draws, LEVEL)
    cells = [worded(x, True) for x in np.moveaxis(known["transition"].values, 1, 0)]
    table = pd.DataFrame(cells, model._index.rename("from state"), known["transition"].terms)
    table["initial"] = worded(known["initial"].values[:, :, 0], True)
    average = " With covariates, these rest on the average transitions over the fit's steps." * bool(model.logit)
    text = "The probability of each state at the next step, and of starting in each." + average
    stays = "The expected stay, in steps, and the long-run share follow from the transitions." + average
    stays += " The spells are those of the most probable path, cut short where a sequence ends." * (
        "spells" in dwell_times
    )
    stays += " A state with a stay of 'inf' is never left." * bool(np.isinf(dwell_times["expected stay"]).any())
    return [Section("Transitions", text, table), Section("Dwell times", stays, stay_table(dwell_times))]


def stay_table(dwell_times: pd.DataFrame) -> pd.DataFrame:
    """The dwell times, for reading."""
    return _formatted(folded(dwell_times, ("long-run share",)), {"mean spell": "{:,.1f}"})


def covariates(model: Components, coefficients: pd.DataFrame, figure: Figure) -> Section:
    """The coefficients, and what they are against."""
    logit = model._needed_logit()
    text = "A coefficient is the change in the log odds of a component against component 0, for one unit of its term."
    if isinstance(model, Chain):
        text = "A coefficient is the change in the log odds of a move against staying, for one unit of its term."
        others: Array = np.flatnonzero(logit.baselines != np.arange(model.k))
        text += "".join(
            f" State {i} can't stay, so its moves are against that to {logit.baselines[i]}." for i in others
        )
    text += "".join(f" Labels of {shown(x)} are against {shown(own[0])}." for x, own in logit.covariates.items() if own)
    drawn = "low" in coefficients
    if drawn and coefficients[["low", "high"]].eq(coefficients["estimate"], axis=0).any(axis=None):
        text += " Where an estimate is at the end of its interval, the data give its sign but not its size."
    caption = "The probabilities along each covariate" + ", with the others at their averages" * (
        len(logit.covariates) > 1
    )
    table = coefficient_table(coefficients)
    return Section("Covariates", text + BRACKETS * drawn, table, {caption + "." + " Bands hold 95%." * drawn: figure})


def coefficient_table(coefficients: pd.DataFrame) -> pd.DataFrame:
    """The coefficients, for reading. An intercept gives odds, not a ratio of them."""
    logs = coefficients.filter(["estimate", "low", "high"]).to_numpy()
    table = pd.DataFrame({"log odds": [worded(x[:, None], least=2)[0] for x in logs]}, coefficients.index)
    if "sd" in coefficients:
        table["sd"] = [f"{x:#.2g}".rstrip(".") for x in coefficients["sd"]]
    terms, ratios = coefficients.index.get_level_values("term"), coefficients.filter(like="odds").to_numpy()
    table["odds ratio"] = [_ratio(*x) * (term != terms[0]) for term, x in zip(terms, ratios, strict=True)]
    return table


def _ratio(*values: float) -> str:
    """An odds ratio may have any size, as when a class has no rows with some label."""
    if all(0.1 <= x < 100 for x in values):
        return worded(np.array(values)[:, None], least=2)[0]
    estimate, *ends = (f"{x:.3g}" for x in values)
    return estimate + f" ({' to '.join(ends)})" * bool(ends)


def unbroken(section: Section) -> Section:
    """With each interval kept on one line, so that a narrow cell wraps between the estimate and its bracket."""
    if section.table is None:
        return section
    return replace(section, table=section.table.replace(r"(\(\S*\d) to (\S+\))$", "\\1\xa0to\xa0\\2", regex=True))


def residuals(model: Chain, checks: Sequence[Check], figure: Figure) -> Section:
    """The check's finding, and its plots."""
    text = "A residual compares an observation with what the steps before it predict. "
    caption = "If the model is right, about 95% of the bars stay within the grey bands"
    caption += ", and the points lie along the line." if model._layout.numbers else "."
    return Section(
        "Residuals", text + "".join(x.message for x in checks if x.name == "residuals"), None, {caption: figure}
    )


def statistics(candidates: pd.DataFrame, k: int) -> Section:
    """The fit's figures, with those of any other k."""
    text = "Lower is better for BIC, AIC and ICL."
    if "icl" in candidates:
        text += (
            " ICL adds to BIC a penalty for doubtful assignments. 'Found best' counts the starts that reached the fit."
        )
    else:
        text = "Lower is better for BIC."
    text += " A fit is sound if neither the collapse check nor the merging check failed."
    several = len(candidates) > 1
    figures = {"BIC chooses among the sound fits.": plots.criteria(candidates, k)} if several else {}
    return Section("The choice of k" if several else "Fit statistics", text, candidate_table(candidates), figures)


def candidate_table(candidates: pd.DataFrame) -> pd.DataFrame:
    """The candidates, with the digits that papers give."""
    forms = {"log_likelihood": "{:,.3f}", "bic": "{:,.1f}", "aic": "{:,.1f}", "icl": "{:,.1f}", "entropy": "{:.3f}"}
    table = _formatted(candidates, forms)
    return table.rename(columns=lambda name: name.upper() if len(name) == 3 else name.replace("_", " "))


def _formatted(table: pd.DataFrame, forms: Mapping[str, str]) -> pd.DataFrame:
    names = [name for name in forms if name in table and table[name].dtype.kind == "f"]
    return table.assign(**{name: ["" if np.isnan(x) else forms[name].format(x) for x in table[name]] for name in names})
