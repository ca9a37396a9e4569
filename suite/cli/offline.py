"""``suite advise``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, protect
from suite.cli.control import Out, write_out
from suite.core.errors import SuiteError


def advise(
    log: Annotated[Path, Argument(help="Rows of state, action, reward and next_state, and any episode and terminal.")],
    discount: Annotated[float, Option(help="From 0 to 1.")],
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Estimate this policy's value instead: state, action[, probability].")
    ] = None,
    feature: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column that describes the state, in place of state. Repeat it."),
    ] = None,
    support: Annotated[int, Option(help="The steps that an action needs before it is judged.")] = 10,
    out: Out = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    policy_encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of --policy.")] = None,
    policy_sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of --policy.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find a safe policy from logged episodes, with an honest value."""
    protect([log, policy], out, report)
    if policy:
        if out:
            raise SuiteError("--out writes a new policy, so it doesn't go with --policy.")
        if feature:
            raise SuiteError("--policy is a table of states, so it doesn't go with --feature.")
        given = suite.mdp.Policy.from_table(policy, encoding=policy_encoding, sheet=policy_sheet)
        estimate = suite.mdp.evaluate_from_log(log, given, discount, encoding=encoding, sheet=sheet)
        return finish(estimate, {"summary": estimate.summary(), "checks": estimate.checks}, as_json, report)
    if feature and out and out.suffix.lower() != ".suite":
        raise SuiteError("A policy over features isn't a table. Give --out a name that ends in .suite.")
    found = suite.mdp.from_log(
        log, discount, features=feature, support=support, rng=seed, encoding=encoding, sheet=sheet
    )
    if isinstance(found, suite.mdp.PolicyImprovement):
        write_out(found, out)
    elif out:
        found.save(out)
    data = {"summary": found.summary(), "p_beats": found.p_beats(), "changes": found.changes, "checks": found.checks}
    return finish(found, data, as_json, report)
