from dataclasses import replace

import numpy as np
import pandas as pd

from suite import Posterior, ab, conjugate
from tests.ab import events, simulated


def experiment():
    frame = simulated.segmented(np.random.default_rng(0), [0, 0.1], 50).assign(day=["2024-03-01", "2024-03-02"] * 100)
    result = ab.analyze(frame, "arm", "y", by="segment", time="day", prior=ab.LiftPrior(0, [0.5]), rng=0)
    few = Posterior(result.segmentation.posterior.draws.isel(draw=slice(10)))
    return replace(result, segmentation=replace(result.segmentation, posterior=few))


def of_events():
    exposures, log = events.tables(np.random.default_rng(0), step="1D")
    return events.analysed(log, exposures, [events.BOUGHT, "p90(amount)"], final_size=400, alpha=0.1)


def many():
    table = pd.DataFrame({"test": "t", "arm": ["A", "B"], "won": [3, 9], "n": 40})
    return ab.analyze_many(table, "test", successes="won", trials="n", rng=0)


def numbers(*tables):
    return np.concatenate([table.select_dtypes("number").to_numpy().ravel() for table in tables])


def summarised(value):
    return numbers(value.summary())


SAMPLES = {
    "experiment": (
        experiment,
        lambda x: numbers(x.summary(), x.segments, x.history, x.segmentation.posterior.summary()),
    ),
    "event_experiment": (of_events, lambda x: [*numbers(x.summary(), x.scorecard()), *x.waiting.values()]),
    "many_experiments": (many, lambda x: numbers(x["t"].summary(0.9))),
    "experiment_plan": (lambda: ab.plan(0.1, 0.2, per_day=2000), lambda x: [*summarised(x), x.power_at(5000)]),
    "predictive": (lambda: conjugate.Beta(4, 3).predictive(until_successes=2, count="trials"), summarised),
    "category_predictive": (lambda: conjugate.Dirichlet({"a": 1, "b": 2}).predictive(5), summarised),
    "beta": (lambda: conjugate.Beta(1, 1).update(successes=3, failures=2), summarised),
    "gamma": (lambda: conjugate.Gamma(2, 1).update([3, 4]), summarised),
    "dirichlet": (lambda: conjugate.Dirichlet({"a": 1, "b": 2}).update(["a"]), summarised),
    "normal": (lambda: conjugate.Normal().update([1.0, 2.0, 4.0, 5.0]), summarised),
}
