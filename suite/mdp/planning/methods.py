"""Choosing the planner that suits a model, and saying how far it got."""

import math
from functools import partial

import numpy as np

from suite.core.arguments import positive, whole
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, counted, listing
from suite.core.names import option
from suite.mdp.backups import Bellman, largest
from suite.mdp.model import Model, bellman_of
from suite.mdp.planning import averages, discounted, episodic, horizons, linear
from suite.mdp.planning.bounds import ROUNDED, TOLERANCE, BoundedValues, tolerance
from suite.mdp.planning.plan import RELATIVE, Plan

METHODS = ("modified-policy-iteration", "policy-iteration", "value-iteration", "in-place")
MAX_ITER = 100_000
MOST_SCHEDULED = 2 * 10**8  # Steps times states.


def optimal(
    model: Model,
    method: str,
    tol: float | None,
    max_iter: int,
    horizon: int | None,
    objective: str,
    final: Array | None,
) -> Plan:
    """``final`` has each state's value at the horizon."""
    bellman, method = bellman_of(model), option(method, METHODS, "method")
    tol, max_iter, schedule = None if tol is None else positive(tol, "tol"), whole(max_iter, "max_iter", 1), None
    if option(objective, ("value", "average-reward"), "objective") == "average-reward":
        if horizon is not None:
            raise SuiteError("The average reward has no horizon.")
        found, method = averages.solve(model, tol, max_iter), RELATIVE
    elif horizon is not None:
        horizon = whole(horizon, "horizon", 1, MOST_SCHEDULED // bellman.size)
        schedule = np.empty((horizon, bellman.size), np.int32)
        found, method = horizons.backward(bellman, horizon, final, schedule), "backward-induction"
    elif model.discount < 1:
        found = discounted.solve(bellman, method, tol, max_iter)
    else:
        found = episodic.solve(bellman, method, max_iter, partial(_named, model))
    judged = _judged(bellman, found, bellman.shares(found.chosen), method, tol)
    return Plan(model, *judged, True, horizon, schedule, final)


def evaluated(
    model: Model,
    shares: Array,
    horizon: int | None = None,
    final: Array | None = None,
    method: str = "direct",
    tol: float | None = None,
    max_iter: int = MAX_ITER,
) -> Plan:
    """The values of taking each pair with the probability in ``shares``."""
    method, tol = option(method, ("direct", "iterative"), "method"), None if tol is None else positive(tol, "tol")
    chain = bellman_of(model).following(shares)
    if horizon is not None:
        horizon = whole(horizon, "horizon", 1, 10**7)
        found, method = horizons.backward(chain, horizon, final), "backward-induction"
    elif model.discount < 1 and method == "iterative":
        found = discounted.solve(chain, "value-iteration", tol, whole(max_iter, "max_iter", 1))
    elif model.discount < 1 and chain.size > linear.ALWAYS_FACTORISED and not chain.leaving.any():
        # The planner knows when sweeps beat solving. With the least tolerance, it goes as far as rounding allows.
        found = discounted.solve(chain, METHODS[0], math.ulp(0), MAX_ITER)
    elif model.discount < 1:
        values, bound = linear.exact(chain)
        found = BoundedValues(values, np.arange(chain.size), bound, 1, ROUNDED)
    else:
        found, method = episodic.evaluate(chain, partial(_named, model)), "direct"
    return Plan(model, *_judged(chain, found, shares, method, tol), False, horizon, None, final)


def bounded(plan: Plan) -> Plan:
    """The plan, unless its policy may go on paying costs for ever from the start."""
    model = plan.model
    if (lost := np.isinf(plan.state_values) & (True if model.start is None else model.start > 0)).any():
        raise NotApplicable(
            f"The value is unbounded: from state {_named(model, lost)}, the policy may never end, at a cost. Pass "
            f"horizon=, or use a discount below 1."
        )
    return plan


def mean_value(plan: Plan, weights: Array) -> float:
    """The expected return from a state drawn by ``weights``. Relative values don't give that, so they are redone."""
    exact = bounded(evaluated(plan.model, plan.shares)) if plan.method == RELATIVE else plan
    return float(weights[weights > 0] @ exact.values.to_numpy()[weights > 0])


def _judged(
    bellman: Bellman, found: BoundedValues, shares: Array, method: str, tol: float | None
) -> tuple[Array, Array, Array, float, bool, int, str, str]:
    """A plan's fields from ``state_values`` to ``message``."""
    subject = "The average reward is" if method == RELATIVE else "Every value is"
    bound, wanted = float(found.bound), tolerance(bellman, found.chosen, tol)
    message = f"{subject} within {bound:.2g} of the truth." if bound < math.inf else "There is no error bound."
    if tol is None and bound > wanted and found.message == ROUNDED:
        # Large numbers have no digits left for a millionth, so there it is a millionth of their size.
        sizes = bellman.rewards[found.chosen[found.chosen >= 0]] if method == RELATIVE else found.values
        wanted = max(wanted, TOLERANCE * largest(sizes[np.isfinite(sizes)]))
        message += f" {ROUNDED}" * (bound <= wanted)
    if not (converged := bound <= wanted):
        why = found.message or "Raise max_iter or tol."
        message = f"It did not converge to {wanted:.3g} in {counted(found.iterations, 'iteration')}. {why} {message}"
    later = found.values if found.next_values is None else found.next_values
    return found.values, later, shares, bound, converged, found.iterations, method, message


def _named(model: Model, states: Array) -> str:
    return listing(model.states[states].tolist(), 3)
