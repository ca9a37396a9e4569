"""A plan as tables: by state and, where the policy changes over a horizon, by step."""

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.mdp.model import Model, bellman_of, in_own_terms
from suite.mdp.planning import horizons
from suite.mdp.planning.plan import Plan
from suite.mdp.plots import likeliest

MOST_ROWS = 20_000_000


def state_table(plan: Plan) -> pd.DataFrame:
    actions = _names(plan.model, likeliest(plan.policy))
    return pd.DataFrame({"state": plan.model.states, "action": actions, "value": plan.values.to_numpy()})


def step_table(plan: Plan) -> pd.DataFrame:
    """Every step's actions and values. Only the actions are kept, so the values are worked out again."""
    model, schedule = plan.model, _schedule(plan)
    values = np.empty(schedule.shape)
    horizons.backward(bellman_of(model), len(schedule), plan.final_values, history=values)
    step, state = np.divmod(np.arange(schedule.size), schedule.shape[1])
    columns = {"step": step, "state": model.states[state], "action": _names(model, _actions(model, schedule.ravel()))}
    return pd.DataFrame({**columns, "value": in_own_terms(model, values + model.final).ravel()})


def schedule_table(plan: Plan) -> pd.DataFrame:
    """Every step's policy, in the columns of a policy's own table."""
    model, schedule = plan.model, _schedule(plan)
    step, state = np.nonzero(schedule >= 0)
    actions = model.actions[model.pair_action[schedule[step, state]]]
    return pd.DataFrame({"step": step, "state": model.states[state], "action": actions, "probability": 1.0})


def spans_table(plan: Plan) -> pd.DataFrame:
    """A row for each run of steps in which a state keeps its action, with the state's value at step 0."""
    assert plan.schedule is not None
    model, schedule = plan.model, plan.schedule
    state, first = np.nonzero(np.vstack([np.ones(schedule.shape[1], bool), schedule[1:] != schedule[:-1]]).T)
    columns = {
        "state": model.states[state],
        "from step": first,
        "to step": (np.append(first[1:], 0) - 1) % len(schedule),
        "action": _names(model, _actions(model, schedule[first, state])),
        "value at step 0": plan.values.to_numpy()[state],
    }
    return pd.DataFrame(columns)


def _schedule(plan: Plan) -> Array:
    assert plan.schedule is not None
    if plan.schedule.size > MOST_ROWS:
        raise TooLarge(
            f"A table of every step and state would have {plan.schedule.size:,} rows, and the limit is {MOST_ROWS:,}. "
            "Use policy_at(step), or save the solution as a .suite file."
        )
    return plan.schedule


def _actions(model: Model, pairs: Array) -> Array:
    return np.where(pairs >= 0, model.pair_action[pairs], -1)


def _names(model: Model, actions: Array) -> Array:
    return np.asarray(np.append(model.actions.to_numpy(object), "(end)")[actions])
