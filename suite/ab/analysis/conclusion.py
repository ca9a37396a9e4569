"""From any analysis's statistics to its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from suite.ab.analysis.modelled import draws_with, with_models
from suite.ab.checks import standard_checks
from suite.ab.comparison.contrast import Contrast
from suite.ab.comparison.segments import estimates, pool
from suite.ab.design.options import Design
from suite.ab.findings import contrasts
from suite.ab.metrics import Metric
from suite.ab.result import ExperimentResult
from suite.ab.verdict.decision import decide
from suite.ab.verdict.scorecard import outcomes
from suite.core.checks import Check
from suite.core.names import Label


def conclude(
    metrics: Sequence[Metric],
    design: Design,
    checks: Sequence[Check],
    split: Check | None = None,
    by: str | None = None,
    segments: Sequence[Mapping[Label, Metric]] = (),
) -> ExperimentResult:
    """Compare the arms, pool any segments, run the standard checks and decide. ``split`` is a check made by day."""
    metrics, of_models, run = with_models(metrics, design)
    compared, fitted, pooled = [Contrast(metric, design) for metric in metrics], None, None
    near_zero = tuple(contrast.metric.name for contrast in compared if contrast.by_difference)
    raw, lacking = estimates(by, segments, metrics, design) if by else (None, [])
    checks = [*standard_checks(metrics, design, split), *checks, *of_models]
    if design.engine == "pymc":
        from suite.ab.posteriors.pymc_model import fit

        fitted, sampler = fit(metrics, design, near_zero, raw)
        compared = contrasts(metrics, design, near_zero, fitted, 0.95)
        checks.append(sampler)
    if by and raw is not None:
        pooled, harmed = pool(by, raw, metrics, design, fitted)
        checks += [*harmed, *lacking]
        fitted = fitted and replace(fitted, draws=fitted.draws.drop_dims("comparison"))  # ``pooled`` has those.
    verdict, rows = decide(compared, checks), [row for contrast in compared for row in contrast.rows]
    result = ExperimentResult(verdict, tuple(checks), tuple(metrics), design, rows, near_zero, "", None, pooled, fitted)
    result = replace(result, outcomes=outcomes(compared, checks)) if len(rows) > 2 else result
    return result if run is None or fitted is not None else replace(result, fitted=draws_with(run, result))
