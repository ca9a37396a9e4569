"""The scorecard, and the report of many metrics."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import ab
from tests.ab import stopping
from tests.ab.simulated import margin, rows
from tests.ab.test_calibration import arms_share_no_threshold
from tests.breaking import fails_when


def summaries(scores, **options):
    """Metrics (rows) by treatments, with these z scores against the control."""
    cells = [
        {"metric": f"m{at}", "arm": "ABCDEFGH"[arm], "n": 10**6, "mean": 10 + z * (2 / 10**6) ** 0.5, "variance": 1}
        for at, row in enumerate(scores)
        for arm, z in enumerate([0, *row])
    ]
    return ab.from_summary(pd.DataFrame(cells), **options)


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(-14, 14), min_size=2, max_size=2), min_size=1, max_size=4))
def test_one_planned_look_is_holm_s_method(quarters):
    scores = np.array(quarters) / 4 * 1.01
    p, expected = 2 * stats.norm.sf(np.abs(scores.ravel())), ["undecided"] * scores.size
    for rank, at in enumerate(np.argsort(p)):
        if p[at] > 0.1 / (len(p) - rank):
            break
        expected[at] = "better" if (scores.flat[at] > 0) != (at < 2) else "worse"
    assert summaries(scores, planned=True, alpha=0.1, lower_is_better="m0").scorecard()["outcome"].tolist() == expected


def test_clear_findings_leave_their_share_to_the_rest():
    assert summaries([[9], [-9], [2]], planned=True).scorecard()["outcome"].tolist() == ["better", "worse", "better"]
    assert summaries([[9], [0], [2]], planned=True).scorecard()["outcome"].tolist()[2] == "undecided"


def cells_share_no_threshold(patch):
    patch.setattr(stopping, "HOPELESS_AMONG_TWENTY", stopping.HOPELESS)
    arms_share_no_threshold(patch)


@pytest.mark.parametrize(("looks", "options"), [(1, {"planned": True}), (2, {"final_size": 8000})])
@fails_when(cells_share_no_threshold)
def test_twenty_equal_metrics_rarely_show_a_finding(looks, options):
    assert stopping.false_findings(4000, 20, looks, **options) <= 0.05 + margin(0.05, 20)


def test_the_columns_follow_the_summary_and_survive_saving(tmp_path):
    result = summaries([[6, 0], [-6, 1]], final_size=3 * 10**6, alpha=0.01)
    card, summary = result.scorecard(), result.summary().query("arm != 'A'").reset_index(drop=True)
    assert list(card) == ["metric", "arm", "lift", "lift_low", "lift_high", "outcome"]
    pd.testing.assert_frame_equal(card.iloc[:, :5], summary[list(card)[:5]])
    assert card["outcome"].tolist() == ["better", "undecided", "worse", "undecided"]
    result.save(tmp_path / "r.suite")
    pd.testing.assert_frame_equal(suite.load(tmp_path / "r.suite").scorecard(), card)


def test_an_invalid_experiment_has_no_findings():
    result = summaries([[9], [9]], split={"A": 60, "B": 40})
    assert set(result.scorecard()["outcome"]) == {"invalid"} and "better" not in repr(result).split("\n")[-1]


def test_sparse_and_unevenly_missing_metrics_stay_undecided():
    rng, new, at = np.random.default_rng(0), np.repeat([0, 1], 2000), np.arange(4000)
    y, bought = rng.normal(10 + 5 * new), at % 2000 < np.where(new, 1000, 500)
    frame = rows(y[:2000], y[2000:], bought=bought, few=np.where(at % 2000 < 9, y, np.nan))
    frame["lost"], frame["even"] = np.where(at < 300, np.nan, y), np.where(at % 10 == 0, np.nan, y)
    frame["basket"], frame["rating"] = np.where(bought, y, np.nan), np.where(at % 2000 < 500, y, np.nan)
    card = ab.analyze(frame, "arm", list(frame)[1:]).scorecard()
    assert card.query("outcome == 'undecided'")["metric"].tolist() == ["few", "lost", "rating"]
    assert card.query("outcome == 'better'")["metric"].tolist() == ["y", "bought", "even", "basket"]


def test_many_metrics_get_one_grid_and_a_few_figures(tmp_path):
    scores = np.zeros((45, 3))
    scores[30, 1], scores[44, 2] = 9, 9
    result = summaries(scores, lower_is_better="m44", rng=0)
    page = result.report(tmp_path / "r.html").read_text()
    assert [page.count(f'class="{x}"') for x in ("shaded", "good", "bad", "neutral")] == [1, 1, 1, 133]
    assert page.index("<h2>Scorecard") < page.index("<h2>Results") and "m44 (lower is better)" in page
    assert page.count("data:image/png") == 2 and "3 of the 45 metrics" in page and page.count("Model of") == 3
    assert all(f"<td>m{at}</td>" in page for at in range(45))
    lines = {line.split()[0]: line for line in repr(result).split("\n")[3:]}
    assert len(lines) == 45 and "% better" in lines["m30"] and "% worse" in lines["m44"]
    texts = [text.get_text() for text in result.plot_scorecard().axes[0].texts]
    assert len(texts) == 135 and "better" in texts[3 * 30 + 1] and "worse" in texts[-1]


def test_a_few_metrics_print_their_outcomes_and_one_comparison_has_no_grid(tmp_path):
    assert repr(summaries([[0], [-9]])).endswith("worse")
    assert "Scorecard" not in summaries([[9]]).report(tmp_path / "r.html").read_text()


def test_a_history_may_lack_metrics_and_days(tmp_path):
    rng = np.random.default_rng(0)
    frame = rows(rng.random(200), rng.random(200), z=rng.random(400), day=[1, 2, 3, 4] * 100)
    result = ab.analyze(frame, "arm", ["y", "z"], time="day")
    partial = replace(result, history=result.history.query("metric == 'z' and day > 2"))
    page = partial.report(tmp_path / "r.html").read_text()
    assert "z with the data up to each day" in page and "no history of" in page
    assert partial.plot_history("z").axes[0].lines[0].get_xdata().tolist() == [3, 4]
    with pytest.raises(suite.NotApplicable, match="no history of 'y'"):
        partial.plot_history()
