"""Filling empty cells, and the inference that plans each row apart."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from suite import ImpossibleEvidence, SuiteError, TooLarge, graphs
from suite.graphs.inference import imputation
from suite.graphs.inference.exact import rowwise
from suite.graphs.inference.exact.rowwise import Rowwise
from tests.breaking import fails_when
from tests.commands import data
from tests.graphs.enumeration import NETWORKS, SEEDS, posterior, weights

STUDENT = graphs.examples.student()


def holed(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


@given(NETWORKS, SEEDS)
def test_each_row_gets_the_mass_the_posteriors_and_the_counts_of_enumeration(net, seed):
    rng, model = np.random.default_rng(seed), net.model
    codes = np.where(rng.random((len(model.cards), 6)) < 0.6, -1, [rng.integers(x, size=6) for x in model.cards])
    log_mass, beliefs = Rowwise(model).posteriors(codes, range(len(codes)))
    same, counts = Rowwise(model).expect(codes, mass := rng.random(6), model.tables)
    wanted = [np.zeros(x.shape) for x in model.tables]
    for row, case in enumerate(codes.T):
        evidence = model.named({at: x for at, x in enumerate(case) if x >= 0})
        total = weights(net, evidence).sum()
        assert np.exp([log_mass[row], same[row]]) == pytest.approx(total)
        for at in np.flatnonzero(case < 0) if total else ():
            assert beliefs[at][row] == pytest.approx(posterior(net, [net.variables[at]], evidence))
        for own, factor in zip(wanted, net.factors if total else (), strict=False):
            own += mass[row] * posterior(net, factor.variables, evidence)
    assert all(np.allclose(a, b) for a, b in zip(counts, wanted, strict=True))


def lattice(side=30):
    """Each variable has the one above and the one to its left as parents: too wide for one plan."""
    rng, names = np.random.default_rng(0), [f"v{at}" for at in range(side**2)]
    parents = {x: [names[at - k] for k in (1, side) if at >= k and (k > 1 or at % side)] for at, x in enumerate(names)}
    tables = {x: rng.dirichlet([1, 1], [2] * len(listed)) for x, listed in parents.items()}
    return graphs.BayesianNetwork.from_arrays(dict.fromkeys(names, ("a", "b")), parents, tables)


def test_scattered_holes_are_no_obstacle_in_a_network_too_wide_for_one_plan():
    net = lattice()
    rows = holed(net.sample(300, rng=0).to_frame(), 0.05)
    found = net.predict_proba(rows, "v465")
    for at in (0, 7):
        assert found.iloc[at].tolist() == pytest.approx(net.query("v465", rows.iloc[at].drop("v465")).values)
        assert net.log_likelihood(rows).iloc[at] == pytest.approx(net.log_evidence(rows.iloc[at]))
    assert graphs.fit(net, rows).converged and not net.impute(rows).isna().any(axis=None)
    with pytest.raises(TooLarge, match="unobserved variables"):
        net.impute(pd.DataFrame({"v899": [None, "a"]}))


def test_em_ends_at_the_same_tables_with_either_plan(monkeypatch):
    rows = holed(STUDENT.sample(500, rng=0).to_frame(), 0.3)
    usual = graphs.fit(STUDENT, rows)
    monkeypatch.setattr(rowwise, "CHEAP_PLAN", 0)
    monkeypatch.setattr(rowwise, "SLOWER", 0)
    assert graphs.fit(STUDENT, rows).history == pytest.approx(usual.history)


@given(NETWORKS, SEEDS)
def test_a_label_gets_its_likeliest_state_and_no_row_becomes_impossible(net, seed):
    rows = holed(net.sample(8, rng=seed, method="forward").to_frame(), 0.5, seed)
    filled = net.impute(rows)
    assert filled.where(rows.notna()).equals(rows) and np.isfinite(net.log_likelihood(filled)).all()
    for (_, before), (_, after) in zip(rows.iterrows(), filled.iterrows(), strict=True):
        chances = {x: posterior(net, [x], before.dropna().to_dict()) for x in before.index[before.isna()]}
        modes = {x: net.states[x][p.argmax()] for x, p in chances.items()}
        if weights(net, before.dropna().to_dict() | modes).any():
            assert all(p[net.states[x].index(after[x])] == pytest.approx(p.max()) for x, p in chances.items())


def test_modes_that_clash_give_way_to_a_possible_row():
    net = graphs.MarkovNetwork([(("A", "B"), [[0, 0.3, 0.3], [0.4, 0, 0]])])
    assert net.log_likelihood(net.impute(pd.DataFrame({"A": [None], "B": [None]}))).item() > -np.inf


def one_uniform_for_a_row(patch):
    completed = Rowwise.completed
    patch.setattr(Rowwise, "completed", lambda x, codes, u: completed(x, codes, u[..., :1].repeat(u.shape[2], 2)))


@fails_when(one_uniform_for_a_row)
def test_draws_follow_the_joint_posterior():
    net, n = STUDENT, 4000
    seen, *asked = "Letter", "Difficulty", "Intelligence", "SAT"  # Grade has no column.
    rows = pd.DataFrame({seen: net.states[seen][0], **dict.fromkeys(asked)}, range(n // 4))
    drawn = pd.concat(net.impute(rows, draws=4, rng=0))
    wanted = net.query(asked, {seen: net.states[seen][0]}).to_series()
    shares = drawn[asked].value_counts().reindex(wanted.index, fill_value=0) / n
    assert len(wanted) > 3 and (abs(shares - wanted) <= 4 * np.sqrt(wanted * (1 - wanted) / n)).all()


def test_a_measurement_gets_its_median_or_draws_with_its_spread():
    rng = np.random.default_rng(0)
    tall = rng.random(6000) < 0.5
    table = pd.DataFrame({"kind": np.where(tall, "tall", "short"), "height": rng.normal(160 + 20 * tall, 6).round()})
    net, gaps = graphs.fit([("kind", "height")], table), table[tall].assign(height=np.nan)
    assert net.impute(gaps)["height"].unique() == pytest.approx([180], abs=1)
    drawn = net.impute(gaps, draws=1, rng=0)[0]["height"]
    assert (drawn % 1 == 0).all() and (drawn.mean(), drawn.std()) == pytest.approx((180, 6), abs=0.6)
    plain = graphs.from_pgmpy(net.to_pgmpy()).impute(gaps)["height"]  # It knows only the edges.
    assert plain.dtype == float and plain.min() > 172
    flags = graphs.BayesianNetwork({"n": {"(-inf, 0]": 0.5, "(0, inf]": 0.5}})
    assert set(flags.impute(pd.DataFrame({"n": [np.nan] * 30}), draws=1, rng=0)[0]["n"]) == {0, 1}


def test_the_table_keeps_its_types_its_index_and_its_other_columns(tmp_path):
    rng, n = np.random.default_rng(0), 200
    whole = pd.DataFrame(
        {
            "Count": pd.array(rng.integers(100, size=n), "Int64"),
            "rating": rng.integers(1, 4, n).astype(float),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "size": pd.Categorical(rng.choice(["S", "L"], n), ["S", "L"], ordered=True),
            "town": rng.choice(["Ayr", "Rye"], n),
        },
        pd.Index(range(n, 0, -1), name="key") // 2,
    )
    rows = holed(whole, 0.2).assign(note=None, when=pd.Timestamp("2020-01-01"))
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    before = rows.copy()
    for source in (rows, path):
        filled = graphs.fit({x.lower(): [] for x in whole}, source).impute(rows)
        assert filled.dtypes.equals(rows.dtypes) and filled.index.equals(rows.index) and rows.equals(before)
        assert filled.where(rows.notna()).equals(rows) and not filled[list(whole)].isna().any(axis=None)
    found = data("impute", path, "--out", out := tmp_path / "out.csv")
    assert found["filled"] == rows[list(whole)].isna().sum().to_dict()
    assert not pd.read_csv(out)[list(whole)].isna().any(axis=None)
    data("impute", path, "--draws", 3, "--out", out)
    assert pd.read_csv(out)["draw"].value_counts().to_dict() == {1: n, 2: n, 3: n}


def test_refusals(monkeypatch):
    asia = graphs.examples.asia()
    with pytest.raises(ImpossibleEvidence, match="1 row"):
        asia.impute(pd.DataFrame({"tub": ["yes"], "either": ["no"], "xray": [None]}))
    with pytest.raises(SuiteError, match="None of the table's columns"):
        asia.impute(pd.DataFrame({"x": [1]}))
    monkeypatch.setattr(imputation, "MOST_CELLS", 10)
    with pytest.raises(TooLarge, match="fewer"):
        asia.impute(pd.DataFrame({"tub": [None]}), draws=11)
