"""EM with the user's own steps."""

from collections.abc import Callable

import numpy as np

from suite.core.arguments import positive
from suite.core.em import MAX_ITER, TOL, Model, Statistics, Steps
from suite.core.errors import SuiteError
from suite.core.random import Seed, seed_of
from suite.em.results import Fit, fit_fields


def fit(
    expect: Callable[[Model], tuple[float, Statistics]],
    maximise: Callable[[Statistics], Model],
    start: Model | Callable[[np.random.Generator], Model],
    *,
    rows: float = 1,
    restarts: int = 1,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
) -> Fit:
    """Run EM on your own steps. Either may raise ``Degenerate`` to abandon one start.

    Args:
        expect: The E-step. Given a model, it returns the total log likelihood and any statistics.
        maximise: The M-step. Given those statistics, it returns a new model.
        start: A model, or a function that makes one from a NumPy Generator.
        rows: The number of rows behind the likelihood, which scales ``tol`` and enters BIC.
        restarts: The starts to try. Each climbs a little, and the best goes on.
        max_iter: The most iterations. Reaching it leaves ``converged`` false.
        tol: The fit stops when the gain in log likelihood still to come is below this for each row.
        rng: A seed or a NumPy Generator, for the starts.

    Returns:
        The fit. It can be saved if the model is made of numbers, text, arrays and tables.

    Raises:
        SuiteError: If there are several restarts and ``start`` is not a function.
        NotApplicable: If every start is abandoned, or has a log likelihood that is not finite.

    Examples:
        >>> from math import log
        >>> from suite import em
        >>> def expect(p):
        ...     return 125 * log(2 + p) + 38 * log(1 - p) + 34 * log(p), 125 * p / (2 + p)
        >>> round(em.fit(expect, lambda hidden: (hidden + 34) / (hidden + 72), start=0.5).model, 4)
        0.6268
    """
    if restarts != 1 and not callable(start):
        raise SuiteError("Restarts need start= to be a function that makes a model from a generator.")
    steps, seed = Steps(expect, lambda statistics, _: maximise(statistics), positive(rows, "rows")), seed_of(rng)
    climb = steps.run(
        lambda _, stream: start(stream) if callable(start) else start, restarts, max_iter, tol, seed, threads=False
    )
    return Fit(**fit_fields(climb, rows, seed))
