from suite import em, graphs
from suite.core.quiet import quiet
from tests.benchmarks.measuring import race, ratio
from tests.benchmarks.networks import path

with quiet():
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteEM, DiscreteMLE


def networks():
    alarm = graphs.read(path("alarm"))
    rows = alarm.sample(10**6, rng=0).to_frame()
    with quiet():
        for label, table in (("categorical", rows), ("text", rows.astype(str))):
            times = race(
                lambda t=table: graphs.fit(alarm.edges, t, prior=None),
                lambda t=table: DiscreteMLE().fit(DiscreteBayesianNetwork(alarm.edges), t),
                2,
            )
            yield f"Fitting 1 million {label} rows, against pgmpy", "5×" * (label != "text"), ratio(*times)
        seen, hidden = rows.head(2000).drop(columns="LVFAILURE"), {"LVFAILURE": 2}
        peer = DiscreteEM(latent_card=hidden, max_iter=2, atol=0, seed=0, show_progress=False)
        mine, theirs = race(
            lambda: em.fit_network(alarm.edges, seen, hidden=hidden, restarts=1, max_iter=20, tol=0, rng=0),
            lambda: peer.fit(DiscreteBayesianNetwork(alarm.edges, latents=set(hidden)), seen),
            2,
        )
        yield "An EM iteration with a hidden node, against pgmpy", "200×", ratio(mine / 20, theirs / 2)
