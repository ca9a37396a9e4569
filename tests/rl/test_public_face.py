"""Kinds of refusal, evaluations, the key of the compiled loops' cache, and what the command imports."""

import inspect
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import suite
from suite import NotApplicable, SuiteError, TooLarge, mdp, rl
from suite.rl.learners.base import RuleLearner
from suite.rl.loops import kernels
from suite.rl.loops.building import rule_for
from tests.mdp.imports import BACK_ENDS, imported_by
from tests.optional import optional

WORLD = mdp.problems.four_by_three()
RANDOM = mdp.Policy.uniform(WORLD)
LEARNERS = [x for x in vars(rl).values() if inspect.isclass(x) and issubclass(x, RuleLearner)]


@pytest.mark.parametrize(
    ("learner", "problem", "kind"),
    [
        (rl.QLearning(), "CartPole-v1", NotApplicable),
        (rl.SARSA(features=rl.TileCoding()), "Pendulum-v1", NotApplicable),
        (rl.DQN(), "Pendulum-v1", NotApplicable),
        (rl.REINFORCE(), mdp.simulate(WORLD, RANDOM, rng=0), NotApplicable),
        (rl.SARSA(features=rl.Fourier(999)), "MountainCar-v0", TooLarge),
        (rl.PPO(hidden=[4096] * 5), WORLD, TooLarge),
        (rl.QLearning(alpha=2), WORLD, SuiteError),
    ],
)
def test_a_refusal_says_whether_another_method_might_do(learner, problem, kind):
    with pytest.raises(SuiteError) as caught:
        rl.train(learner, problem, discount=0.9)
    assert caught.type is kind


def test_an_evaluation_has_students_interval_and_keeps_it_in_a_file(tmp_path):
    found = rl.evaluate(RANDOM, WORLD, episodes=12, rng=0)
    found.save(tmp_path / "found")
    loaded, returns = suite.load(tmp_path / "found"), found.returns
    assert loaded.interval(0.9) == pytest.approx(stats.t.interval(0.9, 11, returns.mean(), stats.sem(returns)))
    assert loaded.value == returns.mean() and loaded.reliable and repr(loaded) == repr(found)
    assert "data:image/png" in loaded.report(tmp_path / "found.html").read_text()
    capped = rl.evaluate(RANDOM, WORLD, max_steps=2, rng=0)
    assert not capped.reliable and not capped.checks[0].passed


def test_a_live_learner_follows_a_table_of_probabilities_and_names_a_state_that_a_dict_lacks():
    line = mdp.problems.grid_world("S..G")
    right = pd.DataFrame({line.actions.get_loc("right"): [1.0] * 3})
    run = rl.train(rl.MonteCarloPrediction(right), line.to_gymnasium(), episodes=3, rng=0)
    assert run.values.tolist() == [-3, -2, -1, 0]
    with pytest.raises(SuiteError, match="Unknown state 1"):
        rl.train(rl.TD({0: 1}), line.to_gymnasium(), episodes=1)


def test_every_learner_has_a_rule():
    assert all(rule_for.dispatch(kind) is not rule_for.dispatch(object) for kind in LEARNERS)


def test_the_cache_key_covers_every_file_that_the_compiled_loops_run():
    """Run interpreted, the loop shows which functions it would compile."""
    files, interpreted = set(), kernels.simulate

    def watched(*arguments):
        sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
        try:
            return interpreted(*arguments)
        finally:
            sys.setprofile(None)

    for kind in set(LEARNERS) - {rl.PosteriorSampling}:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernels, "compiled_simulate", watched)
            rl.train(kind(), WORLD, steps=50, max_steps=9, rng=0)
    ours = {path for path in files if path.is_relative_to(Path(suite.__file__).parent)}
    assert Path(inspect.getfile(mdp.simulate)) in ours and ours <= {*kernels.SOURCES, Path(kernels.__file__)}


def test_importing_the_area_loads_no_back_end():
    assert not imported_by(area="rl") & (BACK_ENDS | {"numba"})


def test_the_command_imports_only_what_it_uses():
    assert not imported_by("train", "cliff_walking", "--steps", 100, area="rl") & BACK_ENDS
    assert not imported_by("train", "cliff_walking", "--steps", 100, "--seeds", 2, area="rl") & BACK_ENDS


def test_a_deep_learner_on_an_environment_needs_no_numba():
    optional("stable_baselines3")
    settings = "--learner", "a2c", "--set", "evaluation_episodes=2", "--steps", 40, "--discount", 0.9
    assert not imported_by("train", "CartPole-v1", *settings, area="rl") & {"numba", "pgmpy", "pymc"}
