"""The command, the report and ArviZ."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from suite import ab
from suite.core import _arviz
from tests.ab.simulated import rows
from tests.ab.test_cases import check
from tests.commands import data, run


def test_the_demo_names_gate_30_and_is_otherwise_silent(tmp_path):
    command = [sys.executable, "-c", "import suite.cli; suite.cli.main()", "demo", "--area", "experiments"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert (done.returncode, done.stderr) == (0, "") and "gate_30 wins" in done.stdout
    page = (tmp_path / "demo.html").read_text()
    assert "Tactile Entertainment" in page and "Beta(1, 1)" in page and "r_hat" not in page
    assert page.count("data:image/png") == 2 and not re.search(r'(src|href)="(?!data:)', page)


@pytest.mark.parametrize("options", [{}, {"unit": "user"}, {"covariates": "before"}])
def test_a_rate_reads_as_a_percentage_however_it_was_derived(options):
    frame = rows([1] * 200 + [0] * 800, [1] * 400 + [0] * 600, user=np.arange(2000) // 2, before=[0, 1] * 1000)
    text = repr(ab.analyze(frame, "arm", "y", **options))
    assert "20.00%" in text and "40.00%" in text and re.search(r"<0\.0+1%", text) and not re.search(r"\de-\d", text)


def test_a_constant_metric_risks_nothing():
    assert "expected loss of 0. " in ab.analyze(rows([3] * 20, [3] * 20), "arm", "y").verdict.answer


def test_summaries_do_not_claim_that_no_value_dominates():
    table = pd.DataFrame({"arm": ["A", "B"], "n": 50, "mean": [1, 2], "variance": 900})
    assert "Not checked" in check(ab.from_summary(table), "dominant_value").message


def test_daily_looks_are_blamed_only_where_one_look_would_name_a_winner():
    weak, strong = (ab.from_counts({"A": (100, 1000), "B": (won, 1000)}).verdict.answer for won in (115, 132))
    assert weak.startswith("No winner yet. B leads on conversion, with an 8") and "daily looks" in strong


def test_labels_stay_text(tmp_path):
    nasty = ["<script>alert(1)</script>", 'x"; drop table source; -- $\\frac{$']
    frame = rows(np.arange(30.0), np.arange(30.0) + 1).replace({"A": nasty[0], "B": nasty[1]})
    frame.rename(columns={"y": "a'\"<b>/$_$"}).to_csv(tmp_path / "t.csv", index=False)
    found = data("ab", tmp_path / "t.csv", "--arm", "arm", "--metric", "a'\"<b>/$_$", "--report", tmp_path / "r.html")
    assert [row["arm"] for row in found["summary"]] == nasty and set(found) == {"summary", "verdict", "checks"}
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize("content", [None, "", "arm,z\nA,1\n", "arm,y\nA,1\nB,x\n", "arm,y\nA,1\nA,2\n"])
def test_bad_input_exits_2_with_one_message_and_no_report(tmp_path, content):
    if content is not None:
        (tmp_path / "t.csv").write_text(content)
    done = run("ab", tmp_path / "t.csv", "--arm", "arm", "--metric", "y", "--report", tmp_path / "r.html")
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1) and not (tmp_path / "r.html").exists()


def test_a_report_never_replaces_the_data(tmp_path):
    rows([1], [2]).to_csv(path := tmp_path / "t.csv")
    assert run("ab", path, "--arm", "arm", "--metric", "y", "--report", path).code == 2
    assert path.read_text().startswith(",arm")


def test_counts_history_and_plans_from_the_command_line(tmp_path):
    (tmp_path / "c.csv").write_text("day,arm,won,n\n1,A,20,40\n2,A,30,60\n1,B,60,100\n")
    counts = data("ab", tmp_path / "c.csv", "--arm", "arm", "--successes", "won", "--trials", "n")
    assert counts["summary"][0]["expected_loss"] == pytest.approx(0.1005077, abs=1e-7)
    rows(range(40), range(40), day=["1/2/2024", "2/2/2024"] * 40).to_csv(tmp_path / "t.csv")
    arguments = "ab", tmp_path / "t.csv", "--arm", "arm", "--metric", "y", "--time", "day"
    assert "--dayfirst" in run(*arguments).err
    assert data(*arguments, "--dayfirst", "--report", tmp_path / "r.html")["history"][0]["day"] == "2024-02-01"
    plan = data("plan", "--baseline", "10%", "--lift", "0.2", "--planned", "--report", tmp_path / "p.html")
    assert plan["summary"][0]["n"] == pytest.approx(3841, rel=0.02)


def test_arviz_takes_the_draws_and_they_agree_with_the_summary(tmp_path):
    az, rng = _arviz.az, np.random.default_rng(0)
    frame = rows(rng.random(500) < 0.3, rng.random(500) < 0.4, spend=rng.lognormal(size=1000), n=1)
    state = np.random.get_state()[1].copy()
    result = ab.analyze(frame, "arm", ["y", "spend/n"], rng=0)
    result.to_arviz().to_netcdf(str(tmp_path / "draws.nc"))
    again = az.from_netcdf(str(tmp_path / "draws.nc"))
    assert float(az.summary(again).loc["y[B]", "mean"]) == pytest.approx(treated := result.rows[1]["mean"], abs=0.01)
    assert 0.3 < treated < 0.5 and az.plot_forest(again, var_names=["y"]) is not None
    for row in result.rows[1::2]:
        below = (result.posterior[f"{row['metric']}_lift"] < row["lift"]).mean()
        assert below == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(4000))
    np.testing.assert_array_equal(
        result.posterior["y"], ab.analyze(frame, "arm", ["y", "spend/n"], rng=0).posterior["y"]
    )
    np.testing.assert_array_equal(state, np.random.get_state()[1])
