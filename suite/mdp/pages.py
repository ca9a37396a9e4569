"""What a solution says in a sentence and in a report."""

from suite.core.errors import counted
from suite.mdp.model import described
from suite.mdp.planning.bounds import ROUNDED
from suite.mdp.planning.methods import mean_value
from suite.mdp.planning.plan import RELATIVE, Plan, state_table
from suite.mdp.plots import plot_values
from suite.report import Page, Section


def plan_headline(plan: Plan) -> str:
    settled = plan.converged or ROUNDED in plan.message
    subject = "The policy" if not plan.optimised else "The best policy" if settled else "The policy so far"
    span = f" over {counted(plan.horizon, 'step')}" if plan.horizon else ""
    if plan.method == RELATIVE:
        text = f"earns {plan.average_reward:.7g} a step. Values are relative."
    elif plan.model.start is None:
        text = f"is worth {plan.values.min():.7g} to {plan.values.max():.7g}{span}, by state."
    else:
        text = f"is worth {mean_value(plan, plan.model.start):.7g}{span} from the start."
    return " ".join([subject, text, *(check.message for check in plan.checks)])


def plan_page(plan: Plan) -> Page:
    figures = {"Each state's value and action.": plot_values(plan.values, plan.policy, plan.model.layout)}
    section = Section("Policy and values", table=state_table(plan), figures=figures)
    method = {"Model": described(plan.model), "Method": f"{plan.method}, {counted(plan.iterations, 'iteration')}"}
    title = "Optimal policy" if plan.optimised else "Value of a policy"
    return Page(title, plan_headline(plan), [section], plan.checks, method)
