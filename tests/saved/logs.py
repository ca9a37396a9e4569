import numpy as np

from suite import mdp
from tests.mdp.logged import Depot, inventory


def with_features():
    table = Depot().log(1, 600, 0.8, 0).assign(shop=np.tile(["north", "south"], 300))
    return mdp.from_log(table, 0.9, features=["stock", "price", "shop"], draws=20, rng=0)


def long_run():
    model = inventory(6)
    return mdp.from_log(mdp.simulate(model, mdp.Policy.uniform(model), max_steps=600, rng=0), 0.9, draws=20, rng=0)


def feature_figures(advice):
    rows = [[1, 2, "north"], [20, 2.5, "south"]]
    shares = (x.to_frame(rows).to_numpy().ravel() for x in (advice.policy, advice.behaviour))
    return [*advice.summary().to_numpy().ravel(), *np.concatenate([*shares]), len(advice.changes)]


SAMPLES = {
    "feature_improvement": (with_features, feature_figures),
    "long_run_improvement": (long_run, lambda x: [*x.summary().to_numpy().ravel(), x.from_any_step, len(x.log)]),
}
