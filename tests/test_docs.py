"""The code in the docs, and the recipes, run as they stand."""

import doctest
import re
import runpy
import shlex

import pytest

from tests.commands import run
from tests.conftest import ROOT
from tests.optional import optional

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = sorted((ROOT / "recipes").glob("*.py"))
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^```(pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DEEP = re.compile(r"rl\.(DQN|A2C|PPO|SAC|TD3|Network)\(|--learner (dqn|a2c|ppo|sac|td3)", re.IGNORECASE)


def skip_without_torch(code):
    if DEEP.search(code):
        optional("torch")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_give_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skip_without_torch("".join(code for _, code in BLOCK.findall(page.read_text())))
    names, complaints = {}, []
    for kind, code in BLOCK.findall(page.read_text()):
        if kind == "pycon":
            block = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            doctest.DocTestRunner(optionflags=FLAGS).run(block, out=complaints.append, clear_globs=False)
            names = block.globs
            continue
        for example in code.replace("\\\n", "").split("$ suite ")[1:]:
            command, _, expected = example.partition("\n")
            done = run(*shlex.split(command))
            if not doctest.OutputChecker().check_output(expected or "...", done.out + done.err, FLAGS) or (
                done.code and not expected
            ):
                complaints.append(f"suite {command}\nGot:\n{done.out}{done.err}")
    assert not complaints, "\n".join(complaints)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#\s]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.stem)
def test_a_recipe_runs_as_it_is_and_refuses_a_missing_file(recipe, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    skip_without_torch(recipe.read_text())
    monkeypatch.setattr("sys.argv", [str(recipe)])
    runpy.run_path(str(recipe), run_name="__main__")
    assert "data:image/png" in (tmp_path / f"{recipe.stem}.html").read_text()
    monkeypatch.setattr("sys.argv", [str(recipe), "absent.csv"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(recipe), run_name="__main__")
    assert stop.value.code == 2 and "absent.csv" in capsys.readouterr().err
