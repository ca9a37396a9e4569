"""Choosing the planner that suits a model, and saying how far it got."""

import math
from functools import partial

import numpy as np

from suite.core.arguments import positive, whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, counted, listing
from suite.core.names import option
from suite.core.progress import tracked
from suite.mdp.backups import Bellman, improve
from suite.mdp.model import Model, bellman_of
from suite.mdp.planning import averages, discounted, episodic, linear
from suite.mdp.planning.bounds import ROUNDED, BoundedValues
from suite.mdp.planning.plan import RELATIVE, Plan

METHODS = ("modified-policy-iteration", "policy-iteration", "value-iteration", "in-place")
MAX_ITER = 100_000
MOST_SCHEDULED = 2 * 10**8  # Steps times states.


def optimal(model: Model, method: str, tol: float, max_iter: int, horizon: int | None, objective: str) -> Plan:
    bellman, method = bellman_of(model), option(method, METHODS, "method")
    tol, max_iter, schedule = positive(tol, "tol"), whole(max_iter, "max_iter", 1), None
    if option(objective, ("value", "average-reward"), "objective") == "average-reward":
        if horizon is not None:
            raise SuiteError("The average reward has no horizon.")
        found, method = averages.solve(model, tol, max_iter), RELATIVE
    elif horizon is not None:
        horizon = whole(horizon, "horizon", 1, MOST_SCHEDULED // bellman.size)
        schedule = np.empty((horizon, bellman.size), np.int32)
        found, method = _backward(bellman, horizon, schedule), "backward-induction"
    elif model.discount < 1:
        found = discounted.solve(bellman, method, tol, max_iter)
    else:
        found = episodic.solve(bellman, method, max_iter, partial(_named, model))
    return Plan(model, *_judged(found, bellman.shares(found.chosen), method, tol), True, horizon, schedule)


def evaluated(model: Model, shares: Array, method: str, tol: float, max_iter: int, horizon: int | None) -> Plan:
    """The values of taking each pair with the probability in ``shares``."""
    method, tol = option(method, ("direct", "iterative"), "method"), positive(tol, "tol")
    chain = bellman_of(model).following(shares)
    if horizon is not None:
        found, method = _backward(chain, whole(horizon, "horizon", 1, 10**7), None), "backward-induction"
    elif model.discount < 1 and method == "iterative":
        found = discounted.solve(chain, "value-iteration", tol, whole(max_iter, "max_iter", 1))
    elif model.discount < 1:
        values, bound = linear.exact(chain)
        found = BoundedValues(values, np.arange(chain.size), bound, 1, ROUNDED)
    else:
        found, method = episodic.evaluate(chain, partial(_named, model)), "direct"
        if (lost := np.isinf(found.values) & (True if model.start is None else model.start > 0)).any():
            raise NotApplicable(
                f"The value is unbounded: from state {_named(model, lost)}, the policy may never end, at a cost. Pass "
                f"horizon=, or use a discount below 1."
            )
    return Plan(model, *_judged(found, shares, method, tol), False, horizon, None)


def mean_value(plan: Plan, weights: Array) -> float:
    """The expected return from a state drawn by ``weights``. Relative values don't give that, so they are redone."""
    exact = evaluated(plan.model, plan.shares, "direct", 1e-6, MAX_ITER, None) if plan.method == RELATIVE else plan
    return float(weights[weights > 0] @ exact.values.to_numpy()[weights > 0])


def _judged(
    found: BoundedValues, shares: Array, method: str, tol: float
) -> tuple[Array, Array, Array, float, bool, int, str, str]:
    """A plan's fields from ``state_values`` to ``message``."""
    subject = "The average reward is" if method == RELATIVE else "Every value is"
    bound, converged = float(found.bound), bool(found.bound <= tol)
    message = f"{subject} within {bound:.2g} of the truth." if bound < math.inf else "There is no error bound."
    if not converged:
        why = found.message or "Raise max_iter or tol."
        message = f"It did not converge to {tol:g} in {counted(found.iterations, 'iteration')}. {why} {message}"
    later = found.values if found.next_values is None else found.next_values
    return found.values, later, shares, bound, converged, found.iterations, method, message


def _named(model: Model, states: Array) -> str:
    return listing(model.states[states].tolist(), 3)


def _backward(bellman: Bellman, horizon: int, schedule: Array | None) -> BoundedValues:
    values, out, chosen = np.zeros(bellman.size), np.empty(bellman.size), np.full(bellman.size, -1)
    for step in tracked(range(horizon - 1, -1, -1), "Solving"):
        improve(bellman, values, out, chosen, 0.0, False)
        values, out = out, values
        if schedule is not None:
            schedule[step] = chosen
    bound = horizon * bellman.rounding(np.array([horizon * np.abs(bellman.rewards).max()]))
    return BoundedValues(values, chosen, bound, horizon, ROUNDED, out)
