"""Results open whole, and commands load only what they use."""

import subprocess
import sys

import pandas as pd
import pytest

import suite
from suite import ab, bandits, conjugate
from tests.saved import bandits as samples

BACK_ENDS = {"pymc", "pytensor", "arviz", "xarray", "pgmpy", "torch", "matplotlib", "numba", "networkx", "gymnasium"}
SCIPY = {"scipy.optimize", "scipy.stats"}  # Some versions of scipy.special load sparse and linalg themselves.


def contextual():
    table = pd.DataFrame({"arm": ["a", "b"] * 30, "x": range(60), "reward": [0, 1, 3] * 20})
    return bandits.Bandit.from_history(table, bandits.LinearThompson(["x"]), rng=0).status({"x": 2})


@pytest.mark.parametrize("make", [contextual, samples.simulation, samples.evaluation, lambda: ab.plan(0.1, 0.2)])
def test_a_loaded_result_is_the_same(make, tmp_path):
    (result := make()).save(tmp_path / "result")
    loaded = suite.load(tmp_path / "result")
    assert repr(loaded) == repr(result) and loaded.checks == result.checks and loaded.summary().equals(result.summary())
    assert loaded.report(tmp_path / "r.html").exists()


@pytest.mark.parametrize("belief", [conjugate.Beta(2, 3), conjugate.Gamma(3, 2), conjugate.Normal(1, 2, 3, 4)])
def test_a_loaded_prediction_is_the_same(belief, tmp_path):
    (predicted := belief.predictive(7)).save(tmp_path / "saved")
    loaded = suite.load(tmp_path / "saved")
    assert repr(loaded) == repr(predicted) and (loaded.sample(5, rng=0) == predicted.sample(5, rng=0)).all()


@pytest.mark.parametrize(
    ("command", "needed"),
    [
        ("bandit create new.db a b", set()),
        ("bandit choose a.db", set()),
        ("bandit reward a.db 41 1", set()),
        ("bandit status a.db", set()),
        ("bandit simulate --steps 5 --runs 2", set()),
        ("bandit evaluate a.db --strategy thompson", set()),
        ("ab rows.csv --arm arm --metric won", {"duckdb"}),
        ("ab rows.csv --arm arm --successes won --trials n", set()),
        ("plan --baseline 10% --lift 20%", {"scipy.optimize"}),
    ],
)
def test_a_command_loads_only_what_it_uses(command, needed, tmp_path):
    pd.DataFrame({"arm": ["A", "B"] * 20, "won": [0, 1, 1, 1] * 10, "n": 1}).to_csv(tmp_path / "rows.csv", index=False)
    with bandits.Bandit(["a", "b"], store=tmp_path / "a.db", rng=0) as live:
        live.reward_many(live.choose_many(41)[:40].assign(reward=[0, 1] * 20))
    script = "import atexit, sys, suite.cli; atexit.register(lambda: print(*sys.modules)); suite.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "pandas" in done.stdout.split(), done.stderr
    assert not set(done.stdout.split()) & (BACK_ENDS | SCIPY | {"duckdb"}) - needed
