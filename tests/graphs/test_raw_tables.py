"""Measurements: how they are binned, and raw values wherever a state is taken. The tables are simulated."""

import itertools
import math
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

import suite
from suite import SuiteError, em, graphs
from suite.data.encoding.bins import Bins, bin_names, fine_edges
from suite.graphs.learning import binning
from suite.graphs.learning.records import Block
from tests.commands import data, run
from tests.graphs.enumeration import SEEDS
from tests.optional import optional


def patients(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    age, dose = rng.integers(18, 90, n), rng.lognormal(1, 0.6, n).round(2)
    ill = rng.random(n) < 0.1 + 0.4 * (age > 55)
    calm = rng.random(n) < np.where((dose > 2) & (dose <= 4), 0.8, 0.2)
    return pd.DataFrame({"age": age, "dose": dose, "ill": np.where(ill, "yes", "no"), "calm": np.where(calm, "y", "n")})


PATIENTS, EDGES = patients(), [("age", "ill"), ("dose", "calm")]
NET = graphs.fit(EDGES, PATIENTS)


def test_edges_fall_where_the_neighbour_changes():
    for net in (NET, graphs.learn_structure(PATIENTS).fit(PATIENTS)):
        assert net.skeleton() == {frozenset(edge) for edge in EDGES}
        assert net.bins["age"] == pytest.approx([55], abs=1) and net.bins["dose"] == pytest.approx([2, 4], abs=0.1)
    assert graphs.fit_markov(EDGES, PATIENTS).bins["age"] == pytest.approx([55], abs=1)


@given(SEEDS, st.integers(2, 4))
def test_the_bins_have_the_best_bic_of_all_bins(seed, most):
    """The variable is a child of one neighbour, and shares a child with another. Some cells are empty."""
    rng, n, fine = np.random.default_rng(seed), 400, 7
    parent, spouse = rng.integers(2, size=n), rng.integers(2, size=n)
    own = (rng.integers(fine, size=n) + parent * rng.integers(3, size=n)) % fine
    child = (rng.random(n) < rng.random((fine, 2))[own, spouse]).astype(int)
    codes = np.where(rng.random((4, n)) < 0.05, -1, [parent, own, spouse, child]).astype(np.int8)

    def bic(cuts):
        frame = pd.DataFrame(codes.T, columns=list("pxsc")).replace(-1, np.nan)
        frame["x"] = pd.cut(frame["x"], [-1, *cuts, fine], labels=False)

        def fit(names):
            whole = frame[list(names)].dropna()
            cells, given_ = (whole.groupby(list(x)).size() for x in (names, names[:-1]))
            return xlogy(cells, cells).sum() - xlogy(given_, given_).sum()

        return fit("xp") + fit("xsc") - (len(cuts) + 1) * (3 * math.log(n) / 2 + binning.CUT_PRICE)

    best = max((x for size in range(most) for x in itertools.combinations(range(fine - 1), size)), key=bic)
    found = binning.Binning(Block(codes, np.ones(n)), [2, fine, 2, 2], {1: most}).fit([(0, 1), (1, 2, 3)])[1]
    assert bic(found) == pytest.approx(bic(best)) if best else len(found) > 0


@given(SEEDS, st.sampled_from([1e-9, 1, 1e3, 1e12]), st.sampled_from([0, 1e6]), st.sampled_from([0, 0.5, 0.95]))
def test_fine_edges_part_the_values_and_survive_as_names(seed, unit, offset, zeros):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 5000)
    values = unit * (offset + rng.lognormal(size=size) * (rng.random(size) >= zeros))
    edges = fine_edges(values, np.ones(size), 20)
    bins = Bins.of(bin_names(edges))
    counts = np.bincount(bins.codes(values), minlength=len(edges) + 1)
    assert np.array_equal(bins.edges, edges) and counts.all() and len(counts) <= 45
    assert counts[1:].max(initial=0) <= max(3, 0.15 * (values > unit * offset).sum())


def test_independent_measurements_get_no_edges_from_their_bins():
    """Edges that were chosen to fit would make a pattern of chance, in the search and in the resamples."""
    tables = [pd.DataFrame(np.random.default_rng(seed).normal(size=(500, 6))) for seed in range(10)]
    assert sum(len(graphs.learn_structure(x).edges) for x in tables) <= 1
    confidence = graphs.learn_structure(tables[0], bootstrap=20).confidence
    assert confidence is None or not (confidence["confidence"] > 0.5).any()


def test_an_effect_that_comes_in_cycles_is_found():
    rng = np.random.default_rng(0)
    hour = rng.uniform(0, 48, 8000)
    busy = rng.random(8000) < 0.5 + 0.3 * np.sin(2 * np.pi * hour / 12)
    assert len(graphs.learn_structure(pd.DataFrame({"hour": hour, "busy": busy})).edges) == 1


def test_each_resample_learns_its_own_bins(monkeypatch):
    seen, follow = [], binning.Binning.follow

    def watched(self, edges, last):
        follow(self, edges, last)
        seen.extend([tuple(map(tuple, self.cuts.values()))] * last)

    monkeypatch.setattr(binning.Binning, "follow", watched)
    found = graphs.learn_structure(PATIENTS.head(600), bootstrap=6)
    assert len(seen) == 7 and len(set(seen)) > 2 and found.summary()["confidence"].min() > 0.8


def test_evidence_takes_raw_values_also_beyond_those_seen():
    edge, old = NET.bins["age"][0], PATIENTS[PATIENTS["age"] > NET.bins["age"][0]]
    wanted = ((old["ill"] == "yes").sum() + 1) / (len(old) + 2)
    for value in (edge + 0.5, 140, np.int64(80), "70", " 70,5", NET.states["age"][1]):
        assert NET.query("ill", {"age": value})["yes"] == pytest.approx(wanted)
    assert NET.query("ill", {"age": edge})["yes"] == NET.query("ill", {"age": -3})["yes"] < 0.2
    cases = pd.DataFrame({"age": [140, edge, None]})
    assert NET.predict_proba(cases, "ill")["yes"].tolist() == pytest.approx(
        [wanted, NET.query("ill", {"age": 20})["yes"], NET.query("ill")["yes"]]
    )
    for value, message in (("old", "Unknown state or number 'old'"), ("1,234", "decimal mark"), (True, "Unknown")):
        with pytest.raises(SuiteError, match=message):
            NET.query("ill", {"age": value})
    with pytest.raises(SuiteError, match="Row 1 .* 'old' in column 'age', which is not a number"):
        NET.predict_proba(pd.DataFrame({"age": ["3", "old"]}), "ill")


def test_a_column_may_mix_numbers_with_the_names_of_bins():
    drawn = NET.sample(50, rng=0).to_frame()
    mixed = drawn.astype(object).assign(age=[[20, x][at % 2] for at, x in enumerate(drawn["age"])])
    named = drawn.astype(str).assign(age=[[NET.states["age"][0], x][at % 2] for at, x in enumerate(drawn["age"])])
    assert NET.log_likelihood(mixed).equals(NET.log_likelihood(named))
    assert NET.update(drawn).experience.rows == 3050


def test_an_update_keeps_the_bins_and_equals_one_fit():
    later = patients(500, 1).assign(age=lambda x: x["age"] * 2)
    updated, whole = NET.update(later), graphs.fit(NET, pd.concat([PATIENTS, later]))
    assert updated.states == NET.states and updated.kl_divergence(whole) < 1e-12


@pytest.mark.parametrize("suffix", ["suite", "bif", "xmlbif", "net", "xdsl"])
def test_bins_stay_in_a_saved_model_and_the_rows_do_not(suffix, tmp_path):
    (NET.save if suffix == "suite" else NET.write)(path := tmp_path / f"net.{suffix}")
    opened = (suite.load if suffix == "suite" else graphs.read)(path)
    assert opened.query("calm", {"dose": 3.3}).values == pytest.approx(NET.query("calm", {"dose": 3.3}).values)
    assert path.stat().st_size < 10_000


def test_files_frames_weights_and_partitions_give_the_same_bins(tmp_path):
    PATIENTS.to_csv(tmp_path / "plain.csv", index=False)
    PATIENTS.to_csv(tmp_path / "continental.csv", index=False, sep=";", decimal=",")
    PATIENTS.to_parquet(tmp_path / "rows.parquet")
    counted = PATIENTS.value_counts().reset_index()
    fits = [graphs.fit(EDGES, x) for x in (*tmp_path.iterdir(), PATIENTS.astype({"dose": "float32"}))]
    fits.append(graphs.fit(EDGES, counted, weights="count"))
    assert all(x.states == NET.states and x.kl_divergence(NET) < 1e-12 for x in fits)
    assert np.allclose(NET.predict_proba(tmp_path / "continental.csv", "calm"), NET.predict_proba(PATIENTS, "calm"))
    parted = optional("dask.dataframe").from_pandas(PATIENTS, 3)
    assert graphs.fit(EDGES, parted).kl_divergence(NET) < 1e-12
    assert graphs.learn_structure(parted).states == graphs.learn_structure(PATIENTS).states


def test_a_long_file_settles_its_decimal_mark_as_a_whole(tmp_path):
    """Alone, the first chunks' 3,125 could be over three thousand."""
    (path := tmp_path / "long.csv").write_text("dose;note\n" + f"3,125;{'x' * 60}\n" * 300_000 + "0,5;x\n")
    found = NET.predict_proba(path, "calm")["y"]
    assert len(found) == 300_001 and np.allclose(found[:-1], NET.query("calm", {"dose": 3.125})["y"])


def test_bins_can_be_limited_or_given():
    linked = PATIENTS.assign(months=PATIENTS["age"] * 12)
    assert len(graphs.fit([("age", "months")], linked).bins["age"]) == 9
    assert len(graphs.fit([("age", "months")], linked, bins=4).bins["age"]) == 3
    net = graphs.learn_structure(linked, bins={"age": [30, 65], "months": 3}).fit(linked)
    assert net.states["age"] == ("(-inf, 30]", "(30, 65]", "(65, inf]") and len(net.states["months"]) == 3
    for bins, message in (({"age": [3, 1]}, "must rise"), ({"agee": 3}, "agee"), (1, "bins"), ({"ill": 3}, "'ill'|2")):
        with pytest.raises(SuiteError, match=message):
            graphs.fit(EDGES, PATIENTS.assign(ill="maybe"), bins=bins)


@pytest.mark.parametrize("right", [True, False])
def test_intervals_from_pandas_take_numbers_within_their_range(right):
    bands = pd.cut(PATIENTS["age"], [0, 55, 100], right=right)
    net = graphs.fit([("age", "ill")], PATIENTS.assign(age=bands))
    assert net.log_likelihood(PATIENTS).equals(net.log_likelihood(PATIENTS.assign(age=bands)))
    for work in (lambda: net.query("ill", {"age": 101}), lambda: net.predict(pd.DataFrame({"age": [101]}), "ill")):
        with pytest.raises(SuiteError, match="outside.* 0 to 100"):
            work()


def test_columns_that_say_nothing_of_their_rows_are_left_out_by_name():
    rng, n = np.random.default_rng(0), len(PATIENTS)
    table = PATIENTS.assign(
        patient_id=rng.permutation(n) + 10**6,
        remark=[f"came in on foot with bag {at}" if at % 100 == 0 else None for at in range(n)],
        bed=[f"B{at // 12}" if at % 10 == 0 else None for at in range(n)],
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(200, size=n), "D"),
        nothing=np.nan,
        secret=[[1]] * n,
    )
    found = graphs.learn_structure(table, exclude=["Secret", "calm"])
    assert list(found.states) == ["age", "dose", "ill"]
    for part in (
        "'patient_id' (an identifier)",
        "'remark' (free text)",
        "'bed' (an",
        "'seen' (dates)",
        "'nothing' (empty)",
    ):
        assert part in repr(found)
    with pytest.raises(SuiteError, match="Unknown column 'secrets'"):
        graphs.learn_structure(table, exclude="secrets")


def test_a_count_with_a_thin_tail_is_a_measurement_and_a_rating_is_not():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"children": rng.poisson(1, 900), "rating": rng.integers(1, 6, 900)})
    table["postcode"], table["dose"] = [f"{x:05}" for x in rng.integers(20, size=900)], rng.choice([0.5, 1, 2], 900)
    net = graphs.fit([], table)
    assert list(net.bins) == ["children"] and net.log_evidence({"children": 14}) < 0


def test_measurements_are_known_however_they_are_stored_and_sorted():
    rng = np.random.default_rng(0)
    price = np.sort(rng.lognormal(12, 0.5, 300).round().astype(int))
    table = pd.DataFrame({"price": price, "exact": [Decimal(f"{x:.2f}") for x in rng.normal(size=300)]})
    table["claim"] = np.append(np.zeros(292), rng.lognormal(5, 1, 8).round(2))
    table["mass"], table["fee"] = [f"{x / 10} kg" for x in price % 200], [f"USD {x % 200}.50" for x in price]
    table["wait"] = pd.to_timedelta(price % 200, "h")
    net = graphs.fit([], table)
    assert list(net.bins) == list(net.variables) == ["price", "exact", "claim"]
    assert all(part in net.checks[0].message for part in ("with 'kg'", "with 'USD'", "'wait' (durations"))


def test_a_hidden_variable_can_have_measured_children():
    rng = np.random.default_rng(0)
    kind = rng.random(2000) < 0.3
    table = pd.DataFrame({name: rng.normal(3 * kind) for name in "abc"})
    net = em.fit_network([("kind", name) for name in "abc"], table, hidden={"kind": 2}, rng=0).model
    assert sorted(net.query("kind").values) == pytest.approx([0.3, 0.7], abs=0.05)


def test_the_commands_take_raw_tables_and_values(tmp_path):
    PATIENTS.to_csv(table := tmp_path / "patients.csv", index=False)
    found = data("fit", table, "--exclude", "calm", "--bins", "dose=1,5", "--out", model := tmp_path / "net.suite")
    assert found["bins"] == {"age": pytest.approx([55], abs=1), "dose": [1, 5]} and len(found["edges"]) == 1
    assert data("query", model, "ill", "--given", "age=70.5")["summary"][1]["probability"] > 0.45
    assert run("predict", model, table, "--target", "ill").code == 0


@pytest.mark.parametrize("name", ["titanic.csv", "telco_churn.csv.gz", "penguins.csv", "sachs_continuous.tsv.gz"])
def test_real_tables_need_no_flag(name, shared, tmp_path):
    found = data(
        "fit", shared / "data/tables" / name, "--report", tmp_path / "report.html", "--out", tmp_path / "x.bif"
    )
    assert found["bins"] and len(found["edges"]) >= len(found["summary"]) - 2
    assert np.isfinite(graphs.read(tmp_path / "x.bif").log_loss(shared / "data/tables" / name))


def test_a_wide_table_is_cut_into_bands_that_each_name_their_rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"plan": rng.choice(["free", "paid"], 900), "town": rng.integers(24, size=900)})
    page = graphs.fit([("plan", "town")], rows.assign(town=rows["town"].map("Littleborough{}".format)))
    html = page.report(tmp_path / "wide.html").read_text().partition("P(town | plan)")[2]
    headers = [re.findall(r"<th[^>]*>([^<]*)</th>", x) for x in re.findall(r"<thead><tr>(.*)</tr>", html)]
    assert len(headers) > 2 and all(x[0] == "plan" and len("  ".join(x)) <= 125 for x in headers)
    assert sum(len(x) - 1 for x in headers) == 25
