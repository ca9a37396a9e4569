"""Markov networks on a grid of pixels, held as arrays."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arrays import Array, frozen
from suite.core.errors import ImpossibleEvidence, SuiteError
from suite.core.random import Seed
from suite.graphs.inference.map.methods import search
from suite.graphs.model.logs import Group, LogModel
from suite.graphs.networks.markov import MarkovNetwork
from suite.graphs.results.labelling import Labelling
from suite.prob.factor import refuse_large


class GridModel:
    """A label for each pixel. All the numbers are log scores, so higher is better.

    Args:
        unary: ``unary[row, column, label]`` scores a pixel alone. Minus infinity rules a label out.
        pairwise: A number is the bonus for equal neighbours. A table is indexed by the label of the left or upper
            pixel, and then by the other's.
        across: A scale for each horizontal edge, with one column fewer than the image.
        down: A scale for each vertical edge, with one row fewer.

    Raises:
        SuiteError: If an array is misshapen, or holds what isn't a finite number.

    Examples:
        >>> from suite import graphs
        >>> graphs.GridModel([[[2, 0], [0, 0.5], [2, 0]]], pairwise=1).mpe().assignment.tolist()
        [[0, 0, 0]]
    """

    def __init__(
        self,
        unary: ArrayLike,
        pairwise: ArrayLike = 1.0,
        across: ArrayLike | None = None,
        down: ArrayLike | None = None,
    ) -> None:
        self.unary = _checked(unary, "unary", None, zeros=True)
        if self.unary.ndim != 3 or not self.unary.size:
            raise SuiteError(f"unary needs the shape (rows, columns, labels), not {self.unary.shape}.")
        rows, columns, labels = self.unary.shape
        refuse_large([labels, labels], "pairwise")
        table = np.eye(labels) * _checked(pairwise, "pairwise", ()) if np.isscalar(pairwise) else pairwise
        self.pairwise = _checked(table, "pairwise", (labels, labels))

        def scales(given: ArrayLike | None, name: str, *shape: int) -> Array | None:
            if given is None:
                return None
            refuse_large([*shape, labels, labels], f"Weighting the edges {name}")
            return _checked(given, name, shape)

        self.across, self.down = scales(across, "across", rows, columns - 1), scales(down, "down", rows - 1, columns)

    def __repr__(self) -> str:
        rows, columns, labels = self.unary.shape
        return f"A grid model of {rows:,} by {columns:,} pixels with {labels:,} labels."

    def mpe(self, *, method: str = "auto", time_limit: float = 60, rng: Seed = None) -> Labelling:
        """Find the best labelling.

        Args:
            method: 'auto', 'elimination', 'graph-cut', 'ilp', 'lp', 'branch-and-bound', 'local-search', 'annealing' or
                'gibbs'.
            time_limit: The seconds after which the best answer so far is returned.
            rng: The seed of the random methods.

        Returns:
            The result, whose ``assignment`` is an array of labels.

        Raises:
            ImpossibleEvidence: If a pixel has no possible label.
            TooLarge: If the grid is past the named method's limit.
            NotApplicable: If a graph cut can't solve these scores.
        """
        found = search(self._model(), method, time_limit, rng, ImpossibleEvidence("A pixel has no possible label."))
        return Labelling._of(frozen(found.states.reshape(self.unary.shape[:2]), int), found, self.unary)

    def log_score(self, labels: ArrayLike) -> float:
        """Score a labelling.

        Args:
            labels: An array with a label's number for each pixel.

        Returns:
            The sum of its pixels' and its edges' scores.

        Raises:
            SuiteError: If the array is misshapen, or holds another number.
        """
        values = _checked(labels, "labels", self.unary.shape[:2])
        if not np.isin(values, np.arange(self.unary.shape[2])).all():
            raise SuiteError(f"Labels are whole numbers from 0 to {self.unary.shape[2] - 1}.")
        return self._model().score(values.astype(int).ravel())

    def to_network(self) -> MarkovNetwork:
        """The same distribution with an object per factor, for queries and sampling. Variables are (row, column)."""
        model = self._model()
        return MarkovNetwork([(list(map(model.name, scope)), np.exp(logs - logs.max())) for scope, logs in model.pairs])

    def _model(self) -> LogModel:
        rows, columns, labels = self.unary.shape
        pixels = np.arange(rows * columns).reshape(rows, columns)
        groups = [Group(pixels.reshape(-1, 1), self.unary.reshape(-1, labels))]
        for one, other, scale in ((pixels[:, :-1], pixels[:, 1:], self.across), (pixels[:-1], pixels[1:], self.down)):
            if one.size:
                logs = self.pairwise[None] if scale is None else scale.reshape(-1, 1, 1) * self.pairwise
                groups.append(Group(np.column_stack([one.ravel(), other.ravel()]), logs))
        return LogModel(np.full(pixels.size, labels), groups, 0.0, lambda pixel: divmod(int(pixel), columns))


def _checked(values: object, name: str, shape: tuple[int, ...] | None, zeros: bool = False) -> Array:
    try:
        array = frozen(values)
    except (TypeError, ValueError) as error:
        raise SuiteError(f"{name} must be a regular array of numbers.") from error
    if shape is not None and array.shape != shape:
        raise SuiteError(f"{name} needs the shape {shape}, not {array.shape}.")
    if not (valid := (np.abs(array) <= 1e100) | (zeros & (array == -np.inf))).all():
        raise SuiteError(
            f"{name} holds {array[~valid][0]} at {tuple(np.argwhere(~valid)[0].tolist())}. It needs finite numbers."
        )
    return array
