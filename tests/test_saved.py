"""What a released version stored must keep opening."""

import json
import re
import zipfile

import pytest

import suite
from suite.core.saving import AREAS, KINDS
from suite.report import Result
from tests.public import exported
from tests.saved import FOLDER, samples


@pytest.mark.parametrize("name", samples())
def test_a_stored_sample_gives_the_figures_that_it_gave(name, tmp_path):
    suite.load(FOLDER / f"{name}.suite").save(tmp_path / "again")
    expected = pytest.approx(json.loads((FOLDER / f"{name}.json").read_text()), rel=1e-5, abs=1e-7, nan_ok=True)
    for path in (FOLDER / f"{name}.suite", tmp_path / "again"):
        assert list(samples()[name][1](suite.load(path))) == expected


@pytest.mark.parametrize("name", samples())
def test_a_stored_result_still_has_its_table_and_its_report(name, tmp_path):
    value = suite.load(FOLDER / f"{name}.suite")
    assert repr(value)
    if isinstance(value, Result):
        assert all(isinstance(check, suite.Check) for check in value.checks)
        assert "data:image" in value.report(tmp_path / "report.html").read_text()


def test_every_kind_has_a_sample():
    for area in AREAS:
        list(exported(area))
    documents = "".join(zipfile.ZipFile(path).read("suite.json").decode() for path in FOLDER.glob("*.suite"))
    assert set(re.findall(r'"kind": "([\w.]+)", "state"', documents)) == set(KINDS)
