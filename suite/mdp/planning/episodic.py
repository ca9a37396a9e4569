"""Planning with a discount of 1.

Policy iteration starts from a policy that ends, and changes an action only for a strictly better one. It can then enter
a loop only if the loop pays, so its policy always ends, or the value is unbounded. Staying for ever in a loop that pays
nothing counts as an ending worth 0.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.errors import NotApplicable, TooLarge
from suite.core.progress import progress
from suite.mdp.backups import Bellman, Sparse, action_values, improve, rows_scaled
from suite.mdp.planning import linear
from suite.mdp.planning.bounds import ROUNDED, BoundedValues

MARGIN = 1e-12  # Relative to the largest value.
SWEEPS = {"policy-iteration": 0, "modified-policy-iteration": 20, "value-iteration": 500, "in-place": 500}
Namer = Callable[[Array], str]


def solve(bellman: Bellman, method: str, max_iter: int, name: Namer, certify: bool = True) -> BoundedValues:
    idle, classes = _idle_pairs(bellman)
    owners, resting = bellman.owners, np.unique(bellman.owners[idle])
    # Each state of an idle loop gets one more pair, which stands for staying there.
    order = np.argsort(np.concatenate([owners, resting]), kind="stable")
    matrix = sparse.vstack([bellman.matrix, sparse.csr_array((len(resting), bellman.size))], format="csr")[order]
    rewards = np.append(bellman.rewards, 0 * resting)[order]
    leaving = np.append(bellman.leaving, 0 * resting + 1)[order]
    wider = Bellman.of_matrix(np.concatenate([owners, resting])[order], matrix, rewards, leaving, 1.0)
    chosen = _ending_policy(wider, order < len(owners), name)
    with progress("Solving") as advance:
        for iteration in range(1, max_iter + 1):
            chain = wider.following(wider.shares(chosen))
            if not (ending := linear.reaching(chain.matrix, chain.leaving > 0)).all():
                raise NotApplicable(
                    f"The value is unbounded: from state {name(~ending)}, a loop pays for ever. Use a discount below 1."
                )
            values, error = linear.exact(chain)
            margin = MARGIN * np.abs(values).max() + 4 * wider.rounding(values)
            better, improved = chosen.copy(), np.empty(bellman.size)
            improve(wider, values, improved, better, margin, False)
            if (stable := bool((better == chosen).all())) or iteration == max_iter:
                break
            for sweep in range(SWEEPS[method]):
                source = improved.copy() if method == "value-iteration" else improved
                if improve(wider, source, improved, better, margin, sweep % 2 == 0)[1] <= margin:
                    break
            chosen = better
            advance(1)
    stay = np.full(bellman.size, -1)
    stay[owners[idle]] = np.flatnonzero(idle)
    chosen = np.where(chosen < 0, -1, np.where(order[chosen] < len(owners), order[chosen], stay))
    bound = max(error, _shortfall(bellman, values, idle, classes, name)) if stable and certify else math.inf
    why = ROUNDED if bound < math.inf else "No action improves on this policy, but no bound could be proven."
    return BoundedValues(values, chosen, bound, iteration, why * stable)


def _idle_pairs(bellman: Bellman) -> tuple[Array, Array]:
    """The pairs that pay nothing and can be repeated for ever, and a class for each state that they join."""
    idle, entries, owners = (bellman.rewards == 0) & (bellman.leaving == 0), bellman.matrix.tocoo(), bellman.owners
    pairs, targets = entries.row, entries.col
    while True:
        pairs, targets = pairs[idle[pairs]], targets[idle[pairs]]
        graph = sparse.csr_array((np.ones(len(pairs)), (owners[pairs], targets)), (bellman.size,) * 2)
        classes = sparse.csgraph.connected_components(graph, connection="strong")[1]
        if not (escaping := classes[owners[pairs]] != classes[targets]).any():
            return idle, classes
        idle[pairs[escaping]] = False
        into = sparse.csr_array((np.ones(len(pairs)), (targets, pairs)), (bellman.size, len(idle)))
        _strand(idle, owners, into.indptr.astype(np.int64), into.indices.astype(np.int64))


@kernel
def _strand(idle: Array, owners: Array, first: Array, sources: Array) -> None:
    """Drop each pair that may lead to a state with no idle pair left, so that a long chain unravels in one pass."""
    left = np.zeros(len(first) - 1, np.int64)
    for pair in range(len(idle)):
        left[owners[pair]] += idle[pair]
    stranded = [state for state in range(len(left)) if not left[state]]
    while stranded:
        state = stranded.pop()
        for pair in sources[first[state] : first[state + 1]]:
            if idle[pair]:
                idle[pair] = False
                left[owners[pair]] -= 1
                if not left[owners[pair]]:
                    stranded.append(owners[pair])


def _ending_policy(bellman: Bellman, real: Array, name: Namer) -> Array:
    """In each state, the pair most likely to step closer to an ending. Real endings come before staying."""
    entries, owners, size = bellman.matrix.tocoo(), bellman.owners, bellman.size
    exits = np.flatnonzero(bellman.leaving > 0)
    pairs: Array = np.append(entries.row, exits)
    targets: Array = np.append(entries.col, np.where(real[exits], size, size + 1))
    shares, active = np.append(entries.data, bellman.leaving[exits]), np.diff(bellman.first_pair) > 0
    graph: Sparse = sparse.csr_array((shares.astype(float), (targets, owners[pairs])), (size + 2,) * 2)
    near, far = sparse.csgraph.dijkstra(graph, indices=[size, size + 1], unweighted=True)
    distance = np.where(np.isfinite(near), near, far + size + 1)
    if (endless := np.isinf(distance[:size]) & active).any():
        raise NotApplicable(
            f"The value is unbounded: from state {name(endless)}, no episode ever ends, and rewards go on. Use a "
            f"discount below 1."
        )
    closer = np.bincount(pairs, shares * (distance[targets] < distance[owners[pairs]]), len(owners))
    return np.where(active, np.append(np.lexsort((-closer, owners)), -1)[bellman.first_pair[:-1]], -1)


def _shortfall(bellman: Bellman, values: Array, idle: Array, classes: Array, name: Namer) -> float:
    """How far the optimum can be above the values, or infinity if that can't be proven.

    Any u with u >= its own backup lies above the optimum. The values miss that by a tiny slip per step, so the slip is
    added for each step that nearly tied actions could take. Idle moves are free once u is level across their loop.
    """

    def levelled(x: Array) -> Array:
        tops = np.full(classes.max() + 1, -np.inf)
        np.maximum.at(tops, classes, x)
        return np.asarray(tops[classes])

    owners, level = bellman.owners, levelled(values)
    level[owners[idle]] = level[owners[idle]].clip(0)
    excess = action_values(bellman, level) - level[owners] + bellman.rounding(level)
    slip = 2 * max(excess[~idle].max(initial=0), 0)
    tied = idle | (excess > -1e4 * slip)
    counting = Bellman.of_matrix(
        owners[tied], bellman.matrix[tied], (~idle[tied]).astype(float), bellman.leaving[tied], 1.0
    )
    try:
        steps = levelled(solve(counting, "modified-policy-iteration", 200, name, False).values) if slip else 0 * level
    except (NotApplicable, TooLarge, RuntimeError):
        return math.inf
    sound = (excess + slip * (bellman.matrix @ steps - steps[owners]) <= 0)[~idle].all()
    return float((level + slip * steps - values).max()) if sound else math.inf


def evaluate(chain: Bellman, name: Namer) -> BoundedValues:
    """A state from which the policy may loop for ever at a cost is worth minus infinity."""
    from suite.prob.chains.long_run import stationary_distribution
    from suite.prob.chains.structure import communicating_classes, members

    matrix = chain.matrix
    classes, closed = communicating_classes(matrix)
    closed[classes[chain.leaving > 0]] = False
    costly = np.zeros(chain.size, bool)
    groups = members(classes) if chain.rewards[closed[classes]].any() else []
    for inside in (groups[at] for at in np.unique(classes[closed[classes] & (chain.rewards != 0)])):
        rewards = chain.rewards[inside]
        costly[inside] = True
        if rewards.max() > 0 and stationary_distribution(matrix[inside][:, inside]) @ rewards > -1e-12 * rewards.max():
            raise NotApplicable(
                f"The value is unbounded or undefined: the policy loops for ever through state "
                f"{name(classes == classes[inside[0]])}. Use a discount below 1."
            )
    lost = linear.reaching(matrix, costly)
    going = ~(lost | closed[classes])
    ending = Bellman.of_chain(rows_scaled(matrix, going), chain.rewards * going, np.where(going, chain.leaving, 1), 1.0)
    values, bound = linear.exact(ending)
    return BoundedValues(np.where(lost, -np.inf, values), np.arange(chain.size), bound, 1, ROUNDED)
