"""A fit in the form in which people read it: the table in a terminal, and the sections of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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


def classes(
    model: Components,
    sizes: pd.DataFrame | None,
    found: Sequence[Feature],
    entropy: float,
    figures: Mapping[str, Figure],
) -> Section:
    """How large each class is, what marks it, and how cleanly rows are assigned."""
    noun, rows = model.noun, "steps" if isinstance(model, Chain) else "rows"
    table = pd.DataFrame(index=model._index) if sizes is None else folded(sizes.round({"expected rows": 1}), ("share",))
    table = table.round(3).rename(columns=lambda name: name.replace("rows", rows))
    if model.k > 1:
        table["stands out for"] = [profiles.marks(found, j) for j in range(model.k)]
    text = ""
    if not np.isnan(entropy):
        text = (
            f"Each {rows[:-1]} is assigned to its likeliest {noun}, and the average probability says how sure that is. "
            f"The relative entropy is {entropy:.2f}, where 1 means that no {rows[:-1]} is in doubt."
        )
    return Section(f"The {noun}s", text, table if table.shape[1] else None, figures)


def profile(model: Components, draws: Draws, found: Sequence[Feature]) -> Section:
    """Each class beside the others."""
    kept = profiles.most_telling(found, MOST_PROFILED)
    kinds = ["each column's mean"] * bool(model._layout.numbers) + ["each label's probability"] * bool(
        model._layout.states
    )
    text = f"The table has {' and '.join(kinds)} within a {model.noun}." + BRACKETS * bool(draws)
    if len(kept) < len(found):
        text += f" It shows the {len(kept)} most telling of {len(found):,}, and fit.profiles() has them all."
        kept.sort(key=lambda x: -x.telling)
    caption = f"The profile of each {model.noun}."
    figure = profiles.plot(model, found)
    if figure.legends:
        caption += " A grey line marks the overall value." + " Coloured lines are 95% intervals." * bool(draws)
    figures = {caption: figure} if len(found) > 1 else {}
    return Section("What sets them apart", text, profiles.side_by_side(kept, model.noun), figures)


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
    average = " With covariates, these are for the average transitions over the fit's steps." * bool(model.logit)
    text = "The probability of each state at the next step, and of starting in each." + average
    stays = "The expected stay, in steps, and the long-run share follow from the transitions." + average
    stays += " The spells are those of the most probable path, cut short where a sequence ends." * (
        "spells" in dwell_times
    )
    stays += " A state with a stay of ∞ is never left." * bool(np.isinf(dwell_times["expected stay"]).any())
    return [Section("Transitions", text, table), Section("Dwell times", stays, stay_table(dwell_times))]


def stay_table(dwell_times: pd.DataFrame) -> pd.DataFrame:
    """The dwell times, for reading."""
    return folded(dwell_times.round({"mean spell": 1}), ("long-run share",))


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
    caption = "The probabilities along each covariate" + ", with the others at their averages" * (
        len(logit.covariates) > 1
    )
    table = coefficient_table(coefficients)
    return Section("Covariates", text + BRACKETS * drawn, table, {caption + "." + " Bands hold 95%." * drawn: figure})


def coefficient_table(coefficients: pd.DataFrame) -> pd.DataFrame:
    """The coefficients, for reading."""
    names = {"estimate": "log odds", "low": "log odds low", "high": "log odds high"}
    table = folded(coefficients.filter(["estimate", "sd", "low", "high"]).rename(columns=names))
    odds = [
        [f"{x:.3g}" if x < 100 or x > 1e6 else f"{x:,.0f}" for x in own]
        for own in coefficients.filter(like="odds").to_numpy()
    ]
    table["odds ratio"] = [x + f" ({' to '.join(ends)})" * bool(ends) for x, *ends in odds]
    return table.assign(sd=[f"{x:.2g}" for x in table["sd"]]) if "sd" in table else table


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
    table = candidates.copy()
    for name in filter(table.columns.__contains__, forms):
        table[name] = ["" if np.isnan(x) else forms[name].format(x) for x in table[name]]
    return table.rename(columns=lambda name: name.upper() if len(name) == 3 else name.replace("_", " "))
