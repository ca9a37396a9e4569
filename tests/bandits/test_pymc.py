"""A bandit's posterior as a PyMC model, and the commands that do without PyMC."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import suite
from suite import NotApplicable
from suite.bandits import UCB, Bandit, LinearThompson, LogisticThompson, ModelThompson, Thompson
from suite.conjugate import Beta, Gamma, Normal
from suite.conjugate.posteriors import without_pymc
from suite.core import _pymc
from tests import commands
from tests.bandits.test_strategies import rates
from tests.sampling import assert_quantiles, assert_share, nuts

PRIORS = ["binary", "count", "real", Beta(0.01, 0.1), Gamma(0.5, 3), Normal.from_mean(0, 2, sd=1)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def history(rng, n=45):
    columns = {"arm": np.sort(rng.choice(list("abc"), n)), "x": rng.normal(1, 1, n), "z": rng.normal(size=n)}
    return pd.DataFrame(columns | {"reward": rng.integers(2, size=n)})


@pytest.mark.parametrize(
    "strategy",
    [
        Thompson(),
        Thompson("count", discount=0.98),
        Thompson("real"),
        LinearThompson(["x", "z"]),
        LogisticThompson(["x", "z"]),
    ],
    ids=repr,
)
def test_nuts_agrees_with_a_loaded_status(strategy, rng, tmp_path):
    live = Bandit.from_history(history(rng), strategy, rng=0)
    live.status({"x": 3, "z": -1} if strategy.context_names else None).save(tmp_path / "status")
    status = suite.load(tmp_path / "status")
    draws = nuts(status.to_pymc())["reward"]
    for at, row in status.summary().iterrows():
        assert_quantiles(draws[:, at], [row["low"], row["high"]], [0.025, 0.975])
        assert_share(draws.argmax(axis=1) == at, row["share"])


def test_the_coefficients_are_those_of_a_ridge_regression(rng):
    table = history(rng, 300)
    model = Bandit.from_history(table, LinearThompson(["x", "z"], ridge=20)).to_pymc()
    draws = _pymc.pm.draw(model["coefficients"], 2000, random_seed=0, mode="FAST_COMPILE")[:, 0]
    rows = table[table["arm"] == "a"]
    x = np.column_stack([np.ones(len(rows)), rows[["x", "z"]]])
    exact = np.linalg.solve(x.T @ x + np.diag([0, 20, 20]), x.T @ rows["reward"])
    assert model.coords["term"] == ("(intercept)", "x", "z")
    assert (abs(draws.mean(axis=0) - exact) < 4.5 * draws.std(axis=0) / np.sqrt(2000)).all()


def test_other_strategies_give_the_posterior_of_their_summary(rng):
    assert [x.name for x in Bandit.from_history(history(rng), UCB()).to_pymc().free_RVs] == ["reward"]
    with pytest.raises(NotApplicable, match="no posterior yet for 'a', 'b'"):
        Bandit(["a", "b"], UCB()).to_pymc()


def test_your_own_model_comes_back_or_else_its_draws(rng, tmp_path):
    strategy = ModelThompson(rates, "rate", batch=10, rewards="binary")
    with Bandit.from_history(history(rng), strategy, store=tmp_path / "a.db", rng=0) as live:
        assert set(live.to_pymc().named_vars) == {"rate", "clicks"}
        live.status().save(tmp_path / "status")
    status = suite.load(tmp_path / "status")
    draws = nuts(status.to_pymc())["reward"]
    for at, row in status.summary().iterrows():
        assert_quantiles(draws[:, at], [row["low"], row["high"]], [0.025, 0.975])


@pytest.mark.parametrize("strategy", [*map(Thompson, PRIORS), LinearThompson(["x"])], ids=repr)
def test_the_command_chooses_as_pymc_does(strategy, rng, tmp_path, monkeypatch):
    table, context = history(rng, 12), {"x": 2} if strategy.context_names else None
    for name in ("library", "command"):
        Bandit.from_history(table, strategy, arms=list("abcd"), store=tmp_path / name).close()
    calls, draw = [], _pymc.draw_in_loop
    monkeypatch.setattr(_pymc, "draw_in_loop", lambda *x, **y: calls.append(1) or draw(*x, **y))
    flags = ["--seed", 7, *["--context", "x=2"] * bool(context)]
    chosen = [commands.data("bandit", "choose", tmp_path / "command", *flags)["arm"] for _ in range(15)]
    assert not calls
    with Bandit.open(tmp_path / "library", rng=7) as live:
        assert [live.choose(context).arm for _ in range(15)] == chosen
    assert len(calls) >= 15 or context
    through_pymc = Bandit.from_history(table, strategy, rng=0).status().posterior["reward"]
    with without_pymc():
        assert (Bandit.from_history(table, strategy, rng=0).status().posterior["reward"] == through_pymc).all()


@pytest.mark.parametrize("kind", [LinearThompson, LogisticThompson])
def test_a_command_that_compiles_nothing_chooses_and_learns_as_the_library_does(kind, rng, tmp_path):
    live = Bandit.from_history(history(rng), kind(["x", "z"]), store=tmp_path / "library", rng=7)
    live.copy_to(store := tmp_path / "command").close()
    script = "import atexit, sys, suite.cli; atexit.register(lambda: print('numba' in sys.modules)); suite.cli.main()"
    for command in (["choose", store, "--seed=7", "--context=x=2", "--context=z=0"], ["reward", store, "1", "1"]):
        done = subprocess.run([sys.executable, "-c", script, "bandit", *command], capture_output=True, timeout=90)
        assert done.returncode == 0 and done.stdout.split()[-1] == b"False", done.stderr
    live.reward(live.choose([2, 0]).id, 1)
    with Bandit.open(store) as other:
        pd.testing.assert_frame_equal(other.log().drop(columns="time"), live.log().drop(columns="time"))
        pd.testing.assert_frame_equal(other.summary(), live.summary())
