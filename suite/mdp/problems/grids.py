"""Grid worlds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from suite.core.arguments import finite, non_negative
from suite.core.errors import SuiteError, shown, unknown
from suite.core.names import option
from suite.mdp.building import Outcomes, assemble
from suite.mdp.labels import as_index
from suite.mdp.model import Layout
from suite.mdp.process import MDP, as_mdp

ACTIONS = ("up", "right", "down", "left")
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def grid_world(
    text: str,
    discount: float = 1.0,
    *,
    goals: Mapping[str, float] | None = None,
    step: float = -1.0,
    slip: float = 0.0,
    bump: float | None = None,
    jumps: Mapping[str, tuple[str, float]] | None = None,
    cliffs: Mapping[str, float] | None = None,
    wind: Sequence[int] = (),
    rewards: str = "transition",
) -> MDP:
    """Make a model from a text map.

    Args:
        text: Rows in which '.' is open, '#' a wall and 'S' a start. With no 'S', episodes begin in any open cell.
        discount: What a reward one step later is worth now, from 0 to 1.
        goals: What entering each of these letters pays, which ends the episode. By default 'G' pays ``step``.
        step: What a move pays.
        slip: The chance that a move goes sideways.
        bump: What a blocked move pays. The default is ``step``.
        jumps: For each of these letters, the letter that any move from it lands on, and what that pays.
        cliffs: What entering each of these letters pays, which returns to the start.
        wind: For each column, the rows by which a move from it is lifted.
        rewards: 'transition' pays for each move, and 'state' for each cell that is occupied.

    Returns:
        A model whose states are (row, column), and whose actions are 'up', 'right', 'down' and 'left'.

    Raises:
        SuiteError: The map is ragged, has an unknown letter or lacks a needed one, or a setting is invalid.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.grid_world("S#G\\n...")).start_value, 3)
        -4.0
    """
    lines = [line.replace(" ", "") for line in text.strip().splitlines() if line.strip()]
    if not lines or len(set(map(len, lines))) > 1:
        raise SuiteError("The map needs one or more rows, all of the same length.")
    grid = np.array([list(line) for line in lines])
    goals, jumps, cliffs = {"G": step} if goals is None else goals, jumps or {}, cliffs or {}
    known = [".", "#", "S", *goals, *cliffs, *jumps, *(target for target, _ in jumps.values())]
    if strange := sorted(set(np.unique(grid).tolist()) - set(known)):
        raise unknown("letter", strange[0], known, "in the map")
    if non_negative(slip, "slip") > 1 or len(wind) not in (0, grid.shape[1]):
        raise SuiteError("slip is a probability, and wind needs a number for each column.")
    cells = np.argwhere(grid != "#")
    letters, number = grid[grid != "#"], np.cumsum(grid != "#").reshape(grid.shape) - 1
    source, action, turn = (x.ravel() for x in np.indices((len(cells), 4, 3)))
    landing = cells[source] + MOVES[(action + turn - 1) % 4]
    landing[:, 0] -= np.array(wind or [0] * grid.shape[1])[cells[source, 1]]
    row, column = landing.clip(0, np.array(grid.shape) - 1).T
    target = np.where(grid[row, column] == "#", source, number[row, column])
    pay = np.where(target == source, finite(step if bump is None else bump, "bump"), finite(step, "step"))

    def first(letter: str) -> int:
        if letter not in letters:
            raise SuiteError(f"The map needs a cell marked {shown(letter)}.")
        return int((letters == letter).argmax())

    for letter, reward in goals.items():
        pay[letters[target] == letter] = reward
    for letter, reward in cliffs.items():
        falling = letters[target] == letter
        pay[falling], target[falling] = reward, first("S")
    for letter, (destination, reward) in jumps.items():
        pay[letters[source] == letter], target[letters[source] == letter] = reward, first(destination)
    paid = None
    if option(rewards, ("transition", "state"), "kind of reward") == "state":
        if jumps or cliffs or bump is not None:
            raise SuiteError("Jumps, cliffs and bumps are paid on transitions, so they need rewards='transition'.")
        paid, pay = np.array([goals.get(letter, step) for letter in letters], dtype=float), 0 * pay
    states, stops = as_index(map(tuple, cells.tolist()), "state"), np.isin(letters, [*goals, *cliffs])
    chance = np.where(turn == 1, 1 - slip, slip / 2)
    outcomes = Outcomes(source * 4 + action, target, chance, pay, np.zeros(len(pay), bool))
    model = assemble(states, as_index(ACTIONS, "action"), discount, outcomes, None, states[stops].tolist(), paid)
    starts = letters == "S" if "S" in letters else ~stops
    layout = Layout(cells=np.where(np.isin(letters, list(cliffs))[:, None], -1, cells), arrows=list("↑→↓←"))
    return replace(as_mdp(model), start=starts / starts.sum(), layout=layout)


def four_by_three(discount: float = 1.0, *, step: float = -0.04, rewards: str = "state") -> MDP:
    """Russell and Norvig's world, in which a fifth of the moves slip and two exits pay 1 and -1.

    Args:
        discount: What a reward one step later is worth now, from 0 to 1.
        step: What each other cell or move pays.
        rewards: 'transition' pays for each move, and 'state' for each cell that is occupied.

    Returns:
        A model whose states are (x, y), counted from 1 at the bottom left.

    Raises:
        SuiteError: A setting is invalid.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.four_by_three()).start_value, 3)
        0.705
    """
    model = grid_world("...+\n.#.-\nS...", discount, goals={"+": 1, "-": -1}, step=step, slip=0.2, rewards=rewards)
    return replace(model, states=as_index([(column + 1, 3 - row) for row, column in model.states], "state"))


def small_grid() -> MDP:
    """Four by four, with an exit in two corners. Each move costs 1.

    Examples:
        >>> from suite import mdp
        >>> mdp.solve(mdp.problems.small_grid()).values.min().item()
        -3.0
    """
    return grid_world("G...\n....\n....\n...G")


def jumping_grid(discount: float = 0.9) -> MDP:
    """Five by five and endless, with two cells that pay 10 and 5, and jump.

    Args:
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model whose states are (row, column).

    Raises:
        SuiteError: The discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> mdp.solve(mdp.problems.jumping_grid()).values.max().round(1).item()
        24.4
    """
    return grid_world(
        ".A.B.\n.....\n...b.\n.....\n.a...", discount, step=0, bump=-1, jumps={"A": ("a", 10), "B": ("b", 5)}
    )


def cliff_walking(discount: float = 1.0) -> MDP:
    """Four by twelve. Each move costs 1, and a step off the cliff costs 100 and returns to the start.

    Args:
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model whose states are (row, column).

    Raises:
        SuiteError: The discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.cliff_walking()).start_value, 3)
        -13.0
    """
    return grid_world("............\n" * 3 + "SCCCCCCCCCCG", discount, cliffs={"C": -100})


def windy_grid(discount: float = 1.0) -> MDP:
    """Seven by ten, with a wind that lifts moves from the middle columns. Each move costs 1.

    Args:
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model whose states are (row, column).

    Raises:
        SuiteError: The discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.windy_grid()).start_value, 3)
        -15.0
    """
    return grid_world(
        "..........\n" * 3 + "S......G..\n" + "..........\n" * 3, discount, wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
    )


def dyna_maze(discount: float = 0.95) -> MDP:
    """A maze of six by nine, in which only reaching the goal pays.

    Args:
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model whose states are (row, column).

    Raises:
        SuiteError: The discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.dyna_maze()).start_value, 3)
        0.513
    """
    return grid_world(
        ".......#G\n..#....#.\nS.#....#.\n..#......\n.....#...\n.........", discount, goals={"G": 1}, step=0
    )
