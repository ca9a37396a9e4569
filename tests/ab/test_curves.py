"""The tables and integrals behind every comparison, against SciPy, draws and plain sums."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, special, stats

from suite import ab
from suite.ab.comparison.engines import KNOTS, Integrated
from suite.ab.comparison.segments import estimates
from suite.ab.metrics import Metric, moments
from suite.ab.posteriors import bootstrap, hierarchy
from suite.ab.posteriors.bootstrap import Bootstrap, saddlepoint
from suite.ab.posteriors.curves import through
from suite.ab.posteriors.effects import LEVELS, Effects
from suite.ab.posteriors.tabulated import tabulated
from suite.conjugate.posteriors import BetaPosterior, StudentPosterior
from suite.conjugate.quadrature import covering
from suite.data import Tally
from tests.ab import simulated

SCORES = np.linspace(-7, 7, 141)
ENDS = special.ndtri(LEVELS)
SHAPES = st.floats(-3, 9).map(lambda power: 10**power)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_are_quantiles(found, draws, slack=0.0):
    shares = [(draws < point).mean() for point in found]
    assert (abs(shares - LEVELS) < slack + 4 * np.sqrt(LEVELS * (1 - LEVELS) / len(draws))).all()


@given(SHAPES, SHAPES.map(lambda shape: shape + 0.5), st.booleans())
def test_a_beta_table_matches_scipy(alpha, beta, swapped):
    alpha, beta = (beta, alpha) if swapped else (alpha, beta)
    curve = tabulated(BetaPosterior(alpha, beta))
    x = curve.at(SCORES)
    kept = (x > 1e-300) & (x < 1 - 1e-9)  # Elsewhere a double can't hold the quantile.
    below, above = special.betainc(alpha, beta, x[kept]), special.betaincc(alpha, beta, x[kept])
    assert np.where(below < 0.5, special.ndtri(below), -special.ndtri(above)) == pytest.approx(SCORES[kept], abs=1e-4)
    assert special.ndtr(curve.scores(x[kept])) == pytest.approx(below, abs=1e-7 if min(alpha, beta) >= 1 else 2e-6)


@pytest.mark.parametrize("freedom", [2, 2.5, 11, 300, 1e9])
def test_a_student_table_matches_scipy(freedom):
    exact = StudentPosterior(freedom, -3.0, 0.2)
    curve, x = tabulated(exact), exact.at(SCORES)
    assert curve.scores(x) == pytest.approx(SCORES, abs=1e-5)
    assert exact.cdf(curve.at(SCORES)) == pytest.approx(special.ndtr(SCORES), abs=1e-7)


def test_a_curve_is_scipys_monotone_cubic_and_drops_ties(rng):
    values, scores = rng.lognormal(0, 2, (2, 20)).cumsum(axis=1)
    curve, x = through(values.repeat(2), scores.repeat(2)), np.linspace(values[1], values[-2], 200)
    assert curve.scores(x) == pytest.approx(interpolate.PchipInterpolator(values, scores)(x))
    x = np.linspace(scores[1], scores[-2], 200)
    assert curve.at(x) == pytest.approx(interpolate.PchipInterpolator(scores, values)(x))
    assert list(curve.scores(values[[0, -1]] + [-1, 1])) == [-np.inf, np.inf]


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize("shape", ["lognormal", "two tails", "mostly zero"])
def test_grouping_the_values_keeps_the_far_tails(shape, n, rng, monkeypatch):
    x = rng.standard_t(1.5, n) if shape == "two tails" else rng.lognormal(0, 3, n)
    x *= shape != "mostly zero" or np.arange(n) % 10 == 0
    grouped = Bootstrap(*saddlepoint(x, np.ones(n)))
    monkeypatch.setattr(bootstrap, "_condense", lambda values, _: len(values))
    means, scores = saddlepoint(x, np.ones(n))
    assert grouped.curve.scores(means[abs(scores) < 7]) == pytest.approx(scores[abs(scores) < 7], abs=0.01)


def test_the_saddlepoint_of_a_billion_ones_and_zeros_is_their_beta():
    means, scores = saddlepoint(np.array([0.0, 1.0]), np.array([7e8, 3e8]))
    assert special.ndtr(scores) == pytest.approx(special.betainc(3e8, 7e8, means), abs=1e-7)


def test_similar_arms_share_their_points_and_a_narrow_one_gets_its_own():
    shifts = np.linspace(0, 1, 8)[:, None]
    assert len(covering(KNOTS + shifts)[0]) < 3 * len(covering(KNOTS[None])[0])
    x, weights = covering(np.array([KNOTS, 0.3 + 1e-6 * KNOTS]))
    assert [weights @ stats.norm.pdf(x, *arm) for arm in ((0, 1), (0.3, 1e-6))] == pytest.approx([1, 1], abs=1e-7)


@given(st.lists(st.lists(st.sampled_from([-40.0, 0.0, 3.0, 5.0, 1e6]), min_size=2, max_size=4), min_size=2, max_size=4))
def test_chances_add_up_and_intervals_are_in_order_for_few_distinct_values(arms):
    tallies = [Tally.of(np.repeat(values, 10)) for values in arms]
    if (pooled := sum(tallies, Tally())).low < pooled.high:
        compared = Integrated([Bootstrap.widened(tally, pooled, tally.n - 1) for tally in tallies], False)
        assert compared.best.sum() == pytest.approx(1, abs=1e-6) and (compared.loss >= 0).all()
        for middle, low, high in (compared.difference(1, ENDS), compared.lift(1, ENDS)):
            assert -np.inf < low <= middle <= high < np.inf


@pytest.mark.parametrize(
    "arms",
    [
        (BetaPosterior(0.05, 30.05), BetaPosterior(2.05, 28.05)),
        (BetaPosterior(1, 2), BetaPosterior(1e8, 9e8)),
        (StudentPosterior(2, -9.0, 1e-4), StudentPosterior(5, 1.0, 3.0)),
        (StudentPosterior(50, -9.0, 1.0), StudentPosterior(50, 1.0, 0.01)),
        (StudentPosterior(30, 0.0, 1.0), StudentPosterior(30, 0.5, 2.0)),
    ],
)
def test_quantiles_match_draws(arms, rng):
    control, treated = (
        rng.beta(*arm, 20_000) if len(arm) == 2 else arm.centre + arm.scale * rng.standard_t(arm.freedom, 20_000)
        for arm in arms
    )
    compared = Integrated(arms, False)
    assert_are_quantiles(compared.difference(1, ENDS), treated - control)
    # A control that may be 0 is averaged over few points, and its lift isn't reported.
    assert_are_quantiles(compared.lift(1, ENDS), (treated - control) / abs(control), 0.06 * (arms[0][1] == 0))


def test_a_small_analysis_needs_no_compiler_and_agrees_with_it():
    code = (
        "from suite import ab; import pandas as pd\n"
        "table = pd.DataFrame({'arm': ['A', 'B'] * 20, 'y': [x * x % 17 for x in range(40)]})\n"
        "results = ab.from_counts({'A': (3, 40), 'B': (9, 45)}), ab.analyze(table, 'arm', 'y')\n"
        "figures = [x.rows[1][name] for x in results for name in ('p_best', 'lift_low', 'expected_loss')]\n"
    )
    last = "import sys; assert 'numba' not in sys.modules; print(*figures)"
    printed = subprocess.run([sys.executable, "-Werror::RuntimeWarning", "-c", code + last], capture_output=True)
    assert printed.returncode == 0, printed.stderr
    exec("import numba\n" + code, names := {})
    assert list(map(float, printed.stdout.split())) == pytest.approx(names["figures"], rel=1e-6)


@pytest.mark.parametrize("level", [20.0, -8.0, 1.0, 0.0])
def test_a_segments_lift_matches_draws_even_where_its_base_may_be_zero(level, rng):
    weights, centres, variances = np.array([[0.7, 0.27, 0.03], [0.5, 1.0, 4.0], [0.1, 0.5, 1.0]])
    effects, normal = Effects(weights[None], centres[None], variances[None]), rng.choice(3, 200_000, p=weights)
    effect = rng.normal(centres[normal], variances[normal] ** 0.5)
    base = rng.normal(level - 0.4 * effect, 0.8**0.5)
    assert_are_quantiles(effects.differences()[0], effect)
    lifts = effects.lifts(*np.array([[level], [0.4], [0.8]]))[0]
    assert_are_quantiles(lifts, effect / abs(base), 0.003 * (abs(level) < 2))


@pytest.mark.parametrize("far", [0, 60])
def test_many_segments_match_a_dense_grid(far, rng):
    variance = rng.lognormal(0, 0.8, 150)
    x = rng.normal(3 + far * (np.arange(150) % 5 == 0), np.sqrt(1 + variance))
    unit, origin, width = hierarchy.prior_scales(x, variance)
    mean, spread = np.linspace(2, 4, 41)[:, None, None, None], np.linspace(0.025, 1.975, 40)[:, None, None]
    total = variance[:, None] + spread**2 + (unit * hierarchy.EXTRA_SCALES) ** 2
    density = hierarchy.SHARES * np.exp(-((x[:, None] - mean) ** 2) / total / 2) / np.sqrt(total)
    prior = stats.t.logpdf(spread / unit / width, 3) + stats.norm.logpdf(mean, origin, unit * 100)
    mass = special.softmax(np.log(density.sum(axis=3)).sum(axis=2) + prior[..., 0, 0])
    weight, kept = mass[..., None, None] * density / density.sum(axis=3, keepdims=True), 1 - variance[:, None] / total
    centre, error = mean + kept * (x[:, None] - mean), np.sqrt(kept * variance[:, None])
    found = hierarchy.Population.fit(x, variance).effects(x, variance).differences()
    for points, score in zip(found.T, ENDS, strict=True):
        exact = (weight * special.ndtr((points[:, None] - centre) / error)).sum(axis=(0, 1, 3))
        assert special.ndtri(exact) == pytest.approx(score, abs=0.03)


def test_draws_of_a_population_give_its_effects_back(rng):
    x, variance = rng.normal(2, 2, 12), rng.lognormal(0, 0.5, 12)
    fitted = hierarchy.Population.fit(x, variance)
    counted = hierarchy.Population.of_draws(*fitted.draws(rng), x, variance)
    assert counted.effects(x, variance).differences() == pytest.approx(
        fitted.effects(x, variance).differences(), abs=0.06
    )


def test_the_segments_table_does_not_move_with_the_seed(rng):
    frame = simulated.segmented(rng, [0.1, 0, 0, 0], 200)
    one, other = (ab.analyze(frame, "arm", "y", by="segment", rng=seed).segments for seed in (0, 1))
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_a_calm_segments_quantile_borrows_little_variance():
    def quantile(variance):
        return Metric("p95", dict.fromkeys("AB", moments(200, 5, variance)), summarised=True, quantile=0.95)

    design, parts = ab.from_counts({"A": (1, 9), "B": (1, 9)}).design, [{"calm": quantile(1), "wild": quantile(1e4)}]
    calm = estimates("s", parts, [quantile(5000)], design)[0]["variance"][0]
    assert calm == pytest.approx(2 / 200, rel=0.2)
    assert estimates("s", parts, [replace(quantile(5000), quantile=None)], design)[0]["variance"][0] > 100 * calm
