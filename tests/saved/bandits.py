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


def served(store=None):
    """A bandit with labels, units, eligibility, a floor and an arm that came late."""
    rule = bandits.LogisticThompson(["age", "device"], categories={"device": ["ios", "web"]})
    times = iter(range(1_700_000_000, 1_800_000_000, 60))
    live = bandits.Bandit(["a", "b"], rule, store=store, floor=0.05, rng=0, clock=lambda: next(times))
    for at in range(60):
        if at == 40:
            live.add_arm("c")
        context = {"age": 20 + at % 37, "device": ["ios", "web", "tv", None][at % 4]}
        choice = live.choose(context, unit=f"user {at}" if at % 3 == 0 else None, eligible=None if at % 7 else ["b"])
        if at < 55:
            live.reward(choice.id, int(at % 5 < 2))
    return live


def details(live):
    log = live.log()
    return [*figures(live), *(log[name].str.len().sum() for name in ("unit", "eligible", "device")), live.floor]


def figures(live):
    log = live.log()
    return [*live.summary()[["chosen", "n", "mean", "share"]].to_numpy().ravel(), *log["propensity"], *log["received"]]


def simulation():
    return bandits.simulate(bandits.UCB(), bandits.DriftingTestbed(means=[0, 1], drift=0.1), steps=5, runs=3, rng=0)


def evaluation(**more):
    log = pd.DataFrame({"arm": ["a", "b"] * 40, "reward": [0, 1, 1, 0, 0] * 16, "propensity": 0.5})
    return bandits.evaluate(log, "b", rng=0, **more)


SAMPLES = {
    "bandit": (played, figures),
    "bandit_with_units": (served, details),
    "bandit_timeline": (lambda: served().status(), lambda x: numbers(x.timeline())),
    "bandit_comparison": (lambda: evaluation(versus="a"), lambda x: numbers(x.summary(), x.difference.summary())),
    "bandit_status": (lambda: played().status(), summarised),
    "bandit_simulation": (simulation, lambda x: [*numbers(x.summary(), x.curves()), x.problem.drift]),
    "bandit_evaluation": (evaluation, lambda x: [*summarised(x), x.logged.value, x.rows]),
}
