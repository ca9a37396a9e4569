"""What a solution says in a sentence and in a report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from suite.core.errors import counted
from suite.mdp.model import described
from suite.mdp.planning.bounds import ROUNDED
from suite.mdp.planning.methods import mean_value
from suite.mdp.planning.plan import RELATIVE, Plan
from suite.mdp.plots import plot_values
from suite.mdp.policy import Policy
from suite.mdp.policy_maps import mappable, policy_map
from suite.mdp.tables import spans_table, state_table
from suite.report import Page, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STEP_CELLS, MOST_NAMED_STATES, MOST_SPANS = 200_000, 25, 2000


def plan_headline(plan: Plan) -> str:
    settled = plan.converged or ROUNDED in plan.message
    subject = "The policy" if not plan.optimised else "The best policy" if settled else "The policy so far"
    span = f" over {counted(plan.horizon, 'step')}" if plan.horizon else ""
    earns, worth = ("costs", "costs") if plan.model.costs else ("earns", "is worth")
    if plan.method == RELATIVE:
        text = f"{earns} {plan.average_reward:.7g} a step. Values are relative."
    elif plan.model.start is None:
        text = f"{worth} {plan.values.min():.7g} to {plan.values.max():.7g}{span}, by state."
    else:
        text = f"{worth} {mean_value(plan, plan.model.start):.7g}{span} from the start."
    return " ".join([subject, text, *(check.message for check in plan.checks)])


def values_figure(plan: Plan) -> Figure:
    return plot_values(plan.values, plan.policy, plan.model.layout, "expected cost" if plan.model.costs else "value")


def plan_page(plan: Plan, baselines: pd.DataFrame) -> Page:
    sections = [Section("Beside other policies", _measure(plan, baselines), baselines), *_policy_sections(plan)]
    method = {"Model": described(plan.model), "Method": f"{plan.method}, {counted(plan.iterations, 'iteration')}"}
    title = "Optimal policy" if plan.optimised else "Value of a policy"
    return Page(title, plan_headline(plan), sections, plan.checks, method)


def _measure(plan: Plan, baselines: pd.DataFrame) -> str:
    """What the baselines' values mean."""
    what = "cost" if plan.model.costs else "reward"
    span = "per step in the long run" if plan.method == RELATIVE else "in total"
    span = f"over {counted(plan.horizon, 'step')}" if plan.horizon else span
    origin = "the start" if plan.model.start is not None else "a state drawn at random, since the model has no start"
    return (
        f"Each value is the expected {what} {span}, from {origin}. {'Less' if plan.model.costs else 'More'} is better."
        + " An infinite value means that the policy may never end." * bool(np.isinf(baselines["value"]).any())
        + " An empty one is undefined, or too large a job to work out." * bool(baselines["value"].isna().any())
    )


def _policy_sections(plan: Plan) -> list[Section]:
    first, figures = "" if plan.schedule is None else ", at step 0", {}
    if plan.model.layout is None and mappable(plan.model.states):
        figures[f"The policy over two of the state's variables{first}."] = policy_map(plan.policy)
    figures[f"Each state's value and action{first}."] = values_figure(plan)
    if plan.schedule is None:
        return [Section("Policy and values", figures=figures), Section("Every state", table=state_table(plan))]
    listable = len(plan.model.states) <= MOST_NAMED_STATES or pd.api.types.is_numeric_dtype(plan.model.states)
    if listable and plan.schedule.size <= MOST_STEP_CELLS:
        figures = {"The action at every step.": policy_map(_by_step(plan), 0, 1, names=["step", "state"]), **figures}
    text = "The best action depends on the steps that are left. Steps count from 0."
    steps = Section("Every state and step", text, spans_table(plan), most_rows=MOST_SPANS)
    return [Section("Policy and values", figures=figures), steps]


def _by_step(plan: Plan) -> Policy:
    """The schedule as one policy, whose states are a step and a state."""
    assert plan.schedule is not None
    model, (step, state) = plan.model, np.nonzero(plan.schedule >= 0)
    names = pd.Index(list(zip(step.tolist(), model.states[state].tolist(), strict=True)), tupleize_cols=False)
    entries = np.ones(len(step)), model.pair_action[plan.schedule[step, state]], np.arange(len(step) + 1)
    return Policy.from_matrix(names, model.actions, sparse.csr_array(entries, (len(step), len(model.actions))))
