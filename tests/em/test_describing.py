"""The tables, plots and checks that describe a fit."""

import itertools
import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.dates import num2date
from scipy import stats

import suite
from suite import NotApplicable, SuiteError, em
from suite.em.describing import dwelling, intervals, residuals
from suite.em.uncertainty import sampling
from tests.benchmarks.residuals import RIGHT, WRONG, catches, false_alarms
from tests.breaking import fails_when
from tests.conftest import ROOT
from tests.saved import FOLDER

TRUTH = em.HMM.of([1, 0], [[0.9, 0.1], [0.2, 0.8]], means=[0, 8], covariances=[1, 2])


@pytest.fixture(scope="module")
def apart():
    """Classes so far apart that each row's is known, and the fit's figures are those of the groups."""
    stream = np.random.default_rng(0)
    dose = stream.integers(2, size=600)
    group = (stream.random(600) < 0.2 + 0.4 * dose).astype(int)
    columns = {"x": stream.normal(40 * group), "noise": stream.normal(size=600), "n": stream.poisson(2 + 3 * group)}
    table = pd.DataFrame(
        columns | {"<b>c": np.where(stream.random(600) < 0.2 + 0.5 * group, "yes", "no"), "dose": dose}
    )
    return em.fit_mixture(table, 2, counts="n", covariates="dose", rng=0), table, group


def check_of(fit, name="residuals"):
    return next(check for check in fit.checks if check.name == name)


def test_profiles_are_the_groups_means_in_overall_standard_deviations(apart):
    fit, table, group = apart
    found, table = fit.profiles(), table.assign(**{"<b>c": table["<b>c"] == "yes"})
    assert found["column"].tolist()[::4] == ["x", "x"] and found["column"].tolist()[3::4] == ["noise"] * 2
    for row in found[found["column"] != "n"].itertuples():
        values = table[row.column].astype(float)
        mean = values[group == row.component].mean()
        assert (row.estimate, row.overall) == pytest.approx((mean, values.mean()), abs=1e-4)
        assert row.difference == pytest.approx((mean - values.mean()) / values.std(ddof=0), abs=1e-4)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_the_summary_has_the_textbook_intervals_of_known_groups(apart, level):
    fit, table, group = apart
    found, long = fit.summary(level), fit.parameters(level).set_index(["parameter", "component", "term"])
    assert found[fit.model.summary().columns].equals(fit.model.summary())
    for j, (name, kind) in itertools.product(range(2), [("x", "mean"), ("noise", "mean"), ("n", "rate")]):
        values = table[name][group == j]
        error = np.sqrt((values.mean() if name == "n" else values.var()) / len(values))
        ends = found.loc[j, [f"{name} {kind} low", f"{name} {kind} high"]].tolist()
        # A 2.5% quantile of 1,000 draws has an error of 0.085 standard deviations.
        assert ends == pytest.approx(stats.norm(values.mean(), error).interval(level), abs=0.35 * error)
        assert ends == long.loc[(kind, j, name), ["low", "high"]].tolist()
    assert long.loc[("correlation", 0, "x, noise"), "estimate"] == pytest.approx(table[group == 0].x.corr(table.noise))
    with pytest.raises(SuiteError, match="level must lie between"):
        fit.summary(95)


def test_a_coefficient_is_the_log_odds_ratio_with_woolfs_error(apart):
    fit, table, group = apart
    (a, b), (c, d) = counts = pd.crosstab(table["dose"], group).to_numpy()
    found = fit.coefficients().loc[(1, "dose")]
    assert found["odds ratio"] == pytest.approx(a * d / b / c, rel=1e-3)
    assert found["sd"] == pytest.approx(np.sqrt((1 / counts).sum()), rel=0.15)
    assert found["odds ratio low"] == pytest.approx(np.exp(found["low"]))
    assert fit.plot_covariates().axes[0].lines[1].get_ydata()[[0, -1]] == pytest.approx(
        [b / (a + b), d / (c + d)], 1e-3
    )


def test_the_report_says_what_coefficients_are_against_and_keeps_text_as_text(apart, tmp_path):
    page = apart[0].report(tmp_path / "fit.html").read_text()
    assert all(x in page for x in ("against component 0", "Fit statistics", "Posterior", "&lt;b&gt;c=yes"))
    assert "<b>c" not in page + apart[0]._repr_html_()


def test_sizes_and_criteria_follow_from_the_responsibilities():
    table = em.Mixture.of([0.3, 0.7], means=[0, 3], covariances=[1, 1]).sample(400, rng=0)[["value"]]
    fit = em.fit_mixture(table, 2, rng=0)
    shares, found = fit.model.responsibilities(table), fit.sizes()
    groups, entropy = shares.max(axis=1).groupby(shares.idxmax(axis=1)), stats.entropy(shares.T).sum()
    assert found["assigned rows"].tolist() == groups.size().tolist()
    assert found["average probability"].tolist() == pytest.approx(groups.mean().tolist())
    assert found["expected rows"].tolist() == pytest.approx(shares.sum().tolist(), rel=1e-3)
    expected = 1 - entropy / 400 / np.log(2), fit.bic + 2 * entropy, 10 - 2 * fit.log_likelihood
    assert (fit.entropy, fit.icl, fit.aic) == pytest.approx(expected)


def test_pymc_starts_at_the_fit_with_its_rows_or_a_file(tmp_path):
    (table := TRUTH.sample(80, rng=0)[["value"]]).to_csv(tmp_path / "rows.csv", index=False, encoding="utf-32")
    fit = em.fit_mixture(table, 2, rng=0)
    for model in (fit.to_pymc(), fit.to_pymc(tmp_path / "rows.csv", encoding="utf-32")):
        density = model.compile_fn(model.observedlogp, inputs=model.value_vars, mode="FAST_COMPILE")
        assert density(model.initial_point()) == pytest.approx(fit.log_likelihood, abs=1e-3)


def test_reading_the_checks_draws_nothing(monkeypatch):
    monkeypatch.setattr(sampling, "sample", None)
    fit = em.fit_hmm(TRUTH.sample(100, rng=0)["value"], 2, rng=0)
    assert check_of(fit).passed and fit.entropy > 0.9 and fit.plot().axes and fit.plot_residuals().axes


def test_a_fit_with_no_draws_says_so_and_has_its_tables(apart, tmp_path):
    fit = em.fit_mixture(apart[1], 2, counts="n", covariates="dose", weights=np.full(600, 0.1), rng=0)
    assert "no intervals" in repr(fit) and fit.summary().equals(fit.model.summary())
    assert not [
        x for own in (fit.profiles(), fit.sizes(), fit.parameters(), fit.coefficients()) for x in own if "low" in x
    ]
    assert "no intervals" in fit.report(tmp_path / "fit.html").read_text()


@pytest.mark.parametrize("name", ["mixture_fit", "hmm_fit"])
def test_an_older_fit_gives_what_it_can(name):
    fit = suite.load(FOLDER / f"{name}.suite")
    assert fit.aic < fit.bic and len(fit.profiles()) and fit.plot_profiles().axes and fit.plot_bic().axes
    assert len(fit.dwell_times() if name == "hmm_fit" else fit.sizes()) == 2
    absent = [lambda: fit.entropy, lambda: fit.icl, fit.posterior]
    for call in absent + ([fit.sizes, fit.plot_residuals] if name == "hmm_fit" else []):
        with pytest.raises(NotApplicable, match="start=fit"):
            call()


def test_a_wide_fit_shows_its_most_telling_columns_and_says_so():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 100))).add_prefix("g")
    table.loc[:99, ["g70", "g80"]] += [30, 20]
    fit = em.fit_mixture(table, 2, covariance="diagonal", rng=0)
    axis, lines = fit.plot_profiles().axes[0], repr(fit).splitlines()[1:]
    assert axis.get_title() == "The 24 most telling of 100 columns" and axis.get_yticklabels()[0].get_text() == "g70"
    assert len(lines) < 25 and max(map(len, lines)) <= 120 and "g80 mean" in repr(fit)


def test_unsound_candidates_are_crossed(apart):
    candidates = pd.concat([own := apart[0].candidates, own.assign(k=3, sound=False)])
    lines = {x.get_label(): x for x in replace(apart[0], candidates=candidates).plot_bic().axes[0].lines}
    assert {"BIC", "AIC", "ICL"} < set(lines) and set(lines["not sound"].get_xdata()) == {3}


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.integers(-30, 30))
def test_an_interval_in_words_keeps_the_digits_that_matter(middle, width, power):
    values = np.array([middle, middle - width, middle + width]) * 10.0**power
    (text,) = intervals.worded(values[:, None])
    read = [float(x.strip("()").replace(",", "")) for x in text.split() if x != "to"]
    assert read == pytest.approx(values, abs=0.11 * width * 10.0**power, rel=0)


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=30))
def test_spells_are_the_runs_within_sequences(steps):
    path, first = map(np.array, zip(*steps, strict=True))
    first[0] = True
    runs = [(key[1], len([*run])) for key, run in itertools.groupby(zip(first.cumsum(), path, strict=True))]
    lengths = [[n for state, n in runs if state == j] for j in range(3)]
    assert dwelling.spells_of(path, first, 3).T.tolist() == [[len(x), sum(x), max(x, default=0)] for x in lengths]


@pytest.mark.parametrize(
    ("moves", "shares"),
    [
        ([[0.9, 0.1, 0], [0.2, 0.8, 0], [0.5, 0.5, 0]], [2 / 3, 1 / 3, 0]),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.25, 0.75]),
    ],
)
def test_long_run_shares_of_chains_that_mix_cycle_or_absorb(moves, shares):
    assert dwelling.long_run(np.eye(3)[0], np.array(moves, float)) == pytest.approx(shares, abs=1e-5)


def test_a_state_that_is_never_left_has_an_infinite_stay(tmp_path):
    series = np.random.default_rng(0).normal(np.repeat([0, 20], [40, 60]))
    start = {"initial": [1, 0], "transitions": [[0.9, 0.1], [0, 1]], "means": [0, 20]}
    found = (fit := em.fit_hmm(series, start=start, rng=0)).dwell_times()
    assert found["expected stay"].tolist() == pytest.approx([40, np.inf]) and found["longest spell"].tolist() == [
        40,
        60,
    ]
    assert found["expected stay low"][0] < 40 < found["expected stay high"][0] and np.isinf(
        found["expected stay low"][1]
    )
    assert found["long-run share"].tolist() == [0, 1] and "never left" in fit.report(tmp_path / "fit.html").read_text()


def test_residuals_are_the_normal_scores_of_the_predictions():
    table = TRUTH.sample(30, sequences=2, rng=0).assign(push=np.random.default_rng(0).normal(size=60))
    table.loc[7, "value"] = np.nan
    fit = em.fit_hmm(table, 2, columns="value", sequence="sequence", covariates="push", rng=0)
    model, scores = fit.model, []
    for t in table.index.drop(7):
        # A state's predicted probability is its filtered one at a step with nothing observed.
        chances = model.filter(table.assign(value=table["value"].where(table.index != t))).loc[t]
        below = stats.norm(model.means[:, 0], np.sqrt(model.covariances[:, 0, 0])).cdf(table["value"][t])
        scores.append(stats.norm.ppf(chances @ below))
    assert fit.residuals["value"]["ordered"] == pytest.approx(sorted(scores))
    scores = pd.Series(scores, table.index.drop(7)).reindex(table.index)
    lagged = scores * scores.groupby(table["sequence"]).shift(2)
    assert fit.residuals["value"]["correlations"][1] == pytest.approx(lagged.mean() / (scores**2).mean())


@fails_when(lambda patch: patch.setattr(residuals, "ALPHA", 1.5))
def test_the_residual_check_rarely_fails_a_right_model():
    assert np.mean([false_alarms(name, 200, 20) for name in RIGHT]) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 80)


@pytest.mark.parametrize("name", WRONG)
def test_the_residual_check_catches_a_wrong_model(name):
    assert catches(name, 1000, 3) == 1


@fails_when(lambda patch: patch.setitem(residuals.SLIGHT, "correlation", 0))
def test_a_trivial_departure_passes_however_long_the_series():
    noise = np.random.default_rng(0).normal(size=100_001)
    assert check_of(em.fit_hmm(noise[1:] + 0.03 * noise[:-1], 1, rng=0)).passed


def test_a_long_series_is_drawn_whole_on_its_dates_from_a_bounded_amount(tmp_path):
    series = TRUTH.sample(100_000, rng=0)["value"].set_axis(pd.date_range("2001", periods=100_000, freq="h"))
    series.iloc[[77_777, 5]] = 17, np.nan
    fit = em.fit_hmm(series, start=TRUTH, rng=0)
    fit = replace(fit, model=replace(fit.model, uncertainty=None))
    fit.save(tmp_path / "fit.suite")
    axis = suite.load(tmp_path / "fit.suite").plot().axes[0]
    assert [num2date(x).year for x in axis.get_xlim()] == [2000, 2012] and axis.dataLim.y1 == series.max()
    assert (tmp_path / "fit.suite").stat().st_size < 100_000


@pytest.mark.parametrize(("count", "steps"), [(2, 4000), (7, 10), (500, 10)])
@pytest.mark.parametrize("spacing", [0, 10_000])
def test_several_sequences_are_drawn_by_name(count, steps, spacing):
    table = TRUTH.sample(steps, sequences=count, rng=0)[: 1 - steps if count == 7 else None]
    table = table.assign(step=table["step"] + spacing * table["sequence"], mode=table["state"].map({0: "a", 1: "b"}))
    fit = em.fit_hmm(table, 2, columns=["value", "mode"], sequence="sequence", time="step", restarts=2, rng=0)
    titles = [axis.get_title("left") for axis in fit.plot().axes]
    assert {"sequence 0", f"sequence {count - 1}"} <= set(titles) and (count < 5 or f"the {count} seq" in titles[-2])
    assert count < 500 or fit.excerpt["carpet"]["counts"].sum(axis=0).tolist() == fit.spells[1].tolist()


def test_an_index_that_runs_backwards_gets_a_caution():
    series = TRUTH.sample(50, rng=0)["value"].set_axis(pd.date_range("2020", periods=50))
    assert "sort_index" in check_of(em.fit_hmm(series.sample(frac=1, random_state=0), 2, rng=0), "order").message


@pytest.mark.parametrize(
    ("recipe", "file", "figures"),
    [
        ("rater_agreement", "tables/carcinoma.csv", ["3 components", "-293.705"]),
        ("survey_classes", "tables/election.csv.gz", ["-16,714.66 on 1,311", "-16,222.32", "on 1,300 rows"]),
        ("yearly_counts", "em/earthquakes.csv", ["3 states", "is -328.527"]),
    ],
)
def test_a_recipe_gives_the_published_fit(recipe, file, figures, shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [recipe, str(shared / "data" / file)])
    runpy.run_path(str(ROOT / "recipes" / f"{recipe}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert all(figure in printed for figure in figures) and (tmp_path / f"{recipe}.html").exists()


def test_ratings_are_stacked_on_one_scale_whatever_the_order_of_their_categories():
    scale, shares = ["1 low", "2 middle", "3 high"], np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
    tables = {f"q{at}": pd.DataFrame(shares, columns=scale).iloc[:, np.roll([0, 1, 2], at)] for at in range(4)}
    table = em.Mixture.of([0.5, 0.5], probabilities=tables).sample(600, rng=0).drop(columns="component")
    fit = em.fit_mixture(table, 2, rng=0)
    assert len({tuple(x) for x in fit.model.probabilities.values()}) == 3
    (axis,) = fit.plot_profiles().axes
    assert [bars.get_label() for bars in axis.containers] == scale
    lows = np.ravel([x["1 low"] for x in fit.model.probabilities.values()])
    np.testing.assert_allclose([bar.get_width() for bar in axis.containers[0]], lows)


def test_a_category_that_no_row_has_is_no_parameter():
    answers = {f"q{at}": pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["no", "yes"]) for at in range(4)}
    table = em.Mixture.of([0.5, 0.5], probabilities=answers).sample(300, rng=0).drop(columns="component")
    fit = em.fit_mixture(table.assign(q0=table["q0"].cat.add_categories("refused")), 2, rng=0)
    assert fit.model.parameter_count == 1 + 2 * 4
    assert fit.bic == pytest.approx(em.fit_mixture(table, 2, rng=0).bic)


def test_each_scale_gets_its_own_stacks():
    shares, scales = [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], (["1", "2", "3"], ["agree", "disagree", "unsure"])
    tables = {f"q{at}": pd.DataFrame(shares, columns=scales[at % 2]) for at in range(6)}
    table = em.Mixture.of([0.5, 0.5], probabilities=tables).sample(300, rng=0).drop(columns="component")
    axes = em.fit_mixture(table, 2, rng=0).plot_profiles().axes
    assert [[bars.get_label() for bars in axis.containers] for axis in axes] == list(scales)


@pytest.mark.parametrize(("empty", "passed"), [(10, True), (100, False)])
def test_losing_many_rows_to_a_covariate_is_a_caution(empty, passed):
    table = em.Mixture.of([0.5, 0.5], means=[0, 9], covariances=[1, 1]).sample(200, rng=0)[["value"]]
    table["age"] = np.where(table.index < empty, np.nan, np.random.default_rng(0).normal(size=200))
    check = check_of(em.fit_mixture(table, 2, covariates="age", rng=0), "rows")
    assert check.passed == passed and "'age'" in check.message
