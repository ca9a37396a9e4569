"""What each result from a log says in a sentence and in a report."""

from suite.core.checks import failures
from suite.core.display import chance, number
from suite.core.errors import counted, listing
from suite.mdp.offline.draws import p_first_higher, value_table
from suite.mdp.offline.feature_improvement import FittedImprovement
from suite.mdp.offline.importance import WeightedEstimates, estimate_table
from suite.mdp.offline.improvement import Improvement
from suite.mdp.offline.plots import plot_changes, plot_estimates, plot_two_values
from suite.report import Page, Section

ASSUMES = "The state holds everything that affected both the logged action and what followed"


def _headline(found: Improvement | FittedImprovement, where: str) -> str:
    """``where`` says where the policy differs from the logged behaviour, if anywhere."""
    (mean, low, high), (logged, _, _), _ = value_table(found.draws).to_numpy()
    start = " from a step drawn at random from the log" * found.from_any_step
    value, cautions = f"{number(mean)} (95% interval {number(low)} to {number(high)}){start}", failures(found.checks)
    if where:
        better = p_first_higher(found.draws)
        advice = " The held-out steps don't favour it." * (better < 0.5)
        return (
            f"The policy changes the logged behaviour in {where}. It is worth {value}, against {number(logged)}, and "
            f"is better with probability {chance(better)}.{advice}{cautions}"
        )
    if any(check.name == "evidence" and not check.passed for check in found.checks):
        return (
            "The log can't judge between actions, so it supports no change, and doesn't show that the logged behaviour "
            f"is good.{cautions} That behaviour is worth {value}."
        )
    return f"The log supports no change, so the policy is the logged behaviour. It is worth {value}.{cautions}"


def _value_section(found: Improvement | FittedImprovement) -> Section:
    text = "Judged on steps that played no part in choosing between actions."
    return Section("Value", text, value_table(found.draws), {"Draws of the two values.": plot_two_values(found.draws)})


def _method(found: Improvement | FittedImprovement, steps: int) -> dict[str, object]:
    parts = "stretches" if found.from_any_step else "episodes"
    return {
        "Log": f"{counted(steps, 'step')} in {len(found.held_out):,} {parts}",
        "Held out": f"{found.held_out.sum():,} of the {parts}",
        "Start": "A step drawn at random from the log" if found.from_any_step else "That of the logged episodes",
        "Discount": found.discount,
        "Seed": str(found.seed),
        "Assumes": ASSUMES,
    }


def improvement_headline(found: Improvement) -> str:
    changed = found.changes["state"].nunique()
    return _headline(found, counted(changed, "state") if changed else "")


def improvement_page(found: Improvement) -> Page:
    thin = found.unsupported
    too_few = f"{counted(len(thin), 'logged pair')} had too few steps to judge."
    sections = [
        _value_section(found),
        Section("What changes", table=found.changes.head(25)),
        Section("Where more data would help", too_few, thin.head(15)),
    ]
    return Page(
        "A policy from a log", improvement_headline(found), sections, found.checks, _method(found, len(found.log.state))
    )


def feature_headline(found: FittedImprovement) -> str:
    return _headline(found, f"the states of {chance(found.changed)} of the steps" if found.changed else "")


def feature_page(found: FittedImprovement) -> Page:
    changes, text = found.changes, "How often each action is taken in the logged states. The largest gains are listed."
    gains = (changes["new_share"] - changes["logged_share"]).nlargest(15)
    figures = {"The shares of the actions, by each feature.": plot_changes(changes)}
    sections = [
        _value_section(found),
        Section("What changes", text, changes.loc[gains.index[gains > 0]].reset_index(drop=True), figures),
    ]
    method = {
        "Features": listing(found.policy.features.names),
        "Method": "Fitted Q iteration, and a doubly robust value",
    }
    return Page(
        "A policy from a log", feature_headline(found), sections, found.checks, method | _method(found, found.steps)
    )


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
