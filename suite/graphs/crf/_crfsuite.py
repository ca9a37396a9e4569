"""Training by CRFsuite, which sees only numbered features and labels: it cuts a name at a NUL and merges the rest.

The weights are read out, and its model file is dropped, because opening a damaged one ends the process.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.progress import progress
from suite.core.scratch import scratch_folder
from suite.graphs.crf.training import convergence


def train(
    features: scipy.sparse.csr_array, labels: Array, ends: Array, settings: Mapping[str, float]
) -> tuple[scipy.sparse.csr_array, Array, Array, Check]:
    """The weights by (feature, label) and by (label, next label), the loss at each iteration, and how it ended."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    # Under the default floor of 0, a feature whose values sum to less than that is dropped.
    trainer.set_params({"feature.minfreq": -1e30, "feature.possible_transitions": True, **settings})
    for start, end in pairwise(ends):
        items = [
            dict(zip(map(str, features.indices[low:high].tolist()), features.data[low:high].tolist(), strict=True))
            for low, high in pairwise(features.indptr[start : end + 1].tolist())
        ]
        if items:
            trainer.append(items, list(map(str, labels[start:end])))
    count = int(labels.max()) + 1
    with scratch_folder() as scratch, progress("Training"):
        # CRFsuite doesn't notice a failed write, so the room for its model and its text dump is tried first.
        parts = min(features.nnz, features.shape[1] * count) + features.shape[1] + count**2
        (scratch / "model").write_bytes(bytes(2**14 + 128 * parts))
        trainer.train(model := str(scratch / "model"))
        with (tagger := pycrfsuite.Tagger()).open(model):
            found = tagger.info()
    weights, moves = _matrix(found.state_features, features.shape[1], count), _matrix(found.transitions, count, count)
    history = np.array([step["loss"] for step in trainer.logparser.iterations], dtype=float)
    log = "".join(trainer.logparser.log)
    stopped = "it reached max_iter" if "maximum number of iterations" in log else None
    if "error code" in log and "error code (2)" not in log:  # Code 2 means that it began at the optimum.
        stopped = "the line search failed"
    return weights, moves.toarray(), history, convergence(stopped, len(history))


def _matrix(weights: Mapping[tuple[str, str], float], rows: int, columns: int) -> scipy.sparse.csr_array:
    first, second = np.array(list(weights), dtype=np.int64).reshape(-1, 2).T
    matrix = scipy.sparse.coo_array((list(weights.values()), (first, second)), (rows, columns), np.float64).tocsr()
    matrix.eliminate_zeros()
    return matrix
