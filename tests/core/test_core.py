import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from scipy import stats

import suite
from suite import Posterior, SuiteError
from suite.core import progress
from suite.core.files import atomic
from suite.core.names import match


def test_a_name_is_forgiven_only_where_one_candidate_remains():
    assert match(" LOW", ["low", "high"], "state") == "low"
    assert match("Aa", ["AA", "Aa", "aa"], "state") == "Aa"
    with pytest.raises(SuiteError, match="could mean"):
        match("aA", ["AA", "Aa", "aa"], "state")
    with pytest.raises(SuiteError, match="Did you mean 'high'"):
        match("hihg", ["low", "high"], "state")


def test_a_summary_gives_the_equal_tailed_interval():
    draws = stats.expon.ppf((np.arange(40_000) + 0.5) / 40_000)
    row = Posterior.from_draws({"x": draws}).summary().loc["x"]
    assert list(row[["mean", "low", "high"]]) == pytest.approx([1, *stats.expon.ppf([0.025, 0.975])], abs=1e-3)


def test_an_interrupted_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"format": 2, "value": 1}, "newer"),
        ({"format": 1, "value": {"kind": "os:system", "state": {}}}, "doesn't know"),
        ({"format": 1, "value": {"array": 0}}, "damaged"),
    ],
)
def test_a_foreign_file_is_refused_and_never_unpickled(tmp_path, document, message):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    with zipfile.ZipFile(tmp_path / "f", "w") as archive:
        archive.writestr("suite.json", json.dumps(document))
        archive.writestr("0.npy", pickled.getvalue())
    with pytest.raises(SuiteError, match=message):
        suite.load(tmp_path / "f")


def test_a_posterior_survives_saving_and_a_cut_file_is_refused(tmp_path):
    draws = np.arange(16.0).reshape(8, 2)
    Posterior.from_draws({"x": draws}, {"arm": ["a", "é"]}).save(tmp_path / "p")
    assert suite.load(tmp_path / "p").to_frame().to_dict("list") == {"a": list(draws[:, 0]), "é": list(draws[:, 1])}
    (tmp_path / "p").write_bytes((tmp_path / "p").read_bytes()[:-30])
    with pytest.raises(SuiteError, match="cut short"):
        suite.load(tmp_path / "p")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    assert list(progress.tracked([1, 2], "Counting")) == [1, 2]
    printed = capsys.readouterr()
    assert "Counting" in printed.err if terminal else printed == ("", "")


def test_import_and_help_load_no_back_end():
    script = """
import sys, suite, suite.cli
sys.argv = ["suite", "--help"]
try:
    suite.cli.main()
except SystemExit:
    heavy = {"pymc", "arviz", "pgmpy", "torch", "numba", "duckdb", "pandas", "matplotlib", "scipy"}
    print("loaded:", sorted(heavy & set(sys.modules)))
"""
    assert "loaded: []" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_a_kernel_s_cache_survives_the_move_of_a_class_that_it_takes(tmp_path):
    script = "from {0} import Pair\nfrom suite.core.compiled import kernel\n@kernel\ndef first(pair): return pair.a\n"
    for home in ("here", "there"):
        (source := tmp_path / f"{home}.py").write_text(
            "import collections\nPair = collections.namedtuple('Pair', 'a b')"
        )
        (tmp_path / "kernels.py").write_text(script.format(home))
        command = [sys.executable, "-B", "-c", "import kernels; print(kernels.first(kernels.Pair(7, 8)))"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120).strip() == "7"
        source.unlink()
