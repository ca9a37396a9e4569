"""A question about one variable is never wider than all the marginals."""

import numpy as np
import pandas as pd
import pytest

from suite import graphs
from suite.graphs.inference.exact import ordering
from suite.graphs.inference.exact.plan import Plan


def lattice(side):
    rng, cells = np.random.default_rng(0), np.arange(side**2).reshape(side, side)
    pairs = [*zip(cells[:-1].flat, cells[1:].flat, strict=True), *zip(cells.T[:-1].flat, cells.T[1:].flat, strict=True)]
    return graphs.MarkovNetwork([((f"c{a}", f"c{b}"), rng.random((2, 2)) + 0.1) for a, b in pairs])


@pytest.mark.parametrize("seed", range(10))
def test_ending_at_any_variable_widens_no_table(monkeypatch, seed):
    monkeypatch.setattr(ordering, "CHEAP", 0)
    rng = np.random.default_rng(seed)
    cards, scopes = rng.integers(2, 5, 30).tolist(), [tuple(rng.permutation(30)[:2].tolist()) for _ in range(50)]
    whole = ordering.best_order(cards, scopes)
    assert ordering.best_order(cards, [scope[::-1] for scope in reversed(scopes)]) == whole
    for kept in whole.variables[::3]:
        order = ordering.adapted(cards, scopes, whole.variables, [kept])
        assert sorted([*order.variables, kept]) == sorted(whole.variables)
        assert ordering.best_order(cards, scopes, [kept]).cost <= order.cost < 3 * whole.cost


def test_a_grid_is_no_wider_than_its_side():
    model = lattice(20).model
    for keep in (), (0,), (210,):
        order = ordering.best_order(model.cards, model.scopes, keep).affordable()
        assert max(Plan(model.cards, model.scopes, order).sizes) <= 2**21


def test_rows_with_empty_cells_are_scored_where_each_alone_is_narrow():
    network = lattice(30)
    cases = [{f"c{at}": at % 2 for at in range(1, 900) if at // 30 % 2 == half} for half in (0, 1)]
    found = network.predict_proba(pd.DataFrame(cases), "c0")
    for row, case in enumerate(cases):
        assert found.iloc[row].tolist() == pytest.approx(network.marginals(case)["c0"].values)


def test_a_query_of_the_widest_published_grid(shared):
    published = (shared / "data/uai/Grids_15.uai.MAR").read_text().split()
    found = graphs.read(shared / "data/uai/Grids_15.uai").query(200)
    assert found.values == pytest.approx(np.array(published[603:605], float), abs=1e-5)
