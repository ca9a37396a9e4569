from tests.graphs.linear import CONFOUNDED, fitted, simulated

ROWS = simulated(CONFOUNDED, 40, 0, empty=0.1)


def network():
    return fitted(CONFOUNDED, ROWS)


SAMPLES = {
    "gaussian_network": (network, lambda x: [*x.summary()["low"], *x.update(ROWS[:0].reindex([0])).summary()["high"]]),
    "gaussian_explanation": (
        lambda: network().explain("age", {"pressure": 100}, do={"dose": 5}),
        lambda x: [*x.summary().iloc[0], *x.findings["contribution"]],
    ),
    "gaussian_samples": (lambda: network().sample(20, {"age": 40}, rng=0), lambda x: x.summary()["mean"]),
    "gaussian_scores": (lambda: network().score(ROWS, "age"), lambda x: x.summary().iloc[0]),
}
