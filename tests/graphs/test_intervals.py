import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import suite
from suite import SuiteError, em, graphs
from suite.graphs.intervals import completions, cpds
from suite.graphs.learning import parameters
from tests.commands import data, run
from tests.graphs.calibration import coverage

EDGE, BINARY = [("A", "B")], {"A": 2, "B": 2}


def table(counts, columns="AB"):
    return pd.DataFrame([row for row, n in counts.items() for _ in range(n)], columns=list(columns))


PAIRS = table({(0, 0): 30, (0, 1): 10, (1, 0): 1, (1, 1): 3})
GAPPY = table({(0, 0): 3, (0, 1): 1, (1, 0): 1, (1, 1): 2, (None, 0): 14, (None, 1): 6, (1, None): 3})


@pytest.fixture(scope="module")
def students():
    return graphs.fit(graphs.examples.student(), graphs.examples.student().sample(200, rng=0).to_frame())


def assert_weighted_match(draws, values, weights, effective=400):
    """The draws' distribution is that of importance-weighted prior draws, within four standard errors."""
    for share in (0.1, 0.5, 0.9):
        below = weights[values < np.quantile(draws, share)].sum() / weights.sum()
        assert below == pytest.approx(share, abs=4 * (share * (1 - share) / effective) ** 0.5)


@pytest.mark.parametrize(("options", "extra"), [({}, 1), ({"prior": None}, 0), ({"strength": 0.05}, 0.05)])
def test_one_row_has_its_beta_posterior(options, extra):
    posterior = graphs.fit(EDGE, PAIRS, **options).query_posterior("B", evidence={"A": 1}, draws=4000, rng=0)
    assert stats.kstest(posterior["probability"][:, 0], stats.beta(1 + extra, 3 + extra).cdf).pvalue > 0.001
    assert list(posterior.summary().index) == [0, 1] and {"mean", "low", "high"} < set(posterior.summary())


def test_intervals_cover_the_truth():
    assert coverage(200) == pytest.approx(0.95, abs=3 * (0.95 * 0.05 / 200) ** 0.5)


def test_a_joint_query_with_soft_evidence_averages_to_the_exact_answer(students):
    evidence, asked = {"SAT": {"low": 1, "high": 3}}, ["Letter", "Difficulty"]
    found = students.query_posterior(asked, evidence, rng=0)["probability"]
    assert np.allclose(found.mean(axis=0), students.query(asked, evidence).values, atol=0.005)
    assert np.allclose(found.sum(axis=(1, 2)), 1)
    assert (students.query_posterior("SAT", {"SAT": "low"}, rng=0)["probability"] == [1, 0]).all()


def test_tiny_parameters_leave_unseen_evidence_possible():
    fitted = graphs.fit(EDGE, PAIRS, states={"A": 2, "B": 3}, strength=1e-4)
    row = fitted.predict_proba(pd.DataFrame({"B": [2]}), "A", level=0.9, rng=0)
    draws = fitted.query_posterior("A", {"B": 2}, rng=0)["probability"][:, 0]
    # Each row's chance of the unseen state is near exp(-10,000 x), so one of them wins outright, either as often.
    assert np.mean(np.minimum(draws, 1 - draws) < 1e-6) > 0.98 and draws.mean() == pytest.approx(0.5, abs=0.045)
    assert row["mean"].iloc[0, 0] == pytest.approx(0.5, abs=0.064)


@pytest.mark.parametrize("listed", [True, False])
def test_empty_cells_give_the_true_posterior(listed, monkeypatch):
    if not listed:
        monkeypatch.setattr(completions, "CHEAP_CELLS", 0)
        monkeypatch.setattr(completions, "WAYS_PER_ROW", 0)
    fitted = graphs.fit(EDGE, GAPPY, states=BINARY)
    a, b0, b1 = np.random.default_rng(0).beta([5, 4, 2], [7, 2, 3], (200_000, 3)).T
    b = a * b0 + (1 - a) * b1
    draws = fitted.query_posterior("A", {"B": 0}, draws=1000, rng=0)["probability"][:, 0]
    assert_weighted_match(draws, a * b0 / b, b**14 * (1 - b) ** 6)
    naive = [
        stats.beta(*row).rvs(9000, 1 + at)
        for at, row in enumerate([*fitted.dirichlet("A").values, *fitted.dirichlet("B").values])
    ]
    assert draws.std() > 1.15 * np.std(1 / (1 + (1 - naive[0]) * naive[2] / (naive[0] * naive[1])))


def test_gaps_elsewhere_need_no_chains():
    fitted = graphs.fit(EDGE, table({(0, 0): 3, (1, 1): 2, (1, None): 9}), states=BINARY)
    result = fitted.uncertainty("A", rng=0)
    assert "independent" in result.checks[0].message
    assert stats.kstest(result.posterior["probability"][:, 0], stats.beta(4, 12).cdf).pvalue > 0.001


def test_hidden_states_need_a_prior_to_name_them_and_both_namings_count():
    counts, edges = {(0, 0, 0): 14, (1, 1, 1): 8}, [("H", name) for name in "ABC"]
    frame, states = table(counts, "ABC"), dict.fromkeys("HABC", 2)
    nameless = em.fit_network(edges, frame, hidden={"H": 2}, rng=0).model
    with pytest.raises(SuiteError, match="'H' was never observed.*swapped"):
        nameless.query_posterior("H", {"A": 0})
    assert nameless.query_posterior("B", {"A": 0}, draws=1000, rng=0).summary()["low"][0] > 0.55
    tables = {"H": [0.55, 0.45]} | dict.fromkeys("ABC", np.full((2, 2), 0.5))
    expert = graphs.BayesianNetwork.from_arrays(states, {name: ["H"] for name in "ABC"}, tables)
    fitted = em.fit_network(edges, frame, hidden={"H": 2}, prior=expert, strength=2, rng=0).model
    # The exact posterior of P(H = 0) mixes Betas, over how many rows of each kind have H = 0.
    i, j = np.meshgrid(np.arange(15), np.arange(9))
    logs = 3 * (special.betaln(1 + i, 1 + j) + special.betaln(15 - i, 9 - j)) + special.betaln(
        1.1 + i + j, 22.9 - i - j
    )
    weights = np.exp(logs) * special.comb(14, i) * special.comb(8, j)
    draws = fitted.query_posterior("H", draws=1000, rng=0)["probability"][:, 0]
    below = (weights * stats.beta.cdf(0.5, 1.1 + i + j, 22.9 - i - j)).sum() / weights.sum()
    assert np.mean(draws < 0.5) == pytest.approx(below, abs=4 * 0.5 / 400**0.5)


def test_an_experts_zeros_stay_zeros():
    expert = graphs.BayesianNetwork.from_arrays(BINARY, {"B": ["A"]}, {"A": [0.5, 0.5], "B": np.eye(2)})
    fitted = graphs.fit(EDGE, table({(0, 0): 1, (None, 0): 6, (None, 1): 2}), prior=expert, strength=2)
    draws = fitted.query_posterior("A", draws=1000, rng=0)["probability"][:, 0]
    assert stats.kstest(draws, stats.beta(8, 3).cdf).pvalue > 0.001
    with pytest.raises(SuiteError, match="impossible"):
        fitted.query_posterior("A", {"A": 0, "B": 1})


def test_draws_that_would_mislead_are_refused(monkeypatch):
    with pytest.raises(SuiteError, match="no prior.*'B'"):
        graphs.fit(EDGE, PAIRS.head(41), prior=None).query_posterior("B")
    with pytest.raises(SuiteError, match="whole-number weights"):
        graphs.fit(EDGE, GAPPY.assign(w=0.37), weights="w").query_posterior("B")
    monkeypatch.setattr(cpds, "MOST_THINNING", 1)
    vague = table({(0, 0): 1, (1, 1): 1, (None, 0): 3000, (None, 1): 2000})
    with pytest.raises(SuiteError, match="didn't mix"):
        graphs.fit(EDGE, vague).query_posterior("A", draws=1000, rng=0)
    monkeypatch.setattr(parameters, "MOST_KEPT_CELLS", 0)
    forgetful = graphs.fit(EDGE, GAPPY)
    monkeypatch.undo()
    for fitted in (forgetful, forgetful.update(GAPPY)):
        with pytest.raises(SuiteError, match="didn't keep them"):
            fitted.query_posterior("B")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 5}, "at least 100"),
        ({"level": 95}, "between 0 and 1"),
        ({"evidence": {"SAT": "?x"}}, "Unknown state"),
    ],
)
def test_bad_arguments(students, options, message):
    with pytest.raises(SuiteError, match=message):
        students.uncertainty("Grade", **options)


def test_shares_of_the_variance_match_their_closed_form():
    result = graphs.fit(EDGE, PAIRS).uncertainty("B", draws=40_000, rng=0)
    a, b0, b1 = stats.beta(41, 5), stats.beta(31, 11), stats.beta(2, 4)
    parts = [a.mean() ** 2 * b0.var(), (1 - a.mean()) ** 2 * b1.var(), (b0.mean() - b1.mean()) ** 2 * a.var()]
    total = sum(parts) + a.var() * (b0.var() + b1.var())
    assert result.sources[["variable", "given", "rows"]].values.tolist() == [
        ["B", "A = 0", 40],
        ["B", "A = 1", 4],
        ["A", "", 44],
    ]
    assert np.allclose(result.sources["share"], np.divide(parts, total), atol=0.012)
    assert graphs.fit(EDGE, PAIRS).uncertainty("B", {"A": 1}, rng=0).sources["given"].tolist() == ["A = 1"]


def test_rows_get_the_intervals_of_their_queries(students):
    frame = pd.DataFrame(
        {"SAT": ["high", None, "high", None], "Letter": ["weak", "strong", "weak", None]}, list("wxyz")
    )
    found = students.predict_proba(frame, "Intelligence", level=0.8, draws=500, rng=0)
    assert found["mean"].columns.equals(students.predict_proba(frame, "Intelligence").columns)
    for key, row in frame.iterrows():
        own = students.query_posterior("Intelligence", row, draws=8000, rng=1).summary(0.8)
        for column in ("mean", "low", "high"):
            assert np.allclose(found.loc[key, column], own[column], atol=0.32 * own["sd"].max())
    blank = students.predict_proba(frame.tail(1), "Intelligence", level=0.8, draws=500, rng=0)
    assert np.allclose(blank, found.tail(1), atol=0.015)


def test_commands_and_the_report(students, tmp_path):
    students.save(file := tmp_path / "fitted.suite")
    found = data("query", file, "Grade", "--given", "SAT=high", "--intervals", "--report", tmp_path / "r.html")
    own = suite.load(file).query_posterior("Grade", {"SAT": "high"}, rng=0).summary()
    assert [row["low"] for row in found["summary"]] == own["low"].tolist() and found["sources"]
    assert "What data to collect" in (tmp_path / "r.html").read_text()
    pd.DataFrame({"SAT": ["high", "low"]}).to_csv(cases := tmp_path / "cases.csv", index=False)
    run("predict", file, cases, "--target", "Grade", "--intervals", "--draws", 200, "--out", tmp_path / "out.csv")
    scored = pd.read_csv(tmp_path / "out.csv")
    assert (scored["low P(Grade=A)"] < scored["P(Grade=A)"]).all() and "high P(Grade=C)" in scored
    students.write(tmp_path / "plain.bif")
    done = run("query", tmp_path / "plain.bif", "Grade", "--intervals")
    assert done.code == 2 and "needs the counts" in done.err
