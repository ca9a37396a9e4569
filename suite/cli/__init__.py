"""The ``suite`` command. Each command imports its area only when it runs, so ``--help`` is instant."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from suite.core.errors import SuiteError

# By command: the module that defines it.
COMMANDS = {
    "demo": "demo",
    "ab": "experiments",
    "plan": "planning",
    "query": "networks",
    "predict": "networks",
    "effect": "effects",
    "decide": "decisions",
    "cluster": "clusters",
    "regimes": "regimes",
    "fit": "learning",
    "impute": "imputation",
    "solve": "control",
    "train": "control",
    "advise": "offline",
    "bandit": "bandits",
}


def application(named: str = "") -> typer.Typer:
    """Typer builds a parser for every option that it is given, so a named command is given alone."""
    app = typer.Typer(
        help="Reason and decide under uncertainty.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(connect)
    for name in [named] if named in COMMANDS else COMMANDS:
        module = import_module(f"suite.cli.{COMMANDS[name]}")
        if name == "bandit":
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def connect(
    context: typer.Context,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
) -> None:
    if scheduler:
        from suite.core.extras import require

        try:
            context.with_resource(require("distributed", "dask", "--scheduler").Client(scheduler, timeout=10))
        except (OSError, ValueError) as error:
            raise SuiteError(f"Can't use the Dask scheduler at {scheduler}: {error}") from error


def main() -> None:
    """Run a command. Bad input gives one message and the exit code 2."""
    try:
        application(*sys.argv[1:2])(prog_name="suite")
    except SuiteError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
