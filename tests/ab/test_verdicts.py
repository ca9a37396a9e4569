"""Which arm is the control, which way is better, and who wins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from suite import SuiteError, ab
from tests.ab.simulated import from_values, rows
from tests.ab.test_cases import check
from tests.commands import data

N = 30_000


def counted(n=100_000, **rates):
    return {arm: (int(rate * n), n) for arm, rate in rates.items()}


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    frame = rows(rng.random(N) < 0.1, rng.random(N) < 0.13)
    order = rng.lognormal(3, 0.5, 2 * N)
    load = rng.lognormal(6, 0.4, 2 * N) * np.repeat([1, 1.3], N)
    return frame.assign(order=np.where(frame["y"], order, np.nan), revenue=frame["y"] * order, load_ms=load)


@pytest.mark.parametrize(
    "arms",
    [
        ["Control Group", "Bigger button"],
        ["old_page", "new_page"],
        ["ctrlV2", "Blue"],
        ["5% holdout", "10% off"],
        ["groupe contrôle", "B"],
        ["baseline1", "Gold", "Bold"],
        ["control", "new control panel"],
        ["Original", "A"],
        ["off", "10% off"],
        ["None", "Coupon"],
        [False, True],
        [0, -1, 1],
        ["A", "1"],
        ["No E-Mail", "Mens E-Mail", "Womens email"],
    ],
)
def test_the_control_is_told_by_its_name(arms):
    result = ab.from_counts({"y": dict.fromkeys(arms[::-1], (5, 50))}, guardrails={"y": 0.1})
    assert result.control == arms[0] and "is taken as the control" not in result.verdict.answer


@pytest.mark.parametrize(
    ("arms", "taken"),
    [
        (["10% off", "Full price"], "Full price"),
        (["No fees", "Standard"], "Standard"),
        (["Blue", "Control 1", "Control 2"], "Control 1"),
        (["gate_30", "gate_40"], "gate_30"),
    ],
)
def test_a_doubtful_control_is_named_first_and_guards_nothing(arms, taken):
    counts = {"y": dict.fromkeys(arms, (5, 50))}
    assert ab.from_counts(counts).verdict.answer.startswith(f"{taken} is taken as the control")
    with pytest.raises(SuiteError, match="control="):
        ab.from_counts(counts, guardrails={"y": 0.1})
    assert "is taken" not in ab.from_counts(counts, guardrails={"y": 0.1}, control=arms[0]).verdict.answer


@pytest.mark.parametrize(
    ("options", "winner", "words"),
    [
        ({}, None, "add higher_is_better=['load_ms']"),
        ({"lower_is_better": "load_ms"}, None, "lower is better for load_ms"),
        ({"higher_is_better": "LOAD_MS"}, "B", "higher is better for load_ms"),
    ],
)
def test_a_guardrail_that_rises_needs_a_direction(shop, options, winner, words):
    verdict = ab.analyze(shop, "arm", "y", guardrails={"load_ms": 0.02}, **options).verdict
    assert verdict.winner == winner and words in verdict.text


def test_a_direction_from_the_command_line_and_one_given_twice(shop, tmp_path):
    shop.to_csv(tmp_path / "t.csv")
    command = "ab", tmp_path / "t.csv", "--arm", "arm", "--metric", "y", "--guardrail", "load_ms=2%"
    assert data(*command, "--higher-is-better", "load_ms")["verdict"]["winner"] == "B"
    with pytest.raises(SuiteError, match="both"):
        ab.analyze(shop, "arm", "y", lower_is_better=True, higher_is_better="y")


def test_a_guardrail_that_follows_the_first_metric_takes_its_direction(shop):
    verdict = ab.analyze(shop, "arm", "y", guardrails={"revenue": 0.02}).verdict
    assert verdict.winner == "B" and "higher is better for revenue (it follows y)" in verdict.rule
    assert "if it is a loss, add lower_is_better=['revenue']" in verdict.answer
    verdict = ab.analyze(shop, "arm", "y", guardrails={"revenue": 0.02}, lower_is_better=True, control="B").verdict
    assert verdict.winner == "A" and "lower is better for revenue (it follows y)" in verdict.rule
    never_zero = ab.analyze(shop.assign(y=shop["y"] + 1), "arm", "y", guardrails={"load_ms": 0.02})
    assert never_zero.verdict.outcome == "vetoed"


@pytest.mark.parametrize("unit", [None, "user"])
def test_a_value_that_only_buyers_have_is_a_mean_among_them(shop, unit):
    shop["user"] = shop.index // 2
    result = ab.analyze(shop, "arm", "y", guardrails={"order": 0.1}, unit=unit)
    assert result.verdict.winner == "B" and "order (among those with y = 1)" in repr(result)
    assert check(result, "missing_values").passed and "missing_rows" not in [x.name for x in result.checks]
    assert list(result.summary()["mean"][2:]) == pytest.approx(list(shop.groupby("arm")["order"].mean()))


@pytest.mark.parametrize("column", ["order", "load_ms"])
def test_any_other_uneven_loss_withholds_the_winner(shop, column):
    shop.loc[shop.index[N::5], column] = np.nan
    assert ab.analyze(shop, "arm", "y", guardrails={column: 0.5}).verdict.outcome == "invalid"


def test_no_events_at_all_are_said_to_show_nothing(shop):
    verdict = ab.analyze(shop.assign(crash=0), "arm", "y", guardrails={"crash": 0.05}, lower_is_better="crash").verdict
    assert "0 throughout both arms" in verdict.answer
    assert (
        "rest on the prior" in ab.from_counts({"A": (0, 9900), "B": (0, 100)}, split={"A": 99, "B": 1}).verdict.answer
    )


def test_one_of_two_tied_treatments_wins():
    verdict = ab.from_counts(counted(control=0.1, b=0.13, c=0.1301, d=0.11)).verdict
    assert (verdict.winner, verdict.ties) == ("c", ("b",)) and "ties with b:" in verdict.answer


@pytest.mark.parametrize(("kept", "winner"), [(0.5, "c"), (0.45, None)])
def test_the_best_arm_that_keeps_the_guardrails_wins(kept, winner):
    counts = {"bought": counted(control=0.1, b=0.14, c=0.12), "stayed": counted(control=0.5, b=0.4, c=kept)}
    verdict = ab.from_counts(counts, guardrails={"stayed": 0.03}).verdict
    assert (verdict.winner, verdict.ties) == (winner, ())
    assert ("b is passed over" if winner else "c beats control on bought, but it breaks") in verdict.answer


@pytest.mark.parametrize(("other", "winner"), [(0.11, "control"), (0.129, None)])
def test_the_control_wins_only_by_beating_every_treatment(other, winner):
    assert ab.from_counts(counted(control=0.13, b=0.1, c=other)).verdict.winner == winner


@given(st.lists(st.integers(80, 200), min_size=2, max_size=5), st.booleans())
def test_the_winner_is_the_best_arm_whose_z_score_passes(wins, lower):
    verdict = ab.from_counts(
        {arm: (x, 1000) for arm, x in enumerate(wins)}, planned=True, lower_is_better=lower
    ).verdict
    x = (1000 - np.array(wins) if lower else np.array(wins)) / 1000
    scores = ((x - x[0]) / np.sqrt((x + x[0]) * (1 - (x + x[0]) / 2) / 1000))[1:]
    needed = stats.norm.isf(0.025 / len(scores))
    if abs(abs(scores.max()) - needed) > 0.03:
        assert (verdict.winner is not None) == (abs(scores.max()) > needed)
    assert verdict.winner is None or x[verdict.winner] == x.max()


@pytest.mark.parametrize("events", [0, 1])
def test_a_control_with_next_to_no_events_is_headlined_by_the_difference(events):
    result = ab.from_counts({"control": (events, 5000), "new": (30, 5000)})
    assert "by +0.5" in result.verdict.answer and "percentage points against" in result.verdict.answer
    assert "conversion_difference" in result.posterior.draws
    spend = from_values(np.zeros(5000), np.arange(5000) % 100 // 99 * 25.0)
    assert "by +0.25 against" in spend.verdict.answer


@pytest.mark.parametrize("n", [10**4, 10**5, 10**7])
def test_evidence_grows_without_a_ceiling(n):
    evidence = ab.from_counts(counted(n, A=0.1, B=0.13)).verdict.evidence
    assert evidence == pytest.approx(0.03 / np.sqrt(2 * 0.115 * 0.885 / n), rel=0.02)
    a, b = np.random.default_rng(0).normal([[10], [10.2]], 1, (2, min(n, 10**5)))
    assert from_values(a, b).verdict.evidence == pytest.approx(stats.ttest_ind(b, a).statistic, rel=0.02)
