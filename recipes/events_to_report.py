"""From two raw tables, of exposures and of events, to a decision, a scorecard and a report.

python events_to_report.py                              # a simulated test of two new checkouts
python events_to_report.py events.csv exposures.csv     # your own, with the columns named below
"""

import sys

import numpy as np
import pandas as pd

from suite import SuiteError, ab

PURCHASE, WEEK = {"event": "purchase"}, (0, 7)
METRICS = [
    ab.EventMetric("bought", "any", where=PURCHASE, window=WEEK),
    ab.EventMetric("revenue", "sum", column="amount", where=PURCHASE, window=WEEK),
    ab.EventMetric("order value", "mean", column="amount", where=PURCHASE, window=WEEK, otherwise=None),
    ab.EventMetric("added to cart", "any", where={"event": "cart"}, window=WEEK),
    ab.EventMetric("bought again", "any", where=PURCHASE, after="bought", window=(0, 14)),
    ab.EventMetric("visits", "count", where={"event": "view"}, window=WEEK),
    ab.EventMetric("back in week 2", "any", window=(7, 14)),
    ab.EventMetric("p95 load time", "p95", column="load_ms", window=WEEK),
]


def simulated() -> tuple[pd.DataFrame, pd.DataFrame]:
    print("Using a simulated test. Both new checkouts sell more, but the one with a video is slower.")
    rng, n, start = np.random.default_rng(0), 45_000, pd.Timestamp("2024-03-01")
    arms, joined = rng.choice(["control", "one page", "with video"], n), 21 * rng.random(n)
    exposures = pd.DataFrame({"user_id": range(n), "variant": arms, "time": start + pd.to_timedelta(joined, "D")})
    exposures["device"] = rng.choice(["phone", "desktop", "tablet"], n, p=[0.6, 0.3, 0.1])
    user = np.arange(n).repeat(rng.poisson(rng.gamma(1.5, 8, n)))
    day = rng.uniform(-14, 28, len(user))
    seen = np.where(day >= joined[user], arms[user], "control")
    views = pd.DataFrame({"user_id": user, "time": start + pd.to_timedelta(day, "D"), "event": "view"})
    views["load_ms"] = np.exp(
        rng.normal(6, 0.4, n)[user] + rng.normal(0, 0.4, len(user)) + 0.2 * (seen == "with video")
    )
    added = rng.random(len(user)) < 0.2
    carts = views.loc[added, ["user_id", "time"]].assign(event="cart")
    purchases = carts[rng.random(len(carts)) < np.where(seen[added] == "control", 0.3, 0.35)]
    purchases = purchases.assign(event="purchase", amount=rng.lognormal(3.5, 0.8, len(purchases)).round(2))
    return pd.concat([views, carts, purchases], ignore_index=True), exposures


if len(sys.argv) == 2:
    print(f"Name the file of exposures too, after {sys.argv[1]}.", file=sys.stderr)
    sys.exit(2)
try:
    events, exposures = sys.argv[1:3] or simulated()
    result = ab.analyze(
        events,
        arm="variant",
        metrics=METRICS,
        unit="user_id",
        time="time",
        exposures=exposures,
        covariates=[ab.EventMetric("visits before", "count", where={"event": "view"}, window=(-14, 0)), "device"],
        guardrails={"p95 load time": 0.1},
        lower_is_better=["p95 load time"],
        final_size=48_000,  # Fixed before the test began. ab.plan(..., looks="any").final_size finds one.
        rng=0,
    )
    print(result, f"Wrote {result.report('events_to_report.html')}", sep="\n\n")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
