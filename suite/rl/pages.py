"""What each result says in a sentence and in a report."""

import numpy as np
import pandas as pd

from suite.core.display import chance, number
from suite.core.errors import SuiteError, counted
from suite.mdp.model import described
from suite.report import Page, Section, posterior_section
from suite.rl.maps import has_map
from suite.rl.plots import plot_curves, plot_learning, plot_policy, plot_returns
from suite.rl.record import RunRecord, by_tenth
from suite.rl.scores import Scores, p_better, score_table
from suite.rl.trials import Trial, trial_table


def trial_headline(trial: Trial) -> str:
    capped = f" {trial.capped:,} of them were capped at the step limit." if trial.capped else ""
    episodes = counted(len(trial.returns), "fresh episode")
    return f"The policy earns {number(trial.mean)} on average over {episodes}.{capped}"


def trial_page(trial: Trial) -> Page:
    section = Section("Returns", "", trial_table(trial), {"Each episode's total reward.": plot_returns(trial.returns)})
    return Page("Evaluation", trial_headline(trial), [section], trial.checks)


def run_headline(run: RunRecord) -> str:
    said = [f"{run.learner!r} took {counted(run.steps, 'step')} and {counted(len(run.trained.ended), 'episode')}."]
    if run.model is not None and run.model.start is not None:
        try:
            worth = f"{'costs' if run.model.costs else 'is worth'} exactly {run.start_value:.6g} from the start"
            said.append(f"Its policy {worth if np.isfinite(run.start_value) else 'may never end an episode'}.")
        except SuiteError as error:
            said.append(str(error))
    elif len(run.trained.ended):
        said.append(f"Its latest training episodes averaged {number(by_tenth(run)['return'].iloc[-1])}.")
    if run.model is not None and run.model.start is None:
        said.append("The model has no start, so episodes began in any state.")
    shown = [check for check in run.checks if not check.passed or check in run.trained.checks]
    first = [check.message for check in shown if check.name == "baseline"]
    return " ".join(first + said + [check.message for check in shown if check.name != "baseline"])


def run_page(run: RunRecord) -> Page:
    text = "Returns are total rewards in training, so they include exploration."
    sections = [Section("Learning", text, by_tenth(run), {"The learning curve.": plot_learning(run)})]
    if run._trials:
        meaning = "exact, from the start" if run.model else "the mean return of fresh episodes, with its 95% interval"
        sections.insert(0, Section("Beside other policies", f"Each value is {meaning}.", run.baselines))
    if run.trained.values is not None or has_map(run):
        sections.append(Section("Policy", figures={"What the learner would do.": plot_policy(run)}))
    problem = run.name or (described(run.model) if run.model else "An environment or a log")
    method = {"Learner": repr(run.learner), "Problem": problem, "Discount": run.task.discount, "Seed": str(run.seed)}
    return Page("Training run", run_headline(run), sections, run.checks, method)


def scores_headline(found: Scores) -> str:
    best = score_table(found).sort_values("mean", ascending=not found.costs).iloc[-1]
    said = [
        *(check.message for check in found.checks if not check.passed),
        f"{best['learner']} {'costs least' if found.costs else 'scores highest'}, {number(best['mean'])} over "
        f"{len(found.scores):,} seeds, with a {chance(best['p_best'])} chance of being best.",
        f"A score is {found.measure}.",
        "" if found.optimum is None else f"The optimum is {number(found.optimum)}.",
        "" if found.random is None else f"A random policy scores {number(found.random)}.",
    ]
    return " ".join(filter(None, said))


def scores_page(found: Scores) -> Page:
    names = found.scores.columns
    chances = [[chance(p_better(found, a, b)) if a != b else "" for b in names] for a in names]
    pairs = pd.DataFrame(chances, pd.Index(names, name="learner"), names)
    figures = {
        "Training returns, which include exploration, with 95% intervals.": plot_curves(found.paths, found.steps)
    }
    sections = [
        Section(
            "Learners", "iqm is the mean without the best and worst quarter of the seeds.", score_table(found), figures
        ),
        Section("Head to head", "The chance that the row's learner has a better mean score than the column's.", pairs),
        posterior_section(found.posterior, "Mean scores"),
    ]
    method = {"Steps": f"{found.steps:,}", "Seeds": len(found.scores), "Seed": str(found.seed)}
    return Page("Comparison of learners", scores_headline(found), sections, found.checks, method)
