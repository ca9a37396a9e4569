"""Judging a classifier on rows that it was not fitted to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.display import number
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.figures import GREY, canvas, colour, short
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names, label, several
from suite.core.progress import progress
from suite.core.random import Seed, generator, seed_of
from suite.data import TableLike, Wanted
from suite.data.encoding.kinds import profiles
from suite.data.sources.frames import collected
from suite.data.table.reading import read_parts
from suite.graphs.classification import judging
from suite.graphs.learning.records import FINE_BINS, Binned, Block, Records, Weights
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.prob.factor import GivenStates, checked_states
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_CURVES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """How well a network predicts held-out rows.

    Attributes:
        target: The column that is predicted.
        network: The classifier's network, fitted to all the rows.
        scores: The log loss, AUC, accuracy and calibration error of the network and of the base rate.
        base_rates: Each class's share of the rows.
        calibration: For each tenth of the rows, the mean prediction, and the observed share with its 95% interval.
        checks: Whether it beats the base rate, whether a column gives the target away, and what was left out.
        method: The settings.
    """

    kind: ClassVar[str] = "graphs.Validation"
    target: Label
    network: BayesianNetwork
    scores: pd.DataFrame
    base_rates: Mapping[Label, float]
    calibration: pd.DataFrame
    checks: tuple[Check, ...]
    method: Mapping[str, object]
    _curves: Array

    def summary(self) -> pd.DataFrame:
        """The scores: a row for the network, and one for always predicting the base rates."""
        return self.scores.copy()

    def plot(self) -> Figure:
        """The calibration of the held-out predictions, and their ROC curves."""
        groups, classes = self.calibration, list(self.base_rates)[-len(self._curves) :]
        with canvas(1, 2, height=4) as (figure, (left, right)):
            errors = np.abs(groups[["low", "high"]].to_numpy().T - groups["observed"].to_numpy())
            left.errorbar(groups["predicted"], groups["observed"], errors, fmt="o", color=colour(0), markersize=4)
            left.set(xlabel=f"predicted probability of {short(self._judged, 32)}", ylabel="observed share")
            shown_curves = self._curves[:SHOWN_CURVES]
            lines = [right.plot([0, *np.linspace(0, 1, len(x))], [0, *x])[0] for x in shown_curves]
            right.legend(lines, [short(x) for x in classes[:SHOWN_CURVES]], title=short(self.target), loc="lower right")
            right.set(xlabel="share of the other rows flagged", ylabel="share of the class found")
            for axis, title in ((left, "Calibration"), (right, "ROC")):
                axis.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--", zorder=0)
                axis.set(title=title, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        return figure

    @property
    def _judged(self) -> str:
        return f"{self.target} = {list(self.base_rates)[1]}" if len(self.base_rates) == 2 else "the likeliest class"

    def _headline(self) -> str:
        own, base = self.scores.to_dict("records")
        commonest = max(self.base_rates, key=self.base_rates.__getitem__)
        return (
            f"On held-out rows, the network predicts {self.target} with a log loss of {own['log_loss']:.3f} and an AUC "
            f"of {own['auc']:.3f}. The base rate ({self.base_rates[commonest]:.1%} are {commonest}) has a log loss of "
            f"{base['log_loss']:.3f}.{failures(self.checks)}"
        )

    def _page(self) -> Page:
        scores = (
            "Lower is better for the log loss and the calibration error, which is the mean gap between the predicted "
            "and the observed shares below. The AUC is the chance that a row of a class is ranked above another row."
        )
        caption = "Points near the diagonal mean honest probabilities. A curve that hugs the top left ranks rows well."
        sections = [
            Section("Held-out predictions", scores, self.scores, {caption: self.plot()}),
            Section("Calibration", f"Rows are in tenths, by the probability of {self._judged}.", self.calibration),
            Section(
                "The network",
                "It is built to predict, so its arrows are not causes.",
                figures={"The network, fitted to all the rows.": self.network.plot()},
            ),
            Section("Variables", table=self.network.summary()),
        ]
        return Page(f"Predicting {self.target}", self._headline(), sections, self.checks, self.method)


def cross_validate(
    table: TableLike,
    target: Label,
    *,
    structure: str = "tree-augmented",
    training: str = "auto",
    folds: int = 5,
    columns: Names = None,
    exclude: Names = (),
    states: GivenStates | None = None,
    bins: Binned = None,
    weights: Weights = None,
    missing: Names = (),
    rng: Seed = 0,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Validation:
    """Fit a ``NetworkClassifier`` to a table, and judge it on held-out rows. Each fold learns its own bins and edges.

    Args:
        table: The rows. Those with no target are left out.
        target: The column of labels to predict.
        structure: 'tree-augmented', 'naive' or 'learned'.
        training: 'conditional' or 'counts'. 'auto' is the first, except for a learned structure.
        folds: How many parts are held out in turn, from 2 to 100.
        columns: The features. By default they are all the other columns but identifiers, free text and dates.
        exclude: Columns to leave out.
        states: The states of any columns, in order.
        bins: About how many bins a measurement gets, or a dict that gives some columns their edges.
        weights: A column's name, or a number for each row of a DataFrame: how many cases a row stands for.
        missing: Further spellings of an empty cell.
        rng: The seed of the folds.
        encoding: A text file's encoding, if it is not Unicode.
        sheet: A workbook's sheet.

    Returns:
        The scores beside those of the base rate, and the network that is fitted to all the rows.

    Raises:
        SuiteError: If the table can't be read, the target is a measurement, or a class has too few rows.
        TooLarge: Past 1,000 features or 100 classes.

    Examples:
        >>> from suite import graphs
        >>> rows = graphs.examples.student().sample(2000, rng=0).to_frame()
        >>> graphs.cross_validate(rows, "Intelligence").summary()["auc"].round(1).tolist()
        [0.9, 0.5]
    """
    from suite.graphs.networks.classifier import NetworkClassifier

    table, seed, folds = collected(file_of(table, encoding, sheet)), seed_of(rng), whole(folds, "folds", 2, 100)
    known = dict(checked_states(states or {}))
    others = {name: x for name, x in bins.items() if name != target} if isinstance(bins, Mapping) else bins
    if target not in known and not (isinstance(bins, Mapping) and isinstance(bins.get(target), Iterable)):
        known[target] = _classes(table, target, missing)
    variables = None if columns is None else list(dict.fromkeys([*several(columns), target]))
    records = Records.read(table, variables, known, (), weights, missing, bins, exclude, every_number=FINE_BINS)
    frame, block = _typed(records), Block.joined(records.blocks.items)
    labelled = block.codes[at := list(records.states).index(target)] >= 0
    codes, mass, y = block.codes[:, labelled], block.weights[labelled], frame.pop(label(target))[labelled]
    X, (used, classes) = frame[labelled], np.unique(codes[at], return_inverse=True)
    names, cases = [records.states[target][x] for x in used], np.bincount(classes, mass.clip(1))
    if few := [name for name, count in zip(names, cases, strict=True) if count < 2]:
        raise SuiteError(f"Only one row has {listing(few)} in {shown(target)}. Correct it, or list it with missing=.")

    def fitted(own: Array) -> NetworkClassifier:
        made = NetworkClassifier(structure, training=training, columns=list(X), bins=others, missing=missing, rng=seed)
        return made.fit(X, y.astype(object), own)

    parts = []
    with progress("Cross-validating", folds + 1) as advance:
        for held in judging.held_out(classes, mass, folds, generator(seed)):
            if (rows := held > 0).any():
                model = fitted(mass - held)
                order = pd.Index(model.classes_.tolist(), dtype=object).get_indexer(pd.Index(names, dtype=object))
                parts.append((model.predict_proba(X[rows])[:, order], classes[rows], held[rows]))
            advance(1)
        network = fitted(mass).network_
    chances, truths, held = map(np.concatenate, zip(*parts, strict=True))
    rates = np.bincount(classes, mass) / mass.sum()
    scores = [judging.measures(parts), judging.measures([(np.broadcast_to(rates, chances.shape), truths, held)])]
    checks = [_beats(scores[0]["log_loss"], scores[1]["log_loss"]), *records.checks]
    if leaks := [
        x
        for x, own in zip(records.states, codes, strict=True)
        if x != target and judging.gives_away(own, classes, mass)
    ]:
        message = f"{listing(leaks)} alone tells {shown(target)} in every row. If it repeats the answer, exclude it."
        checks.insert(0, Check("leak", False, message))
    if not labelled.all():
        checks.append(Check("target", True, f"{counted((~labelled).sum(), 'row')} with no target had to be left out."))
    method = {"Structure": structure, "Rows": number(mass.sum()), "Folds": folds, "Seed": str(seed)}
    return Validation(
        target,
        network,
        pd.DataFrame(scores, pd.Index(["network", "base rate"], name="model")).round(9),
        dict(zip(names, rates.tolist(), strict=True)),
        judging.calibration(chances, truths, held),
        tuple(checks),
        method,
        judging.curves(chances, truths, held),
    )


def _classes(table: TableLike, target: Label, missing: Names) -> tuple[Label, ...]:
    wanted = Wanted([label(target)], missing=several(missing), glance=True)
    (column,) = read_parts(table, wanted).total(profiles)
    if column.needs_bins and column.kind != "coded":
        raise SuiteError(
            f"The target {shown(target)} is a measurement, and a classifier needs labels. Give the edges of its groups "
            "with bins= (--bins COLUMN=A,B), or learn a Gaussian network."
        )
    return tuple(column.states())


def _typed(records: Records) -> pd.DataFrame:
    """The cells as they were read, so that every fold takes a spelling the same way. Measurements stay raw."""
    codes, values = Block.joined(records.blocks.items).codes, records.rows.values if records.rows else {}
    return pd.DataFrame(
        {
            label(name): values[at] if at in records.most else pd.Categorical.from_codes(codes[at], pd.Index(states))
            for at, (name, states) in enumerate(records.states.items())
        }
    )


def _beats(own: float, base: float) -> Check:
    if own < 0.99 * base:
        return Check("base rate", True, f"The log loss is {1 - own / base:.0%} below that of the base rate.")
    return Check("base rate", False, "The other columns predict it little or no better than the base rate does.")
