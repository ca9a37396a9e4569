"""What an experiment's report says."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from suite.ab import plots
from suite.ab.comparison.contrast import spelled_change, spelled_effect, spelled_loss
from suite.ab.findings import Findings, draws_of, scorecard_grid
from suite.ab.metrics import Metric
from suite.ab.posteriors.means import describe, variable_names
from suite.core.display import chance, number
from suite.core.errors import counted, listing
from suite.core.names import fold
from suite.core.posterior import Posterior
from suite.report import Page, Section, posterior_section

MOST_FEATURED = 6  # Metrics with figures of their own.
MOST_FINDINGS_FEATURED = 3
MOST_ROWS = 2000
SHADES = {"better": "good", "worse": "bad"}


def has_scorecard(result: Findings) -> bool:
    """Whether there is more than one metric or treatment, so that a scorecard adds to the verdict."""
    return len(result.metrics) > 1 or len(result.design.arms) > 2


def readable(result: Findings, metrics: Sequence[Metric] = ()) -> pd.DataFrame:
    """The summary as people read it. The effect is the lift or, where the control may be zero, the difference."""
    named, rows = {metric.name: metric for metric in metrics or result.metrics}, []
    outcomes = {(x["metric"], x["arm"]): x["outcome"] for x in result._cells} if len(result.metrics) > 1 else {}
    for row in (row for row in result.rows if row["metric"] in named):
        is_control, metric = row["arm"] == result.control, named[row["metric"]]
        _, low, high = spelled_effect(row, metric, by_difference := metric.name in result.by_difference)
        rows.append(
            {
                "Metric": result.design.title(metric.name),
                "Arm": str(row["arm"]) + " (control)" * (is_control and fold(row["arm"]) != "control"),
                "n": f"{row['n']:,}",
                "Mean": f"{100 * row['mean']:#.4g}%" if metric.is_rate else number(row["mean"]),
                "Effect": "" if is_control else spelled_change(row, metric, by_difference),
                "95% interval": "" if is_control else f"{low} to {high}",
                "Beats control": "" if is_control else chance(row["p_beats_control"]),
                "Is best": chance(row["p_best"]),
                "Risk": spelled_loss(row["expected_loss"], metric),
            }
            | ({"Scorecard": outcomes.get((metric.name, row["arm"]), "")} if outcomes else {})
        )
    return pd.DataFrame(rows)


def readable_scorecard(result: Findings) -> pd.DataFrame:
    """The scorecard as people read it: a row per metric, and a column per treatment."""
    design = result.design
    rows = [
        [design.title(name) + " (lower is better)" * (name in design.lower_is_better), *(text for text, _ in cells)]
        for name, cells in scorecard_grid(result).items()
    ]
    return pd.DataFrame(rows, columns=["Metric", *map(str, design.arms[1:])])


def scorecard_legend(result: Findings) -> str:
    """How to read the scorecard."""
    outcomes, text = [cell["outcome"] for cell in result._cells], f"Each cell is the change against {result.control}."
    if result.verdict.outcome == "invalid":
        return f"{text} A check failed, so none is judged."
    return (
        f"{text} Findings: {outcomes.count('better'):,} better and {outcomes.count('worse'):,} worse, of "
        f"{len(outcomes):,}. The rest are undecided. Higher is taken as better, except where marked. The chance of "
        f"any false finding in the whole grid is at most {100 * result.design.alpha:g}%"
        + ", so a cell needs more evidence than the verdict does" * (len(result.metrics) > 1)
        + "."
    )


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


def page(result: Findings) -> Page:
    """The answer, the checks, the scorecard, the effects, then whatever else was asked for, and the draws."""
    featured, deciding = _featured(result), result.metrics[0].name
    others = [metric for metric in result.metrics if metric not in featured]
    sections = [_scorecard(result)] if has_scorecard(result) else []
    sections += [_results(result, featured), Section("The decision rule", f"{deciding} decides. {result.verdict.rule}")]
    sections += [*_days(result, featured), *_segments(result, featured)]
    if result.fitted is not None and "posterior_predictive" in result.fitted.groups:
        sections.append(_model_fit(result.fitted))
    if others:
        sections.append(Section("The other metrics", table=readable(result, others), most_rows=MOST_ROWS))
    if len(notes := _notes(result)) > 1:
        table = pd.DataFrame(notes.items(), columns=["Metric", "Definition"])
        sections.append(Section("What the metrics are", table=table, most_rows=MOST_ROWS))
    sections.append(posterior_section(_draws(result, featured)))
    method = {
        "Data": result.source,
        "Control": result.control,
        **{f"Model of {metric.name}": describe(metric, result.design) for metric in featured},
        **({"Other metrics": _models(result, others)} if others else {}),
        "Seed": result.design.seed,
    }
    if result.design.engine == "pymc":
        method["Engine"] = "PyMC's NUTS. The verdict's evidence and risk, and any history, come from quadrature."
    return Page(f"Experiment report: {deciding}", result.verdict.answer, sections, result.checks, method)


def _featured(result: Findings) -> list[Metric]:
    """The metrics that get figures. Of many, they are the first, the guardrails and a few findings, losses first."""
    if len(result.metrics) <= MOST_FEATURED:
        return list(result.metrics)
    deciding = dict.fromkeys([result.metrics[0].name, *result.design.guardrails])
    findings = dict.fromkeys(
        cell["metric"]
        for outcome in ("worse", "better")
        for cell in result._cells
        if cell["outcome"] == outcome and cell["metric"] not in deciding
    )
    names = [*deciding, *list(findings)[:MOST_FINDINGS_FEATURED]][:MOST_FEATURED]
    return [metric for metric in result.metrics if metric.name in names]


def _scorecard(result: Findings) -> Section:
    shades = [["", *(SHADES.get(outcome, "neutral") for _, outcome in row)] for row in scorecard_grid(result).values()]
    return Section("Scorecard", scorecard_legend(result), readable_scorecard(result), {}, shades, MOST_ROWS)


def _notes(result: Findings) -> dict[str, str]:
    """How each metric was worked out, where that needs saying."""
    waiting = {
        name: f"Waiting for the window to close: {counted(n, 'unit')}." for name, n in result.waiting.items() if n
    }
    notes = {x.name: f"{x.note} {waiting.get(x.name, '')}".strip() for x in result.metrics}
    return {name: note for name, note in notes.items() if note}


def _results(result: Findings, featured: Sequence[Metric]) -> Section:
    text = (
        "The effect is the change against the control. The risk is the expected loss: how much of the metric you can "
        "expect to give up by choosing that arm and not the truly best one (in percentage points, for a rate)."
    )
    if len(featured) < len(result.metrics):
        text = (
            f"This table, the figures and the draws are of {len(featured)} of the {len(result.metrics):,} metrics: the "
            f"one that decides, then guardrails and a few findings. The others have a table further down. {text}"
        )
    if len(notes := _notes(result)) == 1:
        text += "".join(f" {name}: {note}" for name, note in notes.items())
    figures = {"Each arm against the control, with its 95% interval.": plots.effects(result, featured)}
    return Section("Results", text, readable(result, featured), figures)


def _days(result: Findings, featured: Sequence[Metric]) -> list[Section]:
    if not (replayed := plots.replayed(result)):
        return []
    names = [metric.name for metric in featured if metric.name in replayed] or replayed[:1]
    absent = [metric.name for metric in featured if metric.name not in replayed]
    text = f"There is no history of {listing(absent)}." if absent else ""
    caption = "{} with the data up to each day. The band is that day's 95% interval; the verdict asks for more."
    return [Section("Day by day", text, figures={caption.format(name): plots.history(result, name) for name in names})]


def _segments(result: Findings, featured: Sequence[Metric]) -> list[Section]:
    if result.segmentation is None:
        return []
    text = (
        "Raw differences are noisy, and among many segments some look striking by chance. Pooled ones are drawn "
        "towards the overall effect as far as the data warrants, and one that clearly differs stays near its own "
        "estimate. The outcome allows for the number of segments."
    )
    table, title = readable_segments(result), f"By {result.segmentation.column}"
    names = [metric.name for metric in featured if (table["Metric"] == metric.name).any()]
    figures = {f"Raw and pooled effects on {name}, with 95% intervals.": plots.forest(result, name) for name in names}
    if len(featured) == len(result.metrics):
        spread = posterior_section(result.segmentation.posterior, "The mean and spread of effects across segments")
        return [Section(title, text, table, figures), spread]
    text += (
        " It doesn't allow for the number of metrics. The table has the segments of the metric that decides, and then "
        "those of other metrics that are better or worse."
    )
    kept = (table["Metric"] == result.metrics[0].name) | table["Outcome"].isin(list(SHADES))
    return [Section(title, text, table[kept], figures)]


def _draws(result: Findings, featured: Sequence[Metric]) -> Posterior:
    posterior = draws_of(replace(result, metrics=tuple(featured)))
    names = zip(result.metrics, variable_names(result.metrics, result.by_difference), strict=True)
    left_out = {name for metric, pair in names if metric not in featured for name in pair}
    scalars = [str(name) for name, x in posterior.draws.items() if x[0, 0].size <= 200]  # Not per-row quantities.
    return posterior.only(*(name for name in scalars if name not in left_out))


def _models(result: Findings, metrics: Sequence[Metric]) -> str:
    """Each model once, with the metrics that have it."""
    users: dict[str, list[str]] = {}
    for metric in metrics:
        users.setdefault(describe(replace(metric, note=""), result.design), []).append(metric.name)
    return " ".join(f"{listing(names, 5)}: {model}" for model, names in users.items())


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
