import gymnasium as gym
import numpy as np
import pytest
from scipy import special, stats

import suite
from suite import SuiteError, mdp, rl
from suite.mdp import problems
from suite.rl.loops.building import rule_for
from suite.rl.loops.setup import Setup
from suite.rl.policies import spread
from suite.rl.source import Source
from tests.optional import optional

MONTE_CARLO = [-0.830053, -0.651636, -0.466144, -0.279073, -0.086689, 0.092824, 0.279102, 0.466143, 0.651636, 0.830053]
FIXED_POINT = [-0.693224, -0.480506, -0.303327, -0.145828, -0.000943, 0.122381, 0.249718, 0.388059, 0.543689, 0.730535]


class Aim(gym.Env):
    """One step, which pays more the nearer the action is to 3 + 2 x the observation."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(0, 6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.state, -float((action[0] - 3 - 2 * self.state[0]) ** 2), True, False, {}


def test_monte_carlo_and_td_reach_their_different_limits():
    """The two limits are 0.09 or more apart in the outer groups, and each estimate's noise is about 0.01."""
    walk = problems.random_walk(1000, reach=100, left=-1)
    for kind, limit, scale in ((rl.MonteCarloPrediction, MONTE_CARLO, 3000), (rl.TD, FIXED_POINT, 100_000)):
        learner = kind(features=rl.Aggregation(10), alpha=rl.Decay(0.02, scale))
        np.testing.assert_allclose(rl.train(learner, walk, steps=8_000_000, rng=0).weights[:, 0], limit, atol=0.035)


@pytest.mark.parametrize(
    "features",
    [rl.Fourier(5), rl.Radial(), rl.TileCoding(tiles=5), lambda state: [1, state / 500 - 1]],
    ids=lambda x: type(x).__name__,
)
def test_default_td_lambda_fits_the_walk(features):
    walk = problems.random_walk(1000, reach=100, left=-1)
    error = rl.train(rl.TDLambda(features=features), walk, steps=300_000, rng=0).values - mdp.evaluate(walk).values
    assert np.sqrt((error**2).mean()) < 0.1  # Knowing nothing gives 0.54.


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_finds_the_short_corridor_s_stochastic_policy(baseline):
    run = rl.train(
        rl.REINFORCE(features=rl.Aggregation(1), baseline=baseline), problems.short_corridor(), steps=2_000_000, rng=0
    )
    assert run.policy.probabilities(0)["right"] == pytest.approx(2 - 2**0.5, abs=0.05)


@pytest.mark.parametrize("problem", [Aim(), "MountainCar-v0"])
@pytest.mark.parametrize("features", [rl.Fourier(2), rl.Network((4,), "sigmoid")])
def test_score_functions_match_finite_differences(problem, features):
    if isinstance(features, rl.Network):
        optional("torch")
    setup = Setup(learner := rl.REINFORCE(features=features), Source.of(problem, learner._listing, 0.9), {}, 0)
    rule = rule_for(learner, setup)
    actor, agent, rng = rule.actor, rule.agent, np.random.default_rng(0)
    weights, network = actor.h.weights, isinstance(features, rl.Network)
    weights[: len(weights) - network] = 0.2 * rng.normal(size=(len(weights) - network, weights.shape[1]))
    setup.slots[0][0], setup.slots[1][0] = setup.encoder.encode([setup.task.observation_bounds.mean(axis=0) + 0.02])
    action, start = actor.choose(agent, 0)[0], weights.copy()

    def log_probability(change):
        weights[:] = start + change
        actor.h.credit(0.0, 0.0)
        outputs = [actor.h.output(0, column) for column in range(len(actor.shares))]
        return (
            stats.norm.logpdf(actor.taken[0, 0], outputs[0], spread(outputs[1]))
            if actor.taken.size
            else special.log_softmax(outputs)[action]
        )

    gradient = np.array(
        [
            (log_probability(step) - log_probability(-step)) / 2e-6
            for step in 1e-6 * np.eye(start.size).reshape(-1, *start.shape)
        ]
    )
    log_probability(0)
    actor.score(agent, 0, action, 1.0)
    actor.h.credit(1.0, 0.0)
    scale = 1 / weights[-1, 0] if network else actor.h.scale
    np.testing.assert_allclose(
        (weights - start).ravel()[: start.size - network] / scale, gradient[: start.size - network], atol=1e-6
    )


@pytest.mark.parametrize("kind", [rl.REINFORCE, rl.ActorCritic])
def test_a_gaussian_policy_learns_to_aim(kind, tmp_path):
    rl.train(kind(features=rl.Fourier(2)), Aim(), steps=4000, discount=1, rng=0).save(tmp_path / "run")
    run = suite.load(tmp_path / "run")
    assert run.evaluate(Aim(), rng=0).mean > -0.2 and run.policy([0.5]) == pytest.approx(
        [4], abs=0.5
    )  # It starts at -1.33.


def test_tile_coded_sarsa_lambda_climbs_the_mountain():
    run = rl.train(rl.SARSALambda(features=rl.TileCoding()), "MountainCar-v0", steps=35_000, discount=1, rng=0)
    assert run.evaluate(episodes=30, rng=0).mean > -130


def test_a_network_stands_in_for_features(tmp_path):
    optional("torch")
    walk = problems.random_walk()
    np.testing.assert_allclose(
        rl.train(rl.TD(features=rl.Network()), walk, steps=2500, rng=0).values, mdp.evaluate(walk).values, atol=0.2
    )
    run = rl.train(rl.ActorCritic(features=rl.Network((16,))), Aim(), steps=1500, discount=1, rng=0)
    run.save(tmp_path / "run")
    assert run.evaluate(rng=0).mean > -0.4 and suite.load(tmp_path / "run").policy([0.3]) == run.policy([0.3])


def baird_features(state):
    return np.eye(8)[state] * (1 if state == 6 else 2) + np.eye(8)[7] * (2 if state == 6 else 1)


@pytest.mark.parametrize(
    ("learner", "problem", "message"),
    [
        (
            rl.TD(
                lambda _: "solid",
                behaviour=lambda _: {"dashed": 6 / 7, "solid": 1 / 7},
                features=baird_features,
                alpha=0.05,
                initial=[1] * 6 + [10, 1],
            ),
            problems.baird(),
            "diverged",
        ),
        (rl.SARSA(features=rl.Fourier(), alpha=50), "MountainCar-v0", "diverged"),
        (rl.SARSA(features=rl.TileCoding()), "CartPole-v1", "no bounds on axis 1, 3"),
        (rl.SARSA(features=rl.TileCoding(tiles=10**4)), "MountainCar-v0", "limit"),
        (rl.SARSA(features=rl.Fourier()), "Pendulum-v1", "needs discrete actions"),
        (rl.DynaQ(features=rl.Fourier()), "MountainCar-v0", "takes no features"),
        (rl.TD(features=lambda state: [np.nan]), problems.random_walk(), "finite"),
    ],
)
def test_bad_input_is_refused(learner, problem, message):
    with pytest.raises(SuiteError, match=message):
        rl.train(learner, problem, steps=20_000, discount=0.99, rng=0)
