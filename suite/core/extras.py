"""Optional back ends."""

from importlib import import_module
from types import ModuleType

from suite.core.errors import SuiteError
from suite.core.quiet import quiet_import


def require(module: str, extra: str, user: str) -> ModuleType:
    """The module, or a refusal that says what to install."""
    try:
        with quiet_import():
            return import_module(module)
    except ImportError as error:
        command = f'pip install ".[{extra}]"'
        raise SuiteError(f"{user} needs probsuite[{extra}]. To install it, run this in the clone: {command}") from error
