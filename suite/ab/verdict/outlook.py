"""How far an experiment has come, and how far it has to go."""

from suite.ab.comparison.contrast import Contrast
from suite.ab.design import rule
from suite.core.errors import counted

OUT_OF_REACH = 100  # Times the units so far.


def opening(first: Contrast, evidence: float) -> str:
    """How an undecided verdict starts."""
    design = first.design
    if design.planned:
        return "No winner"
    text = "No winner at the final size" if first.metric.is_final(design) else "No winner yet"
    if evidence >= rule.one_look(design.alpha / (len(design.arms) - 1)):
        text += ": the lead is too small for a test that allows daily looks"
    return text


def progress(first: Contrast) -> str:
    """Sentences on the share of a final size that has been reached, and on the units that don't count yet."""
    metric, text = first.metric, ""
    if final := metric.final_size(first.design):
        if metric.units < final:
            text = f" The test is at {100 * metric.units // final}% of its final size ({metric.units:,} of {final:,})."
        elif metric.units == final:
            text = f" The test has reached its final size of {final:,} units."
        else:
            text = f" With {metric.units:,} units, the test is past its final size of {final:,}."
    if waiting := sum(metric.waiting.values()):
        verb = "is waiting for its" if waiting == 1 else "are waiting for their"
        text += f" {counted(waiting, 'unit')} {verb} window of {metric.name} to close."
    return text


def still_needed(first: Contrast, arm: int, other: int) -> str:
    """Sentences on the further units that the open-ended rule needs, if one arm's lead over another stays as it is."""
    metric, design = first.metric, first.design
    if design.planned or metric.final_size(design):
        return ""
    if (evidence := first.evidence(arm, other)) <= 0:
        text = " There is no lead from which to tell how many more units it needs."
    elif (growth := _growth(first, evidence, first.information(arm, other))) > OUT_OF_REACH:
        text = f" Confirming so slight a lead is out of reach: it would take over {OUT_OF_REACH} times as many units."
    else:
        more = max(int(float(f"{(growth - 1) * metric.units:.2g}")), 1)
        text = f" If the lead is real, confirming it takes roughly {counted(more, 'more unit')}."
    if design.final_size:
        return text
    window = "give the metric a window and " * metric.growing
    return f"{text} To need fewer, {window}set final_size= (--final-size) before a test starts."


def _growth(first: Contrast, evidence: float, informed: float) -> float:
    """The multiple of the present size at which the evidence, growing as its root, meets the threshold."""
    growth, comparisons = 1.0, len(first.design.arms) - 1
    for _ in range(60):
        threshold = float(first.metric.critical_score(first.design, growth * informed, comparisons))
        if abs(step := threshold / max(evidence * growth**0.5, 1e-6) - 1) < 1e-4:
            break
        growth *= 1 + step  # Half a step on the log scale, since a small test's threshold falls as it grows.
    return growth
