"""What both kinds of CRF report: how training ended, the strongest weights, and accuracy on labelled data."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.core.figures import canvas, colour, name_rows, short
from suite.core.names import label
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS, MOST_LABELS = 20, 25


class Trained(Result):
    """``history`` is the penalised negative log likelihood after each iteration."""

    check: Check
    history: Array

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether training converged."""
        return (self.check,)

    @property
    def converged(self) -> bool:
        """Whether training reached the optimum. Reaching ``max_iter`` is not convergence."""
        return self.check.passed

    @property
    def message(self) -> str:
        """Why training stopped."""
        return self.check.message

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """One row per weight, the strongest first."""

    def plot(self) -> Figure:
        """The strongest weights, and the course of training."""
        top = self.summary().head(MOST_BARS)
        names = [" → ".join(short(part, 22) for part in row) for row in top.drop(columns="weight").to_numpy()]
        with canvas(1, 2, height=max(3, 1 + 0.22 * len(top))) as (figure, (left, right)):
            left.barh(range(len(top)), top["weight"], color=[colour(int(weight < 0)) for weight in top["weight"]])
            name_rows(left, names, 50)
            left.set(xlabel="weight")
            right.plot(np.arange(len(self.history)) + 1, self.history)
            right.set(xlabel="iteration", ylabel="penalised negative log likelihood")
            right.locator_params(axis="x", integer=True)
        return figure

    def _table(self) -> pd.DataFrame:
        return self.summary().head(10)

    def _page(self) -> Page:
        figures = {"The strongest weights, and the loss in training.": self.plot()}
        section = Section("Weights", "A positive weight favours the labels that it goes with.", self.summary(), figures)
        return Page("Conditional random field", self._headline(), [section], self.checks)


@dataclass(frozen=True, repr=False, eq=False)
class Accuracy(Result):
    """How well a CRF's predictions match known labels.

    Attributes:
        accuracy: The share of the labels that are right.
        standard_error: That share's. It treats inputs, not labels, as independent, and is infinite for a single input.
        exact: The share of the inputs that are wholly right.
        confusion: The counts of each true label (rows) by its predicted one (columns).
    """

    kind: ClassVar[str] = "graphs.Accuracy"
    checks: ClassVar[tuple[Check, ...]] = ()
    accuracy: float
    standard_error: float
    exact: float
    confusion: pd.DataFrame

    @classmethod
    def _of(cls, truths: Sequence[Sequence[object]], guesses: Sequence[Sequence[object]]) -> Accuracy:
        sizes = np.array([len(truth) for truth in truths if len(truth)])
        if not len(sizes):
            raise SuiteError("There are no labels to compare.")
        true, guess = (np.array([label(x) for row in rows for x in row], dtype=object) for rows in (truths, guesses))
        right = np.add.reduceat((true == guess).astype(int), np.cumsum(sizes) - sizes)
        share, n = right.sum() / sizes.sum(), len(sizes)
        error = np.std(right - share * sizes, ddof=1) * np.sqrt(n) / sizes.sum() if n > 1 else np.inf
        names = sorted({*true, *guess})
        confusion = pd.crosstab(true, guess).reindex(index=names, columns=names, fill_value=0)
        confusion = confusion.rename_axis(index="true", columns="predicted")
        return cls(float(share), float(error), float(np.mean(right == sizes)), confusion)

    def summary(self) -> pd.DataFrame:
        """One row per label. Precision is empty for a label never predicted, and recall for one never true."""
        right, true, predicted = np.diag(self.confusion), self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        columns = {"precision": right / predicted, "recall": right / true, "f1": 2 * right / (true + predicted)}
        return pd.DataFrame({"count": true, **columns}).rename_axis("label").reset_index()

    def plot(self) -> Figure:
        """What each true label was taken for, among the 25 commonest."""
        totals = self.confusion.sum(axis=1)
        kept = totals.nlargest(MOST_LABELS).index
        counts = self.confusion.loc[kept, kept].to_numpy()
        shares = counts / totals[kept].clip(lower=1).to_numpy()[:, None]
        with canvas(height=2 + 0.25 * len(kept)) as (figure, (axis,)):
            picture = axis.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            figure.colorbar(picture, label="share of the true label")
            for row, column in np.argwhere(counts):
                ink = "white" if shares[row, column] > 0.6 else "black"
                axis.text(column, row, counts[row, column], ha="center", va="center", color=ink, fontsize=8)
            names = [short(name, 14) for name in kept]
            axis.set_xticks(range(len(kept)), names, rotation=90 if len(kept) > 7 else 0)
            axis.set_yticks(range(len(kept)), names)
            axis.set(xlabel="predicted", ylabel="true")
        return figure

    def _headline(self) -> str:
        error = f" (standard error {self.standard_error:.1%})" if self.standard_error < np.inf else ""
        labels = counted(self.confusion.to_numpy().sum(), "label")
        return f"{self.accuracy:.1%} of {labels} are right{error}, and {self.exact:.1%} of the inputs are wholly right."

    def _page(self) -> Page:
        section = Section("By label", table=self.summary(), figures={"True against predicted labels.": self.plot()})
        return Page("Labelling accuracy", self._headline(), [section])
