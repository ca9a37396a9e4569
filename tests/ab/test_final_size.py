"""The stopping rules: alpha, a final size, and what the verdict says of the way ahead."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from suite import SuiteError, ab
from suite.ab.analysis.conclusion import conclude
from suite.ab.design import rule
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.data import Tally
from tests.ab.simulated import margin
from tests.ab.stopping import stops
from tests.ab.test_calibration import every_look_is_planned
from tests.breaking import fails_when

COUNTS = {"A": (100, 1000), "B": (125, 1000)}
RAMP = ({"A": 0.9, "B": 0.1}, {"A": 0.5, "B": 0.5})


def boundary(progress, alpha=0.05, comparisons=1):
    return float(rule.critical_score(1, comparisons, False, alpha, progress))


def metric_of(counts=COUNTS, **fields):
    return Metric("bought", {arm: Tally.binary(*pair) for arm, pair in counts.items()}, **fields)


def concluded(metric, **design):
    return conclude([metric], Design(("A", "B"), 0, **design), [])


def nothing_widens(patch):
    patch.setattr(rule, "_reaches_one", lambda lines: 0.0)


@pytest.mark.parametrize("alpha", [0.05, 0.3])
@fails_when(nothing_widens)
def test_a_path_that_is_watched_without_a_pause_crosses_at_most_alpha_of_the_time(alpha):
    """Between two points, a Brownian bridge crosses a straight line with a chance of exp(-2 a b / step)."""
    rng, paths = np.random.default_rng(0), 60_000
    times = np.concatenate([np.linspace(0.1, 1, 10), 1 + np.geomspace(1e-3, 30, 60)])
    walk, safe, before, edge_before = np.zeros(paths), np.ones(paths), 0, boundary(1, alpha)
    for time in times:
        edge = boundary(time, alpha) * time**0.5
        moved = walk + rng.normal(0, (time - before) ** 0.5, paths)
        for side in (-1, 1):
            room = np.maximum(edge_before - side * walk, 0) * np.maximum(edge - side * moved, 0)
            safe *= -np.expm1(-2 * room / (time - before))
        if time == 1:
            by_the_end = 1 - safe.mean()
        walk, before, edge_before = moved, time, edge
    reserve = rule.RESERVE * alpha
    assert by_the_end == pytest.approx(alpha - reserve, abs=margin(alpha, paths))
    assert 0.3 * reserve < 1 - safe.mean() - by_the_end <= reserve + margin(reserve, paths)


@given(st.floats(1e-4, 1e4), st.floats(1e-6, 0.5), st.integers(1, 2000))
def test_the_boundary_is_lowest_at_the_final_size_and_rises_with_comparisons(progress, alpha, comparisons):
    final = stats.norm.isf((1 - rule.RESERVE) * alpha / comparisons / 4)
    found = boundary(progress, alpha, comparisons)
    assert final - 1e-9 <= found <= final + 4 + 1e-9 and found <= boundary(progress, alpha, comparisons + 1)
    assert boundary(1 + 1e-9, alpha, comparisons) == pytest.approx(final, abs=1e-5)
    if progress <= 1:
        assert found == pytest.approx(min(final / progress**0.5, final + 4))


@given(st.floats(0.5, 1e12), st.floats(1e-6, 0.5))
def test_the_open_ended_threshold_is_where_the_bayes_factor_reaches_one_over_alpha(informed, alpha):
    z, error = float(rule.critical_score(informed, 1, False, alpha)), informed**-0.5
    logs = [stats.norm.logpdf(z * error, scale=np.hypot(error, size)) for size in (0.03, 0.3)]
    factor = np.logaddexp(*logs) - np.log(2) - stats.norm.logpdf(z * error, scale=error)
    assert factor == pytest.approx(-np.log(alpha), abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"planned": True}, {"final_size": 2000}])
def test_alpha_moves_every_rule_and_thresholds_keep_their_shape(options):
    strict, loose = (ab.from_counts(COUNTS, alpha=alpha, **options) for alpha in (0.01, 0.5))
    assert strict.verdict.threshold > ab.from_counts(COUNTS, **options).verdict.threshold > loose.verdict.threshold
    assert re.search(r"factor of 100|99\.50%|at most 1%", strict.verdict.rule)
    scores = strict.metrics[0].critical_score(strict.design, np.full((2, 3), 500.0), 1)
    assert scores.shape == (2, 3) and scores == pytest.approx(strict.verdict.threshold)


@fails_when(every_look_is_planned)
def test_looks_that_go_on_past_the_final_size_rarely_name_a_false_winner():
    winners, _ = stops([0.1, 0.1], 15_000, 120, 30, final_size=10_000)
    assert 1 - winners.count(None) / 120 <= 0.05 + margin(0.05, 120)


@fails_when(lambda patch: patch.setattr(Metric, "progress", lambda *_: None))
def test_the_planned_final_size_reaches_its_power_and_often_stops_early():
    plan = ab.plan(0.1, 0.2, looks="any", per_day=1200)
    winners, used = stops([0.1, 0.12], plan.n, 150, plan.days, final_size=plan.final_size)
    assert winners.count("B") / 150 == pytest.approx(0.8, abs=margin(0.8, 150))
    assert np.mean(used) < 0.85 * plan.final_size


def test_overwhelming_evidence_counts_at_once():
    assert ab.from_counts({"A": (100, 1000), "B": (300, 1000)}, final_size=10**7).verdict.winner == "B"


@pytest.mark.parametrize(
    ("size", "start", "words"),
    [
        (8000, "No winner yet.", "at 25% of its final size (2,000 of 8,000)"),
        (2001, "No winner yet.", "at 99% of"),
        (2000, "No winner at the final size.", "has reached its final size of 2,000"),
        (1000, "No winner at the final size.", "past its final size of 1,000"),
    ],
)
def test_the_verdict_says_how_far_along_it_is(size, start, words):
    verdict = ab.from_counts(COUNTS, final_size=size).verdict
    assert verdict.answer.startswith(start) and words in verdict.answer and "more units" not in verdict.answer
    assert verdict.threshold == pytest.approx(boundary(2000 / size))


def test_missing_units_count_and_waiting_ones_do_not():
    arms = {arm: replace(values, missing=100) for arm, values in metric_of().arms.items()}
    result = concluded(Metric("bought", arms, waiting={"A": 700, "B": 600}), final_size=4400)
    assert result.verdict.threshold == pytest.approx(boundary(0.5)) and result.waiting == {"bought": 1300}
    assert "1,300 units are waiting for their window" in result.verdict.answer


def test_a_growing_metric_keeps_the_open_ended_rule():
    verdict = concluded(metric_of(growing=True), final_size=2000).verdict
    assert verdict.threshold == ab.from_counts(COUNTS).verdict.threshold
    assert verdict.answer.startswith("No winner yet") and "a window" in verdict.rule and "Bayes" in verdict.rule


@given(st.integers(1, 99), st.integers(1, 200), st.booleans())
def test_a_ramp_is_never_taken_to_be_nearer_its_end_than_it_is(switch, now, upwards):
    stages = RAMP if upwards else RAMP[::-1]

    def periods(steps):
        lengths = min(steps, switch), max(steps - switch, 0)
        return np.array(
            [[[round(100 * k * x[arm]), 0] for arm in "AB"] for k, x in zip(lengths, stages, strict=True) if k]
        )

    def informed(steps):
        return (1 / (1 / periods(steps)[..., 0]).sum(axis=1)).sum()

    sizes = periods(now)[..., 0].sum(axis=0)
    metric = metric_of({"A": (1, sizes[0]), "B": (1, sizes[1])}, period_counts=periods(now) if now > switch else None)
    found = metric.progress(Design(("A", "B"), 0, final_size=10_000, ramp=stages))
    true = informed(now) / informed(100)
    assert found <= true + 1e-9 if now <= 100 else found >= true - 1e-9
    if upwards and now >= switch:
        assert found == pytest.approx(true)


@pytest.mark.parametrize("won", [(100, 125), (125, 100), (100, 110)])
def test_the_units_that_a_verdict_asks_for_would_settle_the_same_lead(won):
    def verdict(times):
        return ab.from_counts(
            {arm: (round(k * times), round(1000 * times)) for arm, k in zip("AB", won, strict=True)}
        ).verdict

    answer = verdict(1).answer
    asked = int(re.search(r"roughly ([\d,]+) more units", answer)[1].replace(",", ""))
    needed = optimize.brentq(lambda times: verdict(times).evidence - verdict(times).threshold, 1, 100, xtol=0.01)
    assert asked == pytest.approx(2000 * (needed - 1), rel=0.06) and len(str(asked).rstrip("0")) <= 2
    assert "final_size= (--final-size)" in answer


def test_a_slight_lead_is_out_of_reach_and_one_look_asks_for_nothing():
    assert "out of reach" in ab.from_counts({"A": (100, 1000), "B": (101, 1000)}).verdict.answer
    assert "no lead" in ab.from_counts({"A": (100, 1000), "B": (100, 1000)}).verdict.answer
    assert "final_size" not in ab.from_counts(COUNTS, planned=True).verdict.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"final_size": 5000, "planned": True}, "one or the other"),
        ({"final_size": 0}, "at least 2, not 0"),
        ({"final_size": 10.5}, "whole number"),
        ({"alpha": 5}, "0.05 means 5%"),
        ({"alpha": 0.95}, "give 0.05"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(SuiteError, match=words):
        ab.from_counts(COUNTS, **options)
