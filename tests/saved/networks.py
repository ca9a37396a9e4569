from suite import em, graphs, prob


def students():
    return graphs.examples.student().sample(300, rng=0).to_frame()


def measured():
    return students().assign(
        hours=[at * 7 % 50 / 4 for at in range(300)], years=[18 + at * 7 % 50 for at in range(300)]
    )


SAMPLES = {
    "binned_network": (
        lambda: graphs.learn_structure(measured()).fit(measured()),
        lambda x: [*x.bins["hours"], *x.impute(measured().head(3).assign(years=None))["years"]],
    ),
    "validation": (
        lambda: graphs.cross_validate(measured(), "SAT"),
        lambda x: [*x.summary()["log_loss"], *x.network.query("SAT", {"hours": 3}).values],
    ),
    "network_fit": (
        lambda: em.fit_network([("H", "Grade"), ("H", "SAT")], students(), hidden={"H": 2}, rng=0),
        lambda x: [x.bic, *x.model.dirichlet("SAT").to_numpy().ravel(), x.model.experience.gaps[1].sum()],
    ),
    "structure": (
        lambda: graphs.learn_structure(students(), bootstrap=2),
        lambda x: [x.score, *x.summary()["confidence"]],
    ),
    "factor": (lambda: prob.Factor({"A": ["x", "y"], 3: 2}, [[1, 2], [3, 4]]), lambda x: [x["y", 0], x["x", 1]]),
    "distribution": (lambda: prob.Distribution({"A": ["x", "y"]}, [0.2, 0.8]), lambda x: [x["y"], x.entropy()]),
    "bayesian_network": (graphs.examples.student, lambda x: x.query("Grade", {"SAT": "high"}).values),
    "markov_network": (
        lambda: graphs.MarkovNetwork([("A", [2, 1]), ("A", [2, 1]), (("A", "B"), [[1, 1], [3, 2.9]])]),
        lambda x: x.query("A", {"B": 1}).values,
    ),
}
