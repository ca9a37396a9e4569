"""A run's policy over two variables of its states or observations."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.mdp import Policy
from suite.mdp.policy_maps import Fixed, Variable, chosen_variables, mappable, policy_map
from suite.rl.gym_spaces import Space
from suite.rl.inputs import FAR
from suite.rl.policies import LivePolicy
from suite.rl.record import RunRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRID = 41  # Points on an axis.
MOST_VARIABLES = 100


def has_map(run: RunRecord) -> bool:
    if run.trained.policy is None or (run.task.states is not None and run.task.actions is None):
        return False
    if run.task.states is not None:
        return mappable(run.task.states)
    spread = _spread(run)
    drawable = len(spread[0]) <= MOST_VARIABLES and (np.abs(spread) < FAR).all()
    return bool(drawable and (spread[0] < spread[2]).sum() >= 2)


def run_map(run: RunRecord, x: Variable, y: Variable, at: Fixed) -> Figure:
    task, policy, space = run.task, run.policy, run.task.observation_space
    if task.states is not None and task.actions is not None:
        return policy_map(policy, x, y, at, space.variables() if space and space.size > 1 else None)
    if not (has_map(run) and isinstance(policy, LivePolicy)):
        raise NotApplicable(
            f"A map needs observations of 2 to {MOST_VARIABLES} numbers, with bounds or with a range seen in training."
        )
    spread, space = _spread(run), space or Space("Box", np.asarray(task.observation_bounds))
    names = space.variables()
    across, up, fixed = chosen_variables(x, y, at, names, (1 + (spread[0] < spread[2])).tolist())
    point = np.array([finite(fixed.get(part, middle), names[part]) for part, middle in enumerate(spread[1])])
    cells = list(product(*(_axis(spread[0, part], spread[2, part], space.whole[part]) for part in (across, up))))
    points = np.tile(point, (len(cells), 1))
    points[:, [across, up]] = cells
    actions, notes = _actions(policy, points)
    figure = policy_map(Policy(dict(zip(cells, actions, strict=True))), names=[names[across], names[up]])
    others = [
        f"{name} = {round(point[part], 4) + 0:.3g}" for part, name in enumerate(names) if part not in (across, up)
    ]
    where = f" at {', '.join(others)}" if 0 < len(others) <= 3 else ", with other variables fixed" * bool(others)
    figure.axes[0].set_title(f"The {notes}{where}")
    return figure


def _spread(run: RunRecord) -> Array:
    """Each variable's least, middle and greatest value: as fresh episodes met them, or else by its bounds."""
    if (visited := run.trained.memory.get("visited")) is not None:
        return np.asarray(visited)
    low, high = np.asarray(run.task.observation_bounds, float).reshape(2, -1).clip(-FAR, FAR)
    whole = run.task.observation_space.whole if run.task.observation_space else False
    return np.array([low, np.where(whole, (low + high) // 2, (low + high) / 2), high])


def _axis(low: float, high: float, whole: bool) -> list[float]:
    """Round values that span the range."""
    from matplotlib.ticker import MaxNLocator

    ticks = np.asarray(MaxNLocator(GRID, integer=whole, steps=[1, 2, 5, 10]).tick_values(low, high))
    inside = ticks[(ticks >= low - 1e-6 * (high - low)) & (ticks <= high + 1e-6 * (high - low))]
    return [round(x) if whole else float(f"{x:.12g}") for x in (inside if len(inside) else [low])]


def _actions(policy: LivePolicy, points: Array) -> tuple[list[object], str]:
    """Each point's likeliest action, and what to call them."""
    task, masks = policy.task, [policy.masks and policy.masks.recalled(policy.task, point) for point in points]
    known = policy.masks is not None and all(mask is not None for mask in masks)
    moves = policy._moves(policy._outputs(list(points)), np.array(masks) if known else None, None, likeliest=True)
    rows = np.array([task.action_space.numbers(x) if task.action_space else np.ravel(np.array(x)) for x in moves])
    noun = "action" if policy.deterministic else "likeliest action"
    noun += " before any mask" * (policy.masks is not None and not known)
    if task.action_bounds is not None or rows.shape[1] == 1:
        return rows[:, 0].tolist(), noun + "'s first number" * (rows.shape[1] > 1)
    return list(map(tuple, rows.astype(int).tolist())), noun
