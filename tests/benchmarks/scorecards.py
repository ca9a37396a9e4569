"""Whole analyses of simulated users and events, beside tea-tasting and DuckDB."""

import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import tea_tasting as tea

from suite import ab
from tests.benchmarks.measuring import peak_megabytes, race, ratio, seconds, span

KINDS = {
    "means": (lambda m: tea.Mean(m), "{}", ()),
    "adjusted means": (lambda m: tea.Mean(m, "past"), "{}", "past"),
    "ratios": (lambda m: tea.RatioOfMeans(m, "views"), "{}/views", ()),
}
EVENT_METRICS = [
    ab.EventMetric("bought", "any", where={"event": "purchase"}, window=(0, 7)),
    ab.EventMetric("revenue", "sum", column="amount", window=(0, 7)),
    ab.EventMetric("retained", "any", window=(7, 14)),
    ab.EventMetric("visits", "count", where={"event": "view"}),
]


def users(n, metrics, arms=2, named=False):
    """Half of the metrics are rates, and half are revenue."""
    rng = np.random.default_rng(1)
    columns = {f"m{j}": (rng.random(n) < 0.1) * (rng.lognormal(3, 1, n) if j % 2 else 1.0) for j in range(metrics)}
    arm = rng.integers(arms, size=n)
    columns["arm"] = np.array(["control", *(f"variant {at}" for at in range(1, arms))])[arm] if named else arm
    others = {"views": 1.0 + rng.poisson(5, n), "past": columns["m1"] + rng.lognormal(0, 1, n)}
    return pl.DataFrame(columns | others | {"segment": rng.integers(20, size=n), "day": rng.integers(1, 31, n)})


def jobs(kind, n, metrics, arms=2, named=False):
    table, names, (theirs, form, covariates) = (
        users(n, metrics, arms, named),
        [f"m{j}" for j in range(metrics)],
        KINDS[kind],
    )
    experiment, control = tea.Experiment({m: theirs(m) for m in names}, variant="arm"), "control" if named else 0

    def ours():
        result = ab.analyze(table, "arm", list(map(form.format, names)), covariates=covariates)
        return result.summary(), result.scorecard()

    def peer():
        if arms == 2:
            return experiment.analyze(table, control).to_pandas()
        return experiment.analyze(table, control, all_variants=True).to_pandas()

    return ours, peer


def warm_race(ours, theirs, rounds=7):
    ours(), theirs()
    return race(ours, theirs, rounds)


def speed():
    for kind in KINDS:
        usual = 20 if kind == "means" else 10
        for metrics, arms, named in (
            (usual, 2, False),
            (3, 2, False),
            (100, 2, False),
            (usual, 8, False),
            (usual, 2, True),
        ):
            name = f"{metrics} {kind}, {arms} arms{' named in text' * named}, 1 million users, against tea-tasting"
            yield name, "2×", ratio(*warm_race(*jobs(kind, 10**6, metrics, arms, named)))
    yield "5 means, 10,000 users, against tea-tasting", "1×", ratio(*warm_race(*jobs("means", 10_000, 5)))
    plain = partial(ab.analyze, users(10**6, 20), "arm", [f"m{j}" for j in range(20)])
    for name, target, options in (
        ("20 segments", "5 times at most", {"by": "segment"}),
        ("20 segments, 30 days and a covariate", "", {"by": "segment", "time": "day", "covariates": "past"}),
    ):
        slower, quicker = warm_race(partial(plain, **options), plain, 3)
        yield f"20 means with {name}, over the time without", target, f"{slower / quicker:.1f} times ({span(slower)})"


def write_rows(path, n, units, arms, text):
    rng = np.random.default_rng(1)
    user = rng.integers(units, size=n)
    names = pa.array(["control", *(f"variant {at}" for at in range(1, arms))]).take(user % arms)
    ids = pa.array([f"user-{x:012x}" for x in rng.integers(2**48, size=units)]).take(user) if text else user
    columns = {"user": ids, "arm": names, "day": rng.integers(1, 31, n), "revenue": rng.lognormal(2, 1, n).round(2)}
    pq.write_table(pa.table(columns), path)


def write_events(folder, millions):
    """Ten events to a user, in a file for each ten million."""
    rng, units, start, day = np.random.default_rng(1), millions * 10**5, np.datetime64("2024-03-01", "s"), 86_400
    variant = pa.array(["control", "new"]).take(np.arange(units) % 2)
    exposures = {"user": np.arange(units), "variant": variant, "at": start + rng.integers(14 * day, size=units)}
    pq.write_table(pa.table(exposures), folder / "exposures.parquet")
    (folder / "events").mkdir(exist_ok=True)
    for part in range(millions // 10):
        user, kind = rng.integers(units, size=10**7), rng.choice(3, 10**7, p=[0.7, 0.2, 0.1])
        columns = {"user": user, "at": start + rng.integers(30 * day, size=10**7)}
        columns["event"] = pa.array(["view", "cart", "purchase"]).take(kind)
        columns["amount"] = pa.array(rng.lognormal(3, 1, 10**7).round(2), mask=kind != 2)
        pq.write_table(pa.table(columns), folder / f"events/{part}.parquet")


def of_events(folder, events=None):
    options = {"unit": "user", "time": "at", "exposures": f"{folder}/exposures.parquet"}
    return ab.analyze(f"{folder}/events" if events is None else events, "variant", EVENT_METRICS, **options).summary()


def by_hand(folder):
    """The least SQL for the same four means, with no variances, checks or history."""
    return duckdb.sql(f"""
        WITH starts AS (
            SELECT user, any_value(variant) AS arm, min("at") AS start FROM '{folder}/exposures.parquet' GROUP BY 1
        ),
        events AS (FROM '{folder}/events/*.parquet'),
        sums AS (
            SELECT user, max((event = 'purchase' AND "at" < start + INTERVAL 7 DAY)::INT) AS bought,
                sum(amount) FILTER ("at" < start + INTERVAL 7 DAY) AS revenue,
                max(("at" >= start + INTERVAL 7 DAY AND "at" < start + INTERVAL 14 DAY)::INT) AS retained,
                count(*) FILTER (event = 'view') AS visits
            FROM events JOIN starts USING (user) WHERE "at" >= start GROUP BY 1
        )
        SELECT arm, avg(coalesce(COLUMNS('bought|revenue|retained|visits'), 0))
        FROM starts LEFT JOIN sums USING (user) GROUP BY 1 ORDER BY 1""").df()


def fetched(query):
    return duckdb.sql(query).fetchall()


def events():
    with tempfile.TemporaryDirectory() as name:
        path = (folder := Path(name)) / "rows.parquet"
        sums = f"SELECT arm, user, sum(revenue) AS r FROM '{path}' GROUP BY ALL"
        peer = partial(fetched, f"SELECT arm, count(*), avg(r), var_samp(r) FROM ({sums}) GROUP BY ALL")
        for arms, text in ((2, False), (8, False), (2, True)):
            write_rows(path, 5 * 10**6, 10**6, arms, text)
            for time, target in ((None, "0.8×"), ("day", "0.3×")):
                ours = partial(ab.analyze, path, "arm", "sum(revenue)", unit="user", time=time)
                job = f"5 million rows by unit, {arms} arms{', text ids' * text}{', 30 days of history' * bool(time)}"
                yield f"{job}, against DuckDB's bare query", target, ratio(*warm_race(ours, peer, 3))
        write_events(folder, 10)
        np.testing.assert_allclose(of_events(folder)["mean"], by_hand(folder).iloc[:, 1:].to_numpy().T.ravel())
        times = race(partial(of_events, folder), partial(by_hand, folder))
        yield (
            "10 million events and their exposures, 4 metrics with history, against DuckDB's bare query",
            "",
            ratio(*times),
        )
        yield from hundred_million(folder)


def hundred_million(folder):
    from distributed import Client

    write_events(folder, 100)
    script = (
        f"from tests.benchmarks.scorecards import of_events; of_events({str(folder)!r}).to_pickle('{folder}/found')"
    )
    memory = []
    time = seconds(lambda: memory.append(peak_megabytes(script)))
    yield (
        "100 million events of 10 million users: peak memory, time",
        "under 2 GB",
        f"{memory[0]:,.0f} MB, {span(time)}",
    )
    with Client(n_workers=2, threads_per_worker=1, memory_limit="6GB", dashboard_address=None, host="127.0.0.1"):
        found = []
        time = seconds(lambda: found.append(of_events(folder)))
    here, there = (x.select_dtypes("number") for x in (pd.read_pickle(folder / "found"), found[0]))
    gap = ((here - there).abs() / here.abs().clip(lower=1e-9)).max(axis=None)
    yield "The same on two Dask workers: largest relative difference, time", "rounding", f"{gap:.0e}, {span(time)}"
