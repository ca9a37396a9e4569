"""What callers rely on beside the answers: kinds of refusal, flags, saving and imports."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import suite
from suite import ImpossibleEvidence, NotApplicable, SuiteError, TooLarge, em
from tests.commands import data
from tests.saved import FOLDER

SURE = {"probabilities": [[1, 0, 0], [0, 1, 0]]}


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (ImpossibleEvidence, lambda: em.Mixture.of([0.5, 0.5], **SURE).labels([2])),
        (ImpossibleEvidence, lambda: em.HMM.of([1, 0], np.eye(2), **SURE).viterbi([0, 1])),
        (NotApplicable, lambda: em.fit(lambda _: (math.nan, 0), float, 0.5)),
        (NotApplicable, lambda: suite.load(FOLDER / "own_fit.suite").bic),
        (TooLarge, lambda: em.fit_mixture([1.5, 2.5], 201)),
        (TooLarge, lambda: em.Mixture.of([1], rates=[1]).sample(10**9)),
    ],
)
def test_a_refusal_says_what_kind_it_is(kind, call):
    with pytest.raises(kind):
        call()


def test_rounded_probabilities_are_rescaled():
    assert em.Mixture.of([0.33] * 3, rates=[1, 2, 3]).weights == pytest.approx([1 / 3] * 3)
    with pytest.raises(SuiteError, match="sum to 1"):
        em.Mixture.of([0.32] * 3, rates=[1, 2, 3])


@pytest.mark.parametrize("rate", [0.01, 0.7, 13, 14, 78, 5000])
def test_a_forecast_of_counts_has_the_quantiles_of_its_poisson(rate):
    found = em.HMM.of([1], [[1]], rates=[rate]).forecast([1], level=0.9)
    assert found[["value low", "value high"]].iloc[0].tolist() == list(stats.poisson(rate).interval(0.9))


@pytest.mark.parametrize("name", ["own_fit", "mixture_fit", "hmm_fit", "network_fit"])
def test_a_stored_fit_still_reports(name, tmp_path):
    fit = suite.load(FOLDER / f"{name}.suite")
    assert type(fit) is getattr(em, type(fit).__name__) and len(fit.summary()) and fit.plot().axes
    assert "log likelihood" in fit.report(tmp_path / "fit.html").read_text()


def test_the_command_takes_counts_and_weights_and_loads_no_other_back_end(tmp_path):
    pd.DataFrame({"visits": [1, 2, 6], "times": [3, 1, 1]}).to_csv(file := tmp_path / "t.csv", index=False)
    arguments = ["cluster", str(file), "-k", "1", "--counts", "visits", "--weights", "times"]
    assert data(*arguments)["summary"][0]["visits rate"] == pytest.approx(11 / 5)
    code = f"import sys, suite.cli; suite.cli.application()({arguments}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    heavy = "pymc arviz xarray pgmpy torch matplotlib duckdb networkx gymnasium scipy.stats scipy.optimize suite.graphs"
    assert "suite.em" in loaded and not {*heavy.split()} & {*loaded}
