"""Seeded simulations, in which the product judges every run.

Each bound is the target, widened by three standard errors of the simulation. Each test runs twice: on the product,
where its claim must hold, and with the rule behind the claim broken, where it must not.
"""

import numpy as np
import pandas as pd
import pytest

from suite import ab
from suite.ab import metrics
from suite.ab.comparison import scores
from suite.ab.comparison.contrast import Contrast
from suite.ab.design import rule
from suite.ab.posteriors import bootstrap
from suite.ab.reduction import allocation, regression
from tests.ab import simulated
from tests.ab.simulated import covers, from_values, judged, margin
from tests.breaking import fails_when

CRITICAL_SCORE = rule.critical_score


def threshold_times(factor):
    return lambda patch: patch.setattr(rule, "critical_score", lambda *x, **y: factor * CRITICAL_SCORE(*x, **y))


def every_look_is_planned(patch):
    patch.setattr(rule, "critical_score", lambda informed, count, *_: CRITICAL_SCORE(informed, count, True))


def arms_share_no_threshold(patch):
    patch.setattr(rule, "critical_score", lambda informed, count, *rest: CRITICAL_SCORE(informed, 1, *rest))


def intervals_are_of_80_percent(patch):
    patch.setattr(Contrast.__init__, "__defaults__", (0.8,))


def tails_are_taken_as_seen(patch):
    patch.setattr(bootstrap, "PSEUDO_COUNT", 1e-6)


def tails_are_the_pooled_extremes(patch):
    patch.setattr(bootstrap, "UNSEEN_REACH", 1e9)


def rare_events_are_normal(patch):
    patch.setattr(scores, "FEW_EVENTS", 0)


def summaries_use_welch(patch):
    patch.setattr(scores, "gap_variance", lambda one, n, other, m: one / n + other / m)


def clusters_have_ample_freedom(patch):
    patch.setattr(metrics.Metric, "freedom_of", lambda *_: 1000)
    tails_are_taken_as_seen(patch)


def rows_are_independent(patch):
    analyze = ab.analyze
    patch.setattr(
        ab, "analyze", lambda table, *x, unit, **y: analyze(table, *x, split=dict(table["arm"].value_counts()), **y)
    )


def periods_are_pooled(patch):
    patch.setattr(allocation.Allocation, "is_constant", True)


def the_level_is_certain(patch):
    patch.setattr(Contrast, "_lift", lambda self, arm, scores: self.comparison.lift(arm, scores))


def nothing_is_adjusted(patch):
    patch.setattr(regression, "FEWEST_PER_COVARIATE", 10**9)


def rare(share, runs):
    return share <= 0.05 + margin(0.05, runs)


@pytest.mark.parametrize(
    ("shape", "least", "most"),
    [
        ("conversions", 0.93, 0.98),
        ("revenue, sigma 1", 0.93, 0.98),
        ("revenue, sigma 2", 0.92, 1),
        ("10 normal values", 0.92, 1),
    ],
)
@fails_when(intervals_are_of_80_percent)
def test_lift_intervals_cover(shape, least, most):
    assert least <= simulated.coverage(shape, 400) <= most + margin(most, 400)


@pytest.mark.parametrize("arms", [2, 4])
@fails_when(every_look_is_planned)
def test_twenty_looks_at_equal_arms_rarely_name_a_winner(arms):
    assert np.mean([winner is not None for winner in simulated.winners([0.1] * arms, 30_000, 100, looks=20)]) <= 0.05


@fails_when(threshold_times(0.85))
def test_one_planned_look_errs_five_percent_of_the_time():
    errors = [winner is not None for winner in simulated.winners([0.1, 0.1], 5000, 1200, planned=True)]
    assert np.mean(errors) == pytest.approx(0.05, abs=margin(0.05, 1200))


@fails_when(arms_share_no_threshold)
def test_many_equal_arms_rarely_have_a_winner():
    assert np.mean([winner is not None for winner in simulated.winners([0.1] * 8, 5000, 200, planned=True)]) <= 0.05


@pytest.mark.parametrize(("rates", "n"), [((0.1, 0.12), 15_000), ((0.3, 0.7), 100)])
@fails_when(threshold_times(1.5))
def test_a_real_difference_is_found(rates, n):
    assert simulated.winners(rates, n, 200).count(1) >= 0.95 * 200


@fails_when(threshold_times(0.4))
def test_equal_means_with_different_shapes_have_no_winner():
    rng = np.random.default_rng(0)
    runs = [from_values(rng.lognormal(-0.125, 0.5, 5000), rng.lognormal(-1.125, 1.5, 5000)) for _ in range(40)]
    assert sum(result.verdict.winner is not None for result in runs) <= 2


@fails_when(threshold_times(0.2))
def test_cookie_cats_split_at_random_has_no_winner(shared):
    rounds = pd.read_csv(shared / "data/experiments/cookie_cats.csv.gz")["sum_gamerounds"].to_numpy()
    rng = np.random.default_rng(0)
    runs = [from_values(*np.array_split(rng.permutation(rounds), 2)) for _ in range(100)]
    assert sum(result.verdict.winner is not None for result in runs) <= 5


@fails_when(tails_are_taken_as_seen)
def test_a_small_holdout_of_revenue_rarely_names_a_winner():
    found = judged(simulated.split_revenue(300, 100_000), 0, 400)
    assert rare(found.named, 400) and found.covered >= 0.92


@fails_when(tails_are_the_pooled_extremes)
def test_a_small_holdout_has_most_of_the_power_of_a_permutation_test():
    ours, permuted = simulated.against_permutations((1000, 99_000), 0.9, 150, shuffles=400)
    assert ours >= 0.8 * permuted


@fails_when(rare_events_are_normal)
def test_one_event_in_a_small_arm_is_no_proof():
    assert rare(judged(simulated.split_conversions(150, 100_000, rate=0.001), 0, 400).named, 400)


@fails_when(summaries_use_welch)
def test_summaries_of_a_small_holdout_rarely_name_a_winner():
    def analyse(rng, _):
        arms = [simulated.spend(rng, n, 1.2) for n in (300, 20_000)]
        cells = [
            ("y", arm, metrics.moments(len(x), x.mean(), x.var(ddof=1))) for arm, x in zip("AB", arms, strict=True)
        ]
        return simulated.from_tallies(cells, {"planned": True, "split": {"A": 300, "B": 20_000}}, summarised=True)

    assert rare(judged(analyse, 0, 400).named, 400)


@fails_when(clusters_have_ample_freedom)
def test_a_few_uneven_clusters_rarely_name_a_winner():
    assert judged(simulated.shops(10), 0, 150).named <= 0.05


@fails_when(periods_are_pooled)
def test_a_ramp_makes_no_winner():
    found = judged(simulated.stated_ramp, 0, 40)
    assert rare(found.named, 40) and found.covered >= 0.95 - margin(0.95, 40)


@fails_when(nothing_is_adjusted)
def test_a_covariate_saves_its_share_of_the_variance_and_keeps_coverage():
    rng = np.random.default_rng(0)
    results = [ab.analyze(simulated.with_covariate(rng), "arm", "y", covariates="before") for _ in range(40)]
    assert np.mean([result.variance_saved["y"] for result in results]) == pytest.approx(0.49, abs=0.01)
    widths = [result.rows[1]["difference_high"] - result.rows[1]["difference_low"] for result in results]
    assert np.mean(widths) == pytest.approx(2 * 1.96 * np.sqrt(0.51 * 2 / 1000), rel=0.03)
    assert np.mean([covers(result, 0.02) for result in results]) >= 0.95 - margin(0.95, 40)


@fails_when(the_level_is_certain)
def test_an_adjusted_lift_covers():
    assert judged(simulated.strong_covariate(0), 0.2, 40).covered >= 0.95 - margin(0.95, 40)


@fails_when(rows_are_independent)
def test_a_clustered_metric_covers():
    rng = np.random.default_rng(0)
    covered = [covers(ab.analyze(simulated.clicks(rng), "arm", "y", unit="user"), 0.1) for _ in range(60)]
    assert np.mean(covered) >= 0.95 - margin(0.95, 60)


@fails_when(arms_share_no_threshold)
def test_twenty_equal_segments_rarely_name_a_winner():
    rng = np.random.default_rng(0)
    results = [
        ab.analyze(simulated.segmented(rng, [0] * 20, 300), "arm", "y", by="segment", planned=True, rng=0)
        for _ in range(30)
    ]
    assert rare(np.mean([(result.segments["outcome"] != "undecided").any() for result in results]), 30)


@pytest.mark.parametrize("options", [{"planned": True}, {"per_day": 3000}, {"arms": 3}])
@fails_when(lambda patch: patch.setattr(Contrast, "beats", lambda self, *x: np.divide(*self.contest(*x)) > 0.7))
def test_a_planned_size_reaches_its_power(options):
    plan = ab.plan(0.1, 0.2, **options)
    rates = [0.1, 0.12] + [0.1] * (plan.arms - 2)
    found = simulated.winners(rates, plan.n, 300, looks=plan.days or 1, planned=plan.planned)
    assert found.count(1) / 300 == pytest.approx(0.8, abs=margin(0.8, 300))


def test_a_planned_size_matches_the_textbook_formula():
    assert ab.plan(50, -0.04, sd=20, planned=True).n == pytest.approx(2 * (1.95996 + 0.84162) ** 2 * 100, rel=0.02)
