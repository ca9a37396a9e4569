"""Tables that run from newest to oldest give the answers of those in order."""

import numpy as np
import pandas as pd
import pytest

from suite import em
from tests.commands import data, run

TRUTH = em.HMM.of([1, 0], [[0.95, 0.05], [0.2, 0.8]], means=[0, 3], covariances=[1, 1])
DAYS = pd.date_range("2021-01-01", periods=200)
MONTHS = pd.date_range("2001-01-01", periods=200, freq="MS")
PLAIN = TRUTH.sample(200, rng=0)[["value"]]
FORMS = {
    "dates": PLAIN.assign(when=DAYS),
    "text": PLAIN.assign(when=DAYS.strftime("%d/%m/%Y")),
    "months, day first": PLAIN.assign(when=MONTHS.strftime("%d/%m/%Y")),
    "months, month first": PLAIN.assign(when=MONTHS.strftime("%m/%d/%Y")),
    "years": PLAIN.assign(year=range(1800, 2000)),
    "an index": PLAIN.set_axis(DAYS),
    "a named index": PLAIN.set_axis(DAYS.rename("when")),
    "an index of years": PLAIN.set_axis(pd.Index(range(1800, 2000), name="year")),
    "periods": PLAIN.set_axis(DAYS.to_period()),
    "a Series": PLAIN.set_axis(DAYS)["value"],
}


@pytest.fixture(scope="module")
def fit():
    return em.fit_hmm(PLAIN, 2, rng=0)


@pytest.mark.parametrize("form", FORMS)
def test_newest_first_is_taken_backwards(form, fit):
    table = FORMS[form].iloc[::-1]
    found = em.fit_hmm(table, 2, columns="value", rng=0)
    assert found.log_likelihood == pytest.approx(fit.log_likelihood)
    assert [check.passed for check in found.checks if check.name == "order"] == [True]
    np.testing.assert_allclose(fit.model.filter(table), fit.model.filter(PLAIN)[::-1])
    np.testing.assert_allclose(fit.model.filter(FORMS[form]), fit.model.filter(PLAIN))
    pd.testing.assert_frame_equal(fit.model.forecast(table, 2), fit.model.forecast(PLAIN, 2))


def test_a_file_of_interleaved_sequences_is_taken_backwards(fit, tmp_path):
    table = PLAIN.assign(shop=["a", "b"] * 100, day=DAYS[:100].repeat(2))
    table[::-1].to_csv(file := tmp_path / "shops.csv", index=False)
    expected = fit.model.filter(table, sequence="shop", time="day")[::-1]
    np.testing.assert_allclose(fit.model.filter(file, sequence="shop"), expected)


def test_dates_that_rise_outweigh_others_and_shuffled_ones_get_a_caution(fit):
    both = PLAIN.assign(due=DAYS[::-1].astype(str), seen=DAYS.astype(str))
    assert fit.model.log_likelihood(both) == pytest.approx(fit.log_likelihood)
    found = em.fit_hmm(PLAIN.assign(due=np.random.default_rng(0).permutation(DAYS)), 2, columns="value", rng=0)
    assert found.log_likelihood == pytest.approx(fit.log_likelihood)
    assert any("time='due'" in check.message and not check.passed for check in found.checks)


def test_a_date_that_cannot_be_read_gets_a_caution():
    table = FORMS["text"].replace("05/01/2021", "35/01/2021")[::-1]
    checks = em.fit_hmm(table, 2, columns="value", rng=0).checks
    assert any("'when' has a time that can't be read" in check.message and not check.passed for check in checks)


def test_the_fit_s_time_orders_a_series_and_a_list_of_frames(fit):
    series = FORMS["a named index"]["value"].sample(frac=1, random_state=0)
    model = em.fit_hmm(series, 2, time="when", rng=0).model
    for table in (series, [series.reset_index()], PLAIN["value"], PLAIN.to_numpy()):
        assert model.log_likelihood(table) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(("time", "rows"), [("when", [2, 0, 3, 1]), (None, [3, 2, 1, 0])])
def test_the_future_is_put_in_order_too(time, rows):
    table = FORMS["dates"].assign(push=PLAIN["value"] + np.random.default_rng(0).normal(0, 3, 200))
    model = em.fit_hmm(table, 2, columns="value", covariates="push", time=time, rng=0).model
    future = pd.DataFrame({"when": pd.date_range("2022-01-01", periods=4), "push": [-5, 9, 0, 2]})
    expected = model.forecast(table, 4, future=future["push"].tolist())
    pd.testing.assert_frame_equal(model.forecast(table, 4, future=future.iloc[rows]), expected)
    assert not np.allclose(model.forecast(table, 4, future=future["push"].iloc[rows].tolist()), expected)


def test_the_command_finds_step_numbers_under_any_name(tmp_path):
    table = PLAIN.assign(machine=np.repeat(list("abcde"), 40), cycle=[*range(1, 41)] * 5)
    table.sample(frac=1, random_state=0).to_csv(file := tmp_path / "wear.csv", index=False)
    found = data("regimes", file, "--sequence", "machine", "-k", 2)
    assert (found["time"], found["columns"]) == ("cycle", ["value"])
    expected = em.fit_hmm(table, 2, sequence="machine", time="cycle", rng=0)
    assert found["log_likelihood"] == pytest.approx(expected.log_likelihood, abs=1e-3)


def test_the_command_says_so_when_it_turns_the_rows_round(fit, tmp_path):
    PLAIN.assign(date=DAYS[:100].repeat(2))[::-1].to_csv(file := tmp_path / "twice.csv", index=False)
    found = data("regimes", file, "--file-order", "-k", 2)
    assert found["log_likelihood"] == pytest.approx(fit.log_likelihood)
    assert "last to first" in (notes := " ".join(found["notes"])) and "order of the rows" not in notes


@pytest.mark.parametrize("command", ["cluster", "regimes"])
def test_a_command_does_not_model_its_own_answers(command, tmp_path):
    PLAIN.to_csv(tmp_path / "0.csv", index=False)
    first, *later = (
        data(command, tmp_path / f"{at}.csv", "-k", 2, "--out", tmp_path / f"{at + 1}.csv") for at in range(3)
    )
    assert [x["log_likelihood"] for x in later] == pytest.approx([first["log_likelihood"]] * 2)
    assert "earlier fit's answers" in run(command, tmp_path / "1.csv", "-k", 2).out
