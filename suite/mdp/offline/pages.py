"""What each result from a log says in a sentence and in a report."""

from suite.core.checks import failures
from suite.core.display import chance, number
from suite.core.errors import counted
from suite.mdp.offline.importance import WeightedEstimates, estimate_table
from suite.mdp.offline.improvement import Improvement, p_first_higher, value_table
from suite.mdp.offline.plots import plot_estimates, plot_two_values
from suite.report import Page, Section, posterior_section


def improvement_headline(found: Improvement) -> str:
    (mean, low, high), (logged, _, _), _ = value_table(found).to_numpy()
    value = f"{number(mean)} (95% interval {number(low)} to {number(high)})"
    cautions = failures(found.checks)
    if not (changed := found.changes["state"].nunique()):
        return f"The log supports no change, so the policy is the logged behaviour. It is worth {value}.{cautions}"
    return (
        f"The policy changes the logged behaviour in {counted(changed, 'state')}. It is worth {value}, against "
        f"{number(logged)}, and is better with probability {chance(p_first_higher(found.draws))}.{cautions}"
    )


def improvement_page(found: Improvement) -> Page:
    thin, figures = found.unsupported, {"The two posteriors.": plot_two_values(found.draws)}
    too_few = f"{counted(len(thin), 'logged pair')} had too few steps to judge."
    sections = [
        Section("Value", "Judged on episodes that played no part in choosing the policy.", value_table(found), figures),
        Section("What changes", table=found.changes.head(25)),
        Section("Where more data would help", too_few, thin.head(15)),
        posterior_section(found.posterior),
    ]
    method = {
        "Log": found.log._headline(),
        "Held out": counted(found.held_out.sum(), "episode"),
        "Discount": found.discount,
        "Seed": str(found.seed),
        "Prior": "Dirichlet, with up to one step for each pair drawn from its state's steps",
        "Assumes": "The state holds everything that affected both the logged action and what followed",
    }
    return Page("A policy from a log", improvement_headline(found), sections, found.checks, method)


def estimate_headline(found: WeightedEstimates) -> str:
    mean, low, high, _ = map(number, estimate_table(found).iloc[-1])
    notes = failures(found.checks)
    if not found.reliable:
        return f"The log says almost nothing about this policy: its value may be anywhere from {low} to {high}.{notes}"
    return f"The policy is worth {mean} (95% interval {low} to {high}), by the doubly robust estimate.{notes}"


def estimate_page(found: WeightedEstimates) -> Page:
    table, method = estimate_table(found), {"Method": "Importance sampling"}
    section = Section("Estimates", table=table, figures={"With 95% intervals.": plot_estimates(table)})
    return Page("A policy's value from a log", estimate_headline(found), [section], found.checks, method)
