"""How much to order of a product that lasts two days and is sold newest first (De Moor and others, 2022)."""

import sys
from collections import namedtuple

from scipy import stats

from suite import mdp

if sys.argv[1:]:
    print(f"This recipe reads no file, so it can't use {sys.argv[1]}.", file=sys.stderr)
    sys.exit(2)
Stock = namedtuple("Stock", "fresh old")
DEMAND = stats.gamma(4)  # Mean 4 and standard deviation 2. It is rounded to whole units.
CHANCES = [DEMAND.cdf(units + 0.5) - DEMAND.cdf(units - 0.5) for units in range(60)]


def outcomes(stock, order):
    for demand, chance in enumerate(CHANCES):
        held, unmet = max(stock.fresh - demand, 0), max(demand - stock.fresh, 0)
        expired, short = max(stock.old - unmet, 0), max(unmet - stock.old, 0)
        yield chance, Stock(order, held), 3 * order + 5 * short + 7 * expired + held


model = mdp.MDP.from_function(outcomes, start=Stock(0, 0), actions=range(11), discount=0.99, costs=True)
solution = mdp.solve(model, baselines={"order 4": lambda stock: 4})
print(solution.baselines, f"Wrote {solution.report('perishable_inventory.html')}", sep="\n\n")
