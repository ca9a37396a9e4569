"""Names as people type them, and horizons that are very long."""

import numpy as np
import pytest

from suite import SuiteError, mdp, rl
from suite.mdp import MDP, Policy, problems
from suite.mdp.process import from_outcomes
from tests.commands import data, run
from tests.mdp.test_offline import true_value

MACHINE = [
    ("good", "run", "good", 0.8, 10, False),
    ("good", "run", "worn", 0.2, 10, False),
    ("worn", "run", "worn", 1, 4, False),
    ("worn", "repair", "good", 1, -8, False),
]


def test_a_typed_table_is_forgiven(tmp_path):
    (path := tmp_path / "m.csv").write_text(
        "state,action,next_state,probability,reward,terminal\ngood,run,GOOD ,50%,1,\ngood,run,,50%,1,true\n"
    )
    model = MDP.from_table(path, 1, start="Good")
    assert list(model.states) == ["good"] and mdp.evaluate(model, {"Good ": "RUN"}).start_value == pytest.approx(2)
    with pytest.raises(SuiteError, match="has no next_state"):
        from_outcomes([("a", "go", None, 1, 0, False)], 0.5, None)


def test_names_that_differ_only_in_case_get_a_caution():
    model = from_outcomes([("AA", "go", "Aa", 1, 1, False), ("Aa", "go", "Aa", 1, 0, False)], 0.5, "AA")
    assert len(model.states) == 2 and "differ only in letter case" in repr(mdp.solve(model))
    with pytest.raises(SuiteError, match="no action in state 'Aa'"):
        mdp.evaluate(model, {"AA": "go"})
    assert len(from_outcomes([("AA", "go", "aa", 1, 1, False)], 1, "AA", terminal=["aa"]).states) == 2
    log = mdp.simulate(from_outcomes(MACHINE, 0.5, "good"), {"good": "run", "worn": "run"}, 20, max_steps=9, rng=0)
    table = log.to_frame().astype({"action": object})
    table.loc[0, "action"] = "RUN"
    assert "'RUN', 'run' as 'run'" in repr(mdp.from_log(table, 0.5, draws=20, rng=0))


def test_tuples_survive_a_file(tmp_path):
    world = problems.four_by_three()
    world.to_frame().drop(columns="terminal").to_csv(path := tmp_path / "w.csv", index=False)
    model = MDP.from_table(path, 1, start="(1,1)", terminal=[(4, 3), (4, 2)])
    assert mdp.evaluate(world, mdp.solve(model).policy).start_value == pytest.approx(0.705308, abs=1e-6)


def test_a_tiny_chance_of_ending_is_not_rounded_away():
    # Each step up has chance 0.1, so the top is astronomically far. The expected steps follow a recurrence.
    rows = [(s, "go", to, p, -1, to == 25) for s in range(25) for to, p in ((s + 1, 0.1), (max(s - 1, 0), 0.9))]
    rises = [10.0]
    for _ in range(24):
        rises.append(10 + 9 * rises[-1])
    assert mdp.evaluate(from_outcomes(rows, 1, 0)).start_value == pytest.approx(-sum(rises), rel=1e-9)


def test_the_default_method_finishes_near_a_discount_of_one():
    solution = mdp.solve(MDP.from_arrays([[[0, 1]], [[1, 0]]], [[1], [0]], 1 - 1e-7, start=0))
    assert abs(solution.start_value - 1 / (1e-7 * (2 - 1e-7))) <= solution.error_bound < 1
    assert repr(solution).startswith("The best policy") and "Rounding" in solution.message


def test_an_average_needs_a_step():
    with pytest.raises(SuiteError, match="starts in a terminal state"):
        mdp.solve(from_outcomes([(0, 0, 1, 1, 0, True)], 1, 1), objective="average-reward")


@pytest.mark.parametrize(
    "model",
    [
        from_outcomes(MACHINE, 0.99999, "good"),
        from_outcomes([(0, 0, 0, 0.99, 1, False), (0, 0, 0, 0.01, 1, True)], 1, 0),
        from_outcomes([(0, 0, 0, 0.999, 1, False), (0, 0, 0, 0.001, 1, True)], 1, 0),
    ],
)
def test_a_log_of_short_pieces_is_valued_beyond_its_cuts(model):
    log = mdp.simulate(model, Policy.uniform(model), 20_000, max_steps=3, rng=0)
    advice = mdp.from_log(log, model.discount, draws=40, rng=0)
    row, truth = advice.value.summary().iloc[0], mdp.evaluate(model, advice.policy).start_value
    assert abs(row["mean"] - truth) < 3 * row["sd"] < 1.5 * truth
    with pytest.raises(SuiteError, match="cut short"):
        mdp.evaluate_from_log(log, Policy.uniform(model), model.discount)


def test_training_without_a_start_begins_anywhere():
    trained = rl.train(rl.QLearning(), from_outcomes(MACHINE, 0.9, None), steps=20_000, rng=0)
    assert trained.policy("worn") == "repair" and "began in any state" in repr(trained)


@pytest.mark.parametrize("learner", [rl.SARSALambda(), rl.SARSA(n=4)])
def test_long_returns_still_cross_the_discounted_cliff(learner):
    model = MDP.from_gymnasium("CliffWalking-v1", 0.99)
    assert min(rl.train(learner, model, steps=100_000, rng=seed).start_value for seed in range(3)) > -20


def test_commands_ignore_no_option(tmp_path):
    best = data("solve", "four_by_three", "--out", saved := tmp_path / "s.suite")["start_value"]
    trained = tmp_path / "r.suite"
    assert data("train", saved, "--out", trained)["start_value"] <= best + 1e-9
    assert data("solve", trained)["start_value"] == best
    assert data("train", "CliffWalking-v1", "--discount", 1, "--start", 35)["start_value"] == -1
    for arguments, message in [
        ((trained, "--discount", 0.5), "its own learner"),
        (("four_by_three", "--feature", "tiles=3"), "--features"),
        (("four_by_three", "--seeds", 0), "seeds"),
        (("four_by_tree",), "Did you mean 'four_by_three'"),
    ]:
        done = run("train", *arguments)
        assert done.code == 2 and message in done.err


def test_the_interval_allows_for_the_prior_where_there_are_many_states():
    rng, size = np.random.default_rng(0), 400
    rows = [
        (state, action, to, 1 / 3, float(action), False)
        for state in range(size)
        for action in (0, 1)
        for to in rng.integers(size, size=3).tolist()
    ]
    model = from_outcomes(rows, 0.9, 0)
    advice = mdp.from_log(mdp.simulate(model, Policy.uniform(model), 1000, max_steps=30, rng=0), 0.9, draws=200, rng=0)
    row = advice.value.summary().iloc[0]
    truth = true_value(model, advice)
    assert row["low"] <= truth <= row["high"] and row["high"] - row["low"] < 0.5
