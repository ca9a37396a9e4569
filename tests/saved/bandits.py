import pandas as pd

from suite import bandits
from suite.conjugate import Beta
from tests.saved.experiments import numbers, summarised


def played(store=None):
    """A bandit with every kind of row: rewarded, expired, late, held and pending, and a retired and an added arm."""
    now = [-3e9]
    strategy = bandits.Thompson(Beta(2, 3), discount=0.99)
    live = bandits.Bandit(["a", "b", "c"], strategy, store=store, window=4e9, rng=0, clock=lambda: now[0])
    live.choose_many(20)
    for choice in range(1, 21, 3):
        live.reward(choice, 1)
    now[0] = 1.7e9  # The window is so long that the choices from here on stay open for a century.
    live.reward(2, 1)
    live.retire_arm("b")
    live.add_arm(4)
    live.reward(live.choose().id, 1)
    live.choose()
    return live


def figures(live):
    log = live.log()
    return [*live.summary()[["chosen", "n", "mean", "share"]].to_numpy().ravel(), *log["propensity"], *log["received"]]


def simulation():
    return bandits.simulate(bandits.UCB(), bandits.DriftingTestbed(means=[0, 1], drift=0.1), steps=5, runs=3, rng=0)


def evaluation():
    log = pd.DataFrame({"arm": ["a", "b"] * 40, "reward": [0, 1, 1, 0, 0] * 16, "propensity": 0.5})
    return bandits.evaluate(log, "b", rng=0)


SAMPLES = {
    "bandit": (played, figures),
    "bandit_status": (lambda: played().status(), summarised),
    "bandit_simulation": (simulation, lambda x: [*numbers(x.summary(), x.curves()), x.problem.drift]),
    "bandit_evaluation": (evaluation, lambda x: [*summarised(x), x.logged.value, x.rows]),
}
