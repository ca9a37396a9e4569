"""Linear Gaussian networks, against closed forms, direct optimisation and pgmpy."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import optimize, stats

import suite
from suite import NotApplicable, SuiteError, TooLarge, graphs
from suite.core.quiet import quiet
from suite.graphs.gaussian import fitting, information
from suite.graphs.gaussian.reading import read_measurements
from suite.graphs.inference.exact import shapley
from tests.commands import data, run
from tests.graphs.enumeration import SEEDS
from tests.graphs.linear import CONFOUNDED, conditional, coverage, cpds_of, fitted, joint, random_cpds, simulated

NET = graphs.GaussianNetwork(CONFOUNDED)
ROWS, HOLES = simulated(CONFOUNDED, 300, 0), simulated(CONFOUNDED, 300, 1, empty=0.25)


def figures(network):
    return network.summary()[["estimate", "low", "high"]].to_numpy()


def failed(network):
    return {check.name: check.message for check in network.checks if not check.passed}


def density(cpds, rows):
    """Each row's log density, from the covariance of its filled cells."""
    (mean, covariance), values = map(np.asarray, joint(cpds)), rows[list(cpds)].to_numpy()
    logs = np.zeros(len(rows))
    for seen in np.unique(filled := ~np.isnan(values), axis=0):
        if seen.any():
            alike = (filled == seen).all(axis=1)
            logs[alike] = stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(
                values[alike][:, seen]
            )
    return logs


@pytest.mark.parametrize("engine", ["compiled", "pgmpy"])
@given(seed=SEEDS)
def test_conditionals_follow_the_closed_form(engine, seed):
    cpds, rng = random_cpds(seed), np.random.default_rng(seed)
    roles = dict(zip(cpds, rng.integers(4, size=len(cpds)), strict=True))
    evidence, do = ({name: rng.normal() for name in cpds if roles[name] == role} for role in (0, 1))
    asked = rng.permutation(list(cpds))[: rng.integers(1, len(cpds) + 1)].tolist()
    answer, (mean, covariance) = (
        graphs.GaussianNetwork(cpds).query(asked, evidence, do=do, engine=engine),
        conditional(cpds, evidence, do),
    )
    assert answer.mean.to_numpy() == pytest.approx(mean[asked].to_numpy(), abs=1e-10)
    assert answer.covariance.to_numpy() == pytest.approx(covariance.loc[asked, asked].to_numpy(), abs=1e-10)


@pytest.mark.parametrize("empty", [0, 0.25])
def test_units_and_offsets_change_nothing(empty):
    rows, units = simulated(CONFOUNDED, 300, 2, empty), pd.Series([1e-6, 1e9, 1, 1e-6], list(CONFOUNDED))
    plain, scaled = fitted(CONFOUNDED, rows), fitted(CONFOUNDED, rows * units + [0, 0, 1e9, 0])
    expected = plain.query("age", {"dose": 7, "pressure": 100}, engine="compiled").summary().to_numpy()
    for engine in ("compiled", "pgmpy"):
        answer = scaled.query("age", {"dose": 7e9, "pressure": 100e-6}, engine=engine)
        assert answer.summary().to_numpy() * 1e6 == pytest.approx(expected, rel=1e-4)
    assert scaled.cpd("dose").loc["age"].to_numpy() == pytest.approx(
        plain.cpd("dose").loc["age"].to_numpy() * 1e15, rel=1e-4
    )


def test_a_tiny_variance_keeps_its_digits_and_pgmpy_is_refused():
    network = graphs.GaussianNetwork({"x": {"sd": 1}, "y": {"slopes": {"x": 1}, "sd": 1e-9}})
    assert network.query("x", {"y": 0.5}).sd["x"] * 1e9 == pytest.approx(1)
    with pytest.raises(NotApplicable, match="rounding"):
        network.query("x", {"y": 0.5}, engine="pgmpy")


def test_the_fit_is_pgmpys_and_converts_both_ways():
    network = fitted(CONFOUNDED, ROWS)
    with quiet():
        theirs = type(network.to_pgmpy())(network.edges).fit(ROWS)
        assert network.log_likelihood(ROWS).sum() == pytest.approx(network.to_pgmpy().log_likelihood(ROWS))
    for name in CONFOUNDED:
        assert graphs.from_pgmpy(theirs).cpd(name)["estimate"].to_dict() == pytest.approx(
            network.cpd(name)["estimate"].to_dict()
        )
    assert graphs.from_pgmpy(NET.to_pgmpy()).summary().equals(NET.summary())


def test_intervals_are_those_of_least_squares():
    rows = ROWS[:12]
    line, table = stats.linregress(rows["age"], rows["dose"]), fitted(CONFOUNDED, rows).cpd("dose", 0.9)
    ends = np.array([0, *stats.t(10).interval(0.9)])
    assert table.loc["age"].to_numpy() == pytest.approx(line.slope + ends * line.stderr)
    assert table.loc["(intercept)"].to_numpy() == pytest.approx(line.intercept + ends * line.intercept_stderr)
    squares = ((rows["dose"] - line.intercept - line.slope * rows["age"]) ** 2).sum()
    assert table.loc["(sd)"].to_numpy() ** 2 == pytest.approx(
        squares / np.array([10, *stats.chi2(10).isf([0.05, 0.95])])
    )


def test_em_finds_the_top_of_the_likelihood_and_its_curvature():
    cpds = {"x": {"intercept": 2, "sd": 1}, "y": {"slopes": {"x": 1}, "sd": 1}, "z": {"slopes": {"y": -1}, "sd": 2}}
    rows = simulated(cpds, 2000, 0, empty=0.2)
    rows.loc[rows["x"] > 2, "y"] = np.nan  # Dropping such rows would bias x.

    def loss(p):
        terms = [({}, p[0], p[1]), ({"x": p[3]}, p[2], p[4]), ({"y": p[6]}, p[5], p[7])]
        return -density(
            {x: {"slopes": b, "intercept": a, "sd": s} for x, (b, a, s) in zip(cpds, terms, strict=True)}, rows
        ).sum()

    table = fitted(cpds, rows, tol=1e-12).summary()
    ours, steps = table["estimate"].to_numpy(), 1e-3 * np.eye(8)
    curvature = (
        np.array(
            [optimize.approx_fprime(ours + x, loss, 1e-5) - optimize.approx_fprime(ours - x, loss, 1e-5) for x in steps]
        )
        / 2e-3
    )
    errors = np.sqrt(np.linalg.inv(curvature).diagonal())
    # The unbiased sds are a little above the likeliest, and the t intervals a little wider.
    assert (abs(np.linalg.solve(curvature, optimize.approx_fprime(ours, loss, 1e-7))) < 0.1 * errors).all()
    assert ((table["high"] - table["low"]) / 2 / 1.96).to_numpy() == pytest.approx(errors, rel=0.02)


@pytest.mark.parametrize("empty", [0, 0.3])
def test_intervals_cover_the_truth(empty):
    """The benchmark has more trials."""
    effect, terms = coverage(trials := 60, 100, empty)
    assert (
        effect > 0.95 - 3 * (0.95 * 0.05 / trials) ** 0.5 and abs(terms - 0.95) < 3 * (0.95 * 0.05 / trials / 6) ** 0.5
    )


def test_past_the_limit_of_work_intervals_are_wider_and_say_so(monkeypatch):
    exact = fitted(CONFOUNDED, HOLES).summary()
    monkeypatch.setattr(information, "MOST_WORK", 0)
    table = (network := fitted(CONFOUNDED, HOLES)).summary()
    ratios = (table["high"] - table["low"]) / (exact["high"] - exact["low"])
    assert ratios.between(0.98, 1.6).all() and any("so it is wide" in check.message for check in network.checks)


def test_columns_that_never_meet_get_no_interval():
    rows = ROWS[["age", "dose"]].mask(np.arange(600).reshape(-1, 2) % 4 % 3 == 0)
    network = graphs.fit([("age", "dose")], rows, kind="gaussian")
    assert "'dose'" in failed(network)["rows"] and np.isinf(network.cpd("dose").loc["age", "high"])
    with pytest.raises(NotApplicable, match="no posterior"):
        network.effect("age", "dose")


@pytest.mark.parametrize("rows", [ROWS, HOLES], ids=["whole", "holes"])
def test_updates_weights_files_and_partitions_give_one_fit(rows, tmp_path):
    import dask.dataframe as dd

    expected = pytest.approx(figures(fitted(CONFOUNDED, rows)), rel=1e-6)
    fitted(CONFOUNDED, rows[:100]).save(tmp_path / "first.suite")
    assert figures(suite.load(tmp_path / "first.suite").update(rows[100:299]).update(rows[299:])) == expected
    rows.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", na_rep="gone", index=False)
    assert figures(fitted(CONFOUNDED, tmp_path / "rows.csv", missing="gone")) == expected
    assert figures(fitted(CONFOUNDED, dd.from_pandas(rows, npartitions=2), max_iter=200)) == expected
    counts = np.arange(300) % 3
    repeated = figures(fitted(CONFOUNDED, rows.loc[rows.index.repeat(counts)]))
    assert figures(fitted(CONFOUNDED, rows, weights=counts)) == pytest.approx(repeated, rel=1e-6)


@settings(max_examples=12)
@given(SEEDS)
def test_rows_with_any_empty_cells_follow_the_closed_form(seed):
    cpds = random_cpds(seed, 6)
    network, rows = graphs.GaussianNetwork(cpds), simulated(cpds, 8, seed, empty=0.4).set_axis(list("hgfedcba"))
    rows = pd.concat([rows, rows.iloc[[0] * 400] + np.arange(400)[:, None] / 400]).assign(v1=np.nan)
    table = rows.drop(columns="v1").assign(note="kept")
    assert network.log_likelihood(table).to_numpy() == pytest.approx(density(cpds, rows))
    found, filled = network.predict_interval(table, "v0"), network.impute(table)
    assert found.index.equals(table.index) and filled.where(table.notna()).equals(table)
    for at in [*range(8), 407]:
        mean, covariance = conditional(cpds, rows.iloc[at].drop("v0").dropna().to_dict())
        assert found.iloc[at, :2].tolist() == pytest.approx([mean["v0"], covariance.loc["v0", "v0"] ** 0.5])
        mean, _ = conditional(cpds, rows.iloc[at].dropna().to_dict())
        assert filled.iloc[at, :-1].to_dict() == pytest.approx(mean.drop("v1").to_dict())


def test_a_wide_network_fills_rows_and_the_limit_is_refused():
    cpds = random_cpds(0, 250)
    rows = simulated(cpds, 3, 0, empty=0.1)
    assert graphs.GaussianNetwork(cpds).log_likelihood(rows).to_numpy() == pytest.approx(density(cpds, rows))
    with pytest.raises(TooLarge, match="1,000"):
        graphs.GaussianNetwork({at: {"sd": 1} for at in range(1001)})


def agree(draws, mean, covariance):
    names = list(draws)
    sds = np.sqrt(np.diag(covariance.loc[names, names]).clip(0))
    assert (abs(draws.mean() - mean[names]) <= 4 * sds / len(draws) ** 0.5 + 1e-9).all()
    assert (
        abs(draws.cov() - covariance.loc[names, names]) <= 4 * np.outer(sds, sds) * (2 / len(draws)) ** 0.5 + 1e-9
    ).all(axis=None)


@pytest.mark.parametrize(
    ("evidence", "do"), [({}, {}), ({"pressure": 90}, {}), ({}, {"dose": 2}), ({"pressure": 90}, {"dose": 2})]
)
def test_samples_have_the_conditionals_moments(evidence, do):
    draws = NET.sample(20_000, evidence, do=do, rng=0).to_frame()
    agree(draws, *conditional(CONFOUNDED, evidence, do))
    assert draws.equals(NET.sample(20_000, evidence, do=do, rng=0).to_frame())


def test_imputed_draws_are_joint_and_allow_for_the_coefficients():
    rows = pd.DataFrame({"age": np.nan, "dose": np.nan, "pressure": [90.0] * 20_000})
    agree(NET.impute(rows, draws=2, rng=0)[1], *conditional(CONFOUNDED, {"pressure": 90}))
    network = fitted(CONFOUNDED, ROWS[:25])
    means = [x["age"].mean() for x in network.impute(rows[["age"]][:2000], draws=100, rng=0)]
    assert np.std(means) == pytest.approx(ROWS["age"][:25].sem() * (24 / 22) ** 0.5, rel=4 / 200**0.5)


def test_imputing_a_file_keeps_its_other_cells(tmp_path):
    (tmp_path / "rows.csv").write_text("id;Age;dose\n007;40,5;\n008;;7\n")
    filled = NET.impute(tmp_path / "rows.csv")
    assert filled.to_numpy().tolist() == [["007", 40.5, pytest.approx(5.05)], ["008", pytest.approx(55), 7]]
    assert list(filled) == ["id", "Age", "dose"]


def test_an_effect_sums_over_paths_and_agrees_with_do():
    network = fitted(CONFOUNDED, ROWS)
    draws = network.effect("dose", "pressure", treated=8, untreated=5, rng=0)["difference"]
    high, low = (conditional(cpds_of(network), {}, {"dose": x})[0]["pressure"] for x in (8, 5))
    assert abs(draws.mean() - (high - low)) < 4 * draws.std() / len(draws) ** 0.5
    assert not network.effect("pressure", "dose", rng=0)["difference"].any()


def test_findings_share_the_move_of_the_mean():
    evidence, do = {"pressure": 100, "age": 60}, {"level": 10}

    def mean(*names):
        return conditional(CONFOUNDED, {name: evidence[name] for name in names}, do)[0]["dose"]

    table = NET.explain("dose", evidence, do=do, engine="compiled").findings.set_index("variable")
    for one, other in itertools.permutations(evidence):
        gain = (mean(one) - mean() + mean(one, other) - mean(other)) / 2
        assert table.loc[one].tolist() == pytest.approx([evidence[one], mean(other), mean(one), gain])


def test_many_findings_get_estimates_near_the_exact_contributions(monkeypatch):
    network = graphs.GaussianNetwork(cpds := random_cpds(3, 10))
    evidence = simulated(cpds, 1, 0).iloc[0].drop("v2")
    exact = network.explain("v2", evidence, engine="compiled").findings.set_index("variable").sort_index()
    monkeypatch.setattr(shapley, "MOST_EXACT", 4)
    table = network.explain("v2", evidence, engine="compiled").findings.set_index("variable").sort_index()
    assert table[["without", "alone"]].to_numpy() == pytest.approx(exact[["without", "alone"]].to_numpy())
    assert table["contribution"].sum() == pytest.approx(exact["contribution"].sum())
    assert (abs(table["contribution"] - exact["contribution"]) <= 4 * table["error"] + 1e-9).all()


def test_em_settles_on_a_computed_column():
    rows = ROWS.assign(level=ROWS["age"] + ROWS["dose"]).mask(HOLES.isna())
    network = graphs.fit({"level": ["age", "dose"]}, rows, kind="gaussian")
    assert list(failed(network)) == ["exact columns"]
    assert network.cpd("level")["estimate"].tolist() == pytest.approx([0, 1, 1, 0], abs=1e-3)


def test_reading_every_column_leaves_out_what_is_no_measurement():
    days = pd.date_range("2024-01-01", periods=300)
    rows = ROWS.assign(id=range(300), day=days, ward=["a", "b", "c"] * 100, one=1.5, none=np.nan, w=2)
    found = read_measurements(rows, weights="w")
    assert found.names == tuple(CONFOUNDED) and (found.gathered().weights == 2).all()
    assert (found.gathered().values == ROWS.to_numpy().T).all()
    for note in ("'id' (an identifier)", "'day' (dates)", "'ward' (labels)", "'one' (constant)", "'none' (empty)"):
        assert note in found.checks[0].message


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda x, e: x + np.exp(e), "normal noise"),
        (lambda x, e: x + e**3, "normal noise"),
        (lambda x, e: x**2 + e, "straight lines"),
        (lambda x, e: x + e * np.exp(x / 2), "even spread"),
        (lambda x, e: 2 * x + 1, "exact columns"),
        (lambda x, e: x + e, None),
    ],
)
def test_checks_say_what_is_not_linear_gaussian(change, name):
    x, e = np.random.default_rng(0).normal(size=(2, 1000))
    found = failed(graphs.fit([("x", "y")], pd.DataFrame({"x": x, "y": change(x, e)}), kind="gaussian"))
    assert "'y'" in found[name] if name else not found


def test_real_tables(shared):
    sachs = pd.read_csv(shared / "data/tables/sachs_continuous.tsv.gz", sep="\t")
    network = graphs.fit([("raf", "mek")], sachs, kind="gaussian")
    for result in (network, network.marginals({"raf": 50}), network.sample(5), network.score(sachs, "mek")):
        assert "logarithms" in failed(result)["normal noise"]
    assert "'raf'" in failed(network.marginals({"raf": 1e6}))["range"]
    penguins = graphs.fit([], shared / "data/tables/penguins.csv", kind="gaussian")
    assert "'species' (labels)" in failed(penguins)["columns"] and penguins.estimation.rows == 344
    assert penguins.cpd("body_mass_g")["estimate"].tolist() == pytest.approx([4201.754, 801.9545])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(CONFOUNDED, ROWS.assign(age="old")), "'old' in column 'age'.*discrete kind"),
        (lambda: fitted(CONFOUNDED, ROWS.assign(age=0.1)), "'age' is always 0.1"),
        (lambda: fitted(CONFOUNDED, ROWS.assign(level=2 * ROWS["dose"])), "parents 'dose', 'level' of 'pressure'"),
        (lambda: fitted(CONFOUNDED, ROWS[:4]), "'pressure' is filled in 4 .* at least 5"),
        (lambda: fitted(CONFOUNDED, ROWS.assign(age=np.inf)), "finite"),
        (lambda: fitted(CONFOUNDED, ROWS, weights=np.zeros(300)), "weight of 0"),
        (lambda: fitted(CONFOUNDED, ROWS, strength=2), "kind='discrete'"),
        (lambda: graphs.fit([], ROWS, kind="gausian"), "Did you mean 'gaussian'"),
        (lambda: graphs.GaussianNetwork({"a": {"sd": 0}}), "above 0"),
        (lambda: graphs.GaussianNetwork({"a": {"sd": 1, "mean": 2}}), "Unknown term 'mean'"),
        (lambda: graphs.GaussianNetwork({"a": {"sd": 1, "slopes": {"b": 1}}}), "Unknown parent 'b'"),
        (lambda: graphs.GaussianNetwork({"a": {"sd": 1, "slopes": {"a": 1}}}), "cycle"),
        (lambda: NET.query("age", {"dose": "high"}), "finite number, not 'high'"),
        (lambda: NET.query("age", {"dose": 1}, do={"dose": 2}), "both"),
        (lambda: NET.predict(ROWS[["age"]], "age"), "own column"),
        (lambda: NET.effect("dose", "pressure"), "fixed numbers"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_an_update_is_refused_where_the_earlier_gaps_were_not_kept(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_KEPT_CELLS", 10)
    with pytest.raises(TooLarge, match="weren't kept"):
        fitted(CONFOUNDED, HOLES).update(ROWS)


def test_a_structures_loose_edges_and_the_graph_are_kept(tmp_path):
    structure = SimpleNamespace(parents=NET.parents, undetermined=[("age", "dose")])
    graphs.fit(structure, ROWS, kind="gaussian").update(ROWS).save(tmp_path / "net.suite")
    network = suite.load(tmp_path / "net.suite")
    assert network.undetermined == (("age", "dose"),) and network.markov_blanket("level") == ["age", "dose", "pressure"]
    assert network.d_separated("age", "level", "dose") and not network.d_separated("age", "level", ["dose", "pressure"])


def test_the_commands(tmp_path):
    NET.save(file := tmp_path / "net.suite")
    HOLES.to_csv(table := tmp_path / "rows.csv", index_label="id")
    answer = data("query", file, "age", "--given", "dose=7", "--level", "0.5")
    assert [answer["summary"][0][x] for x in ("low", "high")] == pytest.approx(stats.norm(55, 50**0.5).interval(0.5))
    assert answer["findings"][0]["contribution"] == pytest.approx(5)
    assert data("query", file)["covariance"] == pytest.approx(joint(CONFOUNDED)[1].to_numpy())
    assert "--map can't be used" in run("query", file, "--map").err
    (totals,) = data("predict", file, table, "--target", "age", "--out", tmp_path / "out.csv")["summary"]
    out = pd.read_csv(tmp_path / "out.csv")
    assert out["predicted age"].to_numpy() == pytest.approx(NET.predict(HOLES, "age").to_numpy())
    assert totals["rmse"] == pytest.approx(((out["predicted age"] - out["age"]) ** 2).mean() ** 0.5)
    code = f"import sys; from tests.commands import run; print(run('query', r'{file}', 'age').code, *sys.modules)"
    status, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert status == "0" and not {"pgmpy", "numba", "matplotlib"} & {*modules}


def test_a_learned_structure_reports_saves_and_fits_as_gaussian(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc")).assign(town="Ayr", spare=1.5)
    rows["c"] += 2 * rows["a"] - rows["b"]
    found = graphs.learn_structure(rows, kind="gaussian", exclude="spare", bootstrap=5)
    found.save(tmp_path / "found.suite")
    assert found.edges == [("a", "c"), ("b", "c")] and not found.bins and found.report(tmp_path / "x.html").exists()
    effect = suite.load(tmp_path / "found.suite").fit(rows).effect("a", "c", rng=0)
    assert effect["difference"].mean() == pytest.approx(2, abs=4 / 2000**0.5) and all(x.passed for x in effect.checks)
    with pytest.raises(SuiteError, match="Unknown column 'town'.*Left out: 'town'"):
        graphs.learn_structure(rows, kind="gaussian", required=[("town", "c")])
