import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from suite import SuiteError
from suite.prob import MarkovChain
from suite.prob.chains import long_run, state_reduction

WEATHER = {"dry": {"dry": 0.9, "wet": 0.1}, "wet": {"dry": 0.5, "wet": 0.5}}


def scaled(weights):
    return MarkovChain(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def line(n, up, absorbing=False):
    ups, downs = np.full(n - 1, up), np.full(n - 1, 1 - up)
    stay = np.r_[1 - up, np.zeros(n - 2), up]
    if absorbing:
        ups[0], downs[-1], stay[[0, -1]] = 0, 0, 1
    return MarkovChain(sparse.diags_array([downs, stay, ups], offsets=[-1, 0, 1]))


def tangle(n, seed):
    """Symmetric weights on a random connected graph, whose walk visits each state in proportion to its total."""
    rng = np.random.default_rng(seed)
    targets = np.r_[np.roll(np.arange(n), 1), rng.integers(n, size=3 * n)]
    weights = sparse.csr_array((rng.random(4 * n) + 0.1, (np.tile(np.arange(n), 4), targets)), shape=(n, n))
    return weights + weights.T


@given(st.integers(1, 7), st.integers(0, 10**6))
def test_small_chains_agree_with_matrix_powers(n, seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 4, (n, n)) * (rng.random((n, n)) < 0.15) + np.eye(n)[rng.integers(n, size=n)]
    chain = scaled(weights)
    matrix = chain.to_frame().to_numpy()
    powers = np.array([np.linalg.matrix_power(matrix, t) for t in range(60)])
    reach = powers.any(axis=0)
    assert set(chain.classes) == {tuple(np.flatnonzero(row)) for row in reach & reach.T}
    assert chain.irreducible == reach.all()
    limit = np.linalg.matrix_power((matrix + np.eye(n)) / 2, 2**18)
    for state in range(n):
        assert chain.distribution(59, state).values == pytest.approx(powers[59, state], abs=1e-12)
        assert chain.stationary(state).values == pytest.approx(limit[state], abs=1e-8)
        if period := math.gcd(*np.flatnonzero(powers[:, state, state])):
            assert chain.period(state) == period
    if (transient := (reach & ~reach.T).any(axis=1)).any():
        visits = np.linalg.inv(np.eye(transient.sum()) - matrix[transient][:, transient])
        assert chain.absorption().steps.to_numpy() == pytest.approx(visits.sum(axis=1))


def test_every_form_gives_the_same_chain():
    frame = pd.DataFrame(WEATHER).T
    pairs = {(a, b): p for a, row in WEATHER.items() for b, p in row.items()}
    forms = [WEATHER, pairs, frame, frame[["wet", "dry"]], frame.reset_index(drop=True)]
    for chain in [*map(MarkovChain, forms), MarkovChain(sparse.coo_matrix(frame.to_numpy()), ["dry", "wet"])]:
        assert chain.stationary()["wet"] == pytest.approx(1 / 6)
        assert chain.distribution(3, {"Wet": 1})["wet"] == pytest.approx(1 / 6 + 5 / 6 * 0.4**3)


@pytest.mark.parametrize("coupling", [1e-8, 1e-17, 1e-200])
def test_a_nearly_decomposable_chain_keeps_its_digits(coupling):
    e = Fraction(coupling)
    chain = MarkovChain([[0.5, 0.5, 0, 0], [0.25, 0.75, coupling, 0], [0, 3 * coupling, 0.5, 0.5], [0, 0, 0.5, 0.5]])
    balance = [(1 + e) ** -1 / 2, 1, (1 + 3 * e) / (1 + e) / 3, 1 / (1 + e) / 3]
    assert chain.stationary().values == pytest.approx([float(x / sum(balance)) for x in balance], rel=1e-13)
    assert chain.absorption(2).steps[1] == pytest.approx(float((Fraction(3, 2) + e) / e), rel=1e-13)


def test_a_huge_number_of_steps_keeps_the_period_and_the_slow_drift():
    assert MarkovChain(np.roll(np.eye(3), 1, axis=1)).distribution(10**15, 0)[1] == 1
    slow = MarkovChain([[1 - 1e-12, 1e-12], [0, 1]])
    assert slow.distribution(10**12, 0)[0] == pytest.approx(math.exp(-1), rel=1e-9)


def test_long_lines_match_their_closed_forms():
    n = 20_000
    assert line(n, 0.75).stationary().values[:-601:-1] == pytest.approx(
        2 / 3 * 3.0 ** -np.arange(600), rel=1e-10, abs=0
    )
    ruin, wealth = line(n + 1, 0.5, absorbing=True).absorption(), np.arange(1, n)
    assert np.allclose(ruin.probabilities[n], wealth / n, rtol=1e-11, atol=0)
    assert np.allclose(ruin.steps, wealth * (n - wealth), rtol=1e-11, atol=0)
    assert np.allclose(line(n, 0.5).distribution(40, 100).values[60:141:2], stats.binom(40, 0.5).pmf(range(41)))


@pytest.mark.parametrize("up", [0.001, 0.999])
def test_shares_that_span_more_than_a_float_holds(up):
    shares = np.sort(line(190, up).stationary().values)[::-1]
    assert shares[:90] == pytest.approx(998 / 999 * 999.0 ** -np.arange(90), rel=1e-10, abs=0)


@pytest.mark.parametrize(("n", "coupling"), [(150, 1e-20), (8000, 1e-20), (300, 0.5)])
def test_two_tangles_with_one_link(n, coupling):
    weights = sparse.block_diag([tangle(n, 0), 5 * tangle(n, 1)], format="lil")
    weights[0, n] = weights[n, 0] = coupling
    assert np.allclose(scaled(weights).stationary().values, weights.sum(axis=1) / weights.sum(), rtol=1e-10, atol=0)


def test_iteration_and_elimination_agree_with_a_dense_solve():
    matrix = scaled(tangle(600, 0).multiply(np.random.default_rng(0).random((600, 600)) + 0.1).tocsr()).matrix
    inner, leaving, rewards = matrix[2:, 2:], matrix[2:, :2].sum(axis=1), matrix[2:, :2].toarray()
    expected, carried = np.linalg.solve(np.eye(598) - inner.toarray(), rewards), np.column_stack([leaving, rewards])
    moves = state_reduction.without_diagonal(inner)
    assert np.allclose(long_run._iterated_totals(moves, carried), expected, rtol=1e-9)
    assert np.allclose(state_reduction.StateReduction(moves, carried).totals(), expected, rtol=1e-9)
    mass = long_run.stationary_distribution(matrix)
    assert np.allclose(mass @ matrix, mass, rtol=1e-10, atol=0)


def test_the_mean_return_time_of_a_large_chain_is_one_over_its_share():
    chain = scaled(weights := tangle(20_000, 0))
    back = 1 + chain.matrix[[0], 1:] @ chain.absorption(0).steps.to_numpy()
    assert back[0] == pytest.approx(weights.sum() / weights[[0]].sum(), rel=1e-9)


def test_fitting_recovers_a_simulated_chain_from_shuffled_rows(tmp_path):
    log = MarkovChain(WEATHER).simulate(50, {"dry": 0.3, "wet": 0.7}, runs=400, rng=0)
    assert abs((log.query("step == 0")["state"] == "wet").mean() - 0.7) < 4 * math.sqrt(0.21 / 400)
    log.sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", index=False)
    table = MarkovChain.fit(tmp_path / "log.csv", "state", sequence="run", time="step").transitions(0.9999)
    assert table["count"].sum() == 20_000
    assert ((table["low"] < [0.9, 0.1, 0.5, 0.5]) & (table["high"] > [0.9, 0.1, 0.5, 0.5])).all()
    lists = [list(run) for _, run in log.groupby("run")["state"]]
    assert MarkovChain.fit(lists).transitions(0.9999).equals(table)


def test_gaps_priors_ends_and_dates():
    assert list(MarkovChain.fit(["a", "b", None, "a", "a", np.nan, "b", "a"]).transitions()["count"]) == [1, 1, 1]
    assert MarkovChain.fit(list("aab"), prior=1, states=list("abc")).to_frame().loc["a"].tolist() == [0.4, 0.4, 0.2]
    assert MarkovChain.fit([list("aab"), list("ab")], absorbing="b").absorption().steps["a"] == pytest.approx(1.5)
    days = pd.DataFrame({"day": pd.to_datetime(["2024-03-02", "2024-02-10", "2024-11-01"]), "s": list("bab")})
    assert MarkovChain.fit(days, "s", time="day").closed_classes == [("b",)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovChain(np.eye(2)).stationary(), "reducible.*no single stationary"),
        (lambda: MarkovChain([[0.9, 0.5], [0.1, 0.5]]), "state 0 sums to 1.4.*transpose"),
        (lambda: MarkovChain([[1.5, -0.5], [0, 1]]), "from 0 to 1 is -0.5"),
        (lambda: MarkovChain([[np.nan, 1], [0, 1]]), "is nan"),
        (lambda: MarkovChain([[0.5, 0.5]]), "shape"),
        (lambda: MarkovChain([]), "square array"),
        (lambda: MarkovChain({"a": {"b": 1}}), "'b' sums to 0.*itself"),
        (lambda: MarkovChain(WEATHER).distribution(1, 0), "Unknown state 0"),
        (lambda: MarkovChain(WEATHER).distribution(-1, "dry"), "whole number"),
        (lambda: MarkovChain(WEATHER).distribution(1, [0.2, 0.2]), "sum to 0.4"),
        (lambda: MarkovChain(WEATHER).absorption(), "name the targets"),
        (lambda: MarkovChain(WEATHER).simulate(10**6, "dry", runs=1000), "at most"),
        (lambda: MarkovChain([[0, 1], [0, 1]]).period(0), "never returns"),
        (lambda: MarkovChain(np.eye(3)[[1, 0, 2]]).period(), "periods 1, 2"),
        (lambda: line(6000, 0.5).distribution(10**9, 0), "use stationary"),
        (lambda: line(2000, 0.1).absorption(1999), "a float can't hold"),
        (lambda: MarkovChain.fit(list("aab")), "Nothing follows 'b'"),
        (lambda: MarkovChain.fit(list("aba"), absorbing="b"), "leave 'b'"),
        (lambda: MarkovChain.fit([["a"], []]), "no transitions"),
        (lambda: MarkovChain.fit(pd.DataFrame({"s": ["a"]})), "state="),
        (lambda: MarkovChain.fit(pd.DataFrame({"s": list("ab"), "t": 1}), "s", time="t"), "Rows 0 and 1"),
        (lambda: MarkovChain.fit(pd.DataFrame({"s": list("ab"), "t": ["1", "x"]}), "s", time="t"), "'x' in column 't'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_the_report_keeps_names_as_text(tmp_path):
    chain = MarkovChain({"<b>": {"$x^$": 0.5, "_end": 0.5}, "$x^$": {"$x^$": 1}, "_end": {"_end": 1}})
    html = chain.report(tmp_path / "chain.html").read_text()
    assert "&lt;b&gt;" in html and "no single stationary" in html and html.count("data:image/png") == 2
