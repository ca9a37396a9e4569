"""The library runs inside other people's programs, and leaves them as it found them."""

import logging
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import matplotlib
import numpy as np
import pandas as pd
import pytest

import suite
from suite import SuiteError, ab, conjugate, rl
from suite.core import saving, scratch
from suite.core.files import atomic
from suite.core.quiet import quiet
from suite.data.table.engine import open_engine
from suite.rl import training
from tests.saved.mixtures import linkage

posix = pytest.mark.skipif(sys.platform == "win32", reason="it takes signals, limits and file locks")


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90)


def test_quiet_covers_only_its_own_thread_and_the_back_ends(caplog):
    def speak(words):
        warnings.warn(words, stacklevel=1)
        for name in ("pymc.sampling", "shop"):
            logging.getLogger(name).warning(words)

    logging.getLogger("pymc.sampling")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        with quiet():
            speak("inside")
            (other := threading.Thread(target=speak, args=["beside"])).start()
            other.join(30)
            drawn = random.random(), np.random.random()
        speak("after")
        assert warnings.filters == before
    assert [str(warning.message) for warning in heard] == ["beside", "after"]
    assert [x.message for x in caplog.records if x.name != "shop"] == ["beside", "after"] and len(caplog.records) == 5
    assert drawn[0] != random.random() and drawn[1] != np.random.random()


def test_reports_on_threads_leave_the_host_as_it_is(tmp_path):
    def work(number):
        results = ab.from_counts({"$a_$": (10 + number, 100), "b": (20, 100)}, rng=0), conjugate.Beta(2, 1 + number)
        return results[number % 2].report(tmp_path / f"{number}.html").read_text()

    def settings():
        return logging.root.manager.disable, dict(matplotlib.rcParams.copy())

    alone = [work(0), work(1)]
    before, filters, drawn = settings(), list(warnings.filters), []
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(work, number) for number in range(6)]
        while not all(job.done() for job in jobs):
            drawn += [random.random(), np.random.random()]
            assert settings() == before
            threading.Event().wait(0.01)
    assert [job.result() for job in jobs[:2]] == alone
    assert len(set(drawn)) == len(drawn) and warnings.filters == filters


def test_a_report_leaves_pyplot_and_the_random_state_alone(tmp_path):
    done = python(
        """
import random, sys, numpy as np
from matplotlib import pyplot
from suite import ab
state = lambda: (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2], pyplot.get_fignums())
before = state()
ab.from_counts({'A': (10, 100), 'B': (20, 100)}).report(sys.argv[1])
print(state() == before)
""",
        tmp_path / "r.html",
    )
    assert (done.stdout, done.stderr) == ("True\n", "")


@posix
def test_ctrl_c_in_a_query_is_a_keyboard_interrupt():
    done = python("""
import os, signal, threading
from suite.data.table.engine import open_engine
signal.signal(signal.SIGINT, signal.default_int_handler)
for wait in (0.2, 0.5):
    try:
        with open_engine() as (engine, _):
            threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                engine.execute('SELECT sum(hash(range)) FROM range(50000000)').fetchall()
    except BaseException as error:
        print(type(error).__name__)
""")
    assert done.stdout.split() == ["KeyboardInterrupt"] * 2


@pytest.mark.parametrize("model", [0.5, {"p": np.ones(2)}, pd.DataFrame({"p": [0.2, 0.8]}, ["low", "high"])], ids=type)
def test_a_fit_of_the_user_s_own_loads_again(model, tmp_path):
    replace(linkage(), model=model).save(tmp_path / "fit")
    assert repr(suite.load(tmp_path / "fit").model) == repr(model)


def test_what_could_not_be_loaded_is_not_saved(tmp_path, monkeypatch):
    @dataclass(frozen=True, repr=False)
    class Tagged(conjugate.Beta):
        tag: str = ""

    with pytest.raises(SuiteError, match="couldn't open it again"):
        Tagged(1, 2).save(tmp_path / "file")
    monkeypatch.setattr(saving, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(SuiteError, match="at most"):
        conjugate.Beta(1, 2).save(tmp_path / "file")
    assert not list(tmp_path.iterdir())


@posix
def test_a_temporary_folder_with_no_room_is_refused_by_name(tmp_path):
    (tmp_path / "t.csv").write_text("arm,y\n" + "é,1\nb,2\n" * 5000, encoding="utf-16")
    done = python(
        """
import resource, sys, tempfile
from suite import SuiteError, ab
from suite.core import spool
spool.HELD_BYTES = 0
def attempt():
    try:
        ab.analyze(sys.argv[1], 'arm', 'y')
    except SuiteError as error:
        print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
attempt()
tempfile.tempdir = sys.argv[1]
attempt()
""",
        tmp_path / "t.csv",
    )
    full, unusable = done.stdout.splitlines()
    assert "is full" in full and "Can't use the temporary folder" in unusable and "TMPDIR" in full


def test_a_query_with_no_room_to_spill_is_refused_by_name():
    with pytest.raises(SuiteError, match="temporary folder .* is full"), open_engine() as (engine, _):
        engine.execute("SET memory_limit = '20MB'; SET max_temp_directory_size = '100KB'")
        engine.execute("CREATE TABLE many AS SELECT hash(range) FROM range(20000000)")


@posix
def test_what_a_killed_process_left_is_removed_and_live_work_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "SWEEP_PAUSE", 0)
    monkeypatch.setattr(scratch.tempfile, "tempdir", str(tmp_path))
    (tmp_path / "mine.part").write_text("the user's")
    script = """
import os, sys, tempfile
from suite.core import files, scratch
tempfile.tempdir = os.path.dirname(sys.argv[1])
with files.atomic(sys.argv[1]), scratch.scratch_folder() as folder:
    (folder / 'rows').touch()
    os.kill(os.getpid(), 9)
"""
    with atomic(tmp_path / "live") as stream, scratch.scratch_folder() as folder:
        for number in range(3):
            assert python(script, tmp_path / str(number)).returncode == -9
        assert len(list(tmp_path.iterdir())) == 1 + 2 + 2 and folder.exists()
        stream.write(b"whole")
    with atomic(tmp_path / "next"), scratch.scratch_folder():
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["live", "mine.part", "next"]
    assert (tmp_path / "live").read_text() == "whole"


@pytest.mark.parametrize("budget", [{"steps": 10**9}, {"episodes": 10**9}, {"steps": 10**9, "episodes": 10**8}])
def test_too_long_a_record_is_refused_before_training(budget, monkeypatch):
    monkeypatch.setattr(training, "_train", lambda *_: pytest.fail("It began to train."))
    with pytest.raises(SuiteError, match="record=True keeps at most"):
        rl.train(rl.QLearning(), "FrozenLake-v1", discount=0.9, record=True, **budget)


def test_episodes_that_outrun_the_record_stop_the_run_and_keep_it(monkeypatch):
    monkeypatch.setattr(training, "MOST_STEPS", 1000)
    with pytest.warns(UserWarning, match="stopped after"):
        run = rl.train(rl.QLearning(), "FrozenLake-v1", episodes=900, discount=0.9, record=True, rng=0)
    assert run.steps == len(run.log.reward) == 1000
