"""Jobs in one process, on a two-worker cluster, and with a worker killed midway. Any difference is an error."""

import os
import signal
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream

from suite import SuiteError, ab, em, graphs, mdp, rl
from tests.data.test_frames import STUDENT, in_files, table


class Killer(WorkerPlugin):
    """The first worker to finish a few tasks after the fuse is laid kills itself, with all that it holds."""

    def __init__(self, fuse):
        self.fuse, self.finished = fuse, 0

    def transition(self, key, start, finish, **_):
        self.finished = self.finished + (finish == "memory") if self.fuse.exists() else 0
        if self.finished >= 5:
            try:
                self.fuse.unlink()
            except FileNotFoundError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def die(part):
    os.kill(os.getpid(), signal.SIGKILL)


def of_events(rows):
    exposures = pd.DataFrame({"user": range(0, 400, 2), "arm": ["a", "b"] * 100, "episode": [0, 0, 1, 1] * 50})
    metrics = [ab.EventMetric("soon", "sum", column="x", window=(0, 4)), "median(x)"]
    result = ab.analyze(rows, "arm", metrics, unit="user", time="episode", exposures=exposures, final_size=150)
    return result.history[["n", "mean"]]


# By name: the job, and the relative difference that rounding allows.
JOBS = {
    "experiment": (lambda rows: ab.analyze(rows, "arm", ["won", "x"], rng=0).summary()[["n", "mean", "lift"]], 1e-9),
    "units": (lambda rows: ab.analyze(rows, "arm", "x", unit="user", rng=0).summary()[["n", "mean"]], 1e-9),
    "events": (of_events, 1e-9),
    "counts": (lambda rows: graphs.fit([("arm", "won")], rows).counts("won"), 0),
    "scoring": (lambda rows: STUDENT.predict_proba(rows, "Grade"), 1e-12),
    "network EM": (lambda rows: graphs.fit(STUDENT.edges, rows, max_iter=8, tol=0).joint().values, 1e-9),
    "mixture": (lambda rows: em.fit_mixture(rows, 2, columns=["x"], restarts=2, rng=0).log_likelihood, 1e-9),
    "restarts": (lambda _: em.fit_network([("H", "SAT"), ("H", "Grade")], table(), hidden={"H": 2}, rng=0).history, 0),
    "bootstrap": (
        lambda _: graphs.learn_structure(table()[["Grade", "SAT"]], restarts=0, bootstrap=4).confidence["confidence"],
        0,
    ),
    "seeds": (
        lambda _: rl.compare([rl.QLearning()], mdp.problems.four_by_three(0.9), steps=500, seeds=24, rng=0).scores,
        0,
    ),
}


def check(name, rows, expected):
    job, tolerance = JOBS[name]
    print(name, flush=True)
    np.testing.assert_allclose(job(rows), expected[name], rtol=tolerance)


def main(folder):
    expected = {name: job(table()) for name, (job, _) in JOBS.items()}
    files, frame, fuse = in_files(table(), folder), dd.from_pandas(table(), npartitions=8), folder / "fuse"
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    cluster = LocalCluster(**options, local_directory=folder)
    client = Client(cluster)
    client.register_plugin(Killer(fuse))
    for name in JOBS:
        with get_task_stream() as tasks:
            check(name, files, expected)
        assert len(tasks.data) > 1, f"{name} didn't run on the cluster"
    for name in ("units", "network EM", "seeds"):
        client.wait_for_workers(2, timeout=60)
        fuse.touch()
        check(name, frame, expected)
        assert not fuse.exists(), "no worker was killed"
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    try:
        graphs.fit(STUDENT.edges, frame.partitions[:1].map_partitions(die, meta=frame._meta))
    except SuiteError as error:
        print(error, flush=True)
    os._exit(0)  # The caller ends the whole process group, so nothing waits on a dying worker.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
