"""What an experiment's report says."""

import pandas as pd

from suite.ab import plots
from suite.ab.comparison.contrast import spelled_effect, spelled_loss
from suite.ab.findings import Findings
from suite.ab.posteriors.means import describe
from suite.core.display import chance, number
from suite.core.names import fold
from suite.core.posterior import Posterior
from suite.report import Page, Section, posterior_section


def readable(result: Findings) -> pd.DataFrame:
    """The summary as people read it. The effect is the lift or, where the control may be zero, the difference."""
    metrics = {metric.name: metric for metric in result.metrics}
    rows = []
    for row in result.rows:
        is_control, metric = row["arm"] == result.control, metrics[row["metric"]]
        effect, low, high = spelled_effect(row, metric, by_difference := metric.name in result.by_difference)
        rows.append(
            {
                "Metric": result.design.title(metric.name),
                "Arm": str(row["arm"]) + " (control)" * (is_control and fold(row["arm"]) != "control"),
                "n": f"{row['n']:,}",
                "Mean": f"{100 * row['mean']:#.4g}%" if metric.is_rate else number(row["mean"]),
                "Effect": "" if is_control else effect + " points" * (by_difference and metric.is_rate),
                "95% interval": "" if is_control else f"{low} to {high}",
                "Beats control": "" if is_control else chance(row["p_beats_control"]),
                "Is best": chance(row["p_best"]),
                "Risk": spelled_loss(row["expected_loss"], metric),
            }
        )
    return pd.DataFrame(rows)


def _brief(value: float) -> str:
    return number(float(f"{value:.3g}"))


def readable_segments(result: Findings) -> pd.DataFrame:
    """The segments as people read them."""
    return pd.DataFrame(
        {
            "Metric": row["metric"],
            "Arm": str(row["arm"]),
            "Segment": str(row["segment"]),
            "n": f"{row['n']:,}",
            "Raw difference": _brief(row["raw_difference"]),
            "Pooled": _brief(row["difference"]),
            "95% interval": f"{_brief(row['difference_low'])} to {_brief(row['difference_high'])}",
            "Beats control": chance(row["p_beats_control"]),
            "Outcome": row["outcome"],
        }
        for row in result.segments.to_dict("records")
    )


def page(result: Findings, posterior: Posterior) -> Page:
    """The answer, the checks, the effects, then whatever else was asked for, and the draws."""
    names = [metric.name for metric in result.metrics]
    text = (
        "The effect is the change against the control. The risk is the expected loss: how much of the metric you can "
        "expect to give up by choosing that arm and not the truly best one (in percentage points, for a rate)."
    )
    text += "".join(f" {metric.name}: {metric.note}" for metric in result.metrics if metric.note)
    sections = [
        Section(
            "Results",
            text,
            readable(result),
            {"Each arm against the control, with its 95% interval.": plots.effects(result)},
        ),
        Section("The decision rule", f"{names[0]} decides. {result.verdict.rule}"),
    ]
    if result.history is not None:
        caption = "{} with the data up to each day. The band is that day's 95% interval; the verdict asks for more."
        sections.append(
            Section("Day by day", figures={caption.format(name): plots.history(result, name) for name in names})
        )
    if result.segmentation is not None:
        text = (
            "Raw differences are noisy, and among many segments some look striking by chance. Pooled ones are drawn "
            "towards the overall effect as far as the data warrants, and one that clearly differs stays near its own "
            "estimate. The outcome allows for the number of segments."
        )
        figures = {
            f"Raw and pooled effects on {name}, with 95% intervals.": plots.forest(result, name)
            for name in result.segments["metric"].unique()
        }
        sections += [
            Section(f"By {result.segmentation.column}", text, readable_segments(result), figures),
            posterior_section(result.segmentation.posterior, "The mean and spread of effects across segments"),
        ]
    if result.fitted is not None and "posterior_predictive" in result.fitted.groups:
        sections.append(_model_fit(result.fitted))
    scalars = [str(name) for name, x in posterior.draws.items() if x[0, 0].size <= 200]  # Not per-row quantities.
    sections.append(posterior_section(posterior.only(*scalars)))
    method = {
        "Data": result.source,
        "Control": result.control,
        **{f"Model of {metric.name}": describe(metric, result.design) for metric in result.metrics},
        "Seed": result.design.seed,
    }
    if result.design.engine == "pymc":
        method["Engine"] = "PyMC's NUTS. The verdict's evidence and risk, and any history, come from quadrature."
    return Page(f"Experiment report: {names[0]}", result.verdict.answer, sections, result.checks, method)


def _model_fit(fitted: Posterior) -> Section:
    from suite.core import _arviz

    observed = list(map(str, fitted.groups["posterior_predictive"]))
    text = "Data simulated from the fitted model should look like the real data."
    if len(fitted.groups.get("log_likelihood", ())) == 1:
        score, error, unreliable = _arviz.loo(fitted)
        text += f" Its leave-one-out score (elpd) is {score:,.1f} ± {error:,.1f}; higher is better."
        text += f" {unreliable:,} observations are too influential for that to be reliable." if unreliable else ""
    figures = {f"A predictive check of {name}.": _arviz.plot_predictive(fitted, name) for name in observed}
    return Section("Does the model fit?", text, figures=figures)
