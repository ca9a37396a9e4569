"""``suite regimes``, and what it shares with ``suite cluster``."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import suite
from suite import em
from tests.commands import data, run

TRUTH = em.HMM.of([1, 0], [[0.9, 0.1], [0.1, 0.9]], means=[0, 5], covariances=[1, 1])
VALUES = TRUTH.sample(72, rng=0)["value"].round(2).to_numpy()
DAYS, MONTHS = pd.date_range("2021-01-01", periods=72), pd.date_range("2015-01-01", periods=72, freq="MS")
NOISE = np.random.default_rng(0).gamma(3, size=72).round(3)


@pytest.fixture
def written(tmp_path):
    def write(rows=slice(None), **columns):
        pd.DataFrame(columns | {"value": VALUES}).iloc[rows].to_csv(tmp_path / "series.csv", index=False)
        return tmp_path / "series.csv"

    return write


@pytest.fixture(scope="module")
def fit():
    return em.fit_hmm(VALUES, 2, rng=0)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("when", DAYS),
        ("Day", DAYS.strftime("%d/%m/%Y")),
        ("day", DAYS.strftime("%Y%m%d")),
        ("Month", MONTHS.strftime("%b %Y")),
        ("q", pd.period_range("2000Q1", periods=72, freq="Q").astype(str)),
        ("Jahr", range(1950, 2022)),
        ("t", range(72)),
    ],
)
def test_a_file_with_the_newest_first_is_put_in_order_of_its_time(name, times, written, fit, tmp_path):
    file = written(slice(None, None, -1), **{name: times})
    found = data("regimes", file, "-k", 2, "--out", tmp_path / "out.csv")
    assert (found["time"], found["columns"]) == (name, ["value"])
    assert found["log_likelihood"] == pytest.approx(fit.log_likelihood)
    out, path = pd.read_csv(tmp_path / "out.csv", dtype={name: str, "value": str}), fit.model.viterbi(VALUES)
    assert out[[name, "value"]].equals(pd.read_csv(file, dtype=str)) and out["regime"].tolist()[::-1] == path.tolist()
    chances = fit.model.smooth(VALUES).to_numpy()[range(72), path]
    assert out["regime_probability"].tolist()[::-1] == pytest.approx(chances, abs=1e-4)


def test_a_constant_column_is_left_out(written):
    found = data("regimes", written(date=DAYS, ticker="ACME"), "-k", 1)
    assert found["columns"] == ["value"] and "constant are not modelled: 'ticker'" in found["notes"][1]
    assert "nothing to model" in run("regimes", written(date=DAYS), "--covariate", "value").err


def test_a_year_and_a_month_are_one_time(written, fit):
    found = data("regimes", written(year=MONTHS.year, month=MONTHS.strftime("%b")), "-k", 2)
    assert found["columns"] == ["value"] and found["log_likelihood"] == pytest.approx(fit.log_likelihood)
    done = run("regimes", written(slice(None, None, -1), year=MONTHS.year, month=MONTHS.month))
    assert done.code == 2 and "--file-order" in done.err and "such as" not in done.err


@pytest.mark.parametrize(
    ("name", "values"), [("time", NOISE), ("sales_per_year", 1900 + NOISE), ("day_sales", NOISE.cumsum())]
)
def test_a_measurement_with_a_name_like_a_time_is_modelled(name, values, written):
    found = data("regimes", written(**{name: values}), "-k", 1)
    assert (found["time"], found["columns"]) == (None, [name, "value"])


def test_repeated_dates_ask_for_the_sequence(written, tmp_path):
    file = written(shop=np.repeat([*"abc"], 24), date=np.tile(DAYS[:24], 3))
    for more in ([], ["--time", "date"]):
        done = run("regimes", file, *more)
        assert done.code == 2 and "--sequence 'shop'" in done.err and "Row 26" in done.err
    files = ["--save", tmp_path / "fit.suite", "--report", tmp_path / "fit.html"]
    done = run("regimes", file, "--sequence", "shop", "-k", "1-3", "--forecast", 2, *files)
    assert all(x in done.out for x in ("2 states", "in order of 'date'", "Dwell times", "Forecast", "ICL"))
    expected = em.fit_hmm([*VALUES.reshape(3, -1)], 2, rng=0).log_likelihood
    assert suite.load(tmp_path / "fit.suite").log_likelihood == pytest.approx(expected)
    assert all(x in (tmp_path / "fit.html").read_text() for x in ("Dwell times", "Residuals"))
    assert data("regimes", file, "--file-order", "--column", "value", "-k", 1)["time"] is None


def test_an_empty_row_is_a_step_and_gets_a_regime(tmp_path):
    (file := tmp_path / "bare.csv").write_text("\n".join(["value", *map(str, VALUES[:9]), "", *map(str, VALUES[9:])]))
    data("regimes", file, "-k", 2, "--out", tmp_path / "out.csv")
    out = pd.read_csv(tmp_path / "out.csv")
    assert len(out) == 73 and np.isnan(out["value"][9]) and out["regime"].notna().all()


def test_the_earthquakes(shared):
    file = shared / "data/em/earthquakes.csv"
    assert all(x in run("regimes", file, "-k", 2).out for x in ("in order of 'year'", "--counts 'count'"))
    found = data("regimes", file, "-k", 3, "--counts", "count", "--forecast", 2)
    assert found["log_likelihood"] == pytest.approx(-328.527, abs=1e-3) and len(found["forecast"]) == 2
    assert {x["name"]: x["passed"] for x in found["checks"]}["residuals"]


@pytest.mark.parametrize("command", ["cluster", "regimes"])
def test_covariates_get_coefficients_with_intervals(command, written):
    arguments = [command, written(push=NOISE), "-k", 2, "--covariate", "push"]
    found = data(*arguments)
    assert found["coefficients"][1]["term"] == "push" and "odds ratio low" in found["coefficients"][1]
    assert found["aic"] < found["bic"] <= found["icl"] and "value mean low" in found["summary"][0]
    assert "Covariates, against" in run(*arguments).out


def test_ratings_can_be_named_as_measurements(written):
    found = data("cluster", written(rating=np.arange(72) % 5), "-k", 1, "--gaussian", "rating")
    assert found["summary"][0]["rating mean"] == pytest.approx((np.arange(72) % 5).mean())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-k", "two"], "--k takes"),
        (["--time", "dat"], "Did you mean 'date'"),
        (["--time", "date", "--file-order"], "not both"),
        (["--forecast", 0], "--forecast must"),
        (["--forecast", 1, "--covariate", "push"], "--future"),
        (["--emission", "normal"], "Unknown emission"),
    ],
)
def test_bad_options_get_one_message(arguments, message, written):
    done = run("regimes", written(date=DAYS, push=NOISE), *arguments)
    assert done.code == 2 and message in done.err and not done.out


def test_it_loads_no_other_back_end(written):
    arguments = ["regimes", str(written(date=DAYS, n=NOISE.astype(int))), "-k", "2", "--counts", "n", "--forecast", "1"]
    code = f"import sys, suite.cli; suite.cli.application()({arguments}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "suite.em" in loaded and not {"pymc", "arviz", "xarray", "matplotlib", "scipy.stats", "sklearn"} & {*loaded}
