"""``suite decide``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Report, Seed, finish, numbers, pairs, protect
from suite.cli.networks import Draws, Given, Level, open_model
from suite.core.errors import SuiteError


def decide(
    file: Annotated[Path, Argument(help="A decision network: XDSL or XMLBIF, gzipped or not, or a saved .suite file.")],
    given: Given = None,
    information: Annotated[bool, Option("--information", help="Rank what to observe next.")] = False,
    cost: Annotated[
        list[str] | None, Option(metavar="VARIABLE=COST", help="Rank only these, net of their costs. Repeat it.")
    ] = None,
    before: Annotated[str | None, Option(metavar="DECISION", help="Observe just before this decision.")] = None,
    level: Level = 0.95,
    draws: Draws = 2000,
    encoding: Encoding = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find the best policy of a decision network, or what is worth observing first."""
    protect([file], report)
    network, evidence = open_model(file, encoding), pairs(given, "--given")
    if not isinstance(network, suite.graphs.DecisionNetwork):
        raise SuiteError(f"{file} has no decisions or utilities. Ask it for probabilities with suite query.")
    if information or cost or before:
        ranking = network.value_of_information(None, evidence, costs=numbers(cost, "--cost"), before=before)
        found = {name: getattr(ranking, name) for name in ("expected_utility", "best", "unavailable")}
        return finish(ranking, {"summary": ranking.summary(), **found}, as_json, report)
    strategy = network.solve(evidence, level=level, draws=draws, rng=seed)
    table = strategy.summary()
    data: dict[str, object] = {name: getattr(strategy, name) for name in ("expected_utility", "evidence", "checks")}
    if len(table):
        data["options"] = strategy.options.to_dict()
    if "p_best" in table:
        data["value"] = strategy.value.summary(level).iloc[0].to_dict()
    return finish(strategy, {"summary": table, **data}, as_json, report)
