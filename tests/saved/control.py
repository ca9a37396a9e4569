from suite import mdp, rl

WORLD = mdp.problems.four_by_three
FEATURES = (rl.OneHot(), rl.Aggregation(2), rl.Radial(2), rl.Fourier(1), rl.Network((2,)))


def uniform():
    return mdp.Policy.uniform(WORLD())


def learners():
    """Untrained learners, held in a run's memory so that one file has every kind."""
    names = (
        "ADP ActorCritic DoubleQLearning ExpectedSARSA LambdaReturn MonteCarloControl MonteCarloPrediction PassiveADP"
    )
    names += " PrioritizedSweeping QLambda QLearning SARSA SARSALambda TDLambda"
    run = rl.train(rl.DynaQ(alpha=rl.Decay(1, 5), epsilon=rl.Ramp(1, 0.1, 99)), WORLD(), steps=300, record=True, rng=0)
    run.trained.memory["others"] = [
        *(getattr(rl, name)() for name in names.split()),
        *(rl.TD(features=x) for x in FEATURES),
    ]
    return run


SAMPLES = {
    "advice": (
        lambda: mdp.from_log(mdp.simulate(WORLD(), uniform(), 20, rng=0), 1, draws=20, rng=0),
        lambda x: [*x.summary().to_numpy().ravel(), len(x.unsupported)],
    ),
    "log_estimate": (
        lambda: mdp.evaluate_from_log(mdp.simulate(WORLD(), uniform(), 40, rng=0), uniform(), 0.9),
        lambda x: [*x.summary().to_numpy().ravel(), x.value, x.reliable, *x.return_range],
    ),
    "evaluation": (
        lambda: rl.evaluate(uniform(), WORLD(), episodes=5, max_steps=20, rng=0),
        lambda x: [*x.summary().iloc[0], *x.interval(0.5)],
    ),
    "posterior_sampling": (lambda: rl.train(rl.PosteriorSampling(), WORLD(), steps=99, rng=0), lambda x: x.values),
    "solution": (lambda: mdp.solve(WORLD()), lambda x: [*x.values, mdp.evaluate(x.model, x.policy).start_value]),
    "tabular_run": (learners, lambda x: [*x.values, x.start_value, *x.log.returns(), x.resume(steps=1).steps]),
    "linear_run": (
        lambda: rl.train(rl.REINFORCE(features=rl.TileCoding(2, 2)), "Pendulum-v1", steps=400, discount=0.9, rng=0),
        lambda x: [*x.policy([1, 0, 0]), x.value([1, 0, 0]), x.resume(steps=1).steps],
    ),
    "comparison": (
        lambda: rl.compare([rl.QLearning()], WORLD(0.9), steps=500, seeds=2, rng=0),
        lambda x: x.scores.iloc[:, 0],
    ),
}
