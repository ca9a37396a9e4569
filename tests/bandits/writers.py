"""What the child processes of the store's tests do, and its audit. Each writes a line once a call returns."""

import multiprocessing
import os
import signal
import sqlite3
import time
from collections import Counter
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from suite import bandits
from suite.conjugate.posteriors import without_pymc

ARMS = ["a", "b", "c"]


def write(store, receipts, rounds, together=None):
    if together:
        together.wait(timeout=60)
    live = bandits.Bandit(ARMS, bandits.EpsilonGreedy(0.5), store=store, rng=0)
    out = os.open(receipts, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for _ in range(rounds):
        choice = live.choose()
        os.write(out, f"chose {choice.id} {choice.arm}\n".encode())
        earlier = live.log(after=max(choice.id - 2, 0))["id"].min()  # It may be another writer's.
        for target in (choice.id, int(earlier)):
            if live.reward(target, target % 2).accepted:
                os.write(out, f"paid {target} {target % 2}\n".encode())


def open_and_die(path, statement):
    connect, made = sqlite3.connect, count()

    def traced(*arguments, **options):
        file = connect(*arguments, **options)
        file.execute("PRAGMA cache_size = 1")  # Changes then reach the disk before they are committed.
        file.set_trace_callback(lambda _: next(made) == statement and os.kill(os.getpid(), signal.SIGKILL))
        return file

    sqlite3.connect = traced
    bandits.Bandit.open(path)


def serve(address, receipts, life, enough):
    """Each call has a time of its own, so a doubled one would show. A reward comes a few choices late."""
    call, waiting = [life * 10**6], []
    out = os.open(receipts, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    while True:
        try:
            live = bandits.Bandit(ARMS, store=address, floor=0.05, clock=lambda: call[0], rng=0)
            break
        except bandits.StoreUnavailable:
            time.sleep(0.05)
    with without_pymc():
        while not os.path.exists(enough):
            call[0] += 1
            choice = live.choose(unit=f"user {call[0] % 10**6}" if call[0] % 10 == 0 else None)
            os.write(out, f"chose {choice.id} {choice.arm}\n".encode())
            waiting.append(choice)
            if len(waiting) > 3:
                target, arm = waiting.pop(0)
                reward = int(target % 10 <= ARMS.index(arm))
                os.write(
                    out, f"{'paid' if live.reward(target, reward).accepted else 'again'} {target} {reward}\n".encode()
                )


def ordeal(server, folder, rounds, kills, crashes, workers=8, patience=1500):
    """Workers make so many choices and rewards while they are killed and the server crashes. Then all is audited."""
    context, rng, lives = multiprocessing.get_context("forkserver"), np.random.default_rng(0), count()
    context.set_forkserver_preload(["suite.bandits"])
    enough, deadline = Path(folder, "enough"), time.monotonic() + patience

    def born():
        life = next(lives)
        worker = context.Process(target=serve, args=(server.address, f"{folder}/{life}.txt", life, enough), daemon=True)
        worker.start()
        return worker

    def wait_for(rewards):
        while sum(path.read_bytes().count(b"paid") for path in Path(folder).glob("*.txt")) < rewards:
            assert time.monotonic() < deadline and all(worker.is_alive() for worker in running)
            time.sleep(0.05)

    running = [born() for _ in range(workers)]
    try:
        for step, blow in enumerate(rng.permutation(["kill"] * kills + ["crash"] * crashes), 1):
            wait_for(rounds * step / (kills + crashes + 1))
            if blow == "crash":
                server.crash()
                server.start()
            else:
                running[at := rng.integers(workers)].kill()
                running[at].join(60)
                running[at] = born()
        wait_for(rounds)
        enough.touch()
        for worker in running:
            worker.join(60)
            assert worker.exitcode == 0
    finally:
        for worker in running:
            worker.kill()
    log, acknowledged = audit(server.address, Path(folder).glob("*.txt"))
    assert log["time"].is_unique and log["unit"].dropna().is_unique
    assert len(log) <= len(acknowledged["chose"]) + kills  # Only a killed worker leaves a choice unacknowledged.
    with bandits.Bandit.open(server.address) as live:
        rebuilt = bandits.Bandit.from_history(log, arms=ARMS, floor=0.05)
        columns = ["n", "mean", "low", "high", "share"]
        assert np.allclose(live.summary()[columns], rebuilt.summary()[columns], rtol=1e-7)
        assert live.status().timeline()[["chosen", "n"]].sum().tolist() == [len(log), log["reward"].count()]
    return SimpleNamespace(
        kills=kills, crashes=crashes, choices=len(acknowledged["chose"]), rewards=len(acknowledged["paid"])
    )


def audit(store, receipts):
    """Everything acknowledged is there once, and the state is what the log adds up to."""
    lines = [line.split() for path in receipts for line in path.read_text().splitlines()]
    with bandits.Bandit.open(store) as live:
        log, summary = live.log().set_index("id"), live.summary().set_index("arm")
    chose, paid = ([(int(at), x) for did, at, x in lines if did == verb] for verb in ("chose", "paid"))
    returning = set(log.index[log["unit"].notna()]) if "unit" in log else set()
    assert max(Counter(at for at, _ in chose if at not in returning).values()) == 1 and len(dict(paid)) == len(paid)
    assert log.index.is_unique and log["arm"][[at for at, _ in chose]].tolist() == [arm for _, arm in chose]
    assert log["reward"][[at for at, _ in paid]].tolist() == [int(reward) for _, reward in paid]
    totals = log.groupby("arm")["reward"].agg(["size", "count", "mean"])
    assert np.allclose(summary.loc[totals.index, ["chosen", "n", "average"]], totals, equal_nan=True)
    return log, {"chose": dict(chose), "paid": dict(paid)}
