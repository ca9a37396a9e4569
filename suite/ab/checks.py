"""The checks that every analysis runs."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.conjugate import Beta
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import counted, listing, shown
from suite.core.names import Label
from suite.data.encoding.labels import merged

ALARM = 0.001
FEWEST_PER_ARM = 10
FEWEST_CLUSTERS = 5  # Units that average FEWEST_PER_ARM rows or more: their means are close to normal.
DOMINANT_SHARE = 0.5  # Of an arm's sum of squares.
FEWEST_FOR_DOMINANCE = 20


def standard_checks(metrics: Sequence[Metric], design: Design, split: Check | None = None) -> list[Check]:
    """The checks that need only the arms' statistics. ``split`` is the check of their sizes, if it was made by day."""
    counts = {arm: values.n + values.missing for arm, values in metrics[0].arms.items()}
    return [
        split or sample_ratio(counts, design.split),
        missing_values(metrics, design),
        dominant_value(metrics),
        sample_size(metrics, design),
        *unused_prior(metrics, design),
    ]


def misfit(counts: Mapping[Label, int], split: Mapping[Label, float] | None) -> float:
    """The p value of Pearson's test of the arms' sizes against the plan. An arm with no one in it counts too."""
    shares = split or dict.fromkeys(counts, 1 / len(counts))
    observed, planned = np.array([counts.get(arm, 0) for arm in shares]), np.array(list(shares.values()))
    live = planned > 0
    expected = max(observed.sum(), 1e-12) * planned[live]
    statistic = ((observed[live] - expected) ** 2 / expected).sum()
    return 0.0 if observed[~live].any() else float(special.chdtrc(max(live.sum() - 1, 1), statistic))


def sample_ratio(counts: Mapping[Label, int], split: Mapping[Label, float] | None) -> Check:
    """Whether the arms' sizes fit the plan."""
    p = misfit(counts, split)
    sizes = ", ".join(f"{arm} {counts.get(arm, 0):,}" for arm in list(split or counts)[:12])
    plan = "an equal split" if split is None else "the planned split"
    if p >= ALARM:
        return Check("sample_ratio", True, f"The arms' sizes ({sizes}) fit {plan} (p = {p:.5g}).")
    message = (
        f"The arms' sizes ({sizes}) don't fit {plan} (p = {p:.2g}), so assignment or logging may be broken. "
        "If another split was planned, give it as split."
    )
    return Check("sample_ratio", False, message, invalidates=True)


def missing_values(metrics: Sequence[Metric], design: Design) -> Check:
    """Missing values are left out, which is harmless only if the arms lose them alike."""
    gaps = [metric for metric in metrics if metric.pooled.missing and metric.name not in design.among]
    partial = [f"{name} is a mean among those with {event} = 1." for name, event in design.among.items()]
    if not gaps:
        return Check("missing_values", True, " ".join(["No values are missing.", *partial]))
    parts = [
        f"{counted(metric.pooled.missing, 'missing value')} of {metric.name} left out ("
        + ", ".join(f"{arm} {values.missing:,}" for arm, values in metric.arms.items() if values.missing)
        + ")."
        for metric in gaps
    ]
    uneven = [metric.name for metric in gaps if metric.name in _deciding(metrics, design) and unevenly_missing(metric)]
    if uneven:
        parts.append(
            f"The arms lose {listing(uneven)} at different rates, so what remains isn't comparable. If an empty cell "
            "means 0, fill it in, or use the metric sum(column)."
        )
    return Check("missing_values", False, " ".join(parts + partial), invalidates=bool(uneven))


def _deciding(metrics: Sequence[Metric], design: Design) -> set[str]:
    return {metrics[0].name, *design.guardrails}


def unevenly_missing(metric: Metric) -> bool:
    whole = np.array([[(values.n, values.missing) for values in metric.arms.values() if values.n + values.missing]])
    return unevenly_lost(whole if metric.period_counts is None else metric.period_counts)


def unevenly_lost(observed: Array) -> bool:
    """Pearson's test, from the values present and missing in each period (first axis) and arm."""
    observed = observed[observed.sum(axis=1).min(axis=1) > 0]
    expected = observed.sum(axis=2, keepdims=True) * observed.sum(axis=1, keepdims=True)
    expected = expected / observed.sum(axis=(1, 2), keepdims=True)
    statistic = (np.maximum(abs(observed - expected) - 0.5, 0) ** 2 / expected).sum()
    return bool(special.chdtrc(len(observed) * (observed.shape[1] - 1), statistic) < ALARM)


def dominant_value(metrics: Sequence[Metric]) -> Check:
    """One value that accounts for most of an arm's variance. The posterior allows for it, so this only cautions."""
    if all(metric.summarised for metric in metrics):
        return Check("dominant_value", True, "Not checked: that takes the single values.")
    parts = []
    for metric in metrics:
        for arm, values in metric.arms.items():
            if metric.is_binary or metric.summarised or values.n < FEWEST_FOR_DOMINANCE:
                continue
            extreme = max(values.low, values.high, key=lambda value: abs(value - values.mean))
            if values.low < values.high and (extreme - values.mean) ** 2 > DOMINANT_SHARE * values.squares:
                without = values.mean - (extreme - values.mean) / (values.n - 1)
                parts.append(
                    f"One value of {metric.name} in {arm}, {number(extreme)}, dominates: the mean is "
                    f"{number(values.mean)} with it and {number(without)} without. Check it, or cap outliers."
                )
    return Check("dominant_value", not parts, " ".join(parts) or "No single value dominates a mean.")


def sample_size(metrics: Sequence[Metric], design: Design) -> Check:
    """Too little data to judge the spread."""
    small = [(metric, arm) for metric in metrics for arm in design.arms if metric.size(arm) < fewest_for(metric)]
    if not small:
        return Check("sample_size", True, f"Every arm has at least {min(map(fewest_for, metrics))} observations.")
    metric, arm = small[0]
    message = (
        f"Too little data: arm {shown(arm)} has {counted(metric.size(arm), 'observation')} of {metric.name}, and a "
        f"verdict needs {fewest_for(metric)}."
    )
    return Check("sample_size", False, message, any(metric.name in _deciding(metrics, design) for metric, _ in small))


def unused_prior(metrics: Sequence[Metric], design: Design) -> list[Check]:
    """A caution if a Beta prior was given for a rate that is no longer a count of ones."""
    derived = [metric.name for metric in metrics if metric.is_rate and not metric.is_binary]
    message = f"The Beta prior isn't used for {listing(derived)}, since covariates, units or periods reweight its rows."
    return [Check("prior", False, message)] if derived and design.prior != Beta(1, 1) else []


def fewest_for(metric: Metric) -> int:
    return FEWEST_CLUSTERS if metric.rows_per_unit >= FEWEST_PER_ARM else FEWEST_PER_ARM


def merged_labels(labels: Mapping[Label, Label], what: str = "arm") -> list[Check]:
    """A caution if several spellings were read as one label."""
    return [Check(f"{what}_labels", False, message)] if (message := merged(labels)) else []
