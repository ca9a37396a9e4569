import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import suite
from suite import SuiteError, em
from suite.core.em import PLAIN_ITER
from suite.core.parts import Parts
from suite.data.table.reading import read
from suite.em import mixture_fit
from suite.em.families import densities
from suite.em.rows import data_summary
from tests.commands import data, run
from tests.em.test_properties import FORMS, table_of


def failed(fit):
    return {check.name: check.message for check in fit.checks if not check.passed}


def agrees(fit, expected):
    assert fit.converged and not failed(fit)
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-4)
    for name, key in (("weights", "weights"), ("means", "means"), ("covariances", "cov")):
        assert getattr(fit.model, name) == pytest.approx(np.array(expected[key]), rel=2e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("key", "columns"), [("2d_k2_full", None), ("waiting_k2", "waiting"), ("eruptions_k2", "Eruptions")]
)
def test_old_faithful(shared, em_reference, key, columns):
    fit = em.fit_mixture(shared / "data/em/faithful.csv", k=2, columns=columns, rng=0)
    agrees(fit, em_reference["gmm"][f"faithful_{key}"])


def test_iris_from_its_species_and_from_the_defaults(shared, em_reference):
    iris, expected = pd.read_csv(shared / "data/em/iris.csv"), em_reference["gmm"]["iris_k3_full"]
    agrees(em.fit_mixture(iris, start="Species", rng=0), expected)
    agrees(em.fit_mixture(iris.iloc[:, :4].to_numpy(), 3, start=np.repeat([0, 1, 2], 50), rng=0), expected)
    agrees(em.fit_mixture(iris.iloc[:, :4], 3, rng=0), expected)


def test_any_seed_and_any_unit(faithful):
    assert {round(em.fit_mixture(faithful, 2, rng=seed).log_likelihood, 3) for seed in range(10)} == {-1130.264}
    means = em.fit_mixture(faithful["waiting"] * 1e-4, 2, rng=0).model.means
    assert means.ravel() == pytest.approx([54.6e-4, 80.1e-4], rel=1e-3)


def test_a_collapse_is_reported_and_the_model_stays_usable(faithful):
    x = np.append(faithful["waiting"], 200)
    fit = em.fit_mixture(x, 3, rng=0)
    assert "Component 2 has collapsed" in failed(fit)["collapse"] and "collapsed" in repr(fit)
    assert fit.model.means.ravel() == pytest.approx([54.6, 80.1, 200], abs=0.05)
    assert np.allclose(fit.model.responsibilities([*x, 150, 1e6]).sum(axis=1), 1)


def test_distant_clusters_keep_their_own_spread():
    x = np.random.default_rng(0).normal([0, 1e6], 1, (200, 2))
    assert em.fit_mixture(x.ravel(), 2, rng=0).model.covariances.ravel() == pytest.approx(x.var(axis=0))


def test_one_iteration_is_not_convergence(faithful):
    fit = em.fit_mixture(faithful, 2, max_iter=1, rng=0)
    assert not fit.converged and len(fit.history) == 2 and "max_iter" in fit.message


def test_a_far_point_has_a_finite_likelihood():
    model = em.Mixture.of([0.5, 0.5], means=[-1, 0], covariances=[1, 1])
    assert model.log_density([47.0]).item() == pytest.approx(special.logsumexp(stats.norm.logpdf([48, 47]), b=0.5))
    x = np.append(np.random.default_rng(0).normal(size=5000), 47)
    assert em.fit_mixture(x, 1).log_likelihood == pytest.approx(stats.norm.logpdf(x, x.mean(), x.std()).sum())


def test_float32_with_a_large_offset():
    x = (1e4 + np.random.default_rng(0).normal([0, 5], 0.1**0.5, (1000, 2)).ravel()).astype(np.float32)
    single, double = (em.fit_mixture(values, 2, rng=0).model.covariances for values in (x, x.astype(float)))
    assert np.array_equal(single, double)
    assert single.ravel() == pytest.approx([x[0::2].astype(float).var(), x[1::2].astype(float).var()])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [1, 4, 9])
@pytest.mark.filterwarnings("ignore:Best performing")
def test_steps_equal_scikit_learns(form, d):
    from sklearn.mixture import GaussianMixture

    stream = np.random.default_rng(d)
    x = stats.zscore(stream.normal(size=(700, d)) @ stream.normal(size=(d, d)) + 3 * stream.integers(3, size=(700, 1)))
    ones = {"full": [np.eye(d)] * 3, "tied": np.eye(d), "diagonal": np.ones((3, d)), "spherical": np.ones(3)}[form]
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": x[:3], "precisions_init": ones, "init_params": "random"}
    peer = GaussianMixture(3, covariance_type=form.replace("onal", ""), reg_covar=0, max_iter=3, tol=0, **start).fit(x)
    start = {"weights": [0.2, 0.3, 0.5], "means": x[:3], "covariances": [np.eye(d)] * 3}
    fit = em.fit_mixture(x, covariance=form, start=start, max_iter=3, rng=0)
    assert np.allclose(fit.model.responsibilities(x), peer.predict_proba(x))
    assert np.allclose(fit.model.density(x), np.exp(peer.score_samples(x)), atol=0)
    assert np.array_equal(fit.model.labels(x), peer.predict(x)) and fit.bic == pytest.approx(peer.bic(x))


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_empty_cells_are_marginalised(form):
    stream = np.random.default_rng(0)
    x = stream.normal(size=(150, 5)) @ stream.normal(size=(5, 5)) + 4 * stream.integers(2, size=(150, 1))
    x[stream.random(x.shape) < 0.3] = x[0] = np.nan
    fit = em.fit_mixture(x, 2, covariance=form, restarts=1, max_iter=5, rng=0)
    model, expected = fit.model, [0.0]
    for row in x[1:]:
        seen = ~np.isnan(row)
        pairs = zip(model.means[:, seen], model.covariances[:, seen][:, :, seen], strict=True)
        logs = [stats.multivariate_normal.logpdf(row[seen], *pair) if seen.any() else 0 for pair in pairs]
        expected.append(special.logsumexp(logs, b=model.weights))
    assert np.allclose(model.log_density(x), expected) and fit.log_likelihood == pytest.approx(sum(expected))
    assert np.allclose(model.responsibilities(x).iloc[0], model.weights)
    assert fit.rows == (~np.isnan(x)).any(axis=1).sum()


def test_with_empty_cells_the_fit_is_the_closed_form():
    stream = np.random.default_rng(0)
    x = stream.normal(size=(300, 3)) @ [[1, 2, -1], [0, 1, 1], [0, 0, 1]]
    seen = x[:, 0] < 0.5
    slopes, intercepts = np.polyfit(x[seen, 0], x[seen, 1:], 1)
    residuals = np.cov((x[seen, 1:] - np.outer(x[seen, 0], slopes)).T, bias=True)
    x[~seen, 1:] = np.nan
    model = em.fit_mixture(x, 1, tol=1e-14).model
    assert model.means[0, 1:] == pytest.approx(intercepts + slopes * x[:, 0].mean(), abs=1e-5)
    assert model.covariances[0, 1:, 1:] == pytest.approx(residuals + np.outer(slopes, slopes) * x[:, 0].var(), abs=1e-4)


def test_weights_equal_repeated_rows():
    table, times = table_of(0, 0.1), np.random.default_rng(0).integers(4, size=120)
    options = {"columns": ["x", "y", "n", "a"], "counts": "n", "max_iter": 4}
    start = em.fit_mixture(table, 2, rng=0, **options)
    weighted = em.fit_mixture(table, weights=times, start=start, **options)
    repeated = em.fit_mixture(table.loc[table.index.repeat(times)], start=start, **options)
    assert np.allclose(weighted.history, repeated.history) and weighted.bic == pytest.approx(repeated.bic)
    assert np.allclose(weighted.model.covariances, repeated.model.covariances)


def test_latent_classes_reach_the_maximum_that_an_optimiser_finds():
    tables = {name: [[0.9, 0.1], [0.25, 0.75]] for name in "abcd"}
    table = em.Mixture.of([0.7, 0.3], probabilities=tables).sample(600, rng=0)[list("abcd")].astype(float)
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.1)

    def loss(logits):
        weight, chances = special.expit(logits[0]), special.expit(logits[1:]).reshape(2, 1, 4)
        cells = np.where(table.isna(), 1, np.where(table == 1, chances, 1 - chances))
        return -np.log([weight, 1 - weight] @ cells.prod(axis=2)).sum()

    best, fit = optimize.minimize(loss, [0] + [-1] * 4 + [1] * 4), em.fit_mixture(table, 2, rng=0)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4) and fit.model.parameter_count == 9
    assert fit.model.probabilities["a"]["1"].tolist() == pytest.approx(special.expit(best.x[[1, 5]]), abs=1e-3)
    assert "identifiability" in failed(em.fit_mixture(table[["a", "b"]], 2, rng=0))


def test_bic_finds_k_and_says_when_the_range_is_too_short():
    x = em.Mixture.of([0.5, 0.3, 0.2], means=[0, 6, 14], covariances=[1, 1, 2]).sample(400, rng=0)["value"]
    fit = em.fit_mixture(x, range(1, 5), restarts=3, rng=0)
    assert fit.model.k == 3 and fit.bic == fit.candidates["bic"].min() and not failed(fit)
    assert "widen" in failed(em.fit_mixture(x, [1, 2], rng=0))["choice of k"]


def test_leaps_reach_the_same_maximum_sooner(monkeypatch):
    x = em.Mixture.of([0.3, 0.7], means=[0, 1.5], covariances=[1, 1]).sample(2000, rng=0)["value"]
    fast = em.fit_mixture(x, start={"means": [-1, 3]}, rng=0)
    monkeypatch.setattr("suite.em.search.restarts.leap", None)
    plain = em.fit_mixture(x, start={"means": [-1, 3]}, max_iter=20_000, rng=0)
    assert fast.converged and plain.converged and 3 * (len(fast.history) - PLAIN_ITER) < len(plain.history) - PLAIN_ITER
    assert np.diff(fast.history).min() >= 0 and fast.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)


def test_merged_and_empty_components_are_reported(faithful):
    assert (
        "0 and 1 have merged"
        in failed(em.fit_mixture(faithful["waiting"], start={"means": [70, 70], "covariances": [9, 9]}, rng=0))[
            "merging"
        ]
    )
    assert "1 is empty" in failed(em.fit_mixture(faithful["waiting"], start={"means": [70, 1e5]}, rng=0))["collapse"]


def test_a_column_that_follows_from_others_is_reported():
    table = table_of(0, 0)[["x", "y"]]
    fit = em.fit_mixture(table.assign(total=table["x"] + table["y"]), 2, rng=0)
    assert fit.converged and "a combination of 'x', 'y', 'total'" in failed(fit)["collapse"]


def test_samples_follow_the_model():
    spread, n = np.array([[4, -1.5], [-1.5, 1]]), 40_000
    model = em.Mixture.of([0.75, 0.25], means=[[0, 1], [5, 6]], covariances=[spread, np.eye(2)], rates=[2, 9])
    drawn = model.sample(n, rng=0)
    first = drawn[drawn["component"] == 0]
    assert len(first) / n == pytest.approx(0.75, abs=4 * (0.75 * 0.25 / n) ** 0.5)
    assert first[["0", "1", "2"]].mean().tolist() == pytest.approx([0, 1, 2], abs=4 * 2 / len(first) ** 0.5)
    assert first[["0", "1"]].cov().to_numpy() == pytest.approx(spread, abs=4 * 4 * (2 / len(first)) ** 0.5)


def test_the_exponential_and_large_counts_are_accurate():
    logs = np.array([np.zeros(999), np.linspace(-499, 0, 999)])
    shares = logs.copy()
    assert np.allclose(densities.normalise(shares), special.logsumexp(logs, axis=0), rtol=0, atol=1e-15)
    assert np.allclose(shares, special.softmax(logs, axis=0), rtol=1e-12, atol=0)
    counts = [0, 5, 1023, 1024, 3000, 10**6]
    assert np.allclose(
        em.Mixture.of([1], rates=[1100]).log_density(counts), stats.poisson.logpmf(counts, 1100), rtol=1e-11
    )


@pytest.mark.parametrize("sample", [10_000, 100])
def test_parts_and_a_sample_for_the_starts_leave_the_fit_as_it_was(monkeypatch, sample):
    table = table_of(1, 0.1, rows=600).sort_values("a")
    options = {"k": 3, "columns": ["x", "y", "a"], "weights": "w", "restarts": 4, "rng": 0}
    whole = em.fit_mixture(table, **options)

    def in_parts(table, wanted, whole):
        return Parts([read(table.iloc[at : at + 200], wanted) for at in (0, 200, 400)])

    monkeypatch.setattr(mixture_fit, "read_parts", in_parts)
    monkeypatch.setattr(data_summary, "SAMPLE", sample)
    split = em.fit_mixture(table, **options)
    assert split.log_likelihood == pytest.approx(whole.log_likelihood, abs=1e-3)
    assert np.allclose(split.model.responsibilities(table), whole.model.responsibilities(table), atol=5e-3)


X = np.arange(30.0) ** 1.5


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [2, 3, 3, 2]}, {"k": 3}, "2 distinct rows in column 'x'"),
        ({"x": X, "c": 7}, {}, "'c' is constant"),
        ({"x": X, "c": "same"}, {}, "'c' is constant"),
        ({"x": X, "c": np.nan}, {}, "'c' is empty"),
        ({"x": [1, 2, np.inf]}, {}, "Row 2 of the table has inf in column 'x'"),
        ({"x": np.float32([1, 2, -np.inf])}, {}, "Row 2 of the table has -inf in column 'x'"),
        ({"x": [*map(str, X), "oops"]}, {}, "'oops' in column 'x'"),
        ({"x": X, "id": [f"u{i}" for i in range(30)]}, {"columns": ["x", "id"]}, "'id'.*identifier"),
        ({"x": X, "w": -X}, {"weights": "w"}, "Row 1 .* column 'w'.*weight"),
        ({"x": X, "w": 0}, {"weights": "w"}, "weight above 0"),
        ({"x": X}, {"weights": [1, 2]}, "each of 30 rows"),
        ({"x": X}, {"weights": X / X.sum(), "k": [1, 2]}, "BIC takes weights"),
        ({"x": X}, {"columns": "z"}, "Unknown column 'z'"),
        ({"x": X}, {"covariance": "round"}, "'spherical'"),
        ({"x": X}, {"k": 0}, "k must be"),
        ({"x": X}, {"k": None}, "Give k"),
        ({"x": X}, {"k": range(1, 10**9)}, "at most 200"),
        ({"x": X}, {"restarts": 0}, "restarts must be"),
        ({"x": X}, {"start": {"means": [1, 2, 3]}}, "start has 3"),
        ({"x": X}, {"start": {"covariances": [1, -1]}}, "positive definite"),
        ({"x": X}, {"start": {"weights": [0.5, 0.6]}}, "sum to 1"),
        ({"x": []}, {}, "no rows"),
    ],
)
def test_bad_input(columns, options, message):
    with pytest.raises(SuiteError, match=message):
        em.fit_mixture(pd.DataFrame(columns), **{"k": 2} | options)


def test_rows_with_no_answer_are_refused():
    model = em.Mixture.of([0.5, 0.5], probabilities={"c": pd.DataFrame({"a": [1, 1], "b": [0, 0]})})
    assert model.density(["a", "b"]).tolist() == [1, 0]
    for cells, message in ((["a", "b"], "Row 1 is impossible"), (["z"], "'z' in column 'c'")):
        with pytest.raises(SuiteError, match=message):
            model.labels(cells)


def test_the_command(tmp_path):
    table, file = table_of(0, 0.1, rows=300)[["x", "y", "a"]].rename(columns={"a": "<b>a"}), tmp_path / "in.csv"
    table.assign(cluster="=1+1").to_csv(file, index=False)
    columns = [part for name in table for part in ("--column", name)]
    files = ["--out", tmp_path / "out.csv", "--save", tmp_path / "fit.suite", "--report", tmp_path / "report.html"]
    found, fit = (
        data("cluster", file, "--k", "2-4", "--restarts", 3, *columns, *files),
        suite.load(tmp_path / "fit.suite"),
    )
    assert found["k"] == 3 and found["log_likelihood"] == pytest.approx(fit.model.log_density(table).sum())
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["cluster_new"].tolist() == fit.model.labels(table).tolist() and written["cluster"][0] == "'=1+1"
    assert "<b>a" not in (tmp_path / "report.html").read_text() and not fit.model.means.flags.writeable
    for arguments, message in (
        (["--k", "many"], "'many'"),
        ([], "'cluster' is constant"),
        (["--out", file], "already"),
    ):
        done = run("cluster", file, *arguments)
        assert done.code == 2 and message in done.err
