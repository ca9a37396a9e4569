"""``suite plan``."""

from typing import Annotated

from typer import Option

import suite
from suite.cli.common import Json, Planned, Report, finish, number


def plan(
    baseline: Annotated[str, Option(metavar="NUMBER", help="The control's rate, or its mean.")],
    lift: Annotated[str, Option(metavar="NUMBER", help="The smallest relative change worth finding, such as 5%.")],
    sd: Annotated[float | None, Option(help="The standard deviation, for a metric that isn't a rate.")] = None,
    power: Annotated[float, Option(help="The chance of naming the winner.")] = 0.8,
    arms: Annotated[int, Option(help="How many arms, the control included.")] = 2,
    per_day: Annotated[float | None, Option(help="Daily traffic to all arms together.")] = None,
    planned: Planned = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Work out how large an experiment must be, and how long it will take."""
    effect = number(baseline, "--baseline"), number(lift, "--lift")
    found = suite.ab.plan(*effect, sd=sd, power=power, arms=arms, per_day=per_day, planned=planned)
    finish(found, {"summary": found.summary()}, as_json, report)
