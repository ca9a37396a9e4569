"""Planning for a fixed number of steps, by backward induction."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.progress import tracked
from suite.mdp.backups import Bellman, backup_error, improve, largest
from suite.mdp.building import LARGEST_REWARD, ByState
from suite.mdp.labels import as_index, position, positions
from suite.mdp.model import Model, in_own_terms
from suite.mdp.planning.bounds import ROUNDED, BoundedValues

FinalValues: TypeAlias = Callable[[Any], float] | ByState | pd.Series | None  # A state is of the user's own type.


def final_array(model: Model, given: FinalValues, horizon: int | None) -> Array | None:
    """Each state's value at the horizon, with costs negative."""
    if given is None:
        return None
    if horizon is None:
        raise SuiteError("final_values are paid when the horizon is reached, so pass horizon= too.")
    acting, final = np.flatnonzero(~model.is_terminal), np.zeros(len(model.states))
    if isinstance(given, Mapping | pd.Series):
        entries = _entries(model, dict(given.items()))
    elif callable(given):
        entries = {at: given(state) for at, state in zip(acting.tolist(), model.states[acting].tolist(), strict=True)}
    else:
        raise SuiteError(f"final_values is a function of the state, or a dict, not {shown(given)}.")
    for at, value in entries.items():
        if not (isinstance(value, int | float) and abs(value) <= LARGEST_REWARD):
            name = f"The final value of {shown(model.states[at])}"
            if abs(finite(value, name)) > LARGEST_REWARD:
                raise SuiteError(f"{name} is {shown(value)}, and the limit is {LARGEST_REWARD:g}.")
        final[at] = value
    return in_own_terms(model, final)


def _entries(model: Model, given: ByState) -> dict[int, float]:
    """Values by position. A dict that covers every acting state may hold others. In a shorter one they are slips."""
    places = positions(model.states, as_index(given, "state"), strict=False).tolist()
    entries = dict(zip(places, given.values(), strict=True))
    kept = {at: value for at, value in entries.items() if at >= 0 and not model.is_terminal[at]}
    if len(kept) < (~model.is_terminal).sum():
        for at, (state, value) in zip(places, given.items(), strict=True):
            at = position(model.states, state) if at < 0 else at
            if not model.is_terminal[at]:
                kept[at] = value
            elif value:
                raise SuiteError(
                    f"{shown(state)} is terminal, so it gets no final value. Pay it on the step that leads there."
                )
    return kept


def backward(
    bellman: Bellman, horizon: int, final: Array | None, schedule: Array | None = None, history: Array | None = None
) -> BoundedValues:
    """``schedule`` and ``history`` are filled with each step's pairs and values."""
    values = np.zeros(bellman.size) if final is None else final.copy()
    out, chosen = np.empty(bellman.size), np.full(bellman.size, -1)
    precision, reward, size, bound = bellman.precision, largest(bellman.rewards), largest(values), 0.0
    for step in tracked(range(horizon - 1, -1, -1), "Solving"):
        improve(bellman, values, out, chosen, 0.0, False)
        values, out, before, size = out, values, size, largest(out)
        bound = bellman.discount * bound + 2 * backup_error(precision, reward, max(before, size))
        if schedule is not None:
            schedule[step] = chosen
        if history is not None:
            history[step] = values
    return BoundedValues(values, chosen, bound, horizon, ROUNDED, out)
