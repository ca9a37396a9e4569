"""``suite query`` and ``suite predict`` on a Gaussian network."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from suite.cli.common import finish
from suite.core.errors import SuiteError

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.graphs import GaussianNetwork


def refuse(options: Mapping[str, object]) -> None:
    """Refuse whichever of these options were given."""
    if given := [name for name, value in options.items() if value]:
        raise SuiteError(
            f"{', '.join(given)} can't be used with a Gaussian network. Its answers are exact and come with an "
            "interval, and each mean is the most probable value."
        )


def query(
    network: "GaussianNetwork",
    variables: list[str],
    evidence: Mapping[str, str],
    do: Mapping[str, str],
    level: float,
    engine: str,
    as_json: bool,
    report: Path | None,
) -> None:
    why = network.explain(variables, evidence, do=do, engine=engine) if len(variables) == 1 else None
    joint = (
        why.posterior if why else network.query(variables or list(network.variables), evidence, do=do, engine=engine)
    )
    result = why or joint
    data = {"summary": (table := result.summary(level)), "evidence": joint.evidence, "checks": result.checks}
    data |= {"findings": why.findings} if why else {"covariance": joint.covariance.to_numpy()}
    ends = table[["low", "high"]].add_suffix(f" ({100 * level:g}%)").reset_index()
    finish(result, data, as_json, report, [] if level == 0.95 else [ends])


def predict(
    network: "GaussianNetwork",
    table: "TableLike",
    target: str,
    out: Path | None,
    level: float,
    as_json: bool,
    report: Path | None,
) -> None:
    scores = network.score(table, target, out, level=level)
    data = {"summary": scores.summary(), "checks": scores.checks}
    if as_json and not out:
        data |= {"predictions": network.predict_interval(table, target, level=level)}
    finish(scores, data, as_json, report, [scores.head.reset_index()])
