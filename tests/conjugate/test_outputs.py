"""Draws, saving, plots, reports and the recipe."""

import runpy
import sys

import numpy as np
import pytest

import suite
from suite.conjugate import Beta, Dirichlet, Gamma, Normal
from tests.conftest import ROOT

BELIEFS = [
    Beta(2, 5).update(successes=30, failures=20),
    Gamma(2, 1).update([3, 5, 4]),
    Dirichlet(["<script>", "$1 - $2", "c"]).update(counts={"<script>": 9, "c": 4}),
    Normal().update([4.1, 2.7, 5.5, 3.2, 4.8]),
]
each_family = pytest.mark.parametrize("belief", BELIEFS, ids=lambda belief: belief.kind)


@each_family
def test_draws_follow_the_exact_posterior_and_the_seed(belief):
    draws, table = belief.sample(20_000, rng=0).to_frame(), belief.summary()
    assert list(draws) == list(table.index)
    assert draws.equals(belief.sample(20_000, rng=0).to_frame())
    for column, share in {"low": 0.025, "median": 0.5, "high": 0.975}.items():
        error = (share * (1 - share) / 20_000) ** 0.5
        assert (draws < table[column]).mean().to_numpy() == pytest.approx(share, abs=4 * error)


def test_tiny_alphas_still_give_shares():
    assert Dirichlet(["a", "b"], 1e-5).sample(rng=0)["share"].sum(axis=1) == pytest.approx(1)


@each_family
def test_saving_keeps_the_prior(belief, tmp_path):
    belief.save(tmp_path / "belief")
    loaded = suite.load(tmp_path / "belief")
    assert (loaded, loaded.prior, hash(loaded)) == (belief, belief.prior, hash(belief))
    assert repr(loaded.prior) == repr(belief.prior)


@each_family
def test_report(belief, tmp_path):
    html = belief.report(tmp_path / "out.html").read_text()
    assert html.count("<img") == 2
    assert "ArviZ" in html and "ess_bulk" not in html
    assert "<script>" not in html


def test_the_plot_shows_prior_and_posterior():
    prior, posterior = Beta().update(successes=1, failures=0).plot().axes[0].lines
    assert np.allclose(prior.get_ydata(), 1)
    assert np.allclose(posterior.get_ydata(), 2 * posterior.get_xdata())


@pytest.fixture
def recipe(tmp_path, monkeypatch, capsys):
    def run(text=None, *columns):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "in.csv").write_text(text or "")
        monkeypatch.setattr(sys, "argv", ["recipe", *(["in.csv", *columns] if text else [])])
        runpy.run_path(str(ROOT / "recipes" / "estimate_a_rate.py"), run_name="__main__")
        assert (tmp_path / "estimate_a_rate.html").exists()
        return capsys.readouterr().out

    return run


def test_recipe(recipe):
    assert "simulated" in recipe()
    assert "Beta(alpha=3, beta=2)" in recipe("id,converted\n1,yes\n2,no\n3,\n4,yes\n")
    assert "Gamma(shape=8.5, rate=30.015)" in recipe("hours,faults\n10,3\n20,5\n,9\n", "faults", "hours")


def test_recipe_refuses_an_unknown_column(recipe, capsys):
    with pytest.raises(SystemExit, match="2"):
        recipe("id,converted\n1,yes\n", "convertd")
    assert "converted" in capsys.readouterr().err
