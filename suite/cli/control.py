"""``suite solve`` and ``suite train``."""

import ast
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, pairs, protect
from suite.core.errors import SuiteError, shown, unknown
from suite.core.files import file_of
from suite.core.names import match

Problem = Annotated[
    str,
    Argument(
        help="A table of transitions, a saved .suite file, a gymnasium id, or a textbook problem such as cliff_walking."
    ),
]
Discount = Annotated[float | None, Option(help="From 0 to 1. A table or a gymnasium id needs it.")]
Start = Annotated[str | None, Option(metavar="STATE", help="Where episodes begin.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Save the result as .suite, or write its policy as a table.")]
FEATURES = {
    "tiles": "TileCoding",
    "fourier": "Fourier",
    "radial": "Radial",
    "aggregation": "Aggregation",
    "one-hot": "OneHot",
    "network": "Network",
}


def open_problem(text: str, table: Any, discount: float | None, start: str | None, tabulate: bool) -> Any:
    """An MDP, a saved run or episodes, or a gymnasium id that is left for training to open.

    ``table`` is the text as a file to read.
    """
    mdp, path = suite.mdp, Path(text)
    if (name := text.replace("-", "_")) in mdp.problems.__all__ and name != "grid_world":
        model = getattr(mdp.problems, name)()
    elif not (path.suffix or path.exists()) and text.islower() and "-v" not in text:
        raise unknown("problem", text, [name for name in mdp.problems.__all__ if name != "grid_world"])
    elif path.suffix.lower() == ".suite":
        saved = suite.load(path)
        if not tabulate and isinstance(saved, suite.rl.Run | mdp.Episodes):
            return saved
        if not isinstance(model := getattr(saved, "model", saved), mdp.MDP):
            raise SuiteError(f"{text} holds a saved {type(saved).__name__}, which has no MDP.")
    elif not (path.suffix or path.exists() or tabulate or start):
        return text
    elif discount is None:
        raise SuiteError(f"Pass --discount for {text}, such as 0.99.")
    else:
        model = (
            mdp.MDP.from_table(table, discount)
            if path.suffix or path.exists()
            else mdp.MDP.from_gymnasium(text, discount)
        )
    model = model if discount is None else model.with_discount(discount)
    return model if start is None else model.with_start(start)


def write_out(result: Any, out: Path | None) -> None:
    from suite.data.writing import write_table

    if out and out.suffix.lower() == ".suite":
        result.save(out)
    elif out:
        write_table(result.policy.summary(), out)


def solve(
    problem: Problem,
    discount: Discount = None,
    start: Start = None,
    method: Annotated[
        str, Option(help="Or policy-iteration, value-iteration, in-place.")
    ] = "modified-policy-iteration",
    tol: Annotated[float, Option(help="The largest error allowed in any value.")] = 1e-6,
    horizon: Annotated[int | None, Option(help="Plan for this many steps only.")] = None,
    objective: Annotated[str, Option(help="value or average-reward.")] = "value",
    out: Out = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find an MDP's best policy, with a bound on the error."""
    protect([Path(problem)], out, report)
    solution = suite.mdp.solve(
        open_problem(problem, file_of(problem, encoding, sheet), discount, start, True),
        method=method,
        tol=tol,
        horizon=horizon,
        objective=objective,
    )
    write_out(solution, out)
    data = {name: getattr(solution, name) for name in ("error_bound", "converged", "iterations")}
    value = "average_reward" if objective != "value" else "start_value" if solution.model.start is not None else None
    finish(
        solution,
        {"summary": solution.summary(), **data, **({value: getattr(solution, value)} if value else {})},
        as_json,
        report,
    )


def train(
    problem: Problem,
    learner: Annotated[
        list[str] | None, Option(help="Such as q-learning, sarsa-lambda or dqn. Repeat it to compare.")
    ] = None,
    setting: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A learner's option, such as alpha=0.1.")
    ] = None,
    features: Annotated[str | None, Option(help=f"One of {', '.join(FEATURES)}.")] = None,
    feature_setting: Annotated[
        list[str] | None, Option("--feature", metavar="NAME=VALUE", help="Such as tiles=6 or low=-1,-5.")
    ] = None,
    steps: Annotated[int | None, Option(help="100,000 by default.")] = None,
    seeds: Annotated[int | None, Option(help="Compare over this many seeds.")] = None,
    log: Annotated[bool, Option("--log", help="The table holds logged steps, to learn from in one pass.")] = False,
    mask: Annotated[bool, Option(help="Obey the environment's action mask.")] = True,
    discount: Discount = None,
    start: Start = None,
    out: Out = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Train a learner, compare several, or go on from a saved run."""
    protect([Path(problem)], out, report)
    rl = suite.rl
    if feature_setting and not features:
        raise SuiteError(f"--feature sets an option of --features, so name one: {', '.join(FEATURES)}.")
    if log and start is not None:
        raise SuiteError("A log has its own starts, so --start doesn't go with --log.")
    table = file_of(problem, encoding, sheet)
    source = suite.mdp.Episodes.from_frame(table) if log else open_problem(problem, table, discount, start, False)
    options = _settings(setting, "--set")
    if features:
        options["features"] = _made(
            getattr(rl, FEATURES[match(features, FEATURES, "features")]), _settings(feature_setting, "--feature")
        )
    kinds = {name.lower(): kind for name in rl.__all__ if hasattr(kind := getattr(rl, name), "_train") and kind.kind}
    learners = [
        _made(kinds[match(name.replace("-", "").replace("_", ""), kinds, "learner")], options)
        for name in learner or ["qlearning"]
    ]
    if isinstance(source, rl.Run):
        if learner or options or (seeds, discount, start) != (None, None, None):
            raise SuiteError("A saved run goes on with its own learner, settings, discount and start.")
        run = source.resume(steps=steps)
    elif seeds is not None or len(learners) > 1:
        if out and out.suffix.lower() != ".suite":
            raise SuiteError("A comparison has no one policy, so --out must end in .suite.")
        found = rl.compare(
            learners,
            source,
            steps=100_000 if steps is None else steps,
            seeds=10 if seeds is None else seeds,
            discount=discount,
            mask=mask,
            rng=seed,
        )
        write_out(found, out)
        return finish(found, {"summary": found.summary(), "scores": found.scores}, as_json, report)
    else:
        run = rl.train(learners[0], source, steps=steps, discount=discount, mask=mask, rng=seed)
    write_out(run, out)
    exact = {"start_value": run.start_value} if as_json and run.model and run.model.start is not None else {}
    return finish(run, {"summary": run.summary(), "steps": run.steps, "checks": run.checks, **exact}, as_json, report)


def _settings(items: list[str] | None, flag: str) -> dict[str, Any]:
    def value(text: str) -> Any:
        try:
            return json.loads(text.lower()) if text.lower() in ("true", "false") else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return text

    return {name.replace("-", "_"): value(text) for name, text in pairs(items, flag).items()}


def _made(kind: Any, options: dict[str, Any]) -> Any:
    from dataclasses import fields

    names = [field.name for field in fields(kind)]
    return kind(
        **{match(name, names, "option", f"of {shown(kind.__name__)}"): value for name, value in options.items()}
    )
