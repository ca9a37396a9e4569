"""Folds for cross-validation, and measures of held-out predictions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from suite.core.arrays import Array

GROUPS, CURVE_POINTS = 10, 200


def held_out(classes: Array, weights: Array, folds: int, rng: np.random.Generator) -> Iterator[Array]:
    """Each fold's share of each row's weight. Every class is dealt out evenly.

    A whole weight counts that many cases, which are dealt out too: a table of counts has no other rows like it.
    """
    order = np.lexsort((rng.random(len(classes)), classes))
    cases = np.ones(len(classes)) if (weights % 1).any() else weights
    ends = np.empty(len(classes))
    ends[order] = cases[order].cumsum()
    if (cases == 1).all():
        yield from (weights * (ends % folds == fold) for fold in range(folds))
        return
    # An even split of a row's cases would put the same proportions on both sides, and flatter the model.
    yield from rng.multinomial(cases.astype(np.int64), np.full(folds, 1 / folds)).T.astype(float)


def roc(chances: Array, truths: Array, weights: Array) -> tuple[Array, Array]:
    """The shares of false and of true cases at or above each threshold."""
    _, level = np.unique(-chances, return_inverse=True)
    false, true = (np.append(0, np.bincount(level, weights * x).cumsum()) for x in (~truths, truths))
    return false / false[-1], true / true[-1]


def _judged(count: int) -> range:
    """With two classes, the second says it all."""
    return range(count == 2, count)


def curves(chances: Array, classes: Array, weights: Array) -> Array:
    """Each judged class's ROC curve, at evenly spaced shares of false cases."""
    grid = np.linspace(0, 1, CURVE_POINTS + 1)
    return np.array([np.interp(grid, *roc(chances[:, at], classes == at, weights)) for at in _judged(chances.shape[1])])


def calibration(chances: Array, classes: Array, weights: Array) -> pd.DataFrame:
    """Rows in tenths by their probability: of the second of two classes, or else of their likeliest."""
    chosen = np.ones(len(classes), int) if chances.shape[1] == 2 else chances.argmax(axis=1)
    said = chances[np.arange(len(classes)), chosen]
    _, level = np.unique(said, return_inverse=True)
    mass = np.bincount(level, weights)
    group = np.unique((GROUPS * (mass.cumsum() - mass / 2) / mass.sum()).astype(int), return_inverse=True)[1][level]
    rows, predicted, observed = (np.bincount(group, weights * x) for x in (1, said, classes == chosen))
    table = pd.DataFrame({"rows": rows, "predicted": predicted / rows, "observed": observed / rows})
    # Wilson's interval, on as many rows as the weights are worth.
    n = rows**2 / np.bincount(group, weights**2) if (weights % 1).any() else rows
    share, z = table["observed"].clip(0, 1), 1.96
    middle, half = share + z**2 / (2 * n), z * np.sqrt(share * (1 - share) / n + (z / (2 * n)) ** 2)
    return table.assign(low=(middle - half) / (1 + z**2 / n), high=(middle + half) / (1 + z**2 / n))


def area(chances: Array, classes: Array, weights: Array) -> float:
    """The AUC. With several classes, it is the mean of each one's against the rest."""
    found = [np.trapezoid(*roc(chances[:, at], classes == at, weights)[::-1]) for at in _judged(chances.shape[1])]
    return float(np.mean(found))


def measures(folds: Sequence[tuple[Array, Array, Array]]) -> dict[str, float]:
    """From each fold's probabilities, classes and weights."""
    chances, classes, weights = map(np.concatenate, zip(*folds, strict=True))
    own, groups = chances[np.arange(len(classes)), classes], calibration(chances, classes, weights)
    # A fold with more of a class was fitted to less of it, so ranking across folds is biased against the model.
    apart = all(len(np.unique(fold[1])) == chances.shape[1] for fold in folds)
    areas = [area(*fold) for fold in folds] if apart else [area(chances, classes, weights)]
    return {
        "log_loss": float(np.average(-np.log(own.clip(1e-15)), weights=weights)),
        "auc": float(np.mean(areas)),
        "accuracy": float(np.average(chances.argmax(axis=1) == classes, weights=weights)),
        "calibration_error": float(np.average(abs(groups["predicted"] - groups["observed"]), weights=groups["rows"])),
    }


def gives_away(codes: Array, classes: Array, weights: Array) -> bool:
    """Whether a column's states, each of which many rows have, tell every row's class."""
    count, filled = classes.max() + 1, codes >= 0
    cells = codes[filled].astype(np.intp) * count + classes[filled]
    counts = np.bincount(cells, weights[filled], (codes.max() + 1) * count).reshape(-1, count)
    common = counts.sum() >= max(weights.sum() / 2, 10 * counts.any(axis=1).sum())
    return bool(common and counts.any(axis=0).sum() > 1 and ((counts > 0).sum(axis=1) <= 1).all())
