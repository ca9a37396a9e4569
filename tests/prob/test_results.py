"""What every result of prob can do, and what its package costs to import."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import suite
from suite import ImpossibleEvidence, SuiteError, TooLarge, prob
from tests.saved import FOLDER

RUIN = {(0, 0): {(0, 0): 1}, (1, 0): {(0, 0): 0.25, (2, 0): 0.75}, (2, 0): {(2, 0): 1}}
RESULTS = {
    "absorption": lambda: prob.MarkovChain(RUIN).absorption(),
    "estimate": lambda: prob.expectation(np.cos, stats.norm(), 500, rng=0),
    "unreliable": lambda: prob.expectation(lambda x: x, stats.cauchy(), 5000, rng=0),
    "weighted": lambda: prob.importance_sample(stats.norm(), stats.t(5), 500, rng=0),
    "accepted": lambda: prob.rejection_sample(stats.beta(2, 3), stats.uniform(), 500, bound=1.8, rng=0),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_the_same_after_loading(name, tmp_path):
    (result := RESULTS[name]()).save(tmp_path / "saved")
    loaded = suite.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.summary(), result.summary())
    assert (repr(loaded), loaded.checks) == (repr(result), result.checks)
    assert loaded.report(tmp_path / "a.html").read_text() == result.report(tmp_path / "b.html").read_text()


def test_the_posterior_of_weighted_draws_is_the_target():
    draws = prob.importance_sample(stats.norm(1, 0.5), stats.t(5, scale=2), rng=0)
    found = draws.posterior.summary().loc["x"]
    assert [found["low"], found["high"]] == pytest.approx(stats.norm(1, 0.5).interval(0.95), abs=0.02)
    accepted = RESULTS["accepted"]()
    assert np.array_equal(accepted.to_arviz().posterior["x"].to_numpy().ravel(), accepted.values)
    with pytest.raises(SuiteError, match="don't stand for the target"):
        prob.importance_sample(stats.norm(), stats.norm(6), rng=0).to_arviz()


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (ImpossibleEvidence, lambda: prob.Distribution({"A": 2}, [1, 0]).given({"A": 1})),
        (ImpossibleEvidence, lambda: prob.Distribution({"A": 2, "B": 1}, [1, 0]).conditional("B", "A")),
        (TooLarge, lambda: prob.Factor(dict.fromkeys(range(30), 2), [])),
        (TooLarge, lambda: prob.MarkovChain(RUIN).simulate(10**9, (1, 0))),
        (TooLarge, lambda: prob.rejection_sample(stats.norm(), stats.norm(), bound=1e9, rng=0)),
    ],
)
def test_a_refusal_says_what_kind_it_is(kind, call):
    with pytest.raises(kind):
        call()


def test_an_entry_is_found_by_its_label_and_not_by_equality():
    factor = prob.Factor({"A": [0, 1, (1, 2)]}, [3, 4, 5])
    assert [factor[1], factor["1"], factor[1.0], factor[1, 2]] == [4, 4, 4, 5]
    with pytest.raises(SuiteError, match="Unknown state True"):
        factor[True]


@pytest.mark.parametrize("name", ["absorption", "monte_carlo_draws", "markov_chain", "encoder", "network_fit"])
def test_a_kind_that_is_imported_on_use_opens_in_a_new_process(name):
    code = "import sys, suite; assert 'MarkovChain' in dir(suite.prob); suite.load(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, FOLDER / f"{name}.suite"], check=True)


def test_the_shared_packages_load_no_back_end_until_it_is_used():
    code = (
        "import sys, suite.report, suite.prob, suite.core.text, suite.core.em, suite.core.posterior\n"
        "from suite.data import Encoder, Tally, read_frame, write_table\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    heavy = "duckdb scipy rich charset_normalizer joblib narwhals jinja2 xarray matplotlib numba arviz"
    assert not {*heavy.split(), "pyarrow.csv", "pyarrow.parquet", "pyarrow.dataset"} & {*loaded}
