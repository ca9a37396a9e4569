import contextlib
import os
import signal
import subprocess
import sys

from tests.conftest import ROOT
from tests.optional import optional


def test_a_cluster_gives_the_same_answers_even_when_a_worker_is_killed(tmp_path):
    """It runs in a process group of its own, which is ended whatever happens, so that it can't hang the tests."""
    optional("distributed")
    with (tmp_path / "log").open("w") as log:
        command = [sys.executable, "-m", "tests.cluster.scenario", tmp_path]
        child = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(300)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    output = (tmp_path / "log").read_text()
    assert child.wait(10) == 0 and "so there is no answer" in output, output[-4000:]
