"""What the guardrails hold against an arm."""

from collections.abc import Sequence

from suite.ab.comparison.contrast import Contrast
from suite.ab.design.options import Design


def objections(contrasts: Sequence[Contrast], arm: int, proven_only: bool = False) -> str:
    """'breaks the guardrail of...', or nothing for an arm that is shown to keep them all."""
    return "; and it ".join(filter(None, (_objection(contrast, arm, proven_only) for contrast in contrasts)))


def _objection(contrast: Contrast, arm: int, proven_only: bool) -> str:
    design, name = contrast.design, contrast.metric.name
    if (tolerated := design.guardrails.get(name)) is None:
        return ""
    worst, best = contrast.gain_bounds(arm)
    unstated = name in design.undirected
    if unstated and worst > tolerated:
        return (
            f"raises a guardrail of unstated direction by more than {100 * tolerated:g}%: "
            f"{contrast.unaided.effect(arm)}. If that is a gain, add higher_is_better=[{name!r}] (--higher-is-better); "
            f"if it is a loss, add lower_is_better=[{name!r}] (--lower-is-better)"
        )
    if (best if proven_only else worst) >= -tolerated:
        return ""
    if not any(values.low or values.high for values in (contrast.metric.arms[design.arms[at]] for at in (0, arm))):
        return (
            f"can't be held to a loss of {100 * tolerated:g}% in {name}, which is 0 throughout both arms. Wait for "
            "some events, or drop that guardrail"
        )
    yet = "" if contrast.metric.is_final(design) else " yet"
    state = "breaks" if best < -tolerated else f"is not{yet} shown to stay within"
    hint = f". If a fall is a gain, add lower_is_better=[{name!r}] (--lower-is-better)" * (unstated and best < 0)
    return f"{state} the guardrail of a {100 * tolerated:g}% loss: {contrast.unaided.effect(arm)}{hint}"


def taken_as_gains(contrasts: Sequence[Contrast], arm: int) -> str:
    """Sentences on the guardrails that moved far, and pass only by the first metric's direction."""
    return "".join(
        f" {contrast.unaided.effect(arm)}, which counts as a gain because it follows {contrasts[0].metric.name}; if it "
        f"is a loss, add {'lower' if contrast.sign > 0 else 'higher'}_is_better=[{name!r}]."
        for contrast in contrasts
        if (name := contrast.metric.name) in contrast.design.inherited
        and contrast.gain_bounds(arm)[0] > contrast.design.guardrails[name]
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
