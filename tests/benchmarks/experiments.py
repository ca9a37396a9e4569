import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from suite import ab
from suite.ab.posteriors.means import log_means, shrunk_means
from suite.core._pymc import pm
from suite.core.quiet import quiet
from tests.ab import simulated
from tests.ab.events import BOUGHT, analysed, sooner
from tests.benchmarks.measuring import peak_megabytes, race, ratio, seconds, span
from tests.conftest import SHARED

COUNTS = {"gate_30": (8502, 44700), "gate_40": (8279, 45489)}


def write_rows(path, millions):
    rng = np.random.default_rng(0)
    schema = pa.schema({"arm": pa.string(), "converted": pa.bool_(), "revenue": pa.float64()})
    with pq.ParquetWriter(path, schema) as writer:
        for _ in range(millions):
            spend = simulated.spend(rng, 10**6, 1).round(2)
            arm = pa.array(["control", "treatment"]).take(rng.integers(2, size=10**6))
            writer.write_table(pa.table([arm, spend > 0, spend], schema=schema))


def nuts():
    with quiet(), pm.Model():
        successes, trials = zip(*COUNTS.values(), strict=True)
        pm.Binomial("y", trials, pm.Beta("p", 1, 1, shape=2), observed=successes)
        pm.sample(progressbar=False, random_seed=0)


def hierarchy_by_hand(frame):
    """The segment model as it is usually written: non-centred, with PyMC's default sampling."""
    cells = frame.groupby(["arm", "segment"])["y"].agg(["mean", "sem"])
    difference, error = (
        cells.loc["B", "mean"] - cells.loc["A", "mean"],
        np.hypot(cells.loc["B", "sem"], cells.loc["A", "sem"]),
    )
    with quiet(), pm.Model():
        mean, spread = pm.Normal("mean", 0, 100 * error.mean()), pm.HalfStudentT("spread", nu=3, sigma=error.mean())
        effect = pm.Deterministic("effect", mean + spread * pm.Normal("score", shape=len(error)))
        pm.Normal("difference", effect, error.to_numpy(), observed=difference.to_numpy())
        pm.sample(progressbar=False, random_seed=0)


def speed():
    yield (
        "A binary test with its draws, against PyMC's NUTS",
        "20×",
        ratio(*race(lambda: ab.from_counts(COUNTS).to_arviz(), nuts, 2)),
    )
    frame = simulated.segmented(np.random.default_rng(0), [0] * 20)
    times = race(lambda: ab.analyze(frame, "arm", "y", by="segment", rng=0), lambda: hierarchy_by_hand(frame), 2)
    yield "20 segments, against the normal model written by hand", "1×", ratio(*times)
    metrics = ["converted", "revenue"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        for millions in (10, 100):
            write_rows(path, millions)
            times = race(
                lambda: ab.analyze(path, "arm", metrics),
                lambda: pd.read_parquet(path).groupby("arm")[metrics].agg(["count", "mean", "var"]),
                3 if millions == 10 else 1,
            )
            yield (
                f"{millions} million Parquet rows, against pandas' read and groupby",
                "1×" if millions == 10 else "",
                ratio(*times),
            )
            memory = peak_megabytes(f"from suite import ab; ab.analyze({str(path)!r}, 'arm', {metrics})")
            yield f"Peak memory at {millions} million rows", "under 500 MB", f"{memory:.0f} MB"
        write_rows(path, 2)
        pd.read_parquet(path).to_csv(text := path.with_suffix(".csv"), index=False)
        times = race(
            lambda: ab.analyze(text, "arm", metrics),
            lambda: pd.read_csv(text).groupby("arm")[metrics].agg(["count", "mean", "var"]),
        )
        yield "2 million CSV rows, against pandas", "", ratio(*times)


def calibration():
    for shape, target in zip(simulated.SHAPES, ["93-98%", "93-98%", "92% or more", "92% or more"], strict=True):
        yield f"Coverage of the lift interval: {shape} (2,000 runs)", target, f"{simulated.coverage(shape, 2000):.1%}"
    found = simulated.winners([0.1, 0.1], 30_000, 2000, looks=30)
    yield "A/A with 30 looks names a winner (2,000 runs)", "5% at most", f"{1 - found.count(None) / 2000:.1%}"
    for rates, n in (((0.1, 0.12), 15_000), ((0.3, 0.7), 100)):
        name = f"{rates[0]:.0%} against {rates[1]:.0%} with {n:,} an arm names the winner (1,000 runs)"
        yield name, "95% or more", f"{simulated.winners(rates, n, 1000).count(1) / 1000:.1%}"
    rng = np.random.default_rng(0)
    adjusted = [ab.analyze(simulated.with_covariate(rng), "arm", "y", covariates="before") for _ in range(600)]
    saved, covered = np.mean(
        [(result.variance_saved["y"], simulated.covers(result, 0.02)) for result in adjusted], axis=0
    )
    yield (
        "A covariate with correlation 0.7: variance saved, coverage (600 runs)",
        "49%, 93-97%",
        f"{saved:.1%}, {covered:.1%}",
    )
    covered = np.mean(
        [simulated.covers(ab.analyze(simulated.clicks(rng), "arm", "y", unit="user"), 0.1) for _ in range(600)]
    )
    yield "Coverage for a clustered ratio (600 runs)", "93-97%", f"{covered:.1%}"
    for users in (100, 500, 5000):
        runs = (ab.analyze(simulated.loads(rng, 0.1, users), "arm", "p95(y)", unit="user") for _ in range(2000))
        covered = np.mean([simulated.covers(result, 0.1) for result in runs])
        yield f"Coverage for a p95 with clustered rows, {users:,} users an arm (2,000 runs)", "93-97%", f"{covered:.1%}"
    for name, metric, target in (("a window", BOUGHT, "5% at most"), ("no window", replace(BOUGHT, window=None), "")):
        histories = (analysed(*sooner(rng)[::-1], metric, final_size=1250).history for _ in range(1000))
        won = np.mean([((x["outcome"] == "winner") & (x["leader"] == "new")).any() for x in histories])
        yield f"Buying sooner wins on some day, with {name} (1,000 runs)", target, f"{won:.1%}"
    for name, options in (
        ("one planned look", {"planned": True}),
        ("daily looks", {"per_day": 1500}),
        ("3 arms", {"arms": 3}),
    ):
        plan = ab.plan(0.1, 0.2, **options)
        found = simulated.winners(
            [0.1, 0.12] + [0.1] * (plan.arms - 2), plan.n, 2000, plan.days or 1, planned=plan.planned
        )
        yield f"Power at the size planned for 80%: {name} (2,000 runs)", "77-83%", f"{found.count(1) / 2000:.1%}"
    runs = (
        ab.analyze(simulated.segmented(rng, [0] * 20), "arm", "y", by="segment", planned=True, rng=rng)
        for _ in range(4000)
    )
    named = np.mean([(result.segments["outcome"] != "undecided").any() for result in runs])
    yield "A/A with 20 segments names a segment, by the planned rule (4,000 runs)", "5% at most", f"{named:.1%}"


def designs():
    """Each row is one planned look. The targets are 5% false winners at most, and 92% coverage or more."""

    def row(name, analyse, lift, runs):
        equal, better = (simulated.judged(analyse, size, runs) for size in (0, lift))
        return (
            f"{name}: false winners; coverage and power at {lift:+.0%} ({runs:,} runs)",
            "5% at most; 92% or more",
            f"{equal.named:.1%}; {better.covered:.1%}, {better.found:.0%}",
        )

    for held, lift in ((50_000, 0.15), (10_000, 0.25), (5000, 0.35), (1000, 0.9), (300, 2)):
        split = f"{100 - held / 1000:g}/{held / 1000:g}"
        yield row(f"Revenue, split {split}", simulated.split_revenue(held, 100_000 - held), lift, 4000)
        yield row(f"Conversions, split {split}", simulated.split_conversions(held, 100_000 - held), lift / 2, 4000)
    for count, lift in ((10, 0.35), (20, 0.25), (50, 0.17), (200, 0.1)):
        yield row(f"{count} uneven clusters", simulated.shops(count), lift, 1000)
    yield row("A stated ramp from 10% to 50%", simulated.stated_ramp, 0.2, 1000)
    for name, slope in (("even", 0), ("in proportion to it", 1), ("against it", -1)):
        yield row(f"A strong covariate, with an effect that is {name}", simulated.strong_covariate(slope), 0.2, 1000)
    for lift in (0.4, 0.9):
        ours, permuted = simulated.against_permutations((1000, 99_000), lift, 1000)
        name = f"Power on a 1% holdout of revenue at {lift:+.0%}, over a permutation test's (1,000 runs)"
        yield name, "80% or more", f"{ours / permuted:.0%} ({ours:.0%} against {permuted:.0%})"


def upworthy():
    rng = np.random.default_rng(0)
    table = pd.read_csv(SHARED / "data/experiments/upworthy_counts.csv.gz").sample(frac=1, random_state=0)
    table["arm"] = table.groupby("test_id").cumcount()  # Otherwise the file's arm 0 would stay the control.
    ids, done = table["test_id"].unique(), []

    def analyse(rows, **options):
        done.append(ab.analyze_many(rows, "test_id", successes="clicks", trials="impressions", **options))

    part, whole = seconds(lambda: analyse(table[table["test_id"].isin(ids[:1200])])), seconds(lambda: analyse(table))
    many = done[-1]
    yield (
        f"Time per test for all {len(many):,}, and for 1,200",
        "equal",
        f"{span(whole / len(many))}, {span(part / 1200)}",
    )
    yield "Tests marked as failing the split check", "753", f"{(~many.verdicts['split_ok']).sum()}"
    ids = rng.permutation(ids)
    prior = ab.learn_prior([many[name] for name in ids[::2]])
    gains = [replication_gain(many[name], prior, rng) for name in ids[1::2] if many[name].checks[0].passed]
    error = np.std(gains) / np.sqrt(len(gains))
    yield "Held-out log score per test, learned prior minus flat", "above 0", f"{np.mean(gains):.3f} ± {error:.3f}"


def replication_gain(result, prior, rng):
    """Split each arm's readers in two, and score how well the first half's posterior predicts the second's clicks."""
    trials = np.array([row["n"] for row in result.rows])
    clicks = np.rint([row["n"] * row["mean"] for row in result.rows]).astype(int)
    first = rng.hypergeometric(clicks, trials - clicks, trials // 2)
    later, later_trials = clicks - first, trials - trials // 2
    half = ab.from_counts(dict(enumerate(zip(first, trials // 2, strict=True))))
    scores = []
    for rates in (
        shrunk_means(prior, *log_means(half.metrics[0], half.design), 4000, rng).clip(max=0.999),
        rng.beta(1 + first, 1 + trials // 2 - first, (4000, len(trials))),
    ):
        scores.append(np.logaddexp.reduce(np.log(rates) @ later + np.log1p(-rates) @ (later_trials - later)))
    return scores[0] - scores[1]
