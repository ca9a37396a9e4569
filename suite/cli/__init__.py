"""The ``suite`` command. Each command imports its area only when it runs, so ``--help`` is instant."""

import io
import sys
from contextlib import nullcontext, redirect_stderr
from importlib import import_module
from typing import Annotated, TextIO

import typer

from suite.core.addresses import masked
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


class _Masking(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(masked(text))


def main() -> None:
    """Run a command. Bad input gives one message and the exit code 2."""
    secret = any(masked(argument) != argument for argument in sys.argv)  # A usage error repeats the arguments.
    try:
        with redirect_stderr(_Masking(sys.stderr)) if secret else nullcontext():
            application(*sys.argv[1:2])(prog_name="suite")
    except SuiteError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
