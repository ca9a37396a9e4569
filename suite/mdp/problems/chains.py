"""Problems whose states lie on a line."""

from dataclasses import replace

from suite.core.arguments import fraction, whole
from suite.mdp.process import MDP, from_outcomes


def random_walk(states: int = 5, *, reach: int = 1, left: float = 0.0, discount: float = 1.0) -> MDP:
    """A walk on a line from its middle, which ends on leaving either side. The right end pays 1.

    Args:
        states: How many states lie between the ends, up to a million. They count from 1.
        reach: The longest jump. Each jump up to that, either way, is equally likely.
        left: What the left end pays.
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model whose only action is 'go'.

    Raises:
        SuiteError: A size or the discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.random_walk()).start_value, 3)
        0.5
    """
    size, reach = whole(states, "states", 1, 10**6), whole(reach, "reach", 1, 10**7 // max(states, 1))
    landings = (
        (s, min(max(s + jump, 0), size + 1)) for s in range(1, size + 1) for jump in range(-reach, reach + 1) if jump
    )
    rows = ((s, "go", to, 0.5 / reach, left if to == 0 else float(to > size), not 0 < to <= size) for s, to in landings)
    return from_outcomes(rows, discount, (size + 1) // 2)


def gambler(heads: float = 0.4, goal: int = 100) -> MDP:
    """Stake on coin flips until ruin or the goal. The value is the chance of reaching the goal.

    Args:
        heads: The chance of winning a flip.
        goal: The capital to reach, from 2 to 3,000. The gambler starts with half of it.

    Returns:
        A model whose states are capitals and whose actions are stakes.

    Raises:
        SuiteError: The chance or the goal is out of range.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.gambler(0.4, 10)).start_value, 3)
        0.4
    """
    heads, goal = fraction(heads, "heads"), whole(goal, "goal", 2, 3000)
    rows = (
        (capital, stake, after, chance, float(after == goal), after in (0, goal))
        for capital in range(1, goal)
        for stake in range(1, min(capital, goal - capital) + 1)
        for after, chance in ((capital + stake, heads), (capital - stake, 1 - heads))
    )
    return from_outcomes(rows, 1.0, goal // 2)


def short_corridor() -> MDP:
    """Three states, with the actions reversed in the second. If they look alike, the best policy is stochastic.

    Examples:
        >>> from suite import mdp
        >>> round(mdp.solve(mdp.problems.short_corridor()).start_value, 3)
        -3.0
    """
    landings = {(0, "left"): 0, (0, "right"): 1, (1, "left"): 2, (1, "right"): 0, (2, "left"): 1, (2, "right"): 3}
    return from_outcomes(((*pair, to, 1, -1, to == 3) for pair, to in landings.items()), 1.0, 0)


def baird(discount: float = 0.99) -> MDP:
    """Baird's star, on which linear off-policy TD diverges. Nothing pays.

    Args:
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model of 7 states, in which 'solid' leads to state 6 and 'dashed' to any other.

    Raises:
        SuiteError: The discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> mdp.problems.baird().actions_in(0)
        ['dashed', 'solid']
    """
    rows = [(state, "dashed", to, 1 / 6, 0, False) for state in range(7) for to in range(6)]
    return from_outcomes(rows + [(state, "solid", 6, 1, 0, False) for state in range(7)], discount, [1 / 7] * 7)


def river_swim(states: int = 6, discount: float = 0.95) -> MDP:
    """A test of exploration. Drifting left pays 0.005 at the bank; swimming right often fails, but pays 1 at the end.

    Args:
        states: The length of the river, from 2 to 100,000.
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model that never ends, whose time limit is 10 steps for each state.

    Raises:
        SuiteError: The length or the discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> mdp.solve(mdp.problems.river_swim()).policy(0)
        'right'
    """
    last, rows = whole(states, "states", 2, 10**5) - 1, []
    for state in range(states):
        rows.append((state, "left", max(state - 1, 0), 1.0, 0.005 * (state == 0), False))
        chances = (0, 0.4, 0.6) if state == 0 else (0.4, 0.6, 0) if state == last else (0.05, 0.6, 0.35)
        for move, p in zip((-1, 0, 1), chances, strict=True):
            if p:
                rows.append((state, "right", state + move, p, float(state == last and not move), False))
    return replace(from_outcomes(rows, discount, 0), time_limit=10 * states)
