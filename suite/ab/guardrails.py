"""What the guardrails hold against an arm."""

from collections.abc import Sequence

from suite.ab.design import Design
from suite.ab.reading import Reading


def objections(readings: Sequence[Reading], arm: int, proven_only: bool = False) -> str:
    """'breaks the guardrail of...', or nothing for an arm that is shown to keep them all."""
    return "; and it ".join(filter(None, (_objection(reading, arm, proven_only) for reading in readings)))


def _objection(reading: Reading, arm: int, proven_only: bool) -> str:
    design, name = reading.design, reading.metric.name
    if (tolerated := design.guardrails.get(name)) is None:
        return ""
    worst, best = reading.gain_bounds(arm)
    unstated = name in design.undirected
    if unstated and worst > tolerated:
        return (
            f"raises a guardrail of unstated direction by more than {100 * tolerated:g}%: "
            f"{reading.unaided.effect(arm)}. If that is a gain, add higher_is_better=[{name!r}] (--higher-is-better); "
            f"if it is a loss, add lower_is_better=[{name!r}] (--lower-is-better)"
        )
    if (best if proven_only else worst) >= -tolerated:
        return ""
    if not any(values.low or values.high for values in (reading.metric.arms[design.arms[at]] for at in (0, arm))):
        return (
            f"can't be held to a loss of {100 * tolerated:g}% in {name}, which is 0 throughout both arms. Wait for "
            "some events, or drop that guardrail"
        )
    state = "breaks" if best < -tolerated else "is not yet shown to stay within"
    hint = f". If a fall is a gain, add lower_is_better=[{name!r}] (--lower-is-better)" * (unstated and best < 0)
    return f"{state} the guardrail of a {100 * tolerated:g}% loss: {reading.unaided.effect(arm)}{hint}"


def taken_as_gains(readings: Sequence[Reading], arm: int) -> str:
    """Sentences on the guardrails that moved far, and pass only by the first metric's direction."""
    return "".join(
        f" {reading.unaided.effect(arm)}, which counts as a gain because it follows {readings[0].metric.name}; if it "
        f"is a loss, add {'lower' if reading.sign > 0 else 'higher'}_is_better=[{name!r}]."
        for reading in readings
        if (name := reading.metric.name) in reading.design.inherited
        and reading.gain_bounds(arm)[0] > reading.design.guardrails[name]
    )


def directions(design: Design, deciding: str) -> str:
    """Which way each metric that bears on the verdict should move."""

    def direction(name: str) -> str:
        if name in design.undirected:
            return f"higher is assumed to be better for {name}"
        side = "lower" if name in design.lower_is_better else "higher"
        return f"{side} is better for {name}" + f" (it follows {deciding})" * (name in design.inherited)

    text = "; ".join(map(direction, dict.fromkeys([deciding, *design.guardrails])))
    return f"{text[0].upper()}{text[1:]}."
