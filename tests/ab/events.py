"""Simulated exposures and events, and what their metrics come to by plain pandas."""

import numpy as np
import pandas as pd

from suite import ab

START, DAY = pd.Timestamp("2024-03-01"), pd.Timedelta(days=1)
BOUGHT = ab.EventMetric("bought", "any", where={"event": "purchase"}, window=(0, 7))


def tables(rng, users=150, events=2500, step="1h"):
    """Some users are exposed twice, some never, and some do nothing. Coarse times put events on windows' edges."""

    def times(count, first, days):
        return START + pd.to_timedelta(first + days * rng.random(count), "D").floor(step)

    user = np.concatenate([np.arange(users), rng.integers(users, size=users // 3)])
    exposures = pd.DataFrame({"user": user, "variant": np.where(user % 2, "new", "control")})
    exposures = exposures.assign(at=times(len(user), 0, 20), country=np.array(["BR", "IN", "US"])[user % 3])
    log = pd.DataFrame({"user": rng.integers(users // 10, users + 20, events), "at": times(events, -8, 32)})
    log["event"] = rng.choice(["view", "cart", "purchase"], events, p=[0.5, 0.3, 0.2])
    log["amount"] = np.where(rng.random(events) < 0.1, np.nan, rng.lognormal(3, 1, events).round(2))
    log.loc[::7, "amount"] = 0
    return exposures.sample(frac=1, random_state=0).reset_index(drop=True), log


def counting(metric, exposures, events, until):
    """The events that count, of the units whose window has closed, and those units' arms."""
    units = exposures[exposures["at"] <= until].groupby("user").agg(start=("at", "min"), arm=("variant", "first"))
    rows = events[events["at"] <= until].join(units, on="user", how="inner")
    start, end = metric.window or (0, None)
    rows = rows[rows["at"] >= rows["start"] + start * DAY]
    if end is not None:
        rows, units = rows[rows["at"] < rows["start"] + end * DAY], units[units["start"] + end * DAY <= until]
    for column, wanted in (metric.where or {}).items():
        rows = rows[rows[column].isin(np.atleast_1d(wanted))]
    if metric.after:
        firsts = counting(metric.after, exposures, events, until)[0].groupby("user")["at"].min()
        before = firsts.reindex(rows["user"]).to_numpy()
        rows = rows[rows["at"] > before if metric.where == metric.after.where else rows["at"] >= before]
    return rows, units


def unit_values(metric, exposures, events, until):
    rows, units = counting(metric, exposures, events, until)
    rows = rows[rows[metric.column] != 0] if metric.aggregate == "any" and metric.column else rows
    values = (
        rows.dropna(subset=metric.column).groupby("user")[metric.column]
        if metric.column
        else rows.groupby("user")["at"]
    )
    found = values.size().clip(upper=1) if metric.aggregate == "any" else values.agg(metric.aggregate)
    return units.assign(
        value=found.reindex(units.index).fillna(np.nan if metric.otherwise is None else metric.otherwise)
    )


def expected(metric, exposures, events, until=None):
    """Each arm's number of units, and its figure."""
    until = max(exposures["at"].max(), events["at"].max()) if until is None else until
    if metric.aggregate[0] != "p":
        return unit_values(metric, exposures, events, until).groupby("arm")["value"].agg(n="size", mean="mean")
    rows, units = counting(metric, exposures, events, until)
    values = rows[rows["user"].isin(units.index)].groupby("arm")[metric.column]
    return pd.DataFrame({"n": units.groupby("arm").size(), "mean": values.quantile(float(metric.aggregate[1:]) / 100)})


def analysed(events, exposures, metrics=BOUGHT, **options):
    return ab.analyze(events, "variant", metrics, unit="user", time="at", exposures=exposures, rng=0, **options)


def sooner(rng, users=3000, days=12):
    """A fifth of either arm buy within a week. In the new arm they do so on the first day, and in the old evenly."""
    exposures = pd.DataFrame({"user": range(users), "variant": rng.choice(["control", "new"], users)})
    exposures["at"] = days * rng.random(users)
    buyers = exposures[rng.random(users) < 0.2]
    delay = rng.random(len(buyers)) * np.where(buyers["variant"] == "new", 1, 7)
    events = pd.DataFrame({"user": buyers["user"], "at": buyers["at"] + delay, "event": "purchase"})
    return exposures, events[events["at"] <= days]
