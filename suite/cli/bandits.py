"""``suite bandit``."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import suite
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, number, numbers, plain, protect
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import file_of
from suite.core.names import match, option

if TYPE_CHECKING:
    from suite.bandits import Status, Strategy
    from suite.bandits.evaluation.policies import Policy

app = Typer(help="Run a bandit from a file, simulate strategies, or judge a policy from a log.", no_args_is_help=True)

Store = Annotated[Path, Argument(help="The bandit's SQLite file.")]
Context = Annotated[list[str] | None, Option(metavar="FEATURE=NUMBER", help="A feature's value. Repeat it.")]
Features = Annotated[list[str] | None, Option(metavar="NAME", help="A numeric feature. Repeat it.")]
STRATEGY = "thompson, ucb, epsilon-greedy, greedy or linear-thompson, with any settings: 'ucb:c=2,discount=0.99'."
COMPARED = ("greedy", "epsilon-greedy", "ucb", "thompson")


@app.command()
def create(
    store: Store,
    arms: Annotated[list[str] | None, Argument(help="The arms' names.")] = None,
    strategy: Annotated[str, Option(help=STRATEGY)] = "thompson",
    rewards: Annotated[str | None, Option(help="For thompson: binary (the default), count or real.")] = None,
    feature: Features = None,
    window: Annotated[float | None, Option(metavar="SECONDS", help="Count silence as 0 after this long.")] = None,
    history: Annotated[Path | None, Option(metavar="FILE", help="Past rewards, in columns arm and reward.")] = None,
    experiment: Annotated[Path | None, Option(metavar="FILE", help="A saved ab result to carry on from.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Create a bandit. An existing store is kept as it is, and must agree."""
    rule = _strategy(strategy, {"prior": rewards, "features": feature})
    if (experiment and (arms or history)) or not (arms or history or experiment):
        raise SuiteError("Give the arms' names, --history or both, or else --experiment.")
    if experiment:
        live = suite.bandits.Bandit.from_experiment(suite.load(experiment), rule, store=store, window=window)
    elif history:
        live = suite.bandits.Bandit.from_history(
            file_of(history, encoding, sheet), rule, arms=arms or None, store=store, window=window
        )
    else:
        live = suite.bandits.Bandit(arms or [], rule, store=store, window=window)
    with live:
        _show(live.status(), as_json, None)


@app.command()
def choose(
    store: Store,
    count: Annotated[int | None, Option(help="Make this many choices.")] = None,
    context: Context = None,
    seed: Annotated[int | None, Option(help="The seed. Each choice draws afresh, even with the same one.")] = None,
    as_json: Json = False,
) -> None:
    """Choose an arm, and print the choice's id and the arm with a tab between them."""
    with _without_pymc(), suite.bandits.Bandit.open(store, rng=seed) as live:
        if count is not None and (context or live.strategy.context_names):
            raise SuiteError("--count is for a bandit with no features. Make contextual choices one at a time.")
        if count is None:
            choices = [live.choose(numbers(context, "--context") or None)]
        else:
            choices = list(map(suite.bandits.Choice._make, live.choose_many(count).itertuples(index=False)))
    rows = [choice._asdict() for choice in choices]
    lines = (f"{row['id']}\t{_printable(row['arm'])}" for row in rows)
    print(json.dumps(plain(rows[0] if count is None else rows)) if as_json else "\n".join(lines))


@app.command(context_settings={"ignore_unknown_options": True})  # A reward may be negative.
def reward(
    store: Store,
    choice: Annotated[str | None, Argument(metavar="[ID]", help="The choice's id.")] = None,
    value: Annotated[str | None, Argument(metavar="[REWARD]", help="Its reward.")] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="Many rewards, in columns id and reward.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Give one choice its reward, or many from a table."""
    if (table is None and value is None) or (table is not None and choice is not None):
        raise SuiteError("Give a choice's id and its reward, or else --table.")
    with suite.bandits.Bandit.open(store) as live:
        receipt = (
            live.reward_many(file_of(table, encoding, sheet))
            if table
            else live.reward(choice or "", number(value or "", "REWARD"))
        )
    text = f"{counted(receipt.accepted, 'reward')} accepted, {receipt.repeated:,} repeated, {receipt.late:,} late."
    print(json.dumps(receipt._asdict()) if as_json else text)


@app.command()
def status(
    store: Store,
    context: Context = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="Write the log: .csv, .tsv, .xlsx or .parquet.")] = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Show what the bandit believes."""
    protect([store], log, report)
    with suite.bandits.Bandit.open(store, rng=0) as live:
        now = live.status(numbers(context, "--context") or None)
        if log:
            from suite.data.writing import write_table

            write_table(live.log(), log)
    with _without_pymc():
        _show(now, as_json, report)


@app.command()
def simulate(
    strategy: Annotated[list[str] | None, Option(help=f"{STRATEGY} Repeat it.")] = None,
    problem: Annotated[str, Option(help="gaussian, bernoulli, poisson, drifting or linear.")] = "gaussian",
    arms: Annotated[int | None, Option(help="How many arms: 10 by default.")] = None,
    mean: Annotated[list[float] | None, Option(help="An arm's true mean reward. Repeat it for each arm.")] = None,
    steps: Annotated[int, Option(help="Choices in each run.")] = 1000,
    runs: Annotated[int, Option(help="Independent runs.")] = 200,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Compare strategies on simulated problems."""
    from suite.bandits.testbeds import TESTBEDS

    testbed = TESTBEDS[option(problem, TESTBEDS, "problem")](arms, means=mean or None)
    rules = {text: _strategy(text, {}) for text in strategy or COMPARED}
    with _without_pymc():
        result = suite.bandits.simulate(rules, testbed, steps=steps, runs=runs, rng=seed)
    finish(result, {"summary": result.summary()}, as_json, report)


@app.command()
def evaluate(
    log: Annotated[Path, Argument(help="A table of choices in time order, or a bandit's store.")],
    policy: Annotated[
        list[str] | None, Option(metavar="ARM[=SHARE]", help="One arm, or each arm's share. The default is uniform.")
    ] = None,
    strategy: Annotated[str | None, Option(help=f"Replay a strategy instead: {STRATEGY}")] = None,
    arm: Annotated[str, Option(metavar="COLUMN", help="The arm that was chosen.")] = "arm",
    reward: Annotated[str, Option(metavar="COLUMN", help="Its reward.")] = "reward",
    propensity: Annotated[str, Option(metavar="COLUMN", help="The chance that it was chosen.")] = "propensity",
    feature: Features = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Estimate from a log what another policy would have earned."""
    protect([log], report)
    if policy and strategy:
        raise SuiteError("Give --policy or --strategy, not both.")
    target: Policy | Strategy = _strategy(strategy, {}) if strategy else "uniform"
    if policy:
        target = policy[0] if len(policy) == 1 and "=" not in policy[0] else numbers(policy, "--policy")
    source, features = file_of(log, encoding, sheet), feature or ()
    with _without_pymc():
        result = suite.bandits.evaluate(
            source, target, arm=arm, reward=reward, propensity=propensity, features=features, rng=seed
        )
    data = {"summary": result.summary(), "logged": result.logged.value, "reliable": result.reliable}
    finish(result, data | {"checks": result.checks}, as_json, report)


def _strategy(text: str, extras: Mapping[str, object]) -> "Strategy":
    from suite.bandits.strategies.registry import STRATEGIES

    name, _, settings = text.partition(":")
    kind = STRATEGIES[name := option(name, (*COMPARED, "linear-thompson"), "strategy")]
    valid = list(signature(kind).parameters)
    numeric = [setting for setting in valid if setting not in ("prior", "features")]
    given = numbers(filter(None, settings.split(",")), "A strategy's setting")
    arguments = {match(key, numeric, "setting", f"of {name}"): x for key, x in given.items()}
    for key, value in extras.items():
        if value and key not in valid:
            raise SuiteError(f"{shown(name)} takes no {'--rewards' if key == 'prior' else '--feature'}.")
    return kind(**arguments, **{key: value for key, value in extras.items() if value})


def _without_pymc() -> AbstractContextManager[None]:
    """A command's draws are those that PyMC would make, but it can't spend seconds on importing it."""
    from suite.conjugate.posteriors import without_pymc

    return without_pymc()


def _printable(arm: object) -> str:
    return "".join(character if character.isprintable() else "?" for character in str(arm))


def _show(now: "Status", as_json: bool, report: Path | None) -> None:
    data = {"summary": now.summary(), "choices": now.choices, "pending": now.pending, "checks": now.checks}
    finish(now, data | {"strategy": now.strategy.settings(), "window": now.window}, as_json, report)
