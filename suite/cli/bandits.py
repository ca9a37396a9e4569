"""``suite bandit``."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

from typer import Argument, Option, Typer

import suite
from suite.cli.common import Encoding, Json, Report, Seed, Sheet, finish, number, numbers, pairs, plain, protect
from suite.core.addresses import is_address
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import file_of
from suite.core.names import candidates, match, option

if TYPE_CHECKING:
    from suite.bandits import Bandit, Status, Strategy

app = Typer(help="Run a bandit from a store, simulate strategies, or judge a policy from a log.", no_args_is_help=True)

Store = Annotated[str, Argument(help="A SQLite file, or a postgresql:// address. PGPASSWORD can hold the password.")]
Name = Annotated[str | None, Option(help="Which of the store's bandits.")]
Context = Annotated[list[str] | None, Option(metavar="FEATURE=VALUE", help="A feature's value. Repeat it.")]
Features = Annotated[list[str] | None, Option(metavar="NAME", help="A feature. Repeat it.")]
Categories = Annotated[
    list[str] | None, Option(metavar="FEATURE=A,B,C", help="A feature that is a label, with its values. Repeat it.")
]
STRATEGY = (
    "thompson, ucb, epsilon-greedy, greedy, linear-thompson or logistic-thompson, with any settings: "
    "'ucb:c=2,discount=0.99'."
)
COMPARED = ("greedy", "epsilon-greedy", "ucb", "thompson")


class Where(TypedDict):
    store: str
    name: str | None
    floor: float
    window: float | None


@app.command()
def create(
    store: Store,
    arms: Annotated[list[str] | None, Argument(help="The arms' names.")] = None,
    strategy: Annotated[str, Option(help=STRATEGY)] = "thompson",
    rewards: Annotated[str | None, Option(help="For thompson: binary (the default), count or real.")] = None,
    feature: Features = None,
    categories: Categories = None,
    name: Name = None,
    floor: Annotated[str, Option(metavar="SHARE", help="The least share of the choices for each arm.")] = "0",
    window: Annotated[float | None, Option(metavar="SECONDS", help="Count silence as 0 after this long.")] = None,
    history: Annotated[Path | None, Option(metavar="FILE", help="Past rewards, in columns arm and reward.")] = None,
    experiment: Annotated[Path | None, Option(metavar="FILE", help="A saved ab result to carry on from.")] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Create a bandit. An existing store is kept as it is, and must agree."""
    labels = {key: values.split(",") for key, values in pairs(categories, "--categories").items()}
    features = list(dict.fromkeys([*(feature or ()), *labels]))
    rule = _strategy(strategy, {"prior": rewards, "features": features, "categories": labels})
    where: Where = {"store": store, "name": name, "floor": number(floor, "--floor"), "window": window}
    if (experiment and (arms or history)) or not (arms or history or experiment):
        raise SuiteError("Give the arms' names, --history or both, or else --experiment.")
    if experiment:
        live = suite.bandits.Bandit.from_experiment(suite.load(experiment), rule, **where)
    elif history:
        live = suite.bandits.Bandit.from_history(file_of(history, encoding, sheet), rule, arms=arms or None, **where)
    else:
        live = suite.bandits.Bandit(arms or [], rule, **where)
    with live:
        _show(live.status(), as_json, None)


@app.command()
def choose(
    store: Store,
    count: Annotated[int | None, Option(help="Make this many choices.")] = None,
    context: Context = None,
    unit: Annotated[str | None, Option(metavar="ID", help="A user or the like, who keeps the arm.")] = None,
    eligible: Annotated[list[str] | None, Option(metavar="ARM", help="An arm that is allowed. Repeat it.")] = None,
    name: Name = None,
    seed: Annotated[int | None, Option(help="The seed. Each choice draws afresh, even with the same one.")] = None,
    as_json: Json = False,
) -> None:
    """Choose an arm, and print the choice's id and the arm with a tab between them."""
    from suite.bandits.offers import listed

    with _without_pymc(), suite.bandits.Bandit.open(store, name=name, rng=seed) as live:
        if count is not None and (context or unit is not None or live.strategy.context_names):
            raise SuiteError("--count is for choices with no features and no unit. Make those one at a time.")
        arms = live.arms if eligible else []
        allowed = [arm for text in eligible for arm in listed(text, arms) or ()] if eligible else None
        if count is None:
            choices = [live.choose(_context(live, context), unit=unit, eligible=allowed)]
        else:
            made = live.choose_many(count, eligible=allowed)
            choices = list(map(suite.bandits.Choice._make, made.itertuples(index=False)))
    rows = [choice._asdict() for choice in choices]
    lines = (f"{row['id']}\t{_printable(row['arm'])}" for row in rows)
    print(json.dumps(plain(rows[0] if count is None else rows)) if as_json else "\n".join(lines))


@app.command(context_settings={"ignore_unknown_options": True})  # A reward may be negative.
def reward(
    store: Store,
    choice: Annotated[str | None, Argument(metavar="[ID]", help="The choice's id.")] = None,
    value: Annotated[str | None, Argument(metavar="[REWARD]", help="Its reward.")] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="Many rewards, in columns id and reward.")] = None,
    name: Name = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Give one choice its reward, or many from a table."""
    if (table is None and value is None) or (table is not None and choice is not None):
        raise SuiteError("Give a choice's id and its reward, or else --table.")
    with suite.bandits.Bandit.open(store, name=name) as live:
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
    name: Name = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Show what the bandit believes."""
    protect(_files(store), log, report)
    with suite.bandits.Bandit.open(store, name=name, rng=0) as live:
        now = live.status(_context(live, context))
        if log:
            from suite.data.writing import write_table

            write_table(live.log(), log)
    with _without_pymc():
        _show(now, as_json, report)


@app.command()
def copy(
    source: Store,
    target: Store,
    name: Annotated[str | None, Option(help="The copy's name.")] = None,
    source_name: Annotated[str | None, Option(help="Which of the source's bandits, if it has several.")] = None,
    as_json: Json = False,
) -> None:
    """Copy a bandit into another store, such as PostgreSQL. Stop its workers first."""
    with suite.bandits.Bandit.open(source, name=source_name, rng=0) as live, live.copy_to(target, name=name) as copied:
        now = copied.status()
    if not as_json:
        print(f"Copied {counted(now.choices, 'choice')}, with all that was learned from them.\n")
    _show(now, as_json, None)


@app.command()
def simulate(
    strategy: Annotated[list[str] | None, Option(help=f"{STRATEGY} Repeat it.")] = None,
    problem: Annotated[str, Option(help="gaussian, bernoulli, poisson, drifting, linear or logistic.")] = "gaussian",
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
    log: Annotated[str, Argument(help="A table of choices in time order, or a bandit's store.")],
    policy: Annotated[
        list[str] | None, Option(metavar="ARM[=SHARE]", help="One arm, or each arm's share. The default is uniform.")
    ] = None,
    versus: Annotated[
        list[str] | None, Option(metavar="ARM[=SHARE]", help="A policy to compare it with, or uniform.")
    ] = None,
    strategy: Annotated[str | None, Option(help=f"Replay a strategy instead: {STRATEGY}")] = None,
    arm: Annotated[str, Option(metavar="COLUMN", help="The arm that was chosen.")] = "arm",
    reward: Annotated[str, Option(metavar="COLUMN", help="Its reward.")] = "reward",
    propensity: Annotated[str, Option(metavar="COLUMN", help="The chance that it was chosen.")] = "propensity",
    feature: Features = None,
    eligible: Annotated[str | None, Option(metavar="COLUMN", help="The arms that each row allowed.")] = None,
    name: Name = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Estimate from a log what another policy would have earned."""
    protect(_files(log), report)
    if policy and strategy:
        raise SuiteError("Give --policy or --strategy, not both.")
    target = _strategy(strategy, {}) if strategy else _policy(policy, "--policy") or "uniform"
    with _without_pymc():
        result = suite.bandits.evaluate(
            file_of(log, encoding, sheet),
            target,
            versus=_policy(versus, "--versus"),
            arm=arm,
            reward=reward,
            propensity=propensity,
            features=feature or (),
            eligible=eligible,
            name=name,
            rng=seed,
        )
    data = {"summary": result.summary(), "logged": result.logged.value, "reliable": result.reliable}
    finish(result, data | {"checks": result.checks}, as_json, report)


def _policy(given: list[str] | None, option: str) -> str | dict[str, float] | None:
    return given[0] if given and len(given) == 1 and "=" not in given[0] else numbers(given, option) or None


def _context(live: "Bandit", given: list[str] | None) -> dict[str, str | float] | None:
    labels = live.strategy._coding.categories
    found = pairs(given, "--context").items()
    return {key: text if candidates(key, labels) else number(text, "--context") for key, text in found} or None


def _files(store: str) -> list[Path]:
    return [] if is_address(store) else [Path(store)]


def _strategy(text: str, extras: Mapping[str, object]) -> "Strategy":
    from suite.bandits.strategies.registry import STRATEGIES

    name, _, settings = text.partition(":")
    kind = STRATEGIES[name := option(name, (*COMPARED, "linear-thompson", "logistic-thompson"), "strategy")]
    valid = list(signature(kind).parameters)
    numeric = [setting for setting in valid if setting not in ("prior", "features", "categories")]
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
    data |= {"value_remaining": now.value_remaining, "relative_value_remaining": now.relative_value_remaining}
    settings = {"strategy": now.strategy.settings(), "window": now.window, "floor": now.state.floor}
    finish(now, data | settings, as_json, report)
