"""The CPD rows that a query's uncertainty is owed to."""

import numpy as np
import pandas as pd
import scipy

from suite.core.arrays import Array
from suite.graphs.intervals.cpds import Drawn
from suite.graphs.model.fitted import Fitted

MOST_EXPLAINED = 64  # Of a joint query's states, those that vary most.
FALSE_ALARM = 0.01  # The chance that any row is listed through the noise of the draws alone.


def sources(fitted: Fitted, drawn: Drawn) -> pd.DataFrame:
    """An answer is nearly linear in one CPD row, so the row's share is the R-squared of a regression on its draws."""
    answers = drawn.answers.reshape(-1, drawn.count)
    answers = answers[np.argsort(-answers.var(axis=1))[:MOST_EXPLAINED]]
    network, found, candidates = fitted.model, [], sum(logs[..., 0, 0].size for logs in drawn.logs.values())
    for at, logs in drawn.logs.items() if np.ptp(answers, axis=1).max() > 1e-13 else ():
        variable, counts = network.variables[at], fitted.expected[at].sum(axis=-1)
        shares = _shares(np.exp(logs).reshape(counts.size, -1, drawn.count), answers, FALSE_ALARM / candidates)
        for row in np.flatnonzero(shares):
            case = zip(network.parents[variable], np.unravel_index(row, counts.shape), strict=True)
            given = ", ".join(f"{parent} = {network.states[parent][state]}" for parent, state in case)
            found.append((variable, given, float(counts.flat[row]), float(shares[row])))
    found.sort(key=lambda source: -source[-1])
    return pd.DataFrame(found, columns=["variable", "given", "rows", "share"])


def _shares(rows: Array, answers: Array, significance: float) -> Array:
    """Each row's adjusted R-squared, or 0 where chance could explain it. ``rows`` is rows by states by draws."""
    count, centred = rows.shape[-1], answers - answers.mean(axis=1, keepdims=True)
    bases, sizes, _ = np.linalg.svd((rows - rows.mean(axis=-1, keepdims=True)).swapaxes(1, 2), full_matrices=False)
    real = sizes > 1e-11
    explained = (((centred @ bases) ** 2).sum(axis=1) * real).sum(axis=1) / (centred**2).sum()
    rank = real.sum(axis=1).clip(1, count - 2)
    noise = scipy.special.betainccinv(rank / 2, (count - 1 - rank) / 2, significance)
    return np.where(explained > noise, 1 - (1 - explained) * (count - 1) / (count - 1 - rank), 0).clip(0, 1)
