"""Logs that a bandit collected as it learned, logs with eligibility, and differences between policies."""

from functools import cache
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import suite
from suite import NotApplicable, Posterior, SuiteError
from suite.bandits import UCB, Bandit, EpsilonGreedy, Greedy, Thompson, evaluate
from suite.bandits.evaluation import adaptive
from suite.bandits.evaluation.logs import ByRow, Logged
from suite.prob.weights import weighted_mean
from tests.breaking import fails_when
from tests.commands import data


def thompson_log(means, steps, rng, binary=True, rise=0.0):
    """Simulated Thompson sampling with no floor, in batches that grow."""
    rule, (n, total, squares), parts, done = Thompson("binary" if binary else "real"), np.zeros((3, len(means))), [], 0
    while done < steps:
        mean, size = total / np.maximum(n, 1), max(10, done // 20)
        chances = rule.probabilities(rule.start_from(n, mean, np.maximum(squares - n * mean**2, 0)), None)
        arm = np.minimum(chances.cumsum().searchsorted(rng.random(size)), len(means) - 1)
        expected = np.array(means)[arm] + rise * done / steps
        reward = (rng.random(size) < expected) * 1.0 if binary else rng.normal(expected)
        for sums, values in zip((n, total, squares), (reward * 0 + 1, reward, reward**2), strict=True):
            sums += np.bincount(arm, values, len(means))
        parts.append((arm, reward, chances[arm]))
        done += size
    return Logged(len(means), *map(np.concatenate, zip(*parts, strict=True)), np.empty((done, 0)))


@cache
def thompson_logs(means, steps, binary, rise):
    rng = np.random.default_rng(0)
    return [thompson_log(means, steps, rng, binary, rise) for _ in range(200)]


def the_usual_estimate(patch):
    def usual(log, contrast, binary):
        centred = log.reward - log.reward.mean()
        return adaptive.Estimate(weighted_mean(contrast.of(log.arm) / log.propensity * centred), 1e6, None)

    patch.setattr(adaptive, "estimate", usual)


@pytest.mark.parametrize(
    ("means", "steps", "binary"), [((0.02, 0.03, 0.05), 6000, True), ((0, 0.6, 1.2), 1500, False)], ids=str
)
@fails_when(the_usual_estimate)
def test_a_difference_is_covered_on_logs_that_starve_an_arm(means, steps, binary):
    assert coverage(means, steps, binary, 0) > 0.904  # Three standard errors.


@fails_when(the_usual_estimate)
def test_a_difference_is_covered_when_all_rewards_rise():
    assert coverage((0.1, 0.1), 4000, True, 0.3) > 0.904


def coverage(means, steps, binary, rise):
    contrast, covered = np.eye(len(means))[[-1]] - np.eye(len(means))[0], []
    for log in thompson_logs(means, steps, binary, rise):
        found = adaptive.estimate(log, ByRow(contrast, np.zeros(len(log.arm), int)), binary)
        low, high = found.mean._replace(effective_size=found.freedom + 1).interval()
        covered.append(low <= means[-1] - means[0] <= high)
    return np.mean(covered)


def even_log(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"arm": rng.choice(list("abc"), n), "propensity": 1 / 3, "x": rng.normal(size=n)})
    return table.assign(reward=table["arm"].map({"a": 1, "b": 1.2, "c": 3}) + rng.normal(size=n))


def test_on_a_fixed_split_the_difference_is_welchs():
    table = even_log()
    result = evaluate(table, "b", versus="a", rng=0)
    arms = table.groupby("arm")["reward"]
    assert isinstance(result.difference, Posterior)
    row = result.difference.summary().iloc[0]
    assert row["mean"] == pytest.approx(arms.mean()["b"] - arms.mean()["a"], abs=2e-3)
    assert row["sd"] == pytest.approx(np.hypot(*arms.sem()[["a", "b"]]), rel=0.02)
    shown = result.summary().set_index("method").loc["difference"]
    assert shown["mean"] == pytest.approx(result.value - result.versus_estimate.value)
    assert [row["low"], row["high"]] == pytest.approx([shown["low"], shown["high"]], abs=5e-4)


def test_policies_that_mostly_agree_are_compared_far_more_closely_than_either_is_known():
    table = even_log(20_000)
    result = evaluate(table, lambda rows: np.where(rows["x"] > 2, "c", "a"), versus="a", features="x", rng=0)
    errors = result.summary().set_index("method")["standard_error"]
    assert errors["difference"] < 0.35 * errors["versus"]
    assert result.gap.value == pytest.approx(2 * 0.02275, abs=3 * errors["difference"])


@given(st.floats(0, 1), st.floats(-1e3, 1e3), st.floats(0.01, 100))
def test_a_difference_follows_the_order_and_the_unit_and_ignores_the_origin(share, origin, unit):
    table, policy = even_log(300), {"a": share, "c": 1 - share}
    one = evaluate(table, policy, versus="uniform", rng=0).gap
    other = evaluate(table.assign(reward=origin + unit * table["reward"]), "uniform", versus=policy, rng=0).gap
    assert (-other.value / unit, other.standard_error / unit) == pytest.approx(one[:2], rel=1e-6, abs=1e-8)


def test_a_comparison_is_reported_saved_and_printed(tmp_path):
    (table := even_log()).to_csv(tmp_path / "log.csv", index=False)
    (result := evaluate(table, "a", versus="uniform", rng=0)).save(tmp_path / "saved")
    assert "below that of choosing evenly" in repr(result) and repr(suite.load(tmp_path / "saved")) == repr(result)
    assert "The difference" in result.report(tmp_path / "a.html").read_text()
    printed = data("bandit", "evaluate", tmp_path / "log.csv", "--policy", "a", "--versus", "uniform")["summary"][-1]
    assert printed["mean"] == pytest.approx(result.gap.value)
    same = evaluate(table, "a", versus={"a": 1})
    assert "earn the same" in repr(same) and not same.difference["difference"].any()
    with pytest.raises(NotApplicable, match="versus="):
        _ = evaluate(table).difference
    with pytest.raises(NotApplicable, match="fixed policies"):
        evaluate(table, "a", versus=UCB())


@pytest.fixture(scope="module")
def restricted():
    """Only members may have c, and members pay 5 more whatever they get."""
    live, rng = Bandit(list("abc"), EpsilonGreedy(0.9), rng=0), np.random.default_rng(0)
    for member in rng.permutation([0, 1] * 150):
        shown = live.choose_many(20, eligible=None if member else ["a", "b"])
        pay = 5 * member + shown["arm"].map({"a": 0, "b": 1, "c": 3}) + rng.normal(0, 0.5, 20)
        live.reward_many(shown.assign(reward=pay))
    return live


def test_evaluation_respects_what_was_eligible(restricted):
    uniform, always = evaluate(restricted, rng=0), evaluate(restricted, "c", versus="a", rng=0)
    assert uniform.value == pytest.approx(2.5 + (1 / 2 + 4 / 3) / 2, abs=0.1) and uniform.reliable
    assert (
        always.gap.value == pytest.approx(3, abs=0.1) and always.rows == 3000 and "3,000 rows left out" in repr(always)
    )
    assert evaluate(restricted, Greedy(initial=20, step=0.2), rng=0).value > 3.9
    assert not evaluate(restricted.log().drop(columns="eligible"), "c").reliable


@pytest.mark.parametrize(
    "cell", ['["a", "b"]', "a|b", "A; B", "a, b", "['a', 'b']", "a|b|never", ["a", "b"], ("b", "a")], ids=str
)
def test_eligible_arms_may_be_written_in_any_usual_way(cell, restricted, tmp_path):
    log = restricted.log()
    table = log.drop(columns="eligible").assign(offered=[cell if x else None for x in log["eligible"].notna()])
    table.to_csv(tmp_path / "log.csv", sep=";", index=False)
    for source in (table, tmp_path / "log.csv"):
        assert evaluate(source, eligible="offered").value == pytest.approx(evaluate(restricted).value)


def test_a_wrong_list_is_refused_and_another_use_of_the_name_is_not():
    with pytest.raises(SuiteError, match="Row 0 chose 'c', but column 'offered' allows only 'a|b'"):
        evaluate(even_log().assign(offered="a|b"), eligible="offered")
    assert evaluate(even_log().assign(eligible=True)).rows == 3000


def test_an_arm_is_judged_only_from_when_it_was_in_play(store):
    live = Bandit(["a"], EpsilonGreedy(1), store=store, rng=0)
    live.reward_many(live.choose_many(500).assign(reward=0))
    live.add_arm("b")
    live.reward_many(live.choose_many(500).assign(reward=[4, 6] * 250))
    result = evaluate(store or live, "b", versus="a", rng=0)
    assert result.reliable and result.rows == 500 and abs(result.gap.value) < 3 * result.gap.standard_error < 0.3


@pytest.fixture(scope="module")
def learned():
    live, rng, times = (
        Bandit(["a", "b"], floor=0.1, rng=0, clock=lambda: next(times)),
        np.random.default_rng(0),
        count(),
    )
    for _ in range(50):
        shown = live.choose_many(100)
        live.reward_many(shown.assign(reward=rng.random(100) < np.where(shown["arm"] == "b", 0.15, 0.1)))
    return live


@pytest.mark.parametrize("key", [["reward"], ["arm"], ["arm", "reward"]], ids=str)
def test_a_sorted_log_goes_back_into_order_or_is_taken_as_having_none(key, learned, tmp_path):
    expected, table = evaluate(learned, "b", versus="a").gap, learned.log().sort_values(key)
    table.to_csv(tmp_path / "log.csv", index=False)
    for source in (table, tmp_path / "log.csv"):
        assert evaluate(source, "b", versus="a").gap == pytest.approx(expected)
        assert list(Bandit.from_history(source).summary()["p_best"]) == pytest.approx([0, 1], abs=0.02)
    bare = evaluate(table[["arm", "reward", "propensity"]], "b", versus="a")
    assert "order in time is unknown" in repr(bare) and bare.reliable
    assert bare.gap[:2] == pytest.approx(expected[:2], abs=0.5 * expected.standard_error)
    assert Bandit.from_history(table[["arm", "reward"]]).summary()["p_best"][1] > 0.98


def test_a_policy_by_row_follows_the_logs_labels_and_a_function_gets_advice():
    table = even_log()
    policy = pd.Series(np.where(table["x"] > 0, "a", "c")).sample(frac=1, random_state=0)
    assert evaluate(table, policy).value == evaluate(table, list(policy.sort_index())).value
    with pytest.raises(SuiteError, match="KeyError.*features=. This one has no columns"):
        evaluate(table, lambda rows: rows["x"] > 0)
