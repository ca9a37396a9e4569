"""Which kind of refusal each limit gives, and what the commands load."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from suite import ImpossibleEvidence, NotApplicable, TooLarge, graphs

ASIA, NEVER = graphs.examples.asia(), {"tub": "yes", "either": "no"}
DENSE = graphs.MarkovNetwork([((a, b), [[1, 2], [2, 1]]) for a in range(40) for b in range(a)])


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: ASIA.query("lung", NEVER, engine="compiled"), ImpossibleEvidence),
        (lambda: ASIA.marginals(NEVER), ImpossibleEvidence),
        (lambda: ASIA.mpe(NEVER), ImpossibleEvidence),
        (lambda: ASIA.marginal_map("lung", NEVER), ImpossibleEvidence),
        (lambda: ASIA.sample(10, NEVER), ImpossibleEvidence),
        (lambda: ASIA.predict(pd.DataFrame([NEVER]), "lung"), ImpossibleEvidence),
        (lambda: DENSE.marginals(), TooLarge),
        (lambda: DENSE.joint(), TooLarge),
        (lambda: DENSE.mpe(method="elimination"), TooLarge),
        (lambda: DENSE.sample(10, method="forward"), TooLarge),
        (lambda: DENSE.mpe(method="graph-cut"), NotApplicable),
        (lambda: ASIA.query_posterior("lung"), NotApplicable),
    ],
)
def test_a_refusal_has_its_kind(call, kind):
    with pytest.raises(kind):
        call()


def test_a_chain_s_diagnostics_are_left_out_for_independent_draws(tmp_path):
    rows = ASIA.sample(300, rng=0).to_frame()[["smoke", "bronc"]]
    holed = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    for table, chains in ((rows, False), (holed, True)):
        result = graphs.fit([("smoke", "bronc")], table).uncertainty("bronc", rng=0)
        assert result.posterior.from_chains == chains == ("r_hat" in result.report(tmp_path / "r.html").read_text())


@pytest.mark.parametrize(
    "words",
    [
        "query asia.bif lung --given xray=yes",
        "query asia.bif",
        "query asia.bif --map",
        "decide oil.xdsl",
        "predict asia.bif cases.csv --target lung",
    ],
)
def test_a_small_exact_job_loads_no_back_end(words, tmp_path):
    ASIA.write(tmp_path / "asia.bif")
    graphs.examples.oil_wildcatter().write(tmp_path / "oil.xdsl")
    (tmp_path / "cases.csv").write_text("xray,smoke\nyes,no\nno,\n")
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import suite.cli; suite.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *words.split()], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    heavy = {"arviz", "duckdb", "matplotlib", "networkx", "numba", "pgmpy", "pymc", "scipy.special", "torch", "xarray"}
    assert done.returncode == 0 and not heavy & set(done.stdout.split())


def test_the_interpreted_kernel_gives_the_compiled_one_s_marginals():
    script = "from suite import graphs; print(*graphs.examples.asia().marginals({'xray': 'yes'}).summary().probability)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split()
    expected = ASIA.marginals({"xray": "yes"}, engine="pgmpy").summary()["probability"]
    np.testing.assert_allclose(list(map(float, printed)), expected, atol=1e-14)
