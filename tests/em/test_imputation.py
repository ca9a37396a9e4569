"""Filled cells, against conditional distributions that are worked out here. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from suite import ImpossibleEvidence, SuiteError, TooLarge, em
from tests.em.test_hmms import MOVES, enumerated
from tests.em.test_properties import FORMS, table_of

SPREADS = np.array([[[1, 0.8, 0.3], [0.8, 2, -0.5], [0.3, -0.5, 1]], np.diag([4, 1, 2])])
MODEL = em.Mixture.of(
    [0.4, 0.6],
    columns=["x", "y", "z", "n"],
    means=[[0, 1, 2], [3, 6, -1]],
    covariances=SPREADS,
    rates=[2, 20],
    probabilities={"c": pd.DataFrame({"a": [0.9, 0.3], "b": [0.1, 0.7]})},
)
ROW = pd.DataFrame({"x": [1.2], "y": np.nan, "z": np.nan, "n": np.nan, "c": None})
SHARES = (odds := MODEL.weights * stats.norm.pdf(1.2, [0, 3], [1, 2])) / odds.sum()
MEANS = np.array([[1 + 0.8 * 1.2, 2 + 0.3 * 1.2], [6, -1]])


def test_the_best_guess_is_the_conditional_mean_or_the_likeliest_label():
    filled = MODEL.impute(ROW).iloc[0]
    assert filled[["x", "y", "z"]].tolist() == pytest.approx([1.2, *SHARES @ MEANS])
    assert filled["n"] == round(SHARES @ [2, 20]) and filled["c"] == "ab"[int(SHARES @ [0.1, 0.7] > 0.5)]


def test_draws_follow_the_joint_conditional():
    n = 40_000
    (drawn,) = MODEL.impute(ROW.loc[[0] * n], draws=1, rng=0)
    first = drawn[drawn["n"] < 9]  # The counts all but give the component away.
    assert len(first) / n == pytest.approx(SHARES @ stats.poisson.cdf(8, [2, 20]), abs=4 * 0.5 / n**0.5)
    spread, error = SPREADS[0, 1:, 1:] - np.outer(SPREADS[0, 0, 1:], SPREADS[0, 0, 1:]), 4 / len(first) ** 0.5
    assert first[["y", "z"]].mean().tolist() == pytest.approx(MEANS[0], abs=1.2 * error + 0.01)
    assert first[["y", "z"]].cov().to_numpy() == pytest.approx(spread, abs=2 * error + 0.03)
    assert (first["c"] == "a").mean() == pytest.approx(0.9, abs=0.3 * error) and (drawn["x"] == 1.2).all()


def test_a_series_is_filled_from_the_steps_on_both_sides():
    model, x = em.HMM.of([0.5, 0.5], MOVES, means=[0, 50], covariances=[1, 1]), np.array([0, np.nan, np.nan, 50])
    paths, logs = enumerated(model, x)
    chances = np.exp(logs) / np.exp(logs).sum()
    assert model.impute(x)["value"].tolist() == pytest.approx(chances @ paths * 50)
    (drawn,) = model.impute([x] * 3000, draws=1, rng=0)
    states = (drawn["value"].to_numpy().reshape(-1, 4) > 25) @ [8, 4, 2, 1]
    assert np.bincount(states, minlength=16) / 3000 == pytest.approx(chances, abs=4 * 0.5 / 3000**0.5)


def test_draws_allow_for_the_doubt_about_the_parameters():
    x = np.r_[np.random.default_rng(0).normal(size=20), [np.nan] * 500]
    means = [table["value"][20:].mean() for table in em.fit_mixture(x, 1).model.impute(x, draws=150, rng=0)]
    assert np.std(means) == pytest.approx(np.nanstd(x) * (1 / 19 + 1 / 500) ** 0.5, rel=0.3)  # Known, a fifth of it.


@settings(max_examples=4)
@given(st.integers(0, 999), st.sampled_from(FORMS))
def test_only_empty_cells_change_whatever_the_order(seed, form):
    table = table_of(seed, 0.2).assign(step=range(120)).sample(frac=1, random_state=seed)
    options = {"columns": ["x", "y", "n", "a"], "counts": "n", "covariance": form, "restarts": 1, "rng": 0}
    for fit in (em.fit_mixture(table, 2, **options), em.fit_hmm(table, 2, sequence="run", time="step", **options)):
        for filled in (fit.model.impute(table), *fit.model.impute(table, draws=1, rng=0)):
            assert filled[options["columns"]].notna().all(axis=None) and filled.mask(table.isna()).equals(table)
        pd.testing.assert_frame_equal(fit.model.impute(table).sort_index(), fit.model.impute(table.sort_index()))


def test_a_file_keeps_its_spellings_and_its_empty_steps(tmp_path):
    file = tmp_path / "t.csv"
    labels = {"probabilities": {"answer": pd.DataFrame({"yes": [0.9, 0.2], "no": [0.1, 0.8]})}}
    assert (
        em.Mixture.of([0.9, 0.1], **labels).impute(pd.DataFrame({"ANSWER": ["YES", None]}))["ANSWER"].tolist()
        == ["YES"] * 2
    )
    file.write_text("value;note\n1,5;007\n;\n2,5;x\n")
    filled = em.HMM.of([1], [[1]], means=[4], covariances=[1]).impute(file)
    assert filled["value"].tolist() == [1.5, 4, 2.5] and filled["note"][0] == "007"


def test_a_whole_table_comes_back_as_it_was():
    table = MODEL.sample(20, rng=0)
    assert MODEL.impute(table).equals(table) and MODEL.impute(table, draws=2)[1].equals(table)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (SuiteError, lambda: MODEL.impute(ROW, draws=0)),
        (SuiteError, lambda: MODEL.impute(ROW.drop(columns="y"))),
        (TooLarge, lambda: MODEL.impute(ROW.loc[[0] * 10_000], draws=10_000)),
        (
            ImpossibleEvidence,
            lambda: em.Mixture.of([1], probabilities={"a": [[1, 0]], "b": [[1, 0]]}).impute([[1, None]]),
        ),
    ],
)
def test_refusals(kind, call):
    with pytest.raises(kind):
        call()
