"""Every area gives the same answer from every kind of frame."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from suite import SuiteError, ab, bandits, em, graphs, mdp, prob, rl
from tests.commands import run
from tests.optional import optional

STUDENT, WORLD = graphs.examples.student(), mdp.problems.river_swim()


def table():
    rng, rows = np.random.default_rng(0), 600
    cells = STUDENT.sample(rows, rng=0).to_frame().astype(str).mask(rng.random((rows, 5)) < 0.1)
    steps = mdp.simulate(WORLD, mdp.Policy.uniform(WORLD), 20, max_steps=30, rng=0).to_frame()
    x = rng.normal(size=rows) + 6 * (rng.random(rows) < 0.4)
    return pd.concat([cells, steps], axis=1).assign(
        arm=rng.choice(["a", "b"], rows), x=x, won=rng.random(rows) < 0.3, user=np.arange(rows) // 2 * 2 + 0
    )


def in_dask(frame, _):
    return optional("dask.dataframe").from_pandas(frame, npartitions=3)


def in_files(frame, folder):
    for number, start in zip((2, 9, 10), range(0, len(frame), -(-len(frame) // 3)), strict=True):
        frame.iloc[start : start - (-len(frame) // 3)].to_parquet(folder / f"part {number}.parquet", index=False)
    return str(folder / "part*.parquet")


KINDS = {
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "duckdb": lambda frame, _: duckdb.from_arrow(pa.Table.from_pandas(frame)),
    "dask": in_dask,
    "glob": in_files,
}
JOBS = [
    lambda t: ab.analyze(t, "arm", ["won", "x"], rng=0).summary()[["n", "mean", "lift"]],
    lambda t: ab.analyze(t, "arm", "won", covariates=["x"], rng=0).summary()[["n", "mean"]],
    lambda t: graphs.fit(STUDENT.edges, t).joint().values,
    lambda t: STUDENT.predict_proba(t, "Grade"),
    lambda t: STUDENT.score(t, "Grade").expected,
    lambda t: graphs.learn_structure(t, columns=["Grade", "Letter"], restarts=0).score,
    lambda t: em.fit_mixture(t, 2, columns=["x"], restarts=2, rng=0).log_likelihood,
    lambda t: em.fit_hmm(t, 2, columns=["x"], restarts=1, rng=0).log_likelihood,
    lambda t: bandits.Bandit.from_history(t, arm="arm", reward="won").summary()["mean"],
    lambda t: prob.MarkovChain.fit(t, state="state", sequence="episode").matrix.toarray(),
    lambda t: rl.train(rl.QLearning(), t, discount=0.9).q,
]


@pytest.fixture(scope="module")
def expected():
    return [job(table()) for job in JOBS]


@pytest.mark.parametrize("kind", KINDS)
def test_every_area_takes_it(kind, expected, tmp_path):
    other = KINDS[kind](table(), tmp_path)
    for job, answer in zip(JOBS, expected, strict=True):
        np.testing.assert_allclose(job(other), answer, rtol=1e-6)


@pytest.mark.parametrize("change", [lambda x: x.drop(columns="x"), lambda x: x.assign(x="high")])
def test_a_partition_with_another_schema_is_named(change, tmp_path):
    pattern = in_files(frame := table(), tmp_path)
    change(frame).to_parquet(tmp_path / "part 9.parquet", index=False)
    with pytest.raises(SuiteError, match="part 9.parquet has a different schema.*'x'"):
        ab.analyze(pattern, "arm", "x")
    dask, frames = optional("dask"), optional("dask.dataframe")
    mixed = frames.from_delayed(
        [dask.delayed(frame), dask.delayed(change(frame))], meta=frame.head(0), verify_meta=False
    )
    with pytest.raises(SuiteError, match="partition (1 )?has a different schema"):
        em.fit_mixture(mixed, 1, columns="x")


def test_empty_partitions_an_enum_s_order_and_a_glob_that_matches_nothing(tmp_path):
    ordered = pl.DataFrame({"A": pl.Series(["x"], dtype=pl.Enum(["z", "x"]))})
    assert graphs.fit([], ordered).states["A"] == ("z", "x")
    with pytest.raises(SuiteError, match="No file matches"):
        graphs.fit([], tmp_path / "*.parquet")
    frame = in_dask(table(), None)
    assert (
        len(STUDENT.predict(frame[frame["episode"] > 15], "SAT"))
        == graphs.fit(STUDENT, frame[frame["episode"] > 15]).experience.rows
        == 120
    )
    with pytest.raises(SuiteError, match="no rows"):
        graphs.fit(STUDENT, frame[frame["episode"] > 99])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "glob"])
def test_a_transition_matrix_and_a_crf_s_sequence_keep_their_column_names(kind):
    chain = prob.MarkovChain(KINDS[kind](pd.DataFrame({"dry": [0.9, 0.5], "wet": [0.1, 0.5]}), None))
    assert chain.stationary()["wet"] == pytest.approx(1 / 6)
    items, tags = pd.DataFrame({"word": ["a", "b", "a"], "size": [1.0, 2.0, 0.5]}), [["x", "y", "x"]]
    from_frame = graphs.ChainCRF.fit([KINDS[kind](items, None)], tags)
    pd.testing.assert_frame_equal(from_frame.summary(), graphs.ChainCRF.fit([items.to_dict("records")], tags).summary())


def test_a_command_never_writes_over_one_of_its_partitions(tmp_path):
    pattern, part = in_files(table()[["x"]], tmp_path), tmp_path / "part 9.parquet"
    before = part.read_bytes()
    for source in (pattern, tmp_path):
        done = run("cluster", source, "--k", 2, "--out", part)
        assert done.code == 2
        assert "already used" in done.err
    assert part.read_bytes() == before
    (other := tmp_path / "labelled.parquet").write_bytes(before)
    assert run("cluster", pattern, "--k", 2, "--out", other).code == 0
    assert len(pd.read_parquet(other)) == 600


@pytest.mark.parametrize("kind", ["lazy", "enum"])
def test_a_lazy_frame_s_categories_stay_labels_when_they_look_like_numbers(kind):
    frame = table()[["x"]].assign(zone=pd.Categorical(["1", "2", "3"] * 200))
    other = duckdb.from_df(frame) if kind == "enum" else KINDS[kind](frame, None)
    fit, expected = (em.fit_mixture(rows, 2, restarts=2, rng=0) for rows in (other, frame))
    assert list(fit.model.probabilities) == ["zone"]
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood)
