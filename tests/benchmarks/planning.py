import numpy as np
from quantecon.markov import DiscreteDP

from suite import mdp
from tests.benchmarks.measuring import peak_megabytes, race, ratio, seconds, span
from tests.mdp.shapes import inventory, queues, random_mdp, replacement, shuffled, slippery_grid

FAST = (
    ("A 300 by 300 slippery grid", "1.5×", lambda: slippery_grid(300)),
    ("A random MDP of 100,000 states", "2×", lambda: random_mdp(100_000)),
)
SLOW = (
    ("Machine replacement, 100,000 states", "2×", lambda: replacement(100_000)),
    ("The same in shuffled order", "", lambda: shuffled(*replacement(100_000))),
    ("Two queues of 200 places", "2×", lambda: queues(200)),
    ("The same in shuffled order", "", lambda: shuffled(*queues(200))),
    ("Three queues of 25 places", "", lambda: queues(25, 3)),
    ("An inventory of 20,000 levels", "", lambda: inventory(20_000)),
)
MILLIONS = (
    ("Machine replacement", lambda: replacement(10**6)),
    ("Two queues", lambda: queues(1000)),
    ("A random MDP", lambda: random_mdp(10**6)),
)


def ours(P, R, discount):
    solution = mdp.solve(mdp.MDP.from_arrays(P, R, discount))
    assert solution.converged
    return solution.values.to_numpy()


def against_quantecon(P, R, discount, settings):
    """Each side starts from the arrays. The peer runs with the quickest of these settings."""
    pairs = np.divmod(np.arange(R.size), R.shape[1])

    def theirs(setting):
        return DiscreteDP(R.ravel(), P, discount, *pairs).solve(**setting).v

    np.testing.assert_allclose(ours(P, R, discount), theirs(settings[-1]), rtol=1e-9, atol=2e-6)
    best = min(settings, key=lambda setting: seconds(lambda: theirs(setting))) if settings[1:] else settings[0]
    return ratio(*race(lambda: ours(P, R, discount), lambda: theirs(best)))


def speed():
    sweeping = [{"method": "mpi", "epsilon": 1e-6, "max_iter": 10**5, "k": k} for k in (5, 7, 10, 20, 50)]
    for name, target, arrays in FAST:
        yield f"{name}, against QuantEcon", target, against_quantecon(*arrays(), 0.99, sweeping)
    for name, target, arrays in SLOW:
        measured = against_quantecon(*arrays(), 0.9999, [{"method": "pi"}])
        yield f"{name}, at a discount of 0.9999, against its policy iteration", target, measured
    for name, arrays in MILLIONS:
        P, R = arrays()
        yield f"{name}, a million states at 0.9999", "finishes", span(seconds(lambda P=P, R=R: ours(P, R, 0.9999)))
    script = "from tests.benchmarks.planning import *\n"
    script += "assert mdp.solve(mdp.MDP.from_arrays(*random_mdp({}), 0.99)).converged"
    sizes = [peak_megabytes(script.format(states)) for states in (10, 500_000, 1_000_000)]
    each = [
        f"{(size - sizes[0]) * 2**20 / transitions:.0f}"
        for size, transitions in zip(sizes[1:], (1e7, 2e7), strict=True)
    ]
    yield "Peak bytes per transition, for 500,000 and 1 million states, with the input", "equal", " and ".join(each)
