"""``suite solve`` and ``suite train``."""

import ast
import json
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

import suite
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, pairs, protect
from suite.core.errors import SuiteError, shown, unknown
from suite.core.files import FilePath, file_of
from suite.core.names import match

if TYPE_CHECKING:
    from suite.mdp import MDP, PolicyImprovement, Solution
    from suite.rl import Run
    from suite.rl.learners.base import Trainable

Options = TypeVar("Options")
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


def _opened(text: str, table: FilePath, discount: float | None, tabulate: bool, costs: bool = False) -> object:
    """A model, whatever a saved file holds, or a gymnasium id that is left for training to open.

    ``table`` is the text as a file to read.
    """
    mdp, path = suite.mdp, Path(text)
    textbook, file = [name for name in mdp.problems.__all__ if name != "grid_world"], path.suffix or path.exists()
    name = text.replace("-", "_")
    if costs and (name in textbook or not file or path.suffix.lower() == ".suite"):
        raise SuiteError(f"--costs says how to read a table of transitions, and {text} is not one.")
    if name in textbook:
        return getattr(mdp.problems, name)()
    if not file and text.islower() and "-v" not in text:
        raise unknown("problem", text, textbook)
    if path.suffix.lower() == ".suite":
        return suite.load(path)
    if not (file or tabulate):
        return text
    if discount is None:
        raise SuiteError(f"Pass --discount for {text}, such as 0.99.")
    return mdp.MDP.from_table(table, discount, costs=costs) if file else mdp.MDP.from_gymnasium(text, discount)


def _model(opened: object, text: str, discount: float | None, start: str | None) -> "MDP":
    if not isinstance(model := getattr(opened, "model", opened), suite.mdp.MDP):
        raise SuiteError(f"{text} holds a saved {type(opened).__name__}, which has no MDP.")
    model = model if discount is None else model.with_discount(discount)
    return model if start is None else model.with_start(start)


def write_out(result: "Solution | PolicyImprovement | Run", out: Path | None) -> None:
    from suite.data.writing import write_table

    if out and out.suffix.lower() == ".suite":
        result.save(out)
    elif out:
        write_table(result.policy_table() if isinstance(result, suite.mdp.Solution) else result.policy.summary(), out)


def solve(
    problem: Problem,
    discount: Discount = None,
    start: Start = None,
    method: Annotated[
        str, Option(help="Or policy-iteration, value-iteration, in-place.")
    ] = "modified-policy-iteration",
    costs: Annotated[bool, Option("--costs", help="The table's numbers are costs, so less is better.")] = False,
    tol: Annotated[
        float | None, Option(help="The largest error allowed in any value. By default it follows the rewards' size.")
    ] = None,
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
    opened = _opened(problem, file_of(problem, encoding, sheet), discount, True, costs)
    model = _model(opened, problem, discount, start)
    solution = suite.mdp.solve(model, method=method, tol=tol, horizon=horizon, objective=objective)
    write_out(solution, out)
    value = ["average_reward"] if objective != "value" else ["start_value"] if model.start is not None else []
    names = ["error_bound", "converged", "iterations", *value]
    data = {"summary": solution.summary(), **{name: getattr(solution, name) for name in names}} if as_json else {}
    finish(solution, {**data, "costs": model.costs}, as_json, report)


def train(
    problem: Problem,
    learner: Annotated[
        list[str] | None, Option(help="Such as q-learning, sarsa-lambda, ppo or sac. Repeat it to compare.")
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
    opened = rl.Episodes.from_frame(table) if log else _opened(problem, table, discount, bool(start))
    source = opened if isinstance(opened, rl.Run | rl.Episodes | str) else _model(opened, problem, discount, start)
    options = _settings(setting, "--set")
    if features:
        kind = getattr(rl, FEATURES[match(features, FEATURES, "features")])
        options["features"] = _made(kind, _settings(feature_setting, "--feature"))
    learners = [_made(_learner(name), options) for name in learner or ["qlearning"]]
    if isinstance(source, rl.Run):
        if learner or options or (seeds, discount, start) != (None, None, None):
            raise SuiteError("A saved run goes on with its own learner, settings, discount and start.")
        run = source.resume(steps=steps)
    elif seeds is not None or len(learners) > 1:
        if out and out.suffix.lower() != ".suite":
            raise SuiteError("A comparison has no one policy, so --out must end in .suite.")
        steps, seeds = 100_000 if steps is None else steps, 10 if seeds is None else seeds
        found = rl.compare(learners, source, steps=steps, seeds=seeds, discount=discount, mask=mask, rng=seed)
        if out:
            found.save(out)
        return finish(found, {"summary": found.summary(), "scores": found.scores}, as_json, report)
    else:
        run = rl.train(learners[0], source, steps=steps, discount=discount, mask=mask, rng=seed)
    write_out(run, out)
    exact = {"start_value": run.start_value} if as_json and run.model and run.model.start is not None else {}
    data = {"summary": run.summary(), "steps": run.steps, "checks": run.checks, **exact}
    compared = {"baselines": run.baselines} if any(check.name == "baseline" for check in run.checks) else {}
    return finish(run, data | compared, as_json, report)


def _settings(items: list[str] | None, flag: str) -> dict[str, object]:
    def value(text: str) -> object:
        try:
            return json.loads(text.lower()) if text.lower() in ("true", "false") else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return text

    return {name.replace("-", "_"): value(text) for name, text in pairs(items, flag).items()}


def _learner(name: str) -> "type[Trainable]":
    from suite.rl.learners.base import Trainable

    exported = (value for value in vars(suite.rl).values() if isinstance(value, type))
    kinds = {kind.__name__.lower(): kind for kind in exported if issubclass(kind, Trainable) and kind.kind}
    return kinds[match(name.replace("-", "").replace("_", ""), sorted(kinds), "learner")]


def _made(kind: type[Options], options: dict[str, object]) -> Options:
    names, where = list(signature(kind).parameters), f"of {shown(kind.__name__)}"
    return kind(**{match(name, names, "option", where): value for name, value in options.items()})
