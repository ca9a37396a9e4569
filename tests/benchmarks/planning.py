import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from suite import mdp
from suite.mdp.model import bellman_of
from tests.benchmarks.measuring import peak_megabytes, race, ratio, seconds


def random_mdp(states):
    rng, pairs = np.random.default_rng(0), 4 * states
    chances = rng.dirichlet(np.ones(5), pairs).ravel()
    P = sparse.csr_array(
        (chances, rng.integers(states, size=5 * pairs, dtype=np.int32), np.arange(0, 5 * pairs + 1, 5)), (pairs, states)
    )
    return P, rng.random((states, 4))


def slippery_grid():
    """The goal is absorbing, since QuantEcon has no terminal states."""
    model = mdp.problems.grid_world(("." * 300 + "\n") * 299 + "." * 299 + "G", 0.99, slip=0.2)
    size = len(model.states)
    P = sparse.csr_array((model.probabilities, model.targets, model.first_outcome), (4 * size - 4, size), copy=True)
    goal = sparse.csr_array((np.ones(4), (range(4), [size - 1] * 4)), (4, size))
    return sparse.vstack([P, goal], format="csr"), np.append(bellman_of(model).rewards, np.zeros(4)).reshape(size, 4)


def speed():
    for name, (P, R) in (
        ("A 300 by 300 slippery grid", slippery_grid()),
        ("A random MDP of 100,000 states", random_mdp(100_000)),
    ):
        model, found = mdp.MDP.from_arrays(P, R, 0.99), {}
        peer = DiscreteDP(R.ravel(), P, 0.99, *np.divmod(np.arange(R.size), 4))

        def theirs(k, peer=peer, found=found):
            found["peer"] = peer.solve("mpi", epsilon=1e-6, max_iter=10**5, k=k).v

        theirs(20)
        best = min((5, 10, 20, 50), key=lambda k: seconds(lambda: theirs(k)))
        times = race(lambda model=model: mdp.solve(model), lambda best=best: theirs(best))
        assert np.abs(mdp.solve(model).values - found["peer"]).max() < 2e-6
        yield f"{name}, against QuantEcon", "1.5×", ratio(*times)
    script = "from tests.benchmarks.planning import *\n"
    script += "assert mdp.solve(mdp.MDP.from_arrays(*random_mdp({}), 0.99)).converged"
    sizes = [peak_megabytes(script.format(states)) for states in (10, 500_000, 1_000_000)]
    each = [
        f"{(size - sizes[0]) * 2**20 / transitions:.0f}"
        for size, transitions in zip(sizes[1:], (1e7, 2e7), strict=True)
    ]
    yield "Peak bytes per transition, for 500,000 and 1 million states, with the input", "equal", " and ".join(each)
