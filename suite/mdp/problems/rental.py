"""Jack's car rental."""

from dataclasses import replace

import numpy as np
import scipy

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.mdp.model import Layout
from suite.mdp.process import MDP


def car_rental(cars: int = 20, moves: int = 5, discount: float = 0.9) -> MDP:
    """Jack's two sites. A rental pays 10, and moving a car overnight costs 2.

    Args:
        cars: The most cars that a site holds, up to 40.
        moves: The most cars that can be moved in a night.
        discount: What a reward one step later is worth now, from 0 to 1.

    Returns:
        A model whose states are the cars at each site, and whose actions are the cars moved to the second.

    Raises:
        SuiteError: A size or the discount is out of range.

    Examples:
        >>> from suite import mdp
        >>> mdp.problems.car_rental(2, 1).actions_in((2, 0))
        [0, 1]
    """
    cars, moves = whole(cars, "cars", 1, 40), whole(moves, "moves", 0, cars)
    (first, first_income), (second, second_income) = _site(cars, 3, 3), _site(cars, 4, 2)
    states, actions = [(a, b) for a in range(cars + 1) for b in range(cars + 1)], range(-moves, moves + 1)
    P, R = np.zeros((len(states), len(actions), len(states))), np.zeros((len(states), len(actions)))
    for row, (a, b) in enumerate(states):
        for moved in range(max(-moves, -b), min(moves, a) + 1):
            left, right = min(a - moved, cars), min(b + moved, cars)
            P[row, moved + moves] = np.outer(first[left], second[right]).ravel()
            R[row, moved + moves] = first_income[left] + second_income[right] - 2 * abs(moved)
    ticks = list[object](range(cars + 1))
    axes = {"y": ("cars at the first site", ticks[::-1]), "x": ("cars at the second site", ticks)}
    layout = Layout(cells=np.array([(cars - a, b) for a, b in states]), arrows=list(map(str, actions)), axes=axes)
    model = MDP.from_arrays(P, R, discount, start=(cars // 2, cars // 2), states=states, actions=actions)
    return replace(model, layout=layout)


def _site(cars: int, requests: float, returns: float) -> tuple[Array, Array]:
    """From the cars in the morning: the distribution of the cars at night, and the expected income."""

    def capped(rate: float, most: int) -> Array:
        below = np.exp(np.arange(most) * np.log(rate) - rate) / scipy.special.factorial(np.arange(most))
        return np.append(below, scipy.special.pdtrc(most - 1, rate) if most else 1)

    nights, income = np.zeros((cars + 1, cars + 1)), np.zeros(cars + 1)
    for morning in range(cars + 1):
        for rented, chance in enumerate(capped(requests, morning)):
            nights[morning, morning - rented :] += chance * capped(returns, cars - morning + rented)
            income[morning] += 10 * rented * chance
    return nights, income
