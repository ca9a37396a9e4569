import numpy as np
import pandas as pd
import pytest

from suite import SuiteError
from suite.bandits import UCB, Bandit, EpsilonGreedy, LinearThompson, Thompson, evaluate
from suite.bandits.evaluation import adaptive
from suite.bandits.evaluation.estimators import of_weights
from suite.bandits.evaluation.logs import ByRow, Logged
from suite.prob.weights import weighted_mean

TINY = pd.DataFrame({"arm": ["a", "a", "b", "b"], "reward": [1, 0, 1, 1], "propensity": [0.5, 0.25, 0.5, 0.8]})


def test_the_estimates_by_hand():
    result = evaluate(TINY, {"a": 0.5, "b": 0.5}, rng=0)
    table, weights = result.summary().set_index("method"), np.array([1, 2, 1, 0.625])
    assert table["mean"]["inverse propensity"] == pytest.approx(2.625 / 4)
    assert table["mean"]["self-normalised"] == pytest.approx(2.625 / 4.625)
    assert table["mean"]["doubly robust"] == pytest.approx(0.5 * (1 / 3) + 0.5 * 1)  # Each arm's weights add up.
    assert table["ess"]["self-normalised"] == pytest.approx(4.625**2 / (weights @ weights))
    assert not result.reliable and "can't give a reliable estimate" in repr(result)


def adaptive_logs(means, binary, runs, steps, rng):
    """What an epsilon-greedy bandit logs, for many runs at once."""
    counts, sums, rows, everyone = np.ones((runs, 3)), np.zeros((runs, 3)), [], np.arange(runs)
    for _ in range(steps):
        chances = 0.1 + 0.7 * np.eye(3)[(sums / counts).argmax(axis=1)]
        arm = (rng.random((runs, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
        reward = (rng.random(runs) < means[arm]) * 1.0 if binary else rng.normal(means[arm])
        counts[everyone, arm] += 1
        sums[everyone, arm] += reward
        rows.append((arm, reward, chances[everyone, arm]))
    return [Logged(3, arm.astype(int), *rest, np.empty((steps, 0))) for arm, *rest in np.transpose(rows, (2, 1, 0))]


@pytest.mark.parametrize("binary", [True, False])
def test_intervals_cover_the_truth_at_about_the_nominal_rate(binary):
    rng, means, policy = np.random.default_rng(0), np.array([0.2, 0.3, 0.45]), np.array([[0.6, 0.3, 0.1]])
    truth, covered = (policy @ means)[0], []
    for log in adaptive_logs(means, binary, 400, 1000, rng):
        found = of_weights(log, policy[0, log.arm] / log.propensity, rng)
        found["doubly robust"] = adaptive.estimate(log, ByRow(policy, np.zeros(1000, int)), binary).mean
        intervals = {name: x.interval(share=binary) for name, x in found.items()}
        covered.append({name: low <= truth <= high for name, (low, high) in intervals.items()})
    rates = pd.DataFrame(covered).mean()
    assert len(rates) == 4 and rates.between(0.917, 0.985).all()  # Three standard errors.


def test_rare_rewards_under_uneven_weights_are_covered():
    rng = np.random.default_rng(0)
    estimates = [weighted_mean((rng.random(5000) < 0.005) * 1.0, rng.lognormal(0, 1.7, 5000)) for _ in range(300)]
    assert np.mean([low <= 0.005 <= high for low, high in (x.interval(share=True) for x in estimates)]) > 0.92


def test_a_log_with_no_clicks_is_not_certainty():
    assert evaluate(pd.concat([TINY] * 50).assign(reward=0)).interval()[1] > 0.01
    assert evaluate(TINY.assign(reward=3)).estimates["self-normalised"].interval() == (-np.inf, np.inf)


@pytest.fixture(scope="module")
def contextual():
    rng, n = np.random.default_rng(0), 4000
    x = rng.normal(size=n)
    up = rng.random(n) < (chance := np.where(x > 0, 0.3, 0.6))
    reward = 5 + np.where(up, x, -x) + rng.normal(0, 0.3, n)
    return pd.DataFrame(
        {"arm": np.where(up, "up", "down"), "x": x, "reward": reward, "propensity": np.where(up, chance, 1 - chance)}
    )


def test_features_sharpen_the_doubly_robust_estimate(contextual, tmp_path):
    result = evaluate(contextual, lambda rows: np.where(rows["x"] > 0, "up", "down"), features=["x"], rng=0)
    table = result.summary().set_index("method")
    assert (abs(table["mean"] - 5 - np.sqrt(2 / np.pi)) < 3.5 * table["standard_error"]).all()
    assert table["standard_error"].idxmin() == "doubly robust" and all(check.passed for check in result.checks)
    chances = pd.DataFrame({"UP": contextual["x"] > 0, "down": contextual["x"] <= 0})
    assert evaluate(contextual, chances, features="x").value == result.value
    assert "data:image/png" in result.report(tmp_path / "a.html").read_text()


def test_replay_lets_a_strategy_learn_and_undoes_the_logs_bias(contextual):
    assert evaluate(contextual, LinearThompson("x"), rng=0).value == pytest.approx(5 + np.sqrt(2 / np.pi), abs=0.08)
    assert contextual["reward"].mean() < 4.85
    assert evaluate(contextual, EpsilonGreedy(1), rng=0).value == pytest.approx(5, abs=0.1)


def test_a_bandits_own_log_judges_another_policy():
    live, rng, rates = Bandit(["a", "b"], rng=0), np.random.default_rng(0), {"a": 0.3, "b": 0.33}
    for _ in range(4):
        batch = live.choose_many(300)
        live.reward_many(batch.assign(reward=rng.random(300) < batch["arm"].map(rates)))
    live.choose()
    result = evaluate(live, "b", rng=0)
    assert result.interval()[0] < 0.33 < result.interval()[1] and "1 row with no reward" in repr(result)


def test_a_log_that_never_explored_is_not_believed():
    log = pd.DataFrame({"arm": ["a", "b"] * 200, "reward": [0, 1, 1, 1] * 100, "propensity": 1})
    assert not evaluate(log, "a").reliable and not evaluate(log, UCB(), rng=0).reliable


@pytest.mark.parametrize(
    ("log", "policy", "message"),
    [
        *(
            (TINY.assign(propensity=[0.5, x, 1, 1]), "a", "Row 1 of the table has .* above 0 and at most 1")
            for x in (0, -1, 25)
        ),
        (TINY.assign(propensity=[0.5, None, 1, 1]), "a", "no value in column 'propensity'"),
        (TINY.assign(reward=np.nan), "a", "0 rewards"),
        (TINY.drop(columns="propensity"), "a", "propensity"),
        (TINY, "c", "never played"),
        (TINY, {"a": 0.5, "b": 0.4}, "sum to 1"),
        (TINY, ["a", "b"], "each of the log's 4 rows"),
        (TINY, ["b", "b", "a", "a"], "Too few"),
        (TINY.assign(reward=2), Thompson("binary"), "0 or 1"),
    ],
)
def test_bad_logs_and_policies_are_refused(log, policy, message):
    with pytest.raises(SuiteError, match=message):
        evaluate(log, policy)


def test_the_open_bandit_thompson_log_predicts_the_random_logs_click_rate(shared):
    columns = {"arm": "item_id", "reward": "click", "propensity": "propensity_score"}
    table = evaluate(shared / "data/bandits/obd_bts_men.csv.gz", "uniform", rng=0, **columns).summary()
    own = pd.read_csv(shared / "data/bandits/obd_random_men.csv.gz")["click"].mean()
    assert len(table) == 4 and ((table["low"] < own) & (own < table["high"])).all()
    assert table["mean"][1] == pytest.approx(0.003, abs=1e-4) and table["ess"][1] == pytest.approx(656, abs=1)
