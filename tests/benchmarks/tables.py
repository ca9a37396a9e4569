import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from suite import ab, graphs
from tests.benchmarks.measuring import peak_megabytes, race, ratio
from tests.conftest import SHARED
from tests.data.areas import rewritten


def events(rows):
    rng = np.random.default_rng(0)
    user = rng.integers(rows, size=rows)
    columns = {"user": user, "arm": np.where(user % 2, "new", "control"), "day": rng.integers(1, 31, rows)}
    return pl.DataFrame(columns | {"revenue": rng.lognormal(2, 1, rows).round(2)})


def memory(path):
    script = f"from suite import ab; ab.analyze({str(path)!r}, 'arm', 'revenue')"
    return f"{peak_megabytes(script):.0f} MB"


def text_files(folder):
    rows, path = events(5_000_000), folder / "events.csv"
    figures = pl.len(), pl.mean("revenue").alias("mean"), pl.var("revenue").alias("variance")
    for name, target, options in (
        ("with semicolons and decimal commas", "", {"separator": ";", "decimal_comma": True}),
        ("plain", "0.45×", {}),
    ):
        rows.write_csv(path, **options)
        times = race(
            lambda: ab.analyze(path, "arm", "revenue"),
            lambda options=options: pl.scan_csv(path, **options).group_by("arm").agg(*figures).collect(),
            5,
        )
        yield f"An experiment on 5 million CSV rows, {name}, against Polars", target, ratio(*times)
    yield "Peak memory at 5 million CSV rows", "", memory(path)
    with path.open("ab") as stream:
        for _ in range(9):
            rows.write_csv(stream, include_header=False)
    yield "Peak memory at 50 million CSV rows", "flat", memory(path)


def workbooks(folder):
    events(50_000).to_pandas().to_excel(path := folder / "events.xlsx", index=False)
    for engine, target in (("openpyxl", "5×"), ("calamine", "")):
        times = race(
            lambda: ab.analyze(path, "arm", "revenue"),
            lambda engine=engine: pd.read_excel(path, engine=engine).groupby("arm")["revenue"].mean(),
            2,
        )
        yield f"An experiment on a workbook of 50,000 rows, against pandas with {engine}", target, ratio(*times)
    yield "Peak memory for that workbook", "", memory(path)
    empty = b"".join(b'<row r="%d"><c r="A%d" s="0"/></row>' % (row, row) for row in range(50_002, 2**20))
    yield (
        "The same with a million empty formatted rows",
        "no more",
        memory(rewritten(path, b"</sheetData>", empty + b"</sheetData>")),
    )


def networks(folder):
    import pyagrum

    (net := graphs.read(SHARED / "data/networks/alarm.bif.gz")).write(folder / "alarm.bif")
    net.sample(300_000, rng=0).to_frame().to_csv(path := folder / "rows.csv", index=False)
    theirs = pyagrum.loadBN(str(folder / "alarm.bif"))

    def peer():
        learner = pyagrum.BNLearner(str(path), theirs)
        learner.useSmoothingPrior(1)
        learner.learnParameters(theirs.dag())

    yield "Fitting alarm to 300,000 CSV rows, against pyAgrum", "2×", ratio(*race(lambda: graphs.fit(net, path), peer))


def speed():
    with tempfile.TemporaryDirectory() as folder:
        for measure in (text_files, workbooks, networks):
            yield from measure(Path(folder))
