"""Each rule on a log short enough to work by hand, and the identities between rules."""

import itertools

import numpy as np
import pandas as pd
import pytest

from suite import mdp, rl
from suite.mdp.process import from_outcomes
from suite.rl.loops import drivers
from tests.mdp.models import random_model

COLUMNS = ["episode", "state", "action", "reward", "next_state", "terminal", "propensity"]
# The second episode only makes the other actions known. In the first, b's action is not its greedy one.
STEPS = [(0, "a", "x", 1, "b", False, 0.5), (0, "b", "x", 2, "c", False, 0.5), (0, "c", "x", 4, "end", True, 0.5)]
LOG = pd.DataFrame([*STEPS, (1, "b", "y", 5, "end", True, 0.5)], columns=COLUMNS)
Q = [[1, 0], [2, 6], [3, 0], [0, 0]]
V = [1, 2, 3, 0]
MOSTLY_X = {"a": "x", "b": {"x": 0.8, "y": 0.2}, "c": "x"}
HAND = {"alpha": 0.5, "initial": Q}
GREEDY = {**HAND, "epsilon": 0.5}


@pytest.mark.parametrize(
    ("learner", "goal"),
    [
        (rl.SARSA(**GREEDY), 1 + 0.5 * 2),
        (rl.QLearning(**GREEDY), 1 + 0.5 * 6),
        (rl.ExpectedSARSA(**GREEDY), 1 + 0.5 * (0.25 * 2 + 0.75 * 6)),
        (rl.SARSA(n=2, **GREEDY), 1 + 0.5 * 2 + 0.25 * 3),
        (rl.MonteCarloControl(**GREEDY), 1 + 0.5 * 2 + 0.25 * 4),
        # The errors are 1, 1.5 and 1 for SARSA, and 3, 1.5 and 1 for Q-learning; traces fade by a quarter a step.
        (rl.SARSALambda(lam=0.5, **GREEDY), 1 + 1 + 1.5 / 4 + 1 / 16),
        (rl.QLambda(lam=0.5, **GREEDY), 1 + 3),
        (rl.QLambda(lam=0.5, variant="naive", **GREEDY), 1 + 3 + 1.5 / 4 + 1 / 16),
        (rl.QLambda(lam=0.5, variant="peng", **GREEDY), 1 + 0.5 * (0.5 * 6 + 0.5 * (2 + 0.5 * (0.5 * 3 + 0.5 * 4)))),
        (rl.ExpectedSARSA(n=2, policy=MOSTLY_X, **HAND), 1 + 1.6 * (2.75 - 1)),
        (rl.MonteCarloControl(off_policy=True, leak=0, **GREEDY), 1),
        (rl.DynaQ(planning=0, **GREEDY), 1 + 0.5 * 6),
        (rl.TD(alpha=0.5, initial=V), 1 + 0.5 * 2),
        (rl.TD(n=2, alpha=0.5, initial=V), 1 + 0.5 * 2 + 0.25 * 3),
        (rl.TD(MOSTLY_X, alpha=0.1, initial=V), 1 + 0.2 * 2 * (2 - 1)),
        (rl.TDLambda(lam=0.5, alpha=0.5, initial=V), 1 + 1 + 1.5 / 4 + 1 / 16),
        (rl.LambdaReturn(lam=0.5, alpha=0.5, initial=V), 1 + 0.5 * (0.5 * 2 + 0.5 * (2 + 0.5 * (0.5 * 3 + 0.5 * 4)))),
        (rl.MonteCarloPrediction(MOSTLY_X, sampling="ordinary", alpha=0.5, initial=V), 2 * 1.6 * 2 * 3),
    ],
    ids=repr,
)
def test_the_first_estimate_moves_halfway_to_its_goal(learner, goal):
    assert rl.train(learner, LOG, discount=0.5, rng=0).weights[0, 0] == pytest.approx((1 + goal) / 2)


def test_double_q_values_one_table_s_choice_with_the_other():
    both = [[1, 0, 1, 0], [2, 6, 8, 4], [3, 0, 3, 0], [0, 0, 0, 0]]
    found = {
        tuple(rl.train(rl.DoubleQLearning(alpha=1, initial=both), LOG, discount=0.5, rng=seed).weights[0, ::2])
        for seed in range(9)
    }
    assert found == {(1 + 0.5 * 4, 1), (1, 1 + 0.5 * 2)}


def test_model_based_learners_solve_the_counts():
    for learner in (rl.ADP(), rl.PrioritizedSweeping(), rl.DynaQ(alpha=1, planning=60)):
        np.testing.assert_allclose(
            rl.train(learner, LOG, discount=0.5, rng=0).q.loc[["a", "b"], "x"], [1 + 0.5 * 5, 2 + 0.5 * 4]
        )
    assert rl.train(rl.PassiveADP(), LOG, discount=0.5).value("a") == pytest.approx(1 + 0.5 * 4.5)
    assert rl.train(rl.ADP(optimism=9, tries=2), LOG, discount=0.5).q.loc["c", "x"] == 9


def test_the_direct_estimation_trial():
    path = [(1, 1), (1, 2), (1, 3), (1, 2), (1, 3), (2, 3), (3, 3), (4, 3)]
    steps = [
        (0, state, "go", 1 if after is None else -0.04, after, after is None, 1)
        for state, after in zip(path, [*path[1:], None], strict=True)
    ]
    log = pd.DataFrame(steps, columns=COLUMNS)
    for first, expected in ((True, [0.72, 0.76, 0.8, 0.92, 0.96, 1]), (False, [0.72, 0.8, 0.84, 0.92, 0.96, 1])):
        assert list(rl.train(rl.MonteCarloPrediction(first_visit=first), log, discount=1).values) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("kind", [rl.SARSA, rl.ExpectedSARSA])
def test_off_policy_n_step_ratios_are_right_in_expectation(kind):
    """The printed ratios give 2.3 for a goal whose true value is 2.7."""
    truth = np.array([[0.9 * (3 - state) + action for action in (0, 1)] for state in range(4)] + [[0, 0]])
    moved = []
    for actions in itertools.product((0, 1), repeat=3):
        steps = [(0, state, action, action, state + 1, state == 3, 0.5) for state, action in enumerate((0, *actions))]
        others = [
            (1 + 2 * state + action, state, action, truth[state, action], 4, True, 0.5)
            for state in range(1, 4)
            for action in (0, 1)
        ]
        start = np.vstack([[0, 0], truth[1:]])
        learner = kind(n=2, alpha=0.01, initial=start, policy=lambda state: {1: 0.9, 0: 0.1} if state else {0: 1})
        moved.append(rl.train(learner, pd.DataFrame(steps + others, columns=COLUMNS), discount=1).weights[0, 0] / 0.01)
    assert np.mean(moved) == pytest.approx(2.7)


MODEL = random_model(3, 0.9, states=6)
FIXED = {"alpha": 0.1, "epsilon": 0.3}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (rl.TDLambda(lam=0, alpha=0.1), rl.TD(alpha=0.1)),
        (rl.SARSALambda(lam=0, **FIXED), rl.SARSA(**FIXED)),
        *(
            (rl.QLambda(lam=0, variant=variant, **FIXED), rl.QLearning(**FIXED))
            for variant in ("watkins", "peng", "naive")
        ),
        (rl.ExpectedSARSA(off_policy=True, **FIXED), rl.QLearning(**FIXED)),
        (rl.DynaQ(planning=0, **FIXED), rl.QLearning(**FIXED)),
        (rl.LambdaReturn(lam=1, alpha=0.1), rl.MonteCarloPrediction(first_visit=False, alpha=0.1)),
        (rl.SARSA(n=2, features=rl.OneHot(), **FIXED), rl.SARSA(n=2, **FIXED)),
        (rl.ExpectedSARSA(features=rl.OneHot(), **FIXED), rl.ExpectedSARSA(**FIXED)),
        (rl.SARSALambda(features=rl.OneHot(), **FIXED), rl.SARSALambda(**FIXED)),
        (rl.TDLambda(features=lambda state: np.eye(6)[state], alpha=0.1), rl.TDLambda(alpha=0.1)),
        (rl.MonteCarloControl(features=rl.OneHot(), **FIXED), rl.MonteCarloControl(first_visit=False, **FIXED)),
    ],
    ids=repr,
)
def test_identities(one, other):
    np.testing.assert_allclose(
        *(rl.train(learner, MODEL, steps=3000, rng=1).weights for learner in (one, other)), atol=1e-12
    )


@pytest.mark.parametrize(
    "learner",
    [
        rl.QLearning(),
        rl.SARSA(n=3),
        rl.ExpectedSARSA(n=2, off_policy=True),
        rl.DoubleQLearning(),
        rl.SARSALambda(),
        rl.QLambda(variant="peng"),
        rl.MonteCarloControl(off_policy=True),
        rl.MonteCarloPrediction(),
        rl.TDLambda(),
        rl.DynaQ(),
        rl.PrioritizedSweeping(),
    ],
    ids=repr,
)
def test_a_replayed_log_gives_the_table_of_the_run_that_made_it(learner, monkeypatch):
    monkeypatch.setattr(drivers, "WORTH_COMPILING", 0 if isinstance(learner, rl.QLearning | rl.SARSA) else 10**9)
    for problem in (MODEL, MODEL.to_gymnasium()):
        run = rl.train(learner, problem, steps=1200, max_steps=4, record=True, rng=2)
        assert run.log.truncated.any() and run.log.terminated.any()
        np.testing.assert_array_equal(rl.train(learner, run.log, discount=0.9, rng=2).weights, run.weights)


def test_policy_gradient_steps_by_hand():
    """One episode of two steps that each pay 1, from even odds. The second step is weighted by the discount."""
    model = from_outcomes([(state, action, state + 1, 1, 1, state == 1) for state in (0, 1) for action in "xy"], 0.5, 0)
    options = {"alpha": 0.5, "actor_alpha": 0.1, "normalise": False, "initial": 0.4}
    for learner, sizes in (
        (rl.REINFORCE(baseline=False, **options), [1.5, 0.5 * 1]),
        (rl.REINFORCE(**options), [1.5 - 0.4, 0.5 * 0.6]),
        (rl.ActorCritic(**options), [1 + 0.2 - 0.4, 0.5 * 0.6]),
        (rl.ActorCritic(lam=0.5, **options), [0.8 + 0.25 * 0.6, 0.5 * 0.6]),
    ):
        run = rl.train(learner, model, episodes=1, record=True, rng=0)
        assert list(run.trained.memory["actor"][[0, 1], run.log.action]) == pytest.approx(
            [0.1 * 0.5 * size for size in sizes]
        )
    assert isinstance(run.policy, mdp.Policy) and not run.policy.deterministic
