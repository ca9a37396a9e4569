"""The kernels against plain NumPy and SciPy, at the sizes where their loops change shape."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

from suite import em
from suite.em.families import densities, estimates
from suite.em.families.discrete import LEAST, shares_of
from suite.em.models import assignment
from suite.em.prediction import steps_of
from suite.em.rows.observations import BATCH


def by_the_book(scores, initial, moves, first):
    """Filtered and smoothed beliefs, the counts of moves, the log likelihood and the best path."""
    filtered, best, back, total = np.exp(scores), scores.copy(), np.zeros(scores.shape, int), 0.0
    for t, starts in enumerate(first):
        filtered[t] *= initial if starts else filtered[t - 1] @ moves
        total += np.log(filtered[t].sum())
        filtered[t] /= filtered[t].sum()
        options = best[t - 1][:, None] + np.log(initial if starts else moves)
        best[t], back[t] = best[t] + options.max(axis=0), options.argmax(axis=0)
    smoothed, counts, path = filtered.copy(), np.zeros_like(moves), [best[-1].argmax()]
    for t in range(len(first) - 1, 0, -1):
        path.append(back[t, path[-1]])
        if not first[t]:
            pairs = filtered[t - 1][:, None] * moves * smoothed[t] / (filtered[t - 1] @ moves)
            smoothed[t - 1], counts = pairs.sum(axis=1), counts + pairs
    return filtered, smoothed, counts, total, path[::-1]


@pytest.mark.parametrize(
    ("k", "lengths"),
    [(k, [1, BATCH - 1, 40]) for k in (2, 5, 17)]
    + [(k, [BATCH + 1]) for k in (3, 8)]
    + [(k, [30, 1, 20]) for k in (1, 4, 7, 9, 16, 33, 260)],
)
def test_the_recursions_hold_for_every_width_and_across_batches(k, lengths):
    stream = np.random.default_rng(k)
    initial, moves, means = stream.dirichlet(np.ones(k)), stream.dirichlet(np.ones(k), k), stream.normal(0, 2, k)
    model = em.HMM.of(initial, moves, means=means, covariances=np.ones(k))
    series = [stream.normal(0, 3, length) for length in lengths]
    data = steps_of(model, series, None, None, None)
    scores = stats.norm.logpdf(np.concatenate(series)[:, None], means)
    filtered, smoothed, counts, total, path = by_the_book(scores, initial, moves, data.first)
    assert np.allclose(model.filter(series), filtered, rtol=1e-9, atol=1e-14)
    assert np.allclose(model.smooth(series), smoothed, rtol=1e-9, atol=1e-14)
    assert model.log_likelihood(series) == pytest.approx(total, rel=1e-12)
    assert model.viterbi(series).tolist() == path
    *_, starts, moved = model._expected(data)[1]
    assert np.allclose(moved, counts)
    assert np.allclose(starts, smoothed[data.first].sum(axis=0))
    entropy, table = assignment.of_steps(data, model)
    assert entropy == pytest.approx(special.entr(smoothed).sum(), abs=1e-8)
    assert np.allclose(table, np.eye(k)[smoothed.argmax(axis=1)].T @ smoothed)


def test_an_outlier_leaves_the_rest_of_the_path_as_it_was():
    model = em.HMM.of([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], means=[0, 3], covariances=[1, 2])
    assert model.viterbi([0, 1e12, 3, 0, 0, 0, 3, 3]).tolist() == [0, 1, 1, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("d", [1, 3, 4, 5, 9])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_gaussian_densities_are_the_marginal_ones(d, diagonal, gaps):
    stream = np.random.default_rng(d)
    roots, mean, x = stream.normal(size=(d, d)), stream.normal(size=d), stream.normal(size=(40, d))
    spread = (roots @ roots.T + np.eye(d)) * (np.eye(d) if diagonal else 1)
    x[:, 1:][np.repeat(stream.random((20, d - 1)) < gaps, 2, axis=0)] = np.nan
    seen = ~np.isnan(x)
    expected = [
        stats.multivariate_normal.logpdf(y[at], mean[at], spread[at][:, at]) for y, at in zip(x, seen, strict=True)
    ]
    found = em.Mixture.of([1], means=[mean], covariances=[spread]).log_density(np.tile(x, (15, 1)))
    assert np.allclose(found, np.tile(expected, 15), rtol=1e-11)


def test_inverses_hold_in_any_units_and_a_singular_matrix_is_found():
    stream, units = np.random.default_rng(0), 10.0 ** np.arange(-60, 61, 20)
    roots, scales = stream.normal(size=(3, 7, 9)), np.outer(units, units)
    spreads, whiteners, precisions = roots @ roots.swapaxes(1, 2), np.zeros((3, 7, 10)), np.zeros((3, 7, 7))
    assert estimates.invert(spreads * scales, False, whiteners, precisions)
    assert np.allclose(precisions * scales, np.linalg.inv(spreads))
    assert np.allclose(whiteners[:, :, :7] * units, np.linalg.inv(np.linalg.cholesky(spreads)))
    assert not estimates.invert(np.ones((3, 7, 7)), False, whiteners, precisions)


def test_shares_keep_zeros_and_make_none():
    before = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.5]])
    assert shares_of(np.array([[4.0, 0, 0], [0, 0, 0]]), before).tolist() == [[1, LEAST, 0], [0.2, 0.3, 0.5]]


@pytest.mark.parametrize("states", [1, 2, 5, 8, 9, 127])
def test_labels_are_scored_and_counted(states):
    stream = np.random.default_rng(states)
    codes, shares = stream.integers(-1, states, 100).astype(np.int8), stream.random((3, 100))
    table, scores, marks = stream.dirichlet(np.ones(states), 3), np.zeros((3, 100)), codes[:, None] == range(states)
    densities.category_scores(codes, table, scores)
    assert np.allclose(scores, np.log(table) @ marks.T)
    assert np.allclose(densities.category_counts(codes, states, shares), shares @ marks)


def test_only_small_data_keeps_its_batches_and_they_do_not_travel():
    model = em.HMM.of([1], [[1]], means=[0], covariances=[1])
    for steps, kept in ((10, True), (10_000, True), (100_000, False)):
        rows = steps_of(model, np.zeros(steps), None, None, None).rows
        size, batches = len(pickle.dumps(rows)), [batch for _, batch in rows.batches()]
        assert sum(batch.matrix(["value"]).size for batch in batches) == steps
        assert (next(rows.batches())[1] is batches[0]) == kept
        assert len(pickle.dumps(rows)) == size


def test_writing_down_a_model_loads_no_compiler():
    script = (
        "import sys; from suite import em; em.HMM.of([1], [[1]], rates=[2]).summary(); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
