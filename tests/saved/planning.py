from typing import NamedTuple

from suite import mdp


class Shop(NamedTuple):
    stock: int
    due: int


def outcomes(shop, order):
    for demand in (0, 1):
        left = max(shop.stock - demand, 0)
        yield 0.5, Shop(min(left + shop.due, 2), order), order + left + 6 * (demand > shop.stock)


def season():
    model = mdp.MDP.from_function(outcomes, start=Shop(0, 0), actions=[0, 1], discount=0.9, costs=True)
    return mdp.solve(model, horizon=4, final_values=lambda shop: -shop.stock, baselines={"never": lambda _: 0})


SAMPLES = {
    "season": (season, lambda x: [*x.summary()["value"], *x.baselines["value"], *(y.stock for y in x.model.states)]),
}
