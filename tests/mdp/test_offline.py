import numpy as np
import pytest

from suite import SuiteError, mdp, rl
from suite.mdp import Policy, problems
from suite.mdp.process import from_outcomes
from tests.commands import data, run
from tests.mdp.models import random_model, sepsis

FORK = from_outcomes(
    [
        ("s", action, "end", p, reward, True)
        for action, win in (("a", 0.4), ("b", 0.7))
        for p, reward in ((win, 1), (1 - win, 0))
    ],
    1,
    "s",
)


def true_value(model, advice):
    """Where the log never went, the policy is taken to act at random."""
    seen = set(advice.log.states[advice.log.state])
    return mdp.evaluate(
        model, lambda s: advice.policy.probabilities(s) if s in seen else Policy.uniform(model).probabilities(s)
    ).start_value


def test_one_choice_gives_the_beta_posterior():
    advice = mdp.from_log(mdp.simulate(FORK, Policy.uniform(FORK), 2000, rng=0), 1, draws=2000, rng=0)
    judged = advice.log.select(advice.held_out)
    wins = judged.reward[judged.action == 1]
    row, spread = advice.value.summary().loc["value"], wins.std() / np.sqrt(len(wins))
    assert advice.policy("s") == "b" and advice.p_beats() > 0.999 and advice.p_beats({"s": "a"}, {"s": "b"}) < 0.001
    assert row["mean"] == pytest.approx(wins.mean(), abs=4 * spread / 2000**0.5 + 0.001) and row["sd"] == pytest.approx(
        spread, rel=0.07
    )
    assert mdp.solve(advice.sample_model(0)).start_value == pytest.approx(0.7, abs=4 * 0.015)


def test_values_are_honest_on_random_mdps():
    errors, covered, gains, naive = [], [], [], []
    for seed in range(30):
        model = random_model(seed, 0.95, states=12, actions=4)
        noisy = from_outcomes(
            [
                (*row[:3], row[3] / 2, 0.2 * row[4] + noise, row[5])
                for row in model.to_frame().to_numpy().tolist()
                for noise in (-1, 1)
            ],
            0.95,
            0,
        )
        log = mdp.simulate(noisy, Policy.uniform(noisy), 150, rng=seed)
        advice = mdp.from_log(log, 0.95, draws=100, rng=seed)
        row, truth = advice.value.summary().iloc[0], true_value(noisy, advice)
        errors.append((row["mean"] - truth) / row["sd"])
        covered.append(row["low"] <= truth <= row["high"])
        gains.append(truth - mdp.evaluate(noisy, Policy.uniform(noisy)).start_value)
        counted = mdp.solve(advice.sample_model(seed))
        naive.append(counted.start_value - mdp.solve(noisy).start_value)
    assert abs(np.mean(errors)) < 3 / 30**0.5 and sum(covered) >= 25 and np.mean(gains) > 0.3
    assert np.mean(naive) > 3 * np.std(naive) / 30**0.5  # Solving a fitted model does overclaim here.


def test_icu_sepsis(shared):
    model, expert = sepsis(shared)
    advice = mdp.from_log(
        mdp.simulate(model, expert, 20_000, rng=0).to_frame().drop(columns="propensity"), 1, draws=60, rng=0
    )
    row, truth = advice.value.summary().iloc[0], true_value(model, advice)
    assert truth > 0.805 and abs(row["mean"] - truth) < 3 * row["sd"] < 0.03


def test_a_thin_log_changes_nothing_and_an_uncovered_policy_is_unknown(tmp_path):
    log = mdp.simulate(FORK, Policy({"s": {"a": 0.97, "b": 0.03}}), 100, rng=0)
    advice = mdp.from_log(log, 1, rng=0)
    assert (
        "supports no change" in repr(advice) and list(advice.unsupported["action"]) == ["b"] and advice.p_beats() == 0.5
    )
    assert "data:image" in advice.report(tmp_path / "r.html").read_text()
    only_a = mdp.simulate(FORK, {"s": "a"}, 500, rng=0)
    low, high = mdp.from_log(only_a, 1, rng=0).value_of({"s": "b"}).summary().iloc[0][["low", "high"]]
    assert low < 0.02 and high > 0.98
    for policy in ({"s": "b"}, {"s": {"a": 0.5, "b": 0.5}}):
        estimate = mdp.evaluate_from_log(only_a, policy, 1)
        assert not estimate.reliable and estimate.summary()[["low", "high"]].to_numpy().tolist() == [[0, 1]] * 4
    with pytest.raises(SuiteError, match="no state and action in common"):
        mdp.evaluate_from_log(only_a, {"t": "a"}, 1)


def test_weighted_estimates_cover_the_truth():
    model = random_model(1, 0.9, states=5)
    target, behaviour = mdp.solve(model).policy.softened(model, 0.8), Policy.uniform(model)
    truth = mdp.evaluate(model, target).start_value
    tables = [
        mdp.evaluate_from_log(mdp.simulate(model, behaviour, 600, rng=seed), target, 0.9).summary()
        for seed in range(100)
    ]
    covered = np.mean([(table["low"] <= truth) & (truth <= table["high"]) for table in tables], axis=0)
    means = np.array([table["mean"] for table in tables])
    assert (covered > 0.95 - 3 * 0.022).all() and (abs(means.mean(axis=0) - truth) < 4 * means.std(axis=0) / 10).all()
    assert means.std(axis=0).argmin() == 3
    blind = mdp.evaluate_from_log(
        mdp.simulate(model, behaviour, 600, rng=0).to_frame().drop(columns="propensity"), target, 0.9
    )
    assert "behaviour is estimated" in repr(blind) and abs(blind.means[3] - truth) < 4 * blind.errors[3]


def test_posterior_sampling_has_lower_regret_than_epsilon_greedy():
    river = problems.river_swim()
    best = 50 * mdp.solve(river.with_discount(1), horizon=60).start_value
    sampling, greedy = (
        [best - rl.train(learner, river, episodes=50, rng=seed).history["return"].sum() for seed in range(4)]
        for learner in (rl.PosteriorSampling(), rl.QLearning(alpha=0.1, epsilon=0.1))
    )
    assert max(sampling) < 0.7 * min(greedy)
    assert rl.train(rl.PosteriorSampling(), FORK, steps=400, rng=0).q.loc["s", "b"] == pytest.approx(0.7, abs=0.1)


def test_the_command(tmp_path):
    mdp.simulate(FORK, Policy.uniform(FORK), 1000, rng=0).to_frame().to_csv(log := tmp_path / "log.csv", index=False)
    assert data("advise", log, "--discount", 1, "--out", tmp_path / "p.csv")["changes"][0]["action"] == "b"
    found = data("advise", log, "--discount", 1, "--policy", tmp_path / "p.csv", "--report", tmp_path / "r.html")
    assert found["summary"][3]["mean"] == pytest.approx(0.7, abs=4 * 0.021)
    mdp.simulate(FORK, Policy.uniform(FORK), 3, rng=0).to_frame().to_csv(log, index=False)
    assert "needs 20" in run("advise", log, "--discount", 1).err
