"""From the arms' comparison to a decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from suite.ab.comparison.contrast import Contrast, spelled_loss
from suite.ab.design import rule
from suite.ab.verdict import outlook
from suite.ab.verdict.guardrails import directions, objections, taken_as_gains
from suite.core.checks import Check
from suite.core.errors import listing
from suite.core.names import Label
from suite.core.saving import Saveable


@dataclass(frozen=True)
class Verdict(Saveable):
    """An experiment's decision.

    Attributes:
        winner: The arm to ship, or None.
        outcome: 'winner', 'undecided', 'equivalent', 'vetoed' or 'invalid'.
        leader: The winner, or else the arm with the least expected loss.
        risk: The leader's expected loss, in the first metric's unit.
        evidence: The leader's z score against the control or, for the control, against its closest rival.
        threshold: The z score that the rule asks for.
        answer: The decision, in words.
        rule: The rule, in words.
        ties: The arms that keep the guardrails, and that the winner doesn't clearly beat.
    """

    kind: ClassVar[str] = "ab.Verdict"
    winner: Label
    outcome: str
    leader: Label
    risk: float
    evidence: float
    threshold: float
    answer: str
    rule: str
    ties: tuple[Label, ...] = ()

    @property
    def text(self) -> str:
        """The answer, and then the rule."""
        return f"{self.answer} {self.rule}"

    def __str__(self) -> str:
        return self.text


def decide(contrasts: Sequence[Contrast], checks: Sequence[Check]) -> Verdict:
    """The first metric decides, the guardrails can veto, and a check that invalidates the experiment withholds."""
    first, design = contrasts[0], contrasts[0].design
    arms, loss, name = design.arms, first.comparison.loss, design.title(first.metric.name)
    ranked = np.argsort(loss, kind="stable").tolist()
    treatments = [arm for arm in ranked if arm]
    leader, ties = ranked[0], list[int]()
    # The treatments that clearly beat the control, the best first, with what the guardrails hold against each.
    proven = {arm: objections(contrasts, arm) for arm in treatments if first.beats(arm, 0)}
    if failed := [check for check in checks if check.invalidates]:
        outcome = "invalid"
        answer = f"No winner can be named. {failed[0].message} Taken at face value, {_standing(first, leader)}"
    elif design.equivalence and all(max(map(abs, first.gain_bounds(arm))) <= design.equivalence for arm in treatments):
        outcome = "equivalent"
        answer = (
            f"No difference that matters in {name}: every arm is within ±{100 * design.equivalence:g}% of {arms[0]}. "
            f"{first.effect(treatments[0])}."
        )
    elif clean := [arm for arm, objection in proven.items() if not objection]:
        outcome, leader = "winner", clean[0]
        close = {
            arm: objections(contrasts, arm) for arm in treatments if arm != leader and not first.beats(leader, arm)
        }
        ties = [arm for arm, objection in close.items() if not objection]
        answer = f"{arms[leader]} wins on {name}" + f", with {first.standing(leader)}" * (not close)
        answer += f". {first.effect(leader)}."
        if ties:
            answer += f" It ties with {', '.join(str(arms[arm]) for arm in ties)}: no difference is shown between them."
        answer += "".join(f" {arms[arm]} is passed over, since it {text}." for arm, text in close.items() if text)
        answer += taken_as_gains(contrasts, leader)
    elif proven:
        outcome = "vetoed"
        answer = "No winner: " + " ".join(
            f"{arms[arm]} {'is best' if arm == leader else f'beats {arms[0]}'} on {name}, but it {objection}."
            for arm, objection in proven.items()
        )
    elif all(first.beats(0, arm) for arm in treatments):
        outcome, leader = "winner", 0
        answer = f"{arms[0]} wins on {name}, with {first.standing(0)}. {first.effect(treatments[0])}."
    else:
        outcome, answer = "undecided", f"{_standing(first, leader)} {first.effect(treatments[0])}."
    pairs = [(leader, 0)] if leader else [(0, arm) for arm in treatments]
    contests = {pair: first.contest(*pair) for pair in pairs}
    closest = min(pairs, key=lambda pair: contests[pair][0] - contests[pair][1])
    evidence, threshold = contests[closest]
    if outcome == "undecided":
        opening = outlook.opening(first, evidence)
        if first.metric.is_binary and evidence <= 0 < first.comparison.best[leader] - 0.6:
            opening += ": the data show no lead, so these figures rest on the prior"
        answer = f"{opening}. {answer}"
    if outcome in ("equivalent", "undecided"):  # Either could be read as leave to ship.
        broken = {arm: objections(contrasts, arm, proven_only=True) for arm in sorted(treatments)}
        answer += "".join(f" But {arms[arm]} {text}." for arm, text in broken.items() if text)
    answer += outlook.progress(first)
    if outcome == "undecided":
        answer += outlook.still_needed(first, *closest)
    if design.control_assumed:
        answer = f"{arms[0]} is taken as the control; if it isn't, name one with control= (--control). {answer}"
    winner, stated = arms[leader] if outcome == "winner" else None, _rule(contrasts, evidence, threshold)
    tied = tuple(arms[arm] for arm in ties)
    return Verdict(winner, outcome, arms[leader], float(loss[leader]), evidence, threshold, answer, stated, tied)


def _standing(first: Contrast, leader: int) -> str:
    risk = spelled_loss(first.comparison.loss[leader], first.metric, " percentage points").replace("<", "under ")
    return (
        f"{first.design.arms[leader]} leads on {first.design.title(first.metric.name)}, with {first.standing(leader)}. "
        f"Choosing it now risks an expected loss of {risk}."
    )


def _rule(contrasts: Sequence[Contrast], evidence: float, threshold: float) -> str:
    first, design = contrasts[0], contrasts[0].design
    stated = rule.describe(len(design.arms) - 1, design.planned, design.alpha, first.metric.final_size(design))
    stated += f" That takes a z score of {threshold:.2f} here, and the leader has {evidence:,.2f}."
    if design.final_size and (growing := [x.metric.name for x in contrasts if x.metric.growing]):
        stated += (
            f" The final size doesn't apply to {listing(growing, 5)}, where a unit's value can still change after it "
            "is counted, so the open-ended rule does. To use the final size, give such a metric a window."
        )
    if design.guardrails:
        stated += " A treatment must also be shown to stay within each guardrail."
    if design.equivalence:
        stated += f" Arms shown to be within ±{100 * design.equivalence:g}% of the control count as equal to it."
    return f"{stated} {directions(design, first.metric.name)}"
