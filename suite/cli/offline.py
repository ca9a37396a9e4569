"""``suite advise``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, protect
from suite.cli.control import Out, write_out
from suite.core.errors import SuiteError


def advise(
    log: Annotated[Path, Argument(help="Rows of episode, state, action, reward, next_state and terminal.")],
    discount: Annotated[float, Option(help="From 0 to 1.")],
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Estimate this policy's value instead: state, action[, probability].")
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
        given = suite.mdp.Policy.from_table(policy, encoding=policy_encoding, sheet=policy_sheet)
        estimate = suite.mdp.evaluate_from_log(log, given, discount, encoding=encoding, sheet=sheet)
        return finish(estimate, {"summary": estimate.summary(), "checks": estimate.checks}, as_json, report)
    found = suite.mdp.from_log(log, discount, support=support, rng=seed, encoding=encoding, sheet=sheet)
    write_out(found, out)
    data = {"summary": found.summary(), "p_beats": found.p_beats(), "changes": found.changes, "checks": found.checks}
    return finish(found, data, as_json, report)
