"""Default settings against exact answers, and awkward environments."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import suite
from suite import SuiteError, mdp, rl
from suite.mdp import problems
from suite.mdp.process import from_outcomes
from tests.commands import data, run
from tests.mdp.models import random_model

WORLD = problems.four_by_three()
BEST = mdp.solve(WORLD)
CONTROLLERS = [
    rl.QLearning(),
    rl.DoubleQLearning(),
    rl.SARSA(),
    rl.SARSA(n=3),
    rl.SARSA(n=2, off_policy=True),
    rl.ExpectedSARSA(),
    rl.ExpectedSARSA(n=3, off_policy=True),
    rl.SARSALambda(),
    rl.QLambda(),
    rl.QLambda(variant="peng"),
    rl.QLambda(variant="naive"),
    rl.MonteCarloControl(),
    rl.MonteCarloControl(exploring_starts=True),
    rl.MonteCarloControl(off_policy=True),
    rl.DynaQ(),
    rl.PrioritizedSweeping(),
    rl.ADP(),
    rl.ADP(optimism=2, tries=50),
    rl.REINFORCE(),
    rl.REINFORCE(baseline=False),
    rl.ActorCritic(),
    rl.ActorCritic(critic="action"),
    rl.ActorCritic(lam=0.8),
]


@pytest.mark.parametrize("learner", CONTROLLERS, ids=repr)
def test_a_controller_finds_the_best_policy_and_its_value(learner):
    """The second-best action at the start loses 0.035. A critic keeps a larger step size, so it is noisier."""
    by_gradient = isinstance(learner, rl.REINFORCE | rl.ActorCritic)
    found, noise = rl.train(learner, WORLD, steps=1_000_000, rng=0), 0.08 if by_gradient else 0.025
    assert found.start_value > BEST.start_value - 0.015
    assert found.value((1, 1)) == pytest.approx(BEST.start_value, abs=noise)


SOFT = BEST.policy.softened(WORLD, 0.4)
PREDICTORS = [rl.MonteCarloPrediction, rl.TD, rl.TDLambda, rl.LambdaReturn, rl.PassiveADP]


@pytest.mark.parametrize(
    "learner",
    [
        *(kind(BEST.policy) for kind in PREDICTORS),
        rl.TD(BEST.policy, n=3, behaviour=SOFT),
        rl.SARSA(n=2, policy=BEST.policy, behaviour=SOFT),
        *(
            rl.MonteCarloPrediction(BEST.policy, behaviour=BEST.policy.softened(WORLD, 0.1), sampling=kind)
            for kind in ("weighted", "ordinary")
        ),
    ],
    ids=repr,
)
def test_a_predictor_reaches_the_exact_values(learner):
    """Returns have a deviation of 0.25, and steps end near 4e-4, so an estimate's is about 0.004."""
    on_path = [(1, 1), (1, 2), (1, 3), (2, 3), (3, 3)]
    np.testing.assert_allclose(
        rl.train(learner, WORLD, steps=1_000_000, rng=0).values[on_path], BEST.values[on_path], atol=0.016
    )


def test_blackjack_off_policy():
    cards = problems.blackjack().with_start((13, 2, True))
    learner = rl.MonteCarloPrediction(
        lambda state: "stick" if state[0] in (20, 21, "natural") else "hit", behaviour=mdp.Policy.uniform(cards)
    )
    assert rl.train(learner, cards, episodes=1_000_000, rng=0).value((13, 2, True)) == pytest.approx(
        -0.2772042, abs=4 * 0.0033
    )


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1"])
def test_default_q_learning_is_within_two_percent(name):
    found = rl.compare([rl.QLearning()], name, steps=500_000, seeds=20, discount=0.99, rng=0)
    assert (found.scores > 0.98 * found.optimum).sum().item() >= 19


def test_a_comparison_tells_the_cliff_s_two_paths_apart(tmp_path):
    learners = {
        "SARSA": rl.SARSA(alpha=0.1, epsilon=0.1),
        "Q": rl.QLearning(alpha=0.1, epsilon=0.1),
        "twin": rl.QLearning(alpha=0.2, epsilon=0.1),
    }
    found = rl.compare(learners, problems.cliff_walking(), steps=60_000, rng=0)
    table = found.summary().set_index("learner")
    assert (
        table.loc["Q", "mean"] == -13 and table.loc["SARSA", "training_return"] > table.loc["Q", "training_return"] + 10
    )
    assert found.p_beats("Q", "SARSA") > 0.99 and found.p_beats("Q", "twin") == pytest.approx(0.5, abs=0.03)
    assert "data:image" in found.report(tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "learner", [rl.QLearning(), rl.SARSALambda(), rl.MonteCarloControl(), rl.DynaQ(), rl.ActorCritic()], ids=repr
)
def test_a_saved_run_goes_on_as_if_it_had_never_stopped(learner, tmp_path):
    rl.train(learner, WORLD, episodes=40, rng=0).save(tmp_path / "run")
    later, whole = suite.load(tmp_path / "run").resume(episodes=60), rl.train(learner, WORLD, episodes=100, rng=0)
    assert later.history.equals(whole.history) and np.array_equal(later.weights, whole.weights)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "learner", [rl.QLearning(), rl.SARSA(n=3), rl.SARSALambda(), rl.MonteCarloControl(), rl.ADP()], ids=repr
)
def test_truncation_bootstraps_and_termination_wins(learner, live):
    loop = replace(mdp.MDP.from_arrays([[[1]]], [[1]], 0.9, start=0), time_limit=5)
    line = replace(from_outcomes([(0, 0, 1, 1, 0, False), (1, 0, 0, 1, 1, True)], 0.9, 0), time_limit=2)
    for model, value in ((loop, 10), (line, 0.9)):
        problem = gym.wrappers.TimeLimit(model.to_gymnasium(), model.time_limit) if live else model
        assert rl.train(replace(learner, alpha=0.5), problem, steps=1000, rng=0).value(0) == pytest.approx(
            value, abs=0.01
        )


class Shifted(gym.Env):
    """Actions are -1, 0 and 1, and the action is the reward. In state 6, the best one is masked."""

    observation_space, action_space = gym.spaces.Discrete(2, start=5), gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.state = 5
        return 5, {"action_mask": np.array([1, 1, 1])}

    def step(self, action):
        assert action in (-1, 0, 1)[: 8 - self.state]
        self.state += 1
        return 6, float(action), self.state == 7, False, {"action_mask": np.array([1, 1, 0])}


@pytest.mark.parametrize(
    "learner",
    [
        rl.QLearning(),
        rl.DoubleQLearning(),
        rl.MonteCarloControl(),
        rl.ADP(),
        rl.REINFORCE(),
        rl.SARSA(features=rl.OneHot()),
    ],
    ids=repr,
)
def test_shifted_spaces_masks_and_tuples(learner):
    found = rl.train(learner, Shifted(), steps=2000, discount=1, rng=0)
    assert found.evaluate(rng=0).mean > 0.8 and 1 not in found.policy.probabilities(6)
    assert rl.train(learner, "Blackjack-v1", steps=300, discount=1, rng=0).policy((20, 5, 0)) in (0, 1)


def test_a_wrapped_environment_is_trained_live_and_an_endless_one_is_capped():
    doubled = gym.wrappers.TransformReward(
        gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False), lambda reward: 2 * reward
    )
    assert rl.train(rl.QLearning(), doubled, steps=300, discount=0.9, rng=0).value(0) == pytest.approx(2)
    untrained = rl.train(rl.QLearning(), "CliffWalking-v1", steps=1, discount=1, rng=0)
    assert "may never end" in repr(untrained) and "No episode terminated" in repr(untrained)
    assert "3 of them were capped" in repr(untrained.evaluate("CliffWalking-v1", episodes=3, max_steps=50))


def test_a_learner_of_your_own():
    class Mine(rl.Learner):
        epsilon = 0.3

        def observe(self, state, action, reward, next_state, terminated, truncated):
            self.q[state, action] += 0.1 * (
                reward + (not terminated) * self.discount * self.q[next_state].max() - self.q[state, action]
            )

    model = random_model(0, 0.9)
    mine = rl.train(Mine(), model, episodes=100, rng=0).resume(episodes=100)
    np.testing.assert_allclose(
        mine.weights, rl.train(rl.QLearning(alpha=0.1, epsilon=0.3), model, episodes=200, rng=0).weights
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.train(rl.QLearning(), "CartPole-v1", discount=0.9), "needs discrete states"),
        (lambda: rl.train(rl.QLearning(), "Taxi-v4"), "Pass discount"),
        (lambda: rl.train(rl.QLearning(), "Taxxi-v4", discount=0.9), "Can't make"),
        (lambda: rl.train(rl.QLearning, WORLD), "is a learner"),
        (lambda: rl.train(rl.QLearning(alpha=2), WORLD), "alpha must lie"),
        (lambda: rl.train(rl.TD(SOFT, behaviour=BEST.policy), WORLD), "doesn't cover.*never takes action"),
        (lambda: rl.train(rl.SARSALambda(behaviour=SOFT), WORLD), "policy that it follows"),
        (
            lambda: rl.train(
                rl.TD(SOFT), mdp.simulate(WORLD, SOFT, 300, rng=0).to_frame().drop(columns="propensity"), discount=1
            ),
            "propensity|doesn't cover",
        ),
        (lambda: rl.train(rl.QLearning(), WORLD.with_start(None), steps=10).start_value, "no start"),
        (lambda: rl.train(rl.QLearning(), WORLD, steps=5).resume(problems.gambler()), "other states"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_the_commands(tmp_path):
    random_model(0, 0.9).to_frame().to_csv(table := tmp_path / "m.csv", index=False)
    best = data(
        "solve", table, "--discount", 0.9, "--start", 0, "--report", tmp_path / "r.html", "--out", tmp_path / "p.xlsx"
    )["start_value"]
    assert best == pytest.approx(mdp.solve(random_model(0, 0.9)).start_value)
    options = [
        "--discount",
        0.9,
        "--start",
        0,
        "--learner",
        "expected-sarsa",
        "--set",
        "n=2",
        "--out",
        tmp_path / "run.suite",
    ]
    assert data("train", table, *options, "--report", tmp_path / "t.html")["start_value"] == pytest.approx(best)
    assert data("train", tmp_path / "run.suite", "--steps", 5)["steps"] == 100_005
    assert data("solve", "Taxi-v4", "--discount", 0.99)["start_value"] == pytest.approx(6.327464, abs=2e-6)
    assert (
        len(
            data("train", "dyna-maze", "--learner", "dyna-q", "--learner", "sarsa", "--steps", 2000, "--seeds", 2)[
                "scores"
            ]
        )
        == 2
    )
    assert run("train", "gambler", "--set", "alfa=1").code == run("solve", table).code == 2
