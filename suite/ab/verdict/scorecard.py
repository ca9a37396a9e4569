"""Every treatment's outcome on every metric, with false findings controlled over the whole grid."""

from collections.abc import Sequence

from suite.ab.checks import fewest_for, unevenly_missing
from suite.ab.comparison.contrast import Contrast
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.core.checks import Check
from suite.core.errors import shown

OF_ONE_METRIC = ("missing_values_among", "posterior_predictive")  # Checks whose message quotes their metric.


def outcomes(contrasts: Sequence[Contrast], checks: Sequence[Check]) -> tuple[str, ...]:
    """'better', 'worse' or 'undecided' by metric and treatment, by Holm's step-down on the design's rule.

    Alpha is shared among the cells that are still undecided. Until the first false finding, those include every cell
    with no effect, so it must pass the threshold for at least that many, at whichever look it comes.
    """
    design = contrasts[0].design
    found = {(x.metric.name, arm): "undecided" for x in contrasts for arm in design.arms[1:]}
    leads: dict[tuple[Contrast, int], tuple[float, str]] = {}
    for contrast in contrasts:
        for arm in _comparable(contrast.metric, design, checks):
            leads[contrast, arm] = max((contrast.evidence(arm, 0), "better"), (contrast.evidence(0, arm), "worse"))
    left = len(found)
    while passed := [(x, arm) for (x, arm), (evidence, _) in leads.items() if evidence >= x.threshold(arm, 0, left)]:
        for contrast, arm in passed:
            found[contrast.metric.name, design.arms[arm]] = leads.pop((contrast, arm))[1]
        left -= len(passed)
    return tuple(found.values())


def _comparable(metric: Metric, design: Design, checks: Sequence[Check]) -> list[int]:
    """The treatments on which the checks would allow a verdict, were this the metric that decides."""
    if metric.pooled.missing and metric.name not in design.among and unevenly_missing(metric):
        return []
    if any(x.name in OF_ONE_METRIC and not x.passed and shown(metric.name) in x.message for x in checks):
        return []
    enough = [at for at, arm in enumerate(design.arms) if metric.size(arm) >= fewest_for(metric)]
    return enough[1:] if 0 in enough else []
