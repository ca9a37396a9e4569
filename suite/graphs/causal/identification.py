"""Whether data could settle an intervention's result, given hidden variables and edges of unknown direction."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import listing
from suite.core.names import Label, Names
from suite.graphs.causal.ancestry import ancestors, children_of, reached
from suite.graphs.model.building import Parents
from suite.graphs.model.evidence import Observed
from suite.graphs.model.fitted import Fitted
from suite.graphs.model.network import Edge

MOST_NAMED = 6


def deciding_edges(
    parents: Parents, undetermined: Sequence[Edge], treatments: Collection[Label], outcomes: Collection[Label]
) -> list[Edge]:
    """The undetermined edges that the effect rests on. With none, every equivalent graph gives the same effect.

    They are those that start a possibly causal path from a treatment to an outcome (Perković, 2020).
    """
    if not undetermined:
        return []
    children = children_of(parents)
    onward = {name: set(listed) for name, listed in children.items()}
    for parent, child in undetermined:
        onward[child].add(parent)

    def leads_on(treatment: Label, first: Label) -> bool:
        barred = {*treatments, *(set(parents[treatment]) - onward[treatment])}

        def step(edge: Edge) -> list[Edge]:
            # Only a path with no shortcut is sure to be directed in some equivalent graph.
            before, here = edge
            beside = () if before == treatment else (before, *parents[before], *children[before])
            return [(here, there) for there in onward[here].difference(barred, beside)]

        return first not in barred and any(end in outcomes for _, end in reached([(treatment, first)], step))

    return [(a, b) for a, b in undetermined if any(x in treatments and leads_on(x, y) for x, y in ((a, b), (b, a)))]


def direction_check(
    parents: Parents, undetermined: Sequence[Edge], treatments: Collection[Label], outcomes: Collection[Label]
) -> Check:
    if not (edges := deciding_edges(parents, undetermined, treatments, outcomes)):
        return Check("direction", True, "No edge of undetermined direction can change this answer.")
    named = ", ".join(f"{a} -> {b}" for a, b in edges[:MOST_NAMED])
    named += f" and {len(edges) - MOST_NAMED:,} more" * (len(edges) > MOST_NAMED)
    message = (
        f"This answer rests on {named}, whose direction the data didn't determine. Learn the edges again, and "
        f"say which way {'each' if edges[1:] else 'it'} points with required=[(cause, effect)] (--require)."
    )
    return Check("direction", False, message, invalidates=True)


def presumed_later(parents: Parents, stated: Collection[Edge], treatment: Label, outcome: Label) -> list[Label]:
    """The variables that follow the treatment or the outcome only by directions that a search chose."""
    children = children_of(parents)
    known = reached([treatment, outcome], lambda name: [x for x in children[name] if (name, x) in stated])
    later = reached([treatment, outcome], children.__getitem__) - known
    return [name for name in parents if name in later]


def timing_checks(names: Sequence[Label], draws: Array, otherwise: float) -> list[Check]:
    """``otherwise`` is the effect if those variables came first. One missed edge can turn a search's directions."""
    if abs(otherwise - draws.mean()) <= draws.std():
        return []
    message = (
        f"This answer takes {listing(names, MOST_NAMED)} to come after the treatment, which only the search says. If "
        f"not, the effect is about {number(otherwise)} in place of {number(draws.mean())}. Forbid the edges from the "
        "treatment and the outcome into each earlier column (--before), and require those into later ones."
    )
    return [Check("timing", False, message)]


def path_checks(parents: Parents, treatment: Label, outcome: Label) -> list[Check]:
    message = (
        f"No path of edges leads from {treatment} to {outcome}, so the effect is 0 by assumption, not by "
        "measurement. To measure it, add that edge, or learn the edges with it in required= (--require)."
    )
    return [] if treatment in ancestors(parents, [outcome]) else [Check("path", False, message)]


def confounders(
    parents: Parents, hidden: Collection[Label], treatments: Collection[Label], outcomes: Collection[Label]
) -> list[Label]:
    """The hidden variables that keep an effect from being identified, by Tian and Pearl's algorithm. Often none."""
    if not hidden:
        return []
    if asked := [name for name in hidden if name in treatments or name in outcomes]:
        return asked
    # Each observed variable's causes, seen through the hidden ones.
    above = {x: reached(parents[x], lambda y: parents[y] if y in hidden else ()) for x in parents if x not in hidden}
    unseen = {name: causes.intersection(hidden) for name, causes in above.items()}

    def district(name: Label, among: set[Label]) -> set[Label]:
        return reached([name], lambda x: [y for y in among if unseen[x] & unseen[y]] if unseen[x] else ())

    def lineage(names: Collection[Label], among: set[Label]) -> set[Label]:
        return reached(among.intersection(names), lambda x: above[x] & among)

    needed = lineage(outcomes, set(above).difference(treatments))
    for name in (x for x in above if x in needed and unseen[x]):
        own, among = district(name, needed), set(above)
        while (narrower := lineage(own, among := district(name, among))) != own:
            if narrower == among:
                return [x for x in hidden if sum(x in unseen[y] for y in among) > 1]
            among = narrower
    return []


def unidentified(hidden: Sequence[Label]) -> str:
    return (
        f"The effect isn't identified, since {listing(hidden)} {'were' if hidden[1:] else 'was'} never observed: "
        "models that fit the data equally well can give other answers. Measure it, or run an experiment."
    )


def checked(fitted: Fitted, variables: Names, observed: Observed) -> Observed:
    """With the checks of a question under an intervention."""
    model, experience = fitted.model, fitted.experience
    if not (treatments := model.names(observed.network.do)):
        return observed
    asked, parents = model.names(model.targets(variables)), model.parents
    children = children_of(parents)
    # Evidence that is joined to the question only through a set variable can't move it, however the edges point.
    joined = reached(asked, lambda x: () if x in treatments else [*parents[x], *children[x]])
    outcomes = {*asked, *joined.intersection(model.names(observed.variables))}.difference(treatments)
    checks = [direction_check(parents, experience.undetermined, treatments, outcomes)]
    causes = ancestors(parents, outcomes, treatments).intersection(treatments)
    if causes and (hidden := confounders(parents, experience.hidden, causes, outcomes - {*experience.hidden})):
        checks.append(Check("identification", False, unidentified(hidden), invalidates=True))
    return replace(observed, checks=tuple(checks))
