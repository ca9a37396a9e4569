"""What holds across the areas."""

import json
import re
import subprocess
import sys
from functools import reduce

import pytest

import suite
from suite.cli.tour import STOPS
from tests.commands import run
from tests.conftest import ROOT
from tests.optional import optional
from tests.saved import FOLDER

CONCEPTS = (ROOT / "docs/concepts.md").read_text()


def test_every_name_among_the_concepts_exists():
    names = re.findall(r"`([a-z]+\.[\w.]+)`", CONCEPTS)
    assert len(names) > 100
    for name in names:
        reduce(getattr, name.split("."), suite)


def test_the_concepts_cover_every_area_of_the_subject(shared):
    table = (shared / "concepts.md").read_text().split("## Where")[0]
    assert set(re.findall(r"^\| ([^|]+) \|", table, re.MULTILINE)) - {"Area"} == set(
        re.findall(r"^## (.+)", CONCEPTS, re.MULTILINE)
    )


def test_the_manual_lists_every_page_and_recipe():
    listed = (ROOT / "README.md").read_text() + (ROOT / "docs/getting-started.md").read_text()
    assert not [
        path.name for path in (*ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*.py")) if f"/{path.name})" not in listed
    ]


def test_the_demo_writes_one_linked_set_of_reports(tmp_path):
    found = json.loads(run("demo", "--json", "--report", tmp_path / "my tour.html").out)
    pages = list(tmp_path.iterdir())
    assert found["verdict"]["winner"] == "gate_30" and len(pages) == len(STOPS)
    for page in pages:
        links = re.findall(r'<a href="([^"]+)"', text := page.read_text())
        assert {tmp_path / link.replace("%20", " ") for link in links} == set(pages) and "data:image/png" in text


@pytest.mark.parametrize("sample", sorted(FOLDER.glob("*.suite")), ids=lambda path: path.stem)
def test_any_saved_file_that_is_cut_short_is_refused(sample, tmp_path):
    (tmp_path / "cut").write_bytes(sample.read_bytes()[:-30])
    with pytest.raises(suite.SuiteError, match="cut short"):
        suite.load(tmp_path / "cut")


def test_a_missing_extra_says_what_to_install():
    script = "import sys; sys.modules['distributed'] = None; import suite.cli; suite.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "--scheduler", "127.0.0.1:1", "demo"],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 2 and 'pip install ".[dask]"' in done.stderr


@pytest.mark.parametrize(
    ("ci", "extras", "outcome"),
    [("true", "dask,deep", ImportError), ("true", "dask", pytest.skip.Exception), ("", "deep", pytest.skip.Exception)],
)
def test_ci_may_skip_only_what_its_job_does_not_install(ci, extras, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("EXTRAS", extras)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(outcome):
        optional("torch")
