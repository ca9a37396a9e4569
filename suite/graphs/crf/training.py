"""Training a general CRF by L-BFGS, and how any training ended."""

from __future__ import annotations

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.core.progress import progress
from suite.graphs.crf.batch import Batch
from suite.graphs.crf.features import scales


def convergence(stopped: str | None, iterations: int) -> Check:
    """``stopped`` is why training ended early, if it did."""
    steps = counted(iterations, "iteration")
    message = f"Training did not converge: after {steps}, {stopped}." if stopped else f"Training converged in {steps}."
    return Check("convergence", stopped is None, message)


def train(batch: Batch, observed: Array, l2: float, max_iter: int, tol: float) -> tuple[Array, list[float], Check]:
    """The weights, the loss after each iteration, and how it ended."""
    unit = scales(batch.design)
    if not any(batch.scores(np.random.default_rng(0).random(len(unit)) / unit)):
        raise SuiteError(
            "No feature depends on the labels, so nothing can be learnt. Put the labels in a feature's name or "
            "value, as in {('brightness', *labels): x[clique[0]]}."
        )

    def loss(scaled: Array) -> tuple[float, Array]:
        scores = batch.scores(scaled / unit)
        log_z, beliefs = batch.infer(scores)
        value = batch.log_likelihoods(scores, observed, log_z).sum()
        return l2 * scaled @ scaled - value, 2 * l2 * scaled - batch.slope(observed, beliefs) / unit

    history, limit = list[float](), tol * len(observed)
    with progress("Training") as advance:

        def record(intermediate_result: scipy.optimize.OptimizeResult) -> None:
            history.append(intermediate_result.fun)
            advance(1)

        found = scipy.optimize.minimize(
            loss,
            np.zeros(len(unit)),
            jac=True,
            method="L-BFGS-B",
            callback=record,
            options={"maxiter": max_iter, "maxfun": 50 * max_iter, "gtol": limit, "ftol": 0},
        )
    stopped = "it reached max_iter" if found.nit >= max_iter else "the line search failed"
    check = convergence(stopped if np.abs(found.jac).max() > limit else None, found.nit)
    return found.x / unit, history, check
